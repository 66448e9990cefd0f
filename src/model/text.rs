//! How CloudFormation returns text: with `NoEcho` values masked, and in ASCII alone.

/// What CloudFormation shows in place of a `NoEcho` value.
pub const MASK: &str = "****";

/// Whether `live` is `text` as CloudFormation returns it, with `?` for what is not ASCII.
pub fn reads_as(text: &str, live: &str) -> bool {
    // A text that is put together from several sources may have lost only some of its characters.
    let reads = |(is, live): (char, char)| is == live || (live == '?' && !is.is_ascii());
    text == live
        || (text.chars().count() == live.chars().count()
            && text.chars().zip(live.chars()).all(reads))
}
