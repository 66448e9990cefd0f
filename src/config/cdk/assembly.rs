//! Reading the stacks of a cloud assembly from its manifests.
//!
//! A manifest is the pull request's data. The roles and the template's URL that it names are never
//! used. Its version rises with every added field, so any is taken.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::CdkStack;
use crate::config::component::STACK;
use crate::config::group::{ACCOUNT, REGION};
use crate::config::reader::Format;
use crate::files::{self, FileError, Files};
use crate::model::Problem;
use crate::model::bootstrap::is_bootstrap_role;
use crate::model::prose::{clip, code, short_list};

pub const MANIFEST: &str = "manifest.json";
pub const ANY_ACCOUNT: &str = "unknown-account";
pub const ANY_REGION: &str = "unknown-region";

/// Where a synth records what its validation plugins found.
const VALIDATION_REPORT: &str = "validation-report.json";

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_BYTES: usize = 512 << 20;
const MAX_STAGES: usize = 500;
const MAX_NESTING: usize = 10;
const MAX_STACKS: usize = 2000;
const MAX_ASSET_MANIFESTS: usize = 20;
/// CloudFormation's own limits.
const MAX_TAGS: usize = 50;
const MAX_TAG_BYTES: usize = 4 * (128 + 256);
const MAX_TOPICS: usize = 5;
const MAX_TEXT_BYTES: usize = 1024;
const ANNOTATIONS_SHOWN: usize = 10;
const ANNOTATION_CHARS: usize = 600;

/// A stack, with the places in the assembly's list of those that it depends on.
pub struct ListedStack {
    pub stack: CdkStack,
    pub dependencies: BTreeSet<usize>,
}

#[derive(Deserialize)]
#[serde(expecting = "a cloud assembly's manifest")]
struct Manifest {
    #[serde(default)]
    artifacts: BTreeMap<String, Artifact>,
    #[serde(default)]
    missing: Vec<MissingContext>,
}

#[derive(Deserialize)]
struct MissingContext {
    key: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Artifact {
    #[serde(rename = "type")]
    kind: ArtifactKind,
    environment: Option<String>,
    display_name: Option<String>,
    #[serde(default)]
    dependencies: BTreeSet<String>,
    #[serde(default)]
    metadata: Metadata,
    additional_metadata_file: Option<String>,
    #[serde(default)]
    properties: Properties,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
enum ArtifactKind {
    #[serde(rename = "aws:cloudformation:stack")]
    Stack,
    #[serde(rename = "cdk:asset-manifest")]
    Assets,
    #[serde(rename = "cdk:cloud-assembly")]
    Stage,
    #[serde(rename = "none", alias = "cdk:tree", alias = "cdk:feature-flag-report")]
    Inert,
    #[serde(other)]
    Unknown,
}

/// Those of every kind of artifact.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Properties {
    template_file: Option<String>,
    stack_name: Option<String>,
    tags: Option<BTreeMap<String, String>>,
    assume_role_arn: Option<String>,
    cloud_formation_execution_role_arn: Option<String>,
    termination_protection: bool,
    notification_arns: Option<BTreeSet<String>>,
    file: Option<String>,
    directory_name: Option<String>,
    display_name: Option<String>,
}

/// The entries of each construct, by its path.
type Metadata = BTreeMap<String, Vec<MetadataEntry>>;

#[derive(Deserialize)]
struct MetadataEntry {
    #[serde(rename = "type")]
    kind: String,
    /// Left as text, since its shape goes by the type, and a tree of it can be many times its size.
    data: Option<Box<RawValue>>,
}

impl MetadataEntry {
    /// Returns its data, if that has this shape.
    fn data_as<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.data.as_ref()?.get()).ok()
    }
}

