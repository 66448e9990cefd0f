//! All members, and the edges between them: configured, or inferred from the templates.

mod order;
mod parameters;
pub mod select;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::{self, Assignment, Config, Environment, Member, ParameterValue};
use crate::model::{Address, Edge, EdgeKind, MemberName, MemberPlan, Problem, StackKey};
use crate::package::{Broken, Bundle};
use crate::template::{CrossStackRefs, Evaluations, Given, Lookup, StackInputs, Template};
pub use order::{Edges, order};
pub use parameters::unused_parameters;
use summary::Summary;

/// An environment's credentials, in a region.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct EnvironmentRegion {
    pub environment: String,
    pub region: String,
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
    /// Where it has one, an offline check evaluates nothing more.
    pub summary: Option<Arc<Summary>>,
}

impl MemberNode {
    pub fn name(&self) -> &MemberName {
        &self.member.name
    }

    /// Returns the environment and region in which AWS is asked about the member.
    pub fn site(&self) -> EnvironmentRegion {
        let (environment, region) = (self.member.environment.clone(), self.key.region.clone());
        EnvironmentRegion { environment, region }
    }

    /// Returns where one of the member's lookups is answered.
    pub fn site_of(&self, lookup: &Lookup) -> EnvironmentRegion {
        let Lookup::StackOutput { region: Some(region), .. } = lookup else { return self.site() };
        EnvironmentRegion { region: region.clone(), ..self.site() }
    }

    /// Returns the files and folders that the member is made from.
    pub fn files(&self) -> BTreeSet<String> {
        let mut files = self.member.files.clone();
        match &self.bundle {
            Some(Ok(bundle)) => files.extend(bundle.files.iter().cloned()),
            Some(Err(broken)) => files.extend(broken.files.iter().cloned()),
            None => {}
        }
        for (parameter, paths) in &self.member.shared_files {
            if self.declares(parameter) == Some(true) {
                files.extend(paths.iter().cloned());
            }
        }
        files
    }

