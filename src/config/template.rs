//! Where a member's templates come from: `template`, `template_urls` and `template_sources`.

use std::collections::BTreeMap;

use super::reader::PATH;
use super::reader::{ANY, Format, Reader, given};
use crate::files;
use crate::model::{S3Object, S3Prefix};
use crate::template::{Field, Node};

const MAX_PREFIXES: usize = 100;

const URL_START: Format = Format {
    expected: "keys that are the start of a URL, such as `https://BUCKET.s3.amazonaws.com/parts/`",
    accepts: |text| text.contains("://") || text.starts_with('$'),
};

/// What a member's config says about templates that are not named by a path.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TemplateUrls {
    /// The member's own template, if that is in S3.
    pub root: Option<S3Object>,
    /// The path in the repository that stands for each start of a nested template's URL.
    pub paths: BTreeMap<String, String>,
}

/// Reads a member's `template` and `template_urls`, each with the component's field before its
/// override. Returns the template's path or `s3://` URL too, which is empty where there is none.
pub fn read<'n>(
    reader: &mut Reader,
    template: impl Iterator<Item = &'n Field>,
    template_urls: impl Iterator<Item = &'n Field>,
) -> (String, TemplateUrls) {
    let layers = Vec::from_iter(template);
    let mut urls = TemplateUrls::default();
    template_urls.for_each(|field| add_paths(reader, field, &mut urls.paths));
    let name = match layers.last() {
        None => None,
        Some(field) if field.value.is_map() => {
            urls.root = object(reader, field, &layers);
            urls.root.as_ref().map(S3Object::to_string)
        }
        Some(field) if field.value.text().is_some_and(|text| text.contains("://")) => {
            reader.fail(field.line, "`template` takes a path. For S3, write `template: {url: …}`.")
        }
        Some(field) => path(reader, field),
    };
    (name.unwrap_or_default(), urls)
}

/// Reads `{url:, version:}`. An override that has only a `version` takes the component's `url`.
fn object(reader: &mut Reader, field: &Field, layers: &[&Field]) -> Option<S3Object> {
    reader.only(field.value.fields(), &["url", "version"]);
    let Some(url) = layers.iter().rev().find_map(|it| given(&it.value, "url")) else {
        return reader.fail(field.line, "`template` needs a `url`, such as `s3://BUCKET/KEY`.");
    };
    let text = filled_in(reader, url)?;
    let object = match S3Object::parse(&text) {
        Ok(object) => object,
        Err(why) => return reader.fail(url.line, format!("This `url` cannot be used: {why}.")),
    };
    let Some(version) = field.value.field("version") else { return Some(object) };
    let id = filled_in(reader, version)?;
    let is_own_url = given(&field.value, "url").is_some();
    if is_own_url && object.version().is_some_and(|in_url| in_url != id) {
        return reader
            .fail(version.line, "The `url` has another `versionId`. Keep one of the two.");
    }
    object.at_version(&id).ok().or_else(|| {
        let fix = "`aws s3api list-object-versions` lists them";
        reader.fail(version.line, format!("`version` takes an S3 version id, not `{id}`. {fix}."))
    })
}

/// Reads a text in which no `${…}` is left.
fn filled_in(reader: &mut Reader, field: &Field) -> Option<String> {
    let text = reader.text(field, &ANY)?;
    if text.contains("${") {
        let message =
            format!("`{}` has a `${{…}}` that is not filled in. Write it out.", field.key);
        return reader.fail(field.line, message);
    }
    Some(text)
}

fn path(reader: &mut Reader, field: &Field) -> Option<String> {
    let written = reader.text(field, &PATH)?;
    files::join("", &written).map_err(|error| reader.error(field.line, format!("{error}."))).ok()
}

fn add_paths(reader: &mut Reader, field: &Field, paths: &mut BTreeMap<String, String>) {
    let entries = reader.map(field);
    if entries.len() > MAX_PREFIXES {
        let message = format!("`template_urls` takes at most {MAX_PREFIXES} URLs. Map a folder.");
        return reader.error(field.line, message);
    }
    for Field { key, line, value } in entries {
        let part = |value| Field { key: field.key.clone(), line: *line, value };
        let start = reader.text(&part(Node::string(key, *line)), &URL_START);
        // `$${Base}` is the template's own `${Base}`, in either version of the config.
        let start = start.map(|start| start.replace("$${", "${"));
        paths.extend(start.zip(path(reader, &part(value.clone()))));
    }
}

