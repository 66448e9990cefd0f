//! Sceptre projects.

use super::*;

const ROOT: (&str, &str) =
    ("config/config.yaml", "project_code: shop\nregion: eu-west-1\nteam: {name: web}");
const TEMPLATE: (&str, &str) = ("templates/web.yaml", WEB);
const PLAIN: &str = "template: {path: web.yaml}";

fn with_size(size: &str) -> Drafted {
    let config = format!("{PLAIN}\nparameters:\n  Size: {size}");
    draft(&[
        ROOT,
        TEMPLATE,
        ("config/a.yaml", &config),
        ("config/b.yaml", PLAIN),
        ("note.txt", "x"),
    ])
}

#[test]
fn a_value_is_what_sceptre_would_send() {
    for (written, sent) in [
        ("0123", "83"),
        ("0189", "0189"),
        ("1.10", "1.1"),
        ("1.0", "1.0"),
        ("1e5", "1e5"),
        ("'0123'", "0123"),
        ("yes", "true"),
        ("[a, 1]", "a,1"),
        ("'${x} é'", "${x} é"),
        ("{{ team.name | upper }}-{{ stack_group_config.region.split('-')[0] }}", "WEB-eu"),
        ("{{ var.size | default('s') }}", "s"),
        ("{{ ['a', 'b'] }}", "a,b"),
        (r#"'{{ {"b": "é", "a": [1]} | tojson }}'"#, r#"{"a": [1], "b": "\u00e9"}"#),
        ("!join ['-', [a, !select [1, !split ['.', x.y]]]]", "a-y"),
        ("!sub ['{a}!', {a: !stack_attr team.name}]", "web!"),
    ] {
        assert_eq!(with_size(written).value("a", "Size"), text(sent), "{written}");
    }
}

#[test]
fn a_resolver_becomes_a_source_or_is_listed_with_its_line() {
    for (written, drafted, note) in [
        ("!stack_output b.yaml::Arn", "{output: b.Arn}", ""),
        ("!stack_output_external shop-b::Arn", "{output: b.Arn}", ""),
        ("!stack_output_external dns::Zone", "{stack_output: dns.Zone}", ""),
        ("[a, !stack_output b.yaml::Arn]", "[a, {output: b.Arn}]", ""),
        ("!ssm /size", "{ssm: \"/size\"}", ""),
        ("!file_contents note.txt", "{file: note.txt}", ""),
        ("!rcmd 'date'", "{previous: true}", "config/a.yaml:3: `!rcmd`, so `Size` keeps"),
        (
            "!stack_output_external dns::Zone other",
            "{previous: true}",
            "config/a.yaml:3: `!stack_output_external`",
        ),
        ("!stack_attr parameters.Size", "{previous: true}", "config/a.yaml:3: `!stack_attr`"),
        ("a-{{ var.size }}", "{previous: true}", "config/a.yaml:3: `var.size` is not set"),
        (
            "{{ environment_variable.PATH }}",
            "{previous: true}",
            "config/a.yaml:3: the environment variable `PATH`",
        ),
        ("!stack_output gone.yaml::Arn", "{previous: true}", "a: its link to config/gone.yaml"),
    ] {
        let it = with_size(written);
        it.has(&format!("Size: {drafted}\n"));
        it.says(note);
    }
    assert_eq!(with_size("!no_value").value("a", "Size"), None);
}

#[test]
fn groups_become_environments_and_pass_their_settings_down() {
    let group = "stack_tags: {stage: live}\nstack_tags_inheritance: merge\ndependencies: [shared/dns.yaml]\nprofile: live";
    let app = "\
{% for n in range(3) %}
# moves the lines below
{% endfor %}
template_path: web.yaml
stack_tags: {public: true}
hooks:
  after_create:
    - !cmd make smoke
";
    let it = draft(&[
        ROOT,
        TEMPLATE,
        ("templates/spare.yaml", WEB),
        ("config/shared/dns.yaml", &format!("{PLAIN}\nstack_name: dns\nregion: us-east-1")),
        ("config/blue/config.yaml", group),
        ("config/blue/tier/app.yaml", app),
        ("config/green/tier/app.yaml", PLAIN),
        ("config/green/old.yaml", &format!("{PLAIN}\nobsolete: true")),
        ("config/green/odd.yaml", "{% if var.on %}a: b{% endif %}"),
    ]);
    assert_eq!(it.members(), ["blue/app", "green/app", "shared/dns"]);
    let app = it.member("blue/app");
    assert_eq!(app.stack, "shop-blue-tier-app");
    assert_eq!(format!("{:?}", app.settings.tags), r#"Some({"public": "True", "stage": "live"})"#);
    assert_eq!(app.depends_on.iter().join(" "), "shared/dns");
    assert_eq!(it.config.environments["shared"].region.as_deref(), Some("us-east-1"));
    it.says("config/blue/tier/app.yaml:8: the `after_create` hook `!cmd` is not run.");
    it.says("config/green/old.yaml: it is marked `obsolete`");
    it.says("config/green/odd.yaml:1: `var.on` is not set");
    it.says("templates/spare.yaml: no stack of Sceptre's uses it.");
}

#[test]
fn each_file_of_variables_is_an_environment() {
    let sized = format!("{PLAIN}\nparameters: {{Size: '{{{{ var.size }}}}'}}");
    let files = [
        ROOT,
        TEMPLATE,
        ("config/common/web.yaml", &sized),
        ("config/infra-prod/db.yaml", &sized),
        ("vars/dev.yaml", "size: s"),
        ("vars/prod.yaml", "size: l"),
    ];
    let it = draft(&files);
    assert_eq!(it.members(), ["dev/web", "prod/db", "prod/web"]);
    assert_eq!([it.value("dev/web", "Size"), it.value("prod/db", "Size")], [text("s"), text("l")]);

    let given = SceptreVariables {
        files: vec!["vars/dev.yaml".into()],
        values: vec![("size".into(), "m".into())],
    };
    let it = draft_with(&files[..3].iter().chain(&files[4..]).copied().collect_vec(), &given, None);
    assert_eq!(it.value("web", "Size"), text("m"));
}

#[test]
fn generated_templates_become_a_build_that_holds_no_secret() {
    let jinja = "\
Parameters: {Token: {Type: String, NoEcho: true}}
Resources:
{%- for name in sceptre_user_data.names %}
  {{ name }}: {Type: AWS::SNS::Topic}
{%- endfor %}
";
    let topics = "template: {path: topics.j2}\nparameters: {Token: '{{ var.token }}'}\nsceptre_user_data: !file names.yaml";
    let files = [
        ("infra/config/config.yaml", ROOT.1),
        ("infra/config/topics.yaml", topics),
        ("infra/config/code.yaml", "template: {path: code.py}"),
        ("infra/config/api.yaml", "template: {type: sam, path: api/template.yaml}"),
        ("infra/config/vpc.yaml", "template: {type: s3, path: platform/v1/vpc.yaml}"),
        ("infra/templates/topics.j2", jinja),
        ("infra/templates/code.py", ""),
        ("infra/api/template.yaml", WEB),
        ("infra/names.yaml", "names: [A, B]"),
    ];
    let given = SceptreVariables {
        values: vec![("token".into(), "hunter2".into())],
        ..SceptreVariables::default()
    };
    let it = draft_with(&files, &given, None);
    assert_eq!(it.member("api").template, "infra/api/.aws-sam/build/template.yaml");
    assert!(
        it.companions[&it.member("topics").template].contains("\n  B: {Type: AWS::SNS::Topic}")
    );
    assert!(
        it.companions["stackgate-build.sh"]
            .contains("render infra infra/.sceptre-build/code.yaml --var=token=withheld dump template --no-placeholders code.yaml")
    );
    it.has("infra/names.yaml");
    it.has("template_sources: [\"s3://platform/v1/\"]");
    it.says("infra/.sceptre-build/code.yaml and 1 more do not exist");
    it.never_shows("hunter2");
}

#[test]
fn jinja_that_never_ends_or_leaves_the_repository_fails_only_its_stack() {
    for jinja in [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{% include '../../outside.yaml' %}",
        "{% include 'a.yaml' %}",
        "{% set n = namespace(s='a') %}{% for _ in range(28) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{{ unclosed",
    ] {
        let it = draft(&[ROOT, TEMPLATE, ("config/a.yaml", jinja), ("config/b.yaml", PLAIN)]);
        assert_eq!(it.members(), ["default/b"], "{jinja}");
        it.says("config/a.yaml:1: its Jinja cannot be rendered here");
    }
}

#[test]
fn a_stack_whose_config_cannot_be_read_is_drafted_as_a_comment() {
    let flood = format!("{{% for a in range(9999) %}}{}{{% endfor %}}", "#".repeat(999));
    let it = draft(&[ROOT, TEMPLATE, ("config/a.yaml", &flood), ("config/b.yaml", PLAIN)]);
    it.says("a: its config could not be read.");
    it.has("  # a:\n");
}

#[test]
fn a_resolver_is_followed_where_it_stays_in_the_stacks_account_and_region() {
    for (written, drafted) in [
        ("!stack_attr sceptre_user_data.zone", "{ssm: \"/zone\"}"),
        ("!ssm {name: /zone, region: us-east-1}", "{previous: true}"),
        ("!stack_output_external dns::Zone ::eu-west-1", "{stack_output: dns.Zone}"),
        ("[!stack_attr parameters.Size]", "{previous: true}"),
        ("a{{ range(9) | random }}", "{previous: true}"),
    ] {
        let data = "sceptre_user_data: {zone: !ssm {name: /zone, region: eu-west-1}}";
        with_size(&format!("{written}\n{data}")).has(&format!("Size: {drafted}\n"));
    }
}

#[test]
fn data_that_needs_aws_stops_only_the_templates_that_show_it() {
    let config =
        |name| format!("template: {{path: {name}.j2}}\nsceptre_user_data: {{zone: !ssm /zone}}");
    let it = draft(&[
        ROOT,
        ("config/quiet.yaml", &config("quiet")),
        ("config/loud.yaml", &config("loud")),
        ("templates/quiet.j2", WEB),
        (
            "templates/loud.j2",
            &format!("{WEB}Description: {{{{ sceptre_user_data.zone | length }}}}"),
        ),
    ]);
    let rendered = it.companions.keys().filter(|it| it.ends_with(".yaml")).collect_vec();
    assert_eq!(rendered, [".sceptre-build/quiet.yaml"]);
    it.says("config/loud.yaml:2: `!ssm` in `sceptre_user_data`");
    assert!(!it.report.contains("config/quiet.yaml"), "{}", it.report);
    assert!(it.companions["stackgate-build.sh"].contains("dump template quiet.yaml"));
}

#[test]
fn a_likely_secret_is_not_copied_where_the_template_cannot_be_read() {
    let config = "template: {path: db.py}\nparameters: {DbPassword: hunter2, SecretArn: arn}";
    let it = draft(&[ROOT, ("config/db.yaml", config), ("templates/db.py", "")]);
    it.never_shows("hunter2");
    assert_eq!(it.value("db", "SecretArn"), text("arn"));
}

#[test]
fn the_groups_of_two_projects_are_not_taken_for_one_account() {
    let it = draft(&[
        ("logs/config/config.yaml", ROOT.1),
        ("logs/config/prod/a.yaml", PLAIN),
        ("logs/templates/web.yaml", WEB),
        ("shop/config/config.yaml", ROOT.1),
        ("shop/config/prod/b.yaml", PLAIN),
        ("shop/templates/web.yaml", WEB),
    ]);
    assert_eq!(it.members(), ["logs-prod/a", "shop-prod/b"]);
}

#[test]
fn files_of_variables_are_told_apart_by_their_folders_and_layers_are_shared() {
    let config = format!(
        "{PLAIN}\nstack_name: {{{{ var.size }}}}\nparameters:\n  Size: {{{{ var.size }}}}\n  Debug: {{{{ var.debug }}}}"
    );
    let it = draft(&[
        ROOT,
        TEMPLATE,
        ("config/a.yaml", &config),
        ("vars/dev/us.yaml", "size: s"),
        ("vars/dev/eu.yaml", "size: m"),
        ("vars/prod/us.yaml", "size: l"),
        ("vars/logging.yaml", "debug: all"),
    ]);
    assert_eq!(it.members(), ["dev-eu/a", "dev-us/a", "prod/a"]);
    assert_eq!(
        [it.value("dev-us/a", "Size"), it.value("prod/a", "Debug")],
        [text("s"), text("all")]
    );
}

#[test]
fn a_secret_is_written_nowhere_whatever_it_is_part_of() {
    let template = WEB.replace("Size: {Type: String}", "Size: {Type: String, NoEcho: true}");
    for secret in ["hunter2", "0123456"] {
        let config = format!(
            "{PLAIN}\nparameters:\n  Size: {{{{ var.pin }}}}\n  Debug: pg://u:{{{{ var.word }}}}@h\nstack_tags:\n  t: {{{{ var.word }}}}"
        );
        let files = [
            ROOT,
            ("templates/web.yaml", &template),
            ("config/a.yaml", &config),
            ("config/b.yaml", "template: {path: b.py}"),
            ("templates/b.py", ""),
        ];

        let values = [("pin", secret), ("word", secret), ("n", "2")]
            .map(|(a, b)| (a.to_owned(), b.to_owned()));
        let it = draft_with(
            &files,
            &SceptreVariables { values: values.into(), ..SceptreVariables::default() },
            None,
        );
        it.never_shows(secret);
        it.says("`--var pin` is a secret");
        assert!(it.companions["stackgate-build.sh"].contains("--var=n=2"));
    }
}

#[test]
fn a_chain_of_resolvers_past_the_limit_is_listed() {
    let refusal = "config/a.yaml:3: `!stack_attr`";
    testkit::limits::holds("`!stack_attr`s that lead to each other", 8, refusal, |count| {
        let link = |at: usize| format!("!stack_attr sceptre_user_data.l{at}");
        let data = String::from_iter((1..count).map(|at| format!("  l{at}: {}\n", link(at + 1))));
        let it = with_size(&format!("{}\nsceptre_user_data:\n{data}  l{count}: x", link(1)));
        if it.value("a", "Size") == text("x") { Ok(()) } else { Err(it.report) }
    });
}

#[test]
fn resolvers_that_multiply_are_given_up() {
    let level = |at: usize| {
        format!("  l{at}: [{}]\n", format!("!stack_attr sceptre_user_data.l{}, ", at + 1).repeat(9))
    };
    let data = String::from_iter((0..7).map(level));
    let config = format!(
        "{PLAIN}\nparameters:\n  Size: !stack_attr sceptre_user_data.l0\nsceptre_user_data:\n{data}  l7: x"
    );
    draft(&[ROOT, TEMPLATE, ("config/a.yaml", &config)]).has("Size: {previous: true}");
}
