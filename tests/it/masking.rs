//! A `NoEcho` value stays hidden on both sides of a change, and in whatever AWS says.

use testkit::aws::Aws;
use testkit::cli::{Project, Run};
use testkit::faults::{Fault, When};

const WITHHELD: &str = "The reason is withheld";

fn config(components: &str) -> String {
    format!("version: 1\ncomponents: {{{components}}}\n")
}

/// Every secret here has `marked` in it.
#[track_caller]
fn hides(project: &Project, run: Run) -> Run {
    let seen = format!("{run}{}", project.read("../plan.json"));
    assert!(!seen.contains("marked"), "{seen}");
    run
}

#[tokio::test]
async fn switching_no_echo_off_shows_nothing() {
    let template = |hidden: bool| {
        format!(
            "Parameters: {{Key: {{Type: String, NoEcho: {hidden}}}}}\n\
             Resources: {{T: {{Type: AWS::SNS::Topic, Properties: {{DisplayName: !Sub '{hidden}${{Key}}'}}}}}}\n\
             Outputs: {{Was{hidden}: {{Value: !Ref Key}}}}\n"
        )
    };
    let aws = Aws::start().await;
    aws.put_parameter("/key", "marked-key").await;
    aws.deploy("app", &template(true), &[("Key", "marked-key")]).await;
    let config = config("app: {template: app.yaml, parameters: {Key: {ssm: /key}}}");
    let project = Project::new([("stackgate.yml", config), ("app.yaml", template(false))]).on(&aws);

    hides(&project, project.plan().await.ok());
    hides(&project, project.apply().await.ok());
}

#[tokio::test]
async fn switching_no_echo_off_in_a_nested_stack_shows_nothing() {
    let aws = Aws::start().await;
    let parent = "Resources: {Child: {Type: AWS::CloudFormation::Stack, \
                  Properties: {TemplateURL: child.yaml, Parameters: {Key: marked-key}}}}\n";
    let child = "Parameters: {Key: {Type: String, NoEcho: true}}\n\
                 Resources: {T: {Type: AWS::SNS::Topic}}\nOutputs: {Key: {Value: !Ref Key}}";
    let config = config("app: {template: app.yaml}")
        + &format!("environments: {{prod: {{artifact_bucket: {}}}}}", aws.make_bucket().await);
    let files = [("stackgate.yml", &*config), ("app.yaml", parent), ("child.yaml", child)];
    let project = Project::new(files).on(&aws);
    project.plan().await.ok();
    project.apply().await.ok();

    project.edit("child.yaml", "true", "false");
    project.write(
        "app.yaml",
        format!("{parent}Outputs: {{New: {{Value: !GetAtt Child.Outputs.Key}}}}"),
    );
    hides(&project, project.plan().await.ok()).says("New");
}

const SOURCE: &str = "\
Parameters: {Key: {Type: String, NoEcho: true}}
Resources: {T: {Type: AWS::SNS::Topic}}
Outputs: {Url: {Value: !Sub 'db://${Key}', Export: {Name: url}}}
";
const READER: &str = "\
Parameters: {Url: {Type: String}, Size: {Type: String, Default: small}}
Resources:
  Copy: {Type: AWS::SSM::Parameter, Properties: {Name: /copy, Type: String, Value: !Ref Url}}
Outputs: {Copied: {Value: !Ref Url}}
";

/// `reader` was given the secret output of `source`, and the config no longer says so.
async fn unlinked(parameters: &str) -> (Aws, Project) {
    let aws = Aws::start().await;
    aws.deploy("source", SOURCE, &[("Key", "marked-key")]).await;
    aws.deploy("reader", READER, &[("Url", "db://marked-key")]).await;
    let config = config(&format!(
        "source: {{template: source.yaml}}, reader: {{template: reader.yaml, parameters: {parameters}}}"
    ));
    let files = [("stackgate.yml", &*config), ("source.yaml", SOURCE), ("reader.yaml", READER)];
    let project = Project::new(files).on(&aws);
    (aws, project)
}

