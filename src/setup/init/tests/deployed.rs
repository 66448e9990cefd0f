//! Drafts from what is deployed.

use super::*;
use crate::aws::DeployedStack;
use crate::planner::live::{DeployedValue, LiveStack};

fn deployed(name: &str, template: &str, parameters: &[(&str, &str)]) -> DeployedStack {
    let value = |text: &str| DeployedValue { value: text.to_owned(), resolved: None };
    let parameters =
        parameters.iter().map(|(name, text)| ((*name).to_owned(), value(text))).collect();
    let live =
        LiveStack { status: "CREATE_COMPLETE".to_owned(), parameters, ..LiveStack::default() };
    DeployedStack {
        name: name.to_owned(),
        is_nested: false,
        live,
        template: template.to_owned(),
        policy: None,
    }
}

fn from_aws(files: &[(&str, &str)], stacks: Vec<DeployedStack>) -> Drafted {
    let account =
        Account { id: "111111111111".into(), region: "eu-west-1".into(), profile: None, stacks };
    draft_with(files, &SceptreVariables::default(), Some(&[account]))
}

#[test]
fn a_stack_takes_the_template_that_is_most_like_its_own() {
    let edited = format!("{WEB}Description: edited");
    let foreign = "Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: x}}}";
    let nested = DeployedStack { is_nested: true, ..deployed("child", WEB, &[]) };
    let stacks = vec![deployed("one", WEB, &[]), deployed("foreign", foreign, &[]), nested];
    let it = from_aws(&[("a.yaml", &edited), ("b.yaml", WEB)], stacks);
    assert_eq!((it.members(), &*it.member("b").stack), (vec!["default/b".to_owned()], "one"));
    it.says("stack foreign in 111111111111, eu-west-1: no template");
    it.says("a.yaml: no deployed stack is made from it.");

    from_aws(&[("a.yaml", &edited)], vec![deployed("one", WEB, &[])]).says("a.yaml, which differs");
    let tied = from_aws(&[("a.yaml", WEB), ("b.yaml", WEB)], vec![deployed("one", WEB, &[])]);
    assert!(tied.members().is_empty());
    tied.says("one: it could be `a.yaml` or `b.yaml`.");
}

#[test]
fn a_parameter_file_is_used_only_for_the_stack_that_has_its_values() {
    let files = [
        ("web.yaml", WEB),
        ("p/dev.json", r#"{"Size": "s"}"#),
        ("p/prod.json", r#"{"Size": "l"}"#),
    ];
    let stacks = vec![
        deployed("live", WEB, &[("Size", "l"), ("Debug", "on")]),
        deployed("web-dev", WEB, &[("Size", "m")]),
    ];
    let it = from_aws(&files, stacks);
    assert_eq!(it.members(), ["default/web", "prod/web p/prod.json"]);
    assert_eq!(
        [it.value("prod/web", "Debug"), it.value("default/web", "Size")],
        [text("on"), text("m")]
    );
    it.says("p/dev.json: no deployed stack");
}

#[test]
fn no_secret_is_written_even_where_aws_shows_it() {
    let vault = "\
Parameters: {Token: {Type: String, NoEcho: true}, Soon: {Type: String}}
Resources: {Queue: {Type: AWS::SQS::Queue}}
Outputs: {Url: {Value: !Sub 'db://${Token}'}, Name: {Value: plain}}
";
    let mut source = deployed("vault", vault, &[("Token", "****"), ("Soon", "hunter3")]);
    source.live.outputs =
        [("Url", "db://hunter2"), ("Name", "plain")].map(|(a, b)| (a.into(), b.into())).into();
    let mut reader = deployed("web", WEB, &[("Size", "db://hunter2/x"), ("Debug", "plain")]);
    reader.live.tags.insert("url".into(), "db://hunter2".into());
    let local = vault.replace("Soon: {Type: String", "Soon: {Type: String, NoEcho: true");
    let it = from_aws(&[("vault.yaml", &local), ("web.yaml", WEB)], vec![source, reader]);
    it.never_shows("hunter");
    it.never_shows("****");
    assert_eq!(
        [it.value("web", "Size"), it.value("web", "Debug")],
        [Some(ParameterValue::Previous), text("plain")]
    );
    it.has("tags: keep");
}

#[test]
fn packaged_code_does_not_hide_a_template_and_names_the_bucket() {
    let function = |code| {
        format!("Resources: {{F: {{Type: AWS::Lambda::Function, Properties: {{Code: {code}}}}}}}")
    };
    let stacks = vec![deployed("api", &function("{S3Bucket: uploads, S3Key: abc}"), &[])];
    let it = from_aws(&[("f.yaml", &function("src")), ("src/a.py", "")], stacks);
    assert_eq!(it.config.environments["default"].artifact_bucket.as_deref(), Some("uploads"));
    assert_eq!((it.members(), &*it.report), (vec!["default/f".to_owned()], ""));
}
