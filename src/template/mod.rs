//! Templates: parsed with spans, and evaluated over known and unknown values.

mod cache;
mod capabilities;
mod cdk;
mod check;
mod eval;
mod functions;
mod includes;
mod json;
mod loops;
mod name_map;
mod node;
mod parse;
mod references;
mod source;
mod spelling;
mod stack;
#[cfg(test)]
pub mod tests;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{Address, Problem};

pub use cache::Evaluations;
pub use eval::{Bindings, Locator, StackScope};
pub use functions::{BASE64, NUMBER, dynamic_references, ssm_references};
pub use loops::Loops;
pub use name_map::NameMap;
pub use node::{Field, Kind, Node, Style};
pub use parse::{Document, MAX_BYTES, PAST_LIMIT, decode};
pub use source::{Parameter, Template};
pub use spelling::json_comment;
pub use stack::{EvaluatedStack, GapKind, Output, Property, Resource};
pub use value::{Origin, Secret, Unknown, Value};

/// An input's value. It has no `Debug`, since it may be that of a `NoEcho` parameter.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Given {
    Known(String),
    /// Known, but made from a `NoEcho` value. A `NoEcho` parameter is tainted whatever it is given.
    Secret(Secret),
    /// Not known, and made from a `NoEcho` value.
    Masked,
    /// Not known, and equal to a `Kept` of the same name on the other side.
    Kept,
    /// Not known, and may differ from the other side. `from` names the member that will fill it.
    Unknown {
        from: Option<String>,
    },
}

impl Given {
    /// Returns the text if it is known, secret or not. It is never to be shown.
    pub fn expose(&self) -> Option<&str> {
        match self {
            Self::Known(text) | Self::Secret(Secret(text)) => Some(text),
            Self::Masked | Self::Kept | Self::Unknown { .. } => None,
        }
    }
}

/// Something that CloudFormation looks up itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub enum Lookup {
    #[display("import {_0}")]
    Export(String),
    /// An SSM-typed parameter, or `{{resolve:ssm:…}}`. Never `ssm-secure`.
    #[display("ssm {_0}")]
    Ssm(String),
    #[display("output {stack}.{output}")]
    StackOutput { stack: String, output: String, region: Option<String>, role: Option<String> },
}

/// A template with all of its inputs: the deployed side of a change, or the new one.
#[derive(Clone, PartialEq)]
pub struct StackInputs {
    pub template: Arc<Template>,
    /// An absent parameter has its `Default`, else is unknown. An SSM-typed one holds the name.
    pub parameters: BTreeMap<String, Given>,
    /// An absent lookup is unknown. An export or output then stays as it is, since one that is in
    /// use cannot change, while an SSM parameter may move.
    pub lookups: BTreeMap<Lookup, Given>,
    pub tags: BTreeMap<String, String>,
    pub stack_name: Option<String>,
    pub region: Option<String>,
    pub account: Option<String>,
    /// The templates of nested stacks at any depth, by address (`Child`, `Child/Grandchild`).
    pub children: BTreeMap<Address, Arc<Template>>,
    /// Each template that includes files, with those in their places, by its stack's address. They
    /// are read for [`CrossStackRefs`] alone, since a deployed template's files are not at hand.
    pub assembled: BTreeMap<Address, Arc<Template>>,
    /// Where [`Self::evaluate`] remembers its results.
    pub evaluations: Evaluations,
}

impl StackInputs {
    /// A template of whose inputs nothing is known.
    pub fn new(template: Arc<Template>) -> Self {
        Self {
            template,
            parameters: BTreeMap::new(),
            lookups: BTreeMap::new(),
            tags: BTreeMap::new(),
            stack_name: None,
            region: None,
            account: None,
            children: BTreeMap::new(),
            assembled: BTreeMap::new(),
            evaluations: Evaluations::default(),
        }
    }
}

/// How a stack is tied to others. An unknown condition keeps both branches. Children are included.
#[derive(Debug, Clone, Default)]
pub struct CrossStackRefs {
    pub reads: BTreeMap<Lookup, Read>,
    /// Output name by export name.
    pub exports: BTreeMap<String, String>,
    pub outputs: BTreeSet<String>,
    /// The names of the SSM parameters that its resources write.
    pub ssm_writes: BTreeSet<String>,
    /// The region of each of those that is not written in the stack's own.
    pub ssm_regions: BTreeMap<String, String>,
    /// A condition, the name of a lookup, or a mapping key in a nested stack reads `AWS::StackName`.
    pub needs_real_name: bool,
    /// A macro, an include, a remote child or an unknown name may add outputs or exports to these.
    pub incomplete: bool,
    /// A note for each part of the stack that cannot be read, and so may have more of all these.
    pub unread: Vec<Problem>,
    /// It imports something whose name is not known.
    pub has_unnamed_import: bool,
    /// It makes a lookup of any kind that `reads` may lack, since its name is not known.
    pub has_unnamed_lookup: bool,
}

/// Where a template reads a lookup.
#[derive(Debug, Clone)]
pub struct Read {
    pub line: u32,
    /// False behind an unknown condition.
    pub certain: bool,
}