#[derive(Deserialize)]
struct Tag {
    #[serde(alias = "Key")]
    key: String,
    #[serde(alias = "Value")]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ValidationReport {
    #[serde(default)]
    plugin_reports: Vec<PluginReport>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct PluginReport {
    plugin_name: String,
    conclusion: String,
}

/// Reads every stack of the assembly in a folder. Returns `None` where it has no manifest.
pub fn read(files: &dyn Files, root: &str) -> Option<Result<Vec<ListedStack>, Problem>> {
    let manifest = files::child(root, MANIFEST);
    if matches!(files.stat(&manifest), Err(FileError::Missing(_))) {
        return None;
    }
    let mut reader = AssemblyReader { files, root, stacks: Vec::new(), stages: 0, bytes: 0 };
    let read = reader.stage(root, "", 0).and_then(|()| reader.check_validation());
    Some(read.and_then(|()| match reader.stacks.is_empty() {
        true => {
            Err(Problem::error("The assembly has no stack. Add one to the app.").in_file(manifest))
        }
        false => Ok(reader.stacks),
    }))
}

struct AssemblyReader<'a> {
    files: &'a dyn Files,
    root: &'a str,
    stacks: Vec<ListedStack>,
    stages: usize,
    bytes: usize,
}

impl AssemblyReader<'_> {
    /// Reads one manifest and those below it. `path` is the construct path of its stage.
    fn stage(&mut self, folder: &str, path: &str, depth: usize) -> Result<(), Problem> {
        let file = files::child(folder, MANIFEST);
        let here = |message: String| Problem::error(message).in_file(&file);
        let Manifest { artifacts, missing } = self.json(&file)?;
        if !missing.is_empty() {
            let keys = Vec::from_iter(missing.iter().map(|it| quoted(&it.key)));
            return Err(here(format!(
                "The synth lacked context, so its templates hold dummy values: {}. Run `cdk synth` \
                 with credentials, and commit `cdk.context.json`.",
                short_list(&keys, 3, ", ", " and ")
            )));
        }
        let of_kind = |kind| artifacts.iter().filter(move |(_, it)| it.kind == kind);
        let ids = of_kind(ArtifactKind::Stack).map(|(id, _)| id);
        let places = BTreeMap::from_iter(ids.zip(self.stacks.len()..));
        if self.stacks.len() + places.len() > MAX_STACKS {
            return Err(here(format!("There are more than {MAX_STACKS} stacks. Split the app.")));
        }
        for (id, artifact) in of_kind(ArtifactKind::Stack) {
            let of_stack = |why| here(format!("The stack {} {why}.", quoted(id)));
            let mut stack = self.stack(folder, path, id, artifact).map_err(of_stack)?;
            stack.asset_manifests =
                self.asset_manifests(folder, artifact, &artifacts).map_err(of_stack)?;
            self.annotate(&mut stack, artifact, &file)?;
            check_settings(&stack).map_err(of_stack)?;
            let dependencies = artifact.dependencies.iter().filter_map(|id| places.get(id));
            self.stacks.push(ListedStack { stack, dependencies: dependencies.copied().collect() });
        }
        for (id, Artifact { properties, .. }) in of_kind(ArtifactKind::Stage) {
            self.stages += 1;
            if self.stages > MAX_STAGES || depth == MAX_NESTING {
                return Err(here(format!(
                    "There are more than {MAX_STAGES} stages, or they are nested more than \
                     {MAX_NESTING} deep. Split the app."
                )));
            }
            let inner = self.path(folder, "directoryName", properties.directory_name.as_deref());
            let inner = inner.map_err(|why| here(format!("The stage {} {why}.", quoted(id))))?;
            let name = clip(properties.display_name.as_deref().unwrap_or(path), MAX_TEXT_BYTES);
            self.stage(&inner, &name, depth + 1)?;
        }
        Ok(())
    }

    /// Reads what the manifest itself says of a stack. An error is a clause.
    fn stack(
        &self,
        folder: &str,
        stage: &str,
        id: &str,
        it: &Artifact,
    ) -> Result<CdkStack, String> {
        let Properties { stack_name, template_file, .. } = &it.properties;
        let name = stack_name.as_deref().unwrap_or(id);
        if !(STACK.accepts)(name) {
            return Err(format!("is called {}, and needs {}", quoted(name), STACK.expected));
        }
        let environment = it.environment.as_deref().unwrap_or_default();
        let (account, region) = account_and_region(environment).ok_or_else(|| {
            format!(
                "has the environment {}, which is not `aws://ACCOUNT/REGION`",
                quoted(environment)
            )
        })?;
        let path = clip(it.display_name.as_deref().unwrap_or(id), MAX_TEXT_BYTES);
        let metadata = it.additional_metadata_file.as_deref();
        let metadata = metadata.map(|it| self.path(folder, "additionalMetadataFile", Some(it)));
        let roles =
            [&it.properties.assume_role_arn, &it.properties.cloud_formation_execution_role_arn];
        let own = |role: &Option<String>| {
            let role = role.as_deref().filter(|it| !it.is_empty() && !is_bootstrap_role(it));
            role.map(|it| clip(it, MAX_TEXT_BYTES))
        };
        Ok(CdkStack {
            own_roles: roles.map(own),
            name: name.to_owned(),
            root: self.root.to_owned(),
            assembly: folder.to_owned(),
            template: self.path(folder, "templateFile", template_file.as_deref())?,
            metadata: metadata.transpose()?,
            path_in_stage: path.strip_prefix(&files::child(stage, "")).unwrap_or(&path).to_owned(),
            path,
            account,
            region,
            tags: it.properties.tags.clone().unwrap_or_default(),
            termination_protection: it.properties.termination_protection,
            notification_arns: it.properties.notification_arns.clone(),
            ..CdkStack::default()
        })
    }

    /// Finds the asset manifests among a stack's dependencies, all of which must be understood.
    fn asset_manifests(
        &self,
        folder: &str,
        stack: &Artifact,
        all: &BTreeMap<String, Artifact>,
    ) -> Result<Vec<String>, String> {
        let mut paths = BTreeSet::new();
        for id in &stack.dependencies {
            match all.get(id).map(|it| (it.kind, it.properties.file.as_deref())) {
                Some((ArtifactKind::Stack | ArtifactKind::Inert, _)) => {}
                Some((ArtifactKind::Assets, file)) => {
                    paths.insert(self.path(folder, "file", file)?);
                }
                Some((ArtifactKind::Stage | ArtifactKind::Unknown, _)) => {
                    let why = "whose type this release cannot deploy. Upgrade stackgate";
                    return Err(format!("depends on {}, {why}", quoted(id)));
                }
                None => return Err(format!("depends on {}, which is not listed", quoted(id))),
            }
            if paths.len() > MAX_ASSET_MANIFESTS {
                return Err(format!(
                    "has more than {MAX_ASSET_MANIFESTS} asset manifests. Split it"
                ));
            }
        }
        Ok(Vec::from_iter(paths))
    }

    /// Takes in a stack's metadata. A synth that fails with an error still writes a whole assembly.
    fn annotate(&mut self, stack: &mut CdkStack, it: &Artifact, file: &str) -> Result<(), Problem> {
        let more: Metadata = match &stack.metadata {
            Some(path) => self.json(path)?,
            None => Metadata::new(),
        };
        let constructs = it.metadata.iter().chain(&more);
        let entries = constructs.flat_map(|(path, all)| all.iter().map(move |it| (path, it)));
        let mut warnings = Vec::new();
        for (path, entry) in entries {
            let said = || {
                let text = entry.data_as::<String>().unwrap_or_default();
                let text = code(clip(&text, ANNOTATION_CHARS));
                format!("at {}: {text}", quoted(path.trim_start_matches('/')))
            };
            let refusal = |message: String| Err(Problem::error(message).in_file(file));
            match entry.kind.as_str() {
                "aws:cdk:error" => {
                    return refusal(format!("The synth failed {}. Fix the app.", said()));
                }
                "aws:cdk:asset" => {
                    return refusal(format!(
                        "{} has assets of the legacy synthesizer. Use the default one.",
                        code(&stack.name)
                    ));
                }
                "aws:cdk:warning" if warnings.len() < ANNOTATIONS_SHOWN => {
                    warnings.push(format!("CDK warns {}", said()));
                }
                "aws:cdk:warning" if warnings.len() == ANNOTATIONS_SHOWN => {
                    warnings.push("CDK has more warnings, which `cdk synth` prints.".to_owned());
                }
                // Older releases of CDK have a stack's tags only here.
                "aws:cdk:stack-tags" if it.properties.tags.is_none() => {
                    let tags = entry.data_as::<Vec<Tag>>().unwrap_or_default();
                    stack.tags.extend(tags.into_iter().map(|it| (it.key, it.value)));
                }
                _ => {}
            }
        }
        stack.warnings = warnings.into_iter().map(Problem::warning).collect();
        Ok(())
    }

    fn check_validation(&mut self) -> Result<(), Problem> {
        let file = files::child(self.root, VALIDATION_REPORT);
        if matches!(self.files.stat(&file), Err(FileError::Missing(_))) {
            return Ok(());
        }
        let ValidationReport { plugin_reports } = self.json(&file)?;
        let Some(failed) = plugin_reports.iter().find(|it| it.conclusion == "failure") else {
            return Ok(());
        };
        let message = format!(
            "The synth failed the validation {}. Fix what `cdk synth` reports.",
            quoted(&failed.plugin_name)
        );
        Err(Problem::error(message).in_file(file))
    }

    /// Resolves a path that a manifest in `folder` gives under `key`. An error is a clause.
    fn path(&self, folder: &str, key: &str, written: Option<&str>) -> Result<String, String> {
        let written = written.ok_or_else(|| format!("has no `{key}`"))?;
        let is_inside = |path: &String| files::is_within(path, self.root) && path != folder;
        let path = files::join(folder, written).ok().filter(is_inside);
        if path.as_ref().is_some_and(|path| path.len() > MAX_TEXT_BYTES) {
            return Err(format!(
                "has a `{key}` of more than {MAX_TEXT_BYTES} bytes. Shorten its id"
            ));
        }
        path.ok_or_else(|| {
            format!("has the `{key}` {}, which is no path inside `{}`", quoted(written), self.root)
        })
    }

    fn json<T: DeserializeOwned>(&mut self, path: &str) -> Result<T, Problem> {
        const FIX: &str = "Run `cdk synth` again.";
        let bytes = self.files.read_up_to(path, MAX_FILE_BYTES);
        let bytes = bytes.map_err(|why| Problem::error(format!("{why}. {FIX}")).in_file(path))?;
        self.bytes += bytes.len();
        if self.bytes > MAX_BYTES {
            let message =
                "The manifests and their metadata add up to more than 512 MiB. Split the app.";
            return Err(Problem::error(message).in_file(path));
        }
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(text).map_err(|error| {
            let why = code(clip(&error.to_string(), ANNOTATION_CHARS));
            let line = u32::try_from(error.line()).unwrap_or_default().max(1);
            Problem::error(format!("This is not as CDK writes it: {why}. {FIX}")).at(path, line)
        })
    }
}

