//! What went into a value.

use super::origin_weight;
use crate::template::Origin;

/// The parameters, lookups and resources that a value is made from.
#[derive(Debug, Clone, Default)]
pub(super) struct ValueTrace {
    pub references: Origins,
    pub through_conditions: Origins,
}

impl ValueTrace {
    pub fn all(&self) -> impl Iterator<Item = &Origin> {
        self.references.iter().chain(self.through_conditions.iter())
    }

    pub fn weight(&self) -> usize {
        self.all().map(origin_weight).sum()
    }

    /// This trace with no origin twice in either of its parts.
    pub fn settled(mut self) -> Self {
        self.references.settle();
        self.through_conditions.settle();
        self
    }
}

/// A set that is being gathered. It may hold repeats, which are dropped before it grows large.
#[derive(Debug, Clone, Default, derive_more::Deref, derive_more::From)]
pub(super) struct Origins(Vec<Origin>);

impl Origins {
    pub fn insert(&mut self, origin: Origin) {
        match self.0.len() {
            // Most values have one origin, or none.
            0 => self.0.reserve_exact(1),
            length if length >= 32 && length == self.0.capacity() => {
                self.settle();
                self.0.reserve(self.0.len());
            }
            _ => {}
        }
        self.0.push(origin);
    }

    pub fn extend<'a>(&mut self, origins: impl IntoIterator<Item = &'a Origin>) {
        origins.into_iter().for_each(|origin| self.insert(origin.clone()));
    }

    fn settle(&mut self) {
        self.0.sort_unstable();
        self.0.dedup();
    }

    /// Each origin once, in order.
    pub fn into_sorted(mut self) -> Vec<Origin> {
        self.settle();
        self.0.shrink_to_fit();
        self.0
    }
}
