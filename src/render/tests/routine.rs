//! What a reviewer reads of everyday changes, and of the few that hide among them.

use super::*;
use crate::config::OnReplace;
use crate::impact::tests::sides;
use crate::model::impact::Protection;
use crate::model::{MemberPlan, StackKey};

const GROUP: &str = "Resources:
  Launch: {Type: AWS::EC2::LaunchTemplate, Properties: {LaunchTemplateData: {ImageId: «ami-0a¦ami-0b»}}}
  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    UpdatePolicy: {AutoScalingRollingUpdate: {MaxBatchSize: 1}}
    Properties: {LaunchTemplate: {LaunchTemplateId: !Ref Launch, Version: !GetAtt Launch.LatestVersionNumber}}
  ScaleUp: {Type: AWS::AutoScaling::ScalingPolicy, Properties: {AutoScalingGroupName: !Ref Group}}
  Busy: {Type: AWS::CloudWatch::Alarm, Properties: {AlarmActions: [!Ref ScaleUp]}}";

const FUNCTION: &str = "Resources:
  Handler: {Type: AWS::Lambda::Function, Properties: {Code: {S3Bucket: code, S3Key: «1.zip¦2.zip»}}}
  HandlerVersion«3f9a¦77c1»: {Type: AWS::Lambda::Version, Properties: {FunctionName: !Ref Handler}}
  Invoke: {Type: AWS::Lambda::Permission, Properties: {FunctionName: !GetAtt Handler.Arn, Action: lambda:InvokeFunction, Principal: '111'}}";

const DATABASE: &str = "Resources:
  Db: {Type: AWS::RDS::DBInstance, Properties: {DBInstanceIdentifier: orders, BackupRetentionPeriod: «7¦14»}}";

const UNGUARDED: &str = "Resources:
  Files: {Type: AWS::S3::Bucket, DeletionPolicy: «Retain¦Delete»}
  Orders: {Type: AWS::DynamoDB::Table, Properties: {DeletionProtectionEnabled: «true¦false»}}
  «Old: {Type: AWS::S3::Bucket, DeletionPolicy: Retain}¦»";

fn member(name: &str, template: &str, on_replace: OnReplace) -> MemberPlan {
    let [before, after] = sides(template);
    plans::changing_under(name, &before, &after, on_replace)
}

#[test]
fn the_first_lines_say_what_will_really_happen() {
    for (name, template, on_replace) in [
        ("new_image", GROUP, OnReplace::Protect),
        ("new_image_under_block", GROUP, OnReplace::Block),
        ("new_code", FUNCTION, OnReplace::Protect),
        ("longer_backups", DATABASE, OnReplace::Protect),
        ("protections", UNGUARDED, OnReplace::Protect),
    ] {
        let plan = plans::plan([member("app", template, on_replace)]);
        assert_words(name, &plan, &markdown(&plan));
    }
}

#[test]
fn twenty_accounts_are_shown_once_and_the_odd_one_apart() {
    let in_account = |n: u64| {
        let account = (100_000_000_000 + n).to_string();
        let trusted = if n == 13 { "999999999999" } else { &account };
        let statement =
            format!("{{Effect: Allow, Action: 'sts:AssumeRole', Principal: {{AWS: '{trusted}'}}}}");
        let role = format!(
            "{{Type: AWS::IAM::Role, Properties: {{AssumeRolePolicyDocument: {{Statement: [«¦{statement}»]}}}}}}"
        );
        let member = member(
            &format!("team{n:02}/audit"),
            &format!("Resources: {{Role: {role}}}"),
            OnReplace::Protect,
        );
        MemberPlan { stack: StackKey { account, ..member.stack.clone() }, ..member }
    };
    let plan = plans::plan((0..20).map(in_account));
    let text = markdown(&plan);
    assert_eq!(text.matches("| planned |").count(), 20);
    assert_words("accounts", &plan, &text[text.find("#### Security").unwrap()..]);
}

#[test]
fn a_lost_protection_survives_the_cut_of_a_long_comment() {
    let mut plan = plans::huge(2000, 2, 1);
    let mut last = member("zz", UNGUARDED, OnReplace::Block);
    last.impacts.unprotects.push(Protection::Termination);
    plan.put(last);
    let text = markdown(&plan);
    assert!(text.contains("Detail is left out"));
    for expected in [
        "**Weakens** the `DeletionPolicy` of `Files`",
        "**Turns off** the termination protection of `zz`",
    ] {
        assert!(text.contains(expected), "{expected}");
    }
}
