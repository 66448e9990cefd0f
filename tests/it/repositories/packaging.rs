//! Local code, nested stacks and large templates.

use std::fs::File;
use std::io::Cursor;
use std::time::SystemTime;

use testkit::cli::Project;
use testkit::github::Files;

use super::*;
use crate::world;

const SAM: &str = "\
Transform: AWS::Serverless-2016-10-31
Resources:
  Hello:
    Type: AWS::Serverless::Function
    Properties: {CodeUri: src/, Handler: app.handler, Runtime: python3.13}
";

const ROOT: &str = "\
Parameters:
  Label: {Type: String, Default: one}
Resources:
  Child:
    Type: AWS::CloudFormation::Stack
    Properties: {TemplateURL: parts/child.yaml, Parameters: {Label: !Ref Label}}
";

const CHILD: &str = "\
Parameters:
  Label: {Type: String}
Resources:
  Leaf:
    Type: AWS::CloudFormation::Stack
    Properties: {TemplateURL: ./leaf.yaml, Parameters: {Label: !Ref Label}}
";

const LEAF: &str = "\
Parameters:
  Label: {Type: String}
Resources:
  Setting:
    Type: AWS::SSM::Parameter
    Properties: {Name: /first, Type: String, Value: !Ref Label}
";

const CODE: [(&str, &str); 2] = [("api/template.yaml", SAM), ("api/src/app.py", "version = 1")];
const NESTED: [(&str, &str); 3] =
    [("root.yaml", ROOT), ("parts/child.yaml", CHILD), ("parts/leaf.yaml", LEAF)];
const API: &str = "  api: {template: api/template.yaml}\n";
const TREE: &str = "  tree: {template: root.yaml}\n";

/// The keys that were uploaded, oldest first.
fn uploads(aws: &Aws, extension: &str) -> Vec<String> {
    let calls = aws.calls_to("PutObject");
    let keys = calls.iter().filter_map(|call| call.parameters["Key"].as_str());
    keys.filter(|key| key.ends_with(extension)).map(str::to_owned).collect()
}

fn project(aws: &Aws, config: &str, files: &[(&str, &str)]) -> Project {
    Project::new([&[("stackgate.yml", config)], files].concat()).on(aws)
}

#[tokio::test]
async fn a_sam_application_goes_from_pull_request_to_applied() {
    let (aws, bucket) = aws_with_bucket().await;
    let w = world([("stackgate.yml", with_bucket(&bucket, ""))]).aws(&aws).start().await;
    let files = Files::from(CODE)
        .with("stackgate.yml", with_bucket(&bucket, API))
        .with("lib/shared.py", "shared = 1")
        .executable("api/src/run", "#!/bin/sh")
        .symlink("api/src/lib", "../../lib");
    let pr = w.open(files).await;
    assert_eq!(pr.row("api"), "planned | 2 | 0 | 0 | 0", "the function and its role");
    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(pr.status("stackgate/apply").state, "success", "{reply}");
    pr.merge("maintainer").await;

    let bytes = aws.object(&bucket, &uploads(&aws, ".zip")[0]).await.unwrap();
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    assert_eq!(Vec::from_iter(zip.file_names()), ["app.py", "lib/shared.py", "run"]);
    assert_eq!(zip.by_name("run").unwrap().unix_mode(), Some(0o100_755));

    let pr = w.open([("api/src/app.py", "version = 2")]).await;
    assert_eq!(pr.row("api"), "planned | 0 | 1 | 0 | 0", "only the code changed");
    let digest = pr.digest();
    pr.force_push("author", [("lib/shared.py", "shared = 2")]).await;
    assert_eq!(pr.row("api"), "planned | 0 | 1 | 0 | 0", "only a symlink's target changed");
    assert_ne!(pr.digest(), digest);
    w.finish().await;
}

