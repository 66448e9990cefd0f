//! A plan and its members. This is also the stored form: add fields with `#[serde(default)]`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::impact::Impacts;
use super::review::Review;
use super::{
    Digest, Finding, FindingIds, FindingKind, Hole, MemberState, Outcome, Problem, Provenance,
    Shown, Spec, StackKey, Status, ValueChange, any_error,
};

/// A member's name: `component`, or `env/component` where there are several environments. A stack of
/// a `cdk:` component has `:STACK` after that.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MemberName(pub String);

impl MemberName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name without its environment.
    pub fn local(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, local)| local)
    }

    /// The name of one stack of the `cdk:` component that this names.
    pub fn with_stack(&self, stack: &str) -> Self {
        Self(format!("{self}:{stack}"))
    }

    /// Whether it is `other`, or a stack of the `cdk:` component that `other` names.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.strip_prefix(&other.0).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
    }

    /// Whether it is within one of `names`.
    pub fn is_among(&self, names: &BTreeSet<Self>) -> bool {
        names.contains(self) || names.contains(&self.whole())
    }

    /// The name without any `:STACK`, which stands for its whole component.
    pub fn whole(&self) -> Self {
        self.0.split(':').next().unwrap_or_default().into()
    }
}

impl fmt::Display for MemberName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl From<&str> for MemberName {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

/// What applying a commit would do to each selected member.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The selected members, sorted by name.
    pub members: Vec<MemberPlan>,
    /// What belongs to no one member: a broken config, a cycle, a removed component, a changed
    /// template that no component claims. An error here fails the plan.
    pub problems: Vec<Problem>,
    /// Its errors say only that a build has not ended. It is refused like any plan that failed,
    /// but shown as pending.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_build: bool,
    /// By environment, where the plan concerns a CDK app there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub app_stacks: BTreeMap<String, AppStacks>,
}

/// The deployed stacks of one environment that have a name which some `stacks` allows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AppStacks {
    Listed {
        members: BTreeSet<String>,
        /// Those that no member is.
        strays: BTreeSet<String>,
    },
    /// With AWS's reason.
    Unlisted(String),
}

impl Plan {
    pub fn broken(problems: Vec<Problem>) -> Self {
        Self { problems, ..Self::default() }
    }

    /// What is left of a plan that was cancelled.
    pub fn cancelled() -> Self {
        Self::broken(vec![Problem::cancelled()])
    }

    pub fn digest(&self) -> Digest {
        Self::digest_of(&self.member_digests(), &self.finding_ids())
    }

    /// The findings that an override of this plan lifts.
    pub fn finding_ids(&self) -> FindingIds {
        let ids = |member: &MemberPlan| {
            let ids = BTreeSet::from_iter(member.blocking_findings().map(|it| it.id));
            (!ids.is_empty()).then(|| member.digest())?.zip(Some(ids))
        };
        self.members.iter().filter_map(ids).collect()
    }

    pub fn member_digests(&self) -> BTreeMap<MemberName, Option<Digest>> {
        self.members.iter().map(|member| (member.name.clone(), member.digest())).collect()
    }

    /// It binds any blocking findings too, so that an override names exactly those that it lifts.
    pub fn digest_of(
        members: &BTreeMap<MemberName, Option<Digest>>,
        findings: &FindingIds,
    ) -> Digest {
        match findings.is_empty() {
            true => Digest::of("stackgate.plan.v1", members),
            false => Digest::of("stackgate.plan.findings.v1", &(members, findings)),
        }
    }

    pub fn member(&self, name: &MemberName) -> Option<&MemberPlan> {
        self.members.iter().find(|member| member.name == *name)
    }

    /// Puts a member in, in place of any of the same name.
    pub fn put(&mut self, member: MemberPlan) {
        match self.members.binary_search_by(|other| other.name.cmp(&member.name)) {
            Ok(at) => self.members[at] = member,
            Err(at) => self.members.insert(at, member),
        }
    }

    /// Whether some policy's rules could not be run.
    pub fn has_broken_rules(&self) -> bool {
        self.members.iter().flat_map(|it| &it.findings).any(|it| it.kind == FindingKind::Broken)
    }

    pub fn failed(&self) -> bool {
        any_error(&self.problems)
            || self.members.iter().any(|m| matches!(m.status(), Status::Failed | Status::Blocked))
    }
}

/// The plan of one member: where it stands, what it would do, and what there is to show of that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MemberPlan {
    pub name: MemberName,
    pub environment: String,
    pub component: String,
    /// The construct path below its stage, which a CDK stack shares with its twins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path_in_stage: Option<String>,
    pub stack: StackKey,
    #[serde(flatten)]
    pub state: MemberState,
    /// The template's path.
    pub template: String,
    /// The files and folders that the member is made from, but for `stackgate.yml`.
    pub files: BTreeSet<String>,
    /// The members that go first, whether or not they are in this plan.
    pub edges: Vec<Edge>,

    /// Where the inputs that come from other members were read: see [`super::covers`].
    #[serde(default)]
    pub provenance: Provenance,
    pub parameters: BTreeMap<String, Shown>,
    /// Differences from the deployed stack, to be shown.
    pub parameter_changes: BTreeMap<String, ValueChange>,
    /// Keyed by words such as `tag team` or `termination protection`.
    pub setting_changes: BTreeMap<String, ValueChange>,
    /// What its entries will really do. A plan from an earlier release has none.
    #[serde(default)]
    pub impacts: Impacts,
    /// The deployed parameters that hold another stack's secret, although the config no longer
    /// says so. An apply keeps them masked.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub inherited_secrets: BTreeSet<String>,
    /// What the policies of its environment say against it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    pub review: Review,
    pub problems: Vec<Problem>,
}

