//! An image as an OCI layout in a tar file, which is read as a stream and never unpacked.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;

use crate::files::{FileError, Files, Stat};
use crate::model::Digest;

/// Lambda's limit for an image.
const MAX_IMAGE_BYTES: u64 = 10 << 30;
const MAX_ENTRIES: usize = 10_000;
/// Blobs that may be indexes or manifests are kept while the rest of the archive is read.
const MAX_DOCUMENT_BYTES: u64 = 1 << 20;
const MAX_KEPT_BYTES: usize = 16 << 20;
const MAX_INDEX_DEPTH: usize = 4;
/// No archive that Docker writes of one image comes near those limits.
const ONE_IMAGE: &str = "write one image to it, with `docker buildx build`";

const INDEXES: [&str; 2] = [
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];
const MANIFESTS: [&str; 2] = [
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
];

/// One image, whose blobs all have the hashes that its manifest gives.
#[derive(Debug)]
pub struct Image {
    path: String,
    /// Exactly as in the archive, since its hash is the image's identity.
    pub manifest: String,
    pub media_type: String,
    pub digest: Digest,
    /// Its layers and its configuration.
    pub blobs: BTreeSet<Digest>,
    pub layers: usize,
    /// Of the archive.
    pub size: u64,
}

/// A piece of one blob.
pub struct Part {
    pub blob: Digest,
    pub offset: u64,
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

#[derive(Deserialize)]
struct Index {
    manifests: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    media_type: Option<String>,
    config: Descriptor,
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: Digest,
    size: u64,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

/// What one pass over the archive finds.
#[derive(Default)]
struct Layout {
    index: Option<Vec<u8>>,
    sizes: BTreeMap<Digest, u64>,
    documents: BTreeMap<Digest, Vec<u8>>,
}

impl Image {
    /// Hashes every blob. It blocks.
    pub(super) fn read(files: &dyn Files, path: &str) -> Result<Self, FileError> {
        let read = || {
            let Stat::File { size, .. } = files.stat(path)? else {
                bail!("it is a folder; pack it with `tar`");
            };
            ensure!(
                size <= MAX_IMAGE_BYTES,
                "it is larger than {} GiB; build a smaller image",
                MAX_IMAGE_BYTES >> 30
            );
            Layout::read(files.open(path)?)?.image(path, size)
        };
        read().map_err(|error| FileError::unreadable(path, error))
    }

