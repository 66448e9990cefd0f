//! Commands on an issue, which plan and apply the default branch.
//!
//! An issue goes through a pull request's handlers, as one from the default branch into itself that
//! changes no file. So only what `/plan` names is selected. This folder has what differs.

pub mod facts;
mod pushers;

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::commits::Commits;
use super::handlers::DRIFT_MARKER;
use super::{JobContext, PullRequest, Trigger, names};
use crate::config::FILE;
use crate::engine::{Checkout, Run};
use crate::github::{EventKind, IssueAction, Pull, Repository};
use crate::model::{MemberName, Plan};
use crate::store::{IssueFindings, JobKind, PullKey};

/// Tells how to begin.
pub const HOW_TO_PLAN: &str =
    "Say `/plan NAME…`, with stacks, components or environments, or `/plan all`.";

/// Whether the job is about an issue. One that no event made goes by what is stored.
pub async fn is_subject(cx: &JobContext, key: PullKey) -> Result<bool> {
    match &cx.job.kind {
        JobKind::GitHub(event) => Ok(event.is_on_issue()),
        _ => Ok(cx.pull_store(key).state().await?.issue.is_some()),
    }
}

/// Does all that an issue's event needs where stackgate has no business there, and says whether that
/// is so. The App hears of every issue in every repository that it is installed on.
pub async fn dismiss(cx: &JobContext, key: PullKey) -> Result<bool> {
    let JobKind::GitHub(event) = &cx.job.kind else { return Ok(false) };
    if !event.is_on_issue() || !cx.is_of_app() {
        return Ok(false);
    }
    let store = cx.pull_store(key);
    let mut state = store.state().await?;
    match event {
        EventKind::Issue { .. } if state.issue.is_none() => Ok(true),
        EventKind::Issue { action: IssueAction::Gone, .. } => {
            state.closed = true;
            store.save(&state, None).await.map(|()| true)
        }
        _ if state.issue.is_some() => Ok(false),
        _ => match cx.client.branch_tip(&cx.client.repository().await?.default_branch).await? {
            Some(tip) => Ok(!cx.client.may_have(&tip, FILE).await?),
            None => Ok(true),
        },
    }
}

/// Reads an issue as a pull request. Its head is the default branch's, unless the job only shows
/// the latest plan again.
pub async fn read(
    cx: &JobContext,
    key: PullKey,
    trigger: &Trigger,
    repository: &Repository,
) -> Result<Pull> {
    let (issue, branch) = (cx.client.issue(key.number).await?, &repository.default_branch);
    let mut planned = None;
    if matches!(trigger, Trigger::Refresh | Trigger::CommentChanged(_)) {
        planned = cx.store.latest_plan(key).await?.filter(|it| it.base_branch == *branch);
    }
    let head = match planned {
        Some(latest) => Some(latest.commit),
        None => cx.client.branch_tip(branch).await?,
    };
    let head = head.with_context(|| format!("the branch `{branch}` does not exist"))?;
    let pull = issue.into_pull(cx.client.repo(), branch, head);
    pull.with_context(|| format!("#{} is a pull request, and no issue", key.number))
}

/// Whether it is an issue on which all that was asked for is done. Only a `/plan` begins again, so
/// that every change has someone who asked for it.
pub fn is_idle(pull: &PullRequest) -> bool {
    pull.stored.state().issue.as_ref().is_some_and(|record| record.unsettled.is_empty())
}

/// Says so where an issue has planned none of the members that an `/apply` names. Unlike on a pull
/// request, that does not mean that they have no changes.
pub fn none_planned(pull: &PullRequest, chosen: &BTreeSet<MemberName>) -> Option<String> {
    let members = pull.stored.members().iter().map(|member| &member.name);
    let mut planned = pull.stored.state().selected.iter().chain(members);
    let is_chosen =
        |name: &MemberName| chosen.iter().any(|it| it.is_within(name) || name.is_within(it));
    let is_unplanned = pull.is_issue() && !planned.any(is_chosen);
    is_unplanned.then(|| format!("this issue has no plan of {}. {HOW_TO_PLAN}", names(chosen)))
}

/// Whether plans are shown there without their values, as the drift report is in a public
/// repository: what differs from the files may have been typed in by hand.
pub fn is_masked(pull: &PullRequest) -> bool {
    let is_report = |body: &String| body.starts_with(DRIFT_MARKER);
    !pull.repository.private && pull.issue_body.as_ref().is_some_and(is_report)
}

/// The members that a `/plan` may have on an issue, with a sentence on any that are left out. The
/// error is why there are none.
pub fn plannable(
    pull: &PullRequest,
    commits: &Commits,
    named: Option<BTreeSet<MemberName>>,
) -> Result<(BTreeSet<MemberName>, Option<String>), String> {
    let (subject, default) = (commits.subject(), &pull.base.name);
    if let Some(problem) = subject.problems.first() {
        return Err(format!("the config on `{default}` is broken. {problem}"));
    }
    let Some(named) = named else {
        return match pull.stored.state().selected.is_empty() {
            true => Err(format!("an issue changes no files, so it needs names. {HOW_TO_PLAN}")),
            false => Ok(Default::default()),
        };
    };
    let own_branch = |name: &MemberName| {
        let members = &subject.config.members;
        let member = members.get(name).or(members.get(&name.whole()))?;
        let home = subject.config.environments.get(&member.environment)?;
        home.branch.as_ref().filter(|branch| *branch != default)
    };
    let (elsewhere, here): (BTreeSet<_>, BTreeSet<_>) =
        named.into_iter().partition(|name| own_branch(name).is_some());
    let branches = BTreeSet::from_iter(elsewhere.iter().filter_map(own_branch));
    let why = format!(
        "an issue applies `{default}`, and only a pull request into the `branch` {} can apply {}.",
        names(branches),
        names(&elsewhere)
    );
    match here.is_empty() {
        true => Err(why),
        false => Ok((here, (!elsewhere.is_empty()).then(|| format!("Some are left out: {why}")))),
    }
}

/// Finds out who is behind the changes in an issue's plan. Returns `None` for a pull request.
pub async fn examine(
    pull: &PullRequest<'_>,
    commits: &Commits,
    (tree, run): (&Checkout, &Run),
    plan: &Plan,
) -> Result<Option<IssueFindings>> {
    if !pull.is_issue() || pull.cx.cancel.is_cancelled() {
        return Ok(None);
    }
    let pasts = pull.cx.engine.pasts(tree, plan, run).await?;
    let times =
        pasts.iter().filter_map(|(it, past)| Some((it.clone(), past.operated_at?.as_second())));
    Ok(Some(IssueFindings {
        operated_at: times.collect(),
        pushers: pushers::find(pull, commits, plan, &pasts).await?,
        is_masked: is_masked(pull),
    }))
}
