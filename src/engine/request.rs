//! What the engine is asked, and what it answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{ApplyOutcome, Journal, PolicySource, Reuse, RunOrigin};
use crate::config::Config;
use crate::files::{Changes, Files};
use crate::graph::Restriction;
use crate::model::{MemberName, MemberPlan, ProgressEvent};
use crate::package::Package;

/// The version of a repository that is planned.
#[derive(Clone)]
pub struct Checkout {
    pub files: Arc<dyn Files>,
    /// Its environments are obeyed as they are: a caller that does not trust the files puts the
    /// default branch's in their place.
    pub config: Arc<Config>,
    /// By environment.
    pub limits: BTreeMap<String, Restriction>,
    /// The versions whose policies judge the members.
    pub policies: Vec<PolicySource>,
}

impl Checkout {
    /// A version that is obeyed as it is, with its own policies, as a terminal's working tree is.
    pub fn trusted(files: Arc<dyn Files>, config: Config) -> Self {
        let config = Arc::new(config);
        let policies = vec![PolicySource { config: config.clone(), files: files.clone() }];
        Self { files, config, limits: BTreeMap::new(), policies }
    }
}

/// Which members are planned.
#[derive(Clone, Default)]
pub struct Selection {
    /// `None` selects everything.
    pub base: Option<Base>,
    /// The config before a change that is merged already, and so is part of `base`. A parameter that
    /// it took from someone else's stack may still hold a secret.
    pub before_merge: Option<Arc<Config>>,
    /// Selected whatever differs. Unknown names are ignored.
    pub also: BTreeSet<MemberName>,
    /// No other member is planned, even if one of these affects it or comes `after` it. This is
    /// for a terminal: a pull request's plan must leave out nothing that its gate needs.
    pub only: Option<BTreeSet<MemberName>>,
}

/// The version of the repository that a change is compared with.
#[derive(Clone)]
pub struct Base {
    /// Empty where the base has none, or a broken one.
    pub config: Arc<Config>,
    pub changes: Arc<Changes>,
}

/// One attempt at a plan or an apply.
#[derive(Clone)]
pub struct Run {
    /// Names the role sessions, so that CloudTrail leads back to the cause: `acme-infra-pr12`.
    pub session: String,
    pub origin: RunOrigin,
    pub journal: Arc<dyn Journal>,
    pub progress: Progress,
    /// What CloudFormation answered to the last plan, where that is kept.
    pub reuse: Option<Arc<Reuse>>,
    /// Start nothing more, and cancel running updates.
    pub cancel: CancellationToken,
}

/// Each member's templates, as they are sent to CloudFormation.
pub type Packages = BTreeMap<MemberName, Arc<Package>>;

/// The receiver of a run's progress. It must not block.
pub type Progress = Arc<dyn Fn(ProgressEvent) + Send + Sync>;

/// The result of an apply.
#[derive(Debug, Clone)]
pub struct Applied {
    /// Each member to put in the plan in place of its old self: applied, failed, blocked or paused,
    /// or still planned where it was not started. A dependent that was not in the plan is here too,
    /// paused, if one of its inputs moved against the prediction.
    pub members: Vec<MemberPlan>,
    pub verdict: ApplyOutcome,
}
