//! Who gets a page, request by request.

use reqwest::{Client, Response, header, redirect};
use testkit::faults::{Fault, When};

use super::*;

/// A new connection each time, so that the replicas take turns.
pub async fn get(url: &str, cookie: &str) -> Response {
    let client = Client::builder().redirect(redirect::Policy::none()).no_proxy().build().unwrap();
    client.get(url).header(header::COOKIE, cookie).send().await.unwrap()
}

fn location(response: &Response) -> &str {
    response.headers()[header::LOCATION].to_str().unwrap()
}

fn cookie(response: &Response) -> String {
    let set = response.headers()[header::SET_COOKIE].to_str().unwrap();
    set.split(';').next().unwrap().to_owned()
}

/// The address that GitHub sends the person back to, and the cookie of the browser that set out.
async fn begin(w: &World, login: &str, to: &str) -> (String, String) {
    w.github.sign_in_as(login);
    let start = get(&format!("{}/auth/sign-in?to={to}", w.url()), "").await;
    (location(&get(location(&start), "").await).to_owned(), cookie(&start))
}

pub async fn session(w: &World, login: &str) -> String {
    let (callback, attempt) = begin(w, login, "/").await;
    cookie(&get(&callback, &attempt).await)
}

#[tokio::test]
async fn without_sign_in_there_are_no_pages_and_no_links() {
    let w = deployed(repository().env("STACKGATE_PUBLIC_URL", "http://127.0.0.1:1")).await;
    let pr = w.open([renamed_topic()]).await;
    assert_eq!(pr.status("stackgate/plan").target_url, None);
    for path in ["/", "/auth/sign-in", "/repos/acme/infra", "/repos/acme/infra/pull/1"] {
        assert_eq!(w.service().get(path).await.unwrap().0, 404, "{path}");
    }
}

#[tokio::test]
async fn a_sign_in_is_bound_to_its_browser_and_stays_on_the_site() {
    let w = repository().sign_in().start().await;
    let (callback, attempt) = begin(&w, "reader", "/repos/acme/infra").await;
    let (_, another) = begin(&w, "reader", "/").await;
    for (case, cookie) in [("no cookie", ""), ("another browser's", &another)] {
        assert_eq!(get(&callback, cookie).await.status(), 400, "{case}");
    }
    let (state_only, _) = callback.rsplit_once("state=").unwrap();
    assert_eq!(get(&format!("{state_only}state=other"), &attempt).await.status(), 400);
    assert_eq!(location(&get(&callback, &attempt).await), format!("{}/repos/acme/infra", w.url()));
    assert_eq!(get(&callback, &attempt).await.status(), 400, "a code works once");

    // Two tabs of one browser, and then a sign-in that is cancelled.
    let tabs = [
        begin(&w, "reader", "/repos/acme/one").await,
        begin(&w, "reader", "/repos/acme/two").await,
    ];
    let jar =
        std::collections::BTreeMap::from_iter(tabs.iter().map(|it| it.1.split_once('=').unwrap()));
    let jar = Vec::from_iter(jar.iter().map(|(name, value)| format!("{name}={value}"))).join("; ");
    for ((callback, _), name) in tabs.iter().zip(["one", "two"]) {
        assert_eq!(location(&get(callback, &jar).await), format!("{}/repos/acme/{name}", w.url()));
    }
    let (callback, attempt) = begin(&w, "reader", "/repos/acme/infra/pull/1").await;
    let cancelled = get(&callback.replace("code=", "error="), &attempt).await.text().await.unwrap();
    assert_mentions(&cancelled, "/auth/sign-in?to=%2Frepos%2Facme%2Finfra%2Fpull%2F1");

    for to in ["https://elsewhere.invalid", "@elsewhere.invalid", "/%0Aheader"] {
        let (callback, attempt) = begin(&w, "reader", to).await;
        assert_eq!(location(&get(&callback, &attempt).await), format!("{}/", w.url()), "{to}");
    }
}

#[tokio::test]
async fn any_replica_serves_a_reader_for_as_long_as_github_allows() {
    let w = deployed(repository().sign_in().postgres()).await;
    w.start_service().await;
    let pr = w.open([renamed_topic()]).await;
    let page = pr.status("stackgate/plan").target_url.unwrap();
    let pages =
        [page.clone(), format!("{page}/live?seen="), format!("{}/repos/acme/infra", w.url())];
    let (reader, stranger) = (session(&w, "reader").await, session(&w, "stranger").await);
    for url in &pages {
        let shown = get(url, &reader).await;
        let policy = shown.headers()[header::CONTENT_SECURITY_POLICY].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        assert_mentions(&shown.text().await.unwrap(), "network");
        assert_eq!(get(url, &stranger).await.status(), 404, "{url}");
        assert!([303, 400].contains(&get(url, "").await.status().as_u16()), "{url}");
    }
    let export = format!("{}/audit.jsonl", pages[2]);
    for (cookie, status) in [(&*reader, 200), (&stranger, 404), ("", 303)] {
        assert_eq!(get(&export, cookie).await.status(), status);
    }
    let missing = get(&format!("{}/repos/acme/missing", w.url()), &stranger).await;
    let hidden = get(&pages[2], &stranger).await;
    assert_eq!(missing.text().await.unwrap(), hidden.text().await.unwrap());

    let check = When::named("repos/get-collaborator-permission-level");
    w.faults.add(check.once(), Fault::Deny);
    assert_eq!(get(&page, &reader).await.status(), 503, "an error is no permission");
    w.repo.set_role("reader", None);
    assert_eq!(get(&page, &reader).await.status(), 404);

    let asked = w.github.requests().len();
    for _ in 0..40 {
        assert_eq!(get(&page, &stranger).await.status(), 404);
    }
    assert!(w.github.requests().len() - asked <= 20, "reloading spends no more of the rate limit");
    assert!(w.github.tokens().iter().all(|token| !w.logs().contains(token)));
}
