//! One member in full: its inputs, each resource's values before and after, and its outputs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Tone, cause, listed, outcome, table};
use crate::model::prose::code;
use crate::model::review::{MASKED, UNKNOWN};
use crate::model::{
    Action, Entry, EntrySource, MemberPlan, Plan, Shown, Spec, Status, ValueChange,
};
use crate::render::escape::Text;

/// The details of one member's plan.
#[derive(Debug)]
pub struct Section {
    pub tone: Tone,
    pub name: Text,
    pub summary: Text,
    pub console: Option<String>,
    pub facts: Vec<Text>,
    /// Parameters, settings and outputs.
    pub values: Vec<Block>,
    /// The worst first.
    pub resources: Vec<Block>,
}

/// A resource, or a group of values.
#[derive(Debug, Default)]
pub struct Block {
    pub action: Option<Action>,
    pub title: Text,
    pub resource_type: Text,
    /// Such as `may be replaced`.
    pub happens: Text,
    /// A whole sentence, or empty.
    pub cause: Text,
    pub lines: Vec<ValueLine>,
    pub omitted: usize,
}

/// One value in a [`Block`].
#[derive(Debug)]
pub struct ValueLine {
    /// `-`, `+`, or a space for a value that is not compared.
    pub sign: char,
    pub text: Text,
    pub remark: &'static str,
}

impl ValueLine {
    fn new(sign: char, name: &str, value: &str) -> Self {
        Self { sign, text: format!("{name}: {value}").into(), remark: "" }
    }

    pub fn tone(&self) -> Tone {
        match self.sign {
            '+' => Tone::Good,
            '-' => Tone::Bad,
            _ => Tone::Quiet,
        }
    }
}

impl Block {
    pub fn tone(&self) -> Tone {
        self.action.map_or(Tone::Quiet, Tone::of)
    }

    /// What a `diff` highlighter colours.
    pub fn sign(&self) -> char {
        match self.action {
            Some(Action::Import | Action::Create) => '+',
            Some(Action::Update | Action::Replace) => '!',
            Some(Action::Delete) => '-',
            None => '#',
        }
    }

    pub fn is_destructive(&self) -> bool {
        self.action >= Some(Action::Replace)
    }

    fn values(title: &str, lines: Vec<ValueLine>) -> Option<Self> {
        (!lines.is_empty()).then(|| Self { title: title.into(), lines, ..Self::default() })
    }

    fn resource(plan: &Plan, member: &MemberPlan, entry: &Entry) -> Self {
        let happens = cause::happens(entry);
        let cause = cause::because(plan, member, entry)
            .map(|because| format!("{} {happens} because {because}.", code(&entry.address)));
        let detail = member.review.resources.get(&entry.address);
        Self {
            action: Some(entry.action),
            title: (&entry.address).into(),
            resource_type: (&entry.resource_type).into(),
            happens: happens.into(),
            cause: cause.unwrap_or_default().into(),
            lines: property_lines(member, entry),
            omitted: detail.map_or(0, |detail| detail.omitted),
        }
    }
}

fn property_lines(member: &MemberPlan, entry: &Entry) -> Vec<ValueLine> {
    let changes = member.review.resources.get(&entry.address).map_or(&[][..], |d| &d.changes);
    let remark = |attribute: &str| match entry.forced_by.contains(attribute) {
        true if entry.certain && !cause::is_doubtful(member, entry, attribute) => {
            "forces replacement"
        }
        true => "may force replacement",
        false => "",
    };
    let mut lines = Vec::new();
    for change in changes {
        lines.extend(change.before.iter().map(|value| ValueLine::new('-', &change.path, value)));
        lines.extend(change.after.iter().map(|value| ValueLine::new('+', &change.path, value)));
        if let Some(last) = lines.last_mut() {
            last.remark = remark(change.attribute());
        }
    }
    // CloudFormation's list is the truth, so an attribute is named even where no value is known.
    let valueless =
        entry.attributes.iter().filter(|name| !changes.iter().any(|c| c.attribute() == *name));
    lines.extend(valueless.map(|name| ValueLine {
        remark: remark(name),
        ..ValueLine::new(' ', name, "(values not shown)")
    }));
    lines
}

