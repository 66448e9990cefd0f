//! Objects and folders in S3, parsed from the URLs that people write.
//!
//! A URL is never fetched. What is allowed and what is read are both decided by the bucket and the
//! key that are parsed here, so the two cannot disagree.

use std::fmt;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

/// S3's limit for a key, and for a version id.
const MAX_BYTES: usize = 1024;

/// S3's host names. The first group is the bucket, unless that is in the path. A template may leave
/// the region and the suffix to pseudo parameters, which make no difference to the bucket.
static HOST: LazyLock<Regex> = LazyLock::new(|| {
    let region = r"[a-z]{2,4}(?:-[a-z]+)+-\d+|\$\{aws::region\}";
    let endpoint = format!(
        r"s3(?:-fips|-accelerate|-external-1)?(?:\.dualstack)?(?:[.-](?:{region}))?\.(?:amazonaws\.(?:com|com\.cn|eu)|\$\{{aws::urlsuffix\}})"
    );
    Regex::new(&format!(r"^(?:(.+)\.)?{endpoint}$")).expect("the pattern is valid")
});

/// Why a text does not name something in S3. No message quotes it, since it may hold a signature.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum S3UrlError {
    #[error(
        "it is not in S3. Write `s3://BUCKET/KEY` or `https://BUCKET.s3.amazonaws.com/KEY`, or \
         copy the file into the repository"
    )]
    NotS3,
    #[error("its bucket is not 3 to 63 small letters, digits, `-` and `.`")]
    Bucket,
    #[error("it names no object. Add the template's key")]
    NoKey,
    #[error("its key has a `.` or `..` step, or starts with `/`. Write the key as S3 has it")]
    Steps,
    #[error("its key is over 1,024 bytes, or has a `\\`, a `?` or a character that is not text")]
    Key,
    #[error("only `?versionId=` may follow the key. Remove the rest")]
    Query,
    #[error("its version is not an S3 version id, which has up to 1,024 bytes")]
    Version,
    #[error("it takes no `*` and no version. A bucket or a folder covers all that is under it")]
    Pattern,
}

/// One object in S3. It is displayed as `s3://bucket/key`, with `?versionId=` if it has a version.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct S3Object {
    bucket: String,
    key: String,
    version: Option<String>,
}

impl S3Object {
    /// Parses an `s3://` URL, or any of S3's virtual-hosted and path-style ones.
    pub fn parse(url: &str) -> Result<Self, S3UrlError> {
        Self::parse_any(url)?.with_key_checked()
    }

    /// Parses a URL whose key may be empty or name a folder.
    fn parse_any(url: &str) -> Result<Self, S3UrlError> {
        let (scheme, rest) = url.trim().split_once("://").ok_or(S3UrlError::NotS3)?;
        let (place, query) = rest.split_once('?').map_or((rest, None), |(a, b)| (a, Some(b)));
        let (host, path) = place.split_once('/').unwrap_or((place, ""));
        let (bucket, key) = match scheme.to_ascii_lowercase().as_str() {
            "s3" => (host.to_owned(), path.to_owned()),
            "https" | "http" => web_location(&host.to_ascii_lowercase(), path)?,
            _ => return Err(S3UrlError::NotS3),
        };
        if !is_bucket(&bucket) {
            return Err(S3UrlError::Bucket);
        }
        check_key(&key)?;
        let object = Self { bucket, key, version: None };
        let Some(query) = query else { return Ok(object) };
        let version = query.strip_prefix("versionId=").filter(|it| !it.contains(['&', '#']));
        object
            .at_version(&percent_decode_str(version.ok_or(S3UrlError::Query)?).decode_utf8_lossy())
    }

    fn with_key_checked(self) -> Result<Self, S3UrlError> {
        check_key(&self.key)?;
        if self.key.is_empty() || self.key.ends_with('/') {
            Err(S3UrlError::NoKey)
        } else {
            Ok(self)
        }
    }

    /// Returns one version of the same object.
    pub fn at_version(self, version: &str) -> Result<Self, S3UrlError> {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"._-+/=".contains(&byte);
        if version.is_empty() || version.len() > MAX_BYTES || !version.bytes().all(fits) {
            return Err(S3UrlError::Version);
        }
        Ok(Self { version: Some(version.to_owned()), ..self })
    }

