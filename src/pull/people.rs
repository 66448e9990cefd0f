//! The access and the teams of the people who have approved, as they are now.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::try_join_all;

use super::PullRequest;
use crate::gate::{ApprovalKind, Person};
use crate::github::{Client, TeamAccess};
use crate::model::Login;

const FORBIDDEN: &str = "cannot be read, since the App lacks the permission `members: read`";
const UNKNOWN: &str = "does not exist, or is in an organization where the App cannot see it";

/// What GitHub says of some people, and the teams that could not be read, each with why.
type Answers = (BTreeMap<Login, Person>, BTreeMap<String, &'static str>);

/// Asks after everyone who has approved.
pub async fn approvers(pull: &PullRequest<'_>, teams: BTreeSet<String>) -> Result<Answers> {
    let events = pull.stored.approvals().iter();
    let approved = events.filter(|it| matches!(it.stance, ApprovalKind::Approve { .. }));
    let logins = approved.map(|event| event.login.clone()).collect();
    ask_after(pull, logins, teams).await
}

/// Asks after these people. One of `teams` that cannot be read counts as empty, so that the people
/// who are named beside it still count.
pub async fn ask_after(
    pull: &PullRequest<'_>,
    logins: BTreeSet<Login>,
    mut teams: BTreeSet<String>,
) -> Result<Answers> {
    let client = &pull.cx.client;
    if !pull.cx.host.reads_teams() {
        teams.clear();
    }
    let asked: Vec<_> =
        teams.iter().map(|it| parts(it)).map(|(org, team)| client.team_access(org, team)).collect();
    let access: BTreeMap<_, _> = teams.iter().cloned().zip(try_join_all(asked).await?).collect();
    teams.retain(|team| access.get(team) != Some(&TeamAccess::Forbidden));

    let people: Vec<_> = logins.iter().map(|it| person(client, it, &teams)).collect();
    let people = try_join_all(people).await?;

    let unread = access.into_iter().filter_map(|(team, access)| match access {
        TeamAccess::Forbidden => Some((team, FORBIDDEN)),
        TeamAccess::Unknown if people.iter().all(|it| !it.teams.contains(&team)) => {
            Some((team, UNKNOWN))
        }
        TeamAccess::Unknown | TeamAccess::Readable => None,
    });
    let unread = unread.collect();
    Ok((logins.into_iter().zip(people).collect(), unread))
}

async fn person(client: &Client, login: &Login, teams: &BTreeSet<String>) -> Result<Person> {
    if !client.permission(login).await?.can_write() {
        return Ok(Person::default());
    }
    let asked: Vec<_> = (teams.iter().map(|name| parts(name)))
        .map(|(organization, team)| client.is_team_member(organization, team, login))
        .collect();
    let answers = teams.iter().zip(try_join_all(asked).await?);
    let teams = answers.filter(|(_, is_member)| *is_member).map(|(team, _)| team.clone());
    Ok(Person { writes: true, teams: teams.collect() })
}

/// Splits `@organization/team`.
fn parts(team: &str) -> (&str, &str) {
    team.trim_start_matches('@').split_once('/').unwrap_or_default()
}
