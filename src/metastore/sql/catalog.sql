-- The catalog as routers load it: flat lists of rows, which catalog/load.cpp joins by OID.

CREATE FUNCTION shoal.builtin_functions() RETURNS text LANGUAGE sql STABLE
RETURN shoal.pack((
  SELECT json_agg(json_build_array(proname, prokind, proretset, provolatile))
  FROM (SELECT proname, prokind, proretset, provolatile FROM pg_proc WHERE oid < 16384
        UNION ALL
        -- This is syntax, which an older parser takes for a call.
        SELECT 'json_arrayagg', 'a', false, 's' WHERE shoal.major_version() >= 16) AS listed), 'UTF8');

CREATE FUNCTION shoal.call_text(function oid) RETURNS text LANGUAGE sql STABLE STRICT
RETURN (SELECT format('%s.%I()', pronamespace::regnamespace, proname)
        FROM pg_proc WHERE oid = function);

CREATE VIEW shoal.column_detail AS
SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.atttypmod, a.attidentity, a.attgenerated,
       -- Without a relation to resolve columns in, pg_get_expr takes no lock.
       CASE WHEN a.attgenerated = '' AND a.attidentity = ''
            THEN pg_get_expr(coalesce(d.adbin, t.typdefaultbin), 0) END AS default_sql
FROM shoal.user_relation r
JOIN pg_attribute a ON a.attrelid = r.relation AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
LEFT JOIN pg_type t ON t.oid = a.atttypid AND t.typdefaultbin IS NOT NULL
WHERE r.kind IN ('r', 'p', 'v', 'm', 'f');

