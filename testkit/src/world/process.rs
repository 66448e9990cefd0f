//! The processes that a service has started, as Linux shows them.

use std::process::Command;

/// A process, which may have ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process(pub u32);

impl Process {
    pub fn children(self) -> Vec<Self> {
        let all = std::fs::read_dir("/proc").expect("listing processes").flatten();
        let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Self);
        all.filter(|it| it.stat(4).is_some_and(|parent| parent == self.0.to_string())).collect()
    }

    /// Whether it was started with this argument.
    pub fn has_argument(self, argument: &str) -> bool {
        self.read("cmdline").split('\0').any(|it| it == argument)
    }

    pub fn is_running(self) -> bool {
        self.stat(3).is_some_and(|state| state != "Z")
    }

    /// The bytes that it and all below it have in memory. Pages that they share count for each.
    pub fn resident(self) -> u64 {
        let pages: u64 = self.stat(24).and_then(|it| it.parse().ok()).unwrap_or_default();
        pages * 4096 + self.children().into_iter().map(Self::resident).sum::<u64>()
    }

    /// The soft limit in a line of its `limits`, such as `Max cpu time`.
    pub fn limit(self, name: &str) -> Option<u64> {
        let limits = self.read("limits");
        let line = limits.lines().find_map(|line| line.strip_prefix(name))?;
        line.split_whitespace().next()?.parse().ok()
    }

    /// Sends a signal, such as `TERM`.
    pub fn signal(self, name: &str) {
        let sent = Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.0)]).status();
        assert!(sent.is_ok_and(|status| status.success()), "sending SIG{name}");
    }

    /// A field of `stat` after the program's name, numbered as proc(5) has it.
    fn stat(self, field: usize) -> Option<String> {
        Some(self.read("stat").rsplit_once(") ")?.1.split(' ').nth(field - 3)?.to_owned())
    }

    fn read(self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap_or_default()
    }
}
