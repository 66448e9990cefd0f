//! What only the templates and the other members tell about a member's parameters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Graph, MemberNode};
use crate::config::{Assignment, FILE, ParameterValue};
use crate::model::{MemberName, Problem};
use crate::template::{Lookup, Template};

impl MemberNode {
    fn template(&self) -> Option<&Template> {
        Some(&self.bundle.as_ref()?.as_ref().ok()?.template)
    }

    /// Whether its template declares a parameter. Returns `None` where that cannot be read.
    pub(super) fn declares(&self, parameter: &str) -> Option<bool> {
        Some(self.template()?.parameters().contains_key(parameter))
    }

    /// Drops those of the environment's parameters that its template is not known to declare.
    pub(super) fn without_undeclared(mut self) -> Self {
        let shared = self.member.parameters.iter().filter(|(_, given)| given.is_shared);
        let names = shared.map(|(name, _)| name).filter(|it| self.declares(it) != Some(true));
        for name in Vec::from_iter(names.cloned()) {
            Arc::make_mut(&mut self.member).parameters.remove(&name);
        }
        self
    }
}

/// A warning for each parameter of an environment that none of its templates declares.
pub fn unused_parameters(nodes: &[MemberNode]) -> Vec<Problem> {
    let (mut shared, mut used) = (BTreeMap::new(), BTreeSet::new());
    for node in nodes.iter().filter(|node| !node.member.destroy) {
        for (name, given) in &node.member.parameters {
            shared.extend(given.is_shared.then_some(((name, given.line), given)));
            used.extend((node.declares(name) != Some(false)).then_some(name));
        }
    }
    let warning = |((name, _), given): ((&String, u32), &Assignment)| {
        let message = format!(
            "No template that is given `{name}` declares it. Check the spelling, or remove it."
        );
        (!used.contains(name)).then(|| Problem::warning(message).at(&given.file, given.line))
    };
    shared.into_iter().filter_map(warning).collect()
}

impl Graph {
    /// Turns each `{stack_output:}` and `{export:}` that names a member's output into an `{output:}`,
    /// and notes those that name no member's in [`Self::foreign`].
    pub(super) fn find_sources(&mut self) {
        self.foreign.clear();
        for name in Vec::from_iter(self.nodes.keys().cloned()) {
            let node = &self.nodes[&name];
            let changed = node.member.parameters.iter().filter_map(|(parameter, given)| {
                let mut value = given.value.clone();
                for item in value.items_mut() {
                    if let Some(output) = item.lookup().and_then(|it| self.as_output(node, &it)) {
                        *item = output;
                    }
                }
                // What the environment hands round is not for the member that it comes from.
                let is_own = |it: &ParameterValue| matches!(it, ParameterValue::Output { member, .. } if *member == name);
                if given.is_shared && value.items().iter().any(is_own) {
                    return Some((parameter.clone(), None));
                }
                (value != given.value).then(|| (parameter.clone(), Some(Assignment { value, ..given.clone() })))
            });
            for (parameter, given) in Vec::from_iter(changed) {
                let Some(node) = self.nodes.get_mut(&name) else { continue };
                let node = Arc::make_mut(node);
                // A value from either source is unknown, but without one the default counts.
                node.summary.take_if(|_| given.is_none());
                let parameters = &mut Arc::make_mut(&mut node.member).parameters;
                parameters.remove(&parameter);
                parameters.extend(given.map(|given| (parameter, given)));
            }
            let node = &self.nodes[&name];
            let lookups = node.member.values().filter_map(|(_, _, item)| item.lookup());
            let foreign = Vec::from_iter(lookups.filter(|it| self.is_foreign(node, it)));
            self.foreign.extend((!foreign.is_empty()).then_some((name, foreign)));
        }
    }

    pub(super) fn find_declared(&mut self) {
        self.declared_in_files.clear();
        for node in self.nodes.values() {
            let from_files = node.member.parameters.iter().filter(|(_, it)| it.file != FILE);
            for (name, given) in from_files.filter(|(name, _)| node.declares(name) == Some(true)) {
                self.declared_in_files.entry(given.file.clone()).or_default().insert(name.clone());
            }
        }
    }

    /// Whether any member takes this parameter from this parameter file, and declares it.
    pub fn is_declared_for(&self, file: &str, parameter: &str) -> bool {
        self.declared_in_files.get(file).is_some_and(|names| names.contains(parameter))
    }

    fn as_output(&self, reader: &MemberNode, lookup: &Lookup) -> Option<ParameterValue> {
        let output = |member: &MemberName, output: &String| {
            // An export of a nested stack is no output of its member.
            (!output.contains('/'))
                .then(|| ParameterValue::Output { member: member.clone(), output: output.clone() })
        };
        match lookup {
            Lookup::StackOutput { stack, output: name, .. } => {
                output(self.members_on(&reader.beside(stack)).first()?, name)
            }
            Lookup::Export(name) => {
                let member = self.exporters.get(&reader.beside(name))?;
                output(member, self.refs[member].exports.get(name)?)
            }
            Lookup::Ssm(_) => None,
        }
    }

    /// Whether a lookup is of an output or an export that no member is known to make.
    pub fn is_foreign(&self, reader: &MemberNode, lookup: &Lookup) -> bool {
        !matches!(lookup, Lookup::Ssm(_)) && self.producer(reader, lookup).is_none()
    }
}
