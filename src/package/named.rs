//! A package that knows its stack's real name, for a change set that is made under a scratch name.

use std::sync::Arc;

use super::pack::{MAX_INLINE_BYTES, MAX_TEMPLATE_BYTES, key_of};
use super::{Blob, Body, Package, Upload};
use crate::catalog::{SAM_APPLICATION, is_sam};
use crate::template::{Field, Kind, Node};

const STACK_NAME: &str = "AWS::StackName";

impl Package {
    /// This package with `name` in place of `AWS::StackName` in its root template. `None` where that
    /// does not read the name, or would be too large to send.
    pub fn named(&self, name: &str) -> Option<Self> {
        let mut root = self.template.root().clone();
        let uses = |is_hashed: bool| match is_hashed && !self.template.has_extensions() {
            true => NameUses::Fallible,
            false => NameUses::All,
        };
        for Field { key, value, .. } in root.fields_mut() {
            if key == "Resources" && value.is_map() {
                for Field { value: resource, .. } in value.fields_mut() {
                    put_name(resource, name, uses(is_hashed_by_sam(resource)));
                }
            } else {
                put_name(value, name, uses(key == "Globals"));
            }
        }
        if root == *self.template.root() {
            return None;
        }
        self.with_root(root)
    }

    /// This package with an edited root template, which is never to be executed. `None` where that is
    /// too large to send.
    pub fn with_root(&self, root: Node) -> Option<Self> {
        let (text, mut uploads) = (root.to_json(), self.uploads.clone());
        let body = match text.len() {
            size if size <= MAX_INLINE_BYTES => Body::Inline(text.into()),
            size if size <= MAX_TEMPLATE_BYTES => {
                let blob = Blob::of_bytes(text.into_bytes());
                let key = key_of(&blob, ".template");
                let url = format!("{}/{key}", self.bucket_url.as_ref()?);
                uploads.push(Upload { key, blob });
                Body::Url(url)
            }
            _ => return None,
        };
        let template = Arc::new(self.template.with_root(root));
        Some(Self { body, template, uploads, ..self.clone() })
    }
}

/// SAM puts a hash of these resources' text into the logical ids that it makes, so their text must
/// stay as it will be sent. Under `AWS::LanguageExtensions`, SAM is given the name filled in.
fn is_hashed_by_sam(resource: &Node) -> bool {
    let kind = resource.get("Type").and_then(Node::text).unwrap_or_default();
    is_sam(kind) && kind != SAM_APPLICATION
}

/// Which uses of the name are replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NameUses {
    All,
    /// Those in a function that fails when it is given another name.
    Fallible,
}

fn put_name(node: &mut Node, name: &str, reach: NameUses) {
    if reach == NameUses::All {
        if node.fields().len() == 1 && node.get("Ref").and_then(Node::text) == Some(STACK_NAME) {
            *node = Node::string(name, node.line);
        }
        if let Some(text) = node.get_mut("Fn::Sub").and_then(Node::sub_text_mut) {
            *text = text.replace(&format!("${{{STACK_NAME}}}"), name);
        }
    }
    if let Kind::List(items) = &mut node.kind {
        items.iter_mut().for_each(|item| put_name(item, name, reach));
    }
    for field in node.fields_mut() {
        let is_fallible = matches!(field.key.as_str(), "Fn::FindInMap" | "Fn::Select");
        put_name(&mut field.value, name, if is_fallible { NameUses::All } else { reach });
    }
}
