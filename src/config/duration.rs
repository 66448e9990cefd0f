//! Durations in settings.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{Span, SpanRelativeTo};

const MAX_DURATION: Duration = Duration::from_hours(100 * 366 * 24);

/// Reads a duration such as `30s`.
pub fn duration(text: &str) -> Result<Duration> {
    let span = text.parse::<Span>();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = signed.and_then(Duration::try_from).ok().filter(|it| *it <= MAX_DURATION);
    duration.with_context(|| format!("`{text}` is not a duration, such as `500ms`, `30s` or `90d`"))
}
