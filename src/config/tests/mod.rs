mod blowups;
mod files;
mod groups;
mod inputs;
mod limits;

use rand::prelude::*;

use super::*;
use crate::source::in_memory;

const FULL: &str = r#"
version: 1
dependents: always
x-shared: &shared
  stack: ${env}-${component}
  tags: {team: orders, stage: "${env}"}
environments:
  staging: &place
    region: eu-west-1
    account: 012345678901
    artifact_bucket: acme-${env}
  prod:
    <<: *place
    after: staging
    approvals: 2
    approvers: ["@acme/platform", codeowners]
    on_replace: snapshot-first
  edge: {region: us-east-1}
components:
  cert: {template: ./cert.yaml, environments: [edge]}
  network: {<<: *shared, template: network.yaml, environments: [staging, prod]}
  old: {destroy: true, environments: {prod: {parameter_files: [deleted.json]}}}
  app:
    <<: *shared
    template: app.yaml
    parameter_files: ["params/${env}.json"]
    parameters:
      Topic: {output: network.TopicArn}
      Cert: {output: edge/cert.Arn}
      Network: {stack: network}
      Size: small
      Literal: $${env} ${AWS::Region}
    stack_policy: policy.yaml
    environments:
      staging: {on_replace: allow}
      prod:
        parameters: {Size: large}
        tags: {tier: gold}
        termination_protection: true
        rollback: {alarms: ["arn:aws:cloudwatch:eu-west-1:012345678901:alarm:errors"], monitoring_minutes: 5}
        import: {Logs: {BucketName: "logs-${env}"}}
"#;

