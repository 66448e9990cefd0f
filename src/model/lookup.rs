//! The names under which a spec lists what CloudFormation looks up itself.

use serde::{Deserialize, Serialize};

/// The key of one export, SSM parameter or output of another stack in a [`super::Spec`].
///
/// Digests bind its text, such as `export vpc-Id`, and the order of those texts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LookupKey(String);

impl LookupKey {
    pub fn export(name: &str) -> Self {
        Self(format!("export {name}"))
    }

    pub fn ssm(name: &str) -> Self {
        Self(format!("ssm {name}"))
    }

    pub fn output(region: Option<&str>, stack: &str, output: &str) -> Self {
        let region = region.map(|region| format!("{region}/")).unwrap_or_default();
        Self(format!("output {region}{stack}.{output}"))
    }

    /// Returns it with any secret in it masked by `scrub`.
    pub fn masked(self, scrub: impl Fn(&str) -> String) -> Self {
        Self(scrub(&self.0))
    }

    /// Returns the name of the export, the SSM parameter or the output.
    pub fn name(&self) -> &str {
        match self.0.split_once(' ') {
            Some(("output", place)) => place.rsplit_once('.').map_or(place, |(_, output)| output),
            Some((_, name)) => name,
            None => &self.0,
        }
    }
}

impl AsRef<str> for LookupKey {
    fn as_ref(&self) -> &str {
        &self.0
    }
}
