-- What the runner does on home to be rid of the spare rows that no job keeps any longer.

CREATE VIEW shoal.garbage AS
SELECT keyspace, shard, unkept AS keys FROM shoal.spare s,
LATERAL (SELECT s.keys - coalesce(range_agg(m.keys), '{}') FROM shoal.live_move m
         WHERE m.keyspace = s.keyspace AND s.shard IN (m.source, m.target)) AS rest (unkept)
WHERE NOT isempty(unkept);

CREATE VIEW shoal.idle_spare AS
SELECT * FROM shoal.spare s
WHERE isempty(keys) AND NOT EXISTS (SELECT FROM shoal.move m
                                    WHERE m.keyspace = s.keyspace AND s.shard IN (source, target));

-- The lowest rate of the jobs that have moved the garbage's keys; 0 for no limit.
CREATE FUNCTION shoal.cleaning_rate() RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT coalesce(min(max_rate), 0) FROM shoal.job WHERE phase = 'cleaning' OR id IN (
          SELECT job FROM shoal.job_origin o JOIN shoal.garbage g USING (keyspace)
          WHERE o.keys && g.keys) AND outcome IS NOT NULL);

-- Cleaning comes between jobs, or while one is paused, unless in the middle of its hooks. It can
-- take hours, so it gives way to a revert.
CREATE FUNCTION shoal.may_clean() RETURNS boolean LANGUAGE sql STABLE
RETURN NOT EXISTS (SELECT FROM shoal.job
                   WHERE is_paused AND (phase = 'cleaning' OR kind = 'cleanup' AND outcome IS NULL))
   AND coalesce((SELECT CASE WHEN is_cancelled OR is_failing THEN false
                             WHEN is_paused THEN phase NOT IN ('planning', 'finishing')
                             WHEN phase <> 'queued' THEN false
                             WHEN kind <> 'revert' THEN reverts IS NULL
                             ELSE NOT EXISTS (SELECT FROM shoal.job_leg WHERE job = id) END
                 FROM shoal.active_job), true);

-- The job of a call of shoal.cleanup ends with the job that it names.
CREATE FUNCTION shoal.serve_cleanups() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.job c SET outcome = 'served', phase = 'done', phase_at = clock_timestamp()
  WHERE kind = 'cleanup' AND outcome IS NULL AND NOT EXISTS (
    SELECT FROM shoal.job j WHERE j.id = (c.arguments ->> 'job')::bigint AND j.phase <> 'done');
END;

-- Moves on the jobs whose time to keep is over, and says whether to clean up now.
CREATE FUNCTION shoal.begin_cleaning() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.serve_cleanups();
  PERFORM shoal.set_phase(id, 'cleaning') FROM shoal.job j
  WHERE phase = 'keeping' AND keep_until <= now()
    AND NOT EXISTS (SELECT FROM shoal.job r WHERE r.reverts = j.id AND r.outcome IS NULL);
  RETURN shoal.may_clean() AND (
    EXISTS (SELECT FROM shoal.job WHERE phase = 'cleaning')
    OR (SELECT count(*) FROM shoal.move) > (SELECT count(*) FROM shoal.live_move)
    OR EXISTS (TABLE shoal.garbage) OR EXISTS (TABLE shoal.idle_spare));
END $$;

CREATE FUNCTION shoal.forget_spare(keyspace text, shard int, cleaned shoal.key_set) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.spare s SET keys = keys - cleaned
  WHERE s.keyspace = forget_spare.keyspace AND s.shard = forget_spare.shard;
END;

CREATE FUNCTION shoal.forget_lapsed_waves() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.move WHERE id NOT IN (SELECT id FROM shoal.live_move);
  SELECT shoal.note_move_change();
END;

-- Routers stop hiding rows, so no snapshot may be left that shows any.
CREATE FUNCTION shoal.forget_idle_spares() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM shoal.spare WHERE (keyspace, shard) IN (SELECT keyspace, shard FROM shoal.idle_spare);
  IF FOUND THEN
    PERFORM shoal.note_move_change();
  END IF;
END $$;

-- Comes once that change has settled, as no runner takes over if all jobs are done.
CREATE FUNCTION shoal.end_cleaning() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.job_origin WHERE job IN (SELECT id FROM shoal.job WHERE phase = 'cleaning');
  SELECT shoal.set_phase(id, 'done') FROM shoal.job WHERE phase = 'cleaning';
  SELECT shoal.serve_cleanups();
END;
