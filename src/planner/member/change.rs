//! A member's entries and outputs, from CloudFormation's answer or from the forecast.

use std::collections::BTreeMap;

use super::deployed::DeployedState;
use crate::catalog::Schemas;
use crate::forecast::{
    OutputPredictions, Prediction, RereadingStack, doubt_placeholders, forecast, hazards,
    may_update, no_forecast, predict_outputs, sam,
};
use crate::impact::{assess, stack_protections_removed};
use crate::masking::{Secrets, hardened, may_copy_secrets, published_secrets};
use crate::model::{
    Address, Entry, EntrySource, Fate, MemberPlan, Operation, Problem, Severity, Spec,
};
use crate::planner::changes::{self, STACK_POLICY, TERMINATION_PROTECTION};
use crate::planner::offline;
use crate::planner::queries::{ChangeSetRequest, ChangeSetResult, Halt, Rejection};
use crate::review::{Reported, review};
use crate::template::StackInputs;

/// Both sides of a member whose inputs are resolved.
pub struct MemberChange<'a> {
    pub deployed: &'a DeployedState<'a>,
    pub before: Option<&'a StackInputs>,
    pub after: &'a StackInputs,
    /// See [`DeployedState::expanded`].
    pub expanded: Option<&'a StackInputs>,
    pub readers: &'a RereadingStack,
    /// CloudFormation will read another version of CDK's bootstrap, which neither side shows.
    pub bootstrap_moved: bool,
    /// Set for a SAM member that has no change set.
    pub trial: Option<&'a Trial>,
}

/// Both sides of a change, with SAM's work done in their root templates.
pub struct ProcessedSides {
    pub before: Option<StackInputs>,
    pub after: StackInputs,
}

/// The sides that a SAM member is forecast from, or why it has no forecast.
pub type Trial = Result<ProcessedSides, Problem>;

