//! What a job asks of a pull request, and in which queue it waits. Pure.

use super::command::{Command, Misuse};
use crate::github::{
    CommentAction, EventKind, IssueAction, PullAction, PullReview, ReviewState, User,
};
use crate::model::{ACTIONS_BOT, CommitSha, Login, PullNumber};
use crate::store::{Class, Job, JobKind, PushRecord, Route};

/// Why a job looks at a pull request. No handler reads GitHub's event.
pub enum Trigger {
    /// It was opened, reopened or given another base.
    Opened,
    Pushed(PushRecord),
    /// It became a draft, or ready for review.
    DraftToggled,
    Closed,
    Merged(Login),
    /// It is to be planned, whatever was planned before.
    Replan,
    /// One of its builds has ended. If it was merged when that happened, this has who ran the build.
    Built(Option<Login>),
    /// Something has happened to a stack that it plans.
    Refresh,
    /// With the command that is in the review's text, if any.
    Reviewed(PullReview, Option<Misuse>),
    /// A merge queue waits for statuses on this commit.
    Enqueued(CommitSha),
    Command(CommandComment),
    CommentChanged(CommentChange),
}

/// A new comment that is meant for stackgate.
pub struct CommandComment {
    pub id: i64,
    /// GitHub's time, in seconds.
    pub at: i64,
    pub sender: User,
    pub command: Result<Command, Misuse>,
    /// Otherwise it is on a pull request.
    pub on_issue: bool,
}

/// Someone else's edit or deletion of a comment that a bot wrote.
pub struct CommentChange {
    pub id: i64,
    /// The time of the comment's last edit, by whomever.
    pub at: i64,
    pub author: User,
    pub by: Login,
    pub deleted: bool,
}

impl Trigger {
    /// Reads a job. Returns `None` where it asks nothing of a pull request.
    pub fn of(job: &Job) -> Option<(PullNumber, Self)> {
        let trigger = match &job.kind {
            JobKind::GitHub(event) => Self::of_event(job.sender.as_ref()?, event)?,
            JobKind::Refresh { .. } => Self::Refresh,
            JobKind::Replan { .. } => Self::Replan,
            JobKind::Built { closed, .. } => {
                Self::Built(job.sender.as_ref().filter(|_| *closed).map(User::actor))
            }
            JobKind::Drift => return None,
        };
        Some((job.pull()?, trigger))
    }

    fn of_event(sender: &User, event: &EventKind) -> Option<Self> {
        Some(match event.clone() {
            EventKind::Pull { head: after, action, .. } => match action {
                PullAction::Opened | PullAction::Reopened | PullAction::Retargeted => Self::Opened,
                PullAction::Pushed { before } => {
                    Self::Pushed(PushRecord { login: sender.actor(), before, after })
                }
                PullAction::Drafted | PullAction::Ready => Self::DraftToggled,
                PullAction::Closed => Self::Closed,
                // The handler of a merge finds out whether there was one.
                PullAction::Merged | PullAction::Ended => Self::Merged(sender.actor()),
            },
            EventKind::Comment {
                id,
                at,
                action: CommentAction::Created { command, stray },
                on_issue,
                ..
            } => {
                let command = command.and_then(|line| Command::parse(&line));
                let command = command.or_else(|| Misuse::misplaced(&stray).map(Err));
                // Our own comments come back as events too, and they quote commands.
                let command = command.filter(|it| {
                    let is_guess = it.as_ref().is_err_and(Misuse::is_guess);
                    !(sender.is_bot() && (is_guess || sender.actor().as_str() == ACTIONS_BOT))
                })?;
                let (at, sender) = (at.as_second(), sender.clone());
                Self::Command(CommandComment { id, at, sender, command, on_issue })
            }
            EventKind::Issue { action: IssueAction::Reopened, .. } => Self::Replan,
            EventKind::Issue { .. } => Self::Refresh,
            EventKind::Comment { id, at, action, author, .. } => {
                let author = author.filter(|it| it.is_bot() && it.id != sender.id)?;
                let (at, deleted) = (at.as_second(), action == CommentAction::Deleted);
                Self::CommentChanged(CommentChange { id, at, author, by: sender.actor(), deleted })
            }
            EventKind::Review { review, stray, .. } => {
                let misplaced = Misuse::misplaced(&stray).filter(|_| !sender.is_bot());
                // Each reply to a line comment is a review, and takes no side.
                if review.state == ReviewState::Other && misplaced.is_none() {
                    return None;
                }
                Self::Reviewed(review, misplaced)
            }
            EventKind::MergeGroup { head, .. } => Self::Enqueued(head),
            EventKind::Rerun { .. } => Self::Replan,
            EventKind::SuiteOpened { .. } | EventKind::RunEnded { .. } | EventKind::Push { .. } => {
                return None;
            }
        })
    }

    /// Whether it changes nothing that another job writes, so that it need not wait for one.
    pub(super) fn runs_at_once(&self) -> bool {
        let Self::Command(said) = self else { return false };
        match said.command {
            Ok(Command::Plan(_) | Command::Apply(_) | Command::Approve(_)) => false,
            Ok(Command::Emergency(_) | Command::Recover(_)) => false,
            Ok(Command::Cancel | Command::Unlock | Command::Help) | Err(_) => true,
        }
    }

    pub(super) fn route(&self, number: PullNumber) -> Route {
        let queue = queue(number) + if self.runs_at_once() { "/at-once" } else { "" };
        let class = match self {
            Self::Opened | Self::Pushed(_) | Self::Closed | Self::DraftToggled | Self::Replan => {
                Class::Plan
            }
            Self::Built(None) => Class::Plan,
            Self::Merged(_) | Self::Built(Some(_)) => Class::Apply,
            Self::Refresh | Self::Reviewed(..) | Self::Enqueued(_) | Self::CommentChanged(_) => {
                Class::Quick
            }
            Self::Command(comment) => match comment.command {
                Ok(Command::Plan(_)) => Class::Plan,
                // It plans again where the default branch has moved.
                Ok(Command::Approve(_)) if comment.on_issue => Class::Plan,
                Ok(Command::Apply(_) | Command::Emergency(_) | Command::Recover(_)) => Class::Apply,
                Ok(Command::Approve(_) | Command::Cancel | Command::Unlock | Command::Help)
                | Err(_) => Class::Quick,
            },
        };
        let supersedes = matches!(self, Self::Opened | Self::Pushed(_) | Self::Closed);
        Route { queue, class, supersedes }
    }
}

/// Says where a job waits. Returns `None` where there is nothing to do for it.
pub fn route(job: &Job) -> Option<Route> {
    let shared = |queue: &str, class| Route { queue: queue.to_owned(), class, supersedes: false };
    match job.kind {
        JobKind::Drift => Some(shared("drift", Class::Plan)),
        JobKind::GitHub(EventKind::RunEnded { .. }) => Some(shared("runs", Class::Quick)),
        JobKind::GitHub(EventKind::SuiteOpened { .. }) => Some(shared("suites", Class::Quick)),
        _ => Trigger::of(job).map(|(number, trigger)| trigger.route(number)),
    }
}

/// Names the queue of a pull request's jobs.
pub fn queue(number: PullNumber) -> String {
    format!("pull/{number}")
}
