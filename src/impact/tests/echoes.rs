//! What is proved to stay, and what must not be.

use super::*;
use crate::model::Action;
use crate::template::Given;

const QUEUE: &str = "Queue: {Type: AWS::SQS::Queue, Properties: {DelaySeconds: «1¦2»}}";

fn reader(value: &str) -> String {
    format!("Reader: {{Type: AWS::SNS::Topic, Properties: {{TopicName: {value}}}}}")
}

#[test]
fn a_reader_is_an_echo_only_where_what_it_reads_provably_stays() {
    let template =
        "Lt: {Type: AWS::EC2::LaunchTemplate, Properties: {LaunchTemplateData: {ImageId: «a¦b»}}}";
    let job =
        "Job: {Type: AWS::Batch::JobDefinition, Properties: {ContainerProperties: {Image: «a¦b»}}}";
    let user = "User: {Type: AWS::IAM::User, Properties: {Path: «/a/¦/b/»}}";
    let custom = "It: {Type: Custom::It, Properties: {ServiceToken: t, Size: «1¦2»}}";
    let named = "Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: «a¦b»}}";
    for (case, source, value, expected) in [
        ("an ARN", QUEUE, "!GetAtt Queue.Arn", "Reader echo"),
        ("inside text", QUEUE, "!Sub 'x-${Queue.QueueName}'", "Reader echo"),
        (
            "an attribute that moves",
            template,
            "!GetAtt Lt.LatestVersionNumber",
            "Reader replacement!",
        ),
        ("an ARN with a revision", job, "!GetAtt Job.JobDefinitionArn", "Reader replacement!"),
        ("an ARN with a path", user, "!GetAtt User.Arn", "Reader replacement!"),
        ("a custom resource's", custom, "!GetAtt It.Arn", "Reader replacement!"),
        ("of a replaced resource", named, "!GetAtt Queue.Arn", "Reader replacement!"),
        ("beside an edit", QUEUE, "!Sub '«a¦b»${Queue.Arn}'", "Reader replacement!"),
        (
            "beside a secret that is read anew",
            QUEUE,
            "!Sub '${Queue.Arn}{{resolve:secretsmanager:s}}'",
            "Reader replacement!",
        ),
        (
            "beside a moving pseudo parameter",
            QUEUE,
            "!Join ['', [!GetAtt Queue.Arn, !Select [0, !Ref 'AWS::NotificationARNs']]]",
            "Reader replacement!",
        ),
    ] {
        for mode in [OnReplace::Block, OnReplace::Protect] {
            let summary = edited(&format!("{source}\n  {}", reader(value)), rule(mode));
            assert!(summary.contains(expected), "{case} under {mode:?}: {summary}");
        }
    }
}

#[test]
fn an_echo_of_an_echo_is_one_and_an_edit_beside_an_echo_is_in_place() {
    let resources = format!(
        "{QUEUE}\n  {}
  Second: {{Type: AWS::SQS::Queue, Properties: {{QueueName: !GetAtt Reader.TopicName}}}}
  Third: {{Type: AWS::SQS::Queue, Properties: {{QueueName: !Ref Second, DelaySeconds: «1¦2»}}}}",
        reader("!GetAtt Queue.Arn")
    );
    let expected = "Queue change; Reader echo; Second echo; Third change";
    assert_eq!(edited(&resources, rule(OnReplace::Block)), expected);
}

#[test]
fn a_mapping_that_gives_the_same_value_for_a_new_key_is_an_echo() {
    for (key, expected) in [("b", "Reader echo"), ("c", "Reader replacement!")] {
        let [before, after] = sides(&format!(
            "Parameters: {{Size: {{Type: String, Default: «a¦{key}»}}}}
Mappings: {{Family: {{a: {{Name: x}}, b: {{Name: x}}, c: {{Name: z}}}}}}
Resources:\n  {}",
            reader("!FindInMap [Family, !Ref Size, Name]")
        ));
        assert_eq!(summary(&judged(&before, &after, rule(OnReplace::Block))), expected, "{key}");
    }
}

#[test]
fn no_hole_certain_replacement_macro_or_unexplained_listing_is_an_echo() {
    let resources = "Reader: {Type: AWS::SNS::Topic, Properties: {TopicName: !GetAtt Queue.Arn, DisplayName: !Ref P}}";
    let template = format!(
        "Parameters: {{P: {{Type: String, Default: p}}}}\nResources:\n  {QUEUE}\n  {resources}"
    );
    let [before, after] = sides(&template);
    let (listed, _) = judged(&before, &after, rule(OnReplace::Protect));
    let of_reader = |before, after, entries: &[Entry]| {
        let impacts = assess([Some(before), Some(after), None], entries);
        impacts.expected(entries).into_iter().find(|it| it.address == "Reader").map(|it| it.action)
    };
    assert_eq!(of_reader(&before, &after, &listed), None);

    let mut with_hole = after.clone();
    with_hole.parameters.insert("P".into(), Given::Unknown { from: Some("up".into()) });
    assert_eq!(of_reader(&before, &with_hole, &listed), Some(Action::Replace));

    let [with_macro, _] = sides(&format!("Transform: Mine\n{template}"));
    assert_eq!(of_reader(&with_macro, &after, &listed), Some(Action::Replace));

    let edited = |edit: fn(&mut Entry)| {
        let mut entries = listed.clone();
        edit(&mut entries[1]);
        of_reader(&before, &after, &entries)
    };
    assert_eq!(edited(|it| it.certain = true), Some(Action::Replace));
    assert_eq!(edited(|it| it.opaque = true), Some(Action::Replace));
    assert_eq!(edited(|it| it.attributes.extend(["DisplayName".into()])), Some(Action::Update));
}
