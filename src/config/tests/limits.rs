//! The limits on a config and its files.

use testkit::limits::{holds, numbered, stated};

use super::*;
use crate::config::reader::Reader;
use crate::config::variables::Variables;
use crate::files::Files;
use crate::source::with_sizes;
use crate::template::Node;

/// Returns the first error, of the config or else of a member.
fn checked(files: &dyn Files) -> Result<Config, Problem> {
    let config = Config::load(files).map_err(|mut problems| problems.remove(0))?.unwrap();
    let error = config.members.values().flat_map(|it| &it.problems).find(|it| it.is_error());
    error.cloned().map_or(Ok(config), Err)
}

/// A config whose first line is its version.
fn config(text: String) -> Result<Config, Problem> {
    checked(&*in_memory(&[(FILE, &format!("version: 2\n{text}"))]))
}

/// A component, on three lines, of which the last has these settings.
fn component(settings: &str) -> String {
    format!("components:\n a: {{template: t,\n  {settings}}}")
}

#[test]
fn of_environments() {
    let refusal = "stackgate.yml:4: There are more than 500 environments. Move some";
    holds("Environments", 500, refusal, |count| {
        let regions = numbered(count - 1, "eu-west-#, ");
        config(format!("environments:\n one: {{}}\n group: {{regions: [{regions}]}}"))
    });
}

#[test]
#[ignore = "run by scripts/check-limits"]
fn of_members() {
    let refusal = "stackgate.yml:104: There are more than 10000 members. Move some";
    holds("Members", 10_000, refusal, |count| {
        let regions = numbered(100, "eu-west-#, ");
        let everywhere = numbered(100, " c#: {template: t}\n");
        let extra = numbered(count - 100 * 100, " x#: {template: t, environments: e-eu-west-1}\n");
        config(format!(
            "environments: {{e: {{regions: [{regions}]}}}}\ncomponents:\n{everywhere}{extra}"
        ))
    });
}

#[test]
fn of_names() {
    let row = "The name of a component, environment, account or build";
    for text in [
        "components: {#: {template: t, stack: s}}",
        "environments: {#: {}}",
        "environments: {e: {accounts: {#: '111111111111'}}}",
        "builds: {#: {workflow: b.yml, artifact: a, path: out, sources: src}}",
    ] {
        holds(row, 100, "stackgate.yml:2: …Use up to 100 letters", |length| {
            config(text.replace('#', &"n".repeat(length)))
        });
    }
    holds("A stack's name", 128, "stackgate.yml:4: `stack` takes a name of up to 128", |length| {
        config(component(&format!("stack: {}", "n".repeat(length))))
    });
    holds("A variable's name", 100, "stackgate.yml:2: …Use up to 100 letters", |length| {
        let name = "n".repeat(length);
        config(format!("vars: {{{name}: x}}\n{}", component(&format!("stack: '${{var.{name}}}'"))))
    });
}

#[test]
fn of_variables() {
    let refusal = "stackgate.yml:1003: `vars` has more than 1000 variables. Move values";
    holds("`vars` in one block", 1000, refusal, |count| {
        config(format!("vars:\n{}", numbered(count, " v#: x\n")))
    });
    let refusal = "stackgate.yml:3: …only 10 deep. Write one out.";
    holds("Variables that are made of each other", 10, refusal, |count| {
        let chain = String::from_iter((2..=count).map(|n| format!(" v{n}: ${{var.v{}}}\n", n - 1)));
        let user = component(&format!("stack: '${{var.v{count}}}'"));
        config(format!("vars:\n v1: x\n{chain}{user}"))
    });
    let refusal = "stackgate.yml:7: …more than 64 MiB. Shorten the variables.";
    holds("All texts, with their variables filled in", 64 << 20, refusal, |bytes| {
        let mut reader = Reader::new(FILE);
        reader.variables = Variables::new(Version::Two);
        reader.filled_bytes = bytes - "text".len() - 16;
        reader.expand("text", 7).ok_or_else(|| reader.problems.remove(0))
    });
}

#[test]
fn of_lists() {
    let refusal = "stackgate.yml:4: `P` has more than 4096 items. Shorten it.";
    holds("Items in a parameter's list", 4096, refusal, |count| {
        config(component(&format!("parameters: {{P: [{}]}}", "'', ".repeat(count))))
    });
    let refusal = "stackgate.yml:4: `template_urls` takes at most 100 URLs. Map a folder.";
    holds("`template_urls` in one block", 100, refusal, |count| {
        config(component(&format!("template_urls: {{{}}}", numbered(count, "'s3://parts/#': p, "))))
    });
    let refusal = "stackgate.yml:23: There are more than 20 builds. Have one artifact";
    holds("`builds`", 20, refusal, |count| {
        let build = " b#: {workflow: b.yml, artifact: a, path: out#, sources: src}\n";
        config(format!("builds:\n{}", numbered(count, build)))
    });
    let refusal = "stackgate.yml:25: There are more than 20 policies. List several";
    holds("Policies of an environment", 20, refusal, |count| {
        config(format!("environments:\n e:\n  policies:\n{}", numbered(count, "  - files: p#\n")))
    });
}

