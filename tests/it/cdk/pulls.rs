//! An app that CI builds, so that no version but the pull request's own has its stacks.

use testkit::aws::new_account;
use testkit::github::{NewRun, Verdict};
use testkit::world::{PullRequest, World};

use super::*;
use crate::action::runner::Runner;
use crate::world;

const CONFIG: &str = "version: 2
builds:
  shop: {workflow: build.yml, artifact: cdk-out, path: infra/cdk.out, sources: [infra]}
components:
  shop: {cdk: infra/cdk.out, stacks: ['Shop-*']}
";

/// Pushes a new version of the app, and builds it.
async fn push(w: &World, pr: &PullRequest<'_>, assembly: Assembly) -> String {
    pr.push([("infra/app.ts", pr.head())]).await;
    w.repo.start_build(pr.new_run("build.yml")).succeed("cdk-out", assembly);
    w.idle().await;
    pr.plan_comment()
}

#[tokio::test]
async fn an_app_is_applied_from_its_build_and_each_change_reads_as_what_it_is() {
    let w = world([("stackgate.yml", CONFIG), ("infra/app.ts", "0")]).start().await;
    bootstrap(&w.aws).await;
    let pr = w.open([("infra/app.ts", "1")]).await;
    assert_eq!(pr.status("stackgate/plan").state, "pending");
    assert_says(&pr.plan_comment(), "Waiting for the build `shop`");

    let comment = push(&w, &pr, SHOP.assembly()).await;
    assert_eq!(pr.row("shop:Shop-Data"), "planned | 1 | 0 | 0 | 0", "{comment}");
    pr.review("reviewer", Verdict::Approved).await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), ["Shop-Data", "Shop-Api"], "{reply}");
    let data = w.aws.describe("Shop-Data").await;
    assert_eq!(data["EnableTerminationProtection"], true);
    assert_eq!(data["Tags"], json!([{"Key": "team", "Value": "orders"}]));
    pr.squash("admin").await;

    let pr = w.open([("infra/app.ts", "2")]).await;
    let comment = push(&w, &pr, Shop { queue: "tasks", ..SHOP }.assembly()).await;
    assert_eq!(pr.status("stackgate/plan").state, "failure");
    assert_says(&comment, "which CloudFormation refuses while it is imported by `Shop-Api`");

    let comment = push(&w, &pr, Shop { code: "two", ..SHOP }.assembly()).await;
    assert_eq!(pr.row("shop:Shop-Api"), "planned | 0 | 1 | 0 | 0", "{comment}");
    let function = format!("`{}` (`AWS::Lambda::Function`) at `Handler`", logical_id("Handler"));
    assert_says(&comment, &function);
    assert_says(&comment, "Deploys new code to");
    for noise in ["CDKMetadata", "aws:asset", "aws:cdk", "BootstrapVersion", "--destructive"] {
        assert!(!comment.contains(noise), "{noise}:\n{comment}");
    }
    pr.review("reviewer", Verdict::Approved).await;
    w.aws.put_parameter(BOOTSTRAP_VERSION, "22").await;
    assert_says(&pr.says("author", "/apply shop").await, "Applied `shop:Shop-Api`.");

    let weak = Shop { code: "two", is_weak: true, ..SHOP };
    push(&w, &pr, weak.assembly()).await;
    pr.approve("reviewer").await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.executed()[3..], ["Shop-Api", "Shop-Data"], "{reply}");

    let comment = push(&w, &pr, Shop { queue: "tasks", ..weak }.assembly()).await;
    assert_says(&comment, &format!("`{}` (`AWS::SQS::Queue`) at `Jobs`", logical_id("Jobs")));
    assert_says(&pr.row("shop:Shop-Api"), "inputs from shop:Shop-Data");
    assert_says(&comment, "Environment.Variables.QUEUE");
    pr.says("reviewer", &format!("/approve {} shop --destructive", pr.digest())).await;
    assert_says(&pr.says("author", "/apply").await, "Applied `shop:Shop-Api`");
    w.finish().await;
}

