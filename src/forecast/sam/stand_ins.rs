//! The values that a trial change set has in place of holes, and where a hole can have none.

use crate::catalog::is_sam;
use crate::model::{Digest, Problem};
use crate::template::{Field, GapKind, Kind, Node, Origin, StackInputs, Template, Value};

/// A list's stand-in has this many items, since templates select from a list.
pub(super) const LIST_ITEMS: usize = 6;

/// The properties whose values SAM reads to decide what it makes, by the last word of the type.
const DECIDING: [(&str, &[&str]); 8] = [
    ("Api", &["Auth", "BinaryMediaTypes", "Domain"]),
    ("Application", &["Location"]),
    ("Function", &["AutoPublishAlias", "AutoPublishCodeSha256", "DeploymentPreference", "Tracing"]),
    ("HttpApi", &["CorsConfiguration", "Domain"]),
    ("LayerVersion", &["RetentionPolicy"]),
    ("Topic", &["FifoTopic"]),
    ("WebFunction", &["AutoDeploymentMode", "EndpointType"]),
    ("WebSocketApi", &["Auth", "Domain", "Routes"]),
];

/// The keys whose values SAM only copies, wherever they are. So does any key that ends in `Arn`.
const COPIED: [&str; 16] = [
    "Alarms",
    "AllowOrigins",
    "CodeUri",
    "DefinitionSubstitutions",
    "Environment",
    "ImageUri",
    "Layers",
    "Parameters",
    "Queue",
    "Resource",
    "Role",
    "Stream",
    "TableName",
    "Topic",
    "Variables",
    "VpcConfig",
];

/// The functions whose result still shows a stand-in once `AWS::LanguageExtensions` has run.
const TRANSPARENT: [&str; 5] =
    ["Fn::If", "Fn::ImportValue", "Fn::Join", "Fn::Sub", "Fn::ToJsonString"];

/// The parameters of one side that are holes, each with a stand-in that is found nowhere else.
#[derive(Default)]
pub struct StandIns {
    /// How each stand-in starts. It is made from a digest of all that is sent, so no file can hold it.
    pub(super) prefix: String,
    pub(super) parameters: Vec<String>,
}

impl StandIns {
    /// Finds the holes among a side's parameters. Fails with a note where no trial could tell what
    /// the stack will hold. `sent` is a digest of the template and its known inputs.
    pub fn new(side: &StackInputs, sent: &Digest) -> Result<Self, Problem> {
        let side = &side.with_includes().unwrap_or_else(|| side.clone());
        let stack = side.evaluate();
        let is_hole = |value: &Value| value.unknowns().iter().any(|it| it.from.is_some());
        let holes = stack.inputs.iter().filter_map(|(origin, value)| match origin {
            Origin::Parameter(name) if is_hole(value) => Some(name.clone()),
            _ => None,
        });
        let prefix = format!("hole{}n", &sent.hex()[..12]);
        let stand_ins = Self { prefix, parameters: holes.collect() };

        // A nested stack's own transform has no trial, and an unread file may put a hole anywhere.
        let mut gaps = stack.gaps.iter().filter(|gap| {
            gap.kind != GapKind::Generated
                || gap.problem.file.as_deref() != Some(side.template.file())
        });
        if let Some(gap) = gaps.next() {
            return Err(gap.problem.clone());
        }
        match stand_ins.deciding_use(&side.template) {
            None => Ok(stand_ins),
            Some((name, line)) => {
                let message = format!("A transform reads `{name}` here, which is not known yet.");
                Err(Problem::note(message).at(side.template.file(), line))
            }
        }
    }

    pub(super) fn stand_in(&self, index: usize) -> String {
        format!("{}{index}x", self.prefix)
    }

    /// The value that the trial gives each of these parameters of a template.
    pub fn values(&self, template: &Template) -> impl Iterator<Item = (String, String)> {
        self.parameters.iter().enumerate().map(move |(index, name)| {
            let is_list = template.parameters().get(name).is_some_and(|it| it.is_list());
            (
                name.clone(),
                vec![self.stand_in(index); if is_list { LIST_ITEMS } else { 1 }].join(","),
            )
        })
    }

