//! A pull request cannot choose what a rule is applied to, nor leave out what its base has gained.

use testkit::aws::Aws;
use testkit::github::{Files, NewPull};

use super::*;

fn twins(component: &str) -> [(&'static str, String); 1] {
    let config = format!(
        "environments: {{staging: {{approvals: 2}}, prod: {{after: [staging]}}}}\n\
         components: {{app: {{template: app.yaml, stack: '${{env}}-app', {component}}}}}"
    );
    [("stackgate.yml", config)]
}

#[tokio::test]
async fn after_waits_for_the_twin_that_the_default_branch_names() {
    let w = world(Files::from(twins("")).and(app("one"))).start().await;
    deploy(&w, "staging-app", &topic("older")).await;
    deploy(&w, "prod-app", &topic("one")).await;

    let pr = w.open(Files::from(twins("environments: [prod]")).and(app("two"))).await;
    pr.approve("reviewer").await;
    assert_refused(&w, &pr, "`after` `staging/app`, which the default branch names").await;

    // The twin is planned although nothing of its own has changed.
    let pr = w.open(twins("environments: {staging: {}, prod: {tags: {a: b}}}")).await;
    assert_eq!(pr.row("staging/app"), "planned | 0 | 1 | 0 | 0");
    pr.approve("reviewer").await;
    assert_says(&pr.says("author", "/apply prod").await, "waits for `staging/app`");
    pr.approve("admin").await;
    assert_applied(&w, &pr).await;
    assert_eq!(executed(&w), ["staging-app", "prod-app"]);
    w.finish().await;
}

#[tokio::test]
async fn a_twin_that_loses_the_change_after_the_approval_ends_it() {
    let files = Files::from(twins("")).and(app("one")).with("old.yaml", topic("one"));
    let w = world(files).start().await;
    deploy(&w, "staging-app", &topic("one")).await;
    deploy(&w, "prod-app", &topic("one")).await;
    let pr = w.open(app("two")).await;
    pr.approve("reviewer").await;
    pr.push(twins("environments: {staging: {template: old.yaml}, prod: {}}")).await;
    assert_refused(&w, &pr, "no longer gets the same change").await;
    w.finish().await;
}

#[tokio::test]
async fn a_plan_whose_rules_the_default_branch_has_lost_is_never_green() {
    let w = deployed("apply: after-merge").await;
    let pr = w.open(app("two")).await;
    w.repo.push("main", [("stackgate.yml", "components: [")]);
    pr.approve("reviewer").await;
    assert_status(&pr, APPLY, "pending", "config is broken");
    w.finish().await;
}

#[tokio::test]
async fn a_merge_after_the_default_branch_has_lost_its_rules_is_never_green() {
    let w = deployed("apply: after-merge").await;
    let pr = w.open(app("two")).await;
    pr.approve("reviewer").await;
    w.repo.push("main", [("stackgate.yml", "components: [")]);
    let merged = pr.merge("author").await;
    assert_ne!(w.repo.status(&merged, APPLY).unwrap().state, "success");
    assert_ne!(pr.status(APPLY).state, "success");
    assert_says(&last_reply(&pr), "Merged, but not applied");
    w.finish().await;
}

#[tokio::test]
async fn a_stack_that_the_base_branch_makes_from_a_changed_file_needs_an_update_of_the_branch() {
    let w = deployed("").await;
    let pr = w.open(app("two")).await;
    w.repo
        .push("main", [("stackgate.yml", config("", &APP_AND_DB.replace("db.yaml", "app.yaml")))]);
    pr.approve("reviewer").await;
    assert_refused(&w, &pr, "`app` is linked to `db`").await;
    pr.says("author", "/plan").await;
    assert_status(&pr, PLAN, "failure", "Update the branch");
    w.finish().await;
}

#[tokio::test]
async fn code_owners_cover_new_stacks_nested_templates_and_code() {
    let aws = Aws::start().await;
    let rules = format!("approvers: codeowners, artifact_bucket: {}", aws.make_bucket().await);
    let parent = "Resources:
  Child: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: iam/child.yaml}}
  Layer: {Type: AWS::Lambda::LayerVersion, Properties: {Content: code}}";
    let files = Files::from([
        (
            "CODEOWNERS",
            "* @admin\n/app.yaml @reviewer\n/docs/ @reviewer\n/code/ @maintainer\n*.md @second-reviewer",
        ),
        ("app.yaml", parent),
        ("code/a.txt", "one"),
        ("code/README.md", "one"),
    ]);
    let files =
        files.with("stackgate.yml", config(&rules, APP)).with("iam/child.yaml", topic("one"));
    let w = world(files).aws(&aws).start().await;

    let new = config(&rules, "{app: {template: app.yaml}, new: {template: docs/new.yaml}}");
    for (files, why, owner) in [
        (vec![("stackgate.yml", new), ("docs/new.yaml", topic("one"))], "from `@admin`", "admin"),
        (vec![("iam/child.yaml", topic("two"))], "code owner of `iam/child.yaml`", "admin"),
        (vec![("code/a.txt", "two".into())], "code owner of `code/a.txt`", "maintainer"),
    ] {
        let pr = w.open(files.into_iter().collect::<Files>()).await;
        pr.approve("reviewer").await;
        assert_refused(&w, &pr, why).await;
        assert_says(&pr.approve(owner).await, "Ready to apply");
    }

    let pr = w.open([("code/README.md", "two")]).await;
    pr.approve("second-reviewer").await;
    assert_refused(&w, &pr, "owns a changed file, but is not among its approvers").await;
    w.finish().await;
}

