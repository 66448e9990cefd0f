//! The names that a `cdk:` component's stacks may have.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::config::SCRATCH_PREFIX;
use crate::model::prose::code;

/// The stack that `cdk bootstrap` makes. It holds the roles and the bucket that deployments trust.
const BOOTSTRAP_STACK: &str = "CDKToolkit";

/// Stack names in which `*` stands for any text.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StackPatterns(pub(super) Vec<String>);

impl StackPatterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of them matches a name that is not reserved.
    pub fn allow(&self, stack: &str) -> bool {
        !is_reserved(stack) && self.0.iter().any(|pattern| matches(pattern, stack))
    }
}

impl fmt::Display for StackPatterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().map(code).format(", ").fmt(f)
    }
}

/// Whether a name is that of a bootstrap, or of a plan's own stack.
pub(super) fn is_reserved(stack: &str) -> bool {
    let stack = stack.to_ascii_lowercase();
    stack.starts_with(&BOOTSTRAP_STACK.to_ascii_lowercase()) || stack.starts_with(SCRATCH_PREFIX)
}

fn matches(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = parts.next().and_then(|start| name.strip_prefix(start)) else { return false };
    let Some(end) = parts.next_back() else { return rest.is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(end))
}
