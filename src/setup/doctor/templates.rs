//! Whether each environment's plan role can read the templates that its members take from S3.

use std::sync::Arc;

use itertools::Itertools;

use super::{Diagnosis, trial};
use crate::config::{Config, Environment};
use crate::engine::{Checkout, Engine};
use crate::files::Files;
use crate::model::prose::counted;
use crate::model::{S3Object, S3Prefix};
use crate::package::Objects;

/// How many of an environment's templates are named.
const SHOWN: usize = 5;

const READ_FIX: &str = "Correct the URL, or put its ARN, such as arn:aws:s3:::BUCKET/*, in \
                        TemplateSources of deploy/aws/roles.yaml.";

pub async fn examine(files: Arc<dyn Files>, config: Config) -> Vec<Diagnosis> {
    let tree = Checkout::trusted(files, config);
    let environments = tree.config.environments.values();
    let mut findings = Vec::from_iter(environments.filter_map(|it| outside(&tree.config, it)));
    // The other checks report an engine that cannot be made.
    let Ok(engine) = Engine::from_env() else { return findings };
    match engine.read_templates(&tree, &trial::run()).await {
        Ok(read) => findings.extend(read.iter().filter_map(|(name, it)| judge(name, it))),
        Err(error) => findings.push(Diagnosis::failure("template_sources", error, READ_FIX)),
    }
    findings
}

/// Finds the templates of an environment's members that its `template_sources` do not allow.
fn outside(config: &Config, environment: &Environment) -> Option<Diagnosis> {
    let Environment { name, template_sources, .. } = environment;
    let members = config.members.values().filter(|it| it.environment == *name && !it.destroy);
    let is_outside = |object: &&S3Object| !template_sources.iter().any(|it| it.holds(object));
    let objects = members.filter_map(|it| it.urls.root.as_ref()).filter(is_outside);
    let folders = objects.map(S3Prefix::around).sorted().dedup().take(SHOWN).join("`, `");
    (!folders.is_empty()).then(|| {
        let detail = format!("they do not cover the templates in `{folders}`");
        let fix = "Add those folders to the environment's `template_sources`.";
        Diagnosis::failure(format!("{name}: template_sources"), detail, fix)
    })
}

fn judge(environment: &str, objects: &Objects) -> Option<Diagnosis> {
    let subject = format!("{environment}: template_sources");
    let failures = objects.values().filter_map(|it| it.as_ref().err()).take(SHOWN).join("\n");
    if !failures.is_empty() {
        return Some(Diagnosis::failure(subject, failures, READ_FIX));
    }
    let read = format!("can read {} in S3", counted(objects.len(), "template"));
    (!objects.is_empty()).then(|| Diagnosis::fine(subject, read))
}
