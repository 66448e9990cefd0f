use testkit::faults::{Fault, When};
use testkit::receiver::{Mood, Receiver};

use super::*;
use crate::action::runner::Runner;
use crate::review::sign_in::{get, session};

const RULES: &str = "approvals: 2, emergency: ['@Maintainer']";

#[tokio::test]
async fn an_emergency_applies_only_the_plan_that_a_listed_person_saw_and_is_reviewed_once() {
    let w = started(RULES, Builder::sign_in).await;
    let loosened = files("emergency: ['@author']").into_iter().chain(app("two"));
    let pr = w.open(testkit::github::Files::from_iter(loosened)).await;
    let first = emergency(&pr, "down");
    assert_says(&pr.says("author", &first).await, "does not have `author`. Ask `@maintainer`");

    pr.push(app("three")).await;
    let command = emergency(&pr, "checkout is down, @acme/all <b>");
    let changed = pr.says("maintainer", &first).await;
    assert_says(&changed, &format!("repeat the command with `{}`", pr.digest()));

    // The plan comment was someone else's text when the command was written.
    let held = w.faults.add(When::named("issues/list-comments").once(), Fault::HoldBefore);
    pr.now().edit_comment("author", pr.plan().id, &pr.plan_comment().replace("three", "harmless"));
    held.reached().await;
    let said = pr.now().says("maintainer", &command);
    held.release();
    w.idle().await;
    assert_says(&pr.replies_after(said).concat(), "while one of stackgate's was altered");
    assert!(w.aws.executed().is_empty() && reviews(&w.repo).is_empty());

    let opening = w.faults.add(When::named("issues/create").once(), Fault::HoldAfter);
    let executing = w.faults.add(When::named("ExecuteChangeSet").once(), Fault::HoldAfter);
    let said = pr.now().says("maintainer", &command);
    for held in [opening, executing] {
        held.reached().await;
        w.restart().await;
        held.release();
    }
    w.idle().await;
    assert_eq!(w.aws.executed(), ["app"]);
    let [review] = &reviews(&w.repo)[..] else { panic!("{:#?}", w.repo.issues()) };
    let reply = pr.replies_after(said).concat();
    assert_says(
        &reply,
        &format!("Applied `app`.\n\nThis was an emergency. Review it in #{}.", review.number),
    );
    for part in
        ["`maintainer` declared", "down, `@acme/all` &lt;b>", "update `Topic`", "Applied `app`."]
    {
        assert_says(&review.body, part);
    }
    assert!(review.closed_at.is_none());

    // It was no approval, so the next change needs those as ever.
    pr.push(app("four")).await;
    assert_says(&pr.says("maintainer", "/apply").await, "has 0 of 2 approvals");
    let audit = w.audit_log().await;
    let began = Vec::from_iter(audit.iter().filter(|it| it.contains("began applying")));
    assert!(
        matches!(began[..], [it] if it.starts_with("maintainer began applying in an emergency app")
        && it.ends_with("reason: checkout is down, @acme/all <b>")),
        "{audit:#?}"
    );
    assert_eq!(audit[0], "author was refused an emergency : down");
    let page = get(&format!("{}/repos/acme/infra", w.url()), &session(&w, "reader").await).await;
    let page = page.text().await.unwrap();
    assert_says(&page, r#"<span class="action bad">began applying in an emergency</span>"#);
    assert!(page.contains("checkout is down") && !page.contains("<b>"), "{page}");
    w.finish().await;
}

#[tokio::test]
async fn the_action_obeys_an_unedited_emergency_and_notifies_before_it_ends() {
    let slack = Receiver::start(Mood::Throttling(1)).await;
    let mut runner = Runner::start(files(RULES)).await;
    runner.context.insert("inputs.notify-slack-url".into(), slack.url.clone());
    runner.aws.deploy("app", &topic("one"), &[]).await;
    let pull = runner.repo.open(app("two"));
    runner.run().await.ends("planned", 0);
    let command = emergency(&pull, "down");

    let said = pull.says("maintainer", &command);
    let event = runner.event();
    pull.edit_comment("author", said, &format!("{command}\nor not"));
    runner.run_event(&event).await.ends("refused", 3);
    assert_says(&pull.replies().concat(), "the comment was edited");
    assert!(runner.aws.executed().is_empty());

    pull.says("maintainer", &command);
    let (job, ()) = tokio::join!(runner.run(), async {
        let is_done = async || pull.replies().concat().contains("Review it in #");
        testkit::world::until("the apply has ended", is_done).await;
        slack.set_mood(Mood::Accepting);
    });
    let job = job.ends("applied", 0);
    assert_eq!((runner.aws.executed(), reviews(&runner.repo).len()), (vec!["app".to_owned()], 1));
    let titles = Vec::from_iter(
        slack.received(Mood::Accepting).into_iter().map(|it| it.json["text"].clone()),
    );
    assert_eq!(titles, ["Emergency apply in acme/infra#1", "Applied in acme/infra#1"]);
    assert!(!format!("{}{}", job.step, job.summary).contains(testkit::receiver::SECRET_PATH));
}
