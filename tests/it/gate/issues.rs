//! Commands on an issue, which plan and apply the default branch, and those of `automation`.

use testkit::faults::{Fault, When};
use testkit::github::{ACTIONS_LOGIN, NewPull, NewRun, openapi};
use testkit::world::until;

use super::*;
use crate::review::sign_in::{get, session};

const BOT: &str = "deployer[bot]";
const READER: &str = "Parameters: {Image: {Type: String}}
Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Image}}}
Outputs: {Image: {Value: !Ref Image}}";

async fn assert_executes(w: &World, issue: &PullRequest<'_>, by: &str, stacks: &[&str]) {
    let (before, reply) = (executed(w).len(), issue.says(by, "/apply").await);
    assert_eq!(executed(w)[before..], *stacks, "{reply}");
}

#[tokio::test]
async fn a_value_in_ssm_is_rolled_out_and_its_approval_is_spent() {
    let components = "{app: {template: app.yaml, parameters: {Image: {ssm: /image}}}}";
    let config = config("apply: after-merge, automation: deployer", components);
    let w = world([("stackgate.yml", &*config), ("app.yaml", READER)]).start().await;
    w.aws.deploy("app", READER, &[("Image", "one")]).await;
    w.aws.put_parameter("/image", "two").await;

    let issue = w.issue();
    assert_says(&issue.says("author", "/plan").await, "it needs names");
    assert_refused(&w, &issue, "nothing is planned").await;
    assert_says(&issue.says("reader", "/plan app").await, "no write access");
    assert_says(&issue.says("author", "/plan app").await, "1 to change");
    assert_says(&issue.approve("author").await, "said `/plan`, so is an author");
    assert_says(&issue.approve(BOT).await, "can never approve");
    let refused = issue.says(BOT, "/apply").await;
    assert_says(&refused, "has 0 of 1 approvals");
    assert!(refused.ends_with("<!-- stackgate:result refused -->") && executed(&w).is_empty());

    let digest = issue.digest();
    issue.approve("reviewer").await;
    assert_says(&issue.says("other[bot]", "/apply").await, "under `automation`");
    assert_eq!(issue.says(ACTIONS_LOGIN, "/apply").await, "");
    issue.close("reader").await;
    assert_refused(&w, &issue, "the issue is closed").await;
    issue.reopen("reader").await;
    w.aws.fail_execution("app", "Topic", "It does not start");
    assert_executes(&w, &issue, BOT, &["app"]).await;
    assert_refused(&w, &issue, "has spent that approval").await;
    issue.approve("reviewer").await;
    assert_executes(&w, &issue, "reviewer", &["app"]).await;
    let (tip, token) = (w.repo.tip("main"), w.aws.executions().pop().unwrap().token.unwrap());
    assert!(token.starts_with(&format!("stackgate-issue1-{tip}-")), "{token}");

    // The stack is put back, and so the plan is the very one that was approved.
    w.aws.deploy("app", READER, &[("Image", "one")]).await;
    issue.says("second-reviewer", "/plan app").await;
    assert_eq!(issue.digest(), digest);
    assert_refused(&w, &issue, "has spent that approval").await;
    assert_says(&issue.approve("author").await, "`author` approved `app`");
    assert_executes(&w, &issue, "author", &["app"]).await;

    let from_fork = NewPull { fork: true, ..NewPull::by("stranger") };
    let fork = w.open_as(from_fork, [("app.yaml", format!("{READER}\nDescription: new"))]).await;
    assert_says(&fork.says(BOT, "/plan").await, "only checked offline");

    assert!(w.repo.statuses(&tip).is_empty() && w.repo.check_runs(&tip).is_empty());
    assert_eq!(openapi::departures(&w.github), [""; 0]);
    w.finish().await;
}

#[tokio::test]
async fn whoever_pushed_what_is_not_applied_is_an_author_as_the_branch_moves() {
    let w = deployed("").await;
    let pr = w.open_as(NewPull::by("reviewer"), app("two")).await;
    pr.push_as("second-reviewer", app("three")).await;
    pr.squash("author").await;
    w.repo.push_as("maintainer", "main", [("db.yaml", topic("two"))]);

    let issue = w.issue();
    issue.says("admin", "/plan app").await;
    for login in ["reviewer", "second-reviewer", "author"] {
        assert_says(&issue.approve(login).await, "pushed a change to it");
    }
    w.repo.push_as("maintainer", "main", [("README.md", "Read me")]);
    assert_says(&issue.approve("maintainer").await, "`maintainer` approved `app`");
    w.repo.push_as("author", "main", app("four"));
    assert_refused(&w, &issue, "approved an earlier plan").await;
    issue.approve("maintainer").await;
    w.repo.push_as("author", "main", [("README.md", "Read me again")]);
    assert_executes(&w, &issue, "author", &["app"]).await;
    assert_eq!(label_of(&w, "app").await, "four");

    // What is applied has no authors any more, and a push overtakes an apply that is being planned.
    w.repo.push_as("author", "main", app("five"));
    issue.says("author", "/plan app").await;
    assert_says(&issue.approve("reviewer").await, "`reviewer` approved `app`");
    w.repo.push_as("author", "main", [("README.md", "")]);
    let held = w.faults.add(When::named("CreateChangeSet").once(), Fault::HoldAfter);
    issue.now().says("author", "/apply");
    held.reached().await;
    w.repo.push_as(ACTIONS_LOGIN, "main", app("six"));
    held.release();
    w.idle().await;
    assert_says(&last_reply(&issue), "has changed on `main` since this plan was made");
    assert_refused(&w, &issue, "0 of 2 approvals. `github-actions[bot]` changed it").await;
    w.finish().await;
}

