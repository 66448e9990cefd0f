//! When to look at a running execution.
//!
//! A look costs a call, and a late one delays the stack's dependents. The only hint at an end is how
//! long the apply's other executions took. A wrong hint costs a few seconds at most, and never slows
//! the watch for replacements.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// The usual pause is a twentieth of the execution's age, within these two.
const LEAST: Duration = Duration::from_secs(1);
const MOST: Duration = Duration::from_secs(5);

/// Executions that are alike still differ by a little.
const SLACK: Duration = Duration::from_millis(150);
/// One that has not ended when it was expected to is soon looked at once more.
const SECOND_CHANCE: Duration = Duration::from_millis(400);

/// Events that show an execution running are believed for this long, and then the change set is
/// asked too, since the last event may be listed late or never.
pub const TRUST_IN_EVENTS: Duration = Duration::from_secs(15);

/// The shortest time that an execution of one apply has taken so far.
#[derive(Default)]
pub struct Quickest(OnceLock<AtomicU64>);

impl Quickest {
    pub fn note(&self, millis: u64) {
        self.0.get_or_init(|| millis.into()).fetch_min(millis, Ordering::Relaxed);
    }

    fn get(&self) -> Option<Duration> {
        self.0.get().map(|millis| Duration::from_millis(millis.load(Ordering::Relaxed)))
    }
}

/// The times of one execution's looks.
pub struct Schedule<'a> {
    pub quickest: &'a Quickest,
    /// Whether it may have to be cancelled, as for a replacement that it begins.
    pub is_watched: bool,
}

impl Schedule<'_> {
    /// The age of the first look. That is at once, unless executions are known to take a while.
    pub fn first(&self) -> Duration {
        match self.quickest.get() {
            Some(quickest) if quickest >= LEAST => self.after(Duration::ZERO),
            _ => Duration::ZERO,
        }
    }

    /// The age of the next look, after one that began at `age`.
    pub fn after(&self, age: Duration) -> Duration {
        let usual = (age / 20).clamp(LEAST, MOST);
        match self.quickest.get().map(|quickest| quickest + SLACK) {
            // Nothing has ended this soon, so a few even steps lead up to that time.
            Some(due) if age < due => {
                let stride = if self.is_watched { usual } else { (due / 3).clamp(usual, MOST) };
                // In whole milliseconds, so that rounding adds no step.
                let steps = (due - age).as_millis().div_ceil(stride.as_millis() + 1);
                age + (due - age) / u32::try_from(steps).unwrap_or(u32::MAX).max(1)
            }
            Some(due) if age < due + SECOND_CHANCE => age + SECOND_CHANCE,
            _ => age + usual,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ages, in milliseconds, of the looks at an execution that `takes` so many.
    fn looks(takes: u64, others: &[u64], is_watched: bool) -> Vec<u64> {
        let quickest = &Quickest::default();
        others.iter().for_each(|millis| quickest.note(*millis));
        let (schedule, end) = (Schedule { quickest, is_watched }, Duration::from_millis(takes));
        let next = |age: &Duration| (*age < end).then(|| schedule.after(*age));
        let ages = std::iter::successors(Some(schedule.first()), next);
        ages.map(|age| age.as_millis() as u64).collect()
    }

    const TIMES: [u64; 10] = [0, 300, 1000, 2700, 5000, 9999, 17_300, 61_000, 600_000, 3_600_000];

    #[test]
    fn an_execution_like_the_quickest_is_seen_to_end_soon_and_in_few_looks() {
        assert_eq!(looks(3500, &[], false), [0, 1000, 2000, 3000, 4000]);
        assert_eq!(looks(5800, &[20_000, 5850, 9000], false), [2000, 4000, 6000]);
        assert_eq!(looks(8000, &[5850], false), [2000, 4000, 6000, 6400, 7400, 8400]);
        for takes in TIMES {
            for is_watched in [false, true] {
                let late = looks(takes, &[takes], is_watched).last().unwrap() - takes;
                assert!(late <= 150, "{takes}: {late}");
            }
        }
    }

    #[test]
    fn no_hint_slows_the_watch_or_hides_an_end_for_long() {
        for (takes, other) in itertools::iproduct!(TIMES, TIMES) {
            for is_watched in [false, true] {
                let ages = [vec![0], looks(takes, &[other], is_watched)].concat();
                for pair in ages.windows(2) {
                    let is_usual = is_watched || pair[0] > other + 150;
                    let limit = if is_usual { (pair[0] / 20).clamp(1000, 5000) } else { 5000 };
                    assert!(pair[1] - pair[0] <= limit + 2, "{takes} after {other}: {pair:?}");
                }
                let unhinted = looks(takes, &[], is_watched).len();
                assert!(ages.len() - 1 <= unhinted + 3, "{takes} after {other}: {}", ages.len());
            }
        }
    }
}
