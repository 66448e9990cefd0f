//! What the base branch has gained that a pull request lacks: files, and edges between members.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::commits::{Commits, Merged, Revision};
use crate::gate::{Behind, MemberIdentity};
use crate::graph::Graph;
use crate::model::{EdgeKind, MemberName, MemberPlan};
use crate::store::LatestPlan;

/// Finds what the base branch has gained since the pull request left it, or landed on it.
pub async fn behind(commits: &Commits, planned: &[MemberPlan]) -> Result<Behind> {
    gained(commits, commits.known(), &commits.tip, planned).await
}

/// Whether the plan is of the branch, and merging has linked its members to others.
pub async fn merge_adds_links(commits: &Commits, latest: Option<&LatestPlan>) -> Result<bool> {
    let (Some(Merged { landed, .. }), Some(latest)) = (&commits.merged, latest) else {
        return Ok(false);
    };
    Ok(latest.commit != landed.id
        && !gained(commits, &commits.head, landed, &latest.plan.members).await?.links.is_empty())
}

async fn gained(
    commits: &Commits,
    known: &Revision,
    tip: &Revision,
    planned: &[MemberPlan],
) -> Result<Behind> {
    let changed = commits.changed(tip, known).await?;
    // Asked both ways, so that a member which the base branch has removed is found too.
    let members = &changed | &commits.changed(known, tip).await?;
    let Some(first) = members.first() else { return Ok(Behind::default()) };
    let graph = async |it: &Revision| commits.engine.graph(&it.offline(&commits.rules)).await;
    let users = unplanned_users(commits, tip, changed, planned).await?;
    let all =
        |other: &MemberName| planned.iter().map(|it| (it.name.clone(), other.clone())).collect();
    let links = match (users.first(), graph(known).await?, graph(tip).await?) {
        (Some(user), ..) => all(user),
        (None, Some(known), Some(tip)) => links(planned, &known, &tip),
        // A cycle hides the edges, so any member may have gained one.
        (None, ..) => all(&first.member),
    };
    Ok(Behind { members, links })
}

/// The members that are not `planned`, although `tip` has `changed` them and they are made from a
/// file that the pull request changes. Merging would change them unplanned.
pub async fn unplanned_users(
    commits: &Commits,
    tip: &Revision,
    mut changed: BTreeSet<MemberIdentity>,
    planned: &[MemberPlan],
) -> Result<Vec<MemberName>> {
    // An app need not have a stack in each of its environments.
    let is_its_app = |app: &MemberIdentity, it: &MemberPlan| {
        !app.stands_for.is_empty() && app.member.local() == it.component
    };
    changed.retain(|member| !planned.iter().any(|it| member.is(it) || is_its_app(member, it)));
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let users = commits.touched(tip, tip, commits.changes()).await?;
    Ok(users.intersection(&changed).map(|it| it.member.clone()).collect())
}

/// For each planned member, one that `tip` has newly made depend on it, or an upstream that `tip`
/// has taken away.
fn links(planned: &[MemberPlan], known: &Graph, tip: &Graph) -> BTreeMap<MemberName, MemberName> {
    let (old, new) = (edges(known), edges(tip));
    let kept = BTreeSet::from_iter(stacks(tip).map(|(_, stack)| stack));
    let lost: BTreeSet<_> =
        stacks(known).filter(|(_, it)| !kept.contains(it)).map(|(name, _)| name.clone()).collect();
    let link = |member: &MemberPlan| {
        let reader =
            new.difference(&old).find(|(from, ..)| from.is(member)).map(|(_, to, _)| &to.member);
        let upstreams = member.edges.iter().filter(|edge| edge.kind != EdgeKind::After);
        let other =
            reader.or(upstreams.map(|edge| &edge.from).find(|from| from.is_among(&lost)))?;
        Some((member.name.clone(), other.clone()))
    };
    planned.iter().filter_map(link).collect()
}

/// Each edge as its upstream, its dependent and what is read. `after` has a rule of its own.
fn edges(graph: &Graph) -> BTreeSet<(MemberIdentity, MemberIdentity, &str)> {
    let place = |name| MemberIdentity::from(&*graph.nodes[name].member);
    let all = graph.edges.iter().flat_map(|(to, edges)| edges.iter().map(move |edge| (to, edge)));
    let all = all.filter(|(_, edge)| edge.kind != EdgeKind::After);
    all.map(|(to, edge)| (place(&edge.from), place(to), edge.reason.as_str())).collect()
}

/// The environment and stack of each member that is not to be deleted.
fn stacks(graph: &Graph) -> impl Iterator<Item = (&MemberName, (&str, &str))> {
    let kept = graph.config.members.values().filter(|member| !member.destroy);
    kept.map(|it| {
        let stack = if it.stands_for().is_some() { it.name.local() } else { &it.stack };
        (&it.name, (it.environment.as_str(), stack))
    })
}
