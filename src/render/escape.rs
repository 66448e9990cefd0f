//! Keeps users' text as text.

use askama::filters::{Html, Safe, escape};

use crate::model::prose::{clip, code};

/// Enough for any error of CloudFormation's, and little enough that one cannot fill a comment.
const MARKDOWN_CHARACTERS: usize = 2000;

/// A sentence. It has no `Display`, so that a template must say which format it is escaped for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Text(String);

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Self(plain(text.as_ref()))
    }
}

impl Text {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The sentence as it is, for a terminal or for a place that escapes by itself.
    pub fn plain(&self) -> &str {
        &self.0
    }

    pub fn markdown(&self) -> String {
        let text = self.fenced();
        let mut out = String::new();
        for (is_code, span) in spans(&text) {
            if is_code {
                out.push_str(&code(span));
            } else {
                push_prose(&mut out, span);
            }
        }
        defuse_start(out.trim().to_owned())
    }

    /// The sentence as Markdown for a table, where a pipe ends the cell even inside a code span.
    pub fn cell(&self) -> String {
        self.markdown().replace('|', "\\|")
    }

    /// The sentence for a line of a code block that starts with something else.
    pub fn fenced(&self) -> String {
        clip(&self.0, MARKDOWN_CHARACTERS)
    }

    pub fn html(&self) -> Safe<String> {
        let span = |(is_code, span): (bool, &str)| {
            let Ok(escaped) = escape(span, Html);
            if is_code { format!("<code>{escaped}</code>") } else { escaped.to_string() }
        };
        Safe(spans(&self.0).map(span).collect())
    }
}

/// A sentence as Markdown on one line. Whatever it holds, it cannot add structure, a link or a
/// mention. `#12` still links to that pull request.
pub fn sentence(text: &str) -> String {
    Text::from(text).markdown()
}

/// One line that a terminal takes no orders from, and that cannot hide or reorder its own text.
pub fn plain(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\r' => {}
            '\n' | '\t' | '\u{2028}' | '\u{2029}' => out.push(' '),
            _ if c.is_control() || is_invisible(c) => out.extend(c.escape_unicode()),
            _ => out.push(c),
        }
    }
    out
}

/// Direction overrides, zero-width spaces and tag characters.
fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Splits a sentence into prose and code. A backtick that nothing closes stays in the prose.
fn spans(text: &str) -> impl Iterator<Item = (bool, &str)> {
    let paired = text.matches('`').count() / 2 * 2;
    let spans = text.splitn(paired + 1, '`').enumerate();
    spans.map(|(at, span)| (at % 2 == 1, span)).filter(|(_, span)| !span.is_empty())
}

fn push_prose(out: &mut String, prose: &str) {
    for (at, word) in prose.split(' ').enumerate() {
        if at > 0 {
            out.push(' ');
        }
        if would_link(word) {
            out.push_str(&code(word));
        } else {
            push_word(out, word);
        }
    }
}

/// GitHub finds mentions and links after it has undone escapes, so only a code span stops them.
fn would_link(word: &str) -> bool {
    let elsewhere = word.rsplit_once('#').is_some_and(|(repository, _)| repository.contains('/'));
    elsewhere || word.contains('@') || word.contains("://") || word.to_lowercase().contains("www.")
}

/// Escapes no more than it must, since the Markdown is also read as it is, in mail and in logs.
fn push_word(out: &mut String, word: &str) {
    let mut chars = word.chars().peekable();
    while let Some(c) = chars.next() {
        let inside_word = out.ends_with(char::is_alphanumeric)
            && chars.peek().is_some_and(|next| next.is_alphanumeric());
        match c {
            '<' => out.push_str("&lt;"),
            '&' => out.push_str("&amp;"),
            '`' => out.push_str("&#96;"),
            '\\' => out.push_str("&#92;"),
            '_' if inside_word => out.push(c),
            '(' | ':' if !out.ends_with(']') => out.push(c),
            '*' | '_' | '~' | '$' | '(' | ':' => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
}

/// Keeps a sentence that starts a line from opening a heading, a list, a quote or a rule, and from
/// reading as a command.
fn defuse_start(mut text: String) -> String {
    let digits = text.len() - text.trim_start_matches(|c: char| c.is_ascii_digit()).len();
    let rest = &text[digits..];
    let is_reference =
        rest.strip_prefix('#').is_some_and(|n| n.starts_with(|c: char| c.is_ascii_digit()));
    let opens = match digits {
        0 => rest.starts_with(['#', '>', '-', '+', '=', '[', '/']) && !is_reference,
        _ => matches!(rest.split(' ').next(), Some("." | ")")),
    };
    if opens {
        text.insert(digits, '\\');
    }
    text
}