    /// Gives `send` each of the `wanted` blobs in parts of `part_bytes`, until it breaks. It blocks.
    pub fn read_blobs(
        &self,
        files: &dyn Files,
        mut wanted: BTreeSet<Digest>,
        part_bytes: u64,
        mut send: impl FnMut(Part) -> ControlFlow<()>,
    ) -> Result<(), FileError> {
        let read = each_file(files.open(&self.path)?, |name, size, file| {
            let Some(blob) = blob_at(name).filter(|it| wanted.remove(it)) else {
                return Ok(ControlFlow::Continue(()));
            };
            for offset in (0..size).step_by(part_bytes as usize) {
                let mut bytes = vec![0; part_bytes.min(size - offset) as usize];
                file.read_exact(&mut bytes)?;
                let is_last = offset + part_bytes >= size;
                if send(Part { blob, offset, bytes, is_last }).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(if wanted.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        read.map_err(|error| FileError::unreadable(&self.path, error))
    }
}

impl Layout {
    fn read(archive: impl Read) -> Result<Self> {
        let (mut layout, mut kept) = (Self::default(), 0);
        each_file(archive, |name, size, file| {
            let (mut bytes, blob) = (Vec::new(), blob_at(name));
            if blob.is_none() && name != "index.json" {
                return Ok(ControlFlow::Continue(()));
            }
            let (digest, read) = match size <= MAX_DOCUMENT_BYTES {
                true => Digest::of_copy(file, &mut bytes),
                false => Digest::of_copy(file, io::sink()),
            }?;
            ensure!(read == size, "it is cut short");
            let Some(blob) = blob else {
                check_document(name, size)?;
                layout.index = Some(bytes);
                return Ok(ControlFlow::Continue(()));
            };
            ensure!(digest == blob, "`{name}` in it does not have that hash");
            layout.sizes.insert(blob, size);
            if bytes.trim_ascii_start().starts_with(b"{") {
                kept += bytes.len();
                ensure!(
                    kept <= MAX_KEPT_BYTES,
                    "its manifests are over {} MiB; {ONE_IMAGE}",
                    MAX_KEPT_BYTES >> 20
                );
                layout.documents.insert(blob, bytes);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(layout)
    }

    fn image(&self, path: &str, size: u64) -> Result<Image> {
        let (digest, listed_type) = self.only_manifest()?;
        let bytes = self.document(digest)?;
        let Manifest { media_type, config, layers } = parse(bytes, "its manifest")?;
        let media_type = media_type.unwrap_or(listed_type);
        ensure!(MANIFESTS.contains(&media_type.as_str()), "its manifest is not an image's");
        for Descriptor { digest, size, .. } in layers.iter().chain([&config]) {
            let is_there = self.sizes.get(digest) == Some(size) && *size > 0;
            ensure!(is_there, "it lacks the blob `{digest}` of {size} bytes");
        }
        Ok(Image {
            path: path.to_owned(),
            manifest: String::from_utf8(bytes.to_vec()).context("its manifest is not UTF-8")?,
            media_type,
            digest,
            blobs: layers.iter().chain([&config]).map(|it| it.digest).collect(),
            layers: layers.len(),
            size,
        })
    }

    /// Finds the one image, with its media type. Attestations are left out, as are the indexes
    /// around it, which Lambda refuses.
    fn only_manifest(&self) -> Result<(Digest, String)> {
        let top = self.index.as_deref().context(
            "it has no `index.json`, so it is no OCI layout; write it with `docker buildx build \
             --output type=oci,dest=FILE`",
        )?;
        let (mut level, mut found) = (vec![top], BTreeMap::new());
        for _ in 0..MAX_INDEX_DEPTH {
            let mut below = BTreeSet::new();
            for index in level {
                for it in parse::<Index>(index, "an index in it")?.manifests {
                    if INDEXES.contains(&it.media_type.as_str()) {
                        below.insert(it.digest);
                    } else if !it.annotations.contains_key("vnd.docker.reference.type") {
                        found.insert(it.digest, it.media_type);
                    }
                }
            }
            level = below.into_iter().map(|it| self.document(it)).try_collect()?;
        }
        ensure!(
            level.is_empty(),
            "its indexes are nested more than {MAX_INDEX_DEPTH} deep; {ONE_IMAGE}"
        );
        // `docker save` lists every platform of a base image, and holds only those that it has.
        found.retain(|digest, _| self.sizes.contains_key(digest));
        let count = found.len();
        let only = found.into_iter().exactly_one().ok();
        only.with_context(|| format!("it holds {count} images; build one, for one platform"))
    }

    fn document(&self, digest: Digest) -> Result<&[u8]> {
        check_document(&digest.to_string(), self.sizes.get(&digest).copied().unwrap_or(0))?;
        let bytes = self.documents.get(&digest).map(Vec::as_slice);
        bytes.with_context(|| format!("it lacks the manifest `{digest}`"))
    }
}

fn check_document(name: &str, size: u64) -> Result<()> {
    let limit = MAX_DOCUMENT_BYTES >> 20;
    ensure!(size <= MAX_DOCUMENT_BYTES, "`{name}` in it is over {limit} MiB; {ONE_IMAGE}");
    Ok(())
}

/// The parser's own message could quote the file.
fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8], what: &str) -> Result<T> {
    serde_json::from_slice(bytes).ok().with_context(|| format!("{what} is malformed"))
}

fn blob_at(name: &str) -> Option<Digest> {
    name.strip_prefix("blobs/sha256/")?.parse().ok()
}

/// Visits each plain file of a tar file with its name and size, until `visit` breaks.
fn each_file(
    archive: impl Read,
    mut visit: impl FnMut(&str, u64, &mut dyn Read) -> Result<ControlFlow<()>>,
) -> Result<()> {
    const NO_TAR: &str = "it is no tar file, or is damaged; it must not be compressed";
    let mut archive = tar::Archive::new(BufReader::with_capacity(1 << 16, archive));
    // A layout's names fit the plain header, and an extended one would be read into memory whole.
    for (count, entry) in archive.entries().context(NO_TAR)?.raw(true).enumerate() {
        ensure!(count < MAX_ENTRIES, "it has more than {MAX_ENTRIES} entries; {ONE_IMAGE}");
        let mut entry = entry.context(NO_TAR)?;
        let (name, size) =
            (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.size());
        if entry.header().entry_type().is_file()
            && visit(name.trim_start_matches("./"), size, &mut entry)?.is_break()
        {
            break;
        }
    }
    Ok(())
}
