//! Loading a template with its children, from the repository and from what has been read of S3.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::assets::{self, Assembly, Manifests};
use super::bundle::{Broken, Bundle, Link};
use super::cache::{ParsedTemplate, TemplateCache};
use super::includes::Includes;
use super::sites::Site;
use super::urls::{self, Location, Urls};
use crate::catalog::artifacts::Content;
use crate::files::{self, Files};
use crate::model::{Address, Problem, S3Object, first_errors};
use crate::template::{Bindings, Locator, StackInputs, StackScope, Template};

const MAX_CHILDREN: usize = 500;
const MAX_NESTING: usize = 10;
const MAX_PROBLEMS: usize = 20;

/// Where one member's templates are found.
#[derive(Clone, Copy)]
pub struct Origins<'a> {
    pub files: &'a dyn Files,
    pub cache: &'a TemplateCache,
    pub urls: Urls<'a>,
    /// Gives the member's template the inputs from which its children's URLs are computed.
    pub inputs: &'a dyn Fn(Arc<Template>) -> StackInputs,
}

impl Origins<'_> {
    /// Loads a template of the repository with its children.
    pub fn load_path(self, path: &str) -> Result<Bundle, Broken> {
        self.load_with_assets(path, None)
    }

    /// Loads a CDK stack's template with the children that its asset manifests list.
    pub fn load_cdk(
        self,
        path: &str,
        assembly: &Assembly,
        manifests: &[String],
    ) -> Result<Bundle, Broken> {
        let mut files = BTreeSet::from_iter(manifests.iter().cloned());
        files.insert(path.to_owned());
        let mut loaded = match Manifests::read(self.files, assembly, manifests) {
            Ok(assets) => {
                files.extend(assets.entries.iter().map(|it| it.path.clone()));
                self.load_with_assets(path, Some(Arc::new(assets)))
            }
            Err(problems) => {
                Err(Broken { problems, files: BTreeSet::new(), unread: None, is_absent: false })
            }
        };
        loaded.as_mut().map_or_else(|it| &mut it.files, |it| &mut it.files).extend(files);
        loaded
    }

    fn load_with_assets(
        self,
        path: &str,
        assets: Option<Arc<Manifests>>,
    ) -> Result<Bundle, Broken> {
        let unreadable = |error| Problem::error(format!("The template {error}.")).in_file(path);
        let files = [path.to_owned()].into();
        match self.cache.source(self.files, path, unreadable) {
            Ok(root) => Loader::run(&root, Source::Repository(self), assets),
            Err(problem) => {
                let is_absent = self.files.stat(path).is_err();
                Err(Broken { problems: vec![problem], files, unread: None, is_absent })
            }
        }
    }

    /// Loads a template that is in S3 with its children.
    pub fn load_object(self, object: &S3Object) -> Result<Bundle, Broken> {
        let broken = |problem, unread| {
            let files = self.urls.paths.values().cloned().collect();
            Broken { problems: vec![problem], files, unread, is_absent: false }
        };
        let bytes = (self.urls.bytes(object).map_err(|why| broken(Problem::error(why), None))?)
            .ok_or_else(|| broken(not_checked(object), Some(Box::new(object.clone()))))?;
        let root = self.cache.object(object, &bytes).map_err(|problem| broken(problem, None))?;
        Loader::run(&root, Source::Repository(self), None)
    }
}

fn not_checked(object: &S3Object) -> Problem {
    Problem::note(format!("`{object}` is not checked offline. A plan reads it from S3."))
}

/// Loads a template of the repository with its local children.
pub fn load(files: &dyn Files, path: &str, cache: &TemplateCache) -> Result<Bundle, Broken> {
    Origins { files, cache, urls: Urls::NONE, inputs: &StackInputs::new }.load_path(path)
}

/// Loads a template that is in no repository, from its bytes. `read` gives those of its children,
/// wherever they are. One that it cannot give is left out, since the template may come from a pipe.
pub fn load_loose(
    path: &str,
    bytes: &[u8],
    read: &dyn Fn(&str) -> Option<Vec<u8>>,
) -> Result<Bundle, Vec<Problem>> {
    let root = Arc::new(ParsedTemplate::parse(path, bytes).map_err(|problem| vec![problem])?);
    Loader::run(&root, Source::Loose(read), None).map_err(|broken| broken.problems)
}

/// Where nested templates are read.
#[derive(Clone, Copy)]
enum Source<'a> {
    Repository(Origins<'a>),
    Loose(&'a dyn Fn(&str) -> Option<Vec<u8>>),
}

struct Loader<'a> {
    source: Source<'a>,
    urls: Urls<'a>,
    locator: Locator<'a>,
    bundle: Bundle,
    /// The templates that the current one is nested in, itself included.
    above: Vec<String>,
    /// Whether anything that it is made from is in S3.
    uses_objects: bool,
    /// How many nested stacks have a template in S3 that is not at hand.
    unread_stacks: usize,
    /// The included files that are in S3, whether at hand or not.
    included: BTreeSet<String>,
    includes: Includes,
    problems: Vec<Problem>,
}

