//! Showing an apply while it runs. Trouble here never stops the apply.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use super::Session;
use super::sticky::MARKER;
use crate::engine::{Applied, Checkout};
use crate::gate::Authorization;
use crate::model::ProgressEvent;
use crate::render::{self, Live};

/// The wait between edits doubles from the first to the second. GitHub allows an installation
/// about 500 writes an hour, which several long applies must share with everything else.
const FIRST_EDIT: Duration = Duration::from_secs(2);
const SLOWEST_EDITS: Duration = Duration::from_secs(60);

const EVENTS_A_WRITE: usize = 200;

impl Session<'_> {
    pub async fn apply_with_progress(
        &mut self,
        tree: &Checkout,
        authorization: &Authorization,
    ) -> Result<Applied> {
        let (sender, events) = unbounded_channel();
        let to_send = sender.clone();
        let run = self.run(Arc::new(move |event| drop(to_send.send(Some(event)))));
        let engine = &self.bot.engine;
        let apply = async {
            let applied = engine.apply(tree, authorization, &run).await;
            drop(sender.send(None));
            applied
        };
        let members = authorization.members().iter().map(|it| it.member().name.clone());
        let live = Live::new(members);
        tokio::join!(apply, self.show_progress(live, events)).0
    }

    /// Until it is sent `None`.
    async fn show_progress(
        &mut self,
        mut live: Live,
        mut events: UnboundedReceiver<Option<ProgressEvent>>,
    ) {
        let Some(mut latest) = self.latest.clone() else { return };
        let (mut wait, mut changed) = (FIRST_EDIT, true);
        let mut due = Instant::now() + wait;
        loop {
            let mut batch = Vec::new();
            tokio::select! {
                _ = events.recv_many(&mut batch, EVENTS_A_WRITE) => {}
                () = sleep_until(due), if changed => {
                    let body = render::comment(&latest.plan, &render::PullContext {
                        marker: MARKER,
                        head: &latest.commit,
                        live: Some(&live),
                        link: self.link(),
                        ..render::PullContext::default()
                    });
                    self.edit_progress(body).await;
                    wait = SLOWEST_EDITS.min(wait * 2);
                    (due, changed) = (Instant::now() + wait, false);
                    continue;
                }
            }
            let ended = batch.iter().any(Option::is_none);
            let batch: Vec<ProgressEvent> = batch.into_iter().flatten().collect();
            if !batch.is_empty()
                && let Err(error) =
                    self.bot.store.add_events(&self.job.lease, self.key, &batch).await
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

    /// A deleted comment is not tried twice: a failed creation could not be checked from here.
    async fn edit_progress(&mut self, body: String) {
        if self.sticky().is_some()
            && let Err(error) = self.write_comment(body).await
        {
            warn!("Could not show the apply's progress: {error:#}");
        }
    }
}
