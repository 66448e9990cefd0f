//! What the planner may ask of the world, and what it has been told.
//!
//! Planning is a pure function of [`Facts`]. Where one is lacking, it notes a [`Question`] and goes
//! on with other members; the engine answers all the questions at once, and planning runs again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use crate::masking::taint::Taints;

use jiff::Timestamp;

use super::live::{Definition, Inventory, Stack};
use crate::catalog::Schemas;
use crate::graph::{Node, Site};
use crate::model::{Digest, Entry, MemberName, Problem, ResourceImport, Settings};
use crate::package::Package;
use crate::review::Reported;
use crate::template::Lookup;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    Package(MemberName),
    /// Answered once no operation is running on it.
    Stack(Site, String),
    Definition {
        member: MemberName,
        stack_id: String,
    },
    Inventory {
        member: MemberName,
        stack_id: String,
    },
    /// Since when a lookup is known to have had its present value.
    UnchangedSince(Site, Lookup),
    Exports(Site),
    Importers(Site, String),
    Ssm(Site, String),
    Schema(Site, String),
}

/// A change set to ask for.
#[derive(Debug, Clone)]
pub struct Proposal {
    pub member: MemberName,
    /// Of everything that the change set is made from: equal keys can share one.
    pub key: Digest,
    /// The stack is deployed and stable.
    pub updates: bool,
    /// It is made under a throw-away stack name, and can never be executed.
    pub scratch: bool,
    /// Something has the stack's name, if only an empty stack.
    pub exists: bool,
    pub package: Arc<Package>,
    /// `None` keeps the deployed value.
    pub parameters: BTreeMap<String, Option<String>>,
    /// With the deployed values of what the config does not mention.
    pub settings: Settings,
    /// Logical id, type and identifier.
    pub imports: Vec<(String, String, ResourceImport)>,
}

#[derive(Debug, Clone)]
pub enum Answer {
    NoChanges,
    Changes { entries: Vec<Entry>, reported: BTreeMap<String, Reported> },
    Rejected(Vec<Rejection>),
}

impl Answer {
    pub fn rejected(message: impl Into<String>) -> Self {
        Self::Rejected(vec![Rejection::new(message)])
    }
}

#[derive(Debug, Clone)]
pub struct Rejection {
    pub message: String,
    pub logical_id: Option<String>,
}

impl Rejection {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), logical_id: None }
    }
}

#[derive(Debug, Clone)]
pub enum SsmValue {
    Plain(String),
    Secure,
    Missing,
}

/// An answer, or why there is none. An error is never taken for an absence.
pub type Told<T> = Result<T, String>;

#[derive(Default)]
pub struct Facts {
    pub packages: BTreeMap<MemberName, Result<Arc<Package>, Vec<Problem>>>,
    pub stacks: BTreeMap<(Site, String), Told<Option<Arc<Stack>>>>,
    pub definitions: BTreeMap<MemberName, Told<Arc<Definition>>>,
    pub inventories: BTreeMap<MemberName, Told<Inventory>>,
    /// `None` where nothing tells.
    pub unchanged_since: BTreeMap<(Site, Lookup), Told<Option<Timestamp>>>,
    pub exports: BTreeMap<Site, Told<BTreeMap<String, String>>>,
    pub importers: BTreeMap<(Site, String), Told<Vec<String>>>,
    pub ssm: BTreeMap<(Site, String), Told<SsmValue>>,
    pub schemas: Schemas,
    /// Traced from the graph on first use, which an offline check never makes.
    pub taints: OnceLock<Taints>,
    pub schemas_asked: BTreeSet<String>,
    /// By [`Proposal::key`].
    pub answers: BTreeMap<Digest, Arc<Answer>>,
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

/// Like `collect`, but goes on past a halt, so that all questions are asked in one round and all
/// errors are reported together.
pub fn gather<T>(results: impl IntoIterator<Item = Result<T, Halt>>) -> Result<Vec<T>, Halt> {
    let (mut values, mut halts) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(halt) => halts.push(halt),
        }
    }
    halts.into_iter().reduce(Halt::merge).map_or(Ok(values), Err)
}

