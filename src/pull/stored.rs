//! What is stored of a pull request, and each way in which that changes.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::config::Build;
use crate::gate::{ApprovalEvent, PublishedPlan};
use crate::github::Pull;
use crate::model::{
    CommitSha, Login, MemberName, MemberPlan, Operation, Plan, Receipt, StackKey, Status,
};
use crate::store::{
    AuditEntry, LatestPlan, PlanComment, PullSighting, PullState, PullStore, Standing,
};

/// A job's copy of the stored state. An `async` transition is stored before it returns; any other
/// is stored with the next one.
pub struct StoredPull<'a> {
    store: PullStore<'a>,
    state: PullState,
    latest: Option<LatestPlan>,
    published: Vec<PublishedPlan>,
    approvals: Vec<ApprovalEvent>,
}

/// How well the end of an apply is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ApplyCertainty {
    Known,
    /// The job was given up, so the next `/apply` plans first.
    InDoubt,
}

impl<'a> StoredPull<'a> {
    /// Reads the state, and notes whether the pull request has been closed or reopened since.
    pub async fn read(store: PullStore<'a>, pull: &Pull) -> Result<Self> {
        let (mut state, latest, published, approvals) = tokio::try_join!(
            store.state(),
            store.latest_plan(),
            store.published(),
            store.approval_events(),
        )?;
        // While it was closed its stacks were not watched, and its locks are gone.
        state.outdated |= state.closed && pull.is_open();
        state.closed = !pull.is_open();
        state.issue = pull.is_issue().then(|| state.issue.take().unwrap_or_default());
        Ok(Self { store, state, latest, published, approvals })
    }

    /// Notes how the pull request was found, unless it has been found newer.
    pub fn note_sighting(&mut self, pull: &Pull) {
        let sighting = PullSighting::from(pull);
        // An issue's head moves although the issue does not.
        if !pull.is_issue() && self.state.seen.as_ref().is_none_or(|seen| seen.at <= sighting.at) {
            self.state.seen = Some(sighting);
        }
    }

    pub fn state(&self) -> &PullState {
        &self.state
    }

    /// The last plan that was made, of whichever commit.
    pub fn latest(&self) -> Option<&LatestPlan> {
        self.latest.as_ref()
    }

    /// The members of the latest plan.
    pub fn members(&self) -> &[MemberPlan] {
        self.latest.as_ref().map_or(&[], |latest| &latest.plan.members)
    }

    /// Every plan that the pull request was shown.
    pub fn published(&self) -> &[PublishedPlan] {
        &self.published
    }

    /// The approvals, withdrawals and voidings, in order of first sight.
    pub fn approvals(&self) -> &[ApprovalEvent] {
        &self.approvals
    }

    /// Stores the state as it is now.
    pub async fn save(&self) -> Result<()> {
        self.store.save(&self.state, None).await
    }

    /// Changes the record of the plan comment.
    pub async fn record_comment(&mut self, change: impl FnOnce(&mut PlanComment)) -> Result<()> {
        change(&mut self.state.comment);
        self.save().await
    }

    /// Stores an approval event with its lines of the audit log, unless it is stored already.
    pub async fn record(&mut self, event: ApprovalEvent, audit: &[AuditEntry]) -> Result<()> {
        if self.approvals.iter().all(|known| known.id != event.id) {
            self.store.add_approval(&event, audit).await?;
            self.approvals.push(event);
        }
        Ok(())
    }

    /// Has these members planned from now on, whether or not they differ.
    pub fn select(&mut self, members: BTreeSet<MemberName>) {
        self.state.selected.extend(members);
    }

    /// Takes in a `/plan` with these members. An issue also remembers who said it.
    pub fn ask(&mut self, by: Login, members: BTreeSet<MemberName>) {
        match &mut self.state.issue {
            Some(record) => record.ask(by, members, &mut self.state.selected),
            None => self.select(members),
        }
    }

    /// Lets a fork's commit be planned against AWS.
    pub fn vet(&mut self, commit: CommitSha) {
        self.state.vetted = Some(commit);
    }

    /// Has the pull request hear of each run of these builds for a commit. It must be stored before
    /// the runs are looked at, or one could end unheard in between.
    pub fn watch_runs(&mut self, commit: &CommitSha, builds: &[Build]) {
        self.state.watched.commit = (!builds.is_empty()).then(|| commit.clone());
        self.state.watched.workflows = builds.iter().map(|it| it.workflow.clone()).collect();
    }

    /// Stores that this job goes on with a merge that was waiting for its build.
    pub async fn resume_merge(&mut self, job: &str) -> Result<()> {
        self.state.watched.resumed_by = Some(job.to_owned());
        self.save().await
    }

    /// Keeps the latest plan from counting until another is saved.
    pub fn doubt_plan(&mut self) {
        self.state.outdated = true;
    }

    /// As [`Self::doubt_plan`], and stores that.
    pub async fn invalidate_plan(&mut self) -> Result<()> {
        self.doubt_plan();
        self.save().await
    }

