//! The names by which GitHub knows commits, people and pull requests.

/// The full id of a git commit.
pub type CommitSha = String;

/// The name of a GitHub account, in lower case.
pub type Login = String;

/// The number of a pull request within its repository.
pub type PullNumber = i64;
