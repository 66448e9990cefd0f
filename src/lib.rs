//! stackgate plans CloudFormation stacks on a pull request and applies exactly what was approved.
//!
//! The product is the `stackgate` binary: this crate has no Rust API.

mod action;
mod aws;
mod bot;
mod cli;
mod config;
mod engine;
mod files;
mod gate;
mod github;
mod package;
mod plan;
mod problem;
mod render;
mod server;
mod setup;
mod source;
mod store;
mod template;

pub use cli::main;
