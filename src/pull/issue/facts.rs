//! The gate's facts that an issue has in place of a pull request's author and pushes.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::config::Config;
use crate::gate::{IssueFacts, MemberIdentity, Push};
use crate::github::Comment;
use crate::model::{Login, MemberName, MemberPlan};
use crate::pull::comments::alteration::looks_unedited;
use crate::pull::pushes::UNNAMED;
use crate::pull::trust::comment_of;
use crate::pull::{Command, PullRequest, automation};

/// Each costs a request, and in a public repository anyone can comment.
const MAX_PLANNERS_ASKED: usize = 20;

/// Gathers who asked for the latest plan, who pushed its changes, and which approvals are used up.
pub async fn gather(pull: &PullRequest<'_>, rules: &Config) -> Result<(IssueFacts, Vec<Push>)> {
    let record = pull.stored.state().issue.clone().unwrap_or_default();
    let found = pull.stored.latest().and_then(|it| it.issue.clone()).unwrap_or_default();
    let members = pull.stored.members();

    // The Action's record can be rewritten by any writer. The stack's own events cannot.
    let spent = |member: &MemberPlan| {
        let operated_at = found.operated_at.get(&member.name);
        let spent = pull.stored.approvals().iter().filter(|event| {
            comment_of(&event.id).is_some_and(|id| record.is_spent(&member.stack, id))
                || operated_at.is_some_and(|at| event.at < *at)
        });
        (member.name.clone(), spent.map(|event| event.id.clone()).collect())
    };
    let spent = members.iter().map(spent).collect();
    let push = |(login, names): (Login, BTreeSet<MemberName>)| {
        let touched = members.iter().filter(|it| names.contains(&it.name)).map(MemberIdentity::of);
        Push { login, touched: Some(touched.collect()) }
    };
    let mut pushes = Vec::from_iter(found.pushers.into_iter().map(push));
    let mut planners = record.planners;
    if !pull.cx.host.keeps_plans() {
        match last_planner(pull, rules).await? {
            Some(login) => drop(planners.insert(login, None)),
            None => pushes.push(Push { login: UNNAMED.into(), touched: None }),
        }
    }
    Ok((IssueFacts { planners, spent }, pushes))
}

/// Finds in the comments who last said a `/plan` that could be obeyed.
async fn last_planner(pull: &PullRequest<'_>, rules: &Config) -> Result<Option<Login>> {
    let is_plan = |comment: &&Comment| {
        matches!(Command::parse(&comment.body), Some(Ok(Command::Plan(_))))
            && looks_unedited(comment)
    };
    let mut asked = BTreeSet::new();
    let users = pull.comments.listed.iter().rev().filter(is_plan).flat_map(|it| &it.user);
    let logins = users.map(|user| user.actor()).filter(|login| asked.insert(login.clone()));
    for login in Vec::from_iter(logins.take(MAX_PLANNERS_ASKED)) {
        let is_obeyed = match login.is_bot() {
            true => automation::is_listed(rules, &login),
            false => pull.cx.client.permission(&login).await?.can_write(),
        };
        if is_obeyed {
            return Ok(Some(login));
        }
    }
    Ok(None)
}
