//! The HTTP client for a private certificate authority.
//!
//! The SDK's own client obeys `HTTPS_PROXY`, `NO_PROXY` and `SSL_CERT_FILE`, but knows nothing of
//! the AWS CLI's `AWS_CA_BUNDLE` and `ca_bundle`.

use anyhow::{Context, Result, ensure};
use aws_sdk_sts::config::SharedHttpClient;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Makes a client that also trusts the file in `AWS_CA_BUNDLE`, or else a profile's `ca_bundle`.
/// Returns `None` where there is neither, and the SDK's own client serves.
pub fn client(of_profile: Option<&str>) -> Result<Option<SharedHttpClient>> {
    let variable = |name| std::env::var(name).ok().filter(|path| !path.is_empty());
    // The SDK would go on with no authority at all, and blame each server's certificate.
    if let Some(path) = variable("SSL_CERT_FILE").filter(|_| variable("SSL_CERT_DIR").is_none()) {
        std::fs::File::open(&path).with_context(|| format!("`SSL_CERT_FILE` names `{path}`"))?;
    }
    let bundle = variable("AWS_CA_BUNDLE");
    let (setting, path) = match (bundle.as_deref(), of_profile) {
        (Some(path), _) => ("`AWS_CA_BUNDLE`", path),
        (None, Some(path)) => ("the profile's `ca_bundle`", path),
        (None, None) => return Ok(None),
    };
    let pem = certificates(path).with_context(|| {
        format!("{setting} must name a file of PEM certificates, and `{path}` is none")
    })?;
    let trust = TrustStore::default().with_pem_certificate(pem);
    let tls = TlsContext::builder().with_trust_store(trust).build()?;
    Ok(Some(Builder::new().build_with_connector_fn(move |settings, components| {
        let connector = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
        let mut connector =
            connector.tls_context(tls.clone()).proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|it| it.sleep_impl()));
        connector.build()
    })))
}

/// Reads and checks a bundle, since the SDK panics on a certificate that it cannot use.
fn certificates(path: &str) -> Result<Vec<u8>> {
    let (pem, mut roots) = (std::fs::read(path)?, RootCertStore::empty());
    for certificate in CertificateDer::pem_slice_iter(&pem) {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "it holds no certificate");
    Ok(pem)
}
