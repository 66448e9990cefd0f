//! GitHub's manifest flow, through two pages on loopback.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use askama::Template;
use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::files::NewApp;
use super::manifest::{AppPermission, PERMISSIONS, manifest};
use super::{GitHubSite, SettingsFolder};
use crate::github::{Api, Options, encode};
use crate::model::Digest;

/// How long GitHub's code is good for.
const PATIENCE: Duration = Duration::from_hours(1);

/// The App that is to be registered, and where.
pub struct Registration {
    pub name: String,
    pub public_url: Url,
    pub site: GitHubSite,
    /// `None` for a personal account.
    pub organization: Option<String>,
    /// Whether people outside the owner can sign in, and other accounts can install it.
    pub public: bool,
    /// Empty for all of the owner's.
    pub repositories: Vec<String>,
    pub folder: SettingsFolder,
}

struct Flow {
    registration: Registration,
    api: Api,
    origin: String,
    /// Known only to the terminal and to GitHub, so that no other page can plant an App of its own.
    state: String,
    /// Set once there is an App, after which the state opens nothing.
    outcome: Mutex<Option<Result<String>>>,
    done: CancellationToken,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct CallbackQuery {
    state: String,
    code: String,
}

#[derive(Template)]
#[template(path = "setup.html")]
enum Page<'a> {
    Start { target: String, manifest: String, public: bool, permissions: &'a [AppPermission] },
    Done { install: &'a str },
    Trouble { message: &'a str },
}

/// Gives `announce` the address to open, and returns the page where the saved App is installed.
pub async fn register(
    registration: Registration,
    port: u16,
    announce: impl FnOnce(&str),
) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("listening on 127.0.0.1:{port}"))?;
    let options = Options { api_url: registration.site.api_url.clone(), ..Options::default() };
    let flow = Arc::new(Flow {
        registration,
        api: Api::anonymous(&options)?,
        origin: format!("http://{}", listener.local_addr()?),
        state: hex::encode(rand::random::<[u8; 16]>()),
        outcome: Mutex::default(),
        done: CancellationToken::new(),
    });
    announce(&format!("{}/?state={}", flow.origin, flow.state));

    let pages = Router::new().route("/", get(start)).route("/done", get(finish));
    let server = axum::serve(listener, pages.with_state(flow.clone()))
        .with_graceful_shutdown(flow.done.clone().cancelled_owned());
    // A browser may hold a spare connection open, which a graceful end would wait for.
    let over = async {
        let _ = tokio::time::timeout(PATIENCE, flow.done.cancelled()).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    };
    tokio::select! {
        served = server => served?,
        () = over => {}
    }
    let outcome = flow.outcome.lock().await.take();
    outcome.context("no App was registered within an hour; run `stackgate setup` again")?
}

async fn start(State(flow): State<Arc<Flow>>, Query(visit): Query<CallbackQuery>) -> Response {
    if !flow.admits(&visit) {
        return refused();
    }
    let Registration { name, public_url, site, organization, public, .. } = &flow.registration;
    let page = Page::Start {
        target: format!("{}?state={}", site.new_app_page(organization.as_deref()), flow.state),
        manifest: manifest(name, public_url, &format!("{}/done", flow.origin), *public).to_string(),
        public: *public,
        permissions: &PERMISSIONS,
    };
    respond(StatusCode::OK, &page)
}

/// Its own task, since a browser that leaves must not interrupt the saving of the key.
async fn finish(State(flow): State<Arc<Flow>>, Query(visit): Query<CallbackQuery>) -> Response {
    let finishing = tokio::spawn(async move { flow.finish(&visit).await });
    finishing.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

impl Flow {
    /// Comparing hashes keeps the time taken from telling anything about the state.
    fn admits(&self, visit: &CallbackQuery) -> bool {
        !self.done.is_cancelled() && Digest::of_bytes(&visit.state) == Digest::of_bytes(&self.state)
    }

    async fn finish(&self, visit: &CallbackQuery) -> Response {
        let mut outcome = self.outcome.lock().await;
        if !self.admits(visit) {
            return refused();
        }
        let route = format!("/app-manifests/{}/conversions", encode(&visit.code));
        let app: NewApp = match self.api.post(&route, &json!({})).await {
            Ok(app) => app,
            Err(error) => {
                let message = format!("{error}. Reload this page to try again.");
                return trouble(StatusCode::BAD_GATEWAY, &message);
            }
        };
        let saved = self.registration.folder.save(&app, &self.registration).with_context(|| {
            format!("the App {} exists, but was not saved; delete it and start again", app.html_url)
        });
        let install = format!("{}/installations/new", app.html_url);
        let response = match &saved {
            Ok(()) => respond(StatusCode::OK, &Page::Done { install: &install }),
            Err(error) => trouble(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}")),
        };
        *outcome = Some(saved.map(|()| install));
        self.done.cancel();
        response
    }
}

fn refused() -> Response {
    let message = "Open the whole address that `stackgate setup` printed. It registers one App.";
    trouble(StatusCode::FORBIDDEN, message)
}

fn trouble(status: StatusCode, message: &str) -> Response {
    respond(status, &Page::Trouble { message })
}

fn respond(status: StatusCode, page: &Page) -> Response {
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'"),
    ];
    let html = page.render().map(Html).map_err(|error| error.to_string());
    (status, headers, html).into_response()
}
