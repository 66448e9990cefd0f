//! A pull request's comments and reviews, and the bot's own writes among them.

pub mod alteration;
pub mod plan_comment;
pub mod reply;
pub mod restore;

use anyhow::Result;

use super::{JobContext, JobResult, Reply, Trigger};
use crate::github::{self, Comment, EventKind, PullAction, PullReview};
use crate::store::{JobKind, PostedReply, PullKey};

/// What stands before and after a reply's key, in its first line.
const MARKER: (&str, &str) = ("<!-- stackgate:reply ", " -->");

/// The conversation on a pull request, as one job has listed it.
pub struct Comments<'a> {
    cx: &'a JobContext,
    key: PullKey,
    pub listed: Vec<Comment>,
    pub reviews: Vec<PullReview>,
    /// The id of the plan comment, once that is recorded.
    pub plan_id: Option<i64>,
    /// The bot's comments other than the plan, as it posted them.
    pub replies: Vec<PostedReply>,
    /// Names the answer to this job, whichever delivery brought it.
    answer_key: String,
    /// The answer is to a bot, which needs its result in a form that it can read.
    answers_bot: bool,
    /// An issue has no reviews.
    is_issue: bool,
}

impl<'a> Comments<'a> {
    /// Lists the conversation, with the records of the bot's replies.
    pub async fn read(
        cx: &'a JobContext,
        key: PullKey,
        trigger: &Trigger,
        is_issue: bool,
    ) -> Result<Self> {
        let answers_bot = matches!(trigger, Trigger::Command(said) if said.sender.is_bot());
        let answer_key = match trigger {
            Trigger::Command(comment) => comment.id.to_string(),
            Trigger::CommentChanged(change) => change.id.to_string(),
            _ => cx.public_id(),
        };
        // Before the comments, or a reply that another job posts in between would seem deleted.
        let replies = cx.pull_store(key).replies().await?;
        let (listed, reviews) = Default::default();
        let mut comments = Self {
            cx,
            key,
            listed,
            reviews,
            plan_id: None,
            replies,
            answer_key,
            answers_bot,
            is_issue,
        };
        if is_new(cx, key).await? {
            comments.listed = cx.client.comments(key.number).await?;
        } else {
            comments.list().await?;
        }
        Ok(comments)
    }

    /// Lists the comments and reviews, however old GitHub's answer is.
    pub async fn list(&mut self) -> Result<()> {
        let (client, number) = (&self.cx.client, self.key.number);
        let reviews =
            async { if self.is_issue { Ok(Vec::new()) } else { client.reviews(number).await } };
        (self.listed, self.reviews) = tokio::try_join!(client.comments(number), reviews)?;
        Ok(())
    }

    fn ours(&self) -> impl Iterator<Item = &Comment> + Clone {
        self.listed.iter().filter(|comment| self.cx.client.wrote(comment))
    }

    fn record_of(&self, id: i64) -> Option<&PostedReply> {
        self.replies.iter().find(|reply| reply.id == id)
    }

    /// Finds the plan comment: by its marker where a crash came between creating and recording it.
    pub fn plan(&self) -> Option<&Comment> {
        let is_marked = |it: &&Comment| {
            it.body.starts_with(plan_comment::MARKER) && self.record_of(it.id).is_none()
        };
        self.ours().find(|it| Some(it.id) == self.plan_id).or_else(|| self.ours().find(is_marked))
    }

    /// Whether this job's answer was posted by an earlier attempt.
    pub fn has_answered(&self) -> bool {
        self.has_said(&self.answer_key)
    }

    fn has_said(&self, key: &str) -> bool {
        self.keys_said().any(|said| said == key)
    }

    /// The keys of the bot's replies. A reply's record decides, since a writer can add a marker to a
    /// comment or take one away.
    pub fn keys_said(&self) -> impl Iterator<Item = &str> {
        let unrecorded = (self.ours())
            .filter(|it| self.cx.host.vets_replies() || alteration::looks_unedited(it))
            .filter(|it| Some(it.id) != self.plan_id && self.record_of(it.id).is_none());
        let recorded = self.replies.iter().map(|reply| &reply.body);
        let bodies = recorded.chain(unrecorded.map(|it| &it.body));
        bodies.filter_map(|body| Some(body.strip_prefix(MARKER.0)?.split_once(MARKER.1)?.0))
    }

    /// Posts a reply, unless one with this key is there. After a failed post the job fails, and its
    /// next attempt sees whether GitHub stored the reply all the same.
    pub async fn say(&self, key: &str, reply: Reply) -> Result<()> {
        if self.has_said(key) {
            return Ok(());
        }
        let body = format!("{}{key}{}\n{reply}", MARKER.0, MARKER.1);
        let posted = self.cx.client.create_comment(self.key.number, &body).await;
        if posted.as_ref().is_err_and(github::Error::is_outage) {
            // No record would tell the next attempt that its list is too old to have the reply.
            tokio::time::sleep(self.cx.host.lag_limit()).await;
        }
        self.cx.pull_store(self.key).save_reply(&(&posted?).into()).await
    }

    /// Posts a reply that goes before this job's answer, once. `step` tells it from any other.
    pub async fn say_first(&self, step: &str, reply: Reply) -> Result<()> {
        self.say(&format!("{step}-{}", self.answer_key), reply).await
    }

    /// Posts this job's one answer, and passes its result on.
    pub async fn answer(&self, reply: Reply, result: JobResult) -> Result<JobResult> {
        let reply = if self.answers_bot { reply.with_result(result) } else { reply };
        self.say(&self.answer_key, reply).await.map(|()| result)
    }

    /// Answers with a sentence on why nothing was done.
    pub async fn refuse(&self, why: impl AsRef<str>) -> Result<JobResult> {
        self.answer(Reply::new(why), JobResult::Refused).await
    }
}

/// Whether the pull request has just been opened, and was never shown a plan. Its reviews can then
/// neither approve nor withdraw anything, and every later job lists them.
///
/// One that is reopened or given another base may have an old dismissal. That withdraws all that is
/// said until it is first seen, so it must be seen before there is a plan to approve.
async fn is_new(cx: &JobContext, key: PullKey) -> Result<bool> {
    let store = cx.pull_store(key);
    Ok(matches!(cx.job.kind, JobKind::GitHub(EventKind::Pull { action: PullAction::Opened, .. }))
        && cx.is_of_app()
        && store.published().await?.is_empty()
        && store.approval_events().await?.is_empty())
}
