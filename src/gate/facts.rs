//! Everything that the gate decides by. Logins and teams are in lower case.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Approval, IssueFacts, Ownership};
use crate::config::{Config, Member, StackPatterns};
use crate::files::Changes;
use crate::model::{Login, MemberName, MemberPlan, Receipt, Spec, StackKey};

/// What is known of a pull request and its repository when the gate is asked.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    /// The default branch's config, never the pull request's.
    pub rules: Arc<Config>,
    /// The default branch has a config, but it cannot be read.
    pub rules_broken: bool,
    /// For a merged pull request, the default branch's before the merge. These hold as well, so
    /// that it cannot loosen the rules of its own apply.
    pub earlier_rules: Arc<Config>,
    /// The code owners that go with `rules`, and with `earlier_rules`.
    pub ownership: Ownership,
    pub earlier_ownership: Ownership,
    pub default_branch: String,
    pub base_branch: String,
    pub stage: Stage,
    /// Empty on an issue, where it does not matter who opened that.
    pub author: Login,
    /// Set where the commands are said on an issue.
    pub issue: Option<IssueFacts>,
    /// The bot that has said `/apply`, if one has.
    pub applying_bot: Option<Login>,
    /// The files that the pull request changes. On an issue, every file counts.
    pub changes: Changes,
    /// The members whose settings it changes in `stackgate.yml`.
    pub reconfigured: BTreeSet<MemberIdentity>,
    /// The approvals that still stand: see [`super::standing`].
    pub approvals: Vec<Approval>,
    /// The specs that the approvals' digests stand for.
    pub specs: Vec<Spec>,
    /// Everyone who has approved, as they are now.
    pub people: BTreeMap<Login, Person>,
    /// A workflow's token may not ask who is in a team, so each counts as empty.
    pub teams_unreadable: bool,
    /// The teams that count as empty, each with why: a clause such as `does not exist`.
    pub unread_teams: BTreeMap<String, &'static str>,
    /// The pushes of those people, and of bots.
    pub pushes: Vec<Push>,
    /// The ids of the stacks that this pull request created.
    pub created: BTreeSet<String>,
    /// What this pull request's applies left for other members to read.
    pub receipts: Vec<Receipt>,
    pub behind: Behind,
    /// The stacks that other pull requests hold, each with its holder, such as `#12`.
    pub locked: BTreeMap<StackKey, String>,
    /// The members whose digest was published only after the command was given.
    pub unseen: BTreeSet<MemberName>,
    /// Stands in for the approvals, in the one apply that declares it.
    pub emergency: Option<super::Emergency>,
}

impl Facts {
    /// A sentence for each reason why a team among `names` counts as empty. Each starts with a space.
    pub(super) fn notes_on_teams(&self, names: &BTreeSet<String>) -> Vec<String> {
        let names_team = names.iter().any(|name| name.contains('/'));
        let teams = (names_team && self.teams_unreadable).then(|| {
            " The Action cannot read teams, so name people on the default branch.".to_owned()
        });
        let unread = (self.unread_teams.iter())
            .filter(|(team, _)| names.contains(*team))
            .map(|(team, why)| format!(" `{team}` counts as empty: it {why}."));
        teams.into_iter().chain(unread).collect()
    }

    /// Whether a person is among `names`, or in one of those teams.
    pub(super) fn is_one_of(&self, login: &Login, names: &BTreeSet<String>) -> bool {
        self.people.get(login).is_some_and(|person| person.is_one_of(login, names))
    }
}

/// What the base branch has gained that the pull request lacks.
#[derive(Debug, Clone, Default)]
pub struct Behind {
    /// The members whose files or settings it has changed.
    pub members: BTreeSet<MemberIdentity>,
    /// For each planned member, one that the plan does not know of as it now is there: a new
    /// dependent, an upstream that is gone, or a new user of a changed file.
    pub links: BTreeMap<MemberName, MemberName>,
}

/// Whether a pull request is a draft, open, merged or closed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    Draft,
    #[default]
    Open,
    Merged,
    Closed,
}

/// What GitHub says of someone who has approved.
#[derive(Debug, Clone, Default)]
pub struct Person {
    pub writes: bool,
    /// Such as `@acme/platform`. Only those in [`super::teams_named`] matter.
    pub teams: BTreeSet<String>,
}

impl Person {
    /// Whether `names` has this person's login, or one of their teams.
    pub(super) fn is_one_of(&self, login: &Login, names: &BTreeSet<String>) -> bool {
        names.contains(&format!("@{login}")) || !self.teams.is_disjoint(names)
    }
}

/// A push to the pull request's branch.
#[derive(Debug, Clone)]
pub struct Push {
    pub login: Login,
    /// The members whose own inputs it changed. `None` means not known, and counts as all of them.
    pub touched: Option<BTreeSet<MemberIdentity>>,
}

/// A member as one version of the config has it. Either name finds it again after a rename.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MemberIdentity {
    pub member: MemberName,
    pub environment: String,
    pub stack: String,
    /// The names that it stands for, where it is a CDK app whose assembly is not at hand.
    #[serde(default, skip_serializing_if = "StackPatterns::is_empty")]
    pub stands_for: StackPatterns,
}

impl MemberIdentity {
    pub fn of(planned: &MemberPlan) -> Self {
        let (environment, stack) = (planned.environment.clone(), planned.stack.name.clone());
        Self {
            member: planned.name.clone(),
            environment,
            stack,
            stands_for: StackPatterns::default(),
        }
    }

    /// Whether this is the planned member, by its name or by its stack.
    pub fn is(&self, planned: &MemberPlan) -> bool {
        planned.name.is_within(&self.member)
            || (self.environment == planned.environment && self.may_be(&planned.stack.name))
    }

    /// Whether it is the stack of this name, or stands for it.
    pub fn may_be(&self, stack: &str) -> bool {
        (self.stack == stack && !stack.is_empty()) || self.stands_for.allow(stack)
    }
}

impl From<&Member> for MemberIdentity {
    fn from(member: &Member) -> Self {
        Self {
            member: member.name.clone(),
            environment: member.environment.clone(),
            stack: member.stack.clone(),
            stands_for: member.stands_for().map(|app| app.stacks.clone()).unwrap_or_default(),
        }
    }
}
