//! Images, pushed through ECR's own API, with no Docker and no registry password.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_ecr::operation::upload_layer_part::UploadLayerPartError;
use aws_sdk_ecr::primitives::Blob;
use aws_sdk_ecr::types::{ImageIdentifier, ImageTagMutability, LayerAvailability};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::call::or_none;
use super::{AwsClients, AwsError, CONCURRENT_TRANSFERS};
use crate::files::Files;
use crate::model::Digest;
use crate::package::assets::{AssetKind, Destination, Image, Part};

/// ECR takes parts of 5 to 20 MiB. A few copies of one are all that a push holds in memory.
const PART_BYTES: u64 = 6 << 20;
const PART_LIMIT: Duration = Duration::from_secs(120);
/// The most layers that one request may ask about.
const BATCH: usize = 100;

impl AwsClients {
    /// Finds the digest of the image that has a tag.
    pub(super) async fn image_digest(
        &self,
        repository: &str,
        tag: &str,
    ) -> Result<Option<Digest>, AwsError> {
        let request = self.ecr().describe_images().registry_id(&self.account);
        let request = request.repository_name(repository);
        let request = request.image_ids(ImageIdentifier::builder().image_tag(tag).build());
        let reply = self.call_other("DescribeImages", || request.clone().send()).await;
        let reply = or_none(reply, |it| it.is("ImageNotFoundException"))?;
        let Some(image) = reply.as_ref().and_then(|it| it.image_details().first()) else {
            return Ok(None);
        };
        let digest = image.image_digest().and_then(|it| it.parse().ok());
        digest.map(Some).ok_or_else(|| AwsError::incomplete("DescribeImages", "digest"))
    }

    /// Whether ECR itself keeps a repository's tags from being moved.
    pub async fn has_immutable_tags(&self, repository: &str) -> Result<bool> {
        let request = self.ecr().describe_repositories().registry_id(&self.account);
        let request = request.repository_names(repository);
        let reply = self.call_other("DescribeRepositories", || request.clone().send()).await;
        let (store, key) = (repository.to_owned(), String::new());
        let at = Destination { kind: AssetKind::Image, store, key };
        let reply = reply.map_err(|error| self.bootstrap_error(&at, error))?;
        let tags = reply.repositories().first().and_then(|it| it.image_tag_mutability());
        Ok(tags == Some(&ImageTagMutability::Immutable))
    }

    /// Pushes the blobs that the repository lacks, and then the manifest. Returns `false` where the
    /// tag is taken by then.
    pub(super) async fn push_image(
        &self,
        Destination { store: repository, key: tag, .. }: &Destination,
        image: Arc<Image>,
        files: Arc<dyn Files>,
    ) -> Result<bool> {
        let _turns = self.transfers.acquire_many(CONCURRENT_TRANSFERS as u32 / 2).await;
        let missing = self.missing_blobs(repository, &image.blobs).await?;
        if !missing.is_empty() {
            self.push_blobs(repository, missing, image.clone(), files).await?;
        }
        // The push may have taken minutes, and a repository with mutable tags would not refuse.
        if self.image_digest(repository, tag).await?.is_some() {
            return Ok(false);
        }
        let request = self.ecr().put_image().registry_id(&self.account).repository_name(repository);
        let request = request.image_tag(tag).image_digest(image.digest.to_string());
        let request = request.image_manifest(&image.manifest);
        let request = request.image_manifest_media_type(&image.media_type);
        let is_taken = |it: &AwsError| {
            it.is("ImageTagAlreadyExistsException") || it.is("ImageAlreadyExistsException")
        };
        Ok(or_none(self.call_other("PutImage", || request.clone().send()).await, is_taken)?
            .is_some())
    }

