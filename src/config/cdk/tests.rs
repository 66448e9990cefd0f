//! Assemblies, made into members.

mod limits;

use serde_json::{Value, json};
use testkit::cdk::{Assembly, Stack};

use super::StackPatterns;
use crate::config::{Config, Setting, Unset};
use crate::source::in_memory;

const EU: &str = "eu-west-1";
const STAGING: &str = "111111111111";
const PROD: &str = "222222222222";

const CONFIG: &str = "version: 2
environments:
  staging: {account: '111111111111', region: eu-west-1}
  prod: {account: '222222222222', regions: [eu-west-1, us-east-1], tags: {team: all, unit: one}}
components:
  shop: {cdk: out, stacks: ['*']}
";

fn load(config: &str, assembly: Option<Assembly>) -> Result<Config, String> {
    let files = assembly.map(|it| it.under("out")).unwrap_or_default();
    let files = files.iter().map(|(path, text)| (path.as_str(), text.as_str()));
    let files = in_memory(&Vec::from_iter(files.chain([("stackgate.yml", config)])));
    let config = Config::load(&*files).map_err(|problems| problems[0].to_string())?.unwrap();
    let error = config.members.values().flat_map(|it| &it.problems).find(|it| it.is_error());
    error.map(ToString::to_string).map_or(Ok(config), Err)
}

fn names(config: &Config) -> String {
    Vec::from_iter(config.members.keys().map(|it| it.as_str())).join(" ")
}

#[test]
fn a_stack_goes_to_each_environment_that_fits_and_allows_it() {
    let open = "unknown-region";
    let narrowed =
        CONFIG.replace("['*']}", "Web, environments: {prod: , staging: {stacks: Test}}}");
    let loose = CONFIG.replace("account: '111111111111', region: eu-west-1", "");
    for (config, stacks, expected) in [
        (
            CONFIG,
            vec![Stack::new("Web")],
            "prod-eu-west-1/shop:Web prod-us-east-1/shop:Web staging/shop:Web",
        ),
        (
            CONFIG,
            vec![Stack::new("Web").env(PROD, open)],
            "prod-eu-west-1/shop:Web prod-us-east-1/shop:Web",
        ),
        (
            CONFIG,
            vec![Stack::new("Prod/Web").env(PROD, EU), Stack::new("Test/Web").env(STAGING, EU)],
            "prod-eu-west-1/shop:Prod-Web staging/shop:Test-Web",
        ),
        (
            &narrowed,
            vec![Stack::new("Test"), Stack::new("Web").env(PROD, EU)],
            "prod-eu-west-1/shop:Web staging/shop:Test",
        ),
        (
            &loose,
            vec![Stack::new("A").env(PROD, EU), Stack::new("B").env(STAGING, EU)],
            "prod-eu-west-1/shop:A staging/shop:B",
        ),
    ] {
        assert_eq!(names(&load(config, Some(Assembly::of(stacks))).unwrap()), expected);
    }
}

#[test]
fn a_member_has_its_stacks_settings_below_the_components_own() {
    let topic = json!(["arn:aws:sns:eu-west-1:222222222222:deploys"]);
    let web = (Stack::new("Prod/Web")
        .env(PROD, EU)
        .after("Prod/Edge")
        .annotated("warning", "Old runtime"))
    .property("tags", json!({"team": "web", "cost": "app"}))
    .property("terminationProtection", json!(true))
    .property("notificationArns", topic);
    let assembly = Assembly::of([web, Stack::new("Prod/Edge").env(PROD, "us-east-1")]);
    let config = load(&CONFIG.replace("out,", "out, tags: {cost: own},"), Some(assembly)).unwrap();
    let [web, edge] = ["prod-eu-west-1/shop:Prod-Web", "prod-us-east-1/shop:Prod-Edge"]
        .map(|name| &config.members[&name.into()]);

    assert_eq!(json!(web.settings.tags), json!({"team": "web", "unit": "one", "cost": "own"}));
    assert_eq!([web, edge].map(|it| it.settings.termination_protection), [Some(true), Some(false)]);
    assert_eq!(web.settings.notification_arns.as_ref().unwrap().len(), 1);
    assert_eq!(edge.unset[&Setting::NotificationArns], Unset::Keep);
    assert_eq!(web.depends_on, [edge.name.clone()].into());
    assert_eq!(web.problems[0].message, "CDK warns at `Prod/Web`: `Old runtime`");
    let stack = web.cdk.as_ref().unwrap();
    assert_eq!(
        [&stack.root, &stack.assembly, &stack.path_in_stage],
        ["out", "out/assembly-Prod", "Web"]
    );
    assert!(
        web.files.contains(&stack.asset_manifests[0]) && web.files.contains("out/manifest.json")
    );
}

