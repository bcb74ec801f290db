-- For each keyspace: its runs of slots or its first ranges, and how much each shard has.
WITH placed AS MATERIALIZED (SELECT *, row_number() OVER () AS place FROM shoal.placements)
SELECT name, strategy, placement,
       (SELECT array_agg(t.name ORDER BY t.name) FROM shoal.tables t WHERE keyspace = k.name) AS tables,
       (SELECT json_agg(json_build_object('shard', shard, 'first_slot', first_slot, 'slots', slots))
        FROM placed WHERE keyspace = k.name AND strategy = 'hash') AS runs,
       (SELECT json_agg(r)
        FROM (SELECT shard, lower_bound AS lower, upper_bound AS upper, bounds FROM placed
              WHERE keyspace = k.name AND strategy = 'range' ORDER BY place LIMIT 500) AS r) AS ranges,
       (SELECT json_agg(s ORDER BY length(shard), shard)
        FROM (SELECT shard, sum(coalesce(slots, 1)) AS amount FROM placed WHERE keyspace = k.name GROUP BY shard
              UNION ALL
              SELECT shard, count(*) FROM shoal.assignments
              WHERE keyspace = k.name AND strategy IN ('directory', 'geo') GROUP BY shard) AS s) AS shares
FROM shoal.keyspaces k ORDER BY name