#[test]
fn of_settings() {
    holds("`approvals`", 100, "stackgate.yml:2: …a whole number from 0 to 100", |count| {
        config(format!("environments: {{e: {{approvals: {count}}}}}"))
    });
    holds("`monitoring_minutes`", 180, "stackgate.yml:4: …from 0 to 180", |count| {
        config(component(&format!("rollback: {{monitoring_minutes: {count}}}")))
    });
    holds("`notification_arns`", 5, "stackgate.yml:4: …at most 5…Remove some.", |count| {
        let topics = numbered(count, "'arn:aws:sns:eu-west-1:111111111111:t#', ");
        config(component(&format!("notification_arns: [{topics}]")))
    });
    let alarm = "'arn:aws:cloudwatch:eu-west-1:111111111111:alarm:a#', ";
    for composite in [0, 2] {
        holds("Rollback alarms", 5, "stackgate.yml:4: …at most 5…some", |count| {
            let metric = numbered(count - composite, alarm);
            let composite = numbered(composite, &alarm.replace('#', "-composite#"));
            config(component(&format!(
                "rollback: {{alarms: [{metric}], composite_alarms: [{composite}]}}"
            )))
        });
    }
}

#[test]
fn of_files() {
    let refusal = "stackgate.yml: …the limit is 4194304; make it smaller.";
    holds("A document", 4 << 20, refusal, |bytes| {
        checked(&*with_sizes(&[(FILE, "components: {}")], &[(FILE, bytes)]))
    });
    let refusal = "stackgate.yml:3: …`f` cannot be read…the limit is 1048576; make it smaller.";
    for (key, text) in
        [("parameter_files", "A: b"), ("tag_files", "a: b"), ("stack_policy", "Statement: [{}]")]
    {
        holds("A parameter, tag or stack policy file", 1 << 20, refusal, |bytes| {
            let files = [(FILE, &*component(&format!("{key}: f"))), ("f", text)];
            checked(&*with_sizes(&files, &[("f", bytes)]))
        });
    }
    let refusal = "stackgate.yml:3: `f` has 4097 bytes, and CloudFormation takes 4096…Shorten it";
    holds("A `{file:}`", 4096, refusal, |bytes| {
        let config = component("parameters: {P: {file: f}}");
        checked(&*in_memory(&[(FILE, &config), ("f", &"x".repeat(bytes))]))
    });
}

#[test]
fn a_parameter_file_past_the_parsers_limits_is_not_called_invalid() {
    let deep = format!("A: {}{}", "[".repeat(100), "]".repeat(100));
    let problem = ParameterFile::parse("p", deep.as_bytes()).problems.remove(0).to_string();
    assert_eq!(problem, "p:1: The file is nested more than 100 levels deep. Simplify or split it.");
}

#[test]
fn of_what_the_members_hold_together() {
    let row = "Settings and files, counted for each member that uses them";
    holds(row, 64 << 20, "stackgate.yml:513: …more than 64 MiB. Give each member only", |bytes| {
        let text = |bytes: usize| format!("A={}", "x".repeat(bytes - 2));
        let components = numbered(511, " c#: {template: t, parameter_files: p}\n");
        let config = format!("components:\n{components} z: {{template: t, parameter_files: q}}");
        let settings = 512 * 2 * (size_of::<Node>() + 1);
        let (shared, last) = (text(127 << 10), text(bytes - settings - 511 * (127 << 10)));
        checked(&*in_memory(&[(FILE, &config), ("p", &shared), ("q", &last)]))
    });
}

#[test]
fn errors_past_the_limit_are_said_to_be_left_out() {
    let most = stated("Errors in `stackgate.yml`", 50);
    let [at, past] = [most, most + 1]
        .map(|count| load(&format!("components:\n{}", numbered(count, " c#: {}\n"))).unwrap_err());
    assert_eq!((at.len(), &past[..most]), (most, &at[..]));
    let more = "There are more than 50 errors. Fix these to see the rest.";
    assert_eq!(Vec::from_iter(past[most..].iter().map(Problem::to_string)), [more]);
}

#[test]
fn warnings_do_not_count_as_errors_and_so_cost_no_member() {
    let sources = numbered(60, "  - src#/${region}\n");
    let build = format!(
        "builds:\n b:\n  workflow: b.yml\n  artifact: a\n  path: out\n  sources:\n{sources}"
    );
    let config = load(&format!("{build}components: {{a: {{template: t}}, b: {{template: t}}}}"));
    assert_eq!(config.unwrap().members.len(), 2);
}
