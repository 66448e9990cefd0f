//! From `/apply` through the gate to the engine.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc::unbounded_channel;

use super::apply_end::{self, stacks};
use super::{apply_reply, canceller, emergency};
use crate::budget;
use crate::engine::Journal;
use crate::gate::{self, Stage};
use crate::github::StatusState;
use crate::model::{Login, MemberName, MemberPlan, StackKey, Status};
use crate::pull::approvals::catch_up;
use crate::pull::builds::{self, Builds, Lack};
use crate::pull::commits::{self, Commits, forbidden};
use crate::pull::outage::outage_of_aws;
use crate::pull::planning::{named, not_in_assembly, plan_and_publish};
use crate::pull::publish::publish;
use crate::pull::status::PlanStatus;
use crate::pull::stored::ApplyCertainty;
use crate::pull::trigger::CommandComment;
use crate::pull::{JobResult, PullRequest, Reply};
use crate::pull::{
    audit, base, facts, issue, locks, notifications, progress, reuse, statuses, trust,
};
use crate::render::Live;
use crate::store::{ApplyEnd, ApplyRecord, AuditEntry, ClaimKind};

/// The answer where `/cancel` came before the gate was asked.
pub const CANCELLED: &str = "Not applied: it was cancelled.";
const OUTRUN: &str =
    "Another pull request locked one of the stacks first. Say `/apply` to see which.";

/// What `/apply`, or a merge, puts before the gate.
pub struct ApplyRequest {
    pub by: Login,
    /// The members to apply. `None` is all that are due.
    pub chosen: Option<BTreeSet<MemberName>>,
    pub commits: Commits,
    pub status: PlanStatus,
}

/// Handles `/apply NAME…`, with or without `--emergency`.
pub async fn command(
    pull: &mut PullRequest<'_>,
    said: &CommandComment,
    names: &[String],
) -> Result<JobResult> {
    catch_up(pull).await?;
    if pull.stage() == Stage::Closed {
        return pull.comments.refuse(format!("Not applied: the {} is closed.", pull.noun())).await;
    }
    // The event of a later `/cancel` may have arrived first, and found nothing.
    if canceller(&pull.cx.client, &pull.comments.listed, said.id).await?.is_some() {
        return pull.comments.refuse(CANCELLED).await;
    }
    let commits = Commits::fetch(pull).await?;
    let chosen = match named(commits.subject(), names) {
        Ok(chosen) => chosen,
        Err(why) => return pull.comments.refuse(format!("Not applied: {why}")).await,
    };
    if let Some(why) = chosen.as_ref().and_then(|chosen| issue::none_planned(pull, chosen)) {
        return pull.comments.refuse(format!("Not applied: {why}")).await;
    }
    if issue::is_idle(pull) {
        let was_planned = !pull.stored.state().selected.is_empty();
        let (first, result) = match was_planned {
            true => ("Nothing to apply: the plan has no changes left.", JobResult::Applied),
            false => ("Not applied: nothing is planned on this issue.", JobResult::Refused),
        };
        let reply = Reply::new(first).then(Some(issue::HOW_TO_PLAN));
        return pull.comments.answer(reply, result).await;
    }
    let declared = match emergency::read(pull) {
        Ok(declared) => declared,
        Err(why) => {
            emergency::audit_refusal(pull).await?;
            return pull.comments.refuse(format!("Not applied: {why}")).await;
        }
    };
    let Some(mut status) = fresh_status(pull, &commits, said.at).await? else {
        return pull.comments.refuse(CANCELLED).await;
    };
    status.facts.applying_bot = said.sender.is_bot().then(|| said.sender.actor());
    if let Some(waiting) = status.plan.problems.first().filter(|_| status.plan.awaits_build) {
        return pull.comments.refuse(format!("Not applied. {waiting}")).await;
    }
    if let Some(why) = not_in_assembly(commits.subject(), names, &status.plan) {
        return pull.comments.refuse(format!("Not applied: {why}")).await;
    }
    if let Some(declared) = declared {
        emergency::add_to_facts(pull, &mut status, declared).await?;
    }
    let request = ApplyRequest { by: said.sender.actor(), chosen, commits, status };
    authorize(pull, request).await
}

