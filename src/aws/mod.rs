//! AWS. The SDK's types stop here.

mod assets;
mod call;
mod change_sets;
mod credentials;
mod drift;
mod entries;
mod events;
mod images;
mod inventory;
mod limiter;
mod login;
mod lookups;
mod nested;
mod objections;
mod objects;
pub mod outage;
mod pace;
mod profiles;
mod snapshots;
mod stacks;
mod transport;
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
use aws_sdk_s3::types::ServerSideEncryptionByDefault;
use aws_sdk_sts::config::SharedCredentialsProvider;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, Semaphore};

pub use call::AwsError;
pub use change_sets::{ChangeSet, ExecutionStatus};
pub use drift::DriftResults;
pub use events::StackEvent;
pub use inventory::DeployedStack;
use limiter::Limiter;
pub use nested::{Children, nested_stacks, walk_nested};
pub use objects::ObjectError;
use pace::Pace;
pub use pace::{Polling, poll_interval};

/// Requests in flight for one job in one account and region. It keeps a huge plan from filling the
/// rate limiter's queue ahead of a small one.
const CONCURRENT_REQUESTS: usize = 16;

/// Objects that one job moves to or from an account and region at a time. Each may take a temporary
/// file.
const CONCURRENT_TRANSFERS: usize = 8;

/// How to reach an account and region.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AwsAccess {
    /// `None` is the SDK's own setting.
    pub region: Option<String>,
    /// The account that the credentials must be for.
    pub account: Option<String>,
    pub role: Option<String>,
    /// The named profile that has the credentials. `None` is the SDK's own chain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    pub session: String,
}

impl AwsAccess {
    /// Names the step that gets the credentials which come before any role.
    fn sign_in(&self) -> String {
        match &self.profile {
            Some(profile) => format!("using the AWS profile `{profile}`"),
            None => "finding AWS credentials".to_owned(),
        }
    }
}

/// The SDK's settings, and what all jobs share for each account and region.
pub struct Aws {
    timeouts: TimeoutConfig,
    /// The settings where no profile is named.
    ambient: Loaded,
    /// The settings under each named profile that has been used.
    profiles: Mutex<BTreeMap<String, Arc<OnceCell<Loaded>>>>,
    shared: Mutex<BTreeMap<(String, String), Arc<Shared>>>,
}

/// The SDK's settings, or the mistake in them.
type Loaded = Result<SdkConfig, String>;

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
    ecr: OnceLock<aws_sdk_ecr::Client>,
    /// How each bucket that has been asked encrypts by default.
    encryptions: tokio::sync::Mutex<BTreeMap<String, Option<ServerSideEncryptionByDefault>>>,
    shared: Arc<Shared>,
    slots: Semaphore,
    transfers: Semaphore,
}

impl Aws {
    /// Loads the SDK's settings. `timeout` is for one request: the SDK sets none for CloudFormation.
    pub async fn load(timeout: Duration) -> Self {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(timeout).build();
        let ambient = credentials::ambient(timeouts.clone()).await.map_err(|it| format!("{it:#}"));
        Self { timeouts, ambient, profiles: Mutex::default(), shared: Mutex::default() }
    }

    /// Finds the region of an environment that names none.
    pub async fn default_region(&self, profile: Option<&str>) -> Option<String> {
        let of_profile = match profile {
            Some(name) => credentials::region_of_profile(name).await,
            None => None,
        };
        of_profile.or_else(|| self.ambient.as_ref().ok()?.region().map(Region::to_string))
    }

    /// The SDK's settings for a region, with the credentials that come before any role.
    async fn settings(&self, access: &AwsAccess) -> Result<(SdkConfig, String)> {
        let region = match &access.region {
            Some(region) => Some(region.clone()),
            None => self.default_region(access.profile.as_deref()).await,
        };
        let loaded = match (&access.profile, &region) {
            (Some(name), Some(region)) => {
                let profiles = || self.profiles.lock().unwrap_or_else(PoisonError::into_inner);
                let cell = profiles().entry(name.clone()).or_default().clone();
                let load = async || {
                    let loaded = credentials::of_profile(name, region, self.timeouts.clone());
                    Box::pin(loaded).await.map_err(|error| format!("{error:#}"))
                };
                cell.get_or_init(load).await.clone()
            }
            // A mistake in a profile's name also loses its region, and is the one to report.
            (Some(name), None) => {
                profiles::examine(Some(name)).await?;
                self.ambient.clone()
            }
            (None, _) => self.ambient.clone(),
        };
        let settings = loaded.map_err(anyhow::Error::msg).with_context(|| access.sign_in())?;
        let region = region
            .context("no region is set. Give the environment a `region`, or set `AWS_REGION`")?;
        Ok((settings.into_builder().region(Region::new(region.clone())).build(), region))
    }

    /// Asks STS whose credentials these are, so that nothing is done in the wrong account.
    pub async fn connect(&self, access: &AwsAccess) -> Result<AwsClients> {
        let (regional, region) = self.settings(access).await?;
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
            None => access.sign_in(),
        })?;
        let account = identity.account.context("STS named no account")?;
        if let Some(expected) = access.account.as_ref().filter(|expected| **expected != account) {
            let whose = access.profile.iter().map(|name| format!(" of the profile `{name}`"));
            let whose: String = whose.collect();
            bail!(
                "the credentials{whose} are for account {account}, but the environment's `account` is {expected}. \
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
            ecr: OnceLock::new(),
            encryptions: Default::default(),
            config,
            slots: Semaphore::new(CONCURRENT_REQUESTS),
            transfers: Semaphore::new(CONCURRENT_TRANSFERS),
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
    use std::time::Duration;

    use testkit::limits::stated_time;

    use super::{change_sets, drift, pace, session_name, snapshots};

    #[tokio::test]
    async fn a_wait_goes_on_within_its_limit_and_ends_once_the_time_is_up() {
        assert_eq!(change_sets::CREATION_LIMIT, stated_time("The making of a change set", 15 * 60));
        assert_eq!(drift::PATIENCE, stated_time("A stack's drift detection", 20 * 60));
        assert_eq!(snapshots::SNAPSHOT_LIMIT, stated_time("A snapshot", 6 * 3600));
        for (left, goes_on) in [(Duration::from_hours(1), true), (Duration::ZERO, false)] {
            assert_eq!(pace::Polling::for_up_to(left).pause().await, goes_on);
            let ready = pace::Pace::default().wait(left, || async { Ok(Some(())) }).await;
            assert_eq!(ready.unwrap().is_some(), goes_on);
        }
    }

    #[test]
    fn a_session_name_is_one_that_sts_takes_and_keeps_the_pull_request() {
        assert_eq!(session_name("acme/infrä#12"), "stackgate-acme-infr--12");
        let long = session_name(&format!("{}-pr12", "x".repeat(100)));
        assert_eq!((long.len(), long.ends_with("-pr12")), (64, true));
    }
}
