-- What CloudFormation answered to each member's last change set, for the pull request's next push.
CREATE TABLE kept_answers (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    member TEXT NOT NULL,
    -- A digest of all that went into the answer. Where `answer` is NULL, a random ticket.
    answer_key TEXT NOT NULL,
    -- JSON. NULL where it may hold a secret: one replica then has it in memory, under the ticket.
    answer TEXT,
    kept_at BIGINT NOT NULL,
    PRIMARY KEY (repository_id, pull, member)
);
