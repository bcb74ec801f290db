-- What clients' queries on the catalogs are given in place of Shoal's own objects; see
-- planner/introspection.cpp.

-- Those of PostgreSQL's that Shoal's stand in for count too, or the key would seem to be disabled.
CREATE FUNCTION shoal.is_own_trigger(trigger oid) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (SELECT f.pronamespace = 'shoal'::regnamespace
               OR t.tgenabled = 'D' AND t.tgconstraint IN (
                    SELECT shoal.constraint_tree(oid) FROM shoal.kept_key WHERE scope = 'cluster')
        FROM pg_trigger t JOIN pg_proc f ON f.oid = t.tgfoid WHERE t.oid = trigger) IS TRUE;

CREATE FUNCTION shoal.is_own_trigger(schema name, relation name, trigger name) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_trigger t
               JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
               WHERE (nspname, relname, tgname) = (schema, relation, trigger)
                 AND shoal.is_own_trigger(t.oid));

CREATE FUNCTION shoal.is_own_constraint(kind "char", id oid) RETURNS boolean LANGUAGE sql STABLE
RETURN kind = 't'
   AND EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = id AND shoal.is_own_trigger(oid));

-- Undoes shoal.gathering_query. A CTE is printed eight spaces further in than a view's own query.
CREATE FUNCTION shoal.unwrapped(view oid, stored text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  inside text :=
    substring(stored FROM E'^ WITH "?shoal_definition"? AS \\(\n {8}(.*)\n {8}\\)\n SELECT');
  names text[];
BEGIN
  IF inside IS NULL THEN
    RETURN stored;
  END IF;
  inside := regexp_replace(inside, E'(''[^'']*''|"[^"]*")|(\n) {8}', E'\\1\\2', 'g');
  names := ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = view AND attnum > 0
                 ORDER BY attnum);
  -- The view's columns may have other names than its query's.
  PERFORM FROM pg_rewrite,
    substring(ev_action::text FROM E'.*:ctecolnames \\("(.*)"\\) :ctecoltypes') AS listed
  WHERE ev_class = view AND regexp_replace(listed, E'\\\\(.)', E'\\1', 'g')
                            IS DISTINCT FROM array_to_string(names, '" "');
  IF FOUND THEN
    inside := format(' SELECT * FROM (%s) AS definition (%s)', inside,
                    (SELECT string_agg(quote_ident(name), ', ') FROM unnest(names) AS name));
  END IF;
  RETURN inside || ';';
END $$;

CREATE FUNCTION shoal.pg_get_viewdef(view oid, pretty boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE
RETURN shoal.unwrapped(view, pg_catalog.pg_get_viewdef(view, pretty));

CREATE FUNCTION shoal.pg_get_viewdef(view oid, wrap_column int) RETURNS text LANGUAGE sql STABLE
RETURN shoal.unwrapped(view, pg_catalog.pg_get_viewdef(view, wrap_column));

CREATE FUNCTION shoal.pg_get_viewdef(view text, pretty boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE
RETURN shoal.unwrapped(to_regclass(view), pg_catalog.pg_get_viewdef(view, pretty));

-- The id functions, if anything of a user's calls one. pg_dump is shown them in a schema "shoal"
-- that has nothing else, and for which any OID will do that is no other schema's. Its sessions may
-- use no view outside pg_catalog.
CREATE FUNCTION shoal.stand_ins() RETURNS TABLE (function oid, name name, namespace oid)
LANGUAGE sql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
  WITH id_function AS (
    SELECT oid, proname FROM pg_proc
    WHERE pronamespace = 'shoal'::regnamespace AND proname IN ('snowflake', 'uuidv7')
  ), caller AS MATERIALIZED (
    SELECT classid, objid FROM pg_depend JOIN id_function f ON f.oid = refobjid
    WHERE refclassid = 'pg_proc'::regclass
  )
  SELECT oid, proname, 'shoal.cluster'::regclass::oid FROM id_function
  WHERE EXISTS (SELECT FROM caller, pg_identify_object(classid, objid, 0)
                WHERE identity !~ '(^| )"?shoal"?[.]')
     OR EXISTS (SELECT FROM pg_proc WHERE oid >= 16384 AND pronamespace <> 'shoal'::regnamespace
                                      AND prosrc ~* 'shoal[.](snowflake|uuidv7)');
END;

-- pg_dump passes over a schema whose name begins with "pg_", and all that is in it.
CREATE FUNCTION shoal.dumped_namespaces() RETURNS SETOF pg_namespace LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT oid, CASE WHEN nspname IN ('shoal', 'shoal_owners', 'shoal_superuser') THEN ('pg_' || nspname)::name
                   ELSE nspname END, nspowner, nspacl
  FROM pg_namespace
  UNION ALL
  SELECT DISTINCT ON (namespace) namespace, nspname, nspowner, nspacl
  FROM pg_namespace, shoal.stand_ins() WHERE nspname = 'shoal';
END;

-- One server needs no worker ids: calls take turns, and each has a microsecond to itself.
CREATE FUNCTION shoal.dumped_functions() RETURNS SETOF pg_proc LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM pg_proc WHERE pronamespace <> 'shoal'::regnamespace
  UNION ALL
  SELECT shown.*
  FROM shoal.stand_ins() s JOIN pg_proc p ON p.oid = s.function,
  jsonb_populate_record(p, jsonb_build_object('pronamespace', s.namespace, 'proacl', NULL) ||
    CASE s.name WHEN 'snowflake' THEN jsonb_build_object(
      'prolang', (SELECT oid FROM pg_language WHERE lanname = 'plpgsql'),
      'prosecdef', false, 'proconfig', NULL, 'prosrc', $body$
DECLARE
  moment timestamptz;
  microseconds bigint;
BEGIN
  BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('shoal.snowflake', 0));
    moment := clock_timestamp();
    WHILE clock_timestamp() = moment LOOP END LOOP;
    RAISE 'let go of the lock';
  EXCEPTION WHEN raise_exception THEN
  END;
  microseconds := (extract(epoch FROM moment) - extract(epoch FROM $1)) * 1000000;
  RETURN (microseconds / 1000 << 22) + microseconds % 1000;
END
$body$) ELSE '{}' END) AS shown;
END;

-- These three leave out what jobs have done for their mirrors.
CREATE FUNCTION shoal.dumped_publications() RETURNS SETOF pg_publication
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
  SELECT p FROM pg_publication p WHERE shoal.mirror_named(pubname) IS NULL;
END;

CREATE FUNCTION shoal.dumped_relations() RETURNS SETOF pg_class
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
  SELECT jsonb_populate_record(c, jsonb_build_object('relreplident', coalesce(kind, relreplident)))
  FROM pg_class c LEFT JOIN shoal.displaced_identity ON relation = c.oid AND relreplident = 'f';
END;

CREATE FUNCTION shoal.dumped_indexes() RETURNS SETOF pg_index
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
  SELECT jsonb_populate_record(i, jsonb_build_object('indisreplident', indisreplident OR index IS NOT NULL))
  FROM pg_index i LEFT JOIN shoal.displaced_identity ON index = indexrelid;
END;

CREATE FUNCTION shoal.full_name(relation regclass) RETURNS text LANGUAGE sql STABLE
RETURN (pg_identify_object('pg_class'::regclass, relation, 0)).identity;
