//! Each environment's credentials, account, roles and bucket.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::Diagnosis;
use crate::aws::AwsAccess;
use crate::config::{Config, Environment, FILE};
use crate::engine::{Checkout, Engine, MemoryJournal, Run, RunOrigin, Selection};
use crate::model::Severity;
use crate::package::Upload;
use crate::source::working_tree;

const SESSION: &str = "doctor";

const TRIAL_CONFIG: &str = "version: 1\ncomponents: {stackgate-doctor: {template: trial.yaml}}";
const TRIAL_TEMPLATE: &str =
    "Resources: {Trial: {Type: 'AWS::CloudFormation::WaitConditionHandle'}}";

pub async fn examine(config: &Config) -> Vec<Diagnosis> {
    let fix = "Correct the variable, or unset it.";
    let engine = match Engine::from_env() {
        Ok(engine) => engine,
        Err(error) => return vec![Diagnosis::failure("AWS", error, fix)],
    };
    let environments =
        config.environments.values().map(|it| Doctor { engine: &engine, environment: it }.roles());
    join_all(environments).await.into_iter().flatten().collect()
}

/// The checks of one environment.
struct Doctor<'a> {
    engine: &'a Engine,
    environment: &'a Environment,
}

impl Doctor<'_> {
    async fn roles(self) -> Vec<Diagnosis> {
        let Environment { name, plan_role, apply_role, .. } = self.environment;
        let mut findings = self.role("plan_role", plan_role.as_deref()).await;
        if apply_role == plan_role {
            let detail = "plans and applies use the same credentials";
            let fix = "Deploy deploy/aws/roles.yaml, and set `plan_role` and `apply_role`.";
            findings.push(Diagnosis::warning(format!("{name}: roles"), detail, fix));
        } else {
            findings.extend(self.role("apply_role", apply_role.as_deref()).await);
        }
        findings
    }

    async fn role(&self, key: &str, role: Option<&str>) -> Vec<Diagnosis> {
        let environment = self.environment;
        let subject = format!("{}: {}", environment.name, role.map_or("credentials", |_| key));
        let access = AwsAccess {
            region: environment.region.clone(),
            // Compared here, where a mismatch gets a fix of its own.
            account: None,
            role: role.map(str::to_owned),
            profile: None,
            session: SESSION.to_owned(),
        };
        let clients = match self.engine.aws().await.connect(&access).await {
            Ok(clients) => clients,
            Err(error) => return vec![Diagnosis::failure(subject, error, entry_fix(role))],
        };
        let place = format!("account {} in {}", clients.account, clients.region);
        if let Some(expected) = environment.account.as_ref().filter(|it| **it != clients.account) {
            let detail = format!("reaches {place}, but `account` is {expected}");
            let fix =
                format!("Correct the environment in {FILE}, or use that account's credentials.");
            return vec![Diagnosis::failure(subject, detail, &fix)];
        }

        let trial = self.trial(role).await.map(|()| format!("can plan in {place}"));
        let fix = "Give it the planning policy of deploy/aws/roles.yaml. It must also be able to \
                   pass the `service_role`, which must trust cloudformation.amazonaws.com.";
        let mut findings = vec![Diagnosis::of(&subject, trial, fix)];
        if let Some(bucket) = &environment.artifact_bucket {
            let upload = Upload { key: "stackgate/doctor".to_owned(), bytes: b"\n"[..].into() };
            let stored =
                clients.upload(bucket, &upload).await.map(|()| format!("can use `{bucket}`"));
            let fix = format!(
                "Deploy deploy/aws/artifacts.yaml in {place}, and set `artifact_bucket` to its \
                 output. Another bucket needs s3:GetObject and s3:PutObject for both roles."
            );
            findings.push(Diagnosis::of(&subject, stored, &fix));
        }
        findings
    }

    /// Plans a stack that does not exist, which takes a change set, the service role and a clean-up.
    async fn trial(&self, role: Option<&str>) -> Result<()> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join(FILE), TRIAL_CONFIG)?;
        std::fs::write(folder.path().join("trial.yaml"), TRIAL_TEMPLATE)?;
        let files = working_tree(folder.path())?;
        let mut config =
            Config::load(&*files).ok().flatten().context("the trial's config is invalid")?;
        for default in config.environments.values_mut() {
            *default = Arc::new(Environment {
                name: default.name.clone(),
                plan_role: role.map(str::to_owned),
                apply_role: None,
                after: Vec::new(),
                ..self.environment.clone()
            });
        }
        let tree = Checkout { files, config: Arc::new(config), limits: BTreeMap::new() };
        let plan = self.engine.plan(&tree, &Selection::default(), &run()).await?;
        // A failed clean-up is only a warning in a plan.
        let problems = plan.members.iter().flat_map(|it| &it.problems).chain(&plan.problems);
        let problems = problems.filter(|problem| problem.severity != Severity::Note);
        let messages: Vec<_> = problems.map(|problem| problem.message.as_str()).collect();
        ensure!(messages.is_empty(), "a trial plan failed: {}", messages.join(" "));
        Ok(())
    }
}

/// A run that records nothing and shows no progress.
pub fn run() -> Run {
    Run {
        session: SESSION.to_owned(),
        origin: RunOrigin::default(),
        journal: Arc::new(MemoryJournal::default()),
        progress: Arc::new(drop),
        cancel: CancellationToken::new(),
    }
}

fn entry_fix(role: Option<&str>) -> &'static str {
    match role {
        Some(_) => {
            "Use the server's AWS credentials. The role must exist and trust them: see \
             PlanPrincipals and ApplyPrincipals in deploy/aws/roles.yaml."
        }
        None => "Set AWS credentials and a region, as for the AWS CLI: AWS_PROFILE, for example.",
    }
}
