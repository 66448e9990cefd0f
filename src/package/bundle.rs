//! Loading a template with its local children, and listing every file that they point to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

use super::sites::{LocalPath, Survey};
use crate::catalog::artifacts::Content;
use crate::files::{self, FileError, Files};
use crate::model::{Address, Digest, Problem};
use crate::template::{Document, Field, MAX_BYTES, Node, Template, decode};

/// Of source text. The trees take about ten times as much.
const MAX_CACHED_BYTES: usize = 16 << 20;
const MAX_CHILDREN: usize = 500;
const MAX_NESTING: usize = 10;
const MAX_PROBLEMS: usize = 20;
const EXTENSIONS: [&str; 5] = ["yaml", "yml", "json", "template", "cfn"];

/// A template and what it points to in the repository. Made for every member on every plan, so it
/// reads templates only, and builds no zip.
#[derive(Debug, Clone)]
pub struct Bundle {
    pub template: Arc<Template>,
    /// Local nested templates at any depth, by address.
    pub children: BTreeMap<Address, Arc<Template>>,
    /// Every file and folder that it is made from, the template included.
    pub files: BTreeSet<String>,
    /// Each template, by path.
    pub(super) sources: BTreeMap<String, Arc<ParsedTemplate>>,
}

/// Why a template cannot be loaded, with the files that were looked at, so that it is still selected.
#[derive(Debug, Clone)]
pub struct Broken {
    pub problems: Vec<Problem>,
    pub files: BTreeSet<String>,
}

/// A template file, parsed and ready to be packaged.
#[derive(Debug)]
pub(super) struct ParsedTemplate {
    pub template: Arc<Template>,
    /// The file's own text, less a byte order mark.
    pub text: String,
    pub survey: Survey,
}

impl ParsedTemplate {
    fn parse(path: &str, bytes: &[u8]) -> Result<Self, Problem> {
        let template = Template::parse(path, bytes)?;
        let text = decode(path, bytes)?.into_owned();
        Ok(Self { survey: Survey::of(template.root()), template: Arc::new(template), text })
    }

    /// Returns the path, from the repository's root, that a local path points to.
    pub fn target(&self, site: &LocalPath) -> Result<String, FileError> {
        files::join(files::parent(self.template.file()), &site.written)
    }
}

/// Parsed templates by path and content, bounded in size, shared by all jobs.
#[derive(Debug, Default)]
pub struct TemplateCache(Mutex<Cached>);

#[derive(Debug, Default)]
struct Cached {
    sources: IndexMap<(String, String), Arc<ParsedTemplate>>,
    bytes: usize,
}

impl TemplateCache {
    /// `unreadable` words a failure to read the file.
    fn source(
        &self,
        files: &dyn Files,
        path: &str,
        unreadable: impl Fn(FileError) -> Problem,
    ) -> Result<Arc<ParsedTemplate>, Problem> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let read = || files.read_up_to(path, MAX_BYTES as u64).map_err(&unreadable);
        let (id, bytes) = match files.content_id(path) {
            Some(id) => (id, None),
            None => read().map(|bytes| (Digest::of_bytes(&bytes).hex(), Some(bytes)))?,
        };
        let key = (path.to_owned(), id);
        if let Some(source) = lock().sources.get(&key) {
            return Ok(source.clone());
        }
        let source = Arc::new(ParsedTemplate::parse(path, &bytes.map_or_else(read, Ok)?)?);
        lock().insert(key, source.clone());
        Ok(source)
    }
}

impl Cached {
    fn insert(&mut self, key: (String, String), source: Arc<ParsedTemplate>) {
        self.bytes += source.text.len();
        self.bytes -= self.sources.insert(key, source).map_or(0, |same| same.text.len());
        // Plans read templates in one order, so dropping the oldest would drop each one just before
        // its next use in a repository that is larger than the cache.
        while self.bytes > MAX_CACHED_BYTES {
            let any = rand::random_range(0..self.sources.len());
            self.bytes -= self.sources.swap_remove_index(any).map_or(0, |(_, it)| it.text.len());
        }
    }
}

/// Loads a template of the repository with its local children.
pub fn load(files: &dyn Files, path: &str, cache: &TemplateCache) -> Result<Bundle, Broken> {
    let unreadable = |error| Problem::error(format!("The template {error}.")).in_file(path);
    let root = (cache.source(files, path, unreadable))
        .map_err(|problem| Broken { problems: vec![problem], files: [path.to_owned()].into() })?;
    Loader::run(&root, Source::Repository(files, cache))
}

