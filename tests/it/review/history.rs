//! What the pages and the audit log say of what has happened.

use serde_json::Value;
use testkit::browser::Browser;
use testkit::cli::Run;
use testkit::github::Verdict;
use testkit::world::until;

use super::sign_in::{get, session};
use super::*;

#[tokio::test]
async fn the_pages_and_the_log_follow_a_cancelled_apply_another_and_an_unlock() {
    let (w, browser) = tokio::join!(deployed(repository().sign_in()), Browser::start());
    let pr = w.open([renamed_topic()]).await;
    let (page, home) = (plan_page(&pr), format!("{}/repos/acme/infra", w.url()));
    pr.approve("author").await;
    pr.review("reader", Verdict::Approved).await;
    start_a_long_apply(&w, &pr).await;
    pr.says("reviewer", "/cancel").await;

    browser.view(390, "light").await;
    browser.open(&home).await;
    let network = row(&browser, "network").await;
    for expected in ["no apply is on record", "failed", "left as UPDATE_ROLLBACK_COMPLETE"] {
        assert_mentions(&network, expected);
    }
    for why in ["author is the author", "reader has no write access"] {
        assert_mentions(&browser.text().await, &format!("did not count {why}"));
    }

    browser.open(&page).await;
    assert_mentions(&browser.text().await, "What went wrong");
    pr.now().says("author", "/apply");
    browser
        .until("document.querySelector('.live') && events.innerText.includes('executing')")
        .await;
    assert!(!browser.text().await.contains("What went wrong"), "that was the attempt before");
    assert_mentions(&row(&browser, "app").await, "waiting");
    assert_eq!(browser.run("events.scrollWidth <= events.clientWidth").await, true);
    let lowest =
        "Math.min(...[...document.querySelectorAll('header a')].map(it => it.offsetHeight))";
    assert_eq!(browser.run(lowest).await, 44);
    a_server_that_hangs_is_noticed(&w, &browser).await;

    browser.view(240, "light").await;
    browser.run("graph.scrollLeft = 20; graph.focus({preventScroll: true})").await;
    w.aws.wait_for_status("network", "UPDATE_IN_PROGRESS").await;
    w.aws.finish_execution("network");
    browser.until_it_shows("Applied: ").await;
    let kept = browser.run("[graph.scrollLeft, document.activeElement.id, outdated.hidden].join()");
    assert_eq!(kept.await, "20,graph,true");

    w.idle().await;
    pr.says("admin", "/unlock").await;
    browser.until_it_shows("no longer holds the lock").await;
    assert_mentions(&browser.text().await, "Apply again, to take the locks back");
    pr.says("author", "/apply").await;
    let applied = pr.head();
    pr.push([("network.yaml", NETWORK.replace("one", "two"))]).await;
    browser.until_it_shows("The changes below are of an earlier plan").await;

    browser.open(&home).await;
    let network = row(&browser, "network").await;
    assert_mentions(&network, &format!("{} from #1, by author", &applied[..7]));
    assert!(!network.contains("failed"), "{network}");
    let exported =
        browser.run("fetch(document.querySelector('[href$=jsonl]').href).then(it => it.text())");
    the_export_has_the_whole_story(&w, exported.await.as_str().unwrap()).await;
    assert_eq!(browser.complaints().await, [""; 0]);
    w.finish().await;
}

/// The text of the first row of a table that is about this stack.
async fn row(browser: &Browser, stack: &str) -> String {
    let rows = "[...document.querySelectorAll('tbody tr')].map(it => it.innerText)";
    let found = browser.run(&format!("{rows}.find(it => it.startsWith('{stack}'))")).await;
    found.as_str().unwrap().to_owned()
}

