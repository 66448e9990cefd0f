//! References from one member to others, turned from what is written into members' names.

use std::collections::BTreeMap;

use super::reader::advice;
use super::scope::Scopes;
use super::{Environment, Member};
use crate::model::MemberName;

/// Every member's name, by environment and component.
pub struct Names<'a> {
    scopes: &'a Scopes<'a>,
    members: BTreeMap<&'a str, BTreeMap<&'a str, MemberName>>,
}

impl<'a> Names<'a> {
    /// Names each of these components, which are given with their environments.
    pub fn new(scopes: &'a Scopes, placed: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut names = Self { scopes, members: BTreeMap::new() };
        for (environment, component) in placed {
            let name = names.of(environment, component);
            names.members.entry(environment).or_default().insert(component, name);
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
        self.members.get(environment)?.get(component)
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
        let found = environments.iter().filter_map(|it| self.get(it, component));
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
            match self.members.values().find_map(|members| members.get(component)) {
                Some(other) => format!(
                    "`{component}` is not in the environment `{environment}`. Add it there, or write \
                     `{other}`."
                ),
                None => {
                    let known = self.members.get(environment).into_iter().flat_map(BTreeMap::keys);
                    let advice = advice(component, known.copied());
                    format!("There is no component `{component}`. {advice}")
                }
            }
        })
    }
}
