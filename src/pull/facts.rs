//! Gathering what the gate decides by.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::PullRequest;
use super::commits::{Commits, Revision};
use super::status::PlanStatus;
use super::{base, builds, issue, locks, people, pushes};
use crate::budget::spawn_blocking;
use crate::config::FILE;
use crate::files::{self, Changes, FileError, Files, Stat};
use crate::gate::{self, CodeOwners, Facts, IssueFacts, MemberIdentity, Ownership};
use crate::model::Plan;
use crate::store::{Claim, ClaimKind};

/// GitHub ignores a larger file.
const MAX_CODEOWNERS_BYTES: u64 = 3 << 20;

/// Gathers the facts for the latest plan. Access and membership are asked for each time.
pub async fn gather(pull: &PullRequest<'_>, commits: &Commits) -> Result<PlanStatus> {
    let stored = &pull.stored;
    let plan = stored.latest().map(|it| it.plan.clone()).unwrap_or_default();
    let earlier = commits.merged.as_ref().map(|merged| &merged.rules);
    let changes = if pull.is_issue() { commits.everything() } else { commits.changes() };
    let mut facts = Facts {
        rules: commits.rules.config.clone(),
        rules_broken: !commits.rules.problems.is_empty(),
        earlier_rules: earlier.map(|rules| rules.config.clone()).unwrap_or_default(),
        ownership: ownership(pull, &commits.rules).await?,
        earlier_ownership: match earlier {
            Some(earlier) => ownership(pull, earlier).await?,
            None => Ownership::default(),
        },
        default_branch: pull.repository.default_branch.clone(),
        base_branch: pull.base.name.clone(),
        stage: pull.stage(),
        author: pull.user.actor(),
        issue: pull.is_issue().then(IssueFacts::default),
        teams_unreadable: !pull.cx.host.reads_teams(),
        reconfigured: reconfigured(commits, &changes),
        changes,
        approvals: gate::standing(stored.approvals()),
        specs: pull.store.approved_specs().await?,
        created: stored.state().created.clone(),
        receipts: stored.state().receipts.clone(),
        ..Facts::default()
    };
    let mut claims = locks::claims_on(pull, &plan.members).await?;
    claims.extend(locks::applies_upstream(pull.cx, &plan.members).await?);
    if plan.members.iter().any(|member| member.pending().is_some()) {
        let approvers = facts.approvals.iter().map(|given| given.login.clone()).collect();
        ((facts.people, facts.unread_teams), facts.pushes, facts.behind) = tokio::try_join!(
            people::approvers(pull, gate::teams_named(&plan, &facts)),
            pushes::pushes(pull, commits, approvers),
            base::behind(commits, &plan.members),
        )?;
        if let Some(on_issue) = &mut facts.issue {
            (*on_issue, facts.pushes) = issue::facts::gather(pull, &commits.rules.config).await?;
        }
        facts.pushes.extend(builds::rebuilds(pull));
    }
    Ok(weigh(pull, plan, facts, &claims))
}

fn weigh(pull: &PullRequest<'_>, mut plan: Plan, mut facts: Facts, claims: &[Claim]) -> PlanStatus {
    let us = pull.holder();
    let planned_at = pull.stored.latest().map_or(0, |latest| latest.planned_at);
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
    gate::judge(&mut plan, &facts);
    let tallies = gate::tallies(&plan, &facts);
    gate::mark_overridden(&mut plan, &tallies);
    PlanStatus {
        tallies,
        unvetted: pull.is_unvetted() && (plan.awaits_build || !plan.members.is_empty()),
        merge_applies: pull.cx.host.applies_on_merge(),
        unlocked: unlocked.into_keys().collect(),
        stale,
        diverged,
        plan,
        facts,
    }
}

/// Reads nothing unless an environment has `codeowners` among its approvers.
pub async fn ownership(pull: &PullRequest<'_>, rules: &Revision) -> Result<Ownership> {
    let mut approvers = rules.config.environments.values().flat_map(|it| &it.approvers);
    if !approvers.any(|name| name.eq_ignore_ascii_case(gate::CODEOWNERS)) {
        return Ok(Ownership::default());
    }
    let nodes = pull.cx.engine.nodes(&rules.offline(rules)).await?;
    let (files, builds) = (rules.commit.files(), rules.config.builds.clone());
    let read = move || {
        let marked = |path: String| match files.stat(&path) {
            Ok(Stat::Folder) => files::child(&path, "."),
            Ok(Stat::File { .. }) | Err(_) => path,
        };
        // What is built is owned by the owners of its sources.
        let tracked = |path: String| match builds.iter().find(|build| build.holds(&path)) {
            Some(build) => build.source_roots().map(str::to_owned).collect(),
            None => vec![path],
        };
        let members = nodes.iter().map(|node| {
            (node.name().clone(), node.files().into_iter().flat_map(tracked).map(marked).collect())
        });
        Ok(Ownership { files: members.collect(), codeowners: codeowners(&*files)? })
    };
    spawn_blocking(read).await?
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_limit_on_codeowners() {
        let refusal = "`CODEOWNERS`…the limit is 3145728; make it smaller";
        testkit::limits::holds("`CODEOWNERS`", 3 << 20, refusal, |bytes| {
            let files = [("CODEOWNERS", "* @owner")];
            super::codeowners(&*crate::source::with_sizes(&files, &[("CODEOWNERS", bytes)]))
        });
    }
}