    async fn missing_blobs(
        &self,
        repository: &str,
        blobs: &BTreeSet<Digest>,
    ) -> Result<BTreeSet<Digest>, AwsError> {
        let mut missing = blobs.clone();
        for batch in Vec::from_iter(blobs.iter().map(Digest::to_string)).chunks(BATCH) {
            let request = self.ecr().batch_check_layer_availability().registry_id(&self.account);
            let request =
                request.repository_name(repository).set_layer_digests(Some(batch.to_vec()));
            let reply = self.call_other("BatchCheckLayerAvailability", || request.clone().send());
            for layer in reply.await?.layers() {
                if layer.layer_availability() == Some(&LayerAvailability::Available)
                    && let Some(Ok(digest)) = layer.layer_digest().map(str::parse::<Digest>)
                {
                    missing.remove(&digest);
                }
            }
        }
        Ok(missing)
    }

    /// Reads the archive once, and sends each part while the next is read. ECR checks each blob's
    /// hash, so an archive that has changed since it was hashed is refused.
    async fn push_blobs(
        &self,
        repository: &str,
        blobs: BTreeSet<Digest>,
        image: Arc<Image>,
        files: Arc<dyn Files>,
    ) -> Result<()> {
        let (sender, mut parts) = mpsc::channel(1);
        let send = move |part| match sender.blocking_send(part) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        };
        let reading = spawn_blocking(move || image.read_blobs(&*files, blobs, PART_BYTES, send));
        let mut upload = String::new();
        while let Some(part) = parts.recv().await {
            if part.offset == 0 {
                upload = self.begin_blob(repository).await?;
            }
            self.send_part(repository, &upload, &part).await?;
            if part.is_last {
                self.end_blob(repository, &upload, part.blob).await?;
            }
        }
        Ok(reading.await??)
    }

    async fn begin_blob(&self, repository: &str) -> Result<String, AwsError> {
        let request = self.ecr().initiate_layer_upload().registry_id(&self.account);
        let request = request.repository_name(repository);
        let reply = self.call_other("InitiateLayerUpload", || request.clone().send()).await?;
        reply.upload_id.ok_or_else(|| AwsError::incomplete("InitiateLayerUpload", "upload id"))
    }

    async fn send_part(&self, repository: &str, upload: &str, part: &Part) -> Result<(), AwsError> {
        let (first, last) =
            (part.offset as i64, (part.offset + part.bytes.len() as u64) as i64 - 1);
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(PART_LIMIT).build();
        let patient = aws_sdk_ecr::Config::builder().timeout_config(timeouts);
        let send = || async {
            let request = self.ecr().upload_layer_part().registry_id(&self.account);
            let request = request.repository_name(repository).upload_id(upload);
            let request = request.part_first_byte(first).part_last_byte(last);
            let request = request.layer_part_blob(Blob::new(part.bytes.clone()));
            let sent = request.customize().config_override(patient.clone()).send().await;
            match sent.as_ref().err().and_then(|it| it.as_service_error()) {
                // An earlier sending of this part has arrived, although its answer did not.
                Some(UploadLayerPartError::InvalidLayerPartException(it))
                    if it.last_valid_byte_received == Some(last) =>
                {
                    Ok(())
                }
                _ => sent.map(drop),
            }
        };
        self.call_other("UploadLayerPart", send).await
    }

    async fn end_blob(&self, repository: &str, upload: &str, blob: Digest) -> Result<(), AwsError> {
        let request = self.ecr().complete_layer_upload().registry_id(&self.account);
        let request = request.repository_name(repository).upload_id(upload);
        let request = request.layer_digests(blob.to_string());
        // Both also answer a repeat. If the blob is not there after all, the manifest is refused.
        let is_done = |it: &AwsError| {
            it.is("LayerAlreadyExistsException") || it.is("UploadNotFoundException")
        };
        let reply = self.call_other("CompleteLayerUpload", || request.clone().send()).await;
        or_none(reply, is_done).map(drop)
    }

    fn ecr(&self) -> &aws_sdk_ecr::Client {
        self.ecr.get_or_init(|| aws_sdk_ecr::Client::new(&self.config))
    }
}
