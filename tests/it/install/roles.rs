//! The templates of `deploy/aws/`, against what stackgate really asks of AWS.

use std::collections::BTreeSet;

use serde_json::json;
use testkit::aws::{Aws, Call};
use testkit::cli::Project;

use super::iam::{Request, Roles};
use super::shipped;

pub const PLAN: &str = "stackgate-plan";
pub const APPLY: &str = "stackgate-apply";

const CONFIG: &str = "
version: 1
environments:
  prod:
    region: us-east-1
    plan_role: {PlanRole}
    apply_role: {ApplyRole}
    service_role: {ServiceRole}
    artifact_bucket: {ArtifactBucket}
    on_replace: snapshot-first
components:
  data:
    template: data.yaml
    parameters: {Name: {ssm: /name}}
    tags: {team: orders}
    termination_protection: true
    stack_policy: policy.json
  app: {template: app.yaml}
  old: {template: child.yaml, destroy: true}
";

const DATA: &str = "
Parameters: {Name: {Type: String}}
Resources:
  Table:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: !Ref Name
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: id, AttributeType: S}]
      KeySchema: [{AttributeName: id, KeyType: HASH}]
Outputs:
  Table: {Value: !Ref Table, Export: {Name: table}}
";

const APP: &str = "
Resources:
  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: child.yaml}}
  Base: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: !ImportValue shared}}
";

const CHILD: &str = "Resources: {Topic: {Type: AWS::SNS::Topic}}";
const POLICY: &str = r#"{"Statement": [{"Effect": "Allow", "Action": "Update:*", "Principal": "*", "Resource": "*"}]}"#;

pub async fn deploy_roles(aws: &Aws) {
    let server = aws.role("server");
    let parameters = [
        ("PlanPrincipals", server.as_str()),
        ("ApplyPrincipals", &server),
        ("ServicePolicies", "arn:aws:iam::aws:policy/PowerUserAccess"),
        ("TemplateSources", "arn:aws:s3:::platform/parts/*"),
    ];
    aws.deploy("roles", &shipped("aws/roles.yaml"), &parameters).await;
}

/// Checks that each call was made as one of these roles, whose policy allows it. Returns the actions.
pub fn allowed(roles: &Roles, callers: &[&str], calls: &[Call]) -> BTreeSet<String> {
    let check = |call: &Call| {
        let role = call.caller.role.as_deref().and_then(|arn| arn.rsplit('/').next());
        let role = role.filter(|role| callers.contains(role));
        let role = role.unwrap_or_else(|| panic!("{callers:?} should have made {call:#?}"));
        for request in Request::for_call(call, calls) {
            assert!(roles.allows(role, &request), "{role} may not {request:#?}");
        }
        call.action.clone()
    };
    calls.iter().filter(|call| call.action != "AssumeRole").map(check).collect()
}

#[track_caller]
pub fn assert_includes(actions: &BTreeSet<String>, expected: &str) {
    let missing: Vec<_> = expected.split_whitespace().filter(|it| !actions.contains(*it)).collect();
    assert!(missing.is_empty(), "the scenario no longer calls {missing:?}, only {actions:?}");
}

#[tokio::test]
async fn each_phase_makes_only_calls_that_its_role_allows() {
    let aws = Aws::start().await;
    deploy_roles(&aws).await;
    aws.deploy("artifacts", &shipped("aws/artifacts.yaml"), &[]).await;
    let outputs = aws.outputs("roles").await.into_iter().chain(aws.outputs("artifacts").await);
    let config = outputs.fold(CONFIG.to_owned(), |text, (name, value)| {
        text.replace(&format!("{{{name}}}"), &value)
    });
    let roles = Roles::of(&aws).await;

    aws.put_parameter("/name", "second").await;
    aws.deploy("data", DATA, &[("Name", "first")]).await;
    aws.deploy("old", CHILD, &[]).await;
    let exporter = format!("{CHILD}\nOutputs: {{Out: {{Value: x, Export: {{Name: shared}}}}}}");
    aws.deploy("base", &exporter, &[]).await;
    let project = Project::new([
        ("stackgate.yml", config.as_str()),
        ("data.yaml", DATA),
        ("app.yaml", APP),
        ("child.yaml", CHILD),
        ("policy.json", POLICY),
    ])
    .on(&aws);

    let before = aws.calls().len();
    project.plan().await.ok();
    let planned = aws.calls().len();
    assert_includes(
        &allowed(&roles, &[PLAN], &aws.calls()[before..]),
        "CreateChangeSet DeleteChangeSet DeleteStack DescribeChangeSet DescribeStacks GetParameters \
         GetStackPolicy GetTemplate ListExports ListImports PutObject",
    );

    project.apply_destructive().await.ok();
    let applied = aws.calls().len();
    assert_includes(
        &allowed(&roles, &[APPLY], &aws.calls()[planned..]),
        "CreateBackup DeleteStack ExecuteChangeSet GetObject SetStackPolicy \
         UpdateTerminationProtection",
    );

    project.run("drift").await;
    let drifted = aws.calls().len();
    assert_includes(&allowed(&roles, &[PLAN], &aws.calls()[applied..]), "DetectStackDrift");

    project.run("doctor").await.ok();
    assert_includes(&allowed(&roles, &[PLAN, APPLY], &aws.calls()[drifted..]), "CreateChangeSet");

    let stuck = aws.calls().len();
    aws.wedge("app", &[("Child/Topic", "Topic is gone")]);
    project.run("recover app --yes --skip Child/Topic --destructive").await.ok();
    assert_includes(
        &allowed(&roles, &[PLAN, APPLY], &aws.calls()[stuck..]),
        "ContinueUpdateRollback",
    );

    let examined = aws.calls().len();
    project.run("doctor --deploy").await.ok();
    let actions = allowed(&roles, &[PLAN, APPLY], &aws.calls()[examined..]);
    assert_includes(&actions, "ExecuteChangeSet DeleteStack DescribeEvents");
}

