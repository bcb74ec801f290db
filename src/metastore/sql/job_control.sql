-- What administrators do with a job.

CREATE VIEW shoal.jobs AS
SELECT id, kind,
       CASE WHEN outcome = 'failed' THEN 'failed'
            WHEN EXISTS (SELECT FROM shoal.job r WHERE r.reverts = j.id AND r.outcome = 'served')
            THEN 'reverted' ELSE phase END AS phase,
       is_paused AND phase <> 'done' AS is_paused, total_bytes, copied_bytes,
       CASE WHEN phase <> 'keeping' OR is_mirrored THEN lag_bytes END AS lag_bytes,
       waves.count AS waves, waves.switched AS switched_waves,
       CASE WHEN phase = 'copying' AND copied_bytes > 0 AND NOT is_paused
            THEN date_trunc('second', (clock_timestamp() - phase_at) *
                                      greatest(total_bytes::float8 / copied_bytes - 1, 0))
            WHEN phase = 'keeping'
            THEN date_trunc('second', greatest(keep_until - clock_timestamp(), '0')) END AS time_left,
       keep_until, is_mirrored AND phase = 'keeping' AS is_mirrored, reverts, created_at,
       error[2] || coalesce(E'\n' || error[3], '') || coalesce(E'\n' || error[4], '') AS error
FROM shoal.job j,
LATERAL (SELECT count(*), count(*) FILTER (WHERE is_switched) FROM shoal.move WHERE job = j.id)
        AS waves (count, switched)
UNION ALL
SELECT id, 'saga', phase, is_paused, NULL, 0, NULL, 0, 0, NULL, NULL, false, NULL, created_at,
       coalesce(retry_error, error)
FROM shoal.sagas;

CREATE FUNCTION shoal.find_job(job bigint, verb text) RETURNS shoal.job LANGUAGE plpgsql STABLE AS $$
DECLARE
  j shoal.job;
BEGIN
  PERFORM shoal.require_administrator(verb);
  SELECT * INTO j FROM shoal.job AS listed WHERE id = job;
  IF NOT FOUND AND shoal.is_saga(job) THEN
    PERFORM shoal.fail('0A000', format('cannot %s job %s, which is a saga', verb, job),
                       'A saga undoes its steps only when one fails. Start another that does the opposite.');
  ELSIF NOT FOUND THEN
    RAISE 'job % does not exist', job USING ERRCODE = 'undefined_object';
  END IF;
  RETURN j;
END $$;

