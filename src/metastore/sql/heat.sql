-- Which shards and keys stand out in heat_reports.sql's figures, and why.

-- A shard is compared with the average of the others, by weight: one of two could never reach twice
-- the average of both. What jobs copy is no growth.
CREATE VIEW shoal.shard_state AS
WITH figures AS (
  SELECT s.id, s.name, s.region, s.is_draining, coalesce(nullif(s.weight, 0), 1)::float8 AS weight,
         s.weight > 0 AND NOT s.is_draining AS is_open, coalesce(l.load, 0) AS load, z.bytes, z.growth,
         coalesce(k.row_bytes, 0) AS row_bytes
  FROM shoal.shard s
  LEFT JOIN (SELECT shard, sum(load) AS load FROM shoal.keyspace_load GROUP BY shard) l ON l.shard = s.id
  LEFT JOIN (SELECT shard, sum(bytes) AS row_bytes FROM shoal.key_size WHERE is_total GROUP BY shard) k
    ON k.shard = s.id
  LEFT JOIN (
    SELECT shard, (array_agg(bytes ORDER BY measured_at DESC))[1] AS bytes,
           (array_agg(bytes ORDER BY measured_at DESC))[1] - (array_agg(bytes ORDER BY measured_at) FILTER (
              WHERE measured_at > (
                SELECT coalesce(max(CASE WHEN outcome IS NULL THEN 'infinity' ELSE phase_at END), '-infinity')
                FROM shoal.job WHERE copied_bytes > 0)))[1] AS growth
    FROM shoal.shard_size WHERE measured_at > statement_timestamp() - shoal.growth_window()
    GROUP BY shard) z ON z.shard = s.id
), compared AS (
  SELECT *,
         weight * avg(load / weight) FILTER (WHERE is_open) OVER others AS usual_load,
         weight * avg(growth / weight) FILTER (WHERE is_open) OVER others AS usual_growth,
         weight * avg(row_bytes / weight) FILTER (WHERE is_open) OVER others AS usual_row_bytes
  FROM figures
  WINDOW others AS (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW)
)
SELECT *, (load >= 100 AND load >= 2 * usual_load) IS TRUE AS is_hot,
       (growth >= 1 << 22 AND growth >= 2 * usual_growth) IS TRUE AS is_growing
FROM compared;

-- Range tables whose inserts mostly have a higher key than the one before, and the shard they crowd.
CREATE VIEW shoal.rising_table AS
SELECT t.relation, t.keyspace, (array_agg(shard ORDER BY steps DESC))[1] AS shard
FROM (SELECT (item ->> 0)::oid, item ->> 1, (item -> 2)::int, sum((item -> 3)::float8 * part),
             sum((item -> 4)::float8 * part)
      FROM shoal.reported('steps') GROUP BY 1, 2, 3) AS seen (relation, keyspace, shard, steps, rises)
JOIN shoal.placed_table t ON t.relation = coalesce(pg_partition_root(seen.relation), seen.relation)
                         AND t.keyspace = seen.keyspace
GROUP BY t.relation, t.keyspace HAVING sum(steps) >= 30 AND sum(rises) >= 0.75 * sum(steps);

-- A key with its figures over all tables, under the table that has most of them. Calls of routed
-- functions are listed under the keyspace's first table, but are no part of its `table_load`.
CREATE VIEW shoal.weighed_key AS
WITH seen (relation, keyspace, locator, value, is_cut, load, writes, bytes) AS (
  SELECT *, NULL::float8 FROM shoal.key_load
  UNION ALL
  SELECT relation, keyspace, locator, value, is_cut, 0, 0, bytes FROM shoal.key_size
  WHERE relation IS NOT NULL AND NOT is_total AND bytes >= 1 << 20 AND shard = shoal.owner_at(keyspace, locator)
), by_table AS (
  SELECT t.relation, s.keyspace, locator, value, is_cut, sum(load) AS load, sum(writes) AS writes,
         sum(bytes) AS bytes, sum(load) FILTER (WHERE s.relation <> 0) AS table_load
  FROM seen s JOIN shoal.placed_table t
    ON t.keyspace = s.keyspace AND t.relation = coalesce(pg_partition_root(s.relation), nullif(s.relation, 0), (
         SELECT min(relation::oid) FROM shoal.placed_table p WHERE p.keyspace = s.keyspace))
  GROUP BY 1, 2, 3, 4, 5
)
SELECT (array_agg(relation ORDER BY coalesce(table_load, 0) DESC, bytes DESC NULLS LAST))[1] AS relation, keyspace, locator,
       value, is_cut, shoal.owner_at(keyspace, locator) AS shard, sum(load) AS load, sum(writes) AS writes,
       sum(bytes) AS bytes, max(table_load) AS table_load
FROM by_table WHERE keyspace IN (SELECT name FROM shoal.keyspace WHERE stands_for IS NULL)
GROUP BY keyspace, locator, value, is_cut;

CREATE TYPE shoal.finding AS (
  relation regclass, keyspace text, locator bytea, value bytea, is_cut boolean, shard int,
  load float8, writes float8, bytes float8, cause text
);

-- A key is the cause of its shard's heat if it makes half of the excess. One that has been moved
-- for its size and is still hot counts as a hot key.
CREATE VIEW shoal.heat_finding AS
WITH state AS MATERIALIZED (TABLE shoal.shard_state)
SELECT ROW(relation, keyspace, locator, value, is_cut, shard, k.load, writes, k.bytes, CASE
         WHEN EXISTS (SELECT FROM shoal.salted_key x WHERE x.relation = k.relation
                      AND (int8send((salt).hash) = locator OR shoal.all_ways(salt) @> locator)) THEN NULL
         WHEN is_busy AND table_load >= k.load * 2 / 3
              AND (NOT is_large OR shoal.pinned_keys(keyspace) @> locator) THEN 'hot key'
         WHEN is_busy OR is_large THEN 'giant tenant' END)::shoal.finding AS finding
FROM shoal.weighed_key k JOIN state s ON s.id = k.shard,
LATERAL (SELECT s.is_hot AND k.load >= (s.load - s.usual_load) / 2,
                (k.bytes >= 1 << 22 AND (k.bytes >= s.usual_row_bytes AND k.bytes >= s.row_bytes / 4
                                         OR s.is_growing AND k.bytes >= s.row_bytes / 2)) IS TRUE)
        AS judged (is_busy, is_large)
UNION ALL
SELECT ROW(relation, keyspace, NULL, NULL, false, shard, l.load, NULL, NULL, 'rising range key')::shoal.finding
FROM shoal.rising_table JOIN state s ON s.id = shard JOIN shoal.keyspace_load l USING (keyspace, shard)
WHERE s.is_hot AND l.load >= (s.load - s.usual_load) / 2 OR s.is_growing;
