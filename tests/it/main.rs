//! Scenarios that drive the real program, one module a topic.

mod main_job;
mod recovery;
mod standin;

/// A service scenario whose repository starts with these files.
fn world(files: impl Into<testkit::github::Files>) -> testkit::world::Builder {
    testkit::world::World::builder(env!("CARGO_BIN_EXE_stackgate"), files)
}
