//! The App: installations, tokens and webhook deliveries.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::github::auth::{APP_LOGIN, Grant, Permissions};
use crate::github::call::{Answer, Call, OrNotFound, Reply};
use crate::github::hooks::Delivery;
use crate::github::shapes::{filled, id_of, joined};
use crate::github::state::{RepoState, State, is_bot, now};

pub fn get(state: &mut State, _: &Call) -> Answer {
    Ok(Reply::ok(state.app_json()))
}

pub fn hook_config(state: &mut State, _: &Call) -> Answer {
    let url = state.hooks.url.as_ref().or(state.app.hook_url.as_ref()).or_not_found()?;
    Ok(Reply::ok(
        json!({"url": url, "content_type": "json", "secret": "********", "insecure_ssl": "0"}),
    ))
}

pub fn installations(state: &mut State, call: &Call) -> Answer {
    Ok(call.page(state, (1..=state.owners.len() as u64).map(|id| state.installation_json(id))))
}

pub fn repo_installation(state: &mut State, call: &Call) -> Answer {
    Ok(Reply::ok(state.installation_json(state.installation_of(&call.repo))))
}

pub fn token(state: &mut State, call: &Call) -> Answer {
    let installation = call.number("installation_id")?;
    let installed: Vec<_> = state
        .repos
        .values()
        .filter(|repo| state.installation_of(&repo.name) == installation)
        .collect();
    installed.first().or_not_found()?;
    let asked: Vec<&Value> = ["repositories", "repository_ids"]
        .iter()
        .filter_map(|list| call.body[list].as_array())
        .flatten()
        .collect();
    let names = |repo: &RepoState, wanted: &Value| {
        *wanted == repo.id || wanted.as_str() == repo.name.split('/').nth(1)
    };
    if !asked.iter().all(|wanted| installed.iter().any(|repo| names(repo, wanted))) {
        return Err(Reply::invalid("There is at least one repository that is not accessible."));
    }
    let granted = installed
        .iter()
        .filter(|repo| asked.is_empty() || asked.iter().any(|wanted| names(repo, wanted)));
    let mut grant = Grant {
        login: APP_LOGIN.to_owned(),
        repos: granted.map(|repo| repo.name.clone()).collect(),
        permissions: state.app.permissions.clone(),
        expires_at: now() + SignedDuration::from_hours(1),
    };
    if let Ok(narrowed) = serde_json::from_value::<Permissions>(call.body["permissions"].clone()) {
        if !narrowed.iter().all(|(name, level)| grant.allows(name, level == "write")) {
            return Err(Reply::invalid("The permissions requested are not granted."));
        }
        grant.permissions = narrowed;
    }
    let terms = json!({"expires_at": grant.expires_at, "permissions": grant.permissions});
    Ok(Reply::created(joined(terms, json!({"token": state.issue_token("ghs_", grant)}))))
}

pub fn repositories(state: &mut State, call: &Call) -> Answer {
    Ok(repo_list(state, call, |_| true))
}

pub fn user_repositories(state: &mut State, call: &Call) -> Answer {
    let installation = call.number("installation_id")?;
    Ok(repo_list(state, call, |name| state.installation_of(name) == installation))
}

fn visible(call: &Call) -> impl Iterator<Item = &String> {
    call.grant.iter().flat_map(|grant| &grant.repos)
}

fn repo_list(state: &State, call: &Call, keep: impl Fn(&str) -> bool) -> Reply {
    let repos: Vec<_> = visible(call)
        .filter(|name| keep(name))
        .map(|name| state.repo_json(state.repo(name)))
        .collect();
    let total = repos.len();
    call.page(state, repos).counted("repositories", total)
}

pub fn user_installations(state: &mut State, call: &Call) -> Answer {
    let ids: BTreeSet<_> = visible(call).map(|name| state.installation_of(name)).collect();
    Ok(call
        .page(state, ids.iter().map(|id| state.installation_json(*id)))
        .counted("installations", ids.len()))
}

pub fn user(state: &mut State, call: &Call) -> Answer {
    if is_bot(call.login()) {
        return Err(Reply::error(403, "Resource not accessible by integration"));
    }
    Ok(Reply::ok(profile(state, call.login())))
}

/// Of all accounts, only the App's can be looked up.
pub fn user_by_login(state: &mut State, call: &Call) -> Answer {
    let is_app = call.param("username").eq_ignore_ascii_case(&state.app.login);
    is_app.then(|| Reply::ok(profile(state, APP_LOGIN))).or_not_found()
}

pub fn user_by_id(state: &mut State, call: &Call) -> Answer {
    let is_app = call.number("account_id")? == id_of(APP_LOGIN);
    is_app.then(|| Reply::ok(profile(state, APP_LOGIN))).or_not_found()
}

fn profile(state: &State, login: &str) -> Value {
    let user = filled(
        state.user_json(login),
        "bio blog company email hireable location name",
        &Value::Null,
    );
    let user = filled(user, "followers following public_gists public_repos", &json!(0));
    filled(user, "created_at updated_at", &json!(now()))
}

fn delivery_json(delivery: &Delivery) -> Value {
    let payload = &delivery.event.payload;
    let status = match delivery.status {
        0 => "failed to connect to host".to_owned(),
        200..300 => "OK".to_owned(),
        code => format!("Invalid HTTP Response: {code}"),
    };
    json!({
        "id": delivery.id, "guid": delivery.event.guid, "delivered_at": delivery.at,
        "redelivery": delivery.redelivery, "duration": 0.01,
        "status": status, "status_code": delivery.status,
        "event": delivery.event.name, "action": payload["action"],
        "installation_id": payload["installation"]["id"],
        "repository_id": payload["repository"]["id"],
    })
}

fn named_delivery<'a>(state: &'a State, call: &Call) -> Result<&'a Delivery, Reply> {
    let id = call.number("delivery_id")?;
    state.hooks.deliveries.iter().find(|delivery| delivery.id == id).or_not_found()
}

pub fn deliveries(state: &mut State, call: &Call) -> Answer {
    let newest_first = state.hooks.deliveries.iter().rev().map(delivery_json);
    Ok(call.page_by("cursor", state, newest_first.collect()))
}

pub fn delivery(state: &mut State, call: &Call) -> Answer {
    let delivery = named_delivery(state, call)?;
    let exchange = json!({
        "request": {"headers": {}, "payload": delivery.event.payload},
        "response": {"headers": {}, "payload": ""},
    });
    Ok(Reply::ok(joined(delivery_json(delivery), exchange)))
}

pub fn redeliver(state: &mut State, call: &Call) -> Answer {
    let event = named_delivery(state, call)?.event.clone();
    state.hooks.send(event, true);
    Ok(Reply::new(202, json!({})))
}
