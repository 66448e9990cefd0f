//! CDK's asset manifests, `STACK.assets.json`. They are the pull request's data.

use std::collections::BTreeMap;

use super::AssetKind;
use crate::files::{self, FileError, Files};
use crate::model::prose::{clip, code};
use crate::model::{Problem, first_errors};
use crate::package::pack::KEY_PREFIX;
use crate::template::{Document, Field, MAX_BYTES, Node};

/// For one stack, with its nested stacks.
const MAX_ASSETS: usize = 2000;
const MAX_PROBLEMS: usize = 20;
const MAX_NAME_CHARS: usize = 120;
/// The limits of S3 and of ECR.
const MAX_KEY_BYTES: usize = 1024;
const MAX_TAG_BYTES: usize = 300;

/// Where a stack's assets are, in the repository.
#[derive(Debug, Clone)]
pub struct Assembly {
    /// The outermost assembly's folder, which no source may leave.
    pub root: String,
    /// The folder that the build's artifact becomes, if that is not `root`.
    pub build: Option<String>,
}

/// One destination of one asset.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub kind: AssetKind,
    /// The file or folder, or an image's archive, from the repository's root.
    pub path: String,
    /// As written, so perhaps with `${AWS::AccountId}` and `${AWS::Region}`.
    pub store: String,
    pub key: String,
    pub region: Option<String>,
    pub role: Option<String>,
    pub manifest: String,
    pub line: u32,
}

/// The entries of a stack's manifests.
#[derive(Debug)]
pub struct Manifests {
    pub assembly: Assembly,
    pub entries: Vec<Entry>,
}

impl Manifests {
    pub fn read(
        files: &dyn Files,
        assembly: &Assembly,
        paths: &[String],
    ) -> Result<Self, Vec<Problem>> {
        let (mut entries, mut problems) = (Vec::new(), Vec::new());
        for path in paths {
            let reader = Reader { files, assembly, path };
            for entry in reader.entries().unwrap_or_else(|problem| vec![Err(problem)]) {
                entry.map_or_else(|problem| problems.push(problem), |it| entries.push(it));
            }
            if entries.len() > MAX_ASSETS {
                let message = format!("The stack has more than {MAX_ASSETS} assets. Split it.");
                return Err(vec![Problem::error(message).in_file(path)]);
            }
        }
        problems.extend(clashes(&entries));
        match problems.is_empty() {
            true => Ok(Self { assembly: assembly.clone(), entries }),
            false => Err(first_errors(problems, MAX_PROBLEMS)),
        }
    }
}

impl Entry {
    /// Tells it from the entries that go elsewhere in one bootstrap.
    pub fn slot(&self) -> (bool, &str) {
        (self.kind == AssetKind::Image, &self.key)
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::error(message).at(&self.manifest, self.line)
    }
}

fn clashes(entries: &[Entry]) -> Vec<Problem> {
    let mut first = BTreeMap::new();
    let clash = entries.iter().filter_map(|entry| {
        let other = *first.entry(entry.slot()).or_insert(entry);
        (other.path != entry.path || other.kind != entry.kind).then(|| {
            entry.problem(format!(
                "`{}` and `{}` are both to be published as `{}`. Give each its own `assetHash`.",
                other.path, entry.path, entry.key
            ))
        })
    });
    clash.collect()
}

impl Assembly {
    /// Refuses a path that a symlink leads out of the assembly.
    pub(in crate::package) fn confine(
        &self,
        files: &dyn Files,
        path: &str,
    ) -> Result<(), FileError> {
        let real = files.real_path(path)?;
        for folder in self.folders() {
            if is_in(&real, &files.real_path(folder)?) {
                return Ok(());
            }
        }
        Err(FileError::unreadable(path, "it is a symlink that leads outside the assembly"))
    }

    fn folders(&self) -> impl Iterator<Item = &String> {
        [&self.root].into_iter().chain(&self.build)
    }
}

fn is_in(path: &str, folder: &str) -> bool {
    folder.is_empty() || files::is_within(path, folder)
}

/// Reads one manifest.
struct Reader<'a> {
    files: &'a dyn Files,
    assembly: &'a Assembly,
    path: &'a str,
}

