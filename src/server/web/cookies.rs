//! Signed cookies. The key comes from the App's own secrets, so every replica reads every cookie
//! and nothing is stored.

use std::borrow::Cow;
use std::time::Duration;

use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha512};

/// The name and lifetime of one of our cookies.
pub struct Cookie {
    pub name: Cow<'static, str>,
    pub life: Duration,
}

/// The key that signs and checks our cookies.
pub struct Cookies {
    mac: Hmac<sha2::Sha256>,
    secure: bool,
}

impl Cookies {
    pub fn new(secrets: [&SecretString; 2], secure: bool) -> Self {
        let [first, second] = secrets.map(|secret| secret.expose_secret().trim());
        let key = Sha512::digest(format!("stackgate.cookies.v1\n{first}\n{second}"));
        Self { mac: KeyInit::new(&key), secure }
    }

    /// The value of a `Set-Cookie` header.
    pub fn set(&self, cookie: &Cookie, value: &impl Serialize, now: Timestamp) -> String {
        let expires = now.as_second().saturating_add_unsigned(cookie.life.as_secs());
        let payload = BASE64.encode(serde_json::json!([expires, value]).to_string());
        let signature = BASE64.encode(self.mac(cookie, &payload).finalize().into_bytes());
        self.header(cookie, &format!("{payload}.{signature}"), cookie.life)
    }

    pub fn clear(&self, cookie: &Cookie) -> String {
        self.header(cookie, "", Duration::ZERO)
    }

    pub fn get<T: DeserializeOwned>(
        &self,
        cookie: &Cookie,
        headers: &HeaderMap,
        now: Timestamp,
    ) -> Option<T> {
        let name = self.name(cookie);
        // Other programs on the host may set cookies that are not ASCII.
        let lines = headers.get_all(header::COOKIE).iter();
        let all = lines.map(|line| String::from_utf8_lossy(line.as_bytes())).collect::<Vec<_>>();
        let pairs = all.iter().flat_map(|line| line.split(';'));
        let mut ours = pairs.filter_map(|pair| pair.trim().strip_prefix(&name)?.strip_prefix('='));
        ours.find_map(|text| {
            let (payload, signature) = text.split_once('.')?;
            self.mac(cookie, payload).verify_slice(&BASE64.decode(signature).ok()?).ok()?;
            let (expires, value) = serde_json::from_slice(&BASE64.decode(payload).ok()?).ok()?;
            (now.as_second() < expires).then_some(value)
        })
    }

    /// The name is signed too, so that one kind of cookie cannot stand in for another.
    fn mac(&self, cookie: &Cookie, payload: &str) -> Hmac<sha2::Sha256> {
        self.mac.clone().chain_update(format!("{}={payload}", cookie.name))
    }

    /// The cookie's name. Over HTTPS it has a prefix, so that a neighbouring host cannot plant it.
    fn name(&self, cookie: &Cookie) -> String {
        format!("{}{}", if self.secure { "__Host-" } else { "" }, cookie.name)
    }

    fn header(&self, cookie: &Cookie, value: &str, life: Duration) -> String {
        let (name, life) = (self.name(cookie), life.as_secs());
        let secure = if self.secure { "; Secure" } else { "" };
        format!("{name}={value}; Max-Age={life}; Path=/; HttpOnly; SameSite=Lax{secure}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unaltered_fresh_cookie_of_ours_is_read() {
        let cookies = |secret: &str| Cookies::new([&"key".into(), &secret.into()], true);
        let kind = |name: &'static str| Cookie { name: name.into(), life: Duration::from_secs(60) };
        let at = |second| Timestamp::from_second(second).unwrap();
        let set = cookies("a").set(&kind("one"), &"reader", at(0));
        assert!(set.starts_with("__Host-one=") && set.ends_with("HttpOnly; SameSite=Lax; Secure"));

        let sent = set.split(';').next().unwrap();
        let signature = sent.split('.').nth(1).unwrap();
        let altered = format!("__Host-one={}.{signature}", BASE64.encode(r#"[60,"admin"]"#));
        for (case, sent, secret, name, second, read) in [
            ("on another replica", format!("x=é; {sent}"), "a", "one", 59, true),
            ("expired", sent.to_owned(), "a", "one", 60, false),
            ("after a rotation", sent.to_owned(), "b", "one", 0, false),
            ("as another kind", sent.replacen("one", "two", 1), "a", "two", 0, false),
            ("altered", altered, "a", "one", 0, false),
        ] {
            let headers =
                HeaderMap::from_iter([(header::COOKIE, sent.as_bytes().try_into().unwrap())]);
            let value = cookies(secret).get::<String>(&kind(name), &headers, at(second));
            assert_eq!(value.as_deref(), read.then_some("reader"), "{case}");
        }
    }
}
