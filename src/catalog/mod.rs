//! What is known about resource types, whatever template they are in.

pub mod artifacts;
mod behaviour;
pub mod cdk;
mod data;
mod names;
mod schema;
mod shape;

pub use behaviour::{Clause, Effect, Fact, Test};
pub use data::{
    CLUSTER_PROPERTY, Holds, SnapshotKind, has_snapshot_policy, is_db_instance,
    snapshots_by_default,
};
pub use names::{NameScope, name_property};
pub use schema::{Schema, Schemas};
pub use shape::Shape;

pub const NESTED_STACK: &str = "AWS::CloudFormation::Stack";
pub const STACK_SET: &str = "AWS::CloudFormation::StackSet";
pub const SSM_PARAMETER: &str = "AWS::SSM::Parameter";
/// The type that SAM expands into a [`NESTED_STACK`].
pub const SAM_APPLICATION: &str = "AWS::Serverless::Application";
pub const SAM_FUNCTION: &str = "AWS::Serverless::Function";
pub const SAM_LAYER: &str = "AWS::Serverless::LayerVersion";
pub const SAM_TRANSFORM: &str = "AWS::Serverless-2016-10-31";

/// What a change set compares beside a resource's properties. `DependsOn` is not among them.
pub const RESOURCE_ATTRIBUTES: [&str; 5] =
    ["CreationPolicy", "DeletionPolicy", "Metadata", "UpdatePolicy", "UpdateReplacePolicy"];

/// The lines of a bundled table that are neither blank nor comments.
fn rows(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Whether the type's provider is the template author's own code, so that any property is valid.
pub fn is_custom(resource_type: &str) -> bool {
    resource_type.starts_with("Custom::") || resource_type == "AWS::CloudFormation::CustomResource"
}

/// Whether the type is a nested stack, or becomes one through SAM.
pub fn is_nested_stack(resource_type: &str) -> bool {
    matches!(resource_type, NESTED_STACK | SAM_APPLICATION)
}

/// Whether the type is a registry module, which CloudFormation expands into other resources.
pub fn is_module(resource_type: &str) -> bool {
    resource_type.ends_with("::MODULE")
}

/// Whether [`SAM_TRANSFORM`] expands a resource of this type into others.
pub fn is_sam(resource_type: &str) -> bool {
    resource_type.starts_with("AWS::Serverless::")
}
