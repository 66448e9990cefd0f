//! Which pull request has locked a stack, left it diverged, or last applied it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use async_trait::async_trait;
use strum::{AsRefStr, EnumString};

use super::{JobStore, PullKey, Store};
use crate::github::Repo;
use crate::model::{PullNumber, StackKey};

/// What a pull request has done to a stack. A stack has at most one claim of each kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, AsRefStr, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum ClaimKind {
    Lock,
    /// It was applied, and then unlocked without a merge.
    Diverged,
    /// The last to execute it.
    Applied,
}

/// The pull request that has a claim.
#[derive(Debug, Clone)]
pub struct Holder {
    pub repository: Repo,
    pub pull: PullNumber,
}

impl Holder {
    pub fn key(&self) -> PullKey {
        PullKey { repository: self.repository.id, number: self.pull }
    }

    /// Whether both are one pull request, whatever its repository is called by now.
    pub fn is(&self, other: &Self) -> bool {
        self.key() == other.key()
    }

    /// Names the pull request as GitHub links it from `here`.
    pub fn seen_from(&self, here: &Repo) -> String {
        let place = if self.repository.id == here.id { "" } else { &self.repository.full_name };
        format!("{place}#{}", self.pull)
    }
}

/// One pull request's claim on one stack.
#[derive(Debug, Clone)]
pub struct Claim {
    pub stack: StackKey,
    pub kind: ClaimKind,
    pub holder: Holder,
    /// Milliseconds since the epoch.
    pub since: i64,
}

/// Where claims are kept, as one job sees them. Every call is safe to repeat, and a write takes
/// effect only while no other worker has taken the job over.
#[async_trait]
pub trait Locks: Send + Sync {
    /// Every claim on these stacks.
    async fn claims_on(&self, stacks: &BTreeSet<StackKey>) -> Result<Vec<Claim>>;

    /// The stacks that the holder has locked.
    async fn locked_by(&self, holder: &Holder) -> Result<BTreeSet<StackKey>>;

    /// Takes all of the locks or none. False where another pull request holds one.
    async fn lock(&self, stacks: &BTreeSet<StackKey>, holder: &Holder) -> Result<bool>;

    /// Makes a claim other than a lock, in place of any of its kind.
    async fn mark(&self, stack: &StackKey, kind: ClaimKind, holder: &Holder) -> Result<()>;

    /// Removes the claim if it is that holder's.
    async fn release(&self, stack: &StackKey, kind: ClaimKind, holder: &Holder) -> Result<()>;
}

type ClaimRow = (String, String, i64, String, i64, i64);

impl Store {
    /// The claims of a repository's pull requests, by stack.
    pub async fn claims_of(&self, repository: i64) -> Result<Vec<Claim>> {
        let sql = "SELECT stack, kind, repository_id, repository, pull, since FROM claims
                   WHERE repository_id = $1 ORDER BY stack, kind";
        self.rows(sql, &[&repository]).await?.into_iter().map(claim).collect()
    }
}

#[async_trait]
impl Locks for JobStore {
    async fn claims_on(&self, stacks: &BTreeSet<StackKey>) -> Result<Vec<Claim>> {
        let sql = "SELECT stack, kind, repository_id, repository, pull, since FROM claims
                   WHERE stack = $1";
        let mut rows = Vec::new();
        for stack in stacks {
            rows.extend(self.store.rows::<ClaimRow>(sql, &[&stack.to_string()]).await?);
        }
        rows.into_iter().map(claim).collect()
    }

    async fn locked_by(&self, holder: &Holder) -> Result<BTreeSet<StackKey>> {
        let claims = self.store.claims_of(holder.repository.id).await?.into_iter();
        let locks = claims.filter(|it| it.kind == ClaimKind::Lock && it.holder.is(holder));
        Ok(locks.map(|lock| lock.stack).collect())
    }

    async fn lock(&self, stacks: &BTreeSet<StackKey>, holder: &Holder) -> Result<bool> {
        let sql = "INSERT INTO claims (repository_id, pull, repository, stack, kind, since)
                   VALUES ($1, $2, $3, $4, 'lock', {now})
                   ON CONFLICT (stack, kind) DO UPDATE SET repository = excluded.repository
                   WHERE claims.repository_id = $1 AND claims.pull = $2";
        let (key, name) = (holder.key(), &holder.repository.full_name);
        let mut tx = self.store.fenced(&self.permit).await?;
        // In sorted order, so that two transactions never wait for each other.
        for stack in stacks {
            let take = self.store.statement(sql, &[&key, name, &stack.to_string()]);
            if take.execute(&mut *tx).await?.rows_affected() == 0 {
                tx.rollback().await?;
                return Ok(false);
            }
        }
        tx.commit().await?;
        Ok(true)
    }

    async fn mark(&self, stack: &StackKey, kind: ClaimKind, holder: &Holder) -> Result<()> {
        let sql = "INSERT INTO claims (repository_id, pull, repository, stack, kind, since)
                   VALUES ($1, $2, $3, $4, $5, {now})
                   ON CONFLICT (stack, kind) DO UPDATE
                   SET repository_id = $1, pull = $2, repository = $3, since = excluded.since";
        let (key, name) = (holder.key(), &holder.repository.full_name);
        self.write(sql, &[&key, name, &stack.to_string(), &kind.as_ref()]).await
    }

    async fn release(&self, stack: &StackKey, kind: ClaimKind, holder: &Holder) -> Result<()> {
        let sql = "DELETE FROM claims
                   WHERE repository_id = $1 AND pull = $2 AND stack = $3 AND kind = $4";
        self.write(sql, &[&holder.key(), &stack.to_string(), &kind.as_ref()]).await
    }
}

fn claim((stack, kind, id, full_name, pull, since): ClaimRow) -> Result<Claim> {
    let mut parts = stack.splitn(3, '/').map(str::to_owned);
    let mut part = || parts.next().with_context(|| format!("reading the stack `{stack}`"));
    Ok(Claim {
        stack: StackKey { account: part()?, region: part()?, name: part()? },
        kind: kind.parse().context("reading a claim")?,
        holder: Holder { repository: Repo { id, full_name }, pull: PullNumber(pull) },
        since,
    })
}
