//! What replaces a resource, by type.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};

/// Rows are split when the first is needed, and each is parsed when it is.
static BUNDLED: LazyLock<HashMap<&str, (&str, OnceLock<Schema>)>> = LazyLock::new(|| {
    let rows = include_str!("schemas.tsv").lines().filter_map(|row| row.split_once('\t'));
    rows.map(|(name, columns)| (name, (columns, OnceLock::new()))).collect()
});

/// Properties that the user guide or a recorded change set shows to be conditional, and that the
/// schemas leave out.
const ALSO_CONDITIONAL: [(&str, &str); 3] = [
    ("AWS::ElastiCache::CacheCluster", "NumCacheNodes"),
    ("AWS::ElastiCache::ReplicationGroup", "NumNodeGroups"),
    ("AWS::ServiceCatalog::CloudFormationProduct", "ProvisioningArtifactParameters"),
];

/// What one type's resource schema says about replacement. Paths are like `Source/Buckets/*/Name`,
/// where `*` is every item of a list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schema {
    pub properties: BTreeSet<String>,
    pub create_only: BTreeSet<String>,
    /// The service decides whether a change here replaces the resource.
    pub conditional: BTreeSet<String>,
    pub identifier: BTreeSet<String>,
    pub taggable: bool,
    /// False where the type has no way to update in place.
    pub updatable: bool,
    /// A replacement deletes the old resource before it creates the new one.
    pub deletes_first: bool,
}

impl Schema {
    pub fn bundled(resource_type: &str) -> Option<&'static Self> {
        let (columns, schema) = BUNDLED.get(resource_type)?;
        Some(schema.get_or_init(|| Self::from_row(columns).completed(resource_type)))
    }

    fn from_row(columns: &str) -> Self {
        let mut columns = columns.split('\t');
        let mut next = || -> BTreeSet<String> {
            let words = columns.next().unwrap_or_default().split(' ');
            words.filter(|word| *word != "-").map(str::to_owned).collect()
        };
        let traits = next();
        Self {
            properties: next(),
            create_only: next(),
            conditional: next(),
            identifier: next(),
            taggable: traits.contains("taggable"),
            updatable: !traits.contains("no-update"),
            deletes_first: traits.contains("deletes-first"),
        }
    }

    fn from_json(json: &serde_json::Value) -> Option<Self> {
        let properties: BTreeSet<String> =
            json["properties"].as_object()?.keys().cloned().collect();
        let paths = |key: &str| {
            let pointers = json[key].as_array().into_iter().flatten().filter_map(|it| it.as_str());
            pointers.map(|pointer| pointer.trim_start_matches("/properties/").to_owned()).collect()
        };
        let taggable = json.get("tagging").unwrap_or(json)["taggable"].as_bool();
        Some(Self {
            create_only: paths("createOnlyProperties"),
            conditional: paths("conditionalCreateOnlyProperties"),
            identifier: paths("primaryIdentifier"),
            taggable: taggable.unwrap_or(properties.contains("Tags")),
            updatable: json.get("handlers").is_none_or(|handlers| handlers.get("update").is_some()),
            deletes_first: json["replacementStrategy"] == "delete_then_create",
            properties,
        })
    }

    fn completed(mut self, resource_type: &str) -> Self {
        let also = ALSO_CONDITIONAL.iter().filter(|(name, _)| *name == resource_type);
        self.conditional.extend(also.map(|(_, property)| (*property).to_owned()));
        self
    }
}

/// Replacement rules by resource type: live schemas over the bundled table.
#[derive(Debug, Clone, Default)]
pub struct Schemas {
    live: HashMap<String, Arc<Schema>>,
}

impl Schemas {
    /// Takes the `Schema` of a `DescribeType` reply. One that is no schema changes nothing.
    pub fn add_live(&mut self, resource_type: &str, schema_json: &str) {
        let json = serde_json::from_str(schema_json).unwrap_or_default();
        if let Some(schema) = Schema::from_json(&json) {
            self.live.insert(resource_type.to_owned(), Arc::new(schema.completed(resource_type)));
        }
    }

    pub fn get(&self, resource_type: &str) -> Option<&Schema> {
        self.live.get(resource_type).map(Arc::as_ref).or_else(|| Schema::bundled(resource_type))
    }
}
