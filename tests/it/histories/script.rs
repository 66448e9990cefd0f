//! Makes a history from a seed: a pull request on its usual way, with random events between the steps.

mod issue;

use std::fmt;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

pub use self::issue::{BOT, IssueAct};
use super::files::*;

pub const REVIEWERS: [&str; 2] = ["reviewer", "second-reviewer"];

const ON_CALL: &str = "maintainer";

/// What someone does on a pull request.
#[derive(Clone, Debug)]
pub enum Act {
    Open(Vec<Edit>),
    Push(&'static str, Edit),
    /// Rebases, and keeps the pull request's side of a conflict.
    Rebase,
    Plan,
    /// `/approve DIGEST --destructive`, with the digest that the comment offers, and with
    /// `--override` if it offers that.
    Approve(&'static str),
    Review(&'static str),
    RequestChanges(&'static str),
    /// `/apply`, with these names.
    Apply(String),
    /// Someone reads the plan comment, as they would before an emergency.
    Read(&'static str),
    /// `/apply DIGEST --emergency`, with the digest that this person last read.
    Emergency(&'static str),
    /// Happens only where `stackgate/apply` is green and nothing conflicts, as branch rules have it.
    Merge,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Pull requests are counted from 1, as GitHub does.
    Pull(usize, Act),
    /// Someone overwrites the SSM parameter that the stack made.
    SsmByHand(Member, Token),
    /// Someone updates the stack in the console.
    StackByHand(Member, Template),
    /// Someone pushes straight to the default branch, which applies nothing.
    Main(&'static str, Edit),
    Issue(IssueAct),
}

pub struct Script {
    pub seed: u64,
    /// The default branch at the start. Its stacks are deployed.
    pub start: Tree,
    pub steps: Vec<Step>,
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "seed {}, from {:?}", self.seed, self.start.rules)?;
        for member in self.start.members() {
            let template = self.start.templates[&member.component];
            writeln!(f, "      {member:?}: {:?} {template:?}", self.start.inputs(member).unwrap())?;
        }
        self.steps.iter().zip(1..).try_for_each(|(step, n)| writeln!(f, "  {n:2}. {step:?}"))
    }
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let mut writer = Writer::new(seed);
        let start = writer.main.clone();
        match issue::is_of_issue(seed) {
            true => writer.write_issue(),
            false => writer.write(),
        }
        let mut script = Self { seed, start, steps: writer.steps };
        script.add_emergency();
        script
    }

    /// Gives every sixth history, which is never an issue's, an emergency. It has dice of its own, so that the rest of a history
    /// is the same with it and without.
    fn add_emergency(&mut self) {
        if !self.seed.is_multiple_of(6) {
            return;
        }
        let mut random = StdRng::seed_from_u64(!self.seed);
        let mut person = |odds: f64| if random.random_bool(odds) { ON_CALL } else { "author" };
        self.start.rules.on_call = [Some(person(0.85)), Some(person(0.85))];
        let login = person(0.8);
        for step in &mut self.steps {
            if let Step::Pull(_, Act::Push(_, Edit::Rules(rules))) = step {
                rules.on_call = [Some(login); 2];
            }
        }
        let merge = self.steps.iter().position(|it| matches!(it, Step::Pull(1, Act::Merge)));
        let read = random.random_range(1..merge.expect("the first pull request is merged"));
        let declared = (read + 1 + random.random_range(0..3)).min(self.steps.len());
        self.steps.insert(read, Step::Pull(1, Act::Read(login)));
        self.steps.insert(declared, Step::Pull(1, Act::Emergency(login)));
    }

    /// Whether one sound pull request is approved by enough people and applied, with no event in
    /// between. One round of approvals must then be enough to get it merged.
    pub fn is_plain(&self) -> bool {
        let Rules { prod_approvals, prod_approver, .. } = self.start.rules;
        let needed = if prod_approver.is_some() { REVIEWERS.len() } else { prod_approvals };
        let approved = |login: &&str| {
            self.steps.iter().any(|step| {
                matches!(step, Step::Pull(1, Act::Approve(by) | Act::Review(by)) if by == login)
            })
        };
        let removes_output =
            |edit: &Edit| matches!(edit, Edit::Template(_, it) if it.out == Out::Nothing);
        let is_usual = |step: &Step| match step {
            Step::Pull(1, Act::Open(edits)) => !edits.iter().any(removes_output),
            Step::Pull(1, act) => {
                !matches!(act, Act::Push(..) | Act::RequestChanges(_) | Act::Emergency(_))
            }
            Step::Pull(..) | Step::SsmByHand(..) | Step::StackByHand(..) => false,
            Step::Main(..) | Step::Issue(_) => false,
        };
        let is_approved = REVIEWERS[..needed].iter().all(approved);
        is_approved && self.steps.iter().all(is_usual) && !self.start.rules.prod_policy
    }
}

struct Writer {
    random: StdRng,
    tokens: u32,
    /// The default branch and the first pull request, if every merge so far went through. They only
    /// guide the choices: a step that turns out to make no sense is still a fair step.
    main: Tree,
    head: Tree,
    pulls: usize,
    steps: Vec<Step>,
}

impl Writer {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let template = Template { label: Token(0), topic: Token(0), out: Out::TopicArn };
        let tree = Tree {
            rules: Rules {
                prod_policy: seed % 7 == 3 && !issue::is_of_issue(seed),
                ..rules(&mut random)
            },
            entries: COMPONENTS.map(|name| (name, Entry::default())).into(),
            templates: COMPONENTS.map(|name| (name, template)).into(),
        };
        let (main, head) = (tree.clone(), tree.clone());
        let mut writer = Self { random, tokens: 0, main, head, pulls: 0, steps: Vec::new() };
        let mut tree = tree;
        for _ in 0..writer.pick(&[1, 1, 2]) {
            writer.addition(&tree).iter().for_each(|edit| tree.edit(edit));
        }
        (writer.main, writer.head) = (tree.clone(), tree);
        writer
    }

    fn write(&mut self) {
        let additions = self.pick(&[0, 1, 1, 1, 2]);
        let changes = additions == 0 || self.chance(0.85);
        self.head = self.open(changes, additions);
        self.events(0.15);
        self.approve(1);
        self.events(0.45);
        if self.chance(0.5) {
            self.apply_part();
            // Some holes can now be filled, which is the moment to tamper with them.
            match self.random.random_range(0..6) {
                0..=1 => self.rewire(),
                2 => self.overwrite_ssm(),
                _ => self.events(0.6),
            }
        }
        if self.chance(0.35) {
            self.act(Act::Plan);
        }
        self.act(Act::Apply(String::new()));
        if self.chance(0.3) {
            self.events(0.25);
            self.approve(1);
            self.act(Act::Apply(String::new()));
        }
        self.act(Act::Merge);
        for pull in 2..=self.pulls {
            self.steps.push(Step::Pull(pull, Act::Merge));
        }
    }

    /// Opens a pull request that changes a template, adds components, or both. Returns its files.
    fn open(&mut self, changes: bool, additions: usize) -> Tree {
        let (mut tree, mut edits) = (self.main.clone(), Vec::new());
        if changes {
            edits.push(self.template_edit(&tree));
        }
        for _ in 0..additions {
            edits.extend(self.addition(&tree));
            edits.iter().for_each(|edit| tree.edit(edit));
        }
        edits.iter().for_each(|edit| tree.edit(edit));
        self.pulls += 1;
        self.steps.push(Step::Pull(self.pulls, Act::Open(edits)));
        tree
    }

    /// Mostly by as many people as the rules ask for.
    fn approve(&mut self, pull: usize) {
        let Rules { prod_approvals, prod_approver, .. } = self.main.rules;
        let both = (prod_approvals > 1 || prod_approver.is_some()) && self.chance(0.85);
        for login in &REVIEWERS[..if both { 2 } else { 1 }] {
            let act = if self.chance(0.8) { Act::Approve(login) } else { Act::Review(login) };
            self.steps.push(Step::Pull(pull, act));
        }
    }

    fn apply_part(&mut self) {
        let head = self.head.clone();
        let changed = |name: &char| head.templates[name] != self.main.templates[name];
        let first = COMPONENTS.into_iter().find(changed).unwrap_or('a');
        let name = match self.random.random_range(0..6) {
            0 => self.pick(&ENVS).to_string(),
            1 => format!("{:?}", self.upstream(&head)),
            _ => first.to_string(),
        };
        self.act(Act::Apply(name));
    }

    /// One event with this probability, and each further one with a third of it.
    fn events(&mut self, mut probability: f64) {
        while self.chance(probability) {
            self.event();
            probability /= 3.0;
        }
    }

    fn event(&mut self) {
        let head = self.head.clone();
        match self.random.random_range(0..21) {
            0..=1 => self.rewire(),
            2..=10 => self.push(),
            11..=12 => self.overwrite_ssm(),
            13 => {
                let member = self.upstream(&head);
                let (label, out) = (self.token(), Out::Literal(self.token()));
                let template = Template { label, out, ..head.templates[&member.component] };
                self.steps.push(Step::StackByHand(member, template));
            }
            14 => {
                let login = self.pick(&REVIEWERS);
                self.act(Act::RequestChanges(login));
            }
            15 => {
                let login = self.pick(&["author", "reader", "second-reviewer"]);
                self.act(Act::Approve(login));
            }
            _ => self.other_pull(),
        }
    }

    fn overwrite_ssm(&mut self) {
        let step = Step::SsmByHand(self.upstream(&self.head.clone()), self.token());
        self.steps.push(step);
    }

    /// Gives one input of a dependent another source.
    fn rewire(&mut self) {
        let head = self.head.clone();
        let member = self.member(&head, |it| head.upstreams(it).next().is_some());
        let mut sources = head.inputs(member).expect("it is a member");
        sources[self.pick(&[0, 1])] = self.source(&head, member, 0.6);
        let edit = Edit::Inputs(member, sources);
        self.head.edit(&edit);
        self.act(Act::Push("author", edit));
    }

    fn push(&mut self) {
        let (head, mut pusher) = (self.head.clone(), "author");
        let edit = match self.random.random_range(0..10) {
            0..=4 => {
                pusher = self.pick(&["author", "author", "author", "reviewer"]);
                self.template_edit(&head)
            }
            5..=7 => Edit::Drop(self.member(&head, |it| {
                let has_twin = head.inputs(Member { env: Env::Prod, ..it }).is_some();
                it.env == Env::Staging && has_twin && !head.is_read(it)
            })),
            8 => Edit::Destroy(self.member(&head, |_| true).component),
            _ => Edit::Rules(Rules { prod_approvals: 0, ..rules(&mut self.random) }),
        };
        self.head.edit(&edit);
        if self.head.members().is_empty() {
            self.head = head;
            return;
        }
        let is_template = matches!(edit, Edit::Template(..));
        self.act(Act::Push(pusher, edit));
        if is_template && self.chance(0.7) {
            self.apply_part();
        }
    }

    /// Another pull request is approved and applied, and mostly merged at once.
    fn other_pull(&mut self) {
        let (changes, additions) = self.pick(&[(false, 1), (false, 1), (true, 0), (true, 1)]);
        let tree = self.open(changes, additions);
        self.approve(self.pulls);
        self.steps.push(Step::Pull(self.pulls, Act::Apply(String::new())));
        if self.chance(0.8) {
            self.steps.push(Step::Pull(self.pulls, Act::Merge));
            let base = std::mem::replace(&mut self.main, tree);
            if self.chance(0.3) {
                self.head = self.head.merged(&base, &self.main).0;
                self.act(Act::Rebase);
            }
        }
    }

    fn template_edit(&mut self, tree: &Tree) -> Edit {
        let component = self.upstream(tree).component;
        let mut template = Template { label: self.token(), ..tree.templates[&component] };
        match self.random.random_range(0..12) {
            0..=7 => template.topic = self.token(),
            8..=9 => template.out = Out::Literal(self.token()),
            10 => template.out = self.pick(&[Out::FirstInput, Out::Nothing]),
            _ => {}
        }
        Edit::Template(component, template)
    }

    /// The first component that the config lacks, or else new inputs for the last one.
    fn addition(&mut self, tree: &Tree) -> Vec<Edit> {
        let is_missing = |name: &char| tree.entries[name].inputs.is_empty();
        let component = COMPONENTS.into_iter().find(is_missing).unwrap_or('c');
        let (label, topic) = (self.token(), self.token());
        let out =
            if component == 'b' && self.chance(0.5) { Out::FirstInput } else { Out::TopicArn };
        let mut edits = vec![Edit::Template(component, Template { label, topic, out })];
        let mut choices = vec![&ENVS[..], &ENVS[..], &[Env::Prod], &[Env::Staging]];
        if component != 'a' && tree.members().iter().all(|it| it.env == Env::Prod) {
            // In `staging` it could read nothing.
            choices = vec![&[Env::Prod]];
        }
        for &env in self.pick(&choices) {
            let member = Member { component, env };
            let sources = [0.05, 0.3].map(|literal| self.source(tree, member, literal));
            edits.push(Edit::Inputs(member, sources));
        }
        edits
    }

    /// A literal with the given probability. `prod` may read `staging`, but never the other way round.
    fn source(&mut self, tree: &Tree, member: Member, literal: f64) -> Source {
        let mut upstreams = tree.members();
        upstreams.retain(|it| it.component < member.component && it.env <= member.env);
        if upstreams.is_empty() || self.chance(literal) {
            return Source::Literal(self.token());
        }
        let upstream = self.pick(&upstreams);
        if self.chance(0.35) { Source::Ssm(upstream) } else { Source::Output(upstream) }
    }

    fn upstream(&mut self, tree: &Tree) -> Member {
        self.member(tree, |member| tree.is_read(member))
    }

    /// One that is preferred, or any member if there is none.
    fn member(&mut self, tree: &Tree, is_preferred: impl Fn(Member) -> bool) -> Member {
        let members = tree.members();
        let preferred: Vec<_> = members.iter().copied().filter(|it| is_preferred(*it)).collect();
        self.pick(if preferred.is_empty() { &members } else { &preferred })
    }

    fn act(&mut self, act: Act) {
        self.steps.push(Step::Pull(1, act));
    }

    fn token(&mut self) -> Token {
        self.tokens += 1;
        Token(self.tokens)
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(&mut self.random).expect("there is an option")
    }
}

fn rules(random: &mut StdRng) -> Rules {
    let options = [(1, None), (1, None), (1, None), (2, None), (1, Some(REVIEWERS[1]))];
    let (prod_approvals, prod_approver) = options[random.random_range(0..options.len())];
    Rules {
        staging_approvals: random.random_range(0..=1),
        prod_approvals,
        prod_approver,
        prod_after_staging: random.random_bool(0.5),
        on_call: [None; 2],
        prod_policy: false,
    }
}
