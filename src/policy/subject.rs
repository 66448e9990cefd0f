//! One member's change, made ready for the rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::document::{Document, Notes, Part, Spot, Step, UnknownValue};
use super::typing::{Awaited, NO_RESOURCES, Writer};
use crate::catalog::{Holds, is_module, is_sam};
use crate::config::Environment;
use crate::impact::{ImpactRule, impact_of};
use crate::masking::has_secrets;
use crate::model::{Action, Address, Entry, EntrySource, Fate, MemberPlan, Operation, Problem};
use crate::template::{GapKind, Node, StackInputs, Template};

/// What is known of both sides of a member's change.
#[derive(Default)]
pub struct Sides<'a> {
    /// The new side as it is written. `None` where the stack is deleted.
    pub after: Option<&'a StackInputs>,
    /// The templates of the change set after their transforms, by address, as far as AWS gave them.
    pub processed: BTreeMap<Address, Arc<Template>>,
    /// The deployed side as it is written.
    pub before: Option<&'a StackInputs>,
    /// The deployed side with all of its resources.
    pub expanded: Option<&'a StackInputs>,
    /// False where an offline check cannot tell which tags the stack keeps.
    pub knows_tags: bool,
}

/// A member, with the documents that the rules judge.
pub struct Subject<'a> {
    pub(super) member: &'a MemberPlan,
    /// One for the stack and each of its nested stacks, as they will be.
    pub after: Vec<Document>,
    /// The same as they are deployed, with a `Plan` that has no entries.
    pub before: Vec<Document>,
    /// The parts of the stack that are in no document.
    pub(super) gaps: Vec<(Address, Problem)>,
    /// Whether a later plan, before the execution, will know more than this one.
    pub(super) is_provisional: bool,
    pub(super) has_secrets: bool,
    written: Option<&'a StackInputs>,
}

impl<'a> Subject<'a> {
    /// Makes the documents of a member that was planned, or checked offline.
    pub fn new(member: &'a MemberPlan, environment: &Environment, sides: &Sides<'a>) -> Self {
        let spec = member.spec();
        let awaited = if spec.is_some() { Awaited::Holes } else { Awaited::Inputs };

        let keeps_template = spec.is_some_and(|it| {
            matches!(it.operation, Operation::Nothing | Operation::Settings | Operation::Destroy)
        });
        let is_provisional =
            !keeps_template && spec.is_none_or(|it| it.source != EntrySource::ChangeSet);
        let mut before = documents(sides.before, sides.expanded, Awaited::Holes);
        let (mut after, gaps) = match sides.after.filter(|_| !keeps_template) {
            Some(written) => {
                let expanded = expand(member, written, sides);
                (documents(Some(written), Some(&expanded), awaited), gaps(&expanded))
            }
            // The resources of a stack that is deleted stay in, for rules to look up.
            None => (before.clone(), Vec::new()),
        };
        if after.is_empty() {
            let json = json!({"Resources": {NO_RESOURCES: {"Type": NO_RESOURCES}}});
            after.push(Document { json, ..Document::default() });
        }
        let deployed = sides.before.or(sides.expanded);
        let tags =
            |side: Option<&StackInputs>| json!(side.map(|it| it.tags.clone()).unwrap_or_default());
        let plan = PlanWriter { member, environment, is_provisional };
        for document in &mut before {
            document.json["Plan"] = plan.without_entries(tags(deployed), Some(Operation::Nothing));
        }
        for document in &mut after {
            plan.add_to(document, sides.knows_tags.then(|| tags(sides.after.or(deployed))));
        }
        let has_secrets = [sides.after, sides.before].into_iter().flatten().any(has_secrets)
            || !member.inherited_secrets.is_empty()
            || (sides.before.is_none() && sides.expanded.is_some());
        Self { member, after, before, gaps, is_provisional, has_secrets, written: sides.after }
    }

    /// The entry of a resource, if it changes.
    pub(super) fn entry(&self, address: &Address) -> Option<&Entry> {
        self.member.spec()?.entries.iter().find(|entry| entry.address == *address)
    }

