//! `cdk:` components, whose members are the stacks of a cloud assembly.
//!
//! An assembly is usually built and not committed, so most versions of a repository do not have it.
//! There the component is one *stand-in* member in each of its environments, which has no stack of its
//! own and stands for every name that `stacks` allows.

mod assembly;
mod patterns;
mod place;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use patterns::StackPatterns;
pub(super) use place::{Part, Slot, expand};

use super::{Config, Member};
use crate::files::Files;
use crate::model::{MemberName, Problem, StackKey};

/// The qualifier of a bootstrap that was given none.
pub const DEFAULT_QUALIFIER: &str = "hnb659fds";

/// What `stackgate.yml` says of a `cdk:` component in one environment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CdkApp {
    /// The assembly's folder.
    pub root: String,
    /// The names that its stacks may have.
    pub stacks: StackPatterns,
}

/// One stack of a cloud assembly. Its paths are from the repository's root, and all within `root`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CdkStack {
    pub name: String,
    /// The component's `cdk:` folder.
    pub root: String,
    /// The folder of the manifest that lists it: `root`, or that of a stage.
    pub assembly: String,
    pub template: String,
    pub asset_manifests: Vec<String>,
    /// The file with its annotations, if they are not in the manifest.
    pub metadata: Option<String>,
    /// Its construct path, such as `Prod/Web`.
    pub path: String,
    /// The same below its stage, which its twins share.
    pub path_in_stage: String,
    /// `None` where the app leaves it to whoever deploys.
    pub account: Option<String>,
    pub region: Option<String>,
    pub tags: BTreeMap<String, String>,
    /// The role that the CDK would deploy it as, and the one that it would give to CloudFormation.
    /// A bootstrap's is left out, and neither is ever used.
    pub own_roles: [Option<String>; 2],
    pub termination_protection: bool,
    /// `None` keeps what is deployed.
    pub notification_arns: Option<BTreeSet<String>>,
    /// The annotations that the app gives as warnings.
    pub warnings: Vec<Problem>,
}

impl CdkStack {
    /// Where the app puts it, as CDK writes that.
    pub fn place(&self) -> String {
        let account = self.account.as_deref().unwrap_or(assembly::ANY_ACCOUNT);
        format!("aws://{account}/{}", self.region.as_deref().unwrap_or(assembly::ANY_REGION))
    }

    /// Whether the app allows it to be deployed as this stack.
    pub fn belongs_in(&self, key: &StackKey) -> bool {
        self.account.as_ref().is_none_or(|it| *it == key.account)
            && self.region.as_ref().is_none_or(|it| *it == key.region)
    }
}

/// Reads the stacks of the assembly in a folder, with no config. Returns `None` where there is none.
pub fn stacks_of_assembly(files: &dyn Files, root: &str) -> Option<Result<Vec<CdkStack>, Problem>> {
    let listed = assembly::read(files, root)?;
    Some(listed.map(|stacks| stacks.into_iter().map(|it| it.stack).collect()))
}

/// Picks a stack's twins from its component's stacks in one earlier environment: those with the same
/// construct path below their stage. The app chooses its paths, so where there is none, it is all.
pub fn twins_among<T>(
    mut kin: Vec<T>,
    path: Option<&str>,
    path_of: impl Fn(&T) -> Option<&str>,
) -> Vec<T> {
    if kin.iter().any(|it| path_of(it) == path) {
        kin.retain(|it| path_of(it) == path);
    }
    kin
}

impl Member {
    /// Its app, if it stands for all the stacks that the app may have.
    pub fn stands_for(&self) -> Option<&CdkApp> {
        self.app.as_deref().filter(|_| self.cdk.is_none())
    }

    /// Whether it is the stack of this name, or stands for it.
    pub fn may_be(&self, stack: &str) -> bool {
        self.stands_for().map_or(self.stack == stack, |app| app.stacks.allow(stack))
    }

    /// Whether `names` has it, its app, or a stack that it stands for.
    pub fn is_meant(&self, names: &BTreeSet<MemberName>) -> bool {
        self.name.is_among(names)
            || (self.stands_for().is_some() && names.iter().any(|it| it.is_within(&self.name)))
    }

    /// What it shares with its twins, besides its component.
    pub fn path_in_stage(&self) -> Option<&str> {
        self.cdk.as_ref().map(|stack| stack.path_in_stage.as_str())
    }
}

impl Config {
    /// The stand-in of a `cdk:` component in an environment, whether or not its assembly is at hand.
    pub fn app_of(&self, environment: &str, component: &str) -> Option<&Arc<Member>> {
        self.apps.iter().find(|it| it.environment == environment && it.component == component)
    }

    /// Like [`Self::named`], but `component:STACK` stays one stack where its assembly is not at hand.
    /// Whether there is such a stack is then not known.
    pub fn meant_by(&self, word: &str) -> BTreeSet<MemberName> {
        let narrowed = |name: MemberName| match word.split_once(':') {
            Some((_, stack)) if self.members[&name].cdk.is_none() => name.with_stack(stack),
            _ => name,
        };
        self.named(word).into_iter().map(narrowed).collect()
    }

    /// The members of a component in an environment: one, or the stacks of its assembly.
    pub fn members_of(&self, environment: &str, component: &str) -> Vec<&Arc<Member>> {
        let Some(app) = self.app_of(environment, component) else {
            return Vec::from_iter(self.member_of(environment, component));
        };
        let start = app.name.with_stack("");
        let stacks = self.members.range::<MemberName, _>(&start..).map(|(_, member)| member);
        let stacks = stacks.take_while(|it| it.name.is_within(&app.name));
        self.members.get(&app.name).into_iter().chain(stacks).collect()
    }
}
