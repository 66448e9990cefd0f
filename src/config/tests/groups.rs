//! `accounts`, `regions` and variables.

use super::*;

pub const ESTATE: &str = r#"
version: 2
vars: {team: orders, size: small, people: 1, bucket: "${var.team}-${account}-${region}"}
environments:
  edge: {region: us-east-1, plan_role: "arn:aws:iam::333333333333:role/plan"}
  staging: {accounts: ["044444444444"], regions: [eu-west-1, eu-west-2]}
  prod:
    accounts: {eu: "111111111111", us: "222222222222"}
    regions: [eu-west-1, us-east-1]
    plan_role: arn:aws:iam::${account}:role/plan
    profile: acme-${account_name}
    artifact_bucket: ${var.bucket}
    approvals: ${var.people}
    after: staging
    vars: {size: large, people: 2}
components:
  network: {template: n.yaml, environments: [staging, prod]}
  cert: {template: c.yaml, environments: edge, depends_on: staging/network, parameters: {In: "${account}"}}
  app:
    template: a.yaml
    parameters:
      Size: ${var.size}
      Own: {output: network.Id}
      Cert: {output: edge/cert.Arn}
    environments:
      staging: {}
      prod-us-us-east-1: {parameters: {Tier: own}}
      prod: {parameters: {Tier: group, Group: {output: prod/network.Id}}}
"#;

#[test]
fn a_block_makes_an_environment_for_each_account_and_region() {
    let config = load(ESTATE).unwrap();
    let names = "edge prod-eu-eu-west-1 prod-eu-us-east-1 prod-us-eu-west-1 prod-us-us-east-1 \
                 staging-eu-west-1 staging-eu-west-2";
    assert!(config.environments.keys().eq(names.split(' ')), "{:?}", config.environments.keys());
    let it = &config.environments["prod-us-eu-west-1"];
    assert_eq!(
        [&it.account, &it.region, &it.plan_role, &it.profile, &it.artifact_bucket]
            .map(|it| it.clone().unwrap()),
        [
            "222222222222",
            "eu-west-1",
            "arn:aws:iam::222222222222:role/plan",
            "acme-us",
            "orders-222222222222-eu-west-1"
        ]
    );
    assert_eq!((&*it.group, it.approvals), ("prod", 2));
    assert_eq!(it.after, ["staging-eu-west-1", "staging-eu-west-2"]);

    let single = load(
        "version: 2\nenvironments: {prod: {accounts: {eu: 111111111111}, regions: eu-west-1}}",
    );
    assert!(single.unwrap().environments.keys().eq(["prod"]));
}

#[test]
fn a_group_names_all_of_its_environments_and_a_value_stays_within_one() {
    let config = load(ESTATE).unwrap();
    let words =
        ["prod", "prod/app", "prod-eu-eu-west-1", "prod-eu-eu-west-1/app", "app", "prod-eu"];
    assert_eq!(words.map(|word| config.named(word).len()), [8, 4, 2, 1, 6, 0]);
    for (member, parameter, expected) in [
        ("prod-eu-us-east-1/app", "Own", output("prod-eu-us-east-1/network", "Id")),
        ("prod-eu-us-east-1/app", "Group", output("prod-eu-us-east-1/network", "Id")),
        ("prod-eu-us-east-1/app", "Cert", output("edge/cert", "Arn")),
        ("prod-eu-us-east-1/app", "Tier", text("group")),
        ("prod-us-us-east-1/app", "Tier", text("own")),
        ("prod-us-us-east-1/app", "Size", text("large")),
        ("staging-eu-west-1/app", "Size", text("small")),
        ("edge/cert", "In", text("333333333333")),
    ] {
        assert_eq!(value(&config, member, parameter), expected, "{member} {parameter}");
    }
    assert_eq!(config.members[&"edge/cert".into()].depends_on, config.named("staging/network"));
}

