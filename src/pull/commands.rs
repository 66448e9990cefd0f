//! Who is obeyed, and the commands that need no plan.

use anyhow::Result;
use tracing::warn;

use super::reply::{Reply, names};
use super::{Bot, Job, JobResult, Session, route};
use crate::gate::{Command, Misuse};
use crate::github::{EventKind, Reaction};
use crate::store::{AuditEntry, Claim};

const HELP: &str = "\
A command is the first line of a new comment, from someone with write access.

| Command | What it does |
|---|---|
| `/plan` | Plans again. On a fork, it lets the newest commit be planned against AWS. |
| `/plan NAME…` | Also plans those members, components or environments, or `all`. |
| `/approve DIGEST` | Approves that plan. The plan comment has it ready to copy. |
| `/approve DIGEST --destructive` | Also allows its destructive changes. |
| `/apply` | Applies the approved plan. |
| `/apply NAME…` | Applies only those members, components or environments. |
| `/cancel` | Starts nothing more, and cancels running updates. |
| `/unlock` | Releases the stacks that this pull request has locked, or a lock in its way whose holder is gone. |
| `/help` | Shows this. |

Each also works as `/stackgate plan`, and so on.";

pub async fn obey(bot: &Bot, job: &Job, number: i64) -> Result<JobResult> {
    let (Some(command), EventKind::Comment { id, at, .. }) =
        (route::command(&job.event), &job.event.kind)
    else {
        return Ok(JobResult::Noted);
    };
    let (session, permission) = tokio::join!(
        Session::open(bot, job, number),
        job.client.permission(&job.event.sender.login)
    );
    let mut session = session?;
    if session.has_said(&job.reply_key()) {
        return Ok(JobResult::Noted);
    }
    // What has begun is finished, whatever has happened to its approvals or its sender since.
    if let Some(record) = bot.store.apply_record(&job.lease.job).await? {
        return session.carry_out(record).await;
    }
    if !permission?.can_write() {
        return deny(&session, &command).await;
    }
    let slow = matches!(command, Ok(Command::Plan(_) | Command::Apply(_)));
    let acknowledge = async {
        if slow && let Err(error) = job.client.react(*id, Reaction::Eyes).await {
            warn!(%error, "Could not acknowledge comment {id}");
        }
    };
    tokio::join!(session.obey(command, *id, at.as_second()), acknowledge).0
}

/// Once for each person and kind of command, so that a stranger cannot use up the write limit.
async fn deny(session: &Session<'_>, command: &Result<Command, Misuse>) -> Result<JobResult> {
    let sender = &session.job.event.sender;
    let verb = command.as_ref().map_or("unknown", Command::verb);
    let reply = Reply::new(format!(
        "Not done: `{}` has no write access to this repository. Ask someone who has.",
        sender.login
    ));
    session.say(&format!("denied-{}-{verb}", sender.id), reply).await?;
    Ok(JobResult::Refused)
}

impl Session<'_> {
    async fn obey(
        &mut self,
        command: Result<Command, Misuse>,
        id: i64,
        at: i64,
    ) -> Result<JobResult> {
        let reply = match command {
            Err(misuse) => return self.refuse(Reply::new(misuse.to_string())).await,
            Ok(Command::Plan(words)) => return self.plan_command(&words, at).await,
            Ok(Command::Apply(words)) => return self.apply_command(&words, at).await,
            Ok(Command::Approve { digest, destructive }) => {
                return self.approve_command(id, at, &digest, destructive).await;
            }
            Ok(Command::Help) => Reply::markdown(HELP),
            Ok(Command::Cancel) => self.cancel().await?,
            Ok(Command::Unlock) if self.bot.store.is_applying(self.key).await? => {
                let running = "Not unlocked: an apply is running. Wait for it, or `/cancel` it.";
                return self.refuse(Reply::new(running)).await;
            }
            Ok(Command::Unlock) => self.unlock().await?,
        };
        self.reply(reply).await?;
        Ok(JobResult::Noted)
    }

    async fn cancel(&self) -> Result<Reply> {
        let (store, lease) = (&self.bot.store, &self.job.lease);
        let jobs = store.cancel(self.key.repository, &route::queue(self.key.number), lease).await?;
        // With no shared store, whoever applies finds this command among the comments.
        if jobs == 0 && !self.bot.stateless {
            return Ok(Reply::new("Nothing is running, so there is nothing to cancel."));
        }
        store.audit(lease, self.key, AuditEntry::new(&self.job.sender(), "cancelled")).await?;
        Ok(Reply::new(
            "Cancelling: nothing more will start, and running updates will roll back. A stack \
             that is being created or deleted cannot be stopped.",
        ))
    }

    /// This pull request's own locks stay: whoever says it is clearing the way for an `/apply`.
    async fn unlock_stranded(&self, locks: &[Claim]) -> Result<Reply> {
        let here = &self.job.event.repository;
        let held: Vec<_> = (locks.iter())
            .map(|lock| format!("`{}`, held by {}", lock.stack.name, lock.holder.seen_from(here)))
            .collect();
        let entry = AuditEntry::new(&self.job.sender(), "unlocked");
        let entry = entry.noting(held.join("; ").replace('`', ""));
        self.bot.store.audit(&self.job.lease, self.key, entry).await?;
        for Claim { stack, holder, .. } in locks {
            self.bot.release_locks(self.job, holder, &[stack.clone()].into(), false).await?;
        }
        Ok(Reply::new("Unlocked what a pull request held that stackgate can no longer hear:")
            .list(held)
            .then(Some("Nothing was rolled back, so `/apply` may undo what it applied.")))
    }

    async fn unlock(&self) -> Result<Reply> {
        let (bot, holder) = (self.bot, self.holder());
        let stranded = self.stranded_locks().await?;
        if !stranded.is_empty() {
            return self.unlock_stranded(&stranded).await;
        }
        let stacks = bot.locks.locked_by(&holder).await?;
        if stacks.is_empty() {
            return Ok(Reply::new(
                "This pull request holds no locks. To release another's, say `/unlock` there.",
            ));
        }
        let stacks = names(stacks.iter().map(|stack| &stack.name));
        let entry = AuditEntry::new(&self.job.sender(), "unlocked").noting(stacks.replace('`', ""));
        bot.store.audit(&self.job.lease, self.key, entry).await?;
        // The status goes first: once the locks are gone, another attempt would find nothing to do.
        self.reset_apply_status().await?;
        bot.unlock(self.job, &holder, self.pull.is_merged()).await?;
        bot.refresh_later(self.job, self.key.number).await?;
        Ok(Reply::new(format!(
            "Unlocked {stacks}. Nothing was rolled back, so other plans will say that this pull \
             request left them diverged."
        ))
        .then(self.pull.is_open().then_some("`/apply` locks them again.")))
    }
}
