//! Keeps `NoEcho` values out of text that others wrote, such as CloudFormation's reasons.

use std::collections::BTreeSet;

use crate::model::{MASK, MemberPlan, Shown};
use crate::template::{Given, StackInputs};

/// Shorter values, such as `1` or `no`, are in every sentence.
const SHORTEST: usize = 4;

const WITHHELD: &str = "The reason is withheld, since it could quote a `NoEcho` value that stackgate \
                        cannot mask. The CloudFormation console has it.";

#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeSet<String>,
    /// The outputs that are made from a `NoEcho` value.
    pub outputs: BTreeSet<String>,
    /// How the addresses start of resources that are given a secret which stackgate never reads.
    pub unread: BTreeSet<String>,
}

impl Secrets {
    /// Adds the side's `NoEcho` values and defaults, and the values that came from others'.
    pub fn add(&mut self, side: &StackInputs) {
        for (name, declared) in
            side.template.parameters().iter().filter(|(_, declared)| declared.no_echo)
        {
            self.values.extend(declared.default.clone());
            if let Some(Given::Known(value)) = side.parameters.get(name) {
                self.values.insert(value.clone());
            }
        }
        for given in side.parameters.values().chain(side.lookups.values()) {
            if let Given::Secret(value) = given {
                self.values.insert(value.clone());
            }
        }
    }

    /// Notes the resources of the new side whose secrets cannot be looked for, such as a kept value.
    pub fn add_unread(&mut self, side: &StackInputs) {
        let mut inputs = side.parameters.values().chain(side.lookups.values());
        if !inputs.any(|given| matches!(given, Given::Kept | Given::Masked)) {
            return;
        }
        for (address, resource) in side.evaluate().resources {
            let mut unknowns = resource.properties.values().flat_map(|it| it.value.unknowns());
            if unknowns.any(|unknown| unknown.secret) {
                // SAM names what it generates by adding to the logical id.
                let expands = resource.resource_type.starts_with("AWS::Serverless::");
                self.unread.insert(if expands { address } else { format!("{address}/") });
            }
        }
    }

    /// What AWS says of a resource, as far as it may be shown.
    pub fn reason(&self, address: Option<&str>, text: &str) -> String {
        if address.is_some_and(|it| self.is_unread(it)) {
            WITHHELD.to_owned()
        } else {
            self.scrub(text)
        }
    }

    /// A resource's physical id, as far as it may be shown. It is often a name from the template.
    pub fn physical_id(&self, address: &str, id: &str) -> String {
        if self.is_unread(address) { MASK.to_owned() } else { self.scrub(id) }
    }

    fn is_unread(&self, address: &str) -> bool {
        let path = format!("{address}/");
        self.unread.iter().any(|start| path.starts_with(start))
    }

    pub fn scrub(&self, text: &str) -> String {
        let mut values: Vec<_> =
            self.values.iter().filter(|value| value.len() >= SHORTEST).collect();
        // Longest first, or a value that holds another would be left in part.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        values.into_iter().fold(text.to_owned(), |text, value| text.replace(value, MASK))
    }

    pub fn scrub_plan(&self, plan: &mut MemberPlan) {
        let messages = plan.problems.iter_mut().map(|problem| &mut problem.message);
        for text in messages.chain(plan.edges.iter_mut().map(|edge| &mut edge.reason)) {
            *text = self.scrub(text);
        }
    }

    pub fn output(&self, name: &str, value: &str) -> Shown {
        if self.outputs.contains(name) { Shown::Masked } else { Shown::Text(self.scrub(value)) }
    }
}
