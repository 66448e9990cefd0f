//! A webhook's payload, cut down to what stackgate acts on.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::commands::{first_line, stray_verbs};
use super::types::{WithId, WithSha};
use super::{Comment, IssueState, PullReview, Repo, User};
use crate::model::{CommitSha, PullNumber};

/// What a webhook says. Events arrive late and out of order, so this is what happened once, and not
/// how things stand.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub repository: Repo,
    /// `None` in GitHub Actions.
    pub installation: Option<i64>,
    /// Who pushed, commented, edited or dismissed.
    pub sender: User,
    pub kind: EventKind,
}

/// What has happened. It is stored as JSON, so a later release must still read today's form.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    Pull {
        number: PullNumber,
        head: CommitSha,
        action: PullAction,
        /// The pull request's last change, and its base branch. The first release stored neither.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        at: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        base: Option<String>,
    },
    Comment {
        number: PullNumber,
        id: i64,
        author: Option<User>,
        /// When it was written or last edited.
        at: Timestamp,
        action: CommentAction,
        /// Otherwise it is on a pull request.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        on_issue: bool,
    },
    Issue {
        number: PullNumber,
        action: IssueAction,
    },
    Review {
        number: PullNumber,
        review: PullReview,
        /// The verbs of what looks like a command in a new review's text.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        stray: Vec<String>,
    },
    /// A merge queue waits for our statuses on `head`.
    MergeGroup {
        head: CommitSha,
        head_ref: String,
    },
    /// Someone pressed "Re-run" on our check.
    Rerun {
        /// What the check run was created with; `None` for a whole suite.
        external_id: Option<String>,
        /// Empty for a fork.
        numbers: Vec<PullNumber>,
    },
    /// GitHub has queued a check suite for the App with this id, as it does at each push, and at a
    /// re-run that names no pull request.
    SuiteOpened {
        head: CommitSha,
        app: i64,
    },
    /// An attempt at a run of the workflow in this file has ended, well or not.
    RunEnded {
        head: CommitSha,
        workflow: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<EndedRun>,
    },

    /// To a branch, never a tag.
    Push {
        branch: String,
        before: CommitSha,
        after: CommitSha,
        to_default_branch: bool,
    },
}

/// Names the attempt at a workflow run that has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EndedRun {
    pub id: i64,
    pub run_attempt: u32,
    /// What started it.
    pub event: String,
}

/// What has happened to a pull request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PullAction {
    Opened,
    Reopened,
    /// The head moved from `before`.
    Pushed {
        before: CommitSha,
    },
    Retargeted,
    Drafted,
    Ready,
    /// Without merging.
    Closed,
    Merged,
    /// It was closed or merged. The payload was made from a read that still had it open.
    Ended,
}

/// What has happened to an issue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IssueAction {
    Closed,
    Reopened,
    /// It was deleted, or moved to another repository.
    Gone,
}

/// What has happened to a comment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommentAction {
    /// `command` is the first line, if that starts with `/`, and `stray` has the verbs of whatever
    /// else looks like a command. No other text is kept.
    Created {
        command: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        stray: Vec<String>,
    },
    Edited,
    Deleted,
}

impl Event {
    /// Reads a payload, whose `name` is `X-GitHub-Event` or `GITHUB_EVENT_NAME`. Returns `None` for
    /// an event of no interest.
    pub fn parse(name: &str, payload: &[u8]) -> Result<Option<Self>> {
        let event = match name {
            "pull_request" | "pull_request_target" => read(payload, pull),
            "issue_comment" => read(payload, comment),
            "issues" => read(payload, issue),
            "pull_request_review" => read(payload, review),
            "merge_group" => read(payload, merge_group),
            "check_run" | "check_suite" => read(payload, check),
            "workflow_run" => read(payload, run_ended),
            "push" => read(payload, push),
            _ => Ok(None),
        };
        event.with_context(|| format!("reading a `{name}` event"))
    }
}

