//! A repository's locks, all in one ref, so that several are taken at once or not at all.

use std::collections::BTreeSet;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::ref_document::GitRefDocument;

use crate::github::Client;
use crate::model::{PullNumber, StackKey};
use crate::store::{Claim, ClaimKind, Holder, Locks};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct LockTable {
    locks: BTreeSet<LockRow>,
    diverged: BTreeSet<LockRow>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct LockRow {
    stack: StackKey,
    pull: PullNumber,
}

enum LockEdit {
    Mark(ClaimKind, LockRow),
    Release(ClaimKind, LockRow),
}

impl LockTable {
    /// Who last applied a stack is not kept: that marks stored plans as stale, and there are none.
    fn rows(&mut self, kind: ClaimKind) -> Option<&mut BTreeSet<LockRow>> {
        match kind {
            ClaimKind::Lock => Some(&mut self.locks),
            ClaimKind::Diverged => Some(&mut self.diverged),
            ClaimKind::Applied => None,
        }
    }

    fn apply(&mut self, edits: &[LockEdit]) {
        for edit @ (LockEdit::Mark(kind, row) | LockEdit::Release(kind, row)) in edits {
            let Some(rows) = self.rows(*kind) else { continue };
            rows.remove(row);
            if let LockEdit::Mark(..) = edit {
                rows.retain(|other| other.stack != row.stack);
                rows.insert(row.clone());
            }
        }
    }

    fn lock(&mut self, stacks: &BTreeSet<StackKey>, pull: PullNumber) -> bool {
        let free = self.locks.iter().all(|row| row.pull == pull || !stacks.contains(&row.stack));
        if free {
            self.locks.extend(stacks.iter().map(|stack| LockRow { stack: stack.clone(), pull }));
        }
        free
    }
}

/// The Action's claims on stacks.
pub struct RefLocks {
    client: Client,
    document: GitRefDocument<LockTable>,
    /// A write takes three requests, so all but taking locks waits for the next one.
    pending: Mutex<Vec<LockEdit>>,
    /// The table once this run has locked its stacks. No other run changes their rows from then on.
    held: Mutex<Option<(BTreeSet<StackKey>, LockTable)>>,
}

impl RefLocks {
    pub fn new(client: &Client) -> Self {
        Self {
            client: client.clone(),
            document: GitRefDocument::new(client, "locks"),
            pending: Mutex::default(),
            held: Mutex::default(),
        }
    }

    /// Writes the changes that are still waiting.
    pub async fn flush(&self) -> Result<()> {
        if self.pending.lock().await.is_empty() {
            return Ok(());
        }
        self.write(|_| ()).await
    }

    async fn defer(&self, edit: LockEdit) -> Result<()> {
        // That mark is not kept, so it is no reason to write.
        if !matches!(edit, LockEdit::Mark(ClaimKind::Applied, _)) {
            self.pending.lock().await.push(edit);
        }
        Ok(())
    }

    async fn write<R: Send>(&self, change: impl Fn(&mut LockTable) -> R + Sync) -> Result<R> {
        let mut pending = self.pending.lock().await;
        let result = self.document.update(|table| {
            table.apply(&pending);
            change(table)
        });
        let result = result.await?;
        pending.clear();
        Ok(result)
    }

    /// Reads the table. Nobody else changes the claims on what this run has locked, so for `stacks`
    /// that are all among those, it is as the run left it.
    async fn read(&self, stacks: &BTreeSet<StackKey>) -> Result<LockTable> {
        let held = self.held.lock().await.clone().filter(|(locked, _)| stacks.is_subset(locked));
        let mut table = match held {
            Some((_, table)) => table,
            None => self.document.read().await?,
        };
        table.apply(&self.pending.lock().await);
        Ok(table)
    }
}

/// No write is fenced: the run lock is what keeps two runs apart.
#[async_trait]
impl Locks for RefLocks {
    async fn claims_on(&self, stacks: &BTreeSet<StackKey>) -> Result<Vec<Claim>> {
        let LockTable { locks, diverged } = self.read(stacks).await?;
        let kinds = [(ClaimKind::Lock, locks), (ClaimKind::Diverged, diverged)];
        let claims = kinds.into_iter().flat_map(|(kind, rows)| {
            rows.into_iter().map(move |LockRow { stack, pull }| {
                let holder = Holder { repository: self.client.repo().clone(), pull };
                Claim { stack, kind, holder, since: 0 }
            })
        });
        Ok(claims.filter(|claim| stacks.contains(&claim.stack)).collect())
    }

    async fn locked_by(&self, holder: &Holder) -> Result<BTreeSet<StackKey>> {
        let locks = self.read(&BTreeSet::new()).await?.locks.into_iter();
        Ok(locks.filter(|row| row.pull == holder.pull).map(|row| row.stack).collect())
    }

    async fn lock(&self, stacks: &BTreeSet<StackKey>, holder: &Holder) -> Result<bool> {
        let taken =
            self.write(|table| table.lock(stacks, holder.pull).then(|| table.clone())).await?;
        let is_taken = taken.is_some();
        *self.held.lock().await = taken.map(|table| (stacks.clone(), table));
        Ok(is_taken)
    }

    async fn mark(&self, stack: &StackKey, kind: ClaimKind, holder: &Holder) -> Result<()> {
        let row = LockRow { stack: stack.clone(), pull: holder.pull };
        self.defer(LockEdit::Mark(kind, row)).await
    }

    async fn release(&self, stack: &StackKey, kind: ClaimKind, holder: &Holder) -> Result<()> {
        let row = LockRow { stack: stack.clone(), pull: holder.pull };
        self.defer(LockEdit::Release(kind, row)).await
    }
}
