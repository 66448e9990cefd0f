//! Images as `docker buildx build --output type=oci` writes them.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// The files of an OCI layout, in the order of its archive.
#[derive(Clone, Default)]
pub struct Layout(pub Vec<(String, Vec<u8>)>);

impl Layout {
    /// One image with these layers. Returns the digest of its manifest too.
    pub fn of(layers: &[&[u8]]) -> (Self, String) {
        let mut layout = Self::default();
        let manifest = layout.image(layers);
        let digest = manifest["digest"].as_str().expect("a digest").to_owned();
        (layout.listing(&[manifest]), digest)
    }

    /// Adds a blob, and returns its descriptor.
    pub fn blob(&mut self, media_type: &str, bytes: impl Into<Vec<u8>>) -> Value {
        let bytes = bytes.into();
        let (hash, size) = (hex::encode(Sha256::digest(&bytes)), bytes.len());
        self.0.push((format!("blobs/sha256/{hash}"), bytes));
        json!({"mediaType": media_type, "digest": format!("sha256:{hash}"), "size": size})
    }

    /// Adds an image's blobs, and returns the descriptor of its manifest.
    pub fn image(&mut self, layers: &[&[u8]]) -> Value {
        let layer = |it: &&[u8]| self.blob("application/vnd.oci.image.layer.v1.tar+gzip", *it);
        let layers = Vec::from_iter(layers.iter().map(layer));
        let config = json!({"architecture": "arm64", "os": "linux"}).to_string();
        let config = self.blob("application/vnd.oci.image.config.v1+json", config);
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers});
        self.blob(MANIFEST, format!("{manifest:#}"))
    }

    /// Ends it with an index of these descriptors.
    pub fn listing(mut self, manifests: &[Value]) -> Self {
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests});
        self.0.push(("index.json".to_owned(), index.to_string().into()));
        self.0.push(("oci-layout".to_owned(), br#"{"imageLayoutVersion":"1.0.0"}"#.into()));
        self
    }

    pub fn tar(&self) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, bytes) in &self.0 {
            let mut header = tar::Header::new_ustar();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o444);
            tar.append_data(&mut header, path, &bytes[..]).expect("writing to memory");
        }
        tar.into_inner().expect("writing to memory")
    }
}
