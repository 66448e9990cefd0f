//! What is deployed under a member's stack name.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::Setting;
use crate::graph::MemberNode;
use crate::impact::{ImpactRule, ImpactRules};
use crate::masking::InputText;
use crate::model::recovery;
use crate::model::{Deployed, Digest, EntrySource, Operation, Problem, Spec, StackSettings};
use crate::planner::changes;
use crate::planner::context::Context;
use crate::planner::inputs::{self, Found, Previous};
use crate::planner::live::{Condition, Definition, Inventory, LiveStack};
use crate::planner::queries::{Halt, MaybeStack};
use crate::template::{Given, Lookup, StackInputs, Template};

/// A member, with what is deployed under its stack name.
pub struct DeployedState<'a> {
    pub cx: &'a Context<'a>,
    pub node: &'a MemberNode,
    /// Any stack, even an empty one.
    pub exists: bool,
    pub stack: MaybeStack<'a>,
    /// Only a stable stack has one.
    pub definition: Option<&'a Definition>,
    pub previous: Previous,
    pub settings: StackSettings,
}

impl<'a> DeployedState<'a> {
    /// Reads a member's stack. Fails where that is busy or stuck.
    pub fn read(cx: &'a Context, node: &'a MemberNode) -> Result<Self, Halt> {
        let stack = cx.queries.stack_of(node)?;
        let Some(live) = stack else { return Self::of(cx, node, None) };
        let remedy = match live.condition() {
            Condition::Busy => "Wait until that operation ends",
            Condition::RollbackFailed => &recovery::remedy(node.name()),
            Condition::Stuck { remedy } => remedy,
            Condition::Empty | Condition::FailedCreate | Condition::Stable => {
                return Self::of(cx, node, stack);
            }
        };
        let (name, status) = (&node.key.name, &live.status);
        let failed = live.failed_resources().map(|ids| format!(" What failed is `{ids}`."));
        let failed = failed.unwrap_or_default();
        let message = format!("Stack `{name}` is `{status}`.{failed} {remedy}, then plan again.");
        Err(Halt::failed(Problem::error(message)))
    }

    /// Reads what a stack was made from, even if it is busy or stuck.
    pub fn of(cx: &'a Context, node: &'a MemberNode, stack: MaybeStack<'a>) -> Result<Self, Halt> {
        let exists = stack.is_some();
        let stack = stack.filter(|stack| stack.condition() != Condition::Empty);
        let (mut definition, mut previous, mut settings) = Default::default();
        if let Some(stack) = stack.filter(|stack| !stack.is_unmade()) {
            let read = cx.queries.definition(node.name(), stack)?;
            previous = inputs::previous(stack, read.template.as_deref());
            settings = changes::deployed_settings(stack, read.stack_policy.clone());
            definition = Some(read);
        }
        Ok(Self { cx, node, exists, stack, definition, previous, settings })
    }

    /// The member's rules on what may be replaced or deleted.
    pub fn impact_rules(&self) -> ImpactRules {
        ImpactRules(vec![ImpactRule::new(&self.node.environment, self.node.member.on_replace)])
    }

    /// The member's settings. One that is to be cleared is among them only where the stack has it.
    fn wanted_settings(&self) -> StackSettings {
        let MemberNode { member, environment, .. } = self.node;
        let mut wanted = member.settings.clone();
        let deployed = Setting::ALL.into_iter().filter(|it| it.is_on(&self.settings));
        deployed.filter(|it| member.clears(*it, environment)).for_each(|it| it.clear(&mut wanted));
        wanted
    }

    /// A warning for each deployed setting that stays only because `version: 2` is not merged yet.
    pub fn cleared_later(&self) -> impl Iterator<Item = Problem> {
        let MemberNode { member, environment, .. } = self.node;
        let asked = Setting::ALL.into_iter().filter(|it| member.asks_to_clear(*it));
        let kept = asked.filter(|it| it.is_on(&self.settings) && !member.clears(*it, environment));
        kept.map(|setting| {
            self.node.here(Problem::warning(format!(
                "The stack has `{setting}`, which the config leaves out. Once `version: 2` is merged, \
                 the next plan clears that. Write it down, or write `{setting}: keep`."
            )))
        })
    }