    /// Returns the latest version of another object in the same bucket.
    pub fn with_key(&self, key: String) -> Result<Self, S3UrlError> {
        Self { bucket: self.bucket.clone(), key, version: None }.with_key_checked()
    }

    pub fn bucket(&self) -> &str {
        &self.bucket
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Whether the name of a template is that of an object. No path in a repository has a `//`.
    pub fn is_named_by(name: &str) -> bool {
        name.starts_with("s3://")
    }
}

impl fmt::Display for S3Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)?;
        self.version.iter().try_for_each(|version| write!(f, "?versionId={version}"))
    }
}

/// A bucket, a folder in one, or a single key. It is displayed as an `s3://` URL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
#[display("s3://{bucket}/{start}")]
pub struct S3Prefix {
    bucket: String,
    start: String,
}

impl S3Prefix {
    /// Parses a URL in any of the forms that [`S3Object::parse`] takes.
    pub fn parse(url: &str) -> Result<Self, S3UrlError> {
        if url.contains(['*', '?']) {
            return Err(S3UrlError::Pattern);
        }
        let S3Object { bucket, key, .. } = S3Object::parse_any(url)?;
        Ok(Self { bucket, start: key })
    }

    /// Returns the folder that holds an object.
    pub fn around(object: &S3Object) -> Self {
        let end = object.key.rfind('/').map_or(0, |slash| slash + 1);
        Self { bucket: object.bucket.clone(), start: object.key[..end].to_owned() }
    }

    /// Returns the rest of an object's key, if the object is under this prefix.
    pub fn rest_of<'a>(&self, object: &'a S3Object) -> Option<&'a str> {
        after_prefix(&object.key, &self.start).filter(|_| object.bucket == self.bucket)
    }

    /// Whether an object is under this prefix.
    pub fn holds(&self, object: &S3Object) -> bool {
        self.rest_of(object).is_some()
    }
}

/// Returns what follows a prefix that ends where a step of the path does: `a/b` starts `a/b/c`, and
/// does not start `a/bc`.
pub fn after_prefix<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(prefix)?;
    let is_at_boundary = prefix.is_empty() || prefix.ends_with('/') || rest.is_empty();
    if is_at_boundary { Some(rest) } else { rest.strip_prefix('/') }
}

/// Returns the bucket and the key of an `https://` URL.
fn web_location(host: &str, path: &str) -> Result<(String, String), S3UrlError> {
    let found = HOST.captures(host.strip_suffix(":443").unwrap_or(host));
    let (bucket, key) = match found.ok_or(S3UrlError::NotS3)?.get(1) {
        Some(bucket) => (bucket.as_str(), path),
        None => path.split_once('/').unwrap_or((path, "")),
    };
    if key.contains('#') {
        return Err(S3UrlError::Query);
    }
    // S3 reads a `+` in a path as a space.
    let key = key.replace('+', " ");
    let key = percent_decode_str(&key).decode_utf8().map_err(|_| S3UrlError::Key)?;
    Ok((bucket.to_owned(), key.into_owned()))
}

fn is_bucket(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    (3..=63).contains(&name.len())
        && name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name.chars().all(|c| is_plain(c) || "-.".contains(c))
}

