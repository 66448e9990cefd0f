//! The first line of a comment, as a command.

const DIGEST_DIGITS: std::ops::RangeInclusive<usize> = 32..=64;
const VERBS: [&str; 6] = ["plan", "approve", "apply", "cancel", "unlock", "help"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    /// With the members, components or environments to add.
    Plan(Vec<String>),
    /// `digest` is the start of a plan's digest, in lower-case hex.
    Approve {
        digest: String,
        destructive: bool,
    },
    /// With the members, components or environments to narrow to.
    Apply(Vec<String>),
    Cancel,
    Unlock,
    Help,
}

/// A line that is meant for stackgate, but is no command.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Misuse {
    #[error("That is not a command. `/help` lists them.")]
    UnknownVerb,
    #[error(
        "`/approve` takes the plan's digest, 32 hex digits or more, and optionally \
         `--destructive`. The plan comment has the command ready to copy."
    )]
    Approve,
    #[error(
        "`/{0}` takes only names of members, components or environments. To allow a destructive \
         change, add `--destructive` to `/approve`."
    )]
    Flag(&'static str),
    #[error("`/{0}` takes no arguments: it acts on the whole pull request.")]
    Arguments(&'static str),
}

impl Command {
    /// `None` where the comment is conversation, or another bot's command.
    pub fn parse(comment: &str) -> Option<Result<Self, Misuse>> {
        let line = comment.trim_start_matches('\u{feff}').trim_start().lines().next()?;
        let mut words = line.split([',', ' ', '\t', '\u{a0}']).filter(|word| !word.is_empty());
        let first = words.next()?.strip_prefix('/')?;
        let addressed = first.eq_ignore_ascii_case("stackgate");
        let verb = if addressed { words.next().unwrap_or("help") } else { first };
        match VERBS.into_iter().find(|known| known.eq_ignore_ascii_case(verb)) {
            Some(verb) => Some(Self::with_arguments(verb, words.collect())),
            None => addressed.then_some(Err(Misuse::UnknownVerb)),
        }
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Plan(_) => "plan",
            Self::Approve { .. } => "approve",
            Self::Apply(_) => "apply",
            Self::Cancel => "cancel",
            Self::Unlock => "unlock",
            Self::Help => "help",
        }
    }

    fn with_arguments(verb: &'static str, words: Vec<&str>) -> Result<Self, Misuse> {
        let words: Vec<_> = words.iter().map(|word| word.trim_matches('`').to_owned()).collect();
        match verb {
            "help" => Ok(Self::Help),
            "approve" => Self::approve(&words).ok_or(Misuse::Approve),
            "plan" | "apply" if words.iter().any(|word| word.starts_with(['-', '—', '–'])) => {
                Err(Misuse::Flag(verb))
            }
            "plan" => Ok(Self::Plan(words)),
            "apply" => Ok(Self::Apply(words)),
            _ if !words.is_empty() => Err(Misuse::Arguments(verb)),
            "cancel" => Ok(Self::Cancel),
            _ => Ok(Self::Unlock),
        }
    }

    fn approve(words: &[String]) -> Option<Self> {
        let (flags, digests): (Vec<_>, Vec<_>) =
            words.iter().map(|word| word.to_lowercase()).partition(|word| word == "--destructive");
        let [digest] = digests.as_slice() else { return None };
        let digest = digest.strip_prefix("sha256:").unwrap_or(digest);
        (DIGEST_DIGITS.contains(&digest.len()) && digest.bytes().all(|b| b.is_ascii_hexdigit()))
            .then(|| Self::Approve { digest: digest.to_owned(), destructive: !flags.is_empty() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_first_line() {
        let hex = "0123456789abcdef0123456789abcdef";
        let approve = |destructive| Some(Ok(Command::Approve { digest: hex.into(), destructive }));
        let apply = |names: &[&str]| {
            Some(Ok(Command::Apply(names.iter().map(|name| (*name).to_owned()).collect())))
        };
        for (case, text, expected) in [
            ("bare", "/apply", apply(&[])),
            ("long form", "/stackgate apply prod", apply(&["prod"])),
            ("a phone's capital", "/Apply", apply(&[])),
            ("BOM, blank lines, CRLF", "\u{feff}\r\n/apply a\r\nthanks", apply(&["a"])),
            ("commas and code", "/apply `a`, b", apply(&["a", "b"])),
            ("second line", "looks good\n/apply", None),
            ("quoted", "> /apply", None),
            ("in code", "`/apply`", None),
            ("longer word", "/applying", None),
            ("another bot's", "/lgtm", None),
            ("empty", "", None),
            ("name alone", "/stackgate", Some(Ok(Command::Help))),
            ("unknown verb", "/stackgate ship", Some(Err(Misuse::UnknownVerb))),
            ("approve", &format!("/approve {hex}"), approve(false)),
            (
                "prefix, capitals",
                &format!("/approve SHA256:{}", hex.to_uppercase()),
                approve(false),
            ),
            ("flag first", &format!("/approve --destructive {hex}"), approve(true)),
            ("no digest", "/approve", Some(Err(Misuse::Approve))),
            ("short digest", &format!("/approve {}", &hex[1..]), Some(Err(Misuse::Approve))),
            ("mistyped flag", &format!("/approve {hex} --destroy"), Some(Err(Misuse::Approve))),
            ("flag on apply", "/apply --destructive", Some(Err(Misuse::Flag("apply")))),
            ("narrowed unlock", "/unlock app", Some(Err(Misuse::Arguments("unlock")))),
        ] {
            assert_eq!(Command::parse(text), expected, "{case}");
        }
    }
}
