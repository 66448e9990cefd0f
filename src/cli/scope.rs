//! The options that say which stacks a command works on, and with whose credentials.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::config::{self, ALL, Config};
use crate::engine::{CredentialSource, Engine, Selection};
use crate::model::MemberName;
use crate::model::prose::{code, short_list};

const NAMES_SHOWN: usize = 12;

#[derive(clap::Args)]
pub struct Only {
    /// Leave out all but these stacks, components or environments
    #[arg(long, value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    only: Vec<String>,
}

impl Only {
    /// Selects the members that the option names, or all without it.
    pub fn selection(&self, config: &Config) -> Result<Selection> {
        let only = (!self.only.is_empty()).then(|| named(config, "--only", &self.only));
        Ok(Selection { only: only.transpose()?, ..Selection::default() })
    }
}

#[derive(clap::Args)]
pub struct Credentials {
    /// How to reach each environment. Its account is checked in every case
    #[arg(long, value_enum, value_name = "SOURCE", default_value = "profile")]
    #[arg(env = "STACKGATE_CREDENTIALS")]
    credentials: CredentialSource,
}

impl Credentials {
    /// Makes an engine that reaches AWS in this way.
    pub fn engine(&self) -> Result<Engine> {
        Ok(Engine::from_env()?.with_credentials(self.credentials))
    }
}

/// Finds the members that an option's words name. A word that names none is an error.
pub fn named(config: &Config, option: &str, words: &[String]) -> Result<BTreeSet<MemberName>> {
    let mut members = BTreeSet::new();
    for word in words.iter().map(|word| word.trim()) {
        let found = config.named(word);
        if found.is_empty() && word != ALL {
            let (name, advice) = (code(word), advice(config, option, word));
            bail!("`{option}` names {name}, which is no stack, component or environment. {advice}");
        }
        members.extend(found);
    }
    Ok(members)
}

fn advice(config: &Config, option: &str, word: &str) -> String {
    if config.environments.contains_key(word) {
        return "No component is in that environment.".to_owned();
    }
    if Path::new(word).join(config::FILE).is_file() {
        return format!("If it is the folder, put it before `{option}`.");
    }
    if let Some(member) = config.members.values().find(|member| member.stack == word) {
        return format!("Did you mean `{}`, which deploys a stack of that name?", member.name);
    }
    let members = config.members.values();
    let known = members.flat_map(|it| [it.name.as_str(), &it.component, &it.environment]);
    let known = known.chain(config.environments.values().map(|it| it.group.as_str()));
    let distance = |name: &&str| strsim::damerau_levenshtein(name, &word.to_lowercase());
    match known.min_by_key(distance) {
        None => format!("`{}` has no components.", config::FILE),
        Some(nearest) if distance(&nearest) <= 2 => format!("Did you mean `{nearest}`?"),
        Some(_) => {
            let names = config.members.keys().map(|name| code(name.as_str())).collect_vec();
            format!("The stacks are {}.", short_list(&names, NAMES_SHOWN, ", ", " and "))
        }
    }
}
