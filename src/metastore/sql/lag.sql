-- The lag that shoal.jobs shows; see jobs/lag_watch.h.

-- In whole pages, so that an idle job is not kept behind by the very writes that note its lag.
CREATE FUNCTION shoal.mirror_lag(id bigint) RETURNS bigint LANGUAGE sql
RETURN (SELECT 8192 * div(greatest(max(pg_current_wal_flush_lsn() - confirmed_flush_lsn), 0), 8192)
        FROM shoal.mirror_slot WHERE slot_name = shoal.mirror_name(id));

-- It waits for no other change of the job.
CREATE FUNCTION shoal.note_lag(job_id bigint, bytes bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.job SET lag_bytes = bytes
  WHERE id = (SELECT id FROM shoal.job
              WHERE id = job_id AND lag_bytes IS DISTINCT FROM bytes AND phase NOT IN ('cleaning', 'done')
              FOR UPDATE SKIP LOCKED);
END;
