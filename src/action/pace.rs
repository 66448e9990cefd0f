//! How often a run that waits may ask GitHub. All of a repository's workflows share 1,000 requests an
//! hour, and such a run keeps to 120 of them.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(45);

/// A run that applies shows its progress, and also looks for `/cancel` after each pause.
pub const PROGRESS_INTERVAL: Duration = Duration::from_mins(3);

/// The pauses of one wait, which grow as it goes on. Each is followed by one request.
pub fn pauses() -> impl Iterator<Item = Duration> {
    doubling(LONGEST_PAUSE)
}

fn doubling(longest: Duration) -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_PAUSE), move |last| Some(longest.min(*last * 2)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_the_first_hour(pauses: impl Iterator<Item = Duration>) -> usize {
        let ends = pauses.scan(Duration::ZERO, |waited, pause| {
            *waited += pause;
            Some(*waited)
        });
        ends.take_while(|end| *end <= Duration::from_hours(1)).count()
    }

    #[test]
    fn an_hour_of_waiting_takes_at_most_120_requests() {
        let requests = in_the_first_hour(pauses()) + in_the_first_hour(doubling(PROGRESS_INTERVAL));
        assert!(requests <= 120, "{requests}");
    }
}
