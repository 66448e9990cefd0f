//! Which repositories the server works for, and which roles each may use.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use globset::{Glob, GlobBuilder, GlobMatcher, GlobSet};

/// The operator's lists of repositories and roles.
pub struct RepositoryAccess {
    pub repositories: Vec<GlobMatcher>,
    /// `None` allows any role.
    pub roles: Option<Vec<Grant>>,
}

/// The roles that some repositories may use.
pub struct Grant {
    repositories: GlobMatcher,
    roles: Vec<Glob>,
}

impl RepositoryAccess {
    pub fn allows(&self, repository: &str) -> bool {
        self.repositories.iter().any(|pattern| pattern.is_match(repository))
    }

    /// The roles that a repository may use, where `None` allows any. Once roles are listed, a
    /// repository that no entry names has none.
    pub fn roles(&self, repository: &str) -> Result<Option<GlobSet>> {
        let Some(grants) = &self.roles else { return Ok(None) };
        let granted = grants.iter().filter(|grant| grant.repositories.is_match(repository));
        Ok(Some(GlobSet::new(granted.flat_map(|grant| &grant.roles))?))
    }
}

/// Reads patterns between commas or spaces.
pub fn parse_repositories(list: &str) -> Result<Vec<GlobMatcher>> {
    let patterns = list.split(|it: char| it == ',' || it.is_whitespace());
    let patterns = Vec::from_iter(patterns.filter(|it| !it.is_empty()));
    ensure!(!patterns.is_empty(), "name at least one repository, as `owner/name` or `owner/*`");
    patterns.into_iter().map(repository_pattern).collect()
}

pub fn parse_grants(table: &serde_json::Value) -> Result<Vec<Grant>> {
    let grant = |(repositories, roles): (String, Vec<String>)| {
        let roles = roles.iter().map(|role| role_pattern(role)).collect::<Result<_>>()?;
        Ok(Grant { repositories: repository_pattern(&repositories)?, roles })
    };
    serde_json::from_value::<BTreeMap<_, _>>(table.clone())?.into_iter().map(grant).collect()
}

/// GitHub ignores case in these names.
fn repository_pattern(pattern: &str) -> Result<GlobMatcher> {
    let parts: Vec<_> = pattern.split('/').collect();
    let is_pair = parts.len() == 2 && !parts.contains(&"");
    ensure!(is_pair, "`{pattern}` is not of the form `owner/name` or `owner/*`");
    let glob = GlobBuilder::new(pattern).case_insensitive(true).literal_separator(true).build();
    Ok(glob.with_context(|| format!("in `{pattern}`"))?.compile_matcher())
}

fn role_pattern(pattern: &str) -> Result<Glob> {
    ensure!(
        pattern == "*" || pattern.starts_with("arn:"),
        "`{pattern}` is not a role's ARN, such as `arn:aws:iam::111111111111:role/stackgate-*`"
    );
    Glob::new(pattern).with_context(|| format!("in `{pattern}`"))
}
