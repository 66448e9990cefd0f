//! A first `stackgate.yml`, drafted from what a repository already holds.

mod matching;
mod samconfig;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::config::ALL;
use crate::files::{self, FileError, Files};
use crate::model::Problem;
use crate::package::{self, Bucket, Bundle, TemplateCache};
use matching::words;

/// Other people's files, and build output.
const SKIPPED: [&str; 7] =
    ["node_modules", ".aws-sam", ".serverless", ".venv", "venv", ".github", "site-packages"];
/// A file with only these words in its name is called after its folder.
const GENERIC: [&str; 9] =
    ["template", "templates", "main", "stack", "stacks", "cloudformation", "cfn", "cf", "sam"];
const DEFAULT: &str = "default";

/// The `stackgate.yml` that `init` proposes.
#[derive(Default)]
pub struct ConfigDraft {
    environments: BTreeMap<String, EnvironmentDefaults>,
    components: BTreeMap<String, Component>,
    macros: BTreeSet<String>,
    /// What was found and left out, with the reason.
    pub left_out: Vec<String>,
}

#[derive(Clone, Default)]
struct EnvironmentDefaults {
    region: Option<String>,
    service_role: Option<String>,
    bucket: Option<String>,
}

#[derive(Default)]
struct Component {
    template: String,
    /// The parameters without a `Default`.
    required: BTreeSet<String>,
    uploads: bool,
    common: Inputs,
    /// Empty where it is in every environment.
    environments: BTreeMap<String, Inputs>,
}

/// What is known about one deployment of a template.
#[derive(Clone, Default)]
struct Inputs {
    stack: Option<String>,
    files: Vec<String>,
    /// The parameters that have a value, in `files` or in `parameters`.
    given: BTreeSet<String>,
    parameters: BTreeMap<String, String>,
    tags: BTreeMap<String, String>,
    notification_arns: Vec<String>,
}

struct Deployment {
    template: String,
    /// Tells apart several stacks that one environment has of the template.
    variant: String,
    environment: Option<(String, EnvironmentDefaults)>,
    inputs: Inputs,
}

type Templates = BTreeMap<String, Bundle>;

impl ConfigDraft {
    /// Finds the templates and their parameters.
    pub fn of(files: &dyn Files) -> Result<Self, FileError> {
        let mut paths = files.list("")?;
        paths.retain(|path| !path.split('/').any(|part| SKIPPED.contains(&part)));
        let (found, others): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| package::is_template(files, path));

