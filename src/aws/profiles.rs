//! What the AWS CLI's files say of one profile, checked before anything is sent.
//!
//! The SDK passes over a profile that it cannot find, and goes on to the machine's own credentials.

use anyhow::{Context, Result, bail};
use aws_config::profile::{Profile, ProfileSet};
use itertools::Itertools;

/// The settings of a profile that the SDK does not act on.
#[derive(Default)]
pub struct ProfileFacts {
    pub ca_bundle: Option<String>,
    /// The profile's name, if its credentials go back to `aws login`.
    pub login: Option<String>,
}

/// Reads the profile of this name, or else the one that the SDK's own chain would use.
pub async fn examine(name: Option<&str>) -> Result<ProfileFacts> {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let (fs, env, files) = Default::default();
    let selected = name.map(|name| name.to_owned().into());
    let loaded = aws_config::profile::load(&fs, &env, &files, selected).await;
    let ca_bundle = loaded.as_ref().ok().and_then(|it| it.get("ca_bundle")).map(str::to_owned);
    // Keys in the environment come before any profile but one that is asked for by name.
    if name.is_none() && is_set("AWS_ACCESS_KEY_ID") {
        return Ok(ProfileFacts { ca_bundle, login: None });
    }
    let profiles = loaded.context("the AWS config or credentials file cannot be read")?;
    let selected = profiles.selected_profile();
    let is_implied = name.is_none() && ["", "default"].contains(&selected);
    if is_implied && profiles.get_profile(selected).is_none() {
        return Ok(ProfileFacts::default());
    }
    let is_login = first_source(&profiles, selected)?.get("login_session").is_some();
    Ok(ProfileFacts { ca_bundle, login: is_login.then(|| selected.to_owned()) })
}

/// Follows `source_profile` to the profile whose credentials come first.
fn first_source<'a>(profiles: &'a ProfileSet, name: &'a str) -> Result<&'a Profile> {
    let (mut name, mut path) = (name, Vec::new());
    loop {
        let Some(profile) = profiles.get_profile(name) else {
            let whose = path.last().map(|it| format!(", which is the `source_profile` of `{it}`"));
            bail!(
                "there is no AWS profile `{name}`{}. {}",
                whose.unwrap_or_default(),
                hint(profiles, name)
            );
        };
        let has_keys = !path.is_empty() && profile.get("aws_access_key_id").is_some();
        let source = profile.get("role_arn").and(profile.get("source_profile"));
        let Some(source) = source.filter(|source| !has_keys && *source != name) else {
            return Ok(profile);
        };
        path.push(name);
        if path.contains(&source) {
            bail!(
                "the `source_profile` of `{name}` leads back to `{source}`. End the chain in a profile that has credentials"
            );
        }
        name = source;
    }
}

fn hint(profiles: &ProfileSet, name: &str) -> String {
    let distance = |other: &&str| strsim::damerau_levenshtein(other, name);
    match profiles.profiles().sorted().min_by_key(distance).filter(|it| distance(it) <= 2) {
        Some(near) => format!("Did you mean `{near}`?"),
        None => "`aws configure list-profiles` lists them".to_owned(),
    }
}
