-- Any server's settings, with or without schema shoal.
WITH setting AS (SELECT name, reset_val AS value FROM pg_settings),
slots AS (SELECT current_setting('max_prepared_transactions')::int AS prepared,
                 current_setting('max_connections')::int AS connections)
SELECT is_error, format('%s is %s, so %s', name, value, effect),
       format('Run ALTER SYSTEM SET %s = %L, and %s.', name, wanted, step)
FROM setting JOIN (VALUES
  ('fsync', 'on', true, 'a power cut can lose commits and corrupt data', 'reload'),
  ('full_page_writes', 'on', true, 'a power cut can corrupt data', 'reload'),
  ('wal_level', 'logical', true, 'no data can be moved or copied', 'restart the server'),
  ('hot_standby', 'on', false, 'routers cannot ask this server for its role while it is a standby',
   'restart the server'),
  ('recovery_target_timeline', 'latest', false, 'this server would not follow a promotion as a standby',
   'restart the server'),
  ('autovacuum', 'on', false, 'the dead rows of Shoal''s own tables slow every commit across shards',
   'reload')
) AS rule (name, wanted, is_error, effect, step) USING (name)
WHERE value <> wanted
UNION ALL
SELECT prepared = 0,
       format('max_prepared_transactions is %s, so commits across shards %s', prepared,
              CASE prepared WHEN 0 THEN 'fail' ELSE 'may fail under load' END),
       format('Run ALTER SYSTEM SET max_prepared_transactions = %s, and restart the server.', connections)
FROM slots WHERE prepared < connections
UNION ALL
SELECT true,
       format('the database''s collation has version %s, but the system provides %s', datcollversion, actual),
       'Rebuild the indexes on text, and run ALTER DATABASE ... REFRESH COLLATION VERSION.'
FROM pg_database, pg_database_collation_actual_version(oid) AS actual
WHERE datname = current_database() AND datcollversion <> actual
