//! Which values are made from a `NoEcho` value of another stack, however many stacks lie between.
//!
//! CloudFormation shows these in clear. They are traced through the files of all members, so a value
//! is masked alike whether the stacks that it came through are changed, planned or left alone.

use std::collections::{BTreeMap, BTreeSet};

use super::published_secrets;
use crate::config::ParameterValue;
use crate::graph::{Graph, MemberNode};
use crate::model::MemberName;
use crate::template::{Given, Lookup, StackInputs};

/// The secrets that one member takes from others, and offers to them.
pub struct Taint {
    /// The parameters that the member takes from another's secret.
    pub parameters: BTreeSet<String>,
    /// Its outputs and SSM parameters that are made from those, or from its own `NoEcho` parameters.
    pub published: BTreeSet<String>,
    /// Its templates could not be loaded, so any of its outputs may be a secret.
    is_unread: bool,
}

impl Taint {
    /// Whether any of its outputs or SSM parameters may be a secret.
    pub fn offers_secrets(&self) -> bool {
        self.is_unread || !self.published.is_empty()
    }
}

/// The [`Taint`] of each member of a graph.
pub struct Taints(BTreeMap<MemberName, Taint>);

/// Says whether what a member takes from a stack of someone else's is secret, given the taints so far.
pub type IsForeignSecret<'a> = &'a dyn Fn(&Taints, &MemberNode, &Lookup) -> bool;

impl Taints {
    pub fn of(graph: &Graph, is_foreign_secret: IsForeignSecret) -> Self {
        let mut taints = Self(BTreeMap::new());
        for name in &graph.order {
            let taint = taint_of(graph, &graph.nodes[name], &taints, is_foreign_secret);
            taints.0.insert(name.clone(), taint);
        }
        taints
    }

    pub fn member(&self, name: &MemberName) -> &Taint {
        &self.0[name]
    }

    /// Whether what `reader` looks up is another member's secret.
    pub fn finds_secret(&self, graph: &Graph, reader: &MemberNode, lookup: &Lookup) -> bool {
        let Some(from) = graph.producer(reader, lookup).map(MemberNode::name) else {
            return graph.has_unseen_beside(reader);
        };
        let name = match lookup {
            Lookup::Export(export) => &graph.refs[from].exports[export],
            Lookup::Ssm(name) | Lookup::StackOutput { output: name, .. } => name,
        };
        self.publishes(from, name)
    }

    /// The starts of the addresses of a side's resources that may hold a secret: one of its own, or
    /// one that the member takes from another stack.
    pub fn secret_readers(
        &self,
        graph: &Graph,
        node: &MemberNode,
        mut side: StackInputs,
    ) -> BTreeSet<String> {
        let parameters = self.member(node.name()).parameters.iter();
        side.parameters.extend(parameters.map(|name| (name.clone(), Given::Masked)));
        let reads = side.evaluate().refs.reads.clone().into_keys();
        let secret_reads = reads.filter(|lookup| self.finds_secret(graph, node, lookup));
        side.lookups.extend(secret_reads.map(|lookup| (lookup, Given::Masked)));
        super::secret_readers(&side)
    }

    /// Whether this output or SSM parameter of a member is made from a secret.
    pub fn publishes(&self, member: &MemberName, name: &str) -> bool {
        self.0.get(member).is_some_and(|taint| taint.is_unread || taint.published.contains(name))
    }
}

fn taint_of(
    graph: &Graph,
    node: &MemberNode,
    upstream: &Taints,
    is_foreign_secret: IsForeignSecret,
) -> Taint {
    let finds_secret = |lookup: &Lookup| upstream.finds_secret(graph, node, lookup);
    let assigned = node.member.values().filter(|(_, _, value)| match (value, value.lookup()) {
        (ParameterValue::Output { member, output }, _) => upstream.publishes(member, output),
        (_, Some(it)) if graph.is_foreign(node, &it) => is_foreign_secret(upstream, node, &it),
        (_, lookup) => lookup.as_ref().is_some_and(finds_secret),
    });
    let parameters = assigned.map(|(name, ..)| name.clone()).collect();
    let is_unread = node.lacks_templates();
    let mut taint = Taint { parameters, published: BTreeSet::new(), is_unread };

    let Some(mut side) = node.offline_side(&graph.config) else { return taint };
    let refs = &graph.refs[node.name()];
    side.parameters.extend(taint.parameters.iter().map(|name| (name.clone(), Given::Masked)));
    let secret_reads = refs.reads.keys().filter(|lookup| finds_secret(lookup));
    side.lookups.extend(secret_reads.map(|lookup| (lookup.clone(), Given::Masked)));
    let templates = side.children.values().chain([&side.template]);
    let mut declared = templates.flat_map(|template| template.parameters().values());
    if declared.any(|it| it.no_echo) || !taint.parameters.is_empty() || !side.lookups.is_empty() {
        taint.published = published_secrets(&side);
        // What a nested stack exports is not traced, so any of it may be.
        let exported = refs.exports.values().filter(|output| output.contains('/'));
        taint.published.extend(exported.cloned());
    }
    taint
}
