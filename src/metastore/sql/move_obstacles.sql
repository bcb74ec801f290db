-- Whatever would stop rows from being mirrored to or from this shard.

-- A mirror needs a slot and a sender, and one more of each while it is verified.
CREATE VIEW shoal.server_obstacle (code, problem, remedy) AS
SELECT '55000', format('wal_level is %s', current_setting('wal_level')),
       'Set wal_level = logical, and restart the server.'
WHERE current_setting('wal_level') <> 'logical'
UNION ALL
SELECT '55000', 'synchronous_standby_names would take a job''s stream for a standby',
       'List the standbys by name instead of *.'
WHERE current_setting('synchronous_standby_names') ~ '[*]'
UNION ALL
SELECT '22023', 'shoal.max_held_wal is no size',
       format('Run, for example: ALTER DATABASE %I SET shoal.max_held_wal = ''8GB'';', current_database())
FROM shoal.wal_limit WHERE bytes IS NULL
UNION ALL
SELECT '42501', format('role %I may not use replication', current_user),
       format('Have a superuser run: ALTER ROLE %I REPLICATION;', current_user)
WHERE NOT EXISTS (SELECT FROM pg_roles
                  WHERE rolname = current_user AND (rolsuper OR rolreplication)
                     OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))
UNION ALL
SELECT '42501', format('role %I may not create publications', current_user),
       format('Run: GRANT CREATE ON DATABASE %I TO %I;', current_database(), current_user)
WHERE NOT has_database_privilege(current_database(), 'CREATE')
UNION ALL
SELECT '53400', format('a job needs 2 free %s, and %s of %s are in use', things, used, current_setting(setting)),
       format('Raise %s and restart the server, or end earlier jobs with shoal.cleanup.', setting)
FROM (VALUES ('replication slots', 'max_replication_slots', (SELECT count(*) FROM pg_replication_slots)),
             ('WAL senders', 'max_wal_senders',
              (SELECT count(*) FROM pg_stat_replication)
              + (SELECT count(*) FROM shoal.mirror_slot WHERE active_pid IS NULL)))
     AS supply (things, setting, used)
WHERE used + 2 > current_setting(setting)::int;

