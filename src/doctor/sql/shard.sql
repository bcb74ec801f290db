-- A shard's primary.
SELECT false, 'no data can be moved: ' || problem, remedy FROM shoal.server_obstacle
WHERE NOT starts_with(problem, 'wal_level')
UNION ALL
SELECT true,
       format('transaction %L has been prepared for %s, and holds its locks', gid,
              date_trunc('second', now() - prepared)),
       CASE WHEN starts_with(gid, 'shoal:')
            THEN 'Start a router and all shards, and recovery settles it. Do not end it by hand.'
            ELSE 'It is not Shoal''s. End it with COMMIT PREPARED or ROLLBACK PREPARED.' END
FROM pg_prepared_xacts WHERE database = current_database() AND prepared < now() - interval '30 s'
UNION ALL
SELECT false, format('the unused replication slot %I keeps %s of log', slot_name, pg_size_pretty(held)),
       'Start its reader, or drop it with pg_drop_replication_slot. For one of Shoal''s, start a router.'
FROM pg_replication_slots, pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn) AS held
WHERE NOT active AND held > 2 ^ 30
UNION ALL
SELECT true, format('a trigger that guards %s is missing, disabled or out of date', target::regclass),
       'Any change to that table through a router restores it.'
FROM shoal.tables_to_mend() AS target
-- A job mends them a little after each change to the map.
WHERE NOT $1::boolean
