//! Joins the causes that each member's review holds into one chain, across members.

use super::shown::happens;
use crate::model::prose::code;
use crate::model::review::{Cause, CauseOrigin};
use crate::model::{Action, Address, Entry, Hole, Input, MemberPlan, Plan};

/// More is no longer a sentence, and each link has a line of its own anyway.
const LINKS: usize = 3;

/// Says why a resource changes, such as `` `TopicArn` comes from `network`, whose `Topic` is replaced
/// ``. Returns `None` where the resource itself was edited.
pub(super) fn because(plan: &Plan, member: &MemberPlan, entry: &Entry) -> Option<String> {
    chain(plan, member, entry, LINKS)
}

/// Whether the attribute is listed only for reading a resource that is updated in place.
pub(super) fn is_doubtful(member: &MemberPlan, entry: &Entry, attribute: &str) -> bool {
    let mut causes =
        member.review.resources.get(&entry.address).into_iter().flat_map(|it| &it.causes);
    let telling = causes.find(|cause| cause.attribute == attribute);
    matches!(telling, Some(Cause { origin: CauseOrigin::Resource(address), .. })
        if find(member, address).is_some_and(|source| source.action == Action::Update))
}

fn chain(plan: &Plan, member: &MemberPlan, entry: &Entry, links: usize) -> Option<String> {
    let links = links.checked_sub(1)?;
    let Cause { attribute, origin } =
        member.review.resources.get(&entry.address)?.causes.first()?;
    let source = match (origin, hole(member, origin)) {
        (_, Some(hole)) => {
            let whose = feeder(plan, hole)
                .map(|entry| format!(", whose {} {}", code(&entry.address), happens(entry)));
            format!("comes from {}{}", code(hole.from.as_str()), whose.unwrap_or_default())
        }
        (CauseOrigin::Resource(address), _) => {
            let story = story(plan, member, find(member, address)?, links);
            format!("refers to {}, which {story}", code(address))
        }
        (CauseOrigin::Parameter(name), _) if name == attribute => {
            "changes with its parameter".into()
        }
        (CauseOrigin::Parameter(name), _) => format!("changes with parameter {}", code(name)),
        (CauseOrigin::Lookup(name), _) => format!("changes with {}", code(name)),
    };
    Some(format!("{} {source}", code(attribute)))
}

fn story(plan: &Plan, member: &MemberPlan, entry: &Entry, links: usize) -> String {
    match chain(plan, member, entry, links) {
        Some(because) => format!("{} because {because}", happens(entry)),
        None => happens(entry),
    }
}

fn hole<'a>(member: &'a MemberPlan, origin: &CauseOrigin) -> Option<&'a Hole> {
    let spec = member.spec()?;
    match origin {
        CauseOrigin::Resource(_) => None,
        CauseOrigin::Parameter(name) => spec.parameters.get(name)?.holes().next(),
        CauseOrigin::Lookup(name) => spec.lookups.iter().find_map(|(key, input)| match input {
            Input::Hole(hole) if key.name() == name => Some(hole),
            _ => None,
        }),
    }
}

/// The worst change under the value that fills a hole.
fn feeder<'a>(plan: &'a Plan, hole: &Hole) -> Option<&'a Entry> {
    let upstream = plan.member(&hole.from)?;
    let addresses = upstream.review.feeds.get(hole.reads.name())?;
    let entries = addresses.iter().filter_map(|address| find(upstream, address));
    entries.max_by_key(|entry| (entry.action != Action::Update, entry.action))
}

fn find<'a>(member: &'a MemberPlan, address: &Address) -> Option<&'a Entry> {
    let entries = &member.spec()?.entries;
    let at = entries.binary_search_by(|entry| entry.address.cmp(address)).ok()?;
    member.impacts.of(address).expected(&entries[at])
}
