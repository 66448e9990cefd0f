//! Telling a git server that is down from one that says no.

/// What git prints, with no locale set, when the server or the way to it fails. It has one exit code
/// for everything.
const SIGNS: [&str; 16] = [
    "returned error: 5",
    "returned error: 429",
    "http 5",
    "http 429",
    "could not resolve",
    "failed to connect",
    "couldn't connect",
    "connection refused",
    "connection reset",
    "timed out",
    "operation too slow",
    "empty reply",
    "rpc failed; curl",
    "unexpected disconnect",
    "early eof",
    "non-properly terminated",
];

/// A fetch failed for a reason that waiting may end.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GitOutage(pub(super) String);

/// Marks a failed fetch as an outage where git's `stderr` shows one.
pub(super) fn classify(error: anyhow::Error, stderr: &[u8]) -> anyhow::Error {
    let said = String::from_utf8_lossy(stderr).to_lowercase();
    let is_outage = SIGNS.iter().any(|sign| said.contains(sign));
    if is_outage { GitOutage(format!("{error:#}")).into() } else { error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_trouble_with_the_server_or_the_network_is_an_outage() {
        for (said, is_outage) in [
            ("unable to access 'URL': The requested URL returned error: 502", true),
            ("unable to access 'URL': The requested URL returned error: 429", true),
            ("unable to access 'URL': Could not resolve host: HOST", true),
            ("RPC failed; curl 56 Recv failure: Connection reset by peer", true),
            ("unable to access 'URL': The requested URL returned error: 403", false),
            ("RPC failed; HTTP 403 curl 22 The requested URL returned error: 403", false),
            ("remote error: upload-pack: not our ref 5a5a", false),
            ("write error: No space left on device", false),
        ] {
            let error = classify(anyhow::anyhow!("failed"), said.as_bytes());
            assert_eq!(error.is::<GitOutage>(), is_outage, "{said}");
        }
    }
}
