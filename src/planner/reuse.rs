//! When CloudFormation's answer to one change set holds for a later one, and how it is written down.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::context::MemberAnalysis;
use super::inputs::Lookups;
use super::live::{Condition, Definition, LiveStack};
use super::queries::{ChangeSetRequest, ChangeSetResult};
use super::upstream::NextValue;
use crate::catalog::{NESTED_STACK, is_custom, is_module};
use crate::forecast::{Reread, RereadingStack};
use crate::masking::{Reach, has_secrets};
use crate::model::{Address, Digest, Entry};
use crate::package::Body;
use crate::review::Reported;
use crate::template::{EvaluatedStack, Origin, StackInputs, Template, Value, dynamic_references};

/// Hashes what each lookup finds now. Returns `None` where one of them cannot be read.
pub(super) fn looked_up(lookups: &Lookups) -> Option<Digest> {
    let mut found = Vec::new();
    for (lookup, reading) in &lookups.readings {
        if matches!(reading.next, NextValue::Unreadable(_) | NextValue::Hole(_)) {
            return None;
        }
        found.push((format!("{lookup:?}"), reading.live.as_ref().map(|it| it.expose())));
    }
    Some(Digest::of("stackgate.looked-up.v1", &found))
}

/// Whether the templates and their lookups are all that CloudFormation works from. What a transform
/// or a module makes can change at any time, and so can a child or a value that is not at hand.
pub(super) fn is_self_contained(after: &StackInputs, deployed: Option<&Definition>) -> bool {
    let is_plain = |template: &Arc<Template>| {
        template.transforms().is_empty() && !template.resource_types().into_iter().any(is_module)
    };
    let is_plain_and_read = |it: &Definition| {
        let templates = || it.template.iter().chain(it.children.values());
        templates().count() == it.texts.len() && templates().all(is_plain)
    };
    let stack = after.evaluate();
    let rereads = RereadingStack { deployed: stack.clone(), ..RereadingStack::default() }.all();
    after.children.values().chain([&after.template]).all(is_plain)
        && deployed.is_none_or(is_plain_and_read)
        && stack.gaps.is_empty()
        && !stack.refs.has_unnamed_lookup
        && rereads.iter().all(|(_, it)| *it != Reread::Unnamed)
}

/// Hashes all that goes into a change set, but for the role that asks. `stacks` are the deployed one
/// and its nested stacks. Returns `None` where the answer rests on more, or a stack is not at rest.
pub(super) fn basis(
    request: &ChangeSetRequest,
    looked_up: Digest,
    stacks: &[&LiveStack],
) -> Option<Digest> {
    // An import reads the resource itself.
    if !request.imports.is_empty() {
        return None;
    }
    let stacks: Vec<_> = stacks.iter().map(|it| state(it)).collect::<Option<_>>()?;
    let body = match &request.package.body {
        Body::Inline(text) => text.as_bytes(),
        Body::Url(url) => url.as_bytes(),
    };
    let text = |(at, child): (_, &Arc<Template>)| (at, Digest::of_bytes(child.root().to_json()));
    let children: BTreeMap<&Address, _> = request.package.children.iter().map(text).collect();
    // The request's key binds the account, the region, the name and the deployed templates.
    let sent = (request.key, Digest::of_bytes(body), &request.parameters, &request.settings);
    Some(Digest::of("stackgate.basis.v1", &(sent, children, looked_up, stacks)))
}

/// Only the time tells of an update that changed nothing but a `NoEcho` value.
fn state(stack: &LiveStack) -> Option<Json> {
    let LiveStack { id, status, parameters, outputs, tags, service_role, .. } = stack;
    let time = stack.updated.or(stack.created)?.to_string();
    matches!(stack.condition(), Condition::Stable | Condition::FailedCreate)
        .then(|| json!([id, status, time, parameters, outputs, tags, service_role]))
}

/// Whether a member's answer, or what went into it, may hold a secret. The values view masks none
/// that can be relied on, and has more than a plan shows: all of a changed resource's properties,
/// with their references filled in.
pub fn may_hold_secret(analysis: &MemberAnalysis) -> bool {
    let refers = |value: &Value| {
        value.any(&mut |it| dynamic_references(it.expose().unwrap_or_default()).next().is_some())
    };
    let holds = |side: &StackInputs| {
        let stack = side.evaluate();
        let resources = stack.resources.values();
        let mut fields =
            resources.flat_map(|it| it.properties.values().chain(it.attributes.values()));
        let is_suspect = |origin: &Origin| may_be_a_credential(&stack, origin);
        has_secrets(side)
            || Reach::of(side) != Reach::Nowhere
            || fields.any(|it| refers(&it.value) || it.reads.iter().any(is_suspect))
            || stack.outputs.values().any(|it| refers(&it.value))
    };
    analysis.after.is_none()
        || analysis.stack.iter().any(|it| it.no_echo_parameters().next().is_some())
        || analysis.before.iter().chain(&analysis.after).any(holds)
}

