-- What administrators read.

CREATE VIEW shoal.shards AS
SELECT id, name, shoal.primary_url(id) AS url, region, id = 0 AS is_home, weight, is_draining,
       load, bytes, growth, is_hot, is_growing, cause, remedy, remedy_sql
-- DISTINCT lets a query that wants none of these figures do without them.
FROM shoal.shard
LEFT JOIN (SELECT DISTINCT ON (id) * FROM shoal.shard_heat((TABLE shoal.own_warrant))) AS heat USING (id);

CREATE VIEW shoal.hot_keys AS SELECT * FROM shoal.key_heat((TABLE shoal.own_warrant));

CREATE VIEW shoal.statements AS SELECT * FROM shoal.statement_heat((TABLE shoal.own_warrant));

CREATE VIEW shoal.tables AS
SELECT s.nspname AS schema, c.relname AS name,
       CASE WHEN p.relation IS NULL THEN 'home'
            WHEN p.keyspace IS NULL THEN 'reference' ELSE 'sharded' END AS distribution,
       (SELECT array_agg(attname ORDER BY array_position(p.key, attnum))
        FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (p.key)
          AND (p.salts IS NULL OR attnum = p.key[1])) AS key,
       coalesce(k.stands_for, p.keyspace) AS keyspace
FROM pg_class c
JOIN shoal.user_schema s ON s.oid = c.relnamespace
LEFT JOIN shoal.placed_table p ON p.relation = c.oid
LEFT JOIN shoal.keyspace k ON k.name = p.keyspace
WHERE c.relkind IN ('r', 'p');

-- Single keys that lie apart from their slots are in shoal.pins.
CREATE VIEW shoal.placement_span AS
SELECT keyspace, s.name AS shard, lower(r) AS first_slot, upper(r) - 1 AS last_slot,
       upper(r) - lower(r) AS slots, NULL AS lower_bound, NULL AS upper_bound, NULL AS bounds
FROM (SELECT keyspace, shard, range_agg(shoal.slots_within(shoal.key_range(low, high))) AS slots
      FROM shoal.placement JOIN shoal.keyspace ON name = keyspace
      WHERE strategy = 'hash' AND stands_for IS NULL GROUP BY keyspace, shard) AS p
JOIN shoal.shard s ON s.id = p.shard, unnest(p.slots) r
UNION ALL
(SELECT keyspace, s.name, NULL, NULL, NULL, lower_bound, upper_bound, bounds
 FROM shoal.range_placement p JOIN shoal.shard s ON s.id = p.shard ORDER BY keyspace, low);

-- A view calls functions with its reader's rights, and a grant on shoal.placements must be enough.
CREATE FUNCTION shoal.placement_spans(warrant bytea) RETURNS SETOF shoal.placement_span
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
  SELECT * FROM shoal.placement_span WHERE shoal.may_read(shoal.bearer_of(warrant), 'shoal.placements')
$$;

CREATE VIEW shoal.placements AS SELECT * FROM shoal.placement_spans((TABLE shoal.own_warrant));

CREATE VIEW shoal.indexes AS
SELECT relation AS "table", kind, shoal.local_index(g) AS index,
       (shoal.column_names(relation, ARRAY[column_number]))[1] AS "column"
FROM shoal.global_index g;

CREATE VIEW shoal.routers AS
SELECT id, host, version, seen_at, NOT shoal.is_silent(seen_at) AS is_live, format
FROM shoal.router;
