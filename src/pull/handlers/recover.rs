//! `/recover`, which continues a failed rollback under the stack's lock.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::{canceller, skipping};
use crate::engine::Checkout;
use crate::gate::{self, Facts, Reason, Stage};
use crate::model::notification::{NotificationKind, NotifiedMember};
use crate::model::recovery::{FailedRollback, Recovery, RecoveryEnd};
use crate::model::{Login, Problem};
use crate::pull::approvals::catch_up;
use crate::pull::builds::{self, BuildOrigin, Builds};
use crate::pull::commits::{self, Commits, Revision, forbidden};
use crate::pull::notifications::{self, News};
use crate::pull::trigger::CommandComment;
use crate::pull::urgent::Recover;
use crate::pull::{Command, JobResult, PullRequest, Reply, locks, names};
use crate::store::{AuditEntry, ClaimKind, RecoveryRecord};

const OUTRUN: &str = "another pull request locked it first.";

/// Finds what is stuck, asks the gate, and continues the rollback.
pub async fn command(
    pull: &mut PullRequest<'_>,
    said: &CommandComment,
    asked: &Recover,
) -> Result<JobResult> {
    catch_up(pull).await?;
    if pull.stage() == Stage::Closed {
        return pull
            .comments
            .refuse(format!("Not recovered: the {} is closed.", pull.noun()))
            .await;
    }
    let commits = Commits::fetch(pull).await?;
    let recovery = match examine(pull, &commits, asked).await? {
        Ok(recovery) => recovery,
        Err(why) => return pull.comments.refuse(format!("Not recovered: {why}")).await,
    };
    let (login, stack) = (said.sender.actor(), &recovery.rollback.stack);
    let mut facts =
        Facts { rules: commits.rules.config.clone(), author: login.clone(), ..Facts::default() };
    let (us, mut keeps_lock) = (pull.holder(), false);
    let claims = locks::claims_on_stacks(pull, [stack.clone()].into()).await?;
    for lock in claims.iter().filter(|claim| claim.kind == ClaimKind::Lock) {
        keeps_lock = lock.holder.is(&us);
        facts
            .locked
            .extend((!keeps_lock).then(|| (stack.clone(), lock.holder.seen_from(&us.repository))));
    }
    if !recovery.skip.is_empty() {
        skipping::add_approvals(pull, &commits.rules, &recovery, &mut facts).await?;
    }
    let cleared = match gate::authorize_recovery(&recovery, &facts) {
        Ok(cleared) => cleared,
        Err(refusals) => {
            if refusals.iter().any(|it| it.reason.wants_approval()) {
                skipping::offer(pull, &recovery).await?;
            }
            let holder = refusals.iter().find_map(|it| match &it.reason {
                Reason::Locked(holder) => Some(format!("You can also say `/recover` on {holder}.")),
                _ => None,
            });
            let reply = Reply::new("Not recovered.").list(&refusals).then(holder);
            return pull.comments.answer(reply, JobResult::Refused).await;
        }
    };
    let cx = pull.cx;
    if cx.cancel.is_cancelled()
        || canceller(&cx.client, &pull.comments.listed, said.id).await?.is_some()
    {
        return pull.comments.refuse("Not recovered: it was cancelled.").await;
    }
    let rules = commits.rules.id.clone();
    let token = pull.run(&rules, Arc::new(drop)).origin.token(&BTreeSet::new());
    let keeps_lock = keeps_lock && !pull.is_issue();
    let record = RecoveryRecord { login, rules, cleared, token, keeps_lock, end: None };
    pull.store.save_recovery(&record, &audit(&record, "began recovering")).await?;
    let end = execute(pull, &record, false).await?;
    finish(pull, record, end).await
}

/// Reads the stack that the command names. The inner error says why there is nothing to continue.
async fn examine(
    pull: &PullRequest<'_>,
    commits: &Commits,
    Recover { name, skip }: &Recover,
) -> Result<Result<Recovery, String>> {
    if let Some(problem) = commits.rules.problems.first() {
        return Ok(Err(format!("the default branch's config is broken. {problem}")));
    }
    let tree = default_tree(pull, &commits.rules, name).await?;
    let run = pull.run(&commits.rules.id, Arc::new(drop));
    // A template that is built shows its secrets only with its build.
    let (subject, rules) = (commits.subject(), &commits.rules);
    let built = Builds::fetch(pull.cx, subject, rules, builds::origin(pull)).await?;
    let proposed = built.lay_over(subject).await?.offline(rules);
    Ok(match pull.cx.engine.failed_rollback(&tree, name, Some(&proposed), &run).await {
        Ok(rollback) => rollback.skipping(skip),
        Err(error) => Err(error.downcast::<Problem>()?.message),
    })
}

/// The default branch with its builds, which alone says which stacks and roles there are.
async fn default_tree(pull: &PullRequest<'_>, rules: &Revision, name: &str) -> Result<Checkout> {
    let (cx, branch) = (pull.cx, pull.repository.default_branch.as_str());
    let origin = BuildOrigin::Push { repository: cx.job.repository.id, branch };
    let built = Builds::fetch(cx, rules, rules, Some(origin)).await?.lay_over(rules).await?;
    // A stack's name and roles are known even where a build has expired. An app's `stacks` also
    // allow one that a pull request has made, and that this assembly lacks.
    let is_unmerged = name.contains(':') && built.config.named(name).is_empty();
    let version = if built.problems.is_empty() && !is_unmerged { &built } else { rules };
    Ok(version.tree(rules, |environment| forbidden(environment, cx.roles.as_ref())))
}

