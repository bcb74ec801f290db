-- Brings this shard's guards in line with its map. Relations that need nothing are not locked.

CREATE VIEW shoal.shell AS
SELECT * FROM shoal.user_relation r
WHERE kind IN ('r', 'p', 'm')
  AND ((SELECT shoal.this_shard()) <> 0 OR relation IN (TABLE shoal.keyless_table))
  AND NOT EXISTS (SELECT FROM shoal.placed_table p WHERE p.relation = r.relation);

-- `definition` has a place for the table. A trigger is up to date if it has `argument`.
CREATE VIEW shoal.wanted_trigger (relation, name, argument, definition, condition) AS
-- Triggers fire in the order of their names, and this one must precede foreign keys' "RI_".
SELECT t.relation, 'A_shoal_owned', g.digest || coalesce(md5(t.salts::text), ''),
       'AFTER INSERT OR UPDATE ON %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION shoal.guard_owned',
       shoal.guard_condition(t, g.keys, g.asks_map)
FROM shoal.sharded_table t
JOIN pg_class c ON c.oid = t.relation AND c.relkind = 'r'
JOIN shoal.guarded_keyspace g ON g.keyspace = t.keyspace
UNION ALL
SELECT relation, 'A_shoal_turn', '',
       'BEFORE INSERT OR UPDATE OR DELETE ON %s WHEN (current_setting(''shoal.turn'', true) <> '''') '
       'EXECUTE FUNCTION shoal.await_turn', NULL
FROM shoal.sharded_table
UNION ALL
SELECT relation, 'shoal_shell', '',
       'BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s '
       'EXECUTE FUNCTION shoal.guard_shell_write', NULL
FROM shoal.shell WHERE kind <> 'm'
UNION ALL
SELECT relation, 'shoal_copy', '',
       'BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s EXECUTE FUNCTION shoal.guard_copy', NULL
FROM shoal.reference_table WHERE shoal.this_shard() <> 0
UNION ALL
SELECT relation, 'shoal_truncate', '',
       'BEFORE TRUNCATE ON %s EXECUTE FUNCTION shoal.guard_truncate', NULL
FROM shoal.reference_table WHERE shoal.this_shard() = 0
UNION ALL
SELECT relation, 'shoal_capture_' || lower(kind), '',
       format('AFTER %1$s ON %%s FOR EACH ROW '
              'WHEN (shoal.announce_change(%2$s.tableoid, %1$L, %2$s.ctid)) '
              'EXECUTE FUNCTION shoal.capture', kind, version), NULL
FROM shoal.reference_table,
     (VALUES ('INSERT', 'new'), ('UPDATE', 'old'), ('DELETE', 'old')) AS event (kind, version)
WHERE shoal.this_shard() = 0
UNION ALL
TABLE shoal.placeholder_trigger
UNION ALL
TABLE shoal.index_trigger
UNION ALL
TABLE shoal.backlog_trigger
UNION ALL
TABLE shoal.second_copy_trigger
UNION ALL
SELECT * FROM shoal.spare_triggers();

CREATE VIEW shoal.present_trigger AS
SELECT t.oid, t.tgrelid::regclass AS relation, t.tgname::text AS name, t.tgargs, t.tgenabled
FROM pg_trigger t
WHERE (SELECT pronamespace FROM pg_proc WHERE oid = t.tgfoid) = 'shoal'::regnamespace
  AND (SELECT relnamespace FROM pg_class WHERE oid = t.tgrelid) <> 'shoal'::regnamespace;

-- Runs as the client, before DDL that retypes or drops columns which Shoal's triggers may name.
CREATE FUNCTION shoal.drop_column_guards(target regclass, columns name[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  guard record;
BEGIN
  FOR guard IN
    SELECT DISTINCT tgname, tgrelid::regclass FROM pg_trigger t
    JOIN pg_proc f ON f.oid = t.tgfoid AND f.pronamespace = 'shoal'::regnamespace
    JOIN pg_depend d ON d.classid = 'pg_trigger'::regclass AND d.objid = t.oid
    JOIN pg_attribute a ON a.attrelid = t.tgrelid AND a.attnum = d.refobjsubid
    WHERE (tgrelid = target OR tgrelid IN (SELECT relid FROM pg_partition_tree(target)))
      AND a.attname = ANY (columns)
  LOOP
    EXECUTE format('DROP TRIGGER IF EXISTS %I ON %s', guard.tgname, guard.tgrelid);
  END LOOP;
END $$;

CREATE FUNCTION shoal.trigger_repairs(changed regclass[])
RETURNS TABLE (relation regclass, name text, argument text, definition text, condition text,
               is_stale boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT relation, name, argument, definition, condition, is_stale FROM (
    SELECT *, tgargs IS DISTINCT FROM argument::bytea || decode('00', 'hex') AS is_stale
    FROM (SELECT * FROM shoal.wanted_trigger WHERE relation = ANY (changed)) AS wanted
    FULL JOIN (SELECT * FROM shoal.present_trigger WHERE relation = ANY (changed)) AS present
    USING (relation, name)) AS compared
  WHERE (is_stale OR tgenabled <> 'A') AND NOT starts_with(name, 'shoal_key_');
END;

CREATE FUNCTION shoal.reconcile_triggers(changed regclass[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  t record;
BEGIN
  -- The strongest lock first: asking for it later would fail a client that reads and then writes.
  FOR t IN SELECT * FROM shoal.trigger_repairs(changed)
           ORDER BY relation, definition IS NOT NULL, name
  LOOP
    IF t.definition IS NULL THEN
      EXECUTE format('DROP TRIGGER IF EXISTS %I ON %s', t.name, t.relation);
      CONTINUE;
    ELSIF t.is_stale THEN
      EXECUTE format('CREATE OR REPLACE TRIGGER %I %s(%L)',
                     t.name, format(t.definition, t.relation, t.condition), t.argument);
      IF t.condition IS NOT NULL THEN
        PERFORM shoal.require_owned_rows(t.relation);
      END IF;
    END IF;
    EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', t.relation, t.name);
  END LOOP;
END $$;

-- A job's runner mends triggers after its change to the map, in a short transaction for each table.
CREATE FUNCTION shoal.tables_to_mend() RETURNS SETOF oid LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY SELECT DISTINCT relation::oid
  FROM shoal.trigger_repairs(shoal.without_bare(ARRAY(SELECT relation FROM shoal.user_relation
                                                      WHERE kind IN ('r', 'p'))));
END $$;

-- The tables that cannot wait for that, as they begin or cease to be copied to every shard.
CREATE FUNCTION shoal.tables_to_mend_now(changed regclass[]) RETURNS regclass[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
  changed := ARRAY(SELECT oid FROM pg_class WHERE oid = ANY (changed::oid[])
                   EXCEPT SELECT relation FROM shoal.sharded_table);
  IF changed = '{}' THEN
    RETURN changed;
  END IF;
  RETURN ARRAY(SELECT relation FROM shoal.trigger_repairs(changed)
               WHERE name IN ('shoal_copy', 'shoal_truncate') OR argument = 'relay');
END $$;

CREATE FUNCTION shoal.mend_triggers(target oid, patience text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  -- This lock holds up no client, and waiting for it makes an autovacuum give way.
  EXECUTE format('LOCK ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', target::regclass);
  -- What follows reads other tables' definitions, which a migration that needs this one may hold.
  PERFORM set_config('lock_timeout', patience, true), set_config('synchronous_commit', 'off', true);
  -- Readers stand in the way only of dropping a trigger.
  IF EXISTS (SELECT FROM shoal.lasting_lock
             WHERE relation = target AND (mode = 'RowExclusiveLock' OR EXISTS (
               SELECT FROM shoal.trigger_repairs(ARRAY[target::regclass]) WHERE definition IS NULL))) THEN
    RAISE lock_not_available;
  END IF;
  PERFORM shoal.reconcile_triggers(ARRAY[target::regclass]);
EXCEPTION WHEN undefined_table OR syntax_error THEN  -- It has just been dropped.
END $$;

-- LIKE ... INCLUDING ALL copies a guard under another name; that copy is dropped.
CREATE VIEW shoal.read_guard_repair (statement) AS
SELECT CASE WHEN wanted.name IS NULL
            THEN format('DROP STATISTICS IF EXISTS %s.%I', present.schema, present.name)
            ELSE format('CREATE STATISTICS IF NOT EXISTS shoal.%I '
                        'ON (shoal.guard_shell_read(%L)) FROM %s',
                        wanted.name, wanted.relation::oid, wanted.relation) END
FROM (SELECT relation, 'shell_' || relation::oid AS name FROM shoal.shell) AS wanted
FULL JOIN (SELECT s.stxnamespace::regnamespace AS schema, s.stxname::text AS name
           FROM pg_statistic_ext s
           WHERE s.oid IN (SELECT objid FROM pg_depend
                           WHERE classid = 'pg_statistic_ext'::regclass
                             AND refclassid = 'pg_proc'::regclass
                             AND refobjid = 'shoal.guard_shell_read'::regproc::oid))
          AS present USING (name)
WHERE wanted.name IS NULL OR present.name IS NULL;

-- A copy takes home's rows as they are: what triggers and foreign keys did there is among the
-- changes. Only the foreign keys of sharded tables have work left to do here.
CREATE VIEW shoal.copy_trigger AS
SELECT r.relation, t.tgname AS name, t.tgenabled <> 'D' AS is_enabled,
       t.tgisinternal AS is_internal,
       EXISTS (SELECT FROM pg_constraint c JOIN shoal.placed_table p ON p.relation = c.conrelid
               WHERE c.oid = t.tgconstraint AND p.keyspace IS NOT NULL) AS is_needed
FROM shoal.reference_table r JOIN pg_trigger t ON t.tgrelid = r.relation
WHERE t.tgfoid NOT IN ('shoal.guard_copy'::regproc, 'shoal.drop_spare_children'::regproc);

-- An administrator that cannot disable a foreign key's triggers leaves them, for
-- apply_changes to skip as a replica, which it can do unless some of the table's are needed.
CREATE VIEW shoal.copy_trigger_repair (is_enabling, statement) AS
SELECT is_needed, shoal.switch_trigger_sql(relation, name, is_internal, is_needed)
FROM (SELECT *, bool_or(is_needed) OVER (PARTITION BY relation) AS has_needed
      FROM shoal.copy_trigger) AS t
WHERE is_enabled <> is_needed AND (has_needed OR NOT is_internal OR shoal.has_key_powers());

-- Makes nextval fail: with the largest increment, a step from any value passes the limit. Moving
-- the value to its limit instead would break DDL that lowers the limit, and setval would undo it.
CREATE FUNCTION shoal.reconcile_sequences() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  s record;
BEGIN
  FOR s IN
    SELECT relation, step, seqincrement <> step AS is_open,
           CASE WHEN step > 0 THEN least(seqmax, greatest(seqstart, 1))
                ELSE greatest(seqmin, least(seqstart, -1)) END AS value
    FROM pg_sequence JOIN shoal.user_relation ON relation = seqrelid,
    LATERAL (SELECT CASE WHEN seqincrement > 0 THEN 9223372036854775807
                         ELSE -9223372036854775808 END) AS largest (step)
    WHERE seqincrement <> step
       OR seqcycle AND seqrelid NOT IN (SELECT sequence FROM shoal.placeholder_column)
       OR seqrelid IN (SELECT relation FROM shoal.own_lock
                       WHERE mode IN ('ShareRowExclusiveLock', 'AccessExclusiveLock'))
  LOOP
    IF s.is_open AND pg_sequence_last_value(s.relation) IS NOT NULL THEN
      PERFORM shoal.fail('0A000',
        format('cannot number the existing rows of the distributed table %s', t.relation),
        'Add the column without a default, give it values, and then set its default.')
      FROM pg_depend d JOIN shoal.sharded_table t ON t.relation = d.refobjid
      WHERE d.classid = 'pg_class'::regclass AND d.objid = s.relation
        AND d.refclassid = 'pg_class'::regclass
        AND NOT EXISTS (SELECT FROM shoal.reported_oid WHERE NOT is_type AND object = s.relation);
    END IF;
    EXECUTE format('ALTER SEQUENCE %s INCREMENT %s NO CYCLE', s.relation, s.step);
    PERFORM setval(s.relation, s.value);
  END LOOP;
END $$;

-- Needed triggers are enabled only when placements change, so that DISABLE TRIGGER ALL holds.
CREATE FUNCTION shoal.reconcile_copies(placements_changed boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  repair text;
BEGIN
  FOR repair IN
    SELECT statement FROM shoal.copy_trigger_repair WHERE placements_changed OR NOT is_enabling
    UNION ALL
    SELECT format('ALTER TABLE %s ALTER %I SET GENERATED BY DEFAULT', relation, attname)
    FROM shoal.reference_table JOIN pg_attribute ON attrelid = relation
    WHERE attidentity = 'a' AND NOT attisdropped
  LOOP
    EXECUTE repair;
  END LOOP;
END $$;

-- A step that can have nothing to do is skipped, to spare planning it.
CREATE FUNCTION shoal.reconcile_relations(changed regclass[], placements_changed boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  has_tables boolean := EXISTS (SELECT FROM pg_class WHERE oid = ANY (changed::oid[]));
  mended regclass[] := CASE current_setting('shoal.defers_triggers', true)
                         WHEN 't' THEN shoal.tables_to_mend_now(changed)
                         ELSE shoal.without_bare(changed) END;
  repair text;
BEGIN
  IF placements_changed AND shoal.is_mover() THEN
    PERFORM shoal.lock_rescoped_tables();
  END IF;
  PERFORM shoal.reconcile_marks();
  IF has_tables AND mended <> '{}' THEN
    PERFORM shoal.reconcile_triggers(mended);
  END IF;
  PERFORM shoal.reconcile_owners();
  IF EXISTS (SELECT FROM shoal.validation) THEN
    PERFORM shoal.finish_validation();
  END IF;
  IF EXISTS (SELECT FROM pg_constraint WHERE contype = 'f') OR EXISTS (SELECT FROM shoal.kept_key)
     OR EXISTS (SELECT FROM shoal.declared_scope) THEN
    PERFORM shoal.reconcile_foreign_keys(changed);
  END IF;
  IF has_tables THEN
    FOR repair IN TABLE shoal.read_guard_repair LOOP
      EXECUTE repair;
    END LOOP;
  END IF;
  IF shoal.this_shard() = 0 THEN
    RETURN;
  END IF;
  FOR repair IN SELECT format('REFRESH MATERIALIZED VIEW %s WITH NO DATA', relation)
                FROM shoal.user_relation WHERE kind = 'm' AND populated LOOP
    EXECUTE repair;
  END LOOP;
  IF EXISTS (SELECT FROM shoal.placed_table WHERE keyspace IS NULL) THEN
    PERFORM shoal.reconcile_copies(placements_changed);
  END IF;
  IF 0::regclass = ANY (changed) THEN
    PERFORM shoal.redirect_functions();
  END IF;
  IF EXISTS (SELECT FROM pg_sequence JOIN shoal.user_relation ON relation = seqrelid) THEN
    PERFORM shoal.reconcile_sequences();
    PERFORM shoal.reconcile_borrowers();
  END IF;
END $$;

CREATE FUNCTION shoal.reconcile_guards(placements_changed boolean, concurrent_stamp bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  broadcast text := coalesce(current_setting('shoal.broadcast', true), '');
  version bigint := (SELECT s.version FROM shoal.state s);
  changed regclass[] := shoal.unsettled_relations();
BEGIN
  PERFORM set_config('shoal.broadcast', 'on', true);
  IF changed <> '{}' OR placements_changed OR EXISTS (SELECT FROM shoal.validation) THEN
    PERFORM shoal.reconcile_relations(changed, placements_changed);
    PERFORM shoal.settle(version, concurrent_stamp);
  END IF;
  IF EXISTS (SELECT FROM shoal.kept_key WHERE scope = 'tenant') THEN
    PERFORM shoal.reconcile_doubts(changed);
  END IF;
  PERFORM set_config('shoal.broadcast', broadcast, true);
END $$;