fn load(config: &str) -> Result<Config, Vec<Problem>> {
    let files = in_memory(&[
        (FILE, config),
        (
            "params/prod.json",
            r#"{"Parameters": {"Size": "x", "Own": "${env}"}, "Tags": {"team": "x", "file": "y"}}"#,
        ),
        ("policy.yaml", "Statement: [{Effect: Deny}]"),
        ("tags.json", r#"[{"Key": "file", "Value": "${env}"}, {"Key": "own", "Value": "file"}]"#),
        ("boot.sh", "\u{feff}echo ${HOME}\n"),
    ]);
    Config::load(&*files).map(Option::unwrap)
}

/// Asserts that a config is refused with a problem that has the `expected` text.
#[track_caller]
fn assert_refused(config: &str, expected: &str) {
    let problems = Vec::from_iter(load(config).expect_err(config).iter().map(Problem::to_string));
    assert!(problems.iter().any(|it| it.contains(expected)), "{config}: {problems:?}");
}

fn value(config: &Config, member: &str, parameter: &str) -> ParameterValue {
    config.members[&member.into()].parameters[parameter].value.clone()
}

fn output(member: &str, output: &str) -> ParameterValue {
    ParameterValue::Output { member: member.into(), output: output.to_owned() }
}

fn text(value: &str) -> ParameterValue {
    ParameterValue::Text(value.to_owned())
}

#[test]
fn a_member_merges_its_files_its_component_and_its_overrides() {
    let config = load(FULL).unwrap();
    let app = &config.members[&"prod/app".into()];
    let values: Vec<_> =
        app.parameters.iter().map(|(k, v)| (k.as_str(), v.value.clone())).collect();
    assert_eq!(
        values,
        [
            ("Cert", ParameterValue::Output { member: "edge/cert".into(), output: "Arn".into() }),
            ("Literal", text("${env} ${AWS::Region}")),
            ("Network", ParameterValue::Stack("prod/network".into())),
            ("Own", text("${env}")),
            ("Size", text("large")),
            (
                "Topic",
                ParameterValue::Output { member: "prod/network".into(), output: "TopicArn".into() }
            ),
        ]
    );
    assert_eq!((&*app.stack, app.on_replace), ("prod-app", OnReplace::SnapshotFirst));
    assert_eq!(Vec::from_iter(&app.files), ["params/prod.json", "policy.yaml"]);
    insta::assert_snapshot!(serde_json::to_string(&app.settings).unwrap(), @r#"{"tags":{"file":"y","stage":"prod","team":"orders","tier":"gold"},"capabilities":[],"service_role":null,"termination_protection":true,"stack_policy":"{\"Statement\":[{\"Effect\":\"Deny\"}]}","notification_arns":null,"rollback":{"alarms":["arn:aws:cloudwatch:eu-west-1:012345678901:alarm:errors"],"monitoring_minutes":5},"imports":{"Logs":{"identifier":{"BucketName":"logs-prod"}}}}"#);

    let prod = &config.environments["prod"];
    assert_eq!(prod.account.as_deref(), Some("012345678901"));
    assert_eq!(prod.artifact_bucket.as_deref(), Some("acme-prod"));
    assert_eq!((prod.approvals, config.environments["edge"].approvals), (2, 1));
    assert_eq!(config.members[&"prod/old".into()].problems, []);
    assert_eq!(
        config.members[&"staging/app".into()].problems[0].to_string(),
        "stackgate.yml:26: The parameter file `params/staging.json` does not exist."
    );
    let counts = ["all", "prod", "app", "prod/app", "nothing"].map(|word| config.named(word).len());
    assert_eq!(counts, [6, 3, 2, 1, 0]);
}

#[test]
fn each_mistake_names_its_line_and_fix() {
    for (case, config, expected) in [
        ("empty", "", "1: The file needs `version: 2`"),
        ("newer", "version: 3\nnew: 1", "1: This release reads `version: 1`"),
        ("top key", "component: {}", "1: Unknown key `component`. Did you mean `components`?"),
        (
            "key's case",
            "components:\n a:\n  Template: a",
            "3: Unknown key `Template`. Did you mean `template`?",
        ),
        (
            "twice",
            "components:\n a: {template: a}\n a: {template: b}",
            "3: `a` is also on line 2. Keep one",
        ),
        ("no template", "components:\n a: {}", "2: `a` needs a `template:`"),
        (
            "outside",
            "components:\n a: {template: x/../../a}",
            "2: `x/../../a` cannot be read: it leads outside",
        ),
        ("variable", "components:\n a: {template: '${stage}'}", "with no `${…}` but those"),
        ("stack name", "components:\n a_b: {template: a}", "2: `a_b` cannot be a stack's name"),
        ("scratch", "components:\n a: {template: a, stack: stackgate-plan-1}", "kept for plans"),
        ("all", "components:\n all: {template: a}", "`all` means every member"),
        (
            "one stack",
            "environments: {x: {}, y: {}}\ncomponents:\n a: {template: a}",
            "3: `x/a` and `y/a` are both the stack `a`",
        ),
        (
            "circle",
            "environments:\n x: {after: [y]}\n y: {after: [x]}",
            "2: `after` goes in a circle: x → y → x",
        ),
        (
            "after",
            "environments:\n prod: {after: [prd]}",
            "2: There is no environment `prd`. Did you mean `prod`?",
        ),
        (
            "account",
            "environments:\n x: {account: 1234}",
            "2: `account` takes an account's 12 digits, not `1234`",
        ),
        ("region", "environments:\n x: {region: a.example/b-c-1}", "2: `region` takes a region"),
        ("approvals", "environments:\n x: {approvals: -1}", "2: `approvals` takes a whole number"),
        (
            "approver",
            "environments:\n x: {approvers: [someone]}",
            "2: `approvers` takes `\"@person\"`",
        ),
        ("choice", "environments:\n x: {apply: after_merge}", "Did you mean `after-merge`?"),
        (
            "no environments",
            "components:\n a: {template: a, environments: {}}",
            "2: Name an environment",
        ),
        (
            "reference",
            "components:\n network: {template: a}\n b: {template: a, parameters: {P: {output: netwrk.X}}}",
            "3: There is no component `netwrk`. Did you mean `network`?",
        ),
        (
            "source",
            "components:\n a: {template: a, parameters: {P: {outputs: a.X}}}",
            "Did you mean `output`?",
        ),
        ("null", "components:\n a: {template: a, parameters: {P: }}", "2: `P` has no value"),
    ] {
        let problems: Vec<_> =
            load(config).expect_err(case).iter().map(Problem::to_string).collect();
        assert!(problems.iter().any(|it| it.contains(expected)), "{case}: {problems:?}");
    }
}

#[test]
fn several_mistakes_are_told_at_once_and_each_once() {
    let config =
        FULL.replace("approvals:", "aprovals:").replace("{stack: network}", "{stack: cert}");
    let lines: Vec<_> = load(&config).unwrap_err().iter().map(|it| it.line.unwrap()).collect();
    assert_eq!(
        lines,
        [15, 30, 30],
        "one for the key, and one for each environment that lacks `cert`"
    );
}

#[test]
fn a_misspelt_template_key_is_one_error() {
    let problems = load("components:\n a:\n  tempalte: a").unwrap_err();
    let messages: Vec<_> = problems.iter().map(|it| it.message.as_str()).collect();
    assert_eq!(messages, ["Unknown key `tempalte`. Did you mean `template`?"]);
}

#[test]
fn a_misnamed_config_is_not_taken_for_none() {
    for name in ["stackgate.yaml", "Stackgate.yml", "STACKGATE.YAML", ".stackgate.yml"] {
        let problem = &Config::load(&*in_memory(&[(name, "version: 1")])).unwrap_err()[0];
        assert!(problem.message.to_lowercase().contains(&name.to_lowercase()), "{problem}");
    }
    assert!(Config::load(&*in_memory(&[("other.yml", "")])).unwrap().is_none());
}

#[test]
fn only_what_reaches_cloudformation_makes_a_member_differ() {
    let before = "environments: {x: {region: eu-west-1}}\ncomponents:\n net: {template: n}\n \
                  app: {template: a, parameters: {N: {stack: net}, S: 1}}";
    for (case, from, to, same) in [
        ("lines", "components:\n", "components:\n\n\n", true),
        ("quotes", "S: 1", "S: '1'", true),
        ("rules", "{region", "{approvals: 3, on_replace: allow, region", true),
        ("a second environment", "{x:", "{y: {region: us-east-1}, x:", true),
        ("a value", "S: 1", "S: 1.0", false),
        ("the region", "eu-west-1", "eu-west-2", false),
        ("an upstream stack's name", "template: n", "template: n, stack: other", false),
        ("a setting", "template: a", "template: a, termination_protection: false", false),
        ("a missing file", "template: a", "template: a, parameter_files: none.json", false),
    ] {
        let after = load(&before.replace(from, to)).unwrap();
        let app = after.member_of("x", "app").unwrap();
        assert_eq!(after.same_in(app, &load(before).unwrap()), same, "{case}");
    }
}

const TYPED: [(&str, &str); 11] = [
    ("Account", "098765432109"),
    ("Commit", "1234e567"),
    ("Date", "2031-01-02"),
    ("Empty", ""),
    ("Flag", "true"),
    ("Greeting", "Grüße"),
    ("Mode", "0123"),
    ("Query", "x=1"),
    ("Title", "two words"),
    ("Version", "13.10"),
    ("Zones", "a,b"),
];

fn each_format() -> Vec<(&'static str, String)> {
    let each =
        |line: fn(&str, &str) -> String, between| TYPED.map(|(k, v)| line(k, v)).join(between);
    let yaml = each(|k, v| format!("  {k}: {}", if v.is_empty() { "''" } else { v }), "\n");
    let json = each(|k, v| format!("\t\"{k}\": \"{v}\""), ",\n");
    let cli = each(|k, v| format!(r#"{{"ParameterKey": "{k}", "ParameterValue": "{v}"}}"#), ",\n");
    vec![
        ("AWS CLI", format!("[{cli}]")),
        ("CodePipeline", format!("{{\"Parameters\": {{\n{json}}}, \"Tags\": {{}}}}")),
        ("strings", format!("[{}]", each(|k, v| format!("\"{k}={v}\""), ",\n"))),
        ("lines", format!("# Comment\n\n{}", each(|k, v| format!("{k}={v}"), "\n"))),
        ("spaced lines", each(|k, v| format!(" {k} = {v} "), "\n\n")),
        (
            "shorthand",
            each(|k, v| format!("ParameterKey={k},ParameterValue={}", v.replace(',', "\\,")), "\n"),
        ),
        ("Git sync", format!("template-file-path: a.yaml\nparameters:\n{yaml}\ntags:")),
        ("rain", format!("Parameters:\n{yaml}")),
        ("flat YAML", yaml.replace("a,b", "[a, b]")),
        (
            "flat JSON",
            format!("{{\n{}\n}}", json.replace("\"13.10\"", "13.10").replace("\"true\"", "true")),
        ),
    ]
}

#[test]
fn values_arrive_as_typed_in_every_format_however_it_is_saved() {
    for (format, clean) in each_format() {
        let windows = format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [clean.as_bytes(), format!("{clean}\n").as_bytes(), windows.as_bytes(), &utf16]
        {
            let file = ParameterFile::parse("params", bytes);
            assert_eq!(file.problems, [], "{format}");
            let values: Vec<_> =
                file.parameters.iter().map(|(k, v)| (k.as_str(), v.value.clone())).collect();
            assert_eq!(values, TYPED.map(|(k, v)| (k, text(v))), "{format}");
        }
    }
}

#[test]
fn less_common_shapes_are_read() {
    for (case, file, value) in [
        (
            "previous",
            r#"[{"ParameterKey": "Tags", "UsePreviousValue": true}]"#,
            ParameterValue::Previous,
        ),
        (
            "not previous",
            "- {ParameterKey: Tags, ParameterValue: a, UsePreviousValue: false}",
            text("a"),
        ),
        ("a parameter called Tags", "Tags: [a, b]", text("a,b")),
        ("a final newline", "Tags: |\n  a\n", text("a\n")),
        ("spaces in a string", r#"["Tags= a "]"#, text(" a ")),
        ("a source", "Parameters: {Tags: {ssm: /a}}", ParameterValue::Ssm("/a".into())),
        ("aliases", "Other: &a x\n<<: {Tags: *a}", text("x")),
    ] {
        let file = ParameterFile::parse("params", file.as_bytes());
        assert_eq!((file.problems, &file.parameters["Tags"].value), (vec![], &value), "{case}");
    }
}

#[test]
fn a_bad_parameter_file_is_reported_without_its_values() {
    for file in [
        "hunter2",
        "A=1\nhunter2",
        "A=1\nhunter2+/x==",
        "A=\"hunter2\"",
        "A=1 B=hunter2",
        "A=hunter2\nA=hunter2",
        "A: !hunter2",
        "A: !<hunter2> x",
        "A: *hunter2",
        "A: {hunter2}",
        "A: [[hunter2]]",
        "A: \"hunter2",
        "[\"hunter2\"]",
        "- {ParameterKey: A, Value: hunter2}",
        "- {ParameterKey: A, ParameterValue: hunter2, UsePreviousValue: true}",
        "Parameters: {A: hunter2}\nTgas: {}",
    ] {
        let problems = ParameterFile::parse("params", file.as_bytes()).problems;
        assert!(problems.first().is_some_and(|it| it.line.is_some()), "{file}");
        assert!(!format!("{problems:?}").contains("hunter2"), "{file}: {problems:?}");
    }
}

#[test]
fn damaged_files_never_panic_or_leave_a_dangling_reference() {
    let mut random = StdRng::seed_from_u64(5);
    let samples: Vec<_> = each_format().into_iter().map(|(_, text)| text).collect();
    for _ in 0..300 {
        let config = *[FULL, groups::ESTATE].choose(&mut random).unwrap();
        let [config, file] = [config, samples.choose(&mut random).unwrap()].map(|text| {
            let mut characters: Vec<_> = text.chars().collect();
            let at = random.random_range(0..characters.len() - 8);
            let noise = "{}[]:,=&*!#\n ü".chars().choose(&mut random);
            characters.splice(at..at + random.random_range(0..8), noise);
            String::from_iter(characters)
        });
        let files = in_memory(&[(FILE, &config), ("params/prod.json", &file)]);
        let Ok(Some(config)) = Config::load(&*files) else { continue };
        for (_, _, value) in config.members.values().flat_map(|member| member.values()) {
            if let ParameterValue::Output { member, .. } | ParameterValue::Stack(member) = value {
                assert!(config.members.contains_key(member));
            }
        }
    }
}

#[test]
fn the_schema_has_exactly_the_keys_that_are_read() {
    let schema: serde_json::Value = serde_json::from_str(SCHEMA).unwrap();
    for (pointer, keys) in [
        ("/properties", &load::KEYS[..]),
        ("/definitions/environment/properties", &environment::KEYS),
        ("/definitions/component/properties", &component::KEYS),
        ("/definitions/overrides/properties", &component::KEYS[..component::KEYS.len() - 1]),
        ("/definitions/source/properties", &values::SOURCES),
    ] {
        let described = schema.pointer(pointer).unwrap().as_object().unwrap().keys();
        let described: BTreeSet<_> = described.map(String::as_str).collect();
        assert_eq!(described, keys.iter().copied().collect());
    }
}

#[test]
fn what_a_bad_copy_leaves_is_named() {
    for (text, expected) in [
        ("```yaml\na: 1\n```", "1: This is a Markdown code fence"),
        ("// Note\n{\n\"a\": 1\n}", "1: JSON has no comments"),
        ("a: 1\nb:\u{a0}2\nc: 3", "2: This line has a no-break space"),
        ("a:\n\tb: 1", "2: YAML cannot be indented with tabs"),
    ] {
        let in_config = load(text).unwrap_err();
        let marked = format!("\u{feff}{text}");
        let wide = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_be_bytes));
        let saved = [text.as_bytes(), marked.as_bytes(), &wide];
        let in_files = saved.map(|bytes| ParameterFile::parse("params", bytes).problems);
        for problems in in_files.into_iter().chain([in_config]) {
            assert!(problems[0].to_string().contains(expected), "{text}: {problems:?}");
        }
    }
    assert!(ParameterFile::parse("params", b"\n").problems[0].message.contains("empty"));
}