-- A row that breaks such a constraint could not be stored again.
CREATE FUNCTION shoal.breaks_check(c pg_constraint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RETURN (SELECT answer::boolean FROM shoal.run_for_mirror(c.conrelid, shoal.stores_with_code(c.conrelid),
    format('SELECT ARRAY[EXISTS (SELECT FROM ONLY %s WHERE NOT (%s))::pg_catalog.text]',
           c.conrelid::regclass, pg_get_expr(c.conbin, c.conrelid)), NULL) AS answer);
END $$;

CREATE FUNCTION shoal.table_obstacles(target regclass)
RETURNS TABLE (code text, problem text, remedy text) LANGUAGE plpgsql AS $$
DECLARE
  t pg_class := (SELECT c FROM pg_class c WHERE oid = target);
  -- The role that reads and stores its rows.
  mover pg_roles := (SELECT r FROM pg_roles r WHERE oid = CASE
    WHEN shoal.is_superuser() AND shoal.stores_with_code(target) THEN t.relowner
    ELSE (SELECT oid FROM pg_roles WHERE rolname = current_user) END);
BEGIN
  RETURN QUERY
  SELECT '42501', format('role %I does not own %s', current_user, target),
         format('Run: GRANT %s TO %I;', t.relowner::regrole, current_user)
  WHERE NOT pg_has_role(t.relowner, 'USAGE')
  UNION ALL
  SELECT '42501', format('row security of %s binds role %I, which would move its rows', target, mover.rolname),
         format('Run ALTER ROLE %I BYPASSRLS, or ALTER TABLE %s NO FORCE ROW LEVEL SECURITY, for '
                'the time of the job.', mover.rolname, target)
  WHERE t.relrowsecurity AND t.relforcerowsecurity AND NOT (mover.rolsuper OR mover.rolbypassrls)
  UNION ALL
  SELECT '0A000', format('%s is unlogged, so its changes cannot be followed', target),
         format('Run: ALTER TABLE %s SET LOGGED;', target)
  WHERE t.relpersistence <> 'p'
  UNION ALL
  SELECT '0A000', format('trigger %I of %s would fire for rows that only change shards', tgname, target),
         format('Run: ALTER TABLE %s %s TRIGGER %I;', target,
                CASE tgenabled WHEN 'A' THEN 'ENABLE' ELSE 'DISABLE' END, tgname)
  FROM pg_trigger JOIN pg_proc f ON f.oid = tgfoid
  WHERE tgrelid = target AND tgenabled IN ('A', 'R') AND pronamespace <> 'shoal'::regnamespace
    AND tgtype & (4 | 8 | 16) <> 0
  UNION ALL
  SELECT '0A000', format('publication %I lists columns of %s, which needs REPLICA IDENTITY FULL to move',
                         pubname, target),
         'Publish all of its columns, or make a unique index that has the shard key its replica identity.'
  FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
  WHERE prrelid IN (SELECT shoal.with_ancestors(target)) AND prattrs IS NOT NULL
    AND (pubupdate OR pubdelete) AND NOT shoal.has_useful_identity(target)
  UNION ALL
  -- The table would refuse updates and deletes: see shoal.create_publication.
  SELECT '0A000', format('%s needs REPLICA IDENTITY FULL to move, but %s', target, reason),
         'Make a unique index that has the shard key, and no generated column, its replica identity.'
  FROM (SELECT 'has virtual columns' WHERE shoal.generated_columns(target, '{v}') <> '{}'
        UNION ALL
        SELECT format('publication %I leaves out its generated columns', pubname)
        FROM pg_publication p JOIN pg_publication_tables USING (pubname)
        WHERE format('%I.%I', schemaname, tablename) IN (SELECT shoal.with_ancestors(target)::text)
          AND (pubupdate OR pubdelete) AND to_jsonb(p) @> '{"pubgencols": "n"}') AS why (reason)
  WHERE shoal.major_version() >= 18 AND shoal.generated_columns(target) <> '{}'
    AND NOT EXISTS (SELECT FROM shoal.row_index WHERE relation = target AND is_useful_identity);
  IF NOT FOUND THEN
    RETURN QUERY
    SELECT '23514', format('some rows of %s break its constraint %I, and could not be stored again',
                           target, conname),
           'Mend those rows, or drop the constraint for the time of the job.'
    FROM pg_constraint c
    WHERE CASE WHEN conrelid = target AND contype = 'c' AND NOT convalidated
                    AND NOT to_jsonb(c) @> '{"conenforced": false}'
               THEN shoal.breaks_check(c) END;
  END IF;
END $$;

-- A lack of slots comes last, as the runner can mend that by giving up earlier mirrors.
CREATE FUNCTION shoal.obstacles_to(tables regclass[])
RETURNS TABLE (code text, message text, hint text)
LANGUAGE sql SET row_security = off SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
  SELECT code, format('cannot move rows on shard %s: %s', shoal.this_shard_name(), problem), remedy
  FROM (TABLE shoal.server_obstacle
        UNION ALL
        SELECT o.* FROM shoal.keyspace_table t, shoal.table_obstacles(t.relation) o
        WHERE t.relation = ANY (tables)
        UNION ALL
        SELECT * FROM shoal.hiding_obstacles(tables)) AS found
  ORDER BY code = '53400', problem;
END;

CREATE FUNCTION shoal.move_obstacles(keyspaces text[])
RETURNS TABLE (code text, message text, hint text) LANGUAGE sql
BEGIN ATOMIC
  SELECT * FROM shoal.obstacles_to(ARRAY(
    SELECT relation FROM shoal.keyspace_table WHERE keyspace = ANY (keyspaces)
    UNION
    SELECT relation FROM shoal.placed_table WHERE keyspace = ANY (keyspaces)));
END;
