//! Which repository gets the next free worker.

use std::collections::HashMap;

/// The workers of one class on one replica.
pub struct Share {
    workers: usize,
    repositories: HashMap<i64, Use>,
    turns: u64,
}

#[derive(Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    running: usize,
    last_turn: u64,
}

impl Share {
    pub fn new(workers: usize) -> Self {
        Self { workers, repositories: HashMap::new(), turns: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.repositories.values().map(|it| it.running).sum::<usize>() >= self.workers
    }

    /// Whoever has the fewest jobs running, then whoever has waited longest for a turn. A quarter of
    /// the workers are never one repository's, so another's first job starts at once.
    pub fn next(&self, waiting: &[i64]) -> Option<i64> {
        if self.is_full() {
            return None;
        }
        let most = (self.workers - self.workers.div_ceil(4)).max(1);
        let uses =
            waiting.iter().map(|id| (self.repositories.get(id).copied().unwrap_or_default(), *id));
        uses.filter(|(used, _)| used.running < most).min().map(|(_, id)| id)
    }

    pub fn started(&mut self, repository: i64) {
        self.turns += 1;
        let used = self.repositories.entry(repository).or_default();
        *used = Use { running: used.running + 1, last_turn: self.turns };
    }

    pub fn ended(&mut self, repository: i64) {
        self.repositories.entry(repository).and_modify(|used| used.running -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(share: &mut Share, waiting: &[i64]) -> Vec<i64> {
        std::iter::from_fn(|| share.next(waiting).inspect(|id| share.started(*id))).collect()
    }

    #[test]
    fn one_repository_never_takes_every_worker() {
        for (workers, most) in [(2, 1), (4, 3), (16, 12)] {
            let mut share = Share::new(workers);
            assert_eq!(fill(&mut share, &[1]).len(), most, "of {workers}");
            assert_eq!(fill(&mut share, &[1, 2]), vec![2; workers - most], "of {workers}");
        }
    }

    #[test]
    fn a_single_worker_goes_round() {
        let mut share = Share::new(1);
        let mut turns = Vec::new();
        for _ in 0..6 {
            turns.extend(fill(&mut share, &[1, 2, 3]));
            share.ended(*turns.last().unwrap());
        }
        assert_eq!(turns, [1, 2, 3, 1, 2, 3]);
    }
}
