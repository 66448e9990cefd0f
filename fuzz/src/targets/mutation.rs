//! Edits a document as a tree. Most edits of its bytes would get no further than the YAML parser.

use std::mem::replace;

use rand::prelude::*;

use super::{Target, input};
use crate::template::{Document, Kind, Node, Style};

impl Target {
    /// Changes one node in one of an input's files. Returns `None` to leave the input to libFuzzer.
    pub fn mutate(&self, input: &[u8], seed: u32) -> Option<Vec<u8>> {
        let mut random = SmallRng::seed_from_u64(seed.into());
        random.random_bool(0.6).then_some(())?;
        let mut files = input::split(input);
        let file = files.choose_mut(&mut random)?;
        let mut root = Document::parse("", file.1).ok().filter(|it| it.root.text().is_none())?.root;

        let mut nodes = Vec::new();
        root.walk(&mut |node| nodes.push(node));
        let (mut countdown, mut other) =
            (random.random_range(0..nodes.len()), (*nodes.choose(&mut random)?).clone());
        let words = Vec::from_iter(self.words.split_whitespace());
        if random.random() {
            other = plain(words.choose(&mut random)?);
        }
        let own_key = nodes.choose(&mut random)?.fields().choose(&mut random);
        let word = own_key.map_or(*words.choose(&mut random)?, |it| &it.key).to_owned();
        root.walk_mut(&mut |node| {
            if countdown == 0 {
                edit(node, other.clone(), &word, &mut random);
            }
            countdown = countdown.wrapping_sub(1);
        });
        let json = root.to_json();
        file.1 = json.as_bytes();
        Some(input::join(&files))
    }
}

fn plain(text: &str) -> Node {
    Node { line: 1, kind: Kind::Scalar(text.to_owned(), Style::Plain) }
}

fn edit(node: &mut Node, other: Node, word: &str, random: &mut SmallRng) {
    let list = |items| Node { line: 1, kind: Kind::List(items) };
    match (random.random_range(0..8), &mut node.kind) {
        (0..3, Kind::Map(_)) => node.set(word, other),
        (3, Kind::Map(fields)) if !fields.is_empty() => {
            fields.remove(random.random_range(0..fields.len()));
        }
        (4, Kind::Map(fields)) if !fields.is_empty() => {
            let at = random.random_range(0..fields.len());
            fields[at].key = word.to_owned();
        }
        (0..3, Kind::List(items)) => items.insert(random.random_range(0..=items.len()), other),
        (3, Kind::List(items)) => drop(items.pop()),
        (0, Kind::Scalar(text, _)) => text.push_str(other.text().unwrap_or(word)),
        (1, Kind::Scalar(text, _)) => text.push_str(&format!("${{{word}}}")),
        (5, _) => *node = Node::map([(word, replace(node, plain("")))], 1),
        (6, _) => *node = Node::map([(word, list(vec![other, replace(node, plain(""))]))], 1),
        _ => *node = other,
    }
}
