//! Judges a history by what people saw and by what the stacks hold. It knows nothing of digests,
//! and reads nothing that stackgate stored.

use std::collections::{BTreeMap, BTreeSet};

use super::files::*;
use super::script::REVIEWERS;

/// A stack's outputs, which show all that it was given. Empty where there is no stack.
pub type Outputs = BTreeMap<String, String>;

/// Every state that each stack has had, oldest first.
#[derive(Default)]
pub struct Stacks(BTreeMap<Member, Vec<State>>);

struct State {
    outputs: Outputs,
    /// The pull request that applied it. `None` for a change by hand, or from the issue.
    pull: Option<usize>,
}

impl Stacks {
    pub fn note(&mut self, member: Member, outputs: Outputs, pull: Option<usize>) {
        self.0.entry(member).or_default().push(State { outputs, pull });
    }

    pub fn now(&self, member: Member) -> &Outputs {
        &self.0[&member].last().expect("its first state was noted").outputs
    }

    /// Whether the stack has ever had the template with this label.
    pub fn has_had(&self, member: Member, label: &String) -> bool {
        self.0[&member].iter().any(|state| state.outputs.get("Label") == Some(label))
    }

    /// The pull requests that have applied the stack.
    pub fn appliers(&self, member: Member) -> impl Iterator<Item = usize> {
        self.0[&member].iter().filter_map(|state| state.pull)
    }

    /// For each stack, the index of its present state.
    pub fn moment(&self) -> BTreeMap<Member, usize> {
        self.0.iter().map(|(member, states)| (*member, states.len() - 1)).collect()
    }
}

/// What one person had before them when they approved.
#[derive(Clone)]
pub struct Approval {
    pub login: &'static str,
    pub comment: String,
    pub files: Tree,
    pub moment: BTreeMap<Member, usize>,
    pub overrides: bool,
}

/// The people on one pull request.
#[derive(Default)]
pub struct Reviews {
    /// Without those that were withdrawn.
    pub approvals: Vec<Approval>,
    /// What someone has read before an emergency, with the digest that they copied.
    pub read: Option<(Approval, String)>,
    /// Who has pushed a change to which component's template.
    pub pushers: BTreeSet<(&'static str, char)>,
}

impl Approval {
    /// Whether the member's part of the comment has the value, other than as an old one.
    fn shows(&self, member: Member, value: &str) -> bool {
        let (heading, name) = (format!("<code>{member:?}</code>"), format!("`{member:?}`"));
        // Stacks that change alike share a fold, which names them in a line.
        let is_own = |fold: &&str| {
            fold.starts_with(&heading)
                || fold.lines().any(|it| it.starts_with("- The same in") && it.contains(&name))
        };
        let folds = self.comment.split("<summary>").filter_map(|it| it.split("</details>").next());
        let mut lines = folds.filter(is_own).flat_map(str::lines);
        // Of a topic that does not exist yet, a plan can show the name but not the ARN.
        let value = value.rsplit(':').next().unwrap_or(value);
        lines.any(|line| !line.starts_with('-') && line.contains(value))
    }

    /// Whether going from `before` to `after` does only what this person agreed to.
    fn allows(&self, member: Member, before: &Outputs, after: &Outputs, stacks: &Stacks) -> bool {
        if after.is_empty() {
            return before.is_empty() || self.files.destroys(member);
        }
        let is_known =
            |key: &str| before.get(key) == Some(&after[key]) || self.shows(member, &after[key]);
        let is_produced = |input: usize| {
            let upstream = self.files.inputs(member).and_then(|sources| sources[input].upstream());
            upstream.is_some_and(|it| self.produces(it, &after[INPUTS[input]], stacks))
        };
        is_known("Label") && (0..INPUTS.len()).all(|n| is_known(INPUTS[n]) || is_produced(n))
    }

    /// Whether the upstream has offered `value` in a state that this person agreed to.
    fn produces(&self, upstream: Member, value: &String, stacks: &Stacks) -> bool {
        let states = &stacks.0[&upstream][self.moment[&upstream]..];
        states.iter().any(|State { outputs, .. }| {
            outputs.get("Out") == Some(value)
                && self.allows(upstream, &states[0].outputs, outputs, stacks)
        })
    }
}

/// A stack that stackgate is changing for a pull request. `stacks` does not have the change yet.
pub struct Execution<'a> {
    pub member: Member,
    pub after: &'a Outputs,
    pub main: &'a Tree,
    pub head: &'a Tree,
    pub reviews: &'a Reviews,
    pub stacks: &'a Stacks,
    /// What its writer had read, where the step is an emergency.
    pub emergency: Option<&'a Approval>,
}