#[tokio::test]
async fn after_a_merge_the_code_owners_from_just_before_it_and_after_it_hold() {
    let w = deployed("apply: after-merge, approvers: codeowners").await;
    w.repo.push("main", [("CODEOWNERS", "* @reviewer")]);
    let [former, present] = [w.open(app("two")).await, w.open([("db.yaml", topic("two"))]).await];
    former.approve("reviewer").await;
    present.approve("admin").await;
    w.repo.push("main", [("CODEOWNERS", "* @admin")]);

    former.merge("author").await;
    assert_says(&last_reply(&former), "`reviewer` is not among its approvers");
    present.squash("author").await;
    assert_eq!(executed(&w), ["db"], "{}", last_reply(&present));

    let own = w.open([("CODEOWNERS", "* @reviewer".into()), ("db.yaml", topic("three"))]).await;
    own.approve("reviewer").await;
    own.merge("author").await;
    assert_says(&last_reply(&own), "0 of 1 approvals from `@admin`");
    assert_eq!(executed(&w), ["db"]);
    w.finish().await;
}

#[tokio::test]
async fn a_writer_who_pushes_through_a_workflow_cannot_approve_alone() {
    let w = deployed("trusted_bots: [dependabot]").await;
    let pr = w.open_as(NewPull::by("dependabot[bot]"), app("two")).await;
    assert_says(&pr.approve("reviewer").await, "Ready to apply");

    pr.push_as("github-actions[bot]", app("three")).await;
    pr.says("reviewer", "/plan").await;
    pr.approve("reviewer").await;
    assert_refused(&w, &pr, "1 of 2 approvals. `github-actions[bot]` changed it").await;
    pr.approve("admin").await;
    assert_applied(&w, &pr).await;
    w.finish().await;
}

fn offering(name: &str) -> [(&'static str, String); 1] {
    [(
        "app.yaml",
        format!("{}      TopicName: {name}\nOutputs: {{Arn: {{Value: !Ref Topic}}}}", topic("one")),
    )]
}

fn with_reader(rules: &str) -> [(&'static str, String); 2] {
    let reader = "reader: {template: reader.yaml, parameters: {Arn: {output: app.Arn}}}";
    let template = format!("Parameters: {{Arn: {{Type: String}}}}\n{}", topic("!Ref Arn"));
    let config = config(rules, &format!("{{app: {{template: app.yaml}}, {reader}}}"));
    [("stackgate.yml", config), ("reader.yaml", template)]
}

/// `app` is deployed. A pull request renames its topic, and then `main` gains a stack that reads it.
async fn overtaken_by_a_reader<'w>(w: &'w World, rules: &str) -> PullRequest<'w> {
    deploy(w, "app", &offering("old")[0].1).await;
    let pr = w.open(offering("new")).await;
    w.repo.push("main", with_reader(rules));
    let arn = &w.aws.outputs("app").await["Arn"];
    w.aws.deploy("reader", &with_reader(rules)[1].1, &[("Arn", arn)]).await;
    pr.approve_destructive("reviewer").await;
    pr
}

async fn assert_reader_follows(w: &World, pr: &PullRequest<'_>) {
    pr.approve_destructive("reviewer").await;
    pr.says("author", "/apply").await;
    assert_eq!(executed(w), ["app", "reader"], "{}", last_reply(pr));
    w.finish().await;
}

#[tokio::test]
async fn a_dependent_that_the_base_branch_has_gained_needs_an_update_of_the_branch() {
    let w =
        world(Files::from(offering("old")).with("stackgate.yml", config("", APP))).start().await;
    let pr = overtaken_by_a_reader(&w, "").await;
    assert_refused(&w, &pr, "`app` is linked to `reader`").await;
    pr.update_branch("author").await;
    assert_reader_follows(&w, &pr).await;
}

#[tokio::test]
async fn a_dependent_that_the_merge_brings_is_planned_before_anything_is_applied() {
    let rules = "apply: after-merge";
    let w =
        world(Files::from(offering("old")).with("stackgate.yml", config(rules, APP))).start().await;
    let pr = overtaken_by_a_reader(&w, rules).await;
    pr.merge("author").await;
    assert_says(&last_reply(&pr), "`reader` has 0 of 1 approvals");
    assert_reader_follows(&w, &pr).await;
}

#[tokio::test]
async fn an_upstream_that_the_base_branch_has_moved_needs_an_update_of_the_branch() {
    let w =
        world(Files::from(offering("old")).with("stackgate.yml", config("", APP))).start().await;
    deploy(&w, "app", &offering("old")[0].1).await;
    let pr = w.open(with_reader("")).await;
    w.repo
        .push("main", [("stackgate.yml", config("", "{app: {template: app.yaml, stack: other}}"))]);
    pr.approve("reviewer").await;
    assert_refused(&w, &pr, "`reader` is linked to `app`").await;
    w.finish().await;
}
