//! What was last done to the stacks that a plan changes. It only reads.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use jiff::Timestamp;

use super::session::EngineSession;
use super::status::{is_completion, last_operations};
use super::{Checkout, Engine, Run};
use crate::model::{CommitSha, Digest, MemberName, MemberPlan, Plan};
use crate::planner::context::Purpose;

/// The past of one stack. The default is that of a stack which does not exist.
#[derive(Debug, Clone, Default)]
pub struct StackPast {
    /// The commit that it was last applied from, where that is known and had all of its files.
    pub commit: Option<CommitSha>,
    /// When its last operation ended, well or not.
    pub operated_at: Option<Timestamp>,
    /// It has the planned template already, with all that this points to.
    pub has_template: bool,
}

impl Engine {
    /// Reads the past of each member that has changes to apply.
    pub async fn pasts(
        &self,
        tree: &Checkout,
        plan: &Plan,
        run: &Run,
    ) -> Result<BTreeMap<MemberName, StackPast>> {
        let session = EngineSession::begin(self, tree, run, Purpose::Plan).await?;
        let pending = || plan.members.iter().filter(|member| member.pending().is_some());
        let pasts = try_join_all(Vec::from_iter(pending().map(|it| past(&session, it)))).await?;
        Ok(pending().map(|member| member.name.clone()).zip(pasts).collect())
    }
}

async fn past(session: &EngineSession<'_>, member: &MemberPlan) -> Result<StackPast> {
    let Some((spec, deployed)) = member.spec().and_then(|it| Some((it, it.deployed.as_ref()?)))
    else {
        return Ok(StackPast::default());
    };
    let (clients, id) = (session.clients_for(member).await?, &deployed.stack_id);
    let (events, template) =
        tokio::try_join!(clients.events_back_to(id, is_completion), clients.template(id))?;
    let (applied, attempted) = last_operations(&events);
    let trace = applied.as_ref().and_then(|it| it.trace.clone()).filter(|it| !it.uncommitted);
    Ok(StackPast {
        commit: trace.and_then(|trace| trace.commit),
        has_template: applied.is_some() && Digest::of_bytes(template) == spec.template,
        operated_at: attempted.or(applied).and_then(|it| it.at),
    })
}