/// Gathers the facts for an apply that was asked for at `at`. It plans again first wherever the
/// stored plan may no longer be true, since the engine checks only the members that it is to
/// execute. Returns `None` if the job was cancelled.
pub async fn fresh_status(
    pull: &mut PullRequest<'_>,
    commits: &Commits,
    at: i64,
) -> Result<Option<PlanStatus>> {
    let seen = trust::seen_by(pull.stored.published(), at);
    let mut status = facts::gather(pull, commits).await?;
    if pull.current_plan().is_none()
        || !status.stale.is_empty()
        || !status.unlocked.is_empty()
        || status.plan.members.iter().any(|member| member.spec().is_none())
        // The default branch may have mended or dropped the rule.
        || (status.is_blocked_by_findings() && pull.cx.host.keeps_plans())
        || builds::was_lacking(pull)
        || gate::has_lost_its_rules(&status.plan, &status.facts)
        || base::merge_adds_links(commits, pull.stored.latest()).await?
        || (!status.tallies.is_empty() && builds::have_changed(pull, commits).await?)
    {
        plan_and_publish(pull, commits).await?;
        status = facts::gather(pull, commits).await?;
    }
    // Read after the locks: a holder that has let go by merging has moved the base first.
    let now = Commits::fetch(pull).await?;
    if now.tip.id != commits.tip.id {
        status.facts.behind = base::behind(&now, pull.stored.members()).await?;
    }
    status.facts.unseen = (status.plan.members.iter())
        .filter(|member| member.digest().is_some_and(|digest| !seen.contains(&digest)))
        .map(|member| member.name.clone())
        .collect();
    Ok((!pull.cx.cancel.is_cancelled()).then_some(status))
}

/// Asks the gate, stores what it allows, and carries that out.
pub async fn authorize(pull: &mut PullRequest<'_>, request: ApplyRequest) -> Result<JobResult> {
    let ApplyRequest { by, chosen, commits, mut status } = request;
    let verdict = gate::authorize(&status.plan, chosen.as_ref(), &status.facts);
    // The advice in a refusal is on commands that have no emergency.
    status.facts.emergency = None;
    let (reply, result) = match verdict {
        Err(refusals) => {
            emergency::audit_refusal(pull).await?;
            let reasons = Vec::from_iter(refusals.iter().take(3).map(ToString::to_string));
            notifications::merge_not_applied(pull, &reasons.join(" ")).await?;
            (apply_reply::refusal(&status, &refusals), apply_reply::turned_down(&refusals))
        }
        Ok(_) if !relock(pull, &status, &by).await? => {
            notifications::merge_not_applied(pull, OUTRUN).await?;
            (Reply::new(format!("Not applied. {OUTRUN}")), JobResult::Refused)
        }
        Ok(authorization) if authorization.members().is_empty() => {
            publish(pull, &commits).await?;
            let answer = match (to_relock(&status).is_empty(), chosen) {
                (false, _) => "The stacks are as this pull request has them, and are locked again.",
                (true, Some(_)) => "Nothing to apply: the plan has no changes left for those.",
                (true, None) => "Nothing to apply: the plan has no changes left.",
            };
            return pull.comments.answer(Reply::new(answer), JobResult::Applied).await;
        }
        Ok(authorization) => {
            let (commit, rules) = (commits.subject().id.clone(), commits.rules.id.clone());
            let earlier = commits.merged.as_ref().map(|merged| &merged.rules);
            let earlier_rules =
                earlier.filter(|it| it.config.has_policies()).map(|it| it.id.clone());
            let (end, emergency) = (None, emergency::record(pull));
            let record = ApplyRecord {
                login: by,
                commit,
                rules,
                earlier_rules,
                authorization,
                end,
                emergency,
            };
            let matched = audit::matched_forecasts(&record.authorization, &status.facts);
            pull.store.save_apply(&record, &[matched, audit(&record)].concat()).await?;
            return carry_out(pull, record).await;
        }
    };
    locks::release_if_closed(pull).await?;
    publish(pull, &commits).await?;
    pull.comments.answer(reply, result).await
}

/// The stacks that this pull request applied and unlocked, and that need no change.
fn to_relock(status: &PlanStatus) -> BTreeSet<StackKey> {
    let settled = status.plan.members.iter().filter(|member| member.is_settled());
    settled.map(|member| member.stack.clone()).filter(|it| status.unlocked.contains(it)).collect()
}

/// Takes back the locks on [`to_relock`]. Returns false where another pull request holds one.
async fn relock(pull: &PullRequest<'_>, status: &PlanStatus, by: &Login) -> Result<bool> {
    let (locks, holder, stacks) = (&pull.cx.locks, pull.holder(), to_relock(status));
    if !stacks.is_empty() && !locks.lock(&stacks, &holder).await? {
        return Ok(false);
    }
    if !stacks.is_empty() {
        let entry = AuditEntry::new(by, "locked again").noting(audit::stack_names(&stacks));
        pull.store.audit(entry).await?;
    }
    for stack in &stacks {
        locks.release(stack, ClaimKind::Diverged, &holder).await?;
    }
    Ok(true)
}

