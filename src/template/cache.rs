//! Remembers evaluations, so that a template is evaluated once for each distinct set of inputs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::{EvaluatedStack, StackInputs, eval};

/// How much may be remembered, in the evaluator's units of work: five megabytes of real templates.
/// Past this everything is forgotten, so that many large stacks cannot fill the memory.
const MAX_WORK: usize = 500_000;

/// The evaluations of one run. Its clones share them. They hold secrets, so no run shares another's.
#[derive(Clone, Default)]
pub struct Evaluations(Arc<Mutex<Remembered>>);

#[derive(Default)]
struct Remembered {
    by_stack_name: HashMap<Option<String>, Vec<(StackInputs, Arc<EvaluatedStack>)>>,
    work: usize,
}

impl StackInputs {
    /// Returns what is written in the templates, as far as it can be read: transforms are not run.
    pub fn evaluate(&self) -> Arc<EvaluatedStack> {
        // No expression can read the tags. A copy that held these evaluations would keep them alive
        // for good.
        let (tags, evaluations) = Default::default();
        let inputs = Self { tags, evaluations, ..self.clone() };
        let mut remembered = self.evaluations.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut earlier = remembered.by_stack_name.get(&self.stack_name).into_iter().flatten();
        if let Some((_, stack)) = earlier.find(|(earlier, _)| *earlier == inputs) {
            return stack.clone();
        }
        let (stack, work) = eval::run(self);
        tracing::debug!("Evaluated `{}`", self.template.file());
        if remembered.work.saturating_add(work) > MAX_WORK {
            *remembered = Remembered::default();
        }
        remembered.work += work.min(MAX_WORK);
        let stack = Arc::new(stack);
        let list = remembered.by_stack_name.entry(self.stack_name.clone()).or_default();
        list.push((inputs, stack.clone()));
        stack
    }
}

/// What is remembered makes no difference to an evaluation.
impl PartialEq for Evaluations {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::template::Lookup;
    use crate::template::tests::{side, template};

    #[test]
    fn only_equal_inputs_share_an_evaluation() {
        let first = side("Resources: {}");
        let with = |text| StackInputs { template: template(text), ..first.clone() };
        for (case, other, is_shared) in [
            ("the same text, parsed again", with("Resources: {}"), true),
            ("another text", with("Outputs: {}"), false),
            ("a parameter", first.clone().given("A", "a"), false),
            ("a lookup", first.clone().finding(Lookup::Ssm("a".into()), "a"), false),
            ("a child", first.clone().nesting("A", "Resources: {}"), false),
            ("the region", StackInputs { region: None, ..first.clone() }, false),
        ] {
            assert_eq!(Arc::ptr_eq(&first.evaluate(), &other.evaluate()), is_shared, "{case}");
        }
    }
}