impl Section {
    /// Makes a member's section. Returns `None` where its row says it all.
    pub(super) fn new(plan: &Plan, member: &MemberPlan) -> Option<Self> {
        let mut section = Self {
            tone: table::tone(member),
            name: member.name.as_str().into(),
            summary: format!("stack {}", code(&member.stack.name)).into(),
            console: None,
            facts: Vec::new(),
            values: Vec::new(),
            resources: Vec::new(),
        };
        match member.spec() {
            Some(spec) if spec.has_changes() => section.add_changes(plan, member, spec),
            None if member.status() == Status::Checked => section.add_inputs(member),
            _ => return None,
        }
        let edges = member.edges.iter();
        section.facts.extend(edges.map(|edge| {
            Text::from(format!("After {}: {}", code(edge.from.as_str()), edge.reason))
        }));
        Some(section)
    }

    fn add_inputs(&mut self, member: &MemberPlan) {
        self.facts.push(format!("Template {}{}", code(&member.template), place(member)).into());
        let parameters = member.parameters.iter();
        let lines = parameters.map(|(name, value)| ValueLine::new(' ', name, &quoted(value)));
        self.values.extend(Block::values("Parameters", lines.collect()));
    }

    fn add_changes(&mut self, plan: &Plan, member: &MemberPlan, spec: &Spec) {
        self.summary = summary(spec).into();
        self.console = spec.deployed.as_ref().and_then(|stack| outcome::console(&stack.stack_id));
        self.facts = facts(member, spec).into_iter().map(Text::from).collect();
        let groups = [
            ("Parameters", &member.parameter_changes),
            ("Stack settings", &member.setting_changes),
            ("Outputs", &spec.outputs),
        ];
        self.values = groups
            .into_iter()
            .filter_map(|(title, changes)| Block::values(title, value_lines(changes)))
            .collect();
        self.resources = spec.entries.iter().map(|e| Block::resource(plan, member, e)).collect();
        self.resources.sort_by_key(|block| Reverse(block.action));
    }
}

fn summary(spec: &Spec) -> String {
    let Some(counts) = spec.counts() else {
        return "its resources cannot be listed yet".to_owned();
    };
    let imports = spec.entries.iter().filter(|entry| entry.action == Action::Import).count();
    let mut parts: Vec<_> = [
        (counts.delete, "destroy"),
        (counts.replace, "replace"),
        (counts.update, "update"),
        (counts.create, "create"),
    ]
    .into_iter()
    .filter(|(count, _)| count.most > 0)
    .map(|(count, verb)| format!("{count} to {verb}"))
    .collect();
    parts.extend((imports > 0).then(|| format!("{imports} to import")));
    if parts.is_empty() { "no resource changes".to_owned() } else { parts.join(", ") }
}

fn place(member: &MemberPlan) -> String {
    let parts = [("in", &member.stack.region), ("of account", &member.stack.account)];
    let known = parts.into_iter().filter(|(_, value)| !value.is_empty());
    known.map(|(word, value)| format!(" {word} {}", code(value))).collect()
}

fn facts(member: &MemberPlan, spec: &Spec) -> Vec<String> {
    let stack = if spec.deployed.is_some() { "Stack" } else { "New stack" };
    let mut facts = vec![format!("{stack} {}{}", code(&spec.stack.name), place(member))];
    if !spec.settings.capabilities.is_empty() {
        facts.push(format!("With {}", listed(&spec.settings.capabilities)));
    }
    if spec.has_holes() {
        let holes = listed(spec.holes().map(|(name, _)| name));
        facts.push(format!("Not known until upstream members are applied: {holes}"));
    }
    if spec.source == EntrySource::Forecast && spec.has_holes() {
        facts.push("This is a forecast, the most it may do. Anything more pauses the apply".into());
    }
    facts
}

fn value_lines(changes: &BTreeMap<String, ValueChange>) -> Vec<ValueLine> {
    let lines = changes.iter().flat_map(|(name, change)| {
        let sides = [('-', &change.before), ('+', &change.after)].into_iter();
        sides.filter_map(|(sign, value)| Some(ValueLine::new(sign, name, &quoted(value.as_ref()?))))
    });
    lines.collect()
}

pub(super) fn shown(value: &Shown) -> &str {
    match value {
        Shown::Text(text) => text,
        Shown::Masked => MASKED,
        Shown::Unknown => UNKNOWN,
    }
}

/// The quotes keep a value from passing for one of the marks.
fn quoted(value: &Shown) -> String {
    match value {
        Shown::Text(text) => serde_json::Value::from(text.as_str()).to_string(),
        marked => shown(marked).to_owned(),
    }
}
