//! Who counts, and what an approval extends to.

use super::*;
use crate::gate::{CodeOwners, Published, Push, reviewed};

#[test]
fn who_counts() {
    for (case, rules, logins, expected) in [
        ("nobody", "", &[][..], "has 0 of 1 approvals"),
        ("a reviewer", "", &["reviewer"], "cleared prod/app"),
        ("the author", "", &["author"], "`author` is the author"),
        ("a reader", "", &["reader"], "`reader` has no write access"),
        ("one person twice", "approvals: 2", &["reviewer", "reviewer"], "has 1 of 2"),
        ("two people", "approvals: 2", &["reviewer", "admin"], "cleared"),
        ("none needed", "approvals: 0", &[], "cleared"),
        ("a named person", "approvers: ['@Reviewer']", &["reviewer"], "cleared"),
        ("someone else", "approvers: ['@reviewer']", &["admin"], "not among its approvers"),
        ("a named author", "approvers: ['@author']", &["author"], "is the author"),
        ("in the team", "approvers: ['@acme/Platform']", &["maintainer"], "cleared"),
        ("outside it", "approvers: ['@acme/platform']", &["reviewer"], "from `@acme/platform`"),
    ] {
        let mut facts = prod(rules);
        facts.people.get_mut("maintainer").unwrap().teams.insert("@acme/platform".into());
        check(case, member("prod", "app"), facts, logins, expected);
    }
}

#[test]
fn a_pusher_does_not_count_for_what_the_push_changed() {
    let app = member("prod", "app");
    let renamed = Place { member: "prod/old-name".into(), ..place(&app) };
    for (case, touched, expected) in [
        ("this member", Some(place(&app)), "pushed a change"),
        ("its stack, under an older name", Some(renamed), "pushed a change"),
        ("another member", Some(place(&member("prod", "db"))), "cleared"),
        ("its twin", Some(place(&member("staging", "app"))), "cleared"),
        ("not known", None, "pushed a change"),
    ] {
        let pushes =
            vec![Push { login: "reviewer".into(), touched: touched.map(|it| [it].into()) }];
        check(case, app.clone(), Facts { pushes, ..prod("") }, &["reviewer"], expected);
    }
}

#[test]
fn code_owners_are_those_of_the_default_branchs_paths() {
    let rules = "environments: {prod: {approvers: [codeowners]}}\n\
                 components: {app: {template: app.yaml, parameter_files: [params.json]}}";
    let owners = "/app.yaml @reviewer\n/params.json @admin\n/moved.yaml @maintainer";
    for (case, owners, changed, login, expected) in [
        ("the template's owner", owners, "app.yaml", "reviewer", "cleared"),
        ("not of the changed file", owners, "params.json", "reviewer", "owner of `params.json`"),
        ("of the changed file", owners, "params.json", "admin", "cleared"),
        ("of where the template went", owners, "moved.yaml", "maintainer", "not among"),
        ("of the config alone", "/stackgate.yml @admin", "app.yaml", "admin", "cleared"),
        ("no owners", "", "app.yaml", "admin", "names none"),
    ] {
        let (codeowners, changed) = (CodeOwners::parse(owners), [changed.to_owned()].into());
        let moved = MemberPlan { template: "moved.yaml".into(), ..member("prod", "app") };
        check(case, moved, Facts { codeowners, changed, ..facts(rules) }, &[login], expected);
    }
}

#[test]
fn with_no_approval_needed_apply_covers_only_what_was_shown() {
    let facts = Facts { unseen: ["prod/app".into()].into(), ..prod("approvals: 0") };
    check("unseen", member("prod", "app"), facts, &[], "planned anew");
}

#[test]
fn a_review_approves_the_one_digest_that_its_commit_had() {
    let (one, two) = (Digest::of_bytes("1"), Digest::of_bytes("2"));
    for (case, plans, expected) in [
        ("one plan", vec![("a", one, Some(5))], Some(one)),
        ("planned twice alike", vec![("a", one, Some(5)), ("a", one, Some(6))], Some(one)),
        ("two plans", vec![("a", one, Some(5)), ("a", two, Some(6))], None),
        ("a second came later", vec![("a", one, Some(5)), ("a", two, Some(11))], Some(one)),
        ("before any plan", vec![("a", one, Some(11))], None),
        ("another commit", vec![("b", one, Some(5))], None),
        ("never confirmed", vec![("a", one, None)], None),
        ("a second may have been seen", vec![("a", one, Some(5)), ("a", two, None)], None),
    ] {
        let published = plans.into_iter().map(|(commit, digest, at)| Published {
            digest,
            commit: commit.into(),
            members: [("app".into(), digest)].into(),
            at,
        });
        let published: Vec<_> = published.collect();
        assert_eq!(reviewed(&published, "a", 10), expected.into_iter().collect(), "{case}");
    }
}
