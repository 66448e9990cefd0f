//! Signed requests to AWS. It shares no code with stackgate's own client, and shows replies as they are.

use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use serde_json::Value;
use testkit::aws::{Loose, read_reply, write_form};

use crate::probe::Patience;

/// An error that AWS answered with.
#[derive(Debug)]
pub struct Refused {
    pub code: String,
    pub message: String,
}

impl std::fmt::Display for Refused {
    fn fmt(&self, into: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(into, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Refused {}

/// Splits a call's result into AWS's refusal, if that has one of these words, and its success as `None`.
pub fn refusal<T>(result: Result<T>, words: &[&str]) -> Result<Option<Refused>> {
    match result.map_err(anyhow::Error::downcast::<Refused>) {
        Ok(_) => Ok(None),
        Err(Ok(it)) if words.iter().any(|word| it.to_string().contains(word)) => Ok(Some(it)),
        Err(Ok(other)) => Err(other.into()),
        Err(Err(other)) => Err(other),
    }
}

#[derive(Clone)]
pub struct Client {
    pub keys: Credentials,
    pub region: String,
    pub patience: Patience,
    endpoint: Option<String>,
    http: reqwest::Client,
}

impl Client {
    pub fn new(
        keys: Credentials,
        region: &str,
        endpoint: Option<&str>,
        patience: Patience,
    ) -> Result<Self> {
        let http = reqwest::Client::builder().timeout(Duration::from_secs(120));
        let http = if endpoint.is_some() { http.no_proxy() } else { http }.build()?;
        Ok(Self {
            keys,
            region: region.to_owned(),
            patience,
            endpoint: endpoint.map(str::to_owned),
            http,
        })
    }

    /// The same client, with the credentials in a reply of `AssumeRole`.
    pub fn with_session(&self, reply: &Value) -> Self {
        let text = |key| reply["Credentials"].text(key).to_owned();
        let token = Some(text("SessionToken"));
        let keys =
            Credentials::new(text("AccessKeyId"), text("SecretAccessKey"), token, None, "role");
        Self { keys, ..self.clone() }
    }

    pub async fn cloudformation(&self, action: &str, request: Value) -> Result<Value> {
        self.query("cloudformation", "2010-05-15", action, request).await
    }

    pub async fn sts(&self, action: &str, request: Value) -> Result<Value> {
        self.query("sts", "2011-06-15", action, request).await
    }

    pub async fn ssm(&self, action: &str, request: Value) -> Result<Value> {
        let target = format!("AmazonSSM.{action}");
        let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &target)];
        let (status, body) =
            self.send("ssm", "POST /", &headers, request.to_string().as_bytes()).await?;
        let reply: Value = serde_json::from_str(&body)?;
        let refused =
            || Refused { code: reply.text("__type").into(), message: reply.text("message").into() };
        if status == 200 { Ok(reply) } else { Err(refused().into()) }
    }

    /// Sends a request such as `PUT /bucket/key`. The code of a refusal is its HTTP status.
    pub async fn s3(&self, line: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<()> {
        match self.send("s3", line, headers, body).await? {
            (200..300, _) => Ok(()),
            (status, message) => Err(Refused { code: format!("HTTP {status}"), message }.into()),
        }
    }

    async fn query(
        &self,
        service: &str,
        version: &str,
        action: &str,
        mut request: Value,
    ) -> Result<Value> {
        (request["Action"], request["Version"]) = (action.into(), version.into());
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(write_form(&request))
            .finish();
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        let (status, body) = self.send(service, "POST /", &headers, form.as_bytes()).await?;
        let refused =
            |it: testkit::aws::Error| anyhow!(Refused { code: it.code, message: it.message });
        read_reply(action, status, &body).map_err(|it| refused(it).context(action.to_owned()))
    }

    /// Sends a request until it is not throttled.
    async fn send(
        &self,
        service: &str,
        line: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<(u16, String)> {
        let (method, path) = line.split_once(' ').expect("a method and a path");
        let host = || format!("https://{service}.{}.amazonaws.com", self.region);
        let url = self.endpoint.clone().unwrap_or_else(host) + path;
        let attempt = || async {
            let mut request = self.http.request(method.parse()?, &url).body(body.to_vec());
            let signable = SignableRequest::new(
                method,
                &url,
                headers.iter().copied(),
                SignableBody::Bytes(body),
            )?;
            for (name, value) in self.signature(service, signable)? {
                request = request.header(name, value);
            }
            let response = headers
                .iter()
                .fold(request, |it, (name, value)| it.header(*name, *value))
                .send()
                .await?;
            let (status, text) = (response.status().as_u16(), response.text().await?);
            Ok((status != 503 && !(status == 400 && text.contains("Throttling")))
                .then_some((status, text)))
        };
        self.patience.until("AWS to stop throttling", attempt).await
    }

    fn signature(&self, service: &str, request: SignableRequest) -> Result<Vec<(String, String)>> {
        let (identity, mut settings) = (self.keys.clone().into(), SigningSettings::default());
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let params =
            SigningParams::builder().identity(&identity).region(&self.region).name(service);
        let params = params.time(SystemTime::now()).settings(settings).build()?.into();
        let signed = sign(request, &params)?;
        Ok(signed
            .output()
            .headers()
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect())
    }
}
