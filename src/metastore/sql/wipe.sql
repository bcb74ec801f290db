-- Empties a database that an add_shard prepared but never committed, or that was removed from the
-- cluster. The rows of its sharded and reference tables are leftovers. Not part of the schema.

DO $$
DECLARE
  statement text;
BEGIN
  PERFORM set_config('shoal.broadcast', 'on', true);
  PERFORM shoal.fail('55000', format('%s has been given rows', relation), 'Use an empty database.')
  FROM shoal.user_relation
  WHERE CASE WHEN kind = 'r' AND relation NOT IN (
               SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'
               UNION ALL SELECT p.relation::oid FROM shoal.placed_table p)
             THEN shoal.has_row(relation) END;

  FOR statement IN
    SELECT format('DROP EVENT TRIGGER %I', evtname) FROM pg_event_trigger
    WHERE oid NOT IN (SELECT objid FROM pg_depend
                      WHERE classid = 'pg_event_trigger'::regclass AND deptype = 'e')
    UNION ALL
    SELECT format('DROP EXTENSION IF EXISTS %I CASCADE', extname)
    FROM pg_extension WHERE oid >= 16384
    UNION ALL
    SELECT format('DROP SCHEMA IF EXISTS %I CASCADE', nspname) FROM shoal.user_schema
    UNION ALL
    SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication
    UNION ALL
    SELECT format('DROP FOREIGN DATA WRAPPER IF EXISTS %I CASCADE', fdwname)
    FROM pg_foreign_data_wrapper
    UNION ALL
    SELECT format('DROP CAST IF EXISTS (%s AS %s)', castsource::regtype, casttarget::regtype)
    FROM pg_cast WHERE oid >= 16384 AND greatest(castsource, casttarget) < 16384
  LOOP
    EXECUTE statement;
  END LOOP;
END $$;

DROP SCHEMA shoal, shoal_owners CASCADE;
CREATE SCHEMA public AUTHORIZATION pg_database_owner;
GRANT USAGE ON SCHEMA public TO PUBLIC;
COMMENT ON SCHEMA public IS 'standard public schema';
