//! One pass over the graph: selects dependents and drafts each member, upstream first.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::draft::{Draft, draft};
use super::facts::{Facts, Halt, Inquiry, Proposal, Question, gather};
use super::graph::{Graph, Node};
use super::live::{MASK, reads_as};
use super::secrets::Secrets;
use super::upstream::{self, Next, Reading};
use super::{EdgeKind, MemberName, MemberPlan, Operation, Status, ValueHash, handover, offline};
use crate::config::{Dependents, Value};
use crate::problem::any_error;
use crate::template::{Lookup, Wiring};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Affected dependents are added, and new stacks get scratch names.
    Plan,
    /// Only the members that are asked for, under their real names.
    Apply,
}

#[derive(Clone)]
pub struct Planned {
    pub plan: MemberPlan,
    /// `None` unless the status is `Planned`.
    pub draft: Option<Draft>,
    pub secrets: Secrets,
}

impl Planned {
    pub fn operation(&self) -> Option<Operation> {
        self.plan.spec.as_ref().map(|spec| spec.operation)
    }

    /// The outputs of its stack, if the plan leaves that as it is.
    pub fn resting_outputs(&self) -> BTreeSet<ValueHash> {
        let draft = self.draft.as_ref().filter(|draft| !draft.has_changes());
        let stack = draft.and_then(|draft| draft.stack.as_ref());
        stack.map(|it| ValueHash::of_outputs(&self.plan.stack, &it.outputs)).unwrap_or_default()
    }

    /// The names of the exports that its nested stacks make.
    pub fn nested_exports(&self) -> BTreeSet<String> {
        let exports = self.draft.iter().flat_map(|draft| &draft.wiring.exports);
        exports.filter(|(_, output)| output.contains('/')).map(|(name, _)| name.clone()).collect()
    }

    /// Takes the plan back: the member has failed or is blocked.
    pub fn withdraw(&mut self, status: Status) {
        (self.plan.status, self.plan.spec, self.draft) = (status, None, None);
        self.plan.review = Default::default();
    }
}

pub type Members = BTreeMap<MemberName, Planned>;

/// What must happen before the next pass.
pub enum Pass {
    /// Names of exports or lookups turned up that the files alone did not tell.
    Rewire(Vec<(MemberName, Wiring)>),
    Ask(BTreeSet<Question>),
    /// These come last, so that they all start at once.
    Propose(Vec<Proposal>),
    Done(Members),
}

pub struct Context<'a> {
    pub graph: &'a Graph,
    pub inquiry: Inquiry<'a>,
    pub purpose: Purpose,
    /// The selected members so far. `None` is waiting.
    members: BTreeMap<MemberName, Option<Planned>>,
    rewired: RefCell<Vec<(MemberName, Wiring)>>,
}

pub fn walk(graph: &Graph, seeds: &BTreeSet<MemberName>, facts: &Facts, purpose: Purpose) -> Pass {
    let mut seeds = seeds.clone();
    let cx = loop {
        let cx = Context::plan_all(graph, &seeds, facts, purpose);
        let twins = cx.unplanned_twins();
        if twins.is_empty() {
            break cx;
        }
        seeds.extend(twins);
    };
    let Context { inquiry, members, rewired, .. } = cx;
    if !rewired.borrow().is_empty() {
        return Pass::Rewire(rewired.into_inner());
    }
    let mut members: Members =
        members.into_iter().filter_map(|(name, planned)| Some((name, planned?))).collect();
    if inquiry.questions.borrow().is_empty() {
        if !inquiry.proposals.borrow().is_empty() {
            return Pass::Propose(inquiry.proposals.into_inner());
        }
        handover::settle(graph, &inquiry, &mut members);
    }
    let questions = inquiry.questions.into_inner();
    if !questions.is_empty() {
        return Pass::Ask(questions);
    }
    members.values_mut().for_each(|member| member.secrets.scrub_plan(&mut member.plan));
    Pass::Done(members)
}

impl<'a> Context<'a> {
    fn plan_all(
        graph: &'a Graph,
        seeds: &BTreeSet<MemberName>,
        facts: &'a Facts,
        purpose: Purpose,
    ) -> Self {
        let mut cx = Self {
            graph,
            inquiry: Inquiry::new(facts),
            purpose,
            members: BTreeMap::new(),
            rewired: RefCell::default(),
        };
        for name in &graph.order {
            let node = &graph.nodes[name];
            let planned = match if seeds.contains(name) { Ok(true) } else { cx.is_affected(node) } {
                Ok(false) => continue,
                Err(Halt::Waiting) => None,
                // If it cannot be told whether a member is affected, planning it says why.
                Ok(true) | Err(_) => cx.plan(node),
            };
            cx.members.insert(name.clone(), planned);
        }
        cx
    }

    /// The twins that members with changes come `after`. Only a plan shows that one has none.
    fn unplanned_twins(&self) -> Vec<MemberName> {
        let planned = self.members.values().flatten().filter(|_| self.purpose == Purpose::Plan);
        let changing = planned.filter(|it| it.draft.as_ref().is_some_and(Draft::has_changes));
        let edges = changing.flat_map(|it| &it.plan.edges).filter(|it| it.kind == EdgeKind::After);
        edges.map(|edge| &edge.from).filter(|it| !self.members.contains_key(it)).cloned().collect()
    }

