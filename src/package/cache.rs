//! Parsed templates, which all jobs share.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use indexmap::IndexMap;

use super::sites::Survey;
use crate::files::{self, FileError, Files};
use crate::model::{Digest, Problem, S3Object};
use crate::template::{MAX_BYTES, Template};

/// Of memory, with the trees and so with aliases expanded. Real templates take about seven times
/// their files' size.
const MAX_CACHED_BYTES: usize = 96 << 20;
/// What even an empty template takes, with its key.
const ENTRY_BYTES: usize = 1024;

/// A template file, parsed and ready to be packaged.
#[derive(Debug)]
pub(super) struct ParsedTemplate {
    pub template: Arc<Template>,
    /// The file's own text, less a byte order mark.
    pub text: Arc<str>,
    pub survey: Survey,
    /// Where it was read, if that was in S3.
    pub object: Option<S3Object>,
    /// About how much memory it takes.
    bytes: usize,
    without_tree: OnceLock<Arc<Self>>,
}

impl ParsedTemplate {
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, Problem> {
        let template = Arc::new(Template::parse(path, bytes)?);
        let (text, root) = (template.text().cloned().unwrap_or_default(), template.root());
        let survey = Survey::of(root);
        let bytes = ENTRY_BYTES + text.len() + root.bytes_in_memory() + survey.bytes_in_memory();
        Ok(Self { survey, template, text, object: None, bytes, without_tree: OnceLock::new() })
    }

    /// See [`Template::without_tree`]. All who ask get the same one.
    pub fn without_tree(&self) -> Arc<Self> {
        let make = || Self {
            template: Arc::new(self.template.without_tree()),
            text: self.text.clone(),
            survey: self.survey.clone(),
            object: self.object.clone(),
            bytes: self.bytes,
            without_tree: OnceLock::new(),
        };
        self.without_tree.get_or_init(|| Arc::new(make())).clone()
    }

    /// Returns the path, from the repository's root, that a local path points to.
    pub fn target(&self, written: &str) -> Result<String, FileError> {
        files::join(files::parent(self.template.file()), written)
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
    /// Parses a file of the repository. `unreadable` words a failure to read it.
    pub(super) fn source(
        &self,
        files: &dyn Files,
        path: &str,
        unreadable: impl Fn(FileError) -> Problem,
    ) -> Result<Arc<ParsedTemplate>, Problem> {
        let read = || files.read_up_to(path, MAX_BYTES as u64).map_err(&unreadable);
        let (id, bytes) = match files.content_id(path) {
            Some(id) => (id, None),
            None => read().map(|bytes| (Digest::of_bytes(&bytes).hex(), Some(bytes)))?,
        };
        let parse = || ParsedTemplate::parse(path, &bytes.map_or_else(read, Ok)?);
        self.get_or_parse((path.to_owned(), id), parse)
    }

    /// Parses what was read of an object in S3.
    pub(super) fn object(
        &self,
        object: &S3Object,
        bytes: &[u8],
    ) -> Result<Arc<ParsedTemplate>, Problem> {
        self.get_or_parse((object.to_string(), Digest::of_bytes(bytes).hex()), || {
            let parsed = ParsedTemplate::parse(&object.to_string(), bytes)?;
            Ok(ParsedTemplate { object: Some(object.clone()), ..parsed })
        })
    }

    /// Drops every version of a file that will not be asked for again.
    pub fn forget(&self, path: &str) {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let gone = Vec::from_iter(cached.sources.extract_if(.., |(file, _), _| file == path));
        cached.bytes -= gone.iter().map(|(_, source)| source.bytes).sum::<usize>();
        // Freeing a tree takes long, and others need not wait for it.
        drop(cached);
    }

    fn get_or_parse(
        &self,
        key: (String, String),
        parse: impl FnOnce() -> Result<ParsedTemplate, Problem>,
    ) -> Result<Arc<ParsedTemplate>, Problem> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(source) = lock().sources.get(&key) {
            return Ok(source.clone());
        }
        let source = Arc::new(parse()?);
        lock().insert(key, source.clone());
        Ok(source)
    }
}

impl Cached {
    fn insert(&mut self, key: (String, String), source: Arc<ParsedTemplate>) {
        self.bytes += source.bytes;
        self.bytes -= self.sources.insert(key, source).map_or(0, |same| same.bytes);
        // Plans read templates in one order, so dropping the oldest would drop each one just before
        // its next use in a repository that is larger than the cache.
        while self.bytes > MAX_CACHED_BYTES {
            let any = rand::random_range(0..self.sources.len());
            self.bytes -= self.sources.swap_remove_index(any).map_or(0, |(_, it)| it.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_file_counts_for_what_its_aliases_make() {
        let text = format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a,".repeat(700));
        let source = Arc::new(ParsedTemplate::parse("t.yaml", text.as_bytes()).unwrap());
        let mut cached = Cached::default();
        for n in 0..100 {
            cached.insert((n.to_string(), String::new()), source.clone());
        }
        assert_eq!(cached.sources.len(), MAX_CACHED_BYTES / 7_100_000);
    }
}
