//! One member's plan, from the facts and the plans of the members before it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::changes::{self, STACK_POLICY, TERMINATION_PROTECTION};
use super::facts::{Answer, Halt, Proposal, Rejection, gather};
use super::forecast::{Outlook, Prospect, deletion, forecast, hazards, outlook};
use super::graph::Node;
use super::inputs::{self, Lookups, Previous, Resolved};
use super::live::{Condition, Definition, Stack};
use super::review::{Reported, review};
use super::secrets::Secrets;
use super::walk::{Context, Purpose};
use super::{
    Deployed, Digest, Entry, Fate, MemberName, MemberPlan, Operation, Settings, Source, Spec,
    offline,
};
use crate::package::Package;
use crate::problem::{Problem, any_error};
use crate::template::{Given, Lookup, Side, Wiring};

/// What is known about a planned member beyond its [`MemberPlan`].
#[derive(Clone, Default)]
pub struct Draft {
    pub changes: bool,
    /// The stack, unless it is missing or empty.
    pub stack: Option<Arc<Stack>>,
    /// The deployed side and the new one.
    pub before: Option<Side>,
    pub after: Option<Side>,
    pub wiring: Wiring,
    pub outlook: Outlook,
    /// The members whose changes move one of its inputs.
    pub moved_by: BTreeSet<MemberName>,
    /// The change set that was asked for.
    pub proposal: Option<Proposal>,
}

impl Draft {
    pub fn has_changes(&self) -> bool {
        self.changes
    }
}

/// What is deployed under a member's stack name.
#[derive(Default)]
struct Ground<'a> {
    /// Any stack, even an empty one.
    exists: bool,
    stack: Option<&'a Arc<Stack>>,
    /// Only a stable stack has one.
    definition: Option<&'a Arc<Definition>>,
    previous: Previous,
    settings: Settings,
}

impl<'a> Ground<'a> {
    fn read(cx: &Context<'a>, node: &Node) -> Result<Self, Halt> {
        let Some(stack) = cx.inquiry.stack_of(node)? else { return Ok(Self::default()) };
        let stuck = |remedy: &str| {
            let message = format!(
                "Stack `{}` is `{}`. {remedy}, then plan again.",
                node.key.name, stack.status
            );
            Err(Halt::failed(Problem::error(message)))
        };
        match stack.condition() {
            Condition::Empty => Ok(Self { exists: true, ..Self::default() }),
            Condition::FailedCreate => {
                Ok(Self { exists: true, stack: Some(stack), ..Self::default() })
            }
            Condition::Busy => stuck("Wait until that operation ends"),
            Condition::Stuck { remedy } => stuck(remedy),
            Condition::Stable => {
                let definition = cx.inquiry.definition(node.name(), stack)?;
                Ok(Self {
                    exists: true,
                    stack: Some(stack),
                    definition: Some(definition),
                    previous: inputs::previous(stack, definition.template.as_deref()),
                    settings: changes::deployed_settings(stack, definition.stack_policy.clone()),
                })
            }
        }
    }

    /// A spec that so far says only what is deployed.
    fn spec(&self, node: &Node, operation: Operation) -> Spec {
        let deployed = |stack: &Arc<Stack>| Deployed {
            stack_id: stack.id.clone(),
            fingerprint: self.definition.cloned().unwrap_or_default().fingerprint(stack),
        };
        Spec {
            stack: node.key.clone(),
            operation,
            deployed: self.stack.map(deployed),
            template: Digest::of_bytes([]),
            parameters: BTreeMap::new(),
            lookups: BTreeMap::new(),
            settings: Settings {
                service_role: node.environment.service_role.clone(),
                ..node.member.settings.clone()
            },
            source: Source::Forecast,
            entries: Vec::new(),
            outputs: BTreeMap::new(),
        }
    }

    fn side(&self, node: &Node, mut lookups: BTreeMap<Lookup, Given>) -> Option<Side> {
        let (stack, definition) = (self.stack?, self.definition?);
        for deployed in stack.parameters.values() {
            if let Some(resolved) = &deployed.resolved {
                lookups.insert(Lookup::Ssm(deployed.value.clone()), Given::Known(resolved.clone()));
            }
        }
        let given = |value: &Option<String>| value.clone().map_or(Given::Kept, Given::Known);
        Some(Side {
            template: definition.template.clone()?,
            parameters: self
                .previous
                .iter()
                .map(|(name, value)| (name.clone(), given(value)))
                .collect(),
            lookups,
            tags: stack.tags.clone(),
            stack_name: Some(node.key.name.clone()),
            region: Some(node.key.region.clone()),
            account: Some(node.key.account.clone()),
            children: definition.children.clone(),
        })
    }
}

