//! Where notifications go, and one attempt at sending one. An address is a secret, as Slack's is
//! all that it takes to post there, so no error or log line has one.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use strum::VariantArray;
use url::Url;

use super::signature::SigningKey;
use super::slack;
use crate::model::notification::{Notification, NotificationKind};
use crate::network::{NetworkSettings, Redirects, explain};

const TIMEOUT: Duration = Duration::from_secs(15);
const AGENT: &str = concat!("stackgate/", env!("CARGO_PKG_VERSION"));
const SECRET: &str = "notify_webhook_secret";

/// The receivers that the server's or the workflow's settings name.
#[derive(Default)]
pub struct Receivers(pub(super) Vec<Receiver>);

/// Slack, or the webhook.
pub(super) struct Receiver {
    /// What the database and the log call it.
    pub name: &'static str,
    url: Url,
    kinds: BTreeSet<NotificationKind>,
    /// `None` for Slack.
    key: Option<SigningKey>,
    client: Client,
}

/// Why a receiver did not take a notification.
#[derive(Debug, thiserror::Error)]
pub(super) enum SendError {
    /// With the pause that it asks for.
    #[error("it answered 429 Too Many Requests")]
    Throttled(Option<Duration>),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("it did not answer: {0}")]
    Silence(String),
}

impl Receivers {
    /// Reads the settings. `setting` gives a key's value, and `label` says what its user calls it.
    pub fn read(
        setting: impl Fn(&str) -> Result<Option<SecretString>>,
        label: impl Fn(&str) -> String,
    ) -> Result<Self> {
        let secret = setting(SECRET)?;
        let mut receivers = Vec::new();
        for (name, is_signed) in [("slack", false), ("webhook", true)] {
            let (url_key, events_key) =
                (format!("notify_{name}_url"), format!("notify_{name}_events"));
            let kinds = kinds(setting(&events_key)?).with_context(|| label(&events_key))?;
            let Some(url) = setting(&url_key)? else { continue };
            let url = address(&url).with_context(|| label(&url_key))?;
            let key = match &secret {
                _ if !is_signed => None,
                Some(it) => {
                    Some(SigningKey::parse(it.expose_secret()).with_context(|| label(SECRET))?)
                }
                None => bail!("{} is set, so set {} to sign with", label(&url_key), label(SECRET)),
            };
            let client = NetworkSettings::from_env().client(Redirects::Never)?;
            let client = client.timeout(TIMEOUT).user_agent(AGENT).build()?;
            receivers.push(Receiver { name, url, kinds, key, client });
        }
        Ok(Self(receivers))
    }

    /// Names the receivers that want this kind of notification.
    pub fn wanting(&self, kind: NotificationKind) -> Vec<&'static str> {
        self.0.iter().filter(|it| it.kinds.contains(&kind)).map(|it| it.name).collect()
    }
}

fn address(text: &SecretString) -> Result<Url> {
    let url = Url::parse(text.expose_secret()).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("it is not a URL that starts with `https://`")
}

/// Reads kinds between commas or spaces. No list means all.
fn kinds(list: Option<SecretString>) -> Result<BTreeSet<NotificationKind>> {
    let Some(list) = list else { return Ok(NotificationKind::VARIANTS.iter().copied().collect()) };
    let words = list.expose_secret().split(|c: char| c == ',' || c.is_whitespace());
    let kinds: Option<BTreeSet<_>> =
        words.filter(|it| !it.is_empty()).map(|it| it.parse().ok()).collect();
    // The word is not quoted, in case an address was put here by mistake.
    let kinds = kinds.unwrap_or_default();
    ensure!(!kinds.is_empty(), "list only these: {}", NotificationKind::VARIANTS.iter().join(", "));
    Ok(kinds)
}

impl Receiver {
    /// Sends a notification once. The answer's body is never read.
    pub async fn send(&self, notification: &Notification) -> Result<(), SendError> {
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let request = match &self.key {
            None => request.body(slack::message(notification).to_string()),
            Some(key) => {
                let (id, time) = (&notification.id, Timestamp::now().as_second());
                let body = serde_json::json!(notification).to_string();
                let request = request.header("webhook-id", id).header("webhook-timestamp", time);
                request.header("webhook-signature", key.sign(id, time, &body)).body(body)
            }
        };
        let answer = request.send().await.map_err(|error| {
            // A certificate's error names the host.
            let host = self.url.host_str().unwrap_or_default();
            SendError::Silence(explain(&error.without_url()).replace(host, "HOST"))
        })?;
        match answer.status() {
            status if status.is_success() => Ok(()),
            StatusCode::TOO_MANY_REQUESTS => {
                let asked = answer.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok());
                Err(SendError::Throttled(asked.and_then(|it| retry_after(it, Timestamp::now()))))
            }
            status => Err(SendError::Status(status)),
        }
    }
}

/// Reads `Retry-After`, which is seconds or a date.
fn retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    value.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let date = jiff::fmt::rfc2822::parse(value.trim()).ok()?;
        date.timestamp().duration_since(now).try_into().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(settings: &str) -> Result<Receivers> {
        let setting = |key: &str| {
            let mut pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
            Ok(pairs.find(|(name, _)| key == format!("notify_{name}")).map(|it| it.1.into()))
        };
        Receivers::read(setting, str::to_owned)
    }

    #[test]
    fn a_wrong_setting_is_named_and_never_quoted() {
        for (settings, said) in [
            ("slack_url=hooks.test/hunter2", "notify_slack_url: it is not a URL"),
            ("slack_url=file:///hunter2", "notify_slack_url: it is not a URL"),
            ("slack_events=failed,hunter2", "notify_slack_events: list only these: applied, "),
            ("slack_events=,", "list only these"),
            ("webhook_url=https://a.test/hunter2", "so set notify_webhook_secret"),
            ("webhook_url=https://a.test webhook_secret=hunter2", "shorter than 16 bytes"),
            ("webhook_url=https://a.test webhook_secret=whsec_hunter2!", "not followed by base64"),
        ] {
            let error = format!("{:#}", read(settings).err().expect(settings));
            assert!(error.contains(said) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_pause_is_asked_for_in_seconds_or_by_a_date() {
        let pause = |value| retry_after(value, Timestamp::UNIX_EPOCH).map(|it| it.as_secs());
        let values = ["30", "Thu, 01 Jan 1970 00:01:00 GMT", "-1", "soon"];
        assert_eq!(values.map(pause), [Some(30), Some(60), None, None]);
    }
}
