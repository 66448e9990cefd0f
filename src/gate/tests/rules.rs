//! Destructive changes, whose rules hold, and when a member's turn is.

use super::*;
use crate::catalog::Holds;
use crate::gate::{Behind, Stage, authorize_saved, remedy};
use crate::model::Action::{Delete, Replace};
use crate::model::Fate::{Deleted, Retained, Snapshotted};
use crate::model::{Edge, EdgeKind};

const FLAG: &str = "needs `/approve` with `--destructive`";

#[test]
fn what_is_destructive() {
    let (allow, snapshot) = ("on_replace: allow", "on_replace: snapshot-first");
    let freely = "replace_freely: [AWS::ECS::TaskDefinition]";
    for (case, rules, action, kind, fate, expected) in [
        ("a replacement", "", Replace, "SNS::Topic", Deleted, FLAG),
        ("a retained one", "", Replace, "S3::Bucket", Retained, FLAG),
        ("an allowed one", allow, Replace, "S3::Bucket", Deleted, "cleared"),
        ("a free type", freely, Replace, "ECS::TaskDefinition", Deleted, "cleared"),
        ("another type", freely, Replace, "SNS::Topic", Deleted, FLAG),
        ("deleting no data", "", Delete, "SNS::Topic", Deleted, "cleared"),
        ("deleting data", allow, Delete, "ECR::Repository", Deleted, FLAG),
        ("deleting with a snapshot", "", Delete, "RDS::DBInstance", Snapshotted, FLAG),
        ("retaining data", "", Delete, "S3::Bucket", Retained, "cleared"),
        ("our snapshot", snapshot, Replace, "DynamoDB::Table", Deleted, "cleared"),
        ("AWS's snapshot", snapshot, Replace, "EC2::Volume", Snapshotted, "cleared"),
        ("retained instead", snapshot, Replace, "S3::Bucket", Retained, "cleared"),
        ("no data to save", snapshot, Replace, "SNS::Topic", Deleted, "cleared"),
        ("no snapshot", snapshot, Replace, "S3::Bucket", Deleted, "`UpdateReplacePolicy: Retain`"),
        ("advice", snapshot, Replace, "EC2::Volume", Deleted, "`UpdateReplacePolicy: Snapshot`"),
        ("a policy that AWS ignores", snapshot, Replace, "S3::Bucket", Snapshotted, FLAG),
    ] {
        check(case, doing(action, kind, fate), prod(rules), &["reviewer"], expected);
    }
    let app = || member("prod", "app");
    for (case, member) in [
        ("deleting the stack", with_spec(app(), |spec| spec.operation = Operation::Destroy)),
        ("an unreadable child", with_spec(app(), |spec| spec.entries[0].opaque = true)),
        ("taking a stack over", member("prod", "billing")),
    ] {
        check(case, member, prod(allow), &["reviewer"], FLAG);
    }
    let own = Facts { created: ["id".to_owned()].into(), ..prod("") };
    check("a stack that it created", member("prod", "billing"), own, &["reviewer"], "cleared");
}

#[test]
fn who_may_allow_a_destructive_change() {
    for (case, rules, logins, expected) in [
        ("a reviewer", "", &["reviewer!"][..], "cleared"),
        ("one of two", "approvals: 2", &["reviewer!", "admin"], "cleared"),
        ("the author", "", &["author!", "reviewer"], FLAG),
        ("a reader", "approvals: 0", &["reader!"], FLAG),
        ("nobody, where none is needed", "approvals: 0", &[], FLAG),
        ("an author who works alone", "approvals: 0", &["author!"], "cleared"),
    ] {
        check(case, doing(Replace, "SNS::Topic", Deleted), prod(rules), logins, expected);
    }
}

#[test]
fn snapshots_are_asked_for_where_data_would_go() {
    for (rules, action, kind, fate, wanted) in [
        ("snapshot-first", Replace, "RDS::DBInstance", Deleted, true),
        ("snapshot-first", Delete, "RDS::DBCluster", Deleted, true),
        ("snapshot-first", Replace, "DynamoDB::Table", Snapshotted, true),
        ("snapshot-first", Replace, "RDS::DBInstance", Snapshotted, false),
        ("snapshot-first", Replace, "DynamoDB::Table", Retained, false),
        ("block", Replace, "DynamoDB::Table", Deleted, false),
    ] {
        let plan = plan([doing(action, kind, fate)]);
        let facts = approved(prod(&format!("on_replace: {rules}")), &plan, &["reviewer!"]);
        let leave = authorize(&plan, None, &facts).unwrap();
        assert_eq!(
            leave.members()[0].snapshots().contains("It"),
            wanted,
            "{rules} {kind} {fate:?}"
        );
    }
}

