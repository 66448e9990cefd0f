//! What is deployed under a member's stack name.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::plan::facts::Halt;
use crate::plan::graph::Node;
use crate::plan::inputs::{self, Previous};
use crate::plan::live::{Condition, Definition, Stack};
use crate::plan::walk::Context;
use crate::plan::{Deployed, Digest, Operation, Settings, Source, Spec, changes};
use crate::problem::Problem;
use crate::template::{Given, Lookup, Side};

#[derive(Default)]
pub struct Ground<'a> {
    /// Any stack, even an empty one.
    pub exists: bool,
    pub stack: Option<&'a Arc<Stack>>,
    /// Only a stable stack has one.
    pub definition: Option<&'a Arc<Definition>>,
    pub previous: Previous,
    pub settings: Settings,
}

impl<'a> Ground<'a> {
    pub fn read(cx: &Context<'a>, node: &Node) -> Result<Self, Halt> {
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
    pub fn spec(&self, node: &Node, operation: Operation) -> Spec {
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

    /// CloudFormation shows a parameter in clear that `is_secret` only because of where it came from.
    pub fn side(
        &self,
        node: &Node,
        mut lookups: BTreeMap<Lookup, Given>,
        is_secret: impl Fn(&str) -> bool,
    ) -> Option<Side> {
        let (stack, definition) = (self.stack?, self.definition?);
        for deployed in stack.parameters.values() {
            if let Some(resolved) = &deployed.resolved {
                lookups.insert(Lookup::Ssm(deployed.value.clone()), Given::Known(resolved.clone()));
            }
        }
        let given = |name: &str, value: &Option<String>| {
            let known = if is_secret(name) { Given::Secret } else { Given::Known };
            value.clone().map_or(Given::Kept, known)
        };
        Some(Side {
            template: definition.template.clone()?,
            parameters: self
                .previous
                .iter()
                .map(|(name, value)| (name.clone(), given(name, value)))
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
