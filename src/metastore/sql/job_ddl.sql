-- DDL on tables whose rows a job mirrors. While the job copies or switches, what would change their
-- layout is refused. Afterwards it is the mirror that gives way, and a revert copies again.

-- On home: each job's tables, as they were when its waves were made.
CREATE TABLE shoal.job_layout (
  job bigint,
  relation regclass,
  name text NOT NULL,  -- For an error, if the table has been dropped.
  layout text NOT NULL,
  PRIMARY KEY (job, relation)
);

-- Without plain indexes, which CONCURRENTLY commits before anything could refuse it.
CREATE FUNCTION shoal.layout_of(target regclass) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN md5(concat(target,
    (SELECT ROW(relpersistence, ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = target))
     FROM pg_class WHERE oid = target),
    ARRAY(SELECT ROW(attnum, attname, atttypid::regtype, atttypmod, attcollation, attnotnull,
                     attgenerated)
          FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped
          ORDER BY attnum),
    ARRAY(SELECT oid FROM pg_constraint WHERE conrelid = target AND contype <> 't' ORDER BY oid),
    -- Rows travel as text, which has the labels of enums and the fields of composite types.
    ARRAY(WITH RECURSIVE used (type) AS (
            SELECT atttypid FROM pg_attribute WHERE attrelid = target AND atttypid >= 16384
            UNION
            SELECT part FROM used JOIN pg_type t ON t.oid = type, LATERAL (
              VALUES (typelem), (typbasetype)
              UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid) AS p (part)
            WHERE part >= 16384)
          SELECT concat(type, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = type ORDER BY oid),
                        ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
                              ORDER BY attnum),
                        ARRAY(SELECT oid FROM pg_constraint WHERE contypid = type ORDER BY oid),
                        typnotnull)
          FROM used JOIN pg_type t ON t.oid = type ORDER BY type)));
END $$;

-- A job that relocates tables mirrors only those, though they come to share a keyspace.
CREATE VIEW shoal.moved_table AS
SELECT job, relation, is_finished
FROM (SELECT job, keyspace, bool_and(is_finished) AS is_finished FROM shoal.move GROUP BY 1, 2) AS m
JOIN shoal.placed_table p USING (keyspace) JOIN pg_class c ON c.oid = relation
WHERE NOT shoal.is_relocation(job) OR shoal.is_in_transit(relation)
   OR EXISTS (SELECT FROM shoal.relocation r
              WHERE r.job = m.job AND p.relation = ANY (shoal.tree_of(r.relation)));