#[tokio::test]
async fn an_inherited_secret_stays_masked_when_its_link_and_its_source_go() {
    let (_aws, project) = unlinked("{Url: elsewhere, Size: large}").await;
    hides(&project, project.plan().await.ok());
    hides(&project, project.run("plan").await.ok()).says("small");

    project.edit("source.yaml", "!Sub 'db://${Key}'", "gone");
    hides(&project, project.plan().await.ok());
    hides(&project, project.apply().await.ok());
}

#[tokio::test]
async fn an_inherited_secret_that_is_kept_stays_masked_in_a_plan_and_in_drift() {
    let (aws, project) = unlinked("{Size: large}").await;
    hides(&project, project.plan().await.ok());
    hides(&project, project.apply().await.ok());
    aws.put_parameter("/copy", "edited").await;
    hides(&project, project.run("drift").await.ok()).says("Copy");

    project.write("reader.yaml", "Resources: [");
    hides(&project, project.run("drift").await).says("Copy");
}

#[tokio::test]
async fn an_imported_secret_stays_masked_in_drift_and_when_the_import_goes() {
    let (aws, project) = unlinked("{Url: plain}").await;
    let importer = READER.replace("!Ref Url", "!ImportValue url");
    aws.deploy("reader", &importer, &[("Url", "plain")]).await;
    project.write("reader.yaml", &importer);
    hides(&project, project.plan().await.ok());
    aws.put_parameter("/copy", "edited").await;
    hides(&project, project.run("drift").await.ok()).says("Copy");

    project.write("reader.yaml", READER);
    hides(&project, project.plan().await.ok());
}

#[tokio::test]
async fn a_failure_quotes_no_secret_of_a_nested_stack_and_no_item_of_a_list() {
    let aws = Aws::start().await;
    aws.put_parameter("/key", "marked-stored").await;
    let nested = |name: &str, declared: &str, passed: &str| {
        let parent = format!(
            "Resources: {{Child: {{Type: AWS::CloudFormation::Stack, \
             Properties: {{TemplateURL: {name}-child.yaml, Parameters: {{Key: {passed}}}}}}}}}"
        );
        let child = format!(
            "Parameters: {{Key: {{Type: '{declared}', NoEcho: true}}}}\n\
             Resources: {{T: {{Type: AWS::SNS::Topic, Properties: {{DisplayName: !Sub 'a ${{Key}}'}}}}}}"
        );
        [(format!("{name}.yaml"), parent), (format!("{name}-child.yaml"), child)]
    };
    let list = "Parameters: {Keys: {Type: CommaDelimitedList, NoEcho: true}}\n\
                Resources: {T: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Select [0, !Ref Keys]}}}";
    let config =
        config(
            "given: {template: given.yaml}, stored: {template: stored.yaml}, \
         list: {template: list.yaml, parameters: {Keys: 'marked-one, marked-two'}}",
        ) + &format!("environments: {{prod: {{artifact_bucket: {}}}}}", aws.make_bucket().await);
    let project = Project::new([("stackgate.yml", &*config), ("list.yaml", list)]).on(&aws);
    let stored = nested("stored", "AWS::SSM::Parameter::Value<String>", "/key");
    for (path, text) in nested("given", "String", "marked-given").into_iter().chain(stored) {
        project.write(&path, text);
    }
    hides(&project, project.plan().await.ok());

    aws.fail_execution("given", "Child", "marked-given is too short");
    aws.fail_execution("stored", "Child", "marked-stored is not valid");
    aws.fail_execution("list", "T", "marked-one is too long");
    let run = hides(&project, project.apply().await.exits(1));
    run.says("**** is too short").says("**** is too long").says(WITHHELD);
}

#[tokio::test]
async fn a_kept_secret_is_not_quoted_about_a_resource_that_reads_its_holder() {
    let template = "\
Parameters: {Key: {Type: String, NoEcho: true}}
Resources:
  Holder: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref Key}}
  Reader: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Sub 'first ${Holder}'}}
