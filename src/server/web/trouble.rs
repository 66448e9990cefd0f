//! Why a page cannot be shown, and the page that says so and what to do next.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::time::timeout;
use tracing::error;

use super::page::{self, Frame};
use super::place::Place;
use super::{Web, sign_in};
use crate::render::Text;

/// A person waits for this, so it is far less than a job would give GitHub.
const DEADLINE: Duration = Duration::from_secs(8);

/// A page, or why there is none.
pub type Served = Result<Response, Trouble>;

/// Why a page cannot be shown. [`explain`] turns it into a page.
#[derive(Clone)]
pub enum Trouble {
    /// The person signed out, or the session is over.
    SignedOut,
    /// With the page that it was to lead to.
    SignInFailed(String),
    /// A repository that is missing and one that is hidden look the same.
    NotFound,
    NoPlan,
    /// The first plan has begun.
    Planning,
    NoSuchPage,
    /// What was typed on the home page names no repository.
    NotAPlace,
    Fault,
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        error!("Could not serve a page: {error:#}");
        Self::Fault
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

#[derive(Template)]
#[template(path = "web/trouble.html")]
struct TroublePage {
    frame: Frame,
    title: &'static str,
    advice: &'static str,
    /// Each label with its address, the likeliest first.
    links: Vec<(String, String)>,
    /// Whether to offer the form that opens a repository.
    asks: bool,
}

/// Gives every request a deadline, and every failure a page with a next step.
pub async fn explain(State(web): State<Arc<Web>>, request: Request, next: Next) -> Response {
    let (user, uri) = (web.user(request.headers()), request.uri().clone());
    let mut response = timeout(DEADLINE, next.run(request)).await.unwrap_or_else(|_| {
        Trouble::from(anyhow::anyhow!("GitHub or the database took too long")).into_response()
    });
    let trouble = match response.extensions_mut().remove::<Trouble>() {
        Some(trouble) => trouble,
        // The router's own refusals, such as of a number that is none.
        None if response.status().is_client_error() => Trouble::NoSuchPage,
        None => return response,
    };
    let (status, title, advice) = trouble.words();
    let frame = web.frame(user.as_ref());
    let links = trouble.links(&frame, &uri);
    let asks = user.is_some()
        && matches!(trouble, Trouble::NotFound | Trouble::NoSuchPage | Trouble::NotAPlace);
    (status, page::html(&TroublePage { frame, title, advice, links, asks })).into_response()
}

impl Trouble {
    fn words(&self) -> (StatusCode, &'static str, &'static str) {
        match self {
            Self::SignedOut => {
                (StatusCode::BAD_REQUEST, "You are signed out", "Sign in to see this page.")
            }
            Self::SignInFailed(_) => (
                StatusCode::BAD_REQUEST,
                "You are not signed in",
                "The sign-in was cancelled, took too long, or began in another browser.",
            ),
            Self::NotFound => (
                StatusCode::NOT_FOUND,
                "Nothing to show",
                "There is no such repository here, or you cannot read it on GitHub. Check its name, \
                 ask its admins for access, or sign out and use another account. If you can read \
                 it, ask whoever runs this server to install the App there and to list it in \
                 `repositories`.",
            ),
            Self::NoPlan => (
                StatusCode::NOT_FOUND,
                "No plan",
                "stackgate has no plan for this number. Check it on GitHub: if it is open, say \
                 `/plan` there. Plans that were closed long ago are deleted.",
            ),
            Self::Planning => (
                StatusCode::NOT_FOUND,
                "No plan yet",
                "Its first plan has begun, and has not finished. The status `stackgate/plan` on \
                 GitHub says how that is going.",
            ),
            Self::NoSuchPage => (
                StatusCode::NOT_FOUND,
                "No such page",
                "A plan is at `/repos/OWNER/NAME/pull/NUMBER`, and a repository at \
                 `/repos/OWNER/NAME`.",
            ),
            Self::NotAPlace => (
                StatusCode::NOT_FOUND,
                "That names no repository",
                "Write `owner/name` or `owner/name#12`, or paste the address of a repository or a \
                 pull request.",
            ),
            Self::Fault => (
                StatusCode::SERVICE_UNAVAILABLE,
                "Try again",
                "GitHub or the database did not answer as expected. The server's log says more.",
            ),
        }
    }

    fn links(&self, frame: &Frame, uri: &Uri) -> Vec<(String, String)> {
        let (base, place) = (&frame.base, Place::of_path(uri.path()));
        let asked = uri.path_and_query().map_or("/", |it| it.as_str());
        // An open page asks at an address of its own, which is nothing to send a person to.
        let polled = place.as_ref().filter(|_| uri.path().ends_with("/live"));
        let here = polled.map_or(asked.to_owned(), Place::path);
        let link = |label: &str, address: String| Some((label.to_owned(), address));
        let sign_in =
            |to: &str| link("Sign in with GitHub", format!("{base}{}", sign_in::path(to)));
        let reload = |label| link(label, format!("{base}{here}"));
        let repository = place.as_ref().and_then(|it| {
            link(&format!("Open {}", it.repository), format!("{base}/repos/{}", it.repository))
        });
        let on_github = place.as_ref().and_then(|Place { repository, number }| {
            let number = (*number)?;
            link(
                &format!("#{number} on GitHub"),
                format!("{}/{repository}/pull/{number}", frame.github),
            )
        });
        let links = match self {
            Self::SignedOut => [sign_in(&here), None],
            Self::SignInFailed(to) => [sign_in(to), None],
            Self::NoPlan => [on_github, repository],
            Self::Planning => [reload("Reload"), on_github],
            Self::NoSuchPage => [repository, None],
            Self::Fault => [reload("Try again"), None],
            Self::NotFound | Self::NotAPlace => [None, None],
        };
        links.into_iter().flatten().collect()
    }
}

impl TroublePage {
    fn advice(&self) -> Text {
        self.advice.into()
    }
}