#[tokio::test]
async fn an_issue_applies_an_app_a_stack_at_a_time_and_any_file_makes_an_author() {
    let w = world([("stackgate.yml", CONFIG), ("infra/app.ts", "0")]).start().await;
    bootstrap(&w.aws).await;
    let commit = w.repo.push_as("second-reviewer", "main", [("README.md", "")]);
    let other = w.open([("other.md", "")]).await.new_run("build.yml");
    let run = w.repo.start_build(NewRun { commit, branch: "main".to_owned(), ..other });
    run.succeed("cdk-out", Assembly::of(["A", "B"].map(|it| topic(&format!("Shop-{it}"), it))));

    let issue = w.issue();
    issue.says("author", "/plan shop").await;
    assert_says(&issue.approve("second-reviewer").await, "pushed a change");
    issue.approve("reviewer").await;
    issue.says("author", "/apply shop:Shop-A").await;
    issue.says("maintainer", "/plan shop:Shop-A").await;
    assert_says(&issue.approve("author").await, "`shop:Shop-B`: `author` said `/plan`");
    let reply = issue.says("author", "/apply").await;
    assert_eq!(w.aws.executed(), ["Shop-A", "Shop-B"], "{reply}");
    w.finish().await;
}

#[tokio::test]
async fn the_default_branchs_rules_hold_for_stacks_that_only_the_pull_request_lists() {
    let (staging, prod, other) = (new_account(), new_account(), new_account());
    let role = |account: &str, name: &str| format!("arn:aws:iam::{account}:role/{name}");
    let environment = |account: &str| {
        let role = role(account, "gate");
        format!(
            "region: us-east-1, plan_role: '{role}', apply_role: '{role}', approvers: [codeowners]"
        )
    };
    let config = format!(
        "{}environments:\n  staging: {{{}}}\n  prod: {{{}, after: staging}}",
        CONFIG.replace("'Shop-*'", "'*-Web', '*-Jobs'"),
        environment(&staging),
        environment(&prod)
    );
    let owners = "/infra/ @second-reviewer";
    let w = world([("stackgate.yml", &*config), ("infra/app.ts", "0"), ("CODEOWNERS", owners)])
        .start()
        .await;
    for account in [&staging, &prod] {
        bootstrap(&w.aws.at(account, "us-east-1")).await;
    }
    let stack = |path: &str, account: &str, label: &str| {
        (topic(path, label).env(account, "us-east-1"))
            .property("assumeRoleArn", json!(role(&other, "cdk-admin")))
            .property("cloudFormationExecutionRoleArn", json!(role(account, "cdk-admin")))
    };
    let app = |label| {
        let stacks = [("Staging/Jobs", &staging), ("Staging/Web", &staging), ("Prod/Web", &prod)];
        stacks.map(|(path, account)| stack(path, account, label))
    };
    let pr = w.open([("stackgate.yml", config.replace(&prod, &other))]).await;
    let comment = push(&w, &pr, Assembly::of([stack("Prod/Web", &other, "one")])).await;
    assert_says(&comment, "which is none of the component's environments");
    assert_says(&pr.says("author", "/apply").await, "Not applied");

    let pr = w.open([("infra/app.ts", "1")]).await;
    // The environment has this role, but does not give it to CloudFormation.
    let gate = json!(role(&prod, "gate"));
    let greedy = stack("Prod/Web", &prod, "one").property("cloudFormationExecutionRoleArn", gate);
    assert_says(&push(&w, &pr, Assembly::of([greedy])).await, "asks for the role");
    assert_says(&pr.says("author", "/apply").await, "Not applied");

    let pr = w.open([("infra/app.ts", "1")]).await;
    push(&w, &pr, Assembly::of(app("one"))).await;
    pr.approve("reviewer").await;
    assert_says(&pr.says("author", "/apply").await, "`reviewer` is not among its approvers");
    pr.approve("second-reviewer").await;
    assert_says(
        &pr.says("author", "/apply prod/shop").await,
        "waits for `staging/shop:Staging-Jobs`",
    );
    assert_says(
        &pr.says("author", "/apply shop:Test-Web").await,
        "no stack called `shop:Test-Web`",
    );
    assert_eq!(w.aws.executed(), [""; 0]);
    pr.says("author", "/apply shop:Staging-Web").await;
    let reply = pr.says("author", "/apply staging").await;
    assert_eq!(w.aws.executed(), ["Staging-Web", "Staging-Jobs"], "{reply}");

    let rival = w.open([("infra/lib.ts", "1")]).await;
    push(&w, &rival, Assembly::of(app("two"))).await;
    rival.approve("second-reviewer").await;
    assert_says(&rival.says("author", "/apply staging").await, "is locked by");
    pr.squash("admin").await;
    assert_says(&rival.says("author", "/apply staging").await, "Update the branch");

    // It drops a stack from the assembly, and that name from `stacks`.
    let pr = w.open([("stackgate.yml", config.replace(", '*-Jobs'", ""))]).await;
    let comment = push(&w, &pr, Assembly::of(app("one").into_iter().skip(1))).await;
    assert_says(&comment, "not in the assembly: `Staging-Jobs`");
    pr.approve("second-reviewer").await;
    assert_says(&pr.says("author", "/apply").await, "lacks its deployed stack `Staging-Jobs`");

    assert_eq!(w.aws.executed().len(), 2);
    let calls = format!("{:?}", ["AssumeRole", "CreateChangeSet"].map(|it| w.aws.calls_to(it)));
    assert!(calls.contains("role/gate") && !calls.contains("admin") && !calls.contains(&other));
    w.finish().await;
}

