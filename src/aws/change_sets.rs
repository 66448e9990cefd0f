//! Creating, reading, executing and deleting change sets.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use aws_sdk_cloudformation::operation::describe_change_set::DescribeChangeSetOutput as Described;
use aws_sdk_cloudformation::types::{self as sdk, ResourceChange};
use futures::future::{BoxFuture, join_all};

use super::call::{filled, or_none};
use super::entries::entry;
use super::nested::{Children, NESTING_LIMIT, walk_nested};
use super::stacks::COMPOSITE_ALARM;
use super::{AwsClients, AwsError};
use crate::catalog::NESTED_STACK;
use crate::model::{Action, Address, Entry};
use crate::package::Body;
use crate::planner::queries::{ChangeSetRequest, ChangeSetResult, Rejection};
use crate::review::Reported;

/// Macros and large nested stacks take minutes.
pub(super) const CREATION_LIMIT: Duration = Duration::from_secs(15 * 60);
const TOO_SLOW: &str = "CloudFormation did not finish the change set in 15 minutes.";

const NO_CHANGES: [&str; 2] =
    ["The submitted information didn't contain changes", "No updates are to be performed"];

/// A change set's entries, the warnings about them, and whether some warnings could not be read.
type Listing = (Vec<Entry>, Vec<Rejection>, bool);

/// The ids of a change set that was created.
#[derive(Debug, Clone)]
pub struct ChangeSet {
    pub arn: String,
    pub stack_id: String,
}

/// Whether a change set can be, is being or was executed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExecutionStatus {
    Available,
    Running,
    Complete,
    Failed,
    /// It never ran, and never will.
    Obsolete,
    Gone,
}

impl AwsClients {
    /// Creates a change set. `name` must be unique, since it is also the idempotency token.
    pub async fn create_change_set(
        &self,
        name: &str,
        stack: &str,
        description: &str,
        wanted: &ChangeSetRequest,
    ) -> Result<ChangeSet, AwsError> {
        let settings = &wanted.settings;
        let kind = match (wanted.imports.is_empty(), wanted.updates) {
            (false, _) => sdk::ChangeSetType::Import,
            (true, true) => sdk::ChangeSetType::Update,
            (true, false) => sdk::ChangeSetType::Create,
        };
        let parameter = |(key, value): (&String, &Option<String>)| {
            let parameter =
                sdk::Parameter::builder().parameter_key(key).set_parameter_value(value.clone());
            parameter.set_use_previous_value(value.is_none().then_some(true)).build()
        };
        let tag =
            |(key, value): (&String, &String)| sdk::Tag::builder().key(key).value(value).build();
        let capabilities = settings.capabilities.iter().map(|name| name.as_str().into());
        let topics = settings.notification_arns.as_ref().map(|arns| arns.iter().cloned().collect());
        let nests =
            wanted.imports.is_empty() && wanted.nested_failure.is_none() && !wanted.is_trial;
        let mut request = self
            .cloudformation
            .create_change_set()
            .change_set_name(name)
            .client_token(name)
            .description(description)
            .stack_name(stack)
            .change_set_type(kind)
            .set_include_nested_stacks(nests.then_some(true))
            .set_parameters(Some(wanted.parameters.iter().map(parameter).collect()))
            .set_capabilities(Some(capabilities.collect()))
            .set_role_arn(settings.service_role.clone())
            .set_tags(settings.tags.as_ref().map(|tags| tags.iter().map(tag).collect()))
            .set_notification_arns(topics);
        request = match &wanted.package.body {
            Body::Inline(text) => request.template_body(&**text),
            Body::Url(url) => request.template_url(url),
        };
        if let Some(rollback) = &settings.rollback {
            let trigger = |arn: &String| {
                let is_composite = rollback.composite.contains(arn);
                let kind = if is_composite { COMPOSITE_ALARM } else { "AWS::CloudWatch::Alarm" };
                sdk::RollbackTrigger::builder().arn(arn).r#type(kind).build()
            };
            let configuration = sdk::RollbackConfiguration::builder()
                .set_rollback_triggers(Some(rollback.alarms.iter().map(trigger).collect()))
                .set_monitoring_time_in_minutes(rollback.monitoring_minutes.try_into().ok());
            request = request.rollback_configuration(configuration.build());
        }
        for (logical_id, resource_type, import) in &wanted.imports {
            let resource = sdk::ResourceToImport::builder()
                .logical_resource_id(logical_id)
                .resource_type(resource_type)
                .set_resource_identifier(Some(import.identifier.clone().into_iter().collect()));
            request = request.resources_to_import(resource.build());
        }
        let ids = match self.call("CreateChangeSet", || request.clone().send()).await {
            Ok(reply) => reply.id.zip(reply.stack_id),
            // Nobody else has the name, so an earlier sending has taken effect.
            Err(error) if error.is("AlreadyExistsException") || error.is_repeat() => {
                let request = self.cloudformation.describe_change_set().change_set_name(name);
                let send = || request.clone().stack_name(stack).send();
                let found = self.call("DescribeChangeSet", send).await.map_err(|_| error)?;
                found.change_set_id.zip(found.stack_id)
            }
            Err(error) => return Err(error),
        };
        let (arn, stack_id) = ids.ok_or_else(|| AwsError::incomplete("CreateChangeSet", "id"))?;
        Ok(ChangeSet { arn, stack_id })
    }

