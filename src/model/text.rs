//! How CloudFormation returns text: with `NoEcho` values masked, and in ASCII alone.

/// What CloudFormation shows in place of a `NoEcho` value.
pub const MASK: &str = "****";

/// Whether `live` is `text` as CloudFormation returns it, with `?` for what is not ASCII.
pub fn reads_as(text: &str, live: &str) -> bool {
    text == live || text.chars().map(|c| if c.is_ascii() { c } else { '?' }).eq(live.chars())
}