#[test]
fn the_stateful_types_go_beyond_cfn_lints() {
    let types = "ECR::Repository Route53::HostedZone MSK::Cluster MSK::ServerlessCluster \
                 MemoryDB::Cluster ElastiCache::ServerlessCache RedshiftServerless::Namespace \
                 DocDBElastic::Cluster DSQL::Cluster Timestream::Table Cassandra::Table \
                 S3Tables::Table AmazonMQ::Broker";
    types
        .split(' ')
        .for_each(|name| assert_eq!(Holds::of(&format!("AWS::{name}")), Holds::Data, "{name}"));
}

#[test]
fn rules_follow_the_stack() {
    let rules = |prod: &str| {
        facts(&format!(
            "environments: {{dev: {{approvals: 0, on_replace: allow}}, prod: {{approvals: 2, {prod}}}}}\n\
             components: {{app: {{template: app.yaml, environments: {{prod: {{}}}}}}}}"
        ))
    };
    for (case, prod, expected) in [
        ("the same account", "account: '111111111111', region: eu-west-1", "0 of 2"),
        ("no account", "", "0 of 2"),
        ("the role's account", "plan_role: 'arn:aws:iam::111111111111:role/plan'", "0 of 2"),
        (
            "the plan role's account, which is the one that is planned",
            "plan_role: 'arn:aws:iam::111111111111:role/a', apply_role: 'arn:aws:iam::222222222222:role/b'",
            "0 of 2",
        ),
        ("another account", "account: '222222222222'", "takes over"),
        ("another region", "region: us-east-1", "takes over"),
    ] {
        check(case, member("dev", "app"), rules(prod), &[], expected);
    }

    let renamed = doing(Replace, "SNS::Topic", Deleted);
    let renamed = MemberPlan { name: "prod/new".into(), component: "new".into(), ..renamed };
    let strict = "environments: {prod: {on_replace: allow}}\n\
                  components: {app: {template: app.yaml, on_replace: block}}";
    check("a renamed component", renamed, facts(strict), &["reviewer"], "replaces `It`");

    let merged =
        Facts { stage: Stage::Merged, earlier_rules: prod("").rules, ..prod("approvals: 0") };
    check("loosened by its own merge", member("prod", "app"), merged, &[], "0 of 1");
}

#[test]
fn the_pull_request_must_be_in_a_state_to_apply() {
    let app = member("prod", "app");
    let locked = [(app.stack.clone(), "#7".to_owned())].into();
    let behind = Behind { members: [place(&app)].into(), ..Behind::default() };
    let linked =
        Behind { links: [(app.name.clone(), "prod/new".into())].into(), ..Behind::default() };
    let after_merge = || prod("apply: after-merge");
    for (case, facts, expected) in [
        ("a draft", Facts { stage: Stage::Draft, ..prod("") }, "is a draft"),
        ("closed", Facts { stage: Stage::Closed, ..prod("") }, "is closed"),
        ("another base", Facts { base_branch: "topic".into(), ..prod("") }, "into `main`"),
        ("not its branch", prod("branch: release"), "into `release`"),
        (
            "its branch",
            Facts { base_branch: "release".into(), ..prod("branch: release") },
            "cleared",
        ),
        ("before the merge", after_merge(), "when the pull request is merged"),
        ("after it", Facts { stage: Stage::Merged, ..after_merge() }, "cleared"),
        ("behind", Facts { behind, ..prod("") }, "Update the branch"),
        ("a new dependent", Facts { behind: linked, ..prod("") }, "linked to `prod/new`"),
        ("locked", Facts { locked, ..prod("") }, "locked by #7"),
        ("an unmerged environment", facts("components: {}"), "only checked offline"),
    ] {
        check(case, app.clone(), facts, &["reviewer"], expected);
    }
}

fn after(mut member: MemberPlan, first: &MemberPlan) -> MemberPlan {
    let (from, kind) = (first.name.clone(), EdgeKind::DependsOn);
    member.edges.push(Edge { from, kind, reason: String::new() });
    member
}

