//! Signing a webhook as the Standard Webhooks specification has it. Pure.

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const PREFIX: &str = "whsec_";
const SHORTEST_KEY: usize = 16;

/// The key that signs a receiver's webhooks.
pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    /// Reads `whsec_` and a key in base64, or takes any other text as the key itself. No error
    /// quotes the secret.
    pub fn parse(secret: &str) -> Result<Self> {
        let key = match secret.strip_prefix(PREFIX) {
            Some(encoded) => {
                STANDARD.decode(encoded).ok().context("`whsec_` is not followed by base64")?
            }
            None => secret.as_bytes().to_vec(),
        };
        ensure!(key.len() >= SHORTEST_KEY, "it is shorter than {SHORTEST_KEY} bytes");
        Ok(Self(Hmac::new_from_slice(&key)?))
    }

    /// The value of `webhook-signature`. `time` is that of the attempt, in seconds.
    pub fn sign(&self, id: &str, time: i64, body: &str) -> String {
        let mac = self.0.clone().chain_update(format!("{id}.{time}.{body}"));
        format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_the_specifications_libraries_is_signed_alike() {
        let key = SigningKey::parse("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let signed =
            key.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, r#"{"test": 2432232314}"#);
        assert_eq!(signed, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
