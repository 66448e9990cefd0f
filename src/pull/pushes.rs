//! Whose inputs each push changed, so that nobody approves their own work.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;

use tracing::warn;

use super::PullRequest;
use super::commits::{self, Commits, Revision};
use crate::budget::spawn_blocking;
use crate::config::FILE;
use crate::files::Files;
use crate::gate::{MemberIdentity, Push};
use crate::github::BranchActivity;
use crate::model::{CommitSha, Login};
use crate::store::PushRecord;

/// Who pushed where GitHub names nobody, as with a deploy key. It counts as a bot.
pub const UNNAMED: &str = "unknown[bot]";

/// The pushes of these people, and of every bot. An issue has no branch of its own, so it has none.
pub async fn pushes(
    pull: &PullRequest<'_>,
    commits: &Commits,
    people: BTreeSet<Login>,
) -> Result<Vec<Push>> {
    if pull.is_issue() {
        return Ok(Vec::new());
    }
    let mut records = pull.store.pushes().await?;
    records.extend(branch_activity(pull, commits).await?);
    records.retain(|record| people.contains(&record.login) || record.login.is_bot());
    // A push may be both stored and listed.
    let mut seen = BTreeSet::new();
    records.retain(|record| seen.insert(record.clone()));
    let ends = records.iter().flat_map(|push| [&push.before, &push.after]).collect();
    let target = commits::target(pull, &commits.tip.id);
    if let Err(error) = pull.cx.client.learn_merge_bases(target, &commits.head.id, ends).await {
        warn!("Asking about each push by itself: {error}");
    }
    let mut pushes = Vec::new();
    for record in records {
        let touched = touched_by(pull, &record, commits).await.unwrap_or_else(|error| {
            warn!("Taking the push of {} to have changed everything: {error:#}", record.after);
            None
        });
        pushes.push(Push { login: record.login, touched });
    }
    Ok(pushes)
}

/// GitHub's own record has the pushes from before the pull request was opened, and those whose
/// events have not arrived. An older GitHub Enterprise Server has none, and a fork's is not ours.
async fn branch_activity(pull: &PullRequest<'_>, commits: &Commits) -> Result<Vec<PushRecord>> {
    if pull.is_fork() {
        return Ok(Vec::new());
    }
    Ok(pushes_until(pull.cx.client.activity(&pull.head.name).await?, &commits.merge_base.id))
}

/// The pushes to a branch since it was made, or was last at `base`.
pub fn pushes_until(newest_first: Vec<BranchActivity>, base: &CommitSha) -> Vec<PushRecord> {
    let records = newest_first
        .into_iter()
        // A merged pull request's branch may have been deleted since.
        .skip_while(|push| push.after.is_null())
        .take_while(|push| !push.after.is_null() && push.after != *base)
        .map(|push| PushRecord {
            login: push.actor.map_or(UNNAMED.into(), |actor| actor.actor()),
            before: push.before,
            after: push.after,
        });
    records.collect()
}

async fn touched_by(
    pull: &PullRequest<'_>,
    push: &PushRecord,
    commits: &Commits,
) -> Result<Option<BTreeSet<MemberIdentity>>> {
    let target = commits::target(pull, &commits.tip.id);
    let new_base = commits::merge_base(pull, target, &push.after).await?;
    if new_base == push.after {
        return Ok(Some(BTreeSet::new()));
    }
    let before = if push.before.is_null() { &new_base } else { &push.before };
    let old_base = commits::merge_base(pull, target, before).await?;
    let ids = [before, &push.after, &old_base, &new_base];
    let versions = commits::versions(pull.cx, &pull.repository, ids).await?;
    let [before, after, ..] = versions.clone();
    let own = spawn_blocking(move || own_paths(&versions)).await?;
    let config_before = if own.contains(FILE) { &before } else { &after };
    if own.contains(FILE) && !after.problems.is_empty() {
        return Ok(None);
    }
    let head = &commits.head;
    let changes = |version: &Revision| {
        let changes = version.commit.changes_since(&before.commit).only(own.clone());
        // Any file can reach a build, whatever its `sources` say.
        let builds = commits.rules.config.builds.iter();
        builds.fold(changes, |changes, build| changes.with_build(&build.path, |_| true))
    };
    let mut touched = commits.touched(&after, config_before, changes(&after)).await?;
    // A member may have begun to use one of the files later.
    touched.extend(commits.touched(head, head, changes(head)).await?);
    Ok(Some(touched))
}

/// The paths where a push differs from merging the base branch, which is all that "Update branch"
/// or a clean rebase does.
fn own_paths(versions: &[Revision; 4]) -> BTreeSet<String> {
    let [before, after, old_base, new_base] = versions;
    let pushed = after.commit.changes_since(&before.commit);
    let brought = new_base.commit.changes_since(&old_base.commit);
    let files = versions.each_ref().map(|version| version.commit.files());
    let from_base: BTreeSet<_> = brought.paths().collect();
    let is_own = |path: &&str| !from_base.contains(path) || !is_merge(path, &files);
    pushed.paths().chain(brought.paths()).filter(is_own).map(str::to_owned).collect()
}

fn is_merge(path: &str, files: &[Arc<dyn Files>; 4]) -> bool {
    let [before, after, old_base, new_base] = files.each_ref().map(|files| files.content_id(path));
    if before == old_base || before == new_base {
        return after == new_base;
    }
    merges_cleanly(path, files).unwrap_or(false)
}

fn merges_cleanly(path: &str, files: &[Arc<dyn Files>; 4]) -> Result<bool> {
    let [before, after, old_base, new_base] = files;
    let folder = tempfile::tempdir()?;
    let mut git = Command::new("git");
    git.current_dir(&folder).args(["merge-file", "--stdout", "--quiet"]);
    for (name, files) in [("ours", before), ("base", old_base), ("theirs", new_base)] {
        std::fs::write(folder.path().join(name), files.read(path)?)?;
        git.arg(name);
    }
    let merged = git.output()?;
    Ok(merged.status.success() && merged.stdout == *after.read(path)?)
}
