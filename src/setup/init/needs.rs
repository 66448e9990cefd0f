//! What a stack needs of its environment: a bucket, macros, places in S3, or a build.

use std::collections::{BTreeMap, BTreeSet};

use super::nested;
use super::stack::{DraftStack, Notes, TemplateSource};
use super::templates::Templates;
use crate::files::Files;
use crate::model::{S3Object, S3Prefix};
use crate::package::{
    self, Bucket, MAX_INLINE_BYTES, Origins, REMOTE_TEMPLATES, TemplateCache, Urls,
};

/// What packaging a stack's template calls for.
#[derive(Clone, Default)]
pub struct Needs {
    pub template_urls: BTreeMap<String, String>,
    pub template_sources: BTreeSet<String>,
    pub macros: BTreeSet<String>,
    pub uploads: bool,
    /// Its code has to be built first.
    pub build: bool,
}

/// Works out the needs of stacks. Many share a template, which is packaged once.
pub struct Packager<'a> {
    files: &'a dyn Files,
    templates: &'a Templates,
    cache: TemplateCache,
    packaged: BTreeMap<(String, BTreeMap<String, String>), Needs>,
}

impl<'a> Packager<'a> {
    pub fn new(files: &'a dyn Files, templates: &'a Templates) -> Self {
        Self { files, templates, cache: TemplateCache::default(), packaged: BTreeMap::new() }
    }

    pub fn needs(&mut self, stack: &DraftStack, notes: &mut Notes) -> Needs {
        let mut needs = Needs::default();
        if let Some(template) = &stack.template {
            let side =
                nested::inputs(template.clone(), &stack.texts(), stack.place.region.as_deref());
            let urls = nested::urls(&side, self.templates);
            if let Some(path) = stack.path() {
                let key = (path.to_owned(), urls.paths.clone());
                let known = self.packaged.get(&key).cloned();
                needs = known.unwrap_or_else(|| self.package(path, stack, &urls.paths, notes));
                self.packaged.insert(key, needs.clone());
            }
            needs.macros.extend(template.macros().into_iter().map(|(name, _)| name));
            // `package` also counts the templates that `template_sources` will let it read.
            if !urls.sources.is_empty() {
                needs.macros.remove(REMOTE_TEMPLATES);
            }
            needs.macros.extend(urls.has_unknown.then(|| REMOTE_TEMPLATES.to_owned()));
            needs.uploads |= !urls.paths.is_empty() || !urls.sources.is_empty();
            (needs.template_urls, needs.template_sources) = (urls.paths, urls.sources);
        }
        match &stack.source {
            TemplateSource::S3(url) => {
                let object = S3Object::parse(url).ok();
                needs.template_sources.extend(object.map(|it| S3Prefix::around(&it).to_string()));
            }
            TemplateSource::Generated(it) => {
                needs.uploads |= it.text.as_ref().is_some_and(|text| text.len() > MAX_INLINE_BYTES);
            }
            TemplateSource::File(_)
            | TemplateSource::Sam(_)
            | TemplateSource::Cdk(_)
            | TemplateSource::Unknown(_) => {}
        }
        needs
    }

    fn package(
        &self,
        path: &str,
        stack: &DraftStack,
        paths: &BTreeMap<String, String>,
        notes: &mut Notes,
    ) -> Needs {
        let values = stack.texts();
        let inputs = |template| nested::inputs(template, &values, stack.place.region.as_deref());
        let origins = Origins {
            files: self.files,
            cache: &self.cache,
            urls: Urls { paths, ..Urls::NONE },
            inputs: &inputs,
        };
        let bucket = Bucket { name: String::new(), url: String::new() };
        let bundle = origins.load_path(path).map_err(|broken| broken.problems);
        match bundle.and_then(|it| package::package(self.files, &it, Some(&bucket))) {
            Ok(package) => Needs {
                uploads: !package.uploads.is_empty(),
                macros: package.macros.into_iter().map(|(name, ..)| name).collect(),
                ..Needs::default()
            },
            Err(problems) => {
                let build = problems.iter().any(|it| it.message.contains("needs a build"));
                let first = problems
                    .first()
                    .filter(|_| !build && !matches!(stack.source, TemplateSource::Sam(_)));
                notes.needed.extend(first.map(ToString::to_string));
                Needs { uploads: true, build, ..Needs::default() }
            }
        }
    }
}
