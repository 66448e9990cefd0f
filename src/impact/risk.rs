//! The reasons why a plan needs `--destructive`.

use std::fmt;

use crate::catalog::has_snapshot_policy;
use crate::config::OnReplace;
use crate::model::impact::{Protection, WHOLE_STACK};
use crate::model::{Action, Address, Entry};

/// Something in a member's plan that needs `--destructive`. It is shown as a clause that reads on
/// from the member's name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Risk {
    /// The stack with this name exists, and is not one of the default branch's members.
    TakesOver(String),
    DeletesStack(String),
    /// What happens to the resource at `address` cannot be read.
    Opaque {
        address: Address,
        on_replace: OnReplace,
    },
    /// Data may be lost, and `snapshot-first` cannot snapshot this type.
    NoSnapshot(Entry),
    /// A resource is replaced under `on_replace: protect`, or one that may hold data is deleted.
    Destroys(Entry),
    /// A resource may be replaced under `on_replace: block`. `is_routine` is whether `protect` would
    /// let it pass.
    Blocked {
        entry: Entry,
        is_routine: bool,
    },
    /// The resource at this address, or with `None` the stack, loses a protection.
    Unprotects(Option<Address>, Protection),
    /// The stack set at this address may lose instances.
    DropsInstances(Address),
    /// Each instance of the stack set at this address has the risk.
    InInstances(Address, Box<Risk>),
}

impl Risk {
    /// The address that an approval must allow.
    pub fn address(&self) -> Address {
        match self {
            Self::TakesOver(_) | Self::DeletesStack(_) | Self::Unprotects(None, _) => {
                WHOLE_STACK.into()
            }
            Self::NoSnapshot(Entry { address, .. })
            | Self::Destroys(Entry { address, .. })
            | Self::Blocked { entry: Entry { address, .. }, .. }
            | Self::Opaque { address, .. }
            | Self::Unprotects(Some(address), _)
            | Self::DropsInstances(address)
            | Self::InInstances(address, _) => address.clone(),
        }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let does = |Entry { address, resource_type, action, certain, .. }: &Entry| {
            let verb = if *certain { format!("{action}s") } else { format!("may {action}") };
            format!("{verb} `{address}` (`{resource_type}`)")
        };
        match self {
            Self::TakesOver(stack) => {
                write!(f, "takes over the stack `{stack}`, which the default branch does not name")
            }
            Self::DeletesStack(stack) => write!(f, "deletes the stack `{stack}`"),
            Self::Opaque { address, on_replace } => {
                let unsaved = match on_replace {
                    OnReplace::SnapshotFirst => {
                        ", so `snapshot-first` cannot snapshot what it may delete"
                    }
                    OnReplace::Block | OnReplace::Protect | OnReplace::Allow => "",
                };
                write!(f, "does something to `{address}` that cannot be read{unsaved}")
            }
            Self::NoSnapshot(entry) => write!(
                f,
                "{}, which `snapshot-first` cannot snapshot (`{}Policy: {}` would keep its data)",
                does(entry),
                if entry.action == Action::Delete { "Deletion" } else { "UpdateReplace" },
                if has_snapshot_policy(&entry.resource_type) { "Snapshot" } else { "Retain" },
            ),
            Self::Destroys(entry) | Self::Blocked { entry, .. } => f.write_str(&does(entry)),
            Self::Unprotects(Some(address), what) => write!(f, "weakens {what} of `{address}`"),
            Self::Unprotects(None, what) => write!(f, "weakens {what} of its stack"),
            Self::DropsInstances(address) => write!(f, "may delete stack instances of `{address}`"),
            Self::InInstances(address, risk) => write!(f, "{risk} in each instance of `{address}`"),
        }
    }
}
