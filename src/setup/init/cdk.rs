//! CDK apps, known by their `cdk.json`. Nothing of one is run, so its stacks are known only from a
//! cloud assembly that is already there.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Deserialize;

use super::environments::DEFAULT;
use super::stack::{CdkSource, DraftPlace, DraftStack, Notes, TemplateSource};
use crate::config::{self, CdkStack};
use crate::files::{self, Files};

const SETTINGS: &str = "cdk.json";
const DEFAULT_OUTPUT: &str = "cdk.out";
const QUALIFIER: &str = "@aws-cdk/core:bootstrapQualifier";
const MAX_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct Settings {
    app: Option<String>,
    output: Option<String>,
    #[serde(default)]
    context: serde_json::Value,
}

/// Drafts each app, as one stack for each of its environments, and takes what it has built out of `paths`.
pub fn stacks(files: &dyn Files, paths: &mut Vec<String>, notes: &mut Notes) -> Vec<DraftStack> {
    paths.retain(|path| !path.split('/').any(|part| part == DEFAULT_OUTPUT));
    let mut stacks = Vec::new();
    for path in paths.extract_if(.., |it| files::file_name(it) == SETTINGS).collect_vec() {
        match source(files, &path) {
            Ok(source) => {
                paths.retain(|it| !files::is_within(it, &source.output));
                stacks.extend(places(files, source, notes));
            }
            Err(why) => notes.leave_out(&path, why),
        }
    }
    stacks
}

fn source(files: &dyn Files, path: &str) -> Result<CdkSource, String> {
    let bytes = files.read_up_to(path, MAX_BYTES).map_err(|error| error.to_string())?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let settings: Settings = serde_json::from_str(&text).map_err(|error| format!("{error}."))?;
    settings.app.ok_or("it names no `app`.")?;
    let folder = files::parent(path);
    let output = files::join(folder, settings.output.as_deref().unwrap_or(DEFAULT_OUTPUT));
    let output = output.ok().filter(|it| !it.is_empty() && !files::is_within(folder, it));
    Ok(CdkSource {
        folder: folder.to_owned(),
        output: output.ok_or("its `output` must be a folder of its own in the repository.")?,
        qualifier: settings.context[QUALIFIER].as_str().map(str::to_owned),
        names: BTreeSet::new(),
        variables: Vec::new(),
    })
}

/// The stacks of one stage, in one account and region.
struct Part {
    stage: Option<String>,
    place: DraftPlace,
    names: BTreeSet<String>,
}

fn places(files: &dyn Files, source: CdkSource, notes: &mut Notes) -> Vec<DraftStack> {
    let CdkSource { folder, output, .. } = &source;
    let mut parts = match config::stacks_of_assembly(files, output) {
        Some(Ok(stacks)) => parts(stacks),
        Some(Err(problem)) => {
            notes.needed.insert(problem.to_string());
            Vec::new()
        }
        None => Vec::new(),
    };
    if parts.is_empty() {
        notes.needed.insert(format!(
            "{output}: the names in `stacks`, which now lets the app take any stack. After a \
             `cdk synth`, `init` finds them, and their environments."
        ));
        parts.push(Part { stage: None, place: DraftPlace::default(), names: BTreeSet::new() });
    }
    if !folder.is_empty() {
        notes.assumed.insert(format!(
            "{output} is made only from {folder}/. If it takes code from elsewhere, add that to its `sources`."
        ));
    }
    let shared = |of: fn(&DraftPlace) -> &Option<String>| {
        parts.iter().filter_map(|it| of(&it.place).clone()).all_equal_value().ok()
    };
    let variables = [
        ("CDK_DEFAULT_ACCOUNT", shared(|it| &it.account)),
        ("AWS_REGION", shared(|it| &it.region)),
    ];
    let variables = variables.into_iter().filter_map(|(name, it)| Some((name, it?))).collect();
    let source = CdkSource { variables, ..source };
    let draft = |Part { stage, place, names }| DraftStack {
        key: source.key(),
        environment: stage.or(Some(DEFAULT.to_owned())),
        place,
        source: TemplateSource::Cdk(CdkSource { names, ..source.clone() }),
        ..DraftStack::default()
    };
    parts.into_iter().map(draft).collect()
}