/// Runs a stored apply from wherever an earlier attempt stopped, and reports it.
pub async fn carry_out(pull: &mut PullRequest<'_>, mut record: ApplyRecord) -> Result<JobResult> {
    let end = match record.end.take() {
        Some(end) => end,
        None => {
            emergency::announce(pull, &mut record).await?;
            // Its plan was made within the budget, and stopping now would leave it half done.
            budget::unlimited(execute(pull, &record)).await?
        }
    };
    apply_end::store(pull, &mut record, &end, ApplyCertainty::Known).await?;
    let review = emergency::conclude(pull, &mut record, &end).await?;
    apply_end::report(pull, &end, review).await
}

async fn execute(pull: &mut PullRequest<'_>, record: &ApplyRecord) -> Result<ApplyEnd> {
    let (cx, ApplyRecord { commit, rules, authorization, .. }) = (pull.cx, record);
    let locked = cx.locks.lock(&stacks(authorization), &pull.holder()).await?;
    if !locked && cx.journal().executions().await?.is_empty() {
        return Ok(ApplyEnd { stopped: Some(OUTRUN.to_owned()), ..ApplyEnd::default() });
    }
    pull.stored.begin_apply().await?;
    // The apply may find that CloudFormation now says something else, which no push must undo.
    let members = authorization.members().iter().map(|it| it.member().name.clone());
    reuse::forget(pull, members.collect()).await?;
    let [version, rules] = commits::versions(cx, &pull.repository, [commit, rules]).await?;
    let builds =
        match Builds::of_latest_plan(pull, &rules).await.map_err(anyhow::Error::downcast::<Lack>) {
            Ok(builds) => builds,
            Err(Err(error)) => return Err(error),
            Err(Ok(lack)) if cx.journal().executions().await?.is_empty() => {
                return Ok(ApplyEnd { stopped: Some(lack.to_string()), ..ApplyEnd::default() });
            }
            // What is executing is still followed to its end, and the rest fails for lack of its files.
            Err(Ok(_)) => Builds::default(),
        };
    let mut tree =
        builds.lay_over(&version).await?.tree(&rules, |it| forbidden(it, cx.roles.as_ref()));
    if let Some(earlier) = &record.earlier_rules {
        let [earlier] = commits::versions(cx, &pull.repository, [earlier]).await?;
        tree.policies.push(earlier.policies());
    }
    statuses::set_apply(pull, (StatusState::Pending, "Applying")).await?;

    let (sender, events) = unbounded_channel();
    let to_send = sender.clone();
    let run = pull.run(commit, Arc::new(move |event| drop(to_send.send(Some(event)))));
    let apply = async {
        let applied = cx.engine.apply(&tree, authorization, &run).await;
        drop(sender.send(None));
        applied
    };
    let live = Live::new(authorization.members().iter().map(|it| it.member().name.clone()));
    let applied = tokio::join!(apply, progress::show(pull, live, events)).0?;

    if let Some(outage) = outage_of_aws(pull)
        && applied.members.iter().any(failed_untouched)
    {
        return Err(outage);
    }
    let stopped = cx.cancel.is_cancelled().then(|| "It was cancelled.".to_owned());
    Ok(ApplyEnd { members: applied.members, verdict: applied.verdict, stopped })
}

/// Whether the member failed before anything was executed, so that another attempt can start it.
fn failed_untouched(member: &MemberPlan) -> bool {
    member.status() == Status::Failed && !member.outcome().is_some_and(|it| it.executed)
}

fn audit(record: &ApplyRecord) -> Vec<AuditEntry> {
    let entry = |cleared: &gate::Cleared| {
        let approvers = Vec::from_iter(cleared.approvers().iter().map(Login::as_str)).join(", ");
        let approvers = if approvers.is_empty() { "nobody else" } else { &approvers };
        let (action, grounds) = match &record.emergency {
            Some(it) => ("began applying in an emergency", format!("reason: {}", it.reason)),
            None => ("began applying", format!("approved by {approvers}")),
        };
        AuditEntry::new(&record.login, action)
            .of(&cleared.member().name, cleared.member().digest())
            .noting(format!("commit {}, {grounds}", record.commit))
    };
    let members = record.authorization.members();
    members.iter().flat_map(override_entry).chain(members.iter().map(entry)).collect()
}

/// Records which findings an apply goes ahead with, and who lifted them.
fn override_entry(cleared: &gate::Cleared) -> Option<AuditEntry> {
    let (member, owners) = (cleared.member(), cleared.overriders());
    let findings = Vec::from_iter(member.blocking_findings().map(|it| it.title().replace('`', "")));
    let owners_named = Vec::from_iter(owners.iter().map(Login::as_str)).join(", ");
    let entry = AuditEntry::new(owners.first()?, "overrode").of(&member.name, member.digest());
    (!findings.is_empty())
        .then(|| entry.noting(format!("{}, by {owners_named}", findings.join("; "))))
}
