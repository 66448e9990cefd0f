//! Where credentials come from before any role is assumed: the SDK's own chain, or a named profile.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{ConfigLoader, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use super::call::causes;
use super::login::LoginProfile;
use super::profiles::{self, ProfileFacts};
use super::transport;

/// How long loaded credentials are handed out again, if they also last that much longer.
const REUSE: Duration = Duration::from_secs(60);

/// What the SDK says in place of a profile's mistake, from the second time that it is asked.
const ALREADY_TOLD: &str = "initialization error already taken";

/// Loads the SDK's own settings, with the credentials of its own chain.
pub async fn ambient(timeouts: TimeoutConfig) -> Result<SdkConfig> {
    let facts = profiles::examine(None).await?;
    let mut loader = aws_config::from_env().timeout_config(timeouts);
    if let Some(client) = transport::client(facts.ca_bundle.as_deref())? {
        loader = loader.http_client(client);
    }
    Ok(finish(loader, facts).await)
}

/// Loads the SDK's settings under a named profile. The SDK's own chain would prefer keys in the
/// environment to the profile, so the profile is made the only source.
pub async fn of_profile(name: &str, region: &str, timeouts: TimeoutConfig) -> Result<SdkConfig> {
    let facts = profiles::examine(Some(name)).await?;
    let region = Region::new(region.to_owned());
    let mut settings = ProviderConfig::without_region()
        .with_region(Some(region.clone()))
        .with_timeout_config(timeouts.clone());
    let mut loader =
        aws_config::from_env().profile_name(name).region(region).timeout_config(timeouts);
    if let Some(client) = transport::client(facts.ca_bundle.as_deref())? {
        (settings, loader) =
            (settings.with_http_client(client.clone()), loader.http_client(client));
    }
    let provider = ProfileFileCredentialsProvider::builder().configure(&settings);
    Ok(finish(loader.credentials_provider(provider.profile_name(name).build()), facts).await)
}

async fn finish(mut loader: ConfigLoader, facts: ProfileFacts) -> SdkConfig {
    if let Some(name) = facts.login {
        loader = loader.credentials_provider(LoginProfile(name));
    }
    let config = Box::pin(loader.load()).await;
    let shared = config.credentials_provider().map(LoadedOnce::new);
    let mut config = config.into_builder();
    config.set_credentials_provider(shared.map(SharedCredentialsProvider::new));
    config.build()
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
struct LoadedOnce {
    source: SharedCredentialsProvider,
    latest: Mutex<Option<(Instant, Load)>>,
    first_failure: Arc<OnceLock<Arc<CredentialsError>>>,
}

impl LoadedOnce {
    fn new(source: SharedCredentialsProvider) -> Self {
        Self { source, latest: Mutex::default(), first_failure: Arc::default() }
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
        let (source, first_failure) = (self.source.clone(), self.first_failure.clone());
        let load = async move {
            source.provide_credentials().await.map_err(Arc::new).map_err(|error| {
                let first = first_failure.get_or_init(|| error.clone());
                if causes(&*error).contains(ALREADY_TOLD) { first.clone() } else { error }
            })
        };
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
