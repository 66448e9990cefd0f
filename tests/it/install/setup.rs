//! `setup` with a browser's requests, then `serve` from what it wrote.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use regex::Regex;
use reqwest::{Client, Response, StatusCode};
use testkit::aws::Aws;
use testkit::background::free_port;
use testkit::cli::Project;
use testkit::faults::{Fault, When};
use testkit::github::{CLIENT_ID, GitHub, Options};
use testkit::tools::stackgate;
use testkit::world::until;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Child;

const CONFIG: &str = "version: 1\ncomponents: {app: {template: app.yaml}}";
const APP: &str = "Resources: {Topic: {Type: AWS::SNS::Topic}}";
const SECRETS: [&str; 3] = ["private-key.pem", "webhook-secret", "client-secret"];

/// A `setup` that waits for the browser.
struct Setup {
    child: Child,
    address: String,
    browser: Client,
}

impl Setup {
    async fn start(project: &Project, github: &GitHub, arguments: &str) -> Self {
        let mut command = project.command(stackgate());
        command.args(["setup", "--github-url", &github.web_url()]).args(arguments.split(' '));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        let address = loop {
            let line = lines.next_line().await.unwrap().expect("setup prints an address");
            if line.contains("http://127.0.0.1:") {
                break line.trim().to_owned();
            }
        };
        let browser = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { child, address, browser }
    }

    async fn get(&self, url: &str) -> Response {
        self.browser.get(url).send().await.unwrap()
    }