    /// Waits for a change set. `None` where another execution on its stack has overtaken it.
    pub async fn answer(&self, arn: &str) -> Result<Option<ChangeSetResult>, AwsError> {
        let ready = || async {
            let page = self.describe_page(arn, false, None).await?;
            Ok((!matches!(status(&page), "CREATE_PENDING" | "CREATE_IN_PROGRESS")).then_some(page))
        };
        let read = async {
            match self.shared.pace.wait(CREATION_LIMIT, ready).await? {
                Some(page) if is_overtaken(&page) => Ok(None),
                Some(page) => self.read(arn, page).await.map(Some),
                None => Ok(Some(ChangeSetResult::rejected(TOO_SLOW))),
            }
        };
        Ok(or_none(read.await, AwsError::is_missing_change_set)?.flatten())
    }

    async fn read(&self, arn: &str, page: Described) -> Result<ChangeSetResult, AwsError> {
        if is_no_op(&page) {
            return Ok(ChangeSetResult::NoChanges);
        }
        if status(&page) != "CREATE_COMPLETE" {
            return Ok(ChangeSetResult::Rejected(self.rejections(arn.to_owned(), page).await));
        }
        let changes = self.changes(arn, false, page).await?;
        let (mut entries, warnings, is_partial) =
            self.listing(arn, Address::default(), changes).await;
        entries.sort_by(|a, b| a.address.cmp(&b.address));
        Ok(ChangeSetResult::Changes {
            entries,
            reported: BTreeMap::new(),
            warnings,
            is_whole: !is_partial,
        })
    }

    /// Why a change set failed. Of a nested stack's failure the root tells only the child's ARN.
    async fn rejections(&self, mut arn: String, mut page: Described) -> Vec<Rejection> {
        let mut rejections = Vec::new();
        for depth in 0..NESTING_LIMIT {
            let reason = filled(page.status_reason.clone())
                .unwrap_or_else(|| format!("The change set is `{}`.", status(&page)));
            let rejection = Rejection::new(&reason);
            let child = rejection.nested_change_set().map(str::to_owned);
            rejections.push(rejection);
            // A child's address is not known here, and a wrong one would lift its masking.
            let placed =
                |it: Rejection| Rejection { address: it.address.filter(|_| depth == 0), ..it };
            rejections.extend(self.objections(&arn, &reason).await.into_iter().map(placed));
            let Some(child) = child else { break };
            let described = self.describe_page(&child, false, None).await;
            let Some(described) = readable(&child, described) else { break };
            (arn, page) = (child, described);
        }
        rejections
    }

