//! `/apply DIGEST --emergency REASON`: what it puts before the gate, and the record that it leaves.

use std::collections::BTreeSet;

use anyhow::Result;
use tracing::warn;

use super::apply_reply;
use crate::gate::{self, ApprovalEvent, ApprovalKind, Emergency};
use crate::github::{self, IssueState};
use crate::model::notification::{NotificationKind, NotifiedMember};
use crate::model::prose::{code, short_list};
use crate::model::{MemberPlan, PullNumber};
use crate::pull::command::Approve;
use crate::pull::notifications::{self, News};
use crate::pull::status::PlanStatus;
use crate::pull::trigger::CommandComment;
use crate::pull::trust::{approval_by, comment_event};
use crate::pull::urgent::EmergencyApply;
use crate::pull::{Command, LagWait, PullRequest, ReadLag, Reply, Trigger, names, people};
use crate::store::{ApplyEnd, ApplyRecord, AuditEntry, EmergencyRecord};

const CHANGES_SHOWN: usize = 12;

/// The emergency that the job's comment declares, if any.
fn declared<'p>(pull: &PullRequest<'p>) -> Option<(&'p CommandComment, &'p EmergencyApply)> {
    match pull.trigger {
        Trigger::Command(said @ CommandComment { command: Ok(Command::Emergency(it)), .. }) => {
            Some((said, it))
        }
        _ => None,
    }
}

/// Reads the job's emergency as an approval is read, by what its writer can have seen. So it comes
/// before any new plan. The error says why it stands for nothing.
pub fn read(pull: &PullRequest) -> Result<Option<Emergency>, String> {
    let Some((said, EmergencyApply { digest, destructive, .. })) = declared(pull) else {
        return Ok(None);
    };
    let listed = pull.comments.listed.iter().find(|it| it.id == said.id);
    if listed.and_then(|it| Command::parse(&it.body)).as_ref() != Some(&said.command) {
        return Err("the comment was edited or deleted.".to_owned());
    }
    let approve = Approve {
        digest: digest.clone(),
        destructive: *destructive,
        overrides: true,
        names: Vec::new(),
    };
    let stance = approval_by(pull.stored.published(), &approve, &pull.stored.state().destructive)?;
    let (id, login) = (comment_event(said.id), said.sender.actor());
    let voidings = pull.stored.approvals().iter();
    let voidings = voidings.filter(|it| matches!(it.stance, ApprovalKind::Void { .. })).cloned();
    let history =
        Vec::from_iter(voidings.chain([ApprovalEvent { id, login, at: said.at, stance }]));
    match gate::standing(&history).pop() {
        Some(approval) if !pull.cx.host.discredits(said.id) => {
            Ok(Some(Emergency { digest: digest.clone(), approval, person: Default::default() }))
        }
        _ => Err("the comment was edited, was written while one of stackgate's was altered, or \
                  names a plan with no changes. Read the plan, and write a new one."
            .to_owned()),
    }
}

/// Asks GitHub after whoever declared the emergency, and adds it to the facts.
pub async fn add_to_facts(
    pull: &PullRequest<'_>,
    status: &mut PlanStatus,
    mut emergency: Emergency,
) -> Result<()> {
    let (login, teams) =
        (&emergency.approval.login, gate::emergency_teams(&status.plan, &status.facts));
    let (mut people, unread) =
        people::ask_after(pull, BTreeSet::from([login.clone()]), teams).await?;
    emergency.person = people.remove(login).unwrap_or_default();
    status.facts.unread_teams.extend(unread);
    status.facts.emergency = Some(emergency);
    Ok(())
}

/// What is stored of the job's emergency, if it has one, once the gate has allowed it.
pub fn record(pull: &PullRequest) -> Option<EmergencyRecord> {
    let (said, emergency) = declared(pull)?;
    let reason = emergency.reason.clone();
    Some(EmergencyRecord { reason, comment: said.id, review: None, review_requested: false })
}

/// Audits the job's emergency as refused, if it has one.
pub async fn audit_refusal(pull: &PullRequest<'_>) -> Result<()> {
    let Some((said, emergency)) = declared(pull) else { return Ok(()) };
    let entry = AuditEntry::new(&said.sender.actor(), "was refused an emergency");
    pull.store.audit(entry.noting(&emergency.reason)).await
}

/// Makes an emergency known before anything is executed, since a run of the Action that is killed
/// leaves no other record. Trouble with the issue does not hold up the apply.
pub async fn announce(pull: &PullRequest<'_>, record: &mut ApplyRecord) -> Result<()> {
    let Some(emergency) = &record.emergency else { return Ok(()) };
    let members = record.authorization.members().iter().map(|cleared| cleared.member());
    let members = members.map(|it| NotifiedMember::new(it, "planned", planned_changes(it)));
    let news = News::new(NotificationKind::Emergency, headline(record));
    let news = News { reason: Some(emergency.reason.clone()), members: members.collect(), ..news };
    notifications::tell(pull, news.by(&record.login, &record.commit)).await?;
    if let Err(error) = review_issue(pull, record, None).await {
        warn!("Could not open the issue for the review of an emergency yet: {error:#}");
    }
    Ok(())
}

