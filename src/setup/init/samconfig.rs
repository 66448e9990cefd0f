//! The stacks that the SAM CLI's `samconfig.toml` or `samconfig.yaml` describes.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::{DEFAULT, Deployment, EnvironmentDefaults, Inputs, Templates};
use crate::config::ParameterFile;
use crate::files::{self, Files};
use crate::template::{Document, Kind, Node, decode};

const NAMES: [&str; 3] = ["samconfig.toml", "samconfig.yaml", "samconfig.yml"];
const TEMPLATES: [&str; 3] = ["template.yaml", "template.yml", "template.json"];

/// `Key=Value` or `ParameterKey=Key,ParameterValue=Value`, each side quoted or free of spaces.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""(?:\\.|[^"\\])*"|'[^']*'"#;
    let key = format!(r"ParameterKey=(\w+),ParameterValue=|({quoted}|[^\s=]+)=");
    Regex::new(&format!(r"(?:{key})({quoted}|(?:\\ |\S)*)")).expect("the pattern is valid")
});

pub fn deployments(
    files: &dyn Files,
    paths: &[String],
    templates: &Templates,
    left_out: &mut Vec<String>,
) -> Vec<Deployment> {
    let mut deployments = Vec::new();
    for path in paths.iter().filter(|path| NAMES.contains(&files::file_name(path))) {
        let Some(root) = read(files, path) else {
            left_out.push(format!("{path}: it is not valid TOML or YAML."));
            continue;
        };
        for environment in root.fields().iter().filter(|it| it.value.is_map()) {
            let (name, node) = (&environment.key, &environment.value);
            let section = SamEnvironment { name, node };
            match section.template(files::parent(path), templates) {
                _ if section.text("stack_name").is_none() => {}
                Some(template) => deployments.push(section.deployment(template, templates)),
                None => left_out.push(format!("{path}: `{name}` has no usable template.")),
            }
        }
    }
    deployments
}

fn read(files: &dyn Files, path: &str) -> Option<Node> {
    let bytes = files.read_up_to(path, ParameterFile::MAX_BYTES).ok()?;
    if path.ends_with(".toml") {
        Some(node(toml::Value::Table(decode(path, &bytes).ok()?.parse().ok()?)))
    } else {
        Some(Document::parse(path, &bytes).ok()?.root)
    }
}

fn node(value: toml::Value) -> Node {
    match value {
        toml::Value::Table(table) => Node::map(table.into_iter().map(|(k, v)| (k, node(v))), 1),
        toml::Value::Array(items) => {
            Node { line: 1, kind: Kind::List(items.into_iter().map(node).collect()) }
        }
        other => Node::string(other.as_str().unwrap_or_default(), 1),
    }
}

/// One of SAM's environments.
struct SamEnvironment<'a> {
    name: &'a str,
    node: &'a Node,
}

impl SamEnvironment<'_> {
    fn setting(&self, key: &str) -> Option<&Node> {
        ["deploy", "global"].iter().find_map(|it| self.node.get(it)?.get("parameters")?.get(key))
    }

    fn text(&self, key: &str) -> Option<String> {
        self.setting(key)?.text().map(str::to_owned)
    }

    /// One string, or a list of them.
    fn texts(&self, key: &str) -> impl Iterator<Item = &str> {
        let nodes = self.setting(key).into_iter().flat_map(|it| it.items().iter().chain([it]));
        nodes.filter_map(Node::text)
    }

    fn pairs(&self, key: &str) -> BTreeMap<String, String> {
        let pairs = self.texts(key).flat_map(|text| PAIR.captures_iter(text));
        pairs.map(|it| it.extract().1).map(|[key, value]| (unquote(key), unquote(value))).collect()
    }

    fn template(&self, folder: &str, templates: &Templates) -> Option<String> {
        let named = self.text("template_file").or_else(|| self.text("template"));
        // A path under `.aws-sam` is the built copy of the usual template.
        let named = named.filter(|path| !path.contains(".aws-sam"));
        let names = named.as_deref().map_or(TEMPLATES.to_vec(), |name| vec![name]);
        let mut paths = names.iter().filter_map(|it| files::join(folder, it).ok());
        paths.find(|it| templates.contains_key(it))
    }

    fn deployment(&self, template: String, templates: &Templates) -> Deployment {
        let mut parameters = self.pairs("parameter_overrides");
        // SAM drops these silently.
        parameters.retain(|name, _| templates[&template].template.parameters().contains_key(name));
        let topics = self.texts("notification_arns").flat_map(str::split_whitespace);
        let inputs = Inputs {
            stack: self.text("stack_name"),
            files: Vec::new(),
            given: parameters.keys().cloned().collect(),
            parameters,
            tags: self.pairs("tags"),
            notification_arns: topics.map(str::to_owned).collect(),
        };
        let place = EnvironmentDefaults {
            region: self.text("region"),
            service_role: self.text("role_arn"),
            bucket: self.text("s3_bucket"),
        };
        let name = super::words(self.name).collect::<Vec<_>>().join("-");
        let name = if name.is_empty() { DEFAULT.to_owned() } else { name };
        Deployment { template, variant: String::new(), environment: Some((name, place)), inputs }
    }
}

fn unquote(text: &str) -> String {
    let inner = ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote));
    inner.unwrap_or(text).replace("\\ ", " ").replace("\\\"", "\"")
}
