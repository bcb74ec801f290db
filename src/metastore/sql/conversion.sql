-- Materialized views that were there before their tables were distributed. A stored query cannot be
-- altered, so home's view is replaced by one of the kind in materialized.sql.

CREATE VIEW shoal.ungathered_read (view, source) AS
WITH RECURSIVE edge AS NOT MATERIALIZED (
  SELECT r.ev_class AS reader, d.refclassid AS class, d.refobjid AS object
  FROM pg_rewrite r JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
  WHERE r.ev_type = '1'
), reads (view, source) AS (
  SELECT oid, oid FROM pg_class
  WHERE relkind = 'm' AND NOT EXISTS (
    SELECT FROM edge WHERE reader = pg_class.oid AND class = 'pg_proc'::regclass
                       AND object = 'shoal.gathered_rows'::regproc)
  UNION
  SELECT view, object
  FROM reads
  JOIN pg_class c ON c.oid = source AND (c.relkind = 'v' OR source = view)
  JOIN edge ON reader = source AND class = 'pg_class'::regclass
)
SELECT view::regclass, t.relation FROM reads JOIN shoal.sharded_table t ON t.relation = source;

-- What a view has that its replacement would lack.
CREATE FUNCTION shoal.unconvertible_parts(view regclass) RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH own AS (SELECT view AS relation
               UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = view)
  SELECT pg_describe_object(classid, objid, objsubid)
  FROM pg_depend, pg_class c JOIN pg_type t ON t.oid = c.reltype
  WHERE c.oid = view AND deptype <> 'i'
    AND (refclassid = 'pg_class'::regclass AND refobjid = view
         OR refclassid = 'pg_type'::regclass AND refobjid IN (t.oid, t.typarray))
    AND NOT (classid = 'pg_class'::regclass AND objid IN (TABLE own))
    AND NOT (classid = 'pg_rewrite'::regclass
             AND objid IN (SELECT oid FROM pg_rewrite WHERE ev_class = view))
  UNION ALL
  SELECT 'a setting or grant of ' || pg_describe_object('pg_class'::regclass, attrelid, attnum)
  FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
  WHERE attrelid IN (TABLE own) AND attnum > 0
    AND (attstattarget >= 0
         -- A server may keep options of its own there.
         OR attrelid = view AND (attoptions::text ~ 'n_distinct' OR attacl IS NOT NULL
                                 OR attstorage <> typstorage OR attcompression <> ''))
  UNION ALL
  SELECT format('a grant by %s', grantor::regrole) FROM pg_class, aclexplode(relacl)
  WHERE oid = view AND grantor <> relowner
  UNION ALL
  SELECT 'a tablespace' FROM pg_class WHERE oid IN (TABLE own) AND reltablespace <> 0
  UNION ALL
  SELECT 'an invalid index' FROM pg_index WHERE indrelid = view AND NOT indisvalid
  UNION ALL
  SELECT 'a security label' FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = view
  UNION ALL
  SELECT 'an extension' FROM pg_depend
  WHERE classid = 'pg_class'::regclass AND objid IN (TABLE own) AND deptype IN ('e', 'x')
  UNION ALL
  -- Planning an index and reading such a literal run users' code, here as the administrator.
  SELECT part FROM pg_class, LATERAL (
    SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid IN (TABLE own) AND objid <> view
      AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
    UNION ALL
    SELECT format('a literal of type %s', t.oid::regtype)
    FROM pg_rewrite, regexp_matches(ev_action::text, ':consttype ([0-9]+)', 'g') AS literal
    JOIN pg_type t ON t.oid = literal[1]::oid
    WHERE ev_class = view AND t.oid >= 16384 AND t.typtype <> 'e') AS code (part)
  WHERE oid = view AND NOT shoal.outranks_session(relowner);
END;