/// Fills in `plan`. Its problems may include errors, which the caller takes as a failure.
pub fn draft(
    cx: &Context,
    node: &Node,
    plan: &mut MemberPlan,
    secrets: &mut Secrets,
) -> Result<Draft, Halt> {
    let ground = Ground::read(cx, node);
    if node.member.destroy {
        return Ok(destroy(node, &ground?, plan, secrets));
    }
    let upstream =
        plan.edges.iter().filter(|edge| edge.blocks_planning()).map(|edge| cx.draft_of(&edge.from));
    let (upstream, states) = (gather(upstream), upstream_states(cx, plan));
    let (ground, package) = (ground?, cx.inquiry.package(node.name())?);
    upstream?;
    plan.upstream_states = states?;

    let parameters =
        inputs::parameters(cx, node, &package.template, &ground.previous, &mut plan.problems)?;
    let operation = match (ground.stack, ground.definition) {
        (None, _) => Operation::Create,
        (Some(_), None) => Operation::Recreate,
        (Some(_), Some(_)) => Operation::Update,
    };
    let mut spec = Spec { template: package.digest, ..ground.spec(node, operation) };
    let mut after = Side {
        template: package.template.clone(),
        parameters: parameters.iter().map(|(name, value)| (name.clone(), value.given())).collect(),
        lookups: BTreeMap::new(),
        tags: spec
            .settings
            .tags
            .as_ref()
            .or(ground.settings.tags.as_ref())
            .cloned()
            .unwrap_or_default(),
        stack_name: Some(node.key.name.clone()),
        region: Some(node.key.region.clone()),
        account: Some(node.key.account.clone()),
        children: package.children.clone(),
    };
    let lookups = inputs::lookups(cx, node, &mut after)?;
    let before = ground.side(node, lookups.deployed()).map(|before| taint_like(before, &after));
    before.iter().chain([&after]).for_each(|side| secrets.add(side));

    let declared = package.template.parameters();
    spec.parameters = parameters
        .iter()
        .map(|(n, value)| (n.clone(), value.input(&node.key, n, declared[n].no_echo)))
        .collect();
    spec.lookups = lookups.inputs(&node.key, secrets);
    spec.settings.capabilities = after.capabilities();
    plan.parameters = offline::shown(&after);
    plan.problems.extend(after.check());
    plan.problems.extend(lookups.problems(&node.member.template));
    if any_error(&plan.problems) {
        return Err(Halt::Failed(Vec::new()));
    }

    let proposal = propose(cx.purpose, node, &ground, &spec, package, &parameters);
    let forecast_only = spec.has_holes() || (proposal.scratch && lookups.wiring.needs_real_name);
    let proposal = (!forecast_only).then_some(proposal);
    let change = Change { cx, node, ground: &ground, before: before.as_ref(), after: &after };
    let outlook = change.describe(&mut spec, proposal.as_ref(), plan, secrets)?;
    let draft = Draft {
        changes: spec.has_changes(),
        stack: ground.stack.cloned(),
        moved_by: moved_by(cx, node, &lookups),
        wiring: lookups.wiring,
        before,
        after: Some(after),
        outlook,
        proposal,
    };
    plan.spec = Some(spec);
    Ok(draft)
}

fn upstream_states(cx: &Context, plan: &MemberPlan) -> Result<BTreeMap<MemberName, Digest>, Halt> {
    let sources = plan
        .edges
        .iter()
        .filter(|edge| edge.carries_values())
        .map(|edge| &cx.graph.nodes[&edge.from]);
    let states = gather(sources.filter(|source| source.limit.is_none()).map(|source| {
        Ok(cx.inquiry.stack_of(source)?.map(|stack| (source.name().clone(), stack.state())))
    }))?;
    Ok(states.into_iter().flatten().collect())
}

/// CloudFormation shows a parameter in clear that is secret only because of where it came from.
fn taint_like(mut before: Side, after: &Side) -> Side {
    for (name, given) in &mut before.parameters {
        if let (Given::Known(text), Some(Given::Secret(_))) = (&*given, after.parameters.get(name))
        {
            *given = Given::Secret(text.clone());
        }
    }
    before
}