    /// Lists one change set, and those that are nested in it. `stack` is the address of its stack.
    fn listing<'a>(
        &'a self,
        arn: &'a str,
        stack: Address,
        changes: Vec<ResourceChange>,
    ) -> BoxFuture<'a, Listing> {
        Box::pin(async move {
            // Early validation warns of what cannot be made or deleted, so it is asked only then.
            let is_in_place = |it| entry(&stack, it).action == Action::Update;
            let mut warnings = Some(Vec::new());
            if !changes.iter().all(is_in_place) {
                warnings = readable(arn, self.warnings(arn, &stack).await);
            }
            let (mut is_partial, mut warnings) = (warnings.is_none(), warnings.unwrap_or_default());
            let each = changes.iter().map(|change| self.with_children(&stack, change));
            let mut entries = Vec::new();
            for (more_entries, more_warnings, lacks_some) in join_all(each).await {
                entries.extend(more_entries);
                warnings.extend(more_warnings);
                is_partial |= lacks_some;
            }
            (entries, warnings, is_partial)
        })
    }

    /// The entry of one change, after those of the stack that it nests.
    async fn with_children(&self, stack: &Address, change: &ResourceChange) -> Listing {
        let mut parent = entry(stack, change);
        let is_leaf = parent.resource_type != NESTED_STACK
            || matches!(parent.action, Action::Delete | Action::Import);
        let arn = filled(change.change_set_id.clone());
        let children = match &arn {
            Some(_) if parent.address.ancestors().count() >= NESTING_LIMIT => None,
            Some(child) => self.child_changes(child, false).await,
            None => is_leaf.then(Vec::new),
        };
        if children.is_none() {
            (parent.certain, parent.opaque) = (false, true);
        }
        let (mut entries, warnings, is_partial) = match arn.zip(children) {
            Some((arn, changes)) => self.listing(&arn, parent.address.clone(), changes).await,
            None => Listing::default(),
        };
        entries.push(parent);
        (entries, warnings, is_partial)
    }

    /// Reads a nested change set's changes. Returns `None` where they cannot be read, for whatever
    /// reason.
    async fn child_changes(&self, arn: &str, values: bool) -> Option<Vec<ResourceChange>> {
        let page = readable(arn, self.describe_page(arn, values, None).await)?;
        match status(&page) {
            "CREATE_COMPLETE" => readable(arn, self.changes(arn, values, page).await),
            _ if is_no_op(&page) => Some(Vec::new()),
            // Its reason is left out, since it can quote a parameter's value.
            other => readable(arn, Err(format!("it is `{other}`"))),
        }
    }

    /// The view with property values, by address. It leaves resources out without saying so, and is
    /// for display alone: so what cannot be read is left out too. Also says whether all was read.
    pub async fn reported(&self, arn: &str) -> (BTreeMap<Address, Reported>, bool) {
        let read = |_, arn: String| async move {
            let changes = self.child_changes(&arn, true).await;
            let children = nested_change_sets(changes.as_deref().unwrap_or_default());
            Ok((changes, children))
        };
        let parse = |context: Option<String>| serde_json::from_str(&context?).ok();
        let mut reported = BTreeMap::new();
        let stacks = readable(arn, walk_nested(arn, read).await);
        let has_all = stacks.as_ref().is_some_and(|it| it.values().all(Option::is_some));
        for (stack, changes) in stacks.unwrap_or_default() {
            for change in changes.unwrap_or_default() {
                let address = stack.child(&change.logical_resource_id.unwrap_or_default());
                let (before, after) = (parse(change.before_context), parse(change.after_context));
                reported.insert(address, Reported { before, after });
            }
        }
        (reported, has_all)
    }

    /// Reads the templates of a change set and of those nested in it, after their transforms, by
    /// address. One that cannot be read is `None`.
    pub async fn processed_templates(
        &self,
        arn: &str,
    ) -> Result<BTreeMap<Address, Option<String>>, AwsError> {
        let read = |_, arn: String| async move {
            let (text, changes) =
                tokio::join!(self.change_set_template(&arn), self.child_changes(&arn, false));
            let children = nested_change_sets(&changes.unwrap_or_default());
            Ok((readable(&arn, text), children))
        };
        walk_nested(arn, read).await
    }

    async fn changes(
        &self,
        arn: &str,
        values: bool,
        mut page: Described,
    ) -> Result<Vec<ResourceChange>, AwsError> {
        let mut changes = Vec::new();
        loop {
            // A change of a kind that has no resource becomes an opaque entry.
            let opaque = || ResourceChange::builder().build();
            let listed = page.changes.into_iter().flatten();
            changes.extend(listed.map(|change| change.resource_change.unwrap_or_else(opaque)));
            match filled(page.next_token) {
                None => return Ok(changes),
                token => page = self.describe_page(arn, values, token).await?,
            }
        }
    }

    async fn describe_page(
        &self,
        arn: &str,
        values: bool,
        token: Option<String>,
    ) -> Result<Described, AwsError> {
        let request = self.cloudformation.describe_change_set().change_set_name(arn);
        let request = request.set_include_property_values(values.then_some(true));
        let request = request.set_next_token(token);
        self.call("DescribeChangeSet", || request.clone().send()).await
    }

    pub async fn execution_status(&self, arn: &str) -> Result<ExecutionStatus, AwsError> {
        let page = self.describe_page(arn, false, None).await;
        let Some(page) = or_none(page, AwsError::is_missing_change_set)? else {
            return Ok(ExecutionStatus::Gone);
        };
        match page.execution_status().map(sdk::ExecutionStatus::as_str) {
            Some("AVAILABLE") => Ok(ExecutionStatus::Available),
            Some("EXECUTE_IN_PROGRESS") => Ok(ExecutionStatus::Running),
            Some("EXECUTE_COMPLETE") => Ok(ExecutionStatus::Complete),
            Some("EXECUTE_FAILED") => Ok(ExecutionStatus::Failed),
            Some("OBSOLETE" | "UNAVAILABLE") => Ok(ExecutionStatus::Obsolete),
            _ => Err(AwsError::incomplete("DescribeChangeSet", "known execution status")),
        }
    }

    pub async fn execute_change_set(&self, arn: &str, token: &str) -> Result<(), AwsError> {
        let request = self.cloudformation.execute_change_set().change_set_name(arn);
        let request = request.client_request_token(token);
        self.call("ExecuteChangeSet", || request.clone().send()).await.map(drop)
    }

    /// Deletes a change set. One that is not there is no error.
    pub async fn delete_change_set(&self, name: &str, stack: &str) -> Result<(), AwsError> {
        let request = self.cloudformation.delete_change_set().change_set_name(name);
        let reply = self.call("DeleteChangeSet", || request.clone().stack_name(stack).send()).await;
        or_none(reply, AwsError::is_missing_change_set).map(drop)
    }

    /// Whether the stack has a change set that is not being deleted.
    pub async fn has_change_sets(&self, stack_id: &str) -> Result<bool, AwsError> {
        let request = self.cloudformation.list_change_sets().stack_name(stack_id);
        let send = |token| request.clone().set_next_token(token).send();
        let summaries = self.all_pages("ListChangeSets", send, |it| (it.summaries, it.next_token));
        let is_deleted = |status: &sdk::ChangeSetStatus| status.as_str().starts_with("DELETE_");
        Ok(summaries.await?.iter().any(|summary| !summary.status().is_some_and(is_deleted)))
    }
}

fn nested_change_sets(changes: &[ResourceChange]) -> Children {
    let child = |change: &ResourceChange| {
        Some((change.logical_resource_id.clone()?, filled(change.change_set_id.clone())?))
    };
    changes.iter().filter_map(child).collect()
}

/// Logs why a change set that a plan can do without could not be read.
fn readable<T>(arn: &str, read: Result<T, impl Display>) -> Option<T> {
    read.inspect_err(|error| tracing::warn!("Cannot read change set `{arn}`: {error}")).ok()
}

fn status(page: &Described) -> &str {
    page.status().map_or("", sdk::ChangeSetStatus::as_str)
}

fn is_overtaken(page: &Described) -> bool {
    page.execution_status == Some(sdk::ExecutionStatus::Obsolete)
        || status(page).starts_with("DELETE_")
}

fn is_no_op(page: &Described) -> bool {
    status(page) == "FAILED"
        && NO_CHANGES.iter().any(|words| page.status_reason().is_some_and(|r| r.starts_with(words)))
}
