//! The service as its operator sees it: the webhook, the workers, upkeep and replicas.

mod budget;
mod edges;
mod operation;
mod replicas;
mod upkeep;
mod webhook;
mod workers;

use serde_json::Value;
use testkit::github::{Event, Files, Pull, signature};
use testkit::world::{Builder, Service, World, until};

/// Components `c0`, `c1` and so on, none of them deployed.
fn components(count: usize) -> Files {
    let entries = (0..count).map(|n| format!("  c{n}: {{template: c{n}.yaml}}\n"));
    let config = format!("version: 1\ncomponents:\n{}", entries.collect::<String>());
    let start = Files::from([("stackgate.yml", config)]);
    (0..count).fold(start, |files, n| files.and(change(n, "first")))
}

fn change(component: usize, name: &str) -> Files {
    let topic = format!("{{Type: AWS::SNS::Topic, Properties: {{DisplayName: {name}}}}}");
    Files::from([(format!("c{component}.yaml"), format!("Resources:\n  Topic: {topic}\n"))])
}

fn world(count: usize) -> Builder {
    crate::world(components(count))
}

/// The state of a status on the head commit; empty where there is none yet.
fn state(pull: &Pull, context: &str) -> String {
    pull.repo().status(&pull.head(), context).map(|status| status.state).unwrap_or_default()
}

async fn succeeds(pull: &Pull, context: &str) {
    let what = format!("{context} succeeds on #{}", pull.number());
    until(&what, async || state(pull, context) == "success").await;
}

/// The log's lines with this text in a field.
fn logged(service: &Service, field: &str, text: &str) -> Vec<Value> {
    let log = service.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line[field].as_str().is_some_and(|it| it.contains(text))).collect()
}

fn last_event(w: &World, name: &str) -> Event {
    w.github.events().into_iter().rfind(|event| event.name == name).expect("no such event")
}

/// A webhook that a test sends by hand.
#[derive(Clone)]
struct Hook {
    event: String,
    delivery: String,
    body: Vec<u8>,
    secret: Option<String>,
}

impl Hook {
    fn of(w: &World, event: &Event) -> Self {
        Self {
            event: event.name.clone(),
            delivery: event.guid.clone(),
            body: event.payload.to_string().into_bytes(),
            secret: Some(w.github.webhook_secret()),
        }
    }

    /// The status and the text of the answer.
    async fn send(self, service: &Service) -> String {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let mut request = client.post(format!("{}/webhook", service.url()));
        if let Some(secret) = &self.secret {
            request = request.header("x-hub-signature-256", signature(secret, &self.body));
        }
        let request =
            request.header("x-github-event", self.event).header("x-github-delivery", self.delivery);
        let response = request.body(self.body).send().await.unwrap();
        format!("{} {}", response.status().as_u16(), response.text().await.unwrap().trim())
    }
}