/// Runs a stored recovery from wherever an earlier attempt stopped, and reports it.
pub async fn resume(pull: &PullRequest<'_>, record: RecoveryRecord) -> Result<JobResult> {
    let end = match record.end.clone() {
        Some(end) => end,
        None => execute(pull, &record, true).await?,
    };
    finish(pull, record, end).await
}

async fn execute(
    pull: &PullRequest<'_>,
    record: &RecoveryRecord,
    resumed: bool,
) -> Result<RecoveryEnd> {
    let (cx, recovery) = (pull.cx, record.cleared.recovery());
    if !cx.locks.lock(&[recovery.rollback.stack.clone()].into(), &pull.holder()).await? {
        return Ok(RecoveryEnd::Failed(OUTRUN.to_owned()));
    }
    let next = match recovery.skip.len() {
        0 => "Continuing the rollback.".to_owned(),
        _ => format!("Continuing the rollback without {}.", names(&recovery.skip)),
    };
    let reply = Reply::new(recovery.rollback.headline()).list(&recovery.rollback.stuck);
    pull.comments.say_first("recovering", reply.then(Some(next))).await?;
    let recover = async {
        let [rules] = commits::versions(cx, &pull.repository, [&record.rules]).await?;
        let (tree, run) = (rules.offline(&rules), pull.run(&rules.id, Arc::new(drop)));
        cx.engine.recover(&tree, &record.cleared, &record.token, resumed, &run).await
    };
    // As with an apply, what has been authorized is seen through.
    crate::budget::unlimited(recover).await
}

/// Ends a recovery whose job has failed for the last time. It uses neither git nor AWS.
pub async fn abandon(pull: &PullRequest<'_>, record: RecoveryRecord, error: &str) -> Result<()> {
    let why = format!("stackgate has given up, and the rollback may still be running: {error}");
    let end = record.end.clone().unwrap_or(RecoveryEnd::Failed(why));
    finish(pull, record, end).await.map(drop)
}

async fn finish(
    pull: &PullRequest<'_>,
    record: RecoveryRecord,
    end: RecoveryEnd,
) -> Result<JobResult> {
    let record = RecoveryRecord { end: Some(end.clone()), ..record };
    let (recovery, is_recovered) =
        (record.cleared.recovery(), matches!(end, RecoveryEnd::Recovered(_)));
    let (action, result) = match is_recovered {
        true => ("recovered", JobResult::Recovered),
        false => ("failed to recover", JobResult::Failed),
    };
    pull.store.save_recovery(&record, &audit(&record, action)).await?;
    if let RecoveryEnd::Recovered(status) = &end {
        pull.cx.journal().record_recovery(&recovery.rollback.stack, status).await?;
    }
    if !record.keeps_lock {
        let stacks = BTreeSet::from([recovery.rollback.stack.clone()]);
        pull.cx.locks.release(&recovery.rollback.stack, ClaimKind::Lock, &pull.holder()).await?;
        locks::refresh_others(pull.cx, &pull.holder(), &stacks).await?;
    }
    notifications::tell(pull, news(recovery, &end).by(&record.login, &record.rules)).await?;
    let next = match &end {
        RecoveryEnd::Recovered(_) => Some("To go on, say `/plan`.".to_owned()),
        RecoveryEnd::StillStuck(now) => Some(advice(now)),
        RecoveryEnd::Failed(_) => None,
    };
    let reply = Reply::new(recovery.summary(&end)).list(end.stuck()).then(next);
    pull.comments.answer(reply, result).await
}

fn advice(rollback: &FailedRollback) -> String {
    let command = |skip| Command::Recover(Recover { name: rollback.member.to_string(), skip });
    let retry = format!("Fix the cause, then say `{}` again.", command(Vec::new()));
    match rollback.skippable() {
        skip if skip.is_empty() => retry,
        skip => format!("{retry} As a last resort, `{}` leaves that as it is.", command(skip)),
    }
}

fn news(recovery: &Recovery, end: &RecoveryEnd) -> News {
    let (kind, status) = match end {
        RecoveryEnd::Recovered(_) => (NotificationKind::Recovered, "recovered"),
        RecoveryEnd::StillStuck(_) | RecoveryEnd::Failed(_) => (NotificationKind::Failed, "failed"),
    };
    let FailedRollback { member, environment, stack, .. } = recovery.rollback.clone();
    let stuck = end.stuck().iter().map(|it| format!(" {it}"));
    let summary = recovery.summary(end) + &stuck.collect::<String>();
    let headline = match end {
        RecoveryEnd::Recovered(_) => format!("The rollback of `{member}` is finished."),
        _ => format!("The rollback of `{member}` could not be finished."),
    };
    let status = status.to_owned();
    let member = NotifiedMember { name: member, environment, stack, digest: None, status, summary };
    News { members: vec![member], ..News::new(kind, headline) }
}

fn audit(record: &RecoveryRecord, action: &str) -> AuditEntry {
    let recovery = record.cleared.recovery();
    let entry = AuditEntry::new(&record.login, action);
    if recovery.skip.is_empty() {
        return entry.of(&recovery.rollback.member, None);
    }
    let skipped = Vec::from_iter(recovery.skip.iter().map(|it| it.as_str())).join(", ");
    let approvers = Vec::from_iter(record.cleared.approvers().iter().map(Login::as_str)).join(", ");
    let entry = entry.of(&recovery.rollback.member, Some(recovery.digest()));
    entry.noting(format!("skipping {skipped}, approved by {approvers}"))
}
