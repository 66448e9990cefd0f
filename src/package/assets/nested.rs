//! The assets that CloudFormation reads while it plans: nested templates and included files.

use std::sync::LazyLock;

use regex::Regex;
use serde::de::IgnoredAny;

use super::{AssetKind, Entry, Manifests};
use crate::model::{Digest, partition};
use crate::template::{Kind, Node};

const PSEUDO_PARAMETERS: [&str; 3] = ["AWS::AccountId", "AWS::Region", "AWS::URLSuffix"];

/// How CDK writes an object's URL. The groups are the region, the suffix, the bucket and the key.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let host = r"https://s3\.([a-z0-9-]+|\$\{AWS::Region\})\.([^/]+)";
    Regex::new(&format!("^(?:s3:/|{host})/([^/]+)/(.+)$")).expect("the pattern is valid")
});

/// Finds the file that a URL names. The URL is sent as it is written, so it counts only where no
/// input could make it another one.
pub fn source_of<'a>(manifests: &'a Manifests, url: &Node) -> Option<&'a Entry> {
    let url = fixed_text(url)?;
    let parts = URL.captures(&url)?;
    if let (Some(region), Some(suffix)) = (parts.get(1), parts.get(2)) {
        let own = partition(region.as_str()).map(|(_, suffix)| suffix);
        if suffix.as_str() != "${AWS::URLSuffix}" && Some(suffix.as_str()) != own {
            return None;
        }
        // In another partition, anyone may own a bucket of the same name.
        let region = region.as_str();
        if region != "${AWS::Region}" && !parts[3].ends_with(&format!("-{region}")) {
            return None;
        }
    }
    let mut files = manifests.entries.iter().filter(|it| it.kind == AssetKind::File);
    files.find(|it| it.store == parts[3] && it.key == parts[4])
}

/// Spells an expression of text and pseudo parameters, with those as in `Fn::Sub`.
fn fixed_text(node: &Node) -> Option<String> {
    if let Some(text) = node.text() {
        return (!text.contains(['$', '{'])).then(|| text.to_owned());
    }
    let [call] = node.fields() else { return None };
    match (call.key.as_str(), call.value.items()) {
        ("Ref", _) => {
            let name = call.value.text().filter(|it| PSEUDO_PARAMETERS.contains(it))?;
            Some(format!("${{{name}}}"))
        }
        ("Fn::Sub", _) => {
            let text = call.value.text()?;
            let without = |text: String, name: &&str| text.replace(&format!("${{{name}}}"), "");
            let rest = PSEUDO_PARAMETERS.iter().fold(text.to_owned(), without);
            (!rest.contains(['$', '{'])).then(|| text.to_owned())
        }
        ("Fn::Join", [separator, parts]) if separator.text() == Some("") => {
            // A function in the place of the list may give any text.
            let Kind::List(parts) = &parts.kind else { return None };
            parts.iter().map(fixed_text).collect()
        }
        _ => None,
    }
}

/// Returns the form of a nested template of which `key` is the hash. CDK's is the one without white
/// space.
pub fn published_text(text: &str, key: &str) -> Option<Vec<u8>> {
    let compact = compact(text.as_bytes())?;
    let is_named =
        |bytes: &Vec<u8>| key.ends_with(&format!("{}.json", Digest::of_bytes(bytes).hex()));
    [compact, text.as_bytes().to_vec()].into_iter().find(is_named)
}

/// Hashes a template as CDK does for its key. Returns `None` unless it is JSON.
pub(super) fn digest(bytes: &[u8]) -> Option<Digest> {
    compact(bytes).map(Digest::of_bytes)
}

/// Drops the white space outside strings. Only in JSON does that never change the meaning.
fn compact(json: &[u8]) -> Option<Vec<u8>> {
    serde_json::from_slice::<IgnoredAny>(json).ok()?;
    let (mut in_string, mut is_escaped) = (false, false);
    let kept = json.iter().copied().filter(|&byte| {
        let keep = in_string || !byte.is_ascii_whitespace();
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        keep
    });
    Some(kept.collect())
}
