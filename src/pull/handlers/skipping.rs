//! The approval that `/recover --skip` needs.
//!
//! A reply offers the digest, and `/approve` takes it as it would a plan's. The reply is believed
//! only for which digests can be approved: `/recover` works its own out from the stack.

use anyhow::Result;

use crate::gate::{self, ApprovalEvent, ApprovalKind, Facts, PublishedPlan};
use crate::model::recovery::Recovery;
use crate::model::{CommitSha, Digest, MemberName};
use crate::pull::command::Approve;
use crate::pull::commits::Revision;
use crate::pull::urgent::Recover;
use crate::pull::{Command, Evidence, JobResult, PullRequest, Reply, facts, names, people};
use crate::store::AuditEntry;

/// Begins the key of the reply that offers a digest. The digest and the member follow.
const OFFER: &str = "skip ";

/// Says what would be skipped and how to approve that, once for each digest.
pub async fn offer(pull: &PullRequest<'_>, recovery: &Recovery) -> Result<()> {
    let (digest, member) = (recovery.digest(), &recovery.rollback.member);
    let skipped = recovery.rollback.stuck.iter().filter(|it| recovery.skip.contains(&it.address));
    let skip = recovery.skip.iter().map(ToString::to_string).collect();
    let again = Command::Recover(Recover { name: member.to_string(), skip });
    let reply = Reply::new(format!(
        "To finish the rollback of `{member}`, CloudFormation would skip these, and record them as \
         rolled back though they are not:"
    ));
    let reply = reply.list(skipped).then(Some(format!(
        "A later update may then fail beyond repair, unless they are first made to match the \
         template by hand. To approve this, say `/approve {} --destructive`. Then say `{again}`. \
         Whoever says that counts as its author.",
        digest.short()
    )));
    pull.comments.say(&format!("{OFFER}{} {member}", digest.hex()), reply).await
}

/// The skipping that an `/approve` names, in the form of a plan, if it was offered here.
pub fn offered(pull: &PullRequest, approve: &Approve) -> Option<PublishedPlan> {
    pull.comments.keys_said().find_map(|key| {
        let (digest, member) = key.strip_prefix(OFFER)?.split_once(' ')?;
        let digest = digest.starts_with(&approve.digest).then(|| digest.parse().ok())??;
        Some(as_plan(member.into(), digest))
    })
}

fn as_plan(member: MemberName, digest: Digest) -> PublishedPlan {
    let members = [(member, digest)].into();
    PublishedPlan {
        digest,
        commit: CommitSha::default(),
        members,
        findings: Default::default(),
        at: None,
    }
}

/// Stores an approval of an offer, and answers it.
pub async fn approve(
    pull: &mut PullRequest<'_>,
    offer: &PublishedPlan,
    event: ApprovalEvent,
) -> Result<JobResult> {
    let (login, destructive) = match event.stance {
        ApprovalKind::Approve { destructive, .. } => (event.login.clone(), destructive),
        ApprovalKind::Withdraw | ApprovalKind::Void { .. } => return Ok(JobResult::Noted),
    };
    let (action, flag) = match destructive {
        true => ("approved skipping", ""),
        false => ("approved", " One of its approvals must have `--destructive`."),
    };
    let entry = AuditEntry::new(&login, action).noting(event.id.replace('-', " "));
    let audit = offer.members.keys().map(|member| entry.clone().of(member, Some(offer.digest)));
    pull.stored.record(event, &Vec::from_iter(audit)).await?;
    let reply = Reply::new(format!(
        "`{login}` approved the skipping in {}.{flag} Repeat that `/recover`, which counts the approvals.",
        names(offer.members.keys())
    ));
    pull.comments.answer(reply, JobResult::Noted).await
}

/// Adds the approvals of a recovery to the facts, with what GitHub says of the people who gave them.
pub async fn add_approvals(
    pull: &mut PullRequest<'_>,
    rules: &Revision,
    recovery: &Recovery,
    facts: &mut Facts,
) -> Result<()> {
    let digest = recovery.digest();
    // A host that stores no approvals reads them from the comments.
    let published = &[as_plan(recovery.rollback.member.clone(), digest)];
    let (comments, stored) = (&pull.comments.listed, pull.stored.approvals());
    let evidence = Evidence { comments, reviews: Vec::new(), published, stored };
    for event in pull.cx.host.approval_events(&evidence) {
        pull.stored.record(event, &[]).await?;
    }
    facts.approvals = gate::standing(pull.stored.approvals());
    facts.ownership = facts::ownership(pull, rules).await?;
    facts.teams_unreadable = !pull.cx.host.reads_teams();
    (facts.people, facts.unread_teams) =
        people::approvers(pull, gate::recovery_teams(recovery, facts)).await?;
    Ok(())
}
