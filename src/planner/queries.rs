//! What the planner may ask of the world, and the answers so far.
//!
//! Planning is a pure function of [`Fetched`]. Where an answer is lacking, it notes a [`Query`] and goes
//! on with other members; the engine answers all the queries at once, and planning runs again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use jiff::Timestamp;

use super::live::{Definition, Inventory, LiveStack};
use crate::catalog::Schemas;
use crate::forecast::sam::is_expandable;
use crate::graph::{EnvironmentRegion, MemberNode};
use crate::masking::Taints;
use crate::model::{Address, Digest, Entry, MemberName, Problem, ResourceImport, StackSettings};
use crate::package::Package;
use crate::package::assets::{Contents, Destination};
use crate::review::Reported;
use crate::template::{Lookup, Template};

/// Something that the planner needs the engine to fetch or make.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Query {
    Package(MemberName),
    /// Answered once no operation is running on it.
    Stack(EnvironmentRegion, String),
    /// A stack as it is, even during an operation.
    StackNow(EnvironmentRegion, String),
    /// Of a member's stack, which has this id.
    Definition(MemberName, String),
    /// Of a member's stack, which has this id.
    Inventory(MemberName, String),
    /// Since when a lookup is known to have had its present value.
    UnchangedSince(EnvironmentRegion, Lookup),
    Exports(EnvironmentRegion),
    /// The name of the stack that makes each export.
    Exporters(EnvironmentRegion),
    Importers(EnvironmentRegion, String),
    Ssm(EnvironmentRegion, String),
    Schema(EnvironmentRegion, String),
    Asset(AssetQuery),
}

/// Asks what an asset's destination holds. If that has the digest, its files need not be listed.
pub type AssetQuery = (EnvironmentRegion, Destination, Option<Digest>);

/// A change set to ask for. It has no `Debug`, since its parameters may hold secrets.
#[derive(Clone)]
pub struct ChangeSetRequest {
    pub member: MemberName,
    /// Of everything that the change set is made from: equal keys can share one.
    pub key: Digest,
    /// Like `key`, but it holds from one plan to the next. `None` where the answer is not to be kept.
    pub basis: Option<Digest>,
    /// The stack is deployed and stable.
    pub updates: bool,
    /// It is made under a throw-away stack name, and can never be executed.
    pub scratch: bool,
    /// Something has the stack's name, if only an empty stack.
    pub exists: bool,
    pub package: Arc<Package>,
    /// `None` keeps the deployed value.
    pub parameters: BTreeMap<String, Option<String>>,
    /// One that is `None` is not sent, and so keeps its deployed value.
    pub settings: StackSettings,
    /// Logical id, type and identifier.
    pub imports: Vec<(String, String, ResourceImport)>,
    /// Why CloudFormation could not plan the nested stacks. Where this is set, they are left out.
    pub nested_failure: Option<Rejection>,
    /// It has made-up values, is asked for its processed template alone, and is never executed.
    pub is_trial: bool,
}

impl ChangeSetRequest {
    /// Whether the planner has a use for the processed template, given this answer. A trial may fail
    /// for its made-up values after the transforms have run.
    pub fn needs_processed(&self, answer: &ChangeSetResult) -> bool {
        match answer {
            ChangeSetResult::Unanswered(_) => false,
            ChangeSetResult::NoChanges | ChangeSetResult::Rejected(_) => self.is_trial,
            ChangeSetResult::Changes { .. } => {
                self.is_trial || (self.updates && is_expandable(&self.package.template))
            }
        }
    }
}

/// What came of asking for a change set.
#[derive(Clone)]
pub enum ChangeSetResult {
    NoChanges,
    Changes {
        entries: Vec<Entry>,
        reported: BTreeMap<Address, Reported>,
        /// What early validation objects to, although the change set can be executed.
        warnings: Vec<Rejection>,
        /// No read of its values or its warnings has failed.
        is_whole: bool,
    },
    /// CloudFormation refused it, in words that may quote a value.
    Rejected(Vec<Rejection>),
    /// CloudFormation could not be asked, or its answer could not be read.
    Unanswered(String),
}

impl ChangeSetResult {
    pub fn rejected(message: impl Into<String>) -> Self {
        Self::Rejected(vec![Rejection::new(message)])
    }
}

/// One of CloudFormation's reasons for refusing a change set, or for warning of it.
#[derive(Debug, Clone)]
pub struct Rejection {
    pub message: String,
    /// The resource that it is about.
    pub address: Option<Address>,
}

impl Rejection {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), address: None }
    }

    /// The ARN of the nested stack's change set that this reason blames, if it blames one.
    pub fn nested_change_set(&self) -> Option<&str> {
        self.message.strip_prefix("Nested change set ")?.split(' ').next()
    }
}

/// What an SSM parameter holds. Even a plain one may be made from another stack's secret.
#[derive(Clone)]
pub enum SsmValue {
    Plain(String),
    Secure,
    Missing,
}

