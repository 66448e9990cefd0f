//! A merge base found by git itself, for when GitHub's API gives up.

use anyhow::{Context, Result};

use super::cache::{CacheFolder, fetch_into, require_ids};
use super::{GitCache, Remote};
use crate::budget::spawn_blocking;

impl GitCache {
    /// Fetches the history of both commits, without any files, into a repository that is not kept.
    pub async fn find_merge_base(&self, remote: &Remote, ids: [&str; 2]) -> Result<String> {
        require_ids(&ids)?;
        let (root, url) = (self.root.clone(), remote.url.clone());
        let (_folder, git) = spawn_blocking(move || {
            let (folder, git) = CacheFolder::with_repository(&root)?;
            // A filter needs a remote that has a name.
            git.run(&["remote", "add", "--", "origin", &url])?;
            anyhow::Ok((folder, git))
        })
        .await??;
        let [base, head] = ids.map(str::to_owned);
        let args = ["--filter=tree:0", "origin", &base, &head];
        fetch_into(&git, &args, &remote.token).await.context("fetching the history")?;
        let found = spawn_blocking(move || git.run(&["merge-base", &base, &head])).await?;
        Ok(found.context("the branches have no commit in common")?.trim().to_owned())
    }
}
