//! Where parameters come from: lists, other teams' stacks, files, and the environment.

use serde_json::json;
use testkit::aws::Aws;
use testkit::cli::{Project, Run};
use testkit::faults::{Fault, When};

const SECRET: &str = "correct-horse";

/// Hands its parameter on as an output and an export, beside an ARN that only an apply tells.
const RELAY: &str = "
Parameters:
  In: {Type: String, Default: none}
Resources:
  Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref In}}
Outputs:
  Out: {Value: !Ref In, Export: {Name: !Sub '${AWS::StackName}-Out'}}
  Arn: {Value: !Ref Topic, Export: {Name: !Sub '${AWS::StackName}-Arn'}}
";

fn vault() -> String {
    RELAY.replace("Default: none", "NoEcho: true")
}

fn config(components: &[(&str, &str)]) -> String {
    let line = |(name, value): &(&str, &str)| {
        format!("  {name}: {{template: relay.yaml, parameters: {{In: {value}}}}}\n")
    };
    format!("version: 2\ncomponents:\n{}", String::from_iter(components.iter().map(line)))
}

fn project(aws: &Aws, config: &str) -> Project {
    Project::new([("stackgate.yml", config), ("relay.yaml", RELAY), ("vault.yaml", &vault())])
        .on(aws)
}

#[track_caller]
fn assert_masked(run: Run) -> Run {
    assert!(!run.stdout.contains(SECRET) && !run.stderr.contains(SECRET), "{run}");
    run
}

#[tokio::test]
async fn a_list_takes_each_item_from_its_own_source() {
    let aws = Aws::start().await;
    aws.deploy("zone", RELAY, &[("In", "theirs")]).await;
    let list = "[{output: a.Arn}, x, {stack_output: b.Arn}, {export: c-Arn}, {stack_output: zone.Out}, {export: zone-Out}]";
    let project = project(&aws, &config(&[("app", list), ("a", "a"), ("b", "b"), ("c", "c")]));

    let app = project.plan().await.ok().member("app");
    assert_eq!(app["depends_on"], json!(["a", "b", "c"]));
    let shown = "?,x,?,?,theirs,theirs".replace('?', "(known after apply)");
    assert_eq!(app["parameters"]["In"], shown, "an approval covers the items that are known");
    assert_eq!(app["holes"], json!(["a", "b", "c"].map(|it| json!({"input": "In", "from": it}))));
    project.apply().await.ok();
    let arn = async |stack| aws.outputs(stack).await["Arn"].clone();
    let (a, b, c) = (arn("a").await, arn("b").await, arn("c").await);
    assert_eq!(aws.outputs("app").await["Out"], format!("{a},x,{b},{c},theirs,theirs"));
    project.run("plan").await.ok().says("no changes");

    // An export that a member takes cannot go unnoticed, although nothing imports it.
    project.write("other.yaml", RELAY.replace("-Arn'", "-Renamed'"));
    project.edit("stackgate.yml", "c: {template: relay.yaml", "c: {template: other.yaml");
    project
        .run("plan --base main")
        .await
        .exits(1)
        .says("Export `c-Arn` would be removed, but `app` reads it");
}

#[tokio::test]
async fn a_list_follows_an_item_that_moves() {
    let aws = Aws::start().await;
    let project = project(&aws, &config(&[("app", "[x, {output: a.Out}]"), ("a", "one")]));
    project.plan().await.ok();
    project.apply().await.ok();

    project.edit("stackgate.yml", "In: one", "In: two");
    let plan = async || project.run("plan --base main --format json").await.ok().member("app");
    assert_eq!(plan().await["parameters"]["In"], "x,two");
    aws.deploy("a", RELAY, &[("In", "two")]).await;
    assert_eq!(plan().await["parameters"]["In"], "x,two", "its source is applied, and it is not");
}

#[tokio::test]
async fn what_a_stack_with_no_echo_offers_stays_masked_however_far_it_travels() {
    let aws = Aws::start().await;
    aws.deploy("vault", &vault(), &[("In", SECRET)]).await;
    let sources = [("first", "{stack_output: vault.Out}"), ("listed", "[x, {export: vault-Out}]")];
    let project = project(&aws, &config(&sources));
    assert_masked(project.plan().await.ok());
    assert!(!project.read("../plan.json").contains(SECRET));
    assert_masked(project.apply().await.ok());
    assert_eq!(aws.outputs("listed").await["Out"], format!("x,{SECRET}"));

    // Naming the stack, with files that tell of no secret, unmasks nothing.
    let claimed = "  vault: {destroy: true}\n";
    project.write("stackgate.yml", config(&[("other", "{export: vault-Out}")]) + claimed);
    assert_masked(project.run("plan --format json").await);

    // The members that it comes through are not planned.
    let later = [("second", "{output: first.Out}"), ("third", "[y, {export: listed-Out}]")];
    project.write("stackgate.yml", config(&[sources, later].concat()));
    let plan = assert_masked(project.run("plan --base main --format json").await.ok());
    assert_eq!(plan.member("third")["parameters"]["In"], "****");

    project.write("stackgate.yml", config(&[("first", "plain"), ("listed", "plain")]));
    assert_masked(project.run("plan --base main --out ../plan.json").await.ok()).says("plain");
    assert_masked(project.apply().await.ok());
}

