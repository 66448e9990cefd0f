-- 1 where the plan only reads a value from the stack, and has no member for it.
ALTER TABLE pull_stacks ADD COLUMN is_source BIGINT NOT NULL DEFAULT 0;
