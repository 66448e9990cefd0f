use super::*;
use crate::gate::{Emergency, Stage, authorize_recovery};
use crate::model::recovery::{FailedRollback, Recovery, StuckResource};

const LISTED: &str = "approvals: 2, emergency: ['@Maintainer', '@acme/on-call']";

/// A `!` after the login adds `--destructive`.
fn declared(mut facts: Facts, plan: &Plan, login: &str) -> Facts {
    let approval = approved(Facts::default(), plan, &[login]).approvals.remove(0);
    let person = facts.people.get(&approval.login).cloned().unwrap_or_default();
    facts.emergency = Some(Emergency { digest: plan.digest().short(), approval, person });
    facts
}

#[test]
fn an_emergency_stands_in_for_approvals_and_for_nothing_else() {
    let (update, loss) =
        (|| member("prod", "app"), || doing(Action::Delete, "S3::Bucket", Fate::Deleted));
    let with = |edit: &dyn Fn(&mut Facts)| {
        let mut facts = prod(LISTED);
        edit(&mut facts);
        facts
    };
    let on_call = |it: &mut Facts| {
        _ = it.people.get_mut("admin").unwrap().teams.insert("@acme/on-call".into())
    };
    let two = "environments: {dev: {emergency: '@maintainer'}, prod: {}}\n\
               components: {app: {template: app.yaml, stack: app, environments: [prod]}}";
    let after = "environments: {dev: {}, prod: {after: dev, emergency: '@maintainer'}}\n\
                 components: {app: {template: app.yaml, stack: 'app-${env}'}}";
    for (case, member, facts, login, expected) in [
        ("listed", update(), prod(LISTED), "maintainer", "cleared prod/app."),
        (
            "its author",
            update(),
            with(&|it| it.author = "maintainer".into()),
            "maintainer",
            "cleared",
        ),
        ("in a listed team", update(), with(&on_call), "admin", "cleared"),
        ("not listed", update(), prod(LISTED), "admin", "Ask `@acme/on-call` or `@maintainer`"),
        ("no list", update(), prod("approvals: 0"), "maintainer", "It has nobody"),
        ("no access", update(), with(&|it| it.people.clear()), "maintainer", "does not have"),
        (
            "teams unread",
            update(),
            with(&|it| it.teams_unreadable = true),
            "admin",
            "cannot read teams",
        ),
        ("another's stack", member("dev", "app"), super::facts(two), "maintainer!", "under `prod`"),
        (
            "listed by its own merge",
            update(),
            with(&|it| it.earlier_rules = prod("").rules),
            "maintainer",
            "It has nobody",
        ),
        ("destructive", loss(), prod(LISTED), "maintainer", "end the command with `--destructive`"),
        ("with the flag", loss(), prod(LISTED), "maintainer!", "cleared"),
        ("a draft", update(), with(&|it| it.stage = Stage::Draft), "maintainer", "is a draft"),
        (
            "locked",
            update(),
            with(&|it| drop(it.locked.insert(update().stack, "#2".into()))),
            "maintainer",
            "locked by #2",
        ),
        (
            "behind",
            update(),
            with(&|it| _ = it.behind.members.insert(place(&update()))),
            "maintainer",
            "Update the branch",
        ),
        (
            "another branch",
            update(),
            prod(&format!("{LISTED}, branch: live")),
            "maintainer",
            "into `live`",
        ),
        (
            "after the merge",
            update(),
            prod(&format!("{LISTED}, apply: after-merge")),
            "maintainer",
            "is merged",
        ),
        ("after", update(), super::facts(after), "maintainer!", "comes `after` `dev/app`"),
    ] {
        let plan = plan([member]);
        let verdict = verdict(&plan, &[], &declared(facts, &plan, login));
        assert!(verdict.contains(expected), "{case}: expected {expected:?} in {verdict:?}");
    }
    let facts = declared(prod(LISTED), &plan([update()]), "maintainer!");
    for changed in [plan([loss()]), plan([update(), member("prod", "db")])] {
        assert!(verdict(&changed, &["prod/app"], &facts).starts_with("The plan has changed"));
    }
}

#[test]
fn skipping_needs_the_environments_approvals_of_that_very_list_and_the_flag() {
    let stuck = ["A", "B"].map(|id| StuckResource {
        address: id.into(),
        skipped_as: Some(id.into()),
        ..StuckResource::default()
    });
    let MemberPlan { name, environment, component, stack, .. } = member("prod", "app");
    let rollback = FailedRollback {
        member: name,
        environment,
        component,
        stack,
        stuck: stuck.into(),
        ..Default::default()
    };
    let skipping = |ids: &[&str]| Recovery {
        rollback: rollback.clone(),
        skip: ids.iter().map(|it| (*it).into()).collect(),
    };
    for (case, rules, skip, logins, expected) in [
        ("a plain retry", "approvals: 2", &[][..], &[][..], "cleared"),
        ("approved", "", &["A"], &["reviewer!"], "cleared"),
        ("no flag", "", &["A"], &["reviewer"], "with `--destructive`"),
        ("a longer list", "", &["A", "B"], &["reviewer!"], "0 of 1"),
        ("by whoever asks", "", &["A"], &["author!", "reviewer"], "with `--destructive`"),
        ("too few", "approvals: 2", &["A"], &["reviewer!"], "1 of 2"),
        ("no approver", "approvers: '@admin'", &["A"], &["reviewer!"], "not among its approvers"),
        ("alone, unconfirmed", "approvals: 0", &["A"], &[], "with `--destructive`"),
        ("alone", "approvals: 0", &["A"], &["author!"], "cleared"),
    ] {
        let mut facts = approved(prod(rules), &Plan::default(), logins);
        facts.approvals.iter_mut().for_each(|it| it.digests = [skipping(&["A"]).digest()].into());
        let verdict = match authorize_recovery(&skipping(skip), &facts) {
            Ok(_) => "cleared".to_owned(),
            Err(refusals) => refusals.iter().map(ToString::to_string).collect(),
        };
        assert!(verdict.contains(expected), "{case}: expected {expected:?} in {verdict:?}");
    }
}
