//! Parsed templates, which all jobs share.

use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

use super::sites::Survey;
use crate::files::{self, FileError, Files};
use crate::model::{Digest, Problem, S3Object};
use crate::template::{MAX_BYTES, Template, decode};

/// Of source text. The trees take about ten times as much.
const MAX_CACHED_BYTES: usize = 16 << 20;

/// A template file, parsed and ready to be packaged.
#[derive(Debug)]
pub(super) struct ParsedTemplate {
    pub template: Arc<Template>,
    /// The file's own text, less a byte order mark.
    pub text: String,
    pub survey: Survey,
    /// Where it was read, if that was in S3.
    pub object: Option<S3Object>,
}

impl ParsedTemplate {
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, Problem> {
        let template = Template::parse(path, bytes)?;
        let (text, survey) = (decode(path, bytes)?.into_owned(), Survey::of(template.root()));
        Ok(Self { survey, template: Arc::new(template), text, object: None })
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
