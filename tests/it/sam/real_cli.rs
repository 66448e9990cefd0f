//! stackgate against the real SAM CLI. `scripts/check-sam` runs these.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use serde_json::{Value, json};
use testkit::aws::parse_template as parse;
use testkit::tools;

use super::*;

/// A project in which the SAM CLI and npm ask nothing of anyone but the emulator.
fn offline(project: Project, aws: &Aws) -> Project {
    let checked =
        json!({"lastVersionCheck": jiff::Timestamp::now().as_second(), "telemetryEnabled": false});
    project.write("../.aws-sam/metadata.json", checked.to_string());
    let folder = project.path().join("../.aws-sam");
    let path =
        format!("{}:{}", tools::folder().join("bin").display(), std::env::var("PATH").unwrap());
    let settings = [
        ("PATH", &*path),
        ("SAM_CLI_TELEMETRY", "0"),
        ("__SAM_CLI_APP_DIR", folder.to_str().unwrap()),
        ("AWS_DEFAULT_REGION", aws.region()),
        ("npm_config_offline", "true"),
        ("npm_config_audit", "false"),
        ("npm_config_update_notifier", "false"),
    ];
    settings
        .into_iter()
        .fold(project.on(aws), |project, (name, value)| project.with_env(name, value))
}

async fn sam(project: &Project, line: &str) {
    let mut sam = project.command(tools::program("sam").unwrap());
    Run::of(sam.args(line.split_whitespace())).await.ok();
}

