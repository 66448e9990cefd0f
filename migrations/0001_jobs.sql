-- Times are milliseconds since the epoch, by the database's clock. Flags are 0 or 1.

-- Every webhook that was acted on, so that a repeat is dropped.
CREATE TABLE deliveries (
    id TEXT PRIMARY KEY,
    -- For a command, its comment: the delivery's id is not signed, so it proves nothing.
    command_key TEXT UNIQUE,
    received_at BIGINT NOT NULL
);

CREATE INDEX deliveries_received ON deliveries (received_at) WHERE command_key IS NULL;

CREATE TABLE jobs (
    -- The delivery's id.
    id TEXT PRIMARY KEY,
    -- Order of arrival. Jobs that arrive together may share one; then the id decides.
    arrival BIGINT NOT NULL,
    repository_id BIGINT NOT NULL,
    queue TEXT NOT NULL,
    -- plan, apply or quick.
    class TEXT NOT NULL,
    supersedes BIGINT NOT NULL,
    event TEXT NOT NULL,
    -- queued, running, done or failed.
    state TEXT NOT NULL,
    cancelled BIGINT NOT NULL DEFAULT 0,
    -- Grows with each lease, so that a write by an earlier holder is refused.
    fence BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0,
    -- When a worker may take it: after its backoff if queued, after its lease if running.
    free_at BIGINT NOT NULL,
    error TEXT,
    created_at BIGINT NOT NULL,
    finished_at BIGINT
);

CREATE INDEX jobs_arrival ON jobs (arrival);
CREATE INDEX jobs_finished ON jobs (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX jobs_by_class ON jobs (class, repository_id, arrival, free_at) WHERE finished_at IS NULL;
CREATE INDEX jobs_by_queue ON jobs (repository_id, queue, arrival) WHERE finished_at IS NULL;
CREATE INDEX jobs_backing_off ON jobs (repository_id, queue) WHERE state = 'queued' AND free_at > 0;
CREATE UNIQUE INDEX jobs_one_at_a_time ON jobs (repository_id, queue) WHERE state = 'running';

-- Work that one replica does for all, now and then.
CREATE TABLE chores (
    name TEXT PRIMARY KEY,
    started_at BIGINT NOT NULL,
    -- When the last run that succeeded had started.
    done_until BIGINT NOT NULL
);
