-- The last thing of each kind that is known of a stack. `record` holds JSON.
CREATE TABLE stack_records (
    stack TEXT NOT NULL,
    -- applied, failed or checked.
    kind TEXT NOT NULL,
    repository_id BIGINT NOT NULL,
    job_id TEXT NOT NULL,
    happened_at BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (stack, kind)
);

CREATE INDEX stack_records_by_repository ON stack_records (repository_id);

-- What each repository was called in its last job.
CREATE TABLE repositories (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL
);

INSERT INTO repositories (id, name)
SELECT repository_id, MAX(repository) FROM claims GROUP BY repository_id;

-- A digest of what GitHub last accepted for a commit, under a status's or a check run's name.
CREATE TABLE commit_reports (
    repository_id BIGINT NOT NULL,
    commit_id TEXT NOT NULL,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    written_at BIGINT NOT NULL,
    PRIMARY KEY (repository_id, commit_id, name)
);
