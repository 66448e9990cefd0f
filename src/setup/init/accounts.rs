//! Reading the accounts and regions that `init --from-aws` is pointed at.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::deployed::Account;
use crate::aws::{Aws, AwsAccess};
use crate::engine::TimeLimits;

/// Reads each profile's account in each region. An empty list stands for the usual AWS settings.
pub async fn read_accounts(profiles: &[String], regions: &[String]) -> Result<Vec<Account>> {
    let aws = Aws::load(TimeLimits::from_env()?.request).await;
    let each = |names: &[String]| match names {
        [] => vec![None],
        _ => names.iter().cloned().map(Some).collect(),
    };
    let mut accounts: Vec<Account> = Vec::new();
    for (profile, region) in each(profiles).into_iter().cartesian_product(each(regions)) {
        let region = match region {
            Some(region) => region,
            None => (aws.default_region(profile.as_deref()).await)
                .context("no region is set. Add `--region`, or set `AWS_REGION`")?,
        };
        let (region, session) = (Some(region), "init".to_owned());
        let access =
            AwsAccess { region, profile: profile.clone(), session, ..AwsAccess::default() };
        let clients = aws.connect(&access).await?;
        let (id, region) = (clients.account.clone(), clients.region.clone());
        // Two profiles may lead to one account.
        if !accounts.iter().any(|it| it.id == id && it.region == region) {
            let stacks = clients.deployed_stacks().await;
            let stacks =
                stacks.with_context(|| format!("reading the stacks of {id} in {region}"))?;
            accounts.push(Account { id, region, profile, stacks });
        }
    }
    Ok(accounts)
}
