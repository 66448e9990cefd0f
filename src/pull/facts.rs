//! Gathering what the gate decides by.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::try_join_all;
use tokio::task::spawn_blocking;

use super::Session;
use super::commits::{Commits, Version};
use super::standing::PlanStatus;
use crate::config::FILE;
use crate::files::{self, Changes, FileError, Files, Stat};
use crate::gate::{self, ApprovalKind, CodeOwners, Facts, MemberIdentity, Ownership, Person};
use crate::model::Plan;
use crate::store::{Claim, ClaimKind};

/// GitHub ignores a larger file.
const MAX_CODEOWNERS_BYTES: u64 = 3 << 20;

impl Session<'_> {
    /// Of the latest plan. Access and membership are asked for each time.
    pub async fn standing(&self, commits: &Commits) -> Result<PlanStatus> {
        let plan = self.plan().cloned().unwrap_or_default();
        let earlier = commits.merged.as_ref().map(|merged| &merged.rules);
        let changes = commits.changes();
        let mut facts = Facts {
            rules: commits.rules.config.clone(),
            rules_broken: !commits.rules.problems.is_empty(),
            earlier_rules: earlier.map(|rules| rules.config.clone()).unwrap_or_default(),
            ownership: self.ownership(&commits.rules).await?,
            earlier_ownership: match earlier {
                Some(earlier) => self.ownership(earlier).await?,
                None => Ownership::default(),
            },
            default_branch: self.repository.default_branch.clone(),
            base_branch: self.pull.base.name.clone(),
            stage: self.stage(),
            author: self.pull.user.actor(),
            teams_unreadable: self.bot.stateless,
            reconfigured: reconfigured(commits, &changes),
            changes,
            approvals: gate::standing(&self.words),
            specs: self.bot.store.approved_specs(self.key).await?,
            created: self.state.created.clone(),
            receipts: self.state.receipts.clone(),
            ..Facts::default()
        };
        let claims = self.claims_on(&plan).await?;
        if plan.members.iter().any(|member| !member.is_settled() && member.spec().is_some()) {
            let approvers = facts.approvals.iter().map(|given| given.login.clone()).collect();
            (facts.people, facts.pushes, facts.behind) = tokio::try_join!(
                self.people(gate::teams_named(&plan, &facts)),
                self.pushes(commits, approvers),
                self.behind(commits),
            )?;
        }
        Ok(self.weigh(plan, facts, &claims))
    }

    fn weigh(&self, plan: Plan, mut facts: Facts, claims: &[Claim]) -> PlanStatus {
        let us = self.holder();
        let planned_at = self.latest.as_ref().map_or(0, |latest| latest.planned_at);
        let (mut stale, mut diverged, mut unlocked) = Default::default();
        for Claim { stack, kind, holder, since } in claims {
            let map: &mut BTreeMap<_, _> = match (kind, holder.is(&us)) {
                (ClaimKind::Lock, false) => &mut facts.locked,
                (ClaimKind::Applied, false) if *since >= planned_at => &mut stale,
                (ClaimKind::Diverged, false) => &mut diverged,
                (ClaimKind::Diverged, true) => &mut unlocked,
                _ => continue,
            };
            map.insert(stack.clone(), holder.seen_from(&us.repository));
        }
        PlanStatus {
            tallies: gate::tallies(&plan, &facts),
            unvetted: self.is_unvetted() && !plan.members.is_empty(),
            merge_applies: !self.bot.stateless,
            unlocked: unlocked.into_keys().collect(),
            stale,
            diverged,
            plan,
            facts,
        }
    }

    async fn people(&self, mut teams: BTreeSet<String>) -> Result<BTreeMap<String, Person>> {
        // A workflow's token may not ask, and the people named beside a team must still count.
        if self.bot.stateless {
            teams.clear();
        }
        let approved =
            self.words.iter().filter(|it| matches!(it.stance, ApprovalKind::Approve { .. }));
        let logins: BTreeSet<_> = approved.map(|word| word.login.clone()).collect();
        let people: Vec<_> = logins.iter().map(|login| self.person(login, &teams)).collect();
        let people = try_join_all(people).await?;
        Ok(logins.into_iter().zip(people).collect())
    }

    async fn person(&self, login: &str, teams: &BTreeSet<String>) -> Result<Person> {
        let client = &self.job.client;
        if !client.permission(login).await?.can_write() {
            return Ok(Person::default());
        }
        let asked: Vec<_> = (teams.iter())
            .map(|name| name.trim_start_matches('@').split_once('/').unwrap_or_default())
            .map(|(organization, team)| client.is_team_member(organization, team, login))
            .collect();
        let answers = teams.iter().zip(try_join_all(asked).await?);
        let teams = answers.filter(|(_, is_member)| *is_member).map(|(team, _)| team.clone());
        Ok(Person { writes: true, teams: teams.collect() })
    }

    /// Reads nothing unless an environment has `codeowners` among its approvers.
    async fn ownership(&self, rules: &Version) -> Result<Ownership> {
        let mut approvers = rules.config.environments.values().flat_map(|it| &it.approvers);
        if !approvers.any(|name| name.eq_ignore_ascii_case("codeowners")) {
            return Ok(Ownership::default());
        }
        let nodes = self.bot.engine.nodes(&rules.offline(rules)).await?;
        let files = rules.commit.files();
        let read = move || {
            let marked = |path: String| match files.stat(&path) {
                Ok(Stat::Folder) => files::child(&path, "."),
                Ok(Stat::File { .. }) | Err(_) => path,
            };
            let members = (nodes.iter())
                .map(|node| (node.name().clone(), node.files().into_iter().map(marked).collect()));
            Ok(Ownership { files: members.collect(), codeowners: codeowners(&*files)? })
        };
        spawn_blocking(read).await?
    }
}

fn codeowners(files: &dyn Files) -> Result<CodeOwners> {
    for path in CodeOwners::PATHS {
        match files.read_up_to(path, MAX_CODEOWNERS_BYTES) {
            Err(FileError::Missing(_)) => {}
            bytes => return Ok(CodeOwners::parse(&String::from_utf8_lossy(&bytes?))),
        }
    }
    Ok(CodeOwners::default())
}

/// The members whose settings differ from the merge base's, where `stackgate.yml` has changed.
fn reconfigured(commits: &Commits, changes: &Changes) -> BTreeSet<MemberIdentity> {
    if !changes.touches(FILE) {
        return BTreeSet::new();
    }
    let [now, before] =
        [&commits.head, &commits.merge_base].map(|it| it.config_under(&commits.rules));
    let differing = now.members.values().filter(|member| !now.same_in(member, &before));
    differing.map(|member| MemberIdentity::from(&**member)).collect()
}
