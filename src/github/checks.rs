//! What is reported on a commit: statuses and check runs.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::Result;
use super::types::WithId;
use super::{Client, User, encode};
use crate::model::CommitSha;
use crate::model::prose::clip;
use crate::render::{Annotation, CheckOutput};

const MAX_DESCRIPTION_CHARS: usize = 140;
const MAX_SUMMARY_BYTES: usize = 65_535;
const ANNOTATIONS_PER_REQUEST: usize = 50;

/// A status on a commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitStatus {
    pub context: String,
    pub state: StatusState,
    /// Cut to what GitHub accepts.
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_url: Option<String>,
}

/// The colour of a commit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StatusState {
    Pending,
    Success,
    Failure,
    Error,
}

/// A check run that has ended.
#[derive(Debug, Clone, Serialize)]
pub struct CheckRun {
    pub name: String,
    /// Comes back in [`super::EventKind::Rerun`].
    pub external_id: String,
    pub conclusion: Conclusion,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details_url: Option<String>,
    /// Its summary is cut to what GitHub accepts.
    #[serde(skip)]
    pub output: CheckOutput,
}

/// How a check run has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Failure,
    /// Satisfies a required check.
    Neutral,
}

impl Client {
    /// Lists a commit's statuses, newest first.
    pub async fn statuses(&self, commit: &CommitSha) -> Result<Vec<CommitStatus>> {
        self.api.list(&self.route(format!("/commits/{}/statuses", encode(commit.as_str())))).await
    }

    /// Whether the commit's newest status of that context is this very one, set by this client's
    /// account. Only the newest hundred are looked at.
    pub async fn shows_as_ours(&self, commit: &CommitSha, status: &CommitStatus) -> Result<bool> {
        #[derive(Deserialize)]
        struct Listed {
            creator: Option<User>,
            #[serde(flatten)]
            status: CommitStatus,
        }

        let route = format!("/commits/{}/statuses?per_page=100", encode(commit.as_str()));
        let listed: Vec<Listed> = self.api.get(&self.route(route)).await?;
        let newest =
            listed.iter().find(|it| it.status.context.eq_ignore_ascii_case(&status.context));
        Ok(newest.is_some_and(|it| {
            it.status == *status && it.creator.as_ref().is_some_and(|user| self.is_us(user))
        }))
    }

    /// Adds a status, which hides the earlier ones of its context.
    pub async fn set_status(&self, commit: &CommitSha, status: &CommitStatus) -> Result<()> {
        let mut body = json!(status);
        body["description"] = description(status.description.as_deref().unwrap_or_default()).into();
        let route = self.route(format!("/statuses/{}", encode(commit.as_str())));
        self.api.post_until_stored(&route, &body).await
    }

    /// Posts a new check run. GitHub shows only the newest of a name, and never takes annotations
    /// away.
    pub async fn create_check_run(&self, commit: &CommitSha, run: &CheckRun) -> Result<()> {
        let mut batches = run.output.annotations.chunks(ANNOTATIONS_PER_REQUEST);
        let mut body = json!(run);
        body["head_sha"] = json!(commit);
        body["status"] = json!("completed");
        body["output"] = output(run, batches.next().unwrap_or_default());
        let WithId { id } = self.api.post(&self.route("/check-runs"), &body).await?;
        let route = self.route(format!("/check-runs/{id}"));
        for batch in batches {
            self.api.patch::<IgnoredAny>(&route, &json!({ "output": output(run, batch) })).await?;
        }
        Ok(())
    }

    /// Tells GitHub to open this App's check suite with its first check run, and not at each push.
    pub async fn open_suites_on_demand(&self, app: i64) -> Result<()> {
        let body = json!({"auto_trigger_checks": [{"app_id": app, "setting": false}]});
        let route = self.route("/check-suites/preferences");
        self.api.patch::<IgnoredAny>(&route, &body).await.map(drop)
    }
}

fn output(run: &CheckRun, annotations: &[Annotation]) -> Value {
    let CheckOutput { title, summary, .. } = &run.output;
    let summary = &summary[..summary.floor_char_boundary(MAX_SUMMARY_BYTES)];
    json!({ "title": title, "summary": summary, "annotations": annotations })
}

/// GitHub refuses a long description, and one with a character of four bytes.
fn description(text: &str) -> String {
    clip(&text.replace(|it: char| it.len_utf8() == 4, "?"), MAX_DESCRIPTION_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_is_cut_to_what_github_accepts() {
        assert_eq!(description("café 🚀"), "café ?");
        assert_eq!(description(&"é".repeat(140)), "é".repeat(140));
        assert_eq!(description(&"é".repeat(141)), "é".repeat(139) + "…");
    }
}
