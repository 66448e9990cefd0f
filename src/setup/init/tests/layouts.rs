//! Repositories of templates, parameter files and SAM's config.

use super::*;

const SIZE: &str = r#"[{"ParameterKey": "Size", "ParameterValue": "1"}]"#;
const OTHER: &str = r#"[{"ParameterKey": "Cidr", "ParameterValue": "1"}]"#;
const TAGS: &str = r#"[{"Key": "team", "Value": "web"}]"#;
const NETWORK: &str = "Parameters: {Cidr: {Type: String}}\nResources: {V: {Type: AWS::EC2::VPC}}";

#[test]
fn environments_come_from_what_sits_side_by_side() {
    // Each parameter file, with the member that it belongs to.
    for (case, rows) in [
        (
            "folders",
            "p/build/web.json=build/web p/integration/web.json=integration/web p/production/web.json=production/web",
        ),
        ("no usual word", "p/alpha/web.json=alpha/web p/beta/web.json=beta/web"),
        ("names", "web-blue.json=blue/web web.green.json=green/web"),
        ("only names", "params/dev.json=dev/web params/live.json=live/web"),
        ("a folder for each template", "params/web/one.json=one/web params/web/two.json=two/web"),
        ("pre-prod is not prod", "p/web-pre-prod.json=pre-prod/web p/web-prod.json=prod/web"),
        ("nor is prod-test", "p/prod-test.json=prod-test/web p/prod.json=prod/web"),
        (
            "several stacks",
            "p/dev/a.json=dev/web-a p/dev/b.json=dev/web-b p/prod/a.json=prod/web-a",
        ),
        (
            "stacks outside",
            "p/a/dev.json=dev/web-a p/b/dev.json=dev/web-b p/a/prod.json=prod/web-a",
        ),
        (
            "both in a name",
            "p/a-dev.json=dev/web-a p/b-dev.json=dev/web-b p/a-prod.json=prod/web-a",
        ),
        (
            "a word inside a stack's name",
            "p/red/smoke-test/params.json=red/web p/tan/smoke-test/params.json=tan/web",
        ),
        (
            "regions",
            "prod/eu-west-1/web.json=prod-eu-west-1/web prod/us-east-1/web.json=prod-us-east-1/web dev/eu-west-1/web.json=dev/web",
        ),
        (
            "accounts",
            "111111111111/web.json=111111111111/web 222222222222/web.json=222222222222/web",
        ),
        (
            "accounts and stages",
            "accounts/a/dev/web.json=a-dev/web accounts/b/dev/web.json=b-dev/web accounts/a/prod/web.json=a-prod/web",
        ),
        ("camel case", "p/webDev.json=dev/web p/WebProdParams.json=prod/web"),
        ("digits first", "p/1st/web.json=1st/web p/2nd/web.json=2nd/web"),
        ("alone", "params/web.json=default/web"),
        ("alone, with a usual name", "params/prod/web.json=prod/web"),
    ] {
        let rows = rows.split(' ').filter_map(|it| it.split_once('=')).collect_vec();
        let files = rows.iter().map(|(path, _)| (*path, SIZE)).chain([("stacks/web.yaml", WEB)]);
        let expected = rows.iter().map(|(path, member)| format!("{member} {path}")).sorted();
        assert_eq!(draft(&files.collect_vec()).members(), expected.collect_vec(), "{case}");
    }
}

#[test]
fn a_template_that_nothing_places_is_in_no_real_environment() {
    let it = draft(&[
        ("web.yaml", WEB),
        ("network.yaml", NETWORK),
        ("p/dev/web.json", SIZE),
        ("p/prod/web.json", SIZE),
    ]);
    assert_eq!(
        it.members(),
        ["dev/web p/dev/web.json", "prod/web p/prod/web.json", "unassigned/network"]
    );
    it.has("parameter_files: [\"p/${env}/web.json\"]");
    it.says("unassigned: network. No file says");
}

#[test]
fn an_environment_may_have_its_own_copy_of_a_template() {
    let it = draft(&[("dev/web.yaml", WEB), ("build/web.yaml", WEB), ("prod/web.yaml", WEB)]);
    assert_eq!(it.members(), ["build/web", "dev/web", "prod/web"]);
    assert_eq!(it.member("build/web").template, "build/web.yaml");

    let paths = [
        "dev/web.yaml",
        "prod/web.yaml",
        "tools/one/web.yaml",
        "tools/prod/ci.yaml",
        "tools/dev/ci.yaml",
    ];
    let it = draft(&paths.map(|path| (path, WEB)));
    assert_eq!(it.members(), ["dev/ci", "dev/web", "prod/ci", "prod/web", "unassigned/one-web"]);
}

