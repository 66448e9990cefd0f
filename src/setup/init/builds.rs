//! The builds that a draft relies on, with the script and the workflow that run them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::cdk;
use super::names::{self, stem};
use super::stack::{CdkSource, Generated, TemplateSource};
use crate::files::{self, Files};
use crate::template::Template;

pub const SCRIPT: &str = "stackgate-build.sh";
pub const WORKFLOW: &str = ".github/workflows/stackgate-build.yml";
const IMAGES_SCRIPT: &str = "stackgate-images.sh";
const SCEPTRE_FOLDER: &str = ".sceptre-build";
/// A config may have only so many builds, so more SAM applications than this share one.
const MAX_SAM_BUILDS: usize = 10;
const SHARED_SAM_FOLDER: &str = ".aws-sam/builds";

/// One entry of `builds:`.
#[derive(Default)]
pub struct DraftBuild {
    /// What its name is made from.
    key: String,
    pub sources: BTreeSet<String>,
    commands: BTreeSet<String>,
}

/// The builds of a draft, by the folder that each makes.
#[derive(Default)]
pub struct DraftBuilds {
    all: BTreeMap<String, DraftBuild>,
    /// All of SAM's output goes into one folder.
    is_sam_shared: bool,
    /// The commands that install the tools.
    installs: BTreeSet<String>,
    /// The versions of Python that functions run on. `sam build` needs the very same.
    pythons: BTreeSet<String>,
    /// The templates that are already rendered, by path.
    rendered: BTreeMap<String, String>,
    /// The templates that do not exist until the script has run.
    pub awaited: BTreeSet<String>,
}

