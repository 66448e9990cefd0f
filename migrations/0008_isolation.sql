-- 1 while the job is known to read a fork that nobody has vetted.
ALTER TABLE jobs ADD COLUMN is_fork BIGINT NOT NULL DEFAULT 0;

-- How often its server stopped or fell silent while it ran.
ALTER TABLE jobs ADD COLUMN crashes BIGINT NOT NULL DEFAULT 0;

CREATE INDEX jobs_of_forks ON jobs (repository_id, arrival, free_at)
    WHERE is_fork = 1 AND finished_at IS NULL;