impl MemberChange<'_> {
    /// Takes the entries from CloudFormation's answer. The forecast stands in while that is awaited,
    /// so that the members after this one need not wait, and where there can be no change set.
    pub fn describe(
        &self,
        spec: &mut Spec,
        request: Option<&ChangeSetRequest>,
        plan: &mut MemberPlan,
        secrets: &mut Secrets,
    ) -> Result<OutputPredictions, Halt> {
        let DeployedState { cx, node, definition, stack, previous, settings, .. } = self.deployed;
        let queries = &cx.queries;
        let effective = changes::effective_settings(&spec.settings, settings);
        plan.setting_changes = changes::settings(settings, &effective);
        let mut reported: &BTreeMap<Address, Reported> = &BTreeMap::new();
        let answer = match request.and_then(|request| queries.answer(request.clone())) {
            Some(ChangeSetResult::Changes { entries, .. })
                if self.is_idle(entries, plan) || self.only_rereads_bootstrap(entries, plan) =>
            {
                Some(&ChangeSetResult::NoChanges)
            }
            answer => answer,
        };
        let mut entries = match answer {
            Some(ChangeSetResult::Rejected(reasons)) => {
                let problems = reasons.iter().map(|reason| self.locate(reason, secrets));
                let remedy = reasons.iter().find_map(|reason| self.import_remedy(reason));
                return Err(Halt::Failed(problems.chain(remedy).collect()));
            }
            Some(ChangeSetResult::Unanswered(why)) => {
                return Err(Halt::failed(Problem::error(why).in_file(&node.member.template)));
            }
            Some(ChangeSetResult::NoChanges) => {
                spec.operation = without_resources(plan);
                Some(Vec::new())
            }
            Some(ChangeSetResult::Changes { entries, reported: values, warnings, .. }) => {
                reported = values;
                let warning =
                    |it| Problem { severity: Severity::Warning, ..self.locate(it, secrets) };
                plan.problems.extend(warnings.iter().map(warning));
                let mut entries = self.with_fates(entries);
                sam::open_redeployments(self.after, &mut entries);
                if let Some(before) = self.before {
                    doubt_placeholders(&before.evaluate(), &self.after.evaluate(), &mut entries);
                }
                Some(entries)
            }
            None => self.forecast(request.is_none().then_some(&mut plan.problems)),
        };
        spec.source = match (answer, &entries) {
            (Some(_), _) => EntrySource::ChangeSet,
            (None, Some(_)) => EntrySource::Forecast,
            (None, None) => EntrySource::None,
        };
        if let Some(entries) = &mut entries {
            self.add_omissions(entries, answer, plan);
            if let Some(failure) = request.and_then(|request| request.nested_failure.as_ref())
                && matches!(answer, Some(ChangeSetResult::Changes { .. }))
            {
                let said = self.locate(failure, secrets);
                let message = format!(
                    "CloudFormation cannot plan the nested stacks, which it may fail to do where they \
                     take values from resources or imports. Their entries are a forecast, and a \
                     mistake in them shows only while they execute. It said: {}",
                    said.message
                );
                plan.problems.push(Problem { severity: Severity::Warning, message, ..said });
                self.forecast_children(entries, plan);
            }
            self.add_nested_removals(entries)?;
            self.add_rereads(entries, answer, spec.source, plan);
        }

        let mut predicted =
            predict_outputs(self.before, self.after, entries.as_deref(), &queries.fetched.schemas);
        secrets.outputs = published_secrets(&hardened(self.after, self.before));
        secrets.outputs.extend(self.before.into_iter().flat_map(published_secrets));
        spec.entries = entries.unwrap_or_default();
        let no_outputs = BTreeMap::new();
        let deployed = definition.and(*stack).map_or(&no_outputs, |stack| &stack.outputs);
        if matches!(answer, Some(ChangeSetResult::NoChanges)) {
            predicted.outputs =
                Some(deployed.keys().map(|name| (name.clone(), Prediction::Unchanged)).collect());
        } else {
            self.keep_generated_outputs(deployed, &mut predicted);
            spec.outputs = changes::outputs(deployed, &predicted, secrets);
            plan.parameter_changes = changes::parameters(previous, &plan.parameters, secrets);
        }
        // Neither is worked out for a prediction, which an answer is about to replace.
        if answer.is_some() || request.is_none() {
            let processed = request.and_then(|request| self.processed(request));
            let forecast = self.trial.and_then(|trial| trial.as_ref().ok());
            let (before, after) = self.sides(processed.as_ref().or(forecast));
            let mut impacts = assess([before, Some(after), self.expanded], &spec.entries);
            impacts.unprotects = stack_protections_removed(settings, &effective);
            self.deployed.impact_rules().judge(spec, &mut impacts);
            let (before, after) =
                self.sides(forecast.filter(|_| !may_copy_secrets(self.before, self.after)));
            let found = |before| hazards(before, after, &spec.entries, &impacts);
            plan.problems.extend(before.into_iter().flat_map(found));
            plan.review = review(before, Some(after), &impacts.expected(&spec.entries), reported);
            plan.impacts = impacts;
        }
        Ok(predicted)
    }

    /// Whether a change set does nothing but note a new version of CDK's bootstrap.
    fn only_rereads_bootstrap(&self, entries: &[Entry], plan: &MemberPlan) -> bool {
        let is_same = |before: &StackInputs| {
            before.template.root().to_json() == self.after.template.root().to_json()
                && !may_update(before, self.after, &Schemas::default())
        };
        self.bootstrap_moved
            && entries.is_empty()
            && self.readers.moved.is_empty()
            && !plan.setting_changes.keys().any(|name| is_carried(name))
            && self.before.is_some_and(is_same)
    }

    /// The processed sides where there are any, and otherwise those that are written.
    fn sides<'s>(
        &'s self,
        processed: Option<&'s ProcessedSides>,
    ) -> (Option<&'s StackInputs>, &'s StackInputs) {
        processed.map_or((self.before, self.after), |it| (it.before.as_ref(), &it.after))
    }

    /// A deployed output that neither template lists is a macro's, and does not go while one runs.
    fn keep_generated_outputs(
        &self,
        deployed: &BTreeMap<String, String>,
        predicted: &mut OutputPredictions,
    ) {
        let Some(predictions) = &mut predicted.outputs else { return };
        let unlisted = Vec::from_iter(deployed.keys().filter(|it| !predictions.contains_key(*it)));
        if unlisted.is_empty() || !offline::may_gain_outputs(self.after) {
            return;
        }
        let before = self.before.map(StackInputs::evaluate).unwrap_or_default();
        let generated = unlisted.into_iter().filter(|name| !before.refs.outputs.contains(*name));
        predictions.extend(generated.map(|name| (name.clone(), Prediction::Unknown)));
    }

    /// Forecasts the member's entries. Where `problems` is given, the forecast is the plan itself,
    /// and so uses the latest schemas.
    fn forecast(&self, problems: Option<&mut Vec<Problem>>) -> Option<Vec<Entry>> {
        let DeployedState { cx, node, definition, .. } = self.deployed;
        if definition.is_some() && self.before.is_none() {
            let note = "The deployed template cannot be read here, so there is no forecast.";
            problems?.push(Problem::note(note));
            return None;
        }
        let schemas = &cx.queries.fetched.schemas;
        let forecast = match self.trial {
            None => forecast(self.before, self.after, schemas),
            Some(Ok(sides)) => sam::forecast(sides.before.as_ref(), &sides.after, schemas),
            Some(Err(why)) => {
                problems?.push(no_forecast(why));
                return None;
            }
        };
        if let Some(problems) = problems {
            problems.extend(forecast.problems);
            for entry in forecast.entries.iter().flatten().filter(|it| !it.attributes.is_empty()) {
                cx.queries.refresh_schema(node, &entry.resource_type);
            }
        }
        forecast.entries
    }

    /// Where CloudFormation does not say what becomes of a resource, its policy in the template does.
    fn with_fates(&self, entries: &[Entry]) -> Vec<Entry> {
        let unsaid = |entry: &Entry| entry.destroys_or_replaces() && entry.fate.is_none();
        let foreseen = entries.iter().any(unsaid).then(|| self.forecast(None)).flatten();
        let mut entries = entries.to_vec();
        for entry in entries.iter_mut().filter(|entry| unsaid(entry)) {
            let is_twin = |it: &&Entry| it.address == entry.address && it.action == entry.action;
            let twin = foreseen.iter().flatten().find(is_twin);
            entry.fate = Some(twin.and_then(|twin| twin.fate).unwrap_or(Fate::Deleted));
        }
        entries
    }

    pub(super) fn locate(&self, rejection: &Rejection, secrets: &Secrets) -> Problem {
        let (address, after) = (rejection.address.as_ref(), self.after.evaluate());
        let problem = Problem::error(secrets.reason(address, &rejection.message));
        match address.and_then(|address| after.resources.get(address)) {
            Some(resource) => problem.at(&resource.file, resource.line),
            None => problem.in_file(&self.deployed.node.member.template),
        }
    }

    /// The way out, where CloudFormation refuses an import that changes something else too.
    fn import_remedy(&self, rejection: &Rejection) -> Option<Problem> {
        let first = match self.deployed.definition {
            Some(_) => "First apply the other changes, without the resource and its `import`",
            None => {
                "First create the stack without the resource and its `import`. If that leaves it no \
                 resource, give it an `AWS::CloudFormation::WaitConditionHandle`, which is free"
            }
        };
        rejection.message.contains("As part of the import operation").then(|| {
            self.deployed.node.here(Problem::error(format!(
                "An import may change nothing else: not the stack's `service_role`, its `tags` or \
                 its outputs. {first}. Then import it."
            )))
        })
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
