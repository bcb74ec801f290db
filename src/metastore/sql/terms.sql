-- Keeps out what has been left behind: an earlier runner of jobs, and statements of old epochs.

-- One row, on every shard.
CREATE TABLE shoal.fence (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  term bigint NOT NULL DEFAULT 0,
  oldest_epoch bigint NOT NULL DEFAULT 0
);
INSERT INTO shoal.fence DEFAULT VALUES;

-- Returns once they have gone, and their transactions with them.
CREATE FUNCTION shoal.end_backends(pids int[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WHILE pids <> '{}' LOOP
    PERFORM pg_stat_clear_snapshot();
    PERFORM pg_terminate_backend(pid) FROM shoal.live_backend WHERE pid = ANY (pids);
    EXIT WHEN NOT FOUND;
    PERFORM pg_sleep(0.005);
  END LOOP;
END $$;

CREATE FUNCTION shoal.end_terms_before(later bigint) RETURNS void LANGUAGE sql
RETURN shoal.end_backends(ARRAY(SELECT pid FROM shoal.backend WHERE term < later));

-- On home. False while another connection has that seat.
CREATE FUNCTION shoal.claim_seat(wanted text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM shoal.live_backend WHERE seat = wanted) THEN
    RETURN false;
  END IF;
  PERFORM FROM shoal.fence FOR UPDATE;
  PERFORM pg_stat_clear_snapshot();
  IF EXISTS (SELECT FROM shoal.live_backend WHERE seat = wanted) THEN
    RETURN false;
  END IF;
  UPDATE shoal.backend SET seat = wanted WHERE pid = pg_backend_pid();
  RETURN true;
END $$;

-- Gives the caller a new term, or NULL while another connection runs the jobs.
CREATE FUNCTION shoal.take_seat() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  new_term bigint;
BEGIN
  IF shoal.claim_seat('jobs') THEN
    UPDATE shoal.fence SET term = term + 1 RETURNING term INTO new_term;
  END IF;
  RETURN new_term;
END $$;

CREATE FUNCTION shoal.leave_seat() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.backend SET seat = NULL WHERE pid = pg_backend_pid();
END;

-- Admits a connection of the runner, once those of earlier terms have gone. The lock on the fence
-- keeps a later term waiting until it can see this connection.
CREATE FUNCTION shoal.enrol(router_id text, own_term bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE shoal.fence SET term = own_term WHERE term < own_term;
  IF (SELECT term FROM shoal.fence FOR SHARE) <> own_term THEN
    RAISE 'another router has taken over the jobs' USING ERRCODE = '08006';
  END IF;
  PERFORM shoal.attach(secret, router_id) FROM shoal.cluster;
  UPDATE shoal.backend SET term = own_term WHERE pid = pg_backend_pid();
  PERFORM shoal.end_terms_before(own_term);
  PERFORM set_config('session_replication_role', 'replica', false),
          set_config('shoal.mover', 'on', false), set_config('shoal.moving', 'on', false);
END $$;

-- What a router's new connection must heed. It asks after its `attach` has committed, so that a
-- change either shows here or finds the connection.
CREATE FUNCTION shoal.read_fence(OUT version bigint, OUT oldest_epoch bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  SELECT s.version, f.oldest_epoch INTO version, oldest_epoch FROM shoal.state s, shoal.fence f;
END $$;

CREATE FUNCTION shoal.cut_off(routers text[]) RETURNS void LANGUAGE sql
RETURN shoal.end_backends(ARRAY(SELECT pid FROM shoal.backend WHERE router = ANY (routers)));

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

-- A router keeps a connection for the seat, so one that has lost all and missed a beat is dead.
CREATE VIEW shoal.lagging_router AS
SELECT id, NOT (EXISTS (TABLE shoal.steady_router) AND (shoal.is_silent(seen_at) OR is_dead)) AS is_live
FROM shoal.router r LEFT JOIN shoal.router_epoch e ON e.router = r.id,
LATERAL (SELECT e.epoch IS NOT NULL AND seen_at < now() - interval '1.5 s'
                AND id NOT IN (SELECT router FROM shoal.live_backend)) AS signs (is_dead)
WHERE coalesce(e.epoch, 0) < (SELECT epoch FROM shoal.move_state);
