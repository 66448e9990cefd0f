//! Installing stackgate: registering the GitHub App, and testing the whole set-up.

pub mod doctor;
mod files;
pub mod init;
mod manifest;
mod register;

pub use files::SettingsFolder;
pub use manifest::GitHubSite;
pub use register::{Registration, register};
