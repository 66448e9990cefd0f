//! An edit of a stack set is as bad as what it does in each instance.

use super::*;

const BODY: &str = "TemplateBody: |
        Parameters: {Name: {Type: String}}
        Resources:
          Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref Name, DisplayName: label}}
          Logs: {Type: AWS::S3::Bucket}
      Parameters: [{ParameterKey: Name, ParameterValue: one}]
      Description: first
      StackInstancesGroup:
        - {DeploymentTargets: {Accounts: ['111', '222', '333']}, Regions: [eu-west-1, us-east-1]}";

#[test]
fn each_instance_is_judged_by_the_value_that_it_gets() {
    let own =
        "Regions: [eu-west-1], ParameterOverrides: [{ParameterKey: Name, ParameterValue: own}]";
    for (case, default, plain, overridden, expected) in [
        ("a default that some take", "«a¦b»", "'1'", "'2'", "Set data-loss!"),
        ("an account changes group", "a", "'1'«, '3'¦»", "'2'«¦, '3'»", "Set data-loss!"),
        ("an account joins a group", "a", "'1'", "'2'«¦, '3'»", "Set interruption"),
    ] {
        let set = format!(
            "Set:
    Type: AWS::CloudFormation::StackSet
    Properties:
      TemplateBody: |
        Parameters: {{Name: {{Type: String, Default: {default}}}}}
        Resources: {{Logs: {{Type: AWS::S3::Bucket, Properties: {{BucketName: !Ref Name}}}}}}
      StackInstancesGroup:
        - {{DeploymentTargets: {{Accounts: [{plain}]}}, Regions: [eu-west-1]}}
        - {{DeploymentTargets: {{Accounts: [{overridden}]}}, {own}}}"
        );
        assert_eq!(edited(&set, rule(OnReplace::Protect)), expected, "{case}");
    }
}

#[test]
fn it_is_forecast_for_each_instance_and_they_are_counted() {
    let units = "OrganizationalUnitIds: [ou-1]";
    let overrides = "«¦ParameterOverrides: [{ParameterKey: Name, ParameterValue: own}], »Regions";
    for (case, from, to, expected, instances) in [
        ("a label", "label", "«a¦b»", "Set interruption", Some("6 stack instances")),
        ("a parameter", "one", "«a¦b»", "Set replacement!", Some("6 stack instances")),
        ("an override", "Regions", overrides, "Set replacement!", Some("6 stack instances")),
        (
            "a bucket goes",
            "Logs: {Type: AWS::S3::Bucket}",
            "«Logs: {Type: AWS::S3::Bucket}¦»",
            "Set data-loss!",
            Some("6 stack instances"),
        ),
        (
            "an account joins",
            "'333'",
            "'333'«¦, '444'»",
            "Set interruption",
            Some("8 stack instances"),
        ),
        (
            "a region goes",
            ", us-east-1",
            "«, us-east-1¦»",
            "Set data-loss!",
            Some("3 stack instances"),
        ),
        (
            "a template elsewhere",
            "Description: first",
            "TemplateURL: «a¦b»",
            "Set data-loss!",
            Some("6 stack instances"),
        ),
        (
            "a template that is broken",
            "Resources",
            "«Resources¦Nothing»",
            "Set data-loss!",
            Some("6 stack instances"),
        ),
        (
            "by unit",
            "Accounts: ['111', '222', '333']",
            &format!("«Accounts: ['111']¦{units}»"),
            "Set data-loss!",
            Some("the stack instances of 1 organizational unit in 2 regions"),
        ),
        ("its own description", "first", "«a¦b»", "Set change", None),
    ] {
        let properties = BODY.replace(from, to);
        let [before, after] = sides(&format!(
            "Resources:\n  Set:\n    Type: AWS::CloudFormation::StackSet\n    Properties:\n      {properties}"
        ));
        let judged = judged(&before, &after, rule(OnReplace::Protect));
        assert_eq!(summary(&judged), expected, "{case}");
        let change = judged.1.of(&"Set".into()).stack_set.as_ref();
        assert_eq!(change.map(|it| it.instances.as_str()), instances, "{case}");
    }
}
