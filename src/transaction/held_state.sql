-- A NULL for each kind of state that pins a connection, and the name of each temporary relation.
-- The second column has the channels, in a form that no client_encoding changes.
SELECT relname, NULL::pg_catalog.text FROM pg_catalog.pg_class
WHERE pg_catalog.pg_my_temp_schema() <> 0 AND relnamespace = pg_catalog.pg_my_temp_schema()
UNION ALL
SELECT NULL, pg_catalog.string_agg(hex, ',' ORDER BY hex COLLATE pg_catalog."C")
FROM pg_catalog.pg_listening_channels() channel,
     pg_catalog.encode(pg_catalog.convert_to(channel, pg_catalog.getdatabaseencoding()), 'hex') hex
HAVING pg_catalog.count(*) > 0
UNION ALL
SELECT NULL, NULL
WHERE EXISTS (SELECT FROM pg_catalog.pg_cursors WHERE is_holdable)
   OR EXISTS (SELECT FROM pg_catalog.pg_prepared_statements WHERE from_sql)
   OR EXISTS (SELECT FROM pg_catalog.pg_locks
              WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid())
   OR EXISTS (SELECT FROM pg_catalog.pg_depend
              WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass
                AND refobjid = pg_catalog.pg_my_temp_schema())
