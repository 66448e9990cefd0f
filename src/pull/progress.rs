//! Showing an apply while it runs. Trouble here never stops the apply.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use super::PullRequest;
use super::comments::plan_comment;
use crate::model::ProgressEvent;
use crate::render::{self, Live, PullContext};

/// The wait between edits doubles from this, up to the host's interval.
const FIRST_EDIT: Duration = Duration::from_secs(2);

const EVENTS_A_WRITE: usize = 200;

/// Stores an apply's events and shows them in the plan comment, until it is sent `None`.
pub async fn show(
    pull: &mut PullRequest<'_>,
    mut live: Live,
    mut events: UnboundedReceiver<Option<ProgressEvent>>,
) {
    let Some(mut latest) = pull.stored.latest().cloned() else { return };
    live.clear_earlier_results(&mut latest.plan);
    let (mut wait, mut changed) = (FIRST_EDIT, true);
    let mut due = Instant::now() + wait;
    loop {
        let mut batch = Vec::new();
        tokio::select! {
            _ = events.recv_many(&mut batch, EVENTS_A_WRITE) => {}
            () = sleep_until(due), if changed => {
                let context = PullContext { live: Some(&live), ..plan_comment::frame(pull, &latest) };
                let body = render::comment(&latest.plan, &context);
                // A deleted comment is not tried twice: a failed creation could not be checked here.
                if pull.comments.plan().is_some()
                    && let Err(error) = plan_comment::write(pull, body).await
                {
                    warn!("Could not show the apply's progress: {error:#}");
                }
                wait = pull.cx.host.progress_interval().min(wait * 2);
                (due, changed) = (Instant::now() + wait, false);
                continue;
            }
        }
        let ended = batch.iter().any(Option::is_none);
        let batch: Vec<ProgressEvent> = batch.into_iter().flatten().collect();
        if !batch.is_empty()
            && let Err(error) = pull.store.add_events(&batch).await
        {
            warn!("Could not store the apply's progress: {error:#}");
        }
        if ended {
            return;
        }
        for event in batch {
            live.record(&event);
            if let ProgressEvent::Finished(member) = event {
                latest.plan.put(*member);
            }
        }
        changed = true;
    }
}