impl EventKind {
    /// Whether the number in [`Self::pull`] is an issue's.
    pub fn is_on_issue(&self) -> bool {
        matches!(self, Self::Issue { .. } | Self::Comment { on_issue: true, .. })
    }

    /// The pull request or issue that this is about, where the event says.
    pub fn pull(&self) -> Option<PullNumber> {
        match self {
            Self::Pull { number, .. }
            | Self::Comment { number, .. }
            | Self::Issue { number, .. }
            | Self::Review { number, .. } => Some(*number),
            // `refs/heads/gh-readonly-queue/BRANCH/pr-NUMBER-COMMIT`
            Self::MergeGroup { head_ref, .. } => {
                head_ref.rsplit_once("/pr-")?.1.split('-').next()?.parse().ok().map(PullNumber)
            }
            Self::Rerun { external_id: Some(id), .. } => id.parse().ok().map(PullNumber),
            Self::Rerun { numbers, .. } => numbers.first().copied(),
            Self::SuiteOpened { .. } | Self::RunEnded { .. } | Self::Push { .. } => None,
        }
    }
}

fn read<T: DeserializeOwned>(
    payload: &[u8],
    kind: fn(T) -> Option<EventKind>,
) -> Result<Option<Event>> {
    #[derive(Deserialize)]
    struct Envelope {
        repository: Repo,
        installation: Option<WithId>,
        sender: User,
    }

    let Some(kind) = kind(serde_json::from_slice(payload)?) else { return Ok(None) };
    let Envelope { repository, installation, sender } = serde_json::from_slice(payload)?;
    Ok(Some(Event { repository, installation: installation.map(|it| it.id), sender, kind }))
}

