//! Whose approvals count for a member, and whether they are enough.

use std::collections::{BTreeMap, BTreeSet};

use super::coverage::{Coverage, Verdict};

use super::order::{still_tries_out, twins};
use super::ownership::{Owners, owners};
use super::rules::{Rule, Rules};
use super::{Approval, Facts, MemberIdentity, Reason, Stage};
use crate::model::{Address, Digest, Login, MemberName, MemberPlan, Plan, Spec};

/// The name in `approvers` that stands for the owners of the changed files.
pub const CODEOWNERS: &str = "codeowners";

/// The count of one member's approvals.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub approvers: BTreeSet<Login>,
    /// Those of them who allowed destructive changes.
    pub destructive: BTreeSet<Login>,
    /// Those of them who overrode a finding.
    pub overriders: BTreeSet<Login>,
    /// The ids of the findings that they overrode.
    pub overridden: BTreeSet<Digest>,
    /// The people who approved but do not count, each with why: a clause such as `is the author`.
    pub discounted: BTreeMap<Login, &'static str>,
    /// The people who approved another plan of the stack, each with how this one differs.
    pub outdated: BTreeMap<Login, String>,
    pub needed: usize,
    /// Empty once the member is approved.
    pub missing: Vec<Reason>,
}

/// Counts the approvals of each member that has changes to apply.
pub fn tallies(plan: &Plan, facts: &Facts) -> BTreeMap<MemberName, Tally> {
    let coverage = Coverage::new(plan, facts);
    let pending = plan.members.iter().filter(|member| !member.is_settled());
    let tally = |member: &MemberPlan| {
        Some((member.name.clone(), tally(member, member.spec()?, plan, &coverage, facts)))
    };
    pending.filter_map(tally).collect()
}

pub(super) fn tally(
    member: &MemberPlan,
    spec: &Spec,
    plan: &Plan,
    coverage: &Coverage,
    facts: &Facts,
) -> Tally {
    let mut tally = Tally::default();
    let Some(rules) = Rules::of(member, facts) else { return tally };
    let twins = twins(member, &rules, plan);
    let (given, outdated) = sort_out(member, spec, &twins, &rules, coverage, facts);
    let pushers = pushers(member, &rules, plan, facts);
    tally.outdated = outdated;
    let panel = |rule| Panel::new(member, rule, &rules, &pushers, facts);
    let counted = Vec::from_iter(rules.iter().map(|rule| panel(rule).count(&given, &mut tally)));

    let digest = spec.digest();
    let allows = |approval: &Approval, address: Option<&Address>| {
        // The approval may be of the forecast that this plan is within.
        let approved = || coverage.approved(approval, &spec.stack).map(Spec::digest);
        let digest = Some(digest).filter(|it| approval.digests.contains(it)).or_else(approved);
        digest.is_some_and(|digest| approval.allows(&digest, address))
    };
    let allowing = counted.iter().flatten().filter(|approval| allows(approval, None));
    tally.destructive = allowing.map(|approval| approval.login.clone()).collect();
    let mut risks = rules.risks(spec, &facts.created);
    risks.retain(|risk| {
        !counted.iter().all(|given| given.iter().any(|it| allows(it, Some(&risk.address()))))
    });
    tally.missing.extend((!risks.is_empty()).then_some(Reason::Destructive(risks)));
    super::findings::weigh(member, &given, facts, &mut tally);
    tally
}

/// Counts approvals of something that is done to a member's stack and is no plan, so that nobody
/// has pushed it. Returns the tally, and those that count under each rule.
pub(super) fn count_for_stack<'g>(
    member: &MemberPlan,
    rules: &Rules,
    given: &[&'g Approval],
    facts: &Facts,
) -> (Tally, Vec<Vec<&'g Approval>>) {
    let (mut tally, nobody) = (Tally::default(), BTreeSet::new());
    let panels = rules.iter().map(|rule| Panel::new(member, rule, rules, &nobody, facts));
    let counted = panels.map(|panel| panel.count(given, &mut tally)).collect();
    (tally, counted)
}

