//! Waiting for GitHub's reads to catch up.
//!
//! GitHub answers a read from any of several replicas, and a webhook can outrun them. So a read may
//! lack the job's own event, or what an earlier job has read or written. [`signs`] tells when.

pub mod signs;

use std::time::Duration;

use tracing::info;

use super::JobContext;

/// The pauses between reads, in sixteenths of the host's limit.
const PAUSES: [u32; 5] = [1, 1, 2, 4, 8];

/// A sign that a read is older than something that is known. Its text names that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum ReadLag {
    /// A later change would look the same, so the read is believed once it has lasted.
    #[error("GitHub may not show {0} yet")]
    Possible(&'static str),
    /// The read is never believed. If it lasts, that is an outage.
    #[error("GitHub does not show {0} yet")]
    Certain(&'static str),
}

/// The patience for one read.
pub struct LagWait {
    limit: Duration,
    pauses: std::slice::Iter<'static, u32>,
}

impl LagWait {
    pub fn new(cx: &JobContext) -> Self {
        let limit = cx.host.lag_limit();
        Self { limit, pauses: if limit.is_zero() { [].iter() } else { PAUSES.iter() } }
    }

    /// Says whether to read again, after a pause. Otherwise the read is to be believed.
    pub async fn again(&mut self, sign: Option<ReadLag>) -> Result<bool, ReadLag> {
        let Some(sign) = sign else { return Ok(false) };
        match (self.pauses.next(), sign) {
            (Some(sixteenths), _) => {
                info!("Reading again: {sign}");
                tokio::time::sleep(self.limit / 16 * *sixteenths).await;
                Ok(true)
            }
            (None, ReadLag::Possible(_)) => Ok(false),
            (None, ReadLag::Certain(_)) => Err(sign),
        }
    }
}
