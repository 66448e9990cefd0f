//! Evaluates a template, and its local children, over known and unknown inputs.

mod expression;
mod inputs;
mod locator;
mod loops;
mod sam;
mod sections;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use locator::{Bindings, Locator, StackScope};

use super::source::LANGUAGE_EXTENSIONS;
use super::stack::{EvaluationGap, GapKind};
use super::{
    CrossStackRefs, EvaluatedStack, Field, Node, Origin, Output, StackInputs, Template, Value,
};
use crate::model::{Address, Problem};

/// In units of one value or 64 bytes of text, over a template and its children. A megabyte of real
/// templates takes about 100,000.
const MAX_WORK: usize = 1_000_000;
/// Of expressions, counting the conditions and children that they lead into.
const MAX_DEPTH: usize = 150;

struct Evaluator<'s> {
    side: &'s StackInputs,
    stack: EvaluatedStack,
    work: usize,
    depth: usize,
    /// How many unknown conditions stand between the root and what is being evaluated.
    doubt: usize,
}

/// Evaluates a side, and says how much work that took.
pub(super) fn run(side: &StackInputs) -> (EvaluatedStack, usize) {
    let (mut stack, work) = run_as_written(side);
    let Some(assembled) = side.with_includes() else { return (stack, work) };
    let (whole, more) = run_as_written(&assembled);
    if more <= MAX_WORK {
        stack.refs = CrossStackRefs { outputs: stack.refs.outputs, ..whole.refs };
        stack.inputs.extend(whole.inputs);
        stack.secrets.extend(whole.secrets);
    }
    (stack, work.saturating_add(more))
}

fn run_as_written(side: &StackInputs) -> (EvaluatedStack, usize) {
    let mut run = Evaluator { side, stack: EvaluatedStack::default(), work: 0, depth: 0, doubt: 0 };
    let parameters = run.root_parameters();
    let (address, template) = (Address::default(), &*side.template);
    let place = StackPosition { address, template, condition: None, root_line: None };
    let outputs = run.template(&place, &parameters).into_iter();
    run.stack.outputs = outputs.map(|(name, (output, _))| (name, output)).collect();
    run.stack.refs.outputs = run.stack.outputs.keys().cloned().collect();
    if run.is_spent() {
        let problem = Problem::error(
            "The template is too large or too deeply nested once its loops, conditions and \
             functions are worked out. Simplify or split it.",
        );
        run.gap(GapKind::TooLarge, problem.in_file(side.template.file()));
    }
    run.stack.refs.incomplete |= run.stack.gaps.iter().any(|gap| gap.kind != GapKind::Generated);
    (run.stack, run.work)
}

/// Where in the tree of stacks a template stands.
struct StackPosition<'t> {
    /// Empty for the root.
    address: Address,
    template: &'t Template,
    /// The unknown condition on which this stack exists.
    condition: Option<Value>,
    /// The line of the root template that leads here.
    root_line: Option<u32>,
}

/// What went into a value.
#[derive(Debug, Clone, Default)]
struct ValueTrace {
    references: BTreeSet<Origin>,
    through_conditions: BTreeSet<Origin>,
}

impl ValueTrace {
    fn all(&self) -> impl Iterator<Item = &Origin> {
        self.references.union(&self.through_conditions)
    }

    fn weight(&self) -> usize {
        self.references.iter().chain(&self.through_conditions).map(origin_weight).sum()
    }
}

fn weight(text: &str) -> usize {
    1 + text.len() / 64
}

fn origin_weight(origin: &Origin) -> usize {
    match origin {
        Origin::Parameter(name) | Origin::Pseudo(name) => weight(name),
        Origin::Ref(address) => weight(address),
        Origin::Attribute(..) | Origin::Lookup(_) => weight(&origin.to_string()),
    }
}

/// The work that a value counts for, without what is inside it.
fn own_weight(value: &Value) -> usize {
    match value {
        Value::Unknown(unknown) => origin_weight(&unknown.origin),
        Value::Map(map) => 1 + map.keys().map(|key| key.len() / 64).sum::<usize>(),
        Value::Call(function, _) => weight(function),
        _ => weight(value.expose().unwrap_or_default()),
    }
}

fn node_weight(node: &Node) -> usize {
    let keys = node.fields().iter().map(|field| field.key.len() / 64);
    weight(node.text().unwrap_or_default()) + keys.sum::<usize>()
}

type BoundParameters = HashMap<String, (Value, ValueTrace)>;
type Outputs = BTreeMap<String, (Output, ValueTrace)>;

