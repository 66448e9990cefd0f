//! The first line of a comment, as a command.

use std::fmt;

use strsim::damerau_levenshtein;

use super::urgent::{EmergencyApply, Recover};

const DIGEST_DIGITS: std::ops::RangeInclusive<usize> = 32..=64;
const DESTRUCTIVE: &str = "--destructive";
const OVERRIDE: &str = "--override";
const VERBS: [&str; 7] = ["plan", "approve", "apply", "recover", "cancel", "unlock", "help"];

/// The answer to `/help`.
pub const HELP: &str = "\
A command is the first line of a new comment, from someone with write access.

| Command | What it does |
|---|---|
| `/plan` | Plans again. On a fork, it lets the newest commit be planned against AWS. |
| `/plan NAME…` | Also plans those stacks, components or environments, or `all`. |
| `/approve DIGEST` | Approves that plan. The plan comment has it ready to copy. |
| `/approve DIGEST --destructive` | Also allows its destructive changes. |
| `/approve DIGEST NAME… --destructive` | Allows only those of the stacks that it names. |
| `/approve DIGEST --override` | Also lifts its blocking findings, if you own their policy. It takes names too. |
| `/apply` | Applies the approved plan. |
| `/apply NAME…` | Applies only those stacks, components or environments. |
| `/apply DIGEST --emergency REASON` | Applies that plan without approvals, for someone in the environment's `emergency` list. `--destructive` allows its destructive changes. |
| `/recover NAME` | Names what a stack's failed rollback is stuck at, and continues it. |
| `/recover NAME --skip ADDRESS…` | Continues it without those resources, once that is approved. |
| `/cancel` | Starts nothing more, and cancels running updates. |
| `/unlock` | Releases the stacks that this pull request has locked, or a lock in its way whose holder is gone. |
| `/help` | Shows this. |

On an issue, `/plan NAME…` plans the default branch, and the others act on that plan.

Each also works as `/stackgate plan`, and so on.";

/// What someone asks of stackgate.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    /// With the members, components or environments to add.
    Plan(Vec<String>),
    Approve(Approve),
    /// With the members, components or environments to narrow to.
    Apply(Vec<String>),
    Emergency(EmergencyApply),
    Recover(Recover),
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
    /// It has `--override`.
    pub overrides: bool,
    /// The members, components or environments that the flags are for. With none, they are for all.
    pub names: Vec<String>,
}

/// A line that is meant for stackgate, but is no command.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Misuse {
    #[error("That is not a command. `/help` lists them.")]
    UnknownVerb,
    #[error(
        "`/approve` takes the plan's digest, 32 hex digits or more, and optionally \
         `--destructive` or `--override`. The plan comment has the command ready to copy."
    )]
    Approve,
    #[error(
        "Names after the digest say which stacks `--destructive` is for, so they need that flag. \
         An approval is always of the whole plan, and `/apply NAME` applies a part of it."
    )]
    NamesWithoutFlag,
    #[error("`--destructive` goes with `/approve DIGEST`, and not with `/{0}`.")]
    Destructive(&'static str),
    #[error("`--override` goes with `/approve DIGEST`, and not with `/{0}`.")]
    Override(&'static str),
    #[error(
        "`/{0}` takes no flags, only names of stacks, components or environments: `/{0} NAME`."
    )]
    Flag(&'static str),
    #[error("That is not a command. Did you mean `/{0}`?")]
    Misspelt(&'static str),
    #[error(
        "`/{0}` was not obeyed: a command must be the first line of a new comment, as plain text. \
         It may have 4,096 characters."
    )]
    Misplaced(&'static str),
    #[error("`/{0}` takes no arguments: it acts on the whole pull request.")]
    Arguments(&'static str),
    #[error(
        "An emergency takes the plan's digest and a reason, on one line: \
         `/apply DIGEST --emergency REASON`, and optionally `--destructive` at its end. The plan \
         comment has the digest."
    )]
    Emergency,
    #[error("`/recover` takes one stack: `/recover NAME`, or `/recover NAME --skip ADDRESS…`.")]
    Recover,
}

