//! Whose approvals count for a member, and whether they are enough.

use std::collections::{BTreeMap, BTreeSet};

use super::coverage::{Coverage, Verdict};
use super::destructive::risks;
use super::rules::{Rule, Rules};
use super::{Approval, Facts, Reason};
use crate::config::FILE;
use crate::plan::{MemberName, MemberPlan, Plan, Spec};

const CODEOWNERS: &str = "codeowners";

#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub approvers: BTreeSet<String>,
    /// Those of them who allowed destructive changes.
    pub destructive: BTreeSet<String>,
    /// The people who approved but do not count, each with why: a clause such as `is the author`.
    pub discounted: BTreeMap<String, &'static str>,
    /// The people who approved another plan of the stack, each with how this one differs.
    pub outdated: BTreeMap<String, String>,
    pub needed: usize,
    /// Empty once the member is approved.
    pub missing: Vec<Reason>,
}

/// Counts the approvals of each member that has changes to apply.
pub fn tallies(plan: &Plan, facts: &Facts) -> BTreeMap<MemberName, Tally> {
    let coverage = Coverage::new(plan, facts);
    let pending = plan.members.iter().filter(|member| !member.is_settled());
    let tally = |member: &MemberPlan| {
        Some((member.name.clone(), tally(member, member.spec.as_ref()?, &coverage, facts)))
    };
    pending.filter_map(tally).collect()
}

pub(super) fn tally(member: &MemberPlan, spec: &Spec, coverage: &Coverage, facts: &Facts) -> Tally {
    let mut tally = Tally::default();
    let Some(rules) = Rules::of(member, facts) else { return tally };
    let (given, outdated) = sort_out(member, &rules, coverage);
    tally.outdated = outdated;
    let risks = risks(spec, &rules, &facts.created);
    let mut destructive_allowed = true;
    for rule in rules.iter() {
        let panel = Panel::new(member, rule, &rules, facts);
        let counted = panel.count(&given, &mut tally);
        destructive_allowed &= counted.iter().any(|approval| approval.destructive);
    }
    if !risks.is_empty() && !destructive_allowed {
        tally.missing.push(Reason::Destructive(risks));
    }
    tally
}

/// The teams whose membership the gate will ask about.
pub fn teams_named(plan: &Plan, facts: &Facts) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for member in plan.members.iter().filter(|member| !member.is_settled()) {
        let Some(rules) = Rules::of(member, facts) else { continue };
        names.extend(rules.iter().flat_map(|rule| Panel::new(member, rule, &rules, facts).names));
    }
    names.retain(|name| name.starts_with('@') && name.contains('/'));
    names
}

/// The approvals that extend to the member as it is now, and how it differs for each person whose
/// last approval was of another plan of its stack.
fn sort_out<'a>(
    member: &MemberPlan,
    rules: &Rules,
    coverage: &Coverage<'a>,
) -> (Vec<&'a Approval>, BTreeMap<String, String>) {
    let (mut given, mut outdated) = (Vec::new(), BTreeMap::new());
    for (approval, verdict) in coverage.of(&member.name) {
        let how = match verdict {
            Verdict::WithinForecast if !rules.trusts_forecasts() => {
                "it was a forecast, and its environment has `holes: reapprove`"
            }
            Verdict::Exact | Verdict::WithinForecast => {
                given.push(approval);
                continue;
            }
            Verdict::Replanned => "it was planned anew",
            Verdict::Outdated(how) => how,
        };
        outdated.insert(approval.login.clone(), how.to_owned());
    }
    outdated.retain(|login, _| given.iter().all(|approval| approval.login != *login));
    (given, outdated)
}