#[test]
fn nothing_goes_before_what_it_waits_for() {
    let rules = |staging: &str| {
        facts(&format!(
            "environments:\n  staging: {{approvals: 0, region: eu-west-1, {staging}}}\n  \
             prod: {{approvals: 0, region: eu-west-2, after: [staging]}}\n\
             components: {{app: {{template: app.yaml}}}}"
        ))
    };
    let (twin, alone) = (member("staging", "app"), member("prod", "app"));
    let app = after(alone.clone(), &twin);
    let applied = twin.clone().finished(Default::default());
    let moved = MemberPlan { stack: member("staging", "other").stack, ..applied.clone() };
    let new = with_spec(member("prod", "new"), |spec| spec.deployed = None);
    let split =
        MemberPlan { name: "staging/split".into(), component: "split".into(), ..twin.clone() };
    for (case, members, named, expected) in [
        ("both", vec![&twin, &app], &[][..], "cleared prod/app staging/app."),
        ("the first", vec![&twin, &app], &["staging/app"], "cleared staging/app."),
        ("the second", vec![&twin, &app], &["prod/app"], "waits for `staging/app`"),
        ("an applied twin", vec![&applied, &app], &["prod/app"], "cleared prod/app."),
        ("a dropped twin", vec![&alone], &[], "`after` `staging/app`, which the default branch"),
        ("a twin moved to another stack", vec![&moved, &app], &[], "this plan lacks"),
        ("a new stack with no twin", vec![&new], &[], "cleared prod/new."),
        ("a twin under another name", vec![&split, &alone], &[], "waits for `staging/split`"),
    ] {
        let verdict = verdict(&plan(members.into_iter().cloned()), named, &rules(""));
        assert!(verdict.contains(expected), "{case}: {verdict}");
    }
    for (staging, expected) in [
        ("apply: after-merge", "when the pull request is merged"),
        ("branch: next", "`staging/app`, which applies only from `next`"),
    ] {
        let verdict = verdict(&plan([twin.clone(), app.clone()]), &["prod/app"], &rules(staging));
        assert!(verdict.contains(expected), "{verdict}");
    }
}

#[test]
fn in_version_2_after_waits_for_the_whole_environment() {
    let rules = |version| {
        facts(&format!(
            "version: {version}\nenvironments:\n  staging: {{approvals: 0, region: eu-west-1}}\n  \
             prod: {{approvals: 0, region: eu-west-2, after: [staging]}}\n\
             components: {{app: {{template: a, environments: staging}}, db: {{template: d, environments: prod}}}}"
        ))
    };
    let (app, alone, new) =
        (member("staging", "app"), member("prod", "db"), member("staging", "new"));
    let (db, applied) = (after(alone.clone(), &app), app.clone().finished(Default::default()));
    for (case, version, members, named, expected) in [
        ("version 1", 1, vec![&app, &alone], &["prod/db"][..], "cleared prod/db."),
        ("both, in order", 2, vec![&app, &db], &[], "cleared prod/db staging/app."),
        ("both, with no order", 2, vec![&app, &alone], &[], "waits for `staging/app`"),
        ("the second alone", 2, vec![&app, &db], &["prod/db"], "waits for `staging/app`"),
        ("the first is applied", 2, vec![&applied, &db], &[], "cleared prod/db."),
        (
            "the first is dropped",
            2,
            vec![&alone],
            &[],
            "`after` `staging/app`, which the default branch",
        ),
        ("one is added", 2, vec![&applied, &new, &db], &["prod/db"], "waits for `staging/new`"),
    ] {
        let verdict = verdict(&plan(members.into_iter().cloned()), named, &rules(version));
        assert!(verdict.contains(expected), "{case}: {verdict}");
    }
}

#[test]
fn a_refusal_gives_every_reason() {
    let plan = plan([doing(Replace, "S3::Bucket", Deleted)]);
    let locked = [(plan.members[0].stack.clone(), "#7".to_owned())].into();
    let facts = approved(Facts { stage: Stage::Draft, locked, ..prod("") }, &plan, &["author"]);
    insta::assert_snapshot!(verdict(&plan, &[], &facts), @r"
    The pull request is a draft. Mark it ready for review.
    `prod/app` has 0 of 1 approvals. `author` is the author, and does not count.
    `prod/app` replaces `It` (`AWS::S3::Bucket`). That needs `/approve` with `--destructive`. `on_replace: protect` would still ask about this, but not about routine replacements.
    `prod/app` is locked by #7. Merge or close that pull request, or say `/unlock` there. If it is deleted, or stackgate no longer serves its repository, say `/unlock` here. An issue holds a lock only until its apply ends.
    ");
    assert_eq!(
        remedy(&authorize(&plan, None, &facts).unwrap_err()).unwrap(),
        "1 approval with `--destructive`, to be marked ready for review and #7 to release its locks"
    );
}

#[test]
fn a_saved_plan_needs_the_flag_and_no_approval() {
    let (plan, rules) = (plan([doing(Replace, "SNS::Topic", Deleted)]), prod("approvals: 2").rules);
    assert!(
        authorize_saved(&plan, &rules, &["prod/db".into()].into(), &BTreeSet::new()).unwrap_err()
            [0]
        .to_string()
        .contains("`--destructive`")
    );
    assert_eq!(
        authorize_saved(&plan, &rules, &["prod/app".into()].into(), &BTreeSet::new())
            .unwrap()
            .members()
            .len(),
        1
    );
}
