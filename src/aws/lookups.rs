//! Values outside a stack: exports, SSM parameters, resource schemas.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::types::{Export, RegistryType};
use aws_sdk_ssm::operation::get_parameters::GetParametersOutput;
use aws_sdk_ssm::types::ParameterType::SecureString;
use jiff::Timestamp;
use tracing::warn;

use super::call::{or_none, timestamp};
use super::{AwsClients, AwsError};
use crate::planner::queries::SsmValue;

/// The most names that `GetParameters` takes.
const NAMES_PER_REQUEST: usize = 10;

/// A plain SSM parameter, with the time of its last write in milliseconds since the epoch.
pub struct SsmParameter {
    pub name: String,
    pub value: String,
    pub written_millis: i64,
}

/// How many earlier versions of an SSM parameter are compared with the latest.
const VERSIONS_READ: usize = 10;

impl AwsClients {
    /// Reads several SSM parameters. Those that are missing or secure are left out.
    pub async fn ssm_parameters(&self, names: &[String]) -> Result<Vec<SsmParameter>, AwsError> {
        let mut found = Vec::new();
        for names in names.chunks(NAMES_PER_REQUEST) {
            let parameters = self.get_parameters(names).await?.parameters.into_iter().flatten();
            let plain = parameters.filter(|it| it.r#type != Some(SecureString));
            found.extend(plain.filter_map(|it| {
                let written_millis = it.last_modified_date?.to_millis().ok()?;
                Some(SsmParameter { name: it.name?, value: it.value?, written_millis })
            }));
        }
        Ok(found)
    }

    async fn get_parameters(&self, names: &[String]) -> Result<GetParametersOutput, AwsError> {
        let ssm = self.ssm.get_or_init(|| aws_sdk_ssm::Client::new(&self.config));
        let request = ssm.get_parameters().set_names(Some(names.to_vec()));
        self.call_other("GetParameters", || request.clone().send()).await
    }

    pub async fn exports(&self) -> Result<BTreeMap<String, String>, AwsError> {
        let named = |export: Export| Some((export.name?, export.value.unwrap_or_default()));
        Ok(self.list_exports().await?.into_iter().filter_map(named).collect())
    }

    /// The name of the stack that makes each export.
    pub async fn exporters(&self) -> Result<BTreeMap<String, String>, AwsError> {
        let named = |export: Export| {
            let stack = export.exporting_stack_id?.split('/').nth(1)?.to_owned();
            Some((export.name?, stack))
        };
        let all: Option<_> = self.list_exports().await?.into_iter().map(named).collect();
        all.ok_or_else(|| AwsError::incomplete("ListExports", "exporting stack"))
    }

    async fn list_exports(&self) -> Result<Vec<Export>, AwsError> {
        let send = |token| self.cloudformation.list_exports().set_next_token(token).send();
        self.all_pages("ListExports", send, |it| (it.exports, it.next_token)).await
    }

    /// The names of the stacks that import an export.
    pub async fn importers(&self, export: &str) -> Result<Vec<String>, AwsError> {
        let request = self.cloudformation.list_imports().export_name(export);
        let send = |token| request.clone().set_next_token(token).send();
        let importers = self.all_pages("ListImports", send, |it| (it.imports, it.next_token));
        let none = |error: &AwsError| {
            error.is("ValidationError") && error.message.contains("is not imported by any stack")
        };
        Ok(or_none(importers.await, none)?.unwrap_or_default())
    }

    /// Reads one SSM parameter. It never decrypts.
    pub async fn ssm_parameter(&self, name: &str) -> Result<SsmValue, AwsError> {
        let reply = self.get_parameters(&[name.to_owned()]).await?;
        match reply.parameters().first() {
            Some(found) if found.r#type == Some(SecureString) => Ok(SsmValue::Secure),
            Some(found) => Ok(SsmValue::Plain(found.value().unwrap_or_default().to_owned())),
            None if reply.invalid_parameters().is_empty() => {
                Err(AwsError::incomplete("GetParameters", "parameter"))
            }
            None => Ok(SsmValue::Missing),
        }
    }

    /// Since when an SSM parameter has had its present value, which may have been written several
    /// times. `None` where it is missing or may not be read. Never decrypts.
    pub async fn ssm_unchanged_since(&self, name: &str) -> Result<Option<Timestamp>, AwsError> {
        let read = async |selector: String| {
            let reply = self.get_parameters(&[selector]).await;
            // Neither the name nor the error, which repeats it, is logged: it may hold a secret.
            let reply =
                reply.inspect_err(|_| warn!("Cannot read when an SSM parameter last changed"));
            let reply = or_none(reply, AwsError::is_refusal)?;
            Ok::<_, AwsError>(reply.and_then(|reply| reply.parameters?.pop()))
        };
        let Some(mut first) = read(name.to_owned()).await? else { return Ok(None) };
        for version in (1..first.version).rev().take(VERSIONS_READ) {
            match read(format!("{name}:{version}")).await? {
                Some(earlier) if earlier.value == first.value => first = earlier,
                _ => break,
            }
        }
        Ok(first.last_modified_date.and_then(timestamp))
    }

    pub async fn schema(&self, resource_type: &str) -> Result<Option<String>, AwsError> {
        let request = self.cloudformation.describe_type().r#type(RegistryType::Resource);
        let request = request.type_name(resource_type);
        Ok(self.call("DescribeType", || request.clone().send()).await?.schema)
    }
}
