//! stackgate plans CloudFormation stacks on a pull request and applies exactly what was approved.
//!
//! The product is the `stackgate` binary: this crate has no Rust API.

mod action;
mod aws;
mod budget;
mod catalog;
mod cli;
mod config;
mod engine;
mod files;
mod forecast;
#[cfg(test)]
#[path = "../fuzz/src/targets/mod.rs"]
mod fuzz_targets;
mod gate;
mod github;
mod graph;
mod impact;
mod masking;
mod model;
mod network;
mod notify;
mod package;
mod planner;
mod policy;
mod pull;
mod render;
mod review;
mod server;
mod setup;
mod source;
mod store;
mod template;

pub use cli::main;