async fn a_server_that_hangs_is_noticed(w: &World, browser: &Browser) {
    browser.run("window.real = AbortSignal.timeout.bind(AbortSignal)").await;
    browser.run("AbortSignal.timeout = () => real(200); scrollTo(0, 9999)").await;
    let service = w.service();
    service.freeze();
    let in_view = "(box => box.height > 0 && box.top > 0 && box.bottom <= innerHeight)";
    browser.until(&format!("{in_view}(offline.getBoundingClientRect())")).await;
    assert_eq!(browser.run("document.querySelector('.live').offsetHeight").await, 0);
    service.wake();
    browser.run("AbortSignal.timeout = real").await;
    browser.until("offline.hidden").await;
}

async fn the_export_has_the_whole_story(w: &World, exported: &str) {
    let audit = async |args: &[&str]| {
        Run::of(tokio::process::Command::from(w.command()).arg("audit").args(args)).await
    };
    assert_eq!(audit(&["--repository", "ACME/infra"]).await.ok().stdout, exported);
    assert_eq!(audit(&["--since", "2999-01-01"]).await.ok().stdout, "");
    audit(&["--repository", "acme/infa"]).await.exits(1).says("It knows acme/infra");
    audit(&["--since", "2026-03-02T14:05"]).await.exits(2).says("write a day");

    let lines =
        Vec::from_iter(exported.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    let of_app = lines.iter().filter(|line| line["member"] != "network");
    let deed = |line: &Value| {
        let mark = if line["not_counted"].is_string() { " in vain" } else { "" };
        format!("{} {}{mark}", line["actor"].as_str().unwrap(), line["action"].as_str().unwrap())
    };
    let expected = [
        "author approved in vain",
        "stackgate did not count",
        "reader approved in vain",
        "stackgate did not count",
        "reviewer approved destructive",
        "author began applying",
        "reviewer cancelled",
        "stackgate did not apply",
        "author began applying",
        "author applied",
        "admin unlocked",
        "author locked again",
    ];
    assert_eq!(Vec::from_iter(of_app.clone().map(deed)), expected, "{exported}");
    let of = |action: &str| of_app.clone().find(|line| line["action"] == action).unwrap();
    let (approved, applied) = (&of("approved destructive")["digest"], of("applied"));
    assert_ne!(approved, &applied["digest"]);
    let forecast = format!("within the approved forecast `{}`", &approved.as_str().unwrap()[7..39]);
    assert_mentions(applied["detail"].as_str().unwrap(), &forecast);
    assert_eq!((&applied["repository"], &applied["number"]), (&"acme/infra".into(), &1.into()));
}

#[tokio::test]
async fn a_drift_check_puts_every_stack_on_the_page_and_no_value() {
    const SIZE: &str = "Resources:
  Size: {Type: AWS::SSM::Parameter, Properties: {Name: /size, Type: String, Value: small}}";
    let config = "version: 1\ncomponents: {size: {template: size.yaml}, new: {template: new.yaml}}";
    let new = "Resources: {Topic: {Type: AWS::SNS::Topic}}";
    let files = [("stackgate.yml", config), ("size.yaml", SIZE), ("new.yaml", new)];
    let w = world(files).sign_in().env("STACKGATE_DRIFT_INTERVAL", "24h").prepare().await;
    w.aws.deploy("size", SIZE, &[]).await;
    w.aws.put_parameter("/size", "enormous").await;
    w.start_service().await;
    until("the check has ended", async || !w.repo.issues().is_empty()).await;

    let page = get(&format!("{}/repos/acme/infra", w.url()), &session(&w, "reader").await).await;
    let page = page.text().await.unwrap();
    let row = |stack| page.split("<tr>").find(|it| it.contains(&format!(">{stack}<"))).unwrap();
    for expected in ["outside stackgate", "drifted", "changed by hand: <code>Size</code>"] {
        assert_mentions(row("size"), expected);
    }
    for expected in ["no such stack", "differs"] {
        assert_mentions(row("new"), expected);
    }
    assert!(page.contains(w.aws.account()) && !page.contains("enormous"), "{page}");
    w.finish().await;
}
