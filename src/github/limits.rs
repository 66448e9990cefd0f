//! GitHub's rate limits, which it counts for each installation.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

/// What GitHub asks for when it names no time.
const DEFAULT_PAUSE: Duration = Duration::from_secs(60);

/// GitHub's longest window is an hour.
const MAX_PAUSE: Duration = Duration::from_secs(3600);

/// Spaces out one caller's writes, to stay within GitHub's limits.
pub struct WriteLimiter {
    write_interval: Duration,
    burst: u32,
    paused_until: Mutex<Instant>,
    /// When the writes so far would have ended, had each waited its interval.
    writes_end: Mutex<Instant>,
}

impl WriteLimiter {
    pub fn new(write_interval: Duration, burst: u32) -> Self {
        let now = Instant::now();
        Self { write_interval, burst, paused_until: now.into(), writes_end: now.into() }
    }

    pub async fn wait_to_read(&self) {
        while *lock(&self.paused_until) > Instant::now() {
            let until = *lock(&self.paused_until);
            sleep_until(until).await;
        }
    }

    pub async fn wait_to_write(&self) {
        self.wait_to_read().await;
        let wait = self.reserve_write(Instant::now());
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
            self.wait_to_read().await;
        }
    }

    pub fn pause(&self, pause: Duration) {
        let mut until = lock(&self.paused_until);
        *until = (Instant::now() + pause).max(*until);
    }

    fn reserve_write(&self, now: Instant) -> Duration {
        let mut end = lock(&self.writes_end);
        *end = now.max(*end) + self.write_interval;
        end.saturating_duration_since(now + self.write_interval * self.burst)
    }
}

fn lock(time: &Mutex<Instant>) -> MutexGuard<'_, Instant> {
    time.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How long a reply asks us to keep quiet. A success can ask too, when it used the last request.
pub fn pause_for(
    status: StatusCode,
    headers: &HeaderMap,
    body: &str,
    now: Timestamp,
) -> Option<Duration> {
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let refused = matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS);
    let seconds = match (number("retry-after"), number("x-ratelimit-remaining")) {
        (Some(seconds), _) if refused => Some(seconds),
        (_, Some(0)) => number("x-ratelimit-reset").map(|at| at.saturating_sub(now.as_second())),
        _ if status == StatusCode::TOO_MANY_REQUESTS => None,
        _ if refused && body.contains("rate limit") => None,
        _ => return None,
    };
    let pause = seconds.map_or(DEFAULT_PAUSE, |it| Duration::from_secs(it.max(1).unsigned_abs()));
    Some(pause.min(MAX_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_say_how_long_to_wait() {
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1090")];
        let past = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "900")];
        for (case, status, headers, body, seconds) in [
            ("room left", 200, &[("x-ratelimit-remaining", "7")][..], "", None),
            ("the last request", 200, &spent, "", Some(90)),
            ("spent", 403, &spent, "", Some(90)),
            ("our clock is ahead", 403, &past, "", Some(1)),
            ("told to wait", 403, &[("retry-after", "5")], "", Some(5)),
            ("told to wait for ever", 429, &[("retry-after", "99999999999")], "", Some(3600)),
            ("no time named", 429, &[], "", Some(60)),
            ("secondary", 403, &[], "You have exceeded a secondary rate limit", Some(60)),
            ("forbidden", 403, &[], "Resource not accessible by integration", None),
            ("a comment about limits", 200, &[], "rate limit", None),
        ] {
            let headers =
                headers.iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap())).collect();
            let now = Timestamp::from_second(1000).unwrap();
            let pause = pause_for(StatusCode::from_u16(status).unwrap(), &headers, body, now);
            assert_eq!(pause, seconds.map(Duration::from_secs), "{case}");
        }
    }

    #[test]
    fn a_minute_has_at_most_eighty_writes_and_the_first_do_not_wait() {
        let limiter = WriteLimiter::new(
            Duration::from_secs(1),
            crate::github::Options::default().write_burst,
        );
        let now = Instant::now();
        let waits: Vec<_> = (0..200).map(|_| limiter.reserve_write(now).as_secs()).collect();
        assert_eq!(waits.iter().filter(|wait| **wait == 0).count(), 20);
        assert_eq!(waits.iter().filter(|wait| **wait <= 60).count(), 80);
        assert!(limiter.reserve_write(now + Duration::from_secs(200)).is_zero());
    }
}
