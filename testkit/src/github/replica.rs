//! Reads that lag behind the webhooks, as those from GitHub's database replicas do.

use std::collections::BTreeMap;
use std::mem::swap;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;

use super::GitHub;
use super::builds::RunState;
use super::state::{Comment, Issue, RepoState, State};

/// The most that a seeded read lags.
pub const LONGEST_LAG: Duration = Duration::from_millis(400);

const LAGGING: [&str; 10] = [
    "issues/get",
    "pulls/get",
    "pulls/list",
    "pulls/list-reviews",
    "issues/list-comments",
    "issues/get-comment",
    "issues/list-events",
    "repos/list-activities",
    "actions/list-workflow-runs",
    "actions/list-workflow-run-artifacts",
];

/// What a replica holds of one repository.
#[derive(Clone)]
struct ReplicaRows {
    issues: Vec<Issue>,
    comments: Vec<Comment>,
    activity: Vec<Value>,
    builds: Vec<RunState>,
    refs: BTreeMap<String, String>,
}

/// The repositories at one moment.
type Moment = BTreeMap<String, ReplicaRows>;

#[derive(Default)]
pub(super) struct Replicas {
    /// Chooses each read's lag. `None` while reads are current.
    chance: Option<StdRng>,
    /// The moment after each change, oldest first.
    history: Vec<(Instant, Moment)>,
    /// By operation: the moment that it answers from, and for how many more reads.
    stuck: BTreeMap<String, (Moment, usize)>,
    stale_answers: usize,
}

/// A replica that learns of no more changes.
pub struct StuckReplica {
    github: GitHub,
    moment: Moment,
}

impl StuckReplica {
    /// Has it answer the next reads of one operation.
    pub fn answer(self, operation: &str, reads: usize) {
        self.github.state().replicas.stuck.insert(operation.to_owned(), (self.moment, reads));
    }
}

impl GitHub {
    /// From now on each read of a pull request, its comments, reviews, activity or builds lags by
    /// its own amount, up to [`LONGEST_LAG`]. So a later read can be older than an earlier one.
    pub fn lag_reads(&self, seed: u64) {
        let mut state = self.state();
        state.replicas.chance = Some(StdRng::seed_from_u64(seed));
        state.replicate();
    }

    /// Has the next reads of one operation answer as things are now, whatever happens first.
    pub fn stick_reads(&self, operation: &str, reads: usize) {
        self.replica().answer(operation, reads);
    }

    /// Keeps things as they are now, for reads that come much later.
    pub fn replica(&self) -> StuckReplica {
        StuckReplica { github: self.clone(), moment: self.state().moment() }
    }

    /// How many reads were answered from an earlier moment.
    pub fn stale_answers(&self) -> usize {
        self.state().replicas.stale_answers
    }
}

impl State {
    /// Notes a change, which the replicas learn of later.
    pub fn replicate(&mut self) {
        if self.replicas.chance.is_some() {
            let (moment, history) = (self.moment(), &mut self.replicas.history);
            let past = history.iter().filter(|(at, _)| at.elapsed() > LONGEST_LAG).count();
            history.drain(..past.saturating_sub(1));
            history.push((Instant::now(), moment));
        }
    }

    /// Answers a request from whichever replica it reaches.
    pub fn on_replica<T>(
        &mut self,
        operation: &str,
        repo: &str,
        answer: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let Some(mut rows) = self.replicas.rows_for(operation, repo) else { return answer(self) };
        self.replicas.stale_answers += 1;
        rows.swap_with(self.repo_mut(repo));
        let answer = answer(self);
        rows.swap_with(self.repo_mut(repo));
        answer
    }

    fn moment(&self) -> Moment {
        let rows = |repo: &RepoState| ReplicaRows {
            issues: repo.issues.clone(),
            comments: repo.comments.clone(),
            activity: repo.activity.clone(),
            builds: repo.builds.clone(),
            refs: repo.git.refs().clone(),
        };
        self.repos.iter().map(|(name, repo)| (name.clone(), rows(repo))).collect()
    }
}

impl Replicas {
    /// Returns `None` where the read is current.
    fn rows_for(&mut self, operation: &str, repo: &str) -> Option<ReplicaRows> {
        if let Some((moment, left @ 1..)) = self.stuck.get_mut(operation) {
            *left -= 1;
            return moment.get(repo).cloned();
        }
        let chance = self.chance.as_mut().filter(|_| LAGGING.contains(&operation))?;
        let lag = LONGEST_LAG.mul_f64(chance.random());
        let reached = self.history.iter().rposition(|(at, _)| at.elapsed() >= lag).unwrap_or(0);
        self.history.get(reached + 1)?;
        self.history[reached].1.get(repo).cloned()
    }
}

impl ReplicaRows {
    fn swap_with(&mut self, repo: &mut RepoState) {
        swap(&mut self.issues, &mut repo.issues);
        swap(&mut self.comments, &mut repo.comments);
        swap(&mut self.activity, &mut repo.activity);
        swap(&mut self.builds, &mut repo.builds);
        repo.git.swap_refs(&mut self.refs);
    }
}
