-- A shard's servers, and which of them is its primary.

-- Home only. With shoal.shard.url, these are a shard's servers. Any of them may be the primary.
CREATE TABLE shoal.replica (
  shard int,
  url text,
  PRIMARY KEY (shard, url)
);

-- Home only: what a router saw last, for administrators to read.
CREATE TABLE shoal.server_state (
  shard int,
  url text,
  is_primary boolean NOT NULL,
  state text NOT NULL,
  timeline bigint,
  PRIMARY KEY (shard, url)
);

-- A reign is a primary's time on one timeline. Each shard has its own, and the latest of every
-- other shard that has failed over. The greater lineage wins, then the greater timeline, and of two
-- servers that were promoted to one timeline, the earlier.
CREATE TABLE shoal.reign (
  shard int PRIMARY KEY,
  lineage bigint NOT NULL,  -- Rises where timelines cannot be compared, as after pg_upgrade.
  timeline bigint NOT NULL,
  since bigint NOT NULL,
  system_id bigint  -- Of the shard's own.
);

CREATE VIEW shoal.server AS
SELECT id AS shard, name, url, false AS was_added FROM shoal.shard WHERE instance IS NOT NULL
UNION ALL
SELECT id, name, r.url, true FROM shoal.replica r JOIN shoal.shard ON id = r.shard;

CREATE VIEW shoal.server_role AS
SELECT shard, name, url, state, timeline,
       CASE WHEN bool_or(is_primary) OVER (PARTITION BY shard) THEN is_primary IS TRUE
            ELSE NOT was_added END AS is_primary
FROM shoal.server LEFT JOIN shoal.server_state USING (shard, url);

CREATE VIEW shoal.replicas AS
SELECT name AS shard, url, state, timeline FROM shoal.server_role WHERE NOT is_primary;

CREATE FUNCTION shoal.primary_url(shard_id int) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT min(url) FROM shoal.server_role WHERE shard = shard_id AND is_primary);

CREATE FUNCTION shoal.system_id() RETURNS bigint LANGUAGE sql
RETURN (pg_control_system()).system_identifier;

-- The control file learns of a new timeline only at a checkpoint, so it is the last resort.
CREATE FUNCTION shoal.timeline() RETURNS bigint LANGUAGE sql
RETURN CASE WHEN pg_is_in_recovery()
  THEN coalesce((SELECT nullif(received_tli, 0) FROM pg_stat_wal_receiver),
                greatest((pg_control_checkpoint()).timeline_id,
                         (pg_control_recovery()).min_recovery_end_timeline))
  ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint END;

CREATE FUNCTION shoal.microseconds_now() RETURNS bigint LANGUAGE sql
RETURN extract(epoch FROM clock_timestamp()) * 1000000;

-- Empty on a server that has been promoted, until a router has seen that.
CREATE VIEW shoal.own_reign AS
SELECT * FROM shoal.reign
WHERE shard = shoal.this_shard() AND (timeline, system_id) = (SELECT shoal.timeline(), shoal.system_id());

-- The server may have no synchronous standby yet.
CREATE FUNCTION shoal.begin_reign() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('synchronous_commit', 'local', true);
  INSERT INTO shoal.reign AS r
  VALUES (shoal.this_shard(), 0, shoal.timeline(), shoal.microseconds_now(), shoal.system_id())
  ON CONFLICT (shard) DO UPDATE
  SET lineage = CASE r.system_id WHEN excluded.system_id THEN r.lineage ELSE excluded.since END,
      timeline = excluded.timeline, since = excluded.since, system_id = excluded.system_id
  WHERE (r.timeline, r.system_id) <> (excluded.timeline, excluded.system_id);
END;

-- For an administrator to call on a server that routers take for deposed.
CREATE FUNCTION shoal.declare_primary() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.begin_reign();
  UPDATE shoal.reign SET lineage = greatest(shoal.microseconds_now(), lineage + 1)
  WHERE shard = shoal.this_shard();
END;

CREATE FUNCTION shoal.note_reign(shard_id int, lineage bigint, timeline bigint, since bigint)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('synchronous_commit', 'local', true);
  INSERT INTO shoal.reign AS r VALUES (shard_id, lineage, timeline, since)
  ON CONFLICT (shard) DO UPDATE
  SET lineage = excluded.lineage, timeline = excluded.timeline, since = excluded.since
  WHERE (r.lineage, r.timeline, -r.since) < (excluded.lineage, excluded.timeline, -excluded.since);
END;