fn moved_by(cx: &Context, node: &Node, lookups: &Lookups) -> BTreeSet<MemberName> {
    let looked_up = lookups.readings.iter().filter(|(_, reading)| reading.moves());
    let looked_up = looked_up
        .filter_map(|(lookup, _)| cx.graph.producer(node, lookup))
        .map(|from| from.name().clone());
    let assigned = node.member.parameters.values().filter_map(|assignment| {
        let (from, reading) = cx.assigned_reading(node, &assignment.value)?;
        reading.ok()?.moves().then(|| from.clone())
    });
    looked_up.chain(assigned).collect()
}

fn propose(
    purpose: Purpose,
    node: &Node,
    ground: &Ground,
    spec: &Spec,
    package: &Arc<Package>,
    parameters: &BTreeMap<String, Resolved>,
) -> Proposal {
    let managed = |id: &str| {
        ground
            .definition
            .and_then(|d| d.template.as_ref())
            .is_some_and(|t| t.resource_type(id).is_some())
    };
    let imports = spec.settings.imports.iter().filter(|(id, _)| !managed(id));
    let imports = imports.filter_map(|(id, import)| {
        Some((id.clone(), package.template.resource_type(id)?.to_owned(), import.clone()))
    });
    Proposal {
        member: node.name().clone(),
        key: spec.digest(),
        updates: spec.operation == Operation::Update,
        scratch: spec.operation == Operation::Recreate
            || (spec.operation == Operation::Create && purpose == Purpose::Plan),
        exists: ground.exists,
        package: package.clone(),
        parameters: parameters
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), value.request()?)))
            .collect(),
        settings: changes::effective_settings(&spec.settings, &ground.settings),
        imports: imports.collect(),
    }
}

/// Both sides of a member whose inputs are resolved.
struct Change<'a> {
    cx: &'a Context<'a>,
    node: &'a Node,
    ground: &'a Ground<'a>,
    before: Option<&'a Side>,
    after: &'a Side,
}

