//! The limits of one evaluation, and what is said past them.

use super::{Evaluator, StackPosition};
use crate::model::Problem;
use crate::template::{Node, Origin, Value};

/// In units of one value or 64 bytes of text, over a template and its children. A megabyte of real
/// templates takes about 100,000.
pub(super) const MAX_WORK: usize = 1_000_000;
/// Of expressions, counting the conditions and children that they lead into.
const MAX_DEPTH: usize = 150;
/// How many keys are searched, or values looked at, for one unit of work.
pub(super) const GLANCES: usize = 16;

pub(super) fn weight(text: &str) -> usize {
    1 + text.len() / 64
}

pub(super) fn origin_weight(origin: &Origin) -> usize {
    match origin {
        Origin::Parameter(name) | Origin::Pseudo(name) => weight(name),
        Origin::Ref(address) => weight(address),
        Origin::Attribute(address, name) => weight(address) + name.len() / 64,
        Origin::Lookup(lookup) => weight(&lookup.to_string()),
    }
}

/// The work that a value counts for, without what is inside it.
fn own_weight(value: &Value) -> usize {
    match value {
        Value::Unknown(unknown) => 2 + origin_weight(&unknown.origin),
        Value::Map(map) => 1 + map.keys().map(|key| key.len() / 64).sum::<usize>(),
        Value::Call(function, _) => 1 + weight(function),
        _ => weight(value.expose().unwrap_or_default()),
    }
}

pub(super) fn node_weight(node: &Node) -> usize {
    let keys = node.fields().iter().map(|field| field.key.len() / 64);
    weight(node.text().unwrap_or_default()) + keys.sum::<usize>()
}

impl Evaluator<'_> {
    pub(super) fn is_spent(&self) -> bool {
        self.work > MAX_WORK
    }

    /// Counts work against the limit. Returns false once that is passed, and from then on.
    pub(super) fn spend(&mut self, work: usize) -> bool {
        if self.depth > MAX_DEPTH && !self.is_spent() {
            (self.work, self.is_too_deep) = (usize::MAX, true);
        }
        self.work = self.work.saturating_add(work);
        !self.is_spent()
    }

    /// Pays for a node, and notes that the evaluation has come as far as its line.
    pub(super) fn enter(&mut self, node: &Node) -> bool {
        if !self.is_spent() {
            self.line = node.line;
        }
        self.spend(node_weight(node))
    }

    /// A copy that is paid for, so that values which feed each other cannot grow without bound.
    pub(super) fn copy(&mut self, value: &Value) -> Value {
        if !self.is_spent() && self.pay_for(value, 1) { value.clone() } else { Value::Absent }
    }

    /// A copy of what is under a key, with the search for it paid for too.
    pub(super) fn copy_at(&mut self, value: &Value, key: &str) -> Value {
        let is_paid = matches!(value, Value::Map(_)) || self.pay_to_search(value);
        if is_paid && !self.is_spent() { self.copy(&value.at(key)) } else { Value::Absent }
    }

    pub(super) fn pay_for(&mut self, value: &Value, times: usize) -> bool {
        self.depth += 1;
        let paid = self.spend(times.saturating_mul(own_weight(value)))
            && value.children().all(|child| self.pay_for(child, times));
        self.depth -= 1;
        paid
    }

    /// Pays for going through a value once more, which makes it no larger.
    pub(super) fn pay_to_search(&mut self, value: &Value) -> bool {
        let mut size = 0;
        let count = &mut |part: &Value| {
            size += weight(part.expose().unwrap_or_default());
            false
        };
        let _ = self.is_spent() || value.any(count);
        self.spend(size / GLANCES)
    }

    /// Each text that a name may be, paid for.
    pub(super) fn alternatives(&mut self, name: &Value) -> Vec<String> {
        let names = if self.is_spent() { Vec::new() } else { name.alternatives() };
        self.spend(names.iter().map(|name| weight(name)).sum());
        names
    }

    /// Names the limit that was passed in the template at `place`, unless a child or a loop has.
    /// `earlier` is the work that was done before that template.
    pub(super) fn explain_excess(&mut self, place: &StackPosition, earlier: usize) {
        if !self.is_spent() || self.excess.is_some() {
            return;
        }
        let here = |message: String| Problem::error(message).at(place.template.file(), self.line);
        self.excess = Some(match place.root_line {
            _ if self.is_too_deep => here(format!(
                "The template is too deeply nested: conditions, functions and nested stacks lead \
                 into each other more than {MAX_DEPTH} levels deep here, as a chain of about 70 \
                 conditions does. Shorten the chain."
            )),
            Some(line) if earlier > MAX_WORK / 2 => Problem::error(format!(
                "The stack is too large: with its nested stacks up to this one, which have {} \
                 resources, it comes to more than {MAX_WORK} values. Make components of some of them.",
                self.stack.resources.len()
            ))
            .at(self.side.template.file(), line),
            _ => here(format!(
                "The template is too large: with its loops, conditions, functions and nested stacks \
                 worked out as far as here, it comes to more than {MAX_WORK} values. Simplify or \
                 split it."
            )),
        });
    }
}

#[cfg(test)]
mod tests {
    use testkit::limits::holds;

    use super::*;
    use crate::template::tests::side;

    #[test]
    fn the_limits_of_an_evaluation() {
        let side = side("Resources:\n R: {Type: T, Properties: {P: a}}");
        let (address, template) = (Default::default(), &*side.template);
        let place = StackPosition { address, template, condition: None, root_line: None };
        let (_, own) = crate::template::eval::run(&side);

        let refusal = "t.yaml:…more than 1000000 values. Simplify or split it.";
        holds("Steps of evaluation", 1_000_000, refusal, |steps| {
            let mut run = Evaluator { work: steps - own, ..Evaluator::new(&side) };
            let parameters = run.root_parameters();
            run.template(&place, &parameters);
            run.excess.map_or(Ok(()), Err)
        });
        let refusal = "t.yaml:2: …more than 150 levels deep…Shorten the chain.";
        holds("Depth of evaluation", 150, refusal, |depth| {
            let mut run = Evaluator { depth, ..Evaluator::new(&side) };
            run.enter(&template.section("Resources")[0].value);
            run.explain_excess(&place, 0);
            run.excess.map_or(Ok(()), Err)
        });
    }
}
