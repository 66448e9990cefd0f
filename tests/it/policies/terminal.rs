//! `check`, `plan` and `apply` under the policies of the working tree.

use testkit::cli::{Project, Run};

use super::*;

const NESTING: &str = "Resources:
  Site: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: bucket.yaml, Parameters: {Acl: PublicRead}}}
";

const SUPPRESSED: &str = "Resources:
  Files:
    Type: AWS::S3::Bucket
    Metadata: {guard: {SuppressedRules: [suppressible]}}
    Properties: {AccessControl: PublicRead}
";

const SAM: &str = "Transform: AWS::Serverless-2016-10-31
Resources:
  Files: {Type: AWS::S3::Bucket, Properties: {AccessControl: PublicRead}}
  Orders: {Type: AWS::Serverless::SimpleTable}
";

const MORE_RULES: &str =
    "let unexcused = Resources.*[ Type == 'AWS::S3::Bucket' Metadata.guard not exists ]
rule suppressible when Plan.Stack == 'suppressed' { %unexcused empty }
rule recoverable { AWS::DynamoDB::Table { Properties.PointInTimeRecoverySpecification exists } }
";

/// Such as `violation no_public_buckets Files bucket.yaml:7`.
fn findings(run: &Run, member: &str) -> Vec<String> {
    let line = |it: &serde_json::Value| {
        let [kind, rule, address, file] =
            ["kind", "rule", "address", "file"].map(|key| it[key].as_str().unwrap());
        format!("{kind} {rule} {address} {file}:{}", it["line"])
    };
    run.member(member)["findings"].as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn a_public_bucket_is_stopped_however_it_is_made() {
    let aws = Aws::start().await;
    let components = format!(
        "{}, nested: {{template: nesting.yaml}}, sam: {{template: sam.yaml}}, \
         suppressed: {{template: suppressed.yaml}}, private: {{template: bucket.yaml}}",
        public("given")
    );
    let config = config(&format!("artifact_bucket: {}", aws.make_bucket().await), &components);
    let project = Project::new([
        ("stackgate.yml", config.as_str()),
        (RULES, NO_PUBLIC_BUCKETS),
        ("policies/more.guard", MORE_RULES),
        ("bucket.yaml", BUCKET),
        ("nesting.yaml", NESTING),
        ("sam.yaml", SAM),
        ("suppressed.yaml", SUPPRESSED),
    ])
    .on(&aws);

    let check = project.run("check --format json").await.ok();
    assert_eq!(findings(&check, "sam")[1], "pending policies/*.guard  sam.yaml:1");
    project.run("check --strict").await.exits(1).says("`Properties.AccessControl` is `PublicRead`");

    let plan = project.plan().await.ok();
    let stopped = |at| format!("violation no_public_buckets {at}");
    for (member, expected) in [
        ("given", vec![stopped("Files bucket.yaml:7")]),
        ("nested", vec![stopped("Site/Files bucket.yaml:7")]),
        (
            "sam",
            vec![stopped("Files sam.yaml:3"), "violation recoverable Orders sam.yaml:4".into()],
        ),
        (
            "suppressed",
            vec![
                stopped("Files suppressed.yaml:5"),
                "violation suppressible Files suppressed.yaml:2".into(),
            ],
        ),
        ("private", vec![]),
    ] {
        assert_eq!(findings(&plan, member), expected, "{member}");
    }
    project
        .apply()
        .await
        .exits(3)
        .says("`nested` is blocked by `no_public_buckets` for `Site/Files`");
    project.run("apply --plan ../plan.json --override=given,sam").await.exits(3).says("`nested`");
    assert_eq!(executed(&aws), [""; 0]);

    project.run("apply --yes --override --only given").await.ok().says("Overridden policy");
    project.write("bucket.yaml", format!("{BUCKET}      Tags: [{{Key: a, Value: b}}]\n"));
    project.run("apply --yes --only given").await.ok().says("already has 1 finding");
    assert_eq!(executed(&aws), ["given", "given"]);
    assert_eq!(aws.litter().await, [""; 0]);
}

#[tokio::test]
async fn a_value_that_moved_since_the_stack_read_it_makes_no_old_finding() {
    let aws = Aws::start().await;
    let config = config("", "up: {template: up.yaml}, site: {template: bucket.yaml}");
    let output = "{'Fn::GetStackOutput': {StackName: up, OutputName: Acl}}";
    let (up, site) = (SOURCE.replace("PublicRead", "Private"), BUCKET.replace("!Ref Acl", output));
    let project = Project::new([
        ("stackgate.yml", config.as_str()),
        (RULES, NO_PUBLIC_BUCKETS),
        ("up.yaml", up.as_str()),
        ("bucket.yaml", site.as_str()),
    ])
    .on(&aws);
    project.run("apply --yes").await.ok();
    project.write("up.yaml", SOURCE);
    project.run("apply --yes --only up").await.ok();

    project.write("bucket.yaml", format!("{site}      Tags: [{{Key: a, Value: b}}]\n"));
    project.run("apply --yes").await.exits(3).says("`site` is blocked by `no_public_buckets`");
}

#[tokio::test]
async fn rules_that_crash_loop_or_are_missing_deny() {
    let config = config("", "site: {template: bucket.yaml}");
    let project = Project::new([("stackgate.yml", config.as_str()), ("bucket.yaml", BUCKET)]);
    project.run("check").await.exits(1).says("No file matches this entry of `policies`");

    let denies = |run: Run, why: &str| {
        let finding = run.exits(1).member("site")["findings"][0].clone();
        assert!(finding["blocks"] == true, "{finding}");
        assert_says(finding["message"].as_str().unwrap(), why);
    };
    project.write(RULES, "rule circle {\n  circle\n}");
    denies(project.run("check --format json").await, "crashed or ran out of memory at `circle`");

    // Each rule calls the one before it twice.
    let doubled = |n: u32| format!("rule r{}(a) {{ r{n}(%a)\n r{n}(%a) }}\n", n + 1);
    let rules = String::from_iter((0..60).map(doubled));
    project
        .write(RULES, format!("rule r0(a) {{ %a exists }}\n{rules}rule endless {{ r60(Plan) }}"));
    let project = project.with_env("STACKGATE_POLICY_TIMEOUT_SECONDS", "0.5");
    denies(project.run("check --format json").await, "ran out of its 0.5 s");
}

#[tokio::test]
async fn a_file_of_rules_is_read_as_editors_save_it() {
    let config = config("", &public("site"));
    let project = Project::new([("stackgate.yml", config.as_str()), ("bucket.yaml", BUCKET)]);
    let utf16 =
        format!("\u{feff}{NO_PUBLIC_BUCKETS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let ending = |with| format!("\u{feff}{}", NO_PUBLIC_BUCKETS.replace('\n', with)).into_bytes();
    for saved in [ending("\r\n"), ending("\r"), utf16] {
        project.write(RULES, saved);
        let check = project.run("check --format json").await.ok();
        assert_eq!(findings(&check, "site"), ["violation no_public_buckets Files bucket.yaml:7"]);
    }
}
