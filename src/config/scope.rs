//! The environments of a config while it is being read: their names, their order and their inputs.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::group::{self, Place};
use super::reader::{Reader, advice, check_name, given};
use super::variables::{ACCOUNT, ACCOUNT_NAME, ENV, GROUP, REGION, Variables};
use super::{Environment, Version, environment};
use crate::model::Problem;
use crate::template::{Field, Node};

const MAX_ENVIRONMENTS: usize = 500;
/// Of all the searches for misspelt names in one config, in pairs of characters.
const MAX_COMPARED: usize = 100_000_000;

/// The environments of a config, by name.
pub type Environments = BTreeMap<String, Arc<Environment>>;

/// One environment, with what its members take from it.
pub struct Scope<'n> {
    pub environment: Environment,
    /// The block that it is made from, whose `parameters` and `tags` are read for each member.
    pub block: Option<&'n Field>,
    pub variables: Variables,
    pub warnings: Vec<Problem>,
}

/// All the environments of a config.
#[derive(Default)]
pub struct Scopes<'n> {
    pub all: BTreeMap<String, Scope<'n>>,
    /// The environments that each name stands for: itself, or all of a group.
    names: BTreeMap<String, Vec<String>>,
    /// What [`Self::advice`] has compared so far.
    compared: Cell<usize>,
}

impl<'n> Scopes<'n> {
    /// Reads the top-level `environments:` block.
    pub fn read(reader: &mut Reader, root: &'n Node, version: Version) -> Self {
        let (mut scopes, outer) = (Self::default(), reader.variables.clone());
        let blocks = given(root, "environments").map_or(&[][..], |field| reader.map(field));
        let mut lines = BTreeMap::from_iter(blocks.iter().map(|it| (it.key.clone(), it.line)));
        for block in blocks {
            scopes.add_block(reader, block, version, &mut lines);
            reader.variables = outer.clone();
            if scopes.all.len() > MAX_ENVIRONMENTS {
                let message = format!(
                    "There are more than {MAX_ENVIRONMENTS} environments. Move some to another \
                     repository."
                );
                reader.error(block.line, message);
                break;
            }
        }
        if blocks.is_empty() {
            let environment = Environment::new(&Environment::default().name, version);
            let mut variables = outer;
            variables.set(ENV, Some(&environment.name));
            variables.set(GROUP, Some(&environment.name));
            scopes.add(Scope { environment, block: None, variables, warnings: Vec::new() });
        }
        scopes.resolve_after(reader);
        scopes.check_order(reader);
        scopes
    }

    /// `lines` has the line of each name that is taken.
    fn add_block(
        &mut self,
        reader: &mut Reader,
        block: &'n Field,
        version: Version,
        lines: &mut BTreeMap<String, u32>,
    ) {
        if !check_name(reader, block) {
            return;
        }
        let fields = reader.map(block);
        reader.only(fields, &environment::KEYS);
        reader.add_vars(&block.value);
        let shared = reader.variables.clone();
        let most = MAX_ENVIRONMENTS + 1 - self.all.len();
        for (nth, place) in group::places(reader, block, most).into_iter().enumerate() {
            let Place { name, .. } = &place;
            if *name != block.key
                && let Some(line) = lines.insert(name.clone(), block.line)
            {
                let message = format!(
                    "`{}` makes an environment `{name}`, and so does line {line}. Rename one of them.",
                    block.key
                );
                reader.error(block.line, message);
                continue;
            }
            reader.variables = shared.clone();
            reader.variables.set(ENV, Some(name));
            reader.variables.set(GROUP, Some(&block.key));
            reader.variables.set(ACCOUNT_NAME, place.account.as_ref().map(|it| it.name.as_str()));
            let known = reader.problems.len();
            let environment = environment::read(reader, block, &place, version);
            let warnings = reader.take_warnings(known);
            if nth > 0 {
                // The others of a group repeat its first one's mistakes.
                reader.problems.truncate(known + 1);
            }
            let variables = reader.variables.clone();
            self.add(Scope { environment, block: Some(block), variables, warnings });
        }
    }

