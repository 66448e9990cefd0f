//! A pull request's plan, and its apply as it runs.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::Web;
use super::filter::{Filter, Matches};
use super::graph::Diagram;
use super::page::{self, Frame, Time, Trouble};
use super::readers::Visit;
use super::sign_in::Visitor;
use crate::model::{ProgressEvent, PullNumber, Status};
use crate::render::report::{Cut, Report, Tone};
use crate::render::{Live, Text};
use crate::store::{ApplyEvent, PageRevision, PullKey, Store};

const EVENTS_SHOWN: usize = 200;
/// Of risks, of security changes and of notes. The filters reach every resource.
const ITEMS_SHOWN: usize = 2000;

type PullPath = Path<(String, String, PullNumber)>;

#[derive(Template)]
#[template(path = "web/plan.html")]
struct PlanPage {
    frame: Frame,
    repository: String,
    number: PullNumber,
    view: View,
    filter: Filter,
    found: Matches,
}

/// The part of the page that keeps itself up to date.
#[derive(Template)]
#[template(path = "web/overview.html")]
struct Overview {
    view: View,
}

struct View {
    revision: String,
    applying: bool,
    digest: String,
    commit: String,
    planned: Time,
    report: Report,
    graph: Option<Diagram>,
    /// The newest first.
    events: Vec<Happening>,
}

struct Happening {
    time: Time,
    tone: Tone,
    member: Text,
    address: Text,
    status: Text,
    reason: Text,
}

pub async fn show(
    State(web): State<Arc<Web>>,
    Visitor(user): Visitor,
    Path((owner, name, number)): PullPath,
    Query(filter): Query<Filter>,
) -> Response {
    let page = async {
        let repo = web.readable(&user, (&owner, &name), Visit::Opened).await?;
        let (store, key) = (&web.service.store, PullKey { repository: repo.id, number });
        let mut view = View::load(store, key, store.revision(key).await?).await?;
        let found = filter.apply(std::mem::take(&mut view.report.sections));
        let (frame, repository) = (web.frame(Some(&user)), repo.full_name);
        Ok(page::html(&PlanPage { frame, repository, number, view, filter, found }))
    };
    web.or_trouble(Some(&user), page.await)
}

/// The query by which an open page asks whether its plan has moved on.
#[derive(Deserialize)]
pub struct Poll {
    seen: String,
}

/// Answers a page that keeps itself up to date. It polls, so that any replica can answer, through any
/// proxy.
pub async fn live(
    State(web): State<Arc<Web>>,
    Path((owner, name, number)): PullPath,
    Query(Poll { seen }): Query<Poll>,
    headers: HeaderMap,
) -> Response {
    let part = async {
        let user = web.user(&headers).ok_or(Trouble::NotSignedIn)?;
        let repo = web.readable(&user, (&owner, &name), Visit::Polled).await?;
        let (store, key) = (&web.service.store, PullKey { repository: repo.id, number });
        let revision = store.revision(key).await?;
        if seen == label(revision) {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        Ok(page::html(&Overview { view: View::load(store, key, revision).await? }))
    };
    web.or_trouble(None, part.await)
}

fn label(PageRevision { updated_at, event, applying }: PageRevision) -> String {
    format!("{updated_at}-{event}-{applying}")
}

impl View {
    async fn load(store: &Store, key: PullKey, revision: PageRevision) -> Result<Self, Trouble> {
        let mut latest = store.latest_plan(key).await?.ok_or(Trouble::NoPlan)?;
        // A member's progress is the sum of its events; afterwards the plan holds the outcome.
        let mut after = if revision.applying { 0 } else { revision.event - EVENTS_SHOWN as i64 };
        let mut events: Vec<ApplyEvent> = Vec::new();
        while after < revision.event {
            let batch = store.apply_events(key, after).await?;
            after = batch.last().map_or(revision.event, |last| last.sequence);
            events.extend(batch);
        }
        // A large plan takes long enough to hold up webhooks on the same thread.
        let build = move || {
            let mut live = Live::default();
            for ApplyEvent { event, .. } in events.iter().filter(|_| revision.applying) {
                live.record(event);
                if let ProgressEvent::Finished(member) = event {
                    latest.plan.put((**member).clone());
                }
            }
            let report = Report::new(&latest.plan, revision.applying.then_some(&live));
            Self {
                revision: label(revision),
                applying: revision.applying,
                digest: latest.plan.digest().short(),
                commit: latest.commit.short().to_owned(),
                planned: Time::from_millis(latest.planned_at),
                graph: Diagram::new(&latest.plan, &report.rows),
                report,
                events: events.iter().rev().take(EVENTS_SHOWN).map(Happening::new).collect(),
            }
        };
        Ok(tokio::task::spawn_blocking(build).await.map_err(anyhow::Error::from)?)
    }

    fn cut<'a, T>(&self, items: &'a [T]) -> Cut<'a, T> {
        Cut::new(items, ITEMS_SHOWN)
    }
}

impl Happening {
    fn new(ApplyEvent { at, event, .. }: &ApplyEvent) -> Self {
        let (member, address, (status, tone), reason) = match event {
            ProgressEvent::Stage { member, stage } => {
                (member, "", (stage.to_string(), Tone::Quiet), None)
            }
            ProgressEvent::Resource { member, address, status, reason } => {
                (member, address.as_str(), (status.clone(), tone_of(status)), reason.as_deref())
            }
            ProgressEvent::Finished(member) => {
                let failure = member.outcome().and_then(|outcome| outcome.failure.as_ref());
                let address = failure.and_then(|it| it.address.as_deref()).unwrap_or_default();
                let reason = failure.map(|it| it.reason.as_str());
                (&member.name, address, ending(member.status()), reason)
            }
        };
        let texts = [member.as_str(), address, &status, reason.unwrap_or_default()];
        let [member, address, status, reason] = texts.map(Text::from);
        Self { time: Time::from_millis(*at), tone, member, address, status, reason }
    }
}

/// The tone of one of CloudFormation's resource statuses.
fn tone_of(status: &str) -> Tone {
    match status {
        _ if status.ends_with("_FAILED") => Tone::Bad,
        _ if status.contains("ROLLBACK") => Tone::Warn,
        _ if status.ends_with("_COMPLETE") => Tone::Good,
        _ if status.ends_with("_IN_PROGRESS") => Tone::Busy,
        _ => Tone::Quiet,
    }
}

fn ending(status: Status) -> (String, Tone) {
    match status {
        Status::Applied => ("applied".into(), Tone::Good),
        Status::Failed => ("failed".into(), Tone::Bad),
        Status::Paused => ("paused".into(), Tone::Warn),
        Status::Blocked => ("blocked".into(), Tone::Quiet),
        Status::Checked | Status::Planned => ("not started".into(), Tone::Quiet),
    }
}
