//! Where a run comes from, and so what its change sets and executions can be traced to.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::unique_id;
use crate::config;
use crate::files::Changes;
use crate::model::prose::clip;
use crate::model::{CommitSha, Starter, Trace};

/// The most that CloudFormation takes as a change set's description.
const DESCRIPTION_CHARACTERS: usize = 1024;

/// What started a run, and from which files.
#[derive(Clone, Default)]
pub struct RunOrigin {
    pub starter: Starter,
    /// As `owner/name`, where it is known.
    pub repository: Option<String>,
    pub commit: Option<CommitSha>,
    /// How a working tree differs from that commit.
    pub uncommitted: Arc<Changes>,
}

impl RunOrigin {
    /// Makes a new request token for an operation on the stack that is made from `files`.
    pub fn token(&self, files: &BTreeSet<String>) -> String {
        self.trace(files).token(&unique_id())
    }

    /// Describes a change set of the stack that is made from `files`.
    pub(super) fn description(&self, files: &BTreeSet<String>) -> String {
        let repository = self.repository.iter().map(|name| format!("{name}, ")).collect::<String>();
        let words = self.trace(files).words(CommitSha::as_str);
        clip(&format!("From {repository}{words}"), DESCRIPTION_CHARACTERS)
    }

    fn trace(&self, files: &BTreeSet<String>) -> Trace {
        let mut paths = files.iter().map(String::as_str).chain([config::FILE]);
        let uncommitted = paths.any(|path| self.uncommitted.touches(path));
        Trace { starter: self.starter, commit: self.commit.clone(), uncommitted }
    }
}
