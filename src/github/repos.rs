//! A repository's branches, and who may do what in it.

use serde::Deserialize;

use super::api::Result;
use super::types::WithSha;
use super::{Client, Permission, Repository, User, encode};
use crate::model::{CommitSha, Login};

#[derive(Deserialize)]
struct Collaborator {
    permission: Permission,
    user: Option<User>,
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

    pub async fn repository(&self) -> Result<Repository> {
        self.api.get(&self.route("")).await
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
