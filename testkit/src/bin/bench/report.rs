//! Taking a measurement, and printing it as a row.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use testkit::aws::Aws;
use testkit::cli::{Project, Run};

#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub time: Duration,
    /// To AWS, throttled ones included.
    pub calls: usize,
    pub megabytes: f64,
    /// Of the program and the system together. It is known only from [`measure`].
    pub cpu: Duration,
}

/// Runs a program under GNU time, which reports the memory of its largest process.
pub async fn measure(
    project: &Project,
    aws: Option<&Aws>,
    program: &Path,
    arguments: &[&str],
) -> (Run, Measured) {
    let calls = || aws.map_or(0, |aws| aws.calls().len());
    let mut command = project.command("time");
    command
        .args(["--quiet", "--format=%M %U %S", "--output=../memory"])
        .arg(program)
        .args(arguments);
    let (before, start) = (calls(), Instant::now());
    let run = Run::of(&mut command).await;
    let time = start.elapsed();
    let usage = project.read("../memory");
    let (memory, times) = usage.trim().split_once(' ').expect("the report of GNU time");
    let seconds = times.split(' ').map(|it| it.parse::<f64>().expect("a time")).sum();
    let (calls, cpu) = (calls() - before, Duration::from_secs_f64(seconds));
    (run, Measured { time, calls, megabytes: megabytes(memory), cpu })
}

/// The most that a running process has held.
pub fn peak_megabytes(pid: u32) -> f64 {
    megabytes(&proc_field(&format!("{pid}/status"), "VmHWM"))
}

fn megabytes(kibibytes: &str) -> f64 {
    let number = kibibytes.trim().trim_end_matches(" kB").parse::<f64>();
    number.expect("an amount of memory") * 1024.0 / 1e6
}

fn proc_field(file: &str, name: &str) -> String {
    let text = fs::read_to_string(format!("/proc/{file}")).expect("the benchmark runs on Linux");
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
    value.map_or("unknown", |(_, value)| value.trim()).to_owned()
}

/// Tells on the standard error what a row's calls were, by name.
pub fn profile<'a>(work: &str, names: impl IntoIterator<Item = &'a str>) {
    let mut counts = BTreeMap::<_, usize>::new();
    names.into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
    eprintln!("{work}: {counts:?}");
}

pub fn heading() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (processor, memory) =
        (proc_field("cpuinfo", "model name"), proc_field("meminfo", "MemTotal"));
    format!(
        "Measured on {} with {cores} cores of {processor}, and {:.0} GB of memory.\n\n\
         | Work | Tool | Time | AWS calls | Peak memory | Figure | Target | Result |\n\
         |---|---|--:|--:|--:|---|---|---|",
        jiff::Zoned::now().date(),
        megabytes(&memory) / 1000.0,
    )
}

pub struct Row {
    work: String,
    tool: &'static str,
    measured: Measured,
    figures: Vec<String>,
    targets: Vec<(String, bool)>,
}

impl Row {
    pub fn new(work: impl Into<String>, measured: Measured) -> Self {
        Self {
            work: work.into(),
            tool: "stackgate",
            measured,
            figures: Vec::new(),
            targets: Vec::new(),
        }
    }

    /// Makes it the row of another tool.
    pub fn by(self, tool: &'static str) -> Self {
        Self { tool, ..self }
    }

    pub fn figure(mut self, figure: String) -> Self {
        self.figures.push(figure);
        self
    }

    pub fn target(mut self, target: impl Into<String>, met: bool) -> Self {
        self.targets.push((target.into(), met));
        self
    }

    /// Gives the time as a multiple of `base`, which may be `limit` at most.
    pub fn within(self, limit: f64, base: &Base) -> Self {
        let time = self.measured.time;
        self.figure(base.ratio(time))
            .target(format!("≤ {limit} ×"), time <= base.time.mul_f64(limit))
    }

    /// This row, which must be the fastest, and one for each peer.
    pub fn beside(mut self, base: &Base, peers: Vec<(&'static str, Measured)>) -> Vec<Self> {
        if let Some(fastest) = peers.iter().map(|(_, peer)| peer.time).min() {
            self.targets.push(("faster than each peer".to_owned(), self.measured.time < fastest));
        }
        let peer = |(tool, measured)| Self {
            tool,
            ..Self::new("", measured).figure(base.ratio(measured.time))
        };
        std::iter::once(self).chain(peers.into_iter().map(peer)).collect()
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            work,
            tool,
            measured: Measured { time, calls, megabytes, .. },
            figures,
            targets,
        } = self;
        let names = |wanted: fn(bool) -> bool| {
            let chosen = targets.iter().filter(|(_, met)| wanted(*met));
            chosen.map(|(name, _)| name.as_str()).collect::<Vec<_>>().join("; ")
        };
        let (all, missed) = (names(|_| true), names(|met| !met));
        let result = match (all.is_empty(), missed.is_empty()) {
            (true, _) => String::new(),
            (false, true) => "met".to_owned(),
            (false, false) => format!("**missed**: {missed}"),
        };
        let (seconds, figure) = (time.as_secs_f64(), figures.join("; "));
        write!(
            out,
            "| {work} | {tool} | {seconds:.2} s | {calls} | {megabytes:.0} MB | {figure} | {all} | {result} |"
        )
    }
}

/// A time to compare with.
pub struct Base {
    pub name: &'static str,
    pub time: Duration,
}

impl Base {
    fn ratio(&self, time: Duration) -> String {
        format!(
            "{:.2} × {} ({:.1} s)",
            time.div_duration_f64(self.time),
            self.name,
            self.time.as_secs_f64()
        )
    }
}
