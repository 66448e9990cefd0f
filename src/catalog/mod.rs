//! What is known about resource types, whatever template they are in.

pub mod artifacts;
mod attributes;
mod data;
mod names;
mod schema;

pub use attributes::is_fixed_attribute;
pub use data::{
    CLUSTER_PROPERTY, SnapshotKind, has_snapshot_policy, holds_data, is_db_instance,
    snapshots_by_default,
};
pub use names::name_property;
pub use schema::{Schema, Schemas};

pub const NESTED_STACK: &str = "AWS::CloudFormation::Stack";
pub const SSM_PARAMETER: &str = "AWS::SSM::Parameter";
/// The type that SAM expands into a [`NESTED_STACK`].
pub const SAM_APPLICATION: &str = "AWS::Serverless::Application";
pub const SAM_FUNCTION: &str = "AWS::Serverless::Function";
pub const SAM_TRANSFORM: &str = "AWS::Serverless-2016-10-31";

/// Whether the type's provider is the template author's own code, so that any property is valid.
pub fn is_custom(resource_type: &str) -> bool {
    resource_type.starts_with("Custom::") || resource_type == "AWS::CloudFormation::CustomResource"
}

/// Whether the type is a registry module, which CloudFormation expands into other resources.
pub fn is_module(resource_type: &str) -> bool {
    resource_type.ends_with("::MODULE")
}

/// Whether [`SAM_TRANSFORM`] expands a resource of this type into others.
pub fn is_sam(resource_type: &str) -> bool {
    resource_type.starts_with("AWS::Serverless::")
}