    /// Makes `new` the current plan, and gives it the one before to be compared with.
    pub async fn replace_plan(&mut self, new: LatestPlan) -> Result<()> {
        let previous = self.latest.take().and_then(|last| {
            // Planning the same state again is not the plan before.
            let again = last.commit == new.commit && last.plan.digest() == new.plan.digest();
            if again || last.plan.awaits_build { last.previous } else { Some(last.plan) }
        });
        self.state.edition = Some(new.plan.digest());
        self.latest = Some(LatestPlan { previous, ..new });
        self.save_plan(ApplyCertainty::Known).await
    }

    async fn save_plan(&mut self, certainty: ApplyCertainty) -> Result<()> {
        self.state.outdated = certainty == ApplyCertainty::InDoubt;
        self.state.reported = false;
        self.state.standing = None;
        if let Some((record, latest)) = self.state.issue.as_mut().zip(self.latest.as_ref()) {
            record.note_plan(&latest.plan);
        }
        self.store.save(&self.state, self.latest()).await
    }

    /// Stores that a plan is about to be shown, or with its time that it has been. The first
    /// time of a plan stays.
    pub async fn record_published(&mut self, plan: &Plan, new: PublishedPlan) -> Result<()> {
        let is_same = |it: &PublishedPlan| PublishedPlan { at: new.at, ..it.clone() } == new;
        if !self.published.iter().any(|it| it.at.is_some() && is_same(it)) {
            self.store.add_published(&plan.members, &new).await?;
            self.published.extend(new.at.is_some().then_some(new));
        }
        Ok(())
    }

    /// Notes which addresses the comment is about to show as destructive. Earlier digests keep
    /// theirs, since they can still be approved.
    pub fn show_destructive(&mut self, plan: &Plan) {
        let shown =
            |it: &MemberPlan| Some((it.pending()?.digest(), it.impacts.destructive.clone()));
        self.state.destructive.extend(plan.members.iter().filter_map(shown));
    }

    /// Notes what the comment is about to say around the plan, for the plan's page.
    pub fn show_standing(&mut self, standing: Standing) {
        self.state.standing = Some(standing);
    }

    /// Notes that the gate has weighed every approval so far.
    pub fn note_weighed(&mut self) {
        self.state.weighed = self.approvals.iter().map(|event| event.id.clone()).collect();
    }

    /// Notes what a merge would find: the default branch's commit, and whether any member waits.
    pub fn expect_merge(&mut self, rules: &CommitSha, waiting: &BTreeSet<MemberName>) {
        self.state.rules = Some(rules.clone());
        self.state.after_merge = !waiting.is_empty();
    }

    /// Notes that something is left to apply after the merge.
    pub fn owe_apply(&mut self) {
        self.state.after_merge = true;
    }

    /// Stores that the plan's check run is posted, and that these reviews are `explained`.
    pub async fn finish_publishing(&mut self, explained: BTreeSet<String>) -> Result<()> {
        self.state.reported = true;
        self.state.explained.extend(explained);
        self.save().await
    }

    /// Stores that any member of the plan may be executed from now on.
    pub async fn begin_apply(&mut self) -> Result<()> {
        self.state.applying = self.members().iter().map(|member| member.name.clone()).collect();
        self.invalidate_plan().await
    }

    /// Puts what became of these members in the plan. Returns the stacks that were executed. On an
    /// issue, that spends their approvals up to the comment `last_comment`.
    pub async fn end_apply(
        &mut self,
        members: &[MemberPlan],
        mut certainty: ApplyCertainty,
        last_comment: i64,
    ) -> Result<BTreeSet<StackKey>> {
        let is_new = |it: &MemberPlan| self.members().iter().all(|old| old.name != it.name);
        if self.state.issue.is_some() && members.iter().any(is_new) {
            // Only a plan finds out who pushed to a member.
            certainty = ApplyCertainty::InDoubt;
        }
        Receipt::add_all(&mut self.state.receipts, members);
        let mut executed = BTreeSet::new();
        for member in members {
            if let Some(outcome) = member.outcome().filter(|it| it.executed) {
                executed.insert(member.stack.clone());
                let operation = member.spec().map(|spec| spec.operation);
                if matches!(operation, Some(Operation::Create | Operation::Recreate)) {
                    self.state.created.extend(outcome.stack_id.clone());
                }
            }
            if let Some(latest) = &mut self.latest {
                latest.plan.put(member.clone());
            }
        }
        if members.iter().any(|member| member.status() == Status::Paused) {
            self.state.edition = self.latest().map(|latest| latest.plan.digest());
        }
        let planned = std::mem::take(&mut self.state.applying);
        if !executed.is_empty() {
            self.select(planned);
            self.select(members.iter().map(|member| member.name.clone()).collect());
        }
        match &mut self.state.issue {
            Some(record) => executed.iter().for_each(|stack| record.spend(stack, last_comment)),
            None => self.state.executed.extend(executed.iter().cloned()),
        }
        self.save_plan(certainty).await?;
        Ok(executed)
    }
}