impl Change<'_> {
    /// Takes the entries from CloudFormation's answer. The forecast stands in while that is awaited,
    /// so that the members after this one need not wait, and where there can be no change set.
    fn describe(
        &self,
        spec: &mut Spec,
        proposal: Option<&Proposal>,
        plan: &mut MemberPlan,
        secrets: &mut Secrets,
    ) -> Result<Outlook, Halt> {
        let (inquiry, settings) = (&self.cx.inquiry, &self.ground.settings);
        plan.setting_changes =
            changes::settings(settings, &changes::effective_settings(&spec.settings, settings));
        let mut reported: &BTreeMap<String, Reported> = &BTreeMap::new();
        let answer = proposal.and_then(|proposal| inquiry.answer(proposal.clone()));
        let entries = match answer {
            Some(Answer::Rejected(reasons)) => {
                return Err(Halt::Failed(reasons.iter().map(|r| self.locate(r)).collect()));
            }
            Some(Answer::NoChanges) => {
                spec.operation = without_resources(plan);
                Some(Vec::new())
            }
            Some(Answer::Changes { entries, reported: values }) => {
                reported = values;
                Some(self.with_fates(entries))
            }
            None => self.forecast(proposal.is_none().then_some(&mut plan.problems)),
        };
        spec.source = match (answer, &entries) {
            (Some(_), _) => Source::ChangeSet,
            (None, Some(_)) => Source::Forecast,
            (None, None) => Source::None,
        };

        let mut outlook =
            outlook(self.before, self.after, entries.as_deref(), &inquiry.facts.schemas);
        secrets.outputs.clone_from(&outlook.secret);
        spec.entries = entries.unwrap_or_default();
        let no_outputs = BTreeMap::new();
        let deployed = self
            .ground
            .definition
            .and(self.ground.stack)
            .map_or(&no_outputs, |stack| &stack.outputs);
        if matches!(answer, Some(Answer::NoChanges)) {
            outlook.outputs =
                Some(deployed.keys().map(|name| (name.clone(), Prospect::Unchanged)).collect());
        } else {
            spec.outputs = changes::outputs(deployed, &outlook, secrets);
            plan.parameter_changes =
                changes::parameters(&self.ground.previous, &plan.parameters, secrets);
        }
        // Neither is worked out for a prediction, which an answer is about to replace.
        if answer.is_some() || proposal.is_none() {
            plan.problems.extend(
                self.before.iter().flat_map(|before| hazards(before, self.after, &spec.entries)),
            );
            plan.review = review(self.before, Some(self.after), &spec.entries, reported);
        }
        Ok(outlook)
    }

    /// With `problems`, the forecast is the plan, and is worth the latest schemas.
    fn forecast(&self, problems: Option<&mut Vec<Problem>>) -> Option<Vec<Entry>> {
        if self.ground.definition.is_some() && self.before.is_none() {
            let note = Problem::note(
                "The deployed template cannot be read here, so there is no forecast.",
            );
            problems?.push(note);
            return None;
        }
        let forecast = forecast(self.before, self.after, &self.cx.inquiry.facts.schemas);
        if let Some(problems) = problems {
            problems.extend(forecast.problems);
            for entry in
                forecast.entries.iter().flatten().filter(|entry| !entry.attributes.is_empty())
            {
                self.cx.inquiry.refresh_schema(self.node.site(), &entry.resource_type);
            }
        }
        forecast.entries
    }

    /// Where CloudFormation does not say what becomes of a resource, its policy in the template does.
    fn with_fates(&self, entries: &[Entry]) -> Vec<Entry> {
        let unsaid = |entry: &Entry| entry.destroys_or_replaces() && entry.fate.is_none();
        let foreseen =
            entries.iter().any(unsaid).then(|| self.forecast(None)).flatten().unwrap_or_default();
        let mut entries = entries.to_vec();
        for entry in entries.iter_mut().filter(|entry| unsaid(entry)) {
            let twin = foreseen
                .iter()
                .find(|twin| twin.address == entry.address && twin.action == entry.action);
            entry.fate = Some(twin.and_then(|twin| twin.fate).unwrap_or(Fate::Deleted));
        }
        entries
    }

    fn locate(&self, rejection: &Rejection) -> Problem {
        let line = rejection
            .logical_id
            .as_ref()
            .and_then(|id| Some(self.after.evaluate().resources.get(id)?.line));
        Problem { line, ..Problem::error(&rejection.message).in_file(&self.node.member.template) }
    }
}

/// What is left to do where CloudFormation finds no changes.
fn without_resources(plan: &mut MemberPlan) -> Operation {
    let carried = |name: &String| name != TERMINATION_PROTECTION && name != STACK_POLICY;
    for (name, _) in plan.setting_changes.extract_if(.., |name, _| carried(name)) {
        plan.problems.push(Problem::warning(format!(
            "CloudFormation makes no update for the {name} alone. It takes effect with the stack's next change."
        )));
    }
    if plan.setting_changes.is_empty() { Operation::Nothing } else { Operation::Settings }
}

fn destroy(node: &Node, ground: &Ground, plan: &mut MemberPlan, secrets: &mut Secrets) -> Draft {
    let mut spec = ground
        .spec(node, if ground.stack.is_some() { Operation::Destroy } else { Operation::Nothing });
    let before = ground.side(node, BTreeMap::new());
    let mut gone = Outlook { outputs: Some(BTreeMap::new()), ..Outlook::default() };
    if let Some(before) = &before {
        secrets.add(before);
        gone.secret = outlook(None, before, None, &Default::default()).secret;
        secrets.outputs.clone_from(&gone.secret);
    }
    if ground.definition.is_some() {
        let entries = before.as_ref().and_then(deletion);
        spec.source = if entries.is_some() { Source::Forecast } else { Source::None };
        spec.entries = entries.unwrap_or_default();
        plan.review = review(before.as_ref(), None, &spec.entries, &BTreeMap::new());
    }
    if let Some(stack) = ground.stack {
        spec.outputs = changes::outputs(&stack.outputs, &gone, secrets);
        if stack.termination_protection && spec.settings.termination_protection != Some(false) {
            plan.problems.push(node.here(Problem::error(format!(
                "Stack `{}` has termination protection. To delete it, also set `termination_protection: false`.",
                node.key.name
            ))));
        }
    }
    let draft = Draft {
        changes: spec.has_changes(),
        stack: ground.stack.cloned(),
        before,
        outlook: gone,
        ..Draft::default()
    };
    plan.spec = Some(spec);
    draft
}
