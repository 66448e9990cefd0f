//! Progress on stderr: a spinner for each member on a terminal, else a line for each step.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::note;
use crate::engine::Progress;
use crate::model::{Activity, MemberName, ProgressEvent};
use crate::render::plain;

/// Shows progress on stderr. The spinners are wiped when the last clone is dropped.
pub fn on_stderr() -> Progress {
    let display = MultiProgress::new();
    let spinners: Mutex<BTreeMap<MemberName, ProgressBar>> = Mutex::default();
    let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>4} {wide_msg}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
    Arc::new(move |event| {
        let (member, words, over) = match event {
            ProgressEvent::Stage { member, stage } => {
                (member, stage.to_string(), stage == Activity::Planned)
            }
            ProgressEvent::Resource { member, address, status, .. } => {
                (member, format!("{address} {status}"), false)
            }
            ProgressEvent::Finished(plan) => {
                (plan.name.clone(), format!("{:?}", plan.status()).to_lowercase(), true)
            }
        };
        let line = plain(&format!("{member}: {words}"));
        if display.is_hidden() {
            return note(&line);
        }
        let mut spinners = spinners.lock().unwrap_or_else(PoisonError::into_inner);
        if over {
            spinners.remove(&member);
            return drop(display.println(line));
        }
        let spinner = spinners.entry(member).or_insert_with(|| {
            let spinner = display.add(ProgressBar::new_spinner().with_style(style.clone()));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        spinner.set_message(line);
    })
}
