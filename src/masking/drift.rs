//! Which values of a drifted resource may be shown.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::resources::may_repeat_any;
use super::scrub::may_quote_values;
use crate::model::drift::{Drifted, PropertyDrift};
use crate::model::{Input, MemberPlan, Shown};
use crate::template::{GapKind, Given, Origin, Property, StackInputs, Template, Value};

/// Whoever edits a resource by hand may well put a secret where the template had none.
const SENSITIVE_WORDS: [&str; 7] =
    ["credential", "environment", "password", "privatekey", "secret", "token", "userdata"];

/// The inputs of one deployed stack that may be secret.
pub struct Suspects {
    parameters: BTreeSet<String>,
    /// Any value that it takes from another stack may be.
    lookups: bool,
}

impl Suspects {
    /// Suspects each input of a member's own stack that its plan does not show in clear. Only a
    /// plan without changes tells what the deployed stack looks up.
    pub fn of<'a>(plan: &MemberPlan, deployed: impl Iterator<Item = &'a String>) -> Self {
        let is_plain = |name: &String| {
            plan.spec().is_some()
                && matches!(plan.parameters.get(name), Some(Shown::Text(_)))
                && !plan.inherited_secrets.contains(name)
        };
        let unchanged = plan.spec().filter(|spec| !spec.has_changes());
        let is_known = |input: &Input| matches!(input, Input::Known(_));
        Self {
            parameters: deployed.filter(|name| !is_plain(name)).cloned().collect(),
            lookups: !unchanged.is_some_and(|spec| spec.lookups.values().all(is_known)),
        }
    }

    /// Returns the suspects of a nested stack, whose every parameter may have been given a secret.
    pub fn of_child<'a>(&self, deployed: impl Iterator<Item = &'a String>) -> Self {
        let inherits = self.lookups || !self.parameters.is_empty();
        Self { parameters: deployed.filter(|_| inherits).cloned().collect(), lookups: self.lookups }
    }

    /// Adds the parameters that CloudFormation masks itself.
    pub fn add<'a>(&mut self, no_echo: impl Iterator<Item = &'a String>) {
        self.parameters.extend(no_echo.cloned());
    }

    /// Returns why a detection failed, unless that could quote a secret.
    pub fn reason<'a>(&self, text: &'a str) -> &'a str {
        let is_withheld = !self.parameters.is_empty() && may_quote_values(text);
        if is_withheld { super::scrub::WITHHELD } else { text }
    }

    fn reach(&self, property: &Property) -> bool {
        let is_lookup = |value: &Value| match value {
            Value::Unknown(unknown) => matches!(unknown.origin, Origin::Lookup(_)),
            Value::Call(name, _) => name == "Fn::ImportValue" || name == "Fn::GetStackOutput",
            _ => false,
        };
        let is_dynamic = |value: &Value| value.expose().is_some_and(|it| it.contains("{{resolve:"));
        may_repeat_any(property, &self.parameters)
            || property.value.any(&mut |it| is_dynamic(it) || (self.lookups && is_lookup(it)))
    }
}

/// Masks the values that may be secret, which CloudFormation reports in clear. `template` is the
/// deployed one, where it can be read.
pub fn mask(resources: &mut [Drifted], template: Option<Arc<Template>>, suspects: &Suspects) {
    let stack = template.map(|template| {
        let parameters = template.parameters().keys().map(|it| (it.clone(), Given::Kept)).collect();
        StackInputs { parameters, ..StackInputs::new(template) }.evaluate()
    });
    let stack = stack.filter(|stack| stack.gaps.iter().all(|gap| gap.kind != GapKind::Rewritten));
    for resource in resources {
        let written = stack.as_ref().and_then(|stack| stack.resources.get(&resource.address));
        // A transform gives a resource other properties than the ones that are written.
        let written = written.filter(|written| written.resource_type == resource.resource_type);
        for difference in &mut resource.differences {
            let name = difference.path.split('/').next().unwrap_or_default();
            let is_plain = written
                .is_some_and(|it| it.properties.get(name).is_none_or(|it| !suspects.reach(it)));
            if !is_plain || looks_sensitive(difference) {
                difference.mask();
            }
        }
    }
}

fn looks_sensitive(difference: &PropertyDrift) -> bool {
    let values = difference.expected.iter().chain(&difference.actual);
    let values = values.filter_map(|it| if let Shown::Text(text) = it { Some(text) } else { None });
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
            let (address, resource_type) = (address.into(), "A::B::C".to_owned());
            let mut found =
                [Drifted { address, resource_type, deleted: false, differences, seen: None }];
            mask(
                &mut found,
                Template::parse("t", TEMPLATE.as_bytes()).ok().map(Arc::new),
                &Suspects { parameters: ["Passed".to_owned()].into(), lookups: false },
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
