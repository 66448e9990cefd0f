//! The assets in a CDK bootstrap's bucket and repository. Nothing there is ever overwritten.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use aws_sdk_s3::operation::get_object::GetObjectOutput;
use aws_sdk_s3::types::ServerSideEncryptionByDefault;
use sha2::{Digest as _, Sha256};
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

use super::call::{filled, or_none};
use super::{AwsClients, AwsError};
use crate::files::Files;
use crate::model::Digest;
use crate::package::assets::{
    Asset, AssetKind, AssetSource, Contents, Destination, MAX_ASSET_BYTES,
};

/// The metadata in which an object says what it holds, so that a plan need not download it.
const LABEL: &str = "stackgate-contents";

impl AwsClients {
    /// Finds what a destination holds, if anything. An object that is labelled as `presumed` is
    /// taken at its word. Whoever wrote it chose the label, so that is for a plan only.
    pub async fn stored_asset(
        &self,
        at: &Destination,
        presumed: Option<Digest>,
    ) -> Result<Option<Contents>> {
        let explain = |error| self.bootstrap_error(at, error);
        if at.kind == AssetKind::Image {
            let digest = self.image_digest(&at.store, &at.key).await.map_err(explain)?;
            return Ok(digest.map(Contents::opaque));
        }
        let _turn = self.transfers.acquire().await;
        let request = self.s3().get_object().bucket(&at.store).key(&at.key);
        let request = request.expected_bucket_owner(&self.account);
        let object = self.call_other("GetObject", || request.clone().send()).await;
        let Some(object) = or_none(object, |it| it.is("NoSuchKey")).map_err(explain)? else {
            return Ok(None);
        };
        let label = object.metadata().and_then(|it| it.get(LABEL)?.parse().ok());
        if let Some(digest) = presumed.filter(|it| Some(*it) == label) {
            return Ok(Some(Contents::opaque(digest)));
        }
        let contents = download(at.kind, object).await;
        contents.map(Some).map_err(|error| anyhow!("`{at}` could not be read: {error}."))
    }

    /// Publishes an asset unless something has its key or tag. Returns whether it did.
    pub async fn add_asset(&self, asset: &Asset, files: &Arc<dyn Files>) -> Result<bool> {
        let (at, files) = (&asset.destination, files.clone());
        let added = match &asset.source {
            AssetSource::Image(image) => self.push_image(at, image.clone(), files).await,
            _ => self.add_object(asset, files).await,
        };
        added.map_err(|error| match error.downcast::<AwsError>() {
            Ok(error) => self.bootstrap_error(at, error),
            Err(error) => anyhow!("`{at}` was not published: {error:#}."),
        })
    }

    async fn add_object(&self, asset: &Asset, files: Arc<dyn Files>) -> Result<bool> {
        let Destination { store, key, .. } = &asset.destination;
        let label = asset.digest().context("it is not built")?;
        let encryption = self.default_encryption(store).await?;
        let (_turn, source) = (self.transfers.acquire().await, asset.clone());
        let payload = spawn_blocking(move || source.payload(&*files)).await??;
        let content_type = match key.rsplit('.').next() {
            Some("zip") => "application/zip",
            Some("json") => "application/json",
            _ => "application/octet-stream",
        };
        let request = || {
            let request = self.s3().put_object().bucket(store).key(key).if_none_match("*");
            let request = request.expected_bucket_owner(&self.account).content_type(content_type);
            let (algorithm, kms_key) =
                encryption.clone().map(|it| (it.sse_algorithm, it.kms_master_key_id)).unzip();
            (request.set_server_side_encryption(algorithm))
                .set_ssekms_key_id(filled(kms_key.flatten()))
                .metadata(LABEL, label.to_string())
        };
        Ok(self.put(request, &payload).await?)
    }

    /// Reads how a bucket encrypts by default. An upload repeats that, since some organizations deny
    /// one that does not. Where it may not be read, S3 still applies it.
    async fn default_encryption(
        &self,
        bucket: &str,
    ) -> Result<Option<ServerSideEncryptionByDefault>, AwsError> {
        let mut known = self.encryptions.lock().await;
        if let Some(encryption) = known.get(bucket) {
            return Ok(encryption.clone());
        }
        let request = self.s3().get_bucket_encryption().bucket(bucket);
        let request = request.expected_bucket_owner(&self.account);
        let reply = self.call_other("GetBucketEncryption", || request.clone().send()).await;
        let is_unknown = |it: &AwsError| {
            it.is("AccessDenied") || it.is("ServerSideEncryptionConfigurationNotFoundError")
        };
        let rules =
            or_none(reply, is_unknown)?.and_then(|it| it.server_side_encryption_configuration);
        let mut rules = rules.into_iter().flat_map(|it| it.rules);
        let encryption = rules.find_map(|it| it.apply_server_side_encryption_by_default);
        known.insert(bucket.to_owned(), encryption.clone());
        Ok(encryption)
    }

    /// Adds the likely remedy to what AWS said.
    pub(super) fn bootstrap_error(&self, at: &Destination, error: AwsError) -> anyhow::Error {
        let Self { account, region, .. } = self;
        if error.is("NoSuchBucket") || error.is("RepositoryNotFoundException") {
            return anyhow!(
                "`{}` does not exist. Run `cdk bootstrap aws://{account}/{region}`, or correct the \
                 environment's `cdk_qualifier`.",
                at.store
            );
        }
        let remedy = match error.is("AccessDenied") || error.is("AccessDeniedException") {
            true => format!(
                " It must belong to account {account}, and the role needs the rights of \
                 deploy/aws/cdk.yaml."
            ),
            false => String::new(),
        };
        let said = error.to_string();
        anyhow!("`{}` cannot be used: {}.{remedy}", at.store, said.trim_end_matches('.'))
    }
}

/// Reads an object through a temporary file, since a zip's index is at its end.
async fn download(kind: AssetKind, mut object: GetObjectOutput) -> Result<Contents> {
    let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
    let (mut hash, mut size) = (Sha256::new(), 0);
    while let Some(chunk) = object.body.try_next().await.context("the download broke off")? {
        size += chunk.len() as u64;
        // A zip of files that do not compress is a little larger than they are.
        if size > MAX_ASSET_BYTES + MAX_ASSET_BYTES / 8 {
            return Ok(Contents::unreadable());
        }
        hash.update(&chunk);
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    let file = file.into_std().await;
    Ok(spawn_blocking(move || Contents::of_object(kind, file, hash.into())).await??)
}
