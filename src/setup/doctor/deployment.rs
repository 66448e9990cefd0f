//! The whole life of one free stack, planned and applied as any other is.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::Diagnosis;
use super::trial::{self, TrialProject};
use crate::aws::{AwsAccess, Polling};
use crate::config::{Environment, FILE};
use crate::engine::{ApplyOutcome, Engine, Run, Selection};
use crate::gate::authorize_saved;
use crate::model::{MemberPlan, Problem, Trace};

/// How long the clean-up waits for a stack that is in an operation, and then for its deletion.
const CLEAN_UP_LIMIT: Duration = Duration::from_mins(10);

/// It is free, holds nothing, and needs no permission of any other service.
const HANDLE: &str = "{Type: 'AWS::CloudFormation::WaitConditionHandle'}";
const CHILD: &str = "{Type: 'AWS::CloudFormation::Stack', Properties: {TemplateURL: child.yaml}}";

const FIX: &str = "Deploy the latest deploy/aws/roles.yaml, and set all three roles. For a nested \
                   stack, the ServicePolicies must allow CloudFormation's own actions.";

/// The steps of the trial, in order.
#[derive(Clone, Copy, PartialEq, Eq, derive_more::Display)]
enum TrialStep {
    #[display("create and tag")]
    Create,
    #[display("update and retag")]
    Update,
    #[display("delete")]
    Delete,
}

struct TrialStack<'a> {
    engine: &'a Engine,
    environment: &'a Environment,
    name: String,
    cancel: &'a CancellationToken,
}

/// Creates, updates and deletes a trial stack, and deletes it after a failure or a cancellation too.
pub async fn examine(
    engine: &Engine,
    environment: &Environment,
    cancel: &CancellationToken,
) -> Vec<Diagnosis> {
    let name = format!("stackgate-doctor-{}", hex::encode(rand::random::<[u8; 4]>()));
    let stack = TrialStack { engine, environment, name, cancel };
    let subject = format!("{}: trial stack", environment.name);
    let mut findings = Vec::new();
    if environment.artifact_bucket.is_none() {
        let detail = "it has no nested template, since there is no `artifact_bucket`";
        findings.push(Diagnosis::warning(&subject, detail, "Deploy deploy/aws/artifacts.yaml."));
    }
    for step in [TrialStep::Create, TrialStep::Update, TrialStep::Delete] {
        let Err(error) = stack.take(step).await else {
            findings.push(Diagnosis::fine(&subject, format!("can {step} `{}`", stack.name)));
            continue;
        };
        let fix = if cancel.is_cancelled() { "Run it again." } else { FIX };
        findings.push(Diagnosis::failure(&subject, format!("cannot {step} it: {error:#}"), fix));
        if let Err(error) = stack.clean_up().await {
            let detail = format!("`{}` may be left behind: {error:#}", stack.name);
            let fix = format!("Run `aws cloudformation delete-stack --stack-name {}`.", stack.name);
            findings.push(Diagnosis::failure(&subject, detail, &fix));
        }
        break;
    }
    findings
}

impl TrialStack<'_> {
    /// The update adds a resource to each template, changes one tag and removes another.
    fn project(&self, step: TrialStep) -> Result<TrialProject> {
        let (settings, added) = match step {
            TrialStep::Create => ("tags: {stackgate-doctor: new, stackgate-step: first}", false),
            TrialStep::Update => ("tags: {stackgate-doctor: updated}", true),
            TrialStep::Delete => ("destroy: true", true),
        };
        let component = format!("{}: {{template: trial.yaml, {settings}}}", self.name);
        let config = format!("version: 1\ncomponents: {{{component}}}");
        let mut child = format!("Resources:\n  First: {HANDLE}\n");
        if added {
            child += &format!("  Second: {HANDLE}\n");
        }
        let mut root = format!("Transform: AWS::LanguageExtensions\n{child}");
        if self.environment.artifact_bucket.is_some() {
            root += &format!("  Child: {CHILD}\n");
        }
        let files = [(FILE, &*config), ("trial.yaml", &root), ("child.yaml", &child)];
        TrialProject::new(&files, self.environment)
    }

    /// Plans with the plan role, and applies that with the apply role.
    async fn take(&self, step: TrialStep) -> Result<()> {
        let project = self.project(step)?;
        let (tree, run) = (&project.tree, Run { cancel: self.cancel.clone(), ..trial::run() });
        let plan = self.engine.plan(tree, &Selection::default(), &run).await?;
        ensure!(!plan.failed(), "its plan failed: {}", reasons(&plan.problems, &plan.members));
        ensure!(!plan.members.iter().all(MemberPlan::is_settled), "its plan has no changes");
        let destructive = tree.config.members.keys().cloned().collect();
        let authorization = authorize_saved(&plan, &tree.config, &destructive, &Default::default())
            .map_err(|refusals| anyhow!("{}", refusals.iter().join(" ")))?;
        let applied = self.engine.apply(tree, &authorization, &run).await?;
        match applied.verdict {
            ApplyOutcome::Applied => Ok(()),
            _ if self.cancel.is_cancelled() => bail!("it was cancelled"),
            _ => bail!("its apply failed: {}", reasons(&[], &applied.members)),
        }
    }

    /// Deletes the stack with the apply role alone, since planning may be what is broken.
    async fn clean_up(&self) -> Result<()> {
        let Environment { region, apply_role, .. } = self.environment;
        let access = AwsAccess {
            region: region.clone(),
            account: self.environment.account().map(str::to_owned),
            role: apply_role.clone(),
            profile: None,
            session: trial::SESSION.to_owned(),
        };
        let clients = self.engine.aws().await.connect(&access).await?;
        let (polling, mut is_sent) = (Polling::for_up_to(CLEAN_UP_LIMIT), false);
        while let Some(stack) = clients.stack(&self.name).await? {
            ensure!(!(is_sent && stack.status == "DELETE_FAILED"), "it is `DELETE_FAILED`");
            if !is_sent && !stack.is_busy() {
                let token = Trace::default().token(&hex::encode(rand::random::<[u8; 8]>()));
                clients.delete_stack(&stack.id, None, &token).await?;
                is_sent = true;
            }
            ensure!(polling.pause().await, "it is still `{}`", stack.status);
        }
        Ok(())
    }
}

/// All that a plan or an apply gives as the cause of its failure.
fn reasons(problems: &[Problem], members: &[MemberPlan]) -> String {
    let problems = problems.iter().chain(members.iter().flat_map(|member| &member.problems));
    let errors = problems.filter(|it| it.is_error()).map(|problem| &problem.message);
    let outcomes = members.iter().filter_map(MemberPlan::outcome);
    let ends =
        outcomes.flat_map(|it| it.failure.iter().map(|it| &it.reason).chain(&it.differences));
    errors.chain(ends).join(" ")
}
