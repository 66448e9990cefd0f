//! Folders that a workflow builds, from the push to the apply.

use testkit::github::{BuildRun, Files, NewPull, NewRun, Verdict, Webhooks, openapi};
use testkit::world::{PullRequest, World};

use crate::world;

pub const CONFIG: &str = "
version: 2
builds:
  site: {workflow: build.yml, artifact: site, path: gen/out, sources: [src]}
environments:
  prod: {}
components:
  app: {template: gen/out/app.yaml, parameter_files: [gen/out/app.json]}
  db: {template: db.yaml}
";
const DB: &str = "Resources: {Topic: {Type: AWS::SNS::Topic}}";
const APP: &str = "Parameters: {Label: {Type: String}}
Resources: {Topic: {Type: AWS::SNS::Topic, Properties: {DisplayName: !Ref Label}}}
Outputs: {Label: {Value: !Ref Label}}";

pub fn built(label: &str) -> Files {
    Files::new().with("app.yaml", APP).with("app.json", format!(r#"{{"Label": "{label}"}}"#))
}

async fn repository(rules: &str) -> World {
    let config = CONFIG.replace("prod: {}", &format!("prod: {{{rules}}}"));
    let owners = "/src/ @second-reviewer\n/db.yaml @reviewer";
    let files =
        [("stackgate.yml", &*config), ("db.yaml", DB), ("src/app", "0"), ("CODEOWNERS", owners)];
    world(files).start().await
}

async fn build(w: &World, new: NewRun, files: Files) -> BuildRun {
    let run = w.repo.start_build(new);
    run.succeed("site", files);
    w.idle().await;
    run
}

#[track_caller]
fn assert_plan(pr: &PullRequest, state: &str, text: &str) {
    let (status, comment) = (pr.status("stackgate/plan"), pr.plan_comment());
    assert!(status.state == state && comment.contains(text), "{status:?}\n{comment}");
    assert!(pr.status("stackgate/apply").state != "success" || state == "success");
}

async fn assert_refused(w: &World, pr: &PullRequest<'_>, why: &str) {
    let reply = pr.says("author", "/apply").await;
    assert!(reply.contains(why) && w.aws.executed().is_empty(), "{reply}");
}

#[tokio::test]
async fn a_push_waits_for_its_own_build_and_is_planned_and_applied_from_it() {
    let w = repository("approvers: [codeowners]").await;
    let pr = w.open([("src/app", "1")]).await;
    assert_plan(&pr, "pending", "Waiting for the build `site`: `build.yml` has no `push` run");
    assert_refused(&w, &pr, "Waiting for the build").await;

    let own = || pr.new_run("build.yml");
    for other in [
        NewRun { workflow: "lint.yml".to_owned(), ..own() },
        NewRun { branch: "other".to_owned(), ..own() },
        NewRun { event: "pull_request", ..own() },
        NewRun { commit: w.repo.tip("main"), ..own() },
    ] {
        build(&w, other, built("wrong")).await;
        assert_plan(&pr, "pending", "has no `push` run");
    }
    assert_eq!(w.aws.calls_to("CreateChangeSet").len(), 0);

    build(&w, own(), built("one")).await;
    assert_eq!(pr.row("app"), "planned | 1 | 0 | 0 | 0");
    pr.review("reviewer", Verdict::Approved).await;
    assert_refused(&w, &pr, "`reviewer` is not among its approvers").await;
    pr.review("second-reviewer", Verdict::Approved).await;
    let reply = pr.says("author", "/apply").await;
    assert_eq!(w.aws.outputs("app").await["Label"], "one", "{reply}");
    let downloads = w.github.requests().into_iter().filter(|it| it.operation == "web/storage");
    assert_eq!(Vec::from_iter(downloads.map(|it| it.status)), [302, 200]);
    assert_eq!(openapi::departures(&w.github), [""; 0]);

    // Neither of these is made from the build, so neither waits for it.
    assert_eq!(w.open([("README.md", "")]).await.status("stackgate/apply").state, "success");
    let pr = w.open([("db.yaml", format!("{DB}\nDescription: new"))]).await;
    assert_plan(&pr, "success", "Whether this reaches `app` is not known");
    w.finish().await;
}

#[tokio::test]
async fn other_contents_void_the_approval_and_whoever_could_change_them_cannot_approve() {
    let w = repository("").await;
    let pr = w.open([("src/app", "1")]).await;
    pr.push_as("maintainer", [("README.md", "Any file can reach a build.")]).await;
    let run = build(&w, pr.new_run("build.yml"), built("one")).await;
    assert!(pr.approve("maintainer").await.contains("counts for nothing"));
    pr.approve("reviewer").await;

    w.github.set_webhooks(Webhooks::Lost);
    run.run_again("second-reviewer");
    run.succeed("site", built("two"));
    run.run_again("admin");
    run.end("success");
    w.github.set_webhooks(Webhooks::Delivered);
    assert_refused(&w, &pr, "`reviewer` approved an earlier plan").await;
    for rebuilder in ["second-reviewer", "admin"] {
        assert!(pr.approve(rebuilder).await.contains("counts for nothing"), "{rebuilder}");
    }
    pr.approve("reviewer").await;
    pr.says("author", "/apply").await;
    assert_eq!(w.aws.outputs("app").await["Label"], "two");
    w.finish().await;
}

#[tokio::test]
async fn a_build_that_cannot_be_used_fails_the_plan_and_says_what_to_do() {
    let w = repository("").await;
    let pr = w.open([(".github/workflows/build.yml", "on: push")]).await;
    let run = w.repo.start_build(pr.new_run("build.yml"));
    assert!(pr.says("author", "/plan").await.contains("has not ended"));
    let steps: [(&dyn Fn(), &str); 5] = [
        (&|| run.end("failure"), "ended in `failure`. Fix it and push"),
        (&|| run.succeed("other", built("one")), "has no artifact `site`"),
        (
            &|| run.succeed("site", built("one").with("../../db.yaml", "")),
            "is not a path inside its folder",
        ),
        (&|| (run.succeed("site", built("one")), run.corrupt()).0, "does not have the digest"),
        (&|| (run.expire(), run.end("success")).0, "has expired. Run it again"),
    ];
    for (step, expected) in steps {
        step();
        w.idle().await;
        assert_plan(&pr, "failure", expected);
    }
    run.succeed("site", built("one"));
    w.idle().await;
    assert_plan(&pr, "success", "edits the workflow of a build");

    pr.push([("gen/out/app.yaml", APP)]).await;
    assert_plan(&pr, "failure", "git tracks `gen/out`");
    pr.push(Files::new().without("gen/out/app.yaml").symlink("gen", "src")).await;
    assert_plan(&pr, "failure", "`gen` is a file, a symlink or a submodule");

    w.github.withhold_permission("actions");
    w.restart().await;
    assert_plan(
        &w.open([("src/app", "2")]).await,
        "failure",
        "lacks the permission `actions: read`",
    );
    w.finish().await;
}

#[tokio::test]
async fn a_forks_build_is_read_only_after_plan_and_while_its_runs_agree() {
    let w = repository("").await;
    let fork = NewPull { fork: true, ..NewPull::by("stranger") };
    let pr = w.watch(w.repo.open_as(fork, [("src/app", "1")]));
    build(&w, pr.new_run("build.yml"), built("one")).await;
    assert_plan(&pr, "pending", "this is from a fork");
    assert!(w.github.requests().iter().all(|it| !it.path.contains("/actions/")));

    pr.says("reviewer", "/plan").await;
    assert_eq!(pr.row("app"), "planned | 1 | 0 | 0 | 0");
    build(&w, pr.new_run("build.yml"), built("one")).await;
    assert_plan(&pr, "success", "1 to create");
    build(&w, pr.new_run("build.yml"), built("two")).await;
    assert_plan(&pr, "failure", "whose artifacts differ");
    w.finish().await;
}

#[tokio::test]
async fn a_stack_that_may_be_tied_to_an_unbuilt_one_is_masked_and_waits_if_it_changes_an_output() {
    let w = repository("").await;
    let secret = "correct-horse";
    let exporting = APP.replace("Value: !Ref Label", "Value: !Ref Label, Export: {Name: label}");
    w.aws.deploy("app", &exporting, &[("Label", secret)]).await;
    let reader = DB.replace("Topic}", "Topic, Properties: {DisplayName: !ImportValue label}}");
    let pr = w.open([("db.yaml", &*reader)]).await;
    assert_plan(&pr, "success", "Whether this reaches `app` is not known");
    assert!(!pr.plan_comment().contains(secret), "{}", pr.plan_comment());

    pr.push([("db.yaml", format!("{DB}\nOutputs: {{Name: {{Value: new}}}}"))]).await;
    assert_plan(&pr, "pending", "Waiting for the build `site`");
    w.github.set_webhooks(Webhooks::Lost);
    build(&w, pr.new_run("build.yml"), built("one")).await;
    w.github.set_webhooks(Webhooks::Delivered);
    assert_refused(&w, &pr, "0 of 1").await;
    w.finish().await;
}

#[tokio::test]
async fn a_built_template_may_use_only_tracked_files_that_are_among_its_sources() {
    let w = repository("").await;
    let pr = w.open([("src/child.yaml", DB), ("other/child.yaml", DB)]).await;
    let parent = |folder: &str| {
        let child = format!(
            "{{Type: AWS::CloudFormation::Stack, Properties: {{TemplateURL: ../../{folder}/child.yaml}}}}"
        );
        Files::new()
            .with("app.json", "{}")
            .with("app.yaml", format!("Resources: {{Child: {child}}}"))
    };
    build(&w, pr.new_run("build.yml"), parent("other")).await;
    assert_plan(&pr, "failure", "A built template uses `other/child.yaml`");
    build(&w, pr.new_run("build.yml"), parent("src")).await;
    assert!(!pr.plan_comment().contains("A built template uses"), "{}", pr.plan_comment());
    w.finish().await;
}

#[tokio::test]
async fn a_merge_that_waits_for_its_build_can_be_cancelled() {
    let w = repository("apply: after-merge, approvals: 0").await;
    let pr = w.open([("src/app", "1")]).await;
    build(&w, pr.new_run("build.yml"), built("one")).await;
    let commit = pr.squash("admin").await;
    pr.says("admin", "/cancel").await;
    build(
        &w,
        NewRun { commit, branch: "main".to_owned(), ..pr.new_run("build.yml") },
        built("one"),
    )
    .await;
    assert_eq!(w.aws.executed(), [""; 0]);
    pr.says("admin", "/apply").await;
    assert_eq!(w.aws.executed(), ["app"], "{:?}", pr.replies());
    w.finish().await;
}

#[tokio::test]
async fn a_merge_is_applied_once_the_merged_commit_is_built() {
    let w = repository("apply: after-merge").await;
    let pr = w.open([("src/app", "1")]).await;
    build(&w, pr.new_run("build.yml"), built("one")).await;
    pr.review("reviewer", Verdict::Approved).await;
    let commit = pr.squash("admin").await;
    assert_eq!(w.aws.executed(), [""; 0]);
    assert_eq!(w.repo.status(&commit, "stackgate/apply").unwrap().state, "pending");

    let on_main =
        NewRun { commit: commit.clone(), branch: "main".to_owned(), ..pr.new_run("build.yml") };
    let run = w.repo.start_build(on_main);
    run.end("failure");
    w.idle().await;
    run.run_again("author");
    run.succeed("site", built("one"));
    w.idle().await;
    assert_eq!(w.aws.executed(), ["app"], "{:?}", pr.replies());
    assert_eq!(w.repo.status(&commit, "stackgate/apply").unwrap().state, "success");

    run.run_again("author");
    run.succeed("site", built("two"));
    w.idle().await;
    assert_eq!(w.aws.executed(), ["app"]);
    w.finish().await;
}

#[tokio::test]
async fn a_build_whose_end_is_listed_late_is_planned() {
    let files = [("stackgate.yml", CONFIG), ("db.yaml", DB), ("src/app", "0")];
    let w = world(files).env("STACKGATE_GITHUB_LAG", "500ms").start().await;
    let pr = w.open([("src/app", "1")]).await;
    let run = w.repo.start_build(pr.new_run("build.yml"));
    w.github.stick_reads("actions/list-workflow-runs", 2);
    run.succeed("site", built("one"));
    w.finish().await;
    assert_plan(&pr, "success", "`app`");
}
