//! Which rows of the catalogue apply to the change of one resource.

use super::compare::{Differs, Moves, compare};
use crate::catalog::{Clause, Effect, Fact, Test};
use crate::template::{Resource, Value};

/// The change of one resource, to be held against the catalogue.
pub(super) struct Documented<'a> {
    pub resource_type: &'a str,
    /// The resource before and after. `None` where only CloudFormation can work it out.
    pub sides: Option<(&'a Resource, &'a Resource)>,
    pub moves: Moves<'a>,
}

impl Documented<'_> {
    /// Returns the row that says what a change of `property` does. Where the conditions of some
    /// cannot be told, it is the worst of those that may apply. `None` where there may be none.
    pub fn row(&self, property: &str) -> Option<&'static Fact> {
        let (rows, is_decided) = self.candidates(property);
        rows.into_iter().rev().max_by_key(|row| row.effect).filter(|_| is_decided)
    }

    /// Whether the documentation says that a change of `property` may replace the resource.
    pub fn may_replace(&self, property: &str) -> bool {
        self.candidates(property).0.iter().any(|row| row.effect >= Effect::MayReplace)
    }

    /// The rows that may be the first to apply, and whether one of them surely does.
    fn candidates(&self, property: &str) -> (Vec<&'static Fact>, bool) {
        let mut candidates = Vec::new();
        let rows = Fact::of(self.resource_type).filter(|row| row.effect <= Effect::Replaces);
        for row in rows.filter(|row| row.is_about(property)) {
            let applies = self.applies(row);
            candidates.extend((applies != Differs::No).then_some(row));
            if applies == Differs::Yes {
                return (candidates, true);
            }
        }
        (candidates, false)
    }

    /// Whether all of a row's conditions hold.
    pub fn applies(&self, row: &Fact) -> Differs {
        let holds = |condition: &Clause| match self.sides {
            None => Differs::Maybe,
            Some(sides) if condition.is_negated => !self.passes(sides, condition),
            Some(sides) => self.passes(sides, condition),
        };
        row.conditions.iter().map(holds).min().unwrap_or(Differs::Yes)
    }

    fn passes(&self, (before, after): (&Resource, &Resource), condition: &Clause) -> Differs {
        let Clause { test, path, values, .. } = condition;
        let (was, is) = (part(before, path), part(after, path));
        let number = |value: &Value| match value {
            Value::Absent => values.first()?.parse::<f64>().ok(),
            value => value.text()?.parse().ok(),
        };
        match test {
            Test::Is => is_one_of(&is, values),
            Test::Was => is_one_of(&was, values),
            Test::Differs => compare(&was, &is, self.moves),
            Test::Grows => (number(&was).zip(number(&is)))
                .map_or(Differs::Maybe, |(was, is)| Differs::surely(is > was)),
            Test::Edited | Test::Drops => {
                let Some((key, list)) = path.split_last() else { return Differs::Maybe };
                let (old, new) = match (part(before, list), part(after, list)) {
                    (Value::List(old), Value::List(new)) => (old, new),
                    (old, new) => return Differs::maybe(old.is_pending() || new.is_pending()),
                };
                let is_same =
                    |was: &Value, is: &Value| !compare(&was.at(key), &is.at(key), self.moves);
                Differs::worst(old.iter().map(|was| match test {
                    Test::Drops => !Differs::worst(new.iter().map(|is| is_same(was, is))),
                    _ => Differs::worst(
                        new.iter().map(|is| is_same(was, is).min(compare(was, is, self.moves))),
                    ),
                }))
            }
        }
    }
}

/// Whether a resource's own deletion protection is, or may be, switched off by this change.
pub fn loses_deletion_protection(before: &Resource, after: &Resource) -> bool {
    let resource_type = &before.resource_type;
    let is_on = |resource, row| {
        let sides = Some((resource, resource));
        Documented { resource_type, sides, moves: &|_| Differs::No }.applies(row)
    };
    let is_touched = |it: &Clause| {
        compare(&part(before, &it.path), &part(after, &it.path), &|_| Differs::No) != Differs::No
    };
    Fact::of(resource_type).filter(|row| row.effect == Effect::Protects).any(|row| {
        let of_items = row.conditions.first().and_then(|it| an_item_loses(before, after, it));
        of_items.unwrap_or_else(|| {
            is_on(before, row) != Differs::No
                && is_on(after, row) != Differs::Yes
                && row.conditions.iter().any(is_touched)
        })
    })
}

/// Whether an item of a list stops meeting a condition on `LIST/KEY:*/NAME`. Returns `None` for any
/// other kind of condition.
fn an_item_loses(before: &Resource, after: &Resource, condition: &Clause) -> Option<bool> {
    let [list, each, name] = condition.path[..] else { return None };
    let key = each.strip_suffix(":*")?;
    let (Value::List(old), Value::List(new)) = (part(before, &[list]), part(after, &[list])) else {
        return Some(false);
    };
    let is_on = |item: &Value| is_one_of(&item.at(name), &condition.values);
    let keeps = |was: &Value, is: &Value| {
        is.at(key) == was.at(key) && (is_on(is) == Differs::Yes || is.at(name) == was.at(name))
    };
    Some(old.iter().any(|was| is_on(was) != Differs::No && !new.iter().any(|is| keeps(was, is))))
}

/// Returns the part of a resource at a condition's path.
fn part(resource: &Resource, path: &[&str]) -> Value {
    let whole = path.first().and_then(|name| resource.field(name));
    let whole = whole.map_or(Value::Absent, |property| property.value.clone());
    path.iter().skip(1).fold(whole, |value, step| {
        let (Some((key, name)), Value::List(items)) = (step.split_once(':'), &value) else {
            return value.at(step);
        };
        let picked = items.iter().find(|item| is_one_of(&item.at(key), &[name]) != Differs::No);
        picked.cloned().unwrap_or(Value::Absent)
    })
}

/// Whether a value is one of `wanted`, or with none wanted, whether it is set. A secret is not read.
fn is_one_of(value: &Value, wanted: &[&str]) -> Differs {
    match value {
        Value::Absent => Differs::No,
        Value::If(parts) => match (is_one_of(&parts[1], wanted), is_one_of(&parts[2], wanted)) {
            (yes, no) if yes == no => yes,
            _ => Differs::Maybe,
        },
        Value::Call(..) => Differs::Maybe,
        _ if wanted.is_empty() => Differs::Yes,
        Value::List(items) => Differs::worst(items.iter().map(|item| is_one_of(item, wanted))),
        Value::Text(text) if !text.contains("{{resolve:") => {
            let text = text.to_lowercase();
            let fits = |wanted: String| {
                wanted.strip_suffix('*').map_or(text == wanted, |start| text.starts_with(start))
            };
            Differs::surely(wanted.iter().map(|it| it.to_lowercase()).any(fits))
        }
        _ => Differs::Maybe,
    }
}
