//! A member's entries and outputs, from CloudFormation's answer or from the forecast.

use std::collections::BTreeMap;

use super::deployed::Ground;
use crate::forecast::{Outlook, Prospect, Readers, forecast, hazards, outlook};
use crate::graph::Node;
use crate::masking::Secrets;
use crate::model::{Entry, Fate, MemberPlan, Operation, Problem, Source, Spec};
use crate::planner::changes::{self, STACK_POLICY, TERMINATION_PROTECTION};
use crate::planner::context::Context;
use crate::planner::offline;
use crate::planner::queries::{Answer, Halt, Proposal, Rejection};
use crate::review::{Reported, review};
use crate::template::Side;

/// Both sides of a member whose inputs are resolved.
pub struct Change<'a> {
    pub cx: &'a Context<'a>,
    pub node: &'a Node,
    pub ground: &'a Ground<'a>,
    pub before: Option<&'a Side>,
    pub after: &'a Side,
    /// See [`Ground::expanded`].
    pub expanded: Option<&'a Side>,
    pub readers: &'a Readers,
}

impl Change<'_> {
    /// Takes the entries from CloudFormation's answer. The forecast stands in while that is awaited,
    /// so that the members after this one need not wait, and where there can be no change set.
    pub fn describe(
        &self,
        spec: &mut Spec,
        proposal: Option<&Proposal>,
        plan: &mut MemberPlan,
        secrets: &mut Secrets,
    ) -> Result<Outlook, Halt> {
        let (inquiry, settings) = (&self.cx.inquiry, &self.ground.settings);
        plan.setting_changes =
            changes::settings(settings, &changes::effective_settings(&spec.settings, settings));
        let mut reported: &BTreeMap<String, Reported> = &BTreeMap::new();
        let answer = proposal.and_then(|proposal| inquiry.answer(proposal.clone()));
        let mut entries = match answer {
            Some(Answer::Rejected(reasons)) => {
                return Err(Halt::Failed(
                    reasons.iter().map(|r| self.locate(r, secrets)).collect(),
                ));
            }
            Some(Answer::NoChanges) => {
                spec.operation = without_resources(plan);
                Some(Vec::new())
            }
            Some(Answer::Changes { entries, reported: values }) => {
                reported = values;
                Some(self.with_fates(entries))
            }
            None => self.forecast(proposal.is_none().then_some(&mut plan.problems)),
        };
        spec.source = match (answer, &entries) {
            (Some(_), _) => Source::ChangeSet,
            (None, Some(_)) => Source::Forecast,
            (None, None) => Source::None,
        };
        if let Some(entries) = &mut entries {
            self.add_nested_removals(entries)?;
            self.add_rereads(entries, answer, spec.source, plan);
        }

        let mut outlook =
            outlook(self.before, self.after, entries.as_deref(), &inquiry.facts.schemas);
        secrets.outputs.clone_from(&outlook.secret);
        spec.entries = entries.unwrap_or_default();
        let no_outputs = BTreeMap::new();
        let deployed = self
            .ground
            .definition
            .and(self.ground.stack)
            .map_or(&no_outputs, |stack| &stack.outputs);
        if matches!(answer, Some(Answer::NoChanges)) {
            outlook.outputs =
                Some(deployed.keys().map(|name| (name.clone(), Prospect::Unchanged)).collect());
        } else {
            self.keep_generated_outputs(deployed, &mut outlook);
            spec.outputs = changes::outputs(deployed, &outlook, secrets);
            plan.parameter_changes =
                changes::parameters(&self.ground.previous, &plan.parameters, secrets);
        }
        // Neither is worked out for a prediction, which an answer is about to replace.
        if answer.is_some() || proposal.is_none() {
            plan.problems.extend(
                self.before.iter().flat_map(|before| hazards(before, self.after, &spec.entries)),
            );
            plan.review = review(self.before, Some(self.after), &spec.entries, reported);
        }
        Ok(outlook)
    }

    /// A deployed output that neither template lists is a macro's, and does not go while one runs.
    fn keep_generated_outputs(&self, deployed: &BTreeMap<String, String>, outlook: &mut Outlook) {
        let Some(prospects) = &mut outlook.outputs else { return };
        let unlisted: Vec<_> =
            deployed.keys().filter(|name| !prospects.contains_key(*name)).collect();
        if unlisted.is_empty() || !offline::may_gain_outputs(self.after) {
            return;
        }
        let written = self.before.map(|before| before.wiring().outputs).unwrap_or_default();
        let generated = unlisted.into_iter().filter(|name| !written.contains(*name));
        prospects.extend(generated.map(|name| (name.clone(), Prospect::Unknown)));
    }

    /// With `problems`, the forecast is the plan, and is worth the latest schemas.
    fn forecast(&self, problems: Option<&mut Vec<Problem>>) -> Option<Vec<Entry>> {
        if self.ground.definition.is_some() && self.before.is_none() {
            let note = Problem::note(
                "The deployed template cannot be read here, so there is no forecast.",
            );
            problems?.push(note);
            return None;
        }
        let forecast = forecast(self.before, self.after, &self.cx.inquiry.facts.schemas);
        if let Some(problems) = problems {
            problems.extend(forecast.problems);
            for entry in
                forecast.entries.iter().flatten().filter(|entry| !entry.attributes.is_empty())
            {
                self.cx.inquiry.refresh_schema(self.node.site(), &entry.resource_type);
            }
        }
        forecast.entries
    }

    /// Where CloudFormation does not say what becomes of a resource, its policy in the template does.
    fn with_fates(&self, entries: &[Entry]) -> Vec<Entry> {
        let unsaid = |entry: &Entry| entry.destroys_or_replaces() && entry.fate.is_none();
        let foreseen =
            entries.iter().any(unsaid).then(|| self.forecast(None)).flatten().unwrap_or_default();
        let mut entries = entries.to_vec();
        for entry in entries.iter_mut().filter(|entry| unsaid(entry)) {
            let twin = foreseen
                .iter()
                .find(|twin| twin.address == entry.address && twin.action == entry.action);
            entry.fate = Some(twin.and_then(|twin| twin.fate).unwrap_or(Fate::Deleted));
        }
        entries
    }

    fn locate(&self, rejection: &Rejection, secrets: &Secrets) -> Problem {
        let line = rejection
            .logical_id
            .as_ref()
            .and_then(|id| Some(self.after.evaluate().resources.get(id)?.line));
        let message = secrets.reason(rejection.logical_id.as_deref(), &rejection.message);
        Problem { line, ..Problem::error(message).in_file(&self.node.member.template) }
    }
}

/// Whether a setting is sent with a change set, rather than by a call of its own.
pub(super) fn is_carried(setting: &str) -> bool {
    setting != TERMINATION_PROTECTION && setting != STACK_POLICY
}

/// What is left to do where CloudFormation finds no changes.
fn without_resources(plan: &mut MemberPlan) -> Operation {
    for (name, _) in plan.setting_changes.extract_if(.., |name, _| is_carried(name)) {
        plan.problems.push(Problem::warning(format!(
            "CloudFormation makes no update for the {name} alone. It takes effect with the stack's next change."
        )));
    }
    if plan.setting_changes.is_empty() { Operation::Nothing } else { Operation::Settings }
}
