//! A repository's open plans, its stacks with their locks, and its audit log.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::Web;
use super::page::{self, Frame, Time, Trouble};
use super::readers::{Visit, is_name};
use super::sign_in::Visitor;
use crate::model::PullNumber;
use crate::render::{self, Text};
use crate::store::{AuditLine, ClaimKind, PullKey, Store};

const AUDIT_LINES: usize = 100;
/// Each takes reading a whole plan. Older pull requests are listed without a summary.
const SUMMARIES: usize = 20;

#[derive(Template)]
#[template(path = "web/repository.html")]
struct RepositoryPage {
    frame: Frame,
    repository: String,
    pulls: Vec<(PullNumber, String)>,
    /// By `account/region/name`.
    stacks: BTreeMap<String, Stack>,
    audit: Vec<AuditLine>,
    /// Where the next page of the audit log starts.
    older: Option<i64>,
}

/// Each claim is a pull request, and since when.
#[derive(Default)]
struct Stack {
    lock: Option<(PullNumber, Time)>,
    diverged: Option<(PullNumber, Time)>,
    applied: Option<(PullNumber, Time)>,
    planned: Vec<PullNumber>,
}

/// The query that asks for an older page of a list.
#[derive(Deserialize)]
pub struct Paging {
    before: Option<i64>,
}

pub async fn show(
    State(web): State<Arc<Web>>,
    Visitor(user): Visitor,
    Path((owner, name)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> Response {
    let page = async {
        let repo = web.readable(&user, (&owner, &name), Visit::Opened).await?;
        let store = &web.service.store;
        let before = paging.before.unwrap_or(i64::MAX);
        let mut audit = store.audit_log(repo.id, before, AUDIT_LINES as i64 + 1).await?;
        // Lines can share a sequence number, so the next page starts with all of that number's.
        let older = audit.get(AUDIT_LINES).map(|line| line.sequence + 1);
        audit.truncate(AUDIT_LINES);
        Ok(page::html(&RepositoryPage {
            frame: web.frame(Some(&user)),
            pulls: pulls(store, repo.id).await?,
            stacks: stacks(store, repo.id).await?,
            repository: repo.full_name,
            audit,
            older,
        }))
    };
    web.or_trouble(Some(&user), page.await)
}

async fn pulls(store: &Store, repository: i64) -> Result<Vec<(PullNumber, String)>> {
    let mut pulls = Vec::new();
    for number in store.planned_pulls(repository).await? {
        let mut summary = String::new();
        if pulls.len() < SUMMARIES
            && let Some(latest) = store.latest_plan(PullKey { repository, number }).await?
        {
            let plan = &latest.plan;
            summary = format!("{} · {}", render::plan_status(plan), render::apply_status(plan));
        }
        pulls.push((number, summary));
    }
    Ok(pulls)
}

async fn stacks(store: &Store, repository: i64) -> Result<BTreeMap<String, Stack>> {
    let mut stacks = BTreeMap::<_, Stack>::new();
    for claim in store.claims_of(repository).await? {
        let stack = stacks.entry(claim.stack.to_string()).or_default();
        let slot = match claim.kind {
            ClaimKind::Lock => &mut stack.lock,
            ClaimKind::Diverged => &mut stack.diverged,
            ClaimKind::Applied => &mut stack.applied,
        };
        *slot = Some((claim.holder.pull, Time::from_millis(claim.since)));
    }
    for (stack, pull) in store.planned_stacks(repository).await? {
        stacks.entry(stack).or_default().planned.push(pull);
    }
    Ok(stacks)
}

impl RepositoryPage {
    /// The place, and the name.
    fn split<'a>(&self, stack: &'a str) -> (&'a str, &'a str) {
        stack.rsplit_once('/').unwrap_or(("", stack))
    }

    fn short(&self, digest: &str) -> String {
        digest.trim_start_matches("sha256:").chars().take(12).collect()
    }
}

/// The query that asks for a repository by name.
#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    name: String,
}

pub async fn find(
    State(web): State<Arc<Web>>,
    Visitor(user): Visitor,
    Query(Search { name }): Query<Search>,
) -> Response {
    let name = name.trim();
    let name = name.strip_prefix(&web.oauth.web_url).unwrap_or(name).trim_matches('/');
    let found = name.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name));
    let page = found.map(|_| Redirect::to(&format!("{}/repos/{name}", web.root)).into_response());
    web.or_trouble(Some(&user), page.ok_or(Trouble::NotFound))
}
