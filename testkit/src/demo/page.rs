//! A pull request's page, where a person reads the plan, approves and applies.

use anyhow::Result;
use askama::Template;
use axum::extract::{Form, State};
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use axum::routing::get;
use pulldown_cmark::{Event, Options, Parser};
use serde::Deserialize;
use tokio::net::TcpListener;

use crate::github::{Comment, Issue, Pull, Review, Status, Verdict};

const PEOPLE: [&str; 3] = ["reviewer", "author", "reader"];

#[derive(Template)]
#[template(path = "demo/page.html", blocks = ["live"])]
struct Page {
    repo: String,
    issue: Issue,
    branch: String,
    base: String,
    timeline: Vec<Entry>,
    statuses: Vec<Status>,
    /// Each line with its class.
    diff: Vec<(&'static str, String)>,
    people: [&'static str; 3],
}

struct Entry {
    id: u64,
    author: String,
    action: &'static str,
    html: String,
    seen_by_bot: bool,
}

impl From<Comment> for Entry {
    fn from(comment: Comment) -> Self {
        let html = markdown(&comment.body, comment.is_by_bot());
        let action = if comment.earlier.is_empty() { "commented" } else { "commented · edited" };
        Self {
            id: comment.id,
            action,
            html,
            seen_by_bot: !comment.reactions.is_empty(),
            author: comment.author,
        }
    }
}

/// Only HTML that is `trusted` stays HTML.
fn markdown(text: &str, trusted: bool) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_GFM | Options::ENABLE_STRIKETHROUGH;
    let events = Parser::new_ext(text, options).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) if !trusted => Event::Text(text),
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

impl From<Review> for Entry {
    fn from(Review { id, author, body, .. }: Review) -> Self {
        Self {
            id,
            author,
            action: "approved these changes",
            html: markdown(&body, false),
            seen_by_bot: false,
        }
    }
}

impl Page {
    fn of(pull: &Pull) -> Self {
        let (repo, head) = (pull.repo(), pull.head());
        let comments = pull.comments().into_iter().map(Entry::from);
        let mut timeline: Vec<_> =
            comments.chain(pull.reviews().into_iter().map(Entry::from)).collect();
        timeline.sort_by_key(|entry| entry.id);
        let statuses =
            ["stackgate/plan", "stackgate/apply"].map(|context| repo.status(&head, context));
        Self {
            repo: repo.name().to_owned(),
            issue: pull.issue(),
            branch: pull.branch(),
            base: pull.base(),
            timeline,
            statuses: statuses.into_iter().flatten().collect(),
            diff: repo
                .git(&["diff", &format!("{}...{head}", pull.base())])
                .lines()
                .filter_map(diff_line)
                .collect(),
            people: PEOPLE,
        }
    }
}

fn diff_line(line: &str) -> Option<(&'static str, String)> {
    let (class, text) = match line.split_at_checked(1)? {
        _ if line.starts_with("--- ") => return None,
        _ if line.starts_with("+++ ") => ("file", line.trim_start_matches("+++ b/")),
        ("+", _) => ("added", line),
        ("-", _) => ("removed", line),
        ("@", _) => ("gap", "⋯"),
        (" ", _) => ("same", line),
        _ => return None,
    };
    Some((class, text.to_owned()))
}

#[derive(Deserialize)]
struct Act {
    login: String,
    body: String,
    approve: Option<String>,
}

async fn act(
    State(pull): State<Pull>,
    Form(act): Form<Act>,
) -> Result<Redirect, (StatusCode, &'static str)> {
    if act.approve.is_some() && act.login == pull.issue().author {
        return Err((
            StatusCode::UNPROCESSABLE_ENTITY,
            "Authors can't approve their own pull request.",
        ));
    }
    if act.approve.is_some() {
        pull.review_saying(&act.login, Verdict::Approved, &act.body);
    } else if !act.body.trim().is_empty() {
        pull.says(&act.login, &act.body);
    }
    Ok(Redirect::to("/"))
}

fn html(template: &impl Template) -> Result<Html<String>, StatusCode> {
    template.render().map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

/// Serves the page at `/` until the future is dropped.
pub async fn serve_page(listener: TcpListener, pull: Pull) -> Result<()> {
    pull.show_at(format!("http://{}/", listener.local_addr()?).parse()?);
    let whole = async |State(pull): State<Pull>| html(&Page::of(&pull));
    let live = async |State(pull): State<Pull>| html(&Page::of(&pull).as_live());
    let router = axum::Router::new().route("/", get(whole).post(act)).route("/live", get(live));
    Ok(axum::serve(listener, router.with_state(pull)).await?)
}
