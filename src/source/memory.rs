//! Files in memory, for tests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::tree::{FileTree, PathKind, Storage};
use crate::files::{self, Files, Stat};

pub fn in_memory(files: &[(&str, &str)]) -> Arc<dyn Files> {
    with_sizes(files, &[])
}

/// As [`in_memory`], where some of the files claim a size that their text does not have.
pub fn with_sizes(files: &[(&str, &str)], sizes: &[(&str, usize)]) -> Arc<dyn Files> {
    let file = |(path, text): &(&str, &str)| {
        let size = sizes.iter().find(|(it, _)| it == path).map_or(text.len(), |(_, size)| *size);
        (path.to_string(), (text.to_string(), size as u64))
    };
    Arc::new(FileTree(Memory(files.iter().map(file).collect())))
}

/// Each file's text and size, by path.
struct Memory(BTreeMap<String, (String, u64)>);

impl Memory {
    /// The paths under a folder, each from that folder.
    fn under(&self, folder: &str) -> impl Iterator<Item = &str> {
        let inside = files::child(folder, "");
        self.0.range(inside.clone()..).map_while(move |(path, _)| path.strip_prefix(&inside))
    }
}

impl Storage for Memory {
    fn kind(&self, real: &str) -> Result<Option<PathKind>> {
        let file = self.0.get(real).map(|&(_, size)| Stat::File { size, executable: false });
        Ok(file.or_else(|| self.under(real).next().map(|_| Stat::Folder)).map(PathKind::Plain))
    }

    fn names(&self, real: &str) -> Result<Vec<String>> {
        let names = self.under(real).filter_map(|path| path.split('/').next());
        Ok(names.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect())
    }

    fn bytes(&self, real: &str) -> Result<Vec<u8>> {
        Ok(self.0[real].0.clone().into_bytes())
    }
}