/// A deployed stack, or `None` where there is none of that name.
pub type MaybeStack<'a> = Option<&'a Arc<LiveStack>>;

/// Since when a value has been what it is, or `None` where nothing tells.
pub type Since = Option<Timestamp>;

/// The answers to the planner's queries so far.
#[derive(Clone, Default)]
pub struct Fetched {
    /// Why each of these queries has no answer. An error is never taken for an absence.
    pub failures: BTreeMap<Query, String>,
    pub packages: BTreeMap<MemberName, Result<Arc<Package>, Vec<Problem>>>,
    pub stacks: BTreeMap<(EnvironmentRegion, String), Option<Arc<LiveStack>>>,
    pub stacks_now: BTreeMap<(EnvironmentRegion, String), Option<Arc<LiveStack>>>,
    pub definitions: BTreeMap<MemberName, Definition>,
    pub inventories: BTreeMap<MemberName, Inventory>,
    pub unchanged_since: BTreeMap<(EnvironmentRegion, Lookup), Since>,
    pub exports: BTreeMap<EnvironmentRegion, BTreeMap<String, String>>,
    pub exporters: BTreeMap<EnvironmentRegion, BTreeMap<String, String>>,
    pub importers: BTreeMap<(EnvironmentRegion, String), Vec<String>>,
    pub ssm: BTreeMap<(EnvironmentRegion, String), SsmValue>,
    pub assets: BTreeMap<AssetQuery, Option<Arc<Contents>>>,
    pub schemas: Schemas,
    /// Traced from the graph on first use, which an offline check never makes.
    pub taints: Arc<OnceLock<Taints>>,
    /// The [`crate::model::MemberPlan::inherited_secrets`] of each member that is being applied.
    pub inherited_secrets: BTreeMap<MemberName, BTreeSet<String>>,
    /// The secret outputs and SSM parameters of each member that is being applied, as its plan found
    /// them. The member's files alone may no longer tell.
    pub published_secrets: BTreeMap<MemberName, BTreeSet<String>>,
    /// The parameters that the base takes from a stack of someone else's, which may have been a secret.
    pub once_foreign: BTreeMap<MemberName, BTreeSet<String>>,
    pub schemas_asked: BTreeSet<String>,
    /// Answers outlive this plan, so each request needs its [`ChangeSetRequest::basis`].
    pub keeps_answers: bool,
    /// By [`ChangeSetRequest::key`].
    pub answers: BTreeMap<Digest, Arc<ChangeSetResult>>,
    /// The root template of a change set after its transforms, by [`ChangeSetRequest::key`].
    pub processed: BTreeMap<Digest, Arc<Template>>,
}

/// Why a member's planning stops.
#[derive(Debug, Clone)]
pub enum Halt {
    /// For an answer, its own or an upstream member's.
    Waiting,
    Blocked(BTreeSet<MemberName>),
    Failed(Vec<Problem>),
}

impl Halt {
    pub fn failed(problem: Problem) -> Self {
        Self::Failed(vec![problem])
    }

    fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Waiting, _) | (_, Self::Waiting) => Self::Waiting,
            (Self::Failed(a), Self::Failed(b)) => Self::Failed([a, b].concat()),
            (Self::Blocked(a), Self::Blocked(b)) => Self::Blocked(&a | &b),
            (blocked @ Self::Blocked(_), _) | (_, blocked) => blocked,
        }
    }
}

/// Like `collect`, but goes on past a halt, so that all queries are asked in one round and all
/// errors are reported together.
pub fn gather<T>(results: impl IntoIterator<Item = Result<T, Halt>>) -> Result<Vec<T>, Halt> {
    let (values, halts): (Vec<T>, Vec<Halt>) = results.into_iter().partition_result();
    halts.into_iter().reduce(Halt::merge).map_or(Ok(values), Err)
}

/// The planner's view of [`Fetched`]. Where an answer is lacking, it notes the query and halts.
pub struct Queries<'a> {
    pub fetched: &'a Fetched,
    pub pending_queries: RefCell<BTreeSet<Query>>,
    pub requests: RefCell<Vec<ChangeSetRequest>>,
}

impl<'a> Queries<'a> {
    pub fn new(fetched: &'a Fetched) -> Self {
        Self { fetched, pending_queries: RefCell::default(), requests: RefCell::default() }
    }

    /// Notes a query that has no answer, unless it has failed already.
    fn ask(&self, query: Query) -> Halt {
        if let Some(error) = self.fetched.failures.get(&query) {
            return Halt::failed(Problem::error(error));
        }
        self.pending_queries.borrow_mut().insert(query);
        Halt::Waiting
    }

