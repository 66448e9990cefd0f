//! References from one member to others, turned from what is written into members' names.

use std::collections::{BTreeMap, BTreeSet};

use super::cdk::{Part, Slot};
use super::scope::Scopes;
use super::{Environment, Member};
use crate::model::MemberName;

/// Every member's name, by environment and component.
pub struct Names<'a> {
    scopes: &'a Scopes<'a>,
    members: BTreeMap<&'a str, BTreeMap<String, MemberName>>,
    /// The members that stand for a whole assembly.
    stand_ins: BTreeSet<MemberName>,
}

impl<'a> Names<'a> {
    /// Names the member of each slot.
    pub fn new(scopes: &'a Scopes, slots: &[Slot<'a>]) -> Self {
        let mut names = Self { scopes, members: BTreeMap::new(), stand_ins: BTreeSet::new() };
        for slot in slots {
            let Some(local) = slot.local_name() else { continue };
            let environment = slot.scope.environment.name.as_str();
            let name = names.of(environment, &local);
            names.stand_ins.extend(matches!(slot.part, Part::Unread(..)).then(|| name.clone()));
            names.members.entry(environment).or_default().insert(local, name);
        }
        names
    }

    /// The name that a component has, or would have, in an environment.
    pub fn of(&self, environment: &str, component: &str) -> MemberName {
        match self.scopes.all.len() {
            1 => component.into(),
            _ => MemberName(format!("{environment}/{component}")),
        }
    }

    fn get(&self, environment: &str, component: &str) -> Option<&MemberName> {
        let members = self.members.get(environment)?;
        let stand_in = || members.get(component.split_once(':')?.0);
        members.get(component).or_else(|| stand_in().filter(|it| self.stand_ins.contains(it)))
    }

    /// The stacks of a `cdk:` component.
    fn stacks(&self, environment: &str, component: &str) -> Vec<&MemberName> {
        let start = format!("{component}:");
        let later =
            self.members.get(environment).into_iter().flat_map(|it| it.range(start.clone()..));
        later.take_while(|(local, _)| local.starts_with(&start)).map(|(_, name)| name).collect()
    }

    /// Finds the one member that a value is taken from.
    pub fn one(&self, reader: &Member, written: &str) -> Result<MemberName, String> {
        match self.environments(reader, written)? {
            ([environment], component) => self.find(environment, component),
            (several, component) => {
                let group = written.split('/').next().unwrap_or_default();
                let example = several.iter().find_map(|it| self.get(it, component));
                let example = example.map(|it| format!(", as in `{it}`")).unwrap_or_default();
                Err(format!(
                    "`{group}` is {} environments, and a value comes from only one. Name that \
                     one{example}.",
                    several.len()
                ))
            }
        }
    }

    /// Finds the members that `depends_on` names. In another group, that is each of its own.
    pub fn all(&self, reader: &Member, written: &str) -> Result<Vec<MemberName>, String> {
        let (environments, component) = self.environments(reader, written)?;
        let found = (environments.iter())
            .flat_map(|it| self.get(it, component).into_iter().chain(self.stacks(it, component)));
        match (Vec::from_iter(found.cloned()), environments.first()) {
            (found, Some(first)) if found.is_empty() => Ok(vec![self.find(first, component)?]),
            (found, _) => Ok(found),
        }
    }

    /// Splits a reference. Within a group, the group's name stands for the reader's own environment.
    fn environments<'w>(
        &self,
        reader: &Member,
        written: &'w str,
    ) -> Result<(&'a [String], &'w str), String> {
        let Environment { name, group, .. } = &self.scopes.all[&reader.environment].environment;
        let (environment, component) = written.split_once('/').unwrap_or((name, written));
        let environment = if environment == group { name } else { environment };
        Ok((self.scopes.named(environment)?, component))
    }

    fn find(&self, environment: &str, component: &str) -> Result<MemberName, String> {
        self.get(environment, component).cloned().ok_or_else(|| {
            if let Some(stack) = self.stacks(environment, component).first() {
                return format!("`{component}` is a CDK app. Name one of its stacks, as in `{stack}`.");
            }
            match self.members.values().find_map(|members| members.get(component)) {
                Some(other) => format!(
                    "`{component}` is not in the environment `{environment}`. Add it there, or write \
                     `{other}`."
                ),
                None => {
                    let known = self.members.get(environment).into_iter().flat_map(BTreeMap::keys);
                    let advice = self.scopes.advice(component, known.map(String::as_str));
                    format!("There is no component `{component}`. {advice}")
                }
            }
        })
    }
}