    /// The file and line to which a finding points: the nearest that someone wrote.
    pub(super) fn place(&self, spot: &Spot) -> (String, Option<u32>) {
        let whole = (self.member.template.clone(), None);
        let Some(side) = self.written else { return whole };
        let stack = side.evaluate();
        let template =
            |at: &Address| side.children.get(at).or(at.is_root().then_some(&side.template));
        if spot.part == Part::Template {
            let Some(template) = template(&spot.address) else { return whole };
            return (template.file().to_owned(), line_of(template.root(), &spot.steps));
        }
        let address = &spot.address;
        if let Some(resource) = stack.resources.get(address) {
            let id = address.rsplit('/').next().unwrap_or_default();
            let node =
                template(&address.parent()).and_then(|it| it.root().get("Resources")?.get(id));
            let line = node
                .filter(|_| spot.part == Part::Resource)
                .and_then(|it| line_of(it, &spot.steps));
            return (resource.file.clone(), Some(line.unwrap_or(resource.line)));
        }
        // SAM and modules name what they generate by adding to the logical id.
        let makers = stack.resources.iter().filter(|(at, it)| {
            address.is_inside(at)
                || (generates(&it.resource_type) && address.starts_with(at.as_str()))
        });
        let nearest = makers.max_by_key(|(at, _)| at.len());
        nearest.map_or(whole, |(_, it)| (it.file.clone(), Some(it.line)))
    }
}

fn generates(resource_type: &str) -> bool {
    is_sam(resource_type) || is_module(resource_type)
}

fn line_of(mut node: &Node, steps: &[Step]) -> Option<u32> {
    let mut line = None;
    for step in steps {
        let next = match step {
            Step::Key(key) => node.field(key).map(|it| (it.line, &it.value)),
            Step::Item(at) => node.items().get(*at).map(|it| (it.line, it)),
        };
        let Some(next) = next else { break };
        (line, node) = (Some(next.0), next.1);
    }
    line
}

/// The documents of a side. Rules on SAM's own types also get each template before its expansion.
fn documents(
    written: Option<&StackInputs>,
    expanded: Option<&StackInputs>,
    awaited: Awaited,
) -> Vec<Document> {
    let Some(whole) = expanded.or(written) else { return Vec::new() };
    let has_sam = |it: &Template| it.resource_types().into_iter().any(is_sam);
    let mut documents = Vec::new();
    for (side, is_superseded) in [(whole, false)].into_iter().chain(written.map(|it| (it, true))) {
        let stack = side.evaluate();
        let children = side.children.iter().filter(|(at, _)| stack.resources.contains_key(*at));
        for (at, template) in [(&Address::default(), &side.template)].into_iter().chain(children) {
            let used = if at.is_root() { Some(&whole.template) } else { whole.children.get(at) };
            if is_superseded && (!has_sam(template) || used.is_some_and(|it| has_sam(it))) {
                continue;
            }
            let notes = Notes { stack: at.clone(), is_superseded, ..Notes::default() };
            let document = Document { notes, ..Document::default() };
            let mut document = Writer { side, stack: &stack, awaited, document }.write(template);
            // A transform may have written a secret into the template.
            if written.is_none_or(|it| it.template != side.template || it.children != side.children)
            {
                document.notes.harmless.clear();
            }
            documents.push(document);
        }
    }
    documents
}

/// The new side, with CloudFormation's own version of each template that cannot be worked out here.
fn expand(member: &MemberPlan, written: &StackInputs, sides: &Sides) -> StackInputs {
    let mut side = written.clone();
    if written.evaluate().gaps.is_empty() {
        return side;
    }
    let deployed = sides.expanded.iter().flat_map(|it| &it.children);
    let unchanged = deployed.filter(|(at, _)| is_unchanged(member, at, sides));
    for (at, template) in unchanged.chain(&sides.processed) {
        let own = if at.is_root() { Some(&written.template) } else { written.children.get(at) };
        let is_plain = |it: &Arc<Template>| {
            it.transforms().is_empty() && !it.resource_types().into_iter().any(generates)
        };
        // Where a transform has not run, the template comes back as it was sent.
        if own.is_some_and(is_plain) || !template.transforms().is_empty() {
            continue;
        }
        let template = template.clone();
        match at.is_root() {
            true => side.template = template,
            false => drop(side.children.insert(at.clone(), template)),
        }
    }
    side
}

