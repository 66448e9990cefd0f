//! `stackgate.yml` and parameter files, validated into members.

mod builds;
mod cdk;
mod component;
mod duration;
mod environment;
mod group;
mod growth;
mod link;
mod load;
mod parameter_file;
mod policies;
mod reader;
mod scope;
mod settings;
mod shorthand;
mod tag_file;
mod template;
#[cfg(test)]
mod tests;
mod text_file;
mod under;
mod values;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use builds::Build;
pub use cdk::{CdkApp, CdkStack, StackPatterns, stacks_of_assembly, twins_among};
pub use component::{SCRATCH_PREFIX, STACK};
pub use duration::duration;
pub use parameter_file::ParameterFile;
pub use policies::Policy;
use serde::{Deserialize, Serialize};
pub use settings::{Setting, Unset};
pub use tag_file::TagFile;
pub use template::TemplateUrls;
pub use values::{Assignment, ParameterValue};

use crate::files::Files;
use crate::model::{MemberName, Problem, S3Prefix, StackSettings};

pub const FILE: &str = "stackgate.yml";

/// A JSON Schema of the file, for editors.
pub const SCHEMA: &str = include_str!("schema.json");

/// The word that names every member.
pub const ALL: &str = "all";

/// One version of `stackgate.yml`, with each component expanded into its members.
#[derive(Debug, Clone, Default)]
pub struct Config {
    pub builds: Vec<Build>,
    pub dependents: Dependents,
    pub environments: BTreeMap<String, Arc<Environment>>,
    pub members: BTreeMap<MemberName, Arc<Member>>,
    /// The stand-in of each `cdk:` component in each of its environments. It is among `members` only
    /// while its assembly is absent or cannot be used.
    pub apps: Vec<Arc<Member>>,
    /// The same of the default branch, in a config that is [`Self::under`] its rules.
    pub merged_apps: Vec<Arc<Member>>,
}

/// Which members downstream of a changed one are planned: those whose inputs may move, or all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dependents {
    #[default]
    Affected,
    Always,
}

/// An account and region, with the roles to use there and the rules for applying.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Environment {
    pub name: String,
    /// The name of its block, which `accounts` and `regions` may have made several environments of.
    pub group: String,
    pub region: Option<String>,
    pub account: Option<String>,
    /// The AWS profile that a terminal uses in place of the roles.
    pub profile: Option<String>,
    pub plan_role: Option<String>,
    pub apply_role: Option<String>,
    pub service_role: Option<String>,
    pub artifact_bucket: Option<String>,
    /// Names the CDK bootstrap whose bucket and repository may be written.
    pub cdk_qualifier: String,
    /// Names of environments, never of groups.
    pub after: Vec<String>,
    pub approvals: u32,
    /// `@person`, `@org/team` or `codeowners`. Empty is anyone with write access.
    pub approvers: Vec<String>,
    /// The bots whose changes cost no extra approval, in lower case and ending in `[bot]`.
    pub trusted_bots: BTreeSet<String>,
    /// The Apps that may say `/plan` and `/apply`, written as in `trusted_bots`.
    pub automation: BTreeSet<String>,
    pub holes: Holes,
    /// Who may apply without approvals: `@person` or `@org/team`, in lower case. Empty is nobody.
    pub emergency: BTreeSet<String>,
    pub apply: ApplyWhen,
    pub branch: Option<String>,
    pub macros: BTreeSet<String>,
    pub policies: Vec<Policy>,
    /// Where in S3 templates may be read.
    pub template_sources: Vec<S3Prefix>,
    pub replace_freely: BTreeSet<String>,
    /// More types that hold data, in lower case. One that ends in `*` stands for all that start so.
    pub stateful: BTreeSet<String>,
    /// That of the file which it is from.
    pub version: Version,
    /// For members that set none.
    pub on_replace: OnReplace,
}

/// The environment of a config that lists none.
impl Default for Environment {
    fn default() -> Self {
        Self {
            name: "default".to_owned(),
            group: "default".to_owned(),
            region: None,
            account: None,
            profile: None,
            plan_role: None,
            apply_role: None,
            service_role: None,
            artifact_bucket: None,
            cdk_qualifier: cdk::DEFAULT_QUALIFIER.to_owned(),
            after: Vec::new(),
            approvals: 1,
            approvers: Vec::new(),
            trusted_bots: BTreeSet::new(),
            automation: BTreeSet::new(),
            holes: Holes::default(),
            emergency: BTreeSet::new(),
            apply: ApplyWhen::default(),
            branch: None,
            macros: BTreeSet::new(),
            policies: Vec::new(),
            template_sources: Vec::new(),
            replace_freely: BTreeSet::new(),
            stateful: BTreeSet::new(),
            version: Version::default(),
            on_replace: OnReplace::default(),
        }
    }
}

