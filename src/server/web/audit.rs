//! A repository's audit log: a page of it at a time, or all of it as a file.

use std::sync::{Arc, LazyLock};

use anyhow::Result;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use futures::TryStreamExt;
use jiff::Timestamp;
use regex::Regex;
use tracing::error;

use super::Web;
use super::page::Time;
use super::readers::Visit;
use super::sign_in::Visitor;
use super::trouble::Served;
use crate::model::PullNumber;
use crate::render::Text;
use crate::render::report::Tone;
use crate::store::{AuditLine, AuditedRepository, NOT_COUNTED, Store};

const LINES: usize = 100;

/// The words by which an action stands out, the gravest first.
const TONES: [(&str, Tone); 9] = [
    ("emergency", Tone::Bad),
    ("failed", Tone::Bad),
    ("altered", Tone::Bad),
    ("overr", Tone::Warn),
    ("destructive", Tone::Warn),
    ("recover", Tone::Warn),
    ("skipping", Tone::Warn),
    ("paused", Tone::Warn),
    ("applied", Tone::Good),
];

/// One page of the audit log, the newest line first.
pub struct AuditPage {
    pub rows: Vec<AuditRow>,
    /// Where the next page starts.
    pub older: Option<i64>,
}

/// One line, as it is shown.
pub struct AuditRow {
    pub time: Time,
    pub number: PullNumber,
    pub tone: Tone,
    pub actor: Text,
    pub action: Text,
    pub member: Text,
    pub detail: Text,
    pub digest: String,
    /// Why an approval did not count. Empty for any other line.
    pub not_counted: Text,
}

impl AuditPage {
    pub async fn load(store: &Store, repository: i64, before: Option<i64>) -> Result<Self> {
        let before = before.unwrap_or(i64::MAX);
        let mut lines = store.audit_log(repository, before, LINES as i64 + 1).await?;
        // Lines can share a sequence number, so the next page starts with all of that number's.
        let older = lines.get(LINES).map(|line| line.sequence + 1);
        lines.truncate(LINES);
        // The approval's own row says it.
        lines.retain(|line| line.entry.action != NOT_COUNTED);
        Ok(Self { rows: lines.into_iter().map(AuditRow::new).collect(), older })
    }
}

impl AuditRow {
    fn new(AuditLine { at, pull, entry, not_counted, .. }: AuditLine) -> Self {
        let tone = TONES.iter().find(|(word, _)| entry.action.contains(word));
        Self {
            time: Time::from_millis(at),
            number: pull,
            tone: tone.filter(|_| not_counted.is_none()).map_or(Tone::Quiet, |(_, tone)| *tone),
            actor: if entry.actor.is_empty() { "someone" } else { &entry.actor }.into(),
            action: entry.action.into(),
            member: entry.member.into(),
            detail: entry.detail.into(),
            digest: entry.digest,
            not_counted: not_counted.unwrap_or_default().into(),
        }
    }

    pub fn short_digest(&self) -> String {
        shortened(self.digest.trim_start_matches("sha256:"))
    }

    pub fn short_detail(&self) -> Text {
        shortened(self.detail.plain()).into()
    }
}

/// Cuts each commit id and digest in a text to its first twelve digits.
fn shortened(text: &str) -> String {
    static HASH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b([0-9a-f]{12})[0-9a-f]{20,}\b").expect("it is valid"));
    HASH.replace_all(text, "$1").into_owned()
}

/// Sends the whole log as JSON lines. A failure on the way breaks the download off, so that a part
/// cannot pass for the whole.
pub async fn export(
    State(web): State<Arc<Web>>,
    Visitor(user): Visitor,
    Path((owner, name)): Path<(String, String)>,
) -> Served {
    let repo = web.readable(&user, (&owner, &name), Visit::Opened).await?;
    let repository = AuditedRepository { id: repo.id, name: Some(repo.full_name) };
    let lines = web.service.store.clone().export_audit(repository, Timestamp::UNIX_EPOCH);
    let lines = lines.inspect_err(|error| error!("Could not export the audit log: {error:#}"));
    let headers = [
        (header::CONTENT_TYPE, "application/jsonl; charset=utf-8".to_owned()),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename=\"{owner}-{name}-audit.jsonl\""),
        ),
    ];
    Ok((headers, Body::from_stream(lines)).into_response())
}