#[tokio::test]
async fn nested_stacks_are_shown_counted_and_gated() {
    let (aws, bucket) = aws_with_bucket().await;
    let w = world([("stackgate.yml", with_bucket(&bucket, ""))]).aws(&aws).start().await;
    let pr = w.open(Files::from(NESTED).with("stackgate.yml", with_bucket(&bucket, TREE))).await;
    assert_eq!(pr.row("tree"), "planned | 3 | 0 | 0 | 0");
    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(aws.parameter("/first").await.as_deref(), Some("one"), "{reply}");
    pr.merge("maintainer").await;

    let pr = w.open([("parts/leaf.yaml", LEAF.replace("/first", "/other"))]).await;
    let digest = pr.digest();
    pr.push([("parts/leaf.yaml", LEAF.replace("/first", "/second"))]).await;
    assert_ne!(pr.digest(), digest);
    assert_eq!(pr.row("tree"), "planned | 0 | 2 | 1 | 0");
    assert_has(&pr.plan_comment(), "Child/Leaf/Setting");

    pr.approve("reviewer").await;
    assert_has(&pr.says("author", "/apply").await, "--destructive");
    assert_eq!(aws.executed(), ["tree"]);
    pr.approve_destructive("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(aws.parameter("/second").await.as_deref(), Some("one"), "{reply}");
    w.finish().await;
}

#[tokio::test]
async fn local_children_are_forecast_where_an_input_is_a_hole() {
    let (aws, bucket) = aws_with_bucket().await;
    let components = "  up: {template: up.yaml, parameters: {Label: first}}\n  \
                      tree: {template: root.yaml, parameters: {Label: {output: up.Label}}}\n";
    let up = LABELLED
        .replace("DisplayName", "TopicName")
        .replace("Value: !Ref Label", "Value: !Ref Topic");
    let files = [&NESTED[..], &[("up.yaml", &up)]].concat();
    let project = project(&aws, &with_bucket(&bucket, components), &files);

    let plan = project.plan().await.ok();
    assert_eq!(plan.member("tree")["source"], "forecast");
    assert_eq!(
        plan.entries("tree"),
        ["create Child", "create Child/Leaf", "create Child/Leaf/Setting"]
    );
    project.apply().await.ok();

    project.edit("stackgate.yml", "first", "second");
    let plan = project.plan().await.ok();
    assert_eq!(plan.member("tree")["source"], "forecast");
    let entries: Vec<_> = plan.entries("tree").iter().map(|it| it.replace('?', "")).collect();
    assert_eq!(entries, ["update Child", "update Child/Leaf", "update Child/Leaf/Setting"]);
    project.apply_destructive().await.ok();
    assert!(aws.parameter("/first").await.unwrap().ends_with(":second"));
}

#[tokio::test]
async fn file_times_ignored_files_and_a_fresh_checkout_leave_the_digest_alone() {
    let (aws, bucket) = aws_with_bucket().await;
    let files = [&CODE[..], &NESTED, &[(".gitignore", "__pycache__/\n")]].concat();
    let project = project(&aws, &with_bucket(&bucket, &format!("{API}{TREE}")), &files);
    let digest = async |line| project.run(line).await.ok().json()["digest"].clone();
    let first = digest("plan --format json").await;

    for (path, _) in &files {
        File::open(project.path().join(path))
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH)
            .unwrap();
    }
    project.write("api/src/__pycache__/app.pyc", "compiled");
    project.git(&["clone", "--quiet", ".", "../fresh"]);
    assert_eq!(digest("plan --format json").await, first);
    assert_eq!(digest("plan ../fresh --format json").await, first);
    assert!(members(&project.run("plan --base main --format json").await.ok()).is_empty());

    project.write("api/src/new.py", "untracked");
    assert_ne!(digest("plan --format json").await, first);
    assert_eq!(members(&project.run("plan --base main --format json").await.ok()).len(), 1);
}

#[tokio::test]
async fn an_upload_that_was_tampered_with_is_not_deployed() {
    let (aws, bucket) = aws_with_bucket().await;
    let project = project(&aws, &with_bucket(&bucket, API), &CODE);
    project.plan().await.ok();
    let key = uploads(&aws, ".zip").remove(0);
    let approved = aws.object(&bucket, &key).await.unwrap();
    let mut tampered = approved.clone();
    tampered[40] ^= 1;
    aws.put_object(&bucket, &key, tampered).await;

    project.apply().await.ok();
    assert_eq!(aws.object(&bucket, &key).await, Some(approved));
    let executed = aws.calls_to("ExecuteChangeSet")[0].at;
    assert!(aws.calls_to("PutObject").iter().all(|call| call.at < executed));
}

#[tokio::test]
async fn large_templates_includes_and_aliases_deploy() {
    let (aws, bucket) = aws_with_bucket().await;
    let large = format!("{LABELLED}#{}\n", "x".repeat(51_200));
    let included = "Resources:\n  Setting:\n    Type: AWS::SSM::Parameter\n    Properties:\n      \
                    Fn::Transform: {Name: AWS::Include, Parameters: {Location: part.yaml}}\n";
    let aliased = "Resources:\n  A: &topic {Type: AWS::SNS::Topic}\n  B: {<<: *topic}\n";
    let components = "  large: {template: large.yaml, parameters: {Label: x}}\n  \
                      included: {template: included.yaml}\n  aliased: {template: aliased.yaml}\n";
    let files = [
        ("large.yaml", large.as_str()),
        ("included.yaml", included),
        ("part.yaml", "{Name: /included, Type: String, Value: !Ref 'AWS::StackName'}"),
        ("aliased.yaml", aliased),
    ];
    let project = project(&aws, &format!("components:\n{components}"), &files);
    let plan = project.plan().await.exits(1);
    for member in ["large", "included"] {
        assert_has(&plan.member(member)["problems"].to_string(), "artifact_bucket");
    }
    assert_eq!(plan.entries("aliased"), ["create A", "create B"]);

    project.write("stackgate.yml", with_bucket(&bucket, components));
    project.plan().await.ok();
    project.apply().await.ok();
    assert_eq!(aws.outputs("large").await["Label"], "x");
    assert_eq!(aws.parameter("/included").await.unwrap(), "included");
    assert_eq!(
        aws.object(&bucket, &uploads(&aws, ".template")[0]).await.unwrap(),
        large.as_bytes()
    );
}

