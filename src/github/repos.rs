//! A repository's branches, and who may do what in it.

use std::sync::atomic::Ordering;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::api::Result;
use super::types::WithSha;
use super::{Client, Permission, Repository, User, encode};
use crate::model::{CommitSha, Login};

#[derive(Deserialize)]
struct Collaborator {
    permission: Permission,
    user: Option<User>,
}

#[derive(Deserialize)]
struct TopFolder {
    tree: Vec<WithPath>,
    truncated: bool,
}

#[derive(Deserialize)]
struct WithPath {
    path: String,
}

/// What a client can tell of a team.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TeamAccess {
    Readable,
    /// There is none of that name, or it is hidden.
    Unknown,
    /// The token lacks the permission `members`.
    Forbidden,
}

/// One move of a branch, from GitHub's activity log. A commit of all zeros is none.
#[derive(Deserialize)]
pub struct BranchActivity {
    pub before: CommitSha,
    pub after: CommitSha,
    pub actor: Option<User>,
}

impl Client {
    /// A branch's last 100 moves, newest first. An older GitHub Enterprise Server lists none.
    pub async fn activity(&self, branch: &str) -> Result<Vec<BranchActivity>> {
        let route = self.route(format!("/activity?per_page=100&ref=refs/heads/{}", encode(branch)));
        Ok(self.api.find(&route).await?.unwrap_or_default())
    }

    /// Reads the repository. Where it has been renamed, this client goes by its id from now on.
    pub async fn repository(&self) -> Result<Repository> {
        let named = self.api.find::<Repository>(&self.route("")).await?;
        let repository = match named.filter(|it| it.id == self.repo.id) {
            Some(repository) => repository,
            None => self.api.get(&format!("/repositories/{}", self.repo.id)).await?,
        };
        self.is_renamed.store(repository.full_name != self.repo.full_name, Ordering::Relaxed);
        Ok(repository)
    }

    /// Whether a commit's top folder has an entry of this name, or too many to tell.
    pub async fn may_have(&self, commit: &CommitSha, name: &str) -> Result<bool> {
        let route = self.route(format!("/git/trees/{}", encode(commit.as_str())));
        let TopFolder { tree, truncated } = self.api.get(&route).await?;
        Ok(truncated || tree.iter().any(|entry| entry.path == name))
    }

    /// Finds the commit that a branch is at, if there is such a branch.
    pub async fn branch_tip(&self, branch: &str) -> Result<Option<CommitSha>> {
        self.ref_target(&format!("heads/{branch}")).await
    }

    /// Asks for the merge base of two commits. [`Self::merge_base`] remembers the answer.
    pub(super) async fn ask_merge_base(
        &self,
        base: &CommitSha,
        head: &CommitSha,
    ) -> Result<CommitSha> {
        #[derive(Deserialize)]
        struct Comparison {
            merge_base_commit: WithSha,
        }

        let (base, head) = (encode(base.as_str()), encode(head.as_str()));
        let route = self.route(format!("/compare/{base}...{head}?per_page=1"));
        Ok(self.api.get::<Comparison>(&route).await?.merge_base_commit.sha)
    }

    pub async fn permission(&self, login: &Login) -> Result<Permission> {
        Ok(self.collaborator(login.as_str()).await?.map_or(Permission::None, |it| it.permission))
    }

    /// Whether someone may read the repository. The id must match too, since a login can change hands.
    pub async fn can_read(&self, user: &User) -> anyhow::Result<bool> {
        let found = self.collaborator(&user.login).await?;
        let reader = found.filter(|it| it.permission >= Permission::Read).and_then(|it| it.user);
        Ok(reader.is_some_and(|it| it.id == user.id))
    }

    async fn collaborator(&self, login: &str) -> Result<Option<Collaborator>> {
        self.api.find(&self.route(format!("/collaborators/{}/permission", encode(login)))).await
    }

    /// Whether this attempt at a workflow run has yet to end.
    pub async fn is_running(&self, run: u64, attempt: u32) -> Result<bool> {
        #[derive(Deserialize)]
        struct WorkflowRun {
            status: Option<String>,
            run_attempt: u32,
        }

        let found =
            self.api.find::<WorkflowRun>(&self.route(format!("/actions/runs/{run}"))).await?;
        let found = found.filter(|it| it.run_attempt == attempt);
        Ok(found.is_some_and(|it| it.status.as_deref() != Some("completed")))
    }

    /// Looks for a team, since asking after a member does not tell a stranger from a misspelt team.
    pub async fn team_access(&self, org: &str, team: &str) -> Result<TeamAccess> {
        let route = format!("/orgs/{}/teams/{}", encode(org), encode(team));
        match self.api.find::<IgnoredAny>(&route).await {
            Ok(Some(_)) => Ok(TeamAccess::Readable),
            Ok(None) => Ok(TeamAccess::Unknown),
            Err(error) if error.status() == Some(403) => Ok(TeamAccess::Forbidden),
            Err(error) => Err(error),
        }
    }

    /// Whether someone is in a team. Members of child teams count; people who are only invited do not.
    pub async fn is_team_member(&self, org: &str, team: &str, login: &Login) -> Result<bool> {
        #[derive(Deserialize)]
        struct Membership {
            state: String,
        }

        let (org, team, login) = (encode(org), encode(team), encode(login.as_str()));
        let route = format!("/orgs/{org}/teams/{team}/memberships/{login}");
        let membership = self.api.find::<Membership>(&route).await?;
        Ok(membership.is_some_and(|membership| membership.state == "active"))
    }
}