/// Reads facts, and notes what is lacking.
pub struct Inquiry<'a> {
    pub facts: &'a Facts,
    pub questions: RefCell<BTreeSet<Question>>,
    pub proposals: RefCell<Vec<Proposal>>,
}

impl<'a> Inquiry<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        Self { facts, questions: RefCell::default(), proposals: RefCell::default() }
    }

    fn ask(&self, question: Question) -> Halt {
        self.questions.borrow_mut().insert(question);
        Halt::Waiting
    }

    fn told<T>(&self, fact: Option<&'a Told<T>>, question: Question) -> Result<&'a T, Halt> {
        fact.ok_or_else(|| self.ask(question))?
            .as_ref()
            .map_err(|error| Halt::failed(Problem::error(error)))
    }

    pub fn package(&self, member: &MemberName) -> Result<&'a Arc<Package>, Halt> {
        let package = self
            .facts
            .packages
            .get(member)
            .ok_or_else(|| self.ask(Question::Package(member.clone())))?;
        package.as_ref().map_err(|problems| Halt::Failed(problems.clone()))
    }

    pub fn stack(&self, site: Site, name: &str) -> Result<Option<&'a Arc<Stack>>, Halt> {
        let key = (site, name.to_owned());
        self.told(self.facts.stacks.get(&key), Question::Stack(key.0, key.1)).map(Option::as_ref)
    }

    pub fn stack_of(&self, node: &Node) -> Result<Option<&'a Arc<Stack>>, Halt> {
        self.stack(node.site(), &node.key.name)
    }

    pub fn definition(
        &self,
        member: &MemberName,
        stack: &Stack,
    ) -> Result<&'a Arc<Definition>, Halt> {
        let question = Question::Definition { member: member.clone(), stack_id: stack.id.clone() };
        self.told(self.facts.definitions.get(member), question)
    }

    pub fn inventory(&self, member: &MemberName, stack: &Stack) -> Result<&'a Inventory, Halt> {
        let question = Question::Inventory { member: member.clone(), stack_id: stack.id.clone() };
        self.told(self.facts.inventories.get(member), question)
    }

    pub fn unchanged_since(&self, site: Site, lookup: &Lookup) -> Result<Option<Timestamp>, Halt> {
        let key = (site, lookup.clone());
        let fact = self.facts.unchanged_since.get(&key);
        self.told(fact, Question::UnchangedSince(key.0, key.1)).copied()
    }

    pub fn exports(&self, site: Site) -> Result<&'a BTreeMap<String, String>, Halt> {
        self.told(self.facts.exports.get(&site), Question::Exports(site))
    }

    pub fn importers(&self, site: Site, export: &str) -> Result<&'a Vec<String>, Halt> {
        let key = (site, export.to_owned());
        self.told(self.facts.importers.get(&key), Question::Importers(key.0, key.1))
    }

    pub fn ssm(&self, site: Site, name: &str) -> Result<&'a SsmValue, Halt> {
        let key = (site, name.to_owned());
        self.told(self.facts.ssm.get(&key), Question::Ssm(key.0, key.1))
    }

    /// The bundled rules serve until the live ones arrive.
    pub fn refresh_schema(&self, site: Site, resource_type: &str) {
        if !self.facts.schemas_asked.contains(resource_type)
            && !resource_type.starts_with("Custom::")
        {
            self.ask(Question::Schema(site, resource_type.to_owned()));
        }
    }

    pub fn answer(&self, proposal: Proposal) -> Option<&'a Answer> {
        let answer = self.facts.answers.get(&proposal.key);
        if answer.is_none() {
            self.proposals.borrow_mut().push(proposal);
        }
        answer.map(Arc::as_ref)
    }
}

impl Facts {
    /// Has a member's stack read again.
    pub fn forget(&mut self, node: &Node) {
        self.stacks.remove(&(node.site(), node.key.name.clone()));
        self.definitions.remove(node.name());
        self.inventories.remove(node.name());
    }
}
