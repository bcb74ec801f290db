-- What routers put in the place of now() and its like, on a shard that does not keep the
-- transaction's time. The names are the same because a result column is named after its function.

CREATE FUNCTION shoal.now(instant timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN instant;
CREATE FUNCTION shoal.transaction_timestamp(instant timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN instant;
CREATE FUNCTION shoal.statement_timestamp(instant timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN instant;
CREATE FUNCTION shoal.current_timestamp(instant timestamptz) RETURNS timestamptz
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN instant;
CREATE FUNCTION shoal.localtimestamp(instant timestamptz) RETURNS timestamp
LANGUAGE sql STABLE PARALLEL SAFE RETURN instant::timestamp;
CREATE FUNCTION shoal.current_time(instant timestamptz) RETURNS timetz
LANGUAGE sql STABLE PARALLEL SAFE RETURN instant::timetz;
CREATE FUNCTION shoal.localtime(instant timestamptz) RETURNS time
LANGUAGE sql STABLE PARALLEL SAFE RETURN instant::time;
CREATE FUNCTION shoal.current_date(instant timestamptz) RETURNS date
LANGUAGE sql STABLE PARALLEL SAFE RETURN instant::date;

-- One for each age() of one argument, as the router does not know the argument's type.
CREATE FUNCTION shoal.age(today date, since timestamptz) RETURNS interval
LANGUAGE sql STABLE PARALLEL SAFE RETURN pg_catalog.age(today::timestamptz, since);
CREATE FUNCTION shoal.age(today date, since timestamp) RETURNS interval
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN pg_catalog.age(today::timestamp, since);
CREATE FUNCTION shoal.age(today date, since xid) RETURNS int
LANGUAGE sql STABLE PARALLEL RESTRICTED RETURN pg_catalog.age(since);

CREATE FUNCTION shoal.clock_functions() RETURNS name[] LANGUAGE sql IMMUTABLE
RETURN '{now, transaction_timestamp, statement_timestamp, current_timestamp, localtimestamp,
         current_time, localtime, current_date, age}'::name[];

-- Errs towards true. pg_depend does not record the use of built-in functions.
CREATE FUNCTION shoal.may_read_clock(tree pg_node_tree) RETURNS boolean LANGUAGE sql STABLE
RETURN tree::text COLLATE "C" ~ format('SQLVALUEFUNCTION|:funcid (%s|%s|%s|%s|%s) ',
  'now()'::regprocedure::oid, 'transaction_timestamp()'::regprocedure::oid,
  'statement_timestamp()'::regprocedure::oid, 'age(timestamptz)'::regprocedure::oid,
  'age(timestamp)'::regprocedure::oid);

CREATE VIEW shoal.view_source AS
SELECT r.ev_class AS reader, d.refobjid AS source
FROM pg_rewrite r JOIN pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'
JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
WHERE r.ev_type = '1' AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> r.ev_class;

-- A view that a router spells out in a statement runs with the client's rights. These are the roles
-- for which that changes nothing.
CREATE FUNCTION shoal.spelling_roles(view oid) RETURNS name[] LANGUAGE plpgsql STABLE AS $$
DECLARE
  sources oid[] := ARRAY(SELECT source FROM shoal.view_source WHERE reader = view);
BEGIN
  RETURN ARRAY(
    SELECT rolname FROM pg_roles r, pg_class v,
    LATERAL (SELECT coalesce(bool_or(option_value::boolean), false)
             FROM pg_options_to_table(v.reloptions)
             WHERE option_name = 'security_invoker') AS invoker (has_rights)
    WHERE v.oid = view AND has_table_privilege(r.oid, view, 'SELECT') AND NOT EXISTS (
      SELECT FROM pg_class s
      WHERE s.oid = ANY (sources)
        AND (NOT has_schema_privilege(r.oid, s.relnamespace, 'USAGE')
             OR r.oid <> v.relowner AND NOT invoker.has_rights
                AND (s.relrowsecurity OR NOT has_table_privilege(r.oid, s.oid, 'SELECT')))));
END $$;

-- To give a view or a default the transaction's time, a router spells it out for these roles.
CREATE VIEW shoal.clock_roles (relation, roles) AS
WITH RECURSIVE timed (reader) AS (
  SELECT ev_class FROM pg_rewrite JOIN shoal.user_relation v ON v.relation = ev_class
  WHERE v.kind = 'v' AND ev_type = '1' AND shoal.may_read_clock(ev_action)
  UNION
  SELECT s.reader FROM shoal.view_source s JOIN timed ON timed.reader = s.source
)
SELECT reader, shoal.spelling_roles(reader) FROM timed
UNION ALL
SELECT t.relation::oid, ARRAY(
  SELECT rolname FROM pg_roles r WHERE NOT EXISTS (
    SELECT FROM pg_attrdef d
    WHERE d.adrelid = t.relation AND NOT has_column_privilege(r.oid, d.adrelid, d.adnum, 'INSERT')
      AND shoal.may_read_clock(d.adbin)))
FROM shoal.user_relation t
WHERE t.kind IN ('r', 'p', 'f')
  AND t.relation IN (SELECT attrelid FROM pg_attribute WHERE attacl IS NOT NULL);
