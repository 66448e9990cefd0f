//! Who counts, and what an approval extends to.

use super::*;
use crate::files::Changes;
use crate::gate::{CodeOwners, Ownership, PublishedPlan, Push, reviewed};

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
    let renamed = MemberIdentity { member: "prod/old-name".into(), ..place(&app) };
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
fn a_bots_change_costs_one_more_approval() {
    let (app, db) = (member("prod", "app"), member("prod", "db"));
    let (one, two) = (&["reviewer"][..], &["reviewer", "admin"][..]);
    for (case, rules, author, touched, logins, expected) in [
        ("its push", "", "author", &app, one, "1 of 2 approvals. `ci[bot]` changed it"),
        ("with one more", "", "author", &app, two, "cleared"),
        ("its push to another member", "", "author", &db, one, "cleared"),
        ("its pull request", "", "ci[bot]", &db, one, "1 of 2"),
        ("a trusted one", "trusted_bots: ['CI[bot]']", "ci[bot]", &app, one, "cleared"),
        ("by its short name", "trusted_bots: ci", "author", &app, one, "cleared"),
        ("another is trusted", "trusted_bots: [dependabot]", "author", &app, one, "1 of 2"),
        ("where none is needed", "approvals: 0", "ci[bot]", &app, &[], "cleared"),
    ] {
        let pushes = vec![Push { login: "ci[bot]".into(), touched: Some([place(touched)].into()) }];
        let facts = Facts { pushes, author: author.into(), ..prod(rules) };
        check(case, app.clone(), facts, logins, expected);
    }
}

#[test]
fn a_pull_request_can_add_a_code_owner_but_cannot_choose_one() {
    let rules = "environments: {prod: {approvers: [codeowners]}}\n\
                 components: {app: {template: app.yaml, parameter_files: [params.json]}}";
    let all = "/app.yaml @reviewer\n/params.json @admin\n/child.yaml @admin\n/stackgate.yml @admin\n\
               /docs/ @maintainer";
    let (config, docs) = ("stackgate.yml", "docs/app.yaml");
    let (reviewer, admin, maintainer) = (&["reviewer"][..], &["admin"][..], &["maintainer"][..]);
    for (case, owners, stack, changed, logins, expected) in [
        ("the template's owner", all, "app", &["app.yaml"][..], reviewer, "cleared"),
        ("not of the changed file", all, "app", &["params.json"], reviewer, "of `params.json`"),
        ("of the changed file", all, "app", &["params.json"], admin, "cleared"),
        ("the parent's owner", all, "app", &["child.yaml"], reviewer, "of `child.yaml`"),
        ("the child's owner", all, "app", &["child.yaml"], admin, "cleared"),
        ("its settings change", all, "app", &[config], reviewer, "of `stackgate.yml`"),
        ("where the template went", all, "app", &[docs], maintainer, "not among"),
        (
            "a file in a new folder",
            all,
            "app",
            &["docs/code/a.py"],
            reviewer,
            "of `docs/code/a.py`",
        ),
        ("a new stack's path", all, "new", &[config, docs], maintainer, "from `@admin`"),
        ("a new stack's config", all, "new", &[config, docs], admin, "of `docs/app.yaml`"),
        ("both", all, "new", &[config, docs], &["admin", "maintainer"], "cleared"),
        ("of the config alone", "/stackgate.yml @admin", "app", &["app.yaml"], admin, "cleared"),
        ("no owners", "/docs/ @admin", "new", &[docs], admin, "names none"),
    ] {
        let (template, files) = (docs.into(), ["docs/code".to_owned()].into());
        let member = MemberPlan { template, files, ..member("prod", stack) };
        let facts = Facts {
            ownership: Ownership {
                codeowners: CodeOwners::parse(owners),
                files: [("app".into(), ["child.yaml".to_owned()].into())].into(),
            },
            changes: Changes::new(changed.iter().map(|it| it.to_string()).collect(), [].into()),
            reconfigured: changed.contains(&config).then(|| place(&member)).into_iter().collect(),
            created: ["id".to_owned()].into(),
            ..facts(rules)
        };
        check(case, member, facts, logins, expected);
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
        let published = plans.into_iter().map(|(commit, digest, at)| PublishedPlan {
            findings: BTreeMap::new(),
            digest,
            commit: commit.into(),
            members: [("app".into(), digest)].into(),
            at,
        });
        let published: Vec<_> = published.collect();
        assert_eq!(reviewed(&published, &"a".into(), 10), expected.into_iter().collect(), "{case}");
    }
}

#[test]
fn a_bot_applies_only_where_every_rule_lists_it() {
    for (case, rules, logins, expected) in [
        ("listed and approved", "automation: ci", &["reviewer"][..], "cleared"),
        ("listed, with no approval", "automation: ci", &[], "has 0 of 1 approvals"),
        ("listed, and none is needed", "automation: ci, approvals: 0", &[], "cleared"),
        ("only trusted", "trusted_bots: ci", &["reviewer"], "A person must say `/apply`"),
        ("another is listed", "automation: cd, approvals: 0", &[], "without `ci[bot]`"),
    ] {
        let facts = Facts { applying_bot: Some("ci[bot]".into()), ..prod(rules) };
        check(case, member("prod", "app"), facts, logins, expected);
    }
    // The merge that lists it is held to the rules from before.
    let (earlier_rules, applying_bot) = (prod("").rules, Some("ci[bot]".into()));
    let facts = Facts { earlier_rules, applying_bot, ..prod("automation: ci") };
    check("newly listed", member("prod", "app"), facts, &["reviewer"], "A person must say");
}
