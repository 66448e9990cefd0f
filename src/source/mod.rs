//! The files of a working tree, or of a commit in a git cache.

mod artifact;
mod cache;
mod commit;
mod git;
#[cfg(test)]
mod memory;
mod merge_base;
mod outage;
mod overlay;
#[cfg(test)]
mod tests;
mod tree;
mod working;

pub use artifact::{Artifact, ArtifactCache, MAX_ARTIFACT_BYTES};
pub use cache::{GitCache, Remote};
pub use commit::Commit;
#[cfg(test)]
pub use memory::{in_memory, with_sizes};
pub use outage::GitOutage;
pub use working::{checked_out, working_tree, working_tree_base};
