//! Proof that a webhook came from GitHub.

use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

/// Whether `header`, the value of `X-Hub-Signature-256`, signs the raw `body` with one of `secrets`.
pub fn is_signed(body: &[u8], header: &str, secrets: &[SecretString]) -> bool {
    let Some(Ok(signature)) = header.strip_prefix("sha256=").map(hex::decode) else {
        return false;
    };
    secrets.iter().any(|secret| {
        Hmac::<Sha256>::new_from_slice(secret.expose_secret().as_bytes())
            // `verify_slice` compares in constant time.
            .is_ok_and(|mac| mac.chain_update(body).verify_slice(&signature).is_ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_signature_by_a_known_secret_passes() {
        // The example in GitHub's documentation.
        let (secret, body) = ("It's a Secret to Everybody", "Hello, World!");
        let header = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        for (case, body, header, secrets, signed) in [
            ("the example", body, header, vec![secret], true),
            ("during a rotation", body, header, vec!["next", secret], true),
            ("another secret", body, header, vec!["next"], false),
            ("no secret", body, header, vec![], false),
            ("another body", "Hello, World?", header, vec![secret], false),
            ("cut short", body, &header[..39], vec![secret], false),
            ("empty", body, "sha256=", vec![secret], false),
            ("no prefix", body, &header[7..], vec![secret], false),
            ("not hex", body, "sha256=é", vec![secret], false),
        ] {
            let secrets: Vec<SecretString> = secrets.into_iter().map(Into::into).collect();
            assert_eq!(is_signed(body.as_bytes(), header, &secrets), signed, "{case}");
        }
    }
}
