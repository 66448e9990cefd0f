-- The bot's comments other than the plan, as it posted them. `reply` holds JSON.
CREATE TABLE replies (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    comment_id BIGINT NOT NULL,
    reply TEXT NOT NULL,
    PRIMARY KEY (repository_id, pull, comment_id)
);

-- When the job first had to wait for GitHub or AWS to come back.
ALTER TABLE jobs ADD COLUMN outage_since BIGINT;