    fn add(&mut self, scope: Scope<'n>) {
        let Environment { name, group, .. } = &scope.environment;
        self.names.insert(name.clone(), vec![name.clone()]);
        if group != name {
            self.names.entry(group.clone()).or_default().push(name.clone());
        }
        self.all.insert(name.clone(), scope);
    }

    /// The environments that a name stands for, or the sentence that says that there are none.
    pub fn named(&self, name: &str) -> Result<&[String], String> {
        self.names.get(name).map(Vec::as_slice).ok_or_else(|| {
            let advice = self.advice(name, self.names.keys().map(String::as_str));
            format!("There is no environment `{name}`. {advice}")
        })
    }

    /// Advice on a misspelt environment or component. A config may have many thousands of both the
    /// names and the mistakes, so only the first mistakes get a search.
    pub fn advice<'a>(&self, word: &str, known: impl Iterator<Item = &'a str>) -> String {
        if self.compared.get() > MAX_COMPARED {
            return "Check the spelling.".to_owned();
        }
        let count = |it: &&str| self.compared.update(|sum| sum + (it.len() + 4) * (word.len() + 4));
        advice(word, known.inspect(count))
    }

    /// Makes `${account}` and `${region}` in members say where `rules` has them deployed.
    pub fn place_under(&mut self, rules: &Environments) {
        for (name, scope) in &mut self.all {
            let Some(merged) = rules.get(name) else { continue };
            scope.variables.set(ACCOUNT, merged.account());
            scope.variables.set(REGION, merged.region.as_deref());
        }
    }

    pub fn environments(&self) -> Environments {
        self.all.iter().map(|(name, it)| (name.clone(), Arc::new(it.environment.clone()))).collect()
    }

    /// Replaces each group in an `after` with its environments.
    fn resolve_after(&mut self, reader: &mut Reader) {
        for name in Vec::from_iter(self.all.keys().cloned()) {
            let (scope, mut earlier) = (&self.all[&name], BTreeSet::new());
            for written in BTreeSet::from_iter(&scope.environment.after) {
                match self.named(written) {
                    Ok(names) => earlier.extend(names.iter().cloned()),
                    Err(message) => {
                        reader.error(scope.after_line(), message);
                        break;
                    }
                }
            }
            self.all.entry(name).and_modify(|it| it.environment.after = Vec::from_iter(earlier));
        }
    }

    fn check_order(&self, reader: &mut Reader) {
        let mut cleared = BTreeSet::new();
        let mut scopes = Vec::from_iter(self.all.values());
        scopes.sort_by_key(|scope| scope.after_line());
        for scope in scopes {
            if let Some(cycle) = self.cycle_through(&scope.environment.name, &cleared) {
                let message =
                    format!("`after` goes in a circle: {cycle}. Remove one of these steps.");
                return reader.error(scope.after_line(), message);
            }
            cleared.insert(scope.environment.name.as_str());
        }
    }

    /// `cleared` has the environments that are known to be on no cycle.
    fn cycle_through(&self, start: &str, cleared: &BTreeSet<&str>) -> Option<String> {
        let (mut waiting, mut seen) =
            (VecDeque::from([(start, start.to_owned())]), cleared.clone());
        while let Some((name, trail)) = waiting.pop_front() {
            for next in self.all.get(name).into_iter().flat_map(|it| &it.environment.after) {
                if next == start {
                    return Some(format!("{trail} → {next}"));
                }
                if seen.insert(next) {
                    waiting.push_back((next, format!("{trail} → {next}")));
                }
            }
        }
        None
    }
}

impl Scope<'_> {
    fn after_line(&self) -> u32 {
        self.block.and_then(|block| block.value.field("after")).map_or(1, |field| field.line)
    }
}
