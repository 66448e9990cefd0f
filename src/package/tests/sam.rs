//! The parts of a template that only a transform reads, and the places that only SAM packages.

use super::*;
use crate::template::{CrossStackRefs, StackInputs};

const SAM: &str = "Transform: AWS::Serverless-2016-10-31\n";
const FUNCTION: &str = "Resources:\n  Web:\n    Type: AWS::Serverless::Function\n";
const INCLUDE: &str = "Fn::Transform: {Name: AWS::Include, Parameters: {Location: part.yaml}}";

fn refs(template: &str, part: &str) -> CrossStackRefs {
    let files = in_memory(&[("main.yaml", template), ("part.yaml", part)]);
    let Bundle { template, children, assembled, .. } =
        load(&*files, "main.yaml", &TemplateCache::default()).unwrap();
    StackInputs { children, assembled, ..StackInputs::new(template) }.evaluate().refs.clone()
}

#[test]
fn every_part_of_a_template_is_read_for_wiring() {
    let global = "Globals: {Function: {Environment: {Variables: {A: !ImportValue a}}}}\n";
    let own = "    Properties: {Environment: {Variables: {B: '{{resolve:ssm:/b}}'}}}";
    let stored = "{Stored: {Type: AWS::SSM::Parameter, Properties: {Value: !ImportValue a}}}";
    let application = resource("Serverless::Application", "Location: part.yaml");
    for (case, template, part, expected) in [
        ("`Globals`", format!("{global}{FUNCTION}"), "", "import a"),
        ("merged", format!("{global}{FUNCTION}{own}"), "", "import a, ssm /b"),
        ("overridden", format!("{global}{FUNCTION}{}", own.replace('B', "A")), "", "ssm /b"),
        ("ignored", format!("{global}{FUNCTION}    IgnoreGlobals: [Environment]"), "", ""),
        (
            "an implicit API",
            format!("Globals: {{Api: {{Auth: !ImportValue a}}}}\n{FUNCTION}"),
            "",
            "import a?",
        ),
        (
            "a connector",
            format!("{FUNCTION}    Connectors: {{To: {{Arn: !ImportValue a}}}}"),
            "",
            "import a",
        ),
        ("an application", application, &format!("Resources: {stored}"), "import a"),
        ("included resources", format!("Resources:\n  {INCLUDE}"), stored, "import a"),
        (
            "included properties",
            format!("{FUNCTION}    Properties:\n      {INCLUDE}"),
            "Role: !ImportValue a",
            "import a",
        ),
        (
            "an included value",
            format!("{FUNCTION}    Properties:\n      Layers:\n        {INCLUDE}"),
            "[!ImportValue a]",
            "import a",
        ),
    ] {
        let refs = refs(&format!("{SAM}{template}"), part);
        let reads = refs
            .reads
            .iter()
            .map(|(it, read)| format!("{it}{}", if read.certain { "" } else { "?" }));
        assert_eq!(Vec::from_iter(reads).join(", "), expected, "{case}");
        assert!(refs.unread.is_empty() && !refs.incomplete, "{case}");
    }
    let exported =
        refs(&format!("{FUNCTION}Outputs:\n  {INCLUDE}"), "Url: {Value: a, Export: {Name: url}}");
    assert_eq!(Vec::from_iter(exported.exports), [("url".to_owned(), "Url".to_owned())]);

    for unread in [
        resource("Serverless::Application", "Location: {ApplicationId: a}"),
        resource("Mine::Thing::MODULE", ""),
        format!("Resources:\n  {}", INCLUDE.replace("part.yaml", "'s3://other/part.yaml'")),
        format!("Transform: Mine\n{FUNCTION}"),
    ] {
        assert_eq!(refs(&unread, "").unread.len(), 1, "{unread}");
    }
}

#[test]
fn what_only_sam_packages_is_uploaded() {
    let others = [("app/a.yaml", "Resources: {}"), ("app/src/a.js", "1")];
    let hash = regex::Regex::new("stackgate/[0-9a-f]{64}").unwrap();
    let (file, zip) = (r#""s3://bucket/KEY.yaml""#, r#""s3://bucket/KEY.zip""#);
    for (template, expected) in [
        (
            resource("CloudFormation::StackSet", "TemplateURL: a.yaml"),
            "https://s3.example/bucket/KEY.yaml",
        ),
        (
            resource("ApiGatewayV2::Api", "BodyS3Location: a.yaml"),
            r#"{"Bucket":"bucket","Key":"KEY.yaml"}"#,
        ),
        (resource("CloudFormation::ModuleVersion", "ModulePackage: src"), zip),
        (resource("Serverless::GraphQLApi", "Functions: {A: {}, B: {CodeUri: a.yaml}}"), file),
        (resource("Serverless::GraphQLApi", "Resolvers: {Query: {get: {CodeUri: a.yaml}}}"), file),
        (
            "Mappings: {SAMCodeUriLoop: {A: {CodeUri: src}}, Own: {A: {CodeUri: mine}}}".to_owned(),
            zip,
        ),
    ] {
        let package = packaged(&template, &others).unwrap();
        let sent = hash.replace_all(inline(&package), "KEY");
        assert!(sent.contains(expected) && package.macros.is_empty(), "{sent}");
    }
}

#[test]
fn a_path_that_cannot_be_packaged_is_refused_at_its_line() {
    let function = "Type: AWS::Lambda::Function\nProperties:\n  Code: src";
    for (template, part, line) in [
        (
            format!("Resources:\n  {INCLUDE}"),
            "Web:\n  Type: AWS::Lambda::Function\n  Properties: {Code: src}",
            3,
        ),
        (format!("Resources:\n  Web:\n    {INCLUDE}"), function, 3),
        (format!("{FUNCTION}    Properties:\n      {INCLUDE}"), "Timeout: 3\nCodeUri: src", 2),
    ] {
        let problems = packaged(&template, &[("app/part.yaml", part)]).unwrap_err();
        let expected = format!("app/part.yaml:{line}: ");
        assert!(problems[0].to_string().starts_with(&expected), "{problems:?}");
        assert!(problems[0].message.starts_with("`src` is a local path in an included file"));
    }
    let template = format!("{FUNCTION}    Properties:\n      CodeUri: 's3://b/k'\n      {INCLUDE}");
    assert!(packaged(&template, &[("app/part.yaml", "Handler: a.run")]).is_ok());

    for image in ["web:latest", "./out/image", "out/image.tar.gz"] {
        let template = resource("Serverless::Function", &format!("ImageUri: '{image}'"));
        assert!(
            packaged(&template, &[]).unwrap_err()[0].message.contains("in a registry"),
            "{image}"
        );
    }
}
