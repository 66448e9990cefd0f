//! Real templates, against cfn-lint's reading of them.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value as Json, json};

use crate::catalog::Schemas;
use crate::forecast::forecast;
use crate::template::{Given, Node, StackInputs, Template};

fn corpus() -> Vec<(StackInputs, Json)> {
    let folder = testkit::tools::test_data("templates");
    let expected: BTreeMap<String, Json> =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    assert!(!expected.is_empty());
    let read = |path: &str| Template::parse(path, &fs::read(folder.join(path)).unwrap()).unwrap();
    expected
        .into_iter()
        .map(|(path, expected)| (StackInputs::new(read(&path).into()), expected))
        .collect()
}

fn reading(template: &Template) -> Json {
    let count = |root: Option<&Node>, key| {
        let mut count = 0;
        root.inspect(|root| root.walk(&mut |node| count += usize::from(node.get(key).is_some())));
        count
    };
    let names = |section| {
        template.section(section).iter().map(|it| &*it.key).filter(|it| !it.starts_with("Fn::"))
    };
    let parameters = template.parameters();
    json!({
        "resources": BTreeMap::from_iter(names("Resources").map(|it| (it, template.resource_type(it)))),
        "parameters": Vec::from_iter(parameters.keys()),
        "required_parameters": Vec::from_iter(parameters.keys().filter(|it| parameters[*it].default.is_none())),
        "outputs": Vec::from_iter(names("Outputs")),
        "exports": count(template.root().get("Outputs"), "Export"),
        "imports": count(Some(template.root()), "Fn::ImportValue"),
    })
}

#[test]
#[ignore = "needs STACKGATE_TEST_DATA"]
fn real_templates_are_read_as_cfn_lint_reads_them() {
    let sorted = |json: &Json| {
        let mut json = json.clone();
        json.as_array_mut().into_iter().for_each(|items| items.sort_by_key(Json::to_string));
        json
    };
    for (side, expected) in corpus() {
        let template = &side.template;
        for (key, found) in reading(template).as_object().unwrap() {
            assert_eq!(sorted(found), sorted(&expected[key]), "{key} of {}", template.file());
        }
        for name in expected["transforms"].as_array().unwrap() {
            assert!(template.transforms().iter().any(|(it, _)| name == it), "{}", template.file());
        }
    }
}

#[test]
#[ignore = "needs STACKGATE_TEST_DATA"]
fn real_templates_have_no_errors() {
    let errors: Vec<_> =
        corpus().iter().flat_map(|(side, _)| side.check()).filter(|it| it.is_error()).collect();
    assert_eq!(errors, []);
}

#[test]
#[ignore = "needs STACKGATE_TEST_DATA"]
fn a_real_template_forecast_against_itself_or_its_json_shows_no_change() {
    for (mut side, _) in corpus() {
        let template = side.template.clone();
        let required = template.parameters().iter().filter(|(_, it)| it.default.is_none());
        side.parameters.extend(required.map(|(name, it)| {
            (name.clone(), if it.is_ssm() { "/name".into() } else { Given::Kept })
        }));
        side.lookups =
            side.evaluate().refs.clone().reads.into_keys().map(|it| (it, Given::Kept)).collect();
        let json = Template::parse("json", template.root().to_json().as_bytes()).unwrap();
        // JSON has no way to write `000644`.
        let has_octal = side.check().iter().any(|it| it.message.contains("as another number"));
        let twin = (!has_octal).then(|| StackInputs { template: json.into(), ..side.clone() });
        for before in twin.into_iter().chain([side.clone()]) {
            let entries = forecast(Some(&before), &side, &Schemas::default()).entries;
            assert_eq!(
                entries.unwrap_or_default(),
                [],
                "{} against {}",
                template.file(),
                before.template.file()
            );
        }
    }
}
