-- What a mirror keeps on the shards. Its slot and its publication are on the shard that it reads.

-- On each shard that it writes: the last change that is applied here. No row until it has copied.
CREATE TABLE shoal.mirror_position (
  mirror bigint,
  from_shard int,
  commit_lsn pg_lsn NOT NULL,
  change bigint NOT NULL,  -- Its number within that transaction.
  PRIMARY KEY (mirror, from_shard)
);

-- The replica identities that tables had before a mirror needed whole old rows.
CREATE TABLE shoal.displaced_identity (
  relation regclass PRIMARY KEY,
  kind "char" NOT NULL,
  index regclass
);

-- All of a server's databases share the names of slots.
CREATE FUNCTION shoal.mirror_name(mirror bigint) RETURNS name LANGUAGE sql STABLE
RETURN (SELECT format('shoal_%s_%s', oid, mirror) FROM pg_database WHERE datname = current_database());

CREATE FUNCTION shoal.mirror_named(name name) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN substring(name FROM '^shoal_[0-9]+_([0-9]{1,18})(?:_check)?$')::bigint;

CREATE VIEW shoal.mirror_slot AS
SELECT shoal.mirror_named(slot_name) AS mirror, slot_name, active_pid, confirmed_flush_lsn,
       confirmed_flush_lsn IS NOT NULL AND wal_status <> 'lost' AS is_usable,
       pg_current_wal_lsn() - restart_lsn AS held_bytes
FROM pg_replication_slots
WHERE database = current_database() AND shoal.mirror_named(slot_name) IS NOT NULL;

CREATE VIEW shoal.published_table AS
SELECT shoal.mirror_named(pubname) AS mirror, prrelid::regclass AS relation
FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
WHERE shoal.mirror_named(pubname) IS NOT NULL;

