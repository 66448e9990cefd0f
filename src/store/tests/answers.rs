use super::*;
use crate::model::{Digest, MemberName};

#[tokio::test]
async fn an_answer_is_one_pull_requests_own_and_its_age_is_limited() {
    let db = Fixture::new().await;
    let lease = db.leased("plan").await;
    let pull = |number| {
        let key = PullKey { repository: REPOSITORY, number: PullNumber(number) };
        PullStore { store: &db.store, permit: &lease, key }
    };
    let (app, key) = (MemberName::from("app"), Digest::of_bytes("key"));
    let (whole, ticket) = (AnswerRow::Whole { key, text: "null".into() }, AnswerRow::Ticket(key));
    pull(1).set_answers(&[(app.clone(), Some(ticket.clone()))]).await.unwrap();
    pull(1).set_answers(&[(app.clone(), Some(whole.clone()))]).await.unwrap();
    assert_eq!(db.store.answer_tickets().await.unwrap(), [].into());
    pull(2).set_answers(&[(app.clone(), Some(ticket.clone()))]).await.unwrap();
    pull(3).forget_answers().await.unwrap();

    testkit::limits::stated("An answer's age", 24 * 3600);
    db.execute("UPDATE kept_answers SET kept_at = kept_at - 23 * 3600000").await;
    db.store.prune_answers().await.unwrap();
    assert_eq!(pull(1).answers().await.unwrap(), [(app.clone(), whole)]);
    assert_eq!(pull(2).answers().await.unwrap(), [(app, ticket)]);
    assert_eq!(db.store.answer_tickets().await.unwrap(), [key].into());

    db.execute("UPDATE kept_answers SET kept_at = kept_at - 3600000").await;
    assert_eq!(pull(1).answers().await.unwrap(), []);
    assert_eq!(db.store.answer_tickets().await.unwrap(), [].into());
    db.store.prune_answers().await.unwrap();
    let left: Vec<(String,)> = db.store.rows("SELECT member FROM kept_answers", &[]).await.unwrap();
    assert_eq!(left, []);
}
