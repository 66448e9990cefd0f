//! Evaluates a template, and its local children, over known and unknown inputs.

mod expression;
mod inputs;
mod locator;
mod loops;
mod sam;
mod sections;
mod trace;
mod work;

use std::collections::{BTreeMap, HashMap};

pub use locator::{Bindings, Locator, StackScope};
use trace::ValueTrace;
use work::{GLANCES, MAX_WORK, origin_weight, weight};

use super::source::LANGUAGE_EXTENSIONS;
use super::stack::{EvaluationGap, GapKind};
use super::{CrossStackRefs, EvaluatedStack, Field, Node, Output, StackInputs, Template, Value};
use crate::model::{Address, Problem};

/// The work that a problem counts for beside its text.
const PROBLEM_WORK: usize = 8;
/// Of one evaluation, with the repeats that loops and nested stacks make.
const MAX_WARNINGS: usize = 2000;

struct Evaluator<'s> {
    side: &'s StackInputs,
    stack: EvaluatedStack,
    work: usize,
    depth: usize,
    /// How many unknown conditions stand between the root and what is being evaluated.
    doubt: usize,
    /// How far it has come in the template that is being evaluated, or had when it passed a limit.
    line: u32,
    is_too_deep: bool,
    /// Which limit was passed, and where.
    excess: Option<Problem>,
}

/// Evaluates a side, and says how much work that took.
pub(super) fn run(side: &StackInputs) -> (EvaluatedStack, usize) {
    let (mut stack, work) = run_as_written(side);
    let Some(assembled) = side.with_includes() else { return (stack, work) };
    let (whole, more) = run_as_written(&assembled);
    stack.read_place.stack_name |= whole.read_place.stack_name;
    stack.read_place.region |= whole.read_place.region;
    stack.read_place.account |= whole.read_place.account;
    if more <= MAX_WORK {
        stack.refs = CrossStackRefs { outputs: stack.refs.outputs, ..whole.refs };
        stack.inputs.extend(whole.inputs);
        stack.secrets.extend(whole.secrets);
    }
    (stack, work.saturating_add(more))
}

fn run_as_written(side: &StackInputs) -> (EvaluatedStack, usize) {
    let mut run = Evaluator::new(side);
    let parameters = run.root_parameters();
    let (address, template) = (Address::default(), &*side.template);
    let place = StackPosition { address, template, condition: None, root_line: None };
    let outputs = run.template(&place, &parameters).into_iter();
    run.stack.outputs = outputs.map(|(name, (output, _))| (name, output)).collect();
    run.stack.refs.outputs = run.stack.outputs.keys().cloned().collect();
    if let Some(problem) = run.excess.take() {
        run.gap(GapKind::TooLarge, problem);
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

type BoundParameters = HashMap<String, (Value, ValueTrace)>;
type Outputs = BTreeMap<String, (Output, ValueTrace)>;

impl<'s> Evaluator<'s> {
    fn new(side: &'s StackInputs) -> Self {
        let (stack, work, depth, doubt, is_too_deep, excess) = Default::default();
        Self { side, stack, work, depth, doubt, line: 1, is_too_deep, excess }
    }

    fn template(&mut self, place: &StackPosition, parameters: &BoundParameters) -> Outputs {
        let (earlier, outer_line) = (self.work, self.line);
        let outputs = self.unroll_and_evaluate(place, parameters);
        self.explain_excess(place, earlier);
        self.line = outer_line;
        outputs
    }

    fn unroll_and_evaluate(
        &mut self,
        place: &StackPosition,
        parameters: &BoundParameters,
    ) -> Outputs {
        self.pay_for_scope(place.template);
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
        self.stack.unrolled.extend((!self.is_spent()).then(|| (place.address.clone(), unrolled)));
        outputs
    }

    /// Pays for finding a template's sections, and the names in them.
    fn pay_for_scope(&mut self, template: &Template) -> bool {
        let sections = ["Resources", "Conditions", "Outputs"].map(|it| template.section(it).len());
        let names = template.root().fields().len() + template.transforms().len();
        self.spend(1 + (names + sections.iter().sum::<usize>()) / GLANCES)
    }

    fn gap(&mut self, kind: GapKind, problem: Problem) {
        let is_paid = self.spend(PROBLEM_WORK + weight(&problem.message));
        if !is_paid && kind != GapKind::TooLarge && self.stack.gaps.len() > MAX_WARNINGS {
            return;
        }
        self.stack.refs.unread.extend((kind != GapKind::Generated).then(|| problem.clone()));
        self.stack.gaps.push(EvaluationGap { kind, problem });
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
        (result, std::mem::replace(&mut self.trace, outer).settled())
    }

    fn absorb(&mut self, trace: &ValueTrace) {
        if self.run.spend(trace.weight()) {
            self.trace.references.extend(trace.references.iter());
            self.trace.through_conditions.extend(trace.through_conditions.iter());
        }
    }

    fn doubting<T>(&mut self, in_doubt: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        self.run.doubt += usize::from(in_doubt);
        let result = work(self);
        self.run.doubt -= usize::from(in_doubt);
        result
    }

    fn report(&mut self, line: u32, problem: Problem) {
        let has_room = problem.is_error() || self.run.stack.problems.len() < MAX_WARNINGS;
        if has_room && self.run.spend(PROBLEM_WORK + weight(&problem.message)) {
            self.run.stack.problems.push(problem.at(self.place.template.file(), line));
        }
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