-- Tables that a job has distributed come to share a keyspace with others, which it does not keep.
CREATE FUNCTION shoal.mirrored_tables(mirror bigint) RETURNS TABLE (relation regclass, keyspace text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY SELECT t.relation, t.keyspace FROM shoal.keyspace_table t
               JOIN (SELECT m.keyspace, bool_and(is_finished) AS is_finished FROM shoal.move m
                     WHERE m.mirror = mirrored_tables.mirror GROUP BY 1) AS moved USING (keyspace)
               WHERE NOT is_finished OR (mirror, t.relation) IN (TABLE shoal.published_table)
               ORDER BY t.relation;
END $$;

CREATE FUNCTION shoal.has_whole_stream(mirror bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM shoal.mirror_slot s WHERE slot_name = shoal.mirror_name(has_whole_stream.mirror)
                                                 AND is_usable)
   AND NOT EXISTS (SELECT relation FROM shoal.mirrored_tables(mirror)
                   EXCEPT
                   SELECT relation FROM shoal.published_table p
                   WHERE p.mirror = has_whole_stream.mirror);

-- The caller has first kept out vacuum and DDL, which holds up no query. This lock does hold them
-- up, so it is given a moment only; 55P03 says to try again.
CREATE FUNCTION shoal.alter_identity(target regclass, identity text) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '20ms' AS $$
BEGIN
  EXECUTE format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', target, identity);
END $$;

-- A table that is published without an identity would refuse updates.
CREATE FUNCTION shoal.publish(mirror bigint, target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', target);
  IF NOT shoal.has_useful_identity(target) THEN
    DELETE FROM shoal.displaced_identity WHERE relation = target;
    INSERT INTO shoal.displaced_identity
    SELECT oid, relreplident, indexrelid
    FROM pg_class LEFT JOIN pg_index ON indrelid = oid AND indisreplident WHERE oid = target;
    PERFORM shoal.alter_identity(target, 'FULL');
  END IF;
  IF (mirror, target) NOT IN (TABLE shoal.published_table) THEN
    EXECUTE format('ALTER PUBLICATION %I ADD TABLE ONLY %s', shoal.mirror_name(mirror), target);
  END IF;
END $$;

CREATE VIEW shoal.restorable_table AS
SELECT relation::oid FROM shoal.displaced_identity
WHERE relation NOT IN (SELECT relation FROM shoal.published_table WHERE mirror <> shoal.mirror_of_copies());

-- Does nothing if the table is too busy.
CREATE FUNCTION shoal.restore_identity(target regclass) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '1200ms' AS $$  -- Time for autovacuum to give way.
DECLARE
  former shoal.displaced_identity;
BEGIN
  IF EXISTS (SELECT FROM pg_class WHERE oid = target) THEN
    EXECUTE format('LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', target);
  END IF;
  DELETE FROM shoal.displaced_identity
  WHERE relation = target AND relation IN (TABLE shoal.restorable_table) RETURNING * INTO former;
  IF FOUND AND (SELECT relreplident = 'f' FROM pg_class WHERE oid = target) THEN
    PERFORM shoal.alter_identity(target, coalesce(
      (SELECT format('USING INDEX %I', relname) FROM pg_class WHERE oid = former.index),
      CASE former.kind WHEN 'd' THEN 'DEFAULT' ELSE 'NOTHING' END));
  END IF;
EXCEPTION WHEN lock_not_available THEN
END $$;

-- A new shard's schema is a dump of home's, and must shed what home's mirrors have put there.
CREATE FUNCTION shoal.describe_displaced() RETURNS json LANGUAGE sql STABLE
RETURN (SELECT coalesce(json_agg(d), '[]') FROM shoal.displaced_identity d
        JOIN pg_class ON oid = relation);

CREATE FUNCTION shoal.shed_mirrors(displaced json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.drop_mirrors_except('{}');
  INSERT INTO shoal.displaced_identity
  SELECT relation, kind, to_regclass(index)
  FROM json_to_recordset(displaced) AS d (relation regclass, kind "char", index text);
  PERFORM shoal.restore_identity(relation) FROM shoal.restorable_table;
END $$;

-- A sender can outlast its router's connection.
CREATE FUNCTION shoal.free_slot(slot name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  LOOP
    PERFORM pg_terminate_backend(active_pid) FROM pg_replication_slots
    WHERE slot_name = slot AND active;
    EXIT WHEN NOT FOUND;
    PERFORM pg_sleep(0.005);
  END LOOP;
END $$;

CREATE FUNCTION shoal.drop_slot(slot name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  LOOP
    PERFORM shoal.free_slot(slot);
    BEGIN
      PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = slot;
      RETURN;
    EXCEPTION WHEN object_in_use THEN CONTINUE;
              WHEN undefined_object THEN RETURN;
    END;
  END LOOP;
END $$;

CREATE FUNCTION shoal.drop_mirrors_except(kept bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  publication name;
BEGIN
  PERFORM shoal.drop_slot(slot_name) FROM shoal.mirror_slot WHERE mirror <> ALL (kept);
  FOR publication IN SELECT pubname FROM pg_publication
                     WHERE shoal.mirror_named(pubname) IS NOT NULL
                       AND shoal.mirror_named(pubname) <> ALL (kept) LOOP
    EXECUTE format('DROP PUBLICATION %I', publication);
  END LOOP;
  DELETE FROM shoal.mirror_position WHERE mirror <> ALL (kept);
END $$;

-- The setting is read from where ALTER DATABASE puts it, as a session would keep its first value.
CREATE VIEW shoal.wal_limit (bytes) AS  -- NULL if it is no size.
SELECT pg_size_bytes(substring(setting FROM '(?i)=([0-9]{1,6} ?[KMGT]B)$'))
FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) AS setting
WHERE datname = current_database() AND setrole = 0 AND setting ILIKE 'shoal.max_held_wal=%';

CREATE VIEW shoal.costly_slot AS
SELECT * FROM shoal.mirror_slot
WHERE held_bytes > coalesce((TABLE shoal.wal_limit), pg_size_bytes('8GB'));

-- Opens a batch of changes. Whoever has a position that is out of date can apply nothing.
CREATE FUNCTION shoal.advance_mirror(id bigint, shard int, old_lsn pg_lsn, old_change bigint,
                                     new_lsn pg_lsn, new_change bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  ignored pg_lsn := shoal.mute(true);
BEGIN
  UPDATE shoal.mirror_position SET commit_lsn = new_lsn, change = new_change
  WHERE mirror = id AND from_shard = shard AND commit_lsn = old_lsn AND change = old_change;
  IF NOT FOUND THEN
    RAISE 'the mirror of job % has lost its place', id USING ERRCODE = '55006';
  END IF;
END $$;

CREATE FUNCTION shoal.spare_here(space text) RETURNS shoal.key_set LANGUAGE plpgsql STABLE AS $$
BEGIN
  -- The sum unpacks a large set once.
  RETURN coalesce((SELECT keys + '{}' FROM shoal.spare
                   WHERE keyspace = space AND shard = shoal.this_shard()), '{}');
END $$;

-- SQL that is true for the table's rows of these keys, as far as they are spare here.
CREATE FUNCTION shoal.spare_rows_sql(target regclass, keys shoal.key_set) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT shoal.in_keys_sql(target, '', keys * shoal.spare_here(keyspace))
        FROM shoal.keyspace_table WHERE relation = target);

-- Repeats a TRUNCATE, which changes that came before it may have outlasted here.
CREATE FUNCTION shoal.empty_leg(id bigint, shard int, target regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.delete_rows(target, coalesce(shoal.spare_rows_sql(target, (
    SELECT keys FROM shoal.leg JOIN shoal.keyspace_table USING (keyspace)
    WHERE mirror = id AND from_shard = shard AND to_shard = shoal.this_shard()
      AND relation = target)), 'false'));
END $$;

-- Deletes the spare rows that collide with those of `source`, which is SQL over `items` as $1.
CREATE FUNCTION shoal.make_way(target regclass, runs_code boolean, source text, items text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.delete_rows(target, format('ctid = ANY (%L)', ARRAY(
    SELECT tuple::tid FROM shoal.run_for_mirror(
      target, runs_code, shoal.collision_sql(target, source, 'FOR UPDATE'), items) AS tuple)));
END $$;

-- Those of the locators, in hex, whose rows here are not a mirror's to change.
CREATE FUNCTION shoal.not_spare(keyspace text, locators text[]) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
  keys shoal.key_set := shoal.spare_here(keyspace);
BEGIN
  IF NOT EXISTS (SELECT FROM unnest(locators) l WHERE NOT keys @> decode(l, 'hex')) THEN
    RETURN;
  END IF;
  -- A switch that has committed on the other shard may be only prepared here.
  BEGIN
    LOCK shoal.spare IN SHARE MODE;
    RAISE SQLSTATE 'P0002';  -- Lets the lock go.
  EXCEPTION WHEN SQLSTATE 'P0002' THEN
  END;
  keys := shoal.spare_here(keyspace);
  RETURN QUERY SELECT l FROM unnest(locators) l WHERE NOT keys @> decode(l, 'hex');
END $$;
