//! A `NoEcho` value that other stacks take, and that CloudFormation then shows in clear.

use testkit::cli::Run;

use super::*;

const PASSWORD: &str = "marked-password";

const CONFIG: &str = "\
version: 1
components:
  source:
    template: source.yaml
    parameters: {Password: marked-password, Name: first}
  middle:
    template: relay.yaml
    parameters: {Url: {output: source.Url}}
  last:
    template: relay.yaml
    parameters: {Url: {output: middle.Url}}
";

const SOURCE: &str = "\
Parameters:
  Password: {Type: String, NoEcho: true}
  Name: {Type: String}
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {TopicName: !Ref Name}}
Outputs:
  Url: {Value: !Sub '${Password}@${Topic}'}
";

const RELAY: &str = "\
Parameters:
  Url: {Type: String}
Resources:
  Copy:
    Type: AWS::SSM::Parameter
    Properties: {Name: !Sub '/${AWS::StackName}', Type: String, Value: !Ref Url}
Outputs:
  Url: {Value: !Ref Url}
";

#[tokio::test]
async fn a_secret_stays_masked_through_any_number_of_stacks() {
    let aws = Aws::start().await;
    let files = [("stackgate.yml", CONFIG), ("source.yaml", SOURCE), ("relay.yaml", RELAY)];
    let project = Project::new(files).on(&aws);
    let hides = |run: Run| {
        let seen = format!("{}{}", run.ok(), project.read("../plan.json"));
        assert!(!seen.contains(PASSWORD), "{seen}");
    };
    hides(project.plan().await);
    hides(project.apply().await);
    assert!(aws.parameter("/last").await.unwrap().starts_with(PASSWORD));

    // The deployed values are shown beside the holes.
    project.edit("stackgate.yml", "first", "second");
    hides(project.plan().await);

    // Neither the source nor the stack between is selected.
    project.edit("stackgate.yml", "second", "first");
    project.edit("stackgate.yml", "  last:\n", "  last:\n    tags: {team: orders}\n");
    hides(project.run("plan --base main --format json --out ../plan.json").await);

    project.edit("stackgate.yml", "tags: {team: orders}", "destroy: true");
    hides(project.plan().await);
}
