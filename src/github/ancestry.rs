//! Merge bases, with few requests: a workflow's token has 1,000 an hour, and a branch may have had
//! a hundred pushes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Deserialize;

use super::api::Result;
use super::types::WithSha;
use super::{Client, encode};
use crate::model::CommitSha;

/// A client that has more than this many forgets them all.
const MAX_REMEMBERED: usize = 2000;

const PAGE: usize = 100;

/// The merge bases that a client has learnt, by base and head.
#[derive(Default)]
pub(super) struct MergeBases(Mutex<BTreeMap<(CommitSha, CommitSha), CommitSha>>);

impl MergeBases {
    fn get(&self, base: &CommitSha, head: &CommitSha) -> Option<CommitSha> {
        self.all().get(&(base.clone(), head.clone())).cloned()
    }

    fn put(&self, base: &CommitSha, head: &CommitSha, merge_base: &CommitSha) {
        let mut all = self.all();
        if all.len() >= MAX_REMEMBERED {
            all.clear();
        }
        all.insert((base.clone(), head.clone()), merge_base.clone());
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<(CommitSha, CommitSha), CommitSha>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The parents of each commit that a head has and its base lacks.
#[derive(Default)]
struct OwnCommits(BTreeMap<CommitSha, Vec<CommitSha>>);

impl OwnCommits {
    /// The commits of the base at which the history of `commit` leaves the head's own. Its merge base
    /// is one of them, and depends on nothing else. Returns `None` for a commit that is not known.
    fn roots<'a>(&'a self, commit: &'a CommitSha) -> Option<BTreeSet<&'a CommitSha>> {
        if !self.0.contains_key(commit) && !self.0.values().flatten().any(|it| it == commit) {
            return None;
        }
        let (mut seen, mut next) = (BTreeSet::new(), vec![commit]);
        while let Some(commit) = next.pop() {
            if seen.insert(commit) {
                next.extend(self.0.get(commit).into_iter().flatten());
            }
        }
        seen.retain(|it| !self.0.contains_key(it));
        Some(seen)
    }
}

impl Client {
    /// Finds the merge base of two commits.
    pub async fn merge_base(&self, base: &CommitSha, head: &CommitSha) -> Result<CommitSha> {
        if let Some(known) = self.known.merge_bases.get(base, head) {
            return Ok(known);
        }
        let found = self.ask_merge_base(base, head).await?;
        self.known.merge_bases.put(base, head, &found);
        Ok(found)
    }

    /// Keeps a merge base that was found in another way, so that GitHub is not asked for it again.
    pub fn remember_merge_base(&self, base: &CommitSha, head: &CommitSha, found: &CommitSha) {
        self.known.merge_bases.put(base, head, found);
    }

    /// Learns the merge bases of `base` with those `commits` that are in the history of `head`, where
    /// that takes fewer requests than asking for each. [`Self::merge_base`] then has them.
    pub async fn learn_merge_bases(
        &self,
        base: &CommitSha,
        head: &CommitSha,
        mut commits: BTreeSet<&CommitSha>,
    ) -> Result<()> {
        let known = &self.known.merge_bases;
        commits.retain(|it| !it.is_null() && known.get(base, it).is_none());
        let Some(own) = self.own_commits(base, head, commits.len() / 3).await? else {
            return Ok(());
        };
        let mut by_roots = BTreeMap::<_, CommitSha>::new();
        for commit in commits {
            let Some(roots) = own.roots(commit) else { continue };
            let found = match (roots.first(), by_roots.get(&roots)) {
                (Some(&only), _) if roots.len() == 1 => only.clone(),
                (_, Some(found)) => found.clone(),
                (_, None) => self.merge_base(base, commit).await?,
            };
            known.put(base, commit, &found);
            by_roots.insert(roots, found);
        }
        Ok(())
    }

    /// Returns `None` unless all of them fit in so many pages.
    async fn own_commits(
        &self,
        base: &CommitSha,
        head: &CommitSha,
        pages: usize,
    ) -> Result<Option<OwnCommits>> {
        #[derive(Deserialize)]
        struct CommitsAhead {
            ahead_by: usize,
            commits: Vec<ParentedCommit>,
        }
        #[derive(Deserialize)]
        struct ParentedCommit {
            sha: CommitSha,
            parents: Vec<WithSha>,
        }

        let range = format!("{}...{}", encode(base.as_str()), encode(head.as_str()));
        let mut own = OwnCommits::default();
        for page in 1..=pages {
            let route = self.route(format!("/compare/{range}?per_page={PAGE}&page={page}"));
            let CommitsAhead { ahead_by, commits } = self.api.get(&route).await?;
            if ahead_by > pages * PAGE {
                break;
            }
            for ParentedCommit { sha, parents } in commits {
                own.0.insert(sha, parents.into_iter().map(|parent| parent.sha).collect());
            }
            if own.0.len() == ahead_by {
                return Ok(Some(own));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_rests_on_the_base_commits_that_its_history_reaches() {
        // The branch starts at the base's A, and its third commit merges the base's B.
        let parents = [("1", "A"), ("2", "1"), ("3", "2 B"), ("4", "3")];
        let parents = parents.map(|(id, of)| (id.into(), of.split(' ').map(Into::into).collect()));
        let own = OwnCommits(parents.into());
        for (commit, roots) in [("2", Some("A")), ("4", Some("AB")), ("B", Some("B")), ("x", None)]
        {
            let commit = commit.into();
            let found =
                own.roots(&commit).map(|it| String::from_iter(it.iter().map(|id| id.as_str())));
            assert_eq!(found.as_deref(), roots, "{commit}");
        }
    }
}
