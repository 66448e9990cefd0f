//! The App as GitHub has it: key, permissions, events, installations and webhook.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::Diagnosis;
use crate::github::{App, Delivery};
use crate::server::Settings;
use crate::setup::manifest::{EVENTS, PERMISSIONS, webhook_url};

/// The App, or one installation of it, with what it may do and hear.
#[derive(Deserialize)]
struct AppRights {
    html_url: String,
    /// Only an installation can be suspended.
    suspended_at: Option<String>,
    permissions: BTreeMap<String, String>,
    events: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Hook {
    url: String,
}

pub async fn examine(settings: &Settings) -> Vec<Diagnosis> {
    let fix = "Check `github_app_id`, `github_api_url` and this machine's clock. If the key is \
               lost, generate another in the App's settings.";
    let (app, registered) = match sign_in(settings).await {
        Ok(found) => found,
        Err(error) => return vec![Diagnosis::failure("App key", error, fix)],
    };
    let page = &registered.html_url;
    let mut findings = vec![Diagnosis::fine("App key", format!("signs for {page}"))];
    findings.extend(grant(&registered));

    let fix = format!("Install it, or accept its request, at {page}/installations/new");
    findings.push(Diagnosis::of("App installations", installations(&app, &registered).await, &fix));
    let fix = "Set the webhook's URL in the App's settings to `public_url` with `/webhook` added.";
    findings.push(match hook(&app, settings).await {
        Ok(url) => Diagnosis::fine("App webhook", url),
        Err(error) => Diagnosis::warning("App webhook", error, fix),
    });
    findings.push(last_delivery(&app).await);
    findings
}

async fn sign_in(settings: &Settings) -> Result<(App, AppRights)> {
    let github = &settings.github;
    let app = App::new(&github.options, github.app_id, &github.private_key)?;
    let registered = app.api.get("/app").await?;
    Ok((app, registered))
}

fn grant(grant: &AppRights) -> Vec<Diagnosis> {
    let fix = "Add it under \"Permissions & events\" in the App's settings.";
    let permissions = PERMISSIONS.iter().filter(|it| !it.is_in(&grant.permissions)).map(|it| {
        let (essential, purpose) = it.lack(&grant.permissions);
        let detail = format!("`{}: {}` is missing; it is for {purpose}", it.name, it.level());
        Diagnosis::trouble(essential, "App permissions", detail, fix)
    });
    let events = EVENTS.iter().filter(|(event, _)| !grant.events.contains(*event));
    let events = events.map(|(event, essential)| {
        Diagnosis::trouble(*essential, "App events", format!("`{event}` is missing"), fix)
    });
    let missing: Vec<_> = permissions.chain(events).collect();
    if missing.is_empty() {
        return vec![Diagnosis::fine("App permissions", "it has every permission and event")];
    }
    missing
}

async fn installations(app: &App, registered: &AppRights) -> Result<String> {
    let installations: Vec<AppRights> = app.api.list("/app/installations").await?;
    ensure!(!installations.is_empty(), "it is installed nowhere");
    for AppRights { html_url, suspended_at, permissions, .. } in &installations {
        ensure!(suspended_at.is_none(), "{html_url} is suspended");
        // A personal account has no members to grant.
        let asked = PERMISSIONS.iter().filter(|it| it.name != "members");
        let mut asked = asked.filter(|it| it.is_in(&registered.permissions));
        if let Some(permission) = asked.find(|it| !it.is_in(permissions)) {
            bail!("{html_url} has not accepted the permission `{}`", permission.name);
        }
    }
    Ok(installations.len().to_string())
}

async fn hook(app: &App, settings: &Settings) -> Result<String> {
    let Hook { url } = app.api.get("/app/hook/config").await?;
    if let Some(expected) = settings.public_url.as_ref().map(webhook_url) {
        ensure!(url == expected, "it goes to {url}, not to {expected}");
    }
    Ok(url)
}

async fn last_delivery(app: &App) -> Diagnosis {
    let subject = "App deliveries";
    let last = match app.api.get::<Vec<Delivery>>("/app/hook/deliveries?per_page=1").await {
        Ok(deliveries) => deliveries.into_iter().next(),
        Err(error) => return Diagnosis::failure(subject, error, "Turn the App's webhook on."),
    };
    let Some(Delivery { event, delivered_at, status_code, .. }) = last else {
        return Diagnosis::warning(subject, "none yet", "Open a pull request, and run this again.");
    };
    let answer = if status_code == 0 { "no answer".to_owned() } else { status_code.to_string() };
    let detail = format!("the last one (`{event}`, {delivered_at}) got {answer}");
    let fix = match status_code {
        200..300 => return Diagnosis::fine(subject, detail),
        401 => "Set the server's webhook secret to the App's,",
        _ => "Start the server where GitHub can reach the webhook's URL,",
    };
    let fix = format!("{fix} then redeliver it under \"Advanced\" in the App's settings.");
    Diagnosis::failure(subject, detail, &fix)
}
