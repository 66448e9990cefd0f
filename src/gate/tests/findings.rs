//! Who may override a finding, and what an override covers.

use super::*;
use crate::gate::policing;
use crate::model::{Finding, FindingKind, Level, Login};

fn finding(rule: &str, owners: &[&str]) -> Finding {
    Finding {
        id: Digest::of_bytes(rule),
        kind: FindingKind::Violation,
        rule: rule.into(),
        level: Level::Block,
        owners: owners.iter().map(|it| (*it).to_owned()).collect(),
        address: "Bucket".into(),
        message: String::new(),
        file: None,
        line: None,
        new: true,
        is_overridden: false,
    }
}

fn with(findings: impl IntoIterator<Item = Finding>) -> Plan {
    plan([MemberPlan { findings: Vec::from_iter(findings), ..member("prod", "app") }])
}

/// `reviewer` approves `shown`, and `login` does so with `--override`.
fn overridden(facts: Facts, shown: &Plan, login: &str) -> Facts {
    let mut facts = approved(facts, shown, &["reviewer", login]);
    facts.approvals[1].overrides = shown.finding_ids();
    facts
}

#[test]
fn only_an_owner_whose_approval_counts_can_override() {
    let owners = ["@author", "@reader", "@acme/security"];
    let plan = with([finding("no_public_buckets", &owners)]);
    for (rules, login, expected) in [
        ("", "admin", "cleared"),
        ("", "maintainer", "`maintainer` is not an owner of the policy"),
        ("", "author", "`author` is the author"),
        ("", "reader", "`reader` has no write access"),
        ("approvers: '@reviewer'", "admin", "`admin` is not among its approvers"),
        ("approvals: 0", "author", "cleared"),
    ] {
        let mut facts = overridden(prod(rules), &plan, login);
        facts.people.get_mut(&Login::from("admin")).unwrap().teams.insert("@acme/security".into());
        let verdict = verdict(&plan, &[], &facts);
        assert!(verdict.contains(expected), "{login} under {rules:?}: {verdict}");
    }
}

#[test]
fn an_override_covers_only_the_findings_and_the_plan_that_it_was_said_of() {
    let first = || finding("first", &["@admin"]);
    let shown = with([first()]);
    let facts = overridden(prod("approvals: 0"), &shown, "admin");
    let edited = with_spec(shown.members[0].clone(), |it| it.template = Digest::of_bytes("other"));
    let second = || finding("second", &[]);
    for (case, now, expected) in [
        ("the same", shown.clone(), "cleared"),
        (
            "one more",
            with([first(), finding("second", &["@admin"])]),
            "by `second` for `Bucket`. Fix",
        ),
        ("one with no owners", with([first(), second()]), "names no `owners`"),
        ("a warning", with([first(), Finding { level: Level::Warn, ..second() }]), "cleared"),
        ("an old one", with([first(), Finding { new: false, ..second() }]), "cleared"),
        ("another template", plan([edited]), "is blocked by `first`"),
    ] {
        let verdict = verdict(&now, &[], &facts);
        assert!(verdict.contains(expected), "{case}: {verdict}");
        assert_eq!(now.digest() == shown.digest(), expected == "cleared", "{case}");
    }
    let cleared = authorize(&shown, None, &facts).unwrap().members()[0].clone();
    let later = with([first(), second()]);
    let left = Vec::from_iter(cleared.not_overridden(&later.members[0]).map(|it| &it.rule));
    assert_eq!(left, ["second"]);
    assert!(verdict(&shown, &[], &approved(prod(""), &shown, &["admin!"])).contains("is blocked"));
}

#[test]
fn a_stack_keeps_its_policies_in_whichever_environment_it_is_put() {
    let config = config(
        "environments: {dev: {}, prod: {policies: {files: rules}}}
components: {app: {template: app.yaml, environments: [prod]}}",
    );
    for (environment, component, count) in
        [("prod", "app", 1), ("dev", "app", 1), ("renamed", "app", 1), ("dev", "other", 0)]
    {
        let member = member(environment, component);
        assert_eq!(policing(&member, &config).len(), count, "{}", member.name);
    }
}
