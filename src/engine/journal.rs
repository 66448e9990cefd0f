//! What the engine writes down before it acts, so that a crash loses and repeats nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::aws::AwsAccess;
use crate::config::SCRATCH_PREFIX;
use crate::impact::ImpactRules;
use crate::model::{Digest, MemberName, MemberPlan, Operation};

/// The record of one job, across its attempts. An error stops the engine before it acts.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Called before a change set is created.
    async fn add_pending(&self, pending: &PendingChangeSet) -> Result<()>;

    async fn remove_pending(&self, change_set: &str) -> Result<()>;

    /// What this job's earlier attempts left.
    async fn pending(&self) -> Result<Vec<PendingChangeSet>>;

    /// Called before a stack is touched. It must fail if the job's lease is lost or the member and
    /// step already have a row. In the same transaction it removes the pending row of
    /// [`Execution::change_set`], since the janitor must never delete what may be executing.
    async fn begin(&self, execution: &Execution) -> Result<()>;

    /// Replaces the row of the same member and step, now that `finished` is set.
    async fn finish(&self, execution: &Execution) -> Result<()>;

    /// Removes the row of a request that never started. It must fail if the job's lease is lost.
    async fn withdraw(&self, execution: &Execution) -> Result<()>;

    async fn executions(&self) -> Result<Vec<Execution>>;
}

/// A change set that exists, or is about to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingChangeSet {
    /// Its name, which is unique.
    pub change_set: String,
    pub stack: String,
    /// There was no stack, so creating the change set made an empty one.
    pub made_stack: bool,
    pub access: AwsAccess,
}

impl PendingChangeSet {
    pub fn is_scratch(&self) -> bool {
        self.stack.starts_with(SCRATCH_PREFIX)
    }
}

/// Which of a member's executions a record is for. Only a stack that is recreated has both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// Deleting a stack whose first creation failed.
    Clear,
    Apply,
}

impl Step {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Clear => "clear",
            Self::Apply => "apply",
        }
    }
}

/// What an execution asks of CloudFormation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request<'a> {
    ExecuteChangeSet {
        arn: &'a str,
    },
    DeleteStack,
    /// Only the settings that no change set carries: termination protection and the stack policy.
    SetProtections,
}

impl<'a> Request<'a> {
    /// The request that carries out this step of an operation, with the change set that it has.
    /// `None` where they do not fit together, and nothing may be sent.
    pub fn of(step: Step, operation: Operation, change_set_arn: Option<&'a str>) -> Option<Self> {
        use Operation::{Create, Destroy, Nothing, Recreate, Settings, Update};
        match (step, operation) {
            (Step::Apply, Create | Update) => Some(Self::ExecuteChangeSet { arn: change_set_arn? }),
            (Step::Apply, Settings) => change_set_arn.is_none().then_some(Self::SetProtections),
            (Step::Apply, Destroy) | (Step::Clear, Recreate) => {
                change_set_arn.is_none().then_some(Self::DeleteStack)
            }
            (Step::Apply, Nothing | Recreate)
            | (Step::Clear, Nothing | Create | Update | Settings | Destroy) => None,
        }
    }
}

/// The record of one request to CloudFormation, from before it is sent until its end is known.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Execution {
    pub step: Step,
    /// What is executed. Once `finished`, it has its last status and its outcome.
    pub member: MemberPlan,
    /// `None` where a stack is deleted, or only its settings change.
    pub change_set: Option<PendingChangeSet>,
    pub change_set_arn: Option<String>,
    pub stack_id: String,
    /// A hash of each output before the execution.
    #[serde(default)]
    pub outputs_before: BTreeMap<String, Digest>,
    /// The names of the exports that its nested stacks make.
    #[serde(default)]
    pub nested_exports: BTreeSet<String>,
    /// The region of each SSM parameter that it writes outside its own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ssm_regions: BTreeMap<String, String>,
    /// The outputs that are made from a `NoEcho` value.
    #[serde(default)]
    pub secret_outputs: BTreeSet<String>,
    /// As [`crate::masking::Secrets::unread`].
    #[serde(default)]
    pub unread_secrets: BTreeSet<String>,
    /// The same for the resources that were deployed before, whose `NoEcho` values cannot be read.
    #[serde(default)]
    pub unread_deployed_secrets: BTreeSet<String>,
    /// The same for the resources of either side that may hold any secret. These count once the
    /// execution is resumed, since the values are not stored.
    #[serde(default)]
    pub secret_readers: BTreeSet<String>,
    /// Which replacements that are not in the plan may go on once they have begun.
    #[serde(default)]
    pub replacement_rules: ImpactRules,
    /// The idempotency token: recovery sends the same request again, never a new one.
    pub token: String,
    /// Seconds since the epoch.
    pub started: i64,
    pub finished: bool,
}

impl Execution {
    pub fn operation(&self) -> Option<Operation> {
        self.member.spec().map(|spec| spec.operation)
    }

    /// See [`Request::of`].
    pub fn request(&self) -> Option<Request<'_>> {
        Request::of(self.step, self.operation()?, self.change_set_arn.as_deref())
    }

    pub fn age(&self) -> Duration {
        let seconds = jiff::Timestamp::now().as_second() - self.started;
        Duration::from_secs(seconds.max(0).unsigned_abs())
    }
}

/// The journal of a command that has no database, and so no second attempt.
#[derive(Default)]
pub struct MemoryJournal {
    pending: Mutex<BTreeMap<String, PendingChangeSet>>,
    executions: Mutex<BTreeMap<(MemberName, Step), Execution>>,
}

#[async_trait]
impl Journal for MemoryJournal {
    async fn add_pending(&self, pending: &PendingChangeSet) -> Result<()> {
        self.pending.lock().await.insert(pending.change_set.clone(), pending.clone());
        Ok(())
    }

    async fn remove_pending(&self, change_set: &str) -> Result<()> {
        self.pending.lock().await.remove(change_set);
        Ok(())
    }

    async fn pending(&self) -> Result<Vec<PendingChangeSet>> {
        Ok(self.pending.lock().await.values().cloned().collect())
    }

    async fn begin(&self, execution: &Execution) -> Result<()> {
        if let Some(pending) = &execution.change_set {
            self.remove_pending(&pending.change_set).await?;
        }
        self.finish(execution).await
    }

    async fn finish(&self, execution: &Execution) -> Result<()> {
        let key = (execution.member.name.clone(), execution.step);
        self.executions.lock().await.insert(key, execution.clone());
        Ok(())
    }

    async fn withdraw(&self, execution: &Execution) -> Result<()> {
        self.executions.lock().await.remove(&(execution.member.name.clone(), execution.step));
        Ok(())
    }

    async fn executions(&self) -> Result<Vec<Execution>> {
        Ok(self.executions.lock().await.values().cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_destroy_or_the_clearing_of_a_failed_stack_deletes_it() {
        use Operation::*;
        let execute = Some(Request::ExecuteChangeSet { arn: "arn" });
        let delete = Some(Request::DeleteStack);
        for (operation, clearing, bare, with_change_set) in [
            (Nothing, None, None, None),
            (Create, None, None, execute),
            (Recreate, delete, None, None),
            (Update, None, None, execute),
            (Settings, None, Some(Request::SetProtections), None),
            (Destroy, None, delete, None),
        ] {
            let cases = [(Step::Clear, None), (Step::Apply, None), (Step::Apply, Some("arn"))];
            let requests = cases.map(|(step, arn)| Request::of(step, operation, arn));
            assert_eq!(requests, [clearing, bare, with_change_set], "{operation:?}");
        }
    }
}
