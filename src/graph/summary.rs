//! All that an offline check needs of a member's evaluation, so that this need not be kept.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::MemberNode;
use crate::config::Config;
use crate::model::Problem;
use crate::template::{CrossStackRefs, Secret};

/// What [`MemberNode::offline_side`] comes to.
pub struct Summary {
    pub(super) refs: Arc<CrossStackRefs>,
    /// See [`crate::template::StackInputs::check`].
    pub problems: Vec<Problem>,
    /// See [`crate::template::EvaluatedStack::secret_parts`].
    pub secret_parts: BTreeSet<Secret>,
}

impl MemberNode {
    /// Evaluates the member. Returns `None` without a template, and where AWS is asked about the
    /// member, since its account and its templates may then still change.
    pub fn summarize(&self, config: &Config) -> Option<Arc<Summary>> {
        let side = self.limit.as_ref().and_then(|_| self.offline_side(config))?;
        let (problems, secret_parts) = (side.check(), side.evaluate().secret_parts().collect());
        Some(Arc::new(Summary { refs: self.offline_refs(config), problems, secret_parts }))
    }
}