";
    let aws = Aws::start().await;
    aws.deploy("app", template, &[("Key", "marked-key")]).await;
    let files = [
        ("stackgate.yml", config("app: {template: app.yaml}")),
        ("app.yaml", template.replace("first", "second")),
    ];
    let project = Project::new(files).on(&aws);
    hides(&project, project.plan().await.ok());
    aws.fail_execution("app", "Reader", "arn:marked-key is not valid");
    hides(&project, project.apply().await.exits(1)).says(WITHHELD);
}

#[tokio::test]
async fn a_failure_after_a_restart_quotes_no_secret_that_was_read_from_aws() {
    let files = [
        ("stackgate.yml", config("source: {template: source.yaml}")),
        ("source.yaml", SOURCE.into()),
    ];
    let w = crate::world(files).env("STACKGATE_LEASE", "3s").start().await;
    w.aws.deploy("source", SOURCE, &[("Key", "marked-key")]).await;
    let config = config(
        "source: {template: source.yaml}, reader: {template: reader.yaml, parameters: {Url: {output: source.Url}}}",
    );
    let pr = w.open([("stackgate.yml", &*config), ("reader.yaml", READER)]).await;
    pr.approve("reviewer").await;
    w.aws.fail_execution("reader", "Copy", "db://marked-key is not valid");

    let held = w.faults.add(When::named("ExecuteChangeSet").nth(1), Fault::HoldAfter);
    let command = pr.now().says("author", "/apply");
    held.reached().await;
    w.service().kill();
    held.discard();
    w.start_service().await;
    w.idle().await;

    let seen = format!("{}{}{}", pr.replies_after(command).concat(), pr.plan_comment(), w.logs());
    assert!(seen.contains(WITHHELD) && !seen.contains("marked"), "{seen}");
    w.finish().await;
}

#[tokio::test]
async fn the_state_of_a_stack_with_secrets_moves_no_other_plan() {
    let (aws, project) = unlinked("{Size: large}").await;
    // It has the secret in it, but was not passed by a link.
    aws.deploy("reader", READER, &[("Url", "db://marked-key/other")]).await;
    let parameters = async |line| project.run(line).await.member("reader")["parameters"].clone();
    let calm = parameters("plan --format json").await;
    assert!(calm.to_string().contains("/other"), "{calm}");
    aws.force_status("source", "UPDATE_ROLLBACK_FAILED").await;
    assert_eq!(parameters("plan --format json").await, calm);

    project.commit();
    project.edit("stackgate.yml", "large", "huge");
    aws.force_status("source", "UPDATE_IN_PROGRESS").await;
    project.run("plan --base HEAD").await.ok().says("reader");
}

#[tokio::test]
async fn a_reader_of_a_value_that_loses_no_echo_is_applied_as_planned() {
    let (aws, project) = unlinked("{Url: {output: source.Url}, Size: large}").await;
    project.edit("source.yaml", "NoEcho: true", "NoEcho: false");
    project.edit("source.yaml", "Topic}", "Topic, Properties: {DisplayName: new}}");
    project.edit("stackgate.yml", "source.yaml}", "source.yaml, parameters: {Key: {ssm: /key}}}");
    aws.put_parameter("/key", "marked-key").await;
    project.edit("reader.yaml", "Name: /copy", "Name: /copy, Description: new");
    hides(&project, project.plan().await.ok());
    hides(&project, project.apply().await.ok());
    assert_eq!(aws.executed(), ["source", "reader"]);
}

#[tokio::test]
async fn a_secret_that_was_read_through_an_ssm_parameter_stays_masked_when_that_goes() {
    let (aws, project) = unlinked("{Url: plain}").await;
    let stored =
        "{Type: AWS::SSM::Parameter, Properties: {Name: /key, Type: String, Value: !Ref Key}}";
    let source = SOURCE.replace("{Type: AWS::SNS::Topic}", stored).replace("{T:", "{Stored:");
    aws.deploy("source", &source, &[("Key", "marked-key")]).await;
    project.write("source.yaml", source);
    let typed = READER
        .replace("{Url: {Type: String}", "{Url: {Type: 'AWS::SSM::Parameter::Value<String>'}");
    aws.deploy("reader", &typed, &[("Url", "/key")]).await;
    hides(&project, project.plan().await.ok());
    hides(&project, project.run("plan").await.ok()).says("Copy");
}
