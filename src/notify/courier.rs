//! Taking stored notifications to their receivers, in order, until each has been accepted.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::time::sleep;
use tracing::{info, warn};

use super::Receivers;
use super::receivers::{Receiver, SendError};
use crate::store::{Outgoing, Store};

/// How long a notification stays with a sender that has died. A live one renews it.
const LEASE: Duration = Duration::from_secs(3);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

/// The sender of one database's notifications. Each replica may run one.
pub struct Courier<'a> {
    pub store: &'a Store,
    pub receivers: &'a Receivers,
    /// The pause between two looks at the database.
    pub poll: Duration,
    /// The pause after a first failure, which doubles with each further one.
    pub retry_delay: Duration,
}

impl Courier<'_> {
    /// Sends what is stored, for as long as it is polled. No receiver waits for another.
    pub async fn run(&self) -> Infallible {
        join_all(Vec::from_iter(self.receivers.0.iter().map(|it| self.serve(it)))).await;
        std::future::pending().await
    }

    async fn serve(&self, receiver: &Receiver) {
        loop {
            match self.send_next(receiver).await {
                Ok(true) => {}
                Ok(false) => sleep(self.poll).await,
                Err(error) => {
                    warn!("Could not read or store a notification: {error:#}");
                    sleep(self.retry_delay.max(self.poll)).await;
                }
            }
        }
    }

    /// Makes one attempt. Returns whether a notification was accepted.
    async fn send_next(&self, to: &Receiver) -> Result<bool> {
        let Some(mut next) = self.store.take_notification(to.name, LEASE).await? else {
            return Ok(false);
        };
        let sent = {
            let mut sending = std::pin::pin!(to.send(&next.notification));
            loop {
                match tokio::time::timeout(LEASE / 3, &mut sending).await {
                    Ok(sent) => break sent,
                    Err(_) => self.store.postpone_notification(&next, LEASE).await?,
                }
            }
        };
        let (id, receiver) = (next.notification.id.clone(), to.name);
        match sent {
            Ok(()) => {
                self.store.finish_notification(&next).await?;
                info!(notification = id, receiver, "Sent notification {id} to `{receiver}`");
                Ok(true)
            }
            Err(error) => {
                let pause = self.pause_after(&error, &mut next);
                self.store.postpone_notification(&next, pause).await?;
                warn!(
                    notification = id,
                    receiver, "Notification {id} goes to `{receiver}` again in {pause:?}: {error}"
                );
                Ok(false)
            }
        }
    }

    /// Counts a failure, unless the receiver has only asked for a pause.
    fn pause_after(&self, error: &SendError, failed: &mut Outgoing) -> Duration {
        if let SendError::Throttled(Some(asked)) = error {
            return (*asked).min(LONGEST_RETRY_AFTER).max(self.retry_delay.min(LEASE));
        }
        let factor = 2_u32.saturating_pow(failed.failures);
        failed.failures += 1;
        self.retry_delay.saturating_mul(factor).min(LONGEST_BACKOFF)
    }
}
