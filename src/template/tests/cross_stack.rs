use super::{hole, side};
use crate::template::{Lookup, StackInputs};

const WIRED: &str = "
Parameters:
  Parent: {Type: String, Default: ''}
  Image: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /image}
Conditions: {HasParent: !Not [!Equals [!Ref Parent, '']]}
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /${AWS::StackName}/url
      Value: !If [HasParent, !ImportValue shared-Url, !GetStackOutput {StackName: base, OutputName: Url}]
      Description: '{{resolve:ssm:/text}} {{resolve:ssm:/pinned:3}} {{resolve:ssm-secure:/key}}'
Outputs:
  Url: {Value: x, Export: {Name: !Sub '${AWS::StackName}-Url'}}
  Linked: {Condition: HasParent, Value: !ImportValue {Fn::Sub: '${Parent}-Id'}}
";

fn reads(side: &StackInputs) -> Vec<String> {
    let reads = side.evaluate().refs.clone().reads.into_iter();
    let word = |lookup| crate::template::Origin::Lookup(lookup).to_string();
    reads
        .map(|(it, read)| {
            format!("{}{}:{}", word(it), if read.certain { "" } else { "?" }, read.line)
        })
        .collect()
}

#[test]
fn lookups_follow_the_conditions() {
    assert_eq!(reads(&side(WIRED)), ["ssm /image:4", "ssm /text:12", "output base.Url:11"]);
    assert_eq!(
        reads(&side(WIRED).given("Parent", "vpc")),
        ["import shared-Url:11", "import vpc-Id:15", "ssm /image:4", "ssm /text:12"]
    );
    assert_eq!(
        reads(&side(WIRED).given("Parent", hole())),
        ["import shared-Url?:11", "ssm /image:4", "ssm /text:12", "output base.Url?:11"]
    );
}

#[test]
fn what_a_stack_offers_is_named() {
    let refs = side(WIRED).evaluate().refs.clone();
    assert_eq!(refs.exports, [("app-Url".to_owned(), "Url".to_owned())].into());
    assert_eq!(refs.outputs, ["Url".to_owned()].into());
    assert_eq!(refs.ssm_writes, ["/app/url".to_owned()].into());
    assert!(!refs.needs_real_name && !refs.incomplete);
}

#[test]
fn a_childs_imports_are_its_parents() {
    let parent = side(
        "Resources:\n  C: {Type: AWS::CloudFormation::Stack, Properties: {Parameters: {Parent: vpc}}}",
    );
    assert!(parent.evaluate().refs.clone().incomplete);
    assert_eq!(
        parent.nesting("C", WIRED).evaluate().refs.clone().reads[&Lookup::Export("vpc-Id".into())]
            .line,
        2
    );
}

#[test]
fn the_real_name_is_needed_where_it_decides_something() {
    for text in [
        "Conditions: {C: !Equals [!Ref 'AWS::StackName', a]}\nResources: {R: {Type: A, Condition: C}}",
        "Outputs: {O: {Value: !ImportValue {Fn::Sub: '${AWS::StackName}-x'}}}",
    ] {
        assert!(side(text).evaluate().refs.clone().needs_real_name, "{text}");
    }
}

#[test]
fn a_placeholder_for_the_region_decides_no_condition() {
    let text = "Conditions: {C: !Equals [!Ref 'AWS::Region', us-east-1]}
Outputs: {O: {Condition: C, Value: !ImportValue {Fn::Sub: '${AWS::Region}-x'}}}";
    let offline = StackInputs { region: Some("${AWS::Region}".into()), ..side(text) };
    assert_eq!(reads(&offline), ["import ${AWS::Region}-x?:2"]);
}

#[test]
fn capabilities_are_the_least_that_will_do() {
    let role = "Resources: {R: {Type: AWS::IAM::Role}}";
    let parent = "Resources: {C: {Type: AWS::CloudFormation::Stack}}";
    for (case, side, expected) in [
        ("nothing", side(WIRED), ""),
        ("a role", side(role), "IAM"),
        (
            "a named role",
            side("Resources: {R: {Type: AWS::IAM::Role, Properties: {RoleName: a}}}"),
            "IAM NAMED_IAM",
        ),
        ("a local child", side(parent).nesting("C", role), "IAM"),
        ("a remote child", side(parent), "AUTO_EXPAND IAM NAMED_IAM"),
        ("loops", side(super::functions::EVERYTHING), "AUTO_EXPAND"),
        (
            "a role whose keys a loop makes",
            side(
                "Resources: {Fn::ForEach::L: [K, [e], {R: {'Typ${K}': AWS::IAM::Role, Properties: {'RoleNam${K}': a}}}]}",
            ),
            "IAM NAMED_IAM",
        ),
        ("a macro", side("Transform: Mine"), "AUTO_EXPAND IAM NAMED_IAM"),
    ] {
        assert_eq!(
            Vec::from_iter(side.capabilities()).join(" ").replace("CAPABILITY_", ""),
            expected,
            "{case}"
        );
    }
}
