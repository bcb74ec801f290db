-- The text of views, rules, checks, policies and SQL-standard function bodies. Deparsing one locks
-- the tables that it names, so any open ALTER TABLE would stop every router from loading the
-- catalog. The transaction that changes a definition saves its text instead.

-- The stamp covers all that the text depends on: the tree, and the names of what it refers to.
CREATE VIEW shoal.definition_stamp AS
SELECT class, object, hashtextextended(
  concat(tree,
         (SELECT string_agg((pg_identify_object(refclassid, refobjid, refobjsubid)).identity, ' '
                            ORDER BY refclassid, refobjid, refobjsubid)
          FROM pg_depend WHERE classid = class AND objid = object)) COLLATE "C",
  (SELECT coalesce(bit_xor(hashnameextended(enumlabel, oid::bigint)), 0) FROM pg_enum)) AS stamp
FROM (
  SELECT 'pg_rewrite'::regclass, r.oid, concat(ev_action, ev_qual), c.relnamespace
  FROM pg_rewrite r JOIN pg_class c ON c.oid = r.ev_class
  UNION ALL
  SELECT 'pg_constraint', oid, conbin::text, connamespace FROM pg_constraint WHERE contype = 'c'
  UNION ALL
  SELECT 'pg_policy', p.oid, concat(polqual, polwithcheck), c.relnamespace
  FROM pg_policy p JOIN pg_class c ON c.oid = p.polrelid
  UNION ALL
  SELECT 'pg_proc', oid, prosqlbody::text, pronamespace FROM pg_proc WHERE prosqlbody IS NOT NULL
) AS stored (class, object, tree, schema)
WHERE schema = ANY (ARRAY(SELECT oid FROM shoal.user_schema));

CREATE FUNCTION shoal.deparse(class regclass, object oid) RETURNS text LANGUAGE sql STABLE
RETURN CASE class
  WHEN 'pg_rewrite'::regclass THEN
    (SELECT CASE ev_type WHEN '1' THEN rtrim(pg_get_viewdef(ev_class), ';')
                         ELSE pg_get_ruledef(oid) END FROM pg_rewrite WHERE oid = object)
  WHEN 'pg_constraint'::regclass THEN
    (SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint WHERE oid = object)
  WHEN 'pg_policy'::regclass THEN
    (SELECT concat_ws(' AND ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
     FROM pg_policy WHERE oid = object)
  ELSE pg_get_function_sqlbody(object) END;

CREATE VIEW shoal.definition AS
SELECT class, object, stamp, saved.sql IS NOT NULL AS is_saved,
       coalesce(saved.sql, shoal.deparse(class, object)) AS sql
FROM shoal.definition_stamp LEFT JOIN shoal.saved_definition saved USING (class, object, stamp);

CREATE FUNCTION shoal.save_definitions() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH current AS (SELECT * FROM shoal.definition),
  dropped AS (
    DELETE FROM shoal.saved_definition s
    WHERE (s.class, s.object) NOT IN (SELECT class, object FROM current)
  )
  INSERT INTO shoal.saved_definition
  SELECT class, object, stamp, sql FROM current WHERE NOT is_saved
  ON CONFLICT (class, object) DO UPDATE SET stamp = excluded.stamp, sql = excluded.sql;
END $$;
