//! Files in memory, for tests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::tree::{FileTree, PathKind, Storage};
use crate::files::{self, Files, Stat};

pub fn in_memory(files: &[(&str, &str)]) -> Arc<dyn Files> {
    let files = files.iter().map(|(path, text)| (path.to_string(), text.to_string()));
    Arc::new(FileTree(Memory(files.collect())))
}

struct Memory(BTreeMap<String, String>);

impl Storage for Memory {
    fn kind(&self, real: &str) -> Result<Option<PathKind>> {
        let file = self.0.get(real).map(|t| Stat::File { size: t.len() as u64, executable: false });
        let folder = (!self.names(real)?.is_empty()).then_some(Stat::Folder);
        Ok(file.or(folder).map(PathKind::Plain))
    }

    fn names(&self, real: &str) -> Result<Vec<String>> {
        let inside = files::child(real, "");
        let names = self.0.keys().filter_map(|path| path.strip_prefix(&inside)?.split('/').next());
        Ok(names.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect())
    }

    fn bytes(&self, real: &str) -> Result<Vec<u8>> {
        Ok(self.0[real].clone().into_bytes())
    }
}
