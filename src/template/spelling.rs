//! Where the text that people write and the YAML 1.2 that the parser reads part ways.

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

/// Returns where a space turns what the parser refused into the same thing in YAML 1.2, if readers
/// of YAML 1.1, such as CloudFormation's, take it as it is. No line moves.
pub fn missing_space(text: &str, error: &ScanError) -> Option<usize> {
    let at = text.char_indices().nth(error.marker().index())?.0;
    let rest = &text[at..];
    match error.kind() {
        // `"a"# why`
        ErrorKind::CommentNotSeparated if rest.starts_with('#') => Some(at),
        // `{Fn::Join:[…]}`
        ErrorKind::FlowMappingValueAdjacentCollection if rest.starts_with(':') => Some(at + 1),
        // A `|` or a `>` on a line of its own, right under its key.
        ErrorKind::SimpleKeyExpected if rest.starts_with(['|', '>']) => {
            text[..at].trim_end_matches(' ').ends_with(['\n', '\r']).then_some(at)
        }
        _ => None,
    }
}

/// Returns the line of the first `//` or `/* */` comment, in a file that is JSON up to there. As
/// YAML, such a comment would become part of a key, or fail some lines later.
pub fn json_comment(text: &str) -> Option<u32> {
    if !text.trim_start().starts_with(['{', '[', '/']) {
        return None;
    }
    let (mut bytes, mut is_quoted) = (text.bytes().enumerate(), false);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => drop(bytes.next()),
            _ if is_quoted || byte.is_ascii_whitespace() || byte.is_ascii_digit() => {}
            b'/' => {
                let rest = &text[at..];
                let is_comment =
                    rest.starts_with("//") || (rest.starts_with("/*") && rest.contains("*/"));
                return is_comment.then(|| text[..at].matches('\n').count() as u32 + 1);
            }
            // The letters are those of `true`, `false`, `null` and exponents.
            _ if b"{}[],:+-.Eaeflnrstu".contains(&byte) => {}
            _ => return None,
        }
    }
    None
}
