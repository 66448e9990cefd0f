//! Where a resource is, within a stack and its nested stacks.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// A resource's logical id, or `Parent/Child` inside a nested stack. The default, which is empty,
/// stands for the root stack itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address(String);

/// Ends a logical id in place of SAM's hash, where that is not known before the apply.
pub const OPEN_HASH: &str = "<hash>";
const HASH_DIGITS: usize = 10;

impl Address {
    /// This address with [`OPEN_HASH`] for its hash. Returns `None` where it ends in neither.
    pub fn with_open_hash(&self) -> Option<Self> {
        if self.ends_with(OPEN_HASH) {
            return Some(self.clone());
        }
        let (stem, hash) = self.split_at_checked(self.len().checked_sub(HASH_DIGITS)?)?;
        let is_hash = hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        is_hash.then(|| format!("{stem}{OPEN_HASH}").into())
    }

    /// Whether this is `actual`, or is `actual` with its hash left open.
    pub fn stands_for(&self, actual: &Self) -> bool {
        self == actual
            || (self.ends_with(OPEN_HASH) && actual.with_open_hash().as_ref() == Some(self))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The address of a resource in the stack at this address.
    pub fn child(&self, logical_id: &str) -> Self {
        Self(if self.is_root() { logical_id.to_owned() } else { format!("{self}/{logical_id}") })
    }

    /// The address of the stack that declares this resource.
    pub fn parent(&self) -> Self {
        self.ancestors().last().unwrap_or_default()
    }

    /// The nested stacks that hold this resource, outermost first.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.0.match_indices('/').map(|(at, _)| self.0[..at].into())
    }

    /// Whether the stack at `stack` holds this resource, at any depth.
    pub fn is_inside(&self, stack: &Self) -> bool {
        stack.is_root() || self.0.strip_prefix(&stack.0).is_some_and(|rest| rest.starts_with('/'))
    }
}

impl<T: Into<String>> From<T> for Address {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl Deref for Address {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Address {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Address {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl PartialEq<str> for Address {
        fn eq(&self, text: &str) -> bool {
            self.0 == text
        }
    }

    impl PartialEq<&str> for Address {
        fn eq(&self, text: &&str) -> bool {
            self.0 == *text
        }
    }

    #[test]
    fn an_address_knows_the_stacks_that_hold_it() {
        let (root, [net, deep]) =
            (Address::default(), ["Net", "Net/Zone/Subnet"].map(Address::from));
        assert_eq!(root.child("Net").child("Zone").child("Subnet"), deep);
        assert_eq!(Vec::from_iter(deep.ancestors()), [net.clone(), net.child("Zone")]);
        assert_eq!([deep.parent(), net.parent()], [net.child("Zone"), root.clone()]);
        assert!(deep.is_inside(&net) && net.is_inside(&root));
        assert!(!net.is_inside(&net) && !Address::from("Network/Vpc").is_inside(&net));
        assert_eq!(serde_json::json!(deep), "Net/Zone/Subnet");
    }
}
