//! A template with its children, and every file that they point to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::assets::Manifests;
use super::cache::ParsedTemplate;
use crate::files::Files;
use crate::model::{Address, Problem, S3Object};
use crate::template::{Document, Field, MAX_BYTES, Node, Template, decode};

const EXTENSIONS: [&str; 5] = ["yaml", "yml", "json", "template", "cfn"];

/// A template and what it points to. Made for every member on every plan, so it reads templates
/// only, and builds no zip.
#[derive(Debug, Clone)]
pub struct Bundle {
    pub template: Arc<Template>,
    /// The nested templates that are at hand, at any depth, by address.
    pub children: BTreeMap<Address, Arc<Template>>,
    /// See [`crate::template::StackInputs::assembled`].
    pub assembled: BTreeMap<Address, Arc<Template>>,
    /// Every file and folder of the repository that it is made from, the template included.
    pub files: BTreeSet<String>,
    /// The objects in S3 that it needs and was not given, each with a note that says so.
    pub unread: BTreeMap<S3Object, Problem>,
    /// Some URL in it is made from a value that was not known.
    pub has_unknown_urls: bool,
    /// How to have a template read that is left to CloudFormation, by the file and line that
    /// [`super::Package::macros`] gives for it.
    pub advice: BTreeMap<(String, u32), String>,
    /// Each template, by path or URL.
    pub(super) sources: BTreeMap<String, Arc<ParsedTemplate>>,
    /// Where each site leads that is not a plain path, by its stack and its place in the survey.
    pub(super) links: BTreeMap<(Address, usize), Link>,
    /// The included files that are in S3, by URL.
    pub(super) snippets: BTreeMap<String, Arc<[u8]>>,
    /// A CDK stack's asset manifests.
    pub(super) assets: Option<Arc<Manifests>>,
}

/// What a nested template's or an included file's location stands for.
#[derive(Debug, Clone)]
pub(super) enum Link {
    /// This path, or the object with this URL.
    To(String),
    /// A nested template of a CDK stack, whose URL already names the key that it is to have.
    Asset { path: String, key: String },
    /// An object in [`Bundle::unread`].
    Unread,
}

impl Bundle {
    /// A template before anything that it points to is looked at.
    pub fn bare(template: Arc<Template>) -> Self {
        let (children, files, unread, advice, sources, links, snippets) = Default::default();
        let has_unknown_urls = false;
        Self {
            template,
            children,
            assembled: BTreeMap::new(),
            files,
            unread,
            has_unknown_urls,
            advice,
            sources,
            links,
            snippets,
            assets: None,
        }
    }

    /// Lets go of the trees of the templates that packaging does not rewrite.
    pub fn drop_trees(&mut self) {
        for source in self.sources.values_mut() {
            if source.survey.sites.iter().all(|it| it.path.is_none() && self.links.is_empty()) {
                *source = source.without_tree();
            }
        }
        for template in self.children.values_mut().chain([&mut self.template]) {
            if let Some(source) = self.sources.get(template.file()) {
                *template = source.template.clone();
            }
        }
    }
}

/// Why a template cannot be loaded, with the files that were looked at, so that it is still selected.
#[derive(Debug, Clone)]
pub struct Broken {
    pub problems: Vec<Problem>,
    pub files: BTreeSet<String>,
    /// The template itself, where it is in S3 and was not given. The one problem is then a note.
    pub unread: Option<Box<S3Object>>,
    /// The repository has no file at the template's path.
    pub is_absent: bool,
}

/// Whether a file is a CloudFormation template, by its name and content.
pub fn is_template(files: &dyn Files, path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    if !EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)) {
        return false;
    }
    let Ok(bytes) = files.read_up_to(path, MAX_BYTES as u64) else { return false };
    let Ok(text) = decode(path, &bytes) else { return false };
    let is_resource = |Field { key, value, .. }: &Field| {
        key.starts_with("Fn::")
            || value.get("Type").and_then(Node::text).is_some_and(|it| it.contains("::"))
    };
    text.contains("Resources")
        && match Document::parse(path, &bytes) {
            Ok(Document { root, .. }) => root.section("Resources").iter().any(is_resource),
            Err(_) => text.contains("AWSTemplateFormatVersion"),
        }
}
