use super::{hole, side};
use crate::catalog::{Schema, Schemas};
use crate::template::StackInputs;

fn problems(side: &StackInputs) -> String {
    side.check().iter().map(|it| format!("{:?} {it}\n", it.severity)).collect()
}

#[test]
fn each_mistake_is_named_with_its_line() {
    let side = side(
        "Parameters:
  Size: {Type: String, AllowedValues: [small, large]}
  Key: {Type: String, NoEcho: true, AllowedValues: [a]}
  Count: {Type: Number, MaxValue: 3, Default: 4}
Conditions: {Never: !Equals [a, b], Loop: !Not [!Condition Loop]}
Resources:
  my-topic: {Type: AWS::SNS::Topic, Condition: Loop}
  Untyped: {}
  Gone: {Type: AWS::SNS::Topic, Condition: Never}
  A:
    Type: AWS::SNS::Topic
    DependsOn: [B, Nobody]
    Properties:
      DisplayName: !If [Sometimes, !Ref Sise, x]
      TopicName: !Sub |
        ${AWS::StackName}-topic
      KmsMasterKeyId: 0123
      Colour: !Ref Gone
      Colour: !Join ['', [!Ref Gone, !FindInMap [M, a, b]]]
  B: {Type: AWS::New::Thing, Properties: {Of: !Sub '${A.TopicName}'}}
Outputs:
  Arn: {Value: !GetAtt Size.Arn}
",
    );
    insta::assert_snapshot!(problems(&side.given("Size", "huge").given("Key", "hunter2")));
}

/// A function and a bucket that refer to each other, the function in one of its properties.
fn sam_ring(property: &str) -> String {
    format!(
        "Transform: AWS::Serverless-2016-10-31\nResources:\n  \
         F: {{Type: AWS::Serverless::Function, Properties: {{{property}: {{A: !Ref B}}}}}}\n  \
         B: {{Type: AWS::S3::Bucket, Metadata: !GetAtt F.Arn}}"
    )
}

#[test]
fn what_is_near_to_accepted_is_still_refused() {
    let list = "Parameters: {P: {Type: CommaDelimitedList, AllowedValues: ['a,b']}}";
    for (side, expected) in [
        (side(&sam_ring("Environment")), "Error t.yaml:4: Circular dependency"),
        (side(list).given("P", "a,b,c"), "must be one of AllowedValues"),
    ] {
        assert!(problems(&side).contains(expected), "{}", problems(&side));
    }
}

#[test]
fn what_cloudformation_would_accept_is_no_error() {
    let allowed = "Parameters: {P: {Type: String, AllowedValues: [yes, 1.0]}}\nResources: {R: {Type: Custom::X}}";
    for (case, side) in [
        ("a value that YAML reads as a boolean", side(allowed).given("P", "true")),
        ("a value that YAML reads as a number", side(allowed).given("P", "1")),
        (
            "a list that is allowed as a whole",
            side(&allowed.replace(
                "String, AllowedValues: [",
                "CommaDelimitedList, AllowedValues: ['a,b', ",
            ))
            .given("P", "a, b"),
        ),
        (
            "an escape with spaces",
            side("Resources: {R: {Type: Custom::X, Metadata: !Sub '${ !HOME }'}}"),
        ),
        ("a reference that SAM moves", side(&sam_ring("Events"))),
        ("a hole", side(allowed).given("P", hole())),
        (
            "what a transform makes",
            side(
                "Transform: AWS::Serverless-2016-10-31\nResources: {F: {Type: AWS::Serverless::Function}}\nOutputs: {O: {Value: !Ref ServerlessRestApi}}",
            ),
        ),
        ("what a loop makes", side(super::functions::EVERYTHING)),
        (
            "a script",
            side("Resources: {R: {Type: Custom::X, Metadata: {Name: !Sub \"${!HOME}\\n\"}}}"),
        ),
        (
            "a cycle in a branch that is not taken",
            side(
                "Conditions: {C: !Equals [a, b]}\nResources: {R: {Type: Custom::X, Metadata: !If [C, !Ref R, x]}}",
            ),
        ),
    ] {
        assert_eq!(problems(&side), "", "{case}");
    }
}

#[test]
fn a_live_schema_wins_over_the_bundled_one_unless_it_is_no_schema() {
    let mut schemas = Schemas::default();
    schemas.add_live("AWS::SNS::Topic", "{}");
    assert_eq!(schemas.get("AWS::SNS::Topic"), Schema::bundled("AWS::SNS::Topic"));
    let live = r#"{"properties": {"A": {}}, "createOnlyProperties": ["/properties/A/*/B"], "handlers": {}}"#;
    schemas.add_live("AWS::SNS::Topic", live);
    let schema = schemas.get("AWS::SNS::Topic").unwrap();
    assert_eq!((&schema.create_only, schema.updatable), (&["A/*/B".to_owned()].into(), false));
}
