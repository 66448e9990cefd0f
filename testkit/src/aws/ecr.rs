//! Pushes to ECR, as strict as its API reference. The emulator takes any part in any order, checks
//! no hash, and knows no layer afterwards. It keeps the repositories and the tags.

use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::wire::{Error, Loose, Reply, unique_id};
use super::{Aws, Call, Cloud, Place};

const MIN_PART_BYTES: usize = 5 << 20;
const MAX_PART_BYTES: usize = 20 << 20;
const MAX_BATCH: usize = 100;

/// The layers of one repository. Only their hashes are kept.
#[derive(Default)]
pub(super) struct Layers {
    uploads: HashMap<String, Upload>,
    sizes: BTreeMap<String, u64>,
}

#[derive(Default)]
struct Upload {
    hash: Sha256,
    size: u64,
    parts: Vec<usize>,
}

impl Aws {
    /// The digest of the image that has a tag.
    pub async fn image(&self, repository: &str, tag: &str) -> Option<String> {
        let request = json!({"repositoryName": repository, "imageIds": [{"imageTag": tag}]});
        let reply = self.cloud.emulate_ecr(&self.place, "DescribeImages", request).await.ok()?;
        Some(reply["imageDetails"][0]["imageDigest"].as_str()?.to_owned())
    }

    /// Gives a tag to a manifest, as someone else's push would.
    pub async fn put_image(&self, repository: &str, tag: &str, manifest: &str) {
        let request =
            json!({"repositoryName": repository, "imageTag": tag, "imageManifest": manifest});
        self.cloud.emulate_ecr(&self.place, "PutImage", request).await.expect("putting an image");
    }
}

fn refusal(name: &str, message: &str) -> Error {
    Error::new(400, &format!("{name}Exception"), message)
}

impl Cloud {
    pub(super) async fn emulate_ecr(&self, place: &Place, action: &str, request: Value) -> Reply {
        let target = format!("AmazonEC2ContainerRegistry_V20150921.{action}");
        self.emulator.call_json(place, "ecr", &target, request).await
    }

    /// Serves a call whose whole request is `body`. Returns the status and the reply.
    pub(super) async fn ecr(&self, call: &Call, body: &[u8]) -> Result<(u16, Value), Error> {
        let Call { action, parameters: request, place, .. } = call;
        if request["registryId"].as_str().is_some_and(|it| it != place.account) {
            return Err(refusal("AccessDenied", "The registry is another account's."));
        }
        let repository = request.text("repositoryName");
        if action.contains("Layer") || action == "PutImage" {
            let query = json!({"repositoryNames": [repository]});
            self.emulate_ecr(place, "DescribeRepositories", query).await?;
        }
        let own = {
            let mut state = self.state();
            let layers = state.layers.entry((place.clone(), repository.to_owned())).or_default();
            match action.as_str() {
                "UploadLayerPart" => return layers.add_part(request, body),
                "BatchCheckLayerAvailability" => Some(layers.check(request)?),
                "InitiateLayerUpload" => Some(layers.begin()),
                "CompleteLayerUpload" => Some(layers.complete(request)?),
                "PutImage" => layers.admit(request).map(|()| None)?,
                _ => None,
            }
        };
        let reply = match own {
            Some(reply) => reply,
            None => self.emulate_ecr(place, action, request.clone()).await?,
        };
        if action == "DescribeImages"
            && reply.list("imageDetails").len() < request.list("imageIds").len()
        {
            return Err(refusal(
                "ImageNotFound",
                "The image does not exist within the repository.",
            ));
        }
        Ok((200, reply))
    }
}