#[tokio::test]
async fn a_stack_keeps_a_role_that_the_shipped_roles_may_not_pass() {
    let aws = Aws::start().await;
    deploy_roles(&aws).await;
    let (roles, old) = (Roles::of(&aws).await, aws.role("old-deployer"));
    aws.deploy_with("app", json!({"TemplateBody": CHILD, "RoleARN": old})).await;
    let [plan, apply] = [PLAN, APPLY].map(|role| aws.role(role));
    let config = format!(
        "version: 1\nenvironments: {{prod: {{plan_role: '{plan}', apply_role: '{apply}'}}}}\n\
         components: {{app: {{template: app.yaml}}}}"
    );
    let template = CHILD.replace("{Topic:", "{Queue: {Type: AWS::SQS::Queue}, Topic:");
    let project = Project::new([("stackgate.yml", config), ("app.yaml", template)]).on(&aws);

    let before = aws.calls().len();
    project.run("apply --yes").await.ok();
    assert_includes(&allowed(&roles, &[PLAN, APPLY], &aws.calls()[before..]), "ExecuteChangeSet");
    assert_eq!(aws.describe("app").await["RoleARN"], old);
    project.run("doctor").await.ok().says("warn  prod: service_role: there is none");
}

#[tokio::test]
async fn no_further_policy_lets_the_plan_role_change_anything_of_cloudformations() {
    let aws = Aws::start().await;
    deploy_roles(&aws).await;
    let roles = Roles::of(&aws).await;
    let everything = json!({"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}});
    let may = |request: Request| roles.allows_with(PLAN, &everything, &request);
    let request =
        |action: &str, resource: &str| Request::new(&format!("cloudformation:{action}"), resource);
    let stack = format!("arn:aws:cloudformation:eu-west-1:{}:stack/app/id", aws.account());

    let writes = "CancelUpdateStack ContinueUpdateRollback DeleteStack RollbackStack SignalResource \
                  UpdateStack AnActionOfNextYear";
    for action in writes.split_whitespace() {
        assert!(!may(request(action, &stack)), "{action}");
    }
    for action in ["CreateStackSet", "ExecuteStackRefactor", "RegisterType", "UpdateResource"] {
        assert!(!may(request(action, "*")), "{action}");
    }
    for action in ["CreateChangeSet", "DeleteChangeSet"] {
        let named = |name| request(action, &stack).with("cloudformation:ChangeSetName", name);
        assert!(may(named("stackgate-plan-1-Child-X")) && !may(named("cdk-deploy-change-set")));
    }
    assert!(may(Request::new("sqs:GetQueueAttributes", "arn:aws:sqs:eu-west-1:1:orders")));
}

#[tokio::test]
async fn the_plan_role_changes_nothing_and_the_apply_role_executes_only_its_own() {
    let aws = Aws::start().await;
    deploy_roles(&aws).await;
    let roles = Roles::of(&aws).await;
    let account = aws.account();
    let on = |action: &str, stack: &str| {
        let arn = format!("arn:aws:cloudformation:eu-west-1:{account}:stack/{stack}/id");
        Request::new(&format!("cloudformation:{action}"), arn)
    };
    let named = |action, name| on(action, "app").with("cloudformation:ChangeSetName", name);
    let tag = |during| on("TagResource", "app").with("cloudformation:CreateAction", during);
    let put =
        Request::new("s3:PutObject", format!("arn:aws:s3:::stackgate-artifacts-{account}-r/k"))
            .with("aws:ResourceAccount", account);
    let read =
        |action: &str, key: &str| Request::new(action, format!("arn:aws:s3:::platform/{key}"));
    let pass = |role| {
        Request::new("iam:PassRole", aws.role(role))
            .with("iam:PassedToService", "cloudformation.amazonaws.com")
    };

    for (case, request, plan, apply) in [
        ("execute an apply's", named("ExecuteChangeSet", "stackgate-apply-1"), false, true),
        ("execute a plan's", named("ExecuteChangeSet", "stackgate-plan-1"), false, false),
        ("execute a stranger's", named("ExecuteChangeSet", "by-hand"), false, false),
        ("create an apply's", named("CreateChangeSet", "stackgate-apply-1"), false, true),
        ("delete an apply's", named("DeleteChangeSet", "stackgate-apply-1"), false, true),
        ("create a stranger's", named("CreateChangeSet", "by-hand"), false, false),
        ("delete a stranger's", named("DeleteChangeSet", "by-hand"), false, false),
        ("tag a change set", tag("CreateChangeSet"), true, true),
        ("tag while executing", tag("ExecuteChangeSet"), false, true),
        ("tag in any other way", on("TagResource", "app"), false, false),
        ("read why a hook failed", on("ListHookResults", "app"), true, true),
        ("delete a real stack", on("DeleteStack", "app"), false, true),
        ("delete a near name", on("DeleteStack", "stackgate-planner"), false, true),
        ("delete a scratch stack", on("DeleteStack", "stackgate-plan-1"), true, true),
        ("update with no change set", on("UpdateStack", "app"), false, false),
        ("create with no change set", on("CreateStack", "stackgate-plan-1"), false, false),
        ("lift protection", on("UpdateTerminationProtection", "app"), false, true),
        ("cancel an update", on("CancelUpdateStack", "app"), false, true),
        ("continue a rollback", on("ContinueUpdateRollback", "app"), false, true),
        ("add an artifact", put.clone().with("s3:if-none-match", "*"), true, true),
        ("overwrite an artifact", put, false, true),
        ("read a template source", read("s3:GetObject", "parts/a"), true, false),
        ("read a version of one", read("s3:GetObjectVersion", "parts/a"), true, false),
        ("read beside one", read("s3:GetObject", "private/a"), false, false),
        (
            "write to one",
            read("s3:PutObject", "parts/a").with("s3:if-none-match", "*"),
            false,
            false,
        ),
        ("pass the service role", pass("stackgate-service"), true, true),
        ("pass another role", pass("admin"), false, false),
    ] {
        let verdicts = [PLAN, APPLY].map(|role| roles.allows(role, &request));
        assert_eq!(verdicts, [plan, apply], "{case}");
    }
    assert!([PLAN, APPLY].iter().all(|role| roles.admits(role, "sts:TagSession")));
}

#[tokio::test]
async fn only_the_default_branch_reaches_the_apply_role_under_either_subject_form() {
    let aws = Aws::start().await;
    let template = shipped("aws/github-oidc.yaml");
    let names =
        [("Owner", "acme"), ("Repository", "infra"), ("OwnerId", "1"), ("RepositoryId", "2")];
    aws.deploy("plain", &template, &names).await;
    aws.deploy("gated", &template, &[&names[..], &[("Environment", "apply")]].concat()).await;
    let issuer = "github.example.com/_services/token";
    aws.deploy("server", &template, &[&names[..], &[("Issuer", issuer)]].concat()).await;
    let roles = Roles::of(&aws).await;
    for job in ["pull-request", "command"] {
        let [plain, server] =
            ["plain", "server"].map(|it| roles.trust_policy(&format!("{it}-{job}")).to_string());
        assert_eq!(server, plain.replace("token.actions.githubusercontent.com", issuer));
    }

    let all = ["plain-pull-request", "plain-command", "gated-command"];
    for (repository, is_ours) in [
        ("acme/infra", true),
        ("acme@1/infra@2", true),
        ("acme@9/infra@2", false),
        ("acme/x", false),
    ] {
        for (job, expected) in [
            ("pull_request", Some(all[0])),
            ("ref:refs/heads/main", Some(all[1])),
            ("environment:apply", Some(all[2])),
            ("ref:refs/heads/main-2", None),
            ("ref:refs/tags/main", None),
        ] {
            let subject = format!("repo:{repository}:{job}");
            let trusting: Vec<_> =
                all.into_iter().filter(|it| roles.trusts(it, &subject)).collect();
            assert_eq!(trusting, expected.filter(|_| is_ours).as_slice(), "{subject}");
        }
    }
    let reaches = |from, to| roles.allows(from, &Request::new("sts:AssumeRole", aws.role(to)));
    assert_eq!([PLAN, APPLY].map(|to| reaches(all[0], to)), [true, false]);
    assert_eq!([PLAN, APPLY].map(|to| reaches(all[1], to)), [true, true]);
}
