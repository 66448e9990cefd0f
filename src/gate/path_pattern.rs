//! Path patterns with `*`, `?`, `**` and `\`, matched without being compiled.
//!
//! A CODEOWNERS file may have 100,000 lines. As regular expressions they would take gigabytes.

/// One step for each part between slashes.
#[derive(Debug, Clone)]
pub struct PathPattern(Vec<Token<Vec<Token<Option<u8>>>>>);

/// A part of a pattern, over the steps of a path or over the bytes of a name.
#[derive(Debug, Clone, PartialEq)]
enum Token<T> {
    /// Any number of them, or none.
    Many,
    One(T),
}

use Token::{Many, One};

impl PathPattern {
    /// Returns `None` where it ends in a `\` that escapes nothing.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut bytes, mut tokens) = (text.bytes(), Vec::new());
        while let Some(byte) = bytes.next() {
            tokens.push(match byte {
                b'*' => Many,
                b'?' => One(None),
                b'\\' => One(Some(bytes.next()?)),
                byte => One(Some(byte)),
            });
        }
        let step = |name: &[_]| if name == [Many, Many] { Many } else { One(name.to_vec()) };
        let mut steps = Vec::from_iter(tokens.split(|it| *it == One(Some(b'/'))).map(step));
        // `a/**` is what is in `a`, and not `a` itself.
        if steps.last() == Some(&Many) {
            steps.push(One(vec![Many]));
        }
        Some(Self(steps))
    }

    /// Whether it matches the whole of a path, which is given as its steps.
    pub fn matches(&self, steps: &[&str]) -> bool {
        matches(&self.0, steps, |name, step| {
            matches(name, step.as_bytes(), |wanted, byte| wanted.is_none_or(|it| it == *byte))
        })
    }
}

/// After a mismatch only the last [`Many`] takes one more item, so this is never exponential.
fn matches<T, I>(pattern: &[Token<T>], items: &[I], fits: impl Fn(&T, &I) -> bool) -> bool {
    let (mut token, mut item, mut retry) = (0, 0, None);
    while item < items.len() {
        (token, item, retry) = match (pattern.get(token), retry) {
            (Some(Many), _) => (token + 1, item, Some((token + 1, item + 1))),
            (Some(One(it)), _) if fits(it, &items[item]) => (token + 1, item + 1, retry),
            (_, Some((token, item))) => (token, item, Some((token, item + 1))),
            (_, None) => return false,
        };
    }
    pattern[token..].iter().all(|it| matches!(it, Many))
}

#[cfg(test)]
mod tests {
    use globset::GlobBuilder;
    use itertools::Itertools;

    use super::*;

    fn paths(steps: &[&'static str]) -> Vec<Vec<&'static str>> {
        (1..=3)
            .flat_map(|n| vec![steps.to_vec(); n].into_iter().multi_cartesian_product())
            .collect()
    }

    #[test]
    fn agrees_with_a_glob_library() {
        let paths = paths(&["a", "ab", "abab", "*"]);
        for pattern in self::paths(&["a", "*", "**", "*ab", "a**?", "\\*"]) {
            let pattern = pattern.join("/");
            let glob = GlobBuilder::new(&pattern).literal_separator(true).build().unwrap();
            let (theirs, ours) = (glob.compile_matcher(), PathPattern::parse(&pattern).unwrap());
            for path in &paths {
                assert_eq!(
                    ours.matches(path),
                    theirs.is_match(path.join("/")),
                    "{pattern} {path:?}"
                );
            }
        }
    }
}
