//! GitHub: its webhooks and its REST API. octocrab's types stop here.

mod account;
mod actions;
mod ancestry;
mod api;
mod app;
mod checks;
mod client;
mod commands;
mod edits;
mod event;
mod git_data;
mod graphql;
mod issues;
mod limits;
mod pulls;
mod recent;
mod repos;
mod signature;
#[cfg(test)]
mod tests;
mod types;
mod visitors;

pub use actions::{RunArtifact, WorkflowRun};
pub use api::{Api, Error, Options, encode};
pub use app::{App, Delivery};
pub use checks::{CheckRun, CommitStatus, Conclusion, StatusState};
pub use client::Client;
pub use edits::EditHistory;
pub use event::{CommentAction, EndedRun, Event, EventKind, IssueAction, PullAction};
pub use pulls::OpenPull;
pub use repos::{BranchActivity, TeamAccess};
pub use signature::is_signed;
pub use types::{
    Comment, IssueState, Permission, Pull, PullReview, Repo, Repository, ReviewState, User,
};
pub use visitors::OAuth;
