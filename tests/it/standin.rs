//! The GitHub stand-in is only useful while it is as strict as GitHub, and shaped like it.

use std::process::Command;

use octocrab::{EncodingKey, Octocrab};
use reqwest::Method;
use serde_json::{Value, json};
use testkit::github::{self, GitHub, NewPull, Options, Repo, Verdict, Webhooks, openapi};

const REPO: &str = "/repos/acme/infra";

struct Client {
    github: GitHub,
    token: String,
}

impl Client {
    /// `request` is a method and a path, with `~` for the repository.
    async fn send(&self, request: &str, body: Value) -> (u16, Value) {
        let (method, path) = request.split_once(' ').unwrap();
        let url = format!("{}{}", self.github.api_url(), path.replace('~', REPO));
        let mut request = browser().request(Method::from_bytes(method.as_bytes()).unwrap(), url);
        if !body.is_null() {
            request = request.json(&body);
        }
        let response = request.bearer_auth(&self.token).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap_or_default())
    }

    async fn ok(&self, request: &str, body: Value) -> Value {
        let (status, reply) = self.send(request, body).await;
        assert!(status < 300, "{request}: {status} {reply}");
        reply
    }

    async fn get(&self, paths: &str) {
        for path in paths.split_whitespace() {
            self.ok(&format!("GET {path}"), Value::Null).await;
        }
    }
}

fn browser() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).user_agent("test");
    builder.redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

fn start() -> (Client, Repo) {
    let github = GitHub::with(Options { enterprise: true, ..Options::default() });
    let repo = github.repo("acme/infra", [("a.txt", "one")]);
    let token = repo.actions_token(&["contents", "pull_requests", "issues", "statuses", "checks"]);
    (Client { github, token }, repo)
}

