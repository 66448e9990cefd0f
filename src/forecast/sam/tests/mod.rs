mod translator;

use super::*;
use crate::model::cover::breaches;
use crate::model::{Action, Digest, Entry};
use crate::template::tests::{hole, side, template};

const SAM: &str = "Transform: AWS::Serverless-2016-10-31";
const EXTENDED: &str = "Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31]";
const PARAMETERS: &str = "Parameters: {Hole: {Type: String}}";

fn function(head: &str, properties: &str) -> StackInputs {
    let web = format!("{{Type: AWS::Serverless::Function, Properties: {{{properties}}}}}");
    side(&format!("{head}\n{PARAMETERS}\nResources:\n  Web: {web}")).given("Hole", hole())
}

fn stand_ins(side: &StackInputs) -> Result<StandIns, String> {
    StandIns::new(side, &Digest::of_bytes("sent")).map_err(|note| note.message)
}

/// What SAM makes of a function with an alias.
fn processed(key: &str, hash: &str) -> String {
    format!(
        "{PARAMETERS}
Resources:
  Web: {{Type: AWS::Lambda::Function, Properties: {{Code: {{S3Key: '{key}'}}}}}}
  WebVersion{hash}: {{Type: AWS::Lambda::Version, Properties: {{FunctionName: !Ref Web}}}}
  WebAliaslive: {{Type: AWS::Lambda::Alias, Properties: {{FunctionVersion: !GetAtt WebVersion{hash}.Version}}}}"
    )
}

#[test]
fn a_hole_that_decides_what_is_made_gets_no_stand_in() {
    let condition = format!("{EXTENDED}\nConditions: {{Empty: !Equals [!Ref Hole, '']}}");
    let global = format!(
        "{SAM}\nGlobals: {{Api: {{Domain: {{DomainName: !Sub '${{Hole}}.example.com'}}}}}}"
    );
    let certificate = global.replace("DomainName", "CertificateArn");
    for (case, head, properties, is_refused) in [
        ("a variable", SAM, "Environment: {Variables: {A: !Ref Hole}}", false),
        ("the code", SAM, "CodeUri: {Bucket: b, Key: !Ref Hole}", false),
        ("an alias", SAM, "AutoPublishAlias: !Ref Hole", true),
        ("tracing, which adds a policy", SAM, "Tracing: !Ref Hole", true),
        ("a domain in `Globals`", &global, "", true),
        ("its certificate", &certificate, "", false),
        (
            "a condition that is left to CloudFormation",
            &condition.replace(EXTENDED, SAM),
            "",
            false,
        ),
        ("a condition that the extensions decide", &condition, "", true),
        (
            "a variable that the extensions fill",
            EXTENDED,
            "Environment: {A: !Sub 'a${Hole}'}",
            false,
        ),
        (
            "one that they cut",
            EXTENDED,
            "Environment: {A: !Select [0, !Split [':', !Ref Hole]]}",
            true,
        ),
        (
            "a switch that they fill",
            EXTENDED,
            "Events: {A: {Properties: {Enabled: !Ref Hole}}}",
            true,
        ),
        ("a file that is not at hand", SAM, "Fn::Transform: {Name: AWS::Include}", true),
    ] {
        assert_eq!(stand_ins(&function(head, properties)).is_err(), is_refused, "{case}");
    }
    assert!(!is_expandable(&template("Transform: [Mine, AWS::Serverless-2016-10-31]")));
}

#[test]
fn a_trial_drops_the_rules_that_would_refuse_its_stand_ins() {
    let declared = "Parameters:
  Hole: {Type: 'List<AWS::EC2::Subnet::Id>', NoEcho: true}
  Known: {Type: Number, MinValue: 1}";
    let side = side(&format!("{SAM}\n{declared}")).given("Hole", hole()).given("Known", "1");
    let stand_ins = stand_ins(&side).unwrap();
    assert_eq!(
        stand_ins.unconstrained(&side.template).unwrap().get("Parameters").unwrap().to_json(),
        r#"{"Hole":{"NoEcho":true,"Type":"CommaDelimitedList"},"Known":{"Type":"Number","MinValue":1}}"#
    );
    let values = Vec::from_iter(stand_ins.values(&side.template));
    assert_eq!((values.len(), values[0].1.split(',').count()), (1, 6));
}

#[test]
fn a_stand_in_becomes_a_hole_again_and_leaves_its_hash_open() {
    let written = function(SAM, "CodeUri: {Bucket: b, Key: !Sub '${Hole}.zip'}");
    let stand_ins = stand_ins(&written).unwrap();
    let stand_in = stand_ins.stand_in(0);
    let before = side(&processed("old.zip", "0123456789"));
    let trial = template(&processed(&format!("{stand_in}.zip"), "aaaaabbbbb"));
    let after = stand_ins.processed_side(&written, &trial, Some(&before.template)).unwrap();
    assert_eq!(
        after.evaluate().resources["Web"].property("Code").unwrap().to_string(),
        "{S3Key: ${Hole}.zip}"
    );

    let entries = forecast(Some(&before), &after, &Schemas::default()).entries.unwrap();
    let lines = Vec::from_iter(entries.iter().map(|it| format!("{} {}", it.action, it.address)));
    let expected = [
        "update Web",
        "update WebAliaslive",
        "delete WebVersion0123456789",
        "create WebVersion<hash>",
    ];
    assert_eq!(lines, expected);
    assert!(entries.iter().all(|it| !it.certain), "the value may be the deployed one");

    let version = |id: &str| Entry::new(id, "AWS::Lambda::Version", Action::Create);
    for (case, actual, beyond) in [
        ("any hash", vec![version("WebVersionfedcba9876")], 0),
        ("two of them", vec![version("WebVersionfedcba9876"), version("WebVersion1111111111")], 1),
        ("another function's", vec![version("JobVersionfedcba9876")], 1),
        ("no hash", vec![version("WebVersionOfMyOwn123")], 1),
        (
            "another type",
            vec![Entry::new("WebVersionfedcba9876", "AWS::IAM::Role", Action::Create)],
            1,
        ),
        (
            "a deletion",
            vec![Entry { action: Action::Delete, ..version("WebVersionfedcba9876") }],
            1,
        ),
    ] {
        assert_eq!(breaches(&entries, &actual).len(), beyond, "{case}");
    }

    let named = template(&processed("a", "aaaaabbbbb").replace("live", &stand_in));
    assert!(
        stand_ins.processed_side(&written, &named, None).is_err(),
        "a stand-in in a logical id"
    );
}

#[test]
fn an_edit_that_cloudformation_returns_as_question_marks_is_still_an_edit() {
    let written = function(SAM, "CodeUri: {Bucket: b, Key: grün}, Description: 'a ü'");
    for (returned, expected) in [("gr?n", "grün"), ("b/gr?n", "b/gr\u{fffd}n")] {
        let processed = template(&processed(returned, "0123456789"));
        let after = StandIns::default().processed_side(&written, &processed, None).unwrap();
        let code = after.evaluate().resources["Web"].property("Code").unwrap().at("S3Key");
        assert_eq!(code.text(), Some(expected));
    }
}
