//! Templates that others keep in S3.

use std::sync::{Arc, Mutex, PoisonError};

use aws_config::Region;
use aws_sdk_s3::error::SdkError;
use aws_sdk_s3::operation::get_object::GetObjectOutput;

use super::{AwsClients, AwsError};
use crate::model::S3Object;

/// The header in which S3 names a bucket's region to a client that asked in another.
const BUCKET_REGION: &str = "x-amz-bucket-region";

/// Why an object was not read.
#[derive(Debug, thiserror::Error)]
pub enum ObjectError {
    #[error(transparent)]
    Aws(#[from] AwsError),
    #[error("it is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the download broke off")]
    BrokenOff,
}

impl AwsClients {
    /// Reads an object of up to `limit` bytes, from a bucket in any region.
    pub async fn object(&self, object: &S3Object, limit: usize) -> Result<Arc<[u8]>, ObjectError> {
        let elsewhere = Mutex::new(None);
        let mut reply = self.get_object(object, &self.region, &elsewhere).await;
        let home = elsewhere.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(home) = home.filter(|home| reply.is_err() && *home != self.region) {
            reply = self.get_object(object, &home, &elsewhere).await;
        }
        let GetObjectOutput { mut body, .. } = reply?;
        let mut bytes = Vec::new();
        while let Some(chunk) = body.try_next().await.map_err(|_| ObjectError::BrokenOff)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > limit {
                return Err(ObjectError::TooLarge(limit));
            }
        }
        Ok(bytes.into())
    }

    /// Asks in one region. The SDK follows no redirect, so a region that S3 names is put in
    /// `elsewhere`.
    async fn get_object(
        &self,
        object: &S3Object,
        region: &str,
        elsewhere: &Mutex<Option<String>>,
    ) -> Result<GetObjectOutput, AwsError> {
        let request = self.s3().get_object().bucket(object.bucket()).key(object.key());
        let request = request.set_version_id(object.version().map(str::to_owned));
        let send = || async {
            let there = aws_sdk_s3::Config::builder().region(Region::new(region.to_owned()));
            let reply = request.clone().customize().config_override(there).send().await;
            let named = reply.as_ref().err().and_then(bucket_region);
            *elsewhere.lock().unwrap_or_else(PoisonError::into_inner) = named;
            reply
        };
        self.call_other("GetObject", send).await
    }
}

/// The region that a refusal names, if it is fit to be part of a host name.
fn bucket_region<E>(error: &SdkError<E>) -> Option<String> {
    let region = error.raw_response()?.headers().get(BUCKET_REGION)?;
    let fits = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    region.bytes().all(fits).then(|| region.to_owned())
}
