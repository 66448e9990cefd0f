//! Runs Guard's evaluator. It can panic, loop and overflow its stack, so outside of tests only a
//! process of its own calls [`run`]: see `engine/guard_process.rs`.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use cloudformation_guard_lang::eval::eval_rule;
use cloudformation_guard_lang::eval_context::{EventRecord, RootScope, root_scope};
use cloudformation_guard_lang::exprs::{Rule, RulesFile};
use cloudformation_guard_lang::parser::{from_str2, rules_file};
use cloudformation_guard_lang::path_value::{Path, PathAwareValue};
use cloudformation_guard_lang::{ClauseCheck, QueryResult, RecordType, Status, TypeBlockCheck};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::document::Document;
use super::probes::Probed;
use crate::model::Digest;

/// A file of rules.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleFile {
    pub path: String,
    pub text: String,
}

/// What [`run`] reports, as it goes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Event {
    /// It starts on this file or rule, which is to blame if nothing follows.
    Began(String),
    /// A file is not Guard's language.
    Invalid {
        file: usize,
        line: Option<u32>,
        message: String,
    },
    Judged(Verdict),
    /// The last event, with the number of rules that the files have.
    Done {
        rules: usize,
    },
}

/// What one rule has against one document. Files and documents are given by their positions.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Verdict {
    pub file: usize,
    pub document: usize,
    pub rule: String,
    pub failures: Vec<FailedCheck>,
    /// The paths of the unknown values that the rule reads.
    pub unknowns: BTreeSet<String>,
    /// Why the rule could not be evaluated. It may quote a secret.
    pub error: Option<String>,
}

/// One clause that fails for one value.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FailedCheck {
    /// Such as `/Resources/Db/Properties`: as far as the query got. Empty where no value is to blame.
    pub path: String,
    /// The rest of the query, if it found nothing there.
    pub missing: Option<String>,
    /// Of the values that were compared. It is never stored, since one may be a secret.
    pub values: Option<Digest>,
    /// As Guard spells it. Empty for a block.
    pub clause: String,
    /// The author's `<<message>>`.
    pub message: Option<String>,
    /// It is under `or` or `some`, so it counts only because others fail too.
    pub is_alternative: bool,
}

/// Evaluates every rule on every document. A rule that passes or is skipped has no verdict.
pub fn run(files: &[RuleFile], documents: &[Document], report: &mut dyn FnMut(Event)) {
    let convert = |it: &Document| PathAwareValue::try_from((&it.json, Path::root())).map(Rc::new);
    let Ok(roots) = documents.iter().map(convert).collect::<Result<Vec<_>, _>>() else { return };
    let mut count = 0;
    for (file, RuleFile { path, text }) in files.iter().enumerate() {
        report(Event::Began(path.clone()));
        let rules = match rules_file(from_str2(text)) {
            Ok(Some(rules)) => rules,
            Ok(None) => continue,
            Err(error) => {
                let (line, message) = explain(&error.to_string());
                report(Event::Invalid { file, line, message });
                continue;
            }
        };
        count += rules.guard_rules.len();
        let probed = Probed::new(&rules);
        for (at, (document, root)) in documents.iter().zip(&roots).enumerate() {
            let mut scope = root_scope(&rules, root.clone());
            for (nth, rule) in rules.guard_rules.iter().enumerate() {
                let name = rule_name(rule, path);
                report(Event::Began(name.clone()));
                let verdict = catch_unwind(AssertUnwindSafe(|| Verdict {
                    unknowns: probed.unknowns_read(nth, document, root),
                    ..evaluate(rule, &mut scope)
                }));
                let verdict = verdict.unwrap_or_else(|_| crashed(&mut scope, &rules, root));
                let Verdict { failures, unknowns, error, .. } = &verdict;
                if !failures.is_empty() || !unknowns.is_empty() || error.is_some() {
                    report(Event::Judged(Verdict { file, document: at, rule: name, ..verdict }));
                }
            }
        }
    }
    report(Event::Done { rules: count });
}

/// Clauses outside any rule go by the name of their file.
fn rule_name(rule: &Rule, path: &str) -> String {
    if rule.rule_name == "default" { path } else { &rule.rule_name }.to_owned()
}

/// Replaces a scope that a panic has left half done.
fn crashed<'v, 'l>(
    scope: &mut RootScope<'v, 'l>,
    rules: &'v RulesFile<'l>,
    root: &Rc<PathAwareValue>,
) -> Verdict {
    *scope = root_scope(rules, root.clone());
    Verdict { error: Some("Guard's evaluator crashed".to_owned()), ..Verdict::default() }
}

