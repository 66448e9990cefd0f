//! What a member takes from its environment, the sources of values, and settings that are left out.

use super::*;

fn app(environment: &str, component: &str) -> Arc<Member> {
    let config = format!(
        "version: 2\nenvironments: {{prod: {{{environment}}}}}\n\
         components: {{net: {{template: n}}, app: {{template: a, {component}}}}}"
    );
    load(&config).unwrap().members[&"app".into()].clone()
}

#[test]
fn the_more_specific_input_wins() {
    let member = app(
        "parameters: {Size: shared, Stage: '${env}'}, tags: {team: shared, file: shared, part: '${component}'}",
        "parameter_files: params/prod.json, tag_files: tags.json, tags: {own: inline}",
    );
    let given =
        |name: &str| (member.parameters[name].value.clone(), member.parameters[name].is_shared);
    assert_eq!([given("Size"), given("Stage")], [(text("x"), false), (text("prod"), true)]);
    let tags = serde_json::to_string(&member.settings.tags).unwrap();
    assert_eq!(tags, r#"{"file":"${env}","own":"inline","part":"app","team":"x"}"#);
    assert_eq!(Vec::from_iter(&member.files), ["params/prod.json", "tags.json"]);
}

#[test]
fn a_value_can_come_from_each_source_and_so_can_an_item() {
    let foreign = ParameterValue::StackOutput { stack: "zone-prod".into(), output: "Id".into() };
    for (written, expected) in [
        ("{stack_output: 'zone-${env}.Id'}", foreign.clone()),
        ("{export: dns:Zone}", ParameterValue::Export("dns:Zone".into())),
        ("{file: ./boot.sh}", text("echo ${HOME}\n")),
        ("[a, {file: boot.sh}]", text("a,echo ${HOME}\n")),
        ("[]", text("")),
        (
            "[{output: net.A}, b, {stack_output: zone-prod.Id}]",
            ParameterValue::List(vec![output("net", "A"), text("b"), foreign]),
        ),
    ] {
        let member = app("", &format!("parameters: {{P: {written}}}"));
        assert_eq!((&member.parameters["P"].value, &member.problems), (&expected, &vec![]));
        assert_eq!(member.files.contains("boot.sh"), written.contains("boot.sh"));
    }
}

#[test]
fn a_bad_source_is_refused() {
    for (written, expected) in [
        ("[a, [b]]", "may hold only plain values, and sources"),
        ("[a, {previous: true}]", "may hold only plain values, and sources"),
        ("[{output: nett.A}]", "There is no component `nett`"),
        ("{stack_output: zone}", "takes `stack-name.Output`"),
        ("{file: ../up}", "leads outside the repository"),
        ("{file: /absolute}", "it is absolute"),
    ] {
        assert_refused(
            &format!("components: {{a: {{template: a, parameters: {{P: {written}}}}}}}"),
            expected,
        );
    }
    let member = app("", "parameters: {P: {file: none.sh}}");
    assert!(member.problems[0].message.contains("`none.sh` does not exist"));
    assert!(member.files.contains("none.sh"));
}

#[test]
fn a_setting_that_is_left_out_is_cleared_only_where_both_versions_are_2() {
    let rules = |version| Environment { version, ..Environment::default() };
    for setting in Setting::ALL {
        for (own, merged, written, is_cleared) in [
            (2, Version::Two, String::new(), true),
            (2, Version::One, String::new(), false),
            (1, Version::Two, String::new(), false),
            (2, Version::Two, format!("{setting}: keep"), false),
            (1, Version::One, format!("{setting}: Keep"), false),
            (2, Version::Two, "destroy: true".to_owned(), false),
        ] {
            let config =
                load(&format!("version: {own}\ncomponents: {{a: {{template: a, {written}}}}}"));
            let member = &config.unwrap().members[&"a".into()];
            assert_eq!(
                member.clears(setting, &rules(merged)),
                is_cleared,
                "{setting} {own} {written}"
            );
            assert_eq!(member.settings, StackSettings::default());
        }
    }
}

#[test]
fn every_setting_is_cleared_by_each_empty_value() {
    for setting in Setting::ALL {
        for empty in ["{}", "[]", "false"] {
            let config = load(&format!("components: {{a: {{template: a, {setting}: {empty}}}}}"));
            let member = &config.unwrap().members[&"a".into()];
            let (mut settings, mut expected) = (member.settings.clone(), StackSettings::default());
            if member.clears(setting, &Environment::default()) {
                setting.clear(&mut settings);
            }
            setting.clear(&mut expected);
            assert_eq!(settings, expected, "{setting}: {empty}");
            assert!(!setting.is_on(&settings));
        }
    }
}

#[test]
fn the_last_word_on_tags_says_whether_they_are_kept() {
    for (environment, component, is_kept) in [
        ("tags: keep", "", true),
        ("tags: keep", "tag_files: tags.json", false),
        ("tags: {a: b}", "tags: keep", true),
        ("", "tags: {a: b}, environments: {prod: {tags: keep}}", true),
        ("", "tags: keep, environments: {prod: {tags: {a: b}}}", false),
    ] {
        let member = app(environment, component);
        let found = (member.unset.get(&Setting::Tags), member.settings.tags.is_none());
        assert_eq!(found, (is_kept.then_some(&Unset::Keep), is_kept), "{environment} {component}");
    }
}
