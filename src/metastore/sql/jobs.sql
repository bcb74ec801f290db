-- Jobs, which are kept on home. One at a time copies and switches; any number may be keeping.

CREATE TABLE shoal.job (
  id bigint PRIMARY KEY,
  kind text NOT NULL,
  arguments jsonb NOT NULL DEFAULT '{}',  -- What its kind needs to prepare and to finish it.
  -- In order: queued, planning, copying, verifying, switching, finishing, keeping, cleaning, done.
  phase text NOT NULL DEFAULT 'queued',
  outcome text,  -- NULL until it is known: served, failed or abandoned.
  is_paused boolean NOT NULL DEFAULT false,
  is_cancelled boolean NOT NULL DEFAULT false,  -- By a revert.
  is_failing boolean NOT NULL DEFAULT false,  -- These two make the runner give the job up.
  is_mirrored boolean NOT NULL DEFAULT true,  -- The old side is being kept current.
  max_rate bigint,  -- Bytes a second.
  keep interval NOT NULL,
  reverts bigint,
  error text[],  -- SQLSTATE, message, detail and hint: why it failed, or is trying again.
  total_bytes bigint,
  copied_bytes bigint NOT NULL DEFAULT 0,
  lag_bytes bigint,
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  phase_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  keep_until timestamptz
);

-- "These keys shall be on that shard."
CREATE TYPE shoal.goal AS (keyspace text, keys shoal.key_set, shard int);

CREATE TABLE shoal.job_goal (
  job bigint,
  keyspace text,
  shard int,
  keys shoal.key_set NOT NULL,
  PRIMARY KEY (job, keyspace, shard)
);

-- Where each of a job's keys came from, which a revert needs after its waves have gone.
CREATE TABLE shoal.job_origin (LIKE shoal.job_goal INCLUDING ALL);

CREATE VIEW shoal.pending_goal AS
SELECT g.* FROM shoal.job_goal g JOIN shoal.job j ON j.id = g.job
WHERE j.outcome IS NULL AND NOT j.is_cancelled;

-- The owners of these keys once every job has run.
CREATE FUNCTION shoal.future_owners(keyspace text, wanted shoal.key_set)
RETURNS TABLE (shard int, keys shoal.key_set) LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH claim AS (
    SELECT 0::bigint AS job, o.shard, o.keys FROM shoal.owners_within(keyspace, wanted) AS o
    UNION ALL
    SELECT g.job, g.shard, g.keys * wanted FROM shoal.pending_goal g
    WHERE g.keyspace = future_owners.keyspace
  )
  SELECT c.shard, range_agg(lasting)
  FROM claim c, LATERAL (SELECT c.keys - coalesce(range_agg(later.keys), '{}')
                         FROM claim later WHERE later.job > c.job) AS rest (lasting)
  WHERE NOT isempty(lasting) GROUP BY c.shard;
END;

CREATE FUNCTION shoal.add_job(kind text, max_rate text, keep interval, arguments jsonb DEFAULT '{}')
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  new_id bigint := (SELECT coalesce(max(id), 0) + 1 FROM shoal.job);
BEGIN
  IF pg_size_bytes(max_rate) <= 0 THEN
    PERFORM shoal.fail('22023', 'max_rate must be above zero',
                       'Give bytes a second, such as ''20MB'', or NULL for no limit.');
  ELSIF (keep BETWEEN '0' AND '1 year') IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = 'keep must be between zero and a year';
  END IF;
  INSERT INTO shoal.job (id, kind, arguments, max_rate, keep)
  VALUES (new_id, add_job.kind, add_job.arguments, pg_size_bytes(add_job.max_rate), add_job.keep);
  RETURN new_id;
END $$;

CREATE FUNCTION shoal.add_goals(job bigint, goals shoal.goal[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO shoal.job_goal AS g
  SELECT job, keyspace, shard, range_agg(keys) FROM unnest(goals) GROUP BY keyspace, shard
  ON CONFLICT ON CONSTRAINT job_goal_pkey DO UPDATE SET keys = g.keys + excluded.keys;
END;

-- NULL if the goals are met, or will be by earlier jobs. The caller has the cluster lock alone.
CREATE FUNCTION shoal.start_job(kind text, goals shoal.goal[], max_rate text, keep interval,
                                arguments jsonb DEFAULT '{}') RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  has_work boolean := EXISTS (SELECT FROM unnest(goals) g, shoal.future_owners(g.keyspace, g.keys) o
                              WHERE o.shard <> g.shard);
  new_id bigint := shoal.add_job(kind, max_rate, keep, arguments);
BEGIN
  IF NOT has_work THEN
    DELETE FROM shoal.job WHERE id = new_id;
    RETURN NULL;
  END IF;
  PERFORM shoal.add_goals(new_id, goals);
  RETURN new_id;
END $$;