    /// Returns a member's package or why it has none, and `None` while it is being made.
    pub fn package(&self, member: &MemberName) -> Option<&'a Result<Arc<Package>, Vec<Problem>>> {
        let package = self.fetched.packages.get(member);
        if package.is_none() {
            self.ask(Query::Package(member.clone()));
        }
        package
    }

    pub fn stack(&self, site: EnvironmentRegion, name: &str) -> Result<MaybeStack<'a>, Halt> {
        let key = (site, name.to_owned());
        let stack = self.fetched.stacks.get(&key).map(Option::as_ref);
        stack.ok_or_else(|| self.ask(Query::Stack(key.0, key.1)))
    }

    pub fn stack_of(&self, node: &MemberNode) -> Result<MaybeStack<'a>, Halt> {
        self.stack(node.site(), &node.key.name)
    }

    /// Returns a member's stack without waiting for an operation on it to end.
    pub fn stack_now(&self, node: &MemberNode) -> Result<MaybeStack<'a>, Halt> {
        self.stack_now_at(node.site(), &node.key.name)
    }

    pub fn stack_now_at(
        &self,
        site: EnvironmentRegion,
        name: &str,
    ) -> Result<MaybeStack<'a>, Halt> {
        let key = (site, name.to_owned());
        let stack = self.fetched.stacks.get(&key).or(self.fetched.stacks_now.get(&key));
        stack.map(Option::as_ref).ok_or_else(|| self.ask(Query::StackNow(key.0, key.1)))
    }

    pub fn definition(&self, name: &MemberName, stack: &LiveStack) -> Result<&'a Definition, Halt> {
        let ask = || self.ask(Query::Definition(name.clone(), stack.id.clone()));
        self.fetched.definitions.get(name).ok_or_else(ask)
    }

    pub fn inventory(&self, name: &MemberName, stack: &LiveStack) -> Result<&'a Inventory, Halt> {
        let ask = || self.ask(Query::Inventory(name.clone(), stack.id.clone()));
        self.fetched.inventories.get(name).ok_or_else(ask)
    }

    pub fn unchanged_since(&self, node: &MemberNode, lookup: &Lookup) -> Result<Since, Halt> {
        let key = (node.site_of(lookup), lookup.clone());
        let since = self.fetched.unchanged_since.get(&key).copied();
        since.ok_or_else(|| self.ask(Query::UnchangedSince(key.0, key.1)))
    }

    pub fn exports(&self, site: EnvironmentRegion) -> Result<&'a BTreeMap<String, String>, Halt> {
        self.fetched.exports.get(&site).ok_or_else(|| self.ask(Query::Exports(site)))
    }

    pub fn exporters(&self, site: EnvironmentRegion) -> Result<&'a BTreeMap<String, String>, Halt> {
        self.fetched.exporters.get(&site).ok_or_else(|| self.ask(Query::Exporters(site)))
    }

    pub fn importers(&self, node: &MemberNode, export: &str) -> Result<&'a Vec<String>, Halt> {
        let key = (node.site(), export.to_owned());
        self.fetched.importers.get(&key).ok_or_else(|| self.ask(Query::Importers(key.0, key.1)))
    }

    pub fn ssm(&self, node: &MemberNode, name: &str) -> Result<&'a SsmValue, Halt> {
        let key = (node.site(), name.to_owned());
        self.fetched.ssm.get(&key).ok_or_else(|| self.ask(Query::Ssm(key.0, key.1)))
    }

    /// Returns what a destination holds, or `None` where it is free.
    pub fn asset(
        &self,
        node: &MemberNode,
        at: &Destination,
        expected: Option<Digest>,
    ) -> Result<Option<&'a Contents>, Halt> {
        let key = (node.site(), at.clone(), expected);
        let stored = self.fetched.assets.get(&key).map(Option::as_deref);
        stored.ok_or_else(|| self.ask(Query::Asset(key)))
    }

    /// The bundled rules serve until the live ones arrive.
    pub fn refresh_schema(&self, node: &MemberNode, kind: &str) {
        if !self.fetched.schemas_asked.contains(kind) && !kind.starts_with("Custom::") {
            self.ask(Query::Schema(node.site(), kind.to_owned()));
        }
    }

    /// Returns the result of a change set, or notes the request and returns `None`.
    pub fn answer(&self, request: ChangeSetRequest) -> Option<&'a ChangeSetResult> {
        let answer = self.fetched.answers.get(&request.key);
        if answer.is_none() {
            self.requests.borrow_mut().push(request);
        }
        answer.map(Arc::as_ref)
    }
}

impl Fetched {
    /// Drops what was fetched of a member's stack, so that it is read again.
    pub fn forget(&mut self, node: &MemberNode) {
        self.stacks.remove(&(node.site(), node.key.name.clone()));
        self.definitions.remove(node.name());
        self.inventories.remove(node.name());
        self.failures.retain(|it, _| !matches!(it, Query::Inventory(of, _) if of == node.name()));
    }
}
