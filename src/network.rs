//! How to reach a server from behind a company's proxy, or with its own certificate authority.
//!
//! reqwest and git each read other variables, and in another order. They are read here instead, and
//! both are told the outcome. AWS's clients have settings of their own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy};

const CA_FILE: &str = "SSL_CERT_FILE";
const MAX_REDIRECTS: usize = 10;

/// The proxies and the trusted certificates that the environment names.
pub struct NetworkSettings {
    https_proxy: Option<String>,
    http_proxy: Option<String>,
    no_proxy: Option<String>,
    ca_file: Option<PathBuf>,
    ca_folder: Option<PathBuf>,
    /// Git's own setting, which it prefers.
    git_ca_file: Option<PathBuf>,
}

/// Which redirects a client follows.
#[derive(Clone, Copy)]
pub enum Redirects {
    /// For a client that sends a token. A redirect to another origin is returned as the answer.
    /// Following it without the token is not enough, since reqwest puts the token back on a second
    /// hop within that other origin.
    SameOrigin,
    /// For a client that sends no credentials.
    Anywhere,
    /// For a client that posts. A redirect can turn that into a `GET`, whose success says nothing.
    Never,
}

impl NetworkSettings {
    pub fn from_env() -> Self {
        Self::read(|name| std::env::var(name).ok())
    }

    /// As with curl, a name in lower case wins. An empty variable counts as unset.
    fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        let either = |name: &str| set(name).or_else(|| set(&name.to_uppercase()));
        let no_proxy = either("no_proxy");
        let is_off = no_proxy.iter().flat_map(|it| it.split(',')).any(|host| host.trim() == "*");
        let proxy = |name| either(name).or_else(|| either("all_proxy")).filter(|_| !is_off);
        // Git runs in another folder.
        let path = |name| std::path::absolute(set(name)?).ok();
        Self {
            https_proxy: proxy("https_proxy"),
            http_proxy: proxy("http_proxy"),
            ca_file: path(CA_FILE),
            ca_folder: path("SSL_CERT_DIR"),
            git_ca_file: path("GIT_SSL_CAINFO"),
            no_proxy,
        }
    }

    /// Starts an HTTP client with these settings.
    pub fn client(&self, redirects: Redirects) -> Result<ClientBuilder> {
        let policy = match redirects {
            Redirects::SameOrigin => Policy::custom(within_origin),
            Redirects::Anywhere => Policy::limited(MAX_REDIRECTS),
            Redirects::Never => Policy::none(),
        };
        // A signed address must not be passed on as the referrer.
        let mut builder = reqwest::Client::builder().no_proxy().referer(false).redirect(policy);
        for (name, proxy) in [
            ("HTTPS_PROXY", self.https_proxy.as_deref().map(Proxy::https)),
            ("HTTP_PROXY", self.http_proxy.as_deref().map(Proxy::http)),
        ] {
            let Some(proxy) = proxy else { continue };
            // The value is not quoted, since it may hold a password.
            let proxy = proxy.ok().with_context(|| {
                format!("{name} is not a proxy's address: write it as http://HOST:PORT")
            })?;
            let exceptions = self.no_proxy.as_deref().and_then(NoProxy::from_string);
            builder = builder.proxy(proxy.no_proxy(exceptions));
        }
        let certificates = self.ca_file.as_deref().map(certificates).transpose()?;
        // On other systems the verifier reads the file by itself.
        let extra = certificates.filter(|_| cfg!(target_os = "macos"));
        Ok(builder.tls_certs_merge(extra.unwrap_or_default()))
    }

    /// The variables that give git these settings. Debian's git ignores `SSL_CERT_FILE`.
    pub fn git_variables(&self) -> Vec<(&'static str, String)> {
        let text = |path: &PathBuf| path.display().to_string();
        let ca_file = self.git_ca_file.as_ref().or(self.ca_file.as_ref()).map(text);
        let variables = [
            ("https_proxy", self.https_proxy.clone()),
            ("http_proxy", self.http_proxy.clone()),
            ("no_proxy", self.no_proxy.clone()),
            ("GIT_SSL_CAINFO", ca_file.clone()),
            ("GIT_PROXY_SSL_CAINFO", ca_file),
            ("GIT_SSL_CAPATH", self.ca_folder.as_ref().filter(|it| it.is_dir()).map(text)),
            ("SSL_CERT_DIR", self.ca_folder.as_ref().map(text)),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn within_origin(attempt: Attempt) -> reqwest::redirect::Action {
    let earlier = attempt.previous();
    let stays = earlier.first().is_some_and(|first| first.origin() == attempt.url().origin());
    if stays && earlier.len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
}

fn certificates(file: &Path) -> Result<Vec<Certificate>> {
    let named = format!("{CA_FILE} names {}", file.display());
    let pem = std::fs::read(file).with_context(|| format!("{named}, which cannot be read"))?;
    let certificates = Certificate::from_pem_bundle(&pem).unwrap_or_default();
    ensure!(!certificates.is_empty(), "{named}, which is not a file of certificates in PEM form");
    Ok(certificates)
}

/// Says why a request failed, with the fix where a setting is one. Only the innermost cause is
/// given: the outer ones quote the address, or end in a backtrace.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error);
    let cause = cause.to_string().lines().next().unwrap_or_default().to_owned();
    match cause.contains("UnknownIssuer") {
        true => format!("{cause}. To trust a private certificate authority, set {CA_FILE}"),
        false => cause,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(variables: &str) -> NetworkSettings {
        NetworkSettings::read(|name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
        })
    }

    #[test]
    fn git_is_told_what_the_variables_come_to() {
        for (given, told) in [
            ("HTTPS_PROXY=a https_proxy=b", "https_proxy=b"),
            ("HTTPS_PROXY=a https_proxy= NO_PROXY=c", "https_proxy=a no_proxy=c"),
            ("ALL_PROXY=a HTTP_PROXY=b", "https_proxy=a http_proxy=b"),
            ("HTTPS_PROXY=a NO_PROXY=c,*", "no_proxy=c,*"),
            ("SSL_CERT_FILE=/a", "GIT_SSL_CAINFO=/a GIT_PROXY_SSL_CAINFO=/a"),
            ("SSL_CERT_FILE=/a GIT_SSL_CAINFO=/b", "GIT_SSL_CAINFO=/b GIT_PROXY_SSL_CAINFO=/b"),
        ] {
            let variables = settings(given).git_variables();
            let pairs = Vec::from_iter(variables.iter().map(|(name, it)| format!("{name}={it}")));
            assert_eq!(pairs.join(" "), told, "{given}");
        }
    }

    #[test]
    fn a_wrong_setting_is_named_without_its_password() {
        for (given, said) in [
            ("HTTPS_PROXY=http://me:secret@[", "HTTPS_PROXY is not a proxy's address"),
            (
                "SSL_CERT_FILE=/no/such.pem",
                "SSL_CERT_FILE names /no/such.pem, which cannot be read",
            ),
            ("SSL_CERT_FILE=/dev/null", "not a file of certificates"),
        ] {
            let error = format!("{:#}", settings(given).client(Redirects::Anywhere).unwrap_err());
            assert!(error.contains(said) && !error.contains("secret"), "{error}");
        }
    }
}
