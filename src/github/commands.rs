//! The little that is kept of what people write: the words that may be commands.

/// Room for a command that names a hundred members.
const MAX_COMMAND_CHARS: usize = 4096;
const MAX_STRAY_WORDS: usize = 10;
const MAX_WORD_CHARS: usize = 20;

/// Returns the first line of a comment, if it starts with `/`.
pub fn first_line(body: &str) -> Option<String> {
    let line = body.trim_start_matches('\u{feff}').trim_start().lines().next()?.trim_end();
    // A line that was cut short could be another command, so it is none.
    (line.starts_with('/') && line.chars().count() <= MAX_COMMAND_CHARS).then(|| line.to_owned())
}

/// Lists the verbs of the lines that look like commands, wherever they stand, in lower case. A quote
/// has none, and nor has code unless it is all that was written.
pub fn stray_verbs(body: &str) -> Vec<String> {
    let lines = body.trim_start_matches('\u{feff}').lines().map(str::trim);
    let lines = Vec::from_iter(lines.filter(|line| !line.is_empty()));
    let is_alone = lines.iter().filter(|line| !line.starts_with("```")).count() == 1;
    let (mut verbs, mut is_code) = (Vec::new(), false);
    for line in lines {
        is_code ^= line.starts_with("```");
        let line = if is_alone && line.ends_with('`') { line.trim_matches('`') } else { line };
        let words = Vec::from_iter(line.split_whitespace().take(3).map(str::to_lowercase));
        let verb = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["/stackgate", verb, ..] | ["stackgate" | "@stackgate", verb] => Some(*verb),
            [first, ..] => first.strip_prefix('/'),
            [] => None,
        };
        let is_word =
            |it: &&str| it.len() <= MAX_WORD_CHARS && it.bytes().all(|b| b.is_ascii_lowercase());
        verbs.extend(verb.filter(is_word).filter(|_| is_alone || !is_code).map(str::to_owned));
    }
    verbs.truncate(MAX_STRAY_WORDS);
    verbs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_past_the_limit_is_not_obeyed_but_answered() {
        let most = testkit::limits::stated("A command in a comment", 4096);
        let [at, past] = [most, most + 1].map(|all| format!("/plan {}", "é".repeat(all - 6)));
        assert_eq!((first_line(&at), first_line(&past)), (Some(at), None));
        assert_eq!(stray_verbs(&past), ["plan"]);
    }

    #[test]
    fn only_what_was_meant_as_a_command_is_a_stray_verb() {
        for (body, expected) in [
            ("LGTM\r\n/Apply prod", &["apply"][..]),
            ("/lgtm\n/stackgate plan", &["lgtm", "plan"]),
            ("```\n/approve 0123\n```", &["approve"]),
            ("`/apply`", &["apply"]),
            ("@stackgate apply", &["apply"]),
            ("`/apply` did nothing", &[]),
            ("Next say\n```\n/apply\n```", &[]),
            ("> /apply\nWhy?", &[]),
            ("stackgate plan failed here", &[]),
            ("See\n/etc/secret-name", &[]),
        ] {
            assert_eq!(stray_verbs(body), expected, "{body}");
        }
    }
}
