//! The arguments of the commands for an incident: `/apply --emergency` and `/recover`. Pure.

use std::fmt;

use super::command::{Misuse, digest_in, is_flag, words};
use crate::render::plain;

const EMERGENCY: &str = "emergency";
const DESTRUCTIVE: &str = "destructive";
const SKIP: &str = "skip";

/// The arguments of `/apply DIGEST --emergency REASON`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EmergencyApply {
    /// The start of a plan's digest, in lower-case hex.
    pub digest: String,
    /// The members, components or environments to narrow to.
    pub names: Vec<String>,
    /// One line, with no control characters.
    pub reason: String,
    pub destructive: bool,
}

/// The arguments of `/recover NAME --skip ADDRESS…`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Recover {
    pub name: String,
    pub skip: Vec<String>,
}

impl EmergencyApply {
    /// Reads what follows `/apply`. Returns `None` where that has no `--emergency`.
    pub(super) fn parse(arguments: &str) -> Option<Result<Self, Misuse>> {
        let mut offset = 0;
        let (before, after) =
            arguments.split_inclusive([' ', '\t', '\u{a0}', '=']).find_map(|word| {
                let start = offset;
                offset += word.len();
                let flag = word.trim_end().trim_end_matches(['=', ':']);
                is_named(flag, EMERGENCY).then(|| (&arguments[..start], &arguments[offset..]))
            })?;
        Some(Self::around_flag(before, after).ok_or(Misuse::Emergency))
    }

    fn around_flag(before: &str, after: &str) -> Option<Self> {
        let words = words(before).map(|word| word.trim_matches('`'));
        let (flags, names): (Vec<_>, Vec<_>) = words.partition(|word| is_flag(word));
        let (digest, names) = names.split_first()?;
        let (reason, has_flag) = without_destructive(after.trim());
        let is_sound = flags.iter().all(|flag| is_named(flag, DESTRUCTIVE))
            && reason.chars().any(char::is_alphanumeric)
            && !is_flag(reason);
        is_sound.then_some(())?;
        Some(Self {
            digest: digest_in(digest)?,
            names: names.iter().map(|name| (*name).to_owned()).collect(),
            reason: plain(unquoted(reason)),
            destructive: has_flag || !flags.is_empty(),
        })
    }
}

/// Takes `--destructive` off either end of a reason. Within the reason it is only a word.
fn without_destructive(text: &str) -> (&str, bool) {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    if is_named(first, DESTRUCTIVE) {
        return (rest.trim(), true);
    }
    match text.rsplit_once(char::is_whitespace) {
        Some((rest, last)) if is_named(last, DESTRUCTIVE) => (rest.trim(), true),
        _ => (text, false),
    }
}

fn unquoted(text: &str) -> &str {
    let inside = |(open, close): (char, char)| {
        text.strip_prefix(open)?.strip_suffix(close).filter(|rest| !rest.contains([open, close]))
    };
    [('"', '"'), ('\'', '\''), ('“', '”')].into_iter().find_map(inside).unwrap_or(text).trim()
}

/// Whether a word is this flag. A phone makes one dash of its two hyphens.
fn is_named(word: &str, flag: &str) -> bool {
    let name = word.strip_prefix("--").or_else(|| word.strip_prefix(['—', '–']));
    name.is_some_and(|name| name.eq_ignore_ascii_case(flag))
}

impl Recover {
    /// Reads the words that follow `/recover`.
    pub(super) fn parse(words: &[String]) -> Result<Self, Misuse> {
        let (name, skip) = match words {
            [name] => (name, &[][..]),
            [name, flag, skip @ ..] if is_named(flag, SKIP) && !skip.is_empty() => (name, skip),
            _ => return Err(Misuse::Recover),
        };
        if is_flag(name) || skip.iter().any(|word| is_flag(word)) {
            return Err(Misuse::Recover);
        }
        Ok(Self { name: name.clone(), skip: skip.to_vec() })
    }
}

impl fmt::Display for EmergencyApply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.digest)?;
        self.names.iter().try_for_each(|name| write!(f, " {name}"))?;
        let flag = if self.destructive { " --destructive" } else { "" };
        write!(f, " --emergency {}{flag}", self.reason)
    }
}

impl fmt::Display for Recover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.skip.as_slice() {
            [] => f.write_str(&self.name),
            skip => write!(f, "{} --skip {}", self.name, skip.join(" ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pull::Command;

    const HEX: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn a_reason_is_the_rest_of_the_line_and_allows_nothing_by_its_words() {
        for (line, names, reason, destructive) in [
            ("/apply D --emergency checkout is down, INC-7", "", "checkout is down, INC-7", false),
            ("/stackgate Apply `D` —Emergency it's down\r\nmore", "", "it's down", false),
            ("/apply D --emergency=a=b", "", "a=b", false),
            ("/apply sha256:D prod, db --emergency “down”", "prod db", "down", false),
            ("/apply D --emergency \"a\" or \"b\"", "", "\"a\" or \"b\"", false),
            ("/apply D --emergency down --destructive", "", "down", true),
            ("/apply D --emergency --destructive down", "", "down", true),
            ("/apply D --destructive --emergency down", "", "down", true),
            ("/apply D --emergency no --destructive here", "", "no --destructive here", false),
            ("/apply D --emergency a\0\u{202e}b", "", "a\\u{0}\\u{202e}b", false),
        ] {
            let names = names.split_whitespace().map(str::to_owned).collect();
            let (digest, reason) = (HEX.to_owned(), reason.to_owned());
            let command = Command::Emergency(EmergencyApply { digest, names, reason, destructive });
            assert_eq!(Command::parse(&command.to_string()), Some(Ok(command.clone())), "{line}");
            assert_eq!(Command::parse(&line.replace('D', HEX)), Some(Ok(command)), "{line}");
        }
    }

    #[test]
    fn an_emergency_needs_a_digest_and_a_reason() {
        for line in [
            "/apply --emergency down",
            "/apply prod --emergency down",
            "/apply D --emergency",
            "/apply D --emergency\ndown",
            "/apply D --emergency \"\"",
            "/apply D --emergency --destructive",
            "/apply D --emergency --force down",
            "/apply D --force --emergency down",
        ] {
            let command = Command::parse(&line.replace('D', HEX));
            assert_eq!(command, Some(Err(Misuse::Emergency)), "{line}");
        }
    }

    #[test]
    fn recover_takes_one_name_and_what_to_skip() {
        for line in ["/recover prod/app", "/recover app --skip Queue Child/Table"] {
            assert_eq!(Command::parse(line).unwrap().unwrap().to_string(), line);
        }
        for line in ["/recover", "/recover a b", "/recover a --skip", "/recover a --skip B --all"] {
            assert_eq!(Command::parse(line), Some(Err(Misuse::Recover)), "{line}");
        }
    }
}