impl Evaluator<'_> {
    fn template(&mut self, place: &StackPosition, parameters: &BoundParameters) -> Outputs {
        let transforms = place.template.transforms().iter();
        for (name, line) in transforms.filter(|(name, _)| name != LANGUAGE_EXTENSIONS) {
            let keeps_meaning =
                name.starts_with("AWS::Serverless-") || name.starts_with("AWS::SecretsManager-");
            let kind = if keeps_meaning { GapKind::Generated } else { GapKind::Rewritten };
            let message = format!("Only CloudFormation can run the transform `{name}`.");
            self.gap(kind, Problem::note(message).at(place.template.file(), *line));
        }
        let written = place.template.root();
        if !place.template.has_extensions() {
            return TemplateScope::new(self, place, parameters, written).sections();
        }
        let unrolled = TemplateScope::new(self, place, parameters, written).unroll_template();
        let outputs = TemplateScope::new(self, place, parameters, &unrolled).sections();
        self.stack.unrolled.insert(place.address.clone(), unrolled);
        outputs
    }

    fn gap(&mut self, kind: GapKind, problem: Problem) {
        self.stack.refs.unread.extend((kind != GapKind::Generated).then(|| problem.clone()));
        self.stack.gaps.push(EvaluationGap { kind, problem });
    }

    fn is_spent(&self) -> bool {
        self.work > MAX_WORK
    }

    /// Counts work against the limit. Returns false once that is passed, and from then on.
    fn spend(&mut self, work: usize) -> bool {
        self.work = self.work.saturating_add(work);
        if self.depth > MAX_DEPTH {
            self.work = usize::MAX;
        }
        !self.is_spent()
    }

    /// A copy that is paid for, so that values which feed each other cannot grow without bound.
    fn copy(&mut self, value: &Value) -> Value {
        if !self.is_spent() && self.pay_for(value, 1) { value.clone() } else { Value::Absent }
    }

    fn pay_for(&mut self, value: &Value, times: usize) -> bool {
        self.depth += 1;
        let paid = self.spend(times.saturating_mul(own_weight(value)))
            && value.children().all(|child| self.pay_for(child, times));
        self.depth -= 1;
        paid
    }
}

/// One template, being evaluated.
struct TemplateScope<'a, 's> {
    run: &'a mut Evaluator<'s>,
    place: &'a StackPosition<'a>,
    parameters: &'a BoundParameters,
    root: &'a Node,
    mappings: Option<&'a Node>,
    globals: Option<&'a Node>,
    resources: HashMap<&'a str, &'a Field>,
    conditions: HashMap<&'a str, &'a Node>,
    /// `None` while it is being worked out.
    decided: HashMap<&'a str, Option<(Value, ValueTrace)>>,
    /// The resources that have been started on, with the outputs of those that are children.
    visited: HashMap<&'a str, Outputs>,
    /// The resource whose properties are being evaluated.
    current: Option<&'a str>,
    /// The loops that are being unrolled: each identifier with its item, innermost last.
    bindings: Vec<(String, String)>,
    trace: ValueTrace,
}

impl<'a, 's> TemplateScope<'a, 's> {
    fn new(
        run: &'a mut Evaluator<'s>,
        place: &'a StackPosition,
        parameters: &'a BoundParameters,
        root: &'a Node,
    ) -> Self {
        let section = |name| root.section(name).iter();
        Self {
            run,
            place,
            parameters,
            root,
            mappings: root.get("Mappings"),
            globals: root.get("Globals"),
            resources: section("Resources").map(|it| (it.key.as_str(), it)).collect(),
            conditions: section("Conditions").map(|it| (it.key.as_str(), &it.value)).collect(),
            decided: HashMap::new(),
            visited: HashMap::new(),
            current: None,
            bindings: Vec::new(),
            trace: ValueTrace::default(),
        }
    }

    /// Gives what `work` read, apart from what is being read around it.
    fn traced<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, ValueTrace) {
        let outer = std::mem::take(&mut self.trace);
        let result = work(self);
        (result, std::mem::replace(&mut self.trace, outer))
    }

    fn absorb(&mut self, trace: &ValueTrace) {
        if self.run.spend(trace.weight()) {
            self.trace.references.extend(trace.references.iter().cloned());
            self.trace.through_conditions.extend(trace.through_conditions.iter().cloned());
        }
    }

    fn doubting<T>(&mut self, in_doubt: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        self.run.doubt += usize::from(in_doubt);
        let result = work(self);
        self.run.doubt -= usize::from(in_doubt);
        result
    }

    fn report(&mut self, line: u32, problem: Problem) {
        self.run.stack.problems.push(problem.at(self.place.template.file(), line));
    }

    /// Warns of something that fails only if it is reached, where it certainly is.
    fn warn_if_reached(&mut self, line: u32, message: String) {
        if self.run.doubt == 0 && self.run.stack.gaps.is_empty() {
            self.report(line, Problem::warning(message));
        }
    }

    fn gap(&mut self, kind: GapKind, line: u32, message: String) {
        self.run.gap(kind, Problem::note(message).at(self.place.template.file(), line));
    }
}
