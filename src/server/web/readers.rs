//! Whether a person can read a repository, asked of GitHub for each page.

use std::collections::HashMap;
use std::sync::Arc;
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
pub struct Readers(Mutex<HashMap<(i64, String), Period>>);

struct Period {
    since: Instant,
    /// Held while GitHub is asked, so that requests at the same time are counted too.
    verdict: Arc<Mutex<Option<Verdict>>>,
}

struct Verdict {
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
        let access = &self.service.settings.access;
        let full_name = format!("{owner}/{name}").to_lowercase();
        if !is_name(owner) || !is_name(name) || !access.allows(&full_name) {
            return Err(Trouble::NotFound);
        }
        let slot = self.readers.verdict((user.id, full_name)).await;
        let mut slot = slot.lock().await;
        let verdict = match &mut *slot {
            Some(verdict) => verdict,
            empty => {
                let client = self.service.app.client_by_name(owner, name).await?;
                // A renamed repository answers to its old name too.
                let client = client.filter(|client| access.allows(&client.repo().full_name));
                empty.insert(Verdict { questions: 0, client, allowed: false })
            }
        };
        let client = verdict.client.as_ref().ok_or(Trouble::NotFound)?;
        let allowance = match visit {
            Visit::Opened => QUESTIONS,
            Visit::Polled => 1,
        };
        if verdict.questions < allowance {
            verdict.allowed = client.can_read(user).await?;
            verdict.questions += 1;
        }
        if verdict.allowed { Ok(client.repo().clone()) } else { Err(Trouble::NotFound) }
    }
}

impl Readers {
    async fn verdict(&self, key: (i64, String)) -> Arc<Mutex<Option<Verdict>>> {
        let mut periods = self.0.lock().await;
        periods.retain(|_, period| period.since.elapsed() < PERIOD);
        let fresh = || Period { since: Instant::now(), verdict: Arc::default() };
        periods.entry(key).or_insert_with(fresh).verdict.clone()
    }
}

pub fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=100).contains(&text.len()) && text.bytes().all(is_allowed) && !matches!(text, "." | "..")
}
