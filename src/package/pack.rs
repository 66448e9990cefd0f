//! Rewriting a bundle's local paths into the locations of their uploads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::bundle::Link;
use super::cache::ParsedTemplate;
use super::sites::{self, Site};
use super::{
    Blob, Body, Bucket, Bundle, Package, REMOTE_TEMPLATES, Upload, UploadCache, archive, assets,
    build,
};
use crate::catalog::artifacts::{Content, Form};
use crate::files::{self, FileError, Files, MAX_FILE_BYTES, Stat};
use crate::model::{Address, Digest, MAX_PROBLEMS, Problem, capped};
use crate::template::{Document, MAX_BYTES, Node, Template};

/// CloudFormation's limits for a template in a request, and for one in S3.
pub const MAX_INLINE_BYTES: usize = 51_200;
pub(super) const MAX_TEMPLATE_BYTES: usize = 1_000_000;
/// A template whose children are at URLs is packaged once for each stack that is made from it.
const MAX_PACKAGED_BYTES: usize = 64 << 20;
/// Bounds the work of one member, since even a plan hashes and uploads all of this.
const MAX_UPLOAD_BYTES: u64 = 512 << 20;

/// Starts each key that stackgate makes.
pub(super) const KEY_PREFIX: &str = "stackgate/";

/// Stands for a template that an offline check did not read. It is no URL, so AWS would refuse it.
const UNREAD: &str = "unread";

const BUILD_ADVICE: &str = "stackgate builds nothing: have CI build it, and name that under `builds`, or \
                            pass the S3 key or image tag as a parameter. If it runs as it is, set \
                            `SkipBuild: true` in the resource's `Metadata`.";

/// Packages a bundle. The same bundle always gives the same package. Its digest is of the template
/// that is sent, whose keys are hashes of everything else.
pub fn package(
    files: &dyn Files,
    bundle: &Bundle,
    bucket: Option<&Bucket>,
) -> Result<Package, Vec<Problem>> {
    package_with(files, bundle, bucket, &UploadCache::default())
}

/// As [`package`], with what has been made of the same files for other members.
pub fn package_with(
    files: &dyn Files,
    bundle: &Bundle,
    bucket: Option<&Bucket>,
    cache: &UploadCache,
) -> Result<Package, Vec<Problem>> {
    let mut packer = Packer { files, bundle, bucket, cache, made: Made::default() };
    let path = bundle.template.file();
    let (template, text) = packer.template(path, &Address::default());
    let digest = Digest::of_bytes(&*text);
    let body = packer.body(&text);
    let Made { templates, uploads, macros, mut problems, .. } = packer.made;
    let body = body.map_err(|PackError(why)| problems.insert(Problem::error(why).in_file(path)));
    let Some(body) = body.ok().filter(|_| problems.is_empty()) else {
        return Err(capped(Vec::from_iter(problems)));
    };
    let packaged = |(at, child): (&Address, &Arc<Template>)| {
        let made = templates.get(&instance(bundle, child.file(), at));
        (at.clone(), made.map_or(child, |made| &made.0).clone())
    };
    Ok(Package {
        body,
        template,
        children: bundle.children.iter().map(packaged).collect(),
        uploads: uploads.into_iter().map(|(key, blob)| Upload { key, blob }).collect(),
        bucket_url: bucket.map(|bucket| bucket.url.clone()),
        bootstrap_bucket: None,
        assets: Vec::new(),
        digest,
        macros: Vec::from_iter(macros),
    })
}

/// Names a template as it is packaged. With URLs, two stacks of one file may have other children.
fn instance(bundle: &Bundle, path: &str, address: &Address) -> (String, Address) {
    let has_urls = bundle.links.keys().any(|(at, _)| at == address || at.is_inside(address));
    (path.to_owned(), if has_urls { address.clone() } else { Address::default() })
}

/// The key under which these bytes are uploaded.
pub(super) fn key_of(blob: &Blob, extension: &str) -> String {
    format!("{KEY_PREFIX}{}{extension}", blob.digest.hex())
}

/// A sentence that says why something cannot be packaged.
#[derive(Clone)]
struct PackError(String);

impl From<FileError> for PackError {
    fn from(error: FileError) -> Self {
        Self(format!("{error}."))
    }
}

struct Packer<'a> {
    files: &'a dyn Files,
    bundle: &'a Bundle,
    bucket: Option<&'a Bucket>,
    cache: &'a UploadCache,
    made: Made,
}

#[derive(Default)]
struct Made {
    /// Each packaged template with its text, by [`instance`].
    templates: HashMap<(String, Address), (Arc<Template>, Arc<str>)>,
    /// The key of what was made from each path. Many functions often share one.
    keys: HashMap<(String, Content), Result<String, PackError>>,
    uploads: BTreeMap<String, Blob>,
    upload_bytes: u64,
    template_bytes: usize,
    macros: BTreeSet<(String, String, u32)>,
    problems: BTreeSet<Problem>,
}

