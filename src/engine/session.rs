//! One run's connections and change sets, and the loop that answers the planner.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::{OnceCell, Semaphore};

use super::policies::{self, PolicyCache};
use super::{
    Checkout, Engine, Packages, PendingChangeSet, Run, assets, cleanup, fetch, reuse, unique_id,
};
use crate::aws::{AwsAccess, AwsClients, AwsError, ChangeSet};
use crate::budget::block_in_place;
use crate::config::SCRATCH_PREFIX;
use crate::graph::{EnvironmentRegion, Graph, MemberNode};
use crate::model::{Activity, Digest, MemberName, MemberPlan, Problem, ProgressEvent};
use crate::package::assets::Asset;
use crate::package::{Package, UploadCache};
use crate::planner::context::{Members, Purpose};
use crate::planner::live::LiveStack;
use crate::planner::pass::{Pass, run_pass};
use crate::planner::queries::{ChangeSetRequest, ChangeSetResult, Fetched};

/// Another execution on a stack deletes its change sets. The stack is then read again.
const OVERTAKEN_LIMIT: usize = 3;
const KEPT_OVERTAKEN: &str = "Other operations on the stack kept replacing the change set.";
/// Members that are packaged at a time. Each may take a temporary file as large as its code.
const CONCURRENT_PACKAGES: usize = 4;

/// The state of one plan or apply: its connections, packages and change sets.
pub struct EngineSession<'a> {
    pub engine: &'a Engine,
    pub tree: &'a Checkout,
    pub run: &'a Run,
    pub purpose: Purpose,
    /// See [`super::Selection::only`].
    pub only: Option<&'a BTreeSet<MemberName>>,
    pub policies: PolicyCache,
    pub uploads: Arc<UploadCache>,
    pub packagers: Semaphore,
    pub published: assets::Published,
    memory: Mutex<SessionCache>,
}

/// The clients of one role in one region, or why there are none.
type Connection = OnceCell<Result<Arc<AwsClients>, String>>;

#[derive(Default)]
struct SessionCache {
    clients: BTreeMap<(EnvironmentRegion, Purpose), Arc<Connection>>,
    /// What each [`EngineSession::solve`] starts from. It has nothing of the deployed stacks.
    lasting: Fetched,
    /// The change sets that an apply may execute, by [`ChangeSetRequest::key`].
    kept: BTreeMap<Digest, Kept>,
    warnings: BTreeMap<MemberName, Vec<Problem>>,
    /// The last value seen of an output, and since when it has had it, by stack id and name.
    outputs: BTreeMap<(String, String), (String, Timestamp)>,
}

/// A change set that an apply has made and may execute.
pub struct Kept {
    member: MemberName,
    clients: Arc<AwsClients>,
    pub pending: PendingChangeSet,
    pub change_set: ChangeSet,
}

impl<'a> EngineSession<'a> {
    /// First clears away what an earlier attempt at the same job left.
    pub async fn begin(
        engine: &'a Engine,
        tree: &'a Checkout,
        run: &'a Run,
        purpose: Purpose,
    ) -> Result<Self> {
        let mut leftovers = run.journal.pending().await?;
        // An empty stack can go only once all of its change sets have.
        leftovers.sort_by_key(|pending| pending.made_stack);
        for pending in leftovers {
            let name = &pending.change_set;
            match engine.sweep(&pending).await {
                Ok(()) => run.journal.remove_pending(name).await?,
                Err(error) => tracing::warn!("Left change set `{name}` to the janitor: {error:#}"),
            }
        }
        let (policies, uploads, published, memory) = Default::default();
        let packagers = Semaphore::new(CONCURRENT_PACKAGES);
        Ok(Self {
            engine,
            tree,
            run,
            purpose,
            only: None,
            policies,
            uploads,
            packagers,
            published,
            memory,
        })
    }

    fn memory(&self) -> MutexGuard<'_, SessionCache> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reports what is being done for a member.
    pub fn stage(&self, member: &MemberName, stage: Activity) {
        (self.run.progress)(ProgressEvent::Stage { member: member.clone(), stage });
    }

    /// Notes a warning for a member's plan.
    pub fn warn(&self, member: &MemberName, message: String) {
        self.memory().warnings.entry(member.clone()).or_default().push(Problem::warning(message));
    }