#[test]
fn shared_files_are_layers_and_tag_files_follow_their_folders() {
    let it = draft(&[
        ("web.yaml", WEB),
        ("p/common/web.json", r#"{"Debug": "on"}"#),
        ("p/dev/web.json", SIZE),
        ("p/prod/web.json", SIZE),
        ("p/prod/tags.json", TAGS),
        ("elsewhere/tags.json", TAGS),
    ]);
    let prod = "prod/web p/common/web.json p/prod/tags.json p/prod/web.json";
    assert_eq!(it.members(), ["dev/web p/common/web.json p/dev/web.json", prod]);
    assert_eq!(it.member("prod/web").settings.tags.as_ref().unwrap()["team"], "web");
    it.says("elsewhere/tags.json: these tags");
}

#[test]
fn a_file_for_a_whole_environment_serves_each_template() {
    let both = r#"{"Size": "1", "Cidr": "2"}"#;
    let it = draft(&[
        ("web.yaml", WEB),
        ("network.yaml", NETWORK),
        ("env/a.json", both),
        ("env/b.json", both),
    ]);
    let expected =
        ["a/network env/a.json", "a/web env/a.json", "b/network env/b.json", "b/web env/b.json"];
    assert_eq!(it.members(), expected);
}

#[test]
fn every_file_is_used_or_listed() {
    let it = draft(&[
        ("web.yaml", WEB),
        ("params/red/web/parameters.json", SIZE),
        ("params/tan/web/parameters.json", SIZE),
        ("params/red/vpc/parameters.json", OTHER),
        ("params/tan/vpc/parameters.json", OTHER),
        ("params/broken.json", "[{\"ParameterKey\": "),
        ("params/notes.yaml", "Colour: red"),
        ("broken.yaml", "AWSTemplateFormatVersion: x\nResources: ["),
        ("tabs.yaml", "Resources:\n\tQ:\n\t\tType: AWS::SQS::Queue"),
        ("samconfig.toml", "version = 1\n[dev"),
        ("tests/fixture.yaml", NETWORK.replace("Cidr", "Block").as_str()),
        ("loop.j2", "Resources: {% for %} AWS::SNS::Topic"),
        ("package.json", r#"{"name": "shop"}"#),
    ]);
    assert_eq!(
        it.members(),
        ["red/web params/red/web/parameters.json", "tan/web params/tan/web/parameters.json"]
    );
    for file in [
        "params/broken.json:",
        "params/notes.yaml:",
        "broken.yaml:",
        "tests/fixture.yaml:",
        "loop.j2:",
        "tabs.yaml:2:",
        "samconfig.toml:2:",
    ] {
        it.says(file);
    }
    assert!(!it.report.contains("package.json"));

    // The stacks whose template is elsewhere work once they are uncommented.
    let (before, comment) = it.text.split_once("  # vpc:").unwrap();
    let text = format!(
        "{before}  vpc:{}",
        comment.replace("\n  # ", "\n  ").replace("BUCKET", "platform")
    );
    let config = Config::load(&*in_memory(&[(config::FILE, &text)])).unwrap().unwrap();
    let vpc = &config.members[&"tan/vpc".into()];
    assert_eq!(
        (&*vpc.stack, vpc.files.iter().join(" ")),
        ("vpc", "params/tan/vpc/parameters.json".into())
    );
}

#[test]
fn nested_templates_are_no_components_however_their_urls_are_made() {
    for (url, mapping) in [
        ("!Sub '${Base}/parts/web.yaml'", Some("\"$${Base}/\": \"./\"")),
        (
            "!Sub 'https://${Base}.s3.amazonaws.com/v1/web.yaml'",
            Some("\"https://$${Base}.s3.amazonaws.com/v1/\": parts/"),
        ),
        ("!Join ['/', [!Ref Base, web.yaml]]", Some("\"$${Base}/\": parts/")),
        (
            "https://acme.s3.amazonaws.com/web.yaml",
            Some("\"https://acme.s3.amazonaws.com/\": parts/"),
        ),
        ("parts/web.yaml", None),
    ] {
        let root = format!(
            "Parameters: {{Base: {{Type: String}}}}\nResources:\n  Web:\n    Type: AWS::CloudFormation::Stack\n    \
             Properties:\n      Parameters: {{Size: 1}}\n      TemplateURL: {url}"
        );
        let it = draft(&[("root.yaml", &root), ("parts/web.yaml", WEB)]);
        assert_eq!(it.members(), ["default/root"], "{url}");
        it.says("parts/web.yaml: it is no stack of its own, but part of `root.yaml`.");
        mapping.inspect(|mapping| it.has(mapping));
        assert!(!it.text.contains("remote-templates"), "{}", it.text);
    }
}

#[test]
fn an_application_that_needs_a_build_keeps_its_samconfig() {
    let template = "\
Transform: AWS::Serverless-2016-10-31
Parameters: {Stage: {Type: String}, Token: {Type: String, NoEcho: true}}
Resources:
  F:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: esbuild}
    Properties: {CodeUri: ../src, Handler: a.b, Runtime: nodejs22.x}
";
    let samconfig = "\
[dev.deploy.parameters]
stack_name = 'shop'
profile = 'shop-dev'
parameter_overrides = 'Stage=${x} Token=hunter2'
[live.deploy.parameters]
stack_name = 'shop'
profile = 'shop-live'
";
    let it = draft(&[
        ("api/template.yaml", template),
        ("api/samconfig.toml", samconfig),
        ("src/a.ts", ""),
        ("web.yaml", WEB),
    ]);
    assert_eq!(it.members(), ["dev/api", "live/api", "unassigned/web"]);
    assert_eq!(it.member("dev/api").template, "api/.aws-sam/build/template.yaml");
    assert_eq!(it.value("dev/api", "Stage"), text("${x}"));
    it.has("profile: shop-live");
    it.has("sources: [\"api/**\", \"src/**\", stackgate-build.sh]");
    it.never_shows("hunter2");
    assert!(
        it.companions["stackgate-build.sh"]
            .contains("(cd ./api && sam build --template-file template.yaml")
    );
}

#[test]
fn a_file_for_a_whole_environment_stays_with_the_templates_that_are_in_it() {
    let staged =
        "Parameters: {Stage: {Type: String, Default: x}}\nResources: {Q: {Type: AWS::SQS::Queue}}";
    let both = WEB.replace("{Size:", "{Stage: {Type: String}, Size:");
    let it = draft(&[
        ("stacks/queue.yaml", staged),
        ("stacks/shared-services/registry.yaml", staged),
        ("stacks/web.yaml", &both),
        ("p/dev.json", r#"{"Stage": "dev"}"#),
        ("p/shared-services.json", r#"{"Stage": "shared-services"}"#),
        ("p/web-dev.json", SIZE),
        ("stacks/ci.yaml", staged),
        ("p/ci-dev.json", r#"{"Stage": "ci"}"#),
    ]);
    let expected = [
        "dev/ci p/ci-dev.json",
        "dev/queue p/dev.json",
        "dev/web p/dev.json p/web-dev.json",
        "shared-services/queue p/shared-services.json",
        "shared-services/registry p/shared-services.json",
    ];
    assert_eq!(it.members(), expected);
}

#[test]
fn a_folder_for_each_stack_names_it_and_equal_names_need_accounts() {
    let it = draft(&[
        ("web.yaml", WEB),
        ("params/red/web/parameters.json", SIZE),
        ("params/tan/web/parameters.json", SIZE),
        ("params/red/audit-hook/parameters.json", "[]"),
    ]);
    assert_eq!([&*it.member("red/web").stack, &*it.member("tan/web").stack], ["web", "web"]);
    assert_eq!(it.config.environments["tan"].account(), Some("000000000002"));
    it.says("environment tan: account, which is a stand-in");
    it.has("  #   stack: audit-hook\n");
}

#[test]
fn the_settings_that_a_file_has_are_not_kept_over_it() {
    let policy = r#"{"Statement": [{"Effect": "Deny", "Action": "Update:*", "Principal": "*", "Resource": "*"}]}"#;
    let whole = format!(
        r#"{{"Parameters": {{"Size": "1"}}, "Tags": {{"a": "b"}}, "StackPolicy": {policy}}}"#
    );
    let it = draft(&[("web.yaml", WEB), ("web-dev.json", SIZE), ("web-prod.json", &whole)]);
    let (dev, prod) = (it.member("dev/web"), &it.member("prod/web").settings);
    assert!(prod.tags.is_some() && prod.stack_policy.is_some());
    assert_eq!(dev.unset.values().collect_vec(), [&config::Unset::Keep; 5]);
}

#[test]
fn the_folder_beside_an_environment_is_one_too() {
    let it = draft(&[
        ("web.yaml", WEB),
        ("network.yaml", NETWORK),
        ("p/build/web.json", SIZE),
        ("p/production/network.json", OTHER),
    ]);
    let expected = ["build/web p/build/web.json", "production/network p/production/network.json"];
    assert_eq!(it.members(), expected);
}

#[test]
fn examples_and_test_values_make_no_environment() {
    let it = draft(&[
        ("web.yaml", WEB),
        ("web-prod.json", SIZE),
        ("web-example.json", SIZE),
        ("tests/web-prod.json", SIZE),
        ("tags.json", "[{\"Key\": "),
    ]);
    assert_eq!(it.members(), ["prod/web web-prod.json"]);
    it.says("web-example.json: it is an example.");
    it.says("tests/web-prod.json: its values are for tests.");
    it.says("tags.json:1");
}

#[test]
fn a_parameter_file_takes_its_environments_copy_of_a_template() {
    let it = draft(&[
        ("t/dev/web.yaml", WEB),
        ("t/prod/web.yaml", WEB),
        ("p/web-dev.json", SIZE),
        ("p/web-prod.json", SIZE),
    ]);
    assert_eq!(it.members(), ["dev/web p/web-dev.json", "prod/web p/web-prod.json"]);
    assert_eq!(it.member("prod/web").template, "t/prod/web.yaml");
}

#[test]
fn a_stack_of_sam_and_of_a_parameter_file_is_one_stack() {
    let samconfig = "[dev.deploy.parameters]\nstack_name = 'shop'";
    let it =
        draft(&[("template.yaml", WEB), ("samconfig.toml", samconfig), ("params/dev.json", SIZE)]);
    assert_eq!(it.members(), ["dev/app params/dev.json"]);
    assert_eq!(it.member("app").stack, "shop");
}

#[test]
fn many_applications_share_one_build() {
    let template = "\
Transform: AWS::Serverless-2016-10-31
Resources: {F: {Type: AWS::Serverless::Function, Properties: {CodeUri: ., Runtime: python3.13}}}";
    let paths = (0..25).map(|n| [format!("s{n}/template.yaml"), format!("s{n}/requirements.txt")]);
    let paths = paths.collect_vec();
    let files = paths.iter().flat_map(|[own, needs]| [(&**own, template), (&**needs, "requests")]);
    let it = draft(&files.collect_vec());
    assert_eq!((it.config.builds.len(), it.members().len()), (1, 25));
    assert!(it.config.builds[0].holds(&it.member("s7").template));
}

#[test]
fn a_template_that_is_called_like_an_environment_hides_none() {
    let it = draft(&[
        ("load-test.yaml", WEB),
        ("p/load-test-test.json", SIZE),
        ("p/load-test-prod.json", SIZE),
    ]);
    assert_eq!(
        it.members(),
        ["prod/load-test p/load-test-prod.json", "test/load-test p/load-test-test.json"]
    );
}

#[test]
fn an_environments_file_lies_under_those_of_its_regions() {
    let it = draft(&[
        ("web.yaml", WEB),
        ("p/dev/web.json", SIZE),
        ("p/prod/web.json", SIZE),
        ("p/prod/us-east-1/web.json", SIZE),
    ]);
    assert_eq!(
        it.members(),
        ["dev/web p/dev/web.json", "prod/web p/prod/us-east-1/web.json p/prod/web.json"]
    );
}

#[test]
fn what_is_set_aside_or_not_recognised_is_in_no_environment_and_is_named() {
    let it = draft(&[
        ("web.yaml", WEB),
        ("params/dev/web.json", SIZE),
        ("params/prod/web.json", SIZE),
        ("params/prod/web.cfg", "Size=1"),
        ("archive/params/prod/web.json", SIZE),
        ("old/prod/network.yaml", NETWORK),
    ]);
    assert_eq!(
        it.members(),
        ["dev/web params/dev/web.json", "prod/web params/prod/web.json", "unassigned/network"]
    );
    it.says("archive/params/prod/web.json: its folder says");
    it.says("params/prod/web.cfg: it lies beside");
}

#[test]
fn sams_default_is_the_environment_that_its_stack_is_called_after() {
    let config = |default: &str, name: &str, other: &str| {
        format!(
            "[default.deploy.parameters]\nstack_name = '{name}-{default}'\n[{other}.deploy.parameters]\nstack_name = '{name}-{other}'"
        )
    };
    let (a, b) = (config("dev", "a", "prod"), config("prod", "b", "dev"));
    let it = draft(&[
        ("a/template.yaml", WEB),
        ("a/samconfig.toml", &a),
        ("b/template.yaml", WEB),
        ("b/samconfig.toml", &b),
    ]);
    assert_eq!(it.members(), ["dev/a", "dev/b", "prod/a", "prod/b"]);
    assert_eq!(it.member("prod/b").stack, "b-prod");
}
