//! What went wrong, and what an apply did.

use std::cmp::Reverse;

use super::section::shown;
use super::{Note, Surprise, Tone, effects, surprises};
use crate::model::prose::code;
use crate::model::recovery::remedy;
use crate::model::{Failure, MemberPlan, Operation, Outcome, Plan, Problem, Severity, Status};
use crate::render::escape::Text;

/// A member that an apply touched.
#[derive(Debug)]
pub struct MemberResult {
    pub text: Text,
    pub console: Option<String>,
    /// What changed, then snapshots and outputs.
    pub facts: Vec<Text>,
}

impl MemberResult {
    pub(super) fn new(member: &MemberPlan) -> Option<Self> {
        let outcome = member.outcome().filter(|outcome| outcome.executed)?;
        let deleted = member.spec().is_some_and(|s| s.operation == Operation::Destroy);
        let verb = match member.status() {
            Status::Applied if deleted => "deleted in",
            Status::Applied => "applied in",
            _ => "stopped after",
        };
        let snapshots = outcome.snapshots.iter().map(|snapshot| {
            format!("snapshot of {}: {}", code(&snapshot.address), code(&snapshot.id))
        });
        let outputs = outcome
            .outputs
            .iter()
            .map(|(name, value)| format!("{} = {}", code(name), code(shown(value))));
        let changes = outcome.effects.iter().flat_map(effects::facts);
        let took = duration(outcome.seconds);
        Some(Self {
            text: format!("{} {verb} {took}", code(member.name.as_str())).into(),
            console: outcome.stack_id.as_deref().and_then(console),
            facts: changes.chain(snapshots).chain(outputs).map(Text::from).collect(),
        })
    }
}

fn duration(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, s) => format!("{s} s"),
        (0, m, s) => format!("{m} min {s} s"),
        (h, m, _) => format!("{h} h {m} min"),
    }
}

/// The stack's page in the AWS console. Only a fixed host and encoded text reach the address.
pub(super) fn console(stack_id: &str) -> Option<String> {
    let mut arn = stack_id.split(':');
    let host = match arn.nth(1)? {
        "aws" => "console.aws.amazon.com",
        "aws-cn" => "console.amazonaws.cn",
        "aws-us-gov" => "console.amazonaws-us-gov.com",
        _ => return None,
    };
    let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
    let (region, id): (String, String) = (encode(arn.nth(1)?), encode(stack_id));
    Some(format!("https://{host}/cloudformation/home?region={region}#/stacks/events?stackId={id}"))
}

/// What stops the plan or the apply, and what does not.
pub(super) fn notes(plan: &Plan) -> (Vec<Note>, Vec<Note>) {
    if plan.awaits_build {
        let waiting = |it: &Problem| Note {
            tone: Tone::Busy,
            label: "Build",
            text: it.message.clone().into(),
        };
        return (plan.problems.iter().map(waiting).collect(), Vec::new());
    }
    let mut troubles = Vec::new();
    let mut problems: Vec<_> = plan.problems.iter().map(|problem| (problem, Vec::new())).collect();
    let mut by_problem = std::collections::BTreeMap::<_, Vec<_>>::new();
    for member in &plan.members {
        troubles.extend(member.outcome().into_iter().flat_map(|outcome| setbacks(member, outcome)));
        troubles.extend(surprises(member).into_iter().map(Surprise::note));
        // Every environment of a component has the same to say about its template.
        for problem in &member.problems {
            by_problem.entry(problem).or_default().push(member.name.as_str());
        }
    }
    problems.extend(by_problem);
    let (errors, mut warnings): (Vec<_>, Vec<_>) = problems
        .into_iter()
        .map(|(problem, members)| note(problem, &members))
        .partition(|note| note.tone == Tone::Bad);
    troubles.extend(errors);
    troubles.sort_by_key(|note| Reverse(note.tone));
    warnings.sort_by_key(|note| Reverse(note.tone));
    (troubles, warnings)
}

fn note(problem: &Problem, members: &[&str]) -> Note {
    let (tone, label) = match problem.severity {
        Severity::Error => (Tone::Bad, "Error"),
        Severity::Warning => (Tone::Warn, "Warning"),
        Severity::Note => (Tone::Quiet, "Note"),
    };
    let place = problem.file.as_ref().map(|file| match problem.line {
        Some(line) => format!("at {}", code(format!("{file}:{line}"))),
        None => format!("at {}", code(file)),
    });
    let members = (!members.is_empty()).then(|| format!("in {}", super::listed(members)));
    let about = members.into_iter().chain(place).collect::<Vec<_>>().join(" ");
    let text = match about.as_str() {
        "" => format!("in the plan: {}", problem.message),
        about => format!("{about}: {}", problem.message),
    };
    Note { tone, label, text: text.into() }
}

fn setbacks(member: &MemberPlan, outcome: &Outcome) -> Vec<Note> {
    let name = code(member.name.as_str());
    let failure = outcome.failure.iter().map(|failure| Note {
        tone: Tone::Bad,
        label: "Failed",
        text: format!("in {name}{}", root_cause(failure)).into(),
    });
    let differences = outcome.differences.iter().map(|difference| Note {
        tone: Tone::Warn,
        label: "Paused",
        text: format!("at {name}: {difference}").into(),
    });
    let stuck = outcome.failure.iter().filter(|failure| failure.is_stuck()).map(|_| Note {
        tone: Tone::Bad,
        label: "Stuck",
        text: format!("in {name}: {}.", remedy(&member.name)).into(),
    });
    failure.chain(stuck).chain(differences).collect()
}

fn root_cause(failure: &Failure) -> String {
    let at = failure.address.as_ref().map(|address| format!(" at {}", code(address)));
    let now = failure.stack_status.as_ref().map(|status| format!(" (now {})", code(status)));
    format!("{}{}: {}", now.unwrap_or_default(), at.unwrap_or_default(), failure.reason)
}
