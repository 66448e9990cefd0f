//! A shortcut for files that are plain JSON, which the YAML parser reads several times more slowly.
//!
//! It gives up on whatever is wrong, unusual or past a limit. The YAML parser then reads the file,
//! and words any problem.

use super::node::{Field, Kind, Node, Style, has_repeats};
use super::parse::{MAX_DEPTH, MAX_NODES};

/// Returns the tree that the YAML parser would give, or `None` to leave the text to it.
pub(super) fn read(text: &str) -> Option<Node> {
    let mut reader = Reader { text, at: 0, line: 1, nodes: 0, fields: Vec::new() };
    let root = (reader.peek() == Some(b'{')).then(|| reader.node(0))??;
    reader.peek().is_none().then_some(root)
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    line: u32,
    nodes: usize,
    /// Those of all the maps that are open, so that each map is allocated once, at its size.
    fields: Vec<Field>,
}

impl Reader<'_> {
    /// Passes over white space, and returns the byte after it.
    fn peek(&mut self) -> Option<u8> {
        let bytes = self.text.as_bytes();
        loop {
            match *bytes.get(self.at)? {
                b' ' | b'\t' => {}
                b'\n' => self.line += 1,
                b'\r' if bytes.get(self.at + 1) == Some(&b'\n') => {}
                byte => return Some(byte),
            }
            self.at += 1;
        }
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn node(&mut self, depth: usize) -> Option<Node> {
        let (first, line) = (self.peek()?, self.line);
        self.nodes += 1;
        let levels = depth + usize::from(matches!(first, b'[' | b'{'));
        if levels > MAX_DEPTH || self.nodes > MAX_NODES {
            return None;
        }
        let kind = match first {
            b'"' => Kind::Scalar(self.string()?, Style::Quoted),
            b'[' => {
                let mut items = Vec::new();
                self.each(b']', |it| it.node(depth + 1).map(|item| items.push(item)))?;
                items.shrink_to_fit();
                Kind::List(items)
            }
            b'{' => {
                let start = self.fields.len();
                self.each(b'}', |it| it.field(depth + 1).map(|field| it.fields.push(field)))?;
                let fields = Vec::from_iter(self.fields.drain(start..));
                (!has_repeats(&fields)).then_some(Kind::Map(fields))?
            }
            _ => Kind::Scalar(self.word()?, Style::Plain),
        };
        Some(Node { line, kind })
    }

    /// Reads from an opening bracket to the one that closes it.
    fn each(&mut self, close: u8, mut read: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.at += 1;
        if self.take(close) {
            return Some(());
        }
        loop {
            read(self)?;
            if !self.take(b',') {
                return self.take(close).then_some(());
            }
        }
    }

    fn field(&mut self, depth: usize) -> Option<Field> {
        let Node { line, kind: Kind::Scalar(key, Style::Quoted) } = self.node(depth)? else {
            return None;
        };
        let value = self.take(b':').then(|| self.node(depth))??;
        Some(Field { key, line, value })
    }

    fn string(&mut self) -> Option<String> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let (mut end, mut is_plain) = (start + 1, true);
        loop {
            match *bytes.get(end)? {
                b'"' => break,
                b'\\' => (end, is_plain) = (end + 1, false),
                b' '..=b'~' => {}
                _ => is_plain = false,
            }
            end += 1;
        }
        self.at = end + 1;
        if is_plain {
            return Some(self.text[start + 1..end].to_owned());
        }
        let quoted = &self.text[start..=end];
        let is_odd = |it: char| it.is_control() || ('\u{fdd0}'..='\u{ffff}').contains(&it);
        if quoted.contains(is_odd) { None } else { serde_json::from_str(quoted).ok() }
    }

    /// A number, `true`, `false` or `null`.
    fn word(&mut self) -> Option<String> {
        let rest = &self.text[self.at..];
        let word =
            &rest[..rest.find(|it: char| !it.is_ascii_alphanumeric() && !"+-.".contains(it))?];
        self.at += word.len();
        let is_json =
            matches!(word, "true" | "false" | "null") || word.parse::<serde_json::Number>().is_ok();
        is_json.then(|| word.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::template::Document;

    const SAMPLE: &str = "\r\n{\"a\": [1, -2.50, 1e5, true, null, [], {}],\n  \"b\\n\" :\n {\"<<\": \
        \"é \\u00e9 \\\" \\\\ \\/ # [-, x\", \"\": \"\"},\r\n\t\"c\": [\n{\"d\": \" 012 \"}\n]}\n";

    /// Returns whether the shortcut took the text.
    fn agrees(text: &str) -> bool {
        let Some(root) = read(text) else { return false };
        assert!(serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(), "{text:?}");
        // YAML forbids a tab in some places where JSON has one.
        match Document::parse_yaml("t", text) {
            Ok(slow) => assert_eq!((root, vec![]), (slow.root, slow.duplicates), "{text:?}"),
            Err(problem) => assert!(text.contains('\t'), "{problem}: {text:?}"),
        }
        true
    }

    #[test]
    fn whatever_it_takes_is_what_the_yaml_parser_reads() {
        assert!(agrees(SAMPLE));
        let mut rng = StdRng::seed_from_u64(1);
        let pieces = Vec::from_iter("{}[],:\"\\ \n\r\t#-.0a\u{7f}\u{85}\u{2028}\u{feff}😀".chars());
        let mut edited = || {
            let mut text = Vec::from_iter(SAMPLE.chars());
            let at = rng.random_range(0..text.len());
            text.splice(at..at + rng.random_range(0..2), pieces.choose(&mut rng).copied());
            String::from_iter(text)
        };
        let taken = (0..2000).filter(|_| agrees(&edited())).count();
        assert!((200..1800).contains(&taken), "{taken}");
    }

    #[test]
    fn a_repeated_key_and_a_passed_limit_are_left_to_the_yaml_parser() {
        let nested = |depth| format!("{{\"a\": {}1{}}}", "[".repeat(depth), "]".repeat(depth));
        assert!(agrees(&nested(MAX_DEPTH - 1)));
        let long = format!("{{\"a\": [{}1]}}", "1,".repeat(MAX_NODES - 3));
        for text in [r#"{"a": 1, "a": 2}"#, &nested(MAX_DEPTH), &long] {
            assert!(read(text).is_none());
        }
    }

    #[test]
    #[ignore = "needs STACKGATE_TEST_DATA"]
    fn real_templates_in_json_take_the_shortcut() {
        let folder = testkit::tools::test_data("templates");
        let text = |path: &str| std::fs::read_to_string(folder.join(path)).unwrap();
        let index: serde_json::Map<_, _> = serde_json::from_str(&text("expected.json")).unwrap();
        let taken = index.keys().filter(|path| agrees(&text(path))).count();
        assert!(taken > index.len() / 5, "{taken}");
    }
}