impl DraftBuilds {
    /// Makes room for the builds of these templates, which are then added one by one.
    pub fn for_sources<'a>(sources: impl Iterator<Item = &'a TemplateSource>) -> Self {
        let paths =
            sources.filter_map(|it| if let TemplateSource::Sam(it) = it { Some(it) } else { None });
        Self { is_sam_shared: paths.unique().count() > MAX_SAM_BUILDS, ..Self::default() }
    }

    /// Adds the build that a template needs, if any, and returns the path that a component names.
    pub fn add(
        &mut self,
        files: &dyn Files,
        source: &TemplateSource,
        template: Option<&Template>,
    ) -> Option<String> {
        match source {
            TemplateSource::File(path) => Some(path.clone()),
            TemplateSource::Sam(path) => Some(self.add_sam(files, path, template)),
            TemplateSource::Generated(it) => Some(self.add_sceptre(files, it)),
            TemplateSource::Cdk(app) => Some(self.add_cdk(files, app)),
            TemplateSource::S3(_) | TemplateSource::Unknown(_) => None,
        }
    }

    fn add_cdk(&mut self, files: &dyn Files, app: &CdkSource) -> String {
        let CdkSource { folder, output, .. } = app;
        let build = self.all.entry(output.clone()).or_default();
        build.key = app.key();
        build.sources.extend([files::child(folder, "**"), IMAGES_SCRIPT.to_owned()]);
        let mut before = String::from_iter(
            app.variables.iter().map(|(name, it)| format!("{name}={} ", quoted(it))),
        );
        for (home, packages) in cdk::packages_of(files, folder) {
            self.installs.insert(within(home, packages.install));
            build.sources.extend((home != folder).then(|| files::child(home, packages.file)));
            before += packages.prefix;
        }
        if !cdk::brings_cli(files, folder) {
            self.installs.insert("npm install --global aws-cdk".to_owned());
        }
        // `--call` finds the CLI among the app's packages, or else on the PATH, and downloads nothing.
        let synth = within(folder, &format!("{before}npx --call 'cdk synth --quiet --no-lookups'"));
        let assembly = quoted(&format!("./{output}"));
        build.commands.insert(format!("{synth} && sh {IMAGES_SCRIPT} {assembly}"));
        self.awaited.extend(files.stat(output).is_err().then(|| output.clone()));
        output.clone()
    }

    fn add_sam(&mut self, files: &dyn Files, path: &str, template: Option<&Template>) -> String {
        let folder = files::parent(path);
        let own = if stem(path) == "template" { String::new() } else { format!("-{}", stem(path)) };
        let (top, output, key) = if self.is_sam_shared {
            let up = "../".repeat(path.matches('/').count());
            let output = format!("{up}{SHARED_SAM_FOLDER}/{path}");
            (SHARED_SAM_FOLDER.to_owned(), output, "serverless#".to_owned())
        } else {
            let output = format!(".aws-sam/build{own}");
            (files::child(folder, &output), output, names::key_of(path))
        };
        let build = self.all.entry(top).or_default();
        build.key = key;
        build.sources.insert(files::child(folder, "**"));
        let mut outside = Vec::new();
        template.inspect(|it| {
            it.root()
                .walk(&mut |node| outside.extend(node.text().filter(|it| it.starts_with("../"))))
        });
        for other in outside.into_iter().filter_map(|it| files::join(folder, it).ok()) {
            match files.stat(&other) {
                Ok(files::Stat::Folder) => _ = build.sources.insert(files::child(&other, "**")),
                Ok(files::Stat::File { .. }) => _ = build.sources.insert(other),
                Err(_) => {}
            }
        }
        let (name, to) = (quoted(files::file_name(path)), quoted(&output));
        let has_loops = template.is_some_and(Template::has_extensions);
        let loops = if has_loops { " --language-extensions" } else { "" };
        let command = format!("sam build --template-file {name} --build-dir {to}{loops}");
        build.commands.insert(within(folder, &command));
        self.pythons.extend(template.into_iter().flat_map(pythons));
        self.installs.insert("pipx install aws-sam-cli".to_owned());
        let built = files::join(folder, &format!("{output}/template.yaml")).unwrap_or_default();
        self.awaited.extend(files.stat(&built).is_err().then(|| built.clone()));
        built
    }

    fn add_sceptre(&mut self, files: &dyn Files, it: &Generated) -> String {
        let folder = files::child(&it.project, SCEPTRE_FOLDER);
        let path = files::child(&folder, &it.file);
        let build = self.all.entry(folder).or_default();
        build.key = files::child(&it.project, "sceptre#");
        let own = ["config/", "templates/"].map(|inner| files::child(&it.project, inner));
        build.sources.extend(own.iter().map(|folder| format!("{folder}**")));
        let is_outside = |path: &&String| !own.iter().any(|folder| path.starts_with(folder));
        build.sources.extend(it.sources.iter().filter(is_outside).cloned());
        let project = if it.project.is_empty() { "." } else { &it.project };
        let options = it.options.iter().map(String::as_str);
        let strict = (!it.allows_placeholders).then_some("--no-placeholders");
        let command = ["dump", "template"].into_iter().chain(strict).chain([&*it.config]);
        let arguments = [project, &path].into_iter().chain(options).chain(command);
        build.commands.insert(format!("render {}", arguments.map(quoted).join(" ")));
        self.installs.insert(install_sceptre(files, &it.project));
        match &it.text {
            Some(text) => _ = self.rendered.insert(path.clone(), text.clone()),
            None => self.awaited.extend(files.stat(&path).is_err().then(|| path.clone())),
        }
        path
    }

    /// Each build's name, folder and entry.
    pub fn named(&self) -> Vec<(String, &str, &DraftBuild)> {
        let names = names::components(self.all.values().map(|it| &*it.key));
        self.all.iter().map(|(path, it)| (names[&it.key].clone(), &**path, it)).collect()
    }

    /// The files to write, by path: the script, the workflow, and the templates that are rendered.
    pub fn files(&self) -> Vec<(String, String)> {
        if self.all.is_empty() {
            return Vec::new();
        }
        let mut all =
            vec![(SCRIPT.to_owned(), self.script()), (WORKFLOW.to_owned(), self.workflow())];
        let rendering = self.all.keys().filter(|it| it.ends_with(SCEPTRE_FOLDER));
        all.extend(rendering.map(|it| (format!("{it}/.gitignore"), "*\n".to_owned())));
        if self.all.values().any(|it| it.sources.contains(IMAGES_SCRIPT)) {
            let script = include_str!("../../../templates/stackgate-images.sh");
            all.push((IMAGES_SCRIPT.to_owned(), script.to_owned()));
        }
        all.extend(self.rendered.clone());
        all
    }

    fn script(&self) -> String {
        let mut text = SCRIPT_START.to_owned();
        if self.all.keys().any(|it| it.ends_with(SCEPTRE_FOLDER)) {
            text += RENDER;
        }
        for (path, build) in &self.all {
            let folder = quoted(&format!("./{path}"));
            text += &format!("\n{} || failed=1\n", build.commands.iter().join(" || failed=1\n"));
            text += &format!("mkdir -p {folder} && echo '*' >{folder}/.gitignore\n");
        }
        text + "\nexit $failed\n"
    }

    fn workflow(&self) -> String {
        let mut text = WORKFLOW_START.to_owned();
        for version in &self.pythons {
            text += &format!(
                "      - uses: actions/setup-python@v6\n        with:\n          \
                 python-version: \"{version}\"\n"
            );
        }
        for command in self.installs.iter().chain([&format!("sh {SCRIPT}")]) {
            text += &format!("      - run: {}\n", serde_json::Value::from(&**command));
        }
        for (name, path, _) in self.named() {
            let path = serde_json::Value::from(path);
            text += &format!(
                "      - uses: actions/upload-artifact@v7\n        with:\n          name: {name}\n          \
                 path: {path}\n          include-hidden-files: true\n          \
                 if-no-files-found: error\n          overwrite: true\n"
            );
        }
        text
    }
}

