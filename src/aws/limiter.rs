//! An adaptive rate limiter. CloudFormation publishes no rates, so the rate is learnt from throttling.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const WINDOW: Duration = Duration::from_secs(1);
/// Requests a second.
const SLOWEST: f64 = 2.0;
/// After throttling, the share of the accepted rate to go on with.
const BACK_OFF: f64 = 0.9;
/// Requests a second that are gained each second without throttling.
const GROWTH: f64 = 0.3;
/// After this long without throttling, there is no limit again.
const FORGET: Duration = Duration::from_secs(60);

/// The rate limiter for CloudFormation in one account and region.
#[derive(Default)]
pub struct Limiter {
    /// Held while waiting, so that requests leave in order and at the latest rate.
    queue: tokio::sync::Mutex<()>,
    state: Mutex<RateState>,
}

#[derive(Default)]
struct RateState {
    sent: VecDeque<Instant>,
    refused: VecDeque<Instant>,
    /// The rate that was set at the last throttling, and when.
    limit: Option<(f64, Instant)>,
}

impl Limiter {
    pub async fn acquire(&self) {
        let _place_in_queue = self.queue.lock().await;
        let next = self.state().next_slot(Instant::now());
        if let Some(next) = next {
            sleep_until(next).await;
        }
        record(&mut self.state().sent, Instant::now());
    }

    pub fn throttled(&self) {
        self.state().throttled(Instant::now());
    }

    fn state(&self) -> MutexGuard<'_, RateState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RateState {
    fn next_slot(&self, now: Instant) -> Option<Instant> {
        let (rate, since) = self.limit.filter(|(_, since)| now - *since < FORGET)?;
        let rate = rate + GROWTH * (now - since).as_secs_f64();
        Some(*self.sent.back()? + Duration::from_secs_f64(1.0 / rate))
    }

    fn throttled(&mut self, now: Instant) {
        record(&mut self.refused, now);
        let accepted = self.sent.len().saturating_sub(self.refused.len());
        self.limit = Some(((accepted as f64 * BACK_OFF).max(SLOWEST), now));
    }
}

fn record(times: &mut VecDeque<Instant>, now: Instant) {
    while times.front().is_some_and(|time| now - *time > WINDOW) {
        times.pop_front();
    }
    times.push_back(now);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_follows_what_was_accepted_and_is_forgotten() {
        let (mut state, start) = (RateState::default(), Instant::now());
        (0..16).for_each(|_| record(&mut state.sent, start));
        assert_eq!(state.next_slot(start), None, "no limit until AWS throttles");

        (0..6).for_each(|_| state.throttled(start));
        let gap = |now| state.next_slot(now).map(|slot| (slot - start).as_millis());
        assert_eq!(gap(start), Some(111), "nine a second, where ten were accepted");
        assert_eq!(gap(start + Duration::from_secs(10)), Some(83));
        assert_eq!(gap(start + FORGET), None);
    }
}
