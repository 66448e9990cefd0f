//! Which values of a drifted resource may be shown.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::Shown;
use crate::model::drift::{Drifted, PropertyDrift};
use crate::template::{GapKind, Given, Origin, Property, StackInputs, Template};

/// Whoever edits a resource by hand may well put a secret where the template had none.
const SENSITIVE_WORDS: [&str; 7] =
    ["credential", "environment", "password", "privatekey", "secret", "token", "userdata"];

/// Masks the values that may be secret, which CloudFormation reports in clear.
///
/// `template` is the deployed one, where it can be read, and `masked` names its parameters that are
/// `NoEcho` or made from such a value.
pub fn mask(resources: &mut [Drifted], template: Option<Template>, masked: &BTreeSet<String>) {
    let stack = template.map(|template| {
        let parameters =
            template.parameters().keys().map(|name| (name.clone(), Given::Kept)).collect();
        StackInputs { parameters, ..StackInputs::new(Arc::new(template)) }.evaluate()
    });
    let stack = stack.filter(|stack| stack.gaps.iter().all(|gap| gap.kind != GapKind::Rewritten));
    for resource in resources {
        let written = stack.as_ref().and_then(|stack| stack.resources.get(&resource.address));
        // A transform gives a resource other properties than the ones that are written.
        let written = written.filter(|written| written.resource_type == resource.resource_type);
        for difference in &mut resource.differences {
            let name = difference.path.split('/').next().unwrap_or_default();
            let is_plain = written.is_some_and(|it| {
                it.properties.get(name).is_none_or(|it| !may_be_secret(it, masked))
            });
            if !is_plain || looks_sensitive(difference) {
                difference.mask();
            }
        }
    }
}

fn may_be_secret(property: &Property, masked: &BTreeSet<String>) -> bool {
    let passes_one_on = |origin: &Origin| match origin {
        Origin::Parameter(name) => masked.contains(name),
        other => other.resource().is_some() && !masked.is_empty(),
    };
    property.value.is_secret()
        || property.references.iter().any(passes_one_on)
        || property
            .value
            .any(&mut |value| value.expose().is_some_and(|it| it.contains("{{resolve:")))
}

fn looks_sensitive(difference: &PropertyDrift) -> bool {
    let values =
        [&difference.expected, &difference.actual].into_iter().filter_map(|value| match value {
            Some(Shown::Text(text)) => Some(text),
            _ => None,
        });
    let mut texts = values.chain([&difference.path]).map(|text| text.to_lowercase());
    texts.any(|text| SENSITIVE_WORDS.iter().any(|word| text.contains(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEMPLATE: &str = "
Parameters: {Key: {Type: String, NoEcho: true}, Passed: {Type: String}, Size: {Type: String}}
Resources:
  Function: {Type: AWS::Serverless::Function}
  R:
    Type: A::B::C
    Properties:
      Plain: !Ref Size
      Hidden: [!Sub 'x${Key}']
      Inherited: !Ref Passed
      Resolved: !Sub '{{resolve:ssm-secure:${Size}}}'
      Echoed: !GetAtt Function.Arn";

    #[test]
    fn only_values_that_cannot_be_secret_are_shown() {
        for (address, path, value, shown) in [
            ("R", "Plain", "1", true),
            ("R", "Tags/0", "1", true),
            ("R", "Hidden/0", "1", false),
            ("R", "Inherited", "1", false),
            ("R", "Resolved", "1", false),
            ("R", "Echoed", "1", false),
            ("R", "Environment/Variables/A", "1", false),
            ("R", "Plain", r#"{"Password": "1"}"#, false),
            ("Function", "Timeout", "1", false),
            ("Generated", "Timeout", "1", false),
        ] {
            let text = Some(Shown::Text(value.to_owned()));
            let differences =
                vec![PropertyDrift { path: path.to_owned(), expected: None, actual: text.clone() }];
            let (address, resource_type) = (address.to_owned(), "A::B::C".to_owned());
            let mut found =
                [Drifted { address, resource_type, deleted: false, differences, seen: None }];
            mask(
                &mut found,
                Template::parse("t", TEMPLATE.as_bytes()).ok(),
                &["Passed".to_owned()].into(),
            );
            let PropertyDrift { expected, actual, .. } = &found[0].differences[0];
            assert_eq!(
                (expected, actual),
                (&None, &if shown { text } else { Some(Shown::Masked) }),
                "{path}"
            );
        }
    }
}
