//! What both a cloud assembly and its asset manifests are held against.

/// Whether a role is named as `cdk bootstrap` names its own.
pub fn is_bootstrap_role(arn: &str) -> bool {
    arn.contains(":role/cdk-")
}
