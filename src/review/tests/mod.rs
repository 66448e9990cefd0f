mod limits;
mod secrets;
mod security;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Reported, review};
use crate::catalog::Schemas;
use crate::forecast::forecast;
use crate::model::review::Review;
use crate::model::{Action, Entry};
use crate::template::{Given, StackInputs, Template};

pub fn side(text: &str, parameters: &[(&str, &str)]) -> StackInputs {
    let known = |(name, value): &(&str, &str)| (name.to_string(), Given::Known(value.to_string()));
    StackInputs {
        template: Arc::new(Template::parse("stack.yaml", text.as_bytes()).unwrap()),
        parameters: parameters.iter().map(known).collect(),
        lookups: BTreeMap::new(),
        tags: BTreeMap::new(),
        stack_name: Some("stack".to_owned()),
        region: Some("eu-west-1".to_owned()),
        account: Some("111111111111".to_owned()),
        children: BTreeMap::new(),
        assembled: BTreeMap::new(),
        evaluations: Default::default(),
    }
}

/// A template of one resource, `It`.
fn one(resource_type: &str, properties: &str) -> StackInputs {
    side(
        &format!("Resources: {{It: {{Type: 'AWS::{resource_type}', Properties: {properties}}}}}"),
        &[],
    )
}

fn forecast_review(before: Option<&StackInputs>, after: &StackInputs) -> Review {
    let entries = forecast(before, after, &Schemas::default()).entries.unwrap();
    review(before, Some(after), &entries, &BTreeMap::new())
}

/// As if CloudFormation had listed one update, with these properties before and after.
fn reported_review(
    (before, after): (&StackInputs, &StackInputs),
    (address, resource_type): (&str, &str),
    [was, is]: [serde_json::Value; 2],
) -> Review {
    let attributes = is.as_object().unwrap().keys().cloned().collect();
    let entry = Entry { attributes, ..Entry::new(address, resource_type, Action::Update) };
    let context = |properties| Some(serde_json::json!({ "Properties": properties }));
    let reported = Reported { before: context(was), after: context(is) };
    review(Some(before), Some(after), &[entry], &[(address.into(), reported)].into())
}

/// Each as `path: before -> after`.
fn changes(review: &Review, address: &str) -> Vec<String> {
    let show = |value: &Option<String>| value.clone().unwrap_or_else(|| "none".to_owned());
    let changes = review.resources[address].changes.iter();
    changes.map(|it| format!("{}: {} -> {}", it.path, show(&it.before), show(&it.after))).collect()
}
