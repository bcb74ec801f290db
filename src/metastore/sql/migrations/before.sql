-- Clears the way for a migration. No function, view or trigger of the old release is left, except
-- those that users' objects depend on by OID. These stay as husks, which depend on nothing, until
-- the schema's scripts replace them.

CREATE FUNCTION pg_temp.removals() RETURNS TABLE (statement text, is_husk boolean) LANGUAGE sql AS $$
  SELECT statement, is_husk FROM (
    SELECT oid, format('DROP ROUTINE %s', oid::regprocedure), prosrc = 'husk'
    FROM pg_proc WHERE pronamespace = 'shoal'::regnamespace
      AND oid NOT IN (SELECT objid FROM pg_depend
                      WHERE classid = 'pg_proc'::regclass AND deptype = 'i')
    UNION ALL
    SELECT oid, format('DROP VIEW %s', oid::regclass), pg_get_viewdef(oid) ~ '''husk'''
    FROM pg_class WHERE relnamespace = 'shoal'::regnamespace AND relkind = 'v'
  ) AS present (oid, statement, is_husk) ORDER BY oid DESC
$$;

DO $$
DECLARE
  step text;
BEGIN
  SET LOCAL check_function_bodies = off;
  FOREACH step IN ARRAY ARRAY(
    SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass)
    FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
    WHERE relnamespace = 'shoal'::regnamespace AND NOT tgisinternal
    UNION ALL
    -- A guard is up to date for as long as its argument is right.
    SELECT format('CREATE OR REPLACE TRIGGER %I BEFORE INSERT ON %s '
                  'EXECUTE FUNCTION shoal.guard_copy(''outdated'')', name, relation)
    FROM shoal.present_trigger WHERE NOT starts_with(name, 'shoal_key_')
    UNION ALL
    SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s WHERE ''husk'' IS NULL', c.oid::regclass,
                  string_agg(format('NULL::%s %s AS %I', format_type(atttypid, atttypmod),
                                    'COLLATE ' || nullif(attcollation, 0)::regcollation, attname),
                             ', ' ORDER BY attnum))
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = 'shoal'::regnamespace AND relkind = 'v' GROUP BY c.oid
    UNION ALL
    SELECT format('CREATE OR REPLACE FUNCTION shoal.%I(%s) RETURNS %s LANGUAGE plpgsql AS ''husk''',
                  proname, pg_get_function_arguments(oid), pg_get_function_result(oid))
    FROM pg_proc WHERE pronamespace = 'shoal'::regnamespace AND prokind = 'f'
      AND prolang NOT IN (SELECT oid FROM pg_language WHERE lanname = 'internal'))
  LOOP
    EXECUTE step;
  END LOOP;
  SET LOCAL check_function_bodies = on;

  FOREACH step IN ARRAY ARRAY(SELECT statement FROM pg_temp.removals()) LOOP
    BEGIN
      EXECUTE step;
    EXCEPTION WHEN dependent_objects_still_exist THEN
      NULL;
    END;
  END LOOP;
END $$;
