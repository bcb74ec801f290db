-- What to run, in one transaction, between a dump's schema and its data.

-- Text that any session reads as the same bound.
CREATE FUNCTION shoal.portable_bound(keyspace text, bound bytea) RETURNS text
LANGUAGE sql STABLE SET DateStyle = ISO SET TimeZone = 'UTC'
RETURN (SELECT shoal.show_bound(family, bound) FROM shoal.keyspace k
        WHERE name = keyspace AND strategy = 'range');

-- These come before any table is placed, and so need no job.
CREATE VIEW shoal.keyspace_call (step, statement) AS
WITH listed AS (
  SELECT r.keyspace, lower(r.keys) AS low, upper(r.keys) AS high,
         (SELECT s.name FROM shoal.owners_within(r.keyspace, shoal.range_holding(r.keyspace, lower(r.keys))) o
          JOIN shoal.shard s ON s.id = o.shard ORDER BY lower(o.keys) LIMIT 1) AS shard
  FROM shoal.listed_range r WHERE r.keyspace IN (SELECT name FROM shoal.keyspaces)
)
SELECT 1, format('SELECT shoal.alter_shard(name, weight => %s) FROM shoal.shards WHERE name = %L;',
                 weight, name)
FROM shoal.shard WHERE weight <> 1
UNION ALL
SELECT 2, format('SELECT shoal.create_keyspace(%L, %L, %L, %L);', name, family, strategy, placement)
FROM shoal.keyspace WHERE (strategy, placement) <> ('hash', 'balanced') AND stands_for IS NULL
UNION ALL
SELECT 3, format('SELECT count(shoal.assign(%L, key, %L)) FROM unnest(%L::text[]) AS key;',
                 keyspace, place, array_agg(key ORDER BY key))
FROM (SELECT keyspace, key, CASE strategy WHEN 'geo' THEN region ELSE shard END AS place
      FROM shoal.assignments JOIN shoal.keyspace ON name = keyspace) AS assigned
GROUP BY keyspace, place
UNION ALL
-- Only a merge gives the lowest range to another shard.
SELECT 4, format('SELECT shoal.split(%1$L, %2$L, %3$L); SELECT shoal.merge(%1$L, %2$L, %3$L);',
                 keyspace, shoal.portable_bound(keyspace, high), shard)
FROM listed WHERE low = '' AND high IS NOT NULL AND shard <> (SELECT name FROM shoal.shard WHERE id = 0)
UNION ALL
SELECT 5, format('SELECT shoal.split(%L, %L, %L);', keyspace, shoal.portable_bound(keyspace, low), shard)
FROM listed WHERE low <> '' AND shard IS NOT NULL
UNION ALL
SELECT 6, format('SELECT shoal.auto_split(%L, %L::text, %L::text, make_interval(secs => %s));',
                 keyspace, max_size, max_rate, extract(epoch FROM keep))
FROM shoal.range_limit;

CREATE VIEW shoal.table_call (step, statement) AS
WITH placed AS (
  SELECT relation, (shoal.standing_of(relation)).key, coalesce(stands_for, keyspace) AS keyspace, shoal.full_name(relation) AS name,
         c.relispartition
  FROM shoal.placed_table p JOIN pg_class c ON c.oid = p.relation
  LEFT JOIN shoal.keyspace k ON k.name = p.keyspace
)
SELECT 1, format('SELECT shoal.replicate(%L);', name) FROM placed WHERE keyspace IS NULL
UNION ALL
SELECT 2, format('SELECT shoal.distribute(%L, %L, keyspace => %L);',
                 name, array_to_string(shoal.column_names(relation, key), ', '), keyspace)
FROM placed WHERE keyspace IS NOT NULL AND NOT relispartition
UNION ALL
SELECT 3, format('SELECT shoal.create_index(%L, %L);', name, i."column")
FROM shoal.indexes i JOIN placed ON relation = i."table" WHERE kind = 'lookup'
UNION ALL
SELECT 4, format('SELECT shoal.route_function(%L, %L, %L);', identity, argument, keyspace)
FROM shoal.functions, pg_identify_object('pg_proc'::regclass, function, 0)
UNION ALL
SELECT 5, format('SELECT shoal.scope_foreign_key(%L, %L, %L, %L);',
                 shoal.full_name(child), shoal.column_names(child, columns), shoal.full_name(parent), scope)
FROM shoal.declared_scope
UNION ALL
SELECT 6, format('SELECT shoal.wait(shoal.move_key(%L, %L, %L, keep => ''0''));', min(name),
                 coalesce(shoal.portable_bound(keyspace, lower(p.keys)), p.key), p.shard)
FROM shoal.live_pin p JOIN placed USING (keyspace) GROUP BY keyspace, p.keys, p.key, p.shard
UNION ALL
SELECT 7, format('SELECT shoal.create_copy(%L, %L, %L, keyspace => %L, reuse => true);', relname,
                 shoal.full_name(source), array_to_string(shoal.column_names(relation, key), ', '), keyspace)
FROM shoal.second_copy JOIN placed USING (relation) JOIN pg_class ON oid = relation
UNION ALL
SELECT 8, format('SELECT shoal.wait(shoal.salt(%L, %L, %s, by => %L, keep => ''0''));',
                 name, s.key, ways, by)
FROM shoal.salts s JOIN placed ON relation = "table";

CREATE VIEW shoal.placement_calls (statement) AS
SELECT statement FROM (SELECT 1, * FROM shoal.keyspace_call UNION ALL SELECT 2, * FROM shoal.table_call
                       UNION ALL SELECT 3, * FROM shoal.task_call) AS call (part, step, statement)
ORDER BY part, step, statement;
