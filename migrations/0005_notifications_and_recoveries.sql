-- One row for each notification and receiver. No address or secret is here.
CREATE TABLE notifications (
    id TEXT NOT NULL,
    -- slack or webhook.
    receiver TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    repository_id BIGINT NOT NULL,
    notification TEXT NOT NULL,
    -- The hash of the drift that it reports, for as long as each check finds the same.
    drift TEXT,
    failures BIGINT NOT NULL,
    -- When it may be sent: after its backoff, or after the lease of whoever is sending it.
    free_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    sent_at BIGINT,
    PRIMARY KEY (id, receiver)
);

CREATE INDEX notifications_in_order ON notifications (sequence);
CREATE INDEX notifications_unsent ON notifications (receiver) WHERE sent_at IS NULL;
CREATE INDEX notifications_of_drift ON notifications (repository_id) WHERE drift IS NOT NULL;

-- Written before a failed rollback is continued, so that another attempt goes on with the very same.
CREATE TABLE recoveries (
    job_id TEXT PRIMARY KEY,
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    recovery TEXT NOT NULL
);

CREATE INDEX recoveries_by_pull ON recoveries (repository_id, pull);
