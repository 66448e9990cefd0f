//! `deploy/aws/cdk.yaml` and `doctor`, against what a CDK stack really asks of AWS.

use testkit::aws::Aws;
use testkit::cli::Project;
use testkit::oci::Layout;

use super::iam::{Request, Roles};
use super::roles::{APPLY, PLAN, allowed, assert_includes, deploy_roles};
use super::shipped;
use crate::assets::{App, CONFIG};

#[tokio::test]
async fn the_plan_role_adds_only_templates_and_neither_role_overwrites_an_asset() {
    let aws = Aws::start().await;
    deploy_roles(&aws).await;
    aws.deploy("cdk", &shipped("aws/cdk.yaml"), &[]).await;
    let (roles, account) = (Roles::of(&aws).await, aws.account());
    let executor = format!("cdk-hnb659fds-cfn-exec-role-{account}-{}", aws.region());
    let [plan, apply, service] = [PLAN, APPLY, &executor].map(|role| aws.role(role));
    let rules =
        format!("{{plan_role: '{plan}', apply_role: '{apply}', service_role: '{service}'}}");
    let project = Project::new([("stackgate.yml", CONFIG.replace("{}", &rules))]).on(&aws);
    project.run("doctor").await.exits(1).says("there is no bootstrap").says("cdk bootstrap aws://");

    aws.bootstrap_cdk().await;
    let app = App::new().with_code("one", &[("index.js", "1")]);
    app.with_image("image", Some(Layout::of(&[b"layer"]).0.tar())).synth(&project);
    let before = aws.calls().len();
    project.plan().await.ok();
    let planned = aws.calls().len();
    let actions = allowed(&roles, &[PLAN], &aws.calls()[before..]);
    assert_includes(&actions, "DescribeImages GetBucketEncryption GetObject PutObject");
    project.apply().await.ok();
    let applied = aws.calls().len();
    let actions = allowed(&roles, &[APPLY], &aws.calls()[planned..]);
    assert_includes(&actions, "ExecuteChangeSet PutImage PutObject UploadLayerPart");
    project.run("doctor").await.ok().says("of version 34");
    assert_includes(
        &allowed(&roles, &[PLAN, APPLY], &aws.calls()[applied..]),
        "DescribeRepositories",
    );

    let on = |action: &str, bucket: &str, key: &str| {
        Request::new(action, format!("arn:aws:s3:::{bucket}/{key}"))
            .with("aws:ResourceAccount", account)
    };
    let bucket = aws.cdk_bucket();
    let add = |bucket: &str, key| on("s3:PutObject", bucket, key).with("s3:if-none-match", "*");
    let image = |action: &str, name: &str| {
        Request::new(action, format!("arn:aws:ecr:eu-west-1:{account}:repository/{name}"))
    };
    for (case, request, plan, apply) in [
        ("add a template", add(&bucket, "a.json"), true, true),
        ("add a large template", add(&bucket, "stackgate/a.template"), true, true),
        ("add code", add(&bucket, "a.zip"), false, true),
        ("overwrite a template", on("s3:PutObject", &bucket, "a.json"), false, false),
        ("overwrite code", on("s3:PutObject", &bucket, "a.zip"), false, false),
        ("delete code", on("s3:DeleteObject", &bucket, "a.zip"), false, false),
        (
            "add to another bootstrap",
            add(&bucket.replace("hnb659fds", "x"), "a.json"),
            false,
            false,
        ),
        (
            "add to a squatter",
            add(&bucket, "a.json").with("aws:ResourceAccount", "1"),
            false,
            false,
        ),
        ("push an image", image("ecr:PutImage", &aws.cdk_repository()), false, true),
        ("push elsewhere", image("ecr:PutImage", "orders"), false, false),
        ("delete an image", image("ecr:BatchDeleteImage", &aws.cdk_repository()), false, false),
    ] {
        assert_eq!([PLAN, APPLY].map(|role| roles.allows(role, &request)), [plan, apply], "{case}");
    }
    assert!(roles.allows("stackgate-service", &on("s3:GetObject", &bucket, "a.zip")));
}
