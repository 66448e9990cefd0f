//! AWS. The SDK's types stop here.

use serde::{Deserialize, Serialize};

/// How to reach an account and region.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Access {
    /// `None` is the SDK's own setting.
    pub region: Option<String>,
    /// The account that the credentials must be for.
    pub account: Option<String>,
    pub role: Option<String>,
    pub session: String,
}
