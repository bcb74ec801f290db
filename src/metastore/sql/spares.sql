-- Keys on the move. These tables are part of the map, so every shard has them.

-- The keys whose rows a shard may hold without owning them: rows that are arriving, that are kept
-- for a revert, or that await their clean-up. A wave's two shards have a row here, even if empty.
CREATE TABLE shoal.spare (
  keyspace text,
  shard int,
  keys shoal.key_set NOT NULL,
  -- This shard's own keys, in the form that is quickest to test hashed rows against.
  hashes int8multirange,
  PRIMARY KEY (keyspace, shard)
);
ALTER TABLE shoal.spare ALTER hashes SET STORAGE EXTERNAL;

-- A wave: keys that change shards at one moment. It stays for as long as its rows are mirrored.
CREATE TABLE shoal.move (
  id bigint PRIMARY KEY,
  job bigint NOT NULL,
  mirror bigint NOT NULL,  -- The job that copied the rows, which a revert did not.
  keyspace text NOT NULL,
  keys shoal.key_set NOT NULL,
  source int NOT NULL,
  target int NOT NULL,
  is_gated boolean NOT NULL DEFAULT false,
  is_switched boolean NOT NULL DEFAULT false,
  is_finished boolean NOT NULL DEFAULT false  -- Its job has switched all of its waves.
);

-- One row, on home. The epoch rises whenever routers must begin to treat moving keys differently.
CREATE TABLE shoal.move_state (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  epoch bigint NOT NULL DEFAULT 1,
  last_move bigint NOT NULL DEFAULT 0,
  changed_by xid8
);
INSERT INTO shoal.move_state DEFAULT VALUES;

-- Sends the map to every shard, as note_placement_change does, but fails no running transaction.
CREATE FUNCTION shoal.note_move_change() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.move_state SET epoch = epoch + 1, changed_by = pg_current_xact_id()
  WHERE changed_by IS DISTINCT FROM pg_current_xact_id();
END;

CREATE FUNCTION shoal.changed_moves() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM shoal.move_state WHERE changed_by = pg_current_xact_id_if_assigned());

CREATE FUNCTION shoal.add_spare(keyspace text, shard int, keys shoal.key_set) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO shoal.spare AS s VALUES (keyspace, shard, keys)
  ON CONFLICT ON CONSTRAINT spare_pkey DO UPDATE SET keys = s.keys + excluded.keys;
END;

-- Where a shard sends its clients' changes. `to_copy` are the keys that have yet to leave it.
CREATE VIEW shoal.leg AS
SELECT mirror, keyspace, from_shard, to_shard, range_agg(keys) AS keys,
       coalesce(range_agg(keys) FILTER (WHERE from_shard = source AND NOT is_switched), '{}')
       AS to_copy
FROM shoal.move, LATERAL (VALUES (source, target), (target, source)) AS way (from_shard, to_shard)
GROUP BY mirror, keyspace, from_shard, to_shard;

CREATE FUNCTION shoal.describe_moves() RETURNS json LANGUAGE sql STABLE
RETURN json_build_object('spares', (SELECT coalesce(json_agg(s), '[]') FROM shoal.spare s),
                         'waves', (SELECT coalesce(json_agg(m), '[]') FROM shoal.move m));

CREATE FUNCTION shoal.store_moves(moves jsonb) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.spare;
  INSERT INTO shoal.spare
  SELECT * FROM jsonb_populate_recordset(NULL::shoal.spare, moves -> 'spares');
  DELETE FROM shoal.move;
  INSERT INTO shoal.move SELECT * FROM jsonb_populate_recordset(NULL::shoal.move, moves -> 'waves');
END;
