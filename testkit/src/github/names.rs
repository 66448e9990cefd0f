//! Renames of the App and of repositories, and the redirects that they leave.

use super::auth::APP_LOGIN;
use super::call::Reply;
use super::state::{RepoState, State};
use super::{GitHub, Repo};

impl GitHub {
    /// Renames the App. Its account keeps its id, and its old comments show the new login. What the
    /// stand-in tells a test still has [`APP_LOGIN`].
    pub fn rename_app(&self, slug: &str) {
        self.state().app.login = format!("{slug}[bot]");
    }
}

impl Repo {
    /// Gives the repository another `owner/name` under the same owner. The old one redirects until
    /// another repository takes it. Handles, and [`Self::name`], stay as they were.
    pub fn rename(&self, name: &str) {
        self.write(|repo| repo.later_names.push(name.to_owned()));
    }
}

impl RepoState {
    /// The name that clients see.
    pub fn full_name(&self) -> &str {
        self.later_names.last().unwrap_or(&self.name)
    }
}

impl State {
    /// The login that clients see.
    pub fn shown_login<'a>(&'a self, login: &'a str) -> &'a str {
        if login == APP_LOGIN { &self.app.login } else { login }
    }

    /// The repository that once had this name, unless one has it now.
    pub fn renamed_from(&self, name: &str) -> Option<&RepoState> {
        let had = |repo: &&RepoState| {
            repo.later_names.iter().chain([&repo.name]).any(|it| it.eq_ignore_ascii_case(name))
        };
        self.repos.values().find(had).filter(|_| self.find_repo(name).is_none())
    }

    /// GitHub's answer under a repository's old name, where `target` is a path and its query. It
    /// leads to the same route under `/repositories/ID`, by 301 for a read and by 307 for a write.
    pub fn redirect(&self, name: &str, method: &str, target: &str) -> Option<Reply> {
        let by_id = format!("/repositories/{}", self.renamed_from(name)?.id);
        let target = target.replacen(&format!("/repos/{name}"), &by_id, 1);
        let moved = Reply::error(if method == "GET" { 301 } else { 307 }, "Moved Permanently");
        Some(moved.header("location", format!("{}{target}", self.web_url)))
    }

    /// Turns a path under `/repositories/ID` into the one under that repository's name.
    pub fn path_by_name(&self, path: &str, api_prefix: &str) -> Option<String> {
        let rest = path.strip_prefix(api_prefix)?.strip_prefix("/repositories/")?;
        let (id, tail) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let repo = self.repos.values().find(|repo| repo.id.to_string() == id)?;
        Some(format!("{api_prefix}/repos/{}{tail}", repo.full_name()))
    }
}
