//! The planner, the applier and the janitor. They know nothing of GitHub.

mod journal;
mod request;

use std::collections::BTreeSet;

use anyhow::Result;

pub use journal::{Execution, Journal, Litter, MemoryJournal, Step};
pub use request::{Applied, Base, Event, Limit, Progress, Run, Selection, Tree};

use crate::gate::Authorization;
use crate::plan::{MemberName, Plan};

/// One for the process: it holds the clients, the rate limiters and the caches.
pub struct Engine {}

impl Engine {
    /// Reads the SDK's usual settings. Makes no call.
    pub async fn new() -> Self {
        todo!()
    }

    /// Makes no AWS call for a member whose environment has a [`Limit`], so with a limit on every
    /// environment this is the offline check. Trouble with a member, AWS's refusals included, is in
    /// the plan; `Err` is a failure of the journal. A cancelled run cleans up and returns early.
    pub async fn plan(&self, tree: &Tree, selection: &Selection, run: &Run) -> Result<Plan> {
        todo!()
    }

    /// The members whose own files or configuration differ from `base`. Offline.
    pub async fn touched(&self, tree: &Tree, base: &Base) -> Result<BTreeSet<MemberName>> {
        todo!()
    }

    /// Safe to run again with the same journal after a crash: it goes on where that left off.
    pub async fn apply(
        &self,
        tree: &Tree,
        authorization: &Authorization,
        run: &Run,
    ) -> Result<Applied> {
        todo!()
    }

    /// Deletes a change set that a dead job left, and the empty stack that came with it.
    pub async fn sweep(&self, litter: &Litter) -> Result<()> {
        todo!()
    }
}
