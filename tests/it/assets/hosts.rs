//! Assets that come from a build, through the service and the Action.

use serde_json::json;
use testkit::faults::{Fault, When};
use testkit::oci::Layout;

use super::{App, CONFIG, hash, published, unzipped};
use crate::action::runner::Runner;
use crate::world;

pub fn repository() -> [(&'static str, String); 2] {
    let builds =
        "builds: {shop: {workflow: build.yml, artifact: app, path: cdk.out, sources: [src]}}";
    [("stackgate.yml", format!("{CONFIG}{builds}")), ("src/app", "0".to_owned())]
}

fn app(version: &str, code: &str) -> App {
    let app = App::new().with_code(version, &[("index.js", code), ("run.sh", "1")]);
    app.with_image("image", Some(Layout::of(&[b"layer"]).0.tar()))
}

#[tokio::test]
async fn only_the_approved_contents_are_published_and_a_crash_does_not_repeat_that() {
    let w = world(repository()).start().await;
    w.aws.bootstrap_cdk().await;
    let pr = w.open([("src/app", "1")]).await;
    let run = w.repo.start_build(pr.new_run("build.yml"));
    let rebuild = async |app: App| {
        run.run_again("author");
        run.succeed("app", app);
        w.idle().await;
    };
    run.succeed("app", app("one", "approved"));
    w.idle().await;
    pr.approve("reviewer").await;

    rebuild(app("one", "swapped")).await;
    let reply = pr.says("author", "/apply").await;
    assert!(reply.contains("`reviewer` approved an earlier plan"), "{reply}");
    let elsewhere = json!(format!("cdk-hnb659fds-assets-999999999999-{}", w.aws.region()));
    let misdirected = app("one", "approved");
    rebuild(
        misdirected.edit_asset("one", |it| it["destinations"]["here"]["bucketName"] = elsewhere),
    )
    .await;
    assert!(pr.plan_comment().contains("is meant for the bucket"), "{}", pr.plan_comment());
    pr.says("author", "/apply").await;
    assert_eq!((published(&w.aws), w.aws.executed()), (vec![], vec![]));

    rebuild(app("one", "approved")).await;
    pr.approve("reviewer").await;
    let held = w.faults.add(When::named("PutObject").containing(".zip").once(), Fault::HoldAfter);
    pr.now().says("author", "/apply");
    held.reached().await;
    w.restart().await;
    held.release();
    w.idle().await;
    assert_eq!(w.aws.executed(), ["Api"], "{:#?}", pr.replies());
    assert_eq!(unzipped(&w.aws, "one").await, ["644 index.js approved", "755 run.sh 1"]);
    assert_eq!(published(&w.aws).iter().filter(|it| it.ends_with(".zip")).count(), 1);

    pr.push([("src/app", "2")]).await;
    w.repo.start_build(pr.new_run("build.yml")).succeed("app", app("two", "hidden-code"));
    w.idle().await;
    let comment = pr.plan_comment();
    assert!(comment.contains(r#"~     Child/Handler/Code: "index.js""#), "{comment}");
    assert!(
        !["run.sh", "hidden-code", "Worker"].iter().any(|it| comment.contains(it)),
        "{comment}"
    );
    w.finish().await;
}

#[tokio::test]
async fn the_action_publishes_what_its_build_made() {
    let runner = Runner::start(repository()).await;
    runner.aws.bootstrap_cdk().await;
    let pull = runner.repo.open([("src/app", "1")]);
    runner.repo.start_build(pull.new_run("build.yml")).succeed("app", app("one", "code"));
    runner.run().await.ends("planned", 0);
    assert_eq!(published(&runner.aws), [""; 0]);
    crate::action::approve(&pull);
    runner.says(&pull, "author", "/apply").await.ends("applied", 0);
    assert_eq!(unzipped(&runner.aws, "one").await, ["644 index.js code", "755 run.sh 1"]);
    assert!(runner.aws.image(&runner.aws.cdk_repository(), &hash("image")).await.is_some());
}