CREATE FUNCTION shoal.catalog(secret text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret);
  RETURN (
    WITH definition AS (SELECT class, object, sql FROM shoal.definition),
    listed_schema AS (
      SELECT oid, nspname FROM pg_namespace
      WHERE nspname = 'pg_catalog' OR NOT starts_with(nspname, 'pg_')
        AND nspname NOT IN ('shoal_owners', 'shoal_superuser')
    )
    SELECT shoal.pack(json_build_object(
      'version', (SELECT version FROM shoal.state),
      'roles_version', (SELECT roles_version FROM shoal.state),
      'placement_version', (SELECT version FROM shoal.placement_state),
      'epoch', (SELECT epoch FROM shoal.move_state),
      'spares', (SELECT json_agg(json_build_array(keyspace, shard)) FROM shoal.spare),
      'waves', (SELECT json_agg(json_build_array(keyspace, id, source, target, shoal.spell_keys(keys)))
                FROM shoal.move WHERE is_gated),
      'has_range_limits', EXISTS (TABLE shoal.range_limit),
      'database', current_database(),
      'encoding', getdatabaseencoding(),
      'has_deferrable_triggers', EXISTS (
        SELECT FROM pg_trigger t JOIN pg_proc f ON f.oid = t.tgfoid
        WHERE tgdeferrable AND NOT tgisinternal AND pronamespace <> 'shoal'::regnamespace),
      'shards', (SELECT json_agg(json_build_array(id, name, url, is_removed) ORDER BY id)
                 FROM (SELECT id, name, url, false FROM shoal.shard WHERE instance IS NOT NULL
                       UNION ALL
                       SELECT id, name, url, true FROM shoal.removed_shard)
                      AS listed (id, name, url, is_removed)),
      'replicas', (SELECT json_agg(json_build_array(shard, url) ORDER BY url) FROM shoal.replica),
      'oids', (SELECT json_agg(json_build_array(shard, is_type, home_oid::int8, shard_oid::int8))
               FROM shoal.oid_map),
      'keyspaces', (
        SELECT json_agg(json_build_array(name, shoal.describe_owners(name), strategy) ORDER BY name)
        FROM shoal.keyspace),
      'schemas', (
        SELECT json_agg(json_build_array(s.oid::int8, nspname,
                 CASE WHEN NOT has_schema_privilege('public', s.oid, 'USAGE') THEN ARRAY(
                   SELECT rolname FROM pg_roles r WHERE has_schema_privilege(r.oid, s.oid, 'USAGE'))
                 END))
        FROM listed_schema s),
      'types', (
        SELECT json_agg(json_build_array(oid::int8, typtype,
                                         greatest(typbasetype, typelem)::int8, typtypmod))
        FROM pg_type
        WHERE typtype = 'd' OR typnamespace IN (SELECT oid FROM shoal.user_schema)
              AND (typtype = 'c' OR typsubscript = 'array_subscript_handler'::regproc)),
      'relations', (
        SELECT json_agg(json_build_array(oid::int8, relnamespace::int8, relname, relkind,
          relrowsecurity,
          CASE WHEN relkind = 'v' AND NOT EXISTS (
                 SELECT FROM pg_options_to_table(reloptions)
                 WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::boolean END)
               THEN pg_get_userbyid(relowner) END))
        FROM pg_class WHERE relkind <> 'c' AND relnamespace IN (SELECT oid FROM listed_schema)
                        AND (relkind <> 'S' OR relnamespace <> 'shoal'::regnamespace)),
      'columns', (
        SELECT json_agg(json_build_array(attrelid::int8, attnum, attname, atttypid::int8, atttypmod,
                                         format_type(atttypid, atttypmod), default_sql,
                                         attidentity, attgenerated <> '',
          format_type(CASE WHEN atttypid < 10000 THEN atttypid
                           ELSE (shoal.base_type(attrelid, attnum)).type END, -1)))
        FROM (SELECT * FROM shoal.column_detail ORDER BY attrelid, attnum) AS ordered),
      'indexes', (
        SELECT json_agg(json_build_array(indrelid::int8, (indkey::int2[])[:indnkeyatts - 1],
                                         indisunique, indisprimary))
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = c.relam
        WHERE indisvalid AND indpred IS NULL AND amname IN ('btree', 'hash')
          AND c.relnamespace IN (SELECT oid FROM shoal.user_schema)),
      'placed', (SELECT json_agg(json_build_array(relation::oid::int8, keyspace, key,
                   CASE strategy WHEN 'range' THEN shoal.describe_key(relation, key) END, salts))
                 FROM shoal.placed_table LEFT JOIN shoal.keyspace ON name = keyspace
                 WHERE relation NOT IN (TABLE shoal.departing_copy)),
      -- Triggers that send errands: whether on INSERT and on DELETE, and their conditions' columns.
      'watches', (
        SELECT json_agg(watch) FROM (
          SELECT json_build_array(tgrelid::int8, tgtype & 4 <> 0, tgtype & 8 <> 0,
            ARRAY(SELECT refobjsubid FROM pg_depend
                  WHERE classid = 'pg_trigger'::regclass AND objid = t.oid AND refobjsubid > 0
                    AND tgtype & 16 <> 0))
          FROM pg_trigger t JOIN pg_proc f ON f.oid = t.tgfoid
          WHERE pronamespace = 'shoal'::regnamespace AND starts_with(proname, 'watch_')
          UNION ALL
          SELECT json_build_array(relation::int8, true, true, columns) FROM shoal.announced_watch
        ) AS listed (watch)),
      'foreign_keys', (
        SELECT json_agg(json_build_array(child, conname, conkey, parent, confkey, crosses_shards,
                                         same_key, deferrable_triggers, tag))
        FROM shoal.key_listing),
      'global_indexes', (SELECT json_agg(json_build_array(relation::oid::int8, id, kind, column_number))
                         FROM shoal.global_index),
      'code', (
        SELECT json_agg(json_build_array(owner::int8, use, sql, events)) FROM (
          SELECT ev_class, CASE ev_type WHEN '1' THEN 'view' ELSE 'write' END, sql,
                 CASE ev_type WHEN '2' THEN 16 WHEN '3' THEN 4 ELSE 8 END
          FROM definition JOIN pg_rewrite ON class = 'pg_rewrite'::regclass AND oid = object
          UNION ALL
          SELECT greatest(conrelid, contypid), CASE conrelid WHEN 0 THEN 'domain' ELSE 'write' END,
                 sql, 4 | 16
          FROM definition JOIN pg_constraint ON class = 'pg_constraint'::regclass AND oid = object
          UNION ALL
          SELECT relation, 'write', shoal.call_text(function), events FROM shoal.trigger_use
        ) AS code (owner, use, sql, events) WHERE sql <> ''),
      'plain_tables', (SELECT json_agg(json_build_array(relation::int8, is_referenced, defers_checks,
                                                        observed))
                       FROM shoal.plain_table),
      'triggers', shoal.describe_triggers(),
      'reaches', (SELECT json_agg(json_build_array(source::int8, target::int8, cause, events))
                  FROM shoal.reach),
      'policies', (
        SELECT json_agg(json_build_array(relation::int8, sql, events, roles::int8[], exempt_owner::int8))
        FROM definition JOIN shoal.active_policy ON class = 'pg_policy'::regclass AND oid = object
        WHERE sql <> ''),
      'unbound_roles', ARRAY(SELECT rolname FROM pg_roles WHERE rolsuper OR rolbypassrls),
      'role_members', (SELECT json_agg(json_build_array(role::int8, members)) FROM shoal.policy_role),
      'functions', (
        SELECT json_agg(json_build_array(proname, prokind, proretset, provolatile,
          CASE WHEN pronamespace <> 'shoal'::regnamespace THEN array_remove(ARRAY[
            CASE WHEN lanname NOT IN ('c', 'internal') THEN coalesce(d.sql, prosrc) END,
            'SELECT ' || pg_get_expr(proargdefaults, 0),
            (SELECT 'SELECT ' || string_agg(shoal.call_text(support), ', ')
             FROM pg_aggregate, unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn,
                                             aggminvtransfn, aggmfinalfn]) support
             WHERE aggfnoid = p.oid)], NULL) END,
          provolatile = 'v' AND lanname IN ('c', 'internal'),
          (SELECT description FROM shoal.routine r WHERE r.oid = p.oid)))
        FROM pg_proc p
        JOIN pg_language l ON l.oid = p.prolang
        LEFT JOIN definition d ON d.class = 'pg_proc'::regclass AND d.object = p.oid
        WHERE p.oid >= 16384 AND pronamespace IN (SELECT oid FROM listed_schema)
          AND (pronamespace <> 'shoal'::regnamespace
               OR has_function_privilege('public', p.oid, 'EXECUTE')
                  AND proname <> ALL (shoal.clock_functions() || '{nextval, currval, lastval}'))),
      'clock_roles', (SELECT json_agg(json_build_array(relation::int8, roles))
                      FROM shoal.clock_roles),
      'hiding', shoal.describe_hiding(),
      'operators', (
        SELECT json_agg(json_build_array(oprname, proname))
        FROM pg_operator o JOIN pg_proc p ON p.oid = o.oprcode
        WHERE o.oid >= 16384 AND oprnamespace IN (SELECT oid FROM listed_schema))
    ), 'UTF8'));
END $$;
