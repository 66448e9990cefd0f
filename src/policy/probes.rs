//! Finds the unknown values that a rule reads.
//!
//! Guard has no notion of an unknown, and records a path only for a check that fails. So a filter
//! such as `[ Public == true ]` would pass over one in silence. To see it, a copy of the rules is run
//! with a *probe* before each clause `Q …`: `when Q exists, Q !exists {}`. A probe is always skipped,
//! so the rule takes the same course, and one of its two conditions fails for every value of `Q`.

use std::collections::BTreeSet;
use std::rc::Rc;

use cloudformation_guard_lang::eval::eval_rule;
use cloudformation_guard_lang::eval_context::{EventRecord, FunctionName, root_scope};
use cloudformation_guard_lang::exprs::{
    AccessClause, AccessQuery, Block, Conjunctions, GuardAccessClause, GuardClause, LetExpr,
    LetValue, QueryPart, Rule, RuleClause, RulesFile, WhenConditions, WhenGuardClause,
};
use cloudformation_guard_lang::path_value::PathAwareValue;
use cloudformation_guard_lang::values::CmpOperator;
use cloudformation_guard_lang::{ClauseCheck, QueryResult, RecordType};

use super::document::{Document, UnknownValue, is_under};
use super::guard::path_of;

/// How much of a value a clause looks at. A probe carries this as its message.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::Display)]
enum Depth {
    /// Only whether it is there.
    #[strum(serialize = "\0presence")]
    Presence,
    /// Its type, or whether it is empty.
    #[strum(serialize = "\0outline")]
    Outline,
    #[strum(serialize = "\0whole")]
    Whole,
    /// All of it, but for the text of a `{{resolve:…}}`, and not for the value behind that.
    #[strum(serialize = "\0reference")]
    Reference,
}

type Probes<'a> = WhenConditions<'a>;

/// A copy of a file of rules, with probes.
pub struct Probed<'a> {
    rules: RulesFile<'a>,
    /// For each rule, an empty one that probes its conditions and the file's variables.
    openings: Vec<Rule<'a>>,
}

impl<'a> Probed<'a> {
    pub fn new(rules: &RulesFile<'a>) -> Self {
        let mut rules = rules.clone();
        let variables = in_variables(&mut rules.assignments);
        rules.parameterized_rules.iter_mut().for_each(|it| drop(in_rule(&mut it.rule)));
        let opening = |rule: &mut Rule<'a>| Rule {
            conditions: Some([in_rule(rule), variables.clone()].concat()),
            rule_name: rule.rule_name.clone(),
            block: empty(),
        };
        Self { openings: rules.guard_rules.iter_mut().map(opening).collect(), rules }
    }

    /// Returns the paths of the unknown values that the `nth` rule reads in a document.
    pub fn unknowns_read(
        &self,
        nth: usize,
        document: &Document,
        root: &Rc<PathAwareValue>,
    ) -> BTreeSet<String> {
        let mut read = BTreeSet::new();
        if document.unknowns.is_empty() {
            return read;
        }
        // A scope remembers its variables, so a shared one would blame the first rule alone.
        let mut scope = root_scope(&self.rules, root.clone());
        for rule in [&self.openings[nth], &self.rules.guard_rules[nth]] {
            // An error ends the real rule at the same place, and what was read until then counts.
            drop(eval_rule(rule, &mut scope));
            let recorder = scope.reset_recorder();
            let records = recorder.final_event.iter().chain(&recorder.events);
            records.for_each(|record| collect(record, document, &mut read));
        }
        read
    }
}

fn collect(record: &EventRecord, document: &Document, read: &mut BTreeSet<String>) {
    if let Some(RecordType::ClauseValueCheck(ClauseCheck::Unary(check))) = &record.container
        && let Some(Ok(depth)) = check.value.custom_message.as_deref().map(str::parse)
    {
        let reached = document.unknowns.iter().filter(|it| reads(&check.value.from, depth, *it));
        read.extend(reached.map(|(path, _)| path.clone()));
    }
    record.children.iter().for_each(|child| collect(child, document, read));
}

fn reads(result: &QueryResult, depth: Depth, (at, unknown): (&String, &UnknownValue)) -> bool {
    let (path, value) = (path_of(result), result.resolved());
    match value {
        _ if path.is_empty() => false,
        Some(_) if unknown.is_reference && depth != Depth::Whole => false,
        Some(_) if path == at => depth != Depth::Presence || unknown.may_be_absent,
        Some(value) if is_under(at, path) => {
            let is_compared = matches!(depth, Depth::Whole | Depth::Reference);
            !value.is_scalar()
                && (is_compared || (depth == Depth::Outline && may_empty(at, path, unknown)))
        }
        _ => path == at || is_under(path, at),
    }
}

/// Whether an unknown is an item of the value at `path`, and one that may turn out to be none.
fn may_empty(at: &str, path: &str, unknown: &UnknownValue) -> bool {
    unknown.may_be_absent && at.rsplit_once('/').is_some_and(|(parent, _)| parent == path)
}

fn empty<'a, T>() -> Block<'a, T> {
    Block { assignments: Vec::new(), conjunctions: Vec::new() }
}

// Each `in_…` function puts probes inside a piece of a rule, and returns those that go before it.

fn in_rule<'a>(rule: &mut Rule<'a>) -> Probes<'a> {
    in_block(&mut rule.block, in_rule_clause, RuleClause::Clause);
    rule.conditions.as_mut().map(in_conditions).unwrap_or_default()
}

fn in_block<'a, T>(
    block: &mut Block<'a, T>,
    inside: fn(&mut T) -> Probes<'a>,
    wrap: fn(GuardClause<'a>) -> T,
) {
    in_clauses(&mut block.conjunctions, inside, wrap);
    let probe = GuardClause::WhenBlock(in_variables(&mut block.assignments), empty());
    block.conjunctions.insert(0, vec![wrap(probe)]);
}

