//! Prometheus metrics. No label names a repository, since the route is open to all.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use crate::store::{Backlog, Lane};

/// Upper bounds in seconds, from a webhook's answer to a long apply.
const BUCKETS: [f64; 12] = [0.005, 0.01, 0.025, 0.05, 0.25, 1., 5., 15., 60., 300., 1800., 7200.];

const WEBHOOKS: Family = Family("webhooks_total", "counter", "Webhooks, by what became of them.");
const WEBHOOK_TIME: Family = Family("webhook_seconds", "histogram", "Time to answer a webhook.");
const ATTEMPTS: Family = Family("job_attempts_total", "counter", "Attempts, by how they ended.");
const JOB_TIME: Family = Family("job_seconds", "histogram", "Time that an attempt took.");
const CHORES: Family = Family("chores_total", "counter", "Runs of the upkeep chores.");
const PENDING: Family = Family("jobs_pending", "gauge", "Jobs queued or running, on all replicas.");
const RUNNING: Family = Family("jobs_running", "gauge", "Jobs running, on all replicas.");
const OLDEST: Family =
    Family("oldest_queued_job_seconds", "gauge", "Age of the oldest queued job.");
const UNSENT: Family =
    Family("notifications_unsent", "gauge", "Notifications that a receiver has not accepted yet.");
const BUILD: Family = Family("build_info", "gauge", "The release that is running.");

/// Name, type and help.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Family(&'static str, &'static str, &'static str);

/// A family's samples, each under its suffix and labels, in the order of first use.
type Samples = indexmap::IndexMap<String, f64>;

/// This replica's counters and histograms.
#[derive(Default)]
pub struct Metrics(Mutex<BTreeMap<Family, Samples>>);

impl Metrics {
    pub fn webhook(&self, result: &str, took: Duration) {
        self.add(WEBHOOKS, [(format!("{{result=\"{result}\"}}"), 1.)]);
        self.observe(WEBHOOK_TIME, None, took);
    }

    pub fn recovered_webhook(&self) {
        self.add(WEBHOOKS, [("{result=\"recovered\"}".to_owned(), 1.)]);
    }

    pub fn attempt(&self, lane: Lane, result: &str, took: Duration) {
        let class = format!("class=\"{}\"", lane.name());
        self.add(ATTEMPTS, [(format!("{{{class},result=\"{result}\"}}"), 1.)]);
        self.observe(JOB_TIME, Some(&class), took);
    }

    pub fn chore(&self, chore: &str, result: &str) {
        self.add(CHORES, [(format!("{{chore=\"{chore}\",result=\"{result}\"}}"), 1.)]);
    }

    /// Writes the page in Prometheus's text format. Without a `backlog`, as when the database is
    /// down, its gauges are left out.
    pub fn render(&self, backlog: Option<&Backlog>) -> String {
        let mut families = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let version = format!("{{version=\"{}\"}}", env!("CARGO_PKG_VERSION"));
        families.insert(BUILD, [(version, 1.)].into());
        if let Some(backlog) = backlog {
            families.insert(PENDING, [(String::new(), backlog.pending as f64)].into());
            families.insert(RUNNING, [(String::new(), backlog.running as f64)].into());
            families.insert(UNSENT, [(String::new(), backlog.unsent_notifications as f64)].into());
            families.insert(OLDEST, [(String::new(), backlog.oldest.as_secs_f64())].into());
        }
        let mut text = String::new();
        for (Family(name, kind, help), samples) in families {
            text += &format!("# HELP stackgate_{name} {help}\n# TYPE stackgate_{name} {kind}\n");
            for (labels, value) in samples {
                text += &format!("stackgate_{name}{labels} {value}\n");
            }
        }
        text
    }

    fn observe(&self, family: Family, label: Option<&str>, took: Duration) {
        let seconds = took.as_secs_f64();
        let (first, only) =
            label.map(|it| (format!("{it},"), format!("{{{it}}}"))).unwrap_or_default();
        let buckets = BUCKETS.map(|bound| {
            (format!("_bucket{{{first}le=\"{bound}\"}}"), f64::from(seconds <= bound))
        });
        let totals = [
            (format!("_bucket{{{first}le=\"+Inf\"}}"), 1.),
            (format!("_sum{only}"), seconds),
            (format!("_count{only}"), 1.),
        ];
        self.add(family, buckets.into_iter().chain(totals));
    }

    fn add(&self, family: Family, amounts: impl IntoIterator<Item = (String, f64)>) {
        let mut families = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let samples = families.entry(family).or_default();
        for (sample, amount) in amounts {
            *samples.entry(sample).or_default() += amount;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_histogram_counts_each_time_in_every_bucket_that_holds_it() {
        let metrics = Metrics::default();
        metrics.attempt(Lane::Of(crate::store::Class::Plan), "done", Duration::from_secs(1));
        metrics.attempt(Lane::Of(crate::store::Class::Plan), "done", Duration::from_secs(10));
        let text = metrics.render(None);
        for line in [
            r#"stackgate_job_attempts_total{class="plan",result="done"} 2"#,
            r#"stackgate_job_seconds_bucket{class="plan",le="0.25"} 0"#,
            r#"stackgate_job_seconds_bucket{class="plan",le="1"} 1"#,
            r#"stackgate_job_seconds_bucket{class="plan",le="15"} 2"#,
            r#"stackgate_job_seconds_bucket{class="plan",le="+Inf"} 2"#,
            r#"stackgate_job_seconds_sum{class="plan"} 11"#,
        ] {
            assert!(text.lines().any(|it| it == line), "no `{line}` in:\n{text}");
        }
        assert!(!text.contains("jobs_pending"), "an unknown backlog must not read as none");
    }
}
