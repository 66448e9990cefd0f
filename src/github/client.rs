//! The client for one repository.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use secrecy::SecretString;

use super::ancestry::MergeBases;
use super::api::{Result, retry};
use super::recent::RecentAnswers;
use super::{Api, Comment, Options, Repo, User};
use crate::model::ACTIONS_BOT;

/// How long a token that is handed to git stays good, at least.
const GIT_TOKEN_LIFE: Duration = Duration::from_mins(10);

/// GitHub's API for one repository. It is cheap to clone. An App's token is narrowed to the
/// repository, and renewed as it runs out.
#[derive(Clone)]
pub struct Client {
    /// Shared between clones, so that they share an App's token.
    pub(super) api: Arc<Api>,
    pub(super) repo: Repo,
    /// `None` for an App.
    pub(super) token: Option<SecretString>,
    /// The login that our comments appeared under when it was asked for.
    pub(super) login: String,
    /// The id of that account, where it is known.
    pub(super) account: Option<i64>,
    /// Set once the repository is found to have another name than `repo` says.
    pub(super) is_renamed: Arc<AtomicBool>,
    pub(super) known: Arc<LastingAnswers>,
}

/// Answers that are kept, to save requests.
#[derive(Default)]
pub(super) struct LastingAnswers {
    pub recent: RecentAnswers,
    pub merge_bases: MergeBases,
}

impl Client {
    /// Makes a client from a workflow's token, which writes as `github-actions[bot]`.
    pub fn of_action(options: &Options, repo: Repo, token: SecretString) -> anyhow::Result<Self> {
        let api = Arc::new(Api::with_token(options, token.clone())?);
        Ok(Self::new(api, repo, Some(token), ACTIONS_BOT.to_owned()))
    }

    pub(super) fn new(
        api: Arc<Api>,
        repo: Repo,
        token: Option<SecretString>,
        login: String,
    ) -> Self {
        Self {
            api,
            repo,
            token,
            login,
            account: None,
            is_renamed: Arc::default(),
            known: Arc::default(),
        }
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    /// The route of `tail`, such as `/pulls/7`, under this repository.
    pub fn route(&self, tail: impl std::fmt::Display) -> String {
        match self.is_renamed.load(Ordering::Relaxed) {
            // This is where GitHub redirects the old name, until another repository takes that.
            true => format!("/repositories/{}{tail}", self.repo.id),
            false => format!("/repos/{}{tail}", self.repo.full_name),
        }
    }

    /// Whether `user` is the account that this client writes as. No person's login can end in
    /// `[bot]`, so nobody can pass for it.
    pub fn is_us(&self, user: &User) -> bool {
        self.account
            .map_or_else(|| user.login.eq_ignore_ascii_case(&self.login), |id| id == user.id)
    }

    /// Whether this client's account wrote the comment.
    pub fn wrote(&self, comment: &Comment) -> bool {
        comment.user.as_ref().is_some_and(|user| self.is_us(user))
    }

    /// The password for git, whose user name is `x-access-token`. Ask again for each fetch.
    pub async fn git_token(&self) -> Result<SecretString> {
        if let Some(token) = &self.token {
            return Ok(token.clone());
        }
        let life = GIT_TOKEN_LIFE.try_into().unwrap_or_default();
        let ask = || self.api.crab.installation_token_with_buffer(life);
        retry(|| self.api.in_time("the request for a token", ask())).await
    }
}
