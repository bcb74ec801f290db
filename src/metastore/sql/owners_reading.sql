-- To plan a scan, PostgreSQL evaluates the constant parts of the table's indexes, statistics, checks
-- and partition keys. That may call the owner's functions, which must not run as a superuser. So
-- such a scan is planned as the owner. Running the plan calls only what its query names.

CREATE FUNCTION shoal.plans_with_code(target regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
  t record;
BEGIN
  SELECT rolsuper, relhassubclass OR current_setting('constraint_exclusion') = 'on' AS weighs_checks
  INTO t FROM pg_class JOIN pg_roles r ON r.oid = relowner WHERE pg_class.oid = target;
  IF NOT FOUND OR t.rolsuper OR NOT shoal.is_superuser() THEN
    RETURN false;
  END IF;
  RETURN EXISTS (
    SELECT FROM (SELECT target UNION SELECT relid FROM pg_partition_tree(target)
                 UNION SELECT relid FROM pg_partition_ancestors(target)) AS tree (member),
    LATERAL (SELECT 'pg_class'::regclass, member::oid
             UNION ALL SELECT 'pg_class', indexrelid FROM pg_index WHERE indrelid = member
             UNION ALL SELECT tableoid, oid FROM pg_statistic_ext WHERE stxrelid = member
             UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = member AND t.weighs_checks)
            AS part (class, object),
    LATERAL (SELECT CASE refclassid WHEN 'pg_proc'::regclass THEN refobjid
                    WHEN 'pg_operator'::regclass THEN (SELECT oprcode FROM pg_operator WHERE oid = refobjid) END
             FROM pg_depend WHERE classid = class AND objid = object OFFSET 0) AS called (function)
    WHERE (SELECT NOT rolsuper FROM pg_proc f JOIN pg_roles r ON r.oid = proowner WHERE f.oid = function));
END $$;

-- As shoal.as_owner, for any table. The path is pg_catalog alone, as the owner could overload what
-- the statement calls.
CREATE FUNCTION shoal.as_any_owner(target regclass, statement text, items text[]) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
  owner name := (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = target);
  runner name := shoal.unique_name();
  answer text[];
BEGIN
  IF to_regprocedure(format('shoal_owners.%I(text, text[], text)', owner)) IS NOT NULL THEN
    RETURN shoal.as_owner(target, statement, items, 'pg_catalog, pg_temp');
  END IF;
  PERFORM shoal.make_runner(runner, owner);
  EXECUTE format('SELECT shoal_owners.%I($1, $2, $3)', runner) INTO answer
  USING statement, items, 'pg_catalog, pg_temp';
  PERFORM shoal.require_own_path();
  EXECUTE format('DROP FUNCTION shoal_owners.%I', runner);
  RETURN answer;
END $$;

CREATE FUNCTION shoal.open_cursor(name refcursor, query text) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
  OPEN name NO SCROLL FOR EXECUTE query;
  RETURN NULL;
END $$;

-- Whatever the owner's code has done is rolled back, as it may have left work for the commit.
CREATE FUNCTION shoal.read_as_owner(target regclass, query text) RETURNS SETOF record
LANGUAGE plpgsql AS $$
DECLARE
  source refcursor := shoal.unique_name();
  line record;
  is_read boolean := false;
BEGIN
  -- Row security binds this owner, but not the administrator's view.
  IF (SELECT relrowsecurity AND relforcerowsecurity AND NOT rolbypassrls
      FROM pg_class c JOIN pg_roles r ON r.oid = relowner WHERE c.oid = target) THEN
    EXECUTE format('CREATE VIEW shoal.%1$I AS %2$s; GRANT SELECT ON shoal.%1$I TO %3$s', source, query,
                   (SELECT relowner::regrole FROM pg_class WHERE oid = target));
    query := format('TABLE shoal.%I', source);
  END IF;
  PERFORM shoal.as_any_owner(target, 'SELECT shoal.open_cursor($1[1]::refcursor, $1[2])',
                             ARRAY[source::text, query]);
  LOOP
    FETCH source INTO line;
    EXIT WHEN NOT FOUND;
    RETURN NEXT line;
  END LOOP;
  is_read := true;
  RAISE SQLSTATE 'SH003';
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  IF NOT is_read THEN
    RAISE;
  END IF;
END $$;

-- What to run in place of a query of the table, which takes no parameters. `columns` defines those of
-- its result, and NULL stands for the table's stored ones.
CREATE FUNCTION shoal.reading(target regclass, columns text, query text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT shoal.plans_with_code(target) THEN
    RETURN reading.query;
  END IF;
  RETURN format('SELECT * FROM shoal.read_as_owner(%s, %L) AS read (%s)', target::oid, query, coalesce(columns, (
    SELECT string_agg(format('%I %s', attname, format_type(atttypid, -1)), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND attgenerated = '')));
END $$;

CREATE FUNCTION shoal.has_row(relation regclass, condition text DEFAULT 'true') RETURNS boolean
LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  answer boolean;
BEGIN
  EXECUTE shoal.reading(relation, 'answer boolean',
                        format('SELECT EXISTS (SELECT FROM %s new WHERE %s)', relation, condition))
  INTO answer;
  RETURN answer;
END $$;

-- The condition calls the table "t". Returns the sum of `size` over the rows.
CREATE FUNCTION shoal.delete_rows(target regclass, condition text, size text DEFAULT '0') RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  deleting text := format('WITH gone (size) AS (DELETE FROM ONLY %s t WHERE %s RETURNING %s) '
                          'SELECT ARRAY[coalesce(sum(size), 0)::text] FROM gone', target, condition, size);
  answer text[];
BEGIN
  IF shoal.plans_with_code(target) THEN
    answer := shoal.as_any_owner(target, deleting, NULL);
  ELSE
    EXECUTE deleting INTO answer;
  END IF;
  RETURN answer[1];
END $$;
