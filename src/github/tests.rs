//! The real client and parser, against the stand-in.

use std::time::Duration;

use axum::extract::{Path, RawQuery};
use axum::routing::get;
use serde_json::json;
use testkit::faults::{Fault, When};
use testkit::github::{self as stand_in, GitHub, Verdict};
use testkit::limits::stated;

use super::*;
use crate::model::{CommitSha, PullNumber};
use crate::render::{Annotation, AnnotationLevel, CheckOutput};

struct Fixture {
    github: GitHub,
    repo: stand_in::Repo,
    pull: stand_in::Pull,
    number: PullNumber,
    client: Client,
}

impl Fixture {
    /// On Enterprise Server, whose routes have a prefix that must be kept.
    async fn new(timeout: Duration) -> Self {
        let github = GitHub::with(stand_in::Options { enterprise: true, ..Default::default() });
        let repo = github.repo("acme/infra", [("a", "1")]);
        let pull = repo.open([("a", "2")]);
        let options = Options {
            api_url: github.api_url(),
            timeout,
            write_interval: Duration::ZERO,
            write_burst: 1,
        };
        let key = stand_in::private_key_pem().to_string().into();
        let app = App::new(&options, stand_in::APP_ID, &key).unwrap();
        let name = Repo { id: repo.id() as i64, full_name: repo.name().to_owned() };
        let client = app.client(repo.installation() as i64, &name).await.unwrap();
        Self { number: PullNumber(pull.number() as i64), github, repo, pull, client }
    }

    async fn patient() -> Self {
        Self::new(Duration::from_secs(60)).await
    }
}

fn parse(event: &stand_in::Event) -> Option<Event> {
    Event::parse(&event.name, event.payload.to_string().as_bytes()).unwrap()
}

#[tokio::test]
async fn lists_are_read_to_their_last_page() {
    let it = Fixture::patient().await;
    it.github.limit_pages(2);
    let said: Vec<_> = (0..5).map(|n| it.pull.says("reviewer", &n.to_string()) as i64).collect();
    let comments = it.client.comments(it.number).await.unwrap();
    assert_eq!(comments.iter().map(|comment| comment.id).collect::<Vec<_>>(), said);
}

#[tokio::test]
#[ignore = "run by scripts/check-limits"]
async fn a_list_past_the_limit_is_an_error_and_never_a_short_list() {
    // The stand-in makes a whole list for each page. Here the route says how many pages there are.
    let page = async |Path(pages): Path<usize>, RawQuery(query): RawQuery| {
        let nth = query.unwrap().strip_prefix("page=").map_or(1, |nth| nth.parse().unwrap());
        let rel = if nth < pages { "next" } else { "first" };
        ([("link", format!("</?page={}>; rel=\"{rel}\"", nth + 1))], format!("[{nth}]"))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api_url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/{pages}", get(page))).into_future(),
    );
    let api = Api::anonymous(&Options { api_url, ..Options::default() }).unwrap();

    let most = stated("Pages of a list from GitHub", 1000);
    assert_eq!(api.list::<usize>(&format!("/{most}")).await.unwrap(), Vec::from_iter(1..=most));
    let error = api.list::<usize>(&format!("/{}", most + 1)).await.unwrap_err().to_string();
    assert!(error.contains("GET /1001") && error.contains("more than 1000 pages"), "{error}");
}

#[tokio::test]
async fn a_comment_that_may_be_stored_is_not_sent_again() {
    let it = Fixture::patient().await;
    it.github.faults().add(When::named("issues/create-comment").once(), Fault::FailAfter);
    assert!(it.client.create_comment(it.number, "once").await.is_err());
    let [comment] = &it.client.comments(it.number).await.unwrap()[..] else { panic!("not one") };
    assert!(it.client.is_us(comment.user.as_ref().unwrap()));
}

#[tokio::test]
async fn a_read_outlasts_errors_and_a_hung_connection() {
    let it = Fixture::new(Duration::from_secs(2)).await;
    it.github.faults().add(When::named("pulls/get").once(), Fault::Hang);
    it.github.faults().add(When::named("repos/get").once(), Fault::FailBefore);
    assert_eq!(it.client.pull(it.number).await.unwrap().head.sha.as_str(), it.pull.head());
    assert_eq!(it.client.repository().await.unwrap().default_branch, "main");
}

#[tokio::test]
async fn only_a_404_is_read_as_missing() {
    let Fixture { github, client, .. } = Fixture::patient().await;
    assert_eq!(client.branch_tip("no such/branch#1").await.unwrap(), None);
    assert!(!client.is_team_member("acme", "platform", &"reviewer".into()).await.unwrap());
    assert!(client.update_comment(1, "text").await.unwrap().is_none());

    github.faults().add(When::any(), Fault::Deny);
    assert!(client.branch_tip("main").await.is_err());
    assert!(client.is_team_member("acme", "platform", &"reviewer".into()).await.is_err());
    assert!(client.update_comment(1, "text").await.is_err());
    assert!(client.permission(&"reviewer".into()).await.is_err());
}

