//! AWS. The SDK's types stop here.

mod call;
mod change_sets;
mod drift;
mod entries;
mod events;
mod limiter;
mod lookups;
mod nested;
mod objects;
pub mod outage;
mod pace;
mod snapshots;
mod stacks;
mod uploads;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use aws_config::identity::IdentityCache;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_sts::config::SharedCredentialsProvider;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

pub use call::AwsError;
pub use change_sets::{ChangeSet, ExecutionStatus};
pub use events::StackEvent;
use limiter::Limiter;
pub use nested::{Children, nested_stacks, walk_nested};
pub use objects::ObjectError;
use pace::Pace;
pub use pace::{Polling, poll_interval};

/// Requests in flight for one job in one account and region. It keeps a huge plan from filling the
/// rate limiter's queue ahead of a small one.
const CONCURRENT_REQUESTS: usize = 16;

/// How to reach an account and region.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AwsAccess {
    /// `None` is the SDK's own setting.
    pub region: Option<String>,
    /// The account that the credentials must be for.
    pub account: Option<String>,
    pub role: Option<String>,
    pub session: String,
}

/// The SDK's settings, and what all jobs share for each account and region.
pub struct Aws {
    config: SdkConfig,
    shared: Mutex<BTreeMap<(String, String), Arc<Shared>>>,
}

#[derive(Default)]
struct Shared {
    limiter: Limiter,
    pace: Pace,
}

/// One account and region, with credentials that renew themselves.
pub struct AwsClients {
    pub access: AwsAccess,
    pub account: String,
    pub region: String,
    config: SdkConfig,
    cloudformation: aws_sdk_cloudformation::Client,
    ssm: OnceLock<aws_sdk_ssm::Client>,
    s3: OnceLock<aws_sdk_s3::Client>,
    shared: Arc<Shared>,
    slots: Semaphore,
}

impl Aws {
    /// Loads the SDK's settings. `timeout` is for one request: the SDK sets none for CloudFormation.
    pub async fn load(timeout: Duration) -> Self {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(timeout).build();
        let config = aws_config::from_env().timeout_config(timeouts).load().await;
        Self { config, shared: Mutex::default() }
    }

    pub fn region(&self) -> Option<String> {
        self.config.region().map(Region::to_string)
    }

    /// Asks STS whose credentials these are, so that nothing is done in the wrong account.
    pub async fn connect(&self, access: &AwsAccess) -> Result<AwsClients> {
        let region = access.region.clone().or_else(|| self.region());
        let region = region
            .context("no region is set. Give the environment a `region`, or set `AWS_REGION`")?;
        let regional = self.config.to_builder().region(Region::new(region.clone())).build();
        // Retries are ours, so that each one passes through the rate limiter.
        let mut config = regional.to_builder().retry_config(RetryConfig::disabled());
        if let Some(role) = &access.role {
            let provider = AssumeRoleProvider::builder(role).configure(&regional);
            let provider = provider.session_name(session_name(&access.session)).build().await;
            config = config
                .credentials_provider(SharedCredentialsProvider::new(provider))
                .identity_cache(IdentityCache::lazy().build());
        }
        let config = config.build();

        let sts = aws_sdk_sts::Client::new(&config);
        let identity =
            call::retrying("GetCallerIdentity", None, || sts.get_caller_identity().send()).await;
        let identity = identity.with_context(|| match &access.role {
            Some(role) => format!("assuming `{role}`"),
            None => "finding AWS credentials".to_owned(),
        })?;
        let account = identity.account.context("STS named no account")?;
        if let Some(expected) = access.account.as_ref().filter(|expected| **expected != account) {
            bail!(
                "the credentials are for account {account}, but the environment's `account` is {expected}. \
                 Correct the account, the roles or the credentials"
            );
        }

        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(AwsClients {
            access: AwsAccess {
                region: Some(region.clone()),
                account: Some(account.clone()),
                ..access.clone()
            },
            shared: shared.entry((account.clone(), region.clone())).or_default().clone(),
            account,
            region,
            cloudformation: aws_sdk_cloudformation::Client::new(&config),
            ssm: OnceLock::new(),
            s3: OnceLock::new(),
            config,
            slots: Semaphore::new(CONCURRENT_REQUESTS),
        })
    }
}

/// STS takes 64 characters of a small alphabet. The end is kept, since it has the pull request.
fn session_name(session: &str) -> String {
    const PREFIX: &str = "stackgate-";
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c);
    let name: String = session.chars().map(|c| if allowed(c) { c } else { '-' }).collect();
    format!("{PREFIX}{}", &name[name.len().saturating_sub(64 - PREFIX.len())..])
}

#[cfg(test)]
mod tests {
    use super::session_name;

    #[test]
    fn a_session_name_is_one_that_sts_takes_and_keeps_the_pull_request() {
        assert_eq!(session_name("acme/infrä#12"), "stackgate-acme-infr--12");
        let long = session_name(&format!("{}-pr12", "x".repeat(100)));
        assert_eq!((long.len(), long.ends_with("-pr12")), (64, true));
    }
}
