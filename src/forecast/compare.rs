//! Whether a value differs between the two sides, when parts of it are not known.

use crate::model::reads_as;
use crate::template::{BASE64, Origin, Unknown, Value};

/// Whether a value differs between the two sides of a change. It also answers other questions that
/// unknown values can leave open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Differs {
    No,
    Maybe,
    Yes,
}

impl Differs {
    pub fn surely(differs: bool) -> Self {
        if differs { Self::Yes } else { Self::No }
    }

    pub fn maybe(differs: bool) -> Self {
        Self::surely(differs).doubted()
    }

    pub fn doubted(self) -> Self {
        self.min(Self::Maybe)
    }

    pub fn worst(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().max().unwrap_or(Self::No)
    }
}

impl std::ops::Not for Differs {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Maybe => Self::Maybe,
            Self::Yes => Self::No,
        }
    }
}

/// Says whether a resource's `Ref` or attribute moves.
pub(super) type Moves<'a> = &'a dyn Fn(&Origin) -> Differs;

pub(super) fn compare(before: &Value, after: &Value, moves: Moves) -> Differs {
    let pairwise = |before: &[Value], after: &[Value]| {
        Differs::worst(before.iter().zip(after).map(|(was, is)| compare(was, is, moves)))
    };
    match (before, after) {
        (Value::Absent, Value::Absent) => Differs::No,
        _ if let (Some(was), Some(is)) = (before.expose(), after.expose()) => {
            Differs::surely(!reads_as(is, was))
        }
        (Value::Unknown(was), Value::Unknown(is)) if was.origin == is.origin => {
            Differs::maybe(was.moves || is.moves).max(moves(&is.origin))
        }
        (Value::Map(was), Value::Map(is)) => {
            if was.len() == is.len() && was.keys().zip(is.keys()).all(|(was, is)| reads_as(is, was))
            {
                return Differs::worst(
                    was.values().zip(is.values()).map(|(was, is)| compare(was, is, moves)),
                );
            }
            let at = |value: &Value, key| value.get(key).cloned().unwrap_or(Value::Absent);
            let keys = was.keys().chain(is.keys().filter(|key| !was.contains_key(key)));
            Differs::worst(keys.map(|key| compare(&at(before, key), &at(after, key), moves)))
        }
        (Value::List(was), Value::List(is)) if was.len() == is.len() => match pairwise(was, is) {
            // An item that vanishes moves the others up.
            differs if was.iter().chain(is).any(|it| matches!(it, Value::If(_))) => {
                differs.doubted()
            }
            differs => differs,
        },
        (Value::Concat(was), Value::Concat(is)) if was.len() == is.len() => pairwise(was, is),
        (Value::If(was), Value::If(is)) if compare(&was[0], &is[0], moves) == Differs::No => {
            match (compare(&was[1], &is[1], moves), compare(&was[2], &is[2], moves)) {
                (yes, no) if yes == no => yes,
                _ => Differs::Maybe,
            }
        }
        (Value::Call(function, was), Value::Call(other, is))
            if function == other && was.len() == is.len() =>
        {
            // Most functions can give the same result for other arguments.
            if function == BASE64 { pairwise(was, is) } else { pairwise(was, is).doubted() }
        }
        _ => unlike(before, after),
    }
}

/// Two values of different shapes.
fn unlike(before: &Value, after: &Value) -> Differs {
    if let (Some(was), Some(is)) = (before.encoded(), after.encoded()) {
        return Differs::surely(was.expose() != is.expose());
    }
    let mut may_be_anything = |value: &Value| match value {
        Value::Unknown(unknown) => is_input(unknown),
        Value::If(_) => true,
        Value::Call(function, _) => function != BASE64,
        _ => false,
    };
    let may_vanish = |value: &Value| matches!(value, Value::If(_) | Value::Call(..));
    let in_doubt = match (before, after) {
        (Value::Absent, other) | (other, Value::Absent) => may_vanish(other),
        _ => before.any(&mut may_be_anything) || after.any(&mut may_be_anything),
    };
    if in_doubt { Differs::Maybe } else { Differs::Yes }
}

fn is_input(unknown: &Unknown) -> bool {
    unknown.origin.resource().is_none()
}

/// Compares two values as [`compare`] does, where either may be missing.
pub(super) fn compare_options(
    before: Option<&Value>,
    after: Option<&Value>,
    moves: Moves,
) -> Differs {
    compare(before.unwrap_or(&Value::Absent), after.unwrap_or(&Value::Absent), moves)
}