#[tokio::test]
async fn an_issue_waits_for_a_pull_requests_lock_and_holds_its_own_only_while_it_applies() {
    let w = deployed("approvals: 0").await;
    let pr = w.open(app("two")).await;
    assert_applied(&w, &pr).await;
    let issue = w.issue();
    issue.says("author", "/plan app").await;
    assert_refused(&w, &issue, "locked by #1").await;
    pr.says("author", "/unlock").await;
    assert_says(&issue.plan_comment(), "diverged by #1");

    let other = w.open(app("three")).await;
    let held = w.faults.add(When::named("ExecuteChangeSet").once(), Fault::HoldBefore);
    issue.now().says("author", "/apply");
    held.reached().await;
    issue.now().close("author");
    let said = other.now().says("author", "/apply");
    until("the refusal", async || !other.replies_after(said).is_empty()).await;
    assert_says(&last_reply(&other), "locked by #2");
    held.release();
    w.idle().await;
    assert_says(&last_reply(&issue), "Applied `app`");
    assert_eq!(label_of(&w, "app").await, "one");
    assert_status(&other, APPLY, "pending", "Stale: #2 has applied app");

    other.says("author", "/plan").await;
    assert!(!other.plan_comment().contains("diverged"), "{}", other.plan_comment());
    assert_applied(&w, &other).await;
    w.finish().await;
}

#[tokio::test]
async fn a_new_environment_comes_up_from_the_default_branchs_build_with_all_its_owners() {
    let environments = "prod: {approvers: [codeowners], automation: deployer}\n  \
                        old: {branch: release, region: eu-west-1}";
    let config = crate::builds::CONFIG.replace("prod: {}", environments);
    let owners = "/src/ @reviewer\n/src/lib/ @second-reviewer";
    let files =
        [("stackgate.yml", &*config), ("src/app", ""), ("src/lib/a", ""), ("CODEOWNERS", owners)];
    let w = world(files).start().await;
    let commit = w.repo.push("main", [("db.yaml", topic("one"))]);

    let issue = w.issue();
    assert_says(&issue.says("author", "/plan old").await, "Not planned: an issue applies `main`");
    assert_says(&issue.says(BOT, "/plan app").await, "not under `automation` in `old`");
    let reply = issue.says("author", "/plan app").await;
    assert_says(&reply, "Waiting for the build site");
    assert_says(&reply, "can apply `old/app`");
    let other = w.open([("README.md", "")]).await.new_run("build.yml");
    for (branch, label) in [("main", "right"), ("other", "wrong")] {
        let run = NewRun { commit: commit.clone(), branch: branch.to_owned(), ..other.clone() };
        w.repo.start_build(run).succeed("site", crate::builds::built(label));
    }
    w.idle().await;

    issue.approve("reviewer").await;
    assert_refused(&w, &issue, "code owner of `src/lib/a`").await;
    issue.approve("second-reviewer").await;
    assert_executes(&w, &issue, BOT, &["app"]).await;
    assert_eq!(w.aws.outputs("app").await["Label"], "right");
    w.finish().await;
}

#[tokio::test]
async fn the_drift_issue_applies_what_differs_and_shows_no_value_in_public() {
    let components = "{app: {template: app.yaml, parameters: {Image: from-the-files}}}";
    let config = config("", components);
    let setting = world([("stackgate.yml", &*config), ("app.yaml", READER)]);
    let w = setting.env("STACKGATE_DRIFT_INTERVAL", "24h").sign_in().prepare().await;
    w.aws.deploy("app", READER, &[("Image", "typed-by-hand")]).await;
    w.repo.make_public();
    let unused = w.watch(w.github.repo("acme/site", [("README.md", "")]).open_issue("author"));
    w.start_service().await;
    until("the drift issue", async || !w.repo.issues().is_empty()).await;

    let issue = w.watch(w.repo.thread(1));
    assert_says(&issue.issue().body, "say `/plan app`");
    issue.says("author", "/plan app").await;
    assert_says(&issue.plan_comment(), "DisplayName: (masked)");
    issue.approve("reviewer").await;
    assert_executes(&w, &issue, "author", &["app"]).await;
    let (home, cookie) = (format!("{}/repos/acme/infra", w.url()), session(&w, "reader").await);
    let read = async |url: &str| get(url, &cookie).await.text().await.unwrap();
    assert_says(&read(&home).await, "asked for a plan");
    assert_says(&issue.plan_comment(), &format!("({home}/issues/1)"));
    let page = read(&format!("{home}/issues/1")).await;
    assert_says(&page, &format!("{}/acme/infra/issues/1", w.github.web_url()));
    let shown = format!("{:?} {:?} {page}", issue.issue(), issue.comments());
    assert!(!shown.contains("typed-by-hand") && !shown.contains("from-the-files"), "{shown}");
    assert_eq!(unused.says("author", "/plan all").await, "", "it has no config");
    w.finish().await;
}