impl Misuse {
    /// Finds a command among the verbs of a comment or a review that has none in its proper place.
    pub fn misplaced(verbs: &[String]) -> Option<Self> {
        let known =
            |verb: &String| VERBS.into_iter().find(|known| known == verb && *known != "help");
        verbs.iter().find_map(known).map(Self::Misplaced)
    }

    /// Whether its writer may not have meant stackgate at all.
    pub fn is_guess(&self) -> bool {
        matches!(self, Self::Misspelt(_) | Self::Misplaced(_))
    }
}

impl Command {
    /// Reads a comment. Returns `None` where it is conversation, or another bot's command.
    pub fn parse(comment: &str) -> Option<Result<Self, Misuse>> {
        let line = comment.trim_start_matches('\u{feff}').trim_start().lines().next()?;
        let mut words = words(line);
        let first = words.next()?.strip_prefix('/')?;
        let addressed = first.eq_ignore_ascii_case("stackgate");
        let verb = if addressed { words.next().unwrap_or("help") } else { first };
        if verb.eq_ignore_ascii_case("apply")
            && let Some(emergency) = EmergencyApply::parse(line.split_once(verb)?.1)
        {
            return Some(emergency.map(Self::Emergency));
        }
        match VERBS.into_iter().find(|known| known.eq_ignore_ascii_case(verb)) {
            Some(verb) => Some(Self::with_arguments(verb, words.collect())),
            None => {
                let is_near = |known: &&str| {
                    verb.len() <= known.len() + 1
                        && damerau_levenshtein(known, &verb.to_lowercase()) == 1
                };
                let near = VERBS.into_iter().find(is_near).map(Misuse::Misspelt);
                near.or(addressed.then_some(Misuse::UnknownVerb)).map(Err)
            }
        }
    }

    /// Whether a comment is a well-formed `/approve`, or an emergency, which stands in for one.
    pub fn is_approve(comment: &str) -> bool {
        matches!(Self::parse(comment), Some(Ok(Self::Approve(_) | Self::Emergency(_))))
    }

    /// The command's name, without its slash.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Plan(_) => "plan",
            Self::Approve(_) => "approve",
            Self::Apply(_) | Self::Emergency(_) => "apply",
            Self::Recover(_) => "recover",
            Self::Cancel => "cancel",
            Self::Unlock => "unlock",
            Self::Help => "help",
        }
    }

    fn with_arguments(verb: &'static str, words: Vec<&str>) -> Result<Self, Misuse> {
        let words: Vec<_> = words.iter().map(|word| word.trim_matches('`').to_owned()).collect();
        match verb {
            "help" => Ok(Self::Help),
            "recover" => Recover::parse(&words).map(Self::Recover),
            "approve" => Self::approve(words),
            "plan" | "apply"
                if words
                    .iter()
                    .any(|it| it.to_lowercase().ends_with("destructive") && is_flag(it)) =>
            {
                Err(Misuse::Destructive(verb))
            }
            "plan" | "apply" if words.iter().any(|it| it.eq_ignore_ascii_case(OVERRIDE)) => {
                Err(Misuse::Override(verb))
            }
            "plan" | "apply" if words.iter().any(|word| is_flag(word)) => Err(Misuse::Flag(verb)),
            "plan" => Ok(Self::Plan(words)),
            "apply" => Ok(Self::Apply(words)),
            _ if !words.is_empty() => Err(Misuse::Arguments(verb)),
            "cancel" => Ok(Self::Cancel),
            _ => Ok(Self::Unlock),
        }
    }

    fn approve(words: Vec<String>) -> Result<Self, Misuse> {
        let (flags, mut names): (Vec<_>, Vec<_>) =
            words.into_iter().partition(|word| is_flag(word));
        let digest = names.first().and_then(|word| digest_in(word)).ok_or(Misuse::Approve)?;
        names.remove(0);
        let flags = Vec::from_iter(flags.iter().map(|flag| flag.to_lowercase()));
        if !flags.iter().all(|flag| flag == DESTRUCTIVE || flag == OVERRIDE) {
            return Err(Misuse::Approve);
        }
        if flags.is_empty() && !names.is_empty() {
            return Err(Misuse::NamesWithoutFlag);
        }
        let [destructive, overrides] = [DESTRUCTIVE, OVERRIDE].map(|it| flags.contains(&it.into()));
        Ok(Self::Approve(Approve { digest, destructive, overrides, names }))
    }
}

