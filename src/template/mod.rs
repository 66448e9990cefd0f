//! Templates: parsed with spans, and evaluated over known and unknown values.

mod node;
mod parse;
mod source;
mod stack;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use node::{Field, Kind, Node, Style};
pub use parse::{Document, MAX_BYTES, decode};
pub use source::{Parameter, Template};
pub use stack::{Output, Property, Resource, Stack};
pub use value::{Origin, Secret, Unknown, Value};

use crate::problem::Problem;

/// An input's value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Given {
    Known(String),
    /// Known, but made from a `NoEcho` value. A `NoEcho` parameter is tainted whatever it is given.
    Secret(String),
    /// Not known, and equal to a `Kept` of the same name on the other side.
    Kept,
    /// Not known, and may differ from the other side. `from` names the member that will fill it.
    Unknown {
        from: Option<String>,
    },
}

/// Something that CloudFormation looks up itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lookup {
    Export(String),
    /// An SSM-typed parameter, or `{{resolve:ssm:…}}`. Never `ssm-secure`.
    Ssm(String),
    StackOutput {
        stack: String,
        output: String,
        region: Option<String>,
        role: Option<String>,
    },
}

/// A template with all of its inputs: the deployed side of a change, or the new one.
#[derive(Debug, Clone)]
pub struct Side {
    pub template: Arc<Template>,
    /// An absent parameter has its `Default`, else is unknown. An SSM-typed one holds the name.
    pub parameters: BTreeMap<String, Given>,
    /// An absent lookup is unknown.
    pub lookups: BTreeMap<Lookup, Given>,
    pub tags: BTreeMap<String, String>,
    pub stack_name: Option<String>,
    pub region: Option<String>,
    pub account: Option<String>,
    /// The templates of nested stacks at any depth, by address (`Child`, `Child/Grandchild`).
    pub children: BTreeMap<String, Arc<Template>>,
}

/// How a stack is tied to others. An unknown condition keeps both branches. Children are included.
#[derive(Debug, Clone, Default)]
pub struct Wiring {
    pub reads: BTreeMap<Lookup, Read>,
    /// Output name by export name.
    pub exports: BTreeMap<String, String>,
    pub outputs: BTreeSet<String>,
    /// The names of the SSM parameters that its resources write.
    pub ssm_writes: BTreeSet<String>,
    /// A condition, or the name of a lookup, reads `AWS::StackName`.
    pub needs_real_name: bool,
}

#[derive(Debug, Clone)]
pub struct Read {
    pub line: u32,
    /// False behind an unknown condition.
    pub certain: bool,
}

impl Side {
    /// What is written in the templates, as far as it can be read: transforms are not run.
    pub fn evaluate(&self) -> Stack {
        todo!()
    }

    pub fn wiring(&self) -> Wiring {
        todo!()
    }

    /// The capabilities that the template and its children need; all of them where it cannot tell.
    pub fn capabilities(&self) -> BTreeSet<String> {
        todo!()
    }

    /// The offline checks, but for missing and undeclared parameters, which the planner reports.
    pub fn check(&self) -> Vec<Problem> {
        todo!()
    }
}

/// Replacement rules by resource type: live schemas over the bundled table.
#[derive(Debug, Clone, Default)]
pub struct Schemas {}

impl Schemas {
    /// Takes the `Schema` of a `DescribeType` reply.
    pub fn add_live(&mut self, resource_type: &str, schema_json: &str) {
        todo!()
    }
}
