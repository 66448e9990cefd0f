//! One request, sent again where that can help. Every write carries a token or is idempotent.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_cloudformation::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_cloudformation::primitives::DateTime;
use itertools::Itertools;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::nested::NESTING_LIMIT;
use super::{AwsClients, Limiter, outage};

const ATTEMPTS: u32 = 6;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Throttling is no fault, so it is outlasted rather than counted.
const THROTTLED_FOR: Duration = Duration::from_secs(300);

/// The SDK's error for any one operation.
pub(super) trait ServiceError: ProvideErrorMetadata + Error + 'static {}
impl<E: ProvideErrorMetadata + Error + 'static> ServiceError for E {}

/// A request to AWS that failed, after any retries.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{action} failed: {}{message}", code.as_ref().map(|code| format!("{code}: ")).unwrap_or_default())]
pub struct AwsError {
    action: &'static str,
    code: Option<String>,
    pub message: String,
    kind: ErrorKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ErrorKind {
    Throttled,
    /// A timeout, a lost connection or a 5xx: the request may have taken effect.
    Unsure,
    Refused,
    /// There are no credentials to send it with, and asking again would not change that.
    Unsent,
}

impl AwsError {
    fn new(action: &'static str, error: &SdkError<impl ServiceError>) -> Self {
        let status = error.raw_response().map(|response| response.status().as_u16());
        let code = error.code().map(str::to_owned);
        let throttled = code.as_deref().is_some_and(is_throttling);
        let unsigned = chain(error).find(|cause| cause.is::<CredentialsError>());
        let kind = match (error, status) {
            _ if throttled || status == Some(429) => ErrorKind::Throttled,
            (SdkError::ServiceError(_), Some(300..500)) => ErrorKind::Refused,
            (SdkError::ConstructionFailure(_), _) => ErrorKind::Refused,
            _ if unsigned.is_some() && !may_pass(error) => ErrorKind::Unsent,
            _ => ErrorKind::Unsure,
        };
        let mut message =
            error.message().map_or_else(|| causes(unsigned.unwrap_or(error)), str::to_owned);
        if message.contains("UnknownIssuer") {
            message.push_str(". If a private CA signed it, name the CA's file in `AWS_CA_BUNDLE`");
        }
        Self { action, code, message, kind }
    }

    /// The error for a reply that lacks what was asked for, which never means "there is none".
    pub(super) fn incomplete(action: &'static str, lacking: &str) -> Self {
        let message = format!("the reply has no {lacking}");
        Self { action, code: None, message, kind: ErrorKind::Unsure }
    }

    /// The error for an execution that was accepted, and that neither its stack nor its events show.
    pub fn no_sign_of_execution() -> Self {
        Self::incomplete("DescribeStacks", "sign of the execution")
    }

    /// The error for stacks that are nested deeper than stackgate follows them.
    pub(super) fn nested_too_deep() -> Self {
        let message =
            format!("they are nested more than {NESTING_LIMIT} levels deep; flatten them");
        Self { action: "Reading the stacks", code: None, message, kind: ErrorKind::Refused }
    }

    pub fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    /// Whether AWS answered and said no, so that the request had no effect.
    pub fn is_refusal(&self) -> bool {
        self.kind == ErrorKind::Refused
    }

    /// Whether AWS has had the request's token before. No two requests share one, so an earlier
    /// sending of this one has taken effect.
    pub fn is_repeat(&self) -> bool {
        self.is("TokenAlreadyExistsException")
    }

    /// Whether AWS says that there is no such stack. It has no code for this, so only its exact
    /// sentences count.
    pub(super) fn is_missing_stack(&self) -> bool {
        self.is("ValidationError")
            && self.message.starts_with("Stack ")
            && self.message.ends_with(" does not exist")
    }

