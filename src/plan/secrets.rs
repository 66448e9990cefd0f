//! Keeps `NoEcho` values out of text that others wrote, such as CloudFormation's reasons.

use std::collections::BTreeSet;

use super::live::MASK;
use super::{MemberPlan, Shown};
use crate::template::{Given, Side};

/// Shorter values, such as `1` or `no`, are in every sentence.
const SHORTEST: usize = 4;

#[derive(Clone, Default)]
pub struct Secrets {
    values: BTreeSet<String>,
    /// The outputs that are made from a `NoEcho` value.
    pub outputs: BTreeSet<String>,
}

impl Secrets {
    /// Adds the side's `NoEcho` values and defaults, and the values that came from others'.
    pub fn add(&mut self, side: &Side) {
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