    /// The template with no type or rule that would refuse a stand-in. Returns `None` where it has
    /// none.
    pub fn unconstrained(&self, template: &Template) -> Option<Node> {
        let (mut root, mut is_edited) = (template.root().clone(), false);
        for name in &self.parameters {
            let is_list = template.parameters().get(name)?.is_list();
            let kind = if is_list { "CommaDelimitedList" } else { "String" };
            let declared = root.get_mut("Parameters")?.get_mut(name)?;
            let is_free = |it: &Field| match it.key.as_str() {
                "Type" => it.value.text() == Some(kind),
                key => matches!(key, "Default" | "Description" | "NoEcho"),
            };
            if !declared.fields().iter().all(is_free) {
                let free = declared.fields().iter().filter(|it| is_free(it)).cloned();
                declared.kind = Kind::Map(free.collect());
                declared.set("Type", Node::string(kind, declared.line));
                is_edited = true;
            }
        }
        if let Some(rules) =
            root.get_mut("Rules").filter(|it| self.used_in(it, &|_| false).is_some())
        {
            (*rules, is_edited) = (Node::map::<&str>([], rules.line), true);
        }
        is_edited.then_some(root)
    }

    /// Finds a use of a hole whose value decides what a transform makes: its name and line.
    fn deciding_use<'t>(&self, template: &'t Template) -> Option<(&'t str, u32)> {
        let root = template.root();
        let resources = template.written_resources().into_iter().filter_map(|it| {
            let kind = it.value.get("Type")?.text()?;
            Some((kind.rsplit("::").next()?, is_sam(kind), it.value.get("Properties")?))
        });
        let globals = root.section("Globals").iter().map(|it| (it.key.as_str(), true, &it.value));
        let is_copied = |key: &str| key.ends_with("Arn") || COPIED.contains(&key);
        let mut found = resources.chain(globals).find_map(|(noun, is_sam, properties)| {
            let listed = DECIDING.iter().find(|row| row.0 == noun).map_or(&[][..], |row| row.1);
            // The language extensions hand SAM the value of every parameter.
            let decides = |key: &str| {
                listed.contains(&key) || (is_sam && template.has_extensions() && !is_copied(key))
            };
            let mut deciding = properties.fields().iter().filter(|it| decides(&it.key));
            deciding.find_map(|it| self.used_in(&it.value, &is_copied))
        });
        if template.has_extensions() {
            root.walk(&mut |node| {
                for Field { key, value, .. } in node.fields() {
                    let operand = match key.starts_with("Fn::ForEach") {
                        true => value.items().get(1),
                        false => Some(value)
                            .filter(|_| key.starts_with("Fn::") && !TRANSPARENT.contains(&&**key)),
                    };
                    found = found.or_else(|| self.used_in(operand?, &|_| false));
                }
            });
        }
        found
    }

    /// Finds a hole that a node refers to, other than under the keys that are skipped.
    pub(super) fn used_in<'n>(
        &self,
        node: &'n Node,
        skips: &dyn Fn(&str) -> bool,
    ) -> Option<(&'n str, u32)> {
        if node.get("Ref").or(node.get("Fn::Sub")).is_some() {
            let mut names = node.referenced_names();
            return Some((
                names.find(|name| self.parameters.iter().any(|it| it == name))?,
                node.line,
            ));
        }
        // SAM compares the statements of an API's policy, so nothing in one is only copied.
        let policy = node.get("ResourcePolicy").and_then(|it| self.used_in(it, &|_| false));
        let fields =
            node.fields().iter().filter(|it| !skips(&it.key) && it.key != "ResourcePolicy");
        let mut children = fields.map(|it| &it.value).chain(node.items());
        policy.or_else(|| children.find_map(|child| self.used_in(child, skips)))
    }
}