    /// Whether any of its templates could not be loaded, or is still to be read from S3.
    pub fn lacks_templates(&self) -> bool {
        self.bundle.as_ref().is_some_and(|it| !it.as_ref().is_ok_and(|it| it.unread.is_empty()))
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

    /// Returns its [`StackInputs::assembled`].
    pub fn assembled(&self) -> BTreeMap<Address, Arc<Template>> {
        self.bundle.iter().flatten().flat_map(|bundle| bundle.assembled.clone()).collect()
    }

    /// Returns the new side, as far as the files alone tell.
    pub fn offline_side(&self, config: &Config) -> Option<StackInputs> {
        let bundle = self.bundle.as_ref()?.as_ref().ok()?;
        let given = |(name, it): (&String, &Assignment)| {
            let is_kept =
                bundle.template.parameters().get(name)?.no_echo && it.value.is_placeholder();
            let value = if is_kept { &ParameterValue::Previous } else { &it.value };
            Some((name.clone(), offline_value(value, config)))
        };
        Some(StackInputs {
            parameters: self.member.parameters.iter().filter_map(given).collect(),
            tags: self.member.settings.tags.clone().unwrap_or_default(),
            children: bundle.children.clone(),
            assembled: bundle.assembled.clone(),
            ..self.inputs(bundle.template.clone())
        })
    }

    fn offline_refs(&self, config: &Config) -> Arc<CrossStackRefs> {
        if let Some(summary) = &self.summary {
            return summary.refs.clone();
        }
        let Some(mut side) = self.offline_side(config) else { return Arc::default() };
        // Names that hold the account or region still match each other while those are not known.
        side.account.get_or_insert_with(|| "${AWS::AccountId}".to_owned());
        side.region.get_or_insert_with(|| "${AWS::Region}".to_owned());
        Arc::new(side.evaluate().refs.clone())
    }

    /// Returns the key of something named in the member's own account and region.
    pub fn beside(&self, name: &str) -> StackKey {
        StackKey { name: name.to_owned(), ..self.key.clone() }
    }
}

/// Returns a parameter's value, as far as the config alone tells.
fn offline_value(value: &ParameterValue, config: &Config) -> Given {
    let mut texts = Vec::new();
    for item in value.items() {
        match item {
            ParameterValue::Text(text) => texts.push(text.as_str()),
            ParameterValue::Stack(member) => texts.push(&config.members[member].stack),
            ParameterValue::Output { member, .. } => {
                return Given::Unknown { from: Some(member.0.clone()) };
            }
            _ => return Given::Unknown { from: None },
        }
    }
    Given::Known(texts.join(","))
}

/// All members, with the edges between them and their order.
#[derive(Clone, Default)]
pub struct Graph {
    pub config: Arc<Config>,
    pub nodes: BTreeMap<MemberName, Arc<MemberNode>>,
    pub refs: BTreeMap<MemberName, Arc<CrossStackRefs>>,
    pub edges: Edges,
    /// Upstream members first.
    pub order: Vec<MemberName>,
    /// What each member's parameters take from stacks that someone else manages, if anything.
    pub foreign: BTreeMap<MemberName, Vec<Lookup>>,
    stacks: BTreeMap<StackKey, Vec<MemberName>>,
    exporters: BTreeMap<StackKey, MemberName>,
    ssm_writers: BTreeMap<StackKey, MemberName>,
    /// The accounts and regions that have a member whose template is not at hand, each with no name.
    unseen: BTreeSet<StackKey>,
    /// The environments that have a stand-in, whose account and region may never be asked for.
    unseen_apps: BTreeSet<String>,
    /// For each parameter file, the names in it that a template which is given them declares.
    declared_in_files: BTreeMap<String, BTreeSet<String>>,
}

impl Graph {
    /// Links the members by what their files tell. Fails on a cycle.
    pub fn new(config: Arc<Config>, nodes: Vec<MemberNode>) -> Result<Self, Problem> {
        let mut graph = Self { config, ..Self::default() };
        for node in nodes.into_iter().map(MemberNode::without_undeclared) {
            graph.refs.insert(node.name().clone(), node.offline_refs(&graph.config));
            graph.stacks.entry(node.key.clone()).or_default().push(node.name().clone());
            let comes_from_elsewhere =
                !graph.config.builds.is_empty() || !node.environment.template_sources.is_empty();
            if comes_from_elsewhere && node.lacks_templates() {
                graph.unseen.insert(node.beside(""));
            }
            if node.member.stands_for().is_some() {
                graph.unseen.insert(node.beside(""));
                graph.unseen_apps.insert(node.member.environment.clone());
            }
            graph.nodes.insert(node.name().clone(), Arc::new(node));
        }
        graph.link()
    }

    /// Whether a member of the same account and region lacks its template from S3 or from a build.
    /// Any export or SSM parameter may then be that member's secret.
    pub fn has_unseen_beside(&self, node: &MemberNode) -> bool {
        self.unseen.contains(&node.beside(""))
            || self.unseen_apps.contains(&node.member.environment)
    }

    /// Adds the names that only deployed values could tell.
    pub fn learn(mut self, found: Vec<(MemberName, CrossStackRefs)>) -> Result<Self, Problem> {
        for (member, more) in found {
            let refs = Arc::make_mut(self.refs.entry(member).or_default());
            refs.reads.extend(more.reads);
            refs.exports.extend(more.exports);
            refs.ssm_writes.extend(more.ssm_writes);
            refs.ssm_regions.extend(more.ssm_regions);
        }
        self.link()
    }

    /// Whether the graph already has all of these references of a member.
    pub fn knows(&self, member: &MemberName, refs: &CrossStackRefs) -> bool {
        let known = &self.refs[member];
        refs.reads.keys().all(|read| known.reads.contains_key(read))
            && refs.exports.keys().all(|export| known.exports.contains_key(export))
            && refs.ssm_writes.is_subset(&known.ssm_writes)
    }

    /// Works out the edges and the order from `refs`.
    fn link(mut self) -> Result<Self, Problem> {
        for (name, node) in &self.nodes {
            let made_here = |it: &String| (node.beside(it), name.clone());
            self.exporters.extend(self.refs[name].exports.keys().map(made_here));
            for parameter in &self.refs[name].ssm_writes {
                let region = self.refs[name].ssm_regions.get(parameter).unwrap_or(&node.key.region);
                let key = StackKey { region: region.clone(), ..node.beside(parameter) };
                self.ssm_writers.insert(key, name.clone());
            }
        }
        self.find_sources();
        self.find_declared();
        self.edges =
            self.nodes.iter().map(|(name, it)| (name.clone(), self.edges_of(it))).collect();
        self.order = order(&self.edges)
            .map_err(|cycle| self.nodes[&cycle.0[0].0].here(Problem::error(cycle.message())))?;
        Ok(self)
    }

