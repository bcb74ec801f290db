-- The users' objects, each with those of its properties that must be equal on all shards.
WITH relation AS (
  SELECT c.*, oid::regclass::text AS name FROM pg_class c
  WHERE relnamespace IN (SELECT oid FROM shoal.user_schema) AND relkind NOT IN ('i', 'I')
),
own_function AS (SELECT oid FROM pg_proc WHERE pronamespace = 'shoal'::regnamespace),
object (name, definition, owner, grants) AS (
  SELECT 'schema ' || oid::regnamespace, '', nspowner, coalesce(nspacl, acldefault('n', nspowner))
  FROM pg_namespace WHERE oid IN (SELECT oid FROM shoal.user_schema)
  UNION ALL
  SELECT CASE relkind WHEN 'v' THEN 'view ' WHEN 'm' THEN 'materialized view ' WHEN 'S' THEN 'sequence '
                      WHEN 'c' THEN 'type ' ELSE 'table ' END || name,
         concat_ws(' ', CASE relpersistence WHEN 'u' THEN 'UNLOGGED' END,
                   CASE WHEN relrowsecurity THEN 'ROW SECURITY' END,
                   CASE WHEN relforcerowsecurity THEN 'FORCED' END,
                   pg_get_partkeydef(oid), pg_get_expr(relpartbound, oid), pg_get_viewdef(oid)),
         relowner, coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner))
  FROM relation
  UNION ALL
  SELECT format('column %s.%I', name, attname),
         concat_ws(' ', '#' || row_number() OVER (PARTITION BY attrelid ORDER BY attnum),
                   format_type(atttypid, atttypmod), 'COLLATE ' || nullif(attcollation, 0)::regcollation,
                   CASE WHEN attnotnull THEN 'NOT NULL' END, CASE WHEN attidentity <> '' THEN 'IDENTITY' END,
                   CASE attgenerated WHEN '' THEN 'DEFAULT ' ELSE 'GENERATED ' END || pg_get_expr(adbin, adrelid)),
         NULL, attacl
  FROM relation JOIN pg_attribute ON attrelid = relation.oid AND attnum > 0 AND NOT attisdropped
  LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
  UNION ALL
  SELECT 'index ' || indexrelid::regclass,
         concat_ws(' ', pg_get_indexdef(indexrelid), CASE WHEN NOT indisvalid THEN 'INVALID' END), NULL, NULL
  FROM pg_index JOIN relation ON relation.oid = indrelid
  UNION ALL
  SELECT format('constraint %I on %s', conname,
                CASE conrelid WHEN 0 THEN contypid::regtype::text ELSE conrelid::regclass::text END),
         pg_get_constraintdef(oid), NULL, NULL
  FROM pg_constraint WHERE connamespace IN (SELECT oid FROM shoal.user_schema) AND contype NOT IN ('t', 'n')
  UNION ALL
  -- The triggers of a reference table's copies are disabled.
  SELECT format('trigger %I on %s', tgname, name),
         concat_ws(' ', pg_get_triggerdef(t.oid), CASE WHEN tgenabled = 'D' AND tgrelid NOT IN (
           SELECT relation FROM shoal.placed_table WHERE keyspace IS NULL) THEN 'DISABLED' END), NULL, NULL
  FROM pg_trigger t JOIN relation ON relation.oid = tgrelid
  WHERE NOT tgisinternal AND tgfoid NOT IN (TABLE own_function)
  UNION ALL
  SELECT format('policy %I on %I.%I', policyname, schemaname, tablename),
         concat_ws(' ', permissive, cmd, 'TO', roles, 'USING ' || qual, 'WITH CHECK ' || with_check), NULL, NULL
  FROM pg_policies
  UNION ALL
  SELECT 'function ' || oid::regprocedure, CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) END,
         proowner, coalesce(proacl, acldefault('f', proowner))
  FROM pg_proc WHERE pronamespace IN (SELECT oid FROM shoal.user_schema)
    AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype IN ('e', 'i'))
  UNION ALL
  SELECT 'type ' || oid::regtype,
         concat_ws(' ', format_type(nullif(typbasetype, 0), typtypmod), (
           SELECT array_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid)),
         typowner, NULL
  FROM pg_type t WHERE typnamespace IN (SELECT oid FROM shoal.user_schema) AND typtype IN ('d', 'e', 'r')
  UNION ALL
  SELECT format('extension %I', extname), extversion, NULL, NULL FROM pg_extension
)
SELECT name, concat_ws(' ', nullif(definition, ''), 'OWNER ' || owner::regrole,
  (SELECT 'GRANTS ' || string_agg(item::text, ' ' ORDER BY item::text COLLATE "C") FROM unnest(grants) AS item))
FROM object
