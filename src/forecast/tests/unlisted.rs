//! What no change set lists: values that are read anew, and the contents of deleted stacks.

use crate::catalog::Schemas;
use crate::forecast::rereads::rereads;
use crate::forecast::{Reread, RereadingStack, is_cluster_member, removals};
use crate::model::{Action, Entry, EntrySource, Fate};
use crate::template::tests::side;
use crate::template::{EvaluatedStack, Lookup};

fn stack(kind: &str, properties: &str) -> std::sync::Arc<EvaluatedStack> {
    let head = "Parameters: {P: {Type: String}}\nConditions: {C: !Equals [!Ref P, a]}";
    side(&format!("{head}\nResources: {{R: {{Type: AWS::{kind}, Properties: {{{properties} }}}}}}"))
        .evaluate()
}

#[test]
fn only_a_reference_without_a_version_is_read_anew() {
    let latest = || Some(Reread::Of(Lookup::Ssm("/a".into())));
    for (written, expected) in [
        ("'x-{{resolve:ssm:/a}}'", latest()),
        ("'{{resolve:ssm-secure:/a}}'", latest()),
        ("!Sub '${Other}-{{resolve:ssm:/a}}'", latest()),
        ("'{{resolve:ssm:/a:3}}'", None),
        ("!Sub '{{resolve:ssm:/${Other}:${P}}}'", None),
        ("!Sub '{{resolve:ssm:/${Other}}}'", Some(Reread::Unnamed)),
        ("'{{resolve:ssm:/a:label}}'", Some(Reread::Unnamed)),
        ("!GetStackOutput {StackName: !Ref P, OutputName: O}", Some(Reread::Unnamed)),
        ("'{{resolve:secretsmanager:db:SecretString:user}}'", Some(Reread::Secret)),
        ("'{{resolve:secretsmanager:db:SecretString:user::0a1b}}'", None),
        ("!ImportValue a", None),
    ] {
        let stack = stack("SNS::Topic", &format!("A: {written}"));
        assert_eq!(
            rereads(stack.resources["R"].property("A").unwrap()).pop(),
            expected,
            "{written}"
        );
    }
}

#[test]
fn a_moved_value_reaches_only_what_can_change_with_it() {
    let template = "Resources:
  Function: {Type: AWS::Lambda::Function, Properties: {Description: '{{resolve:ssm:/a}}'}}
  Permission: {Type: AWS::Lambda::Permission, Properties: {FunctionName: !GetAtt Function.Arn}}
  Host: {Type: AWS::EC2::Instance, Properties: {ImageId: '{{resolve:ssm:/a}}'}}
  Gone: {Type: AWS::EC2::Instance, Properties: {ImageId: '{{resolve:ssm:/a}}'}}
  Db: {Type: AWS::RDS::DBInstance, Properties: {MasterUsername: '{{resolve:secretsmanager:db}}'}}";
    let deployed = side(template).evaluate();
    let after =
        side(&template.replace("Host: {", "Host: {UpdateReplacePolicy: Retain, ")).evaluate();
    let mut readers = RereadingStack { deployed, ..RereadingStack::default() };
    readers.moved = readers.all().into_iter().filter(|it| it.1 != Reread::Secret).collect();
    let host = Entry::new("Host", "AWS::EC2::Instance", Action::Update);
    let mut entries = vec![
        Entry::new("Gone", "AWS::EC2::Instance", Action::Delete),
        Entry { attributes: ["UpdateReplacePolicy".into()].into(), ..host },
    ];

    readers.add_to(&mut entries, EntrySource::ChangeSet, &after, &Schemas::default());
    assert_eq!(
        Vec::from_iter(entries.iter().map(|it| (&*it.address, it.action, it.certain, it.fate))),
        [
            ("Function", Action::Update, false, None),
            ("Gone", Action::Delete, true, None),
            ("Host", Action::Replace, false, Some(Fate::Retained)),
        ]
    );
    assert_eq!(
        readers.forced_by_secrets(&"Db".into(), &Schemas::default()),
        ["MasterUsername".into()].into()
    );
}

#[test]
fn a_resource_whose_policy_is_not_known_counts_as_deleted() {
    let template = "Resources: {Kept: {Type: AWS::CloudFormation::Stack, DeletionPolicy: Retain}}";
    let resources = ["Kept", "Kept/Table", "Made"].map(|it| (it.into(), "T".to_owned()));
    let inventory = std::collections::BTreeMap::from(resources);
    let (retained, deleted) = (Some(Fate::Retained), Some(Fate::Deleted));
    for (case, head, parent, expected) in [
        ("a whole stack", "", "", &[retained, retained, deleted][..]),
        ("a macro may have changed the policy", "Transform: Mine\n", "", &[deleted; 3]),
        ("the parent's own fate is the caller's", "", "Kept", &[deleted]),
    ] {
        let entries =
            removals(&inventory, &side(&format!("{head}{template}")).evaluate(), &parent.into());
        assert_eq!(Vec::from_iter(entries.iter().map(|it| it.fate)), expected, "{case}");
    }
}

#[test]
fn an_instance_is_a_member_only_if_it_surely_names_a_cluster() {
    for (cluster, expected) in [
        ("orders", true),
        ("!Ref Cluster", true),
        ("!ImportValue cluster", true),
        ("''", false),
        ("!Ref P", false),
        ("!If [C, orders, !Ref 'AWS::NoValue']", false),
    ] {
        let stack = stack("RDS::DBInstance", &format!("DBClusterIdentifier: {cluster}"));
        assert_eq!(is_cluster_member(&stack.resources["R"]), expected, "{cluster}");
    }
}