impl<'a> Packer<'a> {
    fn template(&mut self, path: &str, address: &Address) -> (Arc<Template>, Arc<str>) {
        let instance = instance(self.bundle, path, address);
        if let Some(done) = self.made.templates.get(&instance) {
            return done.clone();
        }
        let source = &*self.bundle.sources[path];
        self.note_macros(path, source.template.macros(), &source.survey.remote);
        for (id, how, line) in &source.survey.builds {
            let message = format!("`{id}` needs a build: it {how}. {BUILD_ADVICE}");
            self.made.problems.insert(Problem::error(message).at(path, *line));
        }
        self.made.template_bytes += source.text.len();
        if self.made.template_bytes > MAX_PACKAGED_BYTES {
            let message = "The nested templates add up to more than 64 MiB. Split the stack.";
            self.made.problems.insert(Problem::error(message).in_file(self.bundle.template.file()));
            return (source.template.clone(), "".into());
        }
        let template = self.rewritten(source, address);
        let as_written = Arc::ptr_eq(&template, &source.template)
            && !template.uses_aliases()
            && source.text.len() <= MAX_TEMPLATE_BYTES;
        let text = if as_written { source.text.clone() } else { template.to_json().into() };
        if text.len() > MAX_TEMPLATE_BYTES {
            let message = "The template is over CloudFormation's limit of 1 MB. Split it.";
            self.made.problems.insert(Problem::error(message).in_file(path));
        }
        self.made.templates.insert(instance, (template.clone(), text.clone()));
        (template, text)
    }

    /// How the root template is sent.
    fn body(&mut self, text: &Arc<str>) -> Result<Body, PackError> {
        if text.len() <= MAX_INLINE_BYTES {
            return Ok(Body::Inline(text.clone()));
        }
        let bucket =
            self.bucket(&format!("The template is over {MAX_INLINE_BYTES} bytes, so it"))?;
        let key = self.upload(Blob::of_bytes(text.clone()), ".template")?;
        Ok(Body::Url(format!("{}/{key}", bucket.url)))
    }

    fn rewritten(&mut self, source: &ParsedTemplate, address: &Address) -> Arc<Template> {
        let (file, mut root) = (source.template.file(), None);
        for (index, site) in source.survey.sites.iter().enumerate() {
            if self.made.problems.len() > MAX_PROBLEMS {
                break;
            }
            let location = match (self.bundle.links.get(&(address.clone(), index)), &site.path) {
                (Some(Link::To(name)), _) => self.location(name, site, address),
                (Some(Link::Asset { path, key }), _) => {
                    match self.nested_asset(path, key, site, address).transpose() {
                        Some(location) => location,
                        None => continue,
                    }
                }
                (Some(Link::Unread), _) => Ok(Node::string(UNREAD, site.line)),
                (None, Some(written)) => (source.target(written).map_err(PackError::from))
                    .and_then(|path| self.location(&path, site, address)),
                (None, None) => {
                    self.note_macros(file, Vec::new(), &[site.declared_at]);
                    continue;
                }
            };
            match location {
                Ok(location) => {
                    site.rewrite(
                        root.get_or_insert_with(|| source.template.root().clone()),
                        location,
                    );
                }
                Err(PackError(why)) => {
                    self.made.problems.insert(Problem::error(why).at(file, site.line));
                }
            }
        }
        let edited = |root| Arc::new(source.template.with_root(root));
        root.map_or_else(|| source.template.clone(), edited)
    }

    /// Uploads what a site of the stack at `address` leads to, and returns what is written there.
    fn location(&mut self, path: &str, site: &Site, address: &Address) -> Result<Node, PackError> {
        let key = match site.content {
            Content::Template => {
                let (_, text) = self.template(path, &address.child(&site.resource));
                self.upload(Blob::of_bytes(text), ".template")?
            }
            Content::Include => self.once(path, site.content, |it| it.include(path))?,
            _ if self.files.stat(path)? == Stat::Folder => self.folder(path, site)?,
            _ => self.once(path, site.content, |it| it.file(path, site.content))?,
        };
        let bucket = self.bucket(&format!("`{}`", site.path.as_deref().unwrap_or(path)))?;
        let line = site.line;
        let text = |text: String| Node::string(text, line);
        Ok(match site.form {
            Form::Uri => text(format!("s3://{}/{key}", bucket.name)),
            Form::Url => text(format!("{}/{key}", bucket.url)),
            Form::Pair(for_bucket, for_key) => {
                Node::map([(for_bucket, text(bucket.name.clone())), (for_key, text(key))], line)
            }
        })
    }

