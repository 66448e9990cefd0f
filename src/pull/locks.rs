//! Releasing locks, and telling other pull requests what has happened to their stacks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tracing::warn;

use super::{Bot, HolderState, Job, Session, route};
use crate::github::{Event, EventKind};
use crate::model::{Plan, StackKey};
use crate::store::{Claim, ClaimKind, Holder, NewJob};

impl Bot {
    /// Unless it was merged, what the holder applied is on no branch that anyone else starts from.
    pub(super) async fn unlock(&self, job: &Job, holder: &Holder, merged: bool) -> Result<()> {
        let stacks = self.locks.locked_by(holder).await?;
        self.release_locks(job, holder, &stacks, merged).await
    }

    pub(super) async fn release_locks(
        &self,
        job: &Job,
        holder: &Holder,
        stacks: &BTreeSet<StackKey>,
        merged: bool,
    ) -> Result<()> {
        for stack in stacks {
            if !merged {
                self.locks.mark(&job.lease, stack, ClaimKind::Diverged, holder).await?;
            }
            self.locks.release(&job.lease, stack, ClaimKind::Lock, holder).await?;
        }
        self.refresh_others(job, holder, stacks).await
    }

    async fn is_applying(&self, holder: &Holder) -> Result<bool> {
        Ok(self.store.is_applying(holder.key()).await? || self.locks.is_in_use(holder).await?)
    }

    /// Brings the comment and statuses of the other open plans of these stacks up to date.
    pub(super) async fn refresh_others(
        &self,
        job: &Job,
        holder: &Holder,
        stacks: &BTreeSet<StackKey>,
    ) -> Result<()> {
        // No pull request has the number 0, so all of them hear of another repository's holder.
        let number = if holder.repository.id == job.event.repository.id { holder.pull } else { 0 };
        let mut others = BTreeSet::new();
        for stack in stacks {
            others.extend(self.store.also_planning(job.key(number), stack).await?);
        }
        for other in others {
            self.refresh_later(job, other).await?;
        }
        Ok(())
    }

    /// Through that pull request's queue, since only the job at its head may write its comment.
    pub(super) async fn refresh_later(&self, job: &Job, number: i64) -> Result<()> {
        let event = Event { kind: EventKind::Refresh { number }, ..job.event.clone() };
        let id = format!("refresh-{:032x}", rand::random::<u128>());
        let jobs = Vec::from_iter(route(&event).map(|route| NewJob { id, event, route }));
        self.store.enqueue(&jobs).await.map(drop)
    }
}

impl Session<'_> {
    /// A lock is released here if its holder was closed and the event never came.
    pub async fn claims_on(&self, plan: &Plan) -> Result<Vec<Claim>> {
        let stacks = planned_stacks(plan);
        let claims = self.bot.locks.claims_on(&stacks).await?;
        let mut released = false;
        for holder in self.other_holders(&claims) {
            let merged = match self.job.state_of(holder).await {
                Ok(HolderState::Merged) => true,
                Ok(HolderState::Closed) => false,
                // This repository is served, so the pull request was deleted.
                Ok(HolderState::Unheard) if holder.repository.id == self.key.repository => false,
                Ok(HolderState::Open | HolderState::Unheard) => continue,
                // The lock stands, and another repository's trouble does not stop this one's job.
                Err(error) if holder.repository.id != self.key.repository => {
                    warn!("Could not ask after the holder of a lock: {error:#}");
                    continue;
                }
                Err(error) => return Err(error),
            };
            if !self.bot.is_applying(holder).await? {
                self.bot.unlock(self.job, holder, merged).await?;
                released = true;
            }
        }
        if released { self.bot.locks.claims_on(&stacks).await } else { Ok(claims) }
    }

    /// The locks in this plan's way whose holders can no longer be told to release them.
    pub async fn stranded_locks(&self) -> Result<Vec<Claim>> {
        let stacks = self.plan().map(planned_stacks).unwrap_or_default();
        let (claims, mut stranded) = (self.bot.locks.claims_on(&stacks).await?, Vec::new());
        for holder in self.other_holders(&claims) {
            if self.job.state_of(holder).await? == HolderState::Unheard
                && !self.bot.is_applying(holder).await?
            {
                let held = |it: &&Claim| it.kind == ClaimKind::Lock && it.holder.is(holder);
                stranded.extend(claims.iter().filter(held).cloned());
            }
        }
        Ok(stranded)
    }

    /// Each other pull request that holds one of these locks, once.
    fn other_holders<'c>(&self, claims: &'c [Claim]) -> Vec<&'c Holder> {
        let locks = claims.iter().filter(|it| it.kind == ClaimKind::Lock);
        let mut holders: BTreeMap<_, _> = locks.map(|it| (it.holder.key(), &it.holder)).collect();
        holders.remove(&self.key);
        holders.into_values().collect()
    }

    /// Does nothing while the pull request is open.
    pub async fn release_locks_if_closed(&self) -> Result<()> {
        if self.pull.is_open() {
            return Ok(());
        }
        let (holder, merged) = (self.holder(), self.pull.is_merged());
        // With no stored plan to publish again, nothing else would take the green status back.
        if self.bot.stateless && !self.bot.locks.locked_by(&holder).await?.is_empty() {
            self.reset_apply_status().await?;
        }
        self.bot.unlock(self.job, &holder, merged).await?;
        if merged {
            for stack in &self.state.executed {
                self.bot
                    .locks
                    .release(&self.job.lease, stack, ClaimKind::Diverged, &holder)
                    .await?;
            }
        }
        self.save_state().await
    }
}

fn planned_stacks(plan: &Plan) -> BTreeSet<StackKey> {
    let planned = plan.members.iter().filter(|member| member.spec().is_some());
    planned.map(|member| member.stack.clone()).collect()
}
