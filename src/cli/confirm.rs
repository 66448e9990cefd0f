//! Asking whether a plan that was just shown may be applied.

use std::io::{IsTerminal, stdin};

use tokio_util::sync::CancellationToken;

use super::output::{note, prompt};
use crate::model::Plan;
use crate::model::prose::counted;

const NOBODY: &str = "There is no terminal to ask at. Run again with `--yes`, or save a plan with \
                      `stackgate plan --out FILE` and apply that with `--plan FILE`.";

/// Whether somebody can be asked. What comes down a pipe was written before the plan was, and a
/// pipe that stays open would be waited on for ever.
pub fn is_possible() -> bool {
    stdin().is_terminal()
}

/// Asks on stderr, and waits for the answer. The error is the reason not to apply.
pub async fn ask(plan: &Plan, cancel: &CancellationToken) -> Result<(), &'static str> {
    if !is_possible() {
        return Err(NOBODY);
    }
    let stacks = plan.members.iter().filter(|member| !member.is_settled()).count();
    question(&format!("Apply this plan to {}?", counted(stacks, "stack")), cancel).await
}

/// Asks for a yes, where that [`is_possible`].
pub async fn question(question: &str, cancel: &CancellationToken) -> Result<(), &'static str> {
    prompt(&format!("\n{question} [y/N] "));
    let line = tokio::task::spawn_blocking(|| stdin().lines().next()?.ok());
    let answer = cancel.run_until_cancelled(line).await.and_then(|line| line.ok().flatten());
    if answer.is_none() {
        note("");
    }
    let is_yes = |it: String| ["y", "yes"].contains(&it.trim().to_lowercase().as_str());
    if answer.is_some_and(is_yes) { Ok(()) } else { Err("The answer was not `yes`.") }
}
