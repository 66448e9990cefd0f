//! Finding the files that nested stacks' URLs stand for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::names::{is_generic, stem};
use super::templates::Templates;
use crate::files;
use crate::model::{Address, S3Object, S3Prefix};
use crate::package::spelled;
use crate::template::{Bindings, Given, Locator, Node, StackInputs, StackScope, Template};

/// The properties that name a template. Only the first two make a nested stack or an include.
const KEYS: [&str; 3] = ["TemplateURL", "Location", "LoadTemplateFromURL"];
/// The most nested templates that are followed for one stack.
const MAX_VISITS: usize = 500;

/// What a stack's config needs for its nested templates to be read.
#[derive(Default)]
pub struct NestedUrls {
    /// For `template_urls`.
    pub paths: BTreeMap<String, String>,
    /// For `template_sources`.
    pub sources: BTreeSet<String>,
    /// Some template is neither in the repository nor at a known place in S3.
    pub has_unknown: bool,
}

/// Each value that names a template, with the map that holds it and whether stackgate reads it.
fn references(template: &Template) -> Vec<(&Node, &Node, bool)> {
    let mut found = Vec::new();
    template.root().walk(&mut |node| {
        let (kind, name) =
            (node.get("Type").and_then(Node::text), node.get("Name").and_then(Node::text));
        let (holder, key, is_read) = match (kind, name) {
            (Some("AWS::CloudFormation::Stack"), _) => (node.get("Properties"), KEYS[0], true),
            (Some("AWS::CloudFormation::StackSet"), _) => (node.get("Properties"), KEYS[0], false),
            (Some("AWS::Serverless::Application"), _) => (node.get("Properties"), KEYS[1], true),
            (_, Some("AWS::Include")) => (node.get("Parameters"), KEYS[1], true),
            _ => (Some(node), KEYS[2], false),
        };
        found.extend(holder.and_then(|it| Some((it, it.get(key)?, is_read))));
    });
    found
}

/// The template of the repository whose path ends most like a URL, with the number of parts that do.
fn find<'a>(
    url: &str,
    holder: &Node,
    parent: &str,
    all: &'a Templates,
) -> Option<(&'a Arc<Template>, usize)> {
    let url = url.split('?').next().unwrap_or(url);
    // A variable often ends in the `/` before a name.
    let tail = url.rsplit_once('}').map_or(url, |(_, tail)| tail);
    let passed = holder.section("Parameters");
    let score = |it: &&Arc<Template>| {
        let same = it.file().rsplit('/').zip(tail.rsplit('/')).take_while(|(a, b)| a == b).count();
        let fits = passed.iter().all(|field| it.parameters().contains_key(&field.key));
        let near = it.file().split('/').zip(parent.split('/')).take_while(|(a, b)| a == b).count();
        let is_telling = same > 1 || (same == 1 && fits && !is_generic(stem(it.file())));
        (is_telling && it.file() != parent).then_some((same, fits, near))
    };
    let best = all.all().filter(|it| score(it).is_some()).max_by_key(score)?;
    Some((best, score(&best)?.0))
}

/// The text of an `Fn::Sub`, as it is written.
fn sub_text(node: &Node) -> Option<&str> {
    let argument = node.get("Fn::Sub")?;
    argument.items().first().unwrap_or(argument).text()
}

/// The templates of the repository that a template names by URL, under any condition.
pub fn children(template: &Template, all: &Templates) -> Vec<String> {
    let mut found = Vec::new();
    for (holder, written, _) in references(template) {
        let mut texts = Vec::new();
        written.walk(&mut |node| texts.extend(node.text()));
        // The URL may be a parameter's `Default`.
        let defaults =
            texts.iter().filter_map(|it| template.parameters().get(*it)?.default.as_deref());
        let texts = defaults.chain(texts.clone());
        let is_path = |text: &&str| written.text().is_some() && !text.contains("://");
        let children =
            texts.filter(|it| !is_path(it)).filter_map(|it| find(it, holder, template.file(), all));
        found.extend(children.map(|(child, _)| child.file().to_owned()));
    }
    found
}

/// A template with the parameters that are known.
pub fn inputs(
    template: Arc<Template>,
    values: &BTreeMap<&str, &str>,
    region: Option<&str>,
) -> StackInputs {
    let known =
        values.iter().map(|(name, text)| ((*name).to_owned(), Given::Known((*text).to_owned())));
    StackInputs {
        parameters: known.collect(),
        region: region.map(str::to_owned),
        ..StackInputs::new(template)
    }
}

/// Follows a stack's nested templates, at any depth.
pub fn urls(side: &StackInputs, all: &Templates) -> NestedUrls {
    let mut locator = Locator::new(side);
    let bindings = locator.root_bindings();
    let mut pending: Vec<(&Template, Bindings)> = vec![(&side.template, bindings)];
    let (mut urls, mut seen, address) =
        (NestedUrls::default(), BTreeSet::new(), Address::default());
    let mut mapped = Vec::new();
    while let Some((template, bindings)) = pending.pop().filter(|_| seen.len() <= MAX_VISITS) {
        let scope = StackScope { address: &address, template, bindings: &bindings };
        for (holder, written, _) in
            references(template).into_iter().filter(|(.., is_read)| *is_read)
        {
            let url = spelled(&locator.value(scope, written)).unwrap_or_default();
            let child = if written.text().is_some_and(|it| !it.contains("://")) {
                files::join(files::parent(template.file()), &url).ok().and_then(|it| all.get(&it))
            } else {
                // As it is written, it is the same in every environment.
                let spellings = sub_text(written).into_iter().chain([&*url]);
                let mut found =
                    spellings.filter_map(|it| Some((it, find(it, holder, template.file(), all)?)));
                let found = found.next().filter(|(url, _)| !url.contains("${…}"));
                match (found, S3Object::parse(&url).ok().filter(|_| !url.contains("${"))) {
                    (Some((url, (child, same))), _) => {
                        mapped.push((url.to_owned(), child.file(), same))
                    }
                    (None, Some(object)) => {
                        _ = urls.sources.insert(S3Prefix::around(&object).to_string())
                    }
                    (None, None) => urls.has_unknown = true,
                }
                found.map(|(_, (child, _))| child)
            };
            if let Some(child) = child.filter(|it| seen.insert(it.file())) {
                pending.push((child, locator.pass(scope, holder, child)));
            }
        }
    }
    let prefixes = mapped.iter().map(|(url, path, same)| {
        let url = url.split('?').next().unwrap_or(url);
        let shared = path.rsplit('/').take(*same).map(|it| it.len() + 1).sum::<usize>() - 1;
        (&url[..url.len() - shared], (&path[..path.len() - shared], url, *path))
    });
    for (start, uses) in prefixes.into_group_map() {
        // A prefix stands for one folder, and must not take in the URLs that lead elsewhere.
        let is_whole = uses.iter().map(|(folder, ..)| folder).all_equal()
            && urls.sources.is_empty()
            && !urls.has_unknown;
        for (folder, url, path) in uses {
            let (from, to) = if is_whole { (start, folder) } else { (url, path) };
            urls.paths.insert(from.to_owned(), if to.is_empty() { "./" } else { to }.to_owned());
        }
    }
    urls
}
