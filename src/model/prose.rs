//! The parts that sentences for people are made of. In a sentence, backticks mark code.

/// Marks a name or a value as code within a sentence.
pub fn code(text: impl AsRef<str>) -> String {
    match text.as_ref() {
        "" => "`\"\"`".to_owned(),
        text => format!("`{}`", text.replace('`', "'")),
    }
}

/// Cuts a text to at most `limit` characters, the last of which is then `…`.
pub fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// Counts a noun: `1 stack`, `2 stacks`.
pub fn counted(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Joins items as `a, b and c`.
pub fn and_list(items: &[String]) -> String {
    match items {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Joins the first `limit` items with `separator`, and counts any others after `before_rest`, as in
/// `a, b and 3 more`.
pub fn short_list(items: &[String], limit: usize, separator: &str, before_rest: &str) -> String {
    match items.split_at(limit.min(items.len())) {
        (shown, []) => shown.join(separator),
        (shown, rest) => format!("{}{before_rest}{} more", shown.join(separator), rest.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_every_length_read_as_english() {
        let items = ["a", "b", "c"].map(str::to_owned);
        for (length, whole, short) in [
            (0, "", ""),
            (1, "a", "a"),
            (2, "a and b", "a; b"),
            (3, "a, b and c", "a; b; and 1 more"),
        ] {
            assert_eq!(and_list(&items[..length]), whole);
            assert_eq!(short_list(&items[..length], 2, "; ", "; and "), short);
        }
    }

    #[test]
    fn a_text_is_cut_by_characters_and_cannot_end_its_code_span() {
        assert_eq!([clip("éèê", 3), clip("éèêë", 3)], ["éèê", "éè…"]);
        assert_eq!([code("a`b"), code("")], ["`a'b`", "`\"\"`"]);
    }
}
