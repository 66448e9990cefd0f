//! Whether a repository uses stackgate at all. The App is often installed on all of an owner's.

use anyhow::Result;

use super::{PullRequest, Trigger};
use crate::config::FILE;

/// Whether to leave the pull request alone: nobody has asked for anything, it was never planned, and
/// neither it, its base nor the default branch has a config. It fetches nothing.
pub async fn is_unused(pull: &PullRequest<'_>) -> Result<bool> {
    let is_unasked = matches!(
        pull.trigger,
        Trigger::Opened
            | Trigger::Pushed(_)
            | Trigger::DraftToggled
            | Trigger::Merged(_)
            | Trigger::Enqueued(_)
    );
    let was_planned = pull.stored.latest().is_some() || pull.stored.state().outdated;
    if !is_unasked || was_planned || !pull.cx.is_of_app() {
        return Ok(false);
    }
    let client = &pull.cx.client;
    // The head nearly always settles it, and in one request. Its failure matters only if it must.
    let in_head = client.may_have(&pull.head.sha, FILE).await;
    if matches!(in_head, Ok(true)) {
        return Ok(false);
    }
    let mut branches = vec![&pull.repository.default_branch, &pull.base.name];
    branches.dedup();
    for branch in branches {
        if let Some(tip) = client.branch_tip(branch).await?
            && client.may_have(&tip, FILE).await?
        {
            return Ok(false);
        }
    }
    Ok(!in_head?)
}
