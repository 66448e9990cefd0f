//! The pages for people: a plan, its apply as it runs, and a repository's stacks and audit log.

mod audit;
mod cookies;
mod filter;
mod graph;
mod page;
mod place;
mod plan;
mod readers;
mod repository;
mod sign_in;
mod stacks;
mod trouble;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderName, HeaderValue, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{get, post};

use self::cookies::Cookies;
use self::readers::ReadAccessCache;
use super::{Service, Settings};
use crate::github::OAuth;

const STYLE: &str = include_str!("../../../templates/web/style.css");
const SCRIPT: &str = include_str!("../../../templates/web/live.js");
const ICON: &str = include_str!("../../../templates/web/icon.svg");

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

struct Web {
    service: Arc<Service>,
    /// The public URL, without a last slash.
    root: String,
    oauth: OAuth,
    cookies: Cookies,
    readers: ReadAccessCache,
}

/// Where the pages are, if sign-in is configured. Without it they are off.
pub(super) fn address(settings: &Settings) -> Option<url::Url> {
    let github = &settings.github;
    let can_sign_in = github.client_id.is_some() && github.client_secret.is_some();
    settings.public_url.clone().filter(|_| can_sign_in)
}

pub(super) fn router(service: &Arc<Service>) -> Router {
    let Some(web) = Web::new(service).map(Arc::new) else { return Router::new() };
    let asset = |kind: &'static str, body: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind)], body))
    };
    Router::new()
        .route("/", get(sign_in::home))
        .route("/auth/sign-in", get(sign_in::start))
        .route("/auth/callback", get(sign_in::finish))
        .route("/auth/sign-out", post(sign_in::end))
        .route("/repos", get(place::find))
        .route("/repos/{owner}/{name}", get(repository::show))
        .route("/repos/{owner}/{name}/live", get(repository::live))
        .route("/repos/{owner}/{name}/audit.jsonl", get(audit::export))
        .route("/repos/{owner}/{name}/pull/{number}", get(plan::show))
        .route("/repos/{owner}/{name}/pull/{number}/live", get(plan::live))
        .route("/repos/{owner}/{name}/issues/{number}", get(plan::show))
        .route("/repos/{owner}/{name}/issues/{number}/live", get(plan::live))
        .route("/assets/style.css", asset("text/css; charset=utf-8", STYLE))
        .route("/assets/live.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .route("/assets/icon.svg", asset("image/svg+xml", ICON))
        .fallback(place::nearest)
        .layer(from_fn_with_state(web.clone(), trouble::explain))
        .layer(map_response(harden))
        .with_state(web)
}

impl Web {
    fn new(service: &Arc<Service>) -> Option<Self> {
        let github = &service.settings.github;
        let root = address(&service.settings)?.as_str().trim_end_matches('/').to_owned();
        let oauth = OAuth {
            web_url: github.web_url.as_str().trim_end_matches('/').to_owned(),
            client_id: github.client_id.clone()?,
            client_secret: github.client_secret.clone()?,
            callback: format!("{root}/auth/callback"),
            options: github.options.clone(),
        };
        let secrets = [&github.private_key, &oauth.client_secret];
        let cookies = Cookies::new(secrets, root.starts_with("https:"));
        Some(Self { service: service.clone(), root, oauth, cookies, readers: Default::default() })
    }
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
