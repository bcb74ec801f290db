-- Which routers are alive, and which backends are theirs. Each shard judges by its own clock.

CREATE FUNCTION shoal.is_silent(last_sign timestamptz) RETURNS boolean LANGUAGE sql STABLE
RETURN last_sign < statement_timestamp() - interval '5 s';

-- The start time tells a backend from a later one with the same pid.
CREATE VIEW shoal.live_backend AS
SELECT b.* FROM shoal.backend b
JOIN pg_stat_get_activity(NULL) a ON a.pid = b.pid AND a.backend_start = b.started_at;

CREATE FUNCTION shoal.router_format() RETURNS int LANGUAGE sql STABLE
RETURN nullif(current_setting('shoal.format', true), '')::int;

CREATE FUNCTION shoal.require_format(given int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF (given >= (SELECT oldest_format FROM shoal.cluster)) IS NOT TRUE THEN
    RAISE 'the cluster has been upgraded to a later release'
    USING ERRCODE = '55000', HINT = 'Replace this router.';
  END IF;
END $$;

CREATE FUNCTION shoal.attach(secret text, router_id text, format int DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret);
  PERFORM shoal.require_format(given) FROM coalesce(format, shoal.router_format()) AS given
  WHERE given IS NOT NULL;
  INSERT INTO shoal.backend (pid, started_at, router)
  SELECT a.pid, a.backend_start, router_id FROM pg_stat_get_activity(pg_backend_pid()) a
  ON CONFLICT (pid) DO UPDATE
  SET started_at = excluded.started_at, router = excluded.router, attached_at = now(),
      term = NULL, seat = NULL;
  RETURN (SELECT version FROM shoal.state);
END $$;

-- Returns this shard's catalog version.
CREATE FUNCTION shoal.heartbeat(router_id text, host text, version bigint) RETURNS bigint
LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.require_format(shoal.router_format());
  SELECT set_config('synchronous_commit', 'off', true);
  INSERT INTO shoal.router AS r VALUES (router_id, host, version, now(), now(), shoal.router_format())
  ON CONFLICT (id) DO UPDATE
  SET version = greatest(r.version, excluded.version), seen_at = now(),
      steady_since = CASE WHEN r.seen_at > now() - interval '3 s' THEN r.steady_since
                          ELSE now() END;
  SELECT s.version FROM shoal.state s;
END;

CREATE FUNCTION shoal.evict(router_id text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT pg_terminate_backend(pid) FROM shoal.live_backend WHERE router = router_id;
  DELETE FROM shoal.router WHERE id = router_id;
END;

-- After a restart or a stall of this server, every router looks silent until its next beat. So only
-- one that has been heard all along shows that the others could have been.
CREATE VIEW shoal.steady_router AS
SELECT id FROM shoal.router
WHERE steady_since < now() - interval '2 s' AND seen_at > now() - interval '1 s';

CREATE FUNCTION shoal.reap(judge text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM FROM shoal.steady_router WHERE id = judge;
  IF NOT FOUND THEN
    RETURN;
  END IF;
  PERFORM set_config('synchronous_commit', 'off', true);

  PERFORM pg_terminate_backend(b.pid)
  FROM shoal.live_backend b LEFT JOIN shoal.router r ON r.id = b.router
  WHERE shoal.is_silent(greatest(r.seen_at, b.attached_at));

  DELETE FROM shoal.backend WHERE pid IN (
    SELECT pid FROM shoal.backend
    WHERE shoal.is_silent(attached_at) AND pid NOT IN (SELECT pid FROM shoal.live_backend)
    FOR UPDATE SKIP LOCKED);

  -- On home a silent router may still be serving other shards, so its row stays until a change to
  -- the catalog evicts it everywhere.
  DELETE FROM shoal.router WHERE id IN (
    SELECT id FROM shoal.router WHERE seen_at < now() - interval '1 h' AND shoal.this_shard() <> 0
    FOR UPDATE SKIP LOCKED);
END $$;

CREATE FUNCTION shoal.find_login(role name)
RETURNS TABLE (verifier text, can_login boolean, can_connect boolean)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN QUERY
  SELECT CASE WHEN rolvaliduntil IS NULL OR rolvaliduntil >= now() THEN shoal.verifier_of(oid) END,
         rolcanlogin, has_database_privilege(oid, current_database(), 'CONNECT')
  FROM pg_roles WHERE rolname = role;
END $$;
