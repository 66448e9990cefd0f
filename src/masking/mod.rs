//! Decides whether a value may be shown or stored, or may be made from a `NoEcho` value.
//!
//! The evaluator marks what is made from one inside a template. From there, [`Taints`] follows it
//! between stacks and `resources` through resources. [`MaskedSide`] applies that to the values of
//! a change, [`drift`] to those of drift, and [`Secrets`] to text that AWS wrote.

pub mod drift;
mod input;
mod outputs;
mod resources;
mod scrub;
mod sides;
mod taint;
mod templates;

pub use input::InputText;
pub use outputs::{DeployedOutputs, shown_outputs};
pub use resources::published_secrets;
pub use scrub::{Secrets, has_secrets, is_any, secret_readers};
pub use sides::{MaskedSide, Reach, hardened, may_copy_secrets};
pub use taint::Taints;
pub use templates::without_secrets;