    /// Presses the page's button, and follows GitHub back.
    async fn submit(&self) -> Response {
        let page = self.get(&self.address).await.text().await.unwrap();
        let attribute = |name: &str| {
            let found = Regex::new(&format!(r#"{name}="([^"]*)""#)).unwrap();
            found.captures(&page).expect(name)[1].replace("&#34;", "\"")
        };
        let form = self.browser.post(attribute("action")).form(&[("manifest", attribute("value"))]);
        form.send().await.unwrap()
    }

    async fn output(mut self) -> String {
        let mut text = String::new();
        self.child.stdout.take().unwrap().read_to_string(&mut text).await.unwrap();
        assert!(self.child.wait().await.unwrap().success(), "{text}");
        text
    }
}

fn enterprise() -> GitHub {
    GitHub::with(Options { enterprise: true, ..Options::default() })
}

#[tokio::test]
async fn serve_plans_and_applies_with_what_setup_wrote() {
    let (aws, github) = (Aws::start().await, enterprise());
    let files = [("stackgate.yml", CONFIG), ("app.yaml", APP)];
    let repo = github.repo("acme/infra", files);
    let listen = format!("127.0.0.1:{}", free_port());
    let project = Project::new(files).on(&aws).with_env("STACKGATE_LISTEN", &listen);
    let project = project.with_env("STACKGATE_GITHUB_WRITE_INTERVAL", "0s");

    let arguments = format!("--organization acme --url http://{listen}");
    let setup = Setup::start(&project, &github, &arguments).await;
    let browser = setup.browser.clone();
    assert!(setup.submit().await.text().await.unwrap().contains("/installations/new"));
    let next_steps = setup.output().await;
    let serve = "serve --config stackgate-server/server.yml";
    assert!(next_steps.contains(serve), "{next_steps}");
    assert!(!next_steps.contains(&github.webhook_secret()));
    for file in SECRETS.iter().chain(&["server.yml"]) {
        let file = project.path().join("stackgate-server").join(file);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
    for secret in SECRETS {
        project.git(&["check-ignore", &format!("stackgate-server/{secret}")]);
    }

    let probe = "probe --config stackgate-server/server.yml";
    project.run(probe).await.exits(1).says("no server answers");
    let mut command = project.command(stackgate());
    let _server = command.args(serve.split(' ')).stderr(Stdio::null()).spawn().unwrap();
    until("the server is ready", async || project.run(probe).await.code == 0).await;
    let back = browser.get(format!("http://{listen}/done?code=x&state=x")).send().await.unwrap();
    assert_eq!(back.status(), StatusCode::NOT_FOUND, "the service has no setup route");

    // The stand-in now grants only what the manifest asked for.
    github.send_webhooks_to(&format!("http://{listen}/webhook"));
    let pull = repo.open([("app.yaml", APP.replace("Topic:", "Orders:"))]);
    until("the plan is published", async || !pull.comments().is_empty()).await;
    pull.says("reviewer", &format!("/approve {}", pull.digest()));
    until("the approval is answered", async || !pull.replies().is_empty()).await;
    pull.says("author", "/apply");
    until("the apply is answered", async || pull.replies().len() == 2).await;
    assert_eq!(pull.status("stackgate/apply").state, "success");
    assert_eq!(aws.executed(), ["app"]);
    assert!(github.requests().iter().all(|request| request.status != 403));

    let doctor = project.run("doctor --config stackgate-server/server.yml").await.ok();
    doctor.says("it has every permission and event").says("ok    App webhook").says("got 202");
}

#[tokio::test]
async fn only_the_printed_state_registers_and_a_failed_exchange_can_be_retried() {
    let (github, project) = (enterprise(), Project::new([("README.md", "")]));
    github.repo("acme/infra", [("README.md", "")]);
    let arguments = "--personal --url https://gate.example.com --repositories acme/a,acme/b-*";
    let setup = Setup::start(&project, &github, arguments).await;

    github.faults().add(When::named("apps/create-from-manifest").once(), Fault::FailBefore);
    let failed = setup.submit().await;
    assert_eq!(failed.status(), StatusCode::BAD_GATEWAY);
    let (back, (start, state)) =
        (failed.url().as_str(), setup.address.split_once("state=").unwrap());
    for url in [start, &back.replace(state, ""), &back.replace(state, &"0".repeat(32))] {
        assert_eq!(setup.get(url).await.status(), StatusCode::FORBIDDEN, "{url}");
    }
    assert!(!project.path().join("stackgate-server/server.yml").exists());

    assert_eq!(setup.get(back).await.status(), StatusCode::OK);
    setup.output().await;
    let settings = project.read("stackgate-server/server.yml");
    assert!(settings.contains(r#"repositories: ["acme/a","acme/b-*"]"#), "{settings}");

    let again = format!("setup --github-url {} {arguments}", github.web_url());
    project.run(&again).await.exits(1).says("is never overwritten");
    assert_eq!(project.read("stackgate-server/server.yml"), settings);
}

#[tokio::test]
async fn mistakes_are_refused_before_an_app_exists() {
    let project = Project::new([("file", "")]);
    for (arguments, code, message) in [
        ("--url https://g.example.com", 2, "--organization"),
        ("--personal --url g.example.com", 2, "starts with `https://`"),
        ("--personal --url https://g.example.com/webhook", 2, "`/webhook` is added"),
        ("--organization a/b --url https://g.example.com", 2, "only its name"),
        ("--personal --url https://g.example.com --repositories infra", 2, "owner/name"),
        ("--personal --url https://g.example.com --public --repositories */a", 1, "name its owner"),
        ("--personal --url https://g.example.com --out file/x", 1, "cannot write in file/x"),
    ] {
        let line = format!("setup --github-url http://127.0.0.1:1 {arguments}");
        project.run(&line).await.exits(code).says(message);
    }
}

#[tokio::test]
async fn an_outside_collaborator_can_sign_in_only_through_a_public_app() {
    let browser = Client::builder().no_proxy().tls_certs_only([]);
    let browser = browser.redirect(reqwest::redirect::Policy::none()).build().unwrap();
    for (flag, answer) in [("", StatusCode::NOT_FOUND), (" --public", StatusCode::FOUND)] {
        let (github, project) = (enterprise(), Project::new([("README.md", "")]));
        github.repo("acme/infra", [("README.md", "")]);
        let arguments = format!("--organization acme --url http://127.0.0.1:1{flag}");
        let setup = Setup::start(&project, &github, &arguments).await;
        setup.submit().await;
        let said = setup.output().await;
        assert_eq!(
            said.contains("only the members of acme can sign in"),
            flag.is_empty(),
            "{said}"
        );

        github.make_outsider("reader");
        github.sign_in_as("reader");
        let query =
            [("client_id", CLIENT_ID), ("redirect_uri", "http://127.0.0.1:1/auth/callback")];
        let page = browser.get(format!("{}/login/oauth/authorize", github.web_url())).query(&query);
        assert_eq!(page.send().await.unwrap().status(), answer, "{flag}");
    }
}
