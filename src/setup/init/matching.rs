//! Telling which template, and which environment, each parameter file is for.

use std::collections::{BTreeMap, BTreeSet};

use super::{Deployment, EnvironmentDefaults, GENERIC, Inputs, Templates, stem};
use crate::config::ParameterFile;
use crate::files::{self, Files};

const EXTENSIONS: [&str; 10] =
    ["json", "yaml", "yml", "properties", "env", "params", "parameters", "txt", "ini", "conf"];
const ENVIRONMENTS: [&str; 14] = [
    "dev",
    "development",
    "test",
    "qa",
    "uat",
    "stg",
    "stage",
    "staging",
    "preprod",
    "nonprod",
    "prd",
    "prod",
    "production",
    "sandbox",
];
const NOISE: [&str; 5] = ["params", "parameters", "config", "deployment", "file"];

pub fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_ascii_lowercase)
}

pub fn deployments(
    files: &dyn Files,
    paths: &[String],
    templates: &Templates,
    left_out: &mut Vec<String>,
) -> Vec<Deployment> {
    let mut slots: BTreeMap<_, Vec<Inputs>> = BTreeMap::new();
    for path in paths {
        let Some(file) = read(files, path) else { continue };
        let template = match &candidates(path, &file, templates)[..] {
            [] => continue,
            [template] => *template,
            several => {
                left_out.push(format!("{path}: it could be for `{}`.", several.join("` or `")));
                continue;
            }
        };
        if let Some(error) = file.problems.iter().find(|it| it.is_error()) {
            left_out.push(error.to_string());
            continue;
        }
        let given: BTreeSet<_> = file.parameters.into_keys().collect();
        let inputs = Inputs { files: vec![path.clone()], given, ..Inputs::default() };
        let stacks = slots.entry((template, environment(path, template))).or_default();
        // Files that set different parameters are layers of one stack. Otherwise each is a stack.
        let is_layer =
            |it: &&mut Inputs| file.template.is_none() && it.given.is_disjoint(&inputs.given);
        match stacks.last_mut().filter(is_layer) {
            Some(stack) => stack.add(inputs),
            None => stacks.push(inputs),
        }
    }
    let mut deployments = Vec::new();
    for ((template, environment), stacks) in slots {
        let (mut taken, several) = (BTreeSet::new(), stacks.len() > 1);
        let environment = environment.map(|name| (name, EnvironmentDefaults::default()));
        for inputs in stacks {
            let file = &inputs.files[0];
            let name = if several { variant(template, file) } else { String::new() };
            let variant = if taken.insert(name.clone()) { name } else { file.clone() };
            let (template, environment) = (template.to_owned(), environment.clone());
            deployments.push(Deployment { template, variant, environment, inputs });
        }
    }
    deployments
}

fn read(files: &dyn Files, path: &str) -> Option<ParameterFile> {
    let name = files::file_name(path);
    let (_, extension) = name.rsplit_once('.')?;
    // A hidden file such as `.env` is for a developer's own machine.
    if name.starts_with('.') || !EXTENSIONS.iter().any(|it| it.eq_ignore_ascii_case(extension)) {
        return None;
    }
    Some(ParameterFile::parse(path, &files.read_up_to(path, ParameterFile::MAX_BYTES).ok()?))
}

/// The templates that a file fits best: by name, then by folder, then by its parameters.
fn candidates<'a>(path: &str, file: &ParameterFile, templates: &'a Templates) -> Vec<&'a str> {
    if let Some(named) = &file.template {
        let named = files::join("", named.trim_start_matches('/')).unwrap_or_default();
        return templates.get_key_value(&named).map(|(path, _)| &**path).into_iter().collect();
    }
    let own: BTreeSet<_> = words(path).collect();
    let mut ranked: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (template, bundle) in templates {
        let declared = bundle.template.parameters();
        let known = file.parameters.keys().filter(|name| declared.contains_key(*name)).count();
        // Most of its names will do, since templates drop parameters that files still have.
        if known * 2 > file.parameters.len() {
            let name = telling_words(template);
            let named = if name.iter().all(|word| own.contains(word)) { name.len() } else { 0 };
            let near = words(files::parent(template)).filter(|word| own.contains(word)).count();
            ranked.entry((named, near, known)).or_default().push(template.as_str());
        }
    }
    ranked.pop_last().map(|(_, best)| best).unwrap_or_default()
}

fn environment(path: &str, template: &str) -> Option<String> {
    let named = words(path).filter(|word| ENVIRONMENTS.contains(&word.as_str()));
    named.filter(|word| !words(stem(template)).any(|it| it == *word)).last()
}

/// The words of a template's name that are not generic.
fn telling_words(template: &str) -> Vec<String> {
    words(stem(template)).filter(|it| !GENERIC.contains(&it.as_str())).collect()
}

/// The template's name, then what the file's name adds to it.
fn variant(template: &str, path: &str) -> String {
    let mut name = telling_words(template);
    for word in words(stem(path)) {
        if !name.contains(&word) && !ENVIRONMENTS.contains(&&*word) && !NOISE.contains(&&*word) {
            name.push(word);
        }
    }
    name.join("-")
}
