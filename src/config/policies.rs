//! An environment's `policies:`: which Guard rules judge its stacks, and who may override them.

use std::collections::BTreeSet;

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::environment::APPROVER;
use super::reader::{Format, Reader, given};
use crate::files::{self, FileError, Files};
use crate::model::Level;
use crate::template::{Field, Kind, Node};

const KEYS: [&str; 3] = ["files", "level", "owners"];
const LEVELS: [(&str, Level); 2] = [("block", Level::Block), ("warn", Level::Warn)];
/// Each is a process of its own for each stack.
const MAX_POLICIES: usize = 20;

const PATTERN: Format = Format {
    expected: "files, folders or patterns from the repository's root, such as `policies/*.guard`",
    accepts: |text| {
        let pattern =
            files::join("", text).ok().filter(|it| !it.is_empty() && !it.starts_with('!'));
        // Each environment of a group reads it, and compiling is slow.
        pattern.is_some_and(|pattern| Glob::new(&pattern).is_ok())
    },
};
const OWNER: Format = Format {
    expected: "`\"@person\"` or `\"@org/team\"`",
    accepts: |text| text.starts_with('@') && (APPROVER.accepts)(text),
};

/// A set of rule files, with what their findings mean.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Policy {
    /// Paths or patterns from the repository's root.
    pub files: Vec<String>,
    pub level: Level,
    /// Who may override its findings, in lower case. With none, nobody may.
    pub owners: BTreeSet<String>,
}

impl Policy {
    /// Whether a path is among its rule files.
    pub fn has_file(&self, path: &str) -> bool {
        self.files.iter().filter_map(|it| matcher(it)).any(|it| it.is_match(path))
    }

    /// Lists the files that one of its patterns matches.
    pub fn matches(pattern: &str, files: &dyn Files) -> Result<Vec<String>, FileError> {
        let root = match pattern.find(['*', '?', '[', '{']) {
            Some(wildcard) => files::parent(&pattern[..wildcard]),
            None => pattern,
        };
        let mut paths = match files.stat(root) {
            Err(FileError::Missing(_)) => Vec::new(),
            Ok(files::Stat::File { .. }) => vec![root.to_owned()],
            Ok(files::Stat::Folder) => files.list(root)?,
            Err(error) => return Err(error),
        };
        let matcher = matcher(pattern).unwrap_or_default();
        paths.retain(|path| matcher.is_match(path));
        Ok(paths)
    }
}

impl super::Config {
    /// Whether any environment has a policy.
    pub fn has_policies(&self) -> bool {
        self.environments.values().any(|environment| !environment.policies.is_empty())
    }
}

/// A pattern that matches a folder matches the `.guard` files in it, at any depth.
fn matcher(pattern: &str) -> Option<GlobSet> {
    let glob = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).build().ok();
    let inside = files::child(pattern, "**/*.[gG][uU][aA][rR][dD]");
    GlobSetBuilder::new().add(glob(pattern)?).add(glob(&inside)?).build().ok()
}

/// Reads a list of policies, or one without the brackets.
pub(super) fn read_all(reader: &mut Reader, field: &Field) -> Vec<Policy> {
    let items = match &field.value.kind {
        Kind::List(items) => items,
        _ => std::slice::from_ref(&field.value),
    };
    if let Some(extra) = items.get(MAX_POLICIES) {
        let fix = "List several `files` in one.";
        reader.error(extra.line, format!("There are more than {MAX_POLICIES} policies. {fix}"));
    }
    items.iter().take(MAX_POLICIES).filter_map(|item| read(reader, item)).collect()
}

fn read(reader: &mut Reader, item: &Node) -> Option<Policy> {
    reader.only(item.fields(), &KEYS);
    let [files, level, owners] = KEYS.map(|key| given(item, key));
    let Some(files) = files.filter(|it| it.value.kind != Kind::List(Vec::new())) else {
        return reader
            .fail(item.line, "A policy needs `files`: `{files: [\"policies/*.guard\"]}`.");
    };
    let patterns: Vec<String> = reader.texts(files, &PATTERN);
    let owners: Vec<String> = owners.map(|it| reader.texts(it, &OWNER)).unwrap_or_default();
    Some(Policy {
        files: patterns.iter().filter_map(|pattern| files::join("", pattern).ok()).collect(),
        level: level.map_or(Some(Level::Block), |it| reader.choice(it, &LEVELS))?,
        owners: owners.iter().map(|name| name.to_lowercase()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::source::in_memory;

    fn load(policies: &str) -> Result<Vec<Policy>, String> {
        let text = format!("components: {{}}\nenvironments:\n  prod:\n    policies: {policies}");
        let loaded = Config::load(&*in_memory(&[("stackgate.yml", text.as_str())]));
        let config = loaded.map_err(|problems| problems[0].to_string())?;
        Ok(config.unwrap().environments["prod"].policies.clone())
    }

    #[test]
    fn a_policy_blocks_unless_it_says_otherwise_and_a_mistake_is_named() {
        let written = "[{files: ./rules/, owners: '@Acme/Security'}, {files: [a, b], level: Warn}]";
        let [first, second] = &load(written).unwrap()[..] else { panic!("two policies") };
        let owners = BTreeSet::from(["@acme/security".to_owned()]);
        assert_eq!(*first, Policy { files: vec!["rules".into()], level: Level::Block, owners });
        assert_eq!(second.level, Level::Warn);
        for (written, expected) in [
            ("[rules/*.guard]", "stackgate.yml:4: A policy needs `files`"),
            ("{files: []}", "A policy needs `files`"),
            ("{files: ../rules}", "`files` takes files, folders or patterns"),
            ("{files: 'rules/[a'}", "`files` takes files, folders or patterns"),
            ("{files: a, level: error}", "`level` cannot be `error`"),
            ("{files: a, owner: '@b'}", "Did you mean `owners`?"),
            ("{files: a, owners: [codeowners]}", "`owners` takes"),
        ] {
            let error = load(written).unwrap_err();
            assert!(error.contains(expected), "{written}: {error}");
        }
    }

    #[test]
    fn a_folder_stands_for_the_guard_files_in_it() {
        let paths = ["p/README.md", "p/a.guard", "p/deep/b.GUARD", "p/c.rules"];
        let files = in_memory(&paths.map(|path| (path, "")));
        for (pattern, expected) in [
            ("p", "p/a.guard p/deep/b.GUARD"),
            ("p/*.guard", "p/a.guard"),
            ("**/*.guard", "p/a.guard"),
            ("p/c.rules", "p/c.rules"),
            ("q/*.guard", ""),
        ] {
            assert_eq!(Policy::matches(pattern, &*files).unwrap().join(" "), expected, "{pattern}");
        }
    }
}
