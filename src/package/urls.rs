//! What a template's URL stands for: a path in the repository, an object that may be read, or
//! neither.

use std::collections::BTreeMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use crate::files;
use crate::model::{S3Object, S3Prefix, after_prefix};
use crate::template::{Node, Value};

/// The objects that have been asked for, each with its bytes or a sentence on why it was not read.
pub type Objects = BTreeMap<S3Object, Result<Arc<[u8]>, String>>;

/// How one member's URLs are resolved.
#[derive(Clone, Copy)]
pub struct Urls<'a> {
    /// The member's `template_urls`.
    pub paths: &'a BTreeMap<String, String>,
    /// The name of the member's environment, and its `template_sources`.
    pub environment: &'a str,
    pub sources: &'a [S3Prefix],
    pub objects: &'a Objects,
}

/// Where a template or an included file is read.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Location {
    Path(String),
    /// The path of a CDK stack's nested template, and the key that CDK gave it.
    Asset(String, String),
    Object(S3Object),
}

impl Urls<'static> {
    /// No URL stands for anything.
    pub const NONE: Self =
        Self { paths: &BTreeMap::new(), environment: "", sources: &[], objects: &BTreeMap::new() };
}

impl Urls<'_> {
    /// Returns what there is of an object so far. `None` is one that is still to be read. This is
    /// the only way to an object, and so the one place that holds it against the sources.
    pub(super) fn bytes(&self, object: &S3Object) -> Result<Option<Arc<[u8]>>, String> {
        if !self.allows(object) {
            return Err(format!(
                "`{object}` is not under the `template_sources` of environment `{}`. To allow it, \
                 add `{}` to them on the default branch.",
                self.environment,
                S3Prefix::around(object)
            ));
        }
        self.objects.get(object).cloned().transpose()
    }

    fn allows(&self, object: &S3Object) -> bool {
        self.sources.iter().any(|source| source.holds(object))
    }

    /// Resolves the expression `written`, whose value is `url` as [`spelled`] gives it. A path wins
    /// over an object. Returns `None` where it is neither.
    pub(super) fn locate(
        &self,
        url: &str,
        written: &Node,
        evaluate: &mut dyn FnMut(&Node) -> Value,
    ) -> Result<Option<Location>, String> {
        let object = S3Object::parse(url).ok();
        let rests = self.paths.iter().filter_map(|(start, path)| {
            let rest = match (&object, S3Prefix::parse(start)) {
                (Some(object), Ok(prefix)) => prefix.rest_of(object).map(str::to_owned),
                _ => after_start(url, start).map(decoded),
            };
            let rest = rest.or_else(|| rest_as_written(written, start, evaluate))?;
            is_known(&rest).then_some((path, rest))
        });
        if let Some((path, rest)) = rests.min_by_key(|(_, rest)| rest.len()) {
            return inside(path, &rest).map(|path| Some(Location::Path(path)));
        }
        Ok(object.filter(|it| is_known(url) && self.allows(it)).map(Location::Object))
    }
}

/// Returns a URL's text, with `${Name}` for each part that is not known. Returns `None` for what is
/// not text, or is made from a secret: a path is shown, and a secret may not be.
pub fn spelled(value: &Value) -> Option<String> {
    match value {
        _ if value.is_secret() => None,
        Value::Text(_) | Value::Unknown(_) => Some(value.to_string()),
        Value::Concat(parts) => parts.iter().map(spelled).collect(),
        Value::If(_) | Value::Call(..) => Some("${…}".to_owned()),
        Value::Absent | Value::Secret(_) | Value::List(_) | Value::Map(_) => None,
    }
}

/// Whether nothing in a text is left for CloudFormation to fill in.
fn is_known(text: &str) -> bool {
    !text.contains("${") && !text.contains("{{")
}

/// Returns what follows the start of a URL. A variable at the start's end may hold the `/`.
fn after_start<'a>(url: &'a str, start: &str) -> Option<&'a str> {
    if start.ends_with('}') { url.strip_prefix(start) } else { after_prefix(url, start) }
}

/// Evaluates what follows `start` in the text of an `Fn::Sub` that begins with it.
fn rest_as_written(
    written: &Node,
    start: &str,
    evaluate: &mut dyn FnMut(&Node) -> Value,
) -> Option<String> {
    let argument = written.get("Fn::Sub").filter(|_| start.contains("${"))?;
    let text = argument.items().first().unwrap_or(argument).text()?;
    let (rest, mut shortened) = (after_start(text, start)?, written.clone());
    rest.clone_into(shortened.get_mut("Fn::Sub")?.sub_text_mut()?);
    spelled(&evaluate(&shortened)).as_deref().map(decoded)
}

fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(place, _)| place).trim()
}

fn decoded(rest: &str) -> String {
    percent_decode_str(without_query(rest)).decode_utf8_lossy().into_owned()
}

fn inside(folder: &str, rest: &str) -> Result<String, String> {
    if rest.split(['/', '\\']).any(|step| step == "..") {
        return Err(format!(
            "This URL has a `..` step, which could lead out of `{folder}`. Remove it."
        ));
    }
    files::join(folder, rest.trim_start_matches('/')).map_err(|error| format!("{error}."))
}

/// Says how to have a URL read that [`Urls::locate`] did not resolve.
pub(super) fn advice(url: &str) -> String {
    // A query may hold a signature.
    let shown = without_query(url);
    let start = shown.rfind('/').map_or(shown, |slash| &shown[..=slash]);
    if !is_known(&shown[start.len()..]) || !shown.contains('/') || shown.contains("${…}") {
        return "The files alone do not tell which template it is. Make its URL of text and of \
                parameters that the config sets, and it can be read."
            .to_owned();
    }
    let mapping = format!(
        "Its URL is `{shown}`. If that file is in the repository, map `{}` to its folder in the \
         component's `template_urls`.",
        start.replace("${", "$${")
    );
    match S3Object::parse(url).ok().filter(|_| is_known(url)) {
        Some(object) => format!(
            "{mapping} To have it read from S3, add `{}` to the environment's `template_sources`.",
            S3Prefix::around(&object)
        ),
        None => mapping,
    }
}
