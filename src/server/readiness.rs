//! Whether an event could be stored now.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;
use tracing::warn;

use super::in_time;
use crate::store::Store;

/// When the last trial began, and whether it succeeded.
#[derive(Default)]
pub struct Readiness(Arc<Mutex<Option<(Instant, bool)>>>);

impl Readiness {
    /// Tries the writes that a webhook needs. Anyone may ask, so those who ask at once share a trial.
    pub async fn can_store(&self, store: &Store) -> bool {
        let (asked, store) = (Instant::now(), store.clone());
        let mut last = self.0.clone().lock_owned().await;
        if let Some((_, succeeded)) = last.filter(|(began, _)| *began >= asked) {
            return succeeded;
        }
        // A task of its own, so that a caller who gives up starts no second trial beside it.
        let trial = tokio::spawn(async move {
            let (began, stored) = (Instant::now(), in_time(store.rehearse_enqueue()).await);
            if let Err(error) = &stored {
                warn!("Not ready, since an event could not be stored: {error:#}");
            }
            *last = Some((began, stored.is_ok()));
            stored.is_ok()
        });
        trial.await.unwrap_or(false)
    }
}