fn app(github: &GitHub, id: u64) -> Octocrab {
    let key = EncodingKey::from_rsa_pem(github::private_key_pem().as_bytes()).unwrap();
    Octocrab::builder().base_uri(github.api_url()).unwrap().app(id.into(), key).build().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Follows a browser flow as far as its one-time code.
async fn code_from(request: reqwest::RequestBuilder) -> String {
    let response = request.send().await.unwrap();
    let back = url::Url::parse(response.headers()["location"].to_str().unwrap()).unwrap();
    back.query_pairs().find(|(name, _)| name == "code").unwrap().1.into_owned()
}

#[tokio::test]
async fn every_route_and_event_is_shaped_as_github_describes_it() {
    let (client, repo) = start();
    tour_pull_requests(&client, &repo).await;
    tour_git_data(&client).await;
    tour_app(&client.github, &repo).await;

    assert_eq!(openapi::undescribed_routes(), [""; 0]);
    assert_eq!(openapi::departures(&client.github), [""; 0]);
    let requests = client.github.requests();
    let toured = |id: &&str| requests.iter().any(|request| request.operation == *id);
    let missed: Vec<_> = github::operations().map(|(id, ..)| id).filter(|id| !toured(id)).collect();
    assert_eq!(missed, [""; 0], "add these routes to the tour");

    client.send("POST ~/statuses/main?colour=red", json!({"state": "fine"})).await;
    assert_eq!(openapi::departures(&client.github).len(), 2, "the check can fail");
}

async fn tour_pull_requests(client: &Client, repo: &Repo) {
    repo.open_suites_at_each_push();
    let pull = repo.open([("b.txt", "two")]);
    let preference = json!({"app_id": github::APP_ID, "setting": false});
    client
        .ok("PATCH ~/check-suites/preferences", json!({"auto_trigger_checks": [preference]}))
        .await;
    repo.open_as(NewPull { fork: true, draft: true, ..NewPull::by("stranger") }, [("c", "")]);
    repo.push("main", [("d.txt", "four")]);
    pull.update_branch("author");
    let head = pull.rebase("author");
    pull.dismiss("admin", pull.review("reviewer", Verdict::Approved));
    let said = pull.says("reviewer", "hello");
    pull.edit_comment("author", said, "bye");
    pull.delete_comment("author", said);

    let comment = client.ok("POST ~/issues/1/comments", json!({"body": "a"})).await;
    let comment = format!("~/issues/comments/{}", comment["id"]);
    client.ok(&format!("PATCH {comment}"), json!({"body": "b"})).await;
    client.ok(&format!("POST {comment}/reactions"), json!({"content": "eyes"})).await;
    client.ok("POST ~/issues", json!({"title": "t", "body": "b", "labels": ["drift"]})).await;
    client.ok("PATCH ~/issues/3", json!({"state": "closed"})).await;
    client.ok(&format!("POST ~/statuses/{head}"), json!({"state": "success"})).await;
    let run = client.ok("POST ~/check-runs", json!({"name": "n", "head_sha": head})).await;
    client.ok(&format!("PATCH ~/check-runs/{}", run["id"]), json!({"conclusion": "success"})).await;
    client.get("~ ~/pulls ~/pulls/2 ~/pulls/1/reviews ~/issues/1/comments").await;
    client.get("~/issues?state=all ~/collaborators/maintainer/permission ~/branches/main").await;
    client.get("~/compare/main...change-1 ~/commits/change-1/statuses").await;
    client.get("~/commits/change-1/check-runs ~/commits/change-1/pulls ~/activity").await;
    client.get("~/issues/1/events ~/issues/3").await;
    client.get(&format!("{comment} ~/actions/runs/{}", repo.start_run())).await;
    client.ok(&format!("DELETE {comment}"), Value::Null).await;

    repo.start_build(pull.new_run("build.yml")).succeed("out", [("a", "")]);
    let runs = client.ok("GET ~/actions/workflows/build.yml/runs?event=push", Value::Null).await;
    let run = format!("~/actions/runs/{}", runs["workflow_runs"][0]["id"]);
    client.get(&format!("{run}/attempts/1")).await;
    let listed = client.ok(&format!("GET {run}/artifacts?name=out"), Value::Null).await;
    let download = format!("GET ~/actions/artifacts/{}/zip", listed["artifacts"][0]["id"]);
    assert_eq!(client.send(&download, Value::Null).await.0, 302);

    pull.rerun_check("author");
    pull.set_draft(true);
    pull.set_draft(false);
    pull.close("author");
    pull.reopen("author");
    pull.retarget("author", "main");
    pull.enqueue("author");
    pull.merge("author");
    assert_eq!(repo.git(&["ls-tree", "--name-only", "main"]), "a.txt\nb.txt\nd.txt");
}

async fn tour_git_data(client: &Client) {
    let blob = client.ok("POST ~/git/blobs", json!({"content": "lock"})).await;
    let entry = json!({"path": "a/b", "mode": "100644", "type": "blob", "sha": blob["sha"]});
    let tree = client.ok("POST ~/git/trees", json!({"tree": [entry]})).await;
    let commit =
        client.ok("POST ~/git/commits", json!({"message": "m", "tree": tree["sha"]})).await;
    client.ok("POST ~/git/refs", json!({"ref": "refs/locks/app", "sha": commit["sha"]})).await;
    client.ok("PATCH ~/git/refs/locks/app", json!({"sha": commit["sha"]})).await;
    client.get("~/git/ref/locks/app ~/git/matching-refs/locks/").await;
    for (kind, object) in [("blobs", blob), ("trees", tree), ("commits", commit)] {
        client.get(&format!("~/git/{kind}/{}", text(&object["sha"]))).await;
    }
    client.ok("DELETE ~/git/refs/locks/app", Value::Null).await;
}

async fn tour_app(github: &GitHub, repo: &Repo) {
    github.send_webhooks_to(&format!("{}/login/oauth/access_token", github.web_url()));
    github.set_webhooks(Webhooks::Lost);
    repo.push("main", [("e.txt", "five")]);
    github.team("acme/platform", &["reviewer"]);
    let app = app(github, github::APP_ID);
    let paths = "/app /app/installations /app/hook/config /app/hook/deliveries \
        /app/hook/deliveries/1 /repos/acme/infra/installation";
    for path in paths.split_whitespace() {
        let _: Value = app.get(path, None::<&()>).await.unwrap();
    }
    let _: Value = app.post("/app/hook/deliveries/1/attempts", None::<&()>).await.unwrap();
    let token: Value = app.post("/app/installations/1/access_tokens", None::<&()>).await.unwrap();
    let client = Client { github: github.clone(), token: text(&token["token"]).to_owned() };
    client.get("/installation/repositories /orgs/acme/teams/platform/memberships/reviewer").await;
    let account = github::id_of(github::APP_LOGIN);
    client
        .get(&format!("/orgs/acme/teams/platform /users/stackgate%5Bbot%5D /user/{account}"))
        .await;

    let (web, back) = (github.web_url(), "http://127.0.0.1/back");
    let query = [("client_id", github::CLIENT_ID), ("redirect_uri", back)];
    let code = code_from(browser().get(format!("{web}/login/oauth/authorize")).query(&query)).await;
    let form = [query[0], ("client_secret", &github.client_secret()), ("code", &code)];
    let exchange = browser().post(format!("{web}/login/oauth/access_token")).form(&form);
    let reply = exchange.header("accept", "application/json").send().await.unwrap();
    let token = text(&reply.json::<Value>().await.unwrap()["access_token"]).to_owned();
    let user = Client { github: github.clone(), token };
    user.get("/user /user/installations /user/installations/1/repositories").await;

    let form = [("manifest", json!({"url": back, "redirect_url": back}).to_string())];
    let code = code_from(browser().post(format!("{web}/settings/apps/new")).form(&form)).await;
    client.ok(&format!("POST /app-manifests/{code}/conversions"), Value::Null).await;
}

#[tokio::test]
async fn it_refuses_what_github_refuses() {
    let (client, repo) = start();
    let head = repo.open([("b.txt", "two")]).head();
    client.github.repo("acme/other", [("a.txt", "one")]);
    let status = format!("POST ~/statuses/{head}");
    let described = |description: &str| json!({"state": "success", "description": description});
    let lock = json!({"ref": "refs/locks/app", "sha": head});
    for (case, request, body, expected) in [
        (
            "the longest comment",
            "POST ~/issues/1/comments",
            json!({"body": "é".repeat(65_536)}),
            201,
        ),
        ("a longer one", "POST ~/issues/1/comments", json!({"body": "e".repeat(65_537)}), 422),
        ("a long status", &status, described(&"e".repeat(141)), 422),
        ("an emoji in a status", &status, described("🚀"), 422),
        ("a new ref", "POST ~/git/refs", lock.clone(), 201),
        ("a ref that exists", "POST ~/git/refs", lock, 422),
        (
            "a branch's rewind",
            "PATCH ~/git/refs/heads/change-1",
            json!({"sha": repo.tip("main")}),
            422,
        ),
        ("another ref's", "PATCH ~/git/refs/locks/app", json!({"sha": repo.tip("main")}), 200),
        ("another repository", "GET /repos/acme/other", Value::Null, 404),
        ("a missing permission", "GET /orgs/acme/teams/a/memberships/b", Value::Null, 403),
        ("a token for a JWT", "GET /app", Value::Null, 401),
    ] {
        assert_eq!(client.send(request, body).await.0, expected, "{case}");
    }
    let stranger = app(&client.github, 1).get::<Value, _, ()>("/app", None).await;
    assert!(stranger.is_err(), "another App's JWT");
    client.github.limit_rate(0, 60);
    assert_eq!(client.send("GET ~", Value::Null).await.0, 403, "past the rate limit");
    client.github.expire_tokens();
    assert_eq!(client.send("GET ~", Value::Null).await.0, 401, "an expired token");
}

#[tokio::test]
async fn a_repositorys_workflows_share_1000_requests_an_hour() {
    let (Client { github, .. }, repo) = start();
    for remaining in ["999", "998"] {
        let request = browser().get(format!("{}{REPO}", github.api_url()));
        let reply = request.bearer_auth(repo.actions_token(&[])).send().await.unwrap();
        assert_eq!(reply.headers()["x-ratelimit-remaining"], remaining);
    }
}

#[tokio::test]
async fn octocrab_follows_its_pages() {
    let (Client { github, .. }, repo) = start();
    let pull = repo.open([("b.txt", "two")]);
    let said: Vec<_> = (0..5).map(|_| pull.says("reviewer", "hello")).collect();
    github.limit_pages(2);
    let crab = app(&github, github::APP_ID).installation(1.into()).unwrap();
    let first = crab.issues("acme", "infra").list_comments(1).send().await.unwrap();
    assert_eq!(first.items.len(), 2);
    let all = crab.all_pages(first).await.unwrap();
    assert_eq!(all.iter().map(|comment| comment.id.0).collect::<Vec<_>>(), said);
}

#[test]
fn git_fetches_a_pinned_commit_only_with_a_token() {
    let (client, repo) = start();
    let pull = repo.open([("a.txt", "two")]);
    let pinned = pull.head();
    pull.force_push("author", [("a.txt", "three")]);
    let folder = tempfile::tempdir().unwrap();
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(&folder).env("GIT_TERMINAL_PROMPT", "0").env("no_proxy", "*");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        let output = git.args(args).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };
    git(&["init", "--bare"]).unwrap();
    let with_token = repo.clone_url().replace("//", &format!("//x-access-token:{}@", client.token));

    assert_eq!(git(&["fetch", "--depth=1", &repo.clone_url(), &pinned]), None);
    git(&["fetch", "--depth=1", &with_token, &pinned]).unwrap();
    assert_eq!(git(&["show", "FETCH_HEAD:a.txt"]).unwrap(), "two");
}

#[test]
fn its_signature_matches_githubs_test_vector() {
    assert_eq!(
        github::signature("It's a Secret to Everybody", b"Hello, World!"),
        "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    );
}
