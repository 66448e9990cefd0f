//! One pull request's flow, shared by `serve` and `action`.
//!
//! [`handle`] reads a job's [`Trigger`] and calls the one function in `handlers` for it. A handler
//! works on a [`PullRequest`]: what GitHub says of it, its comments, and what is stored of it. What
//! differs between the App and the Action is behind [`Host`].
//!
//! An issue goes the same way, as a pull request that changes no file: see [`issue`].
//!
//! An event only says that something happened: each job reads the pull request again, until the read
//! is no older than the event. A job may be run again after a crash at any point, so each step is safe
//! to repeat and the reply comes last.

mod adoption;
mod approvals;
mod audit;
mod automation;
mod base;
mod builds;
mod command;
mod comments;
mod commits;
mod context;
mod facts;
mod handlers;
mod held_answers;
mod host;
mod issue;
mod lag;
mod locks;
mod notifications;
mod outage;
mod overrun;
mod people;
mod planning;
mod progress;
mod publish;
mod pushes;
mod request;
mod reuse;
mod stack_records;
mod status;
mod statuses;
mod stored;
mod trigger;
mod trust;
mod urgent;

pub use automation::is_obeyed;
pub use command::Command;
pub use comments::alteration::WITHDRAWN;
pub use context::{JobContext, JobResult};
pub use handlers::{answer_queue, canceller, give_up, handle, prepare, preview};
pub use held_answers::HeldAnswers;
pub use host::{HolderState, Host};
pub use lag::{LagWait, ReadLag};
pub use outage::is_github_outage;
pub use overrun::Misplaced;
pub use status::{APPLY, PLAN};
pub use trigger::{CommandComment, Trigger, queue, route};
pub use trust::Evidence;

use comments::Comments;
use comments::reply::{Reply, names};
use request::PullRequest;
use stored::StoredPull;
