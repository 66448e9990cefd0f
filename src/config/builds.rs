//! The `builds:` block: folders that a workflow makes, and that are planned as if they were committed.

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::reader::{ANY, Format, Reader, given};
use crate::files::{self, Changes};
use crate::template::{Field, Node};

const KEYS: [&str; 4] = ["workflow", "artifact", "path", "sources"];
/// Each costs requests to GitHub in every plan.
const MAX_BUILDS: usize = 20;
/// Of all the patterns of one build, which are compiled together.
const MAX_SOURCES_BYTES: usize = 64 << 10;
const WORKFLOWS: &str = ".github/workflows";

/// A workflow's artifact, which becomes a folder among a commit's files.
#[derive(Debug, Clone)]
pub struct Build {
    pub name: String,
    /// The workflow's file, from the repository's root.
    pub workflow: String,
    pub artifact: String,
    /// The folder that it becomes, which is never the root.
    pub path: String,
    /// The patterns of the tracked files that it is made from, with the workflow among them.
    sources: Vec<String>,
    matcher: GlobSet,
}

/// Builds are equal where they are written alike.
impl PartialEq for Build {
    fn eq(&self, other: &Self) -> bool {
        let written = |it: &Self| {
            let Self { name, workflow, artifact, path, sources, matcher: _ } = it.clone();
            (name, workflow, artifact, path, sources)
        };
        written(self) == written(other)
    }
}

impl Build {
    /// Whether a file or a folder is part of what is built.
    pub fn holds(&self, path: &str) -> bool {
        files::is_within(path, &self.path)
    }

    /// Whether a file, or all of a folder, is among its sources.
    pub fn is_made_from(&self, path: &str) -> bool {
        self.matcher.is_match(path) || self.matcher.is_match(files::child(path, "any/file"))
    }

    /// Makes what is built count as changed wherever one of its sources is.
    pub fn carry(&self, changes: Changes) -> Changes {
        changes.with_build(&self.path, |path| self.matcher.is_match(path))
    }

    /// Lists the files and folders that the sources are in: each pattern up to its first wildcard.
    pub fn source_roots(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|pattern| match pattern.find(['*', '?', '[', '{']) {
            Some(wildcard) => files::parent(&pattern[..wildcard]),
            None => pattern,
        })
    }
}

pub(super) fn read_all(reader: &mut Reader, root: &Node) -> Vec<Build> {
    let mut builds: Vec<Build> = Vec::new();
    let fields = given(root, "builds").map_or(&[][..], |field| reader.map(field));
    if let Some(extra) = fields.get(MAX_BUILDS) {
        let fix = "Have one artifact hold several folders.";
        reader.error(extra.line, format!("There are more than {MAX_BUILDS} builds. {fix}"));
    }
    for field in fields.iter().take(MAX_BUILDS) {
        let Some(build) = read(reader, field) else { continue };
        match builds.iter().find(|other| other.holds(&build.path) || build.holds(&other.path)) {
            Some(Build { name, .. }) => reader.error(
                field.line,
                format!(
                    "The `path` of `{}` overlaps that of `{name}`. Give each a folder of its own.",
                    build.name
                ),
            ),
            None => builds.push(build),
        }
    }
    builds
}

fn read(reader: &mut Reader, field: &Field) -> Option<Build> {
    super::reader::check_name(reader, field);
    let fields = reader.map(field);
    reader.only(fields, &KEYS);
    let [workflow, artifact, path, sources] = KEYS.map(|key| {
        let missing = || format!("The build `{}` needs `{key}`.", field.key);
        given(&field.value, key).or_else(|| reader.fail(field.line, missing()))
    });
    let workflow = workflow.and_then(|it| workflow_file(&reader.text(it, &WORKFLOW)?));
    let artifact = artifact.and_then(|it| reader.text(it, &ANY));
    let path = path.and_then(|it| folder(&reader.text(it, &FOLDER)?));
    let mut sources: Vec<String> = reader.texts(sources?, &PATTERN);
    sources = sources.iter().filter_map(|pattern| files::join("", pattern).ok()).collect();
    let fits = sources.iter().map(|it| it.len().max(1)).sum::<usize>() <= MAX_SOURCES_BYTES;
    sources.extend(workflow.as_deref().map(globset::escape));
    let matcher = fits.then(|| matcher(&sources)).flatten().or_else(|| {
        reader.fail(field.line, "`sources` is too long. Name folders in place of their files.")
    })?;
    let name = field.key.clone();
    Some(Build { name, workflow: workflow?, artifact: artifact?, path: path?, sources, matcher })
}

