//! Only what the deployed stack does not already have is new.

use super::*;
use crate::model::Action;
use crate::template::Lookup;

fn change(before: StackInputs, after: StackInputs) -> Change {
    Change { before: Some(before), ..Change::to(after) }
}

#[test]
fn a_finding_is_old_only_with_the_same_address_path_and_value() {
    let public = || bucket("AccessControl: PublicRead");
    let moved = side(
        "Resources: {Other: {Type: AWS::S3::Bucket, Properties: {AccessControl: PublicRead}}}",
    );
    for (case, after, expected) in [
        (
            "an unrelated edit",
            bucket("AccessControl: PublicRead, BucketName: a"),
            "old Violation It",
        ),
        (
            "through a parameter",
            bucket("AccessControl: !Ref P").given("P", "PublicRead"),
            "old Violation It",
        ),
        ("a worse value", bucket("AccessControl: PublicReadWrite"), "Violation It"),
        ("another address", moved, "Violation Other"),
        (
            "one more path",
            bucket("AccessControl: PublicRead, PublicAccessBlockConfiguration: {}"),
            "Violation It; old Violation It",
        ),
        ("a fix", bucket("AccessControl: Private"), ""),
    ] {
        assert_eq!(change(public(), after).verdict(NO_PUBLIC_BUCKETS), expected, "{case}");
    }
}

#[test]
fn an_item_that_moves_in_its_list_stays_old_and_excuses_no_other() {
    let group = |ports: &[u16]| {
        let rule = |port: &u16| {
            let from = if *port == 443 { "10.0.0.0/8" } else { "0.0.0.0/0" };
            format!("{{CidrIp: {from}, FromPort: {port}}},")
        };
        let rules = String::from_iter(ports.iter().map(rule));
        one("AWS::EC2::SecurityGroup", &format!("SecurityGroupIngress: [{rules}]"))
    };
    let rules = "Resources.*.Properties.SecurityGroupIngress[*].CidrIp != '0.0.0.0/0'";
    for (ports, expected) in [
        (&[443, 80][..], "old Violation It"),
        (&[22, 80], "Violation It; old Violation It"),
        (&[80, 80], "Violation It; old Violation It"),
        (&[443, 22], "Violation It"),
    ] {
        assert_eq!(change(group(&[80]), group(ports)).verdict(rules), expected, "{ports:?}");
    }
}

#[test]
fn an_unknown_is_old_only_while_cloudformation_does_not_list_it() {
    let unknown = || bucket("AccessControl: !GetAtt Code.Acl");
    for (listed, expected) in [("Tags", "old Unjudged It"), ("AccessControl", "Unjudged It")] {
        let update = Entry::new("It", "AWS::S3::Bucket", Action::Update);
        let entries = vec![Entry { attributes: [listed.to_owned()].into(), ..update }];
        let change = Change { entries, ..change(unknown(), unknown()) };
        assert_eq!(change.verdict(NO_PUBLIC_BUCKETS), expected, "{listed}");
    }
    let child =
        "Resources: {It: {Type: AWS::S3::Bucket, Properties: {AccessControl: !GetAtt Code.Acl}}}";
    let nested =
        || side("Resources: {Site: {Type: AWS::CloudFormation::Stack}}").nesting("Site", child);
    for (opaque, expected) in [(false, "old Unjudged Site/It"), (true, "Unjudged Site/It")] {
        let update = Entry::new("Site", "AWS::CloudFormation::Stack", Action::Update);
        let entries = vec![Entry { opaque, ..update }];
        let change = Change { entries, ..change(nested(), nested()) };
        assert_eq!(change.verdict(NO_PUBLIC_BUCKETS), expected, "{opaque}");
    }
}

#[test]
fn a_nested_stack_s_value_from_ssm_is_new_whenever_its_resource_changes() {
    let root = "Resources: {Site: {Type: AWS::CloudFormation::Stack, Properties: {Parameters: {Acl: /acl}}}}";
    let child = "Parameters: {Acl: {Type: 'AWS::SSM::Parameter::Value<String>'}}
Resources: {It: {Type: AWS::S3::Bucket, Properties: {AccessControl: !Ref Acl}}}";
    let nested =
        || side(root).nesting("Site", child).finding(Lookup::Ssm("/acl".into()), "PublicRead");
    let same = change(nested(), nested());
    assert_eq!(same.verdict(NO_PUBLIC_BUCKETS), "old Violation Site/It");
    let entries = vec![Entry::new("Site/It", "AWS::S3::Bucket", Action::Update)];
    assert_eq!(Change { entries, ..same }.verdict(NO_PUBLIC_BUCKETS), "Violation Site/It");
}

#[test]
fn a_finding_about_the_plan_is_always_new_and_keeps_its_id_when_the_entries_shift() {
    let same = || change(bucket(""), bucket(""));
    assert_eq!(same().verdict("Plan.Tags.team exists"), "Violation");
    let rule = "Plan.Entries[*].Action != 'delete'";
    assert_eq!(same().verdict(rule), "");
    let entry = |address, action| Entry::new(address, "T", action);
    let ids = |entries| {
        Vec::from_iter(Change { entries, ..same() }.findings(rule).iter().map(|it| it.id))
    };
    let alone = ids(vec![entry("B", Action::Delete)]);
    assert_eq!(alone.len(), 1);
    assert_eq!(ids(vec![entry("A", Action::Update), entry("B", Action::Delete)]), alone);
    assert_ne!(ids(vec![entry("A", Action::Delete)]), alone);
    let opaque = vec![Entry { opaque: true, ..entry("Child", Action::Update) }];
    assert_eq!(Change { entries: opaque, ..same() }.verdict(rule), "Unjudged");
}

#[test]
fn a_stack_that_is_deleted_is_judged_only_by_what_that_does() {
    let entries = vec![Entry::new("It", "AWS::S3::Bucket", Action::Delete)];
    let before = Some(bucket("AccessControl: PublicRead"));
    let deletion = Change { before, entries, ..Change::default() };
    assert_eq!(deletion.verdict(NO_PUBLIC_BUCKETS), "");
    assert_eq!(deletion.verdict("Plan.Entries[ Action == 'delete' ] empty"), "Violation It");
    let before = Some(bucket("AccessControl: !GetAtt Code.Acl"));
    assert_eq!(Change { before, ..deletion }.verdict(NO_PUBLIC_BUCKETS), "");
}
