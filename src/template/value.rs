//! What an expression comes to: known where it can be, and otherwise the expression that is left.

use std::fmt;

use derive_more::{Display, From};
use itertools::Itertools;

use super::functions::NUMBER;
use super::{Lookup, NameMap};
use crate::model::{Address, MASK};

/// What an expression comes to. Numbers and booleans are text, as they are to CloudFormation.
/// `Debug` and `Display` mask secrets.
#[derive(Debug, Clone, Default, PartialEq, Eq, From)]
pub enum Value {
    /// `AWS::NoValue` or null. Lists and maps drop it, so it is seen only as a branch of `If`.
    #[default]
    Absent,
    #[from(&str)]
    Text(String),
    /// Known, but made from a `NoEcho` value.
    Secret(Secret),
    List(Vec<Value>),
    Map(NameMap<Value>),
    Unknown(Box<Unknown>),
    /// What is left of `Fn::Sub` or `Fn::Join`: two or more parts, not all of them known.
    Concat(Vec<Value>),
    /// An unknown condition, with the value if it is true and the value if it is false.
    If(Box<[Value; 3]>),
    /// Any other function with an unknown argument, by its long name. `Fn::Base64` is always left
    /// so: see [`Value::encoded`].
    Call(String, Vec<Value>),
}

/// A `NoEcho` value, or text made from one. It has no `Display`, and its `Debug` is a mask.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, From)]
#[from(&str)]
pub struct Secret(pub(super) String);

impl Secret {
    /// Returns the text, to be compared or sent to AWS, and never to be shown.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

/// A value that is not known while planning.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unknown {
    pub origin: Origin,
    /// It may differ from an equal `Unknown` on the other side. Whether a resource's `Ref` or
    /// attribute moves is for the forecast to say, so this is false for those.
    pub moves: bool,
    /// The member that will fill the hole.
    pub from: Option<String>,
    /// It is a `NoEcho` value, or made from one.
    pub secret: bool,
}

/// Where a value comes from. Resources are named by address.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub enum Origin {
    /// A parameter of the root stack.
    Parameter(String),
    Lookup(Lookup),
    /// Such as `AWS::StackId`.
    Pseudo(String),
    Ref(Address),
    #[display("{_0}.{_1}")]
    Attribute(Address, String),
}

impl Origin {
    /// The address of the resource that is read.
    pub fn resource(&self) -> Option<&Address> {
        match self {
            Self::Ref(address) | Self::Attribute(address, _) => Some(address),
            _ => None,
        }
    }
}

impl Value {
    /// An unknown that equals the same one on the other side.
    pub fn unknown(origin: Origin) -> Self {
        Self::Unknown(Box::new(Unknown { origin, moves: false, from: None, secret: false }))
    }

    /// Known text that may be shown.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Known text, secret or not. Never for display.
    pub fn expose(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Secret(Secret(text)) => Some(text),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        match self {
            Self::Map(map) => map.get(key),
            _ => None,
        }
    }

    /// The items, map values, parts or arguments.
    pub fn children(&self) -> impl Iterator<Item = &Value> {
        let (slice, map) = match self {
            Self::List(items) | Self::Concat(items) | Self::Call(_, items) => (&items[..], None),
            Self::If(parts) => (&parts[..], None),
            Self::Map(map) => (&[][..], Some(map)),
            _ => (&[][..], None),
        };
        slice.iter().chain(map.into_iter().flat_map(NameMap::values))
    }

    /// Whether this value, or any inside it, passes the test.
    pub fn any<'a>(&'a self, test: &mut impl FnMut(&'a Value) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// Returns every unknown in it.
    pub fn unknowns(&self) -> Vec<&Unknown> {
        match self {
            Self::Unknown(unknown) => vec![unknown],
            _ => self.children().flat_map(Self::unknowns).collect(),
        }
    }

    /// Returns every known secret in it.
    pub fn secrets(&self) -> Vec<Secret> {
        let mut secrets = Vec::new();
        self.any(&mut |value| {
            if let Self::Secret(secret) = value {
                secrets.push(secret.clone());
            }
            false
        });
        secrets
    }

    /// Whether nothing in it is unknown.
    pub fn is_known(&self) -> bool {
        !self.any(&mut |value| value.is_pending())
    }

    /// Whether not even its outermost level is known.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::Concat(_) | Self::If(_) | Self::Call(..))
    }

    /// Whether some of it is made from a `NoEcho` value. To be chosen by one, with `Fn::If`, is not
    /// that.
    pub fn is_secret(&self) -> bool {
        match self {
            Self::Secret(_) => true,
            Self::Unknown(unknown) => unknown.secret,
            Self::If(parts) => parts[1..].iter().any(Self::is_secret),
            _ => self.children().any(Self::is_secret),
        }
    }
}

/// One line in the manner of `Fn::Sub`, such as `arn:aws:s3:::${Bucket}/*`. It is not escaped.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |items: &[Value]| items.iter().join(", ");
        match self {
            Self::Absent => f.write_str("(none)"),
            Self::Text(text) => f.write_str(text),
            Self::Secret(_) => f.write_str(MASK),
            Self::Unknown(unknown) if unknown.secret => f.write_str(MASK),
            Self::Unknown(unknown) => write!(f, "${{{}}}", unknown.origin),
            Self::List(items) => write!(f, "[{}]", join(items)),
            Self::Map(map) => {
                write!(f, "{{{}}}", map.iter().map(|(key, it)| format!("{key}: {it}")).join(", "))
            }
            Self::Concat(parts) => parts.iter().try_for_each(|part| part.fmt(f)),
            Self::If(parts) => write!(f, "({} or {})", parts[1], parts[2]),
            Self::Call(function, digits) if function == NUMBER => f.write_str(&join(digits)),
            Self::Call(function, arguments) => write!(f, "{function}({})", join(arguments)),
        }
    }
}
