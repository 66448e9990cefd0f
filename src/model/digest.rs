//! SHA-256 over canonical JSON with a format tag.

use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

const PREFIX: &str = "sha256:";

/// A SHA-256 hash, written as `sha256:` and 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Copies all of `from` to `to`, a piece at a time. Returns the hash and the size of it.
    pub fn of_copy(mut from: impl Read, mut to: impl Write) -> io::Result<(Self, u64)> {
        let (mut hash, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 1 << 16]);
        while let read @ 1.. = from.read(&mut buffer)? {
            hash.update(&buffer[..read]);
            to.write_all(&buffer[..read])?;
            size += read as u64;
        }
        Ok((hash.into(), size))
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Hashes a value as canonical JSON. The tag keeps digests of different things, and of
    /// different formats, apart.
    pub fn of(tag: &str, value: &impl Serialize) -> Self {
        let mut json = serde_json::json!([tag, value]);
        json.sort_all_objects();
        Self::of_bytes(json.to_string())
    }

    /// All 64 hex digits, without the prefix.
    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }

    /// The 32 hex digits that `/approve` needs at the least.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..16])
    }
}

impl From<Sha256> for Digest {
    fn from(hash: Sha256) -> Self {
        Self(hash.finalize().into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", self.hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.strip_prefix(PREFIX).unwrap_or(text), &mut bytes)?;
        Ok(Self(bytes))
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_are_hashed_in_sorted_order_at_every_depth() {
        let digest = Digest::of("tag", &json!({"b": [{"z": 1, "y": 2}], "a": null}));
        assert_eq!(digest, Digest::of_bytes(r#"["tag",{"a":null,"b":[{"y":2,"z":1}]}]"#));
    }
}