/// A probe is joined to its clause by `or`, so that it runs only if the clause does.
fn in_clauses<'a, T>(
    clauses: &mut Conjunctions<T>,
    inside: fn(&mut T) -> Probes<'a>,
    wrap: fn(GuardClause<'a>) -> T,
) {
    for alternatives in clauses {
        let with_probe = |mut it| [wrap(GuardClause::WhenBlock(inside(&mut it), empty())), it];
        *alternatives = std::mem::take(alternatives).into_iter().flat_map(with_probe).collect();
    }
}

fn in_rule_clause<'a>(clause: &mut RuleClause<'a>) -> Probes<'a> {
    let (conditions, block) = match clause {
        RuleClause::Clause(clause) => return in_clause(clause),
        RuleClause::WhenBlock(conditions, block) => (Some(conditions), block),
        RuleClause::TypeBlock(it) => (it.conditions.as_mut(), &mut it.block),
    };
    in_block(block, in_clause, |it| it);
    conditions.map(in_conditions).unwrap_or_default()
}

fn in_clause<'a>(clause: &mut GuardClause<'a>) -> Probes<'a> {
    match clause {
        GuardClause::Clause(clause) => in_comparison(clause),
        GuardClause::NamedRule(_) => Probes::new(),
        GuardClause::ParameterizedNamedRule(call) => {
            in_values(&mut call.parameters, Depth::Presence)
        }
        GuardClause::BlockClause(it) => {
            in_block(&mut it.block, in_clause, |it| it);
            in_query(&mut it.query, Depth::Presence)
        }
        GuardClause::WhenBlock(conditions, block) => {
            in_block(block, in_clause, |it| it);
            in_conditions(conditions)
        }
    }
}

fn in_conditions<'a>(conditions: &mut WhenConditions<'a>) -> Probes<'a> {
    let inside = |condition: &mut WhenGuardClause<'a>| match condition {
        WhenGuardClause::Clause(clause) => in_comparison(clause),
        WhenGuardClause::NamedRule(_) => Probes::new(),
        WhenGuardClause::ParameterizedNamedRule(it) => {
            in_values(&mut it.parameters, Depth::Presence)
        }
    };
    conditions.iter_mut().flatten().flat_map(inside).collect()
}

fn in_comparison<'a>(clause: &mut GuardAccessClause<'a>) -> Probes<'a> {
    let AccessClause { query, comparator: (operator, _), compare_with, .. } =
        &mut clause.access_clause;
    // As in Guard, `empty` after a variable or a filter asks whether anything was selected.
    let is_selection = match &query.query[..] {
        [.., QueryPart::Filter(..) | QueryPart::MapKeyFilter(..)] => true,
        [only] => only.is_variable(),
        _ => false,
    };
    let depth = match (operator, &compare_with) {
        (CmpOperator::Exists, _) => Depth::Presence,
        (CmpOperator::Empty, _) if is_selection => Depth::Presence,
        (_, None) => Depth::Outline,
        (_, Some(value)) if names_a_reference(&value.to_string()) => Depth::Reference,
        (_, Some(_)) => Depth::Whole,
    };
    [in_query(query, depth), in_values(compare_with.as_mut_slice(), depth)].concat()
}

/// Whether a text has the word of `{{resolve:…}}`. `route53resolver` does not.
fn names_a_reference(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "resolve")
}

/// A variable is probed where it is used. That cannot see what a function or `some` has dropped.
fn in_variables<'a>(variables: &mut [LetExpr<'a>]) -> Probes<'a> {
    let inside = |LetExpr { value, .. }: &mut LetExpr<'a>| {
        let is_whole = matches!(value, LetValue::AccessClause(it) if it.match_all);
        let probes = in_values(std::slice::from_mut(value), Depth::Presence);
        if is_whole { Probes::new() } else { probes }
    };
    variables.iter_mut().flat_map(inside).collect()
}

fn in_values<'a>(values: &mut [LetValue<'a>], depth: Depth) -> Probes<'a> {
    let inside = |value: &mut LetValue<'a>| match value {
        LetValue::Value(_) => Probes::new(),
        LetValue::AccessClause(query) => in_query(query, depth),
        LetValue::FunctionCall(call) if call.name == FunctionName::Count => {
            in_values(&mut call.parameters, Depth::Presence)
        }
        LetValue::FunctionCall(call) => in_values(&mut call.parameters, Depth::Whole),
    };
    values.iter_mut().flat_map(inside).collect()
}

fn in_query<'a>(query: &mut AccessQuery<'a>, depth: Depth) -> Probes<'a> {
    // A variable that gives keys goes first, since an unknown one ends the query with an error.
    let keys = query.query.iter().skip(1).filter(|part| part.is_variable());
    let mut probes: Probes = keys.flat_map(|key| probe(vec![key.clone()], Depth::Whole)).collect();
    probes.extend(probe(query.query.clone(), depth));
    for part in &mut query.query {
        if let QueryPart::Filter(_, clauses) = part {
            in_clauses(clauses, in_clause, |it| it);
        }
    }
    probes
}

fn probe(query: Vec<QueryPart<'_>>, depth: Depth) -> Probes<'_> {
    let condition = |is_negated| {
        let access_clause = AccessClause {
            query: AccessQuery { query: query.clone(), match_all: true },
            comparator: (CmpOperator::Exists, is_negated),
            custom_message: Some(depth.to_string()),
            ..AccessClause::default()
        };
        vec![WhenGuardClause::Clause(GuardAccessClause { access_clause, negation: false })]
    };
    vec![condition(false), condition(true)]
}