const SCRIPT_START: &str = r#"#!/bin/sh
# Makes the folders that `builds:` in stackgate.yml lists. It needs no AWS credentials.
set -eu
cd "$(dirname "$0")"
failed=0
"#;

const RENDER: &str = r#"
# Sceptre prints a template as one YAML string, which the Python that it runs on can unquote.
python=$(sed -n '1s/^#!//p' "$(command -v sceptre || echo /dev/null)")
case $python in *python*) ;; *) python=python3 ;; esac
unquote='import sys, yaml
text = sys.stdin.buffer.read()
sys.stdout.buffer.write(yaml.safe_load(text).encode() if text.startswith(b"--- ") else text)'

# render PROJECT OUTPUT ARGUMENT... writes the template of one of Sceptre's stacks.
render() {
  project=$1 output=$2
  shift 2
  mkdir -p "$(dirname "$output")"
  text=$(cd "$project" && sceptre --no-colour --ignore-dependencies "$@") &&
    printf '%s\n' "$text" | $python -c "$unquote" >"$output" && return
  printf '%s could not be made: %s\n' "$output" "$text" >&2
  rm -f "$output"
  return 1
}
"#;

const WORKFLOW_START: &str = "\
# Uploads the folders that `builds:` in stackgate.yml lists. Give it no credentials: it runs the code
# of pull requests that nobody has approved yet.
name: stackgate build

on:
  push:
    branches: [\"**\"]
  pull_request: # for forks, whose pushes run elsewhere

permissions:
  contents: read

jobs:
  build:
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name != github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          persist-credentials: false
";

/// The versions of Python that a template's functions and layers are built for.
fn pythons(template: &Template) -> Vec<String> {
    let mut runtimes = Vec::new();
    template.root().walk(&mut |node| {
        runtimes.extend(["Runtime", "BuildMethod"].iter().filter_map(|key| node.get(key)?.text()));
    });
    let minors = runtimes.into_iter().filter_map(|it| it.strip_prefix("python3.")?.parse().ok());
    minors.map(|minor: u8| format!("3.{minor}")).collect()
}

/// The command that installs Sceptre with the project's own plugins, where it lists them.
fn install_sceptre(files: &dyn Files, project: &str) -> String {
    let listing = |name: &str| {
        let mut paths = [files::child(project, name), name.to_owned()].into_iter();
        paths.find(|it| {
            files
                .read_up_to(it, 1 << 20)
                .is_ok_and(|it| String::from_utf8_lossy(&it).contains("sceptre"))
        })
    };
    match (listing("requirements.txt"), listing("Pipfile")) {
        (Some(path), _) => format!("pip install --requirement {}", quoted(&path)),
        (None, Some(path)) => {
            format!(
                "pip install pipenv && {}",
                within(files::parent(&path), "pipenv install --system --dev")
            )
        }
        (None, None) => "pip install sceptre".to_owned(),
    }
}

fn within(folder: &str, command: &str) -> String {
    match folder {
        "" => command.to_owned(),
        _ => format!("(cd {} && {command})", quoted(&format!("./{folder}"))),
    }
}

/// One word for a shell.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