/// A pull request, or an issue.
#[derive(Deserialize)]
struct PullField {
    number: PullNumber,
    /// On an issue, it says that the issue is a pull request.
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct PullPayload {
    action: String,
    pull_request: PullFields,
    before: Option<CommitSha>,
    after: Option<CommitSha>,
    changes: Option<ChangesField>,
}

#[derive(Deserialize)]
struct PullFields {
    number: PullNumber,
    head: WithSha,
    base: Option<BaseField>,
    state: Option<IssueState>,
    merged: Option<bool>,
    updated_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct BaseField {
    #[serde(rename = "ref")]
    name: String,
}

#[derive(Deserialize)]
struct ChangesField {
    base: Option<IgnoredAny>,
}

fn pull(payload: PullPayload) -> Option<EventKind> {
    let PullFields { number, head, base, state, merged, updated_at: at } = payload.pull_request;
    let action = match payload.action.as_str() {
        "opened" => PullAction::Opened,
        "reopened" => PullAction::Reopened,
        "synchronize" => PullAction::Pushed { before: payload.before.unwrap_or_default() },
        "edited" => payload.changes?.base.map(|_| PullAction::Retargeted)?,
        "converted_to_draft" => PullAction::Drafted,
        "ready_for_review" => PullAction::Ready,
        "closed" if merged == Some(true) => PullAction::Merged,
        "closed" if state == Some(IssueState::Open) => PullAction::Ended,
        "closed" => PullAction::Closed,
        _ => return None,
    };
    let (head, base) = (payload.after.unwrap_or(head.sha), base.map(|it| it.name));
    Some(EventKind::Pull { number, head, action, at, base })
}

#[derive(Deserialize)]
struct CommentPayload {
    action: String,
    issue: PullField,
    comment: Comment,
}

fn comment(CommentPayload { action, issue, comment }: CommentPayload) -> Option<EventKind> {
    let on_issue = issue.pull_request.is_none();
    let action = match action.as_str() {
        "created" => CommentAction::Created {
            command: first_line(&comment.body),
            stray: stray_verbs(&comment.body),
        },
        "edited" => CommentAction::Edited,
        "deleted" => CommentAction::Deleted,
        _ => return None,
    };
    let Comment { id, user: author, updated_at: at, .. } = comment;
    Some(EventKind::Comment { number: issue.number, id, author, at, action, on_issue })
}

#[derive(Deserialize)]
struct IssuePayload {
    action: String,
    issue: PullField,
}

fn issue(IssuePayload { action, issue }: IssuePayload) -> Option<EventKind> {
    let action = match action.as_str() {
        "closed" => IssueAction::Closed,
        "reopened" => IssueAction::Reopened,
        "deleted" | "transferred" => IssueAction::Gone,
        _ => return None,
    };
    issue.pull_request.is_none().then_some(EventKind::Issue { number: issue.number, action })
}

#[derive(Deserialize)]
struct ReviewPayload {
    action: String,
    pull_request: PullField,
    review: ReviewField,
}

#[derive(Deserialize)]
struct ReviewField {
    #[serde(flatten)]
    review: PullReview,
    body: Option<String>,
}

fn review(ReviewPayload { action, pull_request, review }: ReviewPayload) -> Option<EventKind> {
    let stray = match action.as_str() {
        "submitted" => stray_verbs(&review.body.unwrap_or_default()),
        "dismissed" => Vec::new(),
        _ => return None,
    };
    Some(EventKind::Review { number: pull_request.number, review: review.review, stray })
}

#[derive(Deserialize)]
struct MergeGroupPayload {
    action: String,
    merge_group: MergeGroup,
}

#[derive(Deserialize)]
struct MergeGroup {
    head_sha: CommitSha,
    head_ref: String,
}

fn merge_group(payload: MergeGroupPayload) -> Option<EventKind> {
    let MergeGroup { head_sha: head, head_ref } = payload.merge_group;
    (payload.action == "checks_requested").then_some(EventKind::MergeGroup { head, head_ref })
}

#[derive(Deserialize)]
struct CheckPayload {
    action: Option<String>,
    #[serde(alias = "check_suite")]
    check_run: Check,
}

#[derive(Deserialize)]
struct Check {
    external_id: Option<String>,
    pull_requests: Vec<PullField>,
    head_sha: Option<CommitSha>,
    app: Option<WithId>,
}

fn check(CheckPayload { action, check_run: check }: CheckPayload) -> Option<EventKind> {
    let rerun = EventKind::Rerun {
        external_id: check.external_id.filter(|id| !id.is_empty()),
        numbers: check.pull_requests.iter().map(|pull| pull.number).collect(),
    };
    match action?.as_str() {
        "rerequested" if rerun.pull().is_some() => Some(rerun),
        "requested" | "rerequested" => {
            Some(EventKind::SuiteOpened { head: check.head_sha?, app: check.app?.id })
        }
        _ => None,
    }
}

#[derive(Deserialize)]
struct RunPayload {
    action: String,
    workflow_run: RunField,
}

#[derive(Deserialize)]
struct RunField {
    head_sha: CommitSha,
    #[serde(default)]
    path: String,
    #[serde(flatten)]
    run: Option<EndedRun>,
}

fn run_ended(RunPayload { action, workflow_run: run }: RunPayload) -> Option<EventKind> {
    let workflow = run.path.split('@').next()?.to_owned();
    (action == "completed").then_some(EventKind::RunEnded {
        head: run.head_sha,
        workflow,
        run: run.run,
    })
}

#[derive(Deserialize)]
struct PushPayload {
    #[serde(rename = "ref")]
    name: String,
    before: CommitSha,
    after: CommitSha,
    repository: DefaultBranch,
}

#[derive(Deserialize)]
struct DefaultBranch {
    default_branch: String,
}

fn push(PushPayload { name, before, after, repository }: PushPayload) -> Option<EventKind> {
    let branch = name.strip_prefix("refs/heads/")?.to_owned();
    let to_default_branch = branch == repository.default_branch;
    Some(EventKind::Push { branch, before, after, to_default_branch })
}
