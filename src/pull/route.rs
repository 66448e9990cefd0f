//! Which events are acted on, and where each waits its turn.

use crate::gate::{Command, Misuse};
use crate::github::{CommentAction, Event, EventKind, PullAction, ReviewState};
use crate::store::{Class, Route};

/// `None` where the event is ignored.
pub fn route(event: &Event) -> Option<Route> {
    if event.kind == EventKind::Drift {
        return Some(Route { queue: "drift".to_owned(), class: Class::Plan, supersedes: false });
    }
    let queue = queue(pull_number(event)?);
    let (class, supersedes) = match &event.kind {
        EventKind::Pull { action: PullAction::Merged, .. } => (Class::Apply, false),
        EventKind::Pull { action: PullAction::Drafted | PullAction::Ready, .. }
        | EventKind::Rerun { .. } => (Class::Plan, false),
        EventKind::Pull { .. } => (Class::Plan, true),
        EventKind::Comment { action: CommentAction::Created { .. }, .. } => match command(event)? {
            Ok(Command::Plan(_)) => (Class::Plan, false),
            Ok(Command::Apply(_)) => (Class::Apply, false),
            Ok(Command::Approve { .. }) => (Class::Quick, false),
            // These change nothing that another job writes, so they need not wait for one.
            Ok(Command::Cancel | Command::Unlock | Command::Help) | Err(_) => {
                let queue = format!("{queue}/at-once");
                return Some(Route { queue, class: Class::Quick, supersedes: false });
            }
        },
        EventKind::Comment { author, .. } => {
            author.as_ref().filter(|author| author.is_bot() && author.id != event.sender.id)?;
            (Class::Quick, false)
        }
        // Each reply to a line comment is a review, and takes no side.
        EventKind::Review { review, .. } if review.state == ReviewState::Other => return None,
        EventKind::Review { .. } | EventKind::MergeGroup { .. } | EventKind::Refresh { .. } => {
            (Class::Quick, false)
        }
        EventKind::Push { .. } | EventKind::Drift => return None,
    };
    Some(Route { queue, class, supersedes })
}

pub fn queue(number: i64) -> String {
    format!("pull/{number}")
}

/// Our own comments come back as events too, so no bot is obeyed.
pub fn command(event: &Event) -> Option<Result<Command, Misuse>> {
    match &event.kind {
        EventKind::Comment { action: CommentAction::Created { command: Some(line) }, .. }
            if !event.sender.is_bot() =>
        {
            Command::parse(line)
        }
        _ => None,
    }
}

pub fn pull_number(event: &Event) -> Option<i64> {
    match &event.kind {
        // `refs/heads/gh-readonly-queue/BRANCH/pr-NUMBER-COMMIT`
        EventKind::MergeGroup { head_ref, .. } => {
            head_ref.rsplit_once("/pr-")?.1.split('-').next()?.parse().ok()
        }
        EventKind::Rerun { external_id: Some(id), .. } => id.parse().ok(),
        _ => event.pull(),
    }
}