    pub(super) fn is_missing_change_set(&self) -> bool {
        self.is("ChangeSetNotFound") || self.is_missing_stack()
    }
}

fn is_throttling(code: &str) -> bool {
    code.starts_with("Throttl")
        || ["RequestLimitExceeded", "TooManyRequestsException", "SlowDown"].contains(&code)
}

/// Whether what kept credentials from being loaded may pass: an outage, a timeout or throttling.
fn may_pass(error: &SdkError<impl ServiceError>) -> bool {
    outage::explains(error)
        || chain(error).any(|cause| {
            let shared = cause.downcast_ref::<Arc<CredentialsError>>().map(Arc::as_ref);
            matches!(shared.or(cause.downcast_ref()), Some(CredentialsError::ProviderTimedOut(_)))
                || cause.to_string().split(|c: char| !c.is_alphanumeric()).any(is_throttling)
        })
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The chain's own sentences. Its `Debug` form would hold whole responses.
pub(super) fn causes(error: &(dyn Error + 'static)) -> String {
    chain(error).map(ToString::to_string).dedup().join(": ")
}

/// Turns the one error that means "there is none" into `None`.
pub(super) fn or_none<T>(
    result: Result<T, AwsError>,
    means_none: impl Fn(&AwsError) -> bool,
) -> Result<Option<T>, AwsError> {
    match result {
        Err(error) if means_none(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// Sends a request, and again while it is throttled or, a few times, after a fault that may pass.
pub(super) async fn retrying<T, E: ServiceError, F: Future<Output = Result<T, SdkError<E>>>>(
    action: &'static str,
    limiter: Option<&Limiter>,
    send: impl Fn() -> F,
) -> Result<T, AwsError> {
    let started = Instant::now();
    let mut failures = 0;
    loop {
        if let Some(limiter) = limiter {
            limiter.acquire().await;
        }
        // The SDK's futures are large, and would otherwise be part of every caller's.
        let (error, down) = match Box::pin(send()).await {
            Ok(reply) => return Ok(reply),
            Err(error) => (AwsError::new(action, &error), outage::explains(&error)),
        };
        // Only its code, since a refusal can quote a parameter's value.
        tracing::debug!(code = error.code, kind = ?error.kind, "A call of {action} failed");
        match error.kind {
            ErrorKind::Throttled if started.elapsed() < THROTTLED_FOR => match limiter {
                Some(limiter) => limiter.throttled(),
                None => sleep(Duration::from_secs(1).mul_f64(rand::random())).await,
            },
            ErrorKind::Unsure if failures + 1 < ATTEMPTS => {
                let backoff = FIRST_BACKOFF * 2u32.pow(failures);
                sleep(backoff.mul_f64(rand::random_range(0.5..1.5))).await;
                failures += 1;
            }
            _ => {
                if down || error.kind == ErrorKind::Throttled {
                    outage::note(&error);
                }
                return Err(error);
            }
        }
    }
}

impl AwsClients {
    /// A CloudFormation request, within the account's rate.
    pub(super) async fn call<T, E: ServiceError, F: Future<Output = Result<T, SdkError<E>>>>(
        &self,
        action: &'static str,
        send: impl Fn() -> F,
    ) -> Result<T, AwsError> {
        let _slot = self.slots.acquire().await;
        retrying(action, Some(&self.shared.limiter), send).await
    }

    /// A request to another service, which has quotas of its own.
    pub(super) async fn call_other<
        T,
        E: ServiceError,
        F: Future<Output = Result<T, SdkError<E>>>,
    >(
        &self,
        action: &'static str,
        send: impl Fn() -> F,
    ) -> Result<T, AwsError> {
        let _slot = self.slots.acquire().await;
        retrying(action, None, send).await
    }

    /// Follows CloudFormation's `NextToken` to the end. `send` asks for the page of a token, and
    /// `split` gives a page's items and the next token.
    pub(super) async fn all_pages<T, Page, E: ServiceError, F>(
        &self,
        action: &'static str,
        send: impl Fn(Option<String>) -> F,
        split: impl Fn(Page) -> (Option<Vec<T>>, Option<String>),
    ) -> Result<Vec<T>, AwsError>
    where
        F: Future<Output = Result<Page, SdkError<E>>>,
    {
        let (mut items, mut token) = (Vec::new(), None);
        loop {
            let (more, next) = split(self.call(action, || send(token.clone())).await?);
            items.extend(more.unwrap_or_default());
            token = filled(next);
            if token.is_none() {
                return Ok(items);
            }
        }
    }
}

/// Turns an empty element of a reply into `None`, since it says as little as an absent one.
pub(super) fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// A time from a reply. `None` where it is out of any sensible range.
pub(super) fn timestamp(time: DateTime) -> Option<Timestamp> {
    Timestamp::from_nanosecond(time.as_nanos()).ok()
}