/// Whether it is a value that may do more than name its resource, as `SecretAccessKey` does.
fn may_be_a_credential(stack: &EvaluatedStack, origin: &Origin) -> bool {
    const IDENTIFIERS: [&str; 9] =
        ["arn", "id", "name", "url", "uri", "address", "port", "endpoint", "version"];
    let (address, name) = match origin {
        Origin::Attribute(address, name) => (address, name.as_str()),
        Origin::Ref(address) => (address, "id"),
        _ => return false,
    };
    match stack.resources.get(address).map(|it| it.resource_type.as_str()) {
        // Its id is the key itself.
        Some("AWS::AppSync::ApiKey") => true,
        // What a child's output is made from is among the reads too.
        Some(NESTED_STACK) => false,
        Some(kind) if !is_custom(kind) => {
            !IDENTIFIERS.iter().any(|end| name.to_lowercase().ends_with(end))
        }
        _ => true,
    }
}

/// A change set that has changes, as it is written down.
#[derive(Serialize, Deserialize)]
struct Written {
    entries: Vec<Entry>,
    /// Each resource before and after.
    values: BTreeMap<Address, (Option<Json>, Option<Json>)>,
}

/// Writes an answer down, unless asking again might give another: it is a failure, a part of it
/// could not be read, or it warns of something outside the stack, such as a bucket that is not empty.
pub fn write(answer: &ChangeSetResult) -> Option<String> {
    let written = match answer {
        ChangeSetResult::NoChanges => None,
        ChangeSetResult::Changes { entries, reported, warnings, is_whole: true }
            if warnings.is_empty() && entries.iter().all(|it| !it.opaque) =>
        {
            let values = reported.clone().into_iter().map(|(at, it)| (at, (it.before, it.after)));
            Some(Written { entries: entries.clone(), values: values.collect() })
        }
        _ => return None,
    };
    serde_json::to_string(&written).ok()
}

