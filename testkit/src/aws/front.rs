//! The proxy's HTTP side: reads and logs each request, applies limits and faults, and routes it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::Response;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::cloudformation::CloudFormation;
use super::emulator::Emulator;
use super::sts::Session;
use super::wire::{self, Error, Loose, unique_id};
use super::{Call, Cloud, Place, REGION};
use crate::faults::{self, Refusal, Side};

/// A request that has arrived is served to the end, as on AWS, even if its sender has died.
pub async fn handle(State(cloud): State<Arc<Cloud>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return respond(400, "text/plain", String::new());
    };
    let exchange = Exchange::read(cloud, parts, body);
    tokio::spawn(exchange.answer()).await.expect("the proxy does not panic")
}

struct Exchange {
    cloud: Arc<Cloud>,
    parts: Parts,
    body: Bytes,
    session: Session,
    call: Call,
}

impl Exchange {
    fn read(cloud: Arc<Cloud>, parts: Parts, body: Bytes) -> Self {
        let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let credential = header("authorization").and_then(|text| text.split_once("Credential="));
        // Only `AssumeRoleWithWebIdentity` and SSO's requests come unsigned.
        let scope: Vec<_> =
            credential.map_or("//us-east-1/sts", |parts| parts.1).split('/').collect();
        let field = |n: usize| scope.get(n).copied().unwrap_or_default().to_owned();
        let is_sso = parts.uri.path() == "/federation/credentials";
        let (session, service) =
            (cloud.session(&field(0)), if is_sso { "sso".into() } else { field(3) });
        let (action, parameters) = if service == "s3" {
            s3_call(&parts)
        } else if is_sso {
            let query = parts.uri.query().unwrap_or_default();
            ("GetRoleCredentials".to_owned(), wire::read_form(query.as_bytes()))
        } else if let Some((_, action)) =
            header("x-amz-target").and_then(|target| target.split_once('.'))
        {
            let mut parameters: Value = serde_json::from_slice(&body).unwrap_or_default();
            // The log would otherwise keep every image that is pushed.
            parameters.as_object_mut().map(|it| it.remove("layerPartBlob"));
            (action.to_owned(), parameters)
        } else {
            let form = wire::read_form(&body);
            (form.text("Action").to_owned(), form)
        };
        let call = Call {
            service,
            action,
            parameters,
            place: Place { account: session.account.clone(), region: field(2) },
            caller: session.caller.clone(),
            at: Instant::now(),
            took_effect: false,
            error: None,
        };
        Self { cloud, parts, body, session, call }
    }

    async fn answer(self) -> Response {
        let number = {
            let mut state = self.cloud.state();
            state.calls.push(self.call.clone());
            state.calls.len() - 1
        };
        let latency = self.cloud.script().timing(self.call.stack().unwrap_or_default()).request;
        let effect = async {
            self.admit()?;
            let response = self.route().await?;
            self.cloud.state().calls[number].took_effect = response.status().is_success();
            Ok(response)
        };
        let served = self.cloud.faults.serve(self.for_rules(), effect);
        let (served, ()) = tokio::join!(served, pause(latency));
        served.unwrap_or_else(|refusal| Err(self.refusal(refusal))).unwrap_or_else(|error| {
            self.cloud.state().calls[number].error = Some(error.code.clone());
            self.error_reply(&error)
        })
    }

    /// Rules can match `Role=…`, `Session=…`, `Region=…` and any `Parameter=value`; each ends its line.
    fn for_rules(&self) -> faults::Request {
        let Call { action, parameters, place, caller, .. } = &self.call;
        let context =
            json!({"Role": caller.role, "Session": caller.session, "Region": place.region});
        let fields = [&context, parameters].into_iter().flat_map(wire::write_form);
        let text = fields.map(|(name, value)| format!("{name}={value}\n")).collect();
        faults::Request { side: Side::Aws, name: action.clone(), text }
    }

    fn admit(&self) -> Result<(), Error> {
        if self.session.expires < Timestamp::now() {
            return Err(Error::new(
                403,
                "ExpiredToken",
                "The security token included in the request is expired",
            ));
        }
        let limit =
            self.cloud.script().rate_limit.filter(|_| self.call.service == "cloudformation");
        let Some(per_second) = limit else { return Ok(()) };
        // A bucket that holds one second's requests, kept as the time when it will be full again.
        let (now, second) = (Instant::now(), Duration::from_secs(1));
        let mut state = self.cloud.state();
        let full = state.buckets.entry(self.call.place.clone()).or_insert(now);
        let next = now.max(*full) + second / per_second;
        if next > now + second {
            return Err(self.refusal(Refusal::Throttled));
        }
        *full = next;
        Ok(())
    }

    async fn route(&self) -> Result<Response, Error> {
        let Call { service, action, parameters, place, caller, .. } = &self.call;
        let result = match service.as_str() {
            "cloudformation" => {
                let (cloud, place, caller) =
                    (self.cloud.clone(), place.clone(), Some(caller.clone()));
                CloudFormation { cloud, place, caller }.call(action, parameters.clone()).await?
            }
            "sts" => self.cloud.sts(&self.session, parameters)?,
            "sso" => {
                let reply = self.cloud.sso_credentials(parameters)?;
                return Ok(respond(200, "application/json", reply.to_string()));
            }
            "rds" => {
                self.cloud.check_rds(&self.call).await?;
                return self.pass_through().await;
            }
            "ecr" => {
                let (status, reply) = self.cloud.ecr(&self.call, &self.body).await?;
                return Ok(respond(status, "application/x-amz-json-1.1", reply.to_string()));
            }
            "s3" if self.has_another_owner() => {
                return Err(Error::new(403, "AccessDenied", "Access Denied"));
            }
            "s3" if let Some(redirect) = self.redirect() => return Ok(redirect),
            _ => return self.pass_through().await,
        };
        let inner = wire::write_xml(&format!("{action}Result"), &result)
            + &wire::write_xml("ResponseMetadata", &json!({"RequestId": unique_id()}));
        Ok(respond(200, "text/xml", format!("<{action}Response>{inner}</{action}Response>")))
    }

