//! Running this same program as a child process, under limits that the kernel enforces.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;

/// Makes the command for a child that is spoken to on stdin and stdout, and is killed when dropped.
pub fn command(name: &str) -> std::io::Result<Command> {
    // On Linux the program is found even after an upgrade has replaced its file.
    let running = Path::new("/proc/self/exe");
    let mut command =
        Command::new(if running.exists() { running.to_owned() } else { std::env::current_exe()? });
    // In a group of its own, since Ctrl-C is for the parent, which would take this end for a crash.
    command.arg(name).process_group(0).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(command)
}

/// Has this process leave no core dump, which would hold secrets, and be the first that Linux ends
/// when memory runs out.
pub fn make_expendable() -> Result<()> {
    // Other systems have no such file.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    lower(Resource::Core, 0, 0)
}

/// Limits this process and those that it starts. Past `memory` it aborts, and past `work` it gets
/// SIGXCPU, even if its parent is gone.
pub fn confine(memory: u64, work: Duration) -> Result<()> {
    let seconds = work.as_secs().saturating_add(2);
    // At the hard limit the signal is SIGKILL, which would not tell the cause.
    lower(Resource::Cpu, seconds, seconds.saturating_add(1))?;
    // macOS has no such limit.
    if cfg!(target_os = "linux") { lower(Resource::Data, memory, memory) } else { Ok(()) }
}

fn lower(resource: Resource, soft: u64, hard: u64) -> Result<()> {
    let now = getrlimit(resource).current.unwrap_or(u64::MAX);
    let limit = Rlimit { current: Some(soft.min(now)), maximum: Some(hard.min(now)) };
    setrlimit(resource, limit).with_context(|| format!("setting the limit on {resource:?}"))
}

/// The memory that this process's container or `ulimit` gives it, if either has a limit.
pub fn memory_limit() -> Option<u64> {
    let of_group = |file| std::fs::read_to_string(file).ok()?.trim().parse().ok();
    let groups = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let own = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current);
    groups.map(of_group).into_iter().chain(own).flatten().min()
}
