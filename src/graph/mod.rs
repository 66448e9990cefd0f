//! All members, and the edges between them: configured, or inferred from the templates.

mod order;
pub mod select;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::{self, Config, Environment, Member, ParameterValue};
use crate::model::{Edge, EdgeKind, MemberName, MemberPlan, Problem, StackKey};
use crate::package::{Broken, Bundle};
use crate::template::{CrossStackRefs, Evaluations, Given, Lookup, StackInputs, Template};
pub use order::{Edges, order};

/// An environment's credentials, in a region.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct EnvironmentRegion {
    pub environment: String,
    pub region: String,
}

impl EnvironmentRegion {
    /// Where a planned member's stack is.
    pub fn of(member: &MemberPlan) -> Self {
        Self { environment: member.environment.clone(), region: member.stack.region.clone() }
    }
}

/// Why AWS is not asked about an environment, as a sentence.
#[derive(Debug, Clone)]
pub enum Restriction {
    /// Its members are checked offline. The sentence, unless empty, becomes a note on each.
    Offline(String),
    /// Its members fail.
    Forbidden(String),
}

/// One member with its environment, its stack and its templates.
#[derive(Clone)]
pub struct MemberNode {
    pub member: Arc<Member>,
    pub environment: Arc<Environment>,
    pub key: StackKey,
    pub limit: Option<Restriction>,
    /// `None` for a stack that is to be deleted.
    pub bundle: Option<Result<Bundle, Broken>>,
    /// All members of a run share these.
    pub evaluations: Evaluations,
}

impl MemberNode {
    pub fn name(&self) -> &MemberName {
        &self.member.name
    }

    /// Returns the environment and region in which AWS is asked about the member.
    pub fn site(&self) -> EnvironmentRegion {
        EnvironmentRegion {
            environment: self.member.environment.clone(),
            region: self.key.region.clone(),
        }
    }

    /// Returns the files and folders that the member is made from.
    pub fn files(&self) -> BTreeSet<String> {
        match &self.bundle {
            Some(Ok(Bundle { files, .. }) | Err(Broken { files, .. })) => {
                files | &self.member.files
            }
            None => self.member.files.clone(),
        }
    }

    /// Places a problem at the component's line in the config.
    pub fn here(&self, problem: Problem) -> Problem {
        problem.at(config::FILE, self.member.line)
    }

    /// Returns a template placed in the member's stack, with no parameters yet.
    pub fn inputs(&self, template: Arc<Template>) -> StackInputs {
        let filled = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        StackInputs {
            stack_name: Some(self.key.name.clone()),
            region: filled(&self.key.region),
            account: filled(&self.key.account),
            evaluations: self.evaluations.clone(),
            ..StackInputs::new(template)
        }
    }

    /// Returns the new side, as far as the files alone tell.
    pub fn offline_side(&self, config: &Config) -> Option<StackInputs> {
        let bundle = self.bundle.as_ref()?.as_ref().ok()?;
        let given = |value: &ParameterValue| match value {
            ParameterValue::Text(text) => Given::Known(text.clone()),
            ParameterValue::Stack(member) => Given::Known(config.members[member].stack.clone()),
            ParameterValue::Output { member, .. } => {
                Given::Unknown { from: Some(member.to_string()) }
            }
            ParameterValue::Ssm(_) | ParameterValue::Previous => Given::Unknown { from: None },
        };
        let declared = self
            .member
            .parameters
            .iter()
            .filter(|(name, _)| bundle.template.parameters().contains_key(*name));
        Some(StackInputs {
            parameters: declared
                .map(|(name, assignment)| (name.clone(), given(&assignment.value)))
                .collect(),

            tags: self.member.settings.tags.clone().unwrap_or_default(),
            children: bundle.children.clone(),
            ..self.inputs(bundle.template.clone())
        })
    }

    fn offline_refs(&self, config: &Config) -> CrossStackRefs {
        let Some(mut side) = self.offline_side(config) else { return CrossStackRefs::default() };
        // Names that hold the account or region still match each other while those are not known.
        side.account.get_or_insert_with(|| "${AWS::AccountId}".to_owned());
        side.region.get_or_insert_with(|| "${AWS::Region}".to_owned());
        side.evaluate().refs.clone()
    }

    /// Returns the key of something named in the member's own account and region.
    pub fn beside(&self, name: &str) -> StackKey {
        StackKey { name: name.to_owned(), ..self.key.clone() }
    }
}

/// All members, with the edges between them and their order.
#[derive(Clone)]
pub struct Graph {
    pub config: Arc<Config>,
    pub nodes: BTreeMap<MemberName, Arc<MemberNode>>,
    pub refs: BTreeMap<MemberName, Arc<CrossStackRefs>>,
    pub edges: Edges,
    /// Upstream members first.
    pub order: Vec<MemberName>,
    stacks: BTreeMap<StackKey, Vec<MemberName>>,
    exporters: BTreeMap<StackKey, MemberName>,
    ssm_writers: BTreeMap<StackKey, MemberName>,
}

impl Graph {
    /// Links the members by what their files tell. Fails on a cycle.
    pub fn new(config: Arc<Config>, nodes: Vec<MemberNode>) -> Result<Self, Problem> {
        let refs = nodes
            .iter()
            .map(|node| (node.name().clone(), Arc::new(node.offline_refs(&config))))
            .collect();
        let nodes = nodes.into_iter().map(|node| (node.name().clone(), Arc::new(node))).collect();
        Self::link(config, nodes, refs)
    }

