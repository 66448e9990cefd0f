//! How much a deployed template is like one in the repository.

use std::collections::BTreeSet;

use crate::catalog::artifacts::PROPERTIES;
use crate::model::S3Object;
use crate::template::{Kind, Node, Template};

/// What a template says, whatever its format and order, and wherever its code was uploaded.
pub struct Outline {
    /// The logical id and type of each resource.
    resources: BTreeSet<String>,
    /// Each value, after the path to it.
    values: BTreeSet<String>,
    /// The bucket that its code or its nested templates are in.
    pub bucket: Option<String>,
}

impl Outline {
    pub fn of(template: &Template) -> Self {
        let resources = template.section("Resources").iter();
        let resources = resources
            .map(|it| format!("{} {:?}", it.key, it.value.get("Type").and_then(Node::text)));
        let mut outline =
            Self { resources: resources.collect(), values: BTreeSet::new(), bucket: None };
        outline.add(template.root(), "");
        outline
    }

    fn add(&mut self, node: &Node, path: &str) {
        let last = path.rsplit('/').next().unwrap_or(path);
        let is_packaged = PROPERTIES.iter().any(|row| row.1.rsplit('.').next() == Some(last))
            && node.get("ZipFile").is_none();
        match &node.kind {
            // SAM adds to the metadata of what it builds.
            _ if last == "Metadata" => {}
            _ if is_packaged => {
                let named = ["S3Bucket", "Bucket"]
                    .iter()
                    .find_map(|it| node.get(it)?.text().map(str::to_owned));
                let in_url = || Some(S3Object::parse(node.text()?).ok()?.bucket().to_owned());
                self.bucket = self.bucket.take().or(named).or_else(in_url);
            }
            Kind::Map(fields) => {
                fields.iter().for_each(|it| self.add(&it.value, &format!("{path}/{}", it.key)))
            }
            Kind::List(items) => {
                items.iter().enumerate().for_each(|(at, it)| self.add(it, &format!("{path}/{at}")));
            }
            Kind::Scalar(text, _) => {
                let text = node.boolean().map_or(text.clone(), |it| it.to_string());
                // CloudFormation returns `?` for what is not ASCII.
                let text = text.trim().replace(|c: char| !c.is_ascii(), "?");
                self.values.insert(format!("{path}={text}"));
            }
        }
    }

    /// The share of their values that both have, in thousandths. It is `None` unless they also have
    /// at least half of their resources in common.
    pub fn likeness(&self, other: &Self) -> Option<usize> {
        let share = |a: &BTreeSet<String>, b: &BTreeSet<String>| {
            let both = a.intersection(b).count();
            (both * 1000).checked_div(a.len() + b.len() - both).unwrap_or(0)
        };
        (share(&self.resources, &other.resources) >= 500)
            .then(|| share(&self.values, &other.values))
    }
}
