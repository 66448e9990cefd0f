//! From `/apply`, or a merge, through the gate to the engine.

use std::collections::BTreeSet;

use anyhow::Result;

use super::commits::{Commits, forbidden};
use super::merge::NOT_APPLIED;
use super::plan::named;
use super::reply::{Reply, names};
use super::standing::{PlanStatus, planning_failed};
use super::{JobResult, Session};
use crate::config::ApplyWhen;
use crate::engine::Journal;
use crate::gate::{self, ApplyTiming, Authorization, Command, Facts, Reason, Refusal, Stage};
use crate::github::{EventKind, StatusState};
use crate::model::{Digest, MemberName, MemberPlan, StackKey, Status};
use crate::store::{ApplyEnd, ApplyRecord, AuditEntry, ClaimKind};

const CANCELLED: &str = "Not applied: it was cancelled.";
const OUTRUN: &str =
    "Another pull request locked one of the stacks first. Say `/apply` to see which.";

impl Session<'_> {
    pub async fn apply_command(&mut self, words: &[String], at: i64) -> Result<JobResult> {
        self.catch_up().await?;
        if self.stage() == Stage::Closed {
            return self.refuse(Reply::new("Not applied: the pull request is closed.")).await;
        }
        if !self.bot.stateless && self.is_countermanded().await? {
            return self.refuse(Reply::new(CANCELLED)).await;
        }
        let commits = self.commits().await?;
        let mut chosen = None;
        if !words.is_empty() && commits.subject().problems.is_empty() {
            match named(&commits.subject().config, words) {
                Ok(members) => chosen = Some(members),
                Err(why) => return self.refuse(Reply::new(format!("Not applied: {why}"))).await,
            }
        }
        match self.fresh_standing(&commits, at).await? {
            Some(standing) => self.apply(&commits, &standing, chosen.as_ref()).await,
            None => self.refuse(Reply::new(CANCELLED)).await,
        }
    }

    /// Whether a `/cancel` follows this command. Its event may have arrived first, and found nothing.
    async fn is_countermanded(&self) -> Result<bool> {
        let EventKind::Comment { id, .. } = &self.job.event.kind else { return Ok(false) };
        for comment in &self.comments {
            if comment.id > *id
                && Command::parse(&comment.body) == Some(Ok(Command::Cancel))
                && let Some(user) = &comment.user
                && self.job.client.permission(&user.login).await?.can_write()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Applies the members that were waiting for the merge.
    pub async fn merged(&mut self) -> Result<JobResult> {
        if let Some(record) = self.bot.store.apply_record(&self.job.lease.job).await? {
            return self.carry_out(record).await;
        }
        let answered = self.has_said(&self.job.reply_key());
        let Some(at) = self.pull.merged_at.filter(|_| !answered) else {
            return self.refresh().await;
        };
        if self.state.after_merge {
            // First, since what follows may have to wait for git or AWS.
            self.set_apply_status(StatusState::Pending, &format!("{NOT_APPLIED} yet")).await?;
        }
        let commits = self.commits().await?;
        if !self.state.after_merge
            && !commits
                .rules
                .config
                .environments
                .values()
                .any(|it| it.apply == ApplyWhen::AfterMerge)
        {
            return self.refresh().await;
        }
        let Some(standing) = self.fresh_standing(&commits, at.as_second()).await? else {
            self.release_locks_if_closed().await?;
            self.show_not_applied("It was cancelled").await?;
            return self.refuse(Reply::new(CANCELLED).then(Some("To go on, say `/apply`."))).await;
        };
        if let Some(outage) = self.outage_of_aws().filter(|_| planning_failed(&standing.plan)) {
            self.state.outdated = true;
            self.save_state().await?;
            return Err(outage);
        }
        let (plan, open) = (&standing.plan, Facts { stage: Stage::Open, ..standing.facts.clone() });
        let waiting: BTreeSet<_> = (plan.members.iter())
            .filter(|member| gate::timing(member, plan, &open) == ApplyTiming::AfterMerge)
            .map(|member| member.name.clone())
            .collect();
        if waiting.is_empty() {
            self.refresh().await?;
            let is_stuck = gate::unplanned_change(plan, &standing.facts).is_some();
            if planning_failed(plan)
                || is_stuck
                || (self.state.after_merge && standing.owes_apply())
            {
                let next = "Do what the plan comment says, then say `/apply`.";
                self.reply(Reply::new(format!("{NOT_APPLIED}. {next}"))).await?;
            }
            return Ok(JobResult::Noted);
        }
        self.state.after_merge = true;
        // A merge starts the pull request's own workflow, which must not have the apply role.
        if self.bot.stateless {
            self.reply(Reply::new(format!("Merged. Say `/apply` to apply {}.", names(waiting))))
                .await?;
            return self.refresh().await;
        }
        self.apply(&commits, &standing, Some(&waiting)).await
    }

    /// Plans again first wherever the stored plan may no longer be true: the engine checks only
    /// the members that it is to execute. `None` if that was cancelled.
    async fn fresh_standing(&mut self, commits: &Commits, at: i64) -> Result<Option<PlanStatus>> {
        let shown = self.published.iter().filter(|plan| plan.shown_by(at));
        let seen: BTreeSet<Digest> =
            shown.flat_map(|plan| plan.members.values().copied()).collect();
        let mut standing = self.standing(commits).await?;
        if self.current().is_none()
            || !standing.stale.is_empty()
            || !standing.unlocked.is_empty()
            || standing.plan.members.iter().any(|member| member.spec().is_none())
            || gate::has_lost_its_rules(&standing.plan, &standing.facts)
            || self.merge_adds_links(commits).await?
        {
            self.plan_and_publish(commits).await?;
            standing = self.standing(commits).await?;
        }
        // Read after the locks: a holder that has let go by merging has moved the base first.
        let now = self.commits().await?;
        if now.tip.id != commits.tip.id {
            standing.facts.behind = self.behind(&now).await?;
        }
        standing.facts.unseen = (standing.plan.members.iter())
            .filter(|member| member.digest().is_some_and(|digest| !seen.contains(&digest)))
            .map(|member| member.name.clone())
            .collect();
        Ok((!self.job.cancel.is_cancelled()).then_some(standing))
    }

    async fn apply(
        &mut self,
        commits: &Commits,
        standing: &PlanStatus,
        chosen: Option<&BTreeSet<MemberName>>,
    ) -> Result<JobResult> {
        let authorization = match gate::authorize(&standing.plan, chosen, &standing.facts) {
            Ok(authorization) => authorization,
            Err(refusals) => {
                self.turn_down(commits, refusal(standing, &refusals)).await?;
                return Ok(super::apply_reply::turned_down(&refusals));
            }
        };
        let Some(relocked) = self.relock(standing).await? else {
            return self.turn_down(commits, Reply::new(format!("Not applied. {OUTRUN}"))).await;
        };
        if authorization.members().is_empty() {
            self.publish(commits).await?;
            self.reply(Reply::new(match (relocked, chosen) {
                (true, _) => "The stacks are as this pull request has them, and are locked again.",
                (false, Some(_)) => "Nothing to apply: the plan has no changes left for those.",
                (false, None) => "Nothing to apply: the plan has no changes left.",
            }))
            .await?;
            return Ok(JobResult::Applied);
        }
        let record = ApplyRecord {
            login: self.job.sender(),
            commit: commits.subject().id.clone(),
            rules: commits.rules.id.clone(),
            authorization,
            end: None,
        };
        self.bot.store.save_apply(&self.job.lease, self.key, &record, &audit(&record)).await?;
        self.carry_out(record).await
    }

    async fn turn_down(&mut self, commits: &Commits, reply: Reply) -> Result<JobResult> {
        self.release_locks_if_closed().await?;
        self.publish(commits).await?;
        self.refuse(reply).await
    }

    /// Takes back the locks on unlocked stacks that need no change, and says whether there were
    /// any. `None` where another pull request holds one.
    async fn relock(&self, standing: &PlanStatus) -> Result<Option<bool>> {
        let stacks: BTreeSet<StackKey> = (standing.plan.members.iter())
            .filter(|member| member.is_settled() && standing.unlocked.contains(&member.stack))
            .map(|member| member.stack.clone())
            .collect();
        let (locks, holder) = (&self.bot.locks, self.holder());
        if !stacks.is_empty() && !locks.lock(&self.job.lease, &stacks, &holder).await? {
            return Ok(None);
        }
        for stack in &stacks {
            locks.release(&self.job.lease, stack, ClaimKind::Diverged, &holder).await?;
        }
        Ok(Some(!stacks.is_empty()))
    }

    /// Goes on from wherever an earlier attempt stopped.
    pub async fn carry_out(&mut self, mut record: ApplyRecord) -> Result<JobResult> {
        let end = match record.end.take() {
            Some(end) => end,
            None => self.execute(&record).await?,
        };
        self.finish_apply(record, end).await
    }

    async fn execute(&mut self, record: &ApplyRecord) -> Result<ApplyEnd> {
        let journal = self.bot.store.journal(&self.job.lease);
        let locked = self
            .bot
            .locks
            .lock(&self.job.lease, &stacks(&record.authorization), &self.holder())
            .await?;
        if !locked && journal.executions().await?.is_empty() {
            return Ok(ApplyEnd { stopped: Some(OUTRUN.to_owned()), ..ApplyEnd::default() });
        }
        let members =
            self.plan().iter().flat_map(|plan| &plan.members).map(|m| m.name.clone()).collect();
        self.state.applying = members;
        self.state.outdated = true;
        self.save_state().await?;
        let [version, rules] = self.versions([&record.commit, &record.rules]).await?;
        let tree = version.tree(&rules, |it| forbidden(it, self.job.roles.as_ref()));
        self.set_apply_status(StatusState::Pending, "Applying").await?;
        let applied = self.apply_with_progress(&tree, &record.authorization).await?;
        if let Some(outage) = self.outage_of_aws()
            && applied.members.iter().any(failed_untouched)
        {
            return Err(outage);
        }
        let stopped = self.job.cancel.is_cancelled().then(|| "It was cancelled.".to_owned());
        Ok(ApplyEnd { members: applied.members, verdict: applied.verdict, stopped })
    }
}

/// Whether the member failed before anything was executed, so that another attempt can start it.
fn failed_untouched(member: &MemberPlan) -> bool {
    member.status() == Status::Failed && !member.outcome().is_some_and(|it| it.executed)
}

pub fn stacks(authorization: &Authorization) -> BTreeSet<StackKey> {
    authorization.members().iter().map(|cleared| cleared.member().stack.clone()).collect()
}

fn audit(record: &ApplyRecord) -> Vec<AuditEntry> {
    let entry = |cleared: &gate::Cleared| {
        let approvers = Vec::from_iter(cleared.approvers().iter().map(String::as_str)).join(", ");
        let approvers = if approvers.is_empty() { "nobody else" } else { &approvers };
        AuditEntry::new(&record.login, "began applying")
            .of(&cleared.member().name, cleared.member().digest())
            .noting(format!("commit {}, approved by {approvers}", record.commit))
    };
    record.authorization.members().iter().map(entry).collect()
}

fn refusal(standing: &PlanStatus, refusals: &[Refusal]) -> Reply {
    let approve = standing.approve_command(refusals);
    let ready = standing.ready_command(refusals);
    let overtaken = refusals.iter().any(|it| matches!(it.reason, Reason::Overtaken(_)));
    let again = standing.owes_apply() && approve.is_none() && !overtaken;
    Reply::new("Not applied.")
        .list(refusals)
        .then(again.then_some("It is merged, so once that is dealt with, say `/apply`."))
        .then(
            approve.map(|command| format!("To approve this plan, say `{command}`. Then `/apply`.")),
        )
        .then(ready.map(|command| format!("`{command}` would apply what is ready.")))
}