#[tokio::test]
async fn a_token_is_for_one_repository_and_is_renewed() {
    let Fixture { github, repo, client, .. } = Fixture::patient().await;
    github.repo("acme/other", [("a", "1")]);
    let other = client.api.get::<Repository>("/repos/acme/other").await;
    assert!(matches!(other.unwrap_err().status(), Some(403 | 404)));
    client.git_token().await.unwrap();
    assert_eq!(github.tokens().len(), 1);

    github.expire_tokens();
    assert_eq!(client.branch_tip("main").await.unwrap(), Some(repo.tip("main").into()));
    assert_eq!(github.tokens().len(), 2);
}

#[tokio::test]
async fn a_spent_rate_limit_is_waited_out_without_asking() {
    let Fixture { github, client, .. } = Fixture::patient().await;
    client.repository().await.unwrap();
    github.limit_rate(1, 2);
    for _ in 0..2 {
        client.repository().await.unwrap();
    }
    assert!(github.requests().iter().all(|request| request.status < 400));
}

#[tokio::test]
async fn annotations_past_one_request_all_arrive() {
    let it = Fixture::patient().await;
    let annotation = |line| Annotation {
        path: "a".to_owned(),
        start_line: line,
        end_line: line,
        level: AnnotationLevel::Warning,
        title: "title".to_owned(),
        message: "message".to_owned(),
    };
    let run = CheckRun {
        name: "stackgate".to_owned(),
        external_id: "1".to_owned(),
        conclusion: Conclusion::Success,
        details_url: None,
        output: CheckOutput {
            title: "title".to_owned(),
            summary: "é".repeat(40_000),
            annotations: (1..=120).map(annotation).collect(),
        },
    };
    it.client.create_check_run(&it.pull.head().into(), &run).await.unwrap();
    assert_eq!(it.pull.check_runs()[0].annotations.len(), 120);
}

#[test]
fn a_pull_requests_life_becomes_events() {
    let github = GitHub::start();
    let repo = github.repo("acme/infra", [("a", "1")]);
    repo.push("release", [("b", "1")]);
    let pull = repo.open([("a", "2")]);
    let before = CommitSha::from(pull.head());
    pull.push_as("reviewer", [("a", "3")]);
    pull.dismiss("maintainer", pull.review("reviewer", Verdict::Approved));
    pull.set_draft(true);
    pull.set_draft(false);
    pull.retarget("author", "release");
    pull.close("author");
    pull.reopen("author");
    pull.merge("maintainer");

    let events: Vec<_> = github.events().iter().filter_map(parse).collect();
    let story = events.iter().filter_map(|event| match &event.kind {
        EventKind::Pull { action, .. } => Some(format!("{} {action:?}", event.sender.login)),
        EventKind::Review { review, .. } => Some(format!("{:?}", review.state)),
        _ => None,
    });
    let pushed = format!("reviewer Pushed {{ before: {before:?} }}");
    let expected = [
        "author Opened",
        &pushed,
        "Approved",
        "Dismissed",
        "author Drafted",
        "author Ready",
        "author Retargeted",
        "author Closed",
        "author Reopened",
        "maintainer Merged",
    ];
    assert_eq!(story.collect::<Vec<_>>(), expected);
}

#[test]
fn of_a_comment_only_a_command_is_kept() {
    let github = GitHub::start();
    github.repo("acme/infra", [("a", "1")]).open([("a", "2")]).says("author", "text");
    let mut event = github.events().pop().unwrap();
    for (body, command) in [
        ("/apply prod \r\nprivate words", Some("/apply prod")),
        ("\n  /plan", Some("/plan")),
        ("private words\n/apply", None),
        ("> /apply", None),
        (&format!("/apply{}prod", " ".repeat(5000)), None),
    ] {
        event.payload["comment"]["body"] = json!(body);
        let EventKind::Comment { action, .. } = parse(&event).unwrap().kind else {
            panic!("{body}")
        };
        let stored = json!(action);
        assert_eq!(stored["created"]["command"], json!(command), "{body}");
        assert!(!stored.to_string().contains("private"), "{stored}");
    }
    assert!(!parse(&event).unwrap().kind.is_on_issue());
    event.payload["issue"].as_object_mut().unwrap().remove("pull_request");
    assert!(parse(&event).unwrap().kind.is_on_issue());
}
