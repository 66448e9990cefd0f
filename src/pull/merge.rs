//! What a merged pull request shows until its apply has happened.
//!
//! Its head was green so that it could be merged, and its comment said that merging applies it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Session;
use super::standing::{APPLY, PlanStatus};
use super::sticky::MARKER;
use crate::aws;
use crate::gate::{self, ApplyTiming, Stage};
use crate::github::{EventKind, PullAction, StatusState};
use crate::render::{self, NextStep};

pub const NOT_APPLIED: &str = "Merged, but not applied";

impl PlanStatus {
    pub fn has_member_whose_turn_is(&self, timing: &ApplyTiming) -> bool {
        self.plan.members.iter().any(|it| gate::timing(it, &self.plan, &self.facts) == *timing)
    }

    /// [`Self::apply_status`], which after a merge also says that an `/apply` is owed.
    pub fn owed_apply_status(&self) -> (StatusState, String) {
        match self.apply_status() {
            (state, text) if self.owes_apply() => {
                (state, format!("{NOT_APPLIED}. Say /apply. {text}"))
            }
            status => status,
        }
    }

    pub fn owes_apply(&self) -> bool {
        self.facts.stage == Stage::Merged && self.has_member_whose_turn_is(&ApplyTiming::Now)
    }
}

impl Session<'_> {
    /// Whether this job is the merge's own.
    pub fn is_merging(&self) -> bool {
        matches!(self.job.event.kind, EventKind::Pull { action: PullAction::Merged, .. })
    }

    /// The outage that a merge's apply should wait for, since nobody is there to repeat a command.
    pub fn outage_of_aws(&self) -> Option<anyhow::Error> {
        let waits = self.is_merging() && !self.job.cancel.is_cancelled();
        aws::outage::seen()
            .filter(|_| waits)
            .map(|it| anyhow::Error::new(it).context("AWS is down"))
    }

    /// Sets the apply's status on the planned commit. After a merge it goes on the head too, and on
    /// the merge commit if something was left for it: that commit may be another pull request's head.
    pub async fn set_apply_status(&self, state: StatusState, text: &str) -> Result<()> {
        for commit in self.apply_status_commits() {
            self.set_status(&commit, APPLY, state, text).await?;
        }
        Ok(())
    }

    pub fn apply_status_commits(&self) -> BTreeSet<String> {
        let head = &self.pull.head.sha;
        let mut commits =
            BTreeSet::from([self.latest.as_ref().map_or(head, |it| &it.commit).clone()]);
        if let Some(landed) = self.landed() {
            commits.insert(head.clone());
            commits.extend(self.state.after_merge.then(|| landed.to_owned()));
        }
        commits
    }

    /// Says in the statuses and the comment that the merge's apply will not happen by itself. It
    /// uses neither git nor AWS.
    pub async fn show_not_applied(&mut self, why: &str) -> Result<()> {
        self.state.after_merge = true;
        self.save_state().await?;
        let text = format!("{NOT_APPLIED}. Say /apply. {why}");
        let statuses = self.set_apply_status(StatusState::Error, &text).await;
        self.mend_comment().await?;
        if let Some(latest) = self.latest.as_ref().filter(|_| self.sticky().is_some()) {
            let (summary, commands) = (format!("{NOT_APPLIED}."), vec!["/apply".to_owned()]);
            let pull = render::PullContext {
                marker: MARKER,
                head: &latest.commit,
                next: Some(NextStep { summary, commands, ..NextStep::default() }),
                link: self.link(),
                ..render::PullContext::default()
            };
            self.write_comment(render::comment(&latest.plan, &pull)).await?;
        }
        statuses
    }
}