#[test]
fn metadata_is_read_by_its_type_and_may_hold_anything_else() {
    let entries = json!({"/Web": [
        {"type": "aws:cdk:stack-tags", "data": [{"Key": "team", "Value": "web"}]},
        {"type": "aws:cdk:warning", "data": {"Ref": "Name"}},
        {"type": "aws:cdk:analytics:construct", "data": [0, {"a": null}]},
        {"type": "aws:cdk:logicalId", "data": null},
        {"type": "other"},
    ]});
    let assembly = Assembly::of([Stack::new("Web")]).edit("Web.metadata.json", |it| *it = entries);
    let config = load(CONFIG, Some(assembly)).unwrap();
    let stack = config.members[&"staging/shop:Web".into()].cdk.as_ref().unwrap();
    assert_eq!((json!(stack.tags), stack.warnings.len()), (json!({"team": "web"}), 1));
}

#[test]
fn an_assembly_that_cannot_be_trusted_is_refused_whole() {
    let one = |stack: Stack| Assembly::of([stack, Stack::new("Fine")]);
    let web = || Stack::new("Web");
    let edited = |pointer: &'static str, value: Value| {
        one(web()).edit("manifest.json", |it| *it.pointer_mut(pointer).unwrap() = value)
    };
    let stage = |folder: &str| json!({"type": "cdk:cloud-assembly", "properties": {"directoryName": folder}});
    let with_file = |path: &str, text: &str| {
        let mut assembly = one(web());
        assembly.0.insert(path.to_owned(), text.to_owned());
        assembly
    };
    let failed = r#"{"pluginReports": [{"pluginName": "nag", "conclusion": "failure"}]}"#;
    let missing = |it: &mut Value| it["missing"] = json!([{"key": "vpc-provider:account=1"}]);
    let circle = json!({"artifacts": {"Up": stage("..")}}).to_string();
    for (assembly, expected) in [
        (one(web().annotated("error", "No subnets")), "The synth failed at `Web`: `No subnets`"),
        (one(web().annotated("asset", "")), "legacy synthesizer"),
        (with_file("validation-report.json", failed), "failed the validation `nag`"),
        (
            one(Stack::new("Prod/Web")).edit("assembly-Prod/manifest.json", missing),
            "commit `cdk.context.json`",
        ),
        (one(web().env("333333333333", EU)), "`aws://333333333333/eu-west-1`, which is none of"),
        (one(web().env(STAGING, "us-east-1")), "which is none of"),
        (one(web().env(STAGING, "x/../y")), "is not `aws://ACCOUNT/REGION`"),
        (one(web().named("CDKToolkit")), "kept for `cdk bootstrap`"),
        (one(web().named("stackgate-plan-1")), "or for plans"),
        (one(web().named("a/b")), "needs a name of up to 128"),
        (one(web().named("Fine")), "are both the stack `Fine`"),
        (one(web().property("templateFile", json!("../db.yaml"))), "no path inside `out`"),
        (one(web().property("templateFile", json!("/etc/passwd"))), "no path inside `out`"),
        (one(web().property("notificationArns", json!(["topic"]))), "each a literal ARN"),
        (one(web().after("Gone")), "depends on `Gone`, which is not listed"),
        (edited("/artifacts/Web.assets/type", json!("cdk:new")), "whose type this release cannot"),
        (edited("/artifacts/Web.assets/properties/file", json!("../../a")), "no path inside"),
        (edited("/artifacts/Web/additionalMetadataFile", json!("gone.json")), "does not exist"),
        (edited("/artifacts/Tree", stage(".")), "no path inside"),
        (
            with_file("in/manifest.json", &circle)
                .edit("manifest.json", |it| it["artifacts"] = json!({"In": stage("in")})),
            "nested more than 10",
        ),
        (edited("/artifacts", json!({})), "has no stack"),
        (
            with_file("manifest.json", "{\n<<<<<<< HEAD"),
            "out/manifest.json:2: This is not as CDK writes it",
        ),
        (with_file("manifest.json", &"[".repeat(100_000)), "not as CDK writes it"),
    ] {
        let error = load(CONFIG, Some(assembly)).unwrap_err();
        assert!(error.contains(expected), "{expected}: {error}");
    }
    let mut saved = edited("/artifacts/Tree/type", json!("cdk:new"));
    saved.0.values_mut().for_each(|text| *text = format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(load(CONFIG, Some(saved)).unwrap().members.len(), 6);
}

