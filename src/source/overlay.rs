//! A commit's files with its builds among them, as a working tree has them after a local build.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::tree::{FileTree, PathKind, Storage};
use super::{Artifact, Commit};
use crate::files::{self, Files, Stat};

struct Overlay {
    commit: Commit,
    /// Each with the folder that it becomes.
    builds: Vec<(String, Arc<Artifact>)>,
}

impl Commit {
    /// Checks that a build at `path` would replace nothing that is tracked. An error is a clause.
    pub fn has_room_for(&self, path: &str) -> Result<()> {
        ensure!(self.storage().kind(path)?.is_none(), "git tracks `{path}`, or files in it");
        for (end, _) in path.match_indices('/') {
            match self.storage().kind(&path[..end])? {
                None | Some(PathKind::Plain(Stat::Folder)) => {}
                Some(_) => bail!("`{}` is a file, a symlink or a submodule", &path[..end]),
            }
        }
        Ok(())
    }

    /// Returns the files, with each artifact as a folder. One that has no room is left out.
    pub fn files_with(&self, mut builds: Vec<(String, Arc<Artifact>)>) -> Arc<dyn Files> {
        builds.retain(|(path, _)| self.has_room_for(path).is_ok());
        Arc::new(FileTree(Overlay { commit: self.clone(), builds }))
    }
}

impl Overlay {
    /// Finds the artifact that holds a path, and the path inside it.
    fn built<'p>(&self, real: &'p str) -> Option<(&Artifact, &'p str)> {
        let (root, artifact) = self.builds.iter().find(|(root, _)| files::is_within(real, root))?;
        Some((artifact, real[root.len()..].trim_start_matches('/')))
    }

    /// The names in a folder that lead to a build.
    fn ways_down(&self, folder: &str) -> impl Iterator<Item = &str> {
        let inside = files::child(folder, "");
        self.builds
            .iter()
            .filter_map(move |(root, _)| root.strip_prefix(&inside)?.split('/').next())
    }
}

impl Storage for Overlay {
    fn kind(&self, real: &str) -> Result<Option<PathKind>> {
        match self.built(real) {
            Some((artifact, path)) => Ok(artifact.stat(path).map(PathKind::Plain)),
            None if self.ways_down(real).next().is_some() => {
                Ok(Some(PathKind::Plain(Stat::Folder)))
            }
            None => self.commit.storage().kind(real),
        }
    }

    fn names(&self, real: &str) -> Result<Vec<String>> {
        if let Some((artifact, path)) = self.built(real) {
            return Ok(artifact.names(path));
        }
        let mut names = self.commit.storage().names(real)?;
        names.extend(self.ways_down(real).map(str::to_owned));
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn bytes(&self, real: &str) -> Result<Vec<u8>> {
        match self.built(real) {
            Some((artifact, path)) => artifact.bytes(path),
            None => self.commit.storage().bytes(real),
        }
    }

    fn reader(&self, real: &str) -> Result<Box<dyn Read + '_>> {
        match self.built(real) {
            Some((artifact, path)) => Ok(Box::new(artifact.reader(path)?)),
            None => self.commit.storage().reader(real),
        }
    }

    /// Git ignores a build's folder on disk, so the zip of a folder around it leaves it out here too.
    fn is_ignored(&self, real: &str) -> Result<bool> {
        Ok(self.built(real).is_some())
    }

    fn content_id(&self, real: &str) -> Option<String> {
        match self.built(real) {
            Some((artifact, path)) => artifact.content_id(path),
            None => self.commit.storage().content_id(real),
        }
    }
}
