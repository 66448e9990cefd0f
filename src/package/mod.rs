//! Nested templates and local artifacts, turned into content-addressed uploads. `aws` uploads them.

mod archive;
pub mod assets;
mod blob;
mod build;
mod bundle;
mod cache;
mod includes;
mod load;
mod memo;
mod named;
mod pack;
mod saved_plan;
mod sites;
#[cfg(test)]
mod tests;
mod urls;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use blob::{Blob, Payload, PayloadBody};
pub use bundle::{Broken, Bundle, is_template};
pub use cache::TemplateCache;
pub use load::{Origins, load, load_loose};
pub use memo::UploadCache;
pub use pack::{MAX_INLINE_BYTES, package, package_with};
pub use saved_plan::is_saved_plan;
pub use urls::{Objects, Urls, spelled};

use crate::model::{Address, Digest};
use crate::template::Template;

/// Stands in `Package::macros`, and in an environment's `macros`, for a nested or included template
/// that stackgate does not read. It cannot be inspected, so it could run any macro.
pub const REMOTE_TEMPLATES: &str = "remote-templates";

/// The S3 bucket that an environment's uploads go to.
pub struct Bucket {
    pub name: String,
    /// The path-style URL that keys are appended to, after a `/`.
    pub url: String,
}

/// A template that is ready to be sent, with all that must be uploaded first.
#[derive(Debug, Clone)]
pub struct Package {
    pub body: Body,
    /// As CloudFormation will see them, with local paths rewritten. Lines are still the source's.
    pub template: Arc<Template>,
    pub children: BTreeMap<Address, Arc<Template>>,
    pub uploads: Vec<Upload>,
    /// The [`Bucket::url`] of the uploads, if the environment has a bucket.
    pub bucket_url: Option<String>,
    /// The bucket that a CDK stack's uploads go to, in place of the environment's own.
    pub bootstrap_bucket: Option<String>,
    /// A CDK stack's code and images, which only an apply publishes.
    pub assets: Vec<assets::Asset>,
    /// Binds the bytes of every template and artifact.
    pub digest: Digest,
    /// Macros that are not AWS's own, in any template or included file, with file and line.
    pub macros: Vec<(String, String, u32)>,
}

/// How a template is given to CloudFormation.
#[derive(Debug, Clone)]
pub enum Body {
    Inline(Arc<str>),
    Url(String),
}

/// One object to be put in the bucket.
#[derive(Debug, Clone)]
pub struct Upload {
    pub key: String,
    pub blob: Blob,
}
