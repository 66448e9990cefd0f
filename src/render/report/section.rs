//! One member in full: its inputs, each resource's values before and after, and its outputs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::fold::{Foldable, fold};
use super::{Tone, cause, listed, outcome, risk, shown, table};
use crate::catalog::cdk;
use crate::model::prose::{code, counted};
use crate::model::review::{AssetChange, FileChange, MASKED, UNKNOWN};
use crate::model::{
    Action, Entry, EntrySource, MemberName, MemberPlan, Operation, Plan, Shown, Spec, Status,
    ValueChange,
};
use crate::render::escape::Text;

/// The details of one member's plan.
#[derive(Debug, Clone)]
pub struct Section {
    pub tone: Tone,
    pub name: Text,
    pub summary: Text,
    pub console: Option<String>,
    /// Which stack it is, and what goes before it.
    place: Vec<Text>,
    notes: Vec<Text>,
    /// Parameters, settings and outputs.
    pub values: Vec<Block>,
    /// The worst first.
    pub resources: Vec<Block>,
}

/// A resource, or a group of values.
#[derive(Debug, Clone, Default)]
pub struct Block {
    pub action: Option<Action>,
    pub title: Text,
    pub resource_type: Text,
    /// ` at ` and its construct path, or empty.
    pub construct: Text,
    /// Such as `may be replaced`.
    pub happens: Text,
    /// A whole sentence, or empty.
    pub cause: Text,
    pub lines: Vec<ValueLine>,
    pub omitted: usize,
}

/// One value in a [`Block`].
#[derive(Debug, Clone)]
pub struct ValueLine {
    /// `-`, `+`, `~` for an expression that stays and gets another value, or a space for a value that is not compared.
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
            '~' => Tone::Busy,
            _ => Tone::Quiet,
        }
    }
}

impl Block {
    pub fn tone(&self) -> Tone {
        self.action.map_or(Tone::Quiet, Tone::of)
    }