        let mut draft = Self::default();
        let templates = draft.load(files, &found);
        let mut deployments =
            samconfig::deployments(files, &others, &templates, &mut draft.left_out);
        deployments.extend(matching::deployments(files, &others, &templates, &mut draft.left_out));
        for (path, bundle) in &templates {
            let own = deployments.extract_if(.., |deployment| deployment.template == *path);
            draft.add(files, bundle, own.collect());
        }
        if draft.environments.is_empty() {
            draft.environments.insert(DEFAULT.to_owned(), EnvironmentDefaults::default());
        }
        Ok(draft)
    }

    pub fn component_count(&self) -> usize {
        self.components.len()
    }

    /// What only the repository's owner can supply, a line each.
    pub fn needed(&self) -> Vec<String> {
        let mut needed = BTreeSet::new();
        for (name, component) in &self.components {
            for (environment, place) in &self.environments {
                let own = component.environments.get(environment);
                if own.is_none() && !component.environments.is_empty() {
                    continue;
                }
                let missing = component.missing(own).join(", ");
                let member = match self.environments.len() {
                    1 => name.clone(),
                    _ => format!("{environment}/{name}"),
                };
                needed.extend((!missing.is_empty()).then(|| format!("{member}: {missing}")));
                if component.uploads && place.bucket.is_none() {
                    needed.insert(format!("environment {environment}: artifact_bucket"));
                }
            }
        }
        Vec::from_iter(needed)
    }

    /// The templates that are stacks of their own, and not part of another.
    fn load(&mut self, files: &dyn Files, paths: &[String]) -> Templates {
        let (cache, mut templates) = (TemplateCache::default(), Templates::new());
        for path in paths {
            match package::load(files, path, &cache) {
                Ok(bundle) => _ = templates.insert(path.clone(), bundle),
                Err(broken) => self.leave_out(&broken.problems),
            }
        }
        let parts =
            templates.iter().flat_map(|(path, it)| it.files.iter().filter(move |it| *it != path));
        let parts: BTreeSet<_> = parts.cloned().collect();
        templates.retain(|path, _| !parts.contains(path));
        templates
    }

    fn leave_out(&mut self, problems: &[Problem]) {
        self.left_out.extend(problems.first().map(Problem::to_string));
    }

    fn add(&mut self, files: &dyn Files, bundle: &Bundle, own: Vec<Deployment>) {
        let bucket = Bucket { name: String::new(), url: String::new() };
        let package = match package::package(files, bundle, Some(&bucket)) {
            Ok(package) => package,
            Err(problems) => return self.leave_out(&problems),
        };
        self.macros.extend(package.macros.into_iter().map(|(name, ..)| name));

        let mut variants: BTreeMap<String, Component> = BTreeMap::new();
        for Deployment { variant, environment, inputs, .. } in own {
            let component = variants.entry(variant).or_default();
            match environment.map(|(name, place)| self.environment(&name, place)) {
                Some(name) => component.environments.entry(name).or_default().add(inputs),
                None => component.common.add(inputs),
            }
        }
        if variants.is_empty() {
            variants.insert(String::new(), Component::default());
        }
        let path = bundle.template.file();
        let required = bundle.template.parameters().iter().filter(|(_, it)| it.default.is_none());
        for (variant, mut component) in variants {
            component.template = path.to_owned();
            component.required = required.clone().map(|(name, _)| name.clone()).collect();
            component.uploads = !package.uploads.is_empty();
            self.components.insert(self.free_name(path, &variant), component);
        }
    }

    /// An environment has one region and one service role, so a stack that differs gets another.
    fn environment(&mut self, name: &str, place: EnvironmentDefaults) -> String {
        let mut free = name.to_owned();
        for number in 2.. {
            let known = self.environments.entry(free.clone()).or_insert_with(|| place.clone());
            let same_region = known.region.iter().chain(&place.region).all_equal();
            if same_region && known.service_role == place.service_role {
                known.region = known.region.take().or(place.region);
                known.bucket = known.bucket.take().or(place.bucket);
                break;
            }
            free = format!("{name}-{number}");
        }
        free
    }

    /// The file's name, with as many of its folders in front as make it unique.
    fn free_name(&self, path: &str, variant: &str) -> String {
        let own = if variant.is_empty() { stem(path) } else { variant };
        let parts = files::parent(path).split('/').chain([own]);
        let telling = |part: &&str| !words(part).all(|word| GENERIC.contains(&word.as_str()));
        let parts: Vec<_> = parts.filter(telling).collect();
        let name = |from: usize| {
            let is_break = |c: char| !c.is_ascii_alphanumeric();
            let name =
                parts[from..].join("-").split(is_break).filter(|it| !it.is_empty()).join("-");
            let name = name.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
            name[..name.len().min(80)].to_owned()
        };
        // The checkout's folder is no name, since it differs from one machine to the next.
        let numbered = (2..).map(|number| format!("app-{number}"));
        let numbered = std::iter::once("app".to_owned()).chain(numbered);
        let is_free =
            |it: &String| !it.is_empty() && it != ALL && !self.components.contains_key(it);
        (0..parts.len()).rev().map(name).chain(numbered).find(is_free).unwrap_or_default()
    }
}

impl Component {
    fn missing<'a>(&'a self, own: Option<&Inputs>) -> Vec<&'a str> {
        let missing = self.required.difference(&self.common.given);
        let missing = missing.filter(|name| own.is_none_or(|it| !it.given.contains(*name)));
        missing.map(String::as_str).collect()
    }
}

impl Inputs {
    fn add(&mut self, other: Self) {
        self.stack = self.stack.take().or(other.stack);
        self.files.extend(other.files);
        self.given.extend(other.given);
        self.parameters.extend(other.parameters);
        self.tags.extend(other.tags);
        self.notification_arns.extend(other.notification_arns);
    }
}

/// A file's name without its extension, nor a `.cfn` or `.template` before that.
fn stem(path: &str) -> &str {
    let name = files::file_name(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    stem.trim_end_matches(".cfn").trim_end_matches(".template")
}
