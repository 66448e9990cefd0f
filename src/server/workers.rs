//! Handing stored jobs to workers.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::fairness::Share;
use super::{Service, in_time, job};
use crate::store::Lane;

/// How long a stopping server waits for the database.
pub const LAST_WRITE: Duration = Duration::from_secs(2);

/// The rest after a search for work, as a multiple of its length. Each webhook asks for a search, and
/// a long backlog makes it slow, so a flood would otherwise spend a whole core on searching.
const REST: u32 = 9;

struct Workers<'a> {
    service: &'a Arc<Service>,
    shares: BTreeMap<Lane, Share>,
    tasks: JoinSet<()>,
    owners: HashMap<Id, (Lane, i64)>,
}

/// Runs jobs. It returns once the server is stopping and every job has ended or is handed back.
pub async fn run(service: &Arc<Service>) {
    let settings = &service.settings.jobs;
    let count = |lane| if lane == Lane::Forks { settings.fork_workers } else { settings.workers };
    let shares = Lane::ALL.map(|lane| (lane, Share::new(count(lane)))).into();
    let mut workers = Workers { service, shares, tasks: JoinSet::new(), owners: HashMap::new() };
    service.stopping.run_until_cancelled(workers.dispatch()).await;
    if timeout(settings.shutdown_grace + LAST_WRITE, workers.tasks.join_all()).await.is_err() {
        warn!("Could not hand back every job: the rest go on when their leases end");
    }
}

impl Workers<'_> {
    async fn dispatch(&mut self) {
        let service = self.service;
        let poll = service.settings.jobs.poll;
        loop {
            let started = Instant::now();
            for lane in Lane::ALL {
                if let Err(error) = in_time(self.fill(lane)).await {
                    warn!("Could not look for jobs: {error:#}");
                    break;
                }
            }
            let rest = poll.min(started.elapsed() * REST);
            sleep(rest).await;
            tokio::select! {
                () = service.work.notified() => {}
                () = sleep(poll - rest) => {}
                Some(ended) = self.tasks.join_next_with_id() => self.free(ended),
            }
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.free(ended);
            }
        }
    }

    async fn fill(&mut self, lane: Lane) -> Result<()> {
        let Some(share) = self.shares.get_mut(&lane).filter(|share| !share.is_full()) else {
            return Ok(());
        };
        let (store, term) = (&self.service.store, self.service.settings.jobs.lease);
        let mut waiting = store.waiting_repositories(lane).await?;
        while let Some(repository) = share.next(&waiting) {
            // Taken before the request, so that our idea of the lease never outlasts the database's.
            let expires = Instant::now() + term;
            let Some(leased) = store.lease(lane, repository, term).await? else {
                waiting.retain(|id| *id != repository);
                continue;
            };
            share.started(repository);
            let task = self.tasks.spawn(job::attend(self.service.clone(), lane, leased, expires));
            self.owners.insert(task.id(), (lane, repository));
        }
        Ok(())
    }

    fn free(&mut self, ended: Result<(Id, ()), JoinError>) {
        let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
        if let Some((lane, repository)) = self.owners.remove(&id) {
            self.shares.entry(lane).and_modify(|share| share.ended(repository));
        }
    }
}
