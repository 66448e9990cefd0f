//! The keys that `Fn::ForEach` may make, for the guards that read a template before its inputs
//! are known.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Field, Node};

/// The loops of one file, as far as their items are written out.
#[derive(Debug, Default)]
pub struct Loops {
    /// Every item that each identifier takes anywhere in the file.
    items: HashMap<String, HashSet<String>>,
    /// The identifiers whose items are not all written out.
    open: HashSet<String>,
    /// Not even the identifiers are known.
    all_open: bool,
}

impl Loops {
    /// Collects the loops of a file.
    pub fn of(root: &Node) -> Self {
        let mut loops = Self::default();
        root.walk(&mut |node| {
            for [identifier, collection, _] in node.fields().iter().filter_map(as_loop) {
                loops.add(identifier, collection);
            }
        });
        loops
    }

    /// The loops around an included file, which may be any.
    pub fn unknown() -> Self {
        Self { all_open: true, ..Self::default() }
    }

    /// Whether there is no loop, so that each key is as it is written.
    pub fn is_empty(&self) -> bool {
        !self.all_open && self.items.is_empty() && self.open.is_empty()
    }

    fn add(&mut self, identifier: &Node, collection: &Node) {
        // With one of these characters, a text could make a placeholder for another loop to fill.
        let plain = |node: &Node| {
            node.text().filter(|text| !text.contains(['$', '&', '{', '}'])).map(str::to_owned)
        };
        let Some(identifier) = plain(identifier) else {
            self.all_open = true;
            return;
        };
        let items: Option<Vec<_>> = collection.items().iter().map(plain).collect();
        match items.filter(|items| !items.is_empty()) {
            Some(items) => {
                let stripped = |it: &String| it.replace(|c: char| !c.is_ascii_alphanumeric(), "");
                let known = self.items.entry(identifier).or_default();
                known.extend(items.iter().map(stripped));
                known.extend(items);
            }
            None => drop(self.open.insert(identifier)),
        }
    }

    /// Every value that a map may have under `key` once the loops are expanded.
    pub fn values<'a>(&self, map: &'a Node, key: &str) -> Vec<&'a Node> {
        let mut values = Vec::new();
        for field in map.fields() {
            if let Some([_, _, body]) = as_loop(field) {
                values.extend(self.values(body, key));
            }
            values.extend(self.may_make(&field.key, key).then_some(&field.value));
        }
        values
    }

    /// Whether `written` may read `text` once each `${Identifier}` and `&{Identifier}` is filled in.
    pub fn may_make(&self, written: &str, text: &str) -> bool {
        let start = if self.is_empty() { None } else { written.find(['$', '&']) };
        let Some(start) = start else { return written == text };
        let end = written.rsplit_once('}').map_or("", |(_, end)| end);
        let (mut rest, mut reached) = (&written[start..], BTreeSet::from([start]));
        if !text.starts_with(&written[..start]) || !text.ends_with(end) {
            return false;
        }
        // `reached` has the lengths of the starts of `text` that what is read so far can make.
        while let Some((placeholder, after)) = rest.split_once('}') {
            let identifier = placeholder.get(2..).unwrap_or_default();
            if self.all_open || self.open.contains(identifier) {
                return true;
            }
            let Some(items) = self.items.get(identifier) else {
                // One loop may make the identifier of another.
                return identifier.contains('{');
            };
            let literal;
            (literal, rest) = after.split_at(after.find(['$', '&']).unwrap_or(after.len()));
            let spans =
                reached.iter().flat_map(|&from| (from..=text.len()).map(move |to| (from, to)));
            let fits = |&(from, to): &(usize, usize)| {
                text.get(from..to).is_some_and(|item| items.contains(item))
                    && text[to..].starts_with(literal)
            };
            reached = spans.filter(fits).map(|(_, to)| to + literal.len()).collect();
        }
        rest.is_empty() && reached.contains(&text.len())
    }

    /// The types that a resource may have. `None` stands for one that is computed.
    pub fn types<'a>(&self, resource: &'a Node) -> Vec<Option<&'a str>> {
        let is_function = |it: &Field| {
            let is_written = it.key.starts_with("Fn::") && as_loop(it).is_none();
            let choosers = ["Ref", "Fn::FindInMap", "Fn::If", "Fn::Select"];
            (is_written && it.key != "Fn::Transform")
                || choosers.iter().any(|function| self.may_make(&it.key, function))
        };
        let is_computed = matches!(resource.fields(), [only] if is_function(only));
        let written = |kind: &'a Node| kind.text().filter(|text| !text.contains('{'));
        let kinds = self.values(resource, "Type").into_iter().map(written);
        kinds.chain(is_computed.then_some(None)).collect()
    }
}

/// The identifier, collection and body of a loop. An outer loop may make its key too.
fn as_loop(field: &Field) -> Option<&[Node; 3]> {
    let parts: &[Node; 3] = field.value.items().try_into().ok()?;
    let is_named = field.key.starts_with("Fn::ForEach") || field.key.contains('{');
    (is_named && parts[2].is_map()).then_some(parts)
}
