//! A request as a route sees it, and a route's reply.

use std::collections::BTreeMap;

use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use url::Url;

use super::auth::Grant;
use super::state::State;

pub(super) struct Call {
    pub url: Url,
    /// The values of the route's placeholders.
    pub params: BTreeMap<&'static str, String>,
    pub query: BTreeMap<String, String>,
    /// JSON, or a form's fields as an object.
    pub body: Value,
    pub accept: String,
    pub has_credentials: bool,
    /// Its method is not `GET`.
    pub writes: bool,
    /// `owner/name`, on a repository's routes.
    pub repo: String,
    pub grant: Option<Grant>,
}

impl Call {
    pub fn param(&self, name: &str) -> &str {
        &self.params[name]
    }

    pub fn number(&self, name: &str) -> Result<u64, Reply> {
        self.param(name).parse().map_err(|_| Reply::not_found())
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.body[name].as_str()
    }

    pub fn required(&self, name: &str) -> Result<&str, Reply> {
        self.field(name).ok_or_else(|| Reply::invalid(format!("\"{name}\" wasn't supplied")))
    }

    pub fn login(&self) -> &str {
        self.grant.as_ref().map_or("", |grant| &grant.login)
    }

    /// The page of a list that was asked for, with its `Link` header.
    pub fn page(&self, state: &State, items: impl IntoIterator<Item = Value>) -> Reply {
        self.page_by("page", state, items.into_iter().collect())
    }

    /// Like [`Self::page`], under another name for the position.
    pub fn page_by(&self, position: &str, state: &State, items: Vec<Value>) -> Reply {
        let number = |name| {
            self.query(name)
                .and_then(|text| text.parse::<usize>().ok())
                .filter(|&number| number > 0)
        };
        let size = number("per_page").unwrap_or(30).min(state.largest_page);
        let (page, last) = (number(position).unwrap_or(1), items.len().div_ceil(size));
        let reply = Reply::ok(items.into_iter().skip((page - 1) * size).take(size).collect());
        if page >= last {
            return reply;
        }
        let link = |page: usize, relation: &str| {
            let mut url = self.url.clone();
            let others = self.query.iter().filter(|(name, _)| *name != position);
            url.query_pairs_mut()
                .clear()
                .extend_pairs(others)
                .append_pair(position, &page.to_string());
            format!("<{url}>; rel=\"{relation}\"")
        };
        reply.header("link", format!("{}, {}", link(page + 1, "next"), link(last, "last")))
    }
}

/// A route's answer. The error is a reply too, so that `?` refuses.
pub(super) type Answer = Result<Reply, Reply>;

pub(super) struct Reply {
    pub status: u16,
    pub json: Value,
    /// A body that is not JSON.
    bytes: Box<[u8]>,
    headers: Vec<(String, String)>,
}

impl Reply {
    pub fn new(status: u16, json: Value) -> Self {
        Self { status, json, bytes: Box::default(), headers: Vec::new() }
    }

    pub fn ok(json: Value) -> Self {
        Self::new(200, json)
    }

    pub fn created(json: Value) -> Self {
        Self::new(201, json)
    }

    pub fn no_content() -> Self {
        Self::new(204, Value::Null)
    }

    pub fn raw(bytes: Vec<u8>) -> Self {
        Self { bytes: bytes.into(), ..Self::ok(Value::Null) }
    }

    pub fn redirect(url: &Url) -> Self {
        Self::new(302, Value::Null).header("location", url)
    }

    pub fn error(status: u16, message: impl ToString) -> Self {
        let (message, code) = (message.to_string(), status.to_string());
        Self::new(
            status,
            json!({"message": message, "status": code, "documentation_url": "https://docs.github.com/rest"}),
        )
    }

    pub fn not_found() -> Self {
        Self::error(404, "Not Found")
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::error(422, message)
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Moves a page of items under `key` of an object, beside the length of the whole list.
    pub fn counted(mut self, key: &str, total: usize) -> Self {
        self.json = json!({"total_count": total, key: self.json});
        self
    }
}

impl From<anyhow::Error> for Reply {
    fn from(error: anyhow::Error) -> Self {
        Self::invalid(format!("{error:#}"))
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let mut response = match self.json {
            Value::Null => self.bytes.into_response(),
            json => axum::Json(json).into_response(),
        };
        *response.status_mut() =
            StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        for (name, value) in self.headers {
            if let (Ok(name), Ok(value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
            {
                response.headers_mut().insert(name, value);
            }
        }
        response
    }
}

pub(super) trait OrNotFound<T> {
    fn or_not_found(self) -> Result<T, Reply>;
}

impl<T> OrNotFound<T> for Option<T> {
    fn or_not_found(self) -> Result<T, Reply> {
        self.ok_or_else(Reply::not_found)
    }
}

impl<T> OrNotFound<T> for anyhow::Result<T> {
    fn or_not_found(self) -> Result<T, Reply> {
        self.ok().or_not_found()
    }
}