/// The people who may approve a member under one rule.
struct Panel<'a> {
    facts: &'a Facts,
    rules: &'a Rules<'a>,
    needed: usize,
    /// False where anyone with write access may approve.
    restricted: bool,
    names: BTreeSet<String>,
    /// Each changed file that has code owners needs one of them.
    owned: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Panel<'a> {
    fn new(member: &MemberPlan, rule: Rule, rules: &'a Rules, facts: &'a Facts) -> Self {
        let approvers = &rule.environment.approvers;
        let mut names: BTreeSet<_> = approvers.iter().map(|name| name.to_lowercase()).collect();
        let mut owned = BTreeMap::new();
        if names.remove(CODEOWNERS) {
            owned = code_owners(member, rule, facts);
            let by_name = names.clone();
            names.extend(owned.values().flatten().cloned());
            owned.retain(|path, _| facts.changed.contains(path));
            // Someone whom `approvers` names beside `codeowners` stands in for any owner.
            owned.values_mut().for_each(|owners| owners.extend(by_name.iter().cloned()));
        }
        let needed = rule.environment.approvals as usize;
        Self { facts, rules, needed, restricted: !approvers.is_empty(), names, owned }
    }

    /// Adds to the tally, and returns the approvals that count.
    fn count<'g>(&self, given: &[&'g Approval], tally: &mut Tally) -> Vec<&'g Approval> {
        let (mut counted, mut discounted) = (Vec::new(), BTreeMap::new());
        for approval in given {
            match self.objection(&approval.login) {
                Some(why) => drop(discounted.insert(approval.login.clone(), why)),
                None => counted.push(*approval),
            }
        }
        let people: BTreeSet<String> = counted.iter().map(|given| given.login.clone()).collect();
        let barred =
            discounted.iter().map(|(login, why)| format!(" `{login}` {why}, and does not count."));
        let outdated = (tally.outdated.iter())
            .map(|(login, how)| format!(" `{login}` approved an earlier plan: {how}."));
        let mut missing = self.missing(&people, barred.chain(outdated).collect());
        missing.retain(|reason| !tally.missing.contains(reason));
        tally.missing.extend(missing);
        tally.needed = tally.needed.max(self.needed);
        tally.approvers.extend(people);
        let destructive = counted.iter().filter(|approval| approval.destructive);
        tally.destructive.extend(destructive.map(|approval| approval.login.clone()));
        tally.discounted.extend(discounted);
        counted
    }

    fn missing(&self, people: &BTreeSet<String>, notes: Vec<String>) -> Vec<Reason> {
        if self.needed == 0 {
            return Vec::new();
        }
        if self.restricted && self.names.is_empty() {
            return vec![Reason::Unowned];
        }
        if people.len() < self.needed {
            return vec![Reason::Approvals {
                have: people.len(),
                need: self.needed,
                approvers: self.names.clone(),
                notes,
            }];
        }
        self.owned
            .iter()
            .filter(|(_, owners)| !people.iter().any(|login| self.is_one_of(login, owners)))
            .map(|(path, owners)| Reason::CodeOwner { path: path.clone(), owners: owners.clone() })
            .collect()
    }

    fn objection(&self, login: &str) -> Option<&'static str> {
        // Under `approvals: 0` one person works alone, and confirms their own destructive changes.
        let needs_others = self.needed > 0;
        if !self.facts.people.get(login).is_some_and(|person| person.writes) {
            Some("has no write access")
        } else if needs_others && login == self.facts.author {
            Some("is the author")
        } else if needs_others && self.pushed(login) {
            Some("pushed a change to it")
        } else if self.restricted && !self.is_one_of(login, &self.names) {
            Some("is not among its approvers")
        } else {
            None
        }
    }

    fn pushed(&self, login: &str) -> bool {
        let mut pushes = self.facts.pushes.iter().filter(|push| push.login == login);
        pushes.any(|push| push.touched.as_ref().is_none_or(|places| self.rules.is_among(places)))
    }

    fn is_one_of(&self, login: &str, names: &BTreeSet<String>) -> bool {
        names.contains(&format!("@{login}"))
            || self.facts.people.get(login).is_some_and(|person| !person.teams.is_disjoint(names))
    }
}

/// By path. The paths are the default branch's where it names the stack, so that a pull request
/// cannot choose its approvers by moving a template.
fn code_owners(
    member: &MemberPlan,
    rule: Rule,
    facts: &Facts,
) -> BTreeMap<String, BTreeSet<String>> {
    let (template, files) = match rule.owner {
        Some(owner) => (&owner.template, &owner.files),
        None => (&member.template, &member.files),
    };
    let owners_of = |paths: Vec<&str>| -> BTreeMap<_, _> {
        let all = paths.into_iter().map(|path| (path.to_owned(), facts.codeowners.of(path)));
        all.filter(|(_, owners)| !owners.is_empty()).collect()
    };
    let owned = owners_of(files.iter().chain([template]).map(String::as_str).collect());
    if owned.is_empty() { owners_of(vec![FILE]) } else { owned }
}
