//! A template as it is written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use super::parse::text_of;
use super::{Document, Field, Kind, Loops, Node};
use crate::catalog::SAM_TRANSFORM;
use crate::model::Problem;

pub(super) const LANGUAGE_EXTENSIONS: &str = "AWS::LanguageExtensions";

/// The transforms that run no code of the account's own.
const AWS_TRANSFORMS: [&str; 7] = [
    "AWS::CodeDeployBlueGreen",
    "AWS::Include",
    LANGUAGE_EXTENSIONS,
    "AWS::SecretsManager-2020-07-23",
    "AWS::SecretsManager-2024-09-16",
    SAM_TRANSFORM,
    "AWS::ServiceCatalog",
];

/// A parsed CloudFormation template.
#[derive(Debug)]
pub struct Template {
    outline: Arc<Outline>,
    /// Empty after [`Self::without_tree`], until it is needed.
    document: OnceLock<Document>,
}

/// What is known of a template without its tree, which takes several times as much room.
#[derive(Debug)]
struct Outline {
    file: String,
    text: Option<Arc<str>>,
    uses_aliases: bool,
    parameters: BTreeMap<String, Parameter>,
    transforms: Vec<(String, u32)>,
    asset_user: OnceLock<Option<(String, u32)>>,
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.outline, &other.outline)
            || (self.file() == other.file() && self.document() == other.document())
    }
}

impl Eq for Template {}

/// The declaration of one parameter.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parameter {
    pub kind: String,
    pub default: Option<String>,
    pub no_echo: bool,
    pub line: u32,
}

impl Parameter {
    fn read(field: &Field) -> Self {
        let text = |key| field.value.get(key).and_then(parameter_text);
        Self {
            kind: text("Type").unwrap_or_default(),
            default: text("Default"),
            no_echo: text("NoEcho").is_some_and(|text| text.eq_ignore_ascii_case("true")),
            line: field.line,
        }
    }

    /// The value names an SSM parameter, which CloudFormation reads.
    pub fn is_ssm(&self) -> bool {
        self.kind.starts_with("AWS::SSM::Parameter::Value<")
    }

    /// A `Ref` to it gives a list.
    pub fn is_list(&self) -> bool {
        self.kind.contains("List")
    }
}

/// A `Default` or an allowed value, as CloudFormation takes it.
pub(super) fn parameter_text(node: &Node) -> Option<String> {
    match (&node.kind, node.boolean()) {
        (_, Some(boolean)) => Some(boolean.to_string()),
        (Kind::List(items), _) => Some(items.iter().filter_map(parameter_text).join(",")),
        _ => node.text().map(str::to_owned),
    }
}

impl Template {
    /// Parses a template. `file` is what problems are reported against. Warnings come from
    /// [`super::StackInputs::check`].
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Problem> {
        let text = text_of(file, bytes)?;
        let document = Document::parse_text(file, &text)?;
        if !document.root.is_map() {
            let message = "This is not a CloudFormation template: it has no `Resources` section.";
            return Err(Problem::error(message).at(file, document.root.line));
        }
        Ok(Self::new(file, Some(text.into()), document))
    }

    /// The same file with an edited tree. Problems still point at the source's lines.
    pub fn with_root(&self, root: Node) -> Self {
        let (uses_aliases, duplicates) = (self.uses_aliases(), self.document().duplicates.clone());
        Self::new(self.file(), None, Document { root, uses_aliases, duplicates })
    }

    fn new(file: &str, text: Option<Arc<str>>, document: Document) -> Self {
        let declared = document.root.section("Parameters");
        let outline = Outline {
            file: file.to_owned(),
            text,
            uses_aliases: document.uses_aliases,
            parameters: declared.iter().map(|it| (it.key.clone(), Parameter::read(it))).collect(),
            transforms: document.root.transforms(&Loops::of(&document.root)),
            asset_user: OnceLock::new(),
        };
        Self { outline: Arc::new(outline), document: document.into() }
    }

    /// An equal template that holds no tree, and parses its text again if one is needed after all.
    /// An edited template has no text, and keeps its tree.
    pub fn without_tree(&self) -> Self {
        self.asset_user();
        let document = if self.text().is_some() { OnceLock::new() } else { self.document.clone() };
        Self { outline: self.outline.clone(), document }
    }

    fn document(&self) -> &Document {
        self.document.get_or_init(|| self.parse_again())
    }

    fn parse_again(&self) -> Document {
        tracing::debug!("Parsed `{}` again", self.file());
        let parsed = self.text().and_then(|text| Document::parse_text(self.file(), text).ok());
        parsed.expect("a template without a tree has a text, which was parsed before")
    }

    pub fn file(&self) -> &str {
        &self.outline.file
    }

    /// The file's own text, less a byte order mark. Returns `None` where the tree was edited.
    pub fn text(&self) -> Option<&Arc<str>> {
        self.outline.text.as_ref()
    }

