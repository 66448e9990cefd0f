//! Physical names that pass from one member's stack to another's.
//!
//! CloudFormation refuses a change set that creates a name which is taken. So the new owner must come
//! after the old one, and is forecast until then.

use std::collections::{BTreeMap, BTreeSet};

use super::context::{Context, NameTransfers, Planned};
use crate::catalog::NameScope;
use crate::forecast::{Named, physical_names};
use crate::model::{Edge, EdgeKind, MemberName, Operation, StackKey};
use crate::template::StackInputs;

/// Finds the members that take a name which another planned member's stack has now.
pub fn transfers(cx: &Context) -> BTreeMap<MemberName, NameTransfers> {
    let planned =
        Vec::from_iter(cx.members.values().flatten().filter(|it| it.plan.spec().is_some()));
    let stacks = Vec::from_iter(planned.iter().map(|Planned { analysis, .. }| {
        [&analysis.before, &analysis.after]
            .map(|it| it.as_ref().map(StackInputs::evaluate).unwrap_or_default())
    }));
    let names =
        Vec::from_iter(stacks.iter().map(|sides| sides.each_ref().map(|it| physical_names(it))));
    let mut owners = BTreeMap::new();
    for (at, [held, _]) in names.iter().enumerate() {
        let sure = held.iter().filter(|(_, it)| is_shared(it) && it.resource.condition.is_none());
        owners.extend(
            sure.map(|(name, old)| ((name, scope(name.0, &planned[at].plan.stack)), (at, old))),
        );
    }

    let mut found = BTreeMap::<_, NameTransfers>::new();
    for (Planned { plan, .. }, [held, wanted]) in planned.iter().zip(&names) {
        for (name, new) in wanted.iter().filter(|(name, _)| !held.contains_key(*name)) {
            let Some(&(at, old)) = owners.get(&(name, scope(name.0, &plan.stack))) else {
                continue;
            };
            if plan.spec().is_some_and(|spec| new.is_imported(&spec.settings)) {
                continue;
            }
            let (owner, address, taker) = (&planned[at].plan.name, old.address, &plan.name);
            let transfers = found.entry(taker.clone()).or_default();
            let how = if names[at][1].contains_key(name) {
                format!("which `{address}` in `{owner}` has and keeps. Choose another name.")
            } else if old.is_retained(&stacks[at][1]) {
                format!(
                    "which `{address}` keeps, since `{owner}` retains it. Apply `{owner}` first, \
                     and then `import` the resource."
                )
            } else if planned[at].operation() == Some(Operation::Destroy)
                || comes_after(cx, taker, owner)
            {
                let reason = format!("takes the name of `{address}`, which `{owner}` frees");
                transfers.waits.push(Edge { from: owner.clone(), kind: EdgeKind::Release, reason });
                continue;
            } else {
                format!(
                    "which `{address}` has until `{owner}` is applied. To keep the resource, retain \
                     it and import it. To delete it and make a new one, add `{owner}` to the \
                     `depends_on` of `{taker}`."
                )
            };
            transfers.problems.push(new.clash(&how));
        }
    }
    found
}

/// Whether no other stack can have a resource of this name.
fn is_shared(named: &Named) -> bool {
    named.is_unique && named.name.value.is_known()
}

/// The account and the region within which a type's names are unique. Empty stands for all.
fn scope<'a>(resource_type: &str, stack: &'a StackKey) -> [&'a str; 2] {
    match NameScope::of(resource_type) {
        NameScope::Region => [&stack.account, &stack.region],
        NameScope::Account => [&stack.account, ""],
        NameScope::Everywhere => ["", ""],
    }
}

/// Whether `member` depends on `first`, however indirectly.
fn comes_after(cx: &Context, member: &MemberName, first: &MemberName) -> bool {
    let (mut seen, mut waiting) = (BTreeSet::new(), vec![member]);
    while let Some(next) = waiting.pop() {
        let upstream = cx.graph.edges[next].iter().map(|edge| &edge.from);
        waiting.extend(upstream.filter(|from| seen.insert(*from)));
    }
    seen.contains(first)
}
