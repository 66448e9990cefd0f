//! The text of the bot's answers.

use std::fmt::Write;

use derive_more::Display;

use crate::model::prose::{clip, code, short_list};
use crate::pull::JobResult;
use crate::render::sentence;

/// Keeps a reply within GitHub's limit, and readable.
const MAX_ITEMS: usize = 30;
const MAX_ITEM_CHARS: usize = 1000;

/// An answer, in Markdown. Its sentences are escaped, so they may hold anyone's text.
#[derive(Display)]
pub struct Reply(String);

impl Reply {
    /// Starts a reply with a sentence.
    pub fn new(first: impl AsRef<str>) -> Self {
        Self(sentence(first.as_ref()))
    }

    /// Takes Markdown as it is, so it is for our own text alone.
    pub fn markdown(text: &str) -> Self {
        Self(text.to_owned())
    }

    /// Adds a list of sentences, cut short where it is long.
    pub fn list(mut self, items: impl IntoIterator<Item = impl ToString>) -> Self {
        let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
        if !items.is_empty() {
            self.0.push('\n');
        }
        for item in items.iter().take(MAX_ITEMS) {
            let _ = write!(self.0, "\n- {}", sentence(&clip(item, MAX_ITEM_CHARS)));
        }
        if items.len() > MAX_ITEMS {
            let _ = write!(self.0, "\n- and {} more", items.len() - MAX_ITEMS);
        }
        self
    }

    /// Adds a last line that people do not see, for a script to read.
    pub fn with_result(self, result: JobResult) -> Self {
        Self(format!("{}\n\n<!-- stackgate:result {} -->", self.0, <&str>::from(result)))
    }

    /// Adds a paragraph, if there is one.
    pub fn then(mut self, next: Option<impl AsRef<str>>) -> Self {
        if let Some(next) = next {
            let _ = write!(self.0, "\n\n{}", sentence(next.as_ref()));
        }
        self
    }
}

/// Lists names as code, such as `` `a`, `b` and 3 more ``.
pub fn names(names: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 10;
    let names: Vec<_> = names.into_iter().map(|name| code(name.to_string())).collect();
    short_list(&names, SHOWN, ", ", " and ")
}

#[cfg(test)]
mod tests {
    use testkit::limits::stated;

    use super::*;

    #[test]
    fn a_list_past_its_limits_says_so() {
        let list = |items: Vec<String>| Reply::new("First").list(items).to_string();
        let most = stated("Items in a reply's list", 30);
        let [at, past] = [most, most + 1].map(|count| list(vec!["item".into(); count]));
        assert_eq!((at.matches("- item").count(), past), (most, format!("{at}\n- and 1 more")));

        let most = stated("One such item", 1000);
        assert!(list(vec!["é".repeat(most)]).ends_with(&"é".repeat(most)));
        assert!(list(vec!["é".repeat(most + 1)]).ends_with("é…"));
    }
}
