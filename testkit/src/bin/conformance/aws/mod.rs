//! The probes of AWS, and the account that they run in.

mod change_sets;
mod client;
mod executions;
mod hooks;
mod lab;
mod replacements;
mod roles;
mod values;

use std::env;

use anyhow::{Context, Result, ensure};
use aws_credential_types::Credentials;
use serde_json::json;
use testkit::aws::Aws;

use self::client::Client;
use self::lab::Lab;
use crate::probe::{HOLDS, Patience, Probe, Service, probes};

pub fn probes() -> Vec<Probe<Lab>> {
    probes![
        change_sets::missing_stack => HOLDS,
        change_sets::no_changes => HOLDS,
        change_sets::empty_stack => HOLDS,
        change_sets::delete_while_creating => "refused",
        change_sets::stale_change_set => HOLDS,
        change_sets::only_notifications => HOLDS,
        change_sets::scratch_name => HOLDS,
        change_sets::nested_no_changes => HOLDS,
        change_sets::nested_placeholder => "fails with IncludeNestedStacks",
        change_sets::nested_removal => "its resources are not listed",
        change_sets::name_in_use => "noticed only while executing",
        change_sets::child_name => HOLDS,
        change_sets::name_length => "not checked",
        executions::request_token => "a repeat is accepted",
        executions::repeated_deletion => "a repeat is accepted",
        executions::kept_alarms => HOLDS,
        executions::failed_clean_up => "early validation warns",
        executions::stored_zip => HOLDS,
        replacements::replacement_events => HOLDS,
        replacements::deleting_first => HOLDS,
        replacements::replaced_by_provider => HOLDS,
        replacements::cancel_keeps_old => HOLDS,
        replacements::placeholder_execution => "it is listed, and does not happen",
        hooks::change_set_hook => HOLDS,
        hooks::resource_hook => HOLDS,
        values::masked_and_mangled => "other characters become ?",
        values::exports => HOLDS,
        values::ssm_reference => "the change set does not see it",
        values::output_reference => "the change set does not see it",
        values::processed_reference => HOLDS,
        values::ssm_dates => HOLDS,
        values::conditional_upload => HOLDS,
        values::drift => HOLDS,
        roles::only_role => "it is a change",
        roles::kept_role => HOLDS,
        roles::import_alone => "refused",
        roles::drift_unknown => "UNKNOWN",
        roles::tag_permission => "not needed",
        roles::change_set_name => "the name is enough",
        roles::include_credentials => "the service role's",
        roles::transform_permission => "not needed",
        roles::session_tags => "not needed",
    ]
}

/// An account in which things may be made and removed.
pub struct Sandbox {
    client: Client,
    account: String,
    stand_in: Option<Aws>,
}

impl Sandbox {
    pub async fn stand_in() -> Result<Self> {
        let aws = Aws::start().await;
        let keys = Credentials::new(aws.account(), "dummy-secret-key", None, None, "stand-in");
        let client = Client::new(keys, aws.region(), Some(aws.endpoint()), Patience::STAND_IN)?;
        Ok(Self { client, account: aws.account().to_owned(), stand_in: Some(aws) })
    }

    /// Takes the keys in the environment, once they are known to be of this account.
    pub async fn real(account: String, region: String) -> Result<Self> {
        let how =
            "no keys are set. Run `eval \"$(aws configure export-credentials --format env)\"`";
        let [id, secret] =
            ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|it| env::var(it).context(how));
        let keys =
            Credentials::new(id?, secret?, env::var("AWS_SESSION_TOKEN").ok(), None, "environment");
        let endpoint = env::var("AWS_ENDPOINT_URL").ok();
        let client = Client::new(keys, &region, endpoint.as_deref(), Patience::REAL)?;
        let caller = client.sts("GetCallerIdentity", json!({})).await?;
        ensure!(
            caller["Account"] == *account,
            "the keys are not of the account that `--account` names"
        );
        Ok(Self { client, account, stand_in: None })
    }

    /// What the report must not hold.
    pub fn secrets(&self) -> Vec<String> {
        let keys = &self.client.keys;
        let all = [keys.access_key_id(), keys.secret_access_key()]
            .into_iter()
            .chain(keys.session_token());
        all.map(str::to_owned).collect()
    }
}

impl Service for Sandbox {
    type Lab = Lab;

    fn lab(&self, prefix: String) -> Lab {
        let (client, account, stand_in) =
            (self.client.clone(), self.account.clone(), self.stand_in.clone());
        Lab { client, account, stand_in, prefix, made: Default::default() }
    }

    async fn clean_up(lab: Lab) -> Result<()> {
        lab.clean_up().await
    }
}
