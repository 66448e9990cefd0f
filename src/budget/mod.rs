//! What one job may use as a whole, and how its computing is stopped.
//!
//! A job runs [`within`] a [`Budget`], and a [`Meter`](meter::Meter) counts the memory and the CPU
//! time of each thread while that works for the job. Long computations go through
//! [`block_in_place`] or [`spawn_blocking`], and call [`checkpoint`] between their steps.
//!
//! A checkpoint stops the job by unwinding its stack, as a panic would, up to [`within`] or
//! [`until`]. No code in between can take that for a missing file or a failed member, and the job is
//! left as if its future had been dropped, which every job must survive anyway.

mod allocator;
mod limits;
mod meter;
pub mod process;
mod scope;
#[cfg(test)]
mod tests;

pub use limits::{Budget, MIB, Overrun, Resource};
pub use meter::MemoryPool;
pub use scope::{
    Halt, block_in_place, checkpoint, fetched, is_stop, require, spawn, spawn_blocking, unlimited,
    until, within,
};
