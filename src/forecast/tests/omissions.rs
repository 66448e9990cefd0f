//! A change set, held against the templates.

use itertools::Itertools;

use crate::forecast::{add_omissions, passed_names};
use crate::impact::tests::sides;
use crate::model::{Action, Entry, Severity, StackSettings};

const ACL: &str = "Acl: {Type: AWS::WAFv2::WebACL, Properties: {DefaultAction: {«Block¦Allow»: {}}, Description: d}}";
const TABLE: &str = "It: {Type: AWS::DynamoDB::Table, Properties: {TableName: «a¦b»}}";

fn listed(address: &str, resource_type: &str, attribute: &str) -> Entry {
    Entry {
        attributes: [attribute.to_owned()].into(),
        ..Entry::new(address, resource_type, Action::Update)
    }
}

#[test]
fn what_a_change_set_leaves_out_or_cannot_tell_comes_from_the_templates() {
    let dynamic = || {
        vec![Entry { certain: false, ..Entry::new("It", "AWS::DynamoDB::Table", Action::Update) }]
    };
    let domain = "It: {Type: AWS::OpenSearchService::Domain, Properties: {EngineVersion: «a¦b»}}
  Note: {Type: AWS::SSM::Parameter, Properties: {Value: !Ref It}}";
    let acl = |attribute| vec![listed("Acl", "AWS::WAFv2::WebACL", attribute)];
    let (sam, own) = ("Transform: AWS::Serverless-2016-10-31", "Transform: Mine");
    for (case, head, resources, mut entries, expected) in [
        ("an empty list", "", ACL, vec![], "update Acl DefaultAction"),
        (
            "beside a listed edit",
            "",
            ACL,
            acl("Description"),
            "update Acl DefaultAction Description",
        ),
        ("listed already", "", ACL, acl("DefaultAction"), "update Acl DefaultAction"),
        ("a plain resource under SAM", sam, ACL, vec![], "update Acl DefaultAction"),
        ("under a macro", own, ACL, vec![], "update Acl DefaultAction"),
        ("one that a macro may make", own, "«It: {Type: AWS::IAM::Role}¦»", vec![], ""),
        ("a replacement", "", TABLE, vec![], "replace It TableName"),
        ("a removal", "", "«It: {Type: AWS::S3::Bucket}¦»", vec![], "delete It"),
        ("one that SAM may make", sam, "«It: {Type: AWS::IAM::Role}¦»", vec![], ""),
        (
            "what only the guide tells",
            "",
            domain,
            vec![listed("It", "AWS::OpenSearchService::Domain", "EngineVersion")],
            "replace? It EngineVersion; update? Note Value",
        ),
        ("Dynamic, and gone", "", "«It: {Type: AWS::DynamoDB::Table}¦»", dynamic(), "delete It"),
        ("Dynamic, and renamed", "", TABLE, dynamic(), "replace? It TableName"),
        ("Dynamic, and the same", "", "It: {Type: AWS::DynamoDB::Table}", dynamic(), "update? It"),
        ("Dynamic, under a macro", own, TABLE, dynamic(), "opaque update? It"),
        ("Dynamic, and not written", "", "", dynamic(), "opaque update? It"),
    ] {
        let [before, after] =
            sides(&format!("{head}\nResources:\n  Z: {{Type: AWS::SNS::Topic}}\n  {resources}"));
        add_omissions(Some(&before.evaluate()), &after.evaluate(), &mut entries);
        let line = |it: &Entry| {
            let (opaque, doubt) =
                (if it.opaque { "opaque " } else { "" }, if it.certain { "" } else { "?" });
            format!(
                "{opaque}{}{doubt} {} {}",
                it.action,
                it.address,
                it.attributes.iter().join(" ")
            )
        };
        assert_eq!(
            entries.iter().map(|it| line(it).trim().to_owned()).join("; "),
            expected,
            "{case}"
        );
    }
}

#[test]
fn a_name_cannot_pass_to_another_logical_id_of_its_stack() {
    let role = |id: &str, name: &str| {
        format!("  {id}: {{Type: AWS::IAM::Role, Properties: {{RoleName: {name}}}}}\n")
    };
    for (case, resources, expected) in [
        ("a new id", role("«Old¦New»", "jobs"), &[Severity::Error][..]),
        (
            "made from the stack's name",
            role("«Old¦New»", "!Sub '${AWS::StackId}-x'"),
            &[Severity::Error],
        ),
        ("a swap", role("A", "«a¦b»") + &role("B", "«b¦a»"), &[Severity::Error; 2]),
        ("a new name too", role("«Old¦New»", "«a¦b»"), &[]),
        ("no name", role("«Old¦New»", "!Ref AWS::NoValue"), &[]),
    ] {
        let [before, after] = sides(&format!("Resources:\n{resources}"));
        let problems =
            passed_names(&before.evaluate(), &after.evaluate(), &StackSettings::default());
        assert_eq!(Vec::from_iter(problems.iter().map(|it| it.severity)), expected, "{case}");
    }
}
