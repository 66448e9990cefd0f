//! Sending notifications to Slack and to a signed webhook.
//!
//! A job only stores a notification. A [`Courier`] sends it from there, so no receiver can hold up
//! an apply, and a crash loses none.

mod courier;
mod receivers;
mod signature;
mod slack;

pub use courier::Courier;
pub use receivers::Receivers;
