//! The pictures in `docs/images`, taken of a real run of the demo's pull request.

use testkit::browser::Browser;
use testkit::{demo, tools};
use tokio::net::TcpListener;

use super::*;

#[tokio::test]
#[ignore = "rewrites docs/images; run scripts/screenshots"]
async fn take() {
    let stackgate = std::path::Path::new(env!("CARGO_BIN_EXE_stackgate"));
    let (w, pull) = demo::open(stackgate, Timing::default()).await.unwrap();
    w.idle().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let conversation = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(demo::serve_page(listener, pull.clone()));
    let images = tools::checkout().join("docs/images");
    let browser = Browser::start().await;

    browser.view(980, "light").await;
    browser.open(&conversation).await;
    browser.until("document.querySelector('button.command') != null").await;
    browser.run("document.body.style.fontFamily = 'Inter, sans-serif'").await;
    let is_topic = "it => it.querySelector('summary code')?.innerText == 'topic'";
    browser
        .run(&format!("[...document.querySelectorAll('details')].find({is_topic}).open = true"))
        .await;
    // GitHub draws the Mermaid graph and the stand-in does not, so the picture ends above it.
    let last = "[...document.querySelectorAll('article details')].at(-1)";
    browser
        .run(&format!("while ({last}.nextElementSibling) {last}.nextElementSibling.remove()"))
        .await;
    browser.screenshot("article", 1400, &images.join("comment.png")).await;

    w.github.sign_in_as("reviewer");
    browser.open(&pull.status("stackgate/plan").target_url.unwrap()).await;
    for scheme in ["light", "dark"] {
        browser.view(1100, scheme).await;
        browser.screenshot("body", 1400, &images.join(format!("plan-{scheme}.png"))).await;
    }

    let pr = w.watch(pull);
    pr.approve("author").await;
    pr.approve_destructive("reviewer").await;
    pr.says("author", "/apply").await;
    pr.merge("author").await;
    browser.view(1100, "light").await;
    browser.open(&format!("{}/repos/acme/infra", w.url())).await;
    browser.screenshot("body", 900, &images.join("repository.png")).await;
}
