//! CDK apps, whose stacks the default branch knows only by the names that it allows.

use super::*;
use crate::config::Member;
use crate::gate::{Behind, Push};
use crate::model::AppStacks;

const HERE: &str = "account: '111111111111', region: eu-west-1";

/// The member of the app `shop` for the stack at a construct path, such as `Prod/Web`.
fn stack(environment: &str, path: &str) -> MemberPlan {
    let name = path.replace('/', "-");
    let member = member(environment, &name);
    MemberPlan {
        name: MemberName(format!("{environment}/shop:{name}")),
        component: "shop".into(),
        path_in_stage: path.rsplit('/').next().map(str::to_owned),
        ..member
    }
}

fn settled(member: MemberPlan) -> MemberPlan {
    with_spec(member, |spec| spec.operation = Operation::Nothing)
}

/// `staging` and `prod`, which are in one account and region.
fn stages(version: u8, prod: &str, staging_stacks: &str) -> Facts {
    facts(&format!(
        "version: {version}
environments: {{staging: {{{HERE}}}, prod: {{{HERE}, {prod}}}}}
components:
  db: {{template: db.yaml, stack: Staging-Db, environments: [prod]}}
  shop: {{cdk: cdk.out, stacks: Prod-*, environments: {{prod: , staging: {{stacks: {staging_stacks}}}}}}}"
    ))
}

#[test]
fn a_stack_meets_the_rules_of_every_environment_that_may_have_its_name() {
    let rules = |staging_stacks| stages(2, "approvals: 2", staging_stacks);
    for (case, member, staging_stacks, expected) in [
        ("its own name", stack("staging", "Staging/Web"), "Staging-*", "cleared"),
        ("prod's name", stack("staging", "Prod/Web"), "Staging-*", "1 of 2"),
        ("a name that both have", stack("staging", "Prod/Web"), "'*-Web'", "1 of 2"),
        ("another component's", stack("staging", "Staging/Db"), "Staging-*", "1 of 2"),
        (
            "a name that only the pull request allows",
            stack("staging", "Billing"),
            "Staging-*",
            "--destructive",
        ),
        ("the bootstrap's", stack("staging", "CDKToolkit"), "'*'", "--destructive"),
    ] {
        check(case, member, rules(staging_stacks), &["reviewer"], expected);
    }
}

#[test]
fn what_is_known_of_an_app_holds_for_each_of_its_stacks_under_any_name() {
    let rules = || stages(2, "", "Staging-*");
    let app: Arc<Member> = rules().rules.app_of("prod", "shop").unwrap().clone();
    let identity = || BTreeSet::from([MemberIdentity::from(&*app)]);
    let renamed = || MemberPlan { name: "prod/store:Prod-Web".into(), ..stack("prod", "Prod/Web") };
    let pushed = || Facts {
        pushes: vec![Push { login: "reviewer".into(), touched: Some(identity()) }],
        ..rules()
    };
    let behind =
        || Facts { behind: Behind { members: identity(), ..Behind::default() }, ..rules() };
    for member in [stack("prod", "Prod/Web"), renamed()] {
        check("a push", member.clone(), pushed(), &["reviewer"], "pushed a change to it");
        check("the base moved", member, behind(), &["reviewer"], "Update the branch");
    }
    check(
        "another environment",
        stack("staging", "Staging/Web"),
        behind(),
        &["reviewer"],
        "cleared",
    );
}

#[test]
fn after_waits_for_all_that_is_deployed_under_an_apps_names() {
    let (web, data) = (|| stack("staging", "Staging/Web"), || stack("staging", "Staging/Data"));
    let (waits_web, waits_data) =
        ("waits for `staging/shop:Staging-Web`", "waits for `staging/shop:Staging-Data`");
    let lacks_web = "lacks its deployed stack `Staging-Web`";
    for (case, version, earlier, is_listed, expected) in [
        ("all is applied", 2, vec![settled(web()), settled(data())], true, "cleared"),
        ("its twin is not", 1, vec![web(), settled(data())], true, waits_web),
        ("another is not", 1, vec![settled(web()), data()], true, "cleared"),
        ("the same in version 2", 2, vec![settled(web()), data()], true, waits_data),
        (
            "its twin has another path",
            1,
            vec![MemberPlan { path_in_stage: None, ..web() }, settled(data())],
            true,
            waits_web,
        ),
        ("its twin was dropped", 1, vec![settled(data())], true, lacks_web),
        ("another was dropped", 1, vec![settled(web())], true, "cleared"),
        ("the same in version 2", 2, vec![settled(web())], true, "deployed stack `Staging-Data`"),
        ("all were dropped", 2, vec![], true, "has no stack of that"),
        ("AWS did not say", 2, vec![settled(web()), settled(data())], false, "ListStacks"),
    ] {
        let mut plan = plan(earlier.into_iter().chain([stack("prod", "Prod/Web")]));
        let deployed = ["Staging-Web", "Staging-Data"].map(str::to_owned).into();
        let listed = match is_listed {
            true => AppStacks::Listed { members: BTreeSet::new(), strays: deployed },
            false => AppStacks::Unlisted("Denied".into()),
        };
        plan.app_stacks.insert("staging".into(), listed);
        let facts = approved(stages(version, "after: staging", "Staging-*"), &plan, &["reviewer"]);
        let verdict = verdict(&plan, &["prod/shop"], &facts);
        assert!(verdict.contains(expected), "{case}: {verdict}");
    }
}
