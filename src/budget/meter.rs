//! Counting what a job uses.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::{Budget, Halt, MIB, Overrun, Resource, allocator};

/// All of a process's jobs together may hold this many times the memory of one.
const JOBS_IN_POOL: u64 = 2;
/// A job that holds less than this part of its budget never makes way for others.
const SMALL_PART: u64 = 16;
/// What a job must have held for its end to be worth returning memory to the system.
const LARGE_JOB: i64 = 16 * MIB as i64;

/// The memory that all of a process's jobs hold. Its clones share it.
#[derive(Clone, Default)]
pub struct MemoryPool(Arc<AtomicI64>);

/// What one attempt at a job has used of its budget.
pub struct Meter {
    pub budget: Budget,
    pool: MemoryPool,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    memory: i64,
    peak: i64,
    work: Duration,
    fetched: u64,
    is_lifted: bool,
}

/// A thread's own counters.
#[derive(Clone, Copy)]
struct Reading {
    balance: isize,
    cpu: Duration,
}

thread_local! {
    /// Up to where this thread's use has been put down to a job.
    static SETTLED: Cell<Reading> = const { Cell::new(Reading { balance: 0, cpu: Duration::ZERO }) };
}

impl Reading {
    fn now() -> Self {
        let cpu = clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default();
        Self { balance: allocator::balance(), cpu }
    }
}

impl Meter {
    pub fn new(budget: Budget, pool: &MemoryPool) -> Self {
        Self { budget, pool: pool.clone(), used: Mutex::default() }
    }

    /// Runs `work`, and puts down to the job what this thread uses meanwhile.
    pub fn count<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Settle<'a>(&'a Meter);
        impl Drop for Settle<'_> {
            fn drop(&mut self) {
                drop(self.0.settle());
            }
        }
        SETTLED.set(Reading::now());
        let _also_when_unwinding = Settle(self);
        work()
    }

    /// Says whether the job may go on computing. It must be called inside [`Self::count`].
    pub fn check(&self) -> Result<(), Halt> {
        let used = self.settle();
        if used.is_lifted {
            return Ok(());
        }
        let [held, by_all] = [used.memory, self.pool.0.load(Relaxed)].map(|it| it.max(0) as u64);
        self.budget.allows(Resource::Memory, held)?;
        self.budget.allows(Resource::Work, used.work.as_millis() as u64)?;
        let most = self.budget.memory;
        match by_all > most.saturating_mul(JOBS_IN_POOL) && held > most / SMALL_PART {
            true => Err(Halt::Crowded),
            false => Ok(()),
        }
    }

    /// Adds downloaded bytes, and says whether the job may go on downloading.
    pub fn add_fetched(&self, bytes: u64) -> Result<(), Overrun> {
        let mut used = self.used();
        used.fetched = used.fetched.saturating_add(bytes);
        if used.is_lifted { Ok(()) } else { self.budget.allows(Resource::Fetched, used.fetched) }
    }

    /// Stops holding the job to its budget.
    pub fn lift(&self) {
        self.used().is_lifted = true;
    }

    /// Holds the job to its budget again, as if it had used nothing.
    pub fn restart(&self) {
        let used = std::mem::take(&mut *self.settle());
        self.forget(&used);
    }

    fn forget(&self, used: &Used) {
        self.pool.0.fetch_sub(used.memory, Relaxed);
        if used.peak > LARGE_JOB {
            allocator::give_back();
        }
    }

    fn settle(&self) -> MutexGuard<'_, Used> {
        let now = Reading::now();
        let last = SETTLED.replace(now);
        let mut used = self.used();
        // A job also frees what others made, such as each piece of a download. That earns no credit.
        let grown = (now.balance.wrapping_sub(last.balance) as i64).max(-used.memory);
        self.pool.0.fetch_add(grown, Relaxed);
        used.memory += grown;
        used.peak = used.peak.max(used.memory);
        used.work += now.cpu.saturating_sub(last.cpu);
        used
    }

    fn used(&self) -> MutexGuard<'_, Used> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.forget(&self.used());
    }
}