const WORKFLOW: Format = Format {
    expected: "a file in `.github/workflows/`, such as `.github/workflows/build.yml`",
    accepts: |text| workflow_file(text).is_some(),
};

const FOLDER: Format = Format {
    expected: "a folder inside the repository, such as `infra/build`",
    accepts: |text| folder(text).is_some(),
};

const PATTERN: Format = Format {
    expected: "files, folders or patterns from the repository's root, such as `src/**`",
    accepts: |text| {
        let pattern = files::join("", text).ok().filter(|_| !text.starts_with('!'));
        pattern.is_some_and(|pattern| Glob::new(&pattern).is_ok())
    },
};

/// GitHub has workflows in one folder only, so the file's name is enough.
fn workflow_file(written: &str) -> Option<String> {
    let path = files::join("", written).ok()?;
    let name = files::file_name(&path);
    let is_placed = ["", WORKFLOWS].contains(&files::parent(&path));
    let is_yaml = name.ends_with(".yml") || name.ends_with(".yaml");
    (is_placed && is_yaml).then(|| files::child(WORKFLOWS, name))
}

fn folder(written: &str) -> Option<String> {
    files::join("", written).ok().filter(|path| !path.is_empty())
}

/// A pattern that matches a folder matches all that is in it.
fn matcher(patterns: &[String]) -> Option<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.iter().flat_map(|it| [it.clone(), files::child(it, "**")]) {
        set.add(GlobBuilder::new(&pattern).literal_separator(true).build().ok()?);
    }
    set.build().ok()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::config::Config;
    use crate::source::in_memory;

    fn load(builds: &str) -> Result<Vec<Build>, String> {
        let text = format!("version: 2\ncomponents: {{}}\nbuilds:\n{builds}");
        let loaded = Config::load(&*in_memory(&[("stackgate.yml", text.as_str())]));
        loaded.map(|it| it.unwrap().builds).map_err(|problems| problems[0].to_string())
    }

    #[test]
    fn what_is_built_changes_with_its_sources_and_its_workflow() {
        let written =
            "  app: {workflow: build.yml, artifact: out, path: ./out/, sources: [src, 'lib/*.py']}";
        let build = load(written).unwrap().remove(0);
        for (changed, counts) in [
            ("src/deep/a.ts", true),
            ("lib/a.py", true),
            (".github/workflows/build.yml", true),
            ("lib/deep/a.py", false),
            ("src.md", false),
        ] {
            let changes = build.carry(Changes::new([changed.to_owned()].into(), BTreeMap::new()));
            assert_eq!(changes.touches("out/app.yaml"), counts, "{changed}");
            assert!(!changes.touches("outer/app.yaml"), "{changed}");
        }
        let roots = Vec::from_iter(build.source_roots());
        assert_eq!(roots, ["src", "lib", ".github/workflows/build.yml"]);
    }

    #[test]
    fn a_wrong_build_is_named_with_its_line() {
        let good = "  a: {workflow: b.yml, artifact: out, path: out, sources: [src]}\n";
        for (from, to, expected) in [
            ("path: out", "path: .", "stackgate.yml:4: `path` takes a folder inside"),
            ("path: out", "path: ../out", "`path` takes a folder inside"),
            ("b.yml", "ci/b.yml", "`workflow` takes a file in `.github/workflows/`"),
            (", sources: [src]", "", "The build `a` needs `sources`."),
            ("[src]", "['src/[']", "`sources` takes files, folders or patterns"),
            ("[src]", "['!docs']", "`sources` takes files, folders or patterns"),
            ("artifact", "artifacts", "needs `artifact`"),
            (
                "}\n",
                "}\n  b: {workflow: b.yml, artifact: x, path: out/b, sources: src}",
                ":5: The `path` of `b` overlaps",
            ),
        ] {
            let error = load(&good.replace(from, to)).unwrap_err();
            assert!(error.contains(expected), "{to}: {error}");
        }
    }
}
