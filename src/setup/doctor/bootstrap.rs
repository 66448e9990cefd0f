//! The CDK bootstrap of an environment that has a `cdk:` component. Nothing is written to it.

use anyhow::{Result, bail};

use super::Diagnosis;
use crate::aws::AwsClients;
use crate::config::Environment;
use crate::package::assets::{AssetKind, Bootstrap, Destination};
use crate::planner::queries::SsmValue;

/// Every CDK template refuses an older one.
const OLDEST_VERSION: u32 = 6;

pub async fn examine(subject: &str, clients: &AwsClients, environment: &Environment) -> Diagnosis {
    let AwsClients { account, region, .. } = clients;
    let qualifier = environment.cdk_qualifier.clone();
    let bootstrap = Bootstrap { qualifier, account: account.clone(), region: region.clone() };
    let (subject, repository) = (format!("{subject}: CDK"), bootstrap.repository());
    let fix = format!(
        "Run `cdk bootstrap aws://{account}/{region}`, or correct `cdk_qualifier`. Deploy \
         deploy/aws/cdk.yaml in that account."
    );
    let checks = async {
        let version = version(clients, &bootstrap.version_parameter()).await?;
        let (store, key) = (bootstrap.bucket(), "stackgate/doctor".to_owned());
        clients.stored_asset(&Destination { kind: AssetKind::File, store, key }, None).await?;
        anyhow::Ok((version, clients.has_immutable_tags(&repository).await?))
    };
    match checks.await {
        Ok((version, true)) => Diagnosis::fine(
            subject,
            format!("can read `{}` and `{repository}`, of version {version}", bootstrap.bucket()),
        ),
        Ok((_, false)) => Diagnosis::warning(
            subject,
            format!("the tags of `{repository}` can be moved, so an approved image can be swapped"),
            "Make its tags `IMMUTABLE`, as `cdk bootstrap` does.",
        ),
        Err(error) => Diagnosis::failure(subject, error, &fix),
    }
}

async fn version(clients: &AwsClients, parameter: &str) -> Result<u32> {
    let SsmValue::Plain(text) = clients.ssm_parameter(parameter).await? else {
        bail!("there is no bootstrap: the SSM parameter `{parameter}` does not exist");
    };
    match text.parse() {
        Ok(version @ OLDEST_VERSION..) => Ok(version),
        _ => bail!("`{parameter}` is not a version of {OLDEST_VERSION} or later"),
    }
}
