//! Where credentials come from before any role is assumed: the SDK's own chain, or a named profile.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

/// How long loaded credentials are handed out again, if they also last that much longer.
const REUSE: Duration = Duration::from_secs(60);

/// Loads the SDK's settings under a named profile. The SDK's own chain would prefer keys in the
/// environment to the profile, so the profile is made the only source.
pub async fn of_profile(name: &str, region: &str, ambient: &SdkConfig) -> SdkConfig {
    let region = Region::new(region.to_owned());
    let timeouts = ambient.timeout_config().cloned();
    let timeouts = timeouts.unwrap_or_else(aws_config::timeout::TimeoutConfig::disabled);
    let settings = ProviderConfig::without_region()
        .with_region(Some(region.clone()))
        .with_timeout_config(timeouts.clone());
    let provider = ProfileFileCredentialsProvider::builder().configure(&settings);
    let loader = aws_config::from_env().profile_name(name).region(region).timeout_config(timeouts);
    loader.credentials_provider(provider.profile_name(name).build()).load().await
}

/// Finds the region that the AWS CLI would use with `--profile`.
pub async fn region_of_profile(name: &str) -> Option<String> {
    let profile = ProfileFileRegionProvider::builder().profile_name(name).build();
    let chain = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new());
    chain.or_else(profile).region().await.map(|region| region.to_string())
}

type Load = Shared<BoxFuture<'static, Result<Credentials, Arc<CredentialsError>>>>;

/// A provider whose callers share one load. The SDK loads the source credentials anew for each role
/// that it assumes, which for forty accounts and regions is forty sign-ins, or forty prompts.
#[derive(Debug)]
pub struct LoadedOnce {
    source: SharedCredentialsProvider,
    latest: Mutex<Option<(Instant, Load)>>,
}

impl LoadedOnce {
    pub fn new(source: SharedCredentialsProvider) -> Self {
        Self { source, latest: Mutex::default() }
    }

    fn load(&self) -> Load {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let lasts = |it: &Credentials| it.expiry().is_none_or(|at| at > SystemTime::now() + REUSE);
        let is_usable = |(began, load): &&(Instant, Load)| {
            began.elapsed() < REUSE && load.peek().is_none_or(|it| it.as_ref().is_ok_and(lasts))
        };
        if let Some((_, load)) = latest.as_ref().filter(is_usable) {
            return load.clone();
        }
        let source = self.source.clone();
        let load = async move { source.provide_credentials().await.map_err(Arc::new) };
        latest.insert((Instant::now(), load.boxed().shared())).1.clone()
    }
}

impl ProvideCredentials for LoadedOnce {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.load().await.map_err(CredentialsError::provider_error)
        })
    }
}