    /// Keeps masked what an approved plan found to be secret, whose source this apply may remove.
    pub fn keep_masked(&self, approved: &MemberPlan) {
        let names = approved.inherited_secrets.clone();
        self.memory().lasting.inherited_secrets.insert(approved.name.clone(), names);
    }

    /// Keeps masked the deployed values of these parameters, whose sources the config no longer names.
    pub fn keep_rewired_masked(&self, parameters: BTreeMap<MemberName, BTreeSet<String>>) {
        self.memory().lasting.once_foreign = parameters;
    }

    /// Remembers which of these members' values are secret, for when a reader is planned alone.
    pub fn keep_published_masked(&self, members: &Members) {
        for (name, planned) in members.iter().filter(|(_, planned)| planned.has_changes()) {
            let names = planned.secrets.outputs.clone();
            self.memory().lasting.published_secrets.insert(name.clone(), names);
        }
    }

    /// The members that have been packaged so far.
    pub fn packages(&self) -> Packages {
        let made = self.memory().lasting.packages.clone().into_iter();
        made.filter_map(|(member, package)| Some((member, package.ok()?))).collect()
    }

    /// Moves the warnings about a member into its plan.
    pub fn add_warnings(&self, plan: &mut MemberPlan) {
        plan.problems.extend(self.memory().warnings.remove(&plan.name).unwrap_or_default());
    }

    /// Since when an output is known to have had its present value. CloudFormation tells only when
    /// its stack was last updated, but an update that this run saw leave it alone does not count.
    pub fn output_unchanged_since(&self, stack: &LiveStack, output: &str) -> Option<Timestamp> {
        let now = (stack.outputs.get(output)?.clone(), stack.updated.or(stack.created)?);
        let mut memory = self.memory();
        let seen =
            memory.outputs.entry((stack.id.clone(), output.to_owned())).or_insert(now.clone());
        if seen.0 != now.0 {
            *seen = now;
        }
        Some(seen.1)
    }

    /// Connects to the account and region of a planned member's stack.
    pub async fn clients_for(&self, member: &MemberPlan) -> Result<Arc<AwsClients>> {
        let (environment, region) = (member.environment.clone(), member.stack.region.clone());
        self.clients(&EnvironmentRegion { environment, region }).await
    }

    /// Connects to an environment's account in a region, once for each run.
    pub async fn clients(&self, site: &EnvironmentRegion) -> Result<Arc<AwsClients>> {
        self.clients_as(site, self.purpose).await
    }

    /// Connects as [`Self::clients`] does, with the role of another purpose.
    pub async fn clients_as(
        &self,
        site: &EnvironmentRegion,
        purpose: Purpose,
    ) -> Result<Arc<AwsClients>> {
        let cell = self.memory().clients.entry((site.clone(), purpose)).or_default().clone();
        let connect = async || {
            let (name, environments) = (&site.environment, &self.tree.config.environments);
            let environment =
                environments.get(name).ok_or(format!("There is no environment `{name}`."))?;
            let source = self.engine.credentials;
            let access = AwsAccess {
                region: Some(site.region.clone()).filter(|region| !region.is_empty()),
                account: environment.account().map(str::to_owned),
                role: source.role(environment, purpose).map(str::to_owned),
                profile: source.profile(environment).map(str::to_owned),
                session: self.run.session.clone(),
            };
            let clients = self.engine.aws().await.connect(&access).await;
            let unreachable = |error| format!("Environment `{name}` cannot be reached: {error:#}");
            clients.map(Arc::new).map_err(unreachable)
        };
        cell.get_or_init(connect).await.clone().map_err(anyhow::Error::msg)
    }