    /// Plans one member. Returns `None` while it waits for an answer from AWS.
    fn plan(&self, node: &Node) -> Option<Planned> {
        let mut planned =
            Planned { plan: self.graph.blank(node), draft: None, secrets: Secrets::default() };
        node.offline_side(&self.graph.config).inspect(|side| planned.secrets.add(side));
        let Planned { plan, secrets, .. } = &mut planned;
        plan.problems = offline::problems(self, node).ok()?;
        if node.limit.is_some() || any_error(&plan.problems) {
            offline::check(self, node, plan);
        } else {
            match draft(self, node, plan, secrets) {
                Ok(draft) => (plan.status, planned.draft) = (Status::Planned, Some(draft)),
                Err(Halt::Waiting) => return None,
                Err(Halt::Blocked(by)) => {
                    (plan.status, plan.blocked_by) = (Status::Blocked, by.into_iter().collect())
                }
                Err(Halt::Failed(problems)) => plan.problems.extend(problems),
            }
        }
        planned.plan.problems.sort();
        planned.plan.problems.dedup();
        if any_error(&planned.plan.problems) {
            planned.withdraw(Status::Failed);
        }
        Some(planned)
    }

    /// The draft of an upstream member. `None` where it is not selected, or only checked.
    pub fn draft_of(&self, member: &MemberName) -> Result<Option<&Draft>, Halt> {
        match self.members.get(member) {
            None => Ok(None),
            Some(None) => Err(Halt::Waiting),
            Some(Some(planned)) => match planned.plan.status {
                Status::Failed | Status::Blocked => Err(Halt::Blocked([member.clone()].into())),
                _ => Ok(planned.draft.as_ref()),
            },
        }
    }

    pub fn rewire(&self, member: &MemberName, wiring: Wiring) -> Halt {
        self.rewired.borrow_mut().push((member.clone(), wiring));
        Halt::Waiting
    }

    /// What a parameter takes from a selected member.
    pub fn assigned_reading(
        &self,
        node: &Node,
        value: &Value,
    ) -> Option<(&MemberName, Result<Reading, Halt>)> {
        match value {
            Value::Output { member, output } => {
                let from = self.selected(&self.graph.nodes[member])?;
                Some((from.name(), upstream::output(self, from, output)))
            }
            Value::Ssm(name) => {
                let from = self.selected(self.graph.producer(node, &Lookup::Ssm(name.clone()))?)?;
                Some((from.name(), upstream::ssm(self, node, name)))
            }
            _ => None,
        }
    }

    fn selected<'n>(&self, node: &'n Node) -> Option<&'n Node> {
        (node.limit.is_none() && self.members.contains_key(node.name())).then_some(node)
    }

    /// Whether an input that the member takes from a selected one moves, or is a hole.
    fn is_affected(&self, node: &Node) -> Result<bool, Halt> {
        let mut edges = self.graph.edges[node.name()].iter();
        let follows =
            edges.any(|edge| edge.kind != EdgeKind::After && self.members.contains_key(&edge.from));
        if !follows || self.purpose == Purpose::Apply || node.member.destroy {
            return Ok(false);
        }
        if self.graph.config.dependents == Dependents::Always {
            return Ok(true);
        }
        if node.limit.is_some() {
            return Ok(false);
        }
        let assigned =
            node.member.parameters.iter().filter_map(|(name, assignment)| {
                let (from, reading) = self.assigned_reading(node, &assignment.value)?;
                Some(reading.and_then(|reading| {
                    Ok(reading.moves() || self.lags(node, name, from, &reading)?)
                }))
            });
        let reads = self.graph.wirings[node.name()].reads.keys();
        let reads = reads.filter(|lookup| {
            self.graph.producer(node, lookup).and_then(|from| self.selected(from)).is_some()
        });
        let moves =
            assigned.chain(reads.map(|lookup| Ok(upstream::lookup(self, node, lookup)?.moves())));
        // A failed member moves nothing.
        let moves = moves
            .map(|moves| if matches!(moves, Err(Halt::Blocked(_))) { Ok(false) } else { moves });
        Ok(gather(moves)?.contains(&true))
    }

    /// Whether `from` has been applied already, and the member still has the value from before.
    fn lags(
        &self,
        node: &Node,
        parameter: &str,
        from: &MemberName,
        reading: &Reading,
    ) -> Result<bool, Halt> {
        let Next::Value(value) = &reading.next else { return Ok(false) };
        if self.draft_of(from)?.is_some_and(Draft::has_changes) {
            return Ok(false);
        }
        let deployed =
            self.inquiry.stack_of(node)?.and_then(|stack| stack.parameters.get(parameter));
        Ok(deployed
            .is_some_and(|deployed| deployed.value != MASK && !reads_as(value, &deployed.value)))
    }
}
