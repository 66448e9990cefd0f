//! Nested templates and local artifacts, turned into content-addressed uploads. `aws` uploads them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::files::Files;
use crate::plan::Digest;
use crate::problem::Problem;
use crate::template::Template;

/// A template and what it points to in the repository. Made for every member on every plan, so it
/// reads templates only, and builds no zip.
#[derive(Debug, Clone)]
pub struct Bundle {
    pub template: Arc<Template>,
    /// Local nested templates at any depth, by address.
    pub children: BTreeMap<String, Arc<Template>>,
    /// Every file and folder that it is made from, the template included.
    pub files: BTreeSet<String>,
}

/// Why a template cannot be loaded, with the files that were looked at, so that it is still selected.
#[derive(Debug, Clone)]
pub struct Broken {
    pub problems: Vec<Problem>,
    pub files: BTreeSet<String>,
}

/// Parsed templates by path and content, bounded in size, shared by all jobs.
#[derive(Debug, Default)]
pub struct TemplateCache {}

pub fn load(files: &dyn Files, path: &str, cache: &TemplateCache) -> Result<Bundle, Broken> {
    todo!()
}

pub struct Bucket {
    pub name: String,
    /// The path-style URL that keys are appended to, after a `/`.
    pub url: String,
}

#[derive(Debug, Clone)]
pub struct Package {
    pub body: Body,
    /// As CloudFormation will see them, with local paths rewritten. Lines are still the source's.
    pub template: Arc<Template>,
    pub children: BTreeMap<String, Arc<Template>>,
    pub uploads: Vec<Upload>,
    /// Binds the bytes of every template and artifact.
    pub digest: Digest,
    /// Macros that are not AWS's own, in any template or included file, with file and line.
    pub macros: Vec<(String, String, u32)>,
}

#[derive(Debug, Clone)]
pub enum Body {
    Inline(String),
    Url(String),
}

#[derive(Debug, Clone)]
pub struct Upload {
    pub key: String,
    pub bytes: Arc<[u8]>,
}

pub fn package(
    files: &dyn Files,
    bundle: &Bundle,
    bucket: Option<&Bucket>,
) -> Result<Package, Vec<Problem>> {
    todo!()
}

/// Whether a file is a CloudFormation template, by its name and content.
pub fn is_template(files: &dyn Files, path: &str) -> bool {
    todo!()
}
