//! A job in a process of its own, where a crash, a loop or a huge allocation ends only that job.
//!
//! The process is this same program. It gets one line on stdin, with the server's settings and the
//! leased job, and writes how the attempt ended to stdout. The server keeps the lease meanwhile. The
//! process ends when its stdin closes, so it never outlives the server.

use std::io::{BufRead, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_current_process_group, kill_process_group};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::sources::Snapshot;
use super::{Role, Service, Settings, job, logging};
use crate::budget::{MIB, Overrun, Resource, process};
use crate::store::{AttemptEnd, LeasedJob, Store};

/// The hidden command that calls [`serve_job`].
pub const JOB_COMMAND: &str = "run-job";

/// What the kernel's limit adds to a fork's budget of memory. It counts threads' stacks in full, though
/// little of them is used, and a checkpoint should come first where it can.
const MEMORY_MARGIN: u64 = 224 * MIB;

#[derive(Serialize, Deserialize)]
struct Request {
    settings: Snapshot,
    leased: LeasedJob,
}

/// How a job's process has ended.
#[derive(Serialize, Deserialize)]
pub enum Exit {
    /// With what an attempt in the server would have returned.
    Reported(Option<AttemptEnd>),
    /// It was a fork's, and passed its budget or one of the kernel's limits.
    Overran(Overrun),
}

/// Kills a child with whatever git it has started, also when the job is dropped.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        // It fails only where they have all ended.
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

/// Makes one attempt at a job in a process of its own.
pub async fn delegate(service: &Service, leased: &LeasedJob) -> Result<Exit> {
    let request = Request { settings: service.settings.snapshot.clone(), leased: leased.clone() };
    let request = serde_json::to_string(&request)? + "\n";
    let mut child = process::command(JOB_COMMAND)?.spawn().context("starting the job's process")?;
    let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let group = Group(id.context("the job's process has no id")?);
    let (mut stdin, mut stdout) =
        child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    // One that dies before it has read this is told by its status.
    let _ = stdin.write_all(request.as_bytes()).await;
    let mut written = Vec::new();
    stdout.read_to_end(&mut written).await?;
    // Before the wait, after which another process could get its id.
    drop(group);
    let status = child.wait().await?;
    let git = service.git.clone();
    tokio::task::spawn_blocking(move || git.remove_abandoned()).await?;
    match (serde_json::from_slice(&written), limit_passed(status).filter(|_| leased.is_fork)) {
        (Ok(exit), _) => Ok(exit),
        (_, Some(limit)) => Ok(Exit::Overran(service.settings.budget.for_forks().overrun(limit))),
        // systemd stops a service by signalling each of its processes.
        _ if status.signal() == Some(Signal::TERM.as_raw()) => {
            Ok(Exit::Reported(Some(AttemptEnd::HandedBack)))
        }
        _ => bail!("the job's process ended early ({status})"),
    }
}

/// A failed allocation or a full stack aborts, and Linux kills when the machine's memory runs out.
fn limit_passed(status: ExitStatus) -> Option<Resource> {
    match Signal::from_named_raw(status.signal()?)? {
        Signal::XCPU => Some(Resource::Work),
        Signal::ABORT | Signal::SEGV | Signal::KILL => Some(Resource::Memory),
        _ => None,
    }
}

/// The work of the process: reads a request from stdin, makes the attempt, and reports its end.
pub async fn serve_job() -> Result<()> {
    let line = std::io::stdin().lock().lines().next().context("stdin names no job")??;
    let Request { settings, leased } = serde_json::from_str(&line).context("reading the job")?;
    std::thread::spawn(|| {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        let _ = kill_current_process_group(Signal::KILL);
    });
    let mut settings = Settings::restore(settings)?;
    logging::start(settings.log_level, settings.log_format)?;
    process::make_expendable()?;
    if leased.is_fork {
        settings.budget = settings.budget.for_forks();
        process::confine(settings.budget.memory + MEMORY_MARGIN, settings.budget.work * 3 / 2)?;
        // Each process would begin with a burst, so a stranger could set the installation's pace.
        settings.github.options.write_burst = 1;
    }
    let store = Store::open_beside_server(settings.database_url.expose_secret()).await?;
    let role = if leased.is_fork { Role::ForksJob } else { Role::LoneJob };
    let service = Arc::new(Service::new(settings, role, store, Default::default())?);
    report(&Exit::Reported(job::attend_alone(service, leased).await))
}

/// Ends a fork's process, and has the server refuse the commit. A refusal reads the base branch,
/// which may itself be too much for a fork's budget.
pub fn leave_to_server(overrun: Overrun) -> ! {
    std::process::exit(i32::from(report(&Exit::Overran(overrun)).is_err()))
}

fn report(exit: &Exit) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::json!(exit))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_signals_of_a_limit_refuse_a_fork() {
        for (signal, limit) in [
            (Signal::XCPU, Some(Resource::Work)),
            (Signal::ABORT, Some(Resource::Memory)),
            (Signal::KILL, Some(Resource::Memory)),
            (Signal::TERM, None),
        ] {
            assert_eq!(limit_passed(ExitStatus::from_raw(signal.as_raw())), limit, "{signal:?}");
        }
        assert_eq!(limit_passed(ExitStatus::from_raw(1 << 8)), None, "an error is tried again");
    }
}
