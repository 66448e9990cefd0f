//! The notifications that are to be sent, and those that have been.

use std::time::Duration;

use anyhow::{Context, Result};

use super::sql::decode;
use super::{JobStore, Store, millis};
use crate::model::Digest;
use crate::model::notification::Notification;

/// A notification that fails this often lets later ones go first, in case the fault is its own.
const FAILURES_IN_TURN: i64 = 5;

/// A notification that one sender has taken for one receiver.
pub struct Outgoing {
    pub notification: Notification,
    pub receiver: String,
    pub failures: u32,
}

impl JobStore {
    /// Stores a notification for each receiver. One that an earlier attempt stored stays as it is.
    /// With `drift`, it is left out for a receiver that was last told of the very same.
    pub async fn add_notification(
        &self,
        repository: i64,
        notification: &Notification,
        receivers: &[&str],
        drift: Option<Digest>,
    ) -> Result<()> {
        let sql = "INSERT INTO notifications (id, receiver, sequence, repository_id, notification,
                                              drift, failures, free_at, created_at)
             SELECT $1, $2, (SELECT COALESCE(MAX(sequence), 0) + 1 FROM notifications), $3, $4,
                    NULLIF($5, ''), 0, 0, {now}
             WHERE NOT EXISTS (SELECT 1 FROM notifications
                               WHERE repository_id = $3 AND receiver = $2 AND drift = $5)
             ON CONFLICT DO NOTHING";
        let (id, json) = (&notification.id, serde_json::to_string(notification)?);
        let drift = drift.map(String::from).unwrap_or_default();
        let add = |to: &&str| self.store.statement(sql, &[id, to, &repository, &json, &drift]);
        self.store.write(&self.permit, receivers.iter().map(add).collect()).await
    }

    /// Notes what a drift check has found, so that any other drift is news when it comes back.
    pub async fn note_drift(&self, repository: i64, found: Digest) -> Result<()> {
        let sql = "UPDATE notifications SET drift = NULL
                   WHERE repository_id = $1 AND drift IS NOT NULL AND drift <> $2";
        self.write(sql, &[&repository, &found.to_string()]).await
    }
}

impl Store {
    /// Leases a receiver's oldest unsent notification. Returns `None` while that one is backing off
    /// or being sent, which keeps them in order on any number of replicas.
    pub async fn take_notification(
        &self,
        receiver: &str,
        lease: Duration,
    ) -> Result<Option<Outgoing>> {
        let sql = "SELECT id, free_at - {now} FROM notifications
                   WHERE receiver = $1 AND sent_at IS NULL
                   ORDER BY failures / $2, sequence, id LIMIT 1";
        let first = self.rows::<(String, i64)>(sql, &[&receiver, &FAILURES_IN_TURN]).await?.pop();
        let Some((id, ..=0)) = first else { return Ok(None) };
        let take = self.statement(
            "UPDATE notifications SET free_at = {now} + $3
             WHERE id = $1 AND receiver = $2 AND sent_at IS NULL AND free_at <= {now}
             RETURNING notification, failures",
            &[&id, &receiver, &millis(lease)],
        );
        let taken = decode::<(String, i64)>(take.fetch_all(&self.writer).await?)?.pop();
        let Some((json, failures)) = taken else { return Ok(None) };
        Ok(Some(Outgoing {
            notification: serde_json::from_str(&json).context("reading a notification")?,
            receiver: receiver.to_owned(),
            failures: failures.try_into()?,
        }))
    }

    /// Keeps a notification from being sent until `pause` from now, and stores its failures.
    pub async fn postpone_notification(&self, it: &Outgoing, pause: Duration) -> Result<()> {
        let sql = "UPDATE notifications SET free_at = {now} + $3, failures = $4
                   WHERE id = $1 AND receiver = $2";
        let failures = i64::from(it.failures);
        self.run(sql, &[&it.notification.id, &it.receiver, &millis(pause), &failures])
            .await
            .map(drop)
    }

    pub async fn finish_notification(&self, it: &Outgoing) -> Result<()> {
        let sql = "UPDATE notifications SET sent_at = {now} WHERE id = $1 AND receiver = $2";
        self.run(sql, &[&it.notification.id, &it.receiver]).await.map(drop)
    }

    /// Deletes the notifications that were made before then. Returns how many were never sent.
    pub async fn prune_notifications(&self, before: i64) -> Result<u64> {
        let unsent = "DELETE FROM notifications WHERE created_at < $1 AND sent_at IS NULL";
        let unsent = self.run(unsent, &[&before]).await?;
        self.run("DELETE FROM notifications WHERE created_at < $1", &[&before]).await?;
        Ok(unsent)
    }
}
