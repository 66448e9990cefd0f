//! Takes CloudFormation's answers from an earlier plan where they still hold, and collects new ones.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::join_all;

use super::session::EngineSession;
use crate::graph::Graph;
use crate::model::{Activity, Digest, MemberName};
use crate::planner::context::{Members, Purpose};
use crate::planner::queries::{ChangeSetRequest, ChangeSetResult, Fetched};
use crate::planner::reuse;

/// CloudFormation's answer to one change set. It has no `Debug`, since it may hold secrets.
#[derive(Clone)]
pub struct KeptAnswer {
    /// Of all that went into it.
    pub key: Digest,
    pub text: String,
    /// Neither the text nor the key may be stored.
    pub is_secret: bool,
}

/// The answers that one plan may reuse, and those that take their place. An apply ignores it.
pub struct Reuse {
    earlier: BTreeMap<MemberName, KeptAnswer>,
    /// `None` where a member's earlier answer is void, and there is no new one to keep.
    replaced: Mutex<BTreeMap<MemberName, Option<NewAnswer>>>,
}

struct NewAnswer {
    /// The [`ChangeSetRequest::key`] that it answers.
    request: Digest,
    answer: KeptAnswer,
}

impl Reuse {
    pub fn new(earlier: BTreeMap<MemberName, KeptAnswer>) -> Self {
        Self { earlier, replaced: Mutex::default() }
    }

    pub fn earlier(&self) -> &BTreeMap<MemberName, KeptAnswer> {
        &self.earlier
    }

    /// Hands over what is to be kept in place of each earlier answer that no longer holds.
    pub fn take_replacements(&self) -> BTreeMap<MemberName, Option<KeptAnswer>> {
        let replaced = std::mem::take(&mut *self.replaced());
        replaced.into_iter().map(|(member, new)| (member, new.map(|it| it.answer))).collect()
    }

    fn replaced(&self) -> MutexGuard<'_, BTreeMap<MemberName, Option<NewAnswer>>> {
        self.replaced.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the run's answers, unless it keeps none or is an apply.
pub fn of<'a>(session: &EngineSession<'a>) -> Option<&'a Reuse> {
    session.run.reuse.as_deref().filter(|_| session.purpose == Purpose::Plan)
}

/// Adds to a request's basis who asks, and which release reads the answer.
async fn key(
    session: &EngineSession<'_>,
    graph: &Graph,
    request: &ChangeSetRequest,
) -> Option<Digest> {
    let basis = request.basis?;
    let clients = session.clients(&graph.nodes[&request.member].site()).await.ok()?;
    let asker = (&clients.account, &clients.region, &clients.access.role, &clients.access.profile);
    Some(Digest::of("stackgate.answer.v1", &(basis, asker, env!("CARGO_PKG_VERSION"))))
}

/// Adds to `fetched` each earlier answer that holds for one of the requests. Returns whether there
/// was any.
pub async fn recall(
    session: &EngineSession<'_>,
    graph: &Graph,
    requests: &[ChangeSetRequest],
    fetched: &mut Fetched,
) -> bool {
    let Some(kept) = of(session) else { return false };
    let recalled = requests.iter().map(async |request| {
        let (member, key) = (&request.member, key(session, graph, request).await?);
        let answer = reuse::read(&kept.earlier.get(member).filter(|it| it.key == key)?.text)?;
        // An upload that has gone or been altered must fail this plan as it would any other.
        session.prepare(&graph.nodes[member], &request.package).await.ok()?;
        kept.replaced().remove(member);
        session.stage(member, Activity::Planned);
        Some((request.key, Arc::new(answer)))
    });
    let recalled = Vec::from_iter(join_all(recalled).await.into_iter().flatten());
    let is_any = !recalled.is_empty();
    fetched.answers.extend(recalled);
    is_any
}

/// Puts a new answer in the place of the member's earlier one. It counts as secret until [`classify`].
pub async fn note(
    session: &EngineSession<'_>,
    graph: &Graph,
    request: &ChangeSetRequest,
    answer: &ChangeSetResult,
) {
    let Some(kept) = of(session) else { return };
    let new = key(session, graph, request).await.and_then(|key| {
        let answer = KeptAnswer { key, text: reuse::write(answer)?, is_secret: true };
        Some(NewAnswer { request: request.key, answer })
    });
    kept.replaced().insert(request.member.clone(), new);
}

/// Finds which answers may be stored. Only a finished plan knows all that is secret.
pub fn classify(session: &EngineSession<'_>, members: &Members) {
    let Some(kept) = of(session) else { return };
    let mut replaced = kept.replaced();
    for (member, planned) in members {
        let Some(request) = &planned.analysis.request else { continue };
        let is_secret = || reuse::may_hold_secret(&planned.analysis);
        match replaced.get_mut(member) {
            Some(Some(new)) => new.answer.is_secret = new.request != request.key || is_secret(),
            // The config may only now tell that a deployed value is a secret.
            None if kept.earlier.get(member).is_some_and(|it| !it.is_secret) && is_secret() => {
                replaced.insert(member.clone(), None);
            }
            Some(None) | None => {}
        }
    }
}