pub(super) fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split([',', ' ', '\t', '\u{a0}']).filter(|word| !word.is_empty())
}

/// Reads a word as the start of a digest, in lower-case hex.
pub(super) fn digest_in(word: &str) -> Option<String> {
    let word = word.to_lowercase();
    let digest = word.strip_prefix("sha256:").unwrap_or(&word);
    let is_hex = digest.bytes().all(|b| b.is_ascii_hexdigit());
    (is_hex && DIGEST_DIGITS.contains(&digest.len())).then(|| digest.to_owned())
}

/// Whether a word starts with a hyphen, or with the dash that a phone makes of two.
pub(super) fn is_flag(word: &str) -> bool {
    word.starts_with(['-', '—', '–'])
}

/// Writes the command as someone would type it.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}", self.verb())?;
        match self {
            Self::Plan(names) | Self::Apply(names) => {
                names.iter().try_for_each(|name| write!(f, " {name}"))
            }
            Self::Approve(Approve { digest, destructive, overrides, names }) => {
                let flags = destructive
                    .then_some(DESTRUCTIVE)
                    .into_iter()
                    .chain(overrides.then_some(OVERRIDE));
                let words = [digest].into_iter().chain(names).map(String::as_str);
                words.chain(flags).try_for_each(|it| write!(f, " {it}"))
            }
            Self::Emergency(arguments) => write!(f, " {arguments}"),
            Self::Recover(arguments) => write!(f, " {arguments}"),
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
        let approve = |destructive| {
            Some(Ok(Command::Approve(Approve {
                digest: hex.into(),
                destructive,
                overrides: false,
                names: vec![],
            })))
        };
        let narrowed = Approve {
            digest: hex.into(),
            destructive: true,
            overrides: false,
            names: vec!["prod/Db".into()],
        };
        let overriding = Approve { destructive: false, overrides: true, ..narrowed.clone() };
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
            ("flag on apply", "/apply --destructive", Some(Err(Misuse::Destructive("apply")))),
            ("another tool's flag", "/plan -p topic", Some(Err(Misuse::Flag("plan")))),
            ("a letter short", "/aply prod", Some(Err(Misuse::Misspelt("apply")))),
            ("letters swapped", "/stackgate plna", Some(Err(Misuse::Misspelt("plan")))),
            (
                "narrowed flag",
                &format!("/approve {hex} --destructive prod/Db"),
                Some(Ok(Command::Approve(narrowed))),
            ),
            (
                "an override",
                &format!("/approve {hex} prod/Db --Override"),
                Some(Ok(Command::Approve(overriding))),
            ),
            ("an override on apply", "/apply --override", Some(Err(Misuse::Override("apply")))),
            ("names alone", &format!("/approve {hex} prod"), Some(Err(Misuse::NamesWithoutFlag))),
            ("narrowed unlock", "/unlock app", Some(Err(Misuse::Arguments("unlock")))),
        ] {
            assert_eq!(Command::parse(text), expected, "{case}");
            if let Some(Ok(command)) = &expected {
                assert_eq!(Command::parse(&command.to_string()), expected, "{case}, written out");
            }
        }
    }
}
