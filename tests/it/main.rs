//! Scenarios that drive the real program, one module a topic.

mod accounts;
mod action;
mod assets;
mod builds;
mod calls;
mod cdk;
mod commands;
mod drift;
mod evaluations;
mod forecast;
mod gate;
mod histories;
mod install;
mod layout;
mod limits;
mod main_job;
mod manual;
mod masking;
mod night;
mod own_name;
mod placeholders;
mod policies;
mod real_cdk;
mod recorded;
mod recovery;
mod released;
mod repositories;
mod rereads;
mod reuse;
mod review;
mod rollout;
mod sam;
mod service;
mod sources;
mod stack_life;
mod stack_states;
mod standin;
mod time_limits;
mod unlisted;
mod watching;
mod wiring;

/// A service scenario whose repository starts with these files.
fn world(files: impl Into<testkit::github::Files>) -> testkit::world::Builder {
    testkit::world::World::builder(testkit::tools::stackgate(), files)
}
