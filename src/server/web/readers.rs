//! Whether a person can read a repository, asked of GitHub for each page.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::Web;
use super::page::Trouble;
use crate::github::{Client, Repo, User};

/// The questions come out of the rate limit that plans and applies need. So one person causes a
/// few in each period for each repository, and gets the last answer for the rest of it.
const QUESTIONS: u32 = 5;
const PERIOD: Duration = Duration::from_mins(1);

/// By user id and repository name.
#[derive(Default)]
pub struct Readers(Mutex<HashMap<(i64, String), Verdict>>);

#[derive(Clone)]
struct Verdict {
    since: Instant,
    questions: u32,
    /// `None` where the App has no such repository.
    client: Option<Client>,
    allowed: bool,
}

/// Whether a person opened the page, or the page is keeping itself up to date.
#[derive(Clone, Copy)]
pub enum Visit {
    Opened,
    Polled,
}

impl Web {
    /// A repository that is missing and one that is hidden look the same.
    pub(super) async fn readable(
        &self,
        user: &User,
        (owner, name): (&str, &str),
        visit: Visit,
    ) -> Result<Repo, Trouble> {
        let full_name = format!("{owner}/{name}").to_lowercase();
        if !is_name(owner) || !is_name(name) || !self.service.settings.access.allows(&full_name) {
            return Err(Trouble::NotFound);
        }
        let key = (user.id, full_name);
        let last = {
            let mut verdicts = self.readers.0.lock().await;
            verdicts.retain(|_, verdict| verdict.since.elapsed() < PERIOD);
            verdicts.get(&key).cloned()
        };
        let verdict = match last {
            Some(last) if last.questions >= QUESTIONS || matches!(visit, Visit::Polled) => last,
            last => {
                let verdict = self.ask(user, (owner, name), last).await?;
                self.readers.0.lock().await.insert(key, verdict.clone());
                verdict
            }
        };
        let client = verdict.client.filter(|_| verdict.allowed).ok_or(Trouble::NotFound)?;
        Ok(client.repo().clone())
    }

    async fn ask(
        &self,
        user: &User,
        (owner, name): (&str, &str),
        last: Option<Verdict>,
    ) -> anyhow::Result<Verdict> {
        let mut verdict = match last {
            Some(last) => last,
            None => {
                let client = self.service.app.client_by_name(owner, name).await?;
                // A renamed repository answers to its old name too.
                let access = &self.service.settings.access;
                let client = client.filter(|client| access.allows(&client.repo().full_name));
                Verdict { since: Instant::now(), questions: 0, client, allowed: false }
            }
        };
        verdict.questions += 1;
        if let Some(client) = &verdict.client {
            verdict.allowed = client.can_read(user).await?;
        }
        Ok(verdict)
    }
}

pub fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=100).contains(&text.len()) && text.bytes().all(is_allowed) && !matches!(text, "." | "..")
}