/// A stack that leaves its account or region open joins the first others of its stage that it fits.
fn parts(mut stacks: Vec<CdkStack>) -> Vec<Part> {
    stacks.sort_by_key(|it| (it.account.is_none(), it.region.is_none()));
    let mut parts: Vec<Part> = Vec::new();
    for CdkStack { name, path, path_in_stage, account, region, .. } in stacks {
        let stage = path.strip_suffix(&path_in_stage).filter(|it| !it.is_empty());
        let stage = stage.map(|it| it.trim_end_matches('/').to_lowercase());
        let fits = |part: &&mut Part| {
            part.stage == stage
                && (account.is_none() || account == part.place.account)
                && (region.is_none() || region == part.place.region)
        };
        match parts.iter_mut().find(fits) {
            Some(part) => _ = part.names.insert(name),
            None => {
                let place = DraftPlace { account, region, ..DraftPlace::default() };
                parts.push(Part { stage, place, names: BTreeSet::from([name]) });
            }
        }
    }
    parts
}

/// A file that lists an app's packages, and how a workflow gets them.
pub struct Packages {
    pub file: &'static str,
    pub install: &'static str,
    /// What goes before a command that needs them.
    pub prefix: &'static str,
}

const fn packages(file: &'static str, install: &'static str, prefix: &'static str) -> Packages {
    Packages { file, install, prefix }
}

static NODE_LOCKS: [Packages; 3] = [
    packages("package-lock.json", "npm ci", ""),
    packages("pnpm-lock.yaml", "corepack enable && pnpm install --frozen-lockfile", ""),
    packages("yarn.lock", "corepack enable && yarn install --frozen-lockfile", ""),
];
static NODE: [Packages; 1] = [packages("package.json", "npm install", "")];
static PYTHON: [Packages; 3] = [
    packages("requirements.txt", "pip install --requirement requirements.txt", ""),
    packages("uv.lock", "pipx install uv && uv sync --frozen", "uv run "),
    packages("poetry.lock", "pipx install poetry && poetry install --no-root", "poetry run "),
];

/// A folder, and each one above it.
fn upwards(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |it| (!it.is_empty()).then(|| files::parent(it)))
}

/// The nearest list of Node's packages and of Python's, each with its folder. Other languages'
/// tools fetch their own.
pub fn packages_of<'a>(files: &dyn Files, folder: &'a str) -> Vec<(&'a str, &'static Packages)> {
    let nearest = |known: &'static [Packages]| {
        let mut all = upwards(folder).cartesian_product(known);
        all.find(|(folder, it)| files.stat(&files::child(folder, it.file)).is_ok())
    };
    [nearest(&NODE_LOCKS).or_else(|| nearest(&NODE)), nearest(&PYTHON)]
        .into_iter()
        .flatten()
        .collect()
}

/// Whether the CDK's CLI is among the packages of the app in a folder.
pub fn brings_cli(files: &dyn Files, folder: &str) -> bool {
    upwards(folder).any(|folder| {
        let listed = files.read_up_to(&files::child(folder, "package.json"), MAX_BYTES);
        listed.is_ok_and(|it| String::from_utf8_lossy(&it).contains("\"aws-cdk\""))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_limit_on_the_settings() {
        let refusal = "`cdk.json`…the limit is 1048576; make it smaller";
        testkit::limits::holds("A `cdk.json`", 1 << 20, refusal, |bytes| {
            let files = [("cdk.json", r#"{"app": "node app.js"}"#)];
            super::source(&*crate::source::with_sizes(&files, &[("cdk.json", bytes)]), "cdk.json")
        });
    }
}
