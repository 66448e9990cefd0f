//! `/unlock`.

use anyhow::Result;

use crate::model::Login;
use crate::pull::{HolderState, JobResult, PullRequest, Reply, locks, names, statuses};
use crate::store::{AuditEntry, Claim, JobKind};

/// Releases the locks in the plan's way whose holders are gone, or else the pull request's own.
pub async fn command(pull: &PullRequest<'_>, by: &Login) -> Result<JobResult> {
    if pull.cx.host.is_applying(&pull.holder()).await? {
        let running = "Not unlocked: an apply is running. Wait for it, or `/cancel` it.";
        return pull.comments.refuse(running).await;
    }
    let reply = match locks::stranded(pull, pull.stored.members()).await?.as_slice() {
        [] => unlock_own(pull, by).await?,
        stranded => unlock_stranded(pull, by, stranded).await?,
    };
    pull.comments.answer(reply, JobResult::Noted).await
}

/// This pull request's own locks stay: whoever says it is clearing the way for an `/apply`.
async fn unlock_stranded(pull: &PullRequest<'_>, by: &Login, claims: &[Claim]) -> Result<Reply> {
    let here = &pull.cx.job.repository;
    let held: Vec<_> = (claims.iter())
        .map(|lock| format!("`{}`, held by {}", lock.stack.name, lock.holder.seen_from(here)))
        .collect();
    audit(pull, by, &held.join("; ")).await?;
    for Claim { stack, holder, .. } in claims {
        locks::release(pull.cx, holder, &[stack.clone()].into(), HolderState::Unheard).await?;
    }
    Ok(Reply::new("Unlocked what a pull request held that stackgate can no longer hear:")
        .list(held)
        .then(Some("Nothing was rolled back, so `/apply` may undo what it applied.")))
}

async fn unlock_own(pull: &PullRequest<'_>, by: &Login) -> Result<Reply> {
    let (cx, holder) = (pull.cx, pull.holder());
    let stacks = cx.locks.locked_by(&holder).await?;
    if stacks.is_empty() && pull.is_issue() {
        return Ok(Reply::new(
            "This issue holds no locks. To release a pull request's, say `/unlock` there.",
        ));
    } else if stacks.is_empty() {
        return Ok(Reply::new(
            "This pull request holds no locks. To release another's, say `/unlock` there.",
        ));
    }
    let held = names(stacks.iter().map(|stack| &stack.name));
    audit(pull, by, &held).await?;
    // The status goes first: once the locks are gone, another attempt would find nothing to do.
    statuses::show_unlocked(pull).await?;
    locks::release(cx, &holder, &stacks, HolderState::of(pull)).await?;
    cx.host.later(cx, JobKind::Refresh { number: pull.key.number }).await?;
    if pull.is_issue() {
        return Ok(Reply::new(format!("Unlocked {held}.")));
    }
    Ok(Reply::new(format!(
        "Unlocked {held}. Nothing was rolled back, so other plans will say that this pull request \
         left them diverged."
    ))
    .then(pull.is_open().then_some("`/apply` locks them again.")))
}

async fn audit(pull: &PullRequest<'_>, by: &Login, held: &str) -> Result<()> {
    let entry = AuditEntry::new(by, "unlocked").noting(held.replace('`', ""));
    pull.store.audit(entry).await
}