-- Raises the error of a job that has failed. One that a rollback has taken back has ended too.
CREATE FUNCTION shoal.has_ended(job bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  j shoal.job;
BEGIN
  IF job >= shoal.first_task_id() THEN
    RETURN coalesce(shoal.has_restore_point_ended(job), shoal.has_saga_ended(job));
  END IF;
  PERFORM shoal.require_administrator('wait');
  SELECT * INTO j FROM shoal.job AS listed WHERE id = job;
  IF FOUND AND (j.outcome IS NULL OR j.phase = 'finishing') THEN
    RETURN false;
  ELSIF j.outcome = 'abandoned' THEN
    RAISE 'job % was reverted before it ended', job USING ERRCODE = '57014';
  ELSIF j.outcome = 'failed' THEN
    RAISE 'job % failed: %', job, j.error[2]
    USING ERRCODE = regexp_replace(j.error[1], '^(SH|08|57).*', 'XX000'),
      DETAIL = coalesce(j.error[3], 'Its keys are served where they were when it stopped.'),
      HINT = coalesce(j.error[4], 'Mend the cause, and start the job again.');
  END IF;
  RETURN true;
END $$;

-- A router hears the job's id, and does the waiting: after the commit, if the id has a sign.
CREATE FUNCTION shoal.wait(job bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  callers text;
BEGIN
  IF job >= shoal.first_task_id() AND NOT shoal.is_saga(job) THEN
    RAISE 'job % does not exist', job USING ERRCODE = 'undefined_object';
  ELSIF job < shoal.first_task_id() THEN
    PERFORM shoal.find_job(job, 'wait');
  END IF;
  IF job IS NULL OR shoal.has_ended(job) THEN
    RETURN;
  END IF;
  GET DIAGNOSTICS callers = PG_CONTEXT;
  IF NOT EXISTS (SELECT FROM shoal.live_backend WHERE pid = pg_backend_pid())
     OR strpos(callers, E'\n') > 0 AND NOT shoal.holds_cluster_lock() THEN
    PERFORM shoal.fail('0A000', 'shoal.wait must be called through a router',
                       'Connect to "shoal serve", not to a shard, and call it in a plain SELECT.');
  END IF;
  RAISE INFO USING ERRCODE = 'SH040', MESSAGE = concat(
    (SELECT '+' FROM shoal.saga WHERE id = job AND started_by = pg_current_xact_id_if_assigned()), job);
END $$;

CREATE FUNCTION shoal.set_paused(job bigint, verb text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF shoal.is_saga(job) THEN
    PERFORM shoal.require_administrator(verb);
    UPDATE shoal.task SET is_paused = verb = 'pause', due_at = least(due_at, now()) WHERE id = job;
  ELSIF job IS NOT NULL THEN
    PERFORM shoal.find_job(job, verb);
    UPDATE shoal.job AS listed SET is_paused = verb = 'pause' WHERE id = job;
  END IF;
END $$;

CREATE FUNCTION shoal.pause(job bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN shoal.set_paused(job, 'pause');

CREATE FUNCTION shoal.resume(job bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN shoal.set_paused(job, 'resume');

CREATE FUNCTION shoal.undoing_of(job bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT max(id) FROM shoal.job AS listed
        WHERE reverts = job AND NOT is_cancelled AND coalesce(outcome, 'served') = 'served');

CREATE FUNCTION shoal.revert(job bigint) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  j shoal.job;
  goals shoal.goal[];
  undoing bigint;
BEGIN
  PERFORM shoal.begin_administration('revert');
  IF job IS NULL THEN
    RETURN NULL;
  END IF;
  PERFORM FROM shoal.job AS listed WHERE id = job FOR UPDATE;
  j := shoal.find_job(job, 'revert');
  undoing := shoal.undoing_of(job);
  IF undoing IS NOT NULL THEN
    -- If that has been reverted in turn, its revert has done this job again.
    RETURN coalesce(shoal.revert(shoal.undoing_of(undoing)), undoing);
  ELSIF j.kind = 'cleanup' OR j.keep_until <= now() OR j.phase IN ('cleaning', 'done') THEN
    PERFORM shoal.fail('55000', format('cannot revert job %s: it has been cleaned up', job),
                       'Move the keys back with a new job.');
  END IF;
  UPDATE shoal.job AS listed SET is_cancelled = true, is_paused = false WHERE id = job AND outcome IS NULL;
  undoing := shoal.revert_job(job);
  IF undoing IS NULL THEN
    goals := shoal.way_back(job);
    PERFORM shoal.end_draining(job);
    PERFORM shoal.admit_goals('revert', goals);
    undoing := shoal.add_job('revert', j.max_rate::text, j.keep);
    PERFORM shoal.add_goals(undoing, goals);
  END IF;
  UPDATE shoal.job AS listed SET reverts = job WHERE id = undoing;
  RETURN undoing;
END $$;

-- The new job is only something to wait for; see shoal.serve_cleanups.
CREATE FUNCTION shoal.cleanup(job bigint) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.begin_administration('cleanup');
  IF job IS NULL OR shoal.is_saga(job) THEN
    RETURN NULL;
  ELSIF (shoal.find_job(job, 'cleanup')).phase = 'done' THEN
    RETURN NULL;
  END IF;
  UPDATE shoal.job AS listed SET keep_until = least(keep_until, now()),
                                 is_paused = is_paused AND outcome IS NULL WHERE id = job;
  RETURN shoal.add_job('cleanup', NULL, '0', jsonb_build_object('job', job));
END $$;