/// The teams whose membership the gate will ask about.
pub fn teams_named(plan: &Plan, facts: &Facts) -> BTreeSet<String> {
    teams_of(plan.members.iter().filter(|member| !member.is_settled()), facts)
}

pub(super) fn teams_of<'m>(
    members: impl IntoIterator<Item = &'m MemberPlan>,
    facts: &Facts,
) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for member in members {
        let Some(rules) = Rules::of(member, facts) else { continue };
        names.extend(member.blocking_findings().flat_map(|it| it.owners.iter().cloned()));
        let nobody = BTreeSet::new();
        for panel in rules.iter().map(|rule| Panel::new(member, rule, &rules, &nobody, facts)) {
            names.extend(panel.names.into_iter().chain(panel.owned.into_values().flatten()));
        }
    }
    names.retain(|name| name.starts_with('@') && name.contains('/'));
    names
}

/// The approvals that extend to the member as it is now, and how it differs for each person whose
/// last approval was of another plan of its stack.
fn sort_out<'a>(
    member: &MemberPlan,
    spec: &Spec,
    twins: &[&MemberPlan],
    rules: &Rules,
    coverage: &Coverage<'a>,
    facts: &Facts,
) -> (Vec<&'a Approval>, BTreeMap<Login, String>) {
    let (mut given, mut outdated) = (Vec::new(), BTreeMap::new());
    for (approval, verdict) in coverage.of(&member.name) {
        // Or a push after the approval could leave the twin with nothing to apply.
        let has_left = |twin: &&MemberPlan| {
            let plans = coverage.approved(approval, &twin.stack).zip(twin.spec());
            plans.is_some_and(|(approved, now)| !still_tries_out(approved, now, spec))
        };
        let how = match verdict {
            _ if facts.issue.as_ref().is_some_and(|it| it.is_spent(approval, &member.name)) => {
                "an apply since then has spent that approval"
            }
            Verdict::WithinForecast if !rules.trusts_forecasts() => {
                "it was a forecast, and its environment has `holes: reapprove`"
            }
            Verdict::Exact | Verdict::WithinForecast if twins.iter().any(has_left) => {
                "the stack that it comes `after` no longer gets the same change"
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
    member: MemberName,
    pushers: &'a BTreeSet<&'a Login>,
    needed: usize,
    /// A bot that changed the member and is not in `trusted_bots`. It costs one more approval.
    bot: Option<&'a Login>,
    /// False where anyone with write access may approve.
    restricted: bool,
    names: BTreeSet<String>,
    /// Each changed file that has code owners needs one of them.
    owned: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Panel<'a> {
    fn new(
        member: &MemberPlan,
        rule: Rule,
        rules: &Rules,
        pushers: &'a BTreeSet<&'a Login>,
        facts: &'a Facts,
    ) -> Self {
        let approvers = &rule.environment.approvers;
        let mut names: BTreeSet<_> = approvers.iter().map(|name| name.to_lowercase()).collect();
        let mut owned = BTreeMap::new();
        if names.remove(CODEOWNERS) {
            let Owners { eligible, required } = owners(member, rule, rules, facts);
            owned = required;
            // Someone whom `approvers` names beside `codeowners` stands in for any owner.
            owned.values_mut().for_each(|owners| owners.extend(names.iter().cloned()));
            names.extend(eligible);
        }
        // Any writer can push or open a pull request through a workflow, and then approve it.
        let bot = (pushers.iter().copied().chain([&facts.author]))
            .find(|it| it.is_bot() && !rule.environment.trusted_bots.contains(it.as_str()))
            .filter(|_| rule.environment.approvals > 0);
        let needed = rule.environment.approvals as usize + usize::from(bot.is_some());
        let (member, restricted) = (member.name.clone(), !approvers.is_empty());
        Self { facts, member, pushers, needed, bot, restricted, names, owned }
    }

    /// Adds to the tally, and returns the approvals that count towards `approvals`.
    fn count<'g>(&self, given: &[&'g Approval], tally: &mut Tally) -> Vec<&'g Approval> {
        let (mut counted, mut discounted) = (Vec::new(), BTreeMap::new());
        let mut file_owners = BTreeSet::new();
        for approval in given {
            let login = &approval.login;
            match self.objection(login) {
                Some(why) => drop(discounted.insert(login.clone(), why)),
                None if !self.restricted || self.is_one_of(login, &self.names) => {
                    counted.push(*approval)
                }
                None if self.owned.values().any(|owners| self.is_one_of(login, owners)) => {
                    file_owners.insert(login.clone());
                }
                None => drop(discounted.insert(login.clone(), "is not among its approvers")),
            }
        }
        let people: BTreeSet<Login> = counted.iter().map(|given| given.login.clone()).collect();
        let bot = self.bot.map(|bot| {
            format!(
                " `{bot}` changed it and is not in `trusted_bots`, which costs one more approval."
            )
        });
        let barred =
            discounted.iter().map(|(login, why)| format!(" `{login}` {why}, and does not count."));
        let partial = (file_owners.iter()).map(|login| {
            format!(" `{login}` owns a changed file, but is not among its approvers.")
        });
        let outdated = (tally.outdated.iter())
            .map(|(login, how)| format!(" `{login}` approved an earlier plan: {how}."));
        let notes = bot
            .into_iter()
            .chain(self.facts.notes_on_teams(&self.names))
            .chain(barred)
            .chain(partial)
            .chain(outdated)
            .collect();
        let everyone = &people | &file_owners;
        let mut missing = self.missing(people.len(), &everyone, notes);
        missing.retain(|reason| !tally.missing.contains(reason));
        tally.missing.extend(missing);
        tally.needed = tally.needed.max(self.needed);
        tally.approvers.extend(everyone);

        tally.discounted.extend(discounted);
        counted
    }

    /// `have` approvals count towards `approvals`. `people` also has the owners of single files.
    fn missing(&self, have: usize, people: &BTreeSet<Login>, notes: Vec<String>) -> Vec<Reason> {
        if self.needed == 0 {
            return Vec::new();
        }
        if self.restricted && self.names.is_empty() {
            let merged = self.facts.stage == Stage::Merged;
            return vec![if merged { Reason::UnownedAtMerge } else { Reason::Unowned }];
        }
        if have < self.needed {
            return vec![Reason::Approvals {
                have,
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

    fn objection(&self, login: &Login) -> Option<&'static str> {
        // Under `approvals: 0` one person works alone, and confirms their own destructive changes.
        let needs_others = self.needed > 0;
        let issue = self.facts.issue.as_ref();
        if !self.facts.people.get(login).is_some_and(|person| person.writes) {
            Some("has no write access")
        } else if needs_others && *login == self.facts.author {
            Some("is the author")
        } else if needs_others && issue.is_some_and(|it| it.is_planner(login, &self.member)) {
            Some("said `/plan`, so is an author")
        } else if needs_others && self.pushers.contains(login) {
            Some("pushed a change to it, or to a stack that it reads from")
        } else {
            None
        }
    }

    fn is_one_of(&self, login: &Login, names: &BTreeSet<String>) -> bool {
        self.facts.is_one_of(login, names)
    }
}

/// Everyone whose push changed, or may have changed, the member or a value that reaches it.
fn pushers<'a>(
    member: &MemberPlan,
    rules: &Rules,
    plan: &Plan,
    facts: &'a Facts,
) -> BTreeSet<&'a Login> {
    let (mut sources, mut waiting) = (BTreeMap::new(), vec![member]);
    while let Some(reader) = waiting.pop().filter(|_| !facts.pushes.is_empty()) {
        let planned = reader.sources().filter_map(|source| plan.member(&source.from));
        waiting.extend(planned.filter(|source| sources.insert(&source.name, *source).is_none()));
    }
    let reaches = |touched: &BTreeSet<MemberIdentity>| {
        rules.is_among(touched)
            || touched.iter().any(|it| sources.values().any(|source| it.is(source)))
    };
    let pushes = facts.pushes.iter().filter(|push| push.touched.as_ref().is_none_or(reaches));
    pushes.map(|push| &push.login).collect()
}
