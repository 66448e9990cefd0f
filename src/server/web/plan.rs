//! A pull request's plan, and its apply as it runs.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use itertools::Itertools;

use super::Web;
use super::filter::{Filter, Matches};
use super::graph::Diagram;
use super::page::{self, Frame, Params, Time};
use super::readers::Visit;
use super::sign_in::Visitor;
use super::trouble::{Served, Trouble};
use crate::model::{Plan, ProgressEvent, PullNumber, Status};
use crate::render::report::{Cut, Report, Tone};
use crate::render::{Live, Text};
use crate::store::{
    ApplyEvent, LatestPlan, PageRevision, PullKey, PullState, RunningApply, Standing, Store,
};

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

impl PlanPage {
    /// The names to filter by. The one in the address is among them, even if the plan lacks it.
    fn members(&self) -> Vec<String> {
        let planned = self.view.report.rows.iter().map(|row| row.name.plain());
        let names = planned.chain([self.filter.member.as_str()]).filter(|name| !name.is_empty());
        names.unique().map(str::to_owned).collect()
    }
}

/// The part of the page that keeps itself up to date.
#[derive(Template)]
#[template(path = "web/overview.html")]
struct Overview {
    view: View,
}

struct View {
    revision: String,
    /// The step before the number in its address on GitHub.
    route: &'static str,
    applying: bool,
    digest: String,
    /// Another one means that the changes on an open page are of an earlier plan.
    edition: String,
    standing: Standing,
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
    params: Params,
) -> Served {
    let repo = web.readable(&user, (&owner, &name), Visit::Opened).await?;
    let (store, key) = (&web.service.store, PullKey { repository: repo.id, number });
    let mut view = View::load(store, key, store.revision(key).await?).await?;
    let filter = Filter::new(&params);
    let found = filter.apply(std::mem::take(&mut view.report.sections));
    let (frame, repository) = (web.frame(Some(&user)), repo.full_name);
    Ok(page::html(&PlanPage { frame, repository, number, view, filter, found }))
}

/// Answers a page that keeps itself up to date. It polls, so that any replica can answer, through any
/// proxy.
pub async fn live(
    State(web): State<Arc<Web>>,
    Path((owner, name, number)): PullPath,
    params: Params,
    headers: HeaderMap,
) -> Served {
    let user = web.user(&headers).ok_or(Trouble::SignedOut)?;
    let repo = web.readable(&user, (&owner, &name), Visit::Polled).await?;
    let (store, key) = (&web.service.store, PullKey { repository: repo.id, number });
    let revision = store.revision(key).await?;
    if params.text("seen") == label(revision) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(page::html(&Overview { view: View::load(store, key, revision).await? }))
}

fn label(PageRevision { updated_at, event, applying }: PageRevision) -> String {
    format!("{updated_at}-{event}-{applying}")
}

impl View {
    async fn load(store: &Store, key: PullKey, revision: PageRevision) -> Result<Self, Trouble> {
        let state = store.pull_state(key).await?.ok_or(Trouble::NoPlan)?;
        let missing =
            if state.outdated && !state.closed { Trouble::Planning } else { Trouble::NoPlan };
        let mut latest = store.latest_plan(key).await?.ok_or(missing)?;
        let running = if revision.applying { store.running_apply(key).await? } else { None };
        // A member's progress is the sum of its events; afterwards the plan holds the outcome.
        let mut after = match &running {
            Some(running) if running.has_events => 0,
            Some(_) => revision.event,
            None => revision.event - EVENTS_SHOWN as i64,
        };
        let mut events: Vec<ApplyEvent> = Vec::new();
        while after < revision.event {
            let batch = store.apply_events(key, after).await?;
            after = batch.last().map_or(revision.event, |last| last.sequence);
            events.extend(batch);
        }
        // A large plan takes long enough to hold up webhooks on the same thread.
        let build = move || {
            let edition = state.edition.unwrap_or_else(|| latest.plan.digest()).short();
            let live = running.and_then(|running| replay(&mut latest.plan, running, &events));
            let is_masked = latest.issue.as_ref().is_some_and(|it| it.is_masked);
            let masked = is_masked.then(|| latest.plan.with_every_value_masked());
            let report = Report::new(masked.as_ref().unwrap_or(&latest.plan), live.as_ref());
            Self {
                route: if latest.issue.is_some() { "issues" } else { "pull" },
                revision: label(revision),
                applying: live.is_some(),
                edition,
                standing: if live.is_some() {
                    Standing::default()
                } else {
                    standing(state, &latest)
                },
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

    fn sentence(&self, text: &str) -> Text {
        text.into()
    }

    fn cut<'a, T>(&self, items: &'a [T]) -> Cut<'a, T> {
        Cut::new(items, ITEMS_SHOWN)
    }
}

/// Brings the plan up to where an apply has come. Returns `None` once that has ended, though its job
/// may still be reporting.
fn replay(plan: &mut Plan, running: RunningApply, events: &[ApplyEvent]) -> Option<Live> {
    if let Some(end) = running.record.end {
        end.members.into_iter().for_each(|member| plan.put(member));
        return None;
    }
    let cleared = running.record.authorization.members().iter();
    let mut live = Live::new(cleared.map(|it| it.member().name.clone()));
    live.clear_earlier_results(plan);
    for ApplyEvent { event, .. } in events {
        live.record(event);
        if let ProgressEvent::Finished(member) = event {
            plan.put((**member).clone());
        }
    }
    Some(live)
}

/// What the comment says around the plan, unless the pull request has moved on since.
fn standing(state: PullState, latest: &LatestPlan) -> Standing {
    let is_behind = state.seen.is_some_and(|seen| seen.open && seen.head != latest.commit);
    let notice = match state.standing {
        Some(standing) if state.closed || !(state.outdated || is_behind) => return standing,
        _ if state.closed && state.issue.is_some() => "The issue is closed.",
        _ if state.closed => "The pull request is closed or merged.",
        _ if is_behind => "This plan is of an earlier commit. The newest has no plan yet.",
        _ if state.outdated => {
            "This plan may be out of date: another is being made, or the last job did not finish."
        }
        _ => return Standing::default(),
    };
    Standing { notices: vec![notice.to_owned()], ..Standing::default() }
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
