//! The end of an apply: what is stored, and then what is said.

use std::collections::BTreeSet;

use anyhow::Result;

use super::apply_reply;
use crate::engine::ApplyOutcome;
use crate::gate::Authorization;
use crate::model::notification::{NotificationKind, NotifiedMember};
use crate::model::{MemberPlan, StackKey, Status};
use crate::pull::approvals::catch_up;
use crate::pull::commits::Commits;
use crate::pull::notifications::{self, News};
use crate::pull::publish::publish;
use crate::pull::stored::ApplyCertainty;
use crate::pull::trust::comment_of;
use crate::pull::{JobResult, PullRequest, audit, locks, stack_records};
use crate::render::report::surprises;
use crate::store::{ApplyEnd, ApplyRecord, ClaimKind};

/// Shows the plan as it is after an apply whose end is stored, and answers, with any `postscript`.
pub async fn report(
    pull: &PullRequest<'_>,
    end: &ApplyEnd,
    postscript: Option<String>,
) -> Result<JobResult> {
    // An apply can be long: its comments, the pull request and its branches may all have moved.
    let pull = &mut PullRequest::read(pull.cx, pull.key, pull.trigger).await?;
    catch_up(pull).await?;
    locks::release_if_closed(pull).await?;
    let commits = Commits::fetch(pull).await?;
    let status = publish(pull, &commits).await?;
    let reply = apply_reply::report(end, &status).then(postscript);
    pull.comments.answer(reply, apply_reply::result(end)).await
}

/// Stores what an apply did, and brings the claims on its stacks in line. It asks nothing of GitHub.
pub async fn store(
    pull: &mut PullRequest<'_>,
    record: &mut ApplyRecord,
    end: &ApplyEnd,
    certainty: ApplyCertainty,
) -> Result<()> {
    let (cx, locks, holder) = (pull.cx, &pull.cx.locks, pull.holder());
    let ending = |member| audit::ending(record, member, end.stopped.as_deref());
    let audit: Vec<_> = end.members.iter().map(ending).collect();
    record.end = Some(end.clone());
    pull.store.save_apply(record, &audit).await?;
    let records = stack_records::of_apply(record, holder.pull, &end.members);
    cx.journal().record_applies(holder.repository.id, &records).await?;
    notifications::tell(pull, news(record, end)).await?;
    // A list that lags may lack an approval which is stored.
    let approvals = pull.stored.approvals().iter().filter_map(|it| comment_of(&it.id));
    let last_comment = pull.comments.listed.iter().map(|it| it.id).chain(approvals).max();
    let executed =
        pull.stored.end_apply(&end.members, certainty, last_comment.unwrap_or(0)).await?;
    for stack in &executed {
        locks.mark(stack, ClaimKind::Applied, &holder).await?;
    }
    let released = &stacks(&record.authorization) - &pull.stored.state().executed;
    for stack in &released {
        locks.release(stack, ClaimKind::Lock, &holder).await?;
    }
    let applied = end.members.iter().filter(|member| member.status() == Status::Applied);
    let applied: BTreeSet<_> = applied.map(|member| member.stack.clone()).collect();
    for claim in locks.claims_on(&applied).await? {
        if claim.kind == ClaimKind::Diverged {
            locks.release(&claim.stack, claim.kind, &claim.holder).await?;
        }
    }
    let concerned = if pull.is_issue() { &released } else { &executed };
    locks::refresh_others(cx, &holder, concerned).await
}

/// The stacks that an apply locks.
pub fn stacks(authorization: &Authorization) -> BTreeSet<StackKey> {
    authorization.members().iter().map(|cleared| cleared.member().stack.clone()).collect()
}

fn news(record: &ApplyRecord, end: &ApplyEnd) -> News {
    let kind = match end.verdict {
        ApplyOutcome::Applied => NotificationKind::Applied,
        ApplyOutcome::Paused | ApplyOutcome::PlanChanged => NotificationKind::Paused,
        ApplyOutcome::Failed | ApplyOutcome::PlanningFailed => NotificationKind::Failed,
    };
    let member = |it: &MemberPlan| {
        let surprises = surprises(it).into_iter().map(|it| format!(" {}", it.sentence()));
        let summary = apply_reply::line(it) + &surprises.collect::<String>();
        NotifiedMember::new(it, it.status().into(), summary)
    };
    let news = News::new(kind, apply_reply::headline(end)).by(&record.login, &record.commit);
    let reason = record.emergency.as_ref().map(|it| it.reason.clone());
    News { reason, members: end.members.iter().map(member).collect(), ..news }
}
