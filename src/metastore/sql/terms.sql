-- Keeps out what has been left behind: an earlier runner of jobs, and statements of old epochs.

-- One row, on every shard.
CREATE TABLE shoal.fence (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  term bigint NOT NULL DEFAULT 0,
  oldest_epoch bigint NOT NULL DEFAULT 0
);
INSERT INTO shoal.fence DEFAULT VALUES;

-- The first half of an advisory lock that each connection of a term holds.
CREATE FUNCTION shoal.term_lock_class() RETURNS int LANGUAGE sql IMMUTABLE RETURN x'53484f54'::int;

CREATE FUNCTION shoal.end_terms_before(term bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  LOOP
    PERFORM pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND classid = shoal.term_lock_class() AND objsubid = 2
      AND objid::bigint < term
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    EXIT WHEN NOT FOUND;
    PERFORM pg_sleep(0.005);
  END LOOP;
END $$;

-- Admits a connection of the runner, once those of earlier terms have gone.
CREATE FUNCTION shoal.enrol(router_id text, own_term bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_advisory_lock_shared(shoal.term_lock_class(), own_term::int);
  PERFORM shoal.end_terms_before(own_term);  -- One of them may hold the row.
  UPDATE shoal.fence SET term = own_term WHERE term < own_term;
  IF (SELECT term FROM shoal.fence FOR SHARE) <> own_term THEN
    RAISE 'another router has taken over the jobs' USING ERRCODE = '08006';
  END IF;
  PERFORM shoal.end_terms_before(own_term);
  PERFORM shoal.attach(secret, router_id) FROM shoal.cluster;
  PERFORM set_config('session_replication_role', 'replica', false),
          set_config('shoal.mover', 'on', false), set_config('shoal.moving', 'on', false);
END $$;

CREATE FUNCTION shoal.oldest_epoch() RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (SELECT oldest_epoch FROM shoal.fence);

-- On home. A router that is in shoal.router and not here has left no epoch.
CREATE UNLOGGED TABLE shoal.router_epoch (
  router text PRIMARY KEY,
  epoch bigint NOT NULL
);

CREATE FUNCTION shoal.report_epoch(router_id text, oldest bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.router_epoch WHERE router IN (
    SELECT router FROM shoal.router_epoch WHERE router NOT IN (SELECT id FROM shoal.router)
    FOR UPDATE SKIP LOCKED);
  INSERT INTO shoal.router_epoch SELECT router_id, oldest
  WHERE NOT EXISTS (SELECT FROM shoal.router_epoch WHERE router = router_id AND epoch >= oldest)
  ON CONFLICT (router) DO UPDATE SET epoch = excluded.epoch;
END;

CREATE VIEW shoal.lagging_router AS
SELECT id, NOT shoal.is_silent(seen_at) AS is_live
FROM shoal.router r LEFT JOIN shoal.router_epoch e ON e.router = r.id
WHERE coalesce(e.epoch, 0) < (SELECT epoch FROM shoal.move_state);
