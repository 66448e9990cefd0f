//! A rule never passes over an unknown in silence, and never minds one that it does not read.

use super::*;
use crate::template::Given;

#[test]
fn a_hole_is_pending_wherever_a_rule_reads_it() {
    let after = bucket("AccessControl: !Ref P, BucketName: a").given("P", hole());
    let acl = "Resources.It.Properties.AccessControl";
    for rule in [
        "@ == 'Private'",
        "@ != 'PublicRead'",
        "@ not in ['PublicRead']",
        "@ not is_string",
        "@.Inside not exists",
        "Resources.It.Properties.BucketName != @",
        "Resources.It.Properties != {BucketName: 'b'}",
        "Resources.*[ Properties.AccessControl == 'PublicRead' ] empty",
        "Resources.*[ Properties.AccessControl not in ['Private'] ] empty",
        "Resources.It.Properties { BucketName == 'b' or AccessControl == 'Private' }",
        "AWS::S3::Bucket { Properties.AccessControl not in ['PublicRead'] }",
        "rule r when @ == 'PublicRead' { Resources empty }",
        "rule r { when @ == 'PublicRead' { Resources empty } }",
        "let a = @\nrule r { %a not in ['PublicRead'] }",
        "let a = to_upper(@)\nrule r { %a != 'PUBLICREAD' }",
        "let a = some @.Inside\nrule r { %a empty }",
        "let a = @\nrule r { Resources.%a not exists }",
        "rule p(a) { %a not in ['PublicRead'] }\nrule r { p(@) }",
    ] {
        assert_eq!(
            Change::to(after.clone()).verdict(&rule.replace('@', acl)),
            "Pending It",
            "{rule}"
        );
    }
}

#[test]
fn a_hole_that_decides_nothing_holds_nothing_back() {
    let after = bucket("AccessControl: !Ref P, BucketName: a").given("P", hole());
    for (rule, expected) in [
        ("AccessControl exists", ""),
        ("AccessControl not exists", "Violation It"),
        ("BucketName == 'a' or AccessControl == 'Private'", ""),
        ("when BucketName == 'b' { AccessControl == 'Private' }", ""),
        ("BucketName == 'b'\nAccessControl == 'Private'", "Violation It; Pending It"),
    ] {
        let rules = format!(
            "let all = Resources.*\nlet n = count(%all)\nrule r {{ %n > 0\n%all.Properties {{ {rule} }} }}"
        );
        assert_eq!(Change::to(after.clone()).verdict(&rules), expected, "{rule}");
    }
}

#[test]
fn a_hole_may_decide_whether_a_property_or_a_resource_is_there() {
    let after =
        bucket("AccessControl: !If [Wanted, Private, !Ref AWS::NoValue]").given("P", hole());
    assert_eq!(
        Change::to(after).verdict("Resources.It.Properties.AccessControl exists"),
        "Pending It"
    );
    let conditional = "Parameters: {P: {Type: String}}\nConditions: {Wanted: !Equals [!Ref P, a]}
Resources: {It: {Type: AWS::S3::Bucket, Condition: Wanted, Properties: {AccessControl: PublicRead}}}";
    for (given, expected) in
        [(hole(), "Pending It"), ("a".into(), "Violation It"), ("b".into(), "")]
    {
        let change = Change::to(side(conditional).given("P", given));
        assert_eq!(change.verdict(NO_PUBLIC_BUCKETS), expected);
    }
}

#[test]
fn a_value_that_no_plan_will_know_denies_but_an_identifier_does_not() {
    let others = "  Text: {Type: AWS::SSM::Parameter}\n  Code: {Type: Custom::Thing}\n  Net: {Type: AWS::EC2::VPC}\n";
    let verdict = |resource: &str, rules| {
        let text = format!(
            "Parameters: {{P: {{Type: String, NoEcho: true}}}}\nResources:\n{others}  It: {resource}"
        );
        Change::to(side(&text).given("P", Given::Kept)).verdict(rules)
    };
    for (value, expected) in [
        ("!GetAtt Net.CidrBlock", ""),
        ("!GetAtt Text.Value", "Unjudged It"),
        ("!Ref Code", "Unjudged It"),
        ("!Select [0, !Split [',', !Ref Net]]", "Unjudged It"),
        ("!Ref P", "Unjudged It"),
        ("'{{resolve:ssm:/cidr:3}}'", "Unjudged It"),
        ("'{{resolve:secretsmanager:cidr}}'", "Unjudged It"),
    ] {
        let properties = format!("IpProtocol: '-1', CidrIp: {value} ");
        let ingress =
            format!("{{Type: AWS::EC2::SecurityGroupIngress, Properties: {{{properties}}}}}");
        assert_eq!(verdict(&ingress, NO_OPEN_PORTS), expected, "{value}");
    }
    // An SSM parameter's `Ref` is its name, which could be `PublicRead`.
    let named = "{Type: AWS::S3::Bucket, Properties: {AccessControl: !Ref Text}}";
    assert_eq!(verdict(named, NO_PUBLIC_BUCKETS), "Unjudged It");
    let stored = "{Type: AWS::RDS::DBInstance, Properties: {MasterUserPassword: '{{resolve:secretsmanager:db}}'}}";
    assert_eq!(
        verdict(stored, "Resources.It.Properties.MasterUserPassword == /resolve:secrets/"),
        ""
    );
    let other = "Resources.It.Properties.MasterUserPassword not in ['route53resolver:*']";
    assert_eq!(verdict(stored, other), "Unjudged It");
}
