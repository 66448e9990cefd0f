//! Telling a job that AWS was unreachable while it ran.
//!
//! The engine turns most of AWS's errors into sentences in a plan, where their type is lost. So a
//! request that finds AWS down also leaves a note for the task that made it.

use std::cell::OnceCell;
use std::error::Error;

use aws_sdk_sts::error::{ConnectorError, SdkError};
use aws_sdk_sts::operation::assume_role::AssumeRoleError;

use super::AwsError;

tokio::task_local! {
    static FIRST: OnceCell<AwsError>;
}

/// Runs `work`, inside which [`seen`] can be asked.
pub async fn watching<T>(work: impl Future<Output = T>) -> T {
    FIRST.scope(OnceCell::new(), work).await
}

/// The first request that found AWS down on all of its tries. Always `None` outside [`watching`].
pub fn seen() -> Option<AwsError> {
    FIRST.try_with(|first| first.get().cloned()).ok().flatten()
}

pub(super) fn note(error: &AwsError) {
    let _ = FIRST.try_with(|first| first.set(error.clone()));
}

/// Whether a request met a server error, a timeout or a broken connection. Missing or refused
/// credentials are no outage, though the SDK reports them as a request that it could not send.
pub(super) fn explains<E: Error + 'static>(error: &SdkError<E>) -> bool {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    is_server_fault(error)
        || causes.any(|cause| {
            cause.downcast_ref::<ConnectorError>().is_some_and(|it| it.is_io() || it.is_timeout())
                || cause.downcast_ref::<SdkError<AssumeRoleError>>().is_some_and(is_server_fault)
        })
}

fn is_server_fault<E>(error: &SdkError<E>) -> bool {
    matches!(error, SdkError::TimeoutError(_) | SdkError::ResponseError(_))
        || error.raw_response().is_some_and(|response| response.status().is_server_error())
}
