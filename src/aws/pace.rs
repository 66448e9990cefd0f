//! When to poll. Change sets in one account take about as long as each other, so one is polled
//! closely and the others wait for about as long as it took.

use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::AwsError;

/// How often a change set is looked at while its time is not expected to be up.
const OCCASIONALLY: Duration = Duration::from_secs(10);

/// Few change sets are ready sooner, so until then not even the first is polled closely.
const SELDOM_SOONER: Duration = Duration::from_secs(4);

/// The pause between two polls. Little ends within seconds, and many stacks run at once, so after a
/// first few polls it is at least half a second.
pub fn poll_interval(elapsed: Duration) -> Duration {
    close_interval(elapsed).max(elapsed.min(Duration::from_millis(500)))
}

/// The clock of a loop that polls until a time limit.
pub struct Polling {
    started: Instant,
    limit: Duration,
}

impl Polling {
    pub fn for_up_to(limit: Duration) -> Self {
        Self { started: Instant::now(), limit }
    }

    /// Waits until the next poll is due. Returns `false`, at once, if the time is up.
    pub async fn pause(&self) -> bool {
        let elapsed = self.started.elapsed();
        if elapsed < self.limit {
            sleep(poll_interval(elapsed)).await;
        }
        elapsed < self.limit
    }
}

/// A twentieth of the time so far, so that an end is seen at most 5% late.
fn close_interval(elapsed: Duration) -> Duration {
    (elapsed / 20).clamp(Duration::from_millis(200), Duration::from_secs(5))
}

/// The schedule by which the change sets of one account and region are polled.
#[derive(Default)]
pub struct Pace {
    expected: watch::Sender<Option<Duration>>,
    /// Held by the one that polls closely.
    leader: Mutex<()>,
}

impl Pace {
    /// Polls until `ready` gives something, or `limit` has passed.
    pub async fn wait<T, F: Future<Output = Result<Option<T>, AwsError>>>(
        &self,
        limit: Duration,
        ready: impl Fn() -> F,
    ) -> Result<Option<T>, AwsError> {
        let started = Instant::now();
        let leader = tokio::select! {
            biased;
            leader = self.leader.lock() => Some(leader),
            () = self.until_expected(started) => None,
        };
        // The leader looks early, so that the expected time can also fall.
        let early = self.expected.borrow().unwrap_or_default().mul_f64(0.8).min(OCCASIONALLY);
        let leader = leader.filter(|_| early.is_zero() || started.elapsed() < early);
        if leader.is_some() {
            sleep_until(started + early).await;
        }
        while started.elapsed() < limit {
            let asked = started.elapsed();
            if let Some(value) = ready().await? {
                if leader.is_some() {
                    self.expected.send_replace(Some(asked));
                }
                return Ok(Some(value));
            }
            let is_close = leader.is_some() && (!early.is_zero() || asked >= SELDOM_SOONER);
            let interval = if is_close { close_interval } else { poll_interval };
            sleep(interval(started.elapsed())).await;
        }
        Ok(None)
    }

    async fn until_expected(&self, started: Instant) {
        let mut expected = self.expected.subscribe();
        loop {
            let due = expected.borrow_and_update().unwrap_or(OCCASIONALLY).min(OCCASIONALLY);
            tokio::select! {
                () = sleep_until(started + due) => return,
                _ = expected.changed() => {}
            }
        }
    }
}
