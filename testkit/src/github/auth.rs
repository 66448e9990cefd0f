//! The App's key, its JWTs, and the tokens that the stand-in hands out.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde_json::Value;

use super::state::{State, now};

pub const APP_ID: u64 = 4242;
pub const APP_LOGIN: &str = "stackgate[bot]";
pub const ACTIONS_LOGIN: &str = "github-actions[bot]";
pub const CLIENT_ID: &str = "Iv1.standin";

/// One key a process, since making one takes a while.
static KEY: LazyLock<KeyPair> =
    LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).expect("generating an RSA key"));

/// `read` or `write`, by permission name.
pub(super) type Permissions = BTreeMap<String, String>;

pub(super) struct App {
    pub login: String,
    /// Only the members of its organization can sign in through a private App.
    pub public: bool,
    pub webhook_secret: String,
    pub client_secret: String,
    pub permissions: Permissions,
    pub events: Vec<String>,
    /// The webhook address in the manifest. Nothing is ever sent there.
    pub hook_url: Option<String>,
    /// Any callback is accepted until a manifest names some.
    pub callback_urls: Option<Vec<String>>,
}

impl App {
    pub fn new() -> Self {
        let events = [
            "pull_request",
            "pull_request_review",
            "issue_comment",
            "issues",
            "push",
            "merge_group",
            "workflow_run",
        ];
        Self {
            login: APP_LOGIN.to_owned(),
            public: false,
            webhook_secret: random_token("whsec_"),
            client_secret: random_token("clsec_"),
            permissions: permissions(
                &["metadata", "contents", "actions", "members", "merge_queues"],
                &["pull_requests", "issues", "statuses", "checks"],
            ),
            events: events.map(str::to_owned).into(),
            hook_url: None,
            callback_urls: None,
        }
    }
}

pub(super) fn permissions(read: &[&str], write: &[&str]) -> Permissions {
    let levels =
        read.iter().map(|name| (name, "read")).chain(write.iter().map(|name| (name, "write")));
    levels.map(|(name, level)| ((*name).to_owned(), level.to_owned())).collect()
}

/// What a token may do.
#[derive(Clone)]
pub(super) struct Grant {
    /// Whose name its writes carry.
    pub login: String,
    pub repos: Vec<String>,
    pub permissions: Permissions,
    pub expires_at: Timestamp,
}

impl Grant {
    pub fn allows(&self, permission: &str, write: bool) -> bool {
        self.permissions.get(permission).is_some_and(|level| level == "write" || !write)
    }
}

pub(super) enum Caller {
    Anonymous,
    App,
    Token(Grant),
}

impl State {
    pub fn issue_token(&mut self, prefix: &str, grant: Grant) -> String {
        let token = random_token(prefix);
        self.tokens.insert(token.clone(), grant);
        token
    }

    /// Reads an `Authorization` header. The error is GitHub's message for its 401.
    pub fn authenticate(&self, header: Option<&str>) -> Result<Caller, &'static str> {
        let Some((scheme, credential)) = header.and_then(|header| header.split_once(' ')) else {
            return Ok(Caller::Anonymous);
        };
        if credential.contains('.') {
            return verify_jwt(credential).map(|()| Caller::App);
        }
        let token = if scheme.eq_ignore_ascii_case("basic") {
            basic_password(credential)
        } else {
            Some(credential.to_owned())
        };
        let grant = token
            .and_then(|token| self.tokens.get(&token))
            .filter(|grant| grant.expires_at > now());
        grant.cloned().map(Caller::Token).ok_or("Bad credentials")
    }
}

fn basic_password(credential: &str) -> Option<String> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(credential).ok()?).ok()?;
    Some(pair.split_once(':')?.1.to_owned())
}

fn verify_jwt(jwt: &str) -> Result<(), &'static str> {
    let claims = signed_claims(jwt).ok_or("A JSON web token could not be decoded")?;
    let present = now().as_second();
    let issuer = &claims["iss"];
    if *issuer != APP_ID && *issuer != APP_ID.to_string().as_str() && *issuer != CLIENT_ID {
        Err("Integration not found")
    } else if claims["iat"].as_i64().is_none_or(|issued| issued > present) {
        Err(
            "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued",
        )
    } else if claims["exp"].as_i64().is_none_or(|end| end <= present || end > present + 600) {
        Err("'Expiration time' claim ('exp') must be in the next ten minutes")
    } else {
        Ok(())
    }
}

fn signed_claims(jwt: &str) -> Option<Value> {
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let (signed, signature) = jwt.rsplit_once('.')?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, KEY.public_key().as_ref());
    key.verify(signed.as_bytes(), &decode(signature)?).ok()?;
    serde_json::from_slice(&decode(signed.split_once('.')?.1)?).ok()
}

/// The App's private key in the form that GitHub hands out: PKCS#1.
pub fn private_key_pem() -> String {
    // For a 2048-bit key, PKCS#8 is a header of fixed length followed by the PKCS#1 structure.
    const PKCS8_HEADER: usize = 26;
    let pkcs8 = KEY.as_der().expect("encoding the RSA key");
    let text = BASE64_STANDARD.encode(&pkcs8.as_ref()[PKCS8_HEADER..]);
    let lines: Vec<_> = text.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    let label = "RSA PRIVATE KEY";
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

pub(super) fn random_token(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(rand::random::<[u8; 18]>()))
}