/// Refuses a key that a client or a proxy on the way might take for another.
fn check_key(key: &str) -> Result<(), S3UrlError> {
    let decoded = percent_decode_str(key).decode_utf8_lossy();
    if decoded.starts_with('/') || decoded.split('/').any(|step| matches!(step, "." | "..")) {
        return Err(S3UrlError::Steps);
    }
    if key.len() > MAX_BYTES || decoded.contains(|c: char| c.is_control() || "\\?".contains(c)) {
        return Err(S3UrlError::Key);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::S3UrlError::*;
    use super::*;

    #[test]
    fn every_form_of_url_gives_the_same_object() {
        for url in [
            "s3://my.parts/a b/c.yaml",
            "https://my.parts.s3.amazonaws.com/a+b/c.yaml",
            "HTTPS://My.Parts.S3.eu-west-1.amazonaws.com:443/a%20b/c.yaml",
            "https://my.parts.s3-us-gov-west-1.amazonaws.com/a%20b%2Fc.yaml",
            "https://my.parts.s3-fips.dualstack.us-east-2.amazonaws.com/a+b/c.yaml",
            "https://my.parts.s3.cn-north-1.amazonaws.com.cn/a+b/c.yaml",
            "https://my.parts.s3.${AWS::Region}.${AWS::URLSuffix}/a+b/c.yaml",
            "http://s3.amazonaws.com/my.parts/a+b/c.yaml",
            "https://s3-eu-west-1.amazonaws.com/my.parts/a+b/c.yaml",
            "https://s3-external-1.amazonaws.com/my.parts/a+b/c.yaml\n",
        ] {
            let parsed = S3Object::parse(url).map(|it| it.to_string());
            assert_eq!(parsed.as_deref(), Ok("s3://my.parts/a b/c.yaml"), "{url}");
        }
        let pinned = S3Object::parse("https://parts.s3.amazonaws.com/c%2B?versionId=3H%2Bx.y");
        assert_eq!(pinned.unwrap().to_string(), "s3://parts/c+?versionId=3H+x.y");
    }

    #[test]
    fn what_is_not_plainly_one_object_is_refused() {
        for (url, why) in [
            ("parts/a.yaml", NotS3),
            ("https://example.com/parts.s3.amazonaws.com/a", NotS3),
            ("https://parts.s3.amazonaws.com.example.com/a", NotS3),
            ("https://parts.s3.amazonaws.com@example.com/a", NotS3),
            ("https://parts.s3.amazonaws.com:8443/a", NotS3),
            ("https://parts.execute-api.us-east-1.amazonaws.com/a", NotS3),
            ("https://me@parts.s3.amazonaws.com/a", Bucket),
            ("s3://arn:aws:s3:us-east-1:111111111111:accesspoint/a", Bucket),
            ("https://s3.amazonaws.com/parts%2Fother/a", Bucket),
            ("s3://parts", NoKey),
            ("s3://parts/a/", NoKey),
            ("s3://parts/a/../b", Steps),
            ("s3://parts/a/%2e%2e/b", Steps),
            ("s3://parts//a", Steps),
            ("https://parts.s3.amazonaws.com/a%2F%2E%2E%2Fb", Steps),
            ("https://s3.amazonaws.com/parts/../other/b", Steps),
            ("s3://parts/a\\..\\b", Key),
            ("https://parts.s3.amazonaws.com/a%00", Key),
            ("https://parts.s3.amazonaws.com/a%ff", Key),
            ("https://parts.s3.amazonaws.com/a%3FversionId=1", Key),
            ("https://parts.s3.amazonaws.com/a#b", Query),
            ("https://parts.s3.amazonaws.com/a?versionId=1&X-Amz-Signature=2", Query),
            ("s3://parts/a?versionId=", Version),
        ] {
            assert_eq!(S3Object::parse(url), Err(why), "{url}");
        }
    }

    #[test]
    fn a_prefix_ends_at_a_boundary() {
        for (prefix, url, rest) in [
            ("s3://parts", "s3://parts/a/b", Some("a/b")),
            ("s3://parts", "s3://parts-2/a", None),
            ("s3://parts/", "https://parts.s3.other.s3.amazonaws.com/a", None),
            ("s3://parts/", "https://other.s3.amazonaws.com/parts/a", None),
            ("https://s3.amazonaws.com/parts/a", "s3://parts/a/b?versionId=1", Some("b")),
            ("s3://parts/a/", "s3://parts/a/b", Some("b")),
            ("s3://parts/a", "s3://parts/ab/c", None),
            ("s3://parts/a/", "s3://parts/A/b", None),
            ("s3://parts/a.yaml", "s3://parts/a.yaml", Some("")),
            ("s3://parts/a.yaml", "s3://parts/a.yaml.old", None),
        ] {
            let object = S3Object::parse(url).unwrap();
            assert_eq!(S3Prefix::parse(prefix).unwrap().rest_of(&object), rest, "{prefix} {url}");
        }
        assert_eq!(S3Prefix::parse("s3://parts/*"), Err(Pattern));
    }
}
