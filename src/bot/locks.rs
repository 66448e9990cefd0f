//! Releasing locks, and telling other pull requests what has happened to their stacks.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Bot, Job, Session, route};
use crate::github::{Event, Kind};
use crate::plan::{Plan, StackKey};
use crate::store::{Claim, ClaimKind, Holder, NewJob};

impl Bot {
    /// Unless it was merged, what the holder applied is on no branch that anyone else starts from.
    pub(super) async fn unlock(&self, job: &Job, holder: &Holder, merged: bool) -> Result<()> {
        let stacks = self.locks.locked_by(holder).await?;
        for stack in &stacks {
            if !merged {
                self.locks.mark(&job.lease, stack, ClaimKind::Diverged, holder).await?;
            }
            self.locks.release(&job.lease, stack, ClaimKind::Lock, holder).await?;
        }
        self.refresh_others(job, holder.pull, &stacks).await
    }

    /// Brings the comment and statuses of the other open plans of these stacks up to date.
    pub(super) async fn refresh_others(
        &self,
        job: &Job,
        number: i64,
        stacks: &BTreeSet<StackKey>,
    ) -> Result<()> {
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
        let event = Event { kind: Kind::Refresh { number }, ..job.event.clone() };
        let id = format!("refresh-{:032x}", rand::random::<u128>());
        let jobs = Vec::from_iter(route(&event).map(|route| NewJob { id, event, route }));
        self.store.enqueue(&jobs).await.map(drop)
    }
}

impl Session<'_> {
    /// A lock is released here if its holder was closed and the event was lost.
    pub async fn claims_on(&self, plan: &Plan) -> Result<Vec<Claim>> {
        let planned = plan.members.iter().filter(|member| member.spec.is_some());
        let stacks: BTreeSet<_> = planned.map(|member| member.stack.clone()).collect();
        let claims = self.bot.locks.claims_on(&stacks).await?;
        let holders: BTreeSet<i64> = (claims.iter())
            .filter(|it| {
                it.kind == ClaimKind::Lock && it.holder.repository.id == self.key.repository
            })
            .map(|lock| lock.holder.pull)
            .filter(|number| *number != self.key.number)
            .collect();
        let mut released = false;
        for number in holders {
            let pull = self.job.client.pull(number).await?;
            if !pull.is_open()
                && !self.bot.store.is_applying(self.job.key(number)).await?
                && !self.bot.locks.is_in_use(&self.job.holder(number)).await?
            {
                self.bot.unlock(self.job, &self.job.holder(number), pull.is_merged()).await?;
                released = true;
            }
        }
        if released { self.bot.locks.claims_on(&stacks).await } else { Ok(claims) }
    }

    /// Does nothing while the pull request is open.
    pub async fn let_go(&self) -> Result<()> {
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
