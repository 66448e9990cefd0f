//! The text of a parameter or a lookup, which knows whether it may be shown.

use crate::model::{Digest, Input, StackKey};
use crate::template::{Given, Secret};

/// The text of one input. It can be printed only through [`Self::expose`].
#[derive(Clone)]
pub enum InputText {
    Plain(String),
    /// It is a `NoEcho` value, or is made from one.
    Secret(Secret),
}

impl InputText {
    /// Returns the text, to be compared or sent to AWS, and never to be shown.
    pub fn expose(&self) -> &str {
        match self {
            Self::Plain(text) => text,
            Self::Secret(secret) => secret.expose(),
        }
    }

    pub fn is_secret(&self) -> bool {
        matches!(self, Self::Secret(_))
    }

    /// Makes it a secret.
    pub fn hide(&mut self) {
        *self = Self::Secret(self.expose().into());
    }

    /// Returns it as the evaluator takes it.
    pub fn given(&self) -> Given {
        match self {
            Self::Plain(text) => Given::Known(text.clone()),
            Self::Secret(secret) => Given::Secret(secret.clone()),
        }
    }

    /// Returns it as a plan stores it, which for a secret is a salted hash.
    pub fn stored(&self, stack: &StackKey, name: &str) -> Input {
        match self {
            Self::Plain(text) => Input::Known(text.clone()),
            Self::Secret(secret) => {
                Input::Masked(Digest::of("stackgate.secret.v1", &(stack, name, secret.expose())))
            }
        }
    }
}