#[test]
fn a_wrong_component_is_named_with_its_fix() {
    for (component, expected) in [
        ("{cdk: out}", ":6: `shop` needs `stacks`"),
        ("{cdk: out, stacks: []}", "takes 1 to"),
        ("{cdk: out, stacks: Prod/Web}", "`stacks` takes stack names"),
        ("{cdk: ., stacks: Web}", "the folder that a synth writes"),
        ("{cdk: ../out, stacks: Web}", "outside the repository"),
        ("{cdk: out, stacks: Web, template: a.yaml}", "Keep one of the two"),
        ("{cdk: out, stacks: Web, destroy: true}", "Take the stack out of the app"),
        ("{template: a.yaml, stacks: Web}", "`stacks` goes with `cdk`"),
        ("{cdk: out, stacks: 'Shop-*'}", "`Web`, which the `stacks` of `shop` do not allow"),
        (
            "{cdk: out, stacks: Web}\n  db: {template: a.yaml, stack: Web}",
            "are both the stack `Web`",
        ),
        (
            "{cdk: out, stacks: Web}\n  db: {template: a.yaml, parameters: {A: {output: shop.A}}}",
            "Name one of its stacks",
        ),
    ] {
        let config = CONFIG.replace("{cdk: out, stacks: ['*']}", component);
        let error = load(&config, Some(Assembly::of([Stack::new("Web")]))).unwrap_err();
        assert!(error.contains(expected), "{component}: {error}");
    }
}

#[test]
fn no_more_apps_are_read_after_too_many_mistakes() {
    let app = format!("{{cdk: out, stacks: [{}]}}", ["[]"; 700].join(", "));
    let config = format!("components:\n  one: {app}\n  two: {app}");
    let files = in_memory(&[("stackgate.yml", config.as_str())]);
    let problems = Config::load(&*files).unwrap_err();
    assert_eq!(problems.len(), 1, "{problems:?}");
}

#[test]
fn without_its_assembly_one_member_stands_for_the_app() {
    let config = "components:
  shop: {cdk: out, stacks: 'Shop-*'}
  site: {template: a.yaml, depends_on: shop, parameters: {Url: {output: 'shop:Shop-A.Url'}}}";
    let built = Assembly::of([Stack::new("Shop-A"), Stack::new("Shop-B")]);
    let (bare, built) = (load(config, None).unwrap(), load(config, Some(built)).unwrap());
    assert_eq!([names(&bare), names(&built)], ["shop site", "shop:Shop-A shop:Shop-B site"]);
    assert_eq!([&bare, &built].map(|it| it.members[&"site".into()].depends_on.len()), [1, 2]);
    for (word, expected) in [
        ("shop", ["shop", "shop:Shop-A shop:Shop-B"]),
        ("shop:Shop-B", ["shop:Shop-B", "shop:Shop-B"]),
        ("default/shop:Shop-C", ["shop:Shop-C", ""]),
        ("shop:Other", ["", ""]),
        ("site:site", ["", ""]),
        ("all:Shop-A", ["", ""]),
    ] {
        let meant = |config: &Config| {
            Vec::from_iter(config.meant_by(word).into_iter().map(|it| it.0)).join(" ")
        };
        assert_eq!([meant(&bare), meant(&built)], expected, "{word}");
    }
}

#[test]
fn a_star_stands_for_any_text() {
    for (pattern, name, expected) in [
        ("Shop", "Shop", true),
        ("Shop", "Shop-A", false),
        ("Shop-*", "shop-A", false),
        ("*-Web", "Prod-Web", true),
        ("*-Web", "Prod-Web2", false),
        ("A*B*C", "AxCxBxC", true),
        ("AB*BA", "ABA", false),
        ("*", "cdktoolkit-two", false),
    ] {
        assert_eq!(StackPatterns(vec![pattern.into()]).allow(name), expected, "{pattern} {name}");
    }
}
