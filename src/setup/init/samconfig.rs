//! The stacks that the SAM CLI's `samconfig.toml` or `samconfig.yaml` describes.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use regex::Regex;

use super::layout::is_usual;
use super::names::{is_example, slug, stem, words};
use super::stack::{DraftPlace, DraftSettings, DraftStack, DraftValue, Notes};
use super::templates::Templates;
use crate::config::ParameterFile;
use crate::files::{self, Files};
use crate::template::{Document, Kind, Node, Template, decode};

const TEMPLATES: [&str; 3] = ["template.yaml", "template.yml", "template.json"];
/// The environment that SAM uses unless it is given another.
const DEFAULT: &str = "default";

/// `Key=DraftValue` or `ParameterKey=Key,ParameterValue=DraftValue`, each side quoted or free of spaces.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""(?:\\.|[^"\\])*"|'[^']*'"#;
    let key = format!(r"ParameterKey=(\w+),ParameterValue=|({quoted}|[^\s=]+)=");
    Regex::new(&format!(r"(?:{key})({quoted}|(?:\\ |\S)*)")).expect("the pattern is valid")
});

/// Whether a file is a `samconfig.toml`, or a `samconfig-prod.yaml` or the like.
pub fn is_one(path: &str) -> bool {
    words(stem(path)).iter().any(|it| it == "samconfig")
        && [".toml", ".yaml", ".yml"].iter().any(|it| path.ends_with(it))
}

/// The stacks that one such file describes.
pub fn stacks(
    files: &dyn Files,
    path: &str,
    templates: &Templates,
    notes: &mut Notes,
) -> Vec<DraftStack> {
    if is_example(path) {
        notes.leave_out(path, "it is an example.");
        return Vec::new();
    }
    let root = match read(files, path) {
        Ok(root) => root,
        Err(why) => {
            notes.left_out.insert(why);
            return Vec::new();
        }
    };
    let all =
        root.fields().iter().map(|it| SamEnvironment { path, name: &it.key, node: &it.value });
    let is_deployed = |it: &SamEnvironment| {
        ["stack_name", "parameter_overrides"].iter().any(|key| it.setting(key).is_some())
    };
    let deployed: Vec<_> = all.filter(is_deployed).collect();
    if deployed.is_empty() {
        notes.leave_out(path, "it names no stack, and sets no parameter.");
    }
    let mut stacks = Vec::new();
    for environment in &deployed {
        match environment.template(files::parent(path), templates) {
            Some(template) => {
                let mut stack = environment.stack(template, notes);
                // One application's `default` may be for dev, and another's for prod.
                let said = words(stack.name.as_deref().unwrap_or_default())
                    .into_iter()
                    .filter(|it| is_usual(it));
                let said = said
                    .exactly_one()
                    .ok()
                    .filter(|word| deployed.iter().all(|it| it.name != word));
                if said.is_some() && stack.environment.as_deref() == Some(DEFAULT) {
                    stack.environment = said;
                }
                stacks.push(stack);
            }
            None => {
                notes.leave_out(path, format!("`{}` has no usable template.", environment.name))
            }
        }
    }
    stacks
}

/// SAM's stacks and the `others`, which come from parameter files. Where both have a stack of one
/// template in an environment, it is the same stack.
pub fn merge(
    mut stacks: Vec<DraftStack>,
    others: Vec<DraftStack>,
    notes: &mut Notes,
) -> Vec<DraftStack> {
    let mut rest = Vec::new();
    for other in others {
        let is_same = |it: &&mut DraftStack| {
            it.path() == other.path()
                && (other.environment.is_none() || other.environment == it.environment)
        };
        let paths = other.files.parameter_files.iter();
        match &mut Vec::from_iter(stacks.iter_mut().filter(is_same))[..] {
            [] => rest.push(other),
            [only] if only.files.parameter_files.is_empty() => {
                notes.assumed.extend(paths.map(|it| format!("{it}: SAM is given its values too.")));
                only.files = other.files;
            }
            _ => {
                paths.for_each(|it| notes.leave_out(it, "SAM's config has this template's stacks."))
            }
        }
    }
    stacks.extend(rest);
    stacks
}

/// The error has the file and line, and quotes no value.
fn read(files: &dyn Files, path: &str) -> Result<Node, String> {
    let bytes = files.read_up_to(path, ParameterFile::MAX_BYTES).map_err(|it| format!("{it}."))?;
    if !path.ends_with(".toml") {
        return Ok(Document::parse(path, &bytes).map_err(|it| it.to_string())?.root);
    }
    let text = decode(path, &bytes).map_err(|it| it.to_string())?;
    let table = text.parse::<toml::Table>().map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |it| it.start));
        format!("{path}:{}: it is not valid TOML.", before.filter(|it| *it == b'\n').count() + 1)
    })?;
    Ok(node(toml::Value::Table(table)))
}

