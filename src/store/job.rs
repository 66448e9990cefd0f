//! What a job is to do, and the form in which the queue stores that.

use serde::{Deserialize, Serialize};

use crate::github::{CommentAction, Event, EventKind, Repo, User};
use crate::model::PullNumber;

/// A piece of work for one repository.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub repository: Repo,
    /// `None` in GitHub Actions.
    pub installation: Option<i64>,
    /// Who caused the event. The first release gave a sender to other jobs too.
    pub sender: Option<User>,
    pub kind: JobKind,
}

/// What a job is to do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobKind {
    /// Show a pull request's plan again, since something has happened to one of its stacks.
    Refresh { number: PullNumber },
    /// Plan a pull request, whatever was planned before.
    Replan { number: PullNumber },
    /// Go on with a pull request, since one of its builds has ended.
    Built { number: PullNumber, closed: bool },
    /// Check the deployed stacks for drift.
    Drift,
    /// Answer an event.
    #[serde(untagged)]
    GitHub(EventKind),
}

impl Job {
    /// The pull request that the job is about, if any.
    pub fn pull(&self) -> Option<PullNumber> {
        match &self.kind {
            JobKind::GitHub(event) => event.pull(),
            JobKind::Refresh { number }
            | JobKind::Replan { number }
            | JobKind::Built { number, .. } => Some(*number),
            JobKind::Drift => None,
        }
    }

    /// Names a command whichever delivery brings it: the delivery's own id is not signed.
    pub(super) fn command_key(&self) -> Option<String> {
        Some(format!("{}/comment/{}", self.repository.id, self.new_comment()?))
    }

    /// The id of the comment whose writing made the job.
    pub(super) fn new_comment(&self) -> Option<i64> {
        let JobKind::GitHub(EventKind::Comment { id, action, .. }) = &self.kind else {
            return None;
        };
        matches!(action, CommentAction::Created { .. }).then_some(*id)
    }
}

impl From<Event> for Job {
    fn from(Event { repository, installation, sender, kind }: Event) -> Self {
        Self { repository, installation, sender: Some(sender), kind: JobKind::GitHub(kind) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_kind_of_job_that_an_earlier_release_stored_can_be_read() {
        let review = json!({"id": 5, "user": null, "state": "approved"});
        let head_ref = "refs/heads/gh-readonly-queue/main/pr-4-a";
        for (kind, pull) in [
            (
                json!({"pull": {"number": 4, "head": "b", "action": {"pushed": {"before": "a"}}}}),
                "4",
            ),
            (json!({"review": {"number": 4, "review": review, "action": "submitted"}}), "4"),
            (
                json!({"merge-group": {"head": "b", "head_ref": head_ref, "base": "a", "base_ref": "m"}}),
                "4",
            ),
            (json!({"rerun": {"head": "b", "external_id": "4", "numbers": []}}), "4"),
            (json!({"refresh": {"number": 4}}), "4"),
            (json!("drift"), ""),
        ] {
            let stored = json!({
                "repository": {"id": 1, "full_name": "acme/infra"}, "installation": 2,
                "sender": {"id": 3, "login": "author", "type": "User"}, "kind": kind,
            });
            let job: Job = from_value(stored).unwrap();
            assert_eq!(job.pull().map(|it| it.to_string()).unwrap_or_default(), pull, "{kind}");
            assert_eq!(from_value::<Job>(json!(job)).unwrap(), job, "{kind}");
        }
    }
}
