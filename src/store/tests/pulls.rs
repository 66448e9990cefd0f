use std::collections::BTreeSet;

use super::*;
use crate::engine::{Execution, Journal, Step};
use crate::gate::{ApprovalEvent, ApprovalKind, PublishedPlan};
use crate::model::{MemberPlan, Plan, PullNumber, StackKey};

fn key(number: i64) -> PullKey {
    PullKey { repository: REPOSITORY, number: PullNumber(number) }
}

fn holder(pull: i64) -> Holder {
    Holder {
        repository: Repo { id: REPOSITORY, full_name: "acme/infra".to_owned() },
        pull: PullNumber(pull),
    }
}

fn stack(name: &str) -> StackKey {
    StackKey { account: "111111111111".into(), region: "eu-west-1".into(), name: name.into() }
}

fn stacks(names: &[&str]) -> BTreeSet<StackKey> {
    names.iter().map(|name| stack(name)).collect()
}

#[tokio::test]
async fn locks_are_taken_all_or_none_and_released_by_their_holder_alone() {
    let fixture = Fixture::new().await;
    let store = JobStore::new(&fixture.store, &*fixture.leased("job").await);
    assert!(store.lock(&stacks(&["b"]), &holder(1)).await.unwrap());
    assert!(store.lock(&stacks(&["b", "c"]), &holder(1)).await.unwrap());
    assert!(!store.lock(&stacks(&["a", "b"]), &holder(2)).await.unwrap());
    assert_eq!(store.locked_by(&holder(2)).await.unwrap(), stacks(&[]));

    store.release(&stack("b"), ClaimKind::Lock, &holder(2)).await.unwrap();
    store.release(&stack("c"), ClaimKind::Lock, &holder(1)).await.unwrap();
    assert_eq!(store.locked_by(&holder(1)).await.unwrap(), stacks(&["b"]));

    let wanted = stacks(&["x", "y", "z"]);
    let holders: Vec<_> = (3..11).map(holder).collect();
    let won = futures::future::try_join_all(holders.iter().map(|it| store.lock(&wanted, it))).await;
    assert_eq!(won.unwrap().into_iter().filter(|won| *won).count(), 1);
}

#[tokio::test]
async fn a_worker_that_was_taken_over_changes_no_claim() {
    let fixture = Fixture::new().await;
    let old = JobStore::new(&fixture.store, &*fixture.leased("job").await);
    assert!(old.lock(&stacks(&["a"]), &holder(1)).await.unwrap());
    fixture.execute("UPDATE jobs SET free_at = 0").await;
    let store = JobStore::new(&fixture.store, &fixture.take(Class::Apply).await.unwrap().lease);

    for refused in [
        old.lock(&stacks(&["b"]), &holder(1)).await.map(drop),
        old.mark(&stack("a"), ClaimKind::Diverged, &holder(1)).await,
        old.release(&stack("a"), ClaimKind::Lock, &holder(1)).await,
    ] {
        assert!(refused.unwrap_err().is::<LeaseLost>());
    }
    let claims = store.claims_on(&stacks(&["a", "b"])).await.unwrap();
    let claims: Vec<_> = claims.into_iter().map(|claim| (claim.stack, claim.kind)).collect();
    assert_eq!(claims, [(stack("a"), ClaimKind::Lock)]);

    store.release(&stack("a"), ClaimKind::Lock, &holder(1)).await.unwrap();
    assert_eq!(store.locked_by(&holder(1)).await.unwrap(), stacks(&[]));
}

#[tokio::test]
async fn an_execution_begins_once_and_only_under_its_lease() {
    let fixture = Fixture::new().await;
    let execution = |name: &str| Execution {
        secret_readers: Default::default(),
        unread_deployed_secrets: Default::default(),
        replacement_rules: Default::default(),
        step: Step::Apply,
        member: MemberPlan::new(name.into(), "prod", name, stack(name)),
        change_set: None,
        change_set_arn: None,
        stack_id: "id".into(),
        outputs_before: Default::default(),
        secret_outputs: Default::default(),
        nested_exports: Default::default(),
        ssm_regions: Default::default(),
        unread_secrets: Default::default(),
        token: "token".into(),
        started: 0,
        finished: false,
    };
    let lease = fixture.leased("apply").await;
    let old = JobStore::new(&fixture.store, &lease);
    old.begin(&execution("app")).await.unwrap();
    fixture.execute("UPDATE jobs SET free_at = 0").await;
    let new = JobStore::new(&fixture.store, &fixture.take(Class::Apply).await.unwrap().lease);

    assert!(old.begin(&execution("db")).await.unwrap_err().is::<LeaseLost>());
    assert!(new.begin(&execution("app")).await.is_err());
    assert_eq!(new.executions().await.unwrap().len(), 1);
}

#[tokio::test]
async fn retention_forgets_closed_pull_requests_but_never_the_audit_log() {
    let fixture = Fixture::new().await;
    let (store, lease) = (&fixture.store, fixture.leased("job").await);
    let plan = Plan::default();
    let pull = |number| PullStore { store, permit: &lease, key: key(number) };
    for (number, closed) in [(1, true), (2, false)] {
        let word = ApprovalEvent {
            id: "a".into(),
            login: "admin".into(),
            at: 1,
            stance: ApprovalKind::Withdraw,
        };
        let audit = [AuditEntry::new(&"admin".into(), "withdrew")];
        for at in [None, Some(5), Some(9)] {
            let published = PublishedPlan::of(&plan, &"abc".into(), at);
            pull(number).add_published(&plan.members, &published).await.unwrap();
            pull(number).add_approval(&word, &audit).await.unwrap();
        }
        let state = PullState { closed, ..PullState::default() };
        pull(number).save(&state, None).await.unwrap();
    }
    store.prune_plans(i64::MAX).await.unwrap();

    assert_eq!(pull(1).approval_events().await.unwrap(), []);
    assert_eq!(pull(2).approval_events().await.unwrap().len(), 1);
    assert_eq!(
        pull(2).published().await.unwrap(),
        [PublishedPlan::of(&plan, &"abc".into(), Some(5))]
    );
    let log = store.audit_log(REPOSITORY, i64::MAX, 10).await.unwrap();
    assert_eq!(log.iter().map(|line| line.pull.0).collect::<Vec<_>>(), [2, 1]);
}