    /// Adds the names that only deployed values could tell.
    pub fn learn(mut self, found: Vec<(MemberName, CrossStackRefs)>) -> Result<Self, Problem> {
        for (member, more) in found {
            let refs = Arc::make_mut(self.refs.entry(member).or_default());
            refs.reads.extend(more.reads);
            refs.exports.extend(more.exports);
            refs.ssm_writes.extend(more.ssm_writes);
        }
        Self::link(self.config, self.nodes, self.refs)
    }

    /// Whether the graph already has all of these references of a member.
    pub fn knows(&self, member: &MemberName, refs: &CrossStackRefs) -> bool {
        let known = &self.refs[member];
        refs.reads.keys().all(|read| known.reads.contains_key(read))
            && refs.exports.keys().all(|export| known.exports.contains_key(export))
            && refs.ssm_writes.is_subset(&known.ssm_writes)
    }

    fn link(
        config: Arc<Config>,
        nodes: BTreeMap<MemberName, Arc<MemberNode>>,
        refs: BTreeMap<MemberName, Arc<CrossStackRefs>>,
    ) -> Result<Self, Problem> {
        let (mut stacks, mut exporters, mut ssm_writers) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new(), BTreeMap::new());
        for (name, node) in &nodes {
            stacks.entry(node.key.clone()).or_default().push(name.clone());
            exporters.extend(
                refs[name].exports.keys().map(|export| (node.beside(export), name.clone())),
            );
            ssm_writers.extend(
                refs[name].ssm_writes.iter().map(|written| (node.beside(written), name.clone())),
            );
        }
        let mut graph = Self {
            config,
            nodes,
            refs,
            edges: Edges::new(),
            order: Vec::new(),
            stacks,
            exporters,
            ssm_writers,
        };
        graph.edges =
            graph.nodes.iter().map(|(name, node)| (name.clone(), graph.edges_of(node))).collect();
        graph.order = order(&graph.edges)
            .map_err(|cycle| graph.nodes[&cycle.0[0].0].here(Problem::error(cycle.message())))?;
        Ok(graph)
    }

    fn edges_of(&self, node: &MemberNode) -> Vec<Edge> {
        let edge = |from: &MemberName, kind, reason| Edge { from: from.clone(), kind, reason };
        let inferred = |lookup: &Lookup| {
            let from = self.producer(node, lookup)?.name();
            Some(match lookup {
                Lookup::Export(name) => edge(from, EdgeKind::Import, format!("imports `{name}`")),
                Lookup::Ssm(name) => {
                    edge(from, EdgeKind::Ssm, format!("reads SSM parameter `{name}`"))
                }
                Lookup::StackOutput { stack, output, .. } => edge(
                    from,
                    EdgeKind::StackOutput,
                    format!("reads output `{output}` of stack `{stack}`"),
                ),
            })
        };
        let assigned = node.member.parameters.iter().filter_map(|(name, assignment)| {
            match &assignment.value {
                ParameterValue::Output { member, output } => Some(edge(
                    member,
                    EdgeKind::Output,
                    format!("takes `{name}` from output `{output}`"),
                )),
                ParameterValue::Stack(member) => Some(edge(
                    member,
                    EdgeKind::Stack,
                    format!("takes `{name}` from the stack's name"),
                )),
                ParameterValue::Ssm(path) => inferred(&Lookup::Ssm(path.clone())),
                ParameterValue::Text(_) | ParameterValue::Previous => None,
            }
        });
        let declared = node.member.depends_on.iter();
        let twins = node.environment.after.iter().filter_map(|environment| {
            self.nodes
                .get_key_value(&MemberName(format!("{environment}/{}", node.member.component)))
        });
        let edges: BTreeSet<Edge> = assigned
            .chain(self.refs[node.name()].reads.keys().filter_map(inferred))
            .chain(declared.map(|from| {
                edge(from, EdgeKind::DependsOn, format!("has `{from}` in `depends_on`"))
            }))
            .chain(twins.map(|(from, _)| {
                edge(from, EdgeKind::After, format!("is applied `after` `{from}`"))
            }))
            .filter(|edge| edge.from != *node.name() || edge.kind == EdgeKind::Output)
            .collect();
        edges.into_iter().collect()
    }

    /// The other member that makes what `reader` looks up.
    pub fn producer(&self, reader: &MemberNode, lookup: &Lookup) -> Option<&MemberNode> {
        let name = match lookup {
            Lookup::Export(name) => self.exporters.get(&reader.beside(name)),
            Lookup::Ssm(name) => self.ssm_writers.get(&reader.beside(name)),
            Lookup::StackOutput { stack, region, role, .. } => {
                let mut key = reader.beside(stack);
                key.region = region.clone().unwrap_or(key.region);
                key.account = role
                    .as_deref()
                    .and_then(crate::config::account_of)
                    .map_or(key.account, str::to_owned);
                self.members_on(&key).first()
            }
        };
        name.filter(|name| *name != reader.name()).map(|name| &*self.nodes[name])
    }

    /// Returns the members that name a stack. More than one is a mistake in the config.
    pub fn members_on(&self, stack: &StackKey) -> &[MemberName] {
        self.stacks.get(stack).map_or(&[], Vec::as_slice)
    }

    /// A member's plan before anything is known about it.
    pub fn blank(&self, node: &MemberNode) -> MemberPlan {
        let member = &node.member;
        MemberPlan {
            template: member.template.clone(),
            files: node.files(),
            edges: self.edges[node.name()].clone(),
            ..MemberPlan::new(
                member.name.clone(),
                &member.environment,
                &member.component,
                node.key.clone(),
            )
        }
    }
}
