//! MiniStack: one for the whole process, which tests share by using different accounts.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::Place;
use super::wire::{self, Error, Loose, Reply};
use crate::background::{Cleanup, free_port, runtime, until};
use crate::tools;

pub struct Emulator {
    url: String,
    client: Client,
    _cleanup: Cleanup,
}

pub struct Response {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub body: axum::body::Bytes,
}

impl Emulator {
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Emulator> = OnceCell::const_new();
        SHARED.get_or_init(async || Self::start().await.expect("starting MiniStack")).await
    }

    async fn start() -> Result<Self> {
        let python = tools::program("ministack")?.canonicalize()?.with_file_name("python");
        let folder = tempfile::Builder::new().prefix("stackgate-ministack-").tempdir()?.keep();
        let log = File::create(folder.join("log"))?;
        let port = free_port();
        // Left to its defaults it listens on every address, opens two more listeners that ignore
        // BIND_HOST, and removes containers from a Docker engine that it can reach.
        let child = Command::new(python)
            .args(["-c", include_str!("emulator.py")])
            .env_clear()
            .env("BIND_HOST", "127.0.0.1")
            .env("GATEWAY_PORT", port.to_string())
            .env("IOT_MTLS_ENABLED", "0")
            .env("SFTP_ENABLED", "0")
            .env("DOCKER_HOST", "unix:///nonexistent")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("LOG_LEVEL", "WARNING")
            .envs([("HOME", &folder), ("TMPDIR", &folder)])
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let pid = child.id().to_string();
        let arguments = [OsStr::new(&pid), folder.as_os_str()];
        let _cleanup =
            Cleanup::new(Command::new("sh"), r#"kill -9 "$1"; rm -rf "$2""#, &arguments)?;
        // Its pool gives up idle connections before the emulator does, so that none closes in use.
        let client =
            Client::builder().no_proxy().pool_idle_timeout(std::time::Duration::from_secs(30));
        let emulator =
            Self { url: format!("http://127.0.0.1:{port}"), client: client.build()?, _cleanup };
        let place = Place { account: "000000000000".to_owned(), region: "us-east-1".to_owned() };
        // This call also loads its CloudFormation code, which would delay the first test's request.
        let ready = || async { emulator.call(&place, "ListStacks", json!({})).await.ok() };
        let log = || fs::read_to_string(folder.join("log")).unwrap_or_default();
        until("MiniStack", ready).await.with_context(log)?;
        Ok(emulator)
    }

    /// The emulator reads the account and region from the signature's scope, and checks no more of it.
    pub fn request(
        &self,
        place: &Place,
        service: &str,
        method: Method,
        path: &str,
    ) -> RequestBuilder {
        let Place { account, region } = place;
        let scope = format!("{account}/20250101/{region}/{service}/aws4_request");
        let signature =
            format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
        self.client
            .request(method, format!("{}{path}", self.url))
            .header("authorization", signature)
    }

    /// Connections are made on the shared runtime, since they outlive the test that opened them.
    pub async fn send(request: RequestBuilder) -> Result<Response, Error> {
        let exchange = runtime().spawn(async move {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            reqwest::Result::Ok(Response { status, headers, body: response.bytes().await? })
        });
        exchange.await.map_err(Error::internal)?.map_err(Error::internal)
    }

    /// Calls CloudFormation.
    pub async fn call(&self, place: &Place, action: &str, mut request: Value) -> Reply {
        request["Action"] = action.into();
        let post = self.request(place, "cloudformation", Method::POST, "/");
        let response = Self::send(post.form(&wire::write_form(&request))).await?;
        wire::read_reply(action, response.status, &String::from_utf8_lossy(&response.body))
    }

    /// Calls a service that speaks JSON; `target` is such as `AmazonSSM.GetParameter`.
    pub async fn call_json(
        &self,
        place: &Place,
        service: &str,
        target: &str,
        request: Value,
    ) -> Reply {
        let post = self.request(place, service, Method::POST, "/").header("x-amz-target", target);
        let post =
            post.header("content-type", "application/x-amz-json-1.1").body(request.to_string());
        let response = Self::send(post).await?;
        let reply: Value = serde_json::from_slice(&response.body).map_err(Error::internal)?;
        match response.status {
            200 => Ok(reply),
            status => Err(Error::new(status, reply.text("__type"), reply.text("message"))),
        }
    }

    /// The text of the S3 object behind a template's URL.
    pub async fn document(&self, place: &Place, url: &str) -> Result<String, Error> {
        let refused =
            || Error::invalid(format!("S3 error: The specified key does not exist: {url}"));
        let url = url::Url::parse(url).map_err(|_| refused())?;
        let path = match url.host_str().and_then(|host| host.split_once(".s3.")) {
            Some((bucket, _)) => format!("/{bucket}{}", url.path()),
            None => url.path().to_owned(),
        };
        let response = Self::send(self.request(place, "s3", Method::GET, &path)).await?;
        let found = response.status == 200;
        found.then(|| String::from_utf8_lossy(&response.body).into_owned()).ok_or_else(refused)
    }
}