/// Reads what [`write`] made.
pub fn read(text: &str) -> Option<ChangeSetResult> {
    let Some(Written { entries, values }) = serde_json::from_str(text).ok()? else {
        return Some(ChangeSetResult::NoChanges);
    };
    let reported = values.into_iter().map(|(at, (before, after))| (at, Reported { before, after }));
    let (reported, warnings) = (reported.collect(), Vec::new());
    Some(ChangeSetResult::Changes { entries, reported, warnings, is_whole: true })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Action;
    use crate::planner::queries::Rejection;
    use crate::template::tests::{side, template};
    use crate::template::{Given, Lookup};

    const PLAIN: &str = "Resources: {A: {Type: T}}";
    const PARENT: &str = "Resources:
  A: {Type: T}
  C: {Type: AWS::CloudFormation::Stack, Properties: {Parameters: {Given: !Ref A}}}";

    fn with(value: &str) -> String {
        format!(
            "Resources:\n  A: {{Type: T}}\n  B:\n    Type: T\n    Properties:\n      P: {value}"
        )
    }

    #[test]
    fn only_a_stack_that_is_wholly_at_hand_is_self_contained() {
        let typed = |name| {
            let kind = "'AWS::SSM::Parameter::Value<String>'";
            format!("Parameters: {{{name}: {{Type: {kind}, Default: /a}}}}\n{PLAIN}")
        };
        let output = |more| with(&format!("{{'Fn::GetStackOutput': {{OutputName: O, {more}}}}}"));
        let with_key = |value| {
            format!(
                "Parameters: {{Key: {{Type: String, NoEcho: true, Default: a}}}}\n{}",
                with(value)
            )
        };
        let unused = "Conditions: {Never: !Equals [a, b]}\nResources:\n  M: {Type: A::B::C::MODULE, Condition: Never}";
        for (text, expected) in [
            (PLAIN.to_owned(), true),
            (with("!ImportValue team"), true),
            (with("'{{resolve:ssm:/a}}'"), true),
            (with("'{{resolve:secretsmanager:a}}'"), true),
            (output("StackName: up"), true),
            (typed("Own"), true),
            (format!("Transform: Mine\n{PLAIN}"), false),
            (format!("Transform: AWS::LanguageExtensions\n{PLAIN}"), false),
            (format!("Transform: AWS::Serverless-2016-10-31\n{PLAIN}"), false),
            (with("{'Fn::Transform': {Name: AWS::Include}}"), false),
            (unused.to_owned(), false),
            (with("{'Fn::ImportValue': !Ref A}"), false),
            (with("!Sub '{{resolve:ssm:/${A}}}'"), false),
            (with_key("!Sub '{{resolve:ssm:/${Key}}}'"), false),
            (with_key("!Sub '${Key}@{{resolve:ssm:/a}}'"), false),
            (with_key("!Sub '${Key}@{{resolve:ssm:/a:1}}'"), true),
            (output("StackName: !Ref A"), false),
            (output("StackName: up, Region: !Ref A"), false),
            (typed("Given"), false),
        ] {
            let in_child = side(PARENT).nesting("C", &text);
            assert_eq!(is_self_contained(&in_child, None), expected, "in a child: {text}");
            let expected = expected || text == typed("Given");
            assert_eq!(is_self_contained(&side(&text), None), expected, "{text}");
        }
        assert!(!is_self_contained(&side(PARENT), None), "the child is not at hand");

        let deployed = |text: Option<&str>| Definition {
            texts: [(Address::default(), Digest::of_bytes(""))].into(),
            template: text.map(template),
            ..Definition::default()
        };
        for (text, expected) in
            [(Some(PLAIN), true), (Some("Transform: Mine\nResources: {}"), false), (None, false)]
        {
            assert_eq!(
                is_self_contained(&side(PLAIN), Some(&deployed(text))),
                expected,
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_secret_on_either_side_keeps_an_answer_secret() {
        let hidden = format!("Parameters: {{Key: {{Type: String, NoEcho: true}}}}\n{PLAIN}");
        let open = format!("Parameters: {{Key: {{Type: String}}}}\n{PLAIN}");
        let importing = |given: Given| {
            side(&with("!ImportValue team")).finding(Lookup::Export("team".into()), given)
        };
        let through_child = |attribute: &str| {
            let parent = with("!GetAtt A.Outputs.O").replace(" T}", " AWS::CloudFormation::Stack}");
            let child = format!("{PLAIN}\nOutputs: {{O: {{Value: !GetAtt A.{attribute}}}}}");
            side(&parent).nesting("A", &child)
        };
        for (case, tried, expected) in [
            ("a plain parameter", side(&open).given("Key", "a"), false),
            ("a plain import", importing("a".into()), false),
            ("NoEcho", side(&hidden).given("Key", "a"), true),
            ("a kept NoEcho", side(&hidden).given("Key", Given::Kept), true),
            ("a child's NoEcho", side(PARENT).nesting("C", &hidden), true),
            ("another's output", side(&open).given("Key", Given::Secret("a".into())), true),
            ("another's export", importing(Given::Secret("a".into())), true),
            ("an import that was not traced", side(&with("!ImportValue team")), true),
            ("an identifier", side(&with("!GetAtt A.QueueArn")), false),
            ("a credential", side(&with("!GetAtt A.SecretAccessKey")), true),
            ("a custom attribute", side(&with("!GetAtt A.Id").replace(" T}", " Custom::T}")), true),
            ("a custom id", side(&with("!Ref A").replace(" T}", " Custom::T}")), true),
            (
                "a key as an id",
                side(&with("!Ref A").replace(" T}", " AWS::AppSync::ApiKey}")),
                true,
            ),
            ("a plain id", side(&with("!Ref A")), false),
            ("a child's identifier", through_child("Arn"), false),
            ("a child's credential", through_child("SecretAccessKey"), true),
            ("a dynamic reference", side(&with("['{{resolve:ssm-secure:/a:1}}']")), true),
        ] {
            for (before, after) in [(tried.clone(), side(PLAIN)), (side(PLAIN), tried)] {
                let (before, after) = (Some(before), Some(after));
                let analysis = MemberAnalysis { before, after, ..MemberAnalysis::default() };
                assert_eq!(may_hold_secret(&analysis), expected, "{case}");
            }
        }
    }

    #[test]
    fn only_a_whole_answer_without_objections_is_written_and_it_reads_back() {
        let changes = |opaque, warnings, is_whole| ChangeSetResult::Changes {
            entries: vec![Entry { opaque, ..Entry::new("C/A", "T", Action::Update) }],
            reported: [("C/A".into(), Reported { before: Some(json!({"P": 1})), after: None })]
                .into(),
            warnings,
            is_whole,
        };
        for (case, answer, is_written) in [
            ("no changes", ChangeSetResult::NoChanges, true),
            ("changes", changes(false, vec![], true), true),
            ("an unread child", changes(true, vec![], true), false),
            ("a warning", changes(false, vec![Rejection::new("not empty")], true), false),
            ("unread values", changes(false, vec![], false), false),
            ("a rejection", ChangeSetResult::rejected("no"), false),
            ("no answer", ChangeSetResult::Unanswered("no".into()), false),
        ] {
            let text = write(&answer);
            assert_eq!(text.is_some(), is_written, "{case}");
            assert_eq!(text.as_deref().and_then(read).and_then(|it| write(&it)), text, "{case}");
        }
        assert!(read("{}").is_none() && read("").is_none());
    }
}