    /// A spec that so far says only what is deployed.
    pub fn spec(&self, operation: Operation) -> Spec {
        let MemberNode { key, environment, .. } = self.node;
        let service_role = environment.service_role.clone();
        let deployed = |stack: &Arc<LiveStack>| Deployed {
            stack_id: stack.id.clone(),
            fingerprint: self.definition.cloned().unwrap_or_default().fingerprint(stack),
        };
        Spec {
            stack: key.clone(),
            operation,
            deployed: self.stack.map(deployed),
            template: Digest::of_bytes([]),
            parameters: BTreeMap::new(),
            lookups: BTreeMap::new(),
            settings: StackSettings { service_role, ..self.wanted_settings() },
            source: EntrySource::Forecast,
            entries: Vec::new(),
            outputs: BTreeMap::new(),
        }
    }

    /// Returns the deployed side as it is written. `lookups` has what the new side reads too.
    pub fn side(&self, lookups: Found) -> Option<StackInputs> {
        let definition = self.definition?;
        let side = self.side_with(definition.template.clone()?, lookups)?;
        let mut side = StackInputs { children: definition.children.clone(), ..side };
        for lookup in side.evaluate().refs.reads.keys() {
            if self.cx.taints().finds_secret(self.cx.graph, self.node, lookup) {
                let given = side.lookups.entry(lookup.clone()).or_insert(Given::Masked);
                if let Given::Known(text) = given {
                    *given = Given::Secret(text.as_str().into());
                }
            }
        }
        Some(side)
    }

    /// What AWS lists in the stack and its nested stacks. It is asked for only when it is needed.
    pub fn inventory(&self) -> Result<&'a Inventory, Halt> {
        static EMPTY: Inventory = Inventory::new();
        self.stack.map_or(Ok(&EMPTY), |stack| self.cx.queries.inventory(self.node.name(), stack))
    }

    /// The deployed side with all of its resources: `written` itself, unless only CloudFormation
    /// could expand that. It does not know which values are secret, so it is never shown.
    pub fn expanded(&self, written: Option<&StackInputs>) -> Result<Option<StackInputs>, Halt> {
        if self.definition.is_none() || written.is_some_and(|it| it.evaluate().gaps.is_empty()) {
            return Ok(written.cloned());
        }
        let stacks = self.inventory()?.iter();
        let mut children: BTreeMap<_, _> =
            stacks.filter_map(|(at, it)| Some((at.clone(), it.processed.clone()?))).collect();
        let lookups = written.map(|side| side.lookups.clone()).unwrap_or_default();
        let root = children.remove("").and_then(|it| self.side_with(it, lookups));
        let mut root = root.map(|root| StackInputs { children, ..root });
        for given in root.iter_mut().flat_map(|root| root.parameters.values_mut()) {
            *given = given.expose().map_or(Given::Kept, |text| Given::Known(text.to_owned()));
        }
        Ok(root)
    }

    fn side_with(&self, template: Arc<Template>, mut lookups: Found) -> Option<StackInputs> {
        let stack = self.stack?;
        for deployed in stack.parameters.values() {
            if let Some(resolved) = &deployed.resolved {
                lookups.insert(Lookup::Ssm(deployed.value.clone()), Given::Known(resolved.clone()));
            }
        }
        let given = |it: &Option<InputText>| it.as_ref().map_or(Given::Kept, InputText::given);
        let parameters = self.previous.iter().map(|(name, value)| (name.clone(), given(value)));
        let (parameters, tags) = (parameters.collect(), stack.tags.clone());
        Some(StackInputs { parameters, lookups, tags, ..self.node.inputs(template) })
    }
}
