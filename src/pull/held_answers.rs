//! The answers of CloudFormation that may hold a secret, which never leave one replica's memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use indexmap::IndexMap;

use crate::engine::KeptAnswer;
use crate::model::{Digest, MemberName};
use crate::store::{PullKey, Store};

/// What one replica holds, for all pull requests together.
const HELD_BYTES: usize = 32 << 20;

/// The size that an answer counts for, with its key and its name.
pub(super) fn size(answer: &KeptAnswer) -> usize {
    answer.text.len() + 256
}

/// Answers by the tickets that the database has for them. When it is full, the oldest go.
#[derive(Default)]
pub struct HeldAnswers(Mutex<IndexMap<Digest, Held>>);

struct Held {
    pull: PullKey,
    member: MemberName,
    answer: KeptAnswer,
}

impl HeldAnswers {
    fn all(&self) -> MutexGuard<'_, IndexMap<Digest, Held>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, ticket: &Digest) -> Option<KeptAnswer> {
        self.all().get(ticket).map(|it| it.answer.clone())
    }

    pub(super) fn hold(&self, pull: PullKey, answers: BTreeMap<Digest, (MemberName, KeptAnswer)>) {
        let mut all = self.all();
        all.extend(
            answers.into_iter().map(|(at, (member, answer))| (at, Held { pull, member, answer })),
        );
        let mut bytes: usize = all.values().map(|it| size(&it.answer)).sum();
        all.retain(|_, it| {
            let fits = bytes <= HELD_BYTES;
            bytes -= size(&it.answer);
            fits
        });
    }

    pub(super) fn release(&self, pull: PullKey, is_meant: impl Fn(&MemberName) -> bool) {
        self.all().retain(|_, it| it.pull != pull || !is_meant(&it.member));
    }

    /// Drops those that have grown too old, or that another replica has voided.
    pub async fn prune(&self, store: &Store) -> Result<()> {
        let mut void = BTreeSet::from_iter(self.all().keys().copied());
        if !void.is_empty() {
            void = &void - &store.answer_tickets().await?;
            self.all().retain(|ticket, _| !void.contains(ticket));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::PullNumber;

    #[test]
    fn the_oldest_answer_goes_once_the_memory_is_past_its_limit() {
        let (held, ticket) = (HeldAnswers::default(), |n: u8| Digest::of_bytes([n]));
        let pull = |n: u8| PullKey { repository: 1, number: PullNumber(n.into()) };
        let hold = |n: u8, bytes: usize| {
            let answer =
                KeptAnswer { key: ticket(0), text: "x".repeat(bytes - 256), is_secret: true };
            held.hold(pull(n), [(ticket(n), ("app".into(), answer))].into());
        };
        let left = || Vec::from_iter((1..=3).filter(|n| held.get(&ticket(*n)).is_some()));
        hold(1, testkit::limits::stated("Answers in one replica's memory", 32 << 20) - 256);
        hold(2, 256);
        assert_eq!(left(), [1, 2]);
        hold(3, 256);
        assert_eq!(left(), [2, 3]);
        held.release(pull(2), |_| true);
        assert_eq!(left(), [3]);
    }
}
