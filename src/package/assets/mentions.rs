//! Which resources name an asset's key.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use crate::model::Address;
use crate::template::{Node, Template};

/// A stack's address, and the logical id of a resource in it. The id is empty for other sections.
pub type Holder = (Address, String);

/// Finds those of `keys` that a template or its children name, each with where.
pub fn mentions<'k>(
    root: &Template,
    children: &BTreeMap<Address, Arc<Template>>,
    keys: impl IntoIterator<Item = &'k str>,
) -> BTreeMap<&'k str, BTreeSet<Holder>> {
    // Looking each word up keeps this linear, however many keys there are.
    let by_hash: HashMap<_, Vec<&str>> = keys.into_iter().into_group_map_by(|key| hash_in(key));
    let (mut found, top) = (BTreeMap::<_, BTreeSet<_>>::new(), Address::default());
    for (stack, template) in children.iter().map(|(at, it)| (at, &**it)).chain([(&top, root)]) {
        let resources = template.section("Resources").iter().map(|it| (it.key.as_str(), &it.value));
        let others = template.root().fields().iter().filter(|it| it.key != "Resources");
        for (id, node) in resources.chain(others.map(|it| ("", &it.value))) {
            for text in texts(node) {
                let keys = words(text).unique().filter_map(|word| by_hash.get(word)).flatten();
                for key in keys.filter(|key| text.contains(**key)) {
                    found.entry(*key).or_default().insert((stack.clone(), id.to_owned()));
                }
            }
        }
    }
    found
}

/// Finds the key that a deployed resource has in the place of `key`: the only one of the same form
/// that is not still in use.
pub fn earlier_key(resource: &Node, key: &str, is_in_use: impl Fn(&str) -> bool) -> Option<String> {
    let hash = hash_in(key);
    let alike = texts(resource).into_iter().flat_map(|text| {
        let hashes = words(text).filter(|word| word.len() == hash.len());
        hashes.map(|other| key.replacen(hash, other, 1)).filter(|it| text.contains(it.as_str()))
    });
    alike.filter(|it| !is_in_use(it)).unique().exactly_one().ok()
}

fn texts(node: &Node) -> Vec<&str> {
    let mut texts = Vec::new();
    node.walk(&mut |it| texts.extend(it.text()));
    texts
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric())
}

/// The part of a key that tells it from others, which is its longest word.
fn hash_in(key: &str) -> &str {
    words(key).max_by_key(|word| word.len()).unwrap_or(key)
}