#[test]
fn each_mistake_in_a_group_names_its_line_and_fix() {
    for (from, to, expected) in [
        ("version: 2", "version: 1", "3: `vars` needs `version: 2`"),
        ("version: 2", "", "8: `accounts` needs `version: 2`"),
        (
            "  edge:",
            "  staging-eu-west-2: {}\n  edge:",
            "7: `staging` makes an environment `staging-eu-west-2`, and so does line 5",
        ),
        (
            "  edge:",
            "  prod-eu: {regions: [eu-west-1, eu-west-2]}\n  edge:",
            "8: `prod` makes an environment `prod-eu-eu-west-1`",
        ),
        (
            "In: \"${account}\"",
            "In: {output: prod/app.X}",
            "18: `prod` is 4 environments, and a value comes from only one. Name that one, as in `prod-eu-eu-west-1/app`",
        ),
        ("In: \"${account}\"", "In: [a, {stack: prod/app}]", "18: `prod` is 4 environments"),
        ("after: staging", "after: prod", "14: `after` goes in a circle"),
        ("after: staging", "region: eu-west-1", "14: Keep either `region` or `regions`"),
        ("us: \"222222222222\"", "us: 111111111111", "8: `111111111111` is also on line 8"),
        ("us: \"222222222222\"", "us: 2", "8: `us` takes an account's 12 digits"),
        ("us: \"2", "u/s: \"2", "8: `u/s` cannot be a name"),
        ("[eu-west-1, us-east-1]", "[]", "9: `regions` is empty"),
        ("[eu-west-1, us-east-1]", "", "9: `regions` takes a region"),
        ("${var.size}", "${var.sise}", "It is not in `vars`. Did you mean `size`?"),
        ("${var.size}", "${size}", "Did you mean `${var.size}`?"),
        (
            "${var.size}",
            "${acount}",
            "22: `${acount}` cannot be filled in. Did you mean `account`?",
        ),
        ("${var.size}", "${AWS::Region}", "Write `$${…}` for the text itself"),
        ("${var.size}", "a${b", "22: This `${` starts no variable"),
        (
            "region: us-east-1, ",
            "profile: '${region}', ",
            "5: `${region}` cannot be filled in. Give the environment a `region`",
        ),
        ("team: orders", "team: '${var.bucket}'", "3: `${var.bucket}` is made from itself"),
        ("team: orders", "team: {a: b}", "3: The variable `team` takes a plain value"),
    ] {
        assert!(ESTATE.contains(from), "{from}");
        assert_refused(&ESTATE.replace(from, to), expected);
    }
}

#[test]
fn each_version_fills_in_its_own_variables() {
    for (written, in_1, is_warned, in_2) in [
        ("${env}-${component}", "prod-app", false, "prod-app"),
        (
            "logs-${account}-${region}",
            "logs-${account}-${region}",
            true,
            "logs-111111111111-eu-west-1",
        ),
        ("$${env}", "${env}", false, "${env}"),
        ("$${account} $${A::B} $${", "$${account} $${A::B} $${", false, "${account} ${A::B} ${"),
        ("$$ $env {env} é$", "$$ $env {env} é$", false, "$$ $env {env} é$"),
        ("$${${env}}", "$${prod}", false, "${prod}"),
    ] {
        let [one, two] = [1, 2].map(|version| {
            load(&format!(
                "version: {version}\nenvironments: {{prod: {{account: 111111111111, region: eu-west-1}}}}\n\
                 components: {{app: {{template: a, parameters: {{P: '{written}'}}}}}}"
            ))
            .unwrap()
        });
        assert_eq!([value(&one, "app", "P"), value(&two, "app", "P")], [text(in_1), text(in_2)]);
        let warnings = &one.members[&"app".into()].problems;
        assert_eq!(
            warnings.iter().any(|it| it.message.contains("`version: 2`")),
            is_warned,
            "{written}"
        );
        assert!(!crate::model::any_error(warnings));
    }
}

#[test]
fn a_small_config_cannot_multiply_without_end() {
    let doubling =
        (1..10).map(|n| format!("v{n}: '{}'", format!("${{var.v{}}}", n - 1).repeat(20)));
    let vars = Vec::from_iter(doubling).join(", ");
    let component = "components: {a: {template: '${var.v9}'}}";
    assert_refused(
        &format!("version: 2\nvars: {{v0: '', {vars}}}\n{component}"),
        "more than 64 MiB",
    );

    let accounts = Vec::from_iter((0..5000).map(|n| format!("{n:012}"))).join(", ");
    let regions = Vec::from_iter((0..5000).map(|n| format!("eu-west-{n}"))).join(", ");
    let block = format!("a: {{accounts: [{accounts}], regions: [{regions}]}}");
    assert_refused(&format!("version: 2\nenvironments: {{{block}}}"), "more than 500 environments");
}

#[test]
fn a_pull_request_changes_inputs_and_no_rule() {
    let rules = load(ESTATE).unwrap();
    let text_of_pull = (ESTATE.replace("size: large, people: 2", "size: huge, people: 0"))
        .replace("team: orders", "team: other")
        .replace("222222222222", "999999999999")
        .replace("Size: ${var.size}", "Size: ${var.size}-${account}");
    let files = in_memory(&[(FILE, &text_of_pull)]);
    let config = Config::load(&*files).unwrap().unwrap().under(&rules, &*files);
    assert_eq!(config.environments, rules.environments);
    assert_eq!(value(&config, "prod-us-eu-west-1/app", "Size"), text("huge-222222222222"));
}
