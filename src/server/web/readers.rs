//! Whether a person can read a repository, asked of GitHub for each page.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::Web;
use super::place::is_name;
use super::trouble::Trouble;
use crate::github::{Client, Repo, User};

/// The checks come out of the rate limit that plans and applies need. So one person causes a
/// few in each period for each repository, and gets the last answer for the rest of it.
const CHECKS: u32 = 5;
const PERIOD: Duration = Duration::from_mins(1);

/// GitHub's recent answers on who may read which repository, by user id and repository name.
#[derive(Default)]
pub struct ReadAccessCache(Mutex<HashMap<(i64, String), (Instant, CachedAccess)>>);

/// One period's answer. It is held while GitHub is asked, so that requests at the same time are
/// counted too.
type CachedAccess = Arc<Mutex<Option<ReadAccess>>>;

struct ReadAccess {
    checks: u32,
    /// `None` where the App has no such repository.
    client: Option<Client>,
    allowed: bool,
}

/// Whether a person opened the page, or the page is keeping itself up to date.
#[derive(Clone, Copy, PartialEq)]
pub enum Visit {
    Opened,
    Polled,
}

impl Web {
    /// Finds a repository that the user may read. One that is missing and one that is hidden look the
    /// same.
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
        let slot = self.readers.access((user.id, full_name)).await;
        let mut slot = slot.lock().await;
        let access = match &mut *slot {
            Some(access) => access,
            empty => {
                let client = self.service.app.client_by_name(&format!("{owner}/{name}")).await?;
                // A renamed repository answers to its old name too.
                let client = client.filter(|client| access.allows(&client.repo().full_name));
                empty.insert(ReadAccess { checks: 0, client, allowed: false })
            }
        };
        let client = access.client.as_ref().ok_or(Trouble::NotFound)?;
        let allowance = if visit == Visit::Opened { CHECKS } else { 1 };
        if access.checks < allowance {
            access.allowed = client.can_read(user).await?;
            access.checks += 1;
        }
        if access.allowed { Ok(client.repo().clone()) } else { Err(Trouble::NotFound) }
    }
}

impl ReadAccessCache {
    async fn access(&self, key: (i64, String)) -> CachedAccess {
        let mut periods = self.0.lock().await;
        periods.retain(|_, (since, _)| since.elapsed() < PERIOD);
        let (_, slot) =
            periods.entry(key).or_insert_with(|| (Instant::now(), CachedAccess::default()));
        slot.clone()
    }
}
