//! Whatever a name, a value or an error says, it stays text.

use rand::prelude::*;
use regex::Regex;
use testkit::browser::markdown_to_html;

use super::*;

const PIECES: [&str; 42] = [
    "`",
    "``",
    "```",
    "\n",
    "\r\n",
    "\n\n",
    " ",
    "    ",
    "|",
    "\\",
    "*",
    "**",
    "_",
    "~~",
    "$",
    "#",
    "# ",
    "> ",
    "- ",
    "1. ",
    "---",
    "[",
    "]",
    "(",
    ")",
    ":",
    "!",
    "[x](y)",
    "[!NOTE]",
    "<b>",
    "</details>",
    "<!--",
    "&#64;",
    "@acme/all",
    "a/b#1",
    "https://x.test",
    "www.x.test",
    "\n/apply",
    "\x1b[2J",
    "\u{202e}",
    "💥",
    "word",
];

fn samples() -> impl Iterator<Item = String> {
    let mut random = StdRng::seed_from_u64(7);
    let mixed = std::iter::repeat_with(move || {
        (0..random.random_range(2..8)).map(|_| *PIECES.choose(&mut random).unwrap()).collect()
    });
    PIECES.into_iter().map(str::to_owned).chain(mixed)
}

/// The elements but for inline code, and the text outside code.
fn structure(markdown: &str) -> (Vec<String>, String) {
    static CODE: std::sync::LazyLock<[Regex; 2]> = std::sync::LazyLock::new(|| {
        ["<code[^>]*>[^<]*</code>", "<[^ >]*"].map(|pattern| Regex::new(pattern).unwrap())
    });
    let html = markdown_to_html(markdown);
    let prose = CODE[0].replace_all(&html, " ").into_owned();
    (CODE[1].find_iter(&prose).map(|tag| tag.as_str().to_owned()).collect(), prose)
}

fn assert_inert(prose: &str, sample: &str) {
    for trigger in ["@acme", "a/b#1", "x.test"] {
        assert!(!prose.contains(trigger), "{sample:?} gave {prose}");
    }
}

#[test]
fn a_sentence_is_one_paragraph_of_text_and_code() {
    for sample in samples()
        .take(3000)
        .filter(|sample| !sample.trim_matches(['`', ' ', '\n', '\r']).is_empty())
    {
        let markdown = sentence(&sample);
        let (tags, prose) = structure(&markdown);
        assert_eq!(tags, ["<p", "</p"], "{sample:?} gave {markdown}");
        assert_inert(&prose, &sample);
        assert!(!markdown.starts_with('/') && !markdown.contains('\n'), "{markdown}");
    }
}

#[test]
fn ordinary_sentences_are_left_alone() {
    for text in [
        "`app` is locked by #12: say `/unlock` there (or merge it).",
        "Parameters: [A, B] must have values",
        "It is in UPDATE_ROLLBACK_FAILED; 2 of 3 approvals.",
    ] {
        assert_eq!(sentence(text), text);
    }
}

fn everywhere(text: &str) -> (Plan, String) {
    let plan = plans::saying(text);
    let all = || vec![text.to_owned()];
    let pull = PullContext {
        notices: all(),
        next: Some(NextStep { summary: text.to_owned(), reasons: all(), commands: Vec::new() }),
        approvals: vec![ShownApproval {
            overrides: false,
            login: text.into(),
            members: [text.into()].into(),
            destructive: false,
        }],
        ..pull(&plan)
    };
    let markdown = comment(&plan, &pull);
    (plan, markdown)
}

#[test]
fn hostile_text_changes_no_structure_in_any_format() {
    let (expected, _) = structure(&everywhere("word").1);
    for sample in samples().take(150).map(|sample| sample + "x") {
        let (plan, markdown) = everywhere(&sample);
        let (tags, prose) = structure(&markdown);
        assert_eq!(tags, expected, "{sample:?} gave {markdown}");
        assert_inert(&prose, &sample);
        assert!(!markdown.lines().any(|line| line.trim().starts_with('/')), "{markdown}");

        let terminal = text(&plan, Extent::Whole, false);
        assert!(!terminal.contains(['\x1b', '\r', '\u{202e}']), "{terminal:?}");
        let status = plan_status(&plan);
        assert!(status.chars().count() <= 140 && status.chars().all(|c| c.len_utf8() < 4));
    }
}

#[test]
fn endless_text_still_fits() {
    for piece in ["<", "💥", "`a` "] {
        let (_, markdown) = everywhere(&piece.repeat(250));
        assert!(markdown.contains("| Member |"));
        let mut plan = plans::broken_template();
        plan.problems =
            (0..100).map(|_| crate::model::Problem::error(piece.repeat(20_000))).collect();
        let markdown = comment(&plan, &pull(&plan));
        assert!(markdown.len() < 65_535 && markdown.contains("| `app` | app | failed |"));
    }
}