    fn edges_of(&self, node: &MemberNode) -> Vec<Edge> {
        crate::budget::checkpoint();
        let mut edges = BTreeSet::new();
        let mut add = |from: &MemberName, kind, reason| {
            if from != node.name() || kind == EdgeKind::Output {
                edges.insert(Edge { from: from.clone(), kind, reason });
            }
        };
        let mut lookups = Vec::from_iter(self.refs[node.name()].reads.keys().cloned());
        for (name, _, value) in node.member.values() {
            match value {
                ParameterValue::Output { member, output } => {
                    add(member, EdgeKind::Output, format!("takes `{name}` from output `{output}`"));
                }
                ParameterValue::Stack(member) => {
                    add(member, EdgeKind::Stack, format!("takes `{name}` from the stack's name"));
                }
                ParameterValue::Export(export) => {
                    let from = self.producer(node, &Lookup::Export(export.clone()));
                    let reason = format!("takes `{name}` from export `{export}`");
                    from.inspect(|from| add(from.name(), EdgeKind::Output, reason));
                }
                other => lookups.extend(other.lookup()),
            }
        }
        for lookup in &lookups {
            let (kind, reason) = match lookup {
                Lookup::Export(name) => (EdgeKind::Import, format!("imports `{name}`")),
                Lookup::Ssm(name) => (EdgeKind::Ssm, format!("reads SSM parameter `{name}`")),
                Lookup::StackOutput { stack, output, .. } => {
                    (EdgeKind::StackOutput, format!("reads output `{output}` of stack `{stack}`"))
                }
            };
            self.producer(node, lookup).inspect(|from| add(from.name(), kind, reason));
        }
        for from in &node.member.depends_on {
            add(from, EdgeKind::DependsOn, format!("has `{from}` in `depends_on`"));
        }
        for environment in &node.environment.after {
            let kin = self.config.members_of(environment, &node.member.component);
            let twins =
                config::twins_among(kin, node.member.path_in_stage(), |it| it.path_in_stage());
            let twins = twins.into_iter().map(|it| it.name.clone());
            edges.extend(twins.filter(|it| self.nodes.contains_key(it)).map(Edge::after));
        }
        Vec::from_iter(edges)
    }

    /// The other member that makes what `reader` looks up.
    pub fn producer(&self, reader: &MemberNode, lookup: &Lookup) -> Option<&MemberNode> {
        let name = match lookup {
            Lookup::Export(name) => self.exporters.get(&reader.beside(name)),
            Lookup::Ssm(name) => self.ssm_writers.get(&reader.beside(name)),
            Lookup::StackOutput { stack, region, role, .. } => {
                let mut key = reader.beside(stack);
                key.region = region.clone().unwrap_or(key.region);
                let account = role.as_deref().and_then(config::account_of);
                key.account = account.map_or(key.account, str::to_owned);
                self.members_on(&key).first()
            }
        };
        name.filter(|name| *name != reader.name()).map(|name| &*self.nodes[name])
    }

    /// Returns the members that name a stack. More than one is a mistake in the config.
    pub fn members_on(&self, stack: &StackKey) -> &[MemberName] {
        self.stacks.get(stack).map_or(&[], Vec::as_slice)
    }

    /// Whether another member is in the same account and region.
    pub fn has_other_beside(&self, node: &MemberNode) -> bool {
        let (place, own) = (node.beside(""), &node.key);
        let later = self.stacks.range(place..);
        let beside =
            later.take_while(|(it, _)| it.account == own.account && it.region == own.region);
        beside.flat_map(|(_, members)| members).any(|name| name != node.name())
    }

    /// A member's plan before anything is known about it.
    pub fn blank(&self, node: &MemberNode) -> MemberPlan {
        let Member { name, environment, component, template, .. } = &*node.member;
        let plan = MemberPlan::new(name.clone(), environment, component, node.key.clone());
        let (files, edges) = (node.files(), self.edges[name].clone());
        let path_in_stage = node.member.path_in_stage().map(str::to_owned);
        MemberPlan { template: template.clone(), path_in_stage, files, edges, ..plan }
    }
}