impl MemberPlan {
    /// A member that has only been checked.
    pub fn new(name: MemberName, environment: &str, component: &str, stack: StackKey) -> Self {
        Self {
            name,
            environment: environment.to_owned(),
            component: component.to_owned(),
            path_in_stage: None,
            stack,
            state: MemberState::Checked,
            template: String::new(),
            files: BTreeSet::new(),
            edges: Vec::new(),

            provenance: Provenance::default(),
            parameters: BTreeMap::new(),
            parameter_changes: BTreeMap::new(),
            setting_changes: BTreeMap::new(),
            impacts: Impacts::default(),
            inherited_secrets: BTreeSet::new(),
            findings: Vec::new(),
            review: Review::default(),
            problems: Vec::new(),
        }
    }

    pub fn status(&self) -> Status {
        self.state.status()
    }

    /// What applying it does. `None` unless it was planned against AWS.
    pub fn spec(&self) -> Option<&Spec> {
        self.state.spec()
    }

    /// Its spec, if there is something left to apply.
    pub fn pending(&self) -> Option<&Spec> {
        self.spec().filter(|_| !self.is_settled())
    }

    /// What an apply did with it. `None` until one has reached it.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.state.outcome()
    }

    pub fn blocked_by(&self) -> &[MemberName] {
        self.state.blocked_by()
    }

    /// Moves a planned member on to the state that `next` makes of its spec. One without a spec
    /// stays as it is.
    pub fn advance(self, next: impl FnOnce(Spec) -> MemberState) -> Self {
        match self.spec().cloned() {
            Some(spec) => Self { state: next(spec), ..self },
            None => self,
        }
    }

    /// The member at the end of its apply: failed if the outcome has a failure, else applied.
    pub fn finished(self, outcome: Outcome) -> Self {
        self.advance(|spec| match outcome.failure {
            Some(_) => MemberState::Failed { spec, outcome },
            None => MemberState::Applied { spec, outcome },
        })
    }

    /// The digest of its spec. It is always computed and never stored, so that a stored plan is
    /// believed only for what it hashes to.
    pub fn digest(&self) -> Option<Digest> {
        self.spec().map(Spec::digest)
    }

    /// The members and names that its inputs come from, whether they are holes or known.
    pub fn sources(&self) -> impl Iterator<Item = &Hole> {
        let holes = self.spec().into_iter().flat_map(|spec| spec.holes()).map(|(_, hole)| hole);
        holes.chain(self.provenance.origins().map(|origin| &origin.source))
    }

    /// The findings that must be overridden before it is applied.
    pub fn blocking_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.blocks())
    }

    pub fn depends_on(&self) -> BTreeSet<&MemberName> {
        self.edges.iter().map(|edge| &edge.from).collect()
    }

    /// Whether it is applied, or planned with no changes.
    pub fn is_settled(&self) -> bool {
        match &self.state {
            MemberState::Applied { .. } => true,
            MemberState::Planned(spec) => !spec.has_changes(),
            _ => false,
        }
    }
}

/// The other stacks that these members read values from.
pub fn source_stacks(members: &[MemberPlan]) -> BTreeSet<StackKey> {
    let sources = members.iter().flat_map(MemberPlan::sources).map(|source| &source.stack);
    let own: BTreeSet<_> = members.iter().map(|member| &member.stack).collect();
    sources.filter(|stack| !own.contains(stack)).cloned().collect()
}

/// The fact that another member, `from`, must be applied before this one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Edge {
    pub from: MemberName,
    pub kind: EdgeKind,
    /// In words, such as ``imports `vpc-Id` ``.
    pub reason: String,
}

impl Edge {
    /// The edge from a member of an environment that `after` names.
    pub fn after(from: MemberName) -> Self {
        let reason = "its environment comes `after` that one".to_owned();
        Self { from, kind: EdgeKind::After, reason }
    }

    /// Whether this member cannot be planned while the other has failed. A member of an earlier
    /// environment holds back only the apply.
    pub fn blocks_planning(&self) -> bool {
        self.kind != EdgeKind::After
    }
}

/// What makes one member depend on another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EdgeKind {
    Output,
    Stack,
    Import,
    StackOutput,
    Ssm,
    DependsOn,
    /// A member of an environment named by `after`: the twin, or in version 2 any that has changes.
    After,
    /// The other stack must stop using this one first, or be deleted first.
    Release,
}
