//! What the rules see of a template, and what a finding may say of it.

use serde_json::{Value as Json, json};

use super::*;
use crate::template::Lookup;

fn seen(after: StackInputs) -> Json {
    let change = Change::to(after);
    let member = change.member();
    Subject::new(&member, &prod(), &change.sides()).after[0].json["Resources"]["It"].clone()
}

#[test]
fn a_value_has_the_type_of_its_schema_however_it_is_written() {
    let (db, role) = ("AWS::RDS::DBInstance", "AWS::IAM::Role");
    let trust = "AssumeRolePolicyDocument";
    for (resource_type, property, written, given, expected) in [
        (db, "StorageEncrypted", "'False'", "", json!(false)),
        (db, "StorageEncrypted", "!Ref P", "true", json!(true)),
        (db, "StorageEncrypted", "!If [Wanted, true, false]", "yes please", json!(true)),
        (db, "StorageEncrypted", "!If [Wanted, true, !Ref AWS::NoValue]", "no", Json::Null),
        (db, "Iops", "!Sub '${P}00'", "30", json!(3000)),
        (db, "Iops", "3000.0", "", json!(3000)),
        (db, "EngineVersion", "8.10", "", json!("8.10")),
        (db, "Tags", "[{Key: a, Value: true}]", "", json!([{"Key": "a", "Value": "true"}])),
        (db, "KmsKeyId", "!GetAtt Key.Arn", "", json!({"Fn::GetAtt": ["Key", "Arn"]})),
        (db, "DBName", "!Sub 'a-${Key}'", "", json!({"Fn::Join": ["", ["a-", {"Ref": "Key"}]]})),
        (db, "StorageEncrypted", "'{{resolve:ssm:/flag}}'", "", json!(false)),
        (role, trust, r#"'{"On": "true"}'"#, "", json!({"On": true})),
        (role, trust, "{A: 111111111111, B: !Ref P}", "7", json!({"A": "111111111111", "B": 7})),
    ] {
        let after = one(resource_type, &format!("{property}: {written} ")).given("P", given);
        let after = after.finding(Lookup::Ssm("/flag".into()), "false");
        assert_eq!(seen(after)["Properties"][property], expected, "{property}: {written}");
    }
}

#[test]
fn a_template_cannot_excuse_itself_or_write_its_own_plan() {
    let rules =
        "Resources.*[ Metadata.guard not exists Metadata.cfn_nag not exists ].Type == 'Other'";
    for key in ["guard", "Guard", "cfn_nag", "CfnNag", "cfn-nag"] {
        let text = format!("Resources: {{It: {{Type: T, Metadata: {{{key}: {{Rules: [a]}}}}}}}}");
        assert_eq!(Change::to(side(&text)).verdict(rules), "Violation It", "{key}");
    }
    let forged = side("Plan: {Environment: dev}\nResources: {It: {Type: T}}");
    assert_eq!(Change::to(forged).verdict("Plan.Environment == 'dev'"), "Violation");
}

#[test]
fn a_finding_points_at_the_line_in_the_nested_template_that_has_the_value() {
    let root = "Resources: {Site: {Type: AWS::CloudFormation::Stack, Properties: {Parameters: {Acl: PublicRead}}}}";
    let child = "Parameters: {Acl: {Type: String}}\nResources:\n  Files:\n    Type: AWS::S3::Bucket
    Properties:\n      BucketName: files\n      AccessControl: !Ref Acl";
    let found = Change::to(side(root).nesting("Site", child)).findings(NO_PUBLIC_BUCKETS);
    let [Finding { address, line, message, .. }] = &found[..] else { panic!("{found:?}") };
    assert_eq!((address.as_str(), *line), ("Site/Files", Some(7)));
    assert!(message.ends_with("private. `Properties.AccessControl` is `PublicRead`."), "{message}");
}

#[test]
fn what_cannot_be_seen_denies_unless_a_later_plan_will_see_it() {
    let sam =
        "Transform: AWS::Serverless-2016-10-31\nResources: {F: {Type: AWS::Serverless::Function}}";
    let made = "Resources: {F: {Type: AWS::Lambda::Function}, FRole: {Type: AWS::IAM::Role}}";
    let remote = "Resources: {Child: {Type: AWS::CloudFormation::Stack}}";
    let (no_role, no_sam) = ("AWS::IAM::Role", "AWS::Serverless::Function");
    for (case, text, processed, is_forecast, banned, expected) in [
        ("SAM's expansion", sam, Some(made), false, no_role, "Violation FRole"),
        ("SAM's own type", sam, Some(made), false, no_sam, "Violation F"),
        ("no expansion", sam, None, false, no_role, "Unjudged"),
        ("an expansion that is none", sam, Some(sam), false, no_role, "Unjudged"),
        ("no expansion yet", sam, None, true, no_role, "Pending"),
        ("a child out of reach", remote, None, false, no_role, "Unjudged Child"),
    ] {
        let change = Change { processed, is_forecast, ..Change::to(side(text)) };
        assert_eq!(change.verdict(&format!("Resources.*.Type != '{banned}'")), expected, "{case}");
    }
}

#[test]
fn a_secret_is_judged_and_never_quoted() {
    let template = "Parameters: {P: {Type: String, NoEcho: true}}
Resources: {It: {Type: AWS::IAM::Role, Properties: {Description: !Ref P, AssumeRolePolicyDocument: !Ref P}}}";
    let change = Change::to(side(template).given("P", r#"{"hunter2": "hunter2"}"#));
    for (rule, expected) in [
        ("Description == /^x/", "Violation"),
        ("AssumeRolePolicyDocument.* == 'x'", "Violation"),
        ("Description == parse_int(Resources.It.Properties.Description)", "Broken"),
    ] {
        let found = change.findings(&format!("Resources.It.Properties.{rule}"));
        let text = format!("{found:?}");
        assert!(text.contains(expected) && !text.contains("hunter"), "{rule}: {text}");
    }
    assert_eq!(change.verdict("Resources.It.Properties.Description == /hunter2/"), "");
}

#[test]
fn rules_that_cannot_run_deny_and_a_flood_is_cut() {
    let change = Change::to(bucket("BucketName: a"));
    for (rules, line, expected) in [
        ("# nothing\n", None, "These files have no rule."),
        ("rule a { Resources exists }\n\nrule b { Resources == }", Some(3), "Guard cannot parse"),
        ("rule a { %nothing exists }", None, "Could not resolve variable"),
        ("rule a { Resources[ Type exists ][ Type exists ] exists }", None, "crashed"),
    ] {
        let found = change.findings(rules);
        let [it] = &found[..] else { panic!("{rules}: {found:?}") };
        assert!(it.blocks() && it.line == line && it.message.contains(expected), "{rules}: {it:?}");
    }
}
