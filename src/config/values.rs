//! Parameters, tags and stack policies, as `stackgate.yml` and parameter files both write them.
//!
//! No message here quotes a parameter's value, which may be `NoEcho`.

use std::collections::BTreeMap;

use super::reader::{ANY, Format, Reader, advice};
use super::{Assignment, ParameterValue};
use crate::template::{Field, Kind, Node};

const SOURCES: [&str; 4] = ["output", "stack", "ssm", "previous"];

const OUTPUT: Format = Format {
    expected: "`component.Output` or `environment/component.Output`",
    accepts: |text| text.split_once('.').is_some_and(|(a, b)| !a.is_empty() && !b.is_empty()),
};

/// Members that values refer to are still as written, such as `network` for `prod/network`.
pub type Parameters = BTreeMap<String, Assignment>;

impl Reader<'_> {
    pub fn assign(&mut self, into: &mut Parameters, name: &str, value: ParameterValue, line: u32) {
        // A line of a key or a certificate can pass for a name, so a bad name is not quoted either.
        if name.is_empty()
            || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
        {
            return self
                .error(line, "A parameter's name has only letters and digits. Fix this one.");
        }
        let assignment = Assignment { value, file: self.file.to_owned(), line };
        if let Some(first) = into.insert(name.to_owned(), assignment) {
            self.warn(line, format!("`{name}` is also on line {}, and this one wins.", first.line));
        }
    }

    pub fn parameters(&mut self, fields: &[Field]) -> Parameters {
        let mut parameters = Parameters::new();
        for Field { key, line, value } in fields {
            if let Some(value) = self.value(key, value) {
                self.assign(&mut parameters, key, value, *line);
            }
        }
        parameters
    }

    pub fn value(&mut self, name: &str, node: &Node) -> Option<ParameterValue> {
        let text = match &node.kind {
            Kind::Map(fields) => return self.source(name, fields, node.line),
            Kind::Scalar(..) => node.text().map(str::to_owned).or_else(|| {
                let fix = "Write `\"\"` for an empty string, or remove it to use the default.";
                self.fail(node.line, format!("`{name}` has no value. {fix}"))
            })?,
            Kind::List(items) => {
                let texts = items.iter().map(Node::text).collect::<Option<Vec<_>>>();
                texts.map(|texts| texts.join(",")).or_else(|| {
                    self.fail(node.line, format!("The list `{name}` may hold only plain values."))
                })?
            }
        };
        Some(ParameterValue::Text(self.expand(&text)))
    }

    fn source(&mut self, name: &str, fields: &[Field], line: u32) -> Option<ParameterValue> {
        let only = fields.first().filter(|_| fields.len() == 1);
        match only.map(|field| (field.key.as_str(), field)) {
            Some(("output", field)) => {
                let text = self.text(field, &OUTPUT)?;
                let (member, output) = text.split_once('.')?;
                Some(ParameterValue::Output { member: member.into(), output: output.to_owned() })
            }
            Some(("stack", field)) => {
                Some(ParameterValue::Stack(self.text(field, &ANY)?.as_str().into()))
            }
            Some(("ssm", field)) => self.text(field, &ANY).map(ParameterValue::Ssm),
            Some(("previous", field)) if self.boolean(field)? => Some(ParameterValue::Previous),
            Some(("previous", _)) => {
                self.fail(line, format!("Give `{name}` a value, or write `{{previous: true}}`."))
            }
            other => {
                let advice = advice(other.map_or("", |(key, _)| key), SOURCES);
                let message = format!(
                    "`{name}` is a map, so it needs exactly one key that says where its value comes \
                     from. {advice} If it is text that starts with `{{` or `!`, put quotes around it."
                );
                self.fail(line, message)
            }
        }
    }

    /// A map, or the AWS CLI's list of `Key` and `Value`.
    pub fn tags(&mut self, field: &Field) -> BTreeMap<String, String> {
        let pairs: Vec<_> = match &field.value.kind {
            Kind::List(items) => items
                .iter()
                .map(|it| (it.get("Key").and_then(Node::text), it.get("Value"), it.line))
                .collect(),
            _ => self
                .map(field)
                .iter()
                .map(|it| (Some(&*it.key), Some(&it.value), it.line))
                .collect(),
        };
        let tag = |(key, value, line): (Option<&str>, Option<&Node>, u32)| match key
            .zip(value.and_then(Node::text))
        {
            Some((key, value)) => Some((key.to_owned(), self.expand(value))),
            None => self.fail(line, "A tag needs a key and a plain value, as in `team: web`."),
        };
        pairs.into_iter().filter_map(tag).collect()
    }

    /// Reads a stack policy and returns it as JSON.
    pub fn stack_policy(&mut self, node: &Node) -> Option<String> {
        match node.get("Statement") {
            Some(_) => Some(node.to_json()),
            None => self.fail(node.line, "A stack policy needs a `Statement` list."),
        }
    }
}
