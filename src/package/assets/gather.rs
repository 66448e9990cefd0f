//! Adds to a package the assets that its templates name, and binds their contents in its digest.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Assembly, Asset, AssetKind, AssetSource, Bootstrap, Destination, Entry, Folder, Image,
    MAX_ASSET_BYTES, Manifests, mentions,
};
use crate::files::{FileError, Files, Stat};
use crate::model::prose::code;
use crate::model::{Digest, Problem, first_errors};
use crate::package::{Blob, Bundle, Package, UploadCache};

/// Bounds the work of one member, since even a plan hashes all of this.
const MAX_TOTAL_BYTES: u64 = 16 << 30;
const MAX_PROBLEMS: usize = 20;

/// Where a CDK stack's assets go.
pub struct Target {
    pub bootstrap: Bootstrap,
    /// The asset manifests of the app's other stacks. CDK lists an image only for the stack that
    /// declares it, although any other may use it.
    pub neighbours: Vec<String>,
}

/// Completes the package of a CDK stack. It blocks while it hashes what `cache` lacks.
pub fn with_assets(
    mut package: Package,
    files: &dyn Files,
    bundle: &Bundle,
    Target { bootstrap, neighbours }: &Target,
    cache: &UploadCache,
) -> Result<Package, Vec<Problem>> {
    package.bootstrap_bucket = Some(bootstrap.bucket());
    let Some(own) = &bundle.assets else { return Ok(package) };
    let misdirected = |it: &Entry| Some(it.problem(bootstrap.check(it).err()?));
    let mut problems =
        Vec::from_iter(own.entries.iter().filter_map(misdirected).take(MAX_PROBLEMS + 1));
    if !problems.is_empty() {
        return Err(first_errors(problems, MAX_PROBLEMS));
    }

    // A broken manifest fails its own stack.
    let read = |path: &String| Manifests::read(files, &own.assembly, std::slice::from_ref(path));
    let others =
        neighbours.iter().filter_map(|it| cache.manifests.get(it, || read(it).ok().map(Arc::new)));
    let others = Vec::from_iter(others);
    let others = others.iter().flat_map(|it| &it.entries).filter(|it| bootstrap.check(it).is_ok());
    let mut entries = BTreeMap::from_iter(others.chain(&own.entries).map(|it| (it.slot(), it)));
    for upload in &package.uploads {
        entries.remove(&(false, upload.key.as_str()));
    }

    let named = mentions(&package.template, &package.children, entries.keys().map(|it| it.1));
    let (mut assets, mut total) = (Vec::new(), 0);
    for entry in entries.values() {
        let Some(holders) = named.get(entry.key.as_str()) else { continue };
        match source(files, &own.assembly, entry, cache) {
            Ok((source, size)) => {
                total += size;
                let (kind, key) = (entry.kind, entry.key.clone());
                assets.push(Asset {
                    name: entry.name.clone(),
                    destination: Destination { kind, store: bootstrap.store(kind), key },
                    source,
                    holders: holders.clone(),
                    place: Some((entry.manifest.clone(), entry.line)),
                });
            }
            Err(error) => {
                let name = code(&entry.name);
                problems
                    .push(entry.problem(format!("The asset {name} cannot be packed: {error}.")));
            }
        }
        if total > MAX_TOTAL_BYTES {
            let limit = MAX_TOTAL_BYTES >> 30;
            problems
                .push(entry.problem(format!("The stack's assets are over {limit} GiB. Split it.")));
        }
        if total > MAX_TOTAL_BYTES || problems.len() > MAX_PROBLEMS {
            break;
        }
    }
    if !problems.is_empty() {
        return Err(first_errors(problems, MAX_PROBLEMS));
    }
    if !assets.is_empty() {
        let bound = Vec::from_iter(assets.iter().map(|it| (&it.destination, it.digest())));
        package.digest = Digest::of("stackgate.assets.v1", &(package.digest, bound));
    }
    Ok(Package { assets, ..package })
}

/// Hashes what an entry is made from. Returns that with its size.
fn source(
    files: &dyn Files,
    assembly: &Assembly,
    Entry { kind, path, .. }: &Entry,
    cache: &UploadCache,
) -> Result<(AssetSource, u64), FileError> {
    let stat = match files.stat(path) {
        Err(FileError::Missing(_)) if *kind == AssetKind::Image => {
            return Ok((AssetSource::Unbuilt(path.clone()), 0));
        }
        stat => stat?,
    };
    assembly.confine(files, path)?;
    match (kind, stat) {
        (AssetKind::Image, _) => {
            let image = cache.images.get(path, || Image::read(files, path).map(Arc::new))?;
            Ok((AssetSource::Image(image.clone()), image.size))
        }
        (AssetKind::Zip, _) => {
            let read = || Folder::read(files, assembly, path).map(Arc::new);
            let folder = cache.folders.get(path, read)?;
            Ok((AssetSource::Folder(folder.clone()), folder.size))
        }
        (_, Stat::File { size, .. }) if size > MAX_ASSET_BYTES => {
            let limit = MAX_ASSET_BYTES >> 30;
            Err(FileError::unreadable(path, format!("it is larger than {limit} GiB; split it")))
        }
        _ => {
            let blob = cache.files.get(path, || Blob::of_file(files, path))?;
            Ok((AssetSource::Blob(blob.clone()), blob.size))
        }
    }
}
