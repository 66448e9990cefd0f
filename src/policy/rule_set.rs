//! A policy's rule files, read from one version of the repository.

use std::collections::BTreeSet;

use super::guard::RuleFile;
use crate::config::{FILE, Policy};
use crate::files::Files;
use crate::model::Problem;
use crate::template::decode;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// AWS's whole registry of rules has half a megabyte.
const MAX_BYTES: usize = 8 << 20;

/// A policy, with the text of its rules.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RuleSet {
    pub policy: Policy,
    pub files: Vec<RuleFile>,
    /// Why some of its rules are missing.
    pub troubles: Vec<Trouble>,
}

/// Why rules could not be run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trouble {
    /// The file or pattern of those rules.
    pub rules: String,
    pub problem: Problem,
}

impl RuleSet {
    /// Reads a policy's files.
    pub fn load(policy: &Policy, files: &dyn Files) -> Self {
        let mut set = Self { policy: policy.clone(), files: Vec::new(), troubles: Vec::new() };
        let mut paths = BTreeSet::new();
        for pattern in &policy.files {
            match Policy::matches(pattern, files) {
                Ok(found) if found.is_empty() => set.fail(
                    pattern,
                    "No file matches this entry of `policies`. Add the rules, or correct it.",
                ),
                Ok(found) => paths.extend(found),
                Err(error) => set.fail(pattern, &format!("{error}.")),
            }
        }
        let mut size = 0;
        for path in paths {
            match read(&path, files) {
                Ok(text) if size + text.len() > MAX_BYTES => {
                    set.fail(&path, "The policy has more than 8 MiB of rules. Split it.");
                    break;
                }
                Ok(text) => {
                    size += text.len();
                    set.files.push(RuleFile { path, text });
                }
                Err(problem) => set.troubles.push(Trouble { rules: path, problem }),
            }
        }
        set
    }

    fn fail(&mut self, rules: &str, message: &str) {
        let problem = Problem::error(message).in_file(FILE);
        self.troubles.push(Trouble { rules: rules.to_owned(), problem });
    }

    /// A trouble that kept all of its rules from being run.
    pub fn stopped(&self, message: impl Into<String>) -> Trouble {
        let problem = Problem::error(message).in_file(FILE);
        Trouble { rules: self.policy.files.join(", "), problem }
    }
}

fn read(path: &str, files: &dyn Files) -> Result<String, Problem> {
    let unreadable = |error| Problem::error(format!("{error}.")).in_file(path);
    let bytes = files.read_up_to(path, MAX_FILE_BYTES).map_err(unreadable)?;
    // Guard ends a comment only at `\n`, so with `\r` alone the first one would swallow every rule.
    Ok(decode(path, &bytes)?.replace("\r\n", "\n").replace('\r', "\n"))
}
