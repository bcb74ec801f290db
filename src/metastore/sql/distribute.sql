-- shoal.distribute, shoal.replicate and shoal.undistribute. What has nothing to move takes effect
-- with its transaction. The rest is left to the jobs of relocations.sql.

-- Small enough to be read while its writers wait.
CREATE FUNCTION shoal.is_small(target regclass) RETURNS boolean LANGUAGE sql
RETURN (SELECT sum(pg_table_size(member)) <= 2 * 1024 * 1024
        FROM unnest(shoal.tree_of(target)) AS member);

CREATE FUNCTION shoal.require_sound_table(target regclass) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.fail('0A000', message, hint) FROM shoal.table_problem WHERE relation = target;
END;

CREATE FUNCTION shoal.place(target regclass, standing shoal.standing) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('LOCK %s IN %s MODE', target, CASE standing.distribution
                 WHEN 'sharded' THEN 'ACCESS EXCLUSIVE' ELSE 'SHARE ROW EXCLUSIVE' END);
  PERFORM shoal.set_standing(target, standing);
  PERFORM shoal.require_sound_table(target);
  PERFORM shoal.note_placement_change();
END $$;

-- For a table that is placed already, or is on its way.
CREATE FUNCTION shoal.place_anew(target regclass, destination shoal.standing, verb text,
                                 max_rate text, keep interval) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  origin shoal.standing := shoal.future_standing(target);
BEGIN
  IF origin = destination THEN
    RETURN shoal.last_job_of(target);
  ELSIF pg_partition_root(target) <> target THEN
    PERFORM shoal.fail('0A000', format('cannot %s the partition %s by itself', verb, target),
                       format('Name %s, or detach the partition first.', pg_partition_root(target)));
  END IF;
  PERFORM shoal.require_no_residency(target, verb);
  RETURN shoal.relocate(target, origin, destination, max_rate, keep);
END $$;