/// Whether the approval of a forecast holds once its holes are filled, or must be given again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Holes {
    #[default]
    Forecast,
    Reapprove,
}

/// Whether an environment is applied by `/apply` or by merging.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ApplyWhen {
    #[default]
    BeforeMerge,
    AfterMerge,
}

/// The `version` of a config, which decides its defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Version {
    #[default]
    #[serde(rename = "1")]
    One,
    #[serde(rename = "2")]
    Two,
}

/// What replacing a resource needs: `--destructive` always, or only where it is not routine, or
/// nothing, or a snapshot of its data.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum OnReplace {
    #[default]
    Block,
    Protect,
    Allow,
    SnapshotFirst,
}

/// One component in one environment, and so one stack.
#[derive(Debug, Clone)]
pub struct Member {
    pub name: MemberName,
    pub component: String,
    /// A key of [`Config::environments`].
    pub environment: String,
    pub stack: String,
    /// A path or an `s3://` URL. Empty where `destroy` is set and the component names none.
    pub template: String,
    pub urls: TemplateUrls,
    /// Set on every member of a `cdk:` component.
    pub app: Option<Arc<CdkApp>>,
    /// Its stack in the assembly. A stand-in has none, and an empty `stack`.
    pub cdk: Option<Arc<CdkStack>>,
    /// Parameter, tag and stack policy files, and those that `{file:}` names.
    pub files: BTreeSet<String>,
    /// What `{file:}` names in each of the environment's parameters. It is the member's only if its
    /// template declares that parameter.
    pub shared_files: BTreeMap<String, BTreeSet<String>>,
    /// The environment's, the files' and the component's, merged.
    pub parameters: BTreeMap<String, Assignment>,
    /// `capabilities` and `service_role` are left to the planner.
    pub settings: StackSettings,
    /// The settings that have no value in `settings`.
    pub unset: BTreeMap<Setting, Unset>,
    pub depends_on: BTreeSet<MemberName>,
    /// With the environment's default filled in.
    pub on_replace: OnReplace,
    pub destroy: bool,
    /// Of the component in `stackgate.yml`.
    pub line: u32,
    /// Trouble with its own files. An error fails this member alone.
    pub problems: Vec<Problem>,
}

impl Member {
    /// Each of its parameters' values, and each item of those that are lists.
    pub fn values(&self) -> impl Iterator<Item = (&String, &Assignment, &ParameterValue)> {
        let items = self.parameters.iter().map(|(name, given)| (name, given, given.value.items()));
        items.flat_map(|(name, given, items)| items.iter().map(move |item| (name, given, item)))
    }
}

impl Environment {
    /// An environment that sets nothing, in a config of this version.
    fn new(name: &str, version: Version) -> Self {
        let on_replace = match version {
            Version::One => OnReplace::Block,
            Version::Two => OnReplace::Protect,
        };
        Self {
            name: name.to_owned(),
            group: name.to_owned(),
            version,
            on_replace,
            ..Self::default()
        }
    }

    /// The account that the config states: `account`, or else that of the plan role or the apply role.
    pub fn account(&self) -> Option<&str> {
        let role = self.plan_role.as_deref().or(self.apply_role.as_deref());
        self.account.as_deref().or_else(|| account_of(role?))
    }
}

/// The account in an ARN, if it has one.
pub fn account_of(arn: &str) -> Option<&str> {
    arn.split(':').nth(4).filter(|account| !account.is_empty())
}

impl Config {
    /// Reads and validates the config. Returns `Ok(None)` where there is no `stackgate.yml`. In the
    /// result, every member that is referred to exists.
    pub fn load(files: &dyn Files) -> Result<Option<Self>, Vec<Problem>> {
        load::load(files, &BTreeMap::new())
    }

    /// Whether a member's resolved configuration, with its environment's account, region, service
    /// role and bucket, is what `other` has for the same component and environment. Lines, rules
    /// and the member's name do not count.
    pub fn same_in(&self, member: &Member, other: &Self) -> bool {
        self.same_for(member, other, |_| true)
    }