    /// The sign before its title.
    pub fn sign(&self) -> char {
        match self.action {
            Some(Action::Import | Action::Create) => '+',
            Some(Action::Update) => '~',
            Some(Action::Replace) => '!',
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

    /// Names each asset that is new to the stack, and under it the files that differ.
    fn assets(assets: &[AssetChange]) -> Option<Self> {
        let lines = assets.iter().flat_map(|AssetChange { name, summary, files, .. }| {
            let files = files.iter().map(move |(file, how)| {
                let sign = match how {
                    FileChange::Added => '+',
                    FileChange::Changed => '~',
                    FileChange::Removed => '-',
                };
                ValueLine::new(sign, name, &quoted(&Shown::Text(file.clone())))
            });
            std::iter::once(ValueLine::new(' ', name, summary)).chain(files)
        });
        let omitted = assets.iter().map(|it| it.omitted).sum();
        Self::values("Assets", lines.collect()).map(|block| Self { omitted, ..block })
    }

    fn resource(plan: &Plan, member: &MemberPlan, entry: &Entry) -> Self {
        let happens = match &member.impacts.of(&entry.address).counterpart {
            Some(old) if entry.action == Action::Replace => format!("takes the place of {old}"),
            _ => shown::happens(entry),
        };
        // A risk's own line has said why.
        let cause = cause::because(plan, member, entry)
            .filter(|_| !risk::is_risky(member, entry))
            .map(|because| format!("{} {happens} because {because}.", code(&entry.address)));
        let detail = member.review.resources.get(&entry.address);
        let construct = member.review.constructs.get(&entry.address);
        Self {
            action: Some(entry.action),
            title: (&entry.address).into(),
            resource_type: (&entry.resource_type).into(),
            construct: construct.map(|path| format!(" at {path}")).unwrap_or_default().into(),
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
        let sides = match change.is_same_expression() {
            true => vec![('~', &change.after)],
            false => vec![('-', &change.before), ('+', &change.after)],
        };
        lines.extend(
            sides.into_iter().filter_map(|(sign, value)| {
                Some(ValueLine::new(sign, &change.path, value.as_ref()?))
            }),
        );
        if let Some(last) = lines.last_mut() {
            last.remark = remark(change.attribute());
        }
    }
    let import = member.spec().and_then(|spec| spec.settings.imports.get(entry.address.as_str()));
    let identifier = import.filter(|_| entry.action == Action::Import).into_iter();
    lines.extend(identifier.flat_map(|it| &it.identifier).map(|(key, value)| ValueLine {
        remark: "names what is imported",
        ..ValueLine::new('+', key, &quoted(&Shown::Text(value.clone())))
    }));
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
            place: Vec::new(),
            notes: Vec::new(),
            values: Vec::new(),
            resources: Vec::new(),
        };
        match member.spec() {
            Some(spec) if spec.has_changes() => section.add_changes(plan, member, spec),
            None if member.status() == Status::Checked => section.add_inputs(member),
            _ => return None,
        }
        Some(section)
    }

    /// Makes one section for all the members that change alike. The rare ones come first.
    pub(super) fn folded(plan: &Plan) -> Vec<Self> {
        let sections = plan.members.iter().filter_map(|it| Some((it, Self::new(plan, it)?)));
        let (checked, planned): (Vec<_>, Vec<_>) =
            sections.partition(|(it, _)| it.spec().is_none());
        let bare = |(member, section): &(_, Self)| {
            let (name, console, place) = Default::default();
            (*member, Self { name, console, place, ..section.clone() })
        };
        let groups = fold(planned.iter().map(bare).collect()).into_iter();
        let groups =
            groups.sorted_by_key(|(members, _)| members.len()).filter_map(|(members, shared)| {
                if let [only] = members[..] {
                    return Self::new(plan, only);
                }
                let names = members.iter().map(|member| code(member.name.as_str())).join(", ");
                Some(Self {
                    name: counted(members.len(), "stack").into(),
                    summary: format!("{} in each", shared.summary.plain()).into(),
                    place: vec![format!("The same in {names}").into()],
                    ..shared
                })
            });
        groups.chain(checked.into_iter().map(|(_, section)| section)).collect()
    }

    /// Lists what there is to say beside the values.
    pub fn facts(&self) -> Vec<Text> {
        [&self.place[..], &self.notes].concat()
    }

    fn add_inputs(&mut self, member: &MemberPlan) {
        self.place.push(format!("Template {}{}", code(&member.template), place(member)).into());
        self.notes.extend(member.edges.iter().map(|edge| {
            Text::from(format!("After {}: {}", code(edge.from.as_str()), edge.reason))
        }));
        let parameters = member.parameters.iter();
        let lines = parameters.map(|(name, value)| ValueLine::new(' ', name, &quoted(value)));
        self.values.extend(Block::values("Parameters", lines.collect()));
    }

    fn add_changes(&mut self, plan: &Plan, member: &MemberPlan, spec: &Spec) {
        let entries = shown::entries_of(member);
        self.summary = match shown::tally(&entries) {
            _ if spec.source == EntrySource::None => "its resources cannot be listed yet".into(),
            tally if tally.is_empty() => "no resource changes".into(),
            tally => tally.into(),
        };
        self.console = spec.deployed.as_ref().and_then(|stack| outcome::console(&stack.stack_id));
        let stack = if spec.deployed.is_some() { "Stack" } else { "New stack" };
        self.place = vec![format!("{stack} {}{}", code(&spec.stack.name), place(member)).into()];
        let first = member.depends_on().into_iter().filter(|it| plan.member(it).is_some());
        let first = listed(first.map(MemberName::as_str));
        self.place.extend((!first.is_empty()).then(|| format!("After {first}").into()));
        self.notes = notes(member, spec).into_iter().map(Text::from).collect();
        let groups = [
            ("Parameters", &member.parameter_changes),
            ("Stack settings", &member.setting_changes),
            ("Outputs", &spec.outputs),
        ];
        self.values = groups
            .into_iter()
            .filter_map(|(title, changes)| Block::values(title, value_lines(changes)))
            .chain(Block::assets(&member.review.assets))
            .collect();
        self.resources = entries.iter().map(|e| Block::resource(plan, member, e)).collect();
        self.resources.sort_by_key(|block| Reverse(block.action));
    }
}

impl Foldable for Section {
    fn texts(&mut self) -> Vec<&mut Text> {
        let blocks = self.values.iter_mut().chain(&mut self.resources);
        let in_blocks = blocks.flat_map(|Block { lines, cause, .. }| {
            lines.iter_mut().map(|line| &mut line.text).chain([cause])
        });
        in_blocks.chain(&mut self.notes).collect()
    }
}

fn place(member: &MemberPlan) -> String {
    let parts = [("in", &member.stack.region), ("of account", &member.stack.account)];
    let known = parts.into_iter().filter(|(_, value)| !value.is_empty());
    known.map(|(word, value)| format!(" {word} {}", code(value))).collect()
}

fn notes(member: &MemberPlan, spec: &Spec) -> Vec<String> {
    let mut facts = Vec::from_iter(shown::echoes(&spec.entries, &member.impacts));
    let is_analytics = |entry: &Entry| entry.resource_type == cdk::ANALYTICS;
    if !spec.entries.is_empty() && spec.entries.iter().all(is_analytics) {
        facts.push("CDK's record of its own version and constructs is updated".to_owned());
    }
    if !spec.settings.capabilities.is_empty() {
        facts.push(format!("With {}", listed(&spec.settings.capabilities)));
    }
    if spec.has_holes() {
        let holes = listed(spec.holes().map(|(name, _)| name).dedup());
        facts.push(format!("Not known until the stacks before it are applied: {holes}"));
    }
    if spec.source == EntrySource::Forecast && spec.operation != Operation::Destroy {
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
        Shown::Unread => "(read from AWS by a plan)",
        Shown::Unset => "(no value)",
    }
}

/// The quotes keep a value from passing for one of the marks.
fn quoted(value: &Shown) -> String {
    match value {
        Shown::Text(text) => serde_json::Value::from(text.as_str()).to_string(),
        marked => shown(marked).to_owned(),
    }
}
