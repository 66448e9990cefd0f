//! The walk through a stack's nested stacks, or a change set's nested change sets.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::AwsError;
use super::stacks::StackResource;
use crate::catalog::NESTED_STACK;
use crate::model::Address;

/// How many levels of nested stacks are followed.
pub(super) const NESTING_LIMIT: usize = 16;

/// The logical id and the ARN of each stack or change set that is nested directly in another.
pub type Children = Vec<(String, String)>;

/// Picks the nested stacks among a stack's resources.
pub fn nested_stacks(resources: &[StackResource]) -> Children {
    let nested = resources.iter().filter(|resource| resource.resource_type == NESTED_STACK);
    nested.filter_map(|it| Some((it.logical_id.clone(), it.physical_id.clone()?))).collect()
}

/// Calls `read` with the address and id of `root`, and then of its children, a level at a time.
/// Returns what was read by address: `""` for the root, then `Child`, `Child/Grandchild` and so on.
pub async fn walk_nested<T, F: Future<Output = Result<(T, Children), AwsError>>>(
    root: &str,
    read: impl Fn(Address, String) -> F,
) -> Result<BTreeMap<Address, T>, AwsError> {
    let (mut found, mut level) = (BTreeMap::new(), vec![(Address::default(), root.to_owned())]);
    for _ in 0..=NESTING_LIMIT {
        let reads = level.iter().map(|(address, arn)| read(address.clone(), arn.clone()));
        let reads = try_join_all(Vec::from_iter(reads)).await?;
        for ((address, _), (value, children)) in std::mem::take(&mut level).into_iter().zip(reads) {
            level.extend(children.into_iter().map(|(id, arn)| (address.child(&id), arn)));
            found.insert(address, value);
        }
    }
    if level.is_empty() { Ok(found) } else { Err(AwsError::nested_too_deep()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn stacks_are_followed_to_the_limit_and_a_deeper_one_is_an_error() {
        let chain = async |levels: usize| {
            let read = |_, arn: String| async move {
                let child = (arn.len() < levels).then(|| ("C".to_owned(), format!("{arn}x")));
                Ok((arn.len(), Vec::from_iter(child)))
            };
            walk_nested("", read).await
        };
        let expected = [("", 0), ("C", 1), ("C/C", 2)].map(|(at, depth)| (at.into(), depth));
        assert_eq!(chain(2).await.unwrap(), expected.into());
        let most = testkit::limits::stated("Depth of deployed nested stacks", 16);
        assert_eq!(chain(most).await.unwrap().len(), most + 1);
        let error = chain(most + 1).await.unwrap_err();
        assert!(error.to_string().contains("more than 16 levels deep"), "{error}");
    }
}
