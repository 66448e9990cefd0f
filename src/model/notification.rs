//! What is told to Slack and to a webhook. This is both the stored form and the webhook's JSON.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CommitSha, Digest, Login, MemberName, MemberPlan, PullNumber, StackKey};

/// What a notification is about.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum NotificationKind {
    Applied,
    Failed,
    Paused,
    Emergency,
    Drift,
    Recovered,
}

/// One thing that has happened. Its texts are sentences, which may hold anyone's words.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notification {
    /// The same however often it is sent.
    pub id: String,
    #[serde(rename = "type")]
    pub kind: NotificationKind,
    pub timestamp: Timestamp,
    /// As `owner/name`.
    pub repository: String,
    /// Of the pull request or issue.
    pub number: Option<PullNumber>,
    /// Where on GitHub to read more.
    pub url: String,
    pub actor: Option<Login>,
    pub commit: Option<CommitSha>,
    pub summary: String,
    /// Of an emergency, as it was typed.
    pub reason: Option<String>,
    pub members: Vec<NotifiedMember>,
}

/// One member's part in a notification.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotifiedMember {
    pub name: MemberName,
    pub environment: String,
    pub stack: StackKey,
    pub digest: Option<Digest>,
    pub status: String,
    pub summary: String,
}

impl NotifiedMember {
    pub fn new(member: &MemberPlan, status: &str, summary: String) -> Self {
        Self {
            name: member.name.clone(),
            environment: member.environment.clone(),
            stack: member.stack.clone(),
            digest: member.digest(),
            status: status.to_owned(),
            summary,
        }
    }
}