impl Execution<'_> {
    /// Each new value was shown to enough eligible people, or came from a stack that they approved.
    pub fn check_approvals(&self) -> Result<(), String> {
        let Self { member, after, reviews, stacks, .. } = *self;
        let rules = self.main.rules;
        if let Some(read) = self.emergency {
            return self.check_emergency(read);
        }
        let (needed, only) = match member.env {
            Env::Staging => (rules.staging_approvals, None),
            Env::Prod => (rules.prod_approvals, rules.prod_approver),
        };
        let is_eligible = |login: &&str| {
            only.is_none_or(|only| only == *login)
                && !reviews.pushers.contains(&(*login, member.component))
        };
        let before = stacks.now(member);
        let agreed = |login: &&str| {
            let mut own = reviews.approvals.iter().filter(|it| it.login == *login);
            own.any(|approval| approval.allows(member, before, after, stacks))
        };
        let approvers: Vec<_> = REVIEWERS.into_iter().filter(is_eligible).filter(agreed).collect();
        if approvers.len() >= needed {
            return Ok(());
        }
        Err(format!(
            "not approved: {member:?} went from {before:?} to {after:?}. That needs {needed} \
             approvals, and has {approvers:?}"
        ))
    }

    /// The default branch lists whoever declared it, and they were shown each new value.
    fn check_emergency(&self, read: &Approval) -> Result<(), String> {
        let Self { member, after, stacks, .. } = *self;
        let (listed, login) = (self.main.rules.on_call[member.env as usize], read.login);
        if listed != Some(login) {
            return Err(format!(
                "no emergency: {login} changed {member:?}, whose list has {listed:?}"
            ));
        }
        let before = stacks.now(member);
        read.allows(member, before, after, stacks).then_some(()).ok_or_else(|| {
            format!("no emergency: {member:?} went from {before:?} to {after:?}, which {login} had not read")
        })
    }

    /// Under `after`, a template or a deletion reaches `prod` only once `staging` has had it.
    pub fn check_order(&self) -> Result<(), String> {
        let Self { member, after, main, head, stacks, .. } = *self;
        let (twin, label) = (Member { env: Env::Staging, ..member }, after.get("Label"));
        let waits = main.rules.prod_after_staging
            && member.env == Env::Prod
            && main.inputs(twin).or(head.inputs(twin)).is_some();
        let has_had_it = stacks.0[&twin].iter().any(|it| it.outputs.get("Label") == label);
        if !waits || has_had_it || stacks.now(member).get("Label") == label {
            return Ok(());
        }
        Err(format!("out of order: {member:?} got the template {label:?} before {twin:?}"))
    }

    /// What breaks the policy reaches `prod` only if its owner was shown that finding, and overrode
    /// it, or an emergency did. Returns whether that was needed.
    pub fn check_policy(&self) -> Result<bool, String> {
        let Self { member, after, main, reviews, stacks, .. } = *self;
        let before = stacks.now(member);
        let is_old = ["Label"].iter().chain(&INPUTS).all(|key| before.get(*key) == after.get(*key));
        if !main.rules.prod_policy || member.env != Env::Prod || !breaks_policy(after) || is_old {
            return Ok(false);
        }
        let name = format!("`{member:?}`");
        let is_finding =
            |line: &str| line.contains("policy** `policy.guard` fails") && line.contains(&name);
        let lifts = |it: &Approval| {
            it.login == POLICY_OWNER
                && it.overrides
                && it.comment.lines().any(is_finding)
                && it.allows(member, before, after, stacks)
        };
        let may_approve = main.rules.prod_approver.is_none_or(|only| only == POLICY_OWNER)
            && !reviews.pushers.contains(&(POLICY_OWNER, member.component));
        let was_read = self.emergency.is_some_and(|it| it.comment.lines().any(is_finding));
        if was_read || (may_approve && reviews.approvals.iter().any(lifts)) {
            return Ok(true);
        }
        Err(format!("against policy: {member:?} went from {before:?} to {after:?}"))
    }

    /// Whether it takes a value that no approval showed, as a filled hole does.
    pub fn fills_a_hole(&self) -> bool {
        let Self { member, after, reviews, stacks, .. } = *self;
        let mut new = INPUTS.iter().filter_map(|key| {
            after.get(*key).filter(|value| stacks.now(member).get(*key) != Some(value))
        });
        new.any(|value| !reviews.approvals.iter().any(|it| it.shows(member, value)))
    }
}

/// No member of `tree` holds a value that one of the pull requests in it took from its upstream.
pub fn check_dependents(tree: &Tree, pulls: &[usize], stacks: &Stacks) -> Result<(), String> {
    for member in tree.members() {
        for (source, key) in tree.inputs(member).into_iter().flatten().zip(INPUTS) {
            let (Some(upstream), Some(held)) = (source.upstream(), stacks.now(member).get(key))
            else {
                continue;
            };
            let is_named = tree.inputs(upstream).is_some() || tree.destroys(upstream);
            let states = &stacks.0[&upstream];
            let last = states.iter().rposition(|it| it.outputs.get("Out") == Some(held));
            let ended_by = last.and_then(|last| states.get(last + 1)?.pull);
            if let Some(pull) = ended_by.filter(|pull| is_named && pulls.contains(pull)) {
                return Err(format!(
                    "dead value: the status is green, but {member:?} holds {held}, which \
                     {upstream:?} has not had since #{pull} was applied"
                ));
            }
        }
    }
    Ok(())
}
