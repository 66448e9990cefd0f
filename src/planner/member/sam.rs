//! A SAM member's sides as CloudFormation has processed them, from its change set or from a trial.

use std::sync::Arc;

use super::change::{MemberChange, ProcessedSides, Trial};
use crate::forecast::sam::{StandIns, is_expandable};
use crate::masking::Secrets;
use crate::model::{Digest, EntrySource, Operation, Problem, Severity, Spec};
use crate::planner::queries::{ChangeSetRequest, ChangeSetResult, Halt};
use crate::template::StackInputs;

impl MemberChange<'_> {
    /// Has CloudFormation process the template of a member that can have no true change set.
    /// `proposal` is what that would be, less its holes. Returns `None` where the member is not one
    /// of SAM's, and while the answer is awaited.
    pub(super) fn trial(
        &self,
        proposal: ChangeSetRequest,
        spec: &Spec,
        secrets: &Secrets,
    ) -> Result<Option<Trial>, Halt> {
        let is_unread =
            self.deployed.definition.is_some() && self.before.and(self.expanded).is_none();
        if !is_expandable(&self.after.template) || is_unread || self.holes_may_close(spec) {
            return Ok(None);
        }
        let stand_ins = match StandIns::new(self.after, &proposal.key) {
            Ok(stand_ins) => stand_ins,
            Err(why) => return Ok(Some(Err(why))),
        };
        let (queries, request) =
            (&self.deployed.cx.queries, self.with_stand_ins(proposal, &stand_ins));
        let processed = queries.fetched.processed.get(&request.key);
        let Some(answer) = queries.answer(request) else { return Ok(None) };
        let file = &self.deployed.node.member.template;
        let deployed = self.expanded.map(|side| &side.template);
        // A stand-in can switch off the very branch that was edited, and so find no changes.
        let unchanged =
            deployed.filter(|_| stand_ins.values(&self.after.template).next().is_none());
        let processed = match (processed, answer, unchanged) {
            (Some(processed), ..) | (None, ChangeSetResult::NoChanges, Some(processed)) => {
                processed
            }
            (None, ChangeSetResult::Unanswered(why), _) => {
                return Err(Halt::failed(Problem::error(why).in_file(file)));
            }
            (None, ChangeSetResult::Rejected(reasons), _) if let Some(reason) = reasons.last() => {
                let said = self.locate(reason, secrets);
                let message = format!(
                    "CloudFormation refused a trial with made-up values for those that are not known \
                     yet. It said: {}",
                    said.message
                );
                return Ok(Some(Err(Problem { severity: Severity::Warning, message, ..said })));
            }
            (None, ..) => {
                let note = Problem::note("CloudFormation did not return the processed template.");
                return Ok(Some(Err(note.in_file(file))));
            }
        };
        let after = stand_ins.processed_side(self.after, processed, deployed.map(Arc::as_ref));
        Ok(Some(after.map(|after| ProcessedSides { before: self.processed_before(), after })))
    }

    /// Whether a hole may be one only because its source awaits a change set, and has no forecast to
    /// stand in for that.
    fn holes_may_close(&self, spec: &Spec) -> bool {
        let cx = self.deployed.cx;
        spec.holes().any(|(_, hole)| {
            let source = cx.members.get(&hole.from).and_then(|it| it.as_ref()?.plan.spec());
            source.is_some_and(|it| {
                it.source == EntrySource::None && it.operation == Operation::Update
            }) && cx.queries.requests.borrow().iter().any(|it| it.member == hole.from)
        })
    }

    fn with_stand_ins(
        &self,
        mut request: ChangeSetRequest,
        stand_ins: &StandIns,
    ) -> ChangeSetRequest {
        let template = &self.after.template;
        request.parameters.extend(stand_ins.values(template).map(|(name, it)| (name, Some(it))));
        let edited = stand_ins.unconstrained(template).and_then(|it| request.package.with_root(it));
        let package = edited.map_or(request.package, Arc::new);
        let scratch = !request.updates;
        let name = &self.deployed.node.key.name;
        let named = (scratch && template.has_extensions()).then(|| package.named(name)).flatten();
        ChangeSetRequest {
            key: Digest::of("stackgate.trial.v1", &request.key),
            package: named.map_or(package, Arc::new),
            scratch,
            imports: Vec::new(),
            is_trial: true,
            ..request
        }
    }

    /// The sides of a true change set, if it is one of SAM's and its processed template was read.
    pub(super) fn processed(&self, request: &ChangeSetRequest) -> Option<ProcessedSides> {
        let processed = self.deployed.cx.queries.fetched.processed.get(&request.key);
        let processed = processed.filter(|_| is_expandable(&self.after.template))?;
        let deployed = &self.expanded?.template;
        let after =
            StandIns::default().processed_side(self.after, processed, Some(deployed)).ok()?;
        Some(ProcessedSides { before: Some(self.processed_before()?), after })
    }

    /// The deployed side with its processed root template. Unlike [`Self::expanded`], it knows which
    /// inputs are secret.
    fn processed_before(&self) -> Option<StackInputs> {
        Some(StackInputs { template: self.expanded?.template.clone(), ..self.before?.clone() })
    }
}
