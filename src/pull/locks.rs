//! Releasing locks, and telling other pull requests what has happened to their stacks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tracing::warn;

use super::{HolderState, JobContext, PullRequest, audit, statuses};
use crate::model::{MemberPlan, StackKey, source_stacks};
use crate::store::{AuditEntry, Claim, ClaimKind, Holder, JobKind};

/// Releases the holder's locks on these stacks. Unless it is merged, that leaves them diverged: what
/// it applied is on no branch that anyone else starts from.
pub async fn release(
    cx: &JobContext,
    holder: &Holder,
    stacks: &BTreeSet<StackKey>,
    state: HolderState,
) -> Result<()> {
    let diverges = match state {
        HolderState::Merged | HolderState::Issue => false,
        HolderState::Open | HolderState::Closed | HolderState::Unheard => true,
    };
    for stack in stacks {
        if diverges {
            cx.locks.mark(stack, ClaimKind::Diverged, holder).await?;
        }
        cx.locks.release(stack, ClaimKind::Lock, holder).await?;
    }
    refresh_others(cx, holder, stacks).await
}

/// Releases the locks of a holder that is no longer open, and says so in its audit log.
async fn release_ended(
    cx: &JobContext,
    holder: &Holder,
    stacks: &BTreeSet<StackKey>,
    state: HolderState,
) -> Result<()> {
    if !stacks.is_empty() {
        let when = match state {
            HolderState::Merged => "after the merge",
            HolderState::Issue => "after its apply",
            HolderState::Open | HolderState::Closed | HolderState::Unheard => "with no merge",
        };
        let detail = format!("{}, {when}", audit::stack_names(stacks));
        let entry = AuditEntry::by_stackgate("unlocked").noting(detail);
        cx.pull_store(holder.key()).audit(entry).await?;
    }
    release(cx, holder, stacks, state).await
}

/// Releases a closed or merged pull request's locks. It does nothing while that is open.
pub async fn release_if_closed(pull: &PullRequest<'_>) -> Result<()> {
    if pull.is_open() {
        return Ok(());
    }
    let (cx, holder) = (pull.cx, pull.holder());
    let stacks = cx.locks.locked_by(&holder).await?;
    // Nothing else would take the green status back.
    if !cx.host.keeps_plans() && !stacks.is_empty() {
        statuses::show_unlocked(pull).await?;
    }
    release_ended(cx, &holder, &stacks, HolderState::of(pull)).await?;
    if pull.is_merged() {
        for stack in &pull.stored.state().executed {
            cx.locks.release(stack, ClaimKind::Diverged, &holder).await?;
        }
    }
    pull.stored.save().await
}

/// Has the comment and statuses of the other open plans of these stacks brought up to date.
pub async fn refresh_others(
    cx: &JobContext,
    holder: &Holder,
    stacks: &BTreeSet<StackKey>,
) -> Result<()> {
    let mut planning = BTreeSet::new();
    for stack in stacks {
        planning.extend(cx.store.pulls_planning(cx.job.repository.id, stack).await?);
    }
    for other in planning.into_iter().filter(|it| cx.key(*it) != holder.key()) {
        cx.host.later(cx, JobKind::Refresh { number: other }).await?;
    }
    Ok(())
}

/// Reads the claims on these members' stacks. A lock is released here if its holder was closed and
/// the event never came.
pub async fn claims_on(pull: &PullRequest<'_>, members: &[MemberPlan]) -> Result<Vec<Claim>> {
    claims_on_stacks(pull, planned_stacks(members)).await
}

/// Does the same as [`claims_on`] for stacks that need not be planned.
pub async fn claims_on_stacks(
    pull: &PullRequest<'_>,
    stacks: BTreeSet<StackKey>,
) -> Result<Vec<Claim>> {
    let (cx, locks) = (pull.cx, &pull.cx.locks);
    let (claims, mut released) = (locks.claims_on(&stacks).await?, false);
    for holder in other_holders(pull, &claims) {
        let is_here = holder.repository.id == pull.key.repository;
        let state = match cx.host.holder_state(cx, holder).await {
            Ok(HolderState::Open) => continue,
            // This repository is served, so only one of its own is known to have been deleted.
            Ok(HolderState::Unheard) if !is_here => continue,
            Ok(state) => state,
            Err(error) if is_here => return Err(error),
            // The lock stands, and another repository's trouble does not stop this one's job.
            Err(error) => {
                warn!("Could not ask after the holder of a lock: {error:#}");
                continue;
            }
        };
        if !cx.host.is_applying(holder).await? {
            release_ended(cx, holder, &locks.locked_by(holder).await?, state).await?;
            released = true;
        }
    }
    if released { locks.claims_on(&stacks).await } else { Ok(claims) }
}

/// Reads who last applied the stacks that these members only read values from. A plan that was made
/// before that may hold a value which is gone.
pub async fn applies_upstream(cx: &JobContext, members: &[MemberPlan]) -> Result<Vec<Claim>> {
    if !cx.host.keeps_plans() {
        return Ok(Vec::new());
    }
    let claims = cx.locks.claims_on(&source_stacks(members)).await?;
    Ok(claims.into_iter().filter(|claim| claim.kind == ClaimKind::Applied).collect())
}

/// Finds the locks on these members' stacks whose holders can no longer be told to release them.
pub async fn stranded(pull: &PullRequest<'_>, members: &[MemberPlan]) -> Result<Vec<Claim>> {
    let (cx, mut stranded) = (pull.cx, Vec::new());
    let claims = cx.locks.claims_on(&planned_stacks(members)).await?;
    for holder in other_holders(pull, &claims) {
        if cx.host.holder_state(cx, holder).await? == HolderState::Unheard
            && !cx.host.is_applying(holder).await?
        {
            let held = |it: &&Claim| it.kind == ClaimKind::Lock && it.holder.is(holder);
            stranded.extend(claims.iter().filter(held).cloned());
        }
    }
    Ok(stranded)
}

/// Each other pull request that holds one of these locks, once.
fn other_holders<'c>(pull: &PullRequest, claims: &'c [Claim]) -> Vec<&'c Holder> {
    let locks = claims.iter().filter(|it| it.kind == ClaimKind::Lock);
    let mut holders: BTreeMap<_, _> = locks.map(|it| (it.holder.key(), &it.holder)).collect();
    holders.remove(&pull.key);
    holders.into_values().collect()
}

fn planned_stacks(members: &[MemberPlan]) -> BTreeSet<StackKey> {
    let planned = members.iter().filter(|member| member.spec().is_some());
    planned.map(|member| member.stack.clone()).collect()
}
