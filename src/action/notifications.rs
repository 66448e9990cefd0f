//! Sending a run's notifications while it works, and for a little while after.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::RunReport;
use super::run::ActionRun;
use crate::model::prose::counted;
use crate::notify::{Courier, Receivers};

/// How long a run that has done its work waits for a receiver. Its database ends with it.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(200);
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// Reads the Action's inputs, which `action.yml` puts in variables.
pub fn receivers() -> Result<Receivers> {
    let setting = |key: &str| {
        let value = std::env::var(format!("STACKGATE_{}", key.to_uppercase())).unwrap_or_default();
        Ok(Some(value.trim()).filter(|it| !it.is_empty()).map(Into::into))
    };
    Receivers::read(setting, |key| format!("the input `{}`", key.replace('_', "-")))
}

/// Does the work, and sends the notifications that it stores. The report says if any were not sent.
pub async fn sent_beside(
    ActionRun { store, runner, .. }: &ActionRun<'_>,
    work: impl Future<Output = Result<RunReport>>,
) -> Result<RunReport> {
    if let Some(error) = &runner.receivers_error {
        return warning(work.await, &format!("No notification is sent: {error}."));
    }
    let unsent = async || store.backlog().await.map_or(0, |it| it.unsent_notifications);
    let work = async {
        let report = work.await;
        let all_sent = async {
            while unsent().await > 0 {
                sleep(POLL).await;
            }
        };
        if timeout(PATIENCE, all_sent).await.is_ok() {
            return report;
        }
        let count = counted(unsent().await.try_into()?, "notification");
        warning(report, &format!("Gave up on {count}, which the receiver did not accept."))
    };
    let courier =
        Courier { store, receivers: &runner.receivers, poll: POLL, retry_delay: RETRY_DELAY };
    tokio::select! {
        report = work => report,
        never = courier.run() => match never {},
    }
}

fn warning(report: Result<RunReport>, text: &str) -> Result<RunReport> {
    warn!("{text}");
    report.map(|report| report.warning(text))
}