    /// Whether the request's bucket does not belong to the account that it expects.
    fn has_another_owner(&self) -> bool {
        let Call { parameters, place, .. } = &self.call;
        let is_foreign =
            self.cloud.script().foreign_buckets.iter().any(|it| parameters["Bucket"] == *it);
        parameters["ExpectedBucketOwner"]
            .as_str()
            .is_some_and(|it| is_foreign || it != place.account)
    }

    /// The one region in which the request's bucket answers, if a test has given it one.
    fn home_region(&self) -> Option<String> {
        self.cloud.script().bucket_regions.get(self.call.parameters.text("Bucket")).cloned()
    }

    /// What S3 answers about a bucket of another region.
    fn redirect(&self) -> Option<Response> {
        let home = self.home_region().filter(|home| *home != self.call.place.region)?;
        let message = "The bucket you are attempting to access must be addressed using the \
                       specified endpoint.";
        let mut reply = self.error_reply(&Error::new(301, "PermanentRedirect", message));
        reply.headers_mut().insert("x-amz-bucket-region", home.parse().ok()?);
        Some(reply)
    }

    async fn pass_through(&self) -> Result<Response, Error> {
        let (Call { service, place, .. }, Parts { method, uri, headers, .. }) =
            (&self.call, &self.parts);
        let mut headers = headers.clone();
        for name in ["authorization", "x-amz-security-token", "host", "expect", "transfer-encoding"]
        {
            headers.remove(name);
        }
        let path = uri.path_and_query().map_or("/", |path| path.as_str());
        let mut place = place.clone();
        if self.home_region().is_some() {
            // The test made it and filled it from there.
            REGION.clone_into(&mut place.region);
        }
        let request = self.cloud.emulator.request(&place, service, method.clone(), path);
        let mut reply = Emulator::send(request.headers(headers).body(self.body.clone())).await?;
        reply.headers.remove("transfer-encoding");
        let mut response = Response::builder()
            .status(reply.status)
            .body(Body::from(reply.body))
            .map_err(Error::internal)?;
        *response.headers_mut() = reply.headers;
        Ok(response)
    }

    fn speaks_json(&self) -> bool {
        self.parts.headers.contains_key("x-amz-target")
    }

    fn refusal(&self, refusal: Refusal) -> Error {
        let Call { service, action, .. } = &self.call;
        let suffix = if self.speaks_json() { "Exception" } else { "" };
        match refusal {
            Refusal::Throttled if service == "s3" => {
                Error::new(503, "SlowDown", "Please reduce your request rate.")
            }
            Refusal::Throttled => Error::new(400, &format!("Throttling{suffix}"), "Rate exceeded"),
            Refusal::Denied => {
                let message = format!(
                    "User: {} is not authorized to perform: {service}:{action}",
                    self.session.arn()
                );
                Error::new(403, &format!("AccessDenied{suffix}"), message)
            }
            Refusal::ServerError => {
                Error::new(500, "InternalFailure", "An internal error occurred.")
            }
        }
    }

    fn error_reply(&self, Error { status, code, message }: &Error) -> Response {
        if self.speaks_json() {
            return respond(
                *status,
                "application/x-amz-json-1.1",
                json!({"__type": code, "message": message}).to_string(),
            );
        }
        let side = if *status < 500 { "Sender" } else { "Receiver" };
        let error = json!({"Type": side, "Code": code, "Message": message});
        let xml = match self.call.service.as_str() {
            "s3" => wire::write_xml("Error", &error),
            _ => {
                wire::write_xml("ErrorResponse", &json!({"Error": error, "RequestId": unique_id()}))
            }
        };
        respond(*status, "text/xml", xml)
    }
}

/// The timer rounds even an empty wait up to a millisecond.
async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

/// Names such as `PutObject` and `HeadBucket`.
fn s3_call(parts: &Parts) -> (String, Value) {
    let path = parts.uri.path().trim_start_matches('/');
    let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
    let (initial, rest) = parts.method.as_str().split_at(1);
    let query = parts.uri.query();
    let subject = match key {
        "" if query.is_some_and(|it| it.starts_with("encryption")) => "BucketEncryption",
        "" => "Bucket",
        _ => "Object",
    };
    let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
    let parameters = json!({
        "Bucket": bucket,
        "Key": key,
        "Query": query,
        "IfNoneMatch": header("if-none-match"),
        "ExpectedBucketOwner": header("x-amz-expected-bucket-owner"),
        "ServerSideEncryption": header("x-amz-server-side-encryption"),
    });
    (format!("{initial}{}{subject}", rest.to_lowercase()), parameters)
}

fn respond(status: u16, content_type: &str, body: String) -> Response {
    let response = Response::builder().status(status).header("content-type", content_type);
    response.body(body.into()).expect("a valid status and header")
}