impl Loader<'_> {
    fn run(
        root: &Arc<ParsedTemplate>,
        source: Source,
        assets: Option<Arc<Manifests>>,
    ) -> Result<Bundle, Broken> {
        let template = root.template.clone();
        let (urls, inputs) = match source {
            Source::Repository(origins) if root.survey.nests() => {
                (origins.urls, (origins.inputs)(template.clone()))
            }
            Source::Repository(origins) => (origins.urls, StackInputs::new(template.clone())),
            Source::Loose(_) => (Urls::NONE, StackInputs::new(template.clone())),
        };
        let (mut locator, nests) = (Locator::new(&inputs), root.survey.nests());
        let bindings = if nests { locator.root_bindings() } else { Bindings::default() };
        let (mut bundle, uses_objects) = (Bundle::bare(template), root.object.is_some());
        bundle.assets = assets;
        bundle.files.extend((!uses_objects).then(|| root.template.file().to_owned()));
        let (above, unread_stacks, included, includes, problems) = Default::default();
        let mut loader = Loader {
            source,
            urls,
            locator,
            bundle,
            above,
            uses_objects,
            unread_stacks,
            included,
            includes,
            problems,
        };
        loader.visit(root, &Address::default(), &bindings);

        let Loader { mut bundle, mut problems, uses_objects, .. } = loader;
        // Selection and code owners are worked out offline, where these may hide any mapped file.
        if uses_objects || bundle.has_unknown_urls {
            bundle.files.extend(urls.paths.values().cloned());
        }
        problems.sort();
        problems.dedup();
        if problems.is_empty() {
            return Ok(bundle);
        }
        let problems = first_errors(problems, MAX_PROBLEMS);
        Err(Broken { problems, files: bundle.files, unread: None, is_absent: false })
    }

    fn visit(&mut self, source: &Arc<ParsedTemplate>, address: &Address, bindings: &Bindings) {
        let file = source.template.file();
        self.bundle.sources.insert(file.to_owned(), source.clone());
        self.above.push(file.to_owned());
        let scope = StackScope { address, template: &source.template, bindings };
        for (index, site) in source.survey.sites.iter().enumerate() {
            if self.problems.len() > MAX_PROBLEMS {
                break;
            }
            let followed = match self.locate(source, scope, site) {
                Ok(Some(location)) => self.follow(scope, index, site, location),
                Ok(None) => Ok(()),
                Err(why) => Err(Problem::error(why).at(file, site.line)),
            };
            self.problems.extend(followed.err());
        }
        self.above.pop();
        if let Source::Repository(Origins { files, .. }) = self.source {
            self.problems.extend(self.includes.assemble(files, source, address, &mut self.bundle));
        }
    }

    /// Finds where a site leads. Returns `None` for a URL that is left to CloudFormation.
    fn locate(
        &mut self,
        source: &ParsedTemplate,
        scope: StackScope,
        site: &Site,
    ) -> Result<Option<Location>, String> {
        let Some(written) = &site.path else { return self.locate_url(scope, site) };
        if let Some(object) = &source.object {
            return beside(object, written, site.content).map(|it| Some(Location::Object(it)));
        }
        let path = match (source.target(written), self.source) {
            (Ok(path), _) => path,
            (Err(error), Source::Repository(_)) => return Err(format!("{error}.")),
            (Err(_), Source::Loose(_)) => {
                let beside = Path::new(source.template.file()).with_file_name(written);
                beside.to_string_lossy().into_owned()
            }
        };
        Ok(Some(Location::Path(path)))
    }

    fn locate_url(&mut self, scope: StackScope, site: &Site) -> Result<Option<Location>, String> {
        let holder = site.holder(scope.template.root());
        let Some(written) = holder.and_then(|it| it.get(site.key)) else { return Ok(None) };
        if let (Some(manifests), Source::Repository(origins)) = (&self.bundle.assets, self.source)
            && let Some(asset) = assets::source_of(manifests, written)
        {
            manifests
                .assembly
                .confine(origins.files, &asset.path)
                .map_err(|it| format!("{it}."))?;
            return Ok(Some(match site.content {
                Content::Template => Location::Asset(asset.path.clone(), asset.key.clone()),
                // Its key is no hash of its bytes, so it is uploaded as any included file is.
                _ => Location::Path(asset.path.clone()),
            }));
        }
        let value = self.locator.value(scope, written);
        let Some(url) = urls::spelled(&value) else { return Ok(None) };
        let location = self.urls.locate(&url, written, &mut |it| self.locator.value(scope, it))?;
        if location.is_none() {
            self.bundle.has_unknown_urls |= !value.is_known();
            let place = (scope.template.file().to_owned(), site.declared_at);
            self.bundle.advice.entry(place).or_insert_with(|| urls::advice(&url));
        }
        Ok(location)
    }

    fn follow(
        &mut self,
        scope: StackScope,
        index: usize,
        site: &Site,
        location: Location,
    ) -> Result<(), Problem> {
        let problem = |message| Problem::error(message).at(scope.template.file(), site.line);
        let link = (scope.address.clone(), index);
        let child = match location {
            Location::Path(path) => {
                self.bundle.files.insert(path.clone());
                if site.path.is_none() {
                    self.bundle.links.insert(link, Link::To(path.clone()));
                }
                if site.content != Content::Template {
                    return Ok(());
                }
                self.check_room(&path, &scope.address.child(&site.resource)).map_err(problem)?;
                self.read_path(&path, site, problem)?
            }
            Location::Asset(path, key) => {
                self.check_room(&path, &scope.address.child(&site.resource)).map_err(problem)?;
                let child = self.read_path(&path, site, problem)?;
                self.bundle.links.insert(link, Link::Asset { path, key });
                child
            }
            Location::Object(object) => self.read_object(object, scope, link, site)?,
        };
        let Some(child) = child else { return Ok(()) };
        let bindings = match site.holder(scope.template.root()).filter(|_| child.survey.nests()) {
            Some(properties) => self.locator.pass(scope, properties, &child.template),
            None => Bindings::default(),
        };
        let address = scope.address.child(&site.resource);
        self.bundle.children.insert(address.clone(), child.template.clone());
        self.visit(&child, &address, &bindings);
        Ok(())
    }

    fn read_path(
        &self,
        path: &str,
        site: &Site,
        problem: impl Fn(String) -> Problem,
    ) -> Result<Option<Arc<ParsedTemplate>>, Problem> {
        let is_mapped = site.path.is_none() && self.bundle.assets.is_none();
        let how = if is_mapped { " `template_urls` maps this URL to it." } else { "" };
        let unreadable = |error| problem(format!("The nested template {error}.{how}"));
        if let Some(source) = self.bundle.sources.get(path).filter(|it| it.object.is_none()) {
            return Ok(Some(source.clone()));
        }
        match self.source {
            Source::Repository(it) => it.cache.source(it.files, path, unreadable).map(Some),
            Source::Loose(read) => read(path)
                .map(|bytes| ParsedTemplate::parse(path, &bytes).map(Arc::new))
                .transpose(),
        }
    }

    /// Links a site to an object. Returns the object as a template, if it is one and is at hand.
    fn read_object(
        &mut self,
        object: S3Object,
        scope: StackScope,
        link: (Address, usize),
        site: &Site,
    ) -> Result<Option<Arc<ParsedTemplate>>, Problem> {
        let Source::Repository(Origins { cache, .. }) = self.source else { return Ok(None) };
        let (name, file) = (object.to_string(), scope.template.file());
        let problem = |message| Problem::error(message).at(file, site.line);
        self.uses_objects = true;
        if site.content == Content::Template {
            self.check_room(&name, &scope.address.child(&site.resource)).map_err(problem)?;
        } else if self.included.insert(name.clone()) && self.included.len() > MAX_CHILDREN {
            let excess =
                format!("More than {MAX_CHILDREN} files come from S3. Split the component.");
            return Err(problem(excess));
        }
        let Some(bytes) = self.urls.bytes(&object).map_err(problem)? else {
            self.unread_stacks += usize::from(site.content == Content::Template);
            self.bundle.links.insert(link, Link::Unread);
            let note = not_checked(&object).at(file, site.line);
            self.bundle.unread.entry(object).or_insert(note);
            return Ok(None);
        };
        self.bundle.links.insert(link, Link::To(name.clone()));
        if site.content != Content::Template {
            self.bundle.snippets.insert(name, bytes);
            return Ok(None);
        }
        cache.object(&object, &bytes).map(Some)
    }

    /// Says why a template cannot be nested at an address, if it cannot.
    fn check_room(&self, name: &str, address: &Address) -> Result<(), String> {
        Err(if self.above.iter().any(|it| it == name) {
            format!("`{name}` is nested in itself: {} → {name}.", self.above.join(" → "))
        } else if self.above.len() > MAX_NESTING {
            format!("Stacks are nested more than {MAX_NESTING} deep. Make this one a component.")
        } else if self.bundle.children.len() + self.unread_stacks >= MAX_CHILDREN {
            format!("There are more than {MAX_CHILDREN} nested stacks. Split the component.")
        } else if self.bundle.children.contains_key(address) {
            format!("Two nested stacks are called `{address}`. Rename one.")
        } else {
            return Ok(());
        })
    }
}

/// Resolves a relative path in a template that is in S3. It never leads into the repository.
fn beside(template: &S3Object, written: &str, content: Content) -> Result<S3Object, String> {
    if !matches!(content, Content::Template | Content::Include) {
        return Err(format!(
            "`{written}` is a local path, but this template is in S3. Publish it as \
             `aws cloudformation package` writes it."
        ));
    }
    let key = files::join(files::parent(template.key()), written);
    let key = key.map_err(|_| format!("`{written}` leads outside the template's bucket."))?;
    template.with_key(key).map_err(|why| format!("`{written}` cannot be read from S3: {why}."))
}