/// Puts the outcome in the issue for the review. Returns the sentence that the reply gains.
pub async fn conclude(
    pull: &PullRequest<'_>,
    record: &mut ApplyRecord,
    end: &ApplyEnd,
) -> Result<Option<String>> {
    let is_executed = end.members.iter().any(|it| it.outcome().is_some_and(|it| it.executed));
    let written = async {
        let Some(number) = review_issue(pull, record, Some(end)).await? else { return Ok(None) };
        let state = if is_executed { IssueState::Open } else { IssueState::Closed };
        let body = review_text(pull.key.number, record, Some(end));
        pull.cx.client.update_issue(number, &body, state).await?;
        anyhow::Ok(is_executed.then(|| format!("This was an emergency. Review it in #{number}.")))
    };
    match written.await {
        // Issues are turned off, or may not be written, or that one is deleted.
        Err(error) if error.downcast_ref().is_some_and(is_lasting) => Ok(Some(format!(
            "This was an emergency, so have someone review it. Its issue could not be written: {error}"
        ))),
        written => written,
    }
}

fn is_lasting(error: &github::Error) -> bool {
    matches!(error.status(), Some(403 | 404 | 410))
}

/// Opens the issue, unless an earlier attempt has. Returns its number, or `None` for an apply that
/// is no emergency.
async fn review_issue(
    pull: &PullRequest<'_>,
    record: &mut ApplyRecord,
    end: Option<&ApplyEnd>,
) -> Result<Option<i64>> {
    let Some(mut emergency) = record.emergency.clone().filter(|it| it.review.is_none()) else {
        return Ok(record.emergency.as_ref().and_then(|it| it.review));
    };
    let (client, marker, mut wait) = (&pull.cx.client, marker(&emergency), LagWait::new(pull.cx));
    let found = loop {
        let mut issues = client.own_issues().await?.into_iter();
        let found = issues.find(|it| it.body.as_ref().is_some_and(|it| it.starts_with(&marker)));
        let may_lag = found.is_none() && emergency.review_requested;
        if !wait.again(may_lag.then_some(ReadLag::Possible("the review's issue"))).await? {
            break found;
        }
    };
    emergency.review_requested = true;
    record.emergency = Some(emergency.clone());
    pull.store.save_apply(record, &[]).await?;
    let number = match found {
        Some(issue) => issue.number,
        None => {
            let title = format!("Review the emergency apply of #{}", pull.key.number);
            client.create_issue(&title, &review_text(pull.key.number, record, end)).await?
        }
    };
    record.emergency = Some(EmergencyRecord { review: Some(number), ..emergency });
    pull.store.save_apply(record, &[]).await?;
    Ok(Some(number))
}

fn marker(emergency: &EmergencyRecord) -> String {
    format!("<!-- stackgate:emergency {} -->", emergency.comment)
}

fn headline(record: &ApplyRecord) -> String {
    let members = names(record.authorization.members().iter().map(|it| &it.member().name));
    format!("`{}` declared an emergency, to apply {members} without approvals.", record.login)
}

fn review_text(pull: PullNumber, record: &ApplyRecord, end: Option<&ApplyEnd>) -> String {
    let Some(emergency) = &record.emergency else { return String::new() };
    let planned = record.authorization.members().iter().map(|it| planned_changes(it.member()));
    let text = Reply::new(format!("{} It is from #{pull} at {}.", headline(record), record.commit))
        .then(Some(format!("Reason: {}", emergency.reason)))
        .then(Some("What was planned:"))
        .list(planned);
    let text = match end {
        Some(end) => text.then(Some(apply_reply::headline(end))).list(apply_reply::details(end)),
        None => text.then(Some(format!("It has not ended yet. #{pull} shows how far it is."))),
    };
    let ask = "Someone else should read the change, and close this issue once it is reviewed.";
    format!("{}\n{}", marker(emergency), text.then(Some(ask)))
}

/// What a member's plan does, with its worst changes first.
fn planned_changes(member: &MemberPlan) -> String {
    let mut entries = Vec::from_iter(member.spec().into_iter().flat_map(|spec| &spec.entries));
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.action));
    let changes =
        Vec::from_iter(entries.iter().map(|it| format!("{} {}", it.action, code(&it.address))));
    let planned = match short_list(&changes, CHANGES_SHOWN, ", ", " and ") {
        changes if changes.is_empty() => {
            format!("`{}` lists no change to a resource.", member.name)
        }
        changes => format!("`{}`: {changes}.", member.name),
    };
    let findings = Vec::from_iter(member.blocking_findings().map(|it| it.title()));
    match short_list(&findings, CHANGES_SHOWN, ", ", " and ") {
        findings if findings.is_empty() => planned,
        findings => format!("{planned} It overrides {findings}."),
    }
}
