mod approvals;
mod apps;
mod findings;
mod holes;
mod incidents;
mod model;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Approval, Facts, MemberIdentity, Person, authorize};
use crate::config::Config;
use crate::model::{
    Action, Deployed, Digest, Entry, EntrySource, Fate, MemberName, MemberPlan, MemberState,
    Operation, Plan, Spec, StackKey, StackSettings,
};
use crate::source::in_memory;

const WRITERS: [&str; 4] = ["author", "reviewer", "maintainer", "admin"];

fn config(text: &str) -> Arc<Config> {
    let files = in_memory(&[("stackgate.yml", text), ("params.json", "{}")]);
    Arc::new(Config::load(&*files).unwrap().unwrap())
}

/// One environment, `prod`, with these rules, and one component, `app`.
fn prod(rules: &str) -> Facts {
    facts(&format!(
        "environments: {{prod: {{{rules}}}}}\ncomponents: {{app: {{template: app.yaml}}}}"
    ))
}

fn facts(rules: &str) -> Facts {
    let writer = || Person { writes: true, ..Person::default() };
    Facts {
        rules: config(rules),
        default_branch: "main".into(),
        base_branch: "main".into(),
        author: "author".into(),
        people: WRITERS.map(|login| (login.into(), writer())).into(),
        ..Facts::default()
    }
}

/// An update of the deployed stack that has the component's name.
fn member(environment: &str, component: &str) -> MemberPlan {
    let stack = StackKey {
        account: "111111111111".into(),
        region: "eu-west-1".into(),
        name: component.into(),
    };
    let spec = Spec {
        stack: stack.clone(),
        operation: Operation::Update,
        deployed: Some(Deployed {
            stack_id: "id".into(),
            fingerprint: Digest::of_bytes("deployed"),
        }),
        template: Digest::of_bytes(environment),
        parameters: BTreeMap::new(),
        lookups: BTreeMap::new(),
        settings: StackSettings::default(),
        source: EntrySource::ChangeSet,
        entries: vec![Entry::new("Topic", "AWS::SNS::Topic", Action::Update)],
        outputs: BTreeMap::new(),
    };
    let name = MemberName(format!("{environment}/{component}"));
    let member = MemberPlan::new(name, environment, component, stack);
    MemberPlan { state: MemberState::Planned(spec), ..member }
}

fn with_spec(member: MemberPlan, edit: impl FnOnce(&mut Spec)) -> MemberPlan {
    member.advance(|mut spec| {
        edit(&mut spec);
        MemberState::Planned(spec)
    })
}

fn doing(action: Action, resource_type: &str, fate: Fate) -> MemberPlan {
    let entry =
        Entry { fate: Some(fate), ..Entry::new("It", format!("AWS::{resource_type}"), action) };
    with_spec(member("prod", "app"), |spec| spec.entries = vec![entry])
}

fn plan(members: impl IntoIterator<Item = MemberPlan>) -> Plan {
    let mut plan = Plan::default();
    members.into_iter().for_each(|member| plan.put(member));
    plan
}

fn place(member: &MemberPlan) -> MemberIdentity {
    let (environment, stack) = (member.environment.clone(), member.stack.name.clone());
    MemberIdentity {
        member: member.name.clone(),
        environment,
        stack,
        stands_for: Default::default(),
    }
}

/// A `!` after a login adds `--destructive`.
fn approved(mut facts: Facts, plan: &Plan, logins: &[&str]) -> Facts {
    facts.approvals.extend(logins.iter().map(|login| Approval {
        id: (*login).to_owned(),
        login: login.trim_end_matches('!').into(),
        digests: plan.members.iter().filter_map(MemberPlan::digest).collect(),
        destructive: login.ends_with('!'),
        limits: BTreeMap::new(),
        overrides: BTreeMap::new(),
    }));
    facts
}

/// `cleared` and the members, or the refusals.
fn verdict(plan: &Plan, named: &[&str], facts: &Facts) -> String {
    let named: BTreeSet<_> = named.iter().map(|name| MemberName::from(*name)).collect();
    match authorize(plan, (!named.is_empty()).then_some(&named), facts) {
        Ok(leave) => {
            let names = leave.members().iter().map(|it| format!(" {}", it.member().name));
            format!("cleared{}.", names.collect::<String>())
        }
        Err(refusals) => refusals.iter().map(|refusal| format!("{refusal}\n")).collect(),
    }
}

#[track_caller]
fn check(case: &str, member: MemberPlan, facts: Facts, logins: &[&str], expected: &str) {
    let plan = plan([member]);
    let verdict = verdict(&plan, &[], &approved(facts, &plan, logins));
    assert!(verdict.contains(expected), "{case}: expected {expected:?} in {verdict:?}");
}
