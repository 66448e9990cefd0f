//! The assets of a CDK stack: what its manifests ask to have published, and what that really holds.
//!
//! CDK chooses an asset's key, and for code and images no one can check the key against the bytes.
//! So the digest binds the contents beside the key, and only an apply publishes them. A plan writes
//! nested templates alone, whose keys are hashes of their text.

mod bootstrap;
mod contents;
mod gather;
mod image;
mod manifest;
mod mentions;
mod nested;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

pub use bootstrap::Bootstrap;
pub use contents::{Contents, Folder, MAX_ASSET_BYTES};
pub use gather::{Target, with_assets};
pub use image::{Image, Part};
pub use manifest::Assembly;
pub(super) use manifest::{Entry, Manifests};
pub use mentions::{Holder, earlier_key, mentions};
pub(super) use nested::{published_text, source_of};

use super::{Blob, Upload, pack};
use crate::files::{FileError, Files};
use crate::model::prose::{code, short_list};
use crate::model::{Digest, Problem};

/// How many of the files that differ a message names.
const NAMED_FILES: usize = 5;

/// What an asset is, which decides how two copies of it are compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AssetKind {
    /// As JSON, without its white space.
    Template,
    /// Byte for byte.
    File,
    /// By the names, executable bits and bytes of its files.
    Zip,
    /// By the digest of its manifest.
    Image,
}

/// Where an asset is published.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Destination {
    pub kind: AssetKind,
    /// The bucket, or an image's repository.
    pub store: String,
    /// The object's key, or an image's tag.
    pub key: String,
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            AssetKind::Image => write!(f, "{}:{}", self.store, self.key),
            _ => write!(f, "s3://{}/{}", self.store, self.key),
        }
    }
}

/// Something that a CDK stack needs in its bootstrap's bucket or repository.
#[derive(Debug, Clone)]
pub struct Asset {
    /// What CDK calls it, such as `Handler/Code`.
    pub name: String,
    pub destination: Destination,
    pub source: AssetSource,
    /// The resources that name its key.
    pub holders: BTreeSet<Holder>,
    /// The manifest and line that list it.
    place: Option<(String, u32)>,
}

/// What an asset is made from.
#[derive(Debug, Clone)]
pub enum AssetSource {
    Blob(Blob),
    Folder(Arc<Folder>),
    Image(Arc<Image>),
    /// An image whose archive is not at this path. That will do only where it is deployed already.
    Unbuilt(String),
}

impl Asset {
    /// One of a package's uploads, in a bootstrap's bucket.
    pub fn of_upload(Upload { key, blob }: &Upload, bucket: &str) -> Self {
        let is_ours = key.starts_with(pack::KEY_PREFIX);
        let kind = if is_ours { AssetKind::File } else { AssetKind::Template };
        Self {
            name: if is_ours { "an upload" } else { "a nested template" }.to_owned(),
            destination: Destination { kind, store: bucket.to_owned(), key: key.clone() },
            source: AssetSource::Blob(blob.clone()),
            holders: BTreeSet::new(),
            place: None,
        }
    }

    /// The [`Contents::digest`] that its destination must have. An image that is not built has none.
    pub fn digest(&self) -> Option<Digest> {
        Some(match &self.source {
            AssetSource::Blob(blob) if self.destination.kind == AssetKind::Template => {
                blob.bytes().and_then(nested::digest).unwrap_or(blob.digest)
            }
            AssetSource::Blob(blob) => blob.digest,
            AssetSource::Folder(folder) => folder.contents.digest,
            AssetSource::Image(image) => image.digest,
            AssetSource::Unbuilt(_) => return None,
        })
    }

    /// Makes the bytes of an object. It blocks.
    pub fn payload(&self, files: &dyn Files) -> Result<Arc<super::Payload>, FileError> {
        match &self.source {
            AssetSource::Blob(blob) => blob.payload(files),
            AssetSource::Folder(folder) => folder.payload(files),
            AssetSource::Image(_) | AssetSource::Unbuilt(_) => {
                Err(FileError::unreadable(&self.name, "it is an image, and no object"))
            }
        }
    }

    /// Places a problem at the asset's line in its manifest.
    pub fn here(&self, problem: Problem) -> Problem {
        match &self.place {
            Some((file, line)) => problem.at(file, *line),
            None => problem,
        }
    }

    /// Starts a sentence on a destination that holds something else.
    pub fn differs_from(&self, stored: &Contents) -> String {
        let mut sentence =
            format!("`{}` holds other contents than this build has for it", self.destination);
        if let AssetSource::Folder(folder) = &self.source
            && stored.file_count() > 0
        {
            let names = Vec::from_iter(folder.contents.since(stored).map(|(name, _)| code(name)));
            sentence += &format!(", in {}", short_list(&names, NAMED_FILES, ", ", " and "));
        }
        sentence
    }

    /// Says why it cannot be published where something else is.
    pub fn conflict(&self, stored: &Contents) -> String {
        let remedy = match self.place {
            Some(_) => {
                "Its `assetHash` may be fixed, its build may not be reproducible, or someone else \
                 put that there. Change the asset's source, so that it gets a new key. Or delete \
                 what is there, if no stack uses it"
            }
            None => {
                "That key is the hash of its text, so someone has altered it. Find out who, then \
                 delete it"
            }
        };
        let (name, differs) = (code(&self.name), self.differs_from(stored));
        let name = if self.place.is_some() { &name } else { &self.name };
        format!("stackgate cannot publish {name}, and overwrites nothing: {differs}. {remedy}.")
    }

    /// Says that it is an image which is not built, if it is one.
    pub fn unbuilt(&self) -> Option<String> {
        let AssetSource::Unbuilt(path) = &self.source else { return None };
        Some(format!(
            "The image {} is not built: there is no `{path}`. Have the build write it there with \
             `docker buildx build --provenance=false --output type=oci,dest=FILE`.",
            code(&self.name)
        ))
    }
}
