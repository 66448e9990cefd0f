//! The folder of `plan --templates-out`: each stack's packaged template, and an index of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::engine::Packages;
use crate::masking::without_secrets;
use crate::model::{Address, MemberName, Plan};
use crate::render;

const INDEX: &str = "index.json";
const SUFFIX: &str = ".template.json";

/// What git ignores is neither zipped with the code around it, nor taken for a change. This file
/// also marks the folder as one that may be emptied.
const IGNORE: (&str, &str) = (".gitignore", "# Written by `stackgate plan --templates-out`.\n*\n");

/// Leaves room for a number and the suffix within the 255 bytes of a file's name.
const STEM_CHARACTERS: usize = 200;

/// A folder that is ours, and holds nothing of an earlier plan.
pub struct TemplateFolder(PathBuf);

impl TemplateFolder {
    /// Makes the folder, or takes an earlier plan's files out of it, so that a plan which breaks
    /// off leaves none to be taken for its own.
    pub fn prepare(path: &Path) -> Result<Self> {
        let folder = Self(path.to_owned());
        folder
            .empty()
            .with_context(|| format!("preparing `{}` for the templates", path.display()))?;
        folder.write(IGNORE.0, IGNORE.1)?;
        Ok(folder)
    }

    fn empty(&self) -> Result<()> {
        fs::create_dir_all(&self.0)?;
        let entries = fs::read_dir(&self.0)?.collect::<Result<Vec<_>, _>>()?;
        let is_ours = fs::read_to_string(self.0.join(IGNORE.0)).is_ok_and(|text| text == IGNORE.1);
        ensure!(is_ours || entries.is_empty(), "it holds other files. Name a new or empty folder");
        for entry in entries {
            if entry.file_name().to_str().is_some_and(|it| it == INDEX || it.ends_with(SUFFIX)) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Writes the templates of the plan's members, and then the index.
    pub fn fill(&self, plan: &Plan, packages: &Packages) -> Result<()> {
        let (mut taken, mut files) = (BTreeSet::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for (member, package) in packages.iter().filter(|(name, _)| plan.member(name).is_some()) {
            let root = (&Address::default(), &package.template);
            for (address, template) in [root].into_iter().chain(&package.children) {
                let child = |id: &str| package.children.get(&address.child(id)).map(|it| &**it);
                let name = file_name(member, address, &mut taken);
                self.write(&name, &(without_secrets(template, child).to_json() + "\n"))?;
                files.entry(member).or_default().insert(address.clone(), name);
            }
        }
        self.write(
            INDEX,
            &(render::json::pretty(render::json::template_index(plan, &files)) + "\n"),
        )
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.0.join(name);
        fs::write(&path, text).with_context(|| format!("writing `{}`", path.display()))
    }
}

/// Makes a name such as `prod.app.Child.template.json`, which differs from those `taken` in more
/// than its letter case.
fn file_name(member: &MemberName, stack: &Address, taken: &mut BTreeSet<String>) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-_".contains(c) { c } else { '.' };
    let stem =
        String::from_iter(format!("{member}/{stack}").chars().map(plain).take(STEM_CHARACTERS));
    let stem = stem.trim_matches('.');
    let mut name = format!("{stem}{SUFFIX}");
    for number in 2.. {
        if taken.insert(name.to_lowercase()) {
            break;
        }
        name = format!("{stem}-{number}{SUFFIX}");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stack_gets_a_plain_file_name_of_its_own() {
        let mut taken = BTreeSet::new();
        for (member, stack, expected) in [
            ("prod/app", "", "prod.app"),
            ("prod/app", "Db/Alarms", "prod.app.Db.Alarms"),
            ("prod/app:DB", "Alarms", "prod.app.DB.Alarms-2"),
            ("../up", "", "up"),
        ] {
            let name = file_name(&member.into(), &stack.into(), &mut taken);
            assert_eq!(name, format!("{expected}{SUFFIX}"));
        }
    }
}
