//! What is remembered of a pull request's builds.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{PullState, Store};
use crate::gate::MemberIdentity;
use crate::github::RunArtifact;
use crate::model::{CommitSha, Login, PullNumber};

/// The builds that a plan was made from, and whether it had them all.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PlanBuilds {
    pub used: Vec<UsedBuild>,
    /// A member is made from a build that had not ended, or could not be used.
    pub is_lacking: bool,
}

/// A build that a plan was made from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct UsedBuild {
    pub name: String,
    pub uploads: Uploads,
    /// The members that are made from it.
    pub members: BTreeSet<MemberIdentity>,
}

/// What the runs that are one build have uploaded.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Uploads {
    /// One for each run, the newest first. Only a fork has several.
    pub artifacts: Vec<RunArtifact>,
    /// Everyone who built the commit again.
    pub rebuilt_by: BTreeSet<Login>,
}

/// The workflow runs whose end a pull request is to hear of.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchedRuns {
    /// `None` where there are no builds.
    pub commit: Option<CommitSha>,
    pub workflows: BTreeSet<String>,
    /// The job that went on with a merge once its build had ended.
    pub resumed_by: Option<String>,
}

impl WatchedRuns {
    /// Whether an earlier attempt at this job went on with the merge.
    pub fn is_resumed_by(&self, job: &str) -> bool {
        self.resumed_by.as_deref() == Some(job)
    }
}

impl Store {
    /// Lists the repository's pull requests that watch the runs of a commit.
    pub async fn pulls_watching(
        &self,
        repository: i64,
        commit: &CommitSha,
    ) -> Result<Vec<(PullNumber, PullState)>> {
        let sql = "SELECT pull, state FROM pulls WHERE repository_id = $1 AND state LIKE $2";
        let mention = format!(r#"%"watched":{{"commit":"{commit}"%"#);
        let mut found = Vec::new();
        for (pull, state) in self.rows::<(i64, String)>(sql, &[&repository, &mention]).await? {
            found.push((PullNumber(pull), serde_json::from_str::<PullState>(&state)?));
        }
        found.retain(|(_, state)| state.watched.commit.as_ref() == Some(commit));
        Ok(found)
    }
}
