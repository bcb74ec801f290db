-- Points to which all shards can be restored. The function only asks for one, which a router then
-- makes; see jobs/restore_points.cpp.

-- Home only. A recovery stops at the first point of a name, so no name is ever used again.
CREATE TABLE shoal.restore_request (
  id bigint PRIMARY KEY,  -- Waited for as a task's is.
  name text NOT NULL UNIQUE,
  is_begun boolean NOT NULL DEFAULT false,
  ended_at timestamptz,
  places jsonb,  -- Each shard's LSN and WAL file, by its name.
  error text[]
);
CREATE INDEX open_restore_request ON shoal.restore_request (id) WHERE ended_at IS NULL;

-- On every shard, while a point is made. So a server that has it on a later timeline is restored.
CREATE TABLE shoal.restore_mark (
  name text PRIMARY KEY,
  timeline bigint NOT NULL
);

-- Only ever locked; see shoal.open_parcel.
CREATE TABLE shoal.errand_gate ();

CREATE VIEW shoal.restore_points AS
SELECT name, ended_at AS made_at, key AS shard, (value ->> 0)::pg_lsn AS lsn, value ->> 1 AS wal_file
FROM shoal.restore_request, jsonb_each(places);

CREATE FUNCTION shoal.restore_point(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  request bigint;
BEGIN
  PERFORM shoal.require_administrator('restore_point'), shoal.require_home('restore_point');
  IF NOT EXISTS (SELECT FROM shoal.live_backend WHERE pid = pg_backend_pid()) THEN
    PERFORM shoal.fail('0A000', 'shoal.restore_point must be called through a router',
                       'Connect to "shoal serve", not to a shard.');
  ELSIF (octet_length(name) BETWEEN 1 AND 63 AND name !~ '[[:cntrl:]]') IS NOT TRUE THEN
    PERFORM shoal.fail('22023', 'the name of a restore point must be one line of 1 to 63 bytes',
                       'A recovery is given it as recovery_target_name.');
  END IF;
  INSERT INTO shoal.restore_request (id, name) VALUES (nextval('shoal.task_id'), name)
  ON CONFLICT DO NOTHING RETURNING id INTO request;
  IF NOT FOUND THEN
    PERFORM shoal.fail('42710', format('the name "%s" has been used for a restore point', name),
                       'Choose a new one. A recovery stops at the first point of a name.');
  END IF;
  RAISE INFO USING ERRCODE = 'SH040', MESSAGE = '+' || request;  -- See shoal.wait.
END $$;

-- NULL if there is no such request.
CREATE FUNCTION shoal.has_restore_point_ended(request bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  r shoal.restore_request;
BEGIN
  SELECT * INTO r FROM shoal.restore_request WHERE id = request;
  IF NOT FOUND THEN
    RETURN NULL;
  END IF;
  PERFORM shoal.require_administrator('wait');
  IF r.error IS NOT NULL THEN
    RAISE 'could not make restore point "%": %', r.name, r.error[2]
    USING ERRCODE = regexp_replace(r.error[1], '^(SH|08|57).*', '55000'),
      HINT = 'Do not restore to it. Mend the cause, and make one with another name.';
  END IF;
  RETURN r.ended_at IS NOT NULL;
END $$;

CREATE FUNCTION shoal.mark_for_restore(point text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.restore_mark;
  INSERT INTO shoal.restore_mark VALUES (point, shoal.timeline());
END;

CREATE VIEW shoal.restored_point AS
SELECT name FROM shoal.restore_mark WHERE timeline <> shoal.timeline() OR pg_is_in_recovery();

-- Cuts a restored server's ties to the cluster that it is a copy of. `shards` gives each id its URL
-- and its instance.
CREATE FUNCTION shoal.leave_original(new_secret text, shards jsonb) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.shard SET url = shoal.without_password(shards -> id::text ->> 0),
                         instance = (shards -> id::text ->> 1)::uuid
  WHERE shards ? id::text;
  UPDATE shoal.cluster SET secret = new_secret, instance = (shards -> shard::text ->> 1)::uuid;
  UPDATE shoal.removed_shard SET url = 'host=/nonexistent', instance = gen_random_uuid();
  DELETE FROM shoal.replica;
  DELETE FROM shoal.server_state;
  DELETE FROM shoal.reign;
  DELETE FROM shoal.router;
  UPDATE shoal.restore_request SET ended_at = now() WHERE ended_at IS NULL;
  -- What they hold was marked with the old secret. Jobs copy again.
  SELECT shoal.drop_slot(slot_name) FROM shoal.mirror_slot;
END;
