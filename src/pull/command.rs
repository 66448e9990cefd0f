//! The first line of a comment, as a command.

use std::fmt;

const DIGEST_DIGITS: std::ops::RangeInclusive<usize> = 32..=64;
const VERBS: [&str; 6] = ["plan", "approve", "apply", "cancel", "unlock", "help"];

/// The answer to `/help`.
pub const HELP: &str = "\
A command is the first line of a new comment, from someone with write access.

| Command | What it does |
|---|---|
| `/plan` | Plans again. On a fork, it lets the newest commit be planned against AWS. |
| `/plan NAME…` | Also plans those members, components or environments, or `all`. |
| `/approve DIGEST` | Approves that plan. The plan comment has it ready to copy. |
| `/approve DIGEST --destructive` | Also allows its destructive changes. |
| `/apply` | Applies the approved plan. |
| `/apply NAME…` | Applies only those members, components or environments. |
| `/cancel` | Starts nothing more, and cancels running updates. |
| `/unlock` | Releases the stacks that this pull request has locked, or a lock in its way whose holder is gone. |
| `/help` | Shows this. |

Each also works as `/stackgate plan`, and so on.";

/// What someone asks of stackgate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    /// With the members, components or environments to add.
    Plan(Vec<String>),
    Approve(Approve),
    /// With the members, components or environments to narrow to.
    Apply(Vec<String>),
    Cancel,
    Unlock,
    Help,
}

/// The arguments of `/approve`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Approve {
    /// The start of a plan's digest, in lower-case hex.
    pub digest: String,
    pub destructive: bool,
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
    /// Reads a comment. Returns `None` where it is conversation, or another bot's command.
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

    /// Whether a comment is a well-formed `/approve`.
    pub fn is_approve(comment: &str) -> bool {
        matches!(Self::parse(comment), Some(Ok(Self::Approve(_))))
    }

    /// The command's name, without its slash.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Plan(_) => "plan",
            Self::Approve(_) => "approve",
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
            .then(|| {
                Self::Approve(Approve { digest: digest.to_owned(), destructive: !flags.is_empty() })
            })
    }
}

/// Writes the command as someone would type it.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}", self.verb())?;
        match self {
            Self::Plan(names) | Self::Apply(names) => {
                names.iter().try_for_each(|name| write!(f, " {name}"))
            }
            Self::Approve(Approve { digest, destructive }) => {
                write!(f, " {digest}{}", if *destructive { " --destructive" } else { "" })
            }
            Self::Cancel | Self::Unlock | Self::Help => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_first_line() {
        let hex = "0123456789abcdef0123456789abcdef";
        let approve =
            |destructive| Some(Ok(Command::Approve(Approve { digest: hex.into(), destructive })));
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
            if let Some(Ok(command)) = &expected {
                assert_eq!(Command::parse(&command.to_string()), expected, "{case}, written out");
            }
        }
    }
}
