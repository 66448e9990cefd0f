//! Whether a value may be shown or stored, or may be made from a `NoEcho` value.

pub mod drift;
pub mod properties;
mod scrub;
pub mod taint;

pub use scrub::Secrets;
