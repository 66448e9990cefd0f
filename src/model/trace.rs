//! Where a plan or an apply came from, in the two forms that CloudFormation keeps: a change set's
//! description, and the request token that it puts on each event of an operation.
//!
//! Neither is part of the stack, so neither moves a digest.

use serde::{Deserialize, Serialize};

use super::{CommitSha, PullNumber};

const PREFIX: &str = "stackgate";
const TERMINAL: &str = "cli";
const UNCOMMITTED: &str = "dirty";

/// The digits of the random id that ends a token.
const ID_DIGITS: usize = 16;

/// What started a plan or an apply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Starter {
    PullRequest(PullNumber),
    Issue(PullNumber),
    Terminal,
    /// A scheduled job, or a release that did not say.
    #[default]
    Unnamed,
}

/// What started an operation on a stack, and from which files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub starter: Starter,
    pub commit: Option<CommitSha>,
    /// The stack's files differed from that commit.
    pub uncommitted: bool,
}

impl Trace {
    /// Makes a request token such as `stackgate-pr12-COMMIT-ID`. CloudFormation takes up to 128
    /// letters, digits and hyphens.
    pub fn token(&self, id: &str) -> String {
        let starter = match self.starter {
            Starter::PullRequest(number) => Some(format!("pr{number}")),
            Starter::Issue(number) => Some(format!("issue{number}")),
            Starter::Terminal => Some(TERMINAL.to_owned()),
            Starter::Unnamed => None,
        };
        let commit = self.commit.as_ref().map(CommitSha::as_str).filter(|it| is_commit(it));
        let uncommitted = commit.filter(|_| self.uncommitted).map(|_| UNCOMMITTED);
        let parts = [Some(PREFIX), starter.as_deref(), commit, uncommitted, Some(id)];
        Vec::from_iter(parts.into_iter().flatten()).join("-")
    }

    /// Reads a request token. Returns `None` for one that stackgate did not make.
    pub fn of_token(token: &str) -> Option<Self> {
        let (start, id) = token.rsplit_once('-')?;
        let mut parts = start.split('-').peekable();
        parts.next_if_eq(&PREFIX)?;
        let starter = match parts.next_if(|it| !is_commit(it)) {
            None => Starter::Unnamed,
            Some(TERMINAL) => Starter::Terminal,
            Some(word) => match word.strip_prefix("issue") {
                Some(number) => Starter::Issue(PullNumber(number.parse().ok()?)),
                None => Starter::PullRequest(PullNumber(word.strip_prefix("pr")?.parse().ok()?)),
            },
        };
        let commit = parts.next_if(|it| is_commit(it)).map(CommitSha::from);
        let uncommitted = parts.next_if_eq(&UNCOMMITTED).is_some();
        let is_whole = parts.next().is_none() && id.len() == ID_DIGITS && is_hex(id);
        is_whole.then_some(Self { starter, commit, uncommitted })
    }

    /// Says it in words, such as `pull request #12, commit 4f9a1c2`.
    pub fn words(&self, commit: fn(&CommitSha) -> &str) -> String {
        let starter = match self.starter {
            Starter::PullRequest(number) => format!("pull request #{number}"),
            Starter::Issue(number) => format!("issue #{number}"),
            Starter::Terminal => "a terminal".to_owned(),
            Starter::Unnamed => PREFIX.to_owned(),
        };
        let edits = if self.uncommitted { " with uncommitted changes" } else { "" };
        match &self.commit {
            Some(id) => format!("{starter}, commit {}{edits}", commit(id)),
            None => starter,
        }
    }
}

/// Whether a text is a whole commit id, of SHA-1 or SHA-256.
fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && is_hex(text)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef";

    #[test]
    fn a_token_is_one_that_cloudformation_takes_and_reads_back() {
        let last = Starter::PullRequest(PullNumber(i64::MAX));
        for (starter, digits, uncommitted, shape) in [
            (Starter::PullRequest(PullNumber(12)), 40, false, "stackgate-pr12-C-ID"),
            (Starter::Issue(PullNumber(12)), 64, false, "stackgate-issue12-C-ID"),
            (Starter::Terminal, 40, true, "stackgate-cli-C-dirty-ID"),
            (Starter::Terminal, 0, false, "stackgate-cli-ID"),
            (Starter::Unnamed, 40, false, "stackgate-C-ID"),
            (Starter::Unnamed, 0, false, "stackgate-ID"),
            (last, 64, true, "stackgate-pr9223372036854775807-C-dirty-ID"),
        ] {
            let commit = "a".repeat(digits);
            let known = (digits > 0).then(|| CommitSha::from(&commit));
            let trace = Trace { starter, commit: known, uncommitted };
            let token = trace.token(ID);
            assert_eq!(token, shape.replace('C', &commit).replace("ID", ID));
            assert!(token.len() <= 128, "{token}");
            assert_eq!(Trace::of_token(&token), Some(trace));
        }
    }

    #[test]
    fn the_tokens_of_others_are_not_read_as_ours() {
        for token in [
            "",
            "stackgate",
            "stackgate-",
            "stackgate-pr12-retry",
            "stackgate-prod-0123456789abcdef",
            "stackgate-cli-main-0123456789abcdef",
            "Console-CreateStack-7f59c3cf-00d2-40c7-b2ff-e75db0987002",
        ] {
            assert_eq!(Trace::of_token(token), None, "{token}");
        }
    }
}
