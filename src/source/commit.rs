//! The files of one commit, read as objects and never checked out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::git::GitObjects;
use super::tree::{FileTree, PathKind, Storage};
use crate::budget::checkpoint;
use crate::files::{self, Changes, Files, Stat};

/// `PATH_MAX`: no system could check out a longer symlink.
const MAX_LINK_BYTES: u64 = 4096;

/// The files of one commit. It is cheap to clone.
#[derive(Clone)]
pub struct Commit(Arc<FileTree<Index>>);

struct Index {
    objects: Arc<GitObjects>,
    /// By folder, then by name.
    folders: HashMap<String, BTreeMap<String, TreeEntry>>,
    links: BTreeMap<String, String>,
    /// The bytes of git's listing, and of the symlinks' targets.
    size: usize,
}

#[derive(PartialEq)]
struct TreeEntry {
    id: String,
    kind: PathKind,
}

impl Commit {
    /// Loads a commit, and blocks while git lists it.
    pub(super) fn load(objects: Arc<GitObjects>, id: &str) -> Result<Self> {
        let listing = objects.git.run(&["ls-tree", "-r", "-t", "-l", "-z", id])?;
        let mut index = Index { size: listing.len(), ..Index::empty(objects) };
        for record in listing.split_terminator('\0') {
            checkpoint();
            index.add(record).with_context(|| format!("reading `{record}` of commit {id}"))?;
        }
        Ok(Self(Arc::new(FileTree(index))))
    }

    pub fn files(&self) -> Arc<dyn Files> {
        self.0.clone()
    }

    /// How this commit differs from `base`. It does no I/O.
    pub fn changes_since(&self, base: &Self) -> Changes {
        let (new, old) = (&self.0.0, &base.0.0);
        let mut paths = BTreeSet::new();
        new.add_unlike(old, &mut paths);
        old.add_unlike(new, &mut paths);
        Changes::new(paths, self.links().clone())
    }

    /// The commit as if each of its files were new. It does no I/O.
    pub fn all_as_changes(&self) -> Changes {
        let Index { objects, links, .. } = &self.0.0;
        let mut paths = BTreeSet::new();
        self.0.0.add_unlike(&Index::empty(objects.clone()), &mut paths);
        Changes::new(paths, links.clone())
    }

    /// A measure of the memory that it takes, in bytes.
    pub(super) fn size(&self) -> usize {
        self.0.0.size
    }

    pub(super) fn storage(&self) -> &impl Storage {
        &self.0.0
    }

    pub(super) fn links(&self) -> &BTreeMap<String, String> {
        &self.0.0.links
    }
}

impl Index {
    fn empty(objects: Arc<GitObjects>) -> Self {
        Self { objects, folders: HashMap::new(), links: BTreeMap::new(), size: 0 }
    }

    fn add(&mut self, record: &str) -> Result<()> {
        let (about, path) = record.split_once('\t').context("it has no path")?;
        let fields = about.split_ascii_whitespace().next_tuple();
        let (mode, _, id, size) = fields.context("it lacks a field")?;
        let name = files::file_name(path);
        // A listing made in a subfolder starts with `./`; a forged tree may hold the others.
        if matches!(name, "" | "." | "..") {
            return Ok(());
        }
        let kind = match mode {
            "040000" => PathKind::Plain(Stat::Folder),
            "160000" => PathKind::Submodule,
            "120000" if size.parse::<u64>()? <= MAX_LINK_BYTES => {
                let target = String::from_utf8_lossy(&self.objects.blob(id)?).into_owned();
                self.size += target.len();
                self.links.insert(path.to_owned(), target.clone());
                PathKind::Link(target)
            }
            _ => PathKind::Plain(Stat::File { size: size.parse()?, executable: mode == "100755" }),
        };
        let folder = self.folders.entry(files::parent(path).to_owned()).or_default();
        folder.insert(name.to_owned(), TreeEntry { id: id.to_owned(), kind });
        Ok(())
    }

    fn entry(&self, real: &str) -> Option<&TreeEntry> {
        self.folders.get(files::parent(real))?.get(files::file_name(real))
    }

    /// Adds the files that `other` lacks or has differently. Equal folders are not entered.
    fn add_unlike(&self, other: &Self, paths: &mut BTreeSet<String>) {
        let mut waiting = vec![String::new()];
        while let Some(folder) = waiting.pop() {
            let theirs = other.folders.get(&folder);
            for (name, entry) in self.folders.get(&folder).into_iter().flatten() {
                if theirs.and_then(|names| names.get(name)) == Some(entry) {
                    continue;
                }
                let path = files::child(&folder, name);
                if entry.kind == PathKind::Plain(Stat::Folder) {
                    waiting.push(path);
                } else {
                    paths.insert(path);
                }
            }
        }
    }
}

impl Storage for Index {
    fn kind(&self, real: &str) -> Result<Option<PathKind>> {
        Ok(self.entry(real).map(|entry| entry.kind.clone()))
    }

    fn names(&self, real: &str) -> Result<Vec<String>> {
        Ok(self.folders.get(real).into_iter().flat_map(BTreeMap::keys).cloned().collect())
    }

    fn bytes(&self, real: &str) -> Result<Vec<u8>> {
        self.objects.blob(&self.entry(real).context("it is not in the commit")?.id)
    }

    fn reader(&self, real: &str) -> Result<Box<dyn Read + '_>> {
        let entry = self.entry(real).context("it is not in the commit")?;
        Ok(Box::new(self.objects.stream(&entry.id)?))
    }

    fn content_id(&self, real: &str) -> Option<String> {
        self.entry(real).map(|entry| entry.id.clone())
    }
}
