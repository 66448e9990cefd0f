//! The planner, the applier and the janitor. They know nothing of GitHub.

mod apply;
mod assets;
mod cleanup;
mod credentials;
mod drift;
mod fetch;
mod guard_process;
mod journal;
mod left_out;
mod limits;
mod load;
mod objects;
mod origin;
mod past;
mod policies;
mod recover;
mod request;
mod reuse;
mod session;
mod status;
mod strays;
mod summaries;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use tokio::sync::OnceCell;

pub use credentials::CredentialSource;
pub use guard_process::{RULES_COMMAND, serve_rules};
pub use journal::{Execution, Journal, MemoryJournal, PendingChangeSet, Step};
pub use origin::RunOrigin;
pub use past::StackPast;
pub use policies::PolicySource;
pub use request::{Applied, Base, Checkout, Packages, Progress, Run, Selection};
pub use reuse::{KeptAnswer, Reuse};
pub use verdict::ApplyOutcome;

use crate::aws::Aws;
use crate::budget::{self, block_in_place};
use crate::gate::Authorization;
use crate::graph::{Graph, MemberNode, select, unused_parameters};
use crate::model::{MemberName, Plan, Problem};
use crate::package::{self, Objects, TemplateCache};
use crate::planner::context::Purpose;
pub use left_out::moves_shared_values;
pub use limits::TimeLimits;
use session::EngineSession;

/// The planner and applier of one process. It holds the clients, the rate limiters and the caches.
pub struct Engine {
    limits: TimeLimits,
    credentials: CredentialSource,
    /// Loaded on first use: looking for a region can reach the network, which offline work must not.
    aws: OnceCell<Aws>,
    templates: Arc<TemplateCache>,
    /// See [`Self::for_one_check`].
    is_for_check: bool,
    schemas: Mutex<BTreeMap<(String, String), CachedSchema>>,
}

struct CachedSchema {
    read: Instant,
    schema: Option<Arc<str>>,
}

impl Engine {
    /// Makes an engine with the time limits that the environment variables set.
    pub fn from_env() -> Result<Self> {
        let (credentials, aws, templates, is_for_check, schemas) = Default::default();
        Ok(Self {
            limits: TimeLimits::from_env()?,
            credentials,
            aws,
            templates,
            is_for_check,
            schemas,
        })
    }

    /// Makes it load on every core, and keep nothing for a later run. Only a terminal may.
    pub fn for_one_check(self) -> Self {
        Self { is_for_check: true, ..self }
    }

    /// Makes it reach environments in another way than through their roles. Only a terminal may.
    pub fn with_credentials(self, credentials: CredentialSource) -> Self {
        Self { credentials, ..self }
    }

    /// The SDK's settings, which the first call loads.
    pub async fn aws(&self) -> &Aws {
        self.aws.get_or_init(|| Aws::load(self.limits.request)).await
    }

    /// Plans the selected members. It makes no AWS call for an environment that has a
    /// [`crate::graph::Restriction`], so with one on each this is the offline check. Trouble with a
    /// member, AWS's refusals included, is in the plan; `Err` is a failure of the journal. A
    /// cancelled run cleans up and returns early.
    pub async fn plan(&self, tree: &Checkout, selection: &Selection, run: &Run) -> Result<Plan> {
        Ok(self.plan_and_package(tree, selection, run).await?.0)
    }

    /// Plans as [`Self::plan`] does, and also returns what was packaged on the way.
    pub async fn plan_and_package(
        &self,
        tree: &Checkout,
        selection: &Selection,
        run: &Run,
    ) -> Result<(Plan, Packages)> {
        let made = budget::until(&run.cancel, self.make_plan(tree, selection, run)).await;
        made.unwrap_or_else(|| Ok((Plan::cancelled(), Packages::new())))
    }