fn node(value: toml::Value) -> Node {
    match value {
        toml::Value::Table(table) => Node::map(table.into_iter().map(|(k, v)| (k, node(v))), 1),
        toml::Value::Array(items) => {
            Node { line: 1, kind: Kind::List(items.into_iter().map(node).collect()) }
        }
        toml::Value::Integer(number) => Node::string(number.to_string(), 1),
        toml::Value::Float(number) => Node::string(number.to_string(), 1),
        toml::Value::Boolean(boolean) => Node::string(boolean.to_string(), 1),
        other => Node::string(other.as_str().unwrap_or_default(), 1),
    }
}

/// One of SAM's environments.
struct SamEnvironment<'a> {
    path: &'a str,
    name: &'a str,
    node: &'a Node,
}

impl SamEnvironment<'_> {
    fn setting(&self, key: &str) -> Option<&Node> {
        ["deploy", "global"].iter().find_map(|it| self.node.get(it)?.get("parameters")?.get(key))
    }

    fn text(&self, key: &str) -> Option<String> {
        self.setting(key)?.text().filter(|it| !it.is_empty()).map(str::to_owned)
    }

    /// One string, or a list of them.
    fn texts(&self, key: &str) -> impl Iterator<Item = &str> {
        let nodes = self.setting(key).into_iter().flat_map(|it| it.items().iter().chain([it]));
        nodes.filter_map(Node::text)
    }

    /// `Key=DraftValue` in one string or in several, or as maps.
    fn pairs(&self, key: &str) -> BTreeMap<String, String> {
        let pairs = self.texts(key).flat_map(|text| PAIR.captures_iter(text));
        let pairs =
            pairs.map(|it| it.extract().1).map(|[key, value]| (unquote(key), unquote(value)));
        let nodes = self.setting(key).into_iter().flat_map(|it| it.items().iter().chain([it]));
        let fields = nodes.flat_map(Node::fields).map(|it| {
            let items = it.value.items().iter().chain([&it.value]).filter_map(Node::text);
            (it.key.clone(), items.collect::<Vec<_>>().join(","))
        });
        pairs.chain(fields).collect()
    }

    fn template<'t>(&self, folder: &str, templates: &'t Templates) -> Option<&'t Arc<Template>> {
        let built = || self.node.get("build")?.get("parameters");
        let built =
            ["template_file", "template"].map(|key| built()?.get(key)?.text().map(str::to_owned));
        let named = [self.text("template_file"), self.text("template")].into_iter().chain(built);
        // A path that is not there is that of a built or packaged copy.
        let names = named.flatten().chain(TEMPLATES.map(str::to_owned));
        let only = || {
            let mut beside = templates.stacks().filter(|it| files::parent(it.file()) == folder);
            beside.next().filter(|_| beside.next().is_none())
        };
        let mut paths = names.filter_map(|it| files::join(folder, &it).ok());
        paths.find_map(|it| templates.get(&it)).or_else(only)
    }

    fn stack(&self, template: &Arc<Template>, notes: &mut Notes) -> DraftStack {
        let mut stack = DraftStack::of(template);
        for (name, value) in self.pairs("parameter_overrides") {
            // SAM drops those that are not declared. A secret is not copied, and so stays as deployed.
            if template.parameters().contains_key(&name) && !stack.is_secret(&name) {
                stack.parameters.insert(name, DraftValue::Text(value));
            }
        }
        for file in self.texts("parameter_overrides").filter(|it| it.starts_with("file://")) {
            notes
                .needed
                .insert(format!("{}: see that `{file}` is in `parameter_files`.", self.path));
        }
        let topics = self.texts("notification_arns").flat_map(str::split_whitespace);
        let own = words(stem(self.path)).into_iter().filter(|it| it != "samconfig");
        let own = own.collect::<Vec<_>>().join("-");
        let name = if self.name == DEFAULT && !own.is_empty() { own } else { slug(self.name) };
        DraftStack {
            environment: Some(name.to_lowercase()).filter(|it| !it.is_empty()),
            name: self.text("stack_name"),
            bucket: self.text("s3_bucket"),
            place: DraftPlace {
                region: self.text("region"),
                profile: self.text("profile").filter(|it| it != DEFAULT),
                service_role: self.text("role_arn"),
                ..DraftPlace::default()
            },
            settings: DraftSettings {
                tags: Some(self.pairs("tags")).filter(|it| !it.is_empty()),
                notification_arns: Some(Vec::from_iter(topics.map(str::to_owned)))
                    .filter(|it| !it.is_empty()),
                ..DraftSettings::default()
            },
            ..stack
        }
    }
}

fn unquote(text: &str) -> String {
    let inner = ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
    inner.unwrap_or(text).replace("\\ ", " ").replace("\\\"", "\"")
}
