-- Shoal's own connections override synchronous_commit, so the server's comes from its files, as $1.
SELECT false,
       format('synchronous_commit is %s for %s, so acknowledged commits can be lost', value, whom),
       'Set it to on, unless those commits may be lost.'
FROM (SELECT 'the server', $1::text
      UNION ALL
      SELECT CASE setrole WHEN 0 THEN 'the database' ELSE 'role ' || setrole::regrole END, option_value
      FROM pg_db_role_setting, pg_options_to_table(setconfig)
      WHERE option_name = 'synchronous_commit'
        AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
) AS chosen (whom, value)
WHERE lower(value) IN ('off', 'false', 'no', '0')
   OR lower(value) IN ('local', 'remote_write') AND current_setting('synchronous_standby_names') <> ''
