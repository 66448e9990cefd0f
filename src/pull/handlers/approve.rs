//! `/approve`.

use anyhow::Result;

use crate::gate::{ApprovalEvent, Reason};
use crate::pull::command::Approve;
use crate::pull::comments::restore::{restore, voiding};
use crate::pull::commits::Commits;
use crate::pull::publish::publish;
use crate::pull::trigger::CommandComment;
use crate::pull::trust::{approval_by, comment_event};
use crate::pull::{Command, JobResult, PullRequest, Reply, approvals, issue, names};

/// Puts the planned members of each group that an approval names in the place of that name.
async fn with_groups_spelt_out(pull: &PullRequest<'_>, approve: &Approve) -> Result<Approve> {
    // A host that keeps no approvals reads them from the comments again, where no config is at hand.
    if approve.names.is_empty() || !pull.cx.host.keeps_plans() {
        return Ok(approve.clone());
    }
    let commits = Commits::fetch(pull).await?;
    let config = commits.subject().config_under(&commits.rules);
    let plans =
        pull.stored.published().iter().filter(|it| it.digest.hex().starts_with(&approve.digest));
    let planned = Vec::from_iter(plans.flat_map(|plan| plan.members.keys()));
    let spelt = |name: &String| {
        let place = name.split('/').next().unwrap_or_default();
        let is_group = config.environments.values().any(|it| it.group == place && it.name != place);
        let meant = config.meant_by(name);
        let members = planned.iter().filter(|it| is_group && it.is_among(&meant));
        let members = Vec::from_iter(members.map(|it| it.to_string()));
        if members.is_empty() { vec![name.clone()] } else { members }
    };
    Ok(Approve { names: approve.names.iter().flat_map(spelt).collect(), ..approve.clone() })
}

/// Stores the approval, and says what it counts for.
pub async fn command(
    pull: &mut PullRequest<'_>,
    said: &CommandComment,
    approve: &Approve,
) -> Result<JobResult> {
    let (id, login, at) = (comment_event(said.id), said.sender.actor(), said.at);
    if pull.cx.host.discredits(said.id) {
        pull.stored.record(voiding(format!("void-{}", said.id), at, [id.clone()]), &[]).await?;
    }
    restore(pull).await?;
    let approve = &with_groups_spelt_out(pull, approve).await?;
    let skipping = super::skipping::offered(pull, approve);
    let published = skipping.as_ref().map_or(pull.stored.published(), std::slice::from_ref);
    let stance = match approval_by(published, approve, &pull.stored.state().destructive) {
        Ok(stance) => stance,
        Err(why) => return pull.comments.refuse(format!("Not approved: {why}")).await,
    };
    // One that has gone or changed since could have been given while the comment was altered.
    let listed = pull.comments.listed.iter().find(|it| it.id == said.id);
    if listed.and_then(|it| Command::parse(&it.body)).as_ref() != Some(&said.command) {
        let changed = "Not approved: the `/approve` comment was edited or deleted.";
        return pull.comments.refuse(changed).await;
    }
    let event = ApprovalEvent { id, login: login.clone(), at, stance };
    if let Some(offer) = skipping {
        return super::skipping::approve(pull, &offer, event).await;
    }
    // Before the reviews, so that a request for changes within the same second wins.
    approvals::record(pull, event).await?;
    approvals::take_in(pull).await?;
    if pull.current_plan().is_none() && pull.is_issue() {
        if !pull.is_open() {
            return pull.comments.refuse("There is nothing to approve: the issue is closed.").await;
        } else if issue::is_idle(pull) {
            return pull.comments.refuse("There is nothing to approve.").await;
        }
        // The default branch has moved, and no push plans an issue.
        super::plan::replan(pull).await?;
    }
    if pull.current_plan().is_none() {
        let outdated = "Noted, but the newest commit has no plan yet. The approval will hold for \
                        each stack whose plan stays the same.";
        return pull.comments.answer(Reply::new(outdated), JobResult::Noted).await;
    }
    let commits = Commits::fetch(pull).await?;
    let status = publish(pull, &commits).await?;
    let (counted, uncounted) = approvals::worth(&status, &login);
    let first = match (counted.is_empty(), uncounted.is_empty()) {
        (true, true) => "There is nothing to approve.".to_owned(),
        (true, false) => format!("The approval by `{login}` counts for nothing."),
        (false, _) => format!("`{login}` approved {}.", names(&counted)),
    };
    let overridden = status.tallies.iter().filter(|(_, it)| it.overriders.contains(&login));
    let overridden = Vec::from_iter(overridden.map(|(member, _)| member));
    let first = match approve.overrides && !overridden.is_empty() {
        true => format!("{first} That overrides findings in {}.", names(overridden)),
        false => first,
    };
    // Whoever tried to override is told what still stands, and why.
    let standing =
        status.tallies.iter().filter(|_| approve.overrides).flat_map(|(member, tally)| {
            let findings = tally.missing.iter().filter(|it| matches!(it, Reason::Findings { .. }));
            findings.map(|reason| reason.clone().of(member).to_string())
        });
    let uncounted = uncounted.into_iter().chain(standing);
    let next = status.next().filter(|_| !counted.is_empty()).map(|next| next.summary);
    let result = if counted.is_empty() { JobResult::Refused } else { JobResult::Noted };
    pull.comments.answer(Reply::new(first).list(uncounted).then(next), result).await
}