    /// Plans `seeds` against what is deployed now. A change set that this session has already made
    /// for the very same inputs is used again, and so is an answer in [`Run::reuse`]. An error is a
    /// [`Problem`] of the plan as a whole, or else a failure of the journal.
    pub async fn solve(&self, graph: &Graph, seeds: &BTreeSet<MemberName>) -> Result<Members> {
        let (mut graph, mut fetched) = (Cow::Borrowed(graph), self.memory().lasting.clone());
        let mut overtaken: BTreeMap<MemberName, usize> = BTreeMap::new();
        fetched.keeps_answers = reuse::of(self).is_some();
        loop {
            let pass =
                block_in_place(|| run_pass(&graph, seeds, self.only, &fetched, self.purpose));
            if self.run.cancel.is_cancelled() {
                return Err(Problem::cancelled().into());
            }
            match pass {
                Pass::Done(mut members) => {
                    block_in_place(|| reuse::classify(self, &members));
                    let judged = policies::judge(self, &graph, &mut members);
                    if self.run.cancel.run_until_cancelled(judged).await.is_none() {
                        continue;
                    }
                    if self.purpose == Purpose::Plan {
                        super::drift::warn(self, &mut members).await;
                    }
                    members.values_mut().for_each(|member| self.add_warnings(&mut member.plan));
                    return Ok(members);
                }
                Pass::Relink(found) => {
                    graph = Cow::Owned(graph.into_owned().learn(found)?);
                    fetched.taints = Arc::default();
                }
                Pass::Ask(asked) => {
                    fetch::answer(self, &graph, asked, &mut fetched).await;
                    if !graph.foreign.is_empty() {
                        fetched.taints = Arc::default();
                    }
                    self.memory().lasting.packages.extend(fetched.packages.clone());
                    self.memory().lasting.assets.extend(fetched.assets.clone());
                }
                Pass::Propose(requests) => {
                    // These go first, since they may show that others need no change set.
                    if reuse::recall(self, &graph, &requests, &mut fetched).await {
                        continue;
                    }
                    let answers = requests.iter().map(|request| self.propose(&graph, request));
                    for (request, answer) in requests.iter().zip(join_all(answers).await) {
                        let times = overtaken.entry(request.member.clone()).or_default();
                        let gave_up = || ChangeSetResult::Unanswered(KEPT_OVERTAKEN.to_owned());
                        let answer = answer?.or((*times == OVERTAKEN_LIMIT).then(gave_up));
                        if let Some(answer) = answer {
                            reuse::note(self, &graph, request, &answer).await;
                            fetched.answers.insert(request.key, Arc::new(answer));
                        } else {
                            *times += 1;
                            fetched.forget(&graph.nodes[&request.member]);
                        }
                    }
                    self.memory().lasting.answers.extend(fetched.answers.clone());
                    fetched.processed.extend(self.memory().lasting.processed.clone());
                }
            }
        }
    }

    /// Creates a change set and reads its result. Returns `None` where it was overtaken.
    async fn propose(
        &self,
        graph: &Graph,
        request: &ChangeSetRequest,
    ) -> Result<Option<ChangeSetResult>> {
        let (member, node) = (&request.member, &graph.nodes[&request.member]);
        let clients = match self.prepare(node, &request.package).await {
            Ok(clients) => clients,
            Err(error) => return Ok(Some(ChangeSetResult::Unanswered(format!("{error:#}")))),
        };
        // The roles' policies tell the two kinds apart by name: what the plan role made is never executed.
        let id = unique_id();
        let kind = if self.purpose == Purpose::Plan { "plan" } else { "apply" };
        let scratch_name = request.scratch.then(|| format!("{SCRATCH_PREFIX}{id}"));
        let pending = PendingChangeSet {
            change_set: format!("stackgate-{kind}-{id}"),
            stack: scratch_name.unwrap_or_else(|| node.key.name.clone()),
            made_stack: request.scratch || !request.exists,
            access: clients.access.clone(),
        };
        self.run.journal.add_pending(&pending).await?;
        self.stage(member, Activity::CreatingChangeSet);
        let description = self.run.origin.description(&node.files());
        let (name, stack) = (&pending.change_set, &pending.stack);
        let created = clients.create_change_set(name, stack, &description, request).await;
        let change_set = match created {
            Ok(change_set) => change_set,
            Err(error) => {
                self.discard(member, &clients, &pending, None).await?;
                let busy = error.message.contains("_IN_PROGRESS state");
                let answer = match error.is("ValidationError") {
                    true => ChangeSetResult::rejected(error.message),
                    false => ChangeSetResult::Unanswered(error.to_string()),
                };
                return Ok((!busy).then_some(answer));
            }
        };
        let unanswered = |error: AwsError| Some(ChangeSetResult::Unanswered(error.to_string()));
        let mut answer = clients.answer(&change_set.arn).await.unwrap_or_else(unanswered);
        if answer.as_ref().is_some_and(|answer| request.needs_processed(answer)) {
            let processed = fetch::processed(&clients, &change_set).await;
            self.memory().lasting.processed.extend(processed.map(|it| (request.key, it)));
        }
        if let Some(ChangeSetResult::Changes { entries, reported, is_whole, .. }) = &mut answer
            && !request.is_trial
        {
            // The template alone tells what is created or deleted, unless a transform expands it.
            let Package { template, children, .. } = &*request.package;
            if entries.iter().any(|entry| !entry.attributes.is_empty())
                || children.values().chain([template]).any(|it| !it.transforms().is_empty())
            {
                let (values, has_all) = clients.reported(&change_set.arn).await;
                (*reported, *is_whole) = (values, *is_whole && has_all);
            }
            policies::read_processed(self, graph, request, &clients, &change_set.arn).await;
            if self.purpose == Purpose::Apply && !request.scratch {
                self.stage(member, Activity::Ready);
                let kept = Kept { member: member.clone(), clients, pending, change_set };
                self.memory().kept.insert(request.key, kept);
                return Ok(answer);
            }
        }
        self.discard(member, &clients, &pending, Some(&change_set.stack_id)).await?;
        self.stage(member, Activity::Planned);
        Ok(answer)
    }

