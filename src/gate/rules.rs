//! Which of the default branch's rules hold for a stack, whatever the pull request calls it.

use std::collections::BTreeSet;

use super::{Facts, MemberIdentity, Ownership};
use crate::config::{Config, Environment, Holes, Member};
use crate::impact::{ImpactRule, ImpactRules, Risk};
use crate::model::{MemberPlan, Spec, StackKey};

/// One environment's rules, as they apply to a stack.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub environment: &'a Environment,
    /// The default branch's member for the stack in that environment.
    pub owner: Option<&'a Member>,
    /// The version of the default branch that the rule is from, with its code owners.
    pub config: &'a Config,
    pub ownership: Option<&'a Ownership>,
}

/// All the rules that a member must meet.
pub struct Rules<'a> {
    member: &'a MemberPlan,
    all: Vec<Rule<'a>>,
    /// The default branch names this very stack, beyond doubt.
    named: bool,
}

impl<'a> Rules<'a> {
    /// Finds the default branch's rules for a member. Returns `None` where it lacks the member's
    /// environment.
    pub fn of(member: &'a MemberPlan, facts: &'a Facts) -> Option<Self> {
        let mut rules = Self::in_config(member, &facts.rules, Some(&facts.ownership))?;
        let earlier_ownership = Some(&facts.earlier_ownership);
        if let Some(earlier) = Self::in_config(member, &facts.earlier_rules, earlier_ownership) {
            rules.all.extend(earlier.all);
            rules.named = earlier.named;
        } else if !facts.earlier_rules.environments.is_empty() {
            // Its own merge made the environment, perhaps by renaming a stricter one.
            rules.all.extend(claims(&member.stack, &facts.earlier_rules, earlier_ownership));
            rules.named = false;
        }
        Some(rules)
    }

    pub fn in_config(
        member: &'a MemberPlan,
        config: &'a Config,
        ownership: Option<&'a Ownership>,
    ) -> Option<Self> {
        let own = config.environments.get(&member.environment)?;
        let rule = |owner| Rule { environment: own, owner, config, ownership };
        let mut here = owners(&member.stack.name, config);
        here.retain(|owner| owner.environment == member.environment);
        let mut all = Vec::from_iter(here.iter().copied().map(Some).map(rule));
        all.extend(here.is_empty().then(|| rule(None)));
        // An app's assembly says which environment a stack goes to, so that settles nothing.
        if here.iter().all(|owner| owner.app.is_some()) {
            let claims = claims(&member.stack, config, ownership).into_iter();
            all.extend(claims.filter(|it| it.environment.name != member.environment));
        }
        let named = all
            .iter()
            .any(|rule| rule.owner.is_some() && surely_holds(rule.environment, own, &member.stack));
        Some(Self { member, all, named })
    }

    pub fn iter(&self) -> impl Iterator<Item = Rule<'a>> {
        self.all.iter().copied()
    }

    /// The rules on what may be replaced or deleted.
    pub fn impact_rules(&self) -> ImpactRules {
        let rule = |Rule { environment, owner, .. }| {
            ImpactRule::new(environment, owner.map_or(environment.on_replace, |it| it.on_replace))
        };
        ImpactRules(self.iter().map(rule).collect())
    }

    /// Lists what needs `--destructive` in the member's spec. `created` has the ids of the stacks
    /// that the pull request itself created.
    pub fn risks(&self, spec: &Spec, created: &BTreeSet<String>) -> Vec<Risk> {
        let foreign = spec.deployed.as_ref().is_some_and(|it| !created.contains(&it.stack_id));
        let takes_over = (foreign && !self.named).then(|| Risk::TakesOver(spec.stack.name.clone()));
        takes_over
            .into_iter()
            .chain(self.impact_rules().risks(spec, &self.member.impacts))
            .collect()
    }

    pub fn trusts_forecasts(&self) -> bool {
        self.iter().all(|rule| rule.environment.holes == Holes::Forecast)
    }

    /// Whether the member is among `places`, under its own name or its stack's.
    pub fn is_among(&self, places: &BTreeSet<MemberIdentity>) -> bool {
        places.iter().any(|place| {
            self.member.name.is_within(&place.member)
                || (place.may_be(&self.member.stack.name)
                    && self.iter().any(|rule| rule.environment.name == place.environment))
        })
    }
}

/// The members that have a stack of this name. In an environment where none has, it is the stand-in of
/// each CDK app whose `stacks` allow the name.
pub(super) fn owners<'a>(stack: &str, config: &'a Config) -> Vec<&'a Member> {
    let named = config.members.values().filter(|it| it.stack == stack && it.stands_for().is_none());
    let mut owners = Vec::from_iter(named.map(|it| &**it));
    let is_free = |app: &&Member| owners.iter().all(|it| it.environment != app.environment);
    let apps = config.apps.iter().map(|it| &**it).filter(|app| app.may_be(stack));
    let apps = Vec::from_iter(apps.filter(is_free));
    owners.extend(apps);
    owners
}

/// The rules of each member that may be this stack.
pub(super) fn claims<'a>(
    stack: &StackKey,
    config: &'a Config,
    ownership: Option<&'a Ownership>,
) -> Vec<Rule<'a>> {
    let rules = owners(&stack.name, config).into_iter().filter_map(|owner| {
        Some(Rule {
            environment: config.environments.get(&owner.environment)?,
            owner: Some(owner),
            config,
            ownership,
        })
    });
    rules.filter(|rule| may_hold(rule.environment, stack)).collect()
}

/// Whether the environment may be where the stack is. An account or region that the config leaves
/// out could be any.
fn may_hold(environment: &Environment, stack: &StackKey) -> bool {
    environment.account().is_none_or(|account| account == stack.account)
        && environment.region.as_ref().is_none_or(|region| *region == stack.region)
}

/// Whether `environment` is certain to be in the account and region of `stack`, which is where
/// `own` was found to lead.
fn surely_holds(environment: &Environment, own: &Environment, stack: &StackKey) -> bool {
    let same = |theirs: Option<&str>, ours: Option<&str>, actual: &str| {
        theirs == ours || theirs == Some(actual)
    };
    same(environment.account(), own.account(), &stack.account)
        && same(environment.region.as_deref(), own.region.as_deref(), &stack.region)
}
