//! What the App asks GitHub for, and where it asks.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use url::Url;

/// A permission that the App asks for.
pub struct AppPermission {
    pub name: &'static str,
    pub write: bool,
    /// What stops working without it.
    pub purpose: &'static str,
    /// Whether planning and applying need it.
    pub essential: bool,
    /// What needs `write`, where planning and applying do with `read`.
    pub writes_for: Option<&'static str>,
}

pub const PERMISSIONS: [AppPermission; 9] = [
    essential("metadata", false, "checking who has write access"),
    essential("contents", false, "fetching commits"),
    essential("pull_requests", true, "the plan's comment"),
    essential("statuses", true, "the two statuses"),
    AppPermission {
        writes_for: Some("the drift issue, and commands on issues"),
        ..essential("issues", true, "commands, and the drift issue")
    },
    optional("checks", true, "annotations on a template's lines"),
    optional("actions", false, "planning what a workflow has built"),
    optional("members", false, "teams as approvers"),
    optional("merge_queues", false, "merge queues"),
];

/// The events that the App subscribes to, each with whether it is essential. GitHub adds `check_run`
/// to any App that writes checks.
pub const EVENTS: [(&str, bool); 6] = [
    ("issue_comment", true),
    ("issues", false),
    ("pull_request", true),
    ("pull_request_review", true),
    ("merge_group", false),
    ("workflow_run", false),
];

/// Nothing needs it yet, so `doctor` does not miss it. Subscribing later takes a visit to the settings.
const SPARE_EVENT: &str = "push";

const fn essential(name: &'static str, write: bool, purpose: &'static str) -> AppPermission {
    AppPermission { name, write, purpose, essential: true, writes_for: None }
}

const fn optional(name: &'static str, write: bool, purpose: &'static str) -> AppPermission {
    AppPermission { name, write, purpose, essential: false, writes_for: None }
}

impl AppPermission {
    pub fn level(&self) -> &'static str {
        if self.write { "write" } else { "read" }
    }

    /// Says whether planning or applying fails with only what is `granted`, and what does.
    pub fn lack(&self, granted: &BTreeMap<String, String>) -> (bool, &'static str) {
        match self.writes_for.filter(|_| granted.contains_key(self.name)) {
            Some(purpose) => (false, purpose),
            None => (self.essential, self.purpose),
        }
    }

    pub fn is_in(&self, granted: &BTreeMap<String, String>) -> bool {
        granted.get(self.name).is_some_and(|level| !self.write || level != "read")
    }
}

/// Builds the App's manifest. `public_url` is where the server will be, and `back` is where GitHub
/// sends the browser. Anyone can install a `public` App, and sign in through it.
pub fn manifest(name: &str, public_url: &Url, back: &str, public: bool) -> Value {
    let permissions: BTreeMap<_, _> = PERMISSIONS.iter().map(|it| (it.name, it.level())).collect();
    json!({
        "name": name,
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "url": public_url,
        "hook_attributes": {"url": webhook_url(public_url), "active": true},
        "callback_urls": [under(public_url, "/auth/callback")],
        "redirect_url": back,
        "public": public,
        "default_permissions": permissions,
        "default_events": Vec::from_iter(EVENTS.iter().map(|(event, _)| *event).chain([SPARE_EVENT])),
    })
}

pub fn webhook_url(public_url: &Url) -> String {
    under(public_url, "/webhook")
}

/// Unlike `Url::join`, it keeps a path that the base has.
fn under(base: &Url, path: &str) -> String {
    format!("{}{path}", base.as_str().trim_end_matches('/'))
}

/// github.com, a GHE.com subdomain, or an Enterprise Server.
pub struct GitHubSite {
    pub web_url: String,
    pub api_url: String,
}

impl GitHubSite {
    pub fn at(url: &Url) -> Self {
        let web_url = url.origin().ascii_serialization();
        let api_url = match url.host_str().unwrap_or_default() {
            host if host == "github.com" || host.ends_with(".ghe.com") => {
                format!("https://api.{host}")
            }
            _ => format!("{web_url}/api/v3"),
        };
        Self { web_url, api_url }
    }

    pub fn new_app_page(&self, organization: Option<&str>) -> String {
        let owner = organization.map(|name| format!("/organizations/{name}")).unwrap_or_default();
        format!("{}{owner}/settings/apps/new", self.web_url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_github_has_its_api() {
        for (web, api) in [
            ("https://github.com", "https://api.github.com"),
            ("https://GitHub.com/acme", "https://api.github.com"),
            ("https://acme.ghe.com/", "https://api.acme.ghe.com"),
            ("https://git.example.com:8443/api/v3", "https://git.example.com:8443/api/v3"),
        ] {
            assert_eq!(GitHubSite::at(&web.parse().unwrap()).api_url, api, "{web}");
        }
    }

    #[test]
    fn a_server_under_a_path_keeps_it() {
        for url in ["https://example.com/gate", "https://example.com/gate/"] {
            assert_eq!(webhook_url(&url.parse().unwrap()), "https://example.com/gate/webhook");
        }
    }
}
