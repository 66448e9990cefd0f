//! Back, a second tab, signing out, and addresses that lead nowhere.

use testkit::browser::Browser;
use testkit::demo;
use tokio::net::TcpListener;

use super::*;

#[tokio::test]
async fn no_way_through_the_pages_misleads_or_ends_without_a_next_step() {
    let (w, browser) = tokio::join!(deployed(repository().sign_in()), Browser::start());
    let pr = w.open([renamed_topic()]).await;
    let page = plan_page(&pr);
    w.github.sign_in_as("reader");

    the_controls_agree_with_the_list_after_back(&browser, &page).await;
    each_address_leads_on(&w, &browser, &page).await;
    a_page_goes_with_its_session(&w, &browser, &page).await;
    the_demo_links_back_and_passes_a_reviews_text_on(&w, &browser, &pr).await;
    assert_eq!(browser.complaints().await, [""; 0]);
}

async fn the_controls_agree_with_the_list_after_back(browser: &Browser, page: &str) {
    let (member, shown) =
        ("document.querySelector('select').value", "changes.querySelectorAll('details').length");
    browser.open(&format!("{page}?member=app")).await;
    browser.follow(&format!("{member} = ''; changes.querySelector('button').click()")).await;
    assert_eq!(browser.run(shown).await, 2);
    browser.follow("history.back()").await;
    assert_eq!(browser.run(&format!("[{member}, {shown}].join()")).await, "app,1");
    assert_mentions(&browser.text().await, "The filter shows 1 of 2 resources");

    for (query, expected) in [("member=gone", "gone,0"), ("q=APP&page=x&q=netw", ",1")] {
        browser.open(&format!("{page}?{query}")).await;
        assert_eq!(browser.run(&format!("[{member}, {shown}].join()")).await, expected, "{query}");
    }
}

async fn each_address_leads_on(w: &World, browser: &Browser, page: &str) {
    for (path, expected) in [
        ("/repos/acme/infra/pull/1/", "Plan: "),
        ("/repos/acme/infra/pull/1/files", "Plan: "),
        ("/repos/acme/infra/?before=x", "What is deployed"),
        ("/repos/acme/infra/pull/99", "#99 on GitHub"),
        ("/repos/acme/infra/pull/abc", "Open acme/infra"),
        ("/repos/acme/missing", "ask its admins for access"),
        ("/repos/%ff/infra", "No such page"),
        ("/repos?name=infra", "That names no repository"),
        ("/plans", "No such page"),
    ] {
        browser.open(&format!("{}{path}", w.url())).await;
        assert_mentions(&browser.text().await, expected);
    }
    let paste = format!(
        "document.querySelector('main input').value = '{}/acme/infra/pull/1/files'",
        w.github.web_url()
    );
    browser.follow(&format!("{paste}; document.querySelector('main button').click()")).await;
    assert_eq!(browser.run("location.href").await, page);
}

async fn a_page_goes_with_its_session(w: &World, browser: &Browser, page: &str) {
    let assert_gone = async |why: &str| {
        browser.until_it_shows(why).await;
        assert!(!browser.text().await.contains("network"));
    };
    let sign_in_again = async || {
        browser.follow("document.querySelector('#trouble .primary').click()").await;
        assert_eq!(browser.run("location.href").await, page);
        assert_mentions(&browser.text().await, "network");
    };
    browser.follow("document.querySelector('header button').click()").await;
    browser.follow("history.back()").await;
    assert_gone("You are signed out").await;
    sign_in_again().await;

    // As another tab would.
    browser.run("fetch('/auth/sign-out', {method: 'POST'}).then(it => it.ok)").await;
    assert_gone("You are signed out").await;
    w.github.sign_in_as("second-reviewer");
    sign_in_again().await;

    browser.open(&format!("{}/repos/acme/infra", w.url())).await;
    w.repo.set_role("second-reviewer", None);
    // An open page would take up to a minute to have GitHub asked again.
    browser.run("fetch(location.href).then(it => it.ok)").await;
    assert_gone("Nothing to show").await;
}

async fn the_demo_links_back_and_passes_a_reviews_text_on(
    w: &World,
    browser: &Browser,
    pr: &PullRequest<'_>,
) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    tokio::spawn(demo::serve_page(listener, pr.now().clone()));
    tokio::task::yield_now().await;
    browser.open(&pr.url()).await;
    let review = "document.querySelector('[name=approve]').click()";
    browser.run(&format!("document.querySelector('textarea').value = '/apply'; {review}")).await;
    browser.until_it_shows("text holds no commands").await;
    w.finish().await;
}
