//! A CDK member's assets against what its bootstrap holds: what is to be published, what stands in
//! the way, and which files change.

use std::collections::{BTreeMap, BTreeSet};

use super::deployed::DeployedState;
use crate::model::Problem;
use crate::model::prose::{clip, code, counted};
use crate::model::review::{AssetChange, FileChange};
use crate::package::assets::{
    Asset, AssetKind, AssetSource, Contents, Destination, earlier_key, mentions,
};
use crate::planner::queries::{Halt, gather};

/// How many changed files are kept, of one asset and of one member.
const FILES_OF_ASSET: usize = 30;
const FILES_OF_MEMBER: usize = 200;
const MAX_NAME_CHARS: usize = 200;

/// What follows from a member's assets.
#[derive(Default)]
pub struct AssetPlan {
    /// Those that an apply must see to be in place before it executes.
    pub to_publish: Vec<Asset>,
    pub changes: Vec<AssetChange>,
    pub problems: Vec<Problem>,
}

/// One asset, with what AWS has.
struct Surveyed<'a> {
    asset: &'a Asset,
    /// A deployed template names its key.
    is_deployed: bool,
    stored: Option<&'a Contents>,
    /// The zip that it takes the place of.
    earlier: Option<&'a Contents>,
}

pub fn plan(deployed: &DeployedState, assets: &[Asset]) -> Result<AssetPlan, Halt> {
    let DeployedState { cx, node, definition, .. } = deployed;
    let keys = BTreeSet::from_iter(assets.iter().map(|it| it.destination.key.as_str()));
    let templates = definition.filter(|_| !assets.is_empty());
    let templates = templates.and_then(|it| Some((it.template.as_deref()?, &it.children)));
    let in_use = templates.map(|(root, children)| mentions(root, children, keys.iter().copied()));
    let in_use = in_use.unwrap_or_default();

    let earlier = |asset: &Asset| {
        let (root, children) = templates.filter(|_| asset.destination.kind == AssetKind::Zip)?;
        let key = asset.holders.iter().find_map(|(stack, id)| {
            let template = if stack.is_root() { root } else { children.get(stack)? };
            let resource = template.root().get("Resources")?.get(id)?;
            earlier_key(resource, &asset.destination.key, |it| keys.contains(it))
        })?;
        Some(Destination { key, ..asset.destination.clone() })
    };
    let surveyed = gather(assets.iter().map(|asset| {
        let is_deployed = in_use.contains_key(asset.destination.key.as_str());
        let stored = cx.queries.asset(node, &asset.destination, asset.digest());
        let earlier = if is_deployed { None } else { earlier(asset) };
        let earlier = match earlier.map(|at| cx.queries.asset(node, &at, None)) {
            Some(Err(Halt::Waiting)) => return Err(Halt::Waiting),
            // It is only for display, so the plan can do without it.
            found => found.and_then(Result::ok).flatten(),
        };
        Ok(Surveyed { asset, is_deployed, stored: stored?, earlier })
    }))?;

    let (mut plan, mut room) = (AssetPlan::default(), FILES_OF_MEMBER);
    for it in surveyed {
        plan.problems.extend(it.problem().map(|problem| it.asset.here(problem)));
        if !it.stays() {
            plan.to_publish.push(it.asset.clone());
            plan.changes.extend(it.change(&mut room));
        }
    }
    Ok(plan)
}

impl Surveyed<'_> {
    /// Whether the stack runs on what is stored already, so that this build's copy is not needed.
    fn stays(&self) -> bool {
        self.is_deployed && self.stored.is_some()
    }

    fn problem(&self) -> Option<Problem> {
        let asset = self.asset;
        if let Some(message) = asset.unbuilt() {
            return (!self.stays()).then(|| Problem::error(message));
        }
        let stored = self.stored.filter(|it| Some(it.digest) != asset.digest())?;
        if !self.is_deployed {
            return Some(Problem::error(asset.conflict(stored)));
        }
        Some(Problem::warning(format!(
            "This build of {} is not deployed: {}. The stack already uses that, and keeps it. If the \
             difference is meant, change the asset's source or its `assetHash`.",
            code(&asset.name),
            asset.differs_from(stored)
        )))
    }

    /// Describes the asset. The files that it lists are taken off `room`.
    fn change(&self, room: &mut usize) -> Option<AssetChange> {
        let (mut files, mut differing) = (BTreeMap::new(), 0);
        let summary = match (&self.asset.source, self.earlier.filter(|it| it.file_count() > 0)) {
            (AssetSource::Folder(folder), Some(earlier)) => {
                files = listed(folder.contents.since(earlier), room);
                differing = folder.contents.since(earlier).count();
                let all = counted(folder.contents.file_count(), "file");
                format!(
                    "a zip of {all}, with {} from the deployed one",
                    counted(differing, "difference")
                )
            }
            (AssetSource::Folder(folder), None) => {
                format!("a zip of {}", counted(folder.contents.file_count(), "file"))
            }
            (AssetSource::Blob(blob), _) => {
                format!("a file of {}", counted(blob.size as usize, "byte"))
            }
            (AssetSource::Image(image), _) => {
                format!("an image of {}", counted(image.layers, "layer"))
            }
            (AssetSource::Unbuilt(_), _) => return None,
        };
        Some(AssetChange {
            name: self.asset.name.clone(),
            destination: self.asset.destination.to_string(),
            digest: self.asset.digest()?,
            summary,
            omitted: differing - files.len(),
            files,
        })
    }
}

/// Keeps the first of an asset's changed files, and takes them off `room`.
fn listed<'a>(
    changed: impl Iterator<Item = (&'a str, FileChange)>,
    room: &mut usize,
) -> BTreeMap<String, FileChange> {
    let kept = changed.take(FILES_OF_ASSET.min(*room));
    let files = BTreeMap::from_iter(kept.map(|(name, how)| (clip(name, MAX_NAME_CHARS), how)));
    *room -= files.len();
    files
}

#[cfg(test)]
mod tests {
    use testkit::limits::cuts;

    use super::*;

    #[test]
    fn the_limits_on_changed_files() {
        let left_out = |count: usize, in_each: usize| {
            let (names, mut room) =
                (Vec::from_iter((0..count).map(|n| n.to_string())), FILES_OF_MEMBER);
            let kept = |asset: &[String]| {
                listed(asset.iter().map(|name| (name.as_str(), FileChange::Added)), &mut room).len()
            };
            count - names.chunks(in_each).map(kept).sum::<usize>()
        };
        cuts("Changed files of an asset", 30, |count| left_out(count, count));
        cuts("Changed files of a stack's assets", 200, |count| left_out(count, 30));
    }
}
