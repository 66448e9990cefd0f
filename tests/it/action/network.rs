//! The Action in a company's network: the installer, GitHub's API, git and the artifact storage.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use testkit::company::CompanyNetwork;
use testkit::github::Options;

use super::runner::Runner;
use super::{ONE, approve, serve, topic};
use crate::builds::{CONFIG, built};

#[tokio::test]
async fn every_client_uses_the_proxy_and_trusts_the_private_authority() {
    let enterprise = Options { enterprise: true, ..Options::default() };
    let mut runner = Runner::start_on(enterprise, [("stackgate.yml", CONFIG)]).await;
    let mut network = CompanyNetwork::start().await;
    runner.github.move_behind(&network.serve(&runner.github.web_url()).await);
    let releases = "inputs.releases-url".to_owned();
    let plain = runner.context[&releases].clone();
    let pull = runner.repo.open([("src/app", "1")]);
    runner.repo.start_build(pull.new_run("build.yml")).succeed("site", built("one"));
    let event = runner.event();
    runner.run_event(&event).await.ends("failed", 1).step.says("set SSL_CERT_FILE");

    runner.context.insert(releases, network.serve(&plain).await);
    runner.env.insert("SSL_CERT_FILE".to_owned(), network.ca_file().display().to_string());
    runner.env.insert("HTTPS_PROXY".to_owned(), network.proxy_url.clone());
    network.take_connections();
    runner.run_event(&event).await.ends("planned", 0);
    let (through, past) = network.take_connections();
    assert!(through > 0 && past == 0, "{through} through the proxy, {past} past it");

    runner.env.insert("NO_PROXY".to_owned(), "localhost,127.0.0.1".to_owned());
    approve(&pull);
    runner.says(&pull, "author", "/apply").await.ends("applied", 0);
    let (through, past) = network.take_connections();
    assert!(through == 0 && past > 0, "{through} through the proxy, {past} past it");
}

#[tokio::test]
async fn a_token_follows_redirects_within_its_origin_and_no_further() {
    let mut runner = Runner::with_topic(ONE).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    // Each server sends a request on to its own `/moved`, and from there to the `next` one.
    let mover = |name: &'static str, next: Option<String>| {
        let seen = seen.clone();
        Router::new().fallback(move |uri: Uri, headers: HeaderMap| {
            let has_moved = uri.path() == "/moved";
            seen.lock().unwrap().push((name, has_moved, headers.contains_key("authorization")));
            std::future::ready(match (has_moved, &next) {
                (false, _) => Redirect::temporary("/moved").into_response(),
                (true, Some(next)) => Redirect::temporary(next).into_response(),
                (true, None) => StatusCode::IM_A_TEAPOT.into_response(),
            })
        })
    };
    let (other, _other) = serve(mover("other", None)).await;
    let (api, _api) = serve(mover("api", Some(other))).await;
    runner.env.insert("GITHUB_API_URL".to_owned(), api);
    runner.repo.open(topic("new"));
    runner.run().await.ends("failed", 1);

    let seen = seen.lock().unwrap();
    let with_token = Vec::from_iter(seen.iter().filter(|it| it.2).map(|it| (it.0, it.1)));
    assert_eq!(with_token, [("api", false), ("api", true)]);
}