    /// Uploads a CDK stack's nested template under CDK's key, which must be its hash. Returns a new
    /// location only where packaging has changed the template.
    fn nested_asset(
        &mut self,
        path: &str,
        key: &str,
        site: &Site,
        address: &Address,
    ) -> Result<Option<Node>, PackError> {
        let source = &*self.bundle.sources[path];
        let text = assets::published_text(&source.text, key).ok_or_else(|| {
            PackError(format!(
                "The key of the nested template `{path}` is not its hash, so the file is not as CDK \
                 wrote it. Run `cdk synth` again, and edit nothing that it writes."
            ))
        })?;
        let (template, _) = self.template(path, &address.child(&site.resource));
        if !Arc::ptr_eq(&template, &source.template) {
            return self.location(path, site, address).map(Some);
        }
        self.made.uploads.insert(key.to_owned(), Blob::of_bytes(text));
        Ok(None)
    }

    fn folder(&mut self, folder: &str, site: &Site) -> Result<String, PackError> {
        let paths = self.cache.listings.get(folder, || self.files.list(folder).map(Arc::from))?;
        if paths.is_empty() {
            return Err(PackError(format!("The folder `{folder}` has no files.")));
        }
        let unbuilt = || build::unbuilt(self.files, folder, &paths, site);
        if site.content == Content::Code
            && let Some(manifest) =
                self.cache.unbuilt.get(&build::question(folder, site), unbuilt)?
        {
            let id = &site.resource;
            return Err(PackError(format!(
                "`{id}` needs a build: `{manifest}` asks for one, and its results are not there. \
                 {BUILD_ADVICE}"
            )));
        }
        let zip = self.cache.zips.get(folder, || Blob::of_zip(self.files, folder, paths))?;
        self.upload(zip, ".zip")
    }

    fn once(
        &mut self,
        path: &str,
        content: Content,
        make: impl FnOnce(&mut Self) -> Result<String, PackError>,
    ) -> Result<String, PackError> {
        let made_from = (path.to_owned(), content);
        if let Some(key) = self.made.keys.get(&made_from) {
            return key.clone();
        }
        let key = make(self);
        self.made.keys.insert(made_from, key.clone());
        key
    }

    fn file(&mut self, path: &str, content: Content) -> Result<String, PackError> {
        if matches!(self.files.stat(path)?, Stat::File { size, .. } if size > MAX_FILE_BYTES) {
            return Err(FileError::too_large(path).into());
        }
        if content != Content::File && !archive::is_zip(self.files, path)? {
            let zip = || Blob::of_zip(self.files, files::parent(path), [path.to_owned()].into());
            return self.upload(self.cache.zips.get(path, zip)?, ".zip");
        }
        let blob = self.cache.files.get(path, || Blob::of_file(self.files, path))?;
        // Some services, such as Glue, go by the extension.
        let extension = path.rfind('.').map(|dot| &path[dot..]);
        let is_plain = |it: &&str| it[1..].bytes().all(|byte| byte.is_ascii_alphanumeric());
        self.upload(blob, extension.filter(is_plain).unwrap_or_default())
    }

    fn include(&mut self, path: &str) -> Result<String, PackError> {
        let bytes = match self.bundle.snippets.get(path) {
            Some(bytes) => bytes.clone(),
            None => self.files.read_up_to(path, MAX_BYTES as u64)?,
        };
        let Document { root, .. } = Document::parse(path, &bytes)
            .map_err(|problem| PackError(format!("The included file is broken: {problem}")))?;
        self.note_macros(path, root.macros(), &sites::remote_in_snippet(&root));
        // CloudFormation reads neither aliases nor short forms in an included file.
        self.upload(Blob::of_bytes(root.to_json().into_bytes()), ".json")
    }

    fn note_macros(&mut self, file: &str, named: Vec<(String, u32)>, remote: &[u32]) {
        let remote = remote.iter().map(|line| (REMOTE_TEMPLATES.to_owned(), *line));
        let all = named.into_iter().chain(remote);
        self.made.macros.extend(all.map(|(name, line)| (name, file.to_owned(), line)));
    }

    fn bucket(&self, what: &str) -> Result<&'a Bucket, PackError> {
        self.bucket.ok_or_else(|| {
            PackError(format!(
                "{what} has to be uploaded to S3, but the environment has no `artifact_bucket`. \
                 Add one under `environments:` in stackgate.yml."
            ))
        })
    }

    fn upload(&mut self, blob: Blob, extension: &str) -> Result<String, PackError> {
        let key = key_of(&blob, extension);
        let added = if self.made.uploads.contains_key(&key) { 0 } else { blob.size };
        if self.made.upload_bytes + added > MAX_UPLOAD_BYTES {
            return Err(PackError("The component's uploads are over 512 MiB. Split it.".into()));
        }
        self.made.upload_bytes += added;
        self.made.uploads.insert(key.clone(), blob);
        Ok(key)
    }
}