/// Splits `aws://ACCOUNT/REGION`, of which either part may be left open.
fn account_and_region(environment: &str) -> Option<(Option<String>, Option<String>)> {
    let (account, region) = environment.strip_prefix("aws://")?.split_once('/')?;
    let part = |text: &str, open: &str, format: &Format| match text == open {
        true => Some(None),
        false => (format.accepts)(text).then(|| Some(text.to_owned())),
    };
    part(account, ANY_ACCOUNT, &ACCOUNT).zip(part(region, ANY_REGION, &REGION))
}

/// Each of a stack's members holds a copy of these.
fn check_settings(stack: &CdkStack) -> Result<(), String> {
    let is_long = |(key, value): (&String, &String)| key.len() + value.len() > MAX_TAG_BYTES;
    if stack.tags.len() > MAX_TAGS {
        return Err(format!("has more than {MAX_TAGS} tags. Remove some"));
    }
    if let Some((key, _)) = stack.tags.iter().find(|tag| is_long(*tag)) {
        let key = quoted(key);
        return Err(format!("has a tag {key} of more than {MAX_TAG_BYTES} bytes. Shorten it"));
    }
    let topics = Vec::from_iter(stack.notification_arns.iter().flatten());
    let is_arn = |it: &&String| it.starts_with("arn:") && it.len() <= MAX_TEXT_BYTES;
    if topics.len() > MAX_TOPICS || !topics.iter().all(is_arn) {
        return Err(format!("needs at most {MAX_TOPICS} `notificationArns`, each a literal ARN"));
    }
    Ok(())
}

fn quoted(text: &str) -> String {
    code(clip(text, 200))
}
