//! Reading the files that `AWS::Include` brings in, for what they import, export and point to.

use std::collections::HashMap;
use std::ptr;
use std::sync::Arc;

use super::bundle::{Bundle, Link};
use super::cache::ParsedTemplate;
use crate::catalog::artifacts::Content;
use crate::files::Files;
use crate::model::{Address, Problem};
use crate::template::{Document, MAX_BYTES, Node};

/// Of one member's included files, with the templates that include them. What is past this stays
/// unread, and the member's plan says so.
const MAX_ASSEMBLED_BYTES: usize = 8 << 20;

/// Reads the included files of one bundle.
#[derive(Default)]
pub(super) struct Includes {
    bytes: usize,
}

impl Includes {
    /// Adds the template at `address` to [`Bundle::assembled`], if it includes anything. Returns an
    /// error for each local path in an included file. A file that is broken is left to packaging.
    pub fn assemble(
        &mut self,
        files: &dyn Files,
        source: &ParsedTemplate,
        address: &Address,
        bundle: &mut Bundle,
    ) -> Vec<Problem> {
        let (root, mut included, mut problems) = (source.template.root(), HashMap::new(), vec![]);
        for (index, site) in source.survey.sites.iter().enumerate() {
            let name = match (site.content, bundle.links.get(&(address.clone(), index))) {
                (Content::Include, Some(Link::To(name))) => Some(name.clone()),
                (Content::Include, None) => {
                    site.path.as_ref().and_then(|it| source.target(it).ok())
                }
                _ => None,
            };
            let Some(name) = name else { continue };
            let Some(file) = self.read(files, bundle, &name) else { continue };
            problems.extend(site.paths_in_included(root, &file).into_iter().map(|(path, line)| {
                let message = format!(
                    "`{path}` is a local path in an included file, where nothing is packaged. Move \
                     the resource into `{}` or into a nested stack.",
                    source.template.file()
                );
                Problem::error(message).at(&name, line)
            }));
            included.extend(site.holder(root).map(|it| (ptr::from_ref(it), file)));
        }
        if !included.is_empty() {
            self.bytes += source.text.len();
            let file_of = |call: &Node| included.get(&ptr::from_ref(call.get("Parameters")?));
            bundle.assembled.insert(address.clone(), Arc::new(source.template.assemble(&file_of)));
        }
        problems
    }

    fn read(&mut self, files: &dyn Files, bundle: &Bundle, name: &str) -> Option<Node> {
        if self.bytes > MAX_ASSEMBLED_BYTES {
            return None;
        }
        let bytes = match bundle.snippets.get(name) {
            Some(bytes) => bytes.clone(),
            None => files.read_up_to(name, MAX_BYTES as u64).ok()?,
        };
        self.bytes += bytes.len();
        let root = Document::parse(name, &bytes).ok()?.root;
        // Aliases can make far more of a file than its size tells.
        root.walk(&mut |node| self.bytes += 1 + node.text().map_or(0, str::len) / 8);
        Some(root)
    }
}
