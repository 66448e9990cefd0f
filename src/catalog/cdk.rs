//! What CDK writes into every template for its own use.

/// The type that reports which constructs an app uses. It makes nothing, and changes with each release
/// of CDK or Node.
pub const ANALYTICS: &str = "AWS::CDK::Metadata";

/// The type that passes values to a stack in another region, by writing SSM parameters there.
pub const EXPORT_WRITER: &str = "Custom::CrossRegionExportWriter";

/// The parameter that reads the version of the account's bootstrap, for a rule to check.
pub const BOOTSTRAP_PARAMETER: &str = "BootstrapVersion";

/// The key of a resource's `Metadata` that holds its construct path.
pub const PATH_KEY: &str = "aws:cdk:path";

/// The key that says which asset it is made from.
pub const ASSET_KEY: &str = "aws:asset:path";

/// Whether a key of a resource's `Metadata` is CDK's own.
pub fn is_own_key(key: &str) -> bool {
    key.starts_with("aws:cdk:") || key.starts_with("aws:asset:")
}
