//! The real CDK CLI as the judge. `scripts/check-cdk` runs these.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Read};
use std::os::unix::fs::PermissionsExt;

use testkit::aws::{Aws, Loose};
use testkit::cli::{Project, Run};

/// What the example lacks: a stage, a nested stack with an asset of its own, and a single file.
const MORE: &str = r#"
const stage = new cdk.Stage(app, "Photos");
const album = new cdk.Stack(stage, "Album");
const pages = new cdk.NestedStack(album, "Pages");
const topic = new cdk.aws_sns.Topic(album, "Added");
new lambda.Function(pages, "Render", {
  runtime: lambda.Runtime.PYTHON_3_13,
  handler: "render.handle",
  code: lambda.Code.fromAsset("render"),
  environment: { TOPIC: topic.topicArn },
  // The emulator forgets a role's ARN when it updates the nested stack that holds it.
  role: cdk.aws_iam.Role.fromRoleName(pages, "Role", "render"),
});
const cover = new cdk.aws_s3_assets.Asset(album, "Cover", { path: "render/render.py" });
new cdk.CfnOutput(album, "CoverKey", { value: cover.s3ObjectKey });
"#;
const STACKS: [&str; 3] = ["Photos-Album", "Photos-Storage", "Photos-Worker"];

async fn app(aws: &Aws) -> Project {
    let project = Project::of_cdk_example().with_cdk().on(aws);
    project.write("app.js", project.read("app.js") + MORE);
    project.write("render/render.py", "def handle(event, context): pass\n");
    project.write("resize/.settings", "hidden");
    project.write("resize/bin/convert", "#!/bin/sh\n");
    let executable = fs::Permissions::from_mode(0o755);
    fs::set_permissions(project.path().join("resize/bin/convert"), executable).unwrap();
    project.synth().await.unwrap();
    project.bootstrap().await;
    project
}

async fn assert_no_difference(project: &Project) {
    project.cdk("diff ** --fail --method=template --app cdk.out").await.ok();
    project.cdk("diff ** --fail --method=change-set --app cdk.out").await.ok();
}

/// Each file in the zip that the worker's deployed template names, with its mode and its text.
async fn deployed_code(aws: &Aws) -> BTreeMap<String, (u32, String)> {
    let request = serde_json::json!({"StackName": "Photos-Worker"});
    let reply = aws.call("GetTemplate", request).await.unwrap();
    let template: serde_json::Value = serde_json::from_str(reply.text("TemplateBody")).unwrap();
    let mut resources = template.entries("Resources");
    let key = resources.find_map(|(_, it)| it["Properties"]["Code"]["S3Key"].as_str()).unwrap();
    let bucket = format!("cdk-hnb659fds-assets-{}-{}", aws.account(), aws.region());
    let bytes = aws.object(&bucket, key).await.expect("the code is in the bucket");
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let indices = 0..zip.len();
    let file = |index| {
        let (mut entry, mut text) = (zip.by_index(index).unwrap(), String::new());
        entry.read_to_string(&mut text).unwrap();
        (entry.name().to_owned(), (entry.unix_mode().unwrap() & 0o777, text))
    };
    indices.map(file).collect()
}

async fn edited(project: &Project, path: &str, from: &str, to: &str) -> Run {
    project.edit(path, from, to);
    project.synth().await.unwrap();
    project.plan().await
}

#[tokio::test]
#[ignore = "needs the CDK: run scripts/check-cdk"]
async fn the_cdk_finds_nothing_to_do_after_stackgate() {
    let aws = Aws::start().await;
    let project = app(&aws).await;
    project.plan().await.ok();
    project.apply().await.ok();
    assert_no_difference(&project).await;
    let expected = || {
        let files = [(".settings", 0o644), ("bin/convert", 0o755), ("resize.py", 0o644)];
        let read = |name| project.read(&format!("resize/{name}"));
        BTreeMap::from(files.map(|(name, mode)| (name.to_owned(), (mode, read(name)))))
    };
    assert_eq!(deployed_code(&aws).await, expected());

    // New code needs no flag, in a nested stack either.
    project.edit("render/render.py", "pass", "return 1");
    edited(&project, "resize/resize.py", "= 200", "= 400").await.ok();
    project.apply().await.ok();
    assert_no_difference(&project).await;
    assert_eq!(deployed_code(&aws).await, expected());

    let before = aws.executed();
    project.cdk_deploy().await.ok();
    assert_eq!(aws.executed(), before, "`cdk deploy` had something to do");
}

#[tokio::test]
#[ignore = "needs the CDK: run scripts/check-cdk"]
async fn stackgate_finds_nothing_to_do_after_the_cdk() {
    let aws = Aws::start().await;
    let project = app(&aws).await;
    project.cdk_deploy().await.ok();
    fs::remove_file(project.path().join("stackgate.yml")).unwrap();
    project.run("init").await.ok();
    fs::remove_dir_all(project.path().join("cdk.out")).unwrap();
    Run::of(project.command("sh").arg("stackgate-build.sh")).await.ok();

    let plan = project.plan().await.ok().json();
    let members = plan.list("members").iter();
    let found = members.map(|it| (it.text("member").split(':').nth(1), it.text("operation")));
    assert_eq!(
        BTreeMap::from_iter(found),
        STACKS.map(|it| (Some(it), "nothing")).into(),
        "{plan:#}"
    );

    let renamed = edited(&project, "app.js", "photos-waiting", "photos-next").await;
    renamed.exits(1).says("Photos-Worker").says("ExportsOutput");
}

#[tokio::test]
#[ignore = "needs the CDK: run scripts/check-cdk"]
async fn with_weak_references_a_renamed_queue_reaches_its_consumer() {
    let aws = Aws::start().await;
    let project = Project::of_cdk_example().with_cdk().on(&aws);
    let weak = r#"{"context": {"@aws-cdk/core:defaultCrossStackReferences": "weak"}, "#;
    project.edit("cdk.json", "{", weak);
    project.synth().await.unwrap();
    project.bootstrap().await;
    project.cdk_deploy().await.ok();

    let plan = edited(&project, "app.js", "photos-waiting", "photos-next").await.ok();
    let entries = plan.entries("photos:Photos-Worker");
    assert!(entries.iter().any(|it| it.starts_with("update? Resize")), "{plan}");
    project.apply_destructive().await.ok();
    assert_no_difference(&project).await;
}

#[tokio::test]
#[ignore = "needs the CDK: run scripts/check-cdk"]
async fn the_images_script_gives_docker_what_the_app_asked_for() {
    let project = Project::of_cdk_example().with_cdk();
    let image = r#"
new cdk.aws_ecr_assets.DockerImageAsset(new cdk.Stack(new cdk.Stage(app, "Photos"), "Scan"), "Image", {
  directory: "scan", file: "Other", target: "run", buildArgs: { NOTE: "it's $(two) words" },
  platform: cdk.aws_ecr_assets.Platform.LINUX_ARM64,
});"#;
    project.write("app.js", project.read("app.js") + image);
    project.write("scan/Other", "FROM scratch AS run\n");
    project.synth().await.unwrap();
    let docker = "docker() { [ \"$2\" != build ] || { test -f Other && printf '%s|' \"$@\"; }; }";
    let script = include_str!("../../templates/stackgate-images.sh");
    let arguments = ["-c", &format!("{docker}\n{script}"), "sh", "cdk.out"];
    let run = Run::of(project.command("sh").args(arguments)).await.ok();
    run.says("--file|Other|--target|run|--platform|linux/arm64|")
        .says("|--build-arg|NOTE=it's $(two) words|")
        .says("/cdk.out/images/");
}
