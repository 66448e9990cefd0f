//! Content-addressed objects in the artifact bucket.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::error::SdkError;
use aws_sdk_s3::operation::put_object::builders::PutObjectFluentBuilder;
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::ChecksumMode;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest as _, Sha256};
use tokio::task::spawn_blocking;

use super::call::or_none;
use super::{Aws, AwsClients, AwsError};
use crate::files::Files;
use crate::model::{Digest, partition};
use crate::package::{Bucket, Payload, PayloadBody, Upload};

/// The time for one object, which is enough for the largest Lambda package on a slow link. A larger
/// object gets as much again for each 256 MiB.
const TRANSFER_LIMIT: Duration = Duration::from_secs(600);

/// Whether an upload may replace an object that is there.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Overwrite {
    Yes,
    No,
}

impl Aws {
    pub fn bucket(&self, name: &str, region: &str) -> Bucket {
        let regional = regional_endpoint(region);
        let own = self.ambient.as_ref().ok().and_then(|config| config.endpoint_url());
        let endpoint = own.unwrap_or(&regional).trim_end_matches('/');
        Bucket { name: name.to_owned(), url: format!("{endpoint}/{name}") }
    }
}

impl AwsClients {
    /// Uploads unless S3's checksum says that the object is there.
    pub async fn upload(
        &self,
        bucket: &str,
        upload: &Upload,
        files: &Arc<dyn Files>,
    ) -> Result<()> {
        let request = self.s3().head_object().bucket(bucket).key(&upload.key);
        let request = request.checksum_mode(ChecksumMode::Enabled);
        let head = self.call_other("HeadObject", || request.clone().send()).await;
        // Without the right to list the bucket, a missing object is a 403.
        match or_none(head, AwsError::is_refusal)? {
            Some(head) if head.checksum_sha256 == Some(checksum(upload.blob.digest)) => Ok(()),
            // The plan role may be unable to overwrite. A copied object has no checksum, so it is read.
            Some(_) => self.upload_checked(bucket, upload, files).await.map(drop),
            None => self.put_upload(bucket, upload, files, Overwrite::No).await,
        }
    }

    /// Reads the object itself, and uploads unless it is right. Returns whether it held something else.
    pub async fn upload_checked(
        &self,
        bucket: &str,
        upload: &Upload,
        files: &Arc<dyn Files>,
    ) -> Result<bool> {
        let request = self.s3().get_object().bucket(bucket).key(&upload.key);
        let object = self.call_other("GetObject", || request.clone().send()).await;
        let object = or_none(object, AwsError::is_refusal)?;
        let (existed, length) = (object.is_some(), i64::try_from(upload.blob.size).ok());
        if let Some(mut object) = object.filter(|object| object.content_length == length) {
            let (mut hash, reading) = (Sha256::new(), || format!("reading `{}`", upload.key));
            while let Some(chunk) = object.body.try_next().await.with_context(reading)? {
                hash.update(&chunk);
            }
            if Digest::from(hash) == upload.blob.digest {
                return Ok(false);
            }
        }
        self.put_upload(bucket, upload, files, Overwrite::Yes).await?;
        Ok(existed)
    }

    async fn put_upload(
        &self,
        bucket: &str,
        upload: &Upload,
        files: &Arc<dyn Files>,
        overwrite: Overwrite,
    ) -> Result<()> {
        let _turn = self.transfers.acquire().await;
        let (blob, files) = (upload.blob.clone(), files.clone());
        let payload = spawn_blocking(move || blob.payload(&*files)).await??;
        let request = || {
            let request = self.s3().put_object().bucket(bucket).key(&upload.key);
            request.set_if_none_match((overwrite == Overwrite::No).then(|| "*".to_owned()))
        };
        (self.put(request, &payload).await)
            .with_context(|| format!("uploading to the `artifact_bucket`, `{bucket}`"))?;
        Ok(())
    }

    /// Streams a payload as the body of a request. Returns `false` where `If-None-Match` stopped it.
    pub(super) async fn put(
        &self,
        request: impl Fn() -> PutObjectFluentBuilder,
        payload: &Payload,
    ) -> Result<bool, AwsError> {
        let limit = TRANSFER_LIMIT * (1 + (payload.size >> 28) as u32);
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(limit).build();
        let patient = aws_sdk_s3::Config::builder().timeout_config(timeouts);
        let send = || async {
            let body = match &payload.body {
                PayloadBody::Memory(bytes) => bytes.to_vec().into(),
                PayloadBody::File(path) => {
                    let stream = ByteStream::read_from().path(path).buffer_size(1 << 18);
                    stream.build().await.map_err(SdkError::construction_failure)?
                }
            };
            let request = request().checksum_sha256(checksum(payload.digest)).body(body);
            request.customize().config_override(patient.clone()).send().await
        };
        let raced = |error: &AwsError| {
            error.is("PreconditionFailed") || error.is("ConditionalRequestConflict")
        };
        Ok(or_none(self.call_other("PutObject", send).await, raced)?.is_some())
    }

    pub(super) fn s3(&self) -> &aws_sdk_s3::Client {
        self.s3.get_or_init(|| {
            // Under an endpoint of the user's, `bucket.host` seldom has an address.
            let config = aws_sdk_s3::config::Builder::from(&self.config)
                .force_path_style(self.config.endpoint_url().is_some());
            aws_sdk_s3::Client::from_conf(config.build())
        })
    }
}

fn regional_endpoint(region: &str) -> String {
    let suffix = partition(region).map_or("amazonaws.com", |(_, suffix)| suffix);
    format!("https://s3.{region}.{suffix}")
}

fn checksum(digest: Digest) -> String {
    BASE64_STANDARD.encode(digest.as_bytes())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_template_url_has_the_suffix_of_its_partition() {
        for (region, suffix) in [
            ("eu-west-1", "amazonaws.com"),
            ("us-gov-west-1", "amazonaws.com"),
            ("cn-north-1", "amazonaws.com.cn"),
            ("eusc-de-east-1", "amazonaws.eu"),
        ] {
            assert_eq!(super::regional_endpoint(region), format!("https://s3.{region}.{suffix}"));
        }
    }
}
