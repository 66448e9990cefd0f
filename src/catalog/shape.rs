//! What kind of value each property takes. To CloudFormation `true` and `"true"` are the same, and
//! only the schema tells whether that is a boolean.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use super::Schema;

/// One type's structures, each with the code of a shape by key. See `shapes.tsv`.
type Structures = Vec<HashMap<&'static str, &'static str>>;

static TYPES: LazyLock<HashMap<&str, (&str, OnceLock<Structures>)>> = LazyLock::new(|| {
    let rows = super::rows(include_str!("shapes.tsv")).filter_map(|row| row.split_once('\t'));
    rows.map(|(name, columns)| (name, (columns, OnceLock::new()))).collect()
});

/// The kind of a value, or of each of its items if it is a list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Also a structure that holds nothing but text.
    Text,
    Boolean,
    Number,
    /// One of a few words.
    Choice,
    /// Any object, which may also be given as JSON in a text.
    Json,
    /// No schema says.
    Any,
    /// The structure with this number among those of a type.
    Structure(&'static Structures, usize),
}

impl Shape {
    /// The shape of a top-level property of a resource.
    pub fn of(resource_type: &str, property: &str) -> Self {
        let schema = Schema::bundled(resource_type).filter(|it| it.properties.contains(property));
        let Some((columns, parsed)) = schema.and(TYPES.get(resource_type)) else {
            return Self::Any;
        };
        let structure =
            |it: &'static str| it.split(' ').filter_map(|it| it.rsplit_once(':')).collect();
        let structures = parsed.get_or_init(|| columns.split('\t').map(structure).collect());
        Self::Structure(structures, 0).at(property)
    }

    /// The shape of what is under a key of a value of this shape.
    pub fn at(self, key: &str) -> Self {
        let (structures, keys) = match self {
            Self::Structure(structures, number) => (structures, &structures[number]),
            Self::Text => return Self::Text,
            _ => return Self::Any,
        };
        match keys.get(key).or(keys.get("*")).copied() {
            None | Some("t") => Self::Text,
            Some("b") => Self::Boolean,
            Some("n") => Self::Number,
            Some("c") => Self::Choice,
            Some("j") => Self::Json,
            Some(code) => code.parse().map_or(Self::Any, |it| Self::Structure(structures, it)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_through_lists_and_structures_to_its_shape() {
        for (resource_type, path, expected) in [
            ("AWS::RDS::DBInstance", "StorageEncrypted", Shape::Boolean),
            ("AWS::EC2::SecurityGroup", "SecurityGroupIngress/FromPort", Shape::Number),
            ("AWS::EC2::SecurityGroup", "SecurityGroupIngress/IpProtocol", Shape::Text),
            ("AWS::S3::Bucket", "AccessControl", Shape::Choice),
            ("AWS::S3::Bucket", "Tags/Value", Shape::Text),
            ("AWS::S3::Bucket", "NotInTheSchemaYet", Shape::Any),
            ("AWS::Lambda::Function", "Environment/Variables/DEBUG", Shape::Text),
            ("AWS::Lambda::Function", "KmsKeyArn", Shape::Text),
            ("AWS::IAM::Role", "Policies/PolicyDocument", Shape::Json),
            ("AWS::IAM::Role", "Policies/PolicyDocument/Statement", Shape::Any),
            ("Custom::Thing", "Size", Shape::Any),
        ] {
            let mut keys = path.split('/');
            let property = Shape::of(resource_type, keys.next().unwrap());
            assert_eq!(keys.fold(property, Shape::at), expected, "{resource_type} {path}");
        }
    }

    #[test]
    fn every_number_in_the_table_names_a_structure_of_its_row() {
        for (name, (columns, _)) in TYPES.iter() {
            let codes = columns.split(['\t', ' ']).filter_map(|it| it.rsplit_once(':'));
            let highest = codes.filter_map(|(_, code)| code.parse::<usize>().ok()).max();
            assert!(highest < Some(columns.split('\t').count()), "{name}");
        }
    }
}