#[tokio::test]
async fn code_that_needs_a_build_is_refused_and_an_artifact_from_ci_is_deployed() {
    let (aws, bucket) = aws_with_bucket().await;
    let files = [&CODE[..], &[("api/src/requirements.txt", "requests")]].concat();
    let project = project(&aws, &with_bucket(&bucket, API), &files);
    project.plan().await.exits(1).says("needs a build").says("pass the S3 key");
    assert!(aws.calls_to("CreateChangeSet").is_empty());

    let located = format!("CodeUri: {{Bucket: {bucket}, Key: !Ref CodeKey}}");
    project.edit("api/template.yaml", "CodeUri: src/", &located);
    project.edit(
        "api/template.yaml",
        "Resources:",
        "Parameters: {CodeKey: {Type: String}}\nResources:",
    );
    project.edit("stackgate.yml", ".yaml}", ".yaml, parameter_files: [api/build.properties]}");
    let empty_zip = zip::ZipWriter::new(Cursor::new(Vec::new())).finish().unwrap().into_inner();
    for (build, expected) in [(1, "create Hello"), (2, "update Hello")] {
        aws.put_object(&bucket, &format!("api/{build}.zip"), empty_zip.clone()).await;
        project.write("api/build.properties", format!("CodeKey=api/{build}.zip\n"));
        let plan = project.run("plan --base main --format json --out ../plan.json").await.ok();
        assert_eq!(plan.entries("api")[0], expected);
        project.apply().await.ok();
        project.commit();
    }
}

#[tokio::test]
async fn a_pull_request_reads_nothing_outside_its_repository() {
    let (aws, bucket) = aws_with_bucket().await;
    let config = with_bucket(&bucket, API);
    let w = world(Files::from(CODE).with("stackgate.yml", &config)).aws(&aws).start().await;
    let outside = w.folder().join("outside.yaml");
    std::fs::write(&outside, LABELLED).unwrap();
    let outside = outside.to_str().unwrap();

    let pr = w.open([("README.md", "Hello")]).await;
    let with = |path, text: String| Files::new().with(path, text);
    for (files, cause) in [
        (Files::new().symlink("api/src/file", outside), "outside the repository"),
        (Files::new().symlink("api/src/folder", "../../.."), "outside the repository"),
        (Files::new().symlink("api/template.yaml", outside), "outside the repository"),
        (with("api/template.yaml", SAM.replace("src/", "../..")), "outside the repository"),
        (with("stackgate.yml", config.replace("api/template.yaml", outside)), "absolute"),
    ] {
        pr.force_push("author", files).await;
        assert_eq!(pr.status("stackgate/plan").state, "failure");
        assert_has(&pr.plan_comment(), cause);
    }
    assert!(uploads(&aws, "").is_empty());
    w.finish().await;
}

#[tokio::test]
async fn a_template_outside_the_repository_needs_the_environments_consent() {
    let (aws, bucket) = aws_with_bucket().await;
    aws.put_object(&bucket, "leaf.yaml", LEAF).await;
    let root =
        ROOT.replace("parts/child.yaml", &format!("'{}/{bucket}/leaf.yaml'", aws.endpoint()));
    let project = project(&aws, &with_bucket(&bucket, TREE), &[("root.yaml", &root)]);
    project.plan().await.exits(1).says("remote-templates");
    assert!(aws.calls_to("CreateChangeSet").is_empty());

    project.edit("stackgate.yml", "{artifact", "{macros: [remote-templates], artifact");
    assert_eq!(project.plan().await.ok().entries("tree"), ["create Child", "create Child/Setting"]);
}

#[tokio::test]
async fn a_failure_inside_a_nested_stack_is_reported_with_its_cause() {
    let (aws, bucket) = aws_with_bucket().await;
    let project = project(&aws, &with_bucket(&bucket, TREE), &NESTED);
    project.plan().await.ok();
    project.apply().await.ok();

    aws.put_parameter("/taken", "by hand").await;
    project.edit("parts/leaf.yaml", "/first", "/taken");
    project.plan().await.ok();
    let failure = &project.apply_destructive().await.exits(1).member("tree")["outcome"]["failure"];
    assert!(failure["address"].as_str().unwrap().starts_with("Child"), "{failure}");
    assert_has(failure["reason"].as_str().unwrap(), "already exists");
}
