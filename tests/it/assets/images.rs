//! Images, in a terminal.

use testkit::faults::{Fault, When};
use testkit::oci::Layout;

use super::{API, App, bootstrapped, hash, published};

#[tokio::test]
async fn an_image_is_pushed_at_apply_whatever_answers_are_lost_and_a_tag_is_never_moved() {
    let (aws, project) = bootstrapped().await;
    let (repository, base) = (aws.cdk_repository(), vec![7; (6 << 20) + 1]);
    let (layout, digest) = Layout::of(&[&base, b"one"]);
    App::new().with_image("one", None).synth(&project);
    project.run("check").await.ok().says("is not built");
    project
        .plan()
        .await
        .exits(1)
        .says(&format!("there is no `cdk.out/images/{}.tar`", hash("one")));

    App::new().with_image("one", Some(layout.tar())).synth(&project);
    assert_eq!(project.plan().await.ok().member(API)["assets"][0]["digest"], digest);
    assert_eq!(published(&aws), [""; 0]);
    aws.faults().add(When::named("UploadLayerPart").nth(2), Fault::FailAfter);
    for action in ["InitiateLayerUpload", "CompleteLayerUpload", "PutImage"] {
        aws.faults().add(When::named(action).once(), Fault::FailAfter);
    }
    project.apply().await.ok();
    assert_eq!(aws.image(&repository, &hash("one")).await, Some(digest));

    // What is deployed need not be built again, and a build that differs is not deployed.
    App::new().with_image("one", None).synth(&project);
    assert_eq!(project.plan().await.ok().member(API)["operation"], "nothing");
    let (other, other_digest) = Layout::of(&[b"one", b"two"]);
    App::new().with_image("one", Some(other.tar())).synth(&project);
    project.plan().await.ok().says("is not deployed");

    let before = published(&aws).len();
    App::new().with_image("two", Some(other.tar())).synth(&project);
    project.plan().await.ok();
    project.apply().await.ok();
    assert_eq!(published(&aws)[before..], ["a layer".to_owned(), hash("two")]);
    assert_eq!(aws.image(&repository, &hash("two")).await, Some(other_digest));

    // Someone else's image gets the tag while the layers are on their way.
    App::new().with_image("three", Some(Layout::of(&[b"three"]).0.tar())).synth(&project);
    project.plan().await.ok();
    let held = aws.faults().add(When::named("CompleteLayerUpload"), Fault::HoldAfter);
    let (applied, ()) = tokio::join!(project.apply(), async {
        held.reached().await;
        aws.put_image(&repository, &hash("three"), "{}").await;
        held.release();
    });
    applied.exits(1).says("overwrites nothing");
    assert!(!published(&aws).contains(&hash("three")));
    project.plan().await.exits(1).says("overwrites nothing");
    assert_eq!(aws.executed(), ["Api", "Api"]);
}