/// Loads a template that is in no repository, from its bytes. `read` gives those of its children,
/// wherever they are. One that it cannot give is left out, since the template may come from a pipe.
pub fn load_loose(
    path: &str,
    bytes: &[u8],
    read: &dyn Fn(&str) -> Option<Vec<u8>>,
) -> Result<Bundle, Vec<Problem>> {
    let root = Arc::new(ParsedTemplate::parse(path, bytes).map_err(|problem| vec![problem])?);
    Loader::run(&root, Source::Loose(read)).map_err(|broken| broken.problems)
}

/// Where nested templates are read.
#[derive(Clone, Copy)]
enum Source<'a> {
    Repository(&'a dyn Files, &'a TemplateCache),
    Loose(&'a dyn Fn(&str) -> Option<Vec<u8>>),
}

struct Loader<'a> {
    source: Source<'a>,
    bundle: Bundle,
    /// The templates that the current one is nested in, itself included.
    above: Vec<String>,
    problems: Vec<Problem>,
}

impl<'a> Loader<'a> {
    fn run(root: &Arc<ParsedTemplate>, source: Source<'a>) -> Result<Bundle, Broken> {
        let (template, (children, sources)) = (root.template.clone(), Default::default());
        let bundle =
            Bundle { files: [template.file().to_owned()].into(), template, children, sources };
        let mut loader = Self { source, bundle, above: Vec::new(), problems: Vec::new() };
        loader.visit(root, &Address::default());
        let Self { bundle, mut problems, .. } = loader;
        problems.sort();
        problems.dedup();
        if problems.is_empty() { Ok(bundle) } else { Err(Broken { problems, files: bundle.files }) }
    }

    fn visit(&mut self, source: &Arc<ParsedTemplate>, address: &Address) {
        let file = source.template.file();
        self.bundle.sources.insert(file.to_owned(), source.clone());
        self.above.push(file.to_owned());
        for site in &source.survey.sites {
            if self.problems.len() >= MAX_PROBLEMS {
                break;
            }
            let followed = self.follow(source, site, address);
            self.problems.extend(followed.err());
        }
        self.above.pop();
    }

    fn follow(
        &mut self,
        source: &ParsedTemplate,
        site: &LocalPath,
        address: &Address,
    ) -> Result<(), Problem> {
        let problem = |message| Problem::error(message).at(source.template.file(), site.line);
        let path = match (source.target(site), self.source) {
            (Ok(path), _) => path,
            (Err(error), Source::Repository(..)) => return Err(problem(format!("{error}."))),
            (Err(_), Source::Loose(_)) => {
                let beside = Path::new(source.template.file()).with_file_name(&site.written);
                beside.to_string_lossy().into_owned()
            }
        };
        self.bundle.files.insert(path.clone());
        if site.content != Content::Template {
            return Ok(());
        }
        let address = address.child(&site.resource);
        let refusal = if self.above.contains(&path) {
            format!("`{path}` is nested in itself: {} → {path}.", self.above.join(" → "))
        } else if self.above.len() > MAX_NESTING {
            format!("Stacks are nested more than {MAX_NESTING} deep.")
        } else if self.bundle.children.len() >= MAX_CHILDREN {
            format!("There are more than {MAX_CHILDREN} nested stacks. Split the component.")
        } else if self.bundle.children.contains_key(&address) {
            format!("Two nested stacks are called `{address}`. Rename one.")
        } else {
            let unreadable = |error| problem(format!("The nested template {error}."));
            let child = match self.source {
                Source::Repository(files, cache) => cache.source(files, &path, unreadable)?,
                Source::Loose(read) => match read(&path) {
                    Some(bytes) => Arc::new(ParsedTemplate::parse(&path, &bytes)?),
                    None => return Ok(()),
                },
            };
            self.bundle.children.insert(address.clone(), child.template.clone());
            self.visit(&child, &address);
            return Ok(());
        };
        Err(problem(refusal))
    }
}

/// Whether a file is a CloudFormation template, by its name and content.
pub fn is_template(files: &dyn Files, path: &str) -> bool {
    let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
    if !EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)) {
        return false;
    }
    let Ok(bytes) = files.read_up_to(path, MAX_BYTES as u64) else { return false };
    let Ok(text) = decode(path, &bytes) else { return false };
    let is_resource = |Field { key, value, .. }: &Field| {
        key.starts_with("Fn::")
            || value.get("Type").and_then(Node::text).is_some_and(|it| it.contains("::"))
    };
    text.contains("Resources")
        && match Document::parse(path, &bytes) {
            Ok(Document { root, .. }) => root.section("Resources").iter().any(is_resource),
            Err(_) => text.contains("AWSTemplateFormatVersion"),
        }
}
