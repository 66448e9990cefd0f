//! Parameters, as `stackgate.yml` and parameter files both write them.
//!
//! No message here quotes a parameter's value, which may be `NoEcho`.

use std::collections::BTreeMap;

use super::reader::{ANY, Format, Reader, advice};
use crate::model::{MASK, MemberName};
use crate::template::{Field, Kind, Lookup, Node};

pub const SOURCES: [&str; 7] =
    ["output", "stack_output", "export", "stack", "ssm", "file", "previous"];

/// CloudFormation takes 4,096 bytes for a value, and each item needs a comma.
const MAX_ITEMS: usize = 4096;

const OUTPUT: Format = Format {
    expected: "`component.Output` or `environment/component.Output`",
    accepts: |text| text.split_once('.').is_some_and(|(a, b)| !a.is_empty() && !b.is_empty()),
};
const STACK_OUTPUT: Format = Format {
    expected: "`stack-name.Output`",
    accepts: |text| {
        let is_name = |part: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        text.split_once('.').is_some_and(|(stack, output)| is_name(stack) && is_name(output))
    },
};

/// Members that values refer to are still as written, such as `network` for `prod/network`.
pub type Parameters = BTreeMap<String, Assignment>;

/// The value that a parameter is given, with the place where that is written.
#[derive(Debug, Clone)]
pub struct Assignment {
    pub value: ParameterValue,
    pub file: String,
    pub line: u32,
    /// It is the environment's, and so only for the templates that declare it.
    pub is_shared: bool,
}

/// Where a parameter's value comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ParameterValue {
    Text(String),
    Output {
        member: MemberName,
        output: String,
    },
    /// An output of the stack that has this name in the member's account and region.
    StackOutput {
        stack: String,
        output: String,
    },
    Export(String),
    /// That member's stack name.
    Stack(MemberName),
    Ssm(String),
    /// The text of the file at this path. In a member it has become `Text`.
    File(String),
    Previous,
    /// Values to be joined with commas. None is a list or `Previous`, and not all are `Text`.
    List(Vec<ParameterValue>),
}

impl ParameterValue {
    /// Makes the list of these items, which is one text if they all are.
    pub(super) fn list(items: Vec<Self>) -> Self {
        let texts = items.iter().map(|it| if let Self::Text(it) = it { Some(&**it) } else { None });
        match texts.collect::<Option<Vec<_>>>() {
            Some(texts) => Self::Text(texts.join(",")),
            None => Self::List(items),
        }
    }

    /// The items of a list, or else the value itself.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub fn items_mut(&mut self) -> &mut [Self] {
        if let Self::List(items) = self { items } else { std::slice::from_mut(self) }
    }

    /// What is read from AWS for it, if it is named as AWS knows it rather than by its member.
    pub fn lookup(&self) -> Option<Lookup> {
        match self.clone() {
            Self::Ssm(name) => Some(Lookup::Ssm(name)),
            Self::Export(name) => Some(Lookup::Export(name)),
            Self::StackOutput { stack, output } => {
                Some(Lookup::StackOutput { stack, output, region: None, role: None })
            }
            _ => None,
        }
    }

    /// Whether it is the `****` that AWS prints in place of a `NoEcho` value.
    pub fn is_placeholder(&self) -> bool {
        matches!(self, Self::Text(text) if text == MASK)
    }
}

impl Reader<'_> {
    pub fn assign(&mut self, into: &mut Parameters, name: &str, value: ParameterValue, line: u32) {
        // A line of a key or a certificate can pass for a name, so a bad name is not quoted either.
        if name.is_empty()
            || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b))
        {
            return self
                .error(line, "A parameter's name has only letters and digits. Fix this one.");
        }
        let assignment = Assignment { value, file: self.file.to_owned(), line, is_shared: false };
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
        match &node.kind {
            Kind::Map(fields) => self.source(name, fields, node.line),
            Kind::Scalar(..) if let Some(text) = node.text() => {
                self.expand(text, node.line).map(ParameterValue::Text)
            }
            Kind::Scalar(..) => {
                let fix = "Write `\"\"` for an empty string, or remove it to use the default.";
                self.fail(node.line, format!("`{name}` has no value. {fix}"))
            }
            Kind::List(items) if items.len() > MAX_ITEMS => self
                .fail(node.line, format!("`{name}` has more than {MAX_ITEMS} items. Shorten it.")),
            Kind::List(items) => {
                let items = items.iter().map(|item| self.item(name, item));
                items.collect::<Option<_>>().map(ParameterValue::list)
            }
        }
    }

    fn item(&mut self, name: &str, node: &Node) -> Option<ParameterValue> {
        let is_item = node.text().is_some() || (node.is_map() && node.get("previous").is_none());
        if !is_item {
            let message = format!(
                "The list `{name}` may hold only plain values, and sources such as `{{output: …}}`."
            );
            return self.fail(node.line, message);
        }
        self.value(name, node)
    }

    fn source(&mut self, name: &str, fields: &[Field], line: u32) -> Option<ParameterValue> {
        let only = fields.first().filter(|_| fields.len() == 1);
        match only.map(|field| (field.key.as_str(), field)) {
            Some(("output", field)) => {
                let text = self.text(field, &OUTPUT)?;
                let (member, output) = text.split_once('.')?;
                Some(ParameterValue::Output { member: member.into(), output: output.to_owned() })
            }
            Some(("stack_output", field)) => {
                let text = self.text(field, &STACK_OUTPUT)?;
                let (stack, output) = text.split_once('.')?;
                Some(ParameterValue::StackOutput { stack: stack.into(), output: output.into() })
            }
            Some(("export", field)) => self.text(field, &ANY).map(ParameterValue::Export),
            Some(("stack", field)) => {
                Some(ParameterValue::Stack(self.text(field, &ANY)?.as_str().into()))
            }
            Some(("ssm", field)) => self.text(field, &ANY).map(ParameterValue::Ssm),
            Some(("file", field)) => self.path(field).map(ParameterValue::File),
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
}