/// Takes the line out of the parser's message, which goes on to quote the rest of the file.
fn explain(error: &str) -> (Option<u32>, String) {
    let after = |word| error.split_once(word).map(|(_, rest)| rest);
    let line = after(" at line ").and_then(|rest| rest.split(' ').next()?.parse().ok());
    let cause = after("when handling ").and_then(|it| it.split(", fragment").next());
    let cause = cause.filter(|it| !it.is_empty()).map(|it| format!(" ({})", one_line(it)));
    let fix = "Look for a mistake from this line on, such as an unclosed quote or bracket.";
    (line, format!("Guard cannot parse the file{}. {fix}", cause.unwrap_or_default()))
}

fn evaluate<'v, 'l>(rule: &'v Rule<'l>, scope: &mut RootScope<'v, 'l>) -> Verdict {
    let (status, mut verdict) = (eval_rule(rule, scope), Verdict::default());
    match (status, scope.reset_recorder().final_event) {
        (Ok(Status::PASS | Status::SKIP), _) => {}
        (Ok(Status::FAIL), record) => {
            record.inspect(|it| collect(it, &FailedCheck::default(), &mut verdict.failures));
            verdict.failures.extend(verdict.failures.is_empty().then(FailedCheck::default));
        }
        (Err(error), _) => verdict.error = Some(error.to_string()),
    }
    verdict
}

/// Finds the checks that made a record fail. What fails in a filter or a `when` only selects.
fn collect(record: &EventRecord, outer: &FailedCheck, found: &mut Vec<FailedCheck>) {
    let mut outer = outer.clone();
    let status = match &record.container {
        // A check without a context is that of a filter on keys.
        Some(RecordType::ClauseValueCheck(check)) if !record.context.is_empty() => {
            return found.extend(failed(check, &record.context, outer));
        }
        Some(RecordType::RuleCheck(rule)) => {
            outer.message = rule.message.as_deref().map(one_line).or(outer.message);
            rule.status
        }
        Some(RecordType::TypeBlock(status)) => *status,
        Some(
            RecordType::Disjunction(block)
            | RecordType::BlockGuardCheck(block)
            | RecordType::GuardClauseBlockCheck(block)
            | RecordType::WhenCheck(block)
            | RecordType::TypeCheck(TypeBlockCheck { block, .. }),
        ) => {
            outer.is_alternative |= block.at_least_one_matches;
            block.status
        }
        _ => return,
    };
    if status == Status::FAIL {
        let known = found.len();
        record.children.iter().for_each(|child| collect(child, &outer, found));
        found.extend((found.len() == known).then_some(outer));
    }
}

fn failed(check: &ClauseCheck, context: &str, outer: FailedCheck) -> Option<FailedCheck> {
    let (from, to, message) = match check {
        ClauseCheck::Success => return None,
        ClauseCheck::Comparison(it) => (Some(&it.from), it.to.as_ref(), &it.custom_message),
        ClauseCheck::InComparison(it) => (Some(&it.from), None, &it.custom_message),
        ClauseCheck::Unary(it) => (Some(&it.value.from), None, &it.value.custom_message),
        ClauseCheck::MissingBlockValue(it) => (Some(&it.from), None, &it.custom_message),
        ClauseCheck::NoValueForEmptyCheck(message) => (None, None, message),
        ClauseCheck::DependentRule(it) => (None, None, &it.custom_message),
    };
    let compared = || from.into_iter().chain(to);
    let blamed = compared().find(|it| !path_of(it).is_empty()).or(from);
    let missing = match blamed {
        Some(QueryResult::UnResolved(it)) => Some(one_line(&it.remaining_query)),
        _ => None,
    };
    let is_block = matches!(check, ClauseCheck::MissingBlockValue(_));
    Some(FailedCheck {
        path: blamed.map(path_of).unwrap_or_default().to_owned(),
        missing,
        values: Some(Digest::of_bytes(compared().map(spelled).join("\n"))),
        clause: if is_block { String::new() } else { one_line(context) },
        message: message.as_deref().map(one_line).or(outer.message),
        is_alternative: outer.is_alternative,
    })
}

/// The path of a query's value, or of the last one that it reached.
pub(super) fn path_of(result: &QueryResult) -> &str {
    match result {
        QueryResult::Literal(_) => "",
        QueryResult::Resolved(value) => &value.self_path().0,
        QueryResult::UnResolved(it) => &it.traversed_to.self_path().0,
    }
}

fn spelled(result: &QueryResult) -> String {
    let (QueryResult::Literal(value) | QueryResult::Resolved(value)) = result else {
        return String::new();
    };
    let json: Result<(String, serde_json::Value), _> = value.as_ref().try_into();
    json.map(|(_, json)| super::document::comparable(&json)).unwrap_or_default()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().join(" ")
}
