//! Writing to stdout and stderr, whose reader may go away. `println!` and its kin would panic.

use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use std::sync::LazyLock;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

/// Cancelled once a pipe or a terminal that is written to has closed.
static GONE: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

/// Writes a result to stdout.
pub fn print(text: &str) -> Result<()> {
    let written = writeln!(stdout().lock(), "{}", text.trim_end());
    match written.inspect_err(|_| GONE.cancel()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// Writes a line of progress or advice to stderr.
pub fn note(line: &str) {
    prompt(&format!("{line}\n"));
}

/// Writes to stderr, and leaves the line open.
pub fn prompt(text: &str) {
    if stderr().write_all(text.as_bytes()).is_err() {
        GONE.cancel();
    }
}

pub fn is_gone() -> bool {
    GONE.is_cancelled()
}

/// Makes a token that is also cancelled by the write which finds its reader gone.
pub fn until_gone() -> CancellationToken {
    GONE.child_token()
}

pub fn wants_colour() -> bool {
    stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
