-- A NULL for each kind of state that pins a connection, and the name of each temporary relation.
SELECT relname FROM pg_catalog.pg_class
WHERE pg_catalog.pg_my_temp_schema() <> 0 AND relnamespace = pg_catalog.pg_my_temp_schema()
UNION ALL
SELECT NULL
WHERE EXISTS (SELECT FROM pg_catalog.pg_listening_channels())
   OR EXISTS (SELECT FROM pg_catalog.pg_cursors WHERE is_holdable)
   OR EXISTS (SELECT FROM pg_catalog.pg_prepared_statements WHERE from_sql)
   OR EXISTS (SELECT FROM pg_catalog.pg_locks
              WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid())
   OR EXISTS (SELECT FROM pg_catalog.pg_depend
              WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass
                AND refobjid = pg_catalog.pg_my_temp_schema())