CREATE FUNCTION shoal.require_reign(expected text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF pg_is_in_recovery() OR NOT EXISTS (
    SELECT FROM shoal.own_reign WHERE concat_ws(' ', lineage, timeline, since) = expected)
  THEN
    RAISE cannot_connect_now USING MESSAGE = 'the server is not the primary that it was';
  END IF;
END $$;

-- What routers ask each server several times a second.
CREATE VIEW shoal.probe AS
SELECT c.id AS cluster, c.shard, pg_is_in_recovery() AS is_standby,
       coalesce((SELECT lineage FROM shoal.reign WHERE shard = c.shard), 0) AS lineage,
       shoal.timeline(), (SELECT since FROM shoal.own_reign),
       CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END
         - '0/0'::pg_lsn AS lsn,
       (SELECT count(*) FROM pg_stat_get_wal_senders() w, pg_stat_get_activity(w.pid) a
        WHERE a.datid IS NULL AND w.state IN ('catchup', 'streaming')) AS standbys,
       (SELECT string_agg(concat_ws(' ', shard, lineage, timeline, since), ' ')
        FROM shoal.reign WHERE shard <> c.shard) AS others,
       extract(epoch FROM pg_postmaster_start_time()) AS started
FROM shoal.cluster c;

CREATE FUNCTION shoal.note_server(shard_id int, url text, is_primary boolean, state text,
                                  timeline bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('synchronous_commit', 'off', true);
  INSERT INTO shoal.server_state AS s
  SELECT shard_id, url, is_primary, state, nullif(timeline, 0)
  EXCEPT TABLE shoal.server_state
  ON CONFLICT (shard, url) DO UPDATE
  SET is_primary = excluded.is_primary, state = excluded.state, timeline = excluded.timeline;
END;

CREATE FUNCTION shoal.shard_to_serve(shard_name text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  found_id int := (SELECT id FROM shoal.shard WHERE name = shard_name);
BEGIN
  IF found_id IS NULL THEN
    PERFORM shoal.fail('42704', format('shard "%s" does not exist', shard_name),
                       'The view shoal.shards lists them.');
  END IF;
  RETURN found_id;
END $$;

CREATE FUNCTION shoal.add_replica(shard text, url text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  shard_id int;
  plain_url text;
BEGIN
  PERFORM shoal.begin_administration('add_replica');
  shard_id := shoal.shard_to_serve(shard);
  IF (octet_length(url) <= 4096) IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = 'a replica needs a URL of at most 4096 bytes';
  END IF;
  plain_url := shoal.without_password(url);
  IF EXISTS (SELECT FROM shoal.server s WHERE s.shard = shard_id AND s.url = plain_url) THEN
    RAISE duplicate_object USING MESSAGE = format('shard "%s" already has this server', shard);
  ELSIF (SELECT count(*) FROM shoal.replica r WHERE r.shard = shard_id) >= 32 THEN
    RAISE program_limit_exceeded USING MESSAGE = 'a shard can have at most 32 replicas';
  END IF;
  INSERT INTO shoal.replica VALUES (shard_id, plain_url);
END $$;

-- Those that this transaction has added, for the router to check.
CREATE FUNCTION shoal.joining_replicas(secret text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret);
  RETURN (SELECT shoal.pack(json_agg(json_build_object('id', id, 'name', name, 'url', r.url)))
          FROM shoal.replica r JOIN shoal.shard ON id = r.shard WHERE shoal.is_own_write(r.xmin));
END $$;

CREATE FUNCTION shoal.remove_replica(shard text, url text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  shard_id int;
  leaving shoal.server_role;
  successor text;
BEGIN
  PERFORM shoal.begin_administration('remove_replica');
  shard_id := shoal.shard_to_serve(shard);
  SELECT * INTO leaving FROM shoal.server_role s
  WHERE s.shard = shard_id AND s.url = shoal.without_password(remove_replica.url);
  IF NOT FOUND THEN
    PERFORM shoal.fail('42704', format('shard "%s" has no replica with this URL', shard),
                       'The view shoal.replicas lists them.');
  END IF;
  -- An address that follows promotions, and a replica's own, may both lead to the primary.
  successor := (SELECT min(s.url) FROM shoal.server_role s
                WHERE s.shard = shard_id AND s.is_primary AND s.url <> leaving.url);
  IF successor IS NULL THEN
    PERFORM shoal.fail('55000', format('cannot remove the primary of shard "%s"', shard),
                       'Promote a replica first.');
  END IF;
  UPDATE shoal.shard s SET url = successor WHERE s.id = shard_id AND s.url = leaving.url;
  DELETE FROM shoal.replica r USING shoal.shard s
  WHERE r.shard = shard_id AND s.id = shard_id AND r.url IN (leaving.url, s.url);
  DELETE FROM shoal.server_state s WHERE s.shard = shard_id AND s.url = leaving.url;
END $$;

-- The router does the work: see metastore/tallies.h.
CREATE FUNCTION shoal.accept_lost_commits() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.begin_administration('accept_lost_commits');
  PERFORM set_config('shoal.accepts_loss', 'on', true);
END $$;

CREATE FUNCTION shoal.is_loss_accepted(secret text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret);
  RETURN current_setting('shoal.accepts_loss', true) = 'on' AND shoal.caller_is_administrator();
END $$;
