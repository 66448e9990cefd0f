//! Keeps CloudFormation's answers from one plan of a pull request to the next, so that a push pays
//! only for what it changed. `planner/reuse.rs` decides whether an answer still holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::held_answers::size;
use super::{PullRequest, Trigger};
use crate::engine::{KeptAnswer, Reuse};
use crate::model::{Digest, MemberName};
use crate::store::AnswerRow;

/// The most that is kept of one answer, and of one pull request's. Past it, a change set is made anew.
const ANSWER_BYTES: usize = 1 << 20;
const PULL_BYTES: usize = 8 << 20;

/// For each member whose kept answer changes, the new one if there is any.
type Replacements = BTreeMap<MemberName, Option<KeptAnswer>>;

/// Reads the answers that a plan may reuse. Returns `None` where none is to be kept either.
pub async fn begin(pull: &PullRequest<'_>) -> Result<Option<Arc<Reuse>>> {
    let held = pull.cx.host.held_answers().filter(|_| pull.is_open() && !pull.is_issue());
    let Some(held) = held else { return Ok(None) };
    // Whoever asks for a plan, or for an apply, is owed what CloudFormation says now.
    if !matches!(
        pull.trigger,
        Trigger::Opened | Trigger::Pushed(_) | Trigger::DraftToggled | Trigger::Built(_)
    ) {
        forget_all(pull).await?;
    }
    let read = |(member, row)| match row {
        AnswerRow::Whole { key, text } => {
            Some((member, KeptAnswer { key, text, is_secret: false }))
        }
        AnswerRow::Ticket(ticket) => Some((member, held.get(&ticket)?)),
    };
    let earlier = pull.store.answers().await?.into_iter().filter_map(read).collect();
    Ok(Some(Arc::new(Reuse::new(earlier))))
}

/// Keeps a plan's new answers for the next one.
pub async fn keep(pull: &PullRequest<'_>, reuse: Option<&Reuse>) -> Result<()> {
    let Some(reuse) = reuse else { return Ok(()) };
    replace(pull, within_limits(reuse.earlier(), reuse.take_replacements())).await
}

/// Voids these members' answers.
pub async fn forget(pull: &PullRequest<'_>, members: BTreeSet<MemberName>) -> Result<()> {
    replace(pull, members.into_iter().map(|member| (member, None)).collect()).await
}

/// Voids all of a pull request's answers.
pub async fn forget_all(pull: &PullRequest<'_>) -> Result<()> {
    let Some(held) = pull.cx.host.held_answers() else { return Ok(()) };
    held.release(pull.key, |_| true);
    pull.store.forget_answers().await
}

async fn replace(pull: &PullRequest<'_>, replacements: Replacements) -> Result<()> {
    let Some(held) = pull.cx.host.held_answers() else { return Ok(()) };
    held.release(pull.key, |member| replacements.contains_key(member));
    let (mut rows, mut secret) = (Vec::new(), BTreeMap::new());
    for (member, answer) in replacements {
        let row = answer.map(|answer| match answer {
            KeptAnswer { key, text, is_secret: false } => AnswerRow::Whole { key, text },
            answer => {
                let ticket = Digest::of_bytes(rand::random::<[u8; 32]>());
                secret.insert(ticket, (member.clone(), answer));
                AnswerRow::Ticket(ticket)
            }
        });
        rows.push((member, row));
    }
    pull.store.set_answers(&rows).await?;
    held.hold(pull.key, secret);
    Ok(())
}

/// Drops the answers that do not fit. The new ones get the room first.
fn within_limits(
    earlier: &BTreeMap<MemberName, KeptAnswer>,
    mut replacements: Replacements,
) -> Replacements {
    let mut room = PULL_BYTES;
    let mut fits = |answer: &KeptAnswer| {
        let fits = size(answer) <= room.min(ANSWER_BYTES);
        room -= if fits { size(answer) } else { 0 };
        fits
    };
    replacements.values_mut().for_each(|new| drop(new.take_if(|it| !fits(it))));
    for (member, answer) in earlier {
        if !replacements.contains_key(member) && !fits(answer) {
            replacements.insert(member.clone(), None);
        }
    }
    replacements
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_kept_up_to_their_limits_and_no_further() {
        let answer = |(n, bytes): (usize, usize)| {
            let (key, text) = (Digest::of_bytes(""), "x".repeat(bytes - 256));
            (MemberName::from(n.to_string().as_str()), KeptAnswer { key, text, is_secret: false })
        };
        let dropped = |earlier: &[(usize, usize)], new: &[(usize, usize)]| {
            let earlier = earlier.iter().copied().map(answer).collect();
            let new = new.iter().copied().map(answer).map(|(member, it)| (member, Some(it)));
            let all = within_limits(&earlier, new.collect()).into_iter();
            Vec::from_iter(all.filter(|(_, it)| it.is_none()).map(|(member, _)| member.to_string()))
        };
        let one = testkit::limits::stated("One answer", 1 << 20);
        let all = testkit::limits::stated("One pull request's answers", 8 << 20);
        assert_eq!(dropped(&[], &[(1, one), (2, one + 1)]), ["2"]);
        let full = Vec::from_iter((0..all / one).map(|n| (n, one)));
        assert_eq!(dropped(&full, &full[..2]), [""; 0]);
        assert_eq!(dropped(&full, &[(9, 256)]), ["7"]);
        assert_eq!(dropped(&[], &[&full[..], &[(9, 256)]].concat()), ["9"]);
    }
}
