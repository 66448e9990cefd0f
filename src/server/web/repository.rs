//! A repository's page: what is deployed where, its open plans, and its audit log.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use askama::Template;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;

use super::Web;
use super::audit::AuditPage;
use super::page::{self, Frame, Params};
use super::readers::Visit;
use super::sign_in::Visitor;
use super::stacks::{self, Source, StackRow};
use super::trouble::{Served, Trouble};
use crate::model::PullNumber;
use crate::render;
use crate::store::{ClaimKind, PullKey, Store};

/// Each takes reading a whole plan. Older pull requests are listed without a summary.
const SUMMARIES: usize = 20;

#[derive(Template)]
#[template(path = "web/repository.html")]
struct RepositoryPage {
    frame: Frame,
    repository: String,
    /// By environment, account and region.
    places: Vec<(String, Vec<StackRow>)>,
    checks_drift: bool,
    /// The holders of locks whose applies are running.
    applying: BTreeSet<PullNumber>,
    pulls: Vec<(PullNumber, String)>,
    audit: AuditPage,
}

pub async fn show(
    State(web): State<Arc<Web>>,
    Visitor(user): Visitor,
    Path((owner, name)): Path<(String, String)>,
    params: Params,
) -> Served {
    let repo = web.readable(&user, (&owner, &name), Visit::Opened).await?;
    let store = &web.service.store;
    let (records, claims, planned) = tokio::try_join!(
        store.stack_records(repo.id),
        store.claims_of(repo.id),
        store.planned_stacks(repo.id),
    )?;
    let locks = claims.iter().filter(|claim| claim.kind == ClaimKind::Lock);
    let mut applying = BTreeSet::new();
    for holder in BTreeSet::from_iter(locks.map(|lock| lock.holder.key())) {
        applying.extend(store.is_applying(holder).await?.then_some(holder.number));
    }
    Ok(page::html(&RepositoryPage {
        frame: web.frame(Some(&user)),
        places: stacks::by_place(records, &claims, planned),
        checks_drift: web.service.settings.drift_interval.is_some(),
        applying,
        pulls: pulls(store, repo.id).await?,
        audit: AuditPage::load(store, repo.id, params.text("before").parse().ok()).await?,
        repository: repo.full_name,
    }))
}

/// Tells an open page whether it may still be shown.
pub async fn live(
    State(web): State<Arc<Web>>,
    Path((owner, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Served {
    let user = web.user(&headers).ok_or(Trouble::SignedOut)?;
    web.readable(&user, (&owner, &name), Visit::Polled).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

async fn pulls(store: &Store, repository: i64) -> Result<Vec<(PullNumber, String)>> {
    let mut pulls = Vec::new();
    for number in store.planned_pulls(repository).await? {
        let (key, mut summary) = (PullKey { repository, number }, String::new());
        if pulls.len() < SUMMARIES
            && let Some(latest) = store.latest_plan(key).await?
        {
            let applied = match store.is_applying(key).await? {
                true => "Applying".to_owned(),
                false => render::apply_status(&latest.plan),
            };
            summary = format!("{} · {applied}", render::plan_status(&latest.plan));
        }
        pulls.push((number, summary));
    }
    Ok(pulls)
}
