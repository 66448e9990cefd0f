use serde_json::json;

use super::*;

const SETTINGS: &str = r#"{"app": "node app.js"}"#;

/// A manifest with these stacks, each as its construct path and its account and region.
fn manifest(stacks: &[(&str, &str)], stages: &[&str]) -> String {
    let stack = |(path, place): &(&str, &str)| {
        let name = path.replace('/', "-");
        let artifact = json!({
            "type": "aws:cloudformation:stack", "displayName": path, "environment": format!("aws://{place}"),
            "properties": {"templateFile": "template.json", "stackName": name},
        });
        (name, artifact)
    };
    let stage = |name: &&str| {
        let properties = json!({"directoryName": name, "displayName": name});
        (name.to_string(), json!({"type": "cdk:cloud-assembly", "properties": properties}))
    };
    let artifacts: BTreeMap<_, _> =
        stacks.iter().map(stack).chain(stages.iter().map(stage)).collect();
    json!({"version": "55.0.0", "artifacts": artifacts}).to_string()
}

fn names(drafted: &Drafted) -> Vec<String> {
    drafted.config.members.keys().map(ToString::to_string).collect()
}

#[test]
fn stages_and_places_become_environments_that_each_allow_their_own_stacks() {
    let anywhere = "unknown-account/unknown-region";
    let dev = manifest(&[("Dev/Web", "111111111111/eu-west-1"), ("Dev/Jobs", anywhere)], &[]);
    let prod = [("Prod/Web", "222222222222/eu-west-1"), ("Prod/Edge", "222222222222/us-east-1")];
    let drafted = draft(&[
        (
            "infra/cdk.json",
            "\u{feff}{\"app\": \"x\", \"output\": \"out\",\r\n\"context\": {\"@aws-cdk/core:bootstrapQualifier\": \"shop\"}}",
        ),
        ("infra/out/manifest.json", &manifest(&[], &["Dev", "Prod"])),
        ("infra/out/Dev/manifest.json", &dev),
        ("infra/out/Dev/template.json", WEB),
        ("infra/out/Prod/manifest.json", &manifest(&prod, &[])),
        ("infra/out/Prod/template.json", WEB),
        ("package.json", r#"{"devDependencies": {"aws-cdk": "2"}}"#),
        ("pnpm-lock.yaml", ""),
    ]);
    let expected = [
        "dev/infra:Dev-Jobs",
        "dev/infra:Dev-Web",
        "prod-eu-west-1/infra:Prod-Web",
        "prod-us-east-1/infra:Prod-Edge",
    ];
    assert_eq!(names(&drafted), expected, "{}", drafted.text);
    drafted.has("cdk_qualifier: shop");
    drafted.has("pnpm-lock.yaml");
    let workflow = &drafted.companions[".github/workflows/stackgate-build.yml"];
    assert!(workflow.contains("pnpm install") && !workflow.contains("--global"), "{workflow}");
    assert!(drafted.companions["stackgate-build.sh"].contains("stackgate-images.sh ./infra/out"));
    assert!(drafted.companions.contains_key("stackgate-images.sh"));
}

#[test]
fn an_app_that_was_never_built_is_drafted_beside_plain_templates() {
    let drafted = draft(&[
        ("cdk.json", SETTINGS),
        ("requirements.txt", "aws-cdk-lib"),
        ("old/cdk.out/Left.template.json", WEB),
        ("broken/cdk.json", "{"),
        ("loose/cdk.json", r#"{"app": "x", "output": ".."}"#),
        ("web.yaml", WEB),
    ]);
    assert_eq!(names(&drafted), ["app", "web"], "{}", drafted.text);
    drafted.says("cdk.out: the names in `stacks`");
    drafted.says("broken/cdk.json: EOF while parsing an object at line 1");
    drafted.says("loose/cdk.json: its `output`");
    let workflow = &drafted.companions[".github/workflows/stackgate-build.yml"];
    assert!(
        workflow.contains("pip install") && workflow.contains("--global aws-cdk"),
        "{workflow}"
    );
}

#[test]
fn the_build_is_told_the_apps_one_place_and_enters_its_virtual_environment() {
    let drafted = draft(&[
        ("cdk.json", SETTINGS),
        ("uv.lock", ""),
        ("cdk.out/manifest.json", &manifest(&[("Web", "111111111111/eu-west-1")], &[])),
        ("cdk.out/template.json", WEB),
    ]);
    let script = &drafted.companions["stackgate-build.sh"];
    let expected = "CDK_DEFAULT_ACCOUNT=111111111111 AWS_REGION=eu-west-1 uv run npx --call";
    assert!(script.contains(expected), "{script}");
}
