//! Installing: the role templates, `setup`, `doctor` and `probe`.

mod bootstrap;
mod doctor;
mod iam;
mod roles;
mod setup;

/// A file of `deploy/`.
pub fn shipped(path: &str) -> String {
    std::fs::read_to_string(testkit::tools::checkout().join("deploy").join(path)).expect(path)
}