    /// Connects, and sees that the member's uploads are in the bucket. An apply trusts no object
    /// that it has not read.
    pub async fn prepare(&self, node: &MemberNode, package: &Package) -> Result<Arc<AwsClients>> {
        let clients = self.clients(&node.site()).await?;
        if let Some(bucket) = &package.bootstrap_bucket {
            let uploads = package.uploads.iter().map(|it| Asset::of_upload(it, bucket));
            assets::publish(self, &clients, &Vec::from_iter(uploads)).await?;
            return Ok(clients);
        }
        let bucket = node.environment.artifact_bucket.as_deref().unwrap_or_default();
        let uploads = package.uploads.iter().map(async |upload| {
            if self.purpose == Purpose::Plan {
                let send = || clients.upload(bucket, upload, &self.tree.files);
                self.published.after_the_first(bucket, &upload.key, send).await?;
            } else if clients.upload_checked(bucket, upload, &self.tree.files).await? {
                let url = format!("s3://{bucket}/{}", upload.key);
                let message =
                    format!("`{url}` had been altered. It was uploaded again before use.");
                self.warn(node.name(), message);
            }
            anyhow::Ok(())
        });
        join_all(uploads).await.into_iter().collect::<Result<()>>()?;
        Ok(clients)
    }

    /// Hands a change set over for execution. It is no longer the session's to delete.
    pub fn take(&self, request: &ChangeSetRequest) -> Option<Kept> {
        let mut memory = self.memory();
        memory.lasting.answers.remove(&request.key);
        memory.kept.remove(&request.key)
    }

    /// Deletes the change sets that were kept and never executed.
    pub async fn discard_unused(&self) -> Result<()> {
        let unused = std::mem::take(&mut self.memory().kept);
        let by_member = unused.into_values().into_group_map_by(|kept| kept.member.clone());
        let discards = by_member.into_values().map(async |mut all| {
            all.sort_by_key(|kept| kept.pending.made_stack);
            for kept in all {
                self.discard(&kept.member, &kept.clients, &kept.pending, None).await?;
            }
            Ok(())
        });
        join_all(discards).await.into_iter().collect()
    }

    /// Deletes a change set. A failure is a warning, and its row stays for the janitor.
    pub async fn discard(
        &self,
        member: &MemberName,
        clients: &AwsClients,
        pending: &PendingChangeSet,
        stack_id: Option<&str>,
    ) -> Result<()> {
        let PendingChangeSet { change_set, stack, .. } = pending;
        let Err(error) = cleanup::sweep(clients, pending, stack_id).await else {
            return self.run.journal.remove_pending(change_set).await;
        };
        let left = format!("Change set `{change_set}` of stack `{stack}` may be left behind");
        self.warn(member, format!("{left}: {error:#}"));
        Ok(())
    }
}
