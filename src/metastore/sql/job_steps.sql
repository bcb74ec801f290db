-- What the runner does to the catalog on home. Those that note a change to the moves run in a
-- transaction that has the cluster lock, and that carries the map to every shard.

-- The job whose turn it is. Those of shoal.cleanup and of second copies take none.
CREATE VIEW shoal.active_job AS
SELECT * FROM shoal.job
WHERE outcome IS NULL AND kind NOT IN ('cleanup', 'create_copy', 'verify_copy') OR phase = 'finishing'
ORDER BY id LIMIT 1;

-- What is left of a job's goals.
CREATE VIEW shoal.job_leg AS
SELECT g.job, g.keyspace, o.shard AS source, g.shard AS target, o.keys
FROM shoal.job_goal g, shoal.owners_within(g.keyspace, g.keys) AS o WHERE o.shard <> g.shard;

-- Waves whose old side is to be kept current.
CREATE VIEW shoal.live_move AS
SELECT m.* FROM shoal.move m JOIN shoal.job j ON j.id = m.job
WHERE NOT m.is_finished OR j.is_mirrored AND j.phase IN ('finishing', 'keeping');

CREATE FUNCTION shoal.has_job_work() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM shoal.job WHERE phase <> 'done') OR EXISTS (SELECT FROM shoal.spare)
       OR shoal.has_copy_work();

CREATE FUNCTION shoal.set_phase(job bigint, phase text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.job j SET phase = set_phase.phase, phase_at = clock_timestamp(),
                         lag_bytes = CASE WHEN set_phase.phase NOT IN ('cleaning', 'done') THEN lag_bytes END,
                         error = CASE WHEN outcome = 'failed' THEN error END
  WHERE id = job AND j.phase <> set_phase.phase;
END;

-- A revert needs no copy if the old side of its job's waves is current.
CREATE FUNCTION shoal.can_turn_round(job_id bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM shoal.live_move m JOIN shoal.job j ON j.reverts = m.job
               WHERE j.id = job_id AND j.kind IN ('revert', 'undistribute'));

CREATE FUNCTION shoal.turn_round(job_id bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.move m
  SET id = last_move + turned.place, job = job_id, source = target, target = source,
      is_switched = false, is_finished = false
  FROM shoal.move_state,
       (SELECT id, row_number() OVER (ORDER BY id) FROM shoal.move
        WHERE job = (SELECT reverts FROM shoal.job WHERE id = job_id)) AS turned (id, place)
  WHERE m.id = turned.id;
END;

CREATE FUNCTION shoal.add_waves(job_id bigint, keyspace text, source int, target int,
                                waves shoal.key_set[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO shoal.move (id, job, mirror, keyspace, keys, source, target)
  SELECT greatest(last_move, (SELECT max(id) FROM shoal.move)) + place, job_id, job_id, keyspace,
         keys, source, target
  FROM unnest(waves) WITH ORDINALITY AS wave (keys, place), shoal.move_state;
  SELECT shoal.add_spare(keyspace, target, range_agg(keys)), shoal.add_spare(keyspace, source, '{}')
  FROM unnest(waves) AS keys;
END;

-- Comes once the job has its waves.
CREATE FUNCTION shoal.begin_job(job_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.heed_regions(job_id);
  UPDATE shoal.move_state SET last_move = greatest(last_move, (SELECT max(id) FROM shoal.move));
  INSERT INTO shoal.job_origin
  SELECT job, keyspace, source, range_agg(keys) FROM shoal.move WHERE job = job_id
  GROUP BY job, keyspace, source;
  -- A key has one mirror.
  UPDATE shoal.job SET is_mirrored = false
  WHERE id IN (SELECT m.job FROM shoal.move m JOIN shoal.job_origin o USING (keyspace)
               WHERE m.job <> job_id AND o.job = job_id AND m.keys && o.keys);
  UPDATE shoal.job SET is_mirrored = false WHERE id = (SELECT reverts FROM shoal.job WHERE id = job_id);
  PERFORM shoal.set_phase(job_id, 'copying'), shoal.note_move_change();
END $$;

CREATE FUNCTION shoal.gate_job(job_id bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.move SET is_gated = true WHERE job = job_id;
  SELECT shoal.set_phase(job_id, 'switching'), shoal.note_move_change();
END;

-- Waves that have switched stay so, whatever the outcome.
CREATE FUNCTION shoal.end_waves(job_id bigint, result text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM shoal.move WHERE job = job_id) THEN
    DELETE FROM shoal.move WHERE job = job_id AND NOT is_switched;
    UPDATE shoal.move SET is_gated = false, is_finished = true WHERE job = job_id;
    PERFORM shoal.note_move_change();
  END IF;
  UPDATE shoal.job SET outcome = result, is_paused = false WHERE id = job_id;
  PERFORM shoal.set_phase(job_id, 'finishing');
END $$;

-- Called until it returns true.
CREATE FUNCTION shoal.end_job(job_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  is_served boolean := (SELECT outcome = 'served' FROM shoal.job WHERE id = job_id);
BEGIN
  IF NOT (CASE WHEN is_served THEN shoal.finish_job(job_id) ELSE shoal.abandon_job(job_id) END) THEN
    RETURN false;
  END IF;
  UPDATE shoal.job SET keep_until = coalesce(keep_until, now() + keep) WHERE id = job_id;
  -- Until now, so that a revert that fails can be tried again.
  UPDATE shoal.job SET keep_until = least(keep_until, now())
  WHERE is_served AND id = (SELECT reverts FROM shoal.job WHERE id = job_id);
  DELETE FROM shoal.job_goal WHERE job = job_id;
  PERFORM shoal.set_phase(job_id, CASE
    WHEN EXISTS (SELECT FROM shoal.move WHERE job = job_id) THEN 'keeping'
    WHEN NOT EXISTS (SELECT FROM shoal.job_origin WHERE job = job_id) THEN 'done'
    WHEN is_served THEN 'keeping' ELSE 'cleaning' END);
  RETURN true;
END $$;