    /// Like [`Self::same_in`], for a template that `declares` only some of the environment's parameters.
    pub fn same_for(&self, member: &Member, other: &Self, declares: impl Fn(&str) -> bool) -> bool {
        let twin = other.member_of(&member.environment, member.name.local());
        twin.is_some_and(|twin| self.resolved(member, &declares) == other.resolved(twin, &declares))
    }

    /// A component in an environment, or one `component:STACK`, whether or not its name has the
    /// environment in it.
    pub fn member_of(&self, environment: &str, component: &str) -> Option<&Arc<Member>> {
        let names = [MemberName(format!("{environment}/{component}")), component.into()];
        let mut members = names.iter().filter_map(|name| self.members.get(name));
        members.find(|member| member.environment == environment)
    }

    /// What selection compares of a member. Other members appear by component and environment,
    /// since a second environment renames them all.
    fn resolved<'a>(
        &'a self,
        member: &'a Member,
        declares: &dyn Fn(&str) -> bool,
    ) -> impl PartialEq + use<'a> {
        // Every field is named, so that a new one cannot be left out of selection. What `files`
        // hold is in `parameters` and `settings`, and rules are the default branch's.
        let Member {
            name: _,
            component: _,
            environment,
            stack,
            template,
            urls,
            app,
            cdk,
            files: _,
            shared_files: _,
            parameters,
            settings,
            unset: _,
            depends_on,
            on_replace: _,
            destroy,
            line: _,
            problems,
        } = member;
        let identity =
            |name| self.members.get(name).map(|it| (&it.environment, &it.component, &it.stack));
        let item = |value: &'a ParameterValue| match value {
            ParameterValue::Output { member, output } => (None, identity(member), Some(output)),
            ParameterValue::Stack(member) => (None, identity(member), None),
            value => (Some(value), None, None),
        };
        let parameters = parameters.iter().filter(|(name, it)| !it.is_shared || declares(name));
        let parameters =
            parameters.map(|(name, it)| (name, Vec::from_iter(it.value.items().iter().map(item))));
        let cleared = self.environments.get(environment).map(|environment| {
            Setting::ALL.map(|it| (member.clears(it, environment), member.asks_to_clear(it)))
        });
        let place = self.environments.get(environment).map(|environment| {
            let Environment {
                account,
                region,
                service_role,
                artifact_bucket,
                cdk_qualifier: _,
                name: _,
                group: _,
                profile: _,
                plan_role: _,
                apply_role: _,
                after: _,
                approvals: _,
                approvers: _,
                trusted_bots: _,
                automation: _,
                holes: _,
                emergency: _,
                apply: _,
                branch: _,
                macros: _,
                template_sources: _,
                replace_freely: _,
                stateful: _,
                policies: _,
                version: _,
                on_replace: _,
            } = &**environment;
            (account, region, service_role, artifact_bucket)
        });
        (
            (place, cleared),
            (stack, template, urls, settings, destroy),
            (app, cdk),
            parameters.collect::<Vec<_>>(),
            depends_on.iter().map(identity).collect::<BTreeSet<_>>(),
            problems.iter().filter(|it| it.is_error()).map(|it| &it.message).collect::<Vec<_>>(),
        )
    }

    /// The members that a word names: a member, a component, an environment, a group of
    /// environments, a component in a group, or `all`. Where an assembly is not at hand, that is its
    /// stand-in, also for any `component:STACK` that `stacks` allows.
    pub fn named(&self, word: &str) -> BTreeSet<MemberName> {
        let (word, stack) =
            word.split_once(':').map_or((word, None), |(it, stack)| (it, Some(stack)));
        let named = |it: &&Arc<Member>| {
            let group = self.environments.get(&it.environment).map(|it| &it.group);
            let is_place =
                |word: &str| word == it.environment || group.is_some_and(|it| it == word);
            match word.split_once('/') {
                Some((place, component)) => is_place(place) && component == it.component,
                None => {
                    word == it.component || (stack.is_none() && (word == ALL || is_place(word)))
                }
            }
        };
        let has_stack =
            |it: &&Arc<Member>| stack.is_none_or(|name| it.app.is_some() && it.may_be(name));
        self.members.values().filter(named).filter(has_stack).map(|it| it.name.clone()).collect()
    }
}
