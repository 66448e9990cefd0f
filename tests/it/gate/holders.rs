//! A lock of another repository can always be released, whatever has become of its holder.

use testkit::github::Webhooks;

use super::*;

fn files() -> [(&'static str, String); 2] {
    [("stackgate.yml", config("approvals: 0", APP)), ("app.yaml", topic("one"))]
}

/// Has a pull request of a new repository apply `app`, and so lock it.
async fn holder<'w>(w: &'w World, repository: &str) -> PullRequest<'w> {
    let pr = w.watch(w.github.repo(repository, files()).open(app(repository)));
    w.idle().await;
    assert_applied(w, &pr).await;
    pr
}

#[tokio::test]
async fn a_lock_ends_with_its_holder_in_another_repository() {
    let w = world(files()).start().await;
    deploy(&w, "app", &topic("one")).await;
    let (closed, pr) = (holder(&w, "acme/closed").await, w.open(app("two")).await);
    assert_says(&pr.says("author", "/unlock").await, "holds no locks");
    assert_refused(&w, &pr, "is locked by").await;
    w.github.set_webhooks(Webhooks::Lost);
    closed.now().close("author");
    w.github.set_webhooks(Webhooks::Delivered);
    assert_applied(&w, &pr).await;
    pr.says("author", "/unlock").await;

    holder(&w, "acme/deleted").await.repo().delete();
    assert_refused(&w, &pr, "say `/unlock` here").await;
    assert_says(&pr.says("author", "/unlock").await, "Unlocked");
    assert_applied(&w, &pr).await;
    w.finish().await;
}

#[tokio::test]
async fn a_lock_of_a_repository_that_is_no_longer_served_can_be_released() {
    for merged in [true, false] {
        let settings = world(files()).env("STACKGATE_REPOSITORIES", "");
        let w = settings.config("repositories: [acme/*]").start().await;
        deploy(&w, "app", &topic("one")).await;
        let old = holder(&w, "acme/old").await;
        std::fs::write(w.folder().join("server.yml"), "repositories: [acme/infra]").unwrap();
        w.restart().await;
        let pr = w.open(app("two")).await;
        assert_refused(&w, &pr, "say `/unlock` here").await;
        if merged {
            old.merge("author").await;
        } else {
            assert_says(&pr.says("author", "/unlock").await, "Unlocked");
            assert_says(&pr.plan_comment(), "is diverged by");
        }
        assert_applied(&w, &pr).await;
        w.finish().await;
    }
}
