//! What is known about resource types, whatever template they are in.

mod schema;

pub use schema::{Schema, Schemas, is_custom};

pub const NESTED_STACK: &str = "AWS::CloudFormation::Stack";
pub const SSM_PARAMETER: &str = "AWS::SSM::Parameter";
