//! Remembers evaluations, so that a template is evaluated once for each distinct set of inputs.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, PoisonError};

use super::stack::PlaceReads;
use super::{EvaluatedStack, StackInputs, eval};

/// How much may be remembered, in the evaluator's units of work: five megabytes of real templates.
/// Past this everything is forgotten, so that many large stacks cannot fill the memory.
const MAX_WORK: usize = 500_000;

/// The evaluations of one run. Its clones share them. They hold secrets, so no run shares another's.
#[derive(Clone, Default)]
pub struct Evaluations(Arc<Mutex<Remembered>>);

#[derive(Default)]
struct Remembered {
    /// By [`StackInputs::bucket`].
    evaluations: HashMap<u64, Vec<(StackInputs, Arc<EvaluatedStack>)>>,
    work: usize,
}

impl StackInputs {
    /// Returns what is written in the templates, as far as it can be read: transforms are not run.
    pub fn evaluate(&self) -> Arc<EvaluatedStack> {
        crate::budget::checkpoint();
        let mut remembered = self.evaluations.0.lock().unwrap_or_else(PoisonError::into_inner);
        let [unnamed, named] = [false, true].map(|with_name| self.bucket(with_name));
        for bucket in [unnamed, named] {
            let mut earlier = remembered.evaluations.get(&bucket).into_iter().flatten();
            if let Some((_, stack)) = earlier.find(|(side, it)| self.agrees(side, it.read_place)) {
                return stack.clone();
            }
        }
        // It will be forgotten in any case, and need not be held beside the next.
        if remembered.work >= MAX_WORK {
            *remembered = Remembered::default();
        }
        let (stack, work) = eval::run(self);
        tracing::debug!("Evaluated `{}`", self.template.file());
        if remembered.work.saturating_add(work) > MAX_WORK {
            *remembered = Remembered::default();
        }
        remembered.work += work.min(MAX_WORK);
        let bucket = if stack.read_place.stack_name { named } else { unnamed };
        // A copy that held these evaluations would keep them alive for good.
        let (stack, (tags, evaluations)) = (Arc::new(stack), Default::default());
        let inputs = Self { tags, evaluations, ..self.clone() };
        remembered.evaluations.entry(bucket).or_default().push((inputs, stack.clone()));
        stack
    }

    /// A hash of enough of the inputs to keep apart the members of a large repository.
    fn bucket(&self, with_name: bool) -> u64 {
        let template = (self.template.file(), self.template.text().map(|text| text.len()));
        let name = with_name.then_some(&self.stack_name);
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        hasher.hash_one((template, &self.parameters, &self.lookups, name))
    }

    /// Whether these inputs are `other`'s in all that its evaluation has read. None reads the tags.
    fn agrees(&self, other: &Self, read: PlaceReads) -> bool {
        let Self {
            template,
            parameters,
            lookups,
            stack_name,
            region,
            account,
            children,
            assembled,
            tags: _,
            evaluations: _,
        } = self;
        (!read.stack_name || *stack_name == other.stack_name)
            && (!read.region || *region == other.region)
            && (!read.account || *account == other.account)
            && (parameters, lookups) == (&other.parameters, &other.lookups)
            && (template, children, assembled)
                == (&other.template, &other.children, &other.assembled)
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
        ] {
            assert_eq!(Arc::ptr_eq(&first.evaluate(), &other.evaluate()), is_shared, "{case}");
        }
    }

    #[test]
    fn stacks_in_other_places_share_an_evaluation_only_if_it_reads_nothing_that_differs() {
        for (read, expected) in [
            ("AWS::NoValue", [true, true, true]),
            ("AWS::StackName", [false, true, true]),
            ("AWS::Region", [true, false, true]),
            ("AWS::Partition", [true, false, true]),
            ("AWS::URLSuffix", [true, false, true]),
            ("AWS::AccountId", [true, true, false]),
        ] {
            let text = format!("Outputs: {{O: {{Value: !Ref {read}}}}}");
            let mut included = side("Resources: {}");
            included.assembled.insert("".into(), template(&text));
            for first in [side(&text), included] {
                let others = [
                    StackInputs { stack_name: Some("other".into()), ..first.clone() },
                    StackInputs { region: None, ..first.clone() },
                    StackInputs { account: None, ..first.clone() },
                ];
                let shared = others.map(|it| Arc::ptr_eq(&first.evaluate(), &it.evaluate()));
                assert_eq!(shared, expected, "{read}");
            }
        }
    }
}
