//! What AWS documents about changing a resource, beyond its schema. The rows are in `behaviour.tsv`,
//! whose first lines explain the format.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;

static ROWS: LazyLock<HashMap<&str, Vec<Fact>>> =
    LazyLock::new(|| super::rows(TABLE).filter_map(Fact::parse).into_group_map());

const TABLE: &str = include_str!("behaviour.tsv");

/// One documented fact about a resource type.
#[derive(Debug)]
pub struct Fact {
    /// The properties or attributes that it is about. `*` is any property.
    subjects: Vec<&'static str>,
    /// All of these must hold for it to apply.
    pub conditions: Vec<Clause>,
    pub effect: Effect,
    /// A verb phrase that reads on into the resource's name, such as `Restarts`. It may be empty.
    pub lead: &'static str,
    /// A sentence on what happens. It may be empty.
    pub detail: &'static str,
}

/// What a [`Fact`] says. The first four are what a changed property does, from mildest to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Effect {
    InPlace,
    Interrupts,
    MayReplace,
    Replaces,
    /// A replacement is the type's normal way to change.
    ByDesign,
    /// Tools give each new one another logical id, so it comes as a delete and a create.
    HashedId,
    /// The resource's own deletion protection is on.
    Protects,
    /// The attribute keeps its value through any update in place.
    Fixed,
    /// The attribute, or `Ref`, can change in an update in place, although its like seldom do.
    Moves,
    AlwaysMoves,
}

/// A test of one part of a resource.
#[derive(Debug)]
pub struct Clause {
    pub is_negated: bool,
    pub test: Test,
    /// A property, then steps into it. `Key:name` picks the item of a list whose `Key` is `name`.
    pub path: Vec<&'static str>,
    /// The values that [`Test::Is`] and [`Test::Was`] accept. With none, any value will do. For
    /// [`Test::Grows`], it is the number that the part has where it is not set.
    pub values: Vec<&'static str>,
}

/// What a [`Clause`] asks of the part at its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Test {
    Is,
    Was,
    Differs,
    Grows,
    /// The path is a list and a key. An item that has the same key on both sides differs.
    Edited,
    /// The path is a list and a key. An item's key is not in the new list.
    Drops,
}

impl Fact {
    /// Lists a type's rows, in the order in which they are tried.
    pub fn of(resource_type: &str) -> impl Iterator<Item = &'static Self> + use<> {
        ROWS.get(resource_type).into_iter().flatten()
    }

    /// Whether a type has a row with this effect for a property or an attribute.
    pub fn says(resource_type: &str, subject: &str, effect: Effect) -> bool {
        Self::of(resource_type).any(|row| row.effect == effect && row.is_about(subject))
    }

    /// Whether the row is about this property or attribute.
    pub fn is_about(&self, subject: &str) -> bool {
        self.subjects.contains(&subject)
            || (self.subjects == ["*"] && !super::RESOURCE_ATTRIBUTES.contains(&subject))
    }

    fn parse(line: &'static str) -> Option<(&'static str, Self)> {
        let columns = line.split('\t').map(|column| if column == "-" { "" } else { column });
        let [resource_type, subjects, when, effect, lead, detail, _source] =
            columns.collect_array()?;
        let row = Self {
            subjects: subjects.split(' ').collect(),
            conditions: when.split_whitespace().map(Clause::parse).collect(),
            effect: effect.parse().ok()?,
            lead,
            detail,
        };
        Some((resource_type, row))
    }
}

impl Clause {
    fn parse(written: &'static str) -> Self {
        let text = written.trim_start_matches('!');
        let named = text.split_once(':').and_then(|(test, rest)| Some((test.parse().ok()?, rest)));
        let (test, text) = named.unwrap_or((Test::Is, text));
        let (path, values) = text.split_once('=').unwrap_or((text, ""));
        Self {
            is_negated: written.starts_with('!'),
            test,
            path: path.split('/').collect(),
            values: values.split_terminator('|').collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Holds, RESOURCE_ATTRIBUTES, Schema, rows};

    #[test]
    fn every_row_is_well_formed_cited_and_about_real_properties() {
        assert!(rows(TABLE).count() > 100);
        for line in rows(TABLE) {
            let (resource_type, row) = Fact::parse(line).unwrap_or_else(|| panic!("{line}"));
            assert!(line.rsplit('\t').next().unwrap().starts_with("https://"), "{line}");
            let is_shown =
                matches!(row.effect, Effect::Interrupts | Effect::ByDesign | Effect::HashedId);
            assert!(!is_shown || !row.lead.is_empty(), "{line}");
            if matches!(row.effect, Effect::ByDesign | Effect::HashedId) {
                assert_eq!(Holds::of(resource_type), Holds::Nothing, "{line}");
            }
            if resource_type.starts_with("Custom::") || row.effect >= Effect::Fixed {
                continue;
            }
            let schema = Schema::bundled(resource_type).unwrap_or_else(|| panic!("{line}"));
            for name in row.conditions.iter().map(|it| it.path[0]).chain(row.subjects.clone()) {
                let is_real =
                    schema.properties.contains(name) || RESOURCE_ATTRIBUTES.contains(&name);
                assert!(name == "*" || is_real, "{name} in {line}");
            }
        }
    }
}
