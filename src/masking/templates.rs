//! Taking `NoEcho` values out of a template that is handed to another tool.

use crate::model::MASK;
use crate::template::{Kind, Node, Template};

/// A template's tree without the values that it gives to `NoEcho` parameters: its own, and those of
/// the nested template that `child` finds for a logical id.
pub fn without_secrets<'a>(
    template: &Template,
    child: impl Fn(&str) -> Option<&'a Template>,
) -> Node {
    let mut root = template.root().clone();
    for (name, _) in template.parameters().iter().filter(|(_, it)| it.no_echo) {
        for key in ["Default", "AllowedValues"] {
            at(&mut root, &["Parameters", name, key]).into_iter().for_each(mask);
        }
    }
    for resource in template.section("Resources") {
        let parameters = child(&resource.key).into_iter().flat_map(Template::parameters);
        for (name, _) in parameters.filter(|(_, it)| it.no_echo) {
            let path = ["Resources", &resource.key, "Properties", "Parameters", name];
            at(&mut root, &path).filter(|it| !only_names(it)).into_iter().for_each(mask);
        }
    }
    root
}

fn at<'n>(root: &'n mut Node, path: &[&str]) -> Option<&'n mut Node> {
    path.iter().try_fold(root, |node, key| node.get_mut(key))
}

/// Whether a value only says where the secret is, which a scanner wants to see.
fn only_names(value: &Node) -> bool {
    let reference = value.text().and_then(|it| it.strip_prefix("{{resolve:")?.strip_suffix("}}"));
    reference.is_some_and(|inside| !inside.contains("}}"))
        || matches!(value.fields(), [call] if ["Ref", "Fn::GetAtt"].contains(&call.key.as_str()))
}

fn mask(value: &mut Node) {
    let masked = Node::string(MASK, value.line);
    let is_list = matches!(value.kind, Kind::List(_));
    value.kind = if is_list { Kind::List(vec![masked]) } else { masked.kind };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_for_a_no_echo_parameter_is_left_and_nothing_else_is_touched() {
        let parse = |text: &str| Template::parse("t.yaml", text.as_bytes()).unwrap();
        let child = parse(
            "Parameters: {Key: {Type: String, NoEcho: true}, Size: {Type: String}}\nResources: {}",
        );
        for (given, expected) in [
            ("hunter2", r#""****""#),
            ("!Sub 'hunter2-${AWS::Region}'", r#""****""#),
            ("'{{resolve:ssm:a}}hunter2{{resolve:ssm:b}}'", r#""****""#),
            ("'{{resolve:ssm:a}}'", r#""{{resolve:ssm:a}}""#),
            ("!Ref Own", r#"{"Ref":"Own"}"#),
        ] {
            let parent = parse(&format!(
                "Parameters:
  Own: {{Type: String, NoEcho: 'True', Default: hunter2, AllowedValues: [hunter2]}}
  Open: {{Type: String, Default: plain}}
Resources:
  Child:
    Type: AWS::CloudFormation::Stack
    Properties:
      Parameters:
        Size: large
        Key: {given}"
            ));
            let json = without_secrets(&parent, |id| (id == "Child").then_some(&child)).to_json();
            assert!(!json.contains("hunter2") && json.contains(r#""Default":"plain""#), "{json}");
            assert!(json.contains(&format!(r#"{{"Size":"large","Key":{expected}}}"#)), "{json}");
        }
    }
}