    pub fn root(&self) -> &Node {
        &self.document().root
    }

    /// See [`Node::to_json`]. A template that holds no tree is left without one.
    pub fn to_json(&self) -> String {
        self.document
            .get()
            .map_or_else(|| self.parse_again().root.to_json(), |it| it.root.to_json())
    }

    /// Whether it is written with YAML aliases, which CloudFormation does not read.
    pub fn uses_aliases(&self) -> bool {
        self.outline.uses_aliases
    }

    /// The name and line of a resource or an output that uses one of CDK's assets.
    pub fn asset_user(&self) -> Option<&(String, u32)> {
        let find = || self.find_asset_user().map(|it| (it.key.clone(), it.line));
        self.outline.asset_user.get_or_init(find).as_ref()
    }

    pub(super) fn duplicates(&self) -> impl Iterator<Item = Problem> {
        self.document().duplicates.iter().map(|it| it.warning(self.file()))
    }

    /// The entries of a top-level section, such as `Resources`.
    pub fn section(&self, name: &str) -> &[Field] {
        self.root().section(name)
    }

    pub fn parameters(&self) -> &BTreeMap<String, Parameter> {
        &self.outline.parameters
    }

    /// The type of a resource, by logical id, as written.
    pub fn resource_type(&self, logical_id: &str) -> Option<&str> {
        self.root().get("Resources")?.get(logical_id)?.get("Type")?.text()
    }

    /// Returns the types of its resources, those inside `Fn::ForEach` too.
    pub fn resource_types(&self) -> BTreeSet<&str> {
        self.written_resources().into_iter().filter_map(|it| it.value.get("Type")?.text()).collect()
    }

    /// Every resource, whatever its condition. One inside a loop is there once.
    pub fn written_resources(&self) -> Vec<&Field> {
        let mut resources = Vec::new();
        let mut pending: Vec<&Field> = self.section("Resources").iter().collect();
        while let Some(field) = pending.pop() {
            match field.value.items() {
                [_, _, body] => pending.extend(body.fields()),
                _ => resources.push(field),
            }
        }
        resources
    }

    /// Every transform and macro, anywhere in the template, with its line.
    pub fn transforms(&self) -> &[(String, u32)] {
        &self.outline.transforms
    }

    /// Whether it uses `AWS::LanguageExtensions`.
    pub fn has_extensions(&self) -> bool {
        self.transforms().iter().any(|(name, _)| name == LANGUAGE_EXTENSIONS)
    }

    /// Every transform and macro that is not AWS's own, anywhere in the template, with its line.
    /// A name that is not a literal is listed too, so that it can match no allow-list.
    pub fn macros(&self) -> Vec<(String, u32)> {
        without_those_of_aws(self.transforms().to_vec())
    }
}

impl Node {
    /// Lists the macros, as [`Template::macros`] does, of a file that `AWS::Include` brings in.
    pub fn macros(&self) -> Vec<(String, u32)> {
        without_those_of_aws(self.transforms(&Loops::unknown()))
    }

    fn transforms(&self, loops: &Loops) -> Vec<(String, u32)> {
        let mut calls = self.transform_calls(loops, "Transform");
        self.walk_maps(&mut |node| calls.extend(node.transform_calls(loops, "Fn::Transform")));
        let name = |name: &Node| name.text().map_or_else(|| name.to_json(), str::to_owned);
        calls.into_iter().flat_map(|call| call.names).map(|it| (name(it), it.line)).collect()
    }

    /// The calls that this map has, or that a loop may give it, under `key`.
    pub fn transform_calls(&self, loops: &Loops, key: &str) -> Vec<TransformCall<'_>> {
        let values = loops.values(self, key);
        if values.is_empty() {
            return Vec::new();
        }
        let (mut calls, written) = (Vec::new(), self.get(key));
        let is_section = key == "Transform" && self.get("Resources").is_some();
        for value in values {
            // A key that may be anything counts only where its value has the shape of a call.
            let is_written = written.is_some_and(|it| std::ptr::eq(it, value));
            let each = match &value.kind {
                Kind::List(items) => &items[..],
                Kind::Scalar(..) | Kind::Map(_) => std::slice::from_ref(value),
            };
            for node in each.iter().filter(|call| !call.is_null()) {
                let mut names = loops.values(node, "Name");
                names.extend((names.is_empty() && (is_written || is_section)).then_some(node));
                calls.push(TransformCall { node, names });
            }
        }
        calls
    }
}

/// One use of a transform or a macro.
pub struct TransformCall<'a> {
    pub node: &'a Node,
    /// Each name that it may have.
    pub names: Vec<&'a Node>,
}

fn without_those_of_aws(mut transforms: Vec<(String, u32)>) -> Vec<(String, u32)> {
    transforms.retain(|(name, _)| !AWS_TRANSFORMS.contains(&name.as_str()));
    transforms
}