#[tokio::test]
async fn in_the_action_a_template_takes_a_value_from_an_app_once_that_is_built() {
    let site = "Parameters: {Arn: {Type: String}}
Resources: {Topic: {Type: AWS::SNS::Topic}}
Outputs: {Arn: {Value: !Ref Arn}}";
    let config = format!(
        "{CONFIG}  site: {{template: site.yaml, parameters: {{Arn: {{output: shop:Shop-Web.Arn}}}}}}"
    );
    let runner = Runner::start([("stackgate.yml", &*config), ("site.yaml", site)]).await;
    bootstrap(&runner.aws).await;
    let pull = runner.repo.open([("site.yaml", format!("{site}\nDescription: new"))]);
    runner.run().await.ends("noted", 0);
    assert_eq!(pull.status("stackgate/plan").state, "pending");

    let web =
        topic("Shop-Web", "one").output("Arn", json!({"Value": {"Ref": logical_id("Alerts")}}));
    runner.repo.start_build(pull.new_run("build.yml")).succeed("cdk-out", Assembly::of([web]));
    runner.run().await;
    assert_says(&pull.plan_comment(), "`/plan shop:Shop-Web`");
    pull.says("author", "/plan shop:Shop-Web");
    runner.run().await.ends("planned", 0);
    pull.says("reviewer", &format!("/approve {}", pull.digest()));
    pull.says("author", "/apply");
    runner.run().await.ends("applied", 0);
    assert_eq!(runner.aws.outputs("site").await, runner.aws.outputs("Shop-Web").await);
}

#[tokio::test]
async fn a_stack_that_the_default_branch_allows_is_recovered_without_its_assembly() {
    let w = world([("stackgate.yml", CONFIG), ("infra/app.ts", "0")]).start().await;
    for stack in ["Shop-Data", "Billing"] {
        w.aws.deploy(stack, "Resources: {Topic: {Type: 'AWS::SNS::Topic'}}", &[]).await;
        w.aws.wedge(stack, &[("Topic", "Topic is gone")]);
        w.aws.obstruct_rollback(stack, &[]);
    }
    let issue = w.issue();
    assert_says(&issue.says("maintainer", "/recover shop").await, "as in `shop:STACK`");
    assert_says(&issue.says("maintainer", "/recover shop:Billing").await, "is not among");
    let reply = issue.says("maintainer", "/recover shop:Shop-Data").await;
    assert_says(&reply, "Recovered `shop:Shop-Data`");
    assert_eq!(w.aws.calls_to("ContinueUpdateRollback").len(), 1);
    w.finish().await;
}
