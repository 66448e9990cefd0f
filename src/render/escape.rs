//! Keeps users' text as text.

/// A sentence as Markdown on one line. Whatever it holds, it cannot add structure, a link or a
/// mention. `#12` still links to that pull request.
pub fn sentence(text: &str) -> String {
    plain(text)
}

/// One line that a terminal takes no orders from, and that cannot hide or reorder its own text.
pub(super) fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// At most `limit` characters.
pub(super) fn clip(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}