-- The statements that give a view's replacement its options, grants, indexes and comments.
CREATE FUNCTION shoal.view_fittings(view regclass) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(
  SELECT format('ALTER MATERIALIZED VIEW %s SET (%s%I = %L)',
                view, CASE WHEN holder.oid <> view THEN 'toast.' END, option_name, option_value)
  FROM pg_class c JOIN pg_class holder ON holder.oid IN (c.oid, c.reltoastrelid),
       pg_options_to_table(holder.reloptions)
  WHERE c.oid = view
) || ARRAY(
  SELECT format('GRANT %s ON %s TO %s %s', privilege_type, view,
                CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
  FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = view
) || ARRAY(
  SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = view
) || ARRAY(
  SELECT format('ALTER MATERIALIZED VIEW %s CLUSTER ON %I', view, relname)
  FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = view AND indisclustered
) || ARRAY(
  SELECT format('COMMENT ON %s %s IS %L', CASE objsubid WHEN 0 THEN type ELSE 'COLUMN' END,
                identity, description)
  FROM pg_description, pg_identify_object(classoid, objoid, objsubid)
  WHERE classoid = 'pg_class'::regclass
    AND (objoid = view OR objoid IN (SELECT indexrelid FROM pg_index WHERE indrelid = view)));

CREATE FUNCTION shoal.own_oids(relation regclass) RETURNS oid[] LANGUAGE sql STABLE
RETURN (SELECT ARRAY[relation::oid, oid, typarray] FROM pg_type WHERE typrelid = relation);

CREATE FUNCTION shoal.convert_materialized_view(view regclass) RETURNS void
LANGUAGE plpgsql SET default_tablespace = '' AS $$
DECLARE
  name text := view::text;
  old pg_class;
  old_oids oid[] := shoal.own_oids(view);
  old_rows refcursor;
  query text;
  fittings text[];
  statement text;
BEGIN
  SELECT * INTO old FROM pg_class WHERE oid = view;
  -- LOCK refuses a materialized view.
  EXECUTE format('ALTER MATERIALIZED VIEW %s OWNER TO %s', name, old.relowner::regrole);
  PERFORM shoal.fail('0A000',
    format('cannot distribute a table that materialized view %s reads, because of %s', name, part),
    'Drop the materialized view first, and create it again afterwards.')
  FROM shoal.unconvertible_parts(view) AS part;
  query := shoal.gathering_query(view, rtrim(pg_get_viewdef(view), ';'));
  fittings := shoal.view_fittings(view);

  EXECUTE format('ALTER MATERIALIZED VIEW %s RENAME TO %I', name, 'shoal_replaced_' || old.oid);
  IF old.relispopulated THEN
    OPEN old_rows FOR EXECUTE format('TABLE %s', view);
    INSERT INTO shoal.offered_cursor (name) VALUES (old_rows);
  END IF;
  EXECUTE format('CREATE MATERIALIZED VIEW %s USING %I AS %s WITH %s DATA',
                 name, (SELECT amname FROM pg_am WHERE oid = old.relam), query,
                 CASE WHEN NOT old.relispopulated THEN 'NO' END);
  EXECUTE format('DROP MATERIALIZED VIEW %s', view);
  UPDATE shoal.refresh r SET view = name::regclass WHERE r.view = old.oid;
  EXECUTE format('ALTER MATERIALIZED VIEW %s OWNER TO %s', name, old.relowner::regrole);
  FOREACH statement IN ARRAY ARRAY(
    SELECT format('REVOKE ALL ON %s FROM %s', name,
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_class, aclexplode(relacl) WHERE oid = name::regclass
    UNION
    SELECT format('REVOKE ALL ON %s FROM %s', name, old.relowner::regrole)) || fittings
  LOOP
    EXECUTE statement;
  END LOOP;
  UPDATE shoal.oid_map SET home_oid = new_oid
  FROM unnest(old_oids, shoal.own_oids(name::regclass)) AS replaced (old_oid, new_oid)
  WHERE home_oid = old_oid AND is_type = (old_oid <> old.oid);
END $$;

CREATE FUNCTION shoal.convert_materialized_views() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM pg_class WHERE relkind = 'm') THEN
    PERFORM shoal.convert_materialized_view(view)
    FROM (SELECT DISTINCT view FROM shoal.ungathered_read ORDER BY view) AS reader;
  END IF;
END $$;
