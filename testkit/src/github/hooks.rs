//! Webhooks: made from each change, signed, sent in order, and listed for redelivery.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::sync::watch;

use super::Hub;
use super::auth::ACTIONS_LOGIN;
use super::shapes::joined;
use super::state::{State, now};

/// How long GitHub waits for an answer.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Event {
    /// `X-GitHub-Event`, or `GITHUB_EVENT_NAME` in a workflow.
    pub name: String,
    /// `X-GitHub-Delivery`, which a redelivery keeps.
    pub guid: String,
    pub payload: Value,
}

/// One attempt to send an event.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: u64,
    pub event: Event,
    pub redelivery: bool,
    /// Zero where no answer came.
    pub status: u16,
    pub at: Timestamp,
}

/// What happens to new events on their way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Webhooks {
    #[default]
    Delivered,
    /// They never arrive, and are listed as failed.
    Lost,
    /// Each arrives twice.
    Repeated,
    /// They wait until they are released.
    Held,
}

#[derive(Default)]
pub(super) struct Hooks {
    pub url: Option<String>,
    pub mode: Webhooks,
    pub events: Vec<Event>,
    /// How many of `events` a test has taken.
    pub taken: usize,
    pub held: Vec<Event>,
    pub deliveries: Vec<Delivery>,
    /// Each event, and whether it is a redelivery.
    queue: VecDeque<(Event, bool)>,
    /// The events that are queued or on their way.
    pub unsent: watch::Sender<usize>,
}

impl Hooks {
    pub fn send(&mut self, event: Event, redelivery: bool) {
        self.queue.push_back((event, redelivery));
        self.unsent.send_modify(|unsent| *unsent += 1);
    }

    fn record(&mut self, event: Event, redelivery: bool, status: u16) {
        let id = self.deliveries.len() as u64 + 1;
        self.deliveries.push(Delivery { id, event, redelivery, status, at: now() });
    }
}

impl State {
    /// Announces something that `sender` did in `repo`.
    pub fn emit(&mut self, name: &str, repo: &str, sender: &str, fields: Value) {
        self.replicate();
        // What a workflow's own token does starts no workflow.
        if sender == ACTIONS_LOGIN {
            return;
        }
        let envelope = json!({
            "repository": self.repo_json(self.repo(repo)),
            "sender": self.user_json(sender),
            "installation": {"id": self.installation_of(repo), "node_id": "N_installation"},
        });
        let event =
            Event { name: name.to_owned(), guid: guid(), payload: joined(envelope, fields) };
        let subscribed =
            name.starts_with("check_") || self.app.events.iter().any(|wanted| wanted == name);
        let hooks = &mut self.hooks;
        hooks.events.push(event.clone());
        if hooks.url.is_none() || !subscribed {
            return;
        }
        match hooks.mode {
            Webhooks::Delivered => hooks.send(event, false),
            Webhooks::Lost => hooks.record(event, false, 0),
            Webhooks::Held => hooks.held.push(event),
            Webhooks::Repeated => {
                hooks.send(event.clone(), false);
                hooks.send(event, true);
            }
        }
    }

    pub fn emit_issue(&mut self, repo: &str, number: u64, sender: &str, fields: Value) {
        let issue = json!({"issue": self.issue_json(self.repo(repo), number)});
        self.emit("issues", repo, sender, joined(issue, fields));
    }

    pub fn emit_pull(&mut self, repo: &str, number: u64, sender: &str, fields: Value) {
        self.repo_mut(repo).pull_mut(number).updated_at = now();
        let pull =
            json!({"number": number, "pull_request": self.pull_json(self.repo(repo), number)});
        self.emit("pull_request", repo, sender, joined(pull, fields));
    }
}

fn guid() -> String {
    let digits = hex::encode(rand::random::<[u8; 16]>());
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
}

/// The value of `X-Hub-Signature-256` for a body.
pub fn signature(secret: &str, body: &[u8]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
    mac.update(body);
    format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
}

/// Sends queued events one at a time. Like GitHub, it never tries one again by itself.
pub(super) async fn deliver(hub: Arc<Hub>) {
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .pool_max_idle_per_host(0)
        .timeout(PATIENCE);
    let client = client.build().expect("building an HTTP client");
    let mut unsent = hub.state().hooks.unsent.subscribe();
    while unsent.wait_for(|unsent| *unsent > 0).await.is_ok() {
        let (event, redelivery, url, secret) = {
            let mut state = hub.state();
            let (event, redelivery) =
                state.hooks.queue.pop_front().expect("an unsent event is queued");
            (
                event,
                redelivery,
                state.hooks.url.clone().unwrap_or_default(),
                state.app.webhook_secret.clone(),
            )
        };
        let body = event.payload.to_string();
        let answer = client
            .post(url)
            .header("content-type", "application/json")
            .header("x-github-event", &event.name)
            .header("x-github-delivery", &event.guid)
            .header("x-hub-signature-256", signature(&secret, body.as_bytes()))
            .body(body)
            .send()
            .await;
        let mut state = hub.state();
        state.hooks.record(event, redelivery, answer.map_or(0, |answer| answer.status().as_u16()));
        state.hooks.unsent.send_modify(|unsent| *unsent -= 1);
    }
}