    async fn make_plan(
        &self,
        tree: &Checkout,
        selection: &Selection,
        run: &Run,
    ) -> Result<(Plan, Packages)> {
        let mut session = EngineSession::begin(self, tree, run, Purpose::Plan).await?;
        session.only = selection.only.as_ref();
        let nodes = self.nodes(tree).await?;
        let (mut plan, members) = (Plan::default(), &tree.config.members);
        let mut seeds: BTreeSet<MemberName> = members.keys().cloned().collect();
        if let Some(base) = &selection.base {
            seeds = base.touched(&nodes, tree);
            plan.problems = block_in_place(|| left_behind(tree, base, &nodes));
            let before = selection.before_merge.as_ref().unwrap_or(&base.config);
            session.keep_rewired_masked(select::once_foreign(&tree.config, before));
        }
        seeds.extend(
            members.values().filter(|it| it.is_meant(&selection.also)).map(|it| it.name.clone()),
        );
        seeds.retain(|name| session.only.is_none_or(|only| only.contains(name)));
        if seeds.is_empty() {
            return Ok((plan, Packages::new()));
        }
        plan.problems.extend(unused_parameters(&nodes));
        let solve = async {
            let graph = load::graph(&session, nodes, &seeds).await?;
            let members = session.solve(&graph, &seeds).await?;
            plan.members.extend(members.into_values().map(|planned| planned.plan));
            if let Some(only) = session.only {
                plan.problems.extend(left_out::warnings(&graph, &plan, only));
            }
            let base = selection.base.as_ref().map(|base| &base.config);
            let configs = [&tree.config].into_iter().chain(base).chain(&selection.before_merge);
            let apps = Vec::from_iter(configs.flat_map(|it| it.apps.iter().chain(&it.merged_apps)));
            let planned = Vec::from_iter(plan.members.iter().map(|member| member.name.clone()));
            plan.app_stacks = strays::list(&session, &graph, &apps, &planned).await;
            let was_member = |stack: &str| {
                base.is_some_and(|it| it.members.values().any(|it| it.stack == stack))
            };
            plan.problems.extend(strays::warnings(&plan.app_stacks, was_member));
            anyhow::Ok(())
        };
        if let Err(error) = solve.await {
            plan.problems.insert(0, error.downcast::<Problem>()?);
        }
        Ok((plan, session.packages()))
    }

    /// The members whose own files or configuration differ from `base`. Offline.
    pub async fn touched(&self, tree: &Checkout, base: &Base) -> Result<BTreeSet<MemberName>> {
        Ok(base.touched(&self.nodes(tree).await?, tree))
    }

    /// The edges that the files alone tell, or `None` where they make a cycle. Offline.
    pub async fn graph(&self, tree: &Checkout) -> Result<Option<Graph>> {
        let nodes = self.nodes(tree).await?;
        Ok(block_in_place(|| Graph::new(tree.config.clone(), nodes)).ok())
    }

    /// Reads every member's templates that are in S3, as a plan does. Returns them by environment.
    pub async fn read_templates(
        &self,
        tree: &Checkout,
        run: &Run,
    ) -> Result<Vec<(String, Objects)>> {
        let session = EngineSession::begin(self, tree, run, Purpose::Plan).await?;
        let mut nodes = self.nodes(tree).await?;
        let read = objects::read_templates(&session, &mut nodes, |_| true).await.objects;
        Ok(read.into_iter().map(|(site, objects)| (site.environment, objects)).collect())
    }

    /// Applies what the gate cleared. Run again with the same journal after a crash, it goes on where
    /// that left off.
    pub async fn apply(
        &self,
        tree: &Checkout,
        authorization: &Authorization,
        run: &Run,
    ) -> Result<Applied> {
        let session = EngineSession::begin(self, tree, run, Purpose::Apply).await?;
        authorization.members().iter().for_each(|cleared| session.keep_masked(cleared.member()));
        let applied = apply::apply(&session, authorization).await;
        let discarded = session.discard_unused().await;
        let mut applied = applied?;
        discarded?;
        applied.members.iter_mut().for_each(|member| session.add_warnings(member));
        Ok(applied)
    }

    /// Deletes a change set that a dead job left, and the empty stack that came with it.
    pub async fn sweep(&self, pending: &PendingChangeSet) -> Result<()> {
        cleanup::sweep(&self.aws().await.connect(&pending.access).await?, pending, None).await
    }
}

impl Base {
    /// Those of a tree's members whose own files or configuration differ from this. It blocks.
    pub fn touched(&self, nodes: &[MemberNode], tree: &Checkout) -> BTreeSet<MemberName> {
        block_in_place(|| select::touched(nodes, &tree.config, &self.config, &self.changes))
    }
}

fn left_behind(tree: &Checkout, base: &Base, nodes: &[MemberNode]) -> Vec<Problem> {
    let templates = select::unclaimed(nodes, &base.changes)
        .filter(|path| package::is_template(&*tree.files, path));
    let note = Problem::note("No component uses this template, so it is not planned.");
    let notes = templates.map(|path| note.clone().in_file(path));
    let kept = select::kept_settings(&tree.config, &base.config);
    select::abandoned(&tree.config, &base.config).into_iter().chain(kept).chain(notes).collect()
}

fn unique_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}
