//! Writing the one plan comment, and the record of what was written in it.

use anyhow::Result;

use super::alteration::hash;
use crate::github::Comment;
use crate::pull::{PullRequest, issue};
use crate::render::PullContext;
use crate::store::LatestPlan;

/// The first line of the plan comment.
pub const MARKER: &str = "<!-- stackgate:plan -->";

/// What every version of the comment says around the plan.
pub fn frame<'a>(pull: &PullRequest, latest: &'a LatestPlan) -> PullContext<'a> {
    let head = latest.commit.as_str();
    let (link, is_masked) = (pull.link(), issue::is_masked(pull));
    PullContext { marker: MARKER, head, link, is_masked, ..PullContext::default() }
}

/// Gives the comment this text, which is recorded first. Returns GitHub's time of the write.
pub async fn write(pull: &mut PullRequest<'_>, body: String) -> Result<i64> {
    let comment = match pull.comments.plan().cloned() {
        Some(comment) if hash(&comment.body) == hash(&body) => comment,
        found => {
            let hashes = found.iter().map(|found| hash(&found.body)).chain([hash(&body)]);
            pull.stored.record_comment(|it| it.begin_write(&body, hashes)).await?;
            put(pull, found.map(|found| found.id), &body).await?
        }
    };
    let (id, at) = (comment.id, comment.updated_at.as_second());
    let hashes = [hash(&body), hash(&comment.body)].into();
    pull.comments.listed.retain(|other| other.id != id);
    pull.comments.listed.push(comment);
    pull.comments.plan_id = Some(id);
    pull.stored.record_comment(|it| it.confirm_write(id, body, hashes, at)).await?;
    Ok(at)
}

async fn put(pull: &mut PullRequest<'_>, id: Option<i64>, body: &str) -> Result<Comment> {
    let client = &pull.cx.client;
    if let Some(id) = id {
        if let Some(comment) = client.update_comment(id, body).await? {
            return Ok(comment);
        }
        pull.comments.listed.retain(|deleted| deleted.id != id);
    }
    Ok(client.create_comment(pull.key.number, body).await?)
}
