//! Carrying a job's meter and its reasons to stop to wherever it computes.

use std::any::Any;
use std::cell::RefCell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;

use derive_more::From;
use futures::FutureExt;
use tokio::task::{self, JoinError};
use tokio_util::sync::CancellationToken;

use super::meter::Meter;
use super::{Budget, MemoryPool, Overrun, Resource};

/// Why [`within`] has stopped a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, From)]
pub enum Halt {
    Overrun(Overrun),
    /// It is within its own budget, but the jobs together hold too much memory.
    Crowded,
}

/// What a checkpoint unwinds with once a token is cancelled.
struct Cancelled;

#[derive(Clone, Default)]
struct Scope {
    meter: Option<Arc<Meter>>,
    stops: Vec<CancellationToken>,
}

tokio::task_local! {
    static SCOPE: Scope;
}

thread_local! {
    /// Set only in a blocking computation, so that no checkpoint ends a conversation with AWS half way.
    static COMPUTING: RefCell<Option<Scope>> = const { RefCell::new(None) };
}

/// Runs a job under a budget.
pub async fn within<T>(
    budget: Budget,
    pool: &MemoryPool,
    job: impl Future<Output = T>,
) -> Result<T, Halt> {
    let (mut scope, ended) = (Scope::current(), CancellationToken::new());
    scope.meter = Some(Arc::new(Meter::new(budget, pool)));
    scope.stops.push(ended.clone());
    let _ends_what_it_left_computing = ended.drop_guard();
    let job = AssertUnwindSafe(scope.run(job)).catch_unwind();
    match tokio::time::timeout(budget.time, job).await {
        Err(_) => Err(budget.overrun(Resource::Time).into()),
        Ok(ended) => ended.map_err(|why| *why.downcast().unwrap_or_else(|why| resume_unwind(why))),
    }
}

/// Runs `work`. Returns `None` if a checkpoint in it finds `stop` cancelled; what it awaits is not cut short.
pub async fn until<T>(stop: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
    let mut scope = Scope::current();
    scope.stops.push(stop.clone());
    match AssertUnwindSafe(SCOPE.scope(scope, Box::pin(work))).catch_unwind().await {
        Ok(done) => Some(done),
        Err(why) if why.is::<Cancelled>() && stop.is_cancelled() => None,
        Err(why) => resume_unwind(why),
    }
}

/// Runs a part of a job that must not be left half done. The rest of the job gets a fresh budget.
pub async fn unlimited<T>(work: impl Future<Output = T>) -> T {
    let meter = Scope::current().meter;
    meter.iter().for_each(|meter| meter.lift());
    let done = Box::pin(work).await;
    meter.iter().for_each(|meter| meter.restart());
    done
}

/// Computes on this thread, with checkpoints, while the runtime's other tasks move to another.
pub fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    task::block_in_place(|| Scope::current().compute(work))
}

/// Computes on another thread, with checkpoints and at this job's cost.
pub async fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    let scope = Scope::current();
    passed_on(task::spawn_blocking(move || scope.count(|| scope.compute(work))).await)
}

/// Runs a task at this job's cost, which goes on if the job is dropped or cancelled.
pub async fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, JoinError> {
    let scope = Scope { stops: Vec::new(), ..Scope::current() };
    passed_on(tokio::spawn(scope.run(work)).await)
}

/// Stops a blocking computation if its job is cancelled or past its budget. Elsewhere it does nothing.
pub fn checkpoint() {
    COMPUTING.with_borrow(|scope| {
        let Some(scope) = scope.as_ref().filter(|_| !std::thread::panicking()) else { return };
        if scope.stops.iter().any(CancellationToken::is_cancelled) {
            resume_unwind(Box::new(Cancelled));
        }
        scope.meter.iter().for_each(|meter| stop_unless(meter.check()));
    });
}

/// Counts downloaded bytes, and stops the job if they are too many.
pub fn fetched(bytes: u64) {
    Scope::current().meter.iter().for_each(|meter| stop_unless(meter.add_fetched(bytes)));
}

/// Stops the job unless its budget allows this amount, which is worked out only if it has one.
pub fn require(resource: Resource, amount: impl FnOnce() -> usize) {
    if let Some(meter) = Scope::current().meter {
        stop_unless(meter.budget.allows(resource, amount() as u64));
    }
}

/// Whether a stack is unwinding from a checkpoint, and not from a panic.
pub fn is_stop(why: &(dyn Any + Send)) -> bool {
    why.is::<Halt>() || why.is::<Cancelled>()
}

fn stop_unless(allowed: Result<(), impl Into<Halt>>) {
    if let Err(halt) = allowed {
        resume_unwind(Box::<Halt>::new(halt.into()));
    }
}

/// Goes on unwinding in the task that waited for another.
fn passed_on<T>(joined: Result<T, JoinError>) -> Result<T, JoinError> {
    joined.map_err(|error| match error.try_into_panic() {
        Ok(why) => resume_unwind(why),
        Err(error) => error,
    })
}

impl Scope {
    fn current() -> Self {
        SCOPE.try_with(Clone::clone).unwrap_or_default()
    }

    async fn run<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = Box::pin(SCOPE.scope(self.clone(), work));
        poll_fn(|context| self.count(|| work.poll_unpin(context))).await
    }

    fn count<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.meter {
            Some(meter) => meter.count(work),
            None => work(),
        }
    }

    fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Scope>);
        impl Drop for Restore {
            fn drop(&mut self) {
                COMPUTING.set(self.0.take());
            }
        }
        let _also_when_unwinding = Restore(COMPUTING.replace(Some(self.clone())));
        checkpoint();
        work()
    }
}
