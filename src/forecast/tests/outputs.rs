use super::entries;
use crate::catalog::Schemas;
use crate::forecast::{OutputPredictions, Prediction, predict_outputs};
use crate::model::{Action, Entry};
use crate::template::tests::{hole, side};
use crate::template::{Given, StackInputs};

const UPSTREAM: &str = "
Parameters:
  Name: {Type: String, Default: a}
  Text: {Type: String, Default: a}
  Key: {Type: String, NoEcho: true}
Resources:
  Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: !Ref Name, DelaySeconds: !Ref Text}}
  Setting: {Type: AWS::SSM::Parameter, Properties: {Name: /text, Value: !Ref Text}}
  Vault: {Type: AWS::SSM::Parameter, Properties: {Name: /key, Value: !Ref Key}}
Outputs:
  Arn: {Value: !GetAtt Queue.Arn}
  Computed: {Value: !Sub '${Name}-${AWS::Region}'}
  Copied: {Value: !GetAtt Setting.Value}
  Echoed: {Value: !GetAtt Vault.Value}
  Url: {Value: !Ref Queue}
";

fn upstream() -> StackInputs {
    side(UPSTREAM).given("Key", Given::Kept)
}

fn after(
    before: Option<&StackInputs>,
    after: &StackInputs,
    entries: Option<&[Entry]>,
) -> OutputPredictions {
    predict_outputs(before, after, entries, &Schemas::default())
}

/// Known values, then `=` for unchanged and `?` for unknown, in the order of the outputs' names.
fn shown(predicted: OutputPredictions) -> String {
    let word = |prediction| match prediction {
        Prediction::Known(text) => text,
        Prediction::Unchanged => "=".to_owned(),
        Prediction::Unknown => "?".to_owned(),
    };
    Vec::from_iter(predicted.outputs.unwrap().into_values().map(word)).join(" ")
}

#[test]
fn an_output_moves_with_what_is_under_it() {
    let before = upstream();
    for (case, new, expected) in [
        ("nothing", upstream(), "= a-eu-west-1 = = ="),
        ("in place", upstream().given("Text", "b"), "= a-eu-west-1 ? = ="),
        ("replaced", upstream().given("Name", "b"), "? b-eu-west-1 = = ?"),
        ("a hole", upstream().given("Name", hole()), "? ? = = ?"),
        (
            "another expression",
            side(&UPSTREAM.replace("Queue.Arn", "Queue.QueueName")).given("Key", Given::Kept),
            "? a-eu-west-1 = = =",
        ),
    ] {
        assert_eq!(
            shown(after(Some(&before), &new, Some(&entries(&before, &new)))),
            expected,
            "{case}"
        );
    }
    assert_eq!(shown(after(Some(&before), &before, None)), "? a-eu-west-1 ? ? ?", "no entries");
    assert_eq!(shown(after(None, &before, Some(&[]))), "? a-eu-west-1 ? ? ?", "a new stack");
}

#[test]
fn ssm_parameters_are_foreseen_and_secrets_named() {
    let predicted = after(Some(&upstream()), &upstream().given("Text", "b"), Some(&[]));
    assert_eq!(
        Vec::from_iter(predicted.ssm.into_values()),
        [Prediction::Unchanged, Prediction::Known("b".into())]
    );
    assert_eq!(Vec::from_iter(crate::masking::published_secrets(&upstream())), ["/key", "Echoed"]);
}

#[test]
fn what_a_transform_makes_is_followed_by_name() {
    let text = "
Resources: {Fn: {Type: AWS::Serverless::Function}}
Outputs:
  Api: {Value: !Ref ServerlessRestApi}
  Arn: {Value: !GetAtt Fn.Arn}
  Literal: {Value: x}
  Version: {Value: !Ref Fn.Version}";
    let deployed = [
        Entry::new("Fn", "AWS::Lambda::Function", Action::Update),
        Entry::new("FnVersion1a2b", "AWS::Lambda::Version", Action::Create),
    ];
    let sam = side(&format!("Transform: AWS::Serverless-2016-10-31{text}"));
    assert_eq!(shown(after(Some(&sam), &sam, Some(&[]))), "= = x =");
    assert_eq!(shown(after(Some(&sam), &sam, Some(&deployed))), "= = x ?");
    let rewritten = side(&format!("Transform: Mine{text}"));
    assert_eq!(shown(after(Some(&rewritten), &rewritten, Some(&[]))), "= = = =");
    assert_eq!(shown(after(None, &rewritten, Some(&[]))), "? ? ? ?");
}

#[test]
fn nothing_under_a_child_that_cannot_be_read_is_trusted() {
    let parent = side(
        "Resources: {C: {Type: AWS::CloudFormation::Stack}}\nOutputs: {O: {Value: !GetAtt C.Outputs.Url}}",
    );
    let updated = Entry::new("C", "AWS::CloudFormation::Stack", Action::Update);
    let opaque = Entry { opaque: true, ..updated.clone() };
    let local = parent.clone().nesting("C", UPSTREAM);
    for (side, entry, expected) in
        [(&local, &updated, "="), (&local, &opaque, "?"), (&parent, &updated, "?")]
    {
        assert_eq!(shown(after(Some(side), side, Some(std::slice::from_ref(entry)))), expected);
    }
}
