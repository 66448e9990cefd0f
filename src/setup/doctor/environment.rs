//! Each environment's credentials, account, roles and bucket.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::future::join_all;

use super::trial::{self, SESSION, TrialProject};
use super::{Depth, Diagnosis, bootstrap, deployment};
use crate::aws::AwsAccess;
use crate::config::{Config, Environment, FILE};
use crate::engine::{Engine, Selection};
use crate::files::Files;
use crate::model::Severity;
use crate::package::{Blob, Upload};

const TRIAL_CONFIG: &str = "version: 1\ncomponents: {stackgate-doctor: {template: trial.yaml}}";
const TRIAL_TEMPLATE: &str =
    "Resources: {Trial: {Type: 'AWS::CloudFormation::WaitConditionHandle'}}";

pub async fn examine(files: &Arc<dyn Files>, config: &Config, depth: &Depth) -> Vec<Diagnosis> {
    let fix = "Correct the variable, or unset it.";
    let engine = match Engine::from_env() {
        Ok(engine) => engine,
        Err(error) => return vec![Diagnosis::failure("AWS", error, fix)],
    };
    let environments = config.environments.values().map(|environment| {
        let has_cdk = config.apps.iter().any(|it| it.environment == environment.name);
        Doctor { engine: &engine, files, environment, has_cdk }.all(depth)
    });
    join_all(environments).await.into_iter().flatten().collect()
}

/// The checks of one environment.
struct Doctor<'a> {
    engine: &'a Engine,
    files: &'a Arc<dyn Files>,
    environment: &'a Environment,
    has_cdk: bool,
}

impl Doctor<'_> {
    async fn all(self, depth: &Depth) -> Vec<Diagnosis> {
        let mut findings = self.roles().await;
        let Environment { name, apply_role, service_role, .. } = self.environment;
        if apply_role.is_some() && service_role.is_none() {
            let detail = "there is none, so a stack without a role of its own is made with the \
                          apply role, which the shipped policies allow to create nothing";
            let fix = "Set `service_role` to the ServiceRole output of deploy/aws/roles.yaml.";
            findings.push(Diagnosis::warning(format!("{name}: service_role"), detail, fix));
        }
        if let Depth::Deploy { cancel } = depth
            && !findings.iter().any(Diagnosis::is_failure)
        {
            if self.environment.profile.is_some() && self.environment.account().is_none() {
                let detail =
                    "none was deployed, since only its profile says which account it is in";
                let fix = "Give the environment its `account`.";
                findings.push(Diagnosis::warning(format!("{name}: trial stack"), detail, fix));
            } else {
                findings.extend(deployment::examine(self.engine, self.environment, cancel).await);
            }
        }
        findings
    }

    async fn roles(&self) -> Vec<Diagnosis> {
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
            let upload =
                Upload { key: "stackgate/doctor".to_owned(), blob: Blob::of_bytes(*b"\n") };
            let stored = clients.upload(bucket, &upload, self.files).await;
            let stored = stored.map(|()| format!("can use `{bucket}`"));
            let fix = format!(
                "Deploy deploy/aws/artifacts.yaml in {place}, and set `artifact_bucket` to its \
                 output. Another bucket needs s3:GetObject and s3:PutObject for both roles."
            );
            findings.push(Diagnosis::of(&subject, stored, &fix));
        }
        if self.has_cdk {
            findings.push(bootstrap::examine(&subject, &clients, environment).await);
        }
        findings
    }

    /// Plans a stack that does not exist, which takes a change set, the service role and a clean-up.
    async fn trial(&self, role: Option<&str>) -> Result<()> {
        let plan_role = role.map(str::to_owned);
        let environment = Environment { plan_role, apply_role: None, ..self.environment.clone() };
        let files = [(FILE, TRIAL_CONFIG), ("trial.yaml", TRIAL_TEMPLATE)];
        let project = TrialProject::new(&files, &environment)?;
        let plan = self.engine.plan(&project.tree, &Selection::default(), &trial::run()).await?;
        // A failed clean-up is only a warning in a plan.
        let problems = plan.members.iter().flat_map(|it| &it.problems).chain(&plan.problems);
        let problems = problems.filter(|problem| problem.severity != Severity::Note);
        let messages: Vec<_> = problems.map(|problem| problem.message.as_str()).collect();
        ensure!(messages.is_empty(), "a trial plan failed: {}", messages.join(" "));
        Ok(())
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
