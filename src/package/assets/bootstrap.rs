//! The bucket and the repository that `cdk bootstrap` makes, which are all that may be written.

use super::{AssetKind, Entry};
use crate::model::bootstrap::is_bootstrap_role;
use crate::model::prose::code;

const ACCOUNT: &str = "${AWS::AccountId}";
const REGION: &str = "${AWS::Region}";

/// One bootstrap. Offline, an account or region that the config leaves out is empty.
#[derive(Debug, Clone)]
pub struct Bootstrap {
    pub qualifier: String,
    pub account: String,
    pub region: String,
}

impl Bootstrap {
    pub fn bucket(&self) -> String {
        self.store(AssetKind::File)
    }

    pub fn repository(&self) -> String {
        self.store(AssetKind::Image)
    }

    /// The SSM parameter that every CDK template reads.
    pub fn version_parameter(&self) -> String {
        format!("/cdk-bootstrap/{}/version", self.qualifier)
    }

    pub(super) fn store(&self, kind: AssetKind) -> String {
        let account = if self.account.is_empty() { ACCOUNT } else { &self.account };
        let region = if self.region.is_empty() { REGION } else { &self.region };
        format!("{}{account}-{region}", self.prefix(kind))
    }

    fn prefix(&self, kind: AssetKind) -> String {
        let container = if kind == AssetKind::Image { "container-" } else { "" };
        format!("cdk-{}-{container}assets-", self.qualifier)
    }

    /// Says why an entry may not be published here, if it may not.
    pub(super) fn check(&self, entry: &Entry) -> Result<(), String> {
        let is_account = |it: &str| it == ACCOUNT || self.account.is_empty() || it == self.account;
        let is_region = |it: &str| it == REGION || self.region.is_empty() || it == self.region;
        let place = entry.store.strip_prefix(&self.prefix(entry.kind));
        let place = place.and_then(|it| it.split_once('-'));
        // The role is never assumed, but it tells which account the app means.
        let account = entry.role.as_deref().map(|it| it.replace(ACCOUNT, ""));
        let account =
            account.as_deref().and_then(|it| it.split_once(":iam::")?.1.split(':').next());

        let wrong = if !place.is_some_and(|it| is_account(it.0) && is_region(it.1)) {
            let what = if entry.kind == AssetKind::Image { "repository" } else { "bucket" };
            format!("the {what} {}", code(&entry.store))
        } else if let Some(region) = entry.region.as_deref().filter(|it| !is_region(it)) {
            format!("the region {}", code(region))
        } else if let Some(account) = account.filter(|it| !it.is_empty() && !is_account(it)) {
            format!("the account {}", code(account))
        } else if let Some(role) = entry.role.as_deref().filter(|it| !is_bootstrap_role(it)) {
            format!("the role {}", code(role))
        } else {
            return Ok(());
        };
        Err(format!(
            "The asset {} is meant for {wrong}, but only the bootstrap's `{}` may be written. Use \
             CDK's default synthesizer. If the app has another qualifier, set the environment's \
             `cdk_qualifier` on the default branch.",
            code(&entry.name),
            self.store(entry.kind)
        ))
    }
}