/// Reads an environment's `template_sources`.
pub fn sources(reader: &mut Reader, field: &Field) -> Vec<S3Prefix> {
    let listed = reader.list(field, &ANY);
    let source = |(url, line): (String, u32)| match S3Prefix::parse(&url) {
        _ if url.contains("${") => {
            reader.fail(line, "This source has a `${…}` that is not filled in. Write it out.")
        }
        Ok(prefix) => Some(prefix),
        Err(why) => reader.fail(line, format!("This cannot be one of `template_sources`: {why}.")),
    };
    listed.into_iter().filter_map(source).collect()
}

#[cfg(test)]
mod tests {
    use crate::config::Config;
    use crate::source::in_memory;

    fn load(environment: &str, component: &str) -> Result<Config, String> {
        let text = format!(
            "environments:\n  prod: {{{environment}}}\ncomponents:\n  app: {{{component}}}"
        );
        let loaded = Config::load(&*in_memory(&[("stackgate.yml", text.as_str())]));
        loaded.map(Option::unwrap).map_err(|problems| problems[0].to_string())
    }

    #[test]
    fn a_template_in_s3_is_named_by_its_object() {
        for (component, expected) in [
            ("template: {url: 's3://parts/${env}.yaml'}", "s3://parts/prod.yaml"),
            (
                "template: {url: 'https://parts.s3.amazonaws.com/a', version: 012}",
                "s3://parts/a?versionId=012",
            ),
            (
                "template: {url: 's3://parts/a?versionId=1'}, environments: {prod: {template: {version: 2}}}",
                "s3://parts/a?versionId=2",
            ),
            (
                "template: {url: 's3://parts/a', version: 1}, environments: {prod: {template: {url: 's3://parts/b'}}}",
                "s3://parts/b",
            ),
            ("template: {url: 's3://parts/a'}, environments: {prod: {template: a.yaml}}", "a.yaml"),
        ] {
            let config = load("", component).unwrap();
            let member = config.members.values().next().unwrap();
            assert_eq!(member.template, expected);
            assert_eq!(member.urls.root.is_some(), expected.starts_with("s3:"), "{component}");
        }
    }

    #[test]
    fn each_mistake_has_its_line_and_fix() {
        for (environment, component, expected) in [
            ("", "template: 's3://parts/a'", "4: `template` takes a path. For S3, write"),
            ("", "template: {version: 1}", "4: `template` needs a `url`"),
            ("", "template: {url: 's3://parts/a', verison: 1}", "Did you mean `version`?"),
            ("", "template: {url: 's3://parts/a', version: }", "4: `version` takes"),
            ("", "template: {url: 's3://parts/a', version: 'a b'}", "takes an S3 version id"),
            ("", "template: {url: 's3://parts/a?versionId=1', version: 2}", "Keep one"),
            ("", "template: {url: 'https://example.com/a'}", "it is not in S3"),
            ("", "template: {url: 's3://parts/${stage}'}", "not filled in"),
            ("", "template: a, template_urls: {parts/: parts/}", "the start of a URL"),
            ("", "template: a, template_urls: {'s3://parts/': ../up}", "outside the repository"),
            ("", "template: a, template_urls: [a]", "takes a map"),
            ("template_sources: [parts]", "template: a", "2: This cannot be one of"),
            ("template_sources: 's3://parts/*'", "template: a", "takes no `*`"),
        ] {
            let problem = load(environment, component).unwrap_err();
            assert!(problem.contains(expected), "{environment}{component}: {problem}");
        }
    }

    #[test]
    fn another_version_or_mapping_selects_the_member() {
        let with =
            |more: &str| load("", &format!("template: {{url: 's3://parts/a'{more}")).unwrap();
        let base = with("}");
        for (more, is_same) in [
            (" }", true),
            (", version: 1}", false),
            ("}, template_urls: {'s3://parts/': a}", false),
        ] {
            let config = with(more);
            let member = config.members.values().next().unwrap();
            assert_eq!(config.same_in(member, &base), is_same, "{more}");
        }
    }
}
