//! Requests to the GraphQL API, which reports its errors inside an answer of status 200.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Client, Error};

/// What a query or a mutation came to.
#[derive(Deserialize)]
pub(super) struct GraphAnswer {
    #[serde(default)]
    pub data: Value,
    #[serde(default)]
    pub errors: Vec<GraphError>,
}

/// One reason why part of an answer is missing.
#[derive(Deserialize)]
pub(super) struct GraphError {
    /// Such as `NOT_FOUND` or `FORBIDDEN`. Some errors have none.
    #[serde(rename = "type", default)]
    pub kind: String,
    #[serde(default)]
    pub message: String,
}

impl GraphError {
    /// The error that the REST API would have given.
    pub fn into_error(self, request: &str) -> Error {
        let (request, message) = (request.to_owned(), format!("{} {}", self.kind, self.message));
        let message = message.trim().to_owned();
        let status = match self.kind.as_str() {
            "RATE_LIMITED" | "RATE_LIMIT" => return Error::Limited { request, message },
            "" | "INTERNAL" | "SERVICE_UNAVAILABLE" => {
                return Error::Silence { request, cause: message };
            }
            "FORBIDDEN" | "INSUFFICIENT_SCOPES" => 403,
            _ => 422,
        };
        Error::Status { request, status, message }
    }
}

impl Client {
    /// Sends a query until GitHub answers, so a repeat of it must do no harm.
    pub(super) async fn graphql(
        &self,
        query: &str,
        variables: Value,
    ) -> anyhow::Result<GraphAnswer> {
        // On Enterprise Server, `/api/graphql` is beside the REST API's `/api/v3`, not under it.
        let root = self.api.options.api_url.trim_end_matches('/').trim_end_matches("/v3");
        let api = self.api.beside(root.to_owned(), self.git_token().await?)?;
        Ok(api.post_again("/graphql", &json!({"query": query, "variables": variables})).await?)
    }
}
