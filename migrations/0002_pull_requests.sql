-- A `stack` is `account/region/name`. A column named after its table holds JSON. `job_id` has no
-- foreign key, since these rows outlive their jobs.

CREATE TABLE pulls (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    state TEXT NOT NULL,
    -- The plan that the comment shows, as JSON.
    latest TEXT,
    closed BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (repository_id, pull)
);

-- The stacks in the latest plan of each open pull request.
CREATE TABLE pull_stacks (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    stack TEXT NOT NULL,
    PRIMARY KEY (repository_id, pull, stack)
);

CREATE INDEX pull_stacks_by_stack ON pull_stacks (stack);

-- Every plan that a pull request was shown.
CREATE TABLE plans (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    digest TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    -- JSON: the digest of each member that has changes to approve.
    members TEXT NOT NULL,
    -- In seconds, by GitHub's clock. NULL until GitHub has confirmed it.
    shown_at BIGINT,
    PRIMARY KEY (repository_id, pull, digest, commit_id)
);

-- Of the members in `plans`, so that a later plan can be compared with the approved one.
CREATE TABLE specs (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    digest TEXT NOT NULL,
    spec TEXT NOT NULL,
    PRIMARY KEY (repository_id, pull, digest)
);

-- Approvals, and what withdraws or voids them. A row is never changed.
CREATE TABLE words (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    id TEXT NOT NULL,
    sight BIGINT NOT NULL,
    word TEXT NOT NULL,
    PRIMARY KEY (repository_id, pull, id)
);

CREATE TABLE pushes (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    login TEXT NOT NULL,
    before_commit TEXT NOT NULL,
    after_commit TEXT NOT NULL,
    PRIMARY KEY (repository_id, pull, login, before_commit, after_commit)
);

-- A pull request's ties to a stack.
CREATE TABLE claims (
    stack TEXT NOT NULL,
    -- lock, diverged, or applied: the last to execute it.
    kind TEXT NOT NULL,
    repository_id BIGINT NOT NULL,
    repository TEXT NOT NULL,
    pull BIGINT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (stack, kind)
);

CREATE INDEX claims_by_pull ON claims (repository_id, pull);

-- What the gate authorized, so that another attempt goes on with the very same.
CREATE TABLE applies (
    job_id TEXT PRIMARY KEY,
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    apply TEXT NOT NULL
);

CREATE INDEX applies_by_pull ON applies (repository_id, pull);

-- Written before a stack is touched.
CREATE TABLE executions (
    job_id TEXT NOT NULL,
    member TEXT NOT NULL,
    step TEXT NOT NULL,
    execution TEXT NOT NULL,
    PRIMARY KEY (job_id, member, step)
);

-- Written before a change set is created.
CREATE TABLE litter (
    change_set TEXT PRIMARY KEY,
    job_id TEXT NOT NULL,
    litter TEXT NOT NULL
);

CREATE INDEX litter_by_job ON litter (job_id);

-- Of each pull request's last apply.
CREATE TABLE apply_events (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    job_id TEXT NOT NULL,
    happened_at BIGINT NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (repository_id, pull, sequence)
);

-- No statement updates or deletes a row of this table.
CREATE TABLE audit (
    repository_id BIGINT NOT NULL,
    pull BIGINT NOT NULL,
    -- The same for every attempt at a job.
    id TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    happened_at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    member TEXT NOT NULL,
    digest TEXT NOT NULL,
    detail TEXT NOT NULL,
    PRIMARY KEY (repository_id, pull, id)
);

CREATE INDEX audit_in_order ON audit (repository_id, sequence);
