//! One function for each event and command, and the one place that chooses among them.

mod apply;
mod apply_end;
mod apply_reply;
mod approve;
mod built;
mod cancel;
mod drift;
mod drift_report;
mod emergency;
mod give_up;
mod merge;
mod plan;
mod queue;
mod recover;
mod skipping;
mod suite;
mod unlock;

use anyhow::Result;
use tracing::warn;

pub use cancel::canceller;
pub use drift_report::MARKER as DRIFT_MARKER;
pub use give_up::give_up;
pub use plan::{prepare, preview};
pub use queue::answer_queue;

use super::approvals::catch_up;
use super::automation::{self, Admission};
use super::command::{HELP, Misuse};
use super::publish::refresh;
use super::trigger::CommandComment;
use super::{
    Command, JobContext, JobResult, PullRequest, Reply, Trigger, adoption, issue, overrun, reuse,
};
use crate::github::{EventKind, PullReview};
use crate::store::JobKind;

/// Does a job. An error asks for another attempt.
pub async fn handle(cx: &JobContext) -> Result<JobResult> {
    match &cx.job.kind {
        JobKind::Drift if let Some(overrun) = cx.overrun => return Err(overrun.into()),
        JobKind::Drift => return drift::check(cx).await,
        JobKind::GitHub(EventKind::RunEnded { head, workflow, run }) => {
            return built::announce(cx, head, workflow, run.as_ref()).await;
        }
        JobKind::GitHub(EventKind::SuiteOpened { head, app }) => {
            return suite::end(cx, head, *app).await;
        }
        _ => {}
    }
    let Some((number, trigger)) = &Trigger::of(&cx.job) else { return Ok(JobResult::Noted) };
    if let Trigger::Pushed(push) = trigger {
        cx.pull_store(cx.key(*number)).add_push(push).await?;
    }
    // A superseded push ends here, so a run of pushes costs GitHub's write limit no more than one.
    if matches!(trigger, Trigger::Pushed(_) if cx.cancel.is_cancelled())
        || matches!(trigger, Trigger::CommentChanged(it) if !cx.client.is_us(&it.author))
        || issue::dismiss(cx, cx.key(*number)).await?
    {
        return Ok(JobResult::Noted);
    }
    let pull = &mut PullRequest::read(cx, cx.key(*number), trigger).await?;
    if !pull.is_open() {
        reuse::forget_all(pull).await?;
    }
    if adoption::is_unused(pull).await? {
        return Ok(JobResult::Noted);
    }
    overrun::take_in(pull).await?;
    // Some commands run beside another job, and must not write what that one owns.
    if !matches!(trigger, Trigger::Command(_)) {
        catch_up(pull).await?;
    }
    match trigger {
        Trigger::Opened | Trigger::Pushed(_) | Trigger::DraftToggled | Trigger::Closed => {
            plan::changed(pull).await
        }
        Trigger::Replan => plan::replan(pull).await,
        Trigger::Built(by) => built::built(pull, by.as_ref()).await,
        Trigger::Merged(by) => merge::merged(pull, by).await,
        Trigger::Enqueued(group) => queue::enqueued(pull, group).await,
        Trigger::Reviewed(review, misplaced) => reviewed(pull, review, misplaced.as_ref()).await,
        Trigger::Refresh | Trigger::CommentChanged(_) => refresh(pull).await,
        Trigger::Command(said) => obey(pull, said).await,
    }
}

/// Shows what a review counts for, and answers a command in its text.
async fn reviewed(
    pull: &mut PullRequest<'_>,
    review: &PullReview,
    misplaced: Option<&Misuse>,
) -> Result<JobResult> {
    if let Some((misuse, user)) = misplaced.zip(review.user.as_ref())
        && pull.cx.client.permission(&user.actor()).await?.can_write()
    {
        let reply = Reply::new(format!("A review's text holds no commands. {misuse}"));
        pull.comments.say(&format!("misplaced-{}", review.id), reply).await?;
    }
    refresh(pull).await
}

async fn obey(pull: &mut PullRequest<'_>, said: &CommandComment) -> Result<JobResult> {
    let (cx, CommandComment { id, sender, command, .. }) = (pull.cx, said);
    if pull.comments.has_answered() {
        return Ok(JobResult::Noted);
    }
    // What has begun is finished, whatever has happened to its approvals or its sender since.
    if let Some(record) = pull.store.apply_record().await? {
        return apply::carry_out(pull, record).await;
    }
    if let Some(record) = pull.store.recovery_record().await? {
        return recover::resume(pull, record).await;
    }
    match automation::admit(cx, said).await? {
        Admission::Obeyed => {}
        Admission::Denied => return deny(pull, said).await,
        Admission::Refused(why) => return pull.comments.refuse(why).await,
        Admission::Ignored => return Ok(JobResult::Noted),
    }
    let acknowledge = async {
        if let Ok(
            Command::Plan(_) | Command::Apply(_) | Command::Emergency(_) | Command::Recover(_),
        ) = command
            && let Err(error) = cx.client.acknowledge(*id).await
        {
            warn!(%error, "Could not acknowledge comment {id}");
        }
    };
    let work = async {
        match command {
            Ok(Command::Plan(names)) => plan::command(pull, said, names).await,
            Ok(Command::Approve(it)) => approve::command(pull, said, it).await,
            Ok(Command::Apply(names)) => apply::command(pull, said, names).await,
            Ok(Command::Emergency(it)) => apply::command(pull, said, &it.names).await,
            Ok(Command::Recover(it)) => recover::command(pull, said, it).await,
            Ok(Command::Cancel) => cancel::command(pull, &sender.actor()).await,
            Ok(Command::Unlock) => unlock::command(pull, &sender.actor()).await,
            Ok(Command::Help) => {
                pull.comments.answer(Reply::markdown(HELP), JobResult::Noted).await
            }
            Err(misuse) => pull.comments.refuse(misuse.to_string()).await,
        }
    };
    tokio::join!(work, acknowledge).0
}

/// Answers once for each person and kind of command, so that a stranger cannot use up the write limit.
async fn deny(pull: &PullRequest<'_>, said: &CommandComment) -> Result<JobResult> {
    if said.command.as_ref().is_err_and(Misuse::is_guess) {
        return Ok(JobResult::Noted);
    }
    let verb = said.command.as_ref().map_or("unknown", Command::verb);
    let reply = Reply::new(format!(
        "Not done: `{}` has no write access to this repository. Ask someone who has.",
        said.sender.login
    ));
    pull.comments.say(&format!("denied-{}-{verb}", said.sender.id), reply).await?;
    Ok(JobResult::Refused)
}
