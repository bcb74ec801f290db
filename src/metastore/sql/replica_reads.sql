-- How a router knows what a replica shows. It notes a primary's position in the log, and later
-- sees the replica pass it.

-- All that has committed lies before the result. Only what is flushed is streamed, and neither an
-- asynchronous commit nor an open transaction flushes. So this one does, by locking a row.
CREATE FUNCTION shoal.log_position(secret text) RETURNS numeric
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  ignored text := shoal.require_router(secret, runs_code => false);
  written pg_lsn := pg_current_wal_insert_lsn();
BEGIN
  IF written > pg_current_wal_flush_lsn() THEN
    PERFORM set_config('synchronous_commit', 'local', true) FROM shoal.cluster FOR KEY SHARE;
  END IF;
  RETURN written - '0/0';
END $$;

-- NULL on a server that has been promoted.
CREATE FUNCTION shoal.replay_position() RETURNS numeric LANGUAGE sql
RETURN CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() - '0/0' END;

-- Comes just before a read. A restart can set a replica back. And a router that has been cut off
-- keeps its connections to replicas, so nothing else would stop its stale plans.
CREATE FUNCTION shoal.require_replay(least_position numeric, catalog_version bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  -- A replica holds a replayed lock for as long as its replay is held up.
  IF current_setting('lock_timeout')::interval NOT BETWEEN '1 ms' AND '1 s' THEN
    PERFORM set_config('lock_timeout', '1s', true);
  END IF;
  PERFORM FROM shoal.state
  WHERE version <= catalog_version AND shoal.replay_position() >= least_position;
  IF NOT FOUND THEN
    RAISE object_not_in_prerequisite_state
    USING MESSAGE = 'the replica is not where the router believes it to be';
  END IF;
END $$;
