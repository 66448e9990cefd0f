//! Which pull request has locked a stack, left it diverged, or last applied it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::{PullKey, Store, WritePermit};
use crate::github::Repo;
use crate::model::{PullNumber, StackKey};

/// What a pull request has done to a stack. A stack has at most one claim of each kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimKind {
    Lock,
    /// It was applied, and then unlocked without a merge.
    Diverged,
    /// The last to execute it.
    Applied,
}

impl ClaimKind {
    pub const ALL: [Self; 3] = [Self::Lock, Self::Diverged, Self::Applied];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::Diverged => "diverged",
            Self::Applied => "applied",
        }
    }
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

/// Where claims are kept. Every call is safe to repeat, and a write takes effect only while its
/// job still holds `permit`.
#[async_trait]
pub trait Locks: Send + Sync {
    /// Every claim on these stacks.
    async fn claims_on(&self, stacks: &BTreeSet<StackKey>) -> Result<Vec<Claim>>;

    /// The stacks that the holder has locked.
    async fn locked_by(&self, holder: &Holder) -> Result<BTreeSet<StackKey>>;

    /// Takes all of the locks or none. False where another pull request holds one.
    async fn lock(
        &self,
        permit: &WritePermit,
        stacks: &BTreeSet<StackKey>,
        holder: &Holder,
    ) -> Result<bool>;

    /// Makes a claim other than a lock, in place of any of its kind.
    async fn mark(
        &self,
        permit: &WritePermit,
        stack: &StackKey,
        kind: ClaimKind,
        holder: &Holder,
    ) -> Result<()>;

    /// Removes the claim if it is that holder's.
    async fn release(
        &self,
        permit: &WritePermit,
        stack: &StackKey,
        kind: ClaimKind,
        holder: &Holder,
    ) -> Result<()>;
}

type ClaimRow = (String, String, i64, String, i64, i64);

impl Store {
    /// The claims of a repository's pull requests, by stack.
    pub async fn claims_of(&self, repository: i64) -> Result<Vec<Claim>> {
        let rows = sqlx::query_as::<_, ClaimRow>(
            "SELECT stack, kind, repository_id, repository, pull, since FROM claims
             WHERE repository_id = $1 ORDER BY stack, kind",
        );
        rows.bind(repository).fetch_all(self.pool()).await?.into_iter().map(claim).collect()
    }
}

#[async_trait]
impl Locks for Store {
    async fn claims_on(&self, stacks: &BTreeSet<StackKey>) -> Result<Vec<Claim>> {
        let mut rows = Vec::new();
        for stack in stacks {
            let query = sqlx::query_as::<_, ClaimRow>(
                "SELECT stack, kind, repository_id, repository, pull, since FROM claims
                 WHERE stack = $1",
            );
            rows.extend(query.bind(stack.to_string()).fetch_all(self.pool()).await?);
        }
        rows.into_iter().map(claim).collect()
    }

    async fn locked_by(&self, holder: &Holder) -> Result<BTreeSet<StackKey>> {
        let claims = self.claims_of(holder.repository.id).await?.into_iter();
        let locks = claims.filter(|it| it.kind == ClaimKind::Lock && it.holder.is(holder));
        Ok(locks.map(|lock| lock.stack).collect())
    }

    async fn lock(
        &self,
        permit: &WritePermit,
        stacks: &BTreeSet<StackKey>,
        holder: &Holder,
    ) -> Result<bool> {
        let mut tx = self.fenced(permit).await?;
        // In sorted order, so that two transactions never wait for each other.
        for stack in stacks {
            let take = sqlx::query(self.timed(
                "INSERT INTO claims (stack, kind, repository_id, repository, pull, since)
                 VALUES ($1, 'lock', $2, $3, $4, {now})
                 ON CONFLICT (stack, kind) DO UPDATE SET repository = excluded.repository
                 WHERE claims.repository_id = $2 AND claims.pull = $4",
            ))
            .bind(stack.to_string())
            .bind(holder.repository.id)
            .bind(&holder.repository.full_name)
            .bind(holder.pull.0);
            if take.execute(&mut *tx).await?.rows_affected() == 0 {
                tx.rollback().await?;
                return Ok(false);
            }
        }
        tx.commit().await?;
        Ok(true)
    }

    async fn mark(
        &self,
        permit: &WritePermit,
        stack: &StackKey,
        kind: ClaimKind,
        holder: &Holder,
    ) -> Result<()> {
        let query = sqlx::query(self.timed(
            "INSERT INTO claims (stack, kind, repository_id, repository, pull, since)
             VALUES ($1, $2, $3, $4, $5, {now})
             ON CONFLICT (stack, kind) DO UPDATE
             SET repository_id = $3, repository = $4, pull = $5, since = excluded.since",
        ))
        .bind(stack.to_string())
        .bind(kind.as_str())
        .bind(holder.repository.id)
        .bind(&holder.repository.full_name)
        .bind(holder.pull.0);
        self.write(permit, query).await
    }

    async fn release(
        &self,
        permit: &WritePermit,
        stack: &StackKey,
        kind: ClaimKind,
        holder: &Holder,
    ) -> Result<()> {
        let query = sqlx::query(
            "DELETE FROM claims WHERE stack = $1 AND kind = $2 AND repository_id = $3 AND pull = $4",
        )
        .bind(stack.to_string())
        .bind(kind.as_str())
        .bind(holder.repository.id)
        .bind(holder.pull.0);
        self.write(permit, query).await
    }
}

fn claim((stack, kind, id, full_name, pull, since): ClaimRow) -> Result<Claim> {
    let mut parts = stack.splitn(3, '/').map(str::to_owned);
    let mut part = || parts.next().with_context(|| format!("reading the stack `{stack}`"));
    Ok(Claim {
        stack: StackKey { account: part()?, region: part()?, name: part()? },
        kind: ClaimKind::ALL
            .into_iter()
            .find(|it| it.as_str() == kind)
            .context("reading a claim")?,
        holder: Holder { repository: Repo { id, full_name }, pull: PullNumber(pull) },
        since,
    })
}
