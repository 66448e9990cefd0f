//! The names by which GitHub knows commits, people and pull requests.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// How the login of a GitHub App ends. No person's can.
pub const BOT_SUFFIX: &str = "[bot]";

/// The login of every workflow's own token, which any writer can use.
pub const ACTIONS_BOT: &str = "github-actions[bot]";

/// The full id of a git commit.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CommitSha(String);

impl CommitSha {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The first seven digits, as GitHub shows them.
    pub fn short(&self) -> &str {
        self.0.get(..7).unwrap_or(&self.0)
    }

    /// Whether it is all zeros, which stands for a branch that does not exist.
    pub fn is_null(&self) -> bool {
        self.0.bytes().all(|digit| digit == b'0')
    }
}

impl<T: Into<String>> From<T> for CommitSha {
    fn from(id: T) -> Self {
        Self(id.into())
    }
}

/// The name of a GitHub account, in lower case, since GitHub ignores case in it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Login(String);

impl Login {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the account is a GitHub App's.
    pub fn is_bot(&self) -> bool {
        self.0.ends_with(BOT_SUFFIX)
    }
}

impl<T: AsRef<str>> From<T> for Login {
    fn from(login: T) -> Self {
        Self(login.as_ref().to_lowercase())
    }
}

impl Borrow<str> for Login {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// The number of a pull request within its repository, or of an issue: the two share their numbers.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::From,
)]
pub struct PullNumber(pub i64);

macro_rules! display_the_field {
    ($($id:ty),*) => {$(
        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

display_the_field!(CommitSha, Login, PullNumber);

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_is_stored_as_its_bare_value_and_a_login_in_lower_case() {
        let ids: (CommitSha, Login, PullNumber) = from_value(json!(["ab", "CI[Bot]", 7])).unwrap();
        assert_eq!(json!(ids), json!(["ab", "ci[bot]", 7]));
        assert!(ids.1.is_bot() && !Login::from("robot").is_bot());
    }
}