impl Reader<'_> {
    fn entries(&self) -> Result<Vec<Result<Entry, Problem>>, Problem> {
        let unreadable =
            |error| Problem::error(format!("The asset manifest {error}.")).in_file(self.path);
        let bytes = self.files.read_up_to(self.path, MAX_BYTES as u64).map_err(unreadable)?;
        let Document { root, .. } = Document::parse(self.path, &bytes)?;
        if !root.is_map() {
            return Err(self.malformed(root.line, "This is no asset manifest"));
        }
        let mut entries = Vec::new();
        for (section, is_image) in [("files", false), ("dockerImages", true)] {
            for asset in self.map(&root, section)? {
                match self.asset(asset, is_image) {
                    Ok(all) => entries.extend(all.into_iter().map(Ok)),
                    Err(problem) => entries.push(Err(problem)),
                }
                // The stack fails either way: for one of the errors, or else for their number.
                if entries.len() > MAX_ASSETS {
                    return Ok(entries);
                }
            }
        }
        Ok(entries)
    }

    fn asset(&self, asset: &Field, is_image: bool) -> Result<Vec<Entry>, Problem> {
        let Field { key: id, value, .. } = asset;
        let name = value.get("displayName").and_then(Node::text).unwrap_or(id);
        let name = clip(name, MAX_NAME_CHARS);
        let source = value.get("source").filter(|it| it.is_map());
        let source =
            source.ok_or_else(|| self.malformed(value.line, "The asset has no `source`"))?;
        if let Some(command) = source.get("executable").filter(|it| !it.is_null()) {
            let message = format!(
                "The asset {} is made by a command, and stackgate runs none. Have the build make \
                 it, and give CDK the result: a file, a folder, or a folder with a Dockerfile.",
                code(&name)
            );
            return Err(Problem::error(message).at(self.path, command.line));
        }
        let (kind, path) = if is_image {
            self.source(source, "directory")?;
            (AssetKind::Image, self.archive(id, value.line)?)
        } else {
            let kind = match self.optional(source, "packaging")?.unwrap_or("file") {
                "file" => AssetKind::File,
                "zip" => AssetKind::Zip,
                _ => return Err(self.malformed(source.line, "`packaging` is not `file` or `zip`")),
            };
            (kind, self.source(source, "path")?)
        };
        let destinations = self.map(value, "destinations")?.iter().take(MAX_ASSETS + 1);
        let entry = |Field { value: to, .. }: &Field| {
            let (store, key) = match is_image {
                true => (self.text(to, "repositoryName")?, self.text(to, "imageTag")?),
                false => (self.text(to, "bucketName")?, self.text(to, "objectKey")?),
            };
            check_key(key, is_image).map_err(|why| {
                let key = code(clip(key, MAX_NAME_CHARS));
                Problem::error(format!("The asset's key {key} {why}.")).at(self.path, to.line)
            })?;
            Ok(Entry {
                name: name.clone(),
                kind,
                path: path.clone(),
                store: clip(store, MAX_TAG_BYTES),
                key: key.to_owned(),
                region: self.optional(to, "region")?.map(|it| clip(it, MAX_NAME_CHARS)),
                role: self.optional(to, "assumeRoleArn")?.map(|it| clip(it, MAX_NAME_CHARS)),
                manifest: self.path.to_owned(),
                line: to.line,
            })
        };
        destinations.map(entry).collect()
    }

    /// Resolves a path, which in a stage starts with `../`.
    fn source(&self, source: &Node, key: &str) -> Result<String, Problem> {
        let written = self.text(source, key)?;
        let path = files::join(files::parent(self.path), written).ok();
        let path = path.filter(|it| it.len() <= 4 * MAX_KEY_BYTES);
        path.filter(|it| is_in(it, &self.assembly.root)).ok_or_else(|| {
            let message = format!(
                "The asset's source {} is outside the assembly. Run `cdk synth` without \
                 `--no-staging`, so that it copies each asset in.",
                code(clip(written, MAX_NAME_CHARS))
            );
            Problem::error(message).at(self.path, source.get(key).map_or(source.line, |it| it.line))
        })
    }

    /// Finds where an image's archive is, or else where it should be.
    fn archive(&self, id: &str, line: u32) -> Result<String, Problem> {
        if check_key(id, true).is_err() {
            return Err(self.malformed(line, "The image's id is no hash"));
        }
        let at = |folder: &String| files::child(folder, &format!("images/{id}.tar"));
        let found = self.assembly.folders().map(at).find(|path| self.files.stat(path).is_ok());
        Ok(found.unwrap_or_else(|| at(&self.assembly.root)))
    }

    fn map<'n>(&self, node: &'n Node, key: &str) -> Result<&'n [Field], Problem> {
        match node.get(key) {
            Some(it) if !it.is_map() && !it.is_null() => {
                Err(self.malformed(it.line, &format!("`{key}` is not a map")))
            }
            _ => Ok(node.section(key)),
        }
    }

    fn text<'n>(&self, node: &'n Node, key: &str) -> Result<&'n str, Problem> {
        let lacking = || self.malformed(node.line, &format!("`{key}` is missing"));
        self.optional(node, key)?.ok_or_else(lacking)
    }

    fn optional<'n>(&self, node: &'n Node, key: &str) -> Result<Option<&'n str>, Problem> {
        let text = |it: &'n Node| {
            it.text().ok_or_else(|| self.malformed(it.line, &format!("`{key}` is not text")))
        };
        node.get(key).filter(|it| !it.is_null()).map(text).transpose()
    }

    fn malformed(&self, line: u32, what: &str) -> Problem {
        Problem::error(format!("{what}. Run `cdk synth` again.")).at(self.path, line)
    }
}

/// Admits only keys that mean the same in a URL as in S3's API, and tags that ECR takes.
fn check_key(key: &str, is_tag: bool) -> Result<(), &'static str> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let is_step = |step: &str| !matches!(step, "" | "." | "..") && step.bytes().all(fits);
    if is_tag && key.len() > MAX_TAG_BYTES {
        Err("is too long: ECR takes 300 bytes. Shorten the synthesizer's prefix")
    } else if key.len() > MAX_KEY_BYTES {
        Err("is too long: S3 takes 1024 bytes. Shorten the synthesizer's prefix")
    } else if !key.split('/').all(is_step) || (is_tag && key.contains('/')) {
        Err("may have only letters, digits, `.`, `_`, `-` and, between an object's folders, `/`. \
             Change the synthesizer's prefix, or the file's extension")
    } else if key.starts_with(KEY_PREFIX) {
        Err("is among stackgate's own. Change the synthesizer's `bucketPrefix`")
    } else {
        Ok(())
    }
}
