//! What is deployed under a member's stack name.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::graph::MemberNode;
use crate::masking::InputText;
use crate::model::{Deployed, Digest, EntrySource, Operation, Problem, Spec, StackSettings};
use crate::planner::changes;
use crate::planner::context::Context;
use crate::planner::inputs::{self, Previous};
use crate::planner::live::{Condition, Definition, Inventory, LiveStack};
use crate::planner::queries::Halt;
use crate::template::{Given, Lookup, StackInputs, Template};

/// What is deployed under a member's stack name.
#[derive(Default)]
pub struct DeployedState<'a> {
    /// Any stack, even an empty one.
    pub exists: bool,
    pub stack: Option<&'a Arc<LiveStack>>,
    /// Only a stable stack has one.
    pub definition: Option<&'a Arc<Definition>>,
    pub previous: Previous,
    pub settings: StackSettings,
}

impl<'a> DeployedState<'a> {
    /// Reads a member's stack. Fails where that is busy or stuck.
    pub fn read(cx: &Context<'a>, node: &MemberNode) -> Result<Self, Halt> {
        let Some(stack) = cx.queries.stack_of(node)? else { return Ok(Self::default()) };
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
            Condition::Stable => Self::of(cx, node, stack),
        }
    }

    /// Reads what a stack was made from, whatever its status.
    pub fn of(
        cx: &Context<'a>,
        node: &MemberNode,
        stack: &'a Arc<LiveStack>,
    ) -> Result<Self, Halt> {
        let definition = cx.queries.definition(node.name(), stack)?;
        Ok(Self {
            exists: true,
            stack: Some(stack),
            definition: Some(definition),
            previous: inputs::previous(stack, definition.template.as_deref()),
            settings: changes::deployed_settings(stack, definition.stack_policy.clone()),
        })
    }

    /// A spec that so far says only what is deployed.
    pub fn spec(&self, node: &MemberNode, operation: Operation) -> Spec {
        let deployed = |stack: &Arc<LiveStack>| Deployed {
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
            settings: StackSettings {
                service_role: node.environment.service_role.clone(),
                ..node.member.settings.clone()
            },
            source: EntrySource::Forecast,
            entries: Vec::new(),
            outputs: BTreeMap::new(),
        }
    }

    /// Returns the deployed side as it is written. `lookups` has what the new side reads too.
    pub fn side(
        &self,
        cx: &Context,
        node: &MemberNode,
        lookups: BTreeMap<Lookup, Given>,
    ) -> Option<StackInputs> {
        let definition = self.definition?;
        let side = self.side_with(node, definition.template.clone()?, lookups)?;
        let mut side = StackInputs { children: definition.children.clone(), ..side };
        for lookup in side.evaluate().refs.reads.keys() {
            if cx.taints().finds_secret(cx.graph, node, lookup) {
                let given = side.lookups.entry(lookup.clone()).or_insert(Given::Masked);
                if let Given::Known(text) = given {
                    *given = Given::Secret(text.as_str().into());
                }
            }
        }
        Some(side)
    }

    /// What AWS lists in the stack and its nested stacks. It is asked for only when it is needed.
    pub fn inventory(&self, cx: &Context<'a>, node: &MemberNode) -> Result<&'a Inventory, Halt> {
        static EMPTY: Inventory = Inventory::new();
        self.stack.map_or(Ok(&EMPTY), |stack| cx.queries.inventory(node.name(), stack))
    }

    /// The deployed side with all of its resources: `written` itself, unless only CloudFormation
    /// could expand that. It does not know which values are secret, so it is never shown.
    pub fn expanded(
        &self,
        cx: &Context<'a>,
        node: &MemberNode,
        written: Option<&StackInputs>,
    ) -> Result<Option<StackInputs>, Halt> {
        if self.definition.is_none() || written.is_some_and(|it| it.evaluate().gaps.is_empty()) {
            return Ok(written.cloned());
        }
        let stacks = self.inventory(cx, node)?.iter();
        let mut children: BTreeMap<_, _> =
            stacks.filter_map(|(at, it)| Some((at.clone(), it.processed.clone()?))).collect();
        let lookups = written.map(|side| side.lookups.clone()).unwrap_or_default();
        let root = children.remove("").and_then(|it| self.side_with(node, it, lookups));
        let mut root = root.map(|root| StackInputs { children, ..root });
        for given in root.iter_mut().flat_map(|root| root.parameters.values_mut()) {
            *given = given.expose().map_or(Given::Kept, |text| Given::Known(text.to_owned()));
        }
        Ok(root)
    }

    fn side_with(
        &self,
        node: &MemberNode,
        template: Arc<Template>,
        mut lookups: BTreeMap<Lookup, Given>,
    ) -> Option<StackInputs> {
        let stack = self.stack?;
        for deployed in stack.parameters.values() {
            if let Some(resolved) = &deployed.resolved {
                lookups.insert(Lookup::Ssm(deployed.value.clone()), Given::Known(resolved.clone()));
            }
        }
        let given =
            |value: &Option<InputText>| value.as_ref().map_or(Given::Kept, InputText::given);
        Some(StackInputs {
            parameters: self
                .previous
                .iter()
                .map(|(name, value)| (name.clone(), given(value)))
                .collect(),
            lookups,
            tags: stack.tags.clone(),
            ..node.inputs(template)
        })
    }
}