CREATE FUNCTION shoal.stays_at_home(target regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN shoal.standing_of(target) = shoal.at_home() AND shoal.last_job_of(target) IS NULL;

-- Takes a home table into transit, and with it the empty ones that this transaction has put in the
-- keyspace, so that they all keep their rows together.
CREATE FUNCTION shoal.adopt(target regclass, destination shoal.standing, max_rate text, keep interval)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  tables regclass[] := target || ARRAY(
    SELECT relation FROM shoal.placed_table p JOIN pg_class c ON c.oid = relation
    WHERE keyspace = destination.keyspace AND NOT relispartition AND shoal.is_own_write(p.xmin));
  member regclass;
  job bigint;
BEGIN
  FOREACH member IN ARRAY tables LOOP
    IF member <> target THEN
      destination := shoal.standing_of(member);
    END IF;
    job := shoal.relocate(member, shoal.at_home(), destination, max_rate, keep);
    PERFORM shoal.enter_from_home(job, member, destination);
  END LOOP;
  PERFORM shoal.require_sound_table(target);
  PERFORM shoal.note_move_change();
  RETURN job;
END $$;

CREATE FUNCTION shoal.needs_transit(target regclass, space text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM shoal.move WHERE keyspace = space AND NOT is_finished)
     OR EXISTS (SELECT FROM shoal.own_relocation, shoal.transits_of(job) WHERE stands_for = space) THEN
    RETURN true;
  END IF;
  RETURN NOT (shoal.is_small(target) AND shoal.is_all_at_home(space)) AND shoal.has_row(target);
END $$;

CREATE FUNCTION shoal.standing_by(target regclass, "column" text, keyspace text)
RETURNS shoal.standing LANGUAGE plpgsql AS $$
DECLARE
  key smallint[] := shoal.key_columns(target, "column");
  family text := shoal.usable_family(target, key, keyspace);
BEGIN
  keyspace := coalesce(keyspace, family);
  PERFORM shoal.ensure_keyspace(keyspace, family);
  RETURN ROW('sharded'::text, keyspace, key);
END $$;

CREATE FUNCTION shoal.distribute("table" regclass, "column" text, keyspace text DEFAULT NULL,
                                 max_rate text DEFAULT NULL, keep interval DEFAULT '1 hour')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  destination shoal.standing;
  job bigint;
BEGIN
  PERFORM shoal.begin_administration('distribute');
  PERFORM shoal.require_user_table("table", 'distribute');
  destination := shoal.standing_by("table", "column", keyspace);
  IF NOT shoal.stays_at_home("table") THEN
    RETURN shoal.place_anew("table", destination, 'distribute', max_rate, keep);
  END IF;
  IF NOT shoal.needs_transit("table", destination.keyspace) THEN
    EXECUTE format('LOCK %s IN ACCESS EXCLUSIVE MODE', "table");  -- Rows may come until then.
  END IF;
  IF (SELECT count(*) FROM shoal.shard) > 1 THEN
    PERFORM shoal.require_latest_rows("table", 'distribute');
  END IF;
  IF shoal.needs_transit("table", destination.keyspace) THEN
    job := shoal.adopt("table", destination, max_rate, keep);
  ELSE
    PERFORM shoal.place("table", destination);
  END IF;
  PERFORM shoal.convert_materialized_views();
  RETURN job;
END $$;

CREATE FUNCTION shoal.distribute("table" regclass, "column" text, max_rate bigint,
                                 keyspace text DEFAULT NULL, keep interval DEFAULT '1 hour')
RETURNS bigint LANGUAGE sql
RETURN shoal.distribute("table", "column", keyspace, max_rate::text, keep);

-- Copying a table within the call fails the writes that were planned before it. So that is left to a
-- job where the table is large, or is older than the cluster and so likely to be in use.
CREATE FUNCTION shoal.needs_backlog(target regclass, max_rate text) RETURNS boolean LANGUAGE sql
RETURN (SELECT count(*) FROM shoal.shard) > 1
   AND (max_rate IS NOT NULL OR NOT shoal.is_small(target)
        OR target < 'shoal.cluster'::regclass AND shoal.has_row(target));

-- Without a job, export_map queues the table's rows.
CREATE FUNCTION shoal.replicate("table" regclass, max_rate text DEFAULT NULL,
                                keep interval DEFAULT '1 hour') RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.begin_administration('replicate');
  PERFORM shoal.require_user_table("table", 'replicate');
  IF (SELECT relkind FROM pg_class WHERE oid = "table") = 'p' THEN
    PERFORM shoal.fail('0A000', format('cannot replicate the partitioned table %s', "table"),
                       'Distribute it, or replicate a table without partitions.');
  END IF;
  IF NOT shoal.stays_at_home("table")
     OR shoal.needs_backlog("table", max_rate)
     OR EXISTS (SELECT FROM pg_constraint JOIN shoal.open_relocation ON relation = confrelid
                WHERE conrelid = "table" AND kind = 'replicate') THEN
    RETURN shoal.place_anew("table", shoal.on_every_shard(), 'replicate', max_rate, keep);
  END IF;
  PERFORM shoal.place("table", shoal.on_every_shard());
  PERFORM shoal.require_latest_rows("table", 'replicate');
  RETURN NULL;
END $$;

CREATE FUNCTION shoal.replicate("table" regclass, max_rate bigint, keep interval DEFAULT '1 hour')
RETURNS bigint LANGUAGE sql RETURN shoal.replicate("table", max_rate::text, keep);

-- A foreign key may not bear its parent's staying at home until a job has copied it.
CREATE FUNCTION shoal.replicate_needed_tables() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  tables regclass[] := ARRAY(SELECT relation FROM shoal.own_relocation
                             WHERE kind = 'replicate' AND shoal.standing_of(relation) = shoal.at_home());
BEGIN
  IF EXISTS (SELECT FROM shoal.foreign_key_problem JOIN shoal.foreign_key USING (oid)
             WHERE parent = ANY (tables)) THEN
    PERFORM shoal.place(target, shoal.on_every_shard()),
            shoal.require_latest_rows(target, 'replicate')
    FROM unnest(tables) AS target;
  END IF;
END $$;

CREATE FUNCTION shoal.undistribute("table" regclass, max_rate text DEFAULT NULL,
                                   keep interval DEFAULT '1 hour') RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.begin_administration('undistribute');
  PERFORM shoal.require_user_table("table", 'undistribute');
  RETURN shoal.place_anew("table", shoal.at_home(), 'undistribute', max_rate, keep);
END $$;

CREATE FUNCTION shoal.undistribute("table" regclass, max_rate bigint, keep interval DEFAULT '1 hour')
RETURNS bigint LANGUAGE sql RETURN shoal.undistribute("table", max_rate::text, keep);
