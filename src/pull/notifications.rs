//! What a job tells Slack and the webhook. It is only stored here, and each function is safe to repeat.

use anyhow::Result;

use super::{JobContext, PullRequest, Trigger, names};
use crate::github::Repository;
use crate::model::drift::{Drift, MemberDrift};
use crate::model::notification::{Notification, NotificationKind, NotifiedMember};
use crate::model::prose::counted;
use crate::model::{CommitSha, Digest, Login};
use crate::render;

/// A job's own part of a notification.
pub struct News {
    pub kind: NotificationKind,
    pub actor: Option<Login>,
    pub commit: Option<CommitSha>,
    pub summary: String,
    pub reason: Option<String>,
    pub members: Vec<NotifiedMember>,
}

impl News {
    pub fn new(kind: NotificationKind, summary: String) -> Self {
        Self { kind, actor: None, commit: None, summary, reason: None, members: Vec::new() }
    }

    pub fn by(self, actor: &Login, commit: &CommitSha) -> Self {
        Self { actor: Some(actor.clone()), commit: Some(commit.clone()), ..self }
    }

    /// A job tells of its start, in an emergency, and of one end: the first that it stores.
    fn of_job(self, cx: &JobContext, repository: &Repository, page: &str) -> Notification {
        let Self { kind, actor, commit, summary, reason, members } = self;
        let moment = if kind == NotificationKind::Emergency { "start" } else { "end" };
        let id = Digest::of("stackgate.notification.v1", &(repository.id, &cx.permit.job, moment));
        let home = repository.clone_url.strip_suffix(".git").unwrap_or(&repository.clone_url);
        Notification {
            id: id.short(),
            kind,
            timestamp: jiff::Timestamp::now(),
            repository: repository.full_name.clone(),
            number: cx.job.pull(),
            url: format!("{home}/{page}"),
            actor,
            commit,
            summary,
            reason,
            members,
        }
    }
}

/// Stores a notification about a pull request or an issue.
pub async fn tell(pull: &PullRequest<'_>, news: News) -> Result<()> {
    let page = format!("{}/{}", pull.route(), pull.key.number);
    store(pull.cx, &news.of_job(pull.cx, &pull.repository, &page), None).await
}

/// Tells that a merge's apply was refused. Whoever gives a command reads its refusal.
pub async fn merge_not_applied(pull: &PullRequest<'_>, why: &str) -> Result<()> {
    if matches!(pull.trigger, Trigger::Command(_)) { Ok(()) } else { not_applied(pull, why).await }
}

/// Tells of an apply that was due, and has not begun.
pub async fn not_applied(pull: &PullRequest<'_>, why: &str) -> Result<()> {
    let start = if pull.is_merged() { "Merged, but not applied" } else { "Not applied" };
    let news = News::new(NotificationKind::Failed, format!("{start}. {why}"));
    let actor = pull.cx.job.sender.as_ref().map(|sender| sender.actor());
    let commit = pull.landed().unwrap_or(&pull.head.sha).clone();
    tell(pull, News { actor, commit: Some(commit), ..news }).await
}

/// Tells of a drift check, unless it found nothing, or what the last one found. It names no value.
pub async fn drift(
    cx: &JobContext,
    repository: &Repository,
    tip: &CommitSha,
    drift: &Drift,
) -> Result<()> {
    if cx.receivers.wanting(NotificationKind::Drift).is_empty() {
        return Ok(());
    }
    let notable = Vec::from_iter(drift.members.iter().filter(|it| it.found() || it.failed()));
    let members = Vec::from_iter(notable.iter().map(|it| drifted(it)));
    let addresses = notable.iter().flat_map(|it| &it.resources).map(|it| &it.address);
    let summaries = Vec::from_iter(members.iter().map(|it| &it.summary));
    let found = (summaries, Vec::from_iter(addresses), drift.failed());
    let found = Digest::of("stackgate.drift.v1", &found);
    cx.journal().note_drift(repository.id, found).await?;
    if !drift.found() && !drift.failed() {
        return Ok(());
    }
    let news = News::new(NotificationKind::Drift, format!("{}.", render::drift::headline(drift)));
    let news = News { commit: Some(tip.clone()), members, ..news };
    store(cx, &news.of_job(cx, repository, "issues"), Some(found)).await
}

fn drifted(member: &MemberDrift) -> NotifiedMember {
    let by_hand = (!member.resources.is_empty()).then(|| {
        let resources = counted(member.resources.len(), "resource");
        let addresses = names(member.resources.iter().map(|it| &it.address));
        format!("has {resources} changed by hand: {addresses}")
    });
    let unapplied = member.unapplied().map(|_| "is not as the files say".to_owned());
    let unchecked = member.failed().then(|| "could not be fully checked".to_owned());
    let clauses = Vec::from_iter([unapplied, unchecked, by_hand].into_iter().flatten());
    let status = if member.found() { "drifted" } else { "unchecked" };
    let summary = format!("`{}` {}.", member.plan.name, clauses.join(", and "));
    NotifiedMember::new(&member.plan, status, summary)
}

async fn store(cx: &JobContext, notification: &Notification, drift: Option<Digest>) -> Result<()> {
    let receivers = cx.receivers.wanting(notification.kind);
    if receivers.is_empty() {
        return Ok(());
    }
    cx.journal().add_notification(cx.job.repository.id, notification, &receivers, drift).await
}
