//! `stackgate.yml` and parameter files, validated into members.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::files::Files;
use crate::plan::{MemberName, Settings};
use crate::problem::Problem;

pub const FILE: &str = "stackgate.yml";

#[derive(Debug, Clone, Default)]
pub struct Config {
    pub dependents: Dependents,
    pub environments: BTreeMap<String, Arc<Environment>>,
    pub members: BTreeMap<MemberName, Arc<Member>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dependents {
    #[default]
    Affected,
    Always,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Environment {
    pub name: String,
    pub region: Option<String>,
    pub account: Option<String>,
    pub plan_role: Option<String>,
    pub apply_role: Option<String>,
    pub service_role: Option<String>,
    pub artifact_bucket: Option<String>,
    pub after: Vec<String>,
    pub approvals: u32,
    /// `@person`, `@org/team` or `codeowners`. Empty is anyone with write access.
    pub approvers: Vec<String>,
    pub holes: Holes,
    pub apply: ApplyWhen,
    pub branch: Option<String>,
    pub macros: BTreeSet<String>,
    pub replace_freely: BTreeSet<String>,
    /// For members that set none.
    pub on_replace: OnReplace,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Holes {
    #[default]
    Forecast,
    Reapprove,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ApplyWhen {
    #[default]
    BeforeMerge,
    AfterMerge,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnReplace {
    #[default]
    Block,
    Allow,
    SnapshotFirst,
}

#[derive(Debug, Clone)]
pub struct Member {
    pub name: MemberName,
    pub component: String,
    /// A key of [`Config::environments`].
    pub environment: String,
    pub stack: String,
    pub template: String,
    /// Parameter files and stack policy files.
    pub files: BTreeSet<String>,
    /// The files' and the config's, merged.
    pub parameters: BTreeMap<String, Assignment>,
    /// `capabilities` and `service_role` are left to the planner.
    pub settings: Settings,
    pub depends_on: BTreeSet<MemberName>,
    /// With the environment's default filled in.
    pub on_replace: OnReplace,
    pub destroy: bool,
    /// Of the component in `stackgate.yml`.
    pub line: u32,
    /// Trouble with its own files. An error fails this member alone.
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone)]
pub struct Assignment {
    pub value: Value,
    pub file: String,
    pub line: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    Text(String),
    Output {
        member: MemberName,
        output: String,
    },
    /// That member's stack name.
    Stack(MemberName),
    Ssm(String),
    Previous,
}

impl Config {
    /// `Ok(None)` where there is no `stackgate.yml`. Every member that is referred to exists.
    pub fn load(files: &dyn Files) -> Result<Option<Self>, Vec<Problem>> {
        todo!()
    }

    /// Whether a member's resolved configuration, with its environment's account, region, service
    /// role and bucket, is what `other` has for the same component and environment. Lines, rules
    /// and the member's name do not count.
    pub fn same_in(&self, member: &Member, other: &Self) -> bool {
        todo!()
    }

    /// The members that a word names: a member, a component, an environment, or `all`.
    pub fn named(&self, word: &str) -> BTreeSet<MemberName> {
        todo!()
    }
}
