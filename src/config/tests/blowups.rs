//! Small files that ask for gigabytes or hours. Each is read or refused at once.

use serde_json::json;
use testkit::limits::{holds, numbered};

use super::*;

/// Loads a config, and gives its first error.
fn read(config: &str) -> Result<(), String> {
    let loaded = Config::load(&*in_memory(&[(FILE, config)]));
    loaded.map(drop).map_err(|problems| problems[0].message.clone())
}

#[test]
fn a_file_counts_with_its_aliases_expanded() {
    let aliases = format!("a: &a {}\n{}", "x".repeat(4000), numbered(500, "b#: *a\n"));
    let policy = format!("Statement: [&a {}{}]", "1".repeat(4000), ", *a".repeat(500));
    for (key, file) in
        [("parameter_files", &aliases), ("tag_files", &aliases), ("stack_policy", &policy)]
    {
        // The other files bring it near the limit, which keeps this test quick.
        let filler = numbered(63, " a#: {template: t, parameters: {A: {file: big}}}\n");
        let config = format!(
            "components:\n{filler}{}",
            numbered(4, &format!(" b#: {{template: t, {key}: f}}\n"))
        );
        let big = "x".repeat(1 << 20);
        let load =
            |file: &str| Config::load(&*in_memory(&[(FILE, &config), ("big", &big), ("f", file)]));
        assert!(load(&file.replace("*a", "xx")).is_ok(), "{key}");
        assert!(load(file).unwrap_err()[0].message.contains("more than 64 MiB"), "{key}");
    }
}

#[test]
fn texts_that_are_copied_or_compiled_have_a_limit() {
    let filled = |start: &str, bytes: usize| format!("{start:1<bytes$}");
    let environment = |key, text| read(&format!("environments: {{prod: {{{key}: '{text}'}}}}"));
    holds("A region's name", 63, "`region` takes a region", |bytes| {
        environment("region", filled("eu-west-", bytes))
    });
    holds("A role's ARN", 2048, "`plan_role` takes a role's ARN", |bytes| {
        environment("plan_role", filled("arn:aws:iam::111111111111:role/", bytes))
    });
    holds("A path that a file names", 4096, "it is longer than 4096 bytes", |bytes| {
        read(&format!("components: {{a: {{template: {}}}}}", filled(&"a/".repeat(2000), bytes)))
    });
    holds("A build's `sources`", 64 << 10, "`sources` is too long", |bytes| {
        let sources =
            format!("{}, ", filled("a", 1024)).repeat(63) + &filled("b", bytes - (63 << 10));
        read(&format!(
            "builds: {{a: {{workflow: b.yml, artifact: a, path: o, sources: [{sources}]}}}}"
        ))
    });
}

#[test]
fn a_name_that_is_too_long_makes_no_members() {
    let name = "a".repeat(101);
    let components =
        |name: &str| format!("components: {{{name}: {{template: t, destroy: maybe}}}}");
    for config in [
        components(&name),
        format!("environments: {{{name}: }}\n{}", components("a")),
        format!("environments: {{p: {{accounts: {{{name}: wrong}}}}}}"),
    ] {
        let config = format!("version: 2\n{config}");
        let problems = Config::load(&*in_memory(&[(FILE, &config)])).unwrap_err();
        assert!(matches!(&problems[..], [it] if it.message.contains("be a name")), "{problems:?}");
    }
}

#[test]
fn a_long_list_of_wrong_names_is_not_read_to_its_end() {
    let wrong = format!(" a: {{template: t, depends_on: [{}]}}\n", numbered(5000, "z#, "));
    let config = format!("components:\n{}{wrong}", numbered(20, " c#: {template: t}\n"));
    assert!(read(&config).unwrap_err().starts_with("There is no component"));
}

#[test]
fn patterns_are_not_compiled_for_each_environment() {
    let (regions, files) = (numbered(400, "eu-west-#, "), numbered(50, "a#*x, "));
    let block = format!("{{regions: [{regions}], policies: {{files: [{files}]}}}}");
    assert_eq!(read(&format!("version: 2\nenvironments: {{prod: {block}}}")), Ok(()));
}

#[test]
fn one_line_may_hold_thousands_of_parameters() {
    let line = numbered(5000, "ParameterKey=A#,ParameterValue=a ");
    let file = ParameterFile::parse("f", line.as_bytes());
    assert_eq!((file.parameters.len(), file.problems), (5000, vec![]));
}

#[test]
fn an_assembly_may_repeat_a_dependency_and_give_a_stage_any_name() {
    let name = "x".repeat(100_000);
    let stage = json!({"type": "cdk:cloud-assembly", "properties": {"directoryName": "s", "displayName": name}});
    let assets =
        json!({"type": "cdk:asset-manifest", "properties": {"file": "a/".repeat(400) + "a"}});
    let stack = json!({
        "type": "aws:cloudformation:stack",
        "environment": "aws://unknown-account/unknown-region",
        "dependencies": vec!["Assets"; 50_000],
        "properties": {"templateFile": "t"},
    });
    let [outer, inner] = [json!({"Stage": stage}), json!({"Web": stack, "Assets": assets})]
        .map(|artifacts| json!({"artifacts": artifacts}).to_string());
    let files = in_memory(&[("out/manifest.json", &outer), ("out/s/manifest.json", &inner)]);
    let stacks = stacks_of_assembly(&*files, "out").unwrap().unwrap();
    assert_eq!((stacks[0].path_in_stage.as_str(), stacks[0].asset_manifests.len()), ("Web", 1));
}