CREATE FUNCTION shoal.refuse_change(job bigint, table_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'cannot change % while job % moves its rows', table_name, job USING ERRCODE = '55006',
    HINT = format('Wait for it with shoal.wait(%1$s), or call it off with shoal.revert(%1$s).', job);
END $$;

CREATE FUNCTION shoal.yield_to_change(job bigint, table_name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM shoal.move m WHERE m.job = yield_to_change.job AND NOT is_finished) THEN
    PERFORM shoal.refuse_change(job, table_name);
  END IF;
  UPDATE shoal.job j SET is_mirrored = false WHERE id = job AND is_mirrored;
  IF FOUND AND NOT shoal.is_mover() THEN
    PERFORM shoal.send(shard, 'drop_publications', '', array_agg(DISTINCT mirror::text))
    FROM shoal.move m, unnest(ARRAY[source, target]) AS shard
    WHERE m.job = yield_to_change.job GROUP BY shard ORDER BY shard;
  END IF;
END $$;

-- At once, as a table in one needs a replica identity, and cannot become unlogged.
CREATE FUNCTION shoal.drop_publications(subject text, mirrors text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  publication name;
BEGIN
  FOR publication IN SELECT pubname FROM pg_publication, unnest(mirrors) AS mirror
                     WHERE pubname = shoal.mirror_name(mirror::bigint) LOOP
    EXECUTE format('DROP PUBLICATION %I', publication);
  END LOOP;
END $$;

-- `named` may have indexes, and tables that no job concerns.
CREATE FUNCTION shoal.tables_behind(named regclass[]) RETURNS regclass[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT unnest(shoal.tree_of(coalesce(indrelid, relation)))
             FROM unnest(named) AS relation LEFT JOIN pg_index ON indexrelid = relation
             WHERE relation IS NOT NULL);

-- On home, before the statement can wait for a lock behind a copy, and clients behind it.
CREATE FUNCTION shoal.begin_table_change(secret text, named regclass[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret, runs_code => false);
  IF EXISTS (SELECT FROM shoal.move) THEN
    PERFORM shoal.yield_to_change(job, min(relation::text)) FROM shoal.moved_table
    WHERE relation = ANY (shoal.tables_behind(named)) GROUP BY job ORDER BY job;
  END IF;
  IF EXISTS (SELECT FROM shoal.chore) THEN
    PERFORM shoal.refuse_change(job, relation::text) FROM shoal.filled_shell
    WHERE relation = ANY (shoal.tables_behind(named));
  END IF;
END $$;

-- For DDL that a spare row, which may be out of date, can make fail. With nothing named, it is the
-- tables with a column of a user's type.
CREATE FUNCTION shoal.drop_spare_rows(secret text, named regclass[], locks boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
  replication_role text := current_setting('session_replication_role');
  tables regclass[] := CASE named WHEN '{}' THEN ARRAY(
    SELECT DISTINCT attrelid FROM pg_attribute JOIN shoal.placed_table ON relation = attrelid
    WHERE atttypid >= 16384) ELSE shoal.tables_behind(named) END;
  t record;
BEGIN
  PERFORM shoal.begin_table_change(secret, tables) WHERE shoal.this_shard() = 0;
  PERFORM shoal.require_router(secret);
  FOR t IN SELECT relation, keys FROM shoal.keyspace_table JOIN shoal.spare USING (keyspace)
           WHERE relation = ANY (tables) AND shard = shoal.this_shard() AND NOT isempty(keys)
           ORDER BY relation
  LOOP
    IF locks THEN
      EXECUTE format('LOCK ONLY %s IN ACCESS EXCLUSIVE MODE', t.relation);  -- Keeps the mirror out.
      PERFORM set_config('shoal.without_spares_' || t.relation::oid, 'on', true);
    END IF;
    PERFORM shoal.mute(true), set_config('session_replication_role', 'replica', true),
            set_config('shoal.mover', 'on', true), set_config('shoal.moving', 'on', true);
    PERFORM shoal.delete_rows(t.relation, shoal.in_keys_sql(t.relation, 't.', t.keys));
    PERFORM shoal.mute(false), set_config('session_replication_role', replication_role, true),
            set_config('shoal.mover', '', true), set_config('shoal.moving', '', true);
  END LOOP;
END $$;

-- Rows that a new partition brings along would be taken for spare ones.
CREATE FUNCTION shoal.require_no_hidden_arrivals() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.fail('0A000', format('%s holds rows on shard %s that would have to move', relation,
                                    shoal.this_shard_name()), 'Attach only empty tables.')
  FROM shoal.placed_table p JOIN shoal.spare USING (keyspace) JOIN pg_class c ON c.oid = relation
  WHERE CASE WHEN shard = 0 AND c.relkind = 'r' AND shoal.is_own_write(p.xmin)
             THEN shoal.has_row(relation, shoal.in_keys_sql(relation, 'new.', keys)) END;
END $$;

-- Runs with every change to the catalog, and so sees what no router has foreseen: a cascade, a
-- changed type, a table that joins or leaves a keyspace.
CREATE FUNCTION shoal.compare_layouts() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM shoal.spare) AND NOT EXISTS (SELECT FROM shoal.job_layout) THEN
    RETURN;
  ELSIF shoal.is_mover() THEN
    DELETE FROM shoal.job_layout
    WHERE job NOT IN (SELECT job FROM shoal.move EXCEPT SELECT job FROM shoal.move WHERE NOT is_finished);
    INSERT INTO shoal.job_layout
    SELECT job, relation, relation::text, shoal.layout_of(relation) FROM shoal.moved_table
    WHERE job NOT IN (SELECT job FROM shoal.job_layout);
  ELSE
    PERFORM shoal.require_no_hidden_arrivals();
  END IF;
  PERFORM shoal.yield_to_change(job, min(coalesce(name, relation::text)))
  FROM shoal.job_layout
  FULL JOIN (SELECT job, relation, shoal.layout_of(relation) AS layout FROM shoal.moved_table
             JOIN shoal.job j ON id = job WHERE is_mirrored OR NOT is_finished) AS present
  USING (job, relation, layout)
  WHERE (name IS NULL OR present.job IS NULL) AND job IN (SELECT job FROM shoal.move)
    -- Whatever has been done behind the routers' backs, the job can be reverted.
    AND NOT EXISTS (SELECT FROM shoal.job j
                    WHERE id = job AND is_cancelled AND shoal.is_own_write(j.xmin))
  GROUP BY job ORDER BY job;
END $$;
