//! What an approval of a forecast extends to, along the chain `a` → `b` → `c`.

use super::*;
use crate::model::{Hole, Input, Outcome, Receipt, SharedValue, ValueOrigin};

fn hole(from: &str) -> Hole {
    let source = member("prod", from);
    Hole { from: source.name, stack: source.stack, reads: SharedValue::Output("Out".into()) }
}

fn forecast(name: &str, from: &str) -> MemberPlan {
    with_spec(member("prod", name), |spec| {
        spec.source = EntrySource::Forecast;
        spec.parameters.insert("In".into(), Input::Hole(hole(from)));
    })
}

fn filled(name: &str, from: &str, value: &str) -> MemberPlan {
    let mut member = with_spec(member("prod", name), |spec| {
        spec.parameters.insert("In".into(), Input::Known(value.into()));
    });
    member.provenance.parameters.insert("In".into(), ValueOrigin::new(&hole(from), value));
    member
}

fn edited(member: MemberPlan) -> MemberPlan {
    with_spec(member, |spec| spec.template = Digest::of_bytes("edited"))
}

/// The member once it is applied, with the output `left`.
fn applied(member: MemberPlan) -> MemberPlan {
    let values = [ValueOrigin::new(&hole(&member.component), "left").value].into();
    member.finished(Outcome { values, ..Outcome::default() })
}

/// `reviewer` has approved each of `plans`, and `applies` were executed.
fn facts_after(rules: &str, plans: &[Vec<MemberPlan>], applies: &[MemberPlan]) -> Facts {
    let components = "{a: {template: t}, b: {template: t}, c: {template: t}}";
    let mut facts =
        facts(&format!("environments: {{prod: {{{rules}}}}}\ncomponents: {components}"));
    for members in plans {
        facts = approved(facts, &plan(members.clone()), &["reviewer"]);
        facts.specs.extend(members.iter().filter_map(|member| member.spec().cloned()));
    }
    Receipt::add_all(&mut facts.receipts, &Vec::from_iter(applies.iter().cloned().map(applied)));
    facts
}

#[test]
fn an_approved_forecast_extends_to_a_plan_within_it() {
    let (a, b) = (|| member("prod", "a"), || filled("b", "a", "left"));
    let c = || filled("c", "b", "left");
    let chain = [vec![a(), forecast("b", "a"), forecast("c", "b")]];
    let replacing = with_spec(b(), |spec| spec.entries[0].action = Action::Replace);
    let (cleared, untrusted) = ("cleared prod/", "not as an approved apply left it");
    for (case, rules, applies, now, expected) in [
        ("filled by its source", "", vec![a()], b(), cleared),
        ("and so on upstream, in any order", "", vec![b(), a()], c(), cleared),
        ("nothing was applied", "", vec![], b(), untrusted),
        ("changed by hand", "", vec![a()], filled("b", "a", "other"), untrusted),
        ("its source was edited", "", vec![edited(a())], b(), untrusted),
        ("its source's source was edited", "", vec![edited(a()), b()], c(), untrusted),
        ("beyond it", "on_replace: allow", vec![a()], replacing, "would replace"),
        ("under reapprove", "holes: reapprove", vec![a()], b(), "`holes: reapprove`"),
    ] {
        check(case, now, facts_after(rules, &chain, &applies), &[], expected);
    }
}

#[test]
fn a_value_that_follows_from_an_approved_plan_fills_a_hole_before_that_is_applied() {
    let (a, b) = (|| member("prod", "a"), || filled("b", "a", "left"));
    let chain = [vec![a(), forecast("b", "a"), forecast("c", "b")]];
    for (case, source, is_computed, expected) in [
        ("computed", b(), true, "cleared prod/c."),
        ("only found there", b(), false, "not as an approved apply left it"),
        ("computed from another plan", edited(b()), true, "not as an approved apply left it"),
    ] {
        let mut c = filled("c", "b", "passed on");
        c.provenance.parameters.values_mut().for_each(|it| it.is_computed = is_computed);
        let verdict = verdict(&plan([source, c]), &["prod/c"], &facts_after("", &chain, &[a()]));
        assert!(verdict.contains(expected), "{case}: {verdict}");
    }
}

#[test]
fn an_open_hole_is_approved_only_with_the_plan_of_its_source() {
    let (a, b, c) = (|| member("prod", "a"), || forecast("b", "a"), || forecast("c", "b"));
    let (first, other) = (vec![a(), b(), c()], vec![edited(a()), b(), c()]);
    let void = "whose plan is not the one approved with it";
    for (case, plans, now, expected) in [
        ("as approved", vec![first.clone()], first.clone(), "cleared prod/c."),
        ("an edit two stacks upstream", vec![first.clone()], other.clone(), void),
        ("approved again", vec![first.clone(), other.clone()], other.clone(), "cleared prod/c."),
        ("parts of two plans", vec![first, vec![edited(a()), edited(b())]], other, void),
        ("an applied source", vec![vec![b(), c()]], vec![applied(edited(b())), c()], void),
    ] {
        let verdict = verdict(&plan(now), &["prod/c"], &facts_after("", &plans, &[]));
        assert!(verdict.contains(expected), "{case}: {verdict}");
    }
}