#[tokio::test]
async fn a_value_that_cannot_be_read_fails_the_member_and_says_why() {
    let aws = Aws::start().await;
    aws.deploy("zone", RELAY, &[]).await;
    aws.faults().add(When::named("DescribeStacks").containing("hidden"), Fault::Deny);
    let project = project(
        &aws,
        &config(&[
            ("a", "{stack_output: zone.Id}"),
            ("b", "{stack_output: absent.Id}"),
            ("c", "{export: absent}"),
            ("d", "{stack_output: hidden.Id}"),
            ("e", "{file: token}"),
        ]),
    );
    project.write("token", SECRET);
    let plan = assert_masked(project.run("plan").await.exits(1))
        .says("`stackgate.yml:3`: Stack `zone` has no output `Id`. It has `Arn`, `Out`.")
        .says("There is no stack `absent`")
        .says("No export named `absent`")
        .says("`token` is not. Run `git add`");
    assert!(
        !plan.stdout.contains("no stack `hidden`") && plan.stdout.contains("not authorized"),
        "{plan}"
    );
}

#[tokio::test]
async fn an_input_selects_only_the_members_that_take_it() {
    let config = "version: 2
environments:
  prod: {region: eu-west-1, parameters: {In: {output: net.Arn}, Stage: old, Stgae: x, Script: {file: boot.sh}}}
components:
  net: {template: relay.yaml}
  app: {template: relay.yaml, tag_files: tags.json}
  staged: {template: staged.yaml}
";
    let staged = "Parameters: {Stage: {Type: String}, Script: {Type: String}}\nResources: {T: {Type: AWS::SNS::Topic}}";
    let aws = Aws::start().await;
    let project = project(&aws, config);
    for (path, text) in
        [("staged.yaml", staged), ("boot.sh", "old\n"), ("tags.json", "{\"a\": \"old\"}")]
    {
        project.write(path, text);
    }
    project.commit();
    project.plan().await.ok().says("No template that is given `Stgae` declares it");
    project.apply().await.ok();
    for (path, expected) in
        [("stackgate.yml", "staged"), ("boot.sh", "staged"), ("tags.json", "app")]
    {
        project.edit(path, "old", "new");
        let plan = project.run("plan --base main --format json").await.ok().json();
        let selected =
            Vec::from_iter(plan["members"].as_array().unwrap().iter().map(|it| &it["member"]));
        assert_eq!(selected, [expected], "{path}");
        project.edit(path, "new", "old");
    }
}

#[tokio::test]
async fn a_built_file_is_a_value_although_git_ignores_it() {
    let builds = "builds: {b: {workflow: b.yml, artifact: b, path: dist, sources: src}}";
    let config = config(&[("app", "{file: dist/tag}")]) + builds;
    let project =
        Project::new([("stackgate.yml", &*config), ("relay.yaml", RELAY), (".gitignore", "dist")]);
    project.write("dist/tag", "v7");
    assert_eq!(
        project.run("check --format json").await.ok().member("app")["parameters"]["In"],
        "v7"
    );
}

#[tokio::test]
async fn the_placeholder_for_a_no_echo_value_is_never_sent() {
    let aws = Aws::start().await;
    let config = "components: {app: {template: vault.yaml, parameter_files: saved.json}}";
    let project = project(&aws, config);
    project.write(
        "vault.yaml",
        vault().replace("NoEcho: true", "NoEcho: true, MinLength: 8, Default: fallback"),
    );
    project.write("saved.json", r#"[{"ParameterKey": "In", "ParameterValue": "****"}]"#);
    project.run("check").await.ok();
    project.run("plan").await.exits(1).says("`saved.json:1`: `In` is `****`");

    aws.deploy("app", &vault(), &[("In", SECRET)]).await;
    project.edit("vault.yaml", "Resources:", "Resources:\n  More: {Type: AWS::SNS::Topic}");
    project.plan().await.ok().says("so it keeps the deployed one");
    project.apply().await.ok();
    assert_eq!(aws.outputs("app").await["Out"], SECRET);
}
