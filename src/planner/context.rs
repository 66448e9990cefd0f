//! What the parts of the planner share during one pass: the graph, what has been fetched from AWS,
//! and the members that are planned so far.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::foreign;
use super::live::LiveStack;
use super::queries::{ChangeSetRequest, Halt, Queries};
use crate::forecast::OutputPredictions;
use crate::graph::{Graph, MemberNode};
use crate::masking::{Secrets, Taints, secret_readers};
use crate::model::{
    Edge, MemberName, MemberPlan, MemberState, Operation, Problem, Status, ValueHash,
};
use crate::template::{CrossStackRefs, Lookup, Secret, StackInputs};

/// Why members are being planned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// Affected dependents are added, and new stacks get scratch names.
    Plan,
    /// Only the members that are asked for, under their real names.
    Apply,
}

/// One member's plan, with what the planner found on the way.
#[derive(Clone)]
pub struct Planned {
    pub plan: MemberPlan,
    /// Empty unless the status is `Planned`.
    pub analysis: MemberAnalysis,
    pub secrets: Secrets,
}

impl Planned {
    pub fn operation(&self) -> Option<Operation> {
        self.plan.spec().map(|spec| spec.operation)
    }

    pub fn has_changes(&self) -> bool {
        self.plan.spec().is_some_and(|spec| spec.has_changes())
    }

    /// The outputs of its stack, if the plan leaves that as it is.
    pub fn resting_outputs(&self) -> BTreeSet<ValueHash> {
        let stack = self.analysis.stack.as_ref().filter(|_| !self.has_changes());
        stack.map(|it| ValueHash::of_outputs(&self.plan.stack, &it.outputs)).unwrap_or_default()
    }

    /// Returns [`secret_readers`] of both sides of its change.
    pub fn secret_readers(&self) -> BTreeSet<String> {
        self.analysis.before.iter().chain(&self.analysis.after).flat_map(secret_readers).collect()
    }

    /// The names of the exports that its nested stacks make.
    pub fn nested_exports(&self) -> BTreeSet<String> {
        let exports = self.analysis.refs.exports.iter();
        exports.filter(|(_, output)| output.contains('/')).map(|(name, _)| name.clone()).collect()
    }

    /// Takes the plan back: the member has failed or is blocked.
    pub fn withdraw(&mut self, state: MemberState) {
        (self.plan.state, self.analysis) = (state, MemberAnalysis::default());
        (self.plan.review, self.plan.impacts) = Default::default();
    }
}

/// The planned members, by name.
pub type Members = BTreeMap<MemberName, Planned>;

/// What is known about a planned member beyond its [`MemberPlan`].
#[derive(Clone, Default)]
pub struct MemberAnalysis {
    /// The stack, unless it is missing or empty.
    pub stack: Option<Arc<LiveStack>>,
    /// The deployed side and the new one.
    pub before: Option<StackInputs>,
    pub after: Option<StackInputs>,
    /// The deployed side after its transforms. It does not know which values are secret.
    pub expanded: Option<StackInputs>,
    pub refs: CrossStackRefs,
    pub predicted: OutputPredictions,
    /// The members whose changes move one of its inputs.
    pub moved_by: BTreeSet<MemberName>,
    /// The change set that was asked for.
    pub request: Option<ChangeSetRequest>,
    /// What must be published before it is executed.
    pub assets: Vec<crate::package::assets::Asset>,
}

/// What follows from the physical names that a member takes from other members.
#[derive(Default)]
pub struct NameTransfers {
    /// The members that must free a name first.
    pub waits: Vec<Edge>,
    /// The names that will still be taken.
    pub problems: Vec<Problem>,
}

/// The state of one pass over the graph.
pub struct Context<'a> {
    pub graph: &'a Graph,
    pub queries: Queries<'a>,
    pub purpose: Purpose,
    /// The members that were asked for.
    pub seeds: BTreeSet<MemberName>,
    /// The only members that may be planned, where a terminal has named them.
    pub only: Option<&'a BTreeSet<MemberName>>,
    /// The secrets that each environment's deployed stacks offer, once they have been asked for.
    pub offered_secrets: RefCell<BTreeMap<String, Result<Vec<Secret>, Halt>>>,
    /// For each environment that has been asked about: see [`Self::await_foreign`].
    pub foreign_fetched: RefCell<BTreeMap<String, bool>>,
    /// The selected members so far. `None` is waiting.
    pub members: BTreeMap<MemberName, Option<Planned>>,
    pub transfers: BTreeMap<MemberName, NameTransfers>,
    pub relinked: RefCell<Vec<(MemberName, CrossStackRefs)>>,
}

impl Context<'_> {
    /// Whether a member may be in this plan.
    pub fn may_plan(&self, member: &MemberName) -> bool {
        self.only.is_none_or(|only| only.contains(member))
    }

    /// Returns the sentence that says how to bring a member into the plan.
    pub fn plan_too(&self, member: &MemberName) -> String {
        match self.may_plan(member) {
            true => format!("Plan `{member}` too, with `/plan {member}`."),
            false => format!("Add `{member}` to `--only`."),
        }
    }
    /// Returns the plan of an upstream member, or `None` where it is not selected or has no changes.
    pub fn changing(&self, member: &MemberName) -> Result<Option<&Planned>, Halt> {
        match self.members.get(member) {
            None => Ok(None),
            Some(None) => Err(Halt::Waiting),
            Some(Some(planned)) => match planned.plan.status() {
                Status::Failed | Status::Blocked => Err(Halt::Blocked([member.clone()].into())),
                _ => Ok(planned.has_changes().then_some(planned)),
            },
        }
    }

    /// Returns which inputs and outputs of the members are made from a `NoEcho` value.
    pub fn taints(&self) -> &Taints {
        // This asks nothing of AWS, and what is not known counts as secret.
        let (graph, answers) = (self.graph, Queries::new(self.queries.fetched));
        answers.fetched.taints.get_or_init(|| {
            Taints::of(graph, &|so_far, reader, lookup| {
                foreign::is_secret(graph, &answers, so_far, reader, lookup).unwrap_or(true)
            })
        })
    }

    /// Waits until [`Self::taints`] can tell which values of others' stacks are secret, as far as
    /// they can reach the member's environment.
    pub fn await_foreign(&self, node: &MemberNode) -> Result<(), Halt> {
        let mut fetched = self.foreign_fetched.borrow_mut();
        let fetch = |environment: &String| {
            self.graph.foreign.is_empty()
                || foreign::fetch_all(self.graph, &self.queries, environment)
        };
        let is_complete = *fetched.entry(node.member.environment.clone()).or_insert_with_key(fetch);
        if is_complete { Ok(()) } else { Err(Halt::Waiting) }
    }

    /// Notes references that the graph lacks. The member waits until it has been linked again.
    pub fn relink(&self, member: &MemberName, refs: CrossStackRefs) -> Halt {
        self.relinked.borrow_mut().push((member.clone(), refs));
        Halt::Waiting
    }

    /// The other member that makes what `reader` looks up, if AWS is asked about it.
    pub fn reachable_producer(&self, reader: &MemberNode, lookup: &Lookup) -> Option<&MemberNode> {
        self.graph.producer(reader, lookup).filter(|producer| producer.limit.is_none())
    }

    /// The node, if its member is in this plan and AWS is asked about it.
    pub fn selected<'n>(&self, node: &'n MemberNode) -> Option<&'n MemberNode> {
        (node.limit.is_none() && self.members.contains_key(node.name())).then_some(node)
    }
}