fn example(paths: &[&'static str]) -> Vec<(&'static str, Vec<u8>)> {
    let folder = tools::checkout().join("examples/sam");
    paths.iter().map(|path| (*path, std::fs::read(folder.join(path)).unwrap())).collect()
}

const APPLICATION: [&str; 4] =
    [".gitignore", "api/template.yaml", "api/src/order.mjs", "api/src/package.json"];

#[tokio::test]
#[ignore = "run by scripts/check-sam"]
async fn the_example_is_built_planned_and_applied() {
    let aws = Aws::start().await;
    let files = example(&[&APPLICATION[..], &["stackgate.yml", "events.yaml"]].concat());
    let project = offline(Project::new(files), &aws);
    project.edit("stackgate.yml", "acme-prod-artifacts", &aws.make_bucket().await);
    sam(&project, "build --template-file api/template.yaml").await;
    assert_eq!(project.plan().await.ok().member("api")["source"], "forecast");
    project.apply().await.ok();
    assert_eq!(aws.executed(), ["events", "api"]);

    sam(&project, "build --template-file api/template.yaml").await;
    assert_eq!(project.plan().await.ok().entries("api"), [""; 0], "a second build changes nothing");

    project.edit("api/src/order.mjs", "202", "200");
    sam(&project, "build --template-file api/template.yaml").await;
    let plan = project.plan().await.ok();
    assert!(lists(&plan, "api", "create OrderVersion"), "{plan}");
    project.apply().await.ok();
}

#[tokio::test]
#[ignore = "run by scripts/check-sam"]
async fn the_build_that_init_drafts_can_be_applied() {
    let aws = Aws::start().await;
    let project = offline(Project::new(example(&APPLICATION)), &aws);
    let config = format!(
        "version = 0.1\n[default.deploy.parameters]\nstack_name = \"orders\"\n\
         s3_bucket = \"{}\"\nparameter_overrides = \"TopicArn=arn:aws:sns:::orders\"\n",
        aws.make_bucket().await
    );
    project.write("api/samconfig.toml", config);
    project.edit(
        "api/src/package.json",
        "\"private\": true",
        r#""dependencies": {"own": "file:own"}"#,
    );
    project.write("api/src/own/package.json", r#"{"name": "own", "version": "1.0.0"}"#);
    project.commit();

    project.run("init").await.ok();
    Run::of(project.command("sh").arg("stackgate-build.sh")).await.ok();
    project.plan().await.ok();
    project.apply().await.ok();
    assert_eq!(aws.executed(), ["orders"]);
}

/// A template with a local path in each property that the SAM CLI's own table lists.
async fn every_property(project: &Project) -> Value {
    let print = "import json, samcli.lib.utils.resources as it; print(json.dumps(it.RESOURCES_WITH_LOCAL_PATHS))";
    let mut python = project.command(tools::folder().join("sam/bin/python"));
    let table = Run::of(python.args(["-c", print])).await.ok().json();
    let mut resources = json!({});
    for (kind, paths) in table.as_object().unwrap() {
        let mut properties = json!({});
        for path in paths.as_array().unwrap().iter().map(|it| it.as_str().unwrap()) {
            let local = match path {
                "CodeUri" if kind.ends_with("GraphQLApi") => {
                    properties["Functions"] = json!({"Get": {"CodeUri": "file.txt"}});
                    properties["Resolvers"] = json!({"Query": {"get": {"CodeUri": "file.txt"}}});
                    continue;
                }
                "TemplateURL" | "Location" => "child.yaml",
                _ if ["Code", "Content", "Package", "Bundle"]
                    .iter()
                    .any(|it| path.trim_end_matches("Uri").ends_with(it)) =>
                {
                    "code"
                }
                _ => "file.txt",
            };
            *path.split('.').fold(&mut properties, |map, key| &mut map[key]) = local.into();
        }
        resources[kind.replace("::", "")] = json!({"Type": kind, "Properties": properties});
    }
    resources["AWSServerlessApi"]["Properties"]["StageName"] = "live".into();
    resources["AWSServerlessGraphQLApi"]["Properties"]["Auth"] = json!({"Type": "AWS_IAM"});
    resources["AWSCloudFormationStackSet"]["Properties"]["TemplateURL"] = "part.json".into();
    let include = json!({"Name": "AWS::Include", "Parameters": {"Location": "part.json"}});
    resources["Topic"] =
        json!({"Type": "AWS::SNS::Topic", "Properties": {"Fn::Transform": include}});
    json!({
        "Transform": "AWS::Serverless-2016-10-31",
        "Metadata": {"AWS::ServerlessRepo::Application": {"ReadmeUrl": "file.txt", "LicenseUrl": "file.txt"}},
        "Resources": resources,
    })
}

/// Replaces each location in the bucket with its form and what is there.
async fn resolve(aws: &Aws, bucket: &str, node: &mut Value) {
    let text = node.as_str().unwrap_or_default();
    let located = match (text.split_once(&format!("/{bucket}/")), node.as_object()) {
        (Some((start, key)), _) => Some((json!(start == "s3:/"), key.split('?').next().unwrap())),
        (_, Some(map)) if map.values().any(|it| it == bucket) => {
            let (name, key) = map.iter().find(|(name, _)| name.ends_with("Key")).unwrap();
            Some((json!(name), key.as_str().unwrap()))
        }
        _ => None,
    };
    if let Some((form, key)) = located {
        let bytes =
            aws.object(bucket, key).await.unwrap_or_else(|| panic!("{key} is not uploaded"));
        *node = json!({"Form": form, "Holds": contents(bytes)});
    }
    let children: Vec<&mut Value> = match node {
        Value::Object(map) => {
            // `sam package` writes these for its own use.
            map.retain(|_, it| {
                it.as_object().is_none_or(|it| it.len() != 1 || !it.contains_key("SamResourceId"))
            });
            map.values_mut().collect()
        }
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    for child in children {
        Box::pin(resolve(aws, bucket, child)).await;
    }
}

/// A zip's files, with whether each may be executed; a document's tree; or else text.
fn contents(bytes: Vec<u8>) -> Value {
    let Ok(mut zip) = zip::ZipArchive::new(Cursor::new(&bytes)) else {
        let text = String::from_utf8(bytes).unwrap();
        return parse(&text).unwrap_or(text.into());
    };
    let mut files = BTreeMap::new();
    for index in 0..zip.len() {
        let (mut file, mut text) = (zip.by_index(index).unwrap(), String::new());
        file.read_to_string(&mut text).unwrap();
        files.insert(file.name().to_owned(), (text, file.unix_mode().unwrap() & 0o100 != 0));
    }
    json!(files)
}

/// Packages the template of the project's one component with both tools, and compares the results.
async fn assert_packaged_alike(
    project: &Project,
    aws: &Aws,
    bucket: &str,
    template: &str,
) -> Value {
    let config = format!(
        "environments: {{main: {{artifact_bucket: {bucket}}}}}\ncomponents: {{app: {{template: {template}}}}}"
    );
    project.write("stackgate.yml", config);
    let options = format!("--s3-bucket {bucket} --use-json --output-template-file ../sam.json");
    sam(project, &format!("package --template-file {template} {options}")).await;
    let mut theirs = parse(&project.read("../sam.json")).unwrap();
    // The emulator need not take the template: what counts is what it is sent.
    let plan = project.plan().await;
    let sent = aws.calls_to("CreateChangeSet").pop().unwrap_or_else(|| panic!("{plan}"));
    let mut ours = parse(sent.parameters["TemplateBody"].as_str().unwrap()).unwrap();
    resolve(aws, bucket, &mut theirs).await;
    resolve(aws, bucket, &mut ours).await;
    for (id, resource) in theirs["Resources"].as_object().unwrap() {
        assert_eq!(&ours["Resources"][id], resource, "{id}");
    }
    assert_eq!(ours, theirs);
    ours
}

#[tokio::test]
#[ignore = "run by scripts/check-sam"]
async fn every_property_is_packaged_as_sam_package_does() {
    let aws = Aws::start().await;
    let bucket = aws.make_versioned_bucket("sam", aws.region()).await;
    let child =
        "Resources: {Job: {Type: AWS::Lambda::Function, Properties: {Code: code/deep/app.py}}}";
    let files = [
        ("child.yaml", child),
        ("file.txt", "text"),
        ("part.json", r#"{"DisplayName": "included"}"#),
        ("code/.hidden", "1"),
        ("code/deep/app.py", "2"),
        ("code/run", "3"),
    ];
    let project = offline(Project::new(files), &aws);
    Run::of(project.command("chmod").args(["+x", "code/run"])).await.ok();
    project.write("template.json", every_property(&project).await.to_string());
    let packaged = assert_packaged_alike(&project, &aws, &bucket, "template.json").await;
    let code = &packaged["Resources"]["AWSLambdaFunction"]["Properties"]["Code"]["Holds"];
    assert_eq!(code["run"], json!(["3", true]));
}

#[tokio::test]
#[ignore = "run by scripts/check-sam"]
async fn a_build_is_packaged_as_sam_package_does() {
    let aws = Aws::start().await;
    let template = "\
Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31]
Resources:
  Shared: {Type: AWS::Serverless::LayerVersion, Properties: {ContentUri: layer}}
  Child: {Type: AWS::Serverless::Application, Properties: {Location: api/template.yaml}}
  Fn::ForEach::Jobs:
    - Name
    - [One, Two]
    - Job${Name}:
        Type: AWS::Serverless::Function
        Properties: {CodeUri: 'jobs/${Name}', Handler: job.run, Runtime: nodejs22.x}
";
    let project = offline(Project::new(example(&APPLICATION)), &aws);
    let project = project.with_env("SAM_CLI_ENABLE_LANGUAGE_EXTENSIONS", "1");
    project.write("template.yaml", template);
    for path in ["layer/shared.js", "jobs/One/job.js", "jobs/Two/job.js"] {
        project.write(path, format!("// {path}"));
    }
    sam(&project, "build").await;
    let bucket = aws.make_bucket().await;
    let packaged =
        assert_packaged_alike(&project, &aws, &bucket, ".aws-sam/build/template.yaml").await;
    assert!(packaged["Mappings"].to_string().contains("// jobs/Two/job.js"), "{packaged:#}");
}