/// Whether a change set leaves a nested stack as it is, so that it has no template for it.
fn is_unchanged(member: &MemberPlan, at: &Address, sides: &Sides) -> bool {
    let spec = member.spec().filter(|it| it.source == EntrySource::ChangeSet);
    let may_change = |it: &Entry| {
        it.address.is_inside(at) || (it.opaque && (it.address == *at || at.is_inside(&it.address)))
    };
    let text = |side: Option<&StackInputs>| Some(side?.children.get(at)?.root().to_json());
    let is_same = text(sides.after).is_none_or(|it| Some(it) == text(sides.before));
    spec.is_some_and(|it| !it.entries.iter().any(may_change)) && is_same
}

fn gaps(side: &StackInputs) -> Vec<(Address, Problem)> {
    let stack = side.evaluate();
    let mut gaps = Vec::from_iter(stack.gaps.iter().map(|gap| match &gap.kind {
        GapKind::Child(address) => (address.clone(), gap.problem.clone()),
        _ => (Address::default(), gap.problem.clone()),
    }));
    let unexpanded = stack.resources.iter().find(|(_, it)| is_sam(&it.resource_type));
    if let Some((address, _)) = unexpanded.filter(|_| gaps.is_empty()) {
        let problem =
            Problem::note("CloudFormation did not give SAM's expansion of this resource.");
        gaps.push((address.clone(), problem));
    }
    gaps
}

/// Writes the key `Plan`.
struct PlanWriter<'a> {
    member: &'a MemberPlan,
    environment: &'a Environment,
    is_provisional: bool,
}

impl PlanWriter<'_> {
    fn without_entries(&self, tags: Json, operation: Option<Operation>) -> Json {
        let stack = &self.member.stack;
        json!({
            "Environment": self.environment.name,
            "Group": self.environment.group,
            "Account": stack.account,
            "Region": stack.region,
            "Stack": stack.name,
            "Tags": tags,
            "Operation": operation,
            "Entries": [],
        })
    }

    /// A nested stack's document gets only the entries that are inside it.
    fn add_to(&self, document: &mut Document, tags: Option<Json>) {
        let (spec, stack) = (self.member.spec(), &self.member.stack);
        let mut listed =
            spec.map(|it| self.member.impacts.expected(&it.entries)).unwrap_or_default();
        listed.retain(|entry| entry.address.is_inside(&document.notes.stack));
        let mut entries = Vec::from_iter(listed.iter().map(|entry| self.entry(entry)));
        let is_whole = spec.is_some_and(|it| it.source != EntrySource::None)
            && !listed.iter().any(|entry| entry.opaque);
        let rest = format!("Entries/{}", entries.len());
        entries.extend((!is_whole).then(|| json!({"Unknown": "more entries"})));
        for (key, is_known, why) in [
            ("Account", !stack.account.is_empty(), "is read from AWS in a plan"),
            ("Region", !stack.region.is_empty(), "is read from AWS in a plan"),
            ("Tags", tags.is_some(), "is read from AWS in a plan"),
            ("Operation", spec.is_some(), "is known only in a plan"),
            (
                &rest,
                is_whole,
                if spec.is_some() { "is not fully known" } else { "is known only in a plan" },
            ),
        ] {
            let unknown = || UnknownValue {
                may_be_absent: key == rest,
                is_reference: false,
                is_pending: self.is_provisional,
                why: why.to_owned(),
            };
            document.unknowns.extend((!is_known).then(|| (format!("/Plan/{key}"), unknown())));
        }
        document.json["Plan"] = self.without_entries(json!(tags), spec.map(|it| it.operation));
        document.json["Plan"]["Entries"] = entries.into();
    }

    fn entry(&self, entry: &Entry) -> Json {
        let assessment = self.member.impacts.of(&entry.address);
        let rule = ImpactRule::new(self.environment, self.environment.on_replace);
        let is_lost = matches!(entry.action, Action::Delete | Action::Replace);
        let mut json = json!({
            "Address": entry.address,
            "LogicalId": entry.address.rsplit('/').next(),
            "Type": entry.resource_type,
            "Action": entry.action,
            "Certain": entry.certain,
            "Attributes": entry.attributes,
            "Impact": impact_of(entry, assessment),
            "HoldsData": rule.holds(entry, assessment) != Holds::Nothing,
        });
        if is_lost {
            json["Fate"] = json!(entry.fate.unwrap_or(Fate::Deleted));
        }
        json
    }
}