impl Layers {
    fn check(&self, request: &Value) -> Reply {
        let digests = request.list("layerDigests");
        if !(1..=MAX_BATCH).contains(&digests.len()) {
            return Err(refusal("InvalidParameter", "Ask about 1 to 100 layers."));
        }
        let is_known = |it: &&Value| it.as_str().is_some_and(|it| self.sizes.contains_key(it));
        let (known, missing): (Vec<_>, Vec<_>) = digests.iter().partition(is_known);
        let layer = |it| json!({"layerDigest": it, "layerAvailability": "AVAILABLE"});
        let failure = |it| json!({"layerDigest": it, "failureCode": "MissingLayerDigest"});
        Ok(json!({
            "layers": Vec::from_iter(known.into_iter().map(layer)),
            "failures": Vec::from_iter(missing.into_iter().map(failure)),
        }))
    }

    fn begin(&mut self) -> Value {
        let id = unique_id();
        self.uploads.insert(id.clone(), Upload::default());
        json!({"uploadId": id, "partSize": 10 << 20})
    }

    fn add_part(&mut self, request: &Value, body: &[u8]) -> Result<(u16, Value), Error> {
        let upload = self.uploads.get_mut(request.text("uploadId")).ok_or_else(no_upload)?;
        let whole: Value = serde_json::from_slice(body).map_err(Error::internal)?;
        let bytes = BASE64_STANDARD.decode(whole.text("layerPartBlob")).map_err(Error::internal)?;
        if bytes.is_empty() || bytes.len() > MAX_PART_BYTES {
            return Err(refusal("InvalidParameter", "A part has 1 byte to 20 MiB."));
        }
        let size = upload.size + bytes.len() as u64;
        if request["partFirstByte"] != upload.size || request["partLastByte"] != size - 1 {
            let (kind, last) = ("InvalidLayerPartException", upload.size.saturating_sub(1));
            let message = "The part does not follow the last one.";
            return Ok((
                400,
                json!({"__type": kind, "message": message, "lastValidByteReceived": last}),
            ));
        }
        upload.hash.update(&bytes);
        upload.parts.push(bytes.len());
        upload.size = size;
        Ok((200, json!({"uploadId": request["uploadId"], "lastByteReceived": size - 1})))
    }

    fn complete(&mut self, request: &Value) -> Reply {
        let upload = self.uploads.remove(request.text("uploadId")).ok_or_else(no_upload)?;
        let digest = format!("sha256:{}", hex::encode(upload.hash.finalize()));
        let Some((_, earlier)) = upload.parts.split_last() else {
            return Err(refusal("EmptyUpload", "The upload has no parts."));
        };
        if earlier.iter().any(|size| *size < MIN_PART_BYTES) {
            Err(refusal("LayerPartTooSmall", "Each part but the last must have 5 MiB."))
        } else if request["layerDigests"] != json!([digest]) {
            Err(refusal("InvalidLayer", "The layer does not have that digest."))
        } else if self.sizes.insert(digest.clone(), upload.size).is_some() {
            Err(refusal("LayerAlreadyExists", "The layer is in the repository already."))
        } else {
            Ok(json!({"layerDigest": digest}))
        }
    }

    /// Refuses a manifest that ECR would.
    fn admit(&self, request: &Value) -> Result<(), Error> {
        let text = request.text("imageManifest");
        let manifest: Value = serde_json::from_str(text).unwrap_or_default();
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(text)));
        let has = |it: &Value| {
            self.sizes.get(it.text("digest")).copied().is_some_and(|size| it["size"] == size)
        };
        let types = [&manifest["mediaType"], &request["imageManifestMediaType"]].map(Value::as_str);
        if matches!(types, [None, None]) || matches!(types, [Some(a), Some(b)] if a != b) {
            Err(refusal("InvalidParameter", "The manifest's media type is missing or differs."))
        } else if request["imageDigest"].as_str().is_some_and(|it| it != digest) {
            Err(refusal("ImageDigestDoesNotMatch", "The manifest does not have that digest."))
        } else if !manifest.list("layers").iter().chain([&manifest["config"]]).all(has) {
            Err(refusal("LayersNotFound", "The repository lacks a layer of the manifest."))
        } else {
            Ok(())
        }
    }
}

fn no_upload() -> Error {
    refusal("UploadNotFound", "The upload does not exist.")
}
