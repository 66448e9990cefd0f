//! Guard's evaluator in a process of its own, so that a crash, a loop or a huge result ends only that.
//!
//! The process is this same program. It gets the rules and the documents on stdin, and nothing else:
//! no variables, and so no keys. It writes one event a line.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::budget::process;
use crate::policy::guard::{self, RuleFile};
use crate::policy::{Document, Judgement, RuleSet};

/// The hidden command that calls [`serve_rules`].
pub const RULES_COMMAND: &str = "evaluate-rules";

const MAX_MEMORY: u64 = 2 << 30;
const MAX_OUTPUT: u64 = 32 << 20;

/// Runs a policy's rules on the documents. Whatever goes wrong is in the result, as a trouble.
pub async fn judge(rules: &RuleSet, documents: &[Document], limit: Duration) -> Judgement {
    let mut output = Vec::new();
    let run = tokio::time::timeout(limit, converse(rules, documents, limit, &mut output));
    let stopped = match run.await {
        Err(_) => format!("ran out of its {} s", limit.as_secs_f64()),
        Ok(Err(error)) => format!("could not be started ({error:#})"),
        Ok(Ok(())) => "crashed or ran out of memory".to_owned(),
    };
    judgement(rules, &output, &stopped)
}

/// Reads what the process wrote. Unless that has its last event, `stopped` says why not.
fn judgement(rules: &RuleSet, output: &[u8], stopped: &str) -> Judgement {
    let too_much = format!("found too much to report (over {} MiB)", MAX_OUTPUT >> 20);
    let (output, stopped) = match output.len() as u64 > MAX_OUTPUT {
        true => (&output[..MAX_OUTPUT as usize], too_much.as_str()),
        false => (output, stopped),
    };
    let events = serde_json::Deserializer::from_slice(output).into_iter();
    Judgement::new(rules, events.map_while(Result::ok).collect(), stopped)
}

/// The process is killed when this ends or is dropped.
async fn converse(
    rules: &RuleSet,
    documents: &[Document],
    limit: Duration,
    output: &mut Vec<u8>,
) -> Result<()> {
    let request = serde_json::to_vec(&(&rules.files, documents, limit.as_secs()))?;
    // What a panic prints may quote a secret.
    let mut child = process::command(RULES_COMMAND)?.env_clear().stderr(Stdio::null()).spawn()?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    // One that dies while it reads has written no last event, which is how that is told.
    let write = async move { drop(stdin.write_all(&request).await) };
    let mut stdout = stdout.take(MAX_OUTPUT + 1);
    tokio::join!(write, stdout.read_to_end(output)).1?;
    Ok(())
}

/// The work of the process: reads a request from stdin, and writes its events to stdout.
pub fn serve_rules() -> Result<()> {
    let request = std::io::read_to_string(std::io::stdin())?;
    let (files, documents, seconds): (Vec<RuleFile>, Vec<Document>, u64) =
        serde_json::from_str(&request)?;
    process::make_expendable()?;
    process::confine(MAX_MEMORY, Duration::from_secs(seconds))?;
    let mut stdout = std::io::stdout().lock();
    guard::run(&files, &documents, &mut |event| {
        if writeln!(stdout, "{}", serde_json::json!(event)).is_err() {
            std::process::exit(1);
        }
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use testkit::limits::holds;

    use super::*;
    use crate::config::Policy;
    use crate::model::Level;

    #[test]
    #[ignore = "run by scripts/check-limits"]
    fn the_limit_on_the_result() {
        let policy = Policy { files: Vec::new(), level: Level::Block, owners: Default::default() };
        let rules = RuleSet { policy, files: Vec::new(), troubles: Vec::new() };
        let done = serde_json::json!(guard::Event::Done { rules: 1 }).to_string();
        holds("Guard's result", 32 << 20, "too much to report (over 32 MiB)", |bytes| {
            let output = " ".repeat(bytes - done.len()) + &done;
            let mut troubles = judgement(&rules, output.as_bytes(), "crashed").troubles;
            troubles.pop().map_or(Ok(()), |trouble| Err(trouble.problem))
        });
    }

    /// A limit is for a whole process, so this test runs itself again in one of its own.
    #[test]
    #[cfg(target_os = "linux")]
    fn the_limit_on_memory() {
        const CONFINED: &str = "STACKGATE_TEST_CONFINED";
        let most = testkit::limits::stated("Guard's memory", 2 << 30);
        if std::env::var_os(CONFINED).is_some() {
            process::confine(MAX_MEMORY, Duration::from_mins(1)).unwrap();
            // Nothing is written to these. The program's own data counts too.
            let fits = |bytes| {
                std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok()
            };
            return assert_eq!([most - (64 << 20), most + 1].map(fits), [true, false]);
        }
        let name = std::thread::current().name().unwrap().to_owned();
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.args(["--exact", &name]).env(CONFINED, "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("ok. 1 passed"), "{said}");
    }
}
