-- Any server. $1 says whether its shard is known to have others.
WITH state AS (SELECT current_setting('synchronous_standby_names') AS names,
                      pg_is_in_recovery() AS is_standby)
SELECT false,
       format('synchronous_standby_names is empty, so a failover can lose the last commits%s',
              CASE WHEN is_standby THEN ' once this server is the primary' END),
       'Name the standbys that may be promoted there, on every server of the shard.'
FROM state WHERE names = '' AND ($1 OR EXISTS (
  SELECT FROM pg_stat_replication JOIN pg_stat_activity a USING (pid)
  WHERE datid IS NULL AND pg_stat_replication.state = 'streaming'))
UNION ALL
SELECT true, 'no synchronous standby is connected, so commits wait',
       format('Start one of those in synchronous_standby_names (%s), or check its application_name.', names)
FROM state WHERE names <> '' AND NOT is_standby
  AND NOT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state IN ('sync', 'quorum'))
UNION ALL
SELECT true, 'the standby receives nothing from a primary', 'Check its primary_conninfo and its log.'
FROM state WHERE is_standby AND NOT EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')
UNION ALL
SELECT false, 'the standby''s replay is paused', 'Run: SELECT pg_wal_replay_resume();'
FROM state WHERE CASE WHEN is_standby THEN pg_is_wal_replay_paused() END
UNION ALL
SELECT false, format('%s is %s, so no data could be moved after its promotion', name, setting),
       'Set it as on the primary, and restart the server.'
FROM state, pg_settings
WHERE is_standby AND name IN ('max_replication_slots', 'max_wal_senders') AND setting IN ('0', '1', '2')
