//! A rollback that has failed, and what is asked of CloudFormation to finish it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::prose::{code, short_list};
use super::{Address, Digest, MemberName, StackKey};

/// The only status from which a rollback can be continued.
pub const ROLLBACK_FAILED: &str = "UPDATE_ROLLBACK_FAILED";

const NAMES_SHOWN: usize = 10;

/// Says how to get a member out of [`ROLLBACK_FAILED`], as a sentence without its full stop.
pub fn remedy(member: &MemberName) -> String {
    format!(
        "Fix the resource that is stuck, and finish the rollback with `/recover {member}` or \
         `stackgate recover {member}`, which name it and run `continue-update-rollback`"
    )
}

/// A member's stack in [`ROLLBACK_FAILED`], as its events show it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedRollback {
    pub member: MemberName,
    pub environment: String,
    pub component: String,
    pub stack: StackKey,
    pub stack_id: String,
    /// The id of the event that began the update which is being undone.
    pub update_event: String,
    /// The id of the stack's own latest event. A later one shows that the rollback was continued.
    pub last_event: String,
    /// The starts of the addresses of the resources that may hold a secret, whose reasons are withheld.
    pub secret_holders: BTreeSet<String>,
    /// Sorted by address.
    pub stuck: Vec<StuckResource>,
}

/// A resource that could not be rolled back.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StuckResource {
    pub address: Address,
    pub resource_type: String,
    /// CloudFormation's, as far as it may be shown.
    pub reason: String,
    /// What `ResourcesToSkip` calls it. `None` where CloudFormation would not skip it.
    pub skipped_as: Option<String>,
}

/// A request to continue a failed rollback.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recovery {
    pub rollback: FailedRollback,
    /// The stuck resources that are to be left as they are.
    pub skip: BTreeSet<Address>,
}

/// How a continued rollback ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RecoveryEnd {
    /// With the stack's status.
    Recovered(String),
    /// With what is stuck now, which may be other resources.
    StillStuck(Box<FailedRollback>),
    /// It was not continued, or its end is unknown. The sentence says why.
    Failed(String),
}

impl FailedRollback {
    /// The addresses of the resources that can be skipped.
    pub fn skippable(&self) -> Vec<String> {
        let resources = self.stuck.iter().filter(|it| it.skipped_as.is_some());
        resources.map(|it| it.address.to_string()).collect()
    }

    /// Asks to continue without the resources that `words` name, by address or as CloudFormation
    /// does. The error is a sentence on a word that names none which can be skipped.
    pub fn skipping(&self, words: &[String]) -> Result<Recovery, String> {
        let find = |word: &String| {
            let is_named = |it: &&StuckResource| {
                it.skipped_as.as_ref().is_some_and(|id| id == word || it.address.as_str() == word)
            };
            self.stuck.iter().find(is_named).map(|it| it.address.clone()).ok_or_else(|| {
                let names = Vec::from_iter(self.skippable().iter().map(code));
                let others = match short_list(&names, NAMES_SHOWN, ", ", " and ") {
                    names if names.is_empty() => "None can be.".to_owned(),
                    names => format!("What can be skipped is {names}."),
                };
                format!("{} is not a stuck resource that can be skipped. {others}", code(word))
            })
        };
        let skip = words.iter().map(find).collect::<Result<_, _>>()?;
        Ok(Recovery { rollback: self.clone(), skip })
    }

    /// Says that the stack is stuck, as a sentence that leads into [`Self::stuck`].
    pub fn headline(&self) -> String {
        let lead = match self.stuck.is_empty() {
            true => "Its events name no resource that is stuck.",
            false => "What could not be rolled back:",
        };
        format!(
            "The stack `{}` of `{}` is `{ROLLBACK_FAILED}`. {lead}",
            self.stack.name, self.member
        )
    }
}

impl Recovery {
    /// What an approval of the skipping is of. The update is in it, so that the approval does not
    /// hold for a later failure of the same resources.
    pub fn digest(&self) -> Digest {
        let FailedRollback { stack_id, update_event, .. } = &self.rollback;
        Digest::of("stackgate.recovery.v1", &(stack_id, update_event, self.resources_to_skip()))
    }

    /// [`Self::skip`] in CloudFormation's words.
    pub fn resources_to_skip(&self) -> Vec<String> {
        let skipped = self.rollback.stuck.iter().filter(|it| self.skip.contains(&it.address));
        skipped.filter_map(|it| it.skipped_as.clone()).collect()
    }

    /// Says how it ended, as sentences that lead into [`RecoveryEnd::stuck`].
    pub fn summary(&self, end: &RecoveryEnd) -> String {
        let member = &self.rollback.member;
        match end {
            RecoveryEnd::Recovered(status) if self.skip.is_empty() => {
                format!("Recovered `{member}`, which is now `{status}`.")
            }
            RecoveryEnd::Recovered(status) => format!(
                "Recovered `{member}`, which is now `{status}`. What was skipped no longer matches \
                 the template, and no plan or drift check shows that: {}. Make it match by hand \
                 before the next apply.",
                short_list(&Vec::from_iter(self.skip.iter().map(code)), NAMES_SHOWN, ", ", " and ")
            ),
            RecoveryEnd::StillStuck(now) => {
                format!("The rollback failed again. {}", now.headline())
            }
            RecoveryEnd::Failed(why) => format!("`{member}` was not recovered: {why}"),
        }
    }
}

impl RecoveryEnd {
    /// What is known to be stuck still.
    pub fn stuck(&self) -> &[StuckResource] {
        match self {
            Self::StillStuck(now) => &now.stuck,
            Self::Recovered(_) | Self::Failed(_) => &[],
        }
    }
}

/// Writes it as a sentence.
impl fmt::Display for StuckResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", code(&self.address), code(&self.resource_type), self.reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_of_one_stack_one_failed_update_and_one_list() {
        let resource = |address: &str, id: Option<&str>| StuckResource {
            address: address.into(),
            skipped_as: id.map(str::to_owned),
            ..StuckResource::default()
        };
        let stuck = vec![
            resource("Child/Table", Some("app-Child-1.Table")),
            resource("Made", None),
            resource("Queue", Some("Queue")),
        ];
        let rollback = FailedRollback { stuck, ..FailedRollback::default() };
        let digest = |rollback: &FailedRollback, words: &str| {
            let words = Vec::from_iter(words.split(' ').map(str::to_owned));
            rollback.skipping(&words).map(|it| it.digest())
        };
        let both = digest(&rollback, "Queue Child/Table").unwrap();
        let retried = FailedRollback { last_event: "later".into(), ..rollback.clone() };
        assert_eq!(digest(&retried, "app-Child-1.Table Queue Queue"), Ok(both));

        let recreated = FailedRollback { stack_id: "other".into(), ..rollback.clone() };
        let next_time = FailedRollback { update_event: "other".into(), ..rollback.clone() };
        assert_ne!(digest(&rollback, "Queue"), Ok(both));
        assert_ne!(digest(&recreated, "Queue Child/Table"), Ok(both));
        assert_ne!(digest(&next_time, "Queue Child/Table"), Ok(both));
        for word in ["Made", "Table", "queue"] {
            assert!(digest(&rollback, word).unwrap_err().contains("is `Child/Table`, `Queue`."));
        }
    }
}
