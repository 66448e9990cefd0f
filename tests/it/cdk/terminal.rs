//! An assembly on disk.

use testkit::cli::Project;
use testkit::tools::test_data;

use super::*;

const CONFIG: &str = "version: 2\ncomponents: {shop: {cdk: cdk.out, stacks: ['*']}}";

fn new_project(config: &str, aws: &Aws) -> Project {
    Project::new([("stackgate.yml", config), (".gitignore", "cdk.out")]).on(aws)
}

fn synth(project: &Project, stacks: impl IntoIterator<Item = Stack>) {
    for (path, text) in Assembly::of(stacks).under("cdk.out") {
        project.write(path, text);
    }
}

#[tokio::test]
async fn every_command_takes_an_assembly_and_says_what_is_missing_from_it() {
    let aws = Aws::start().await;
    let project =
        new_project(&CONFIG.replace("cdk.out,", "cdk.out, parameters: {Label: one},"), &aws);
    for command in ["check", "plan --only shop:Web", "status", "drift"] {
        project.run(command).await.exits(1).says("holds no cloud assembly");
    }
    let mut web = topic("Web", json!({"Ref": "Label"})).annotated("warning", "Old runtime");
    web.template["Parameters"]["Label"] = json!({"Type": "String"});
    synth(&project, [web.clone(), topic("Jobs", "one")]);
    project.run("check").await.ok().says("CDK warns at `Web`: `Old runtime`");
    project.run("plan").await.exits(1).says("cdk bootstrap aws://");

    bootstrap(&aws).await;
    let alerts = logical_id("Alerts");
    let applied = project.run("apply --yes --only shop:Web").await.ok();
    applied.says(&format!("{alerts} (AWS::SNS::Topic) at Alerts is created"));
    assert_eq!(aws.executed(), ["Web"]);
    let before = project.plan().await.ok();
    let entries = &before.member("shop:Jobs")["entries"];
    assert_eq!([&entries[0]["construct_path"], &entries[1]["impact"]], ["Alerts", "echo"]);
    aws.put_parameter(BOOTSTRAP_VERSION, "22").await;
    assert_eq!(project.plan().await.ok().json()["digest"], before.json()["digest"]);
    project.apply().await.ok();

    // Another release of CDK, under rules that ask about every replacement.
    project.edit("stackgate.yml", "cdk.out,", "cdk.out, on_replace: block,");
    synth(&project, [web.clone().analytics("v2:deflate64:two")]);
    project.run("apply --yes").await.ok().says("but not in the assembly");
    assert_eq!(aws.executed(), ["Web", "Jobs", "Web"]);
    project.run("status").await.ok().says("shop:Web").says("but not in the assembly");
    project.run("drift").await.says("but not in the assembly");

    synth(&project, [web.env("333333333333", aws.region())]);
    project.run("plan").await.exits(1).says("aws://333333333333/");
    synth(&project, SHOP.stacks());
    project.write("stackgate.yml", "components: {api: {template: cdk.out/Api.template.json}}");
    project.run("check").await.exits(1).says("uses an asset of CDK");
}

#[tokio::test]
async fn a_reference_across_regions_is_a_hole_that_its_own_writer_fills() {
    let aws = Aws::start().await;
    let (account, name) = (aws.account(), "/cdk/exports/Web/EdgeRefAlerts");
    let config = format!(
        "{CONFIG}\nenvironments: {{prod: {{account: '{account}', regions: [eu-west-1, us-east-1]}}}}"
    );
    let project = new_project(&config, &aws);
    let (europe, america) = (aws.at(account, "eu-west-1"), aws.at(account, "us-east-1"));
    tokio::join!(bootstrap(&europe), bootstrap(&america));
    let (token, arn) = (
        format!("arn:aws:lambda:us-east-1:{account}:function:f"),
        json!({"Ref": logical_id("Alerts")}),
    );
    let writer = json!({"ServiceToken": token, "WriterProps": {"region": "eu-west-1", "exports": {name: arn}}});
    let imports = json!({name: format!("{{{{resolve:ssm:{name}}}}}")});
    let reader =
        json!({"ServiceToken": token, "ReaderProps": {"region": "eu-west-1", "imports": imports}});
    let weak = json!({"Fn::GetStackOutput": {"StackName": "Edge", "OutputName": "Arn", "Region": "us-east-1"}});
    let edge =
        (topic("Edge", "edge").env(account, "us-east-1").output("Arn", json!({"Value": arn})))
            .resource("Writer", "Custom::CrossRegionExportWriter", writer);
    let web = (Stack::new("Web").env(account, "eu-west-1").after("Edge"))
        .resource("Reader", "Custom::CrossRegionExportReader", reader)
        .output("Arn", json!({"Value": {"Fn::GetAtt": [logical_id("Reader"), name]}}));
    let site = topic("Site", weak).env(account, "eu-west-1").after("Edge");
    synth(&project, [edge, web, site]);

    let plan = project.plan().await.ok();
    for member in ["prod-eu-west-1/shop:Web", "prod-eu-west-1/shop:Site"] {
        assert_eq!(plan.member(member)["holes"][0]["from"], "prod-us-east-1/shop:Edge", "{plan}");
    }
    project.apply().await.ok();
    assert_eq!(europe.outputs("Web").await, america.outputs("Edge").await);
}

#[tokio::test]
#[ignore = "needs STACKGATE_TEST_DATA"]
async fn assemblies_that_cdk_wrote_are_read() {
    let (aws, app) = (Aws::start().await, test_data("cdk-app"));
    let copy = |project: &Project, folder: &str| {
        let mut copy = std::process::Command::new("cp");
        assert!(
            copy.arg("-R")
                .arg(app.join(folder))
                .arg(project.path().join("cdk.out"))
                .status()
                .unwrap()
                .success()
        );
    };
    let project = new_project(CONFIG, &aws);
    copy(&project, "cdk.out");
    bootstrap(&aws).await;
    let plan = project.plan().await.ok();
    assert_eq!(plan.member("shop:orders-api")["depends_on"], json!(["shop:Data"]));
    project.apply().await.ok();
    let again = project.plan().await.ok();
    assert_eq!(
        ["shop:Data", "shop:orders-api"].map(|it| again.member(it)["operation"].clone()),
        ["nothing"; 2]
    );

    let environments =
        "environments: {prod: {account: '111111111111', regions: [eu-west-1, us-east-1]}}";
    let project = new_project(&format!("{CONFIG}\n{environments}"), &aws);
    copy(&project, "extras.out");
    let web = project.run("check --format json").await.member("prod-eu-west-1/shop:Prod-Web");
    let kinds = Vec::from_iter(web["edges"].as_array().unwrap().iter().map(|edge| &edge["kind"]));
    assert_eq!(kinds, ["ssm", "depends-on"], "{web:#}");
}
