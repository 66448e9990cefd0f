//! The database: SQLite for one server, PostgreSQL for several. The schema is in `migrations/`.
//!
//! Every statement runs on both: `$1` for values, only `TEXT` and `BIGINT` columns, ids made here.

mod connection;
mod jobs;
mod leases;
mod upkeep;

pub use connection::{Store, Tx};
pub use jobs::{Class, NewJob, Route};
pub use leases::{Ending, Lease, LeaseLost, LeasedJob, Standing, millis};
pub use upkeep::{Backlog, Turn};
