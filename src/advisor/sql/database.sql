-- Read by survey.cpp. $1 says whether to measure files, which locks each table for an instant.
WITH locked AS MATERIALIZED (
  SELECT relation FROM pg_locks
  WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
), member AS MATERIALIZED (
  SELECT root, c.oid, relkind, relpersistence, relhasrules, is_locked,
         CASE WHEN is_locked OR NOT $1::boolean THEN relpages
              ELSE pg_relation_size(c.oid) / page_size END AS pages,
         CASE WHEN is_locked OR NOT $1::boolean THEN relpages * page_size
              ELSE pg_total_relation_size(c.oid) END AS bytes,
         CASE WHEN relkind = 'r' THEN
           CASE WHEN relpages > 0 AND reltuples > 0 THEN reltuples
                ELSE pg_stat_get_live_tuples(c.oid) END END AS rows,
         (SELECT sum(x.relpages * page_size) FROM pg_index JOIN pg_class x ON x.oid = indexrelid
          WHERE indrelid = c.oid AND NOT (indisunique OR indisexclusion)
            AND pg_stat_get_numscans(indexrelid) = 0) AS unused_index_bytes
  FROM shoal.table_tree JOIN pg_class c ON c.oid = member,
       LATERAL (SELECT c.oid IN (TABLE locked), current_setting('block_size')::int8)
       AS known (is_locked, page_size)
), total AS (
  SELECT root, array_agg(oid) AS members, bool_or(is_locked) AS is_locked,
         bool_or(relkind = 'f') AS has_foreign_part, bool_or(relpersistence = 'u') AS is_unlogged,
         bool_or(relhasrules AND EXISTS (SELECT FROM pg_rewrite WHERE ev_class = member.oid)) AS has_rules,
         coalesce(sum(bytes), 0) AS bytes, coalesce(sum(pages), 0) AS pages,
         coalesce(sum(rows), 0) AS rows, coalesce(sum(unused_index_bytes), 0) AS unused_index_bytes,
         sum(pg_stat_get_tuples_inserted(oid)) AS inserted,
         sum(pg_stat_get_tuples_updated(oid)) AS updated,
         sum(pg_stat_get_tuples_deleted(oid)) AS deleted,
         sum(pg_stat_get_numscans(oid)) AS scans, sum(pg_stat_get_tuples_returned(oid)) AS scanned_rows
  FROM member GROUP BY root
), described AS (
  SELECT c.oid::int8, nspname AS schema, relname AS name, format('%I.%I', nspname, relname) AS sql,
         concat(quote_ident(nullif(nspname, 'public')) || '.', quote_ident(relname)) AS label,
         array_remove(members, c.oid)::int8[] AS partitions, relkind = 'p' AS is_partitioned,
         EXISTS (SELECT FROM pg_index WHERE indrelid = ANY (members) AND indisclustered) AS is_clustered,
         relrowsecurity AND relforcerowsecurity AND NOT (rolsuper OR rolbypassrls) AS forces_row_security,
         bytes, pages, rows, unused_index_bytes, inserted, updated, deleted, scans, scanned_rows,
         CASE WHEN has_rules THEN 'it has rules'
              WHEN has_foreign_part THEN 'it has foreign partitions'
              WHEN is_unlogged THEN 'it is unlogged'
              WHEN relkind = 'r' AND (EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
                                      OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid))
              THEN 'it uses INHERITS'
              WHEN EXISTS (SELECT FROM pg_trigger t JOIN pg_proc f ON f.oid = tgfoid
                           WHERE tgrelid = ANY (members) AND tgenabled IN ('A', 'R')
                             AND tgtype & 28 <> 0 AND pronamespace <> 'shoal'::regnamespace)
              THEN 'it has a trigger that fires for replicated rows'
              ELSE '' END AS obstacle,
         CASE WHEN NOT (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))
              THEN 'this role may not read all of its columns'
              WHEN row_security_active(c.oid) THEN 'row security hides rows from this role'
              WHEN is_locked THEN 'another session has locked it'
              WHEN has_foreign_part THEN 'it has foreign partitions'
              WHEN cardinality(members) > 2000 THEN 'reading it would lock over 2,000 partitions'
              ELSE '' END AS unread,
         (SELECT coalesce(json_agg(json_build_object(
                   'name', attname, 'type', format_type(atttypid, atttypmod), 'base_type', t.oid::int8,
                   'is_generated', attgenerated <> '',
                   'is_deterministic', collisdeterministic IS NOT FALSE,
                   'is_scalar', typcategory IN ('B', 'D', 'E', 'I', 'N', 'S', 'T') OR t.oid = 'uuid'::regtype,
                   'is_numbered', attidentity <> '' OR starts_with(filler, 'nextval(') IS TRUE,
                   'is_stamped', (filler ~* '\m(now|(clock|statement|transaction)_timestamp|uuidv7)\(|\m(current_date|(current_|local)timestamp)\M') IS TRUE)
                   ORDER BY attnum), '[]')
          FROM pg_attribute
          LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
          LEFT JOIN pg_collation l ON l.oid = attcollation,
          LATERAL (SELECT CASE attgenerated WHEN '' THEN pg_get_expr(adbin, 0) END,
                          shoal.without_domains(atttypid) OFFSET 0) AS found (filler, base)
          JOIN pg_type t ON t.oid = base
          WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns,
         (SELECT coalesce(json_agg(json_build_object(
                   'name', x.relname, 'is_unique', indisunique OR indisexclusion, 'is_primary', indisprimary,
                   'is_simple', indnkeyatts = 1 AND indpred IS NULL AND indexprs IS NULL,
                   'first', shoal.column_names(indrelid, ARRAY[indkey[0]]),
                   'columns', shoal.column_names(indrelid, ARRAY(
                     SELECT indkey[place] FROM generate_series(0, indnkeyatts - 1) AS place
                     WHERE NOT indisexclusion OR EXISTS (
                       SELECT FROM pg_constraint JOIN pg_operator o ON o.oid = conexclop[place + 1]
                       WHERE conrelid = indrelid AND conindid = indexrelid AND oprname = '='))),
                   'obstacle', CASE WHEN indisexclusion THEN 'it is an exclusion constraint'
                                    WHEN NOT indimmediate THEN 'it is deferrable'
                                    WHEN indisunique AND NOT EXISTS (
                                      SELECT FROM shoal.index_column
                                      WHERE index = indexrelid AND (is_hashable OR is_enum) OFFSET 0)
                                    THEN 'none of its columns can be hashed' ELSE '' END)
                   ORDER BY x.relname), '[]')
          FROM pg_index JOIN pg_class x ON x.oid = indexrelid
          WHERE indrelid = ANY (members) AND NOT x.relispartition) AS indexes
  FROM total JOIN pg_class c ON c.oid = root
  JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_roles r ON r.oid = relowner
)
SELECT json_build_object(
  'name', datname, 'version', split_part(current_setting('server_version'), ' ', 1),
  'is_standby', pg_is_in_recovery(), 'is_shard', to_regnamespace('shoal') IS NOT NULL,
  'search_path', coalesce(
    (SELECT substr(setting, length('search_path=') + 1) FROM pg_db_role_setting, unnest(setconfig) AS setting
     WHERE setdatabase = d.oid AND starts_with(setting, 'search_path=') ORDER BY setrole LIMIT 1), 'public'),
  -- A database that was never reset has counted for as long as the server has.
  'counted_seconds', coalesce(extract(epoch FROM now() - coalesce(
    pg_stat_get_db_stat_reset_time(d.oid), (SELECT stats_reset FROM pg_stat_archiver))), 0),
  'tables', (SELECT coalesce(json_agg(described ORDER BY bytes DESC, sql), '[]') FROM described),
  'foreign_keys', (
    SELECT coalesce(json_agg(json_build_object(
             'name', conname, 'is_valid', convalidated,
             'child', coalesce(pg_partition_root(conrelid)::oid, conrelid)::int8,
             'parent', coalesce(pg_partition_root(confrelid)::oid, confrelid)::int8,
             'columns', shoal.column_names(conrelid, conkey),
             'parent_columns', shoal.column_names(confrelid, confkey)) ORDER BY oid), '[]')
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0))
FROM pg_database d WHERE datname = current_database()
