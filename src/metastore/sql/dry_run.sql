-- What a job would move. A router adds `sums`, the other shards' sizes; see measures.sql.

-- The name of a counter travels inside a query's text, so it must not hold users' own.
CREATE FUNCTION shoal.size_counter(keyspace text, shard int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN md5(shard::text || ' ' || keyspace);

-- This shard's bytes in each keyspace, without indexes.
CREATE FUNCTION shoal.keyspace_sizes() RETURNS jsonb LANGUAGE sql
RETURN (SELECT jsonb_object_agg(shoal.size_counter(keyspace, shoal.this_shard()), bytes)
        FROM (SELECT name AS keyspace,
                     (SELECT coalesce(sum(pg_table_size(relation)), 0) FROM shoal.keyspace_table
                      WHERE keyspace = name) AS bytes FROM shoal.keyspace) AS sized);

-- How much of a keyspace a set is: its part of all hashes, or else the number of its keys or ranges.
CREATE FUNCTION shoal.extent(strategy text, keys shoal.key_set) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN CASE strategy
  WHEN 'hash' THEN (SELECT coalesce(sum(coalesce(upper(r), 2::numeric ^ 63) - lower(r)), 0)
                    FROM unnest(shoal.hashes_of(keys)) AS r)
  ELSE (SELECT count(*) FROM unnest(keys)) END;

CREATE TYPE shoal.plan_line AS (keyspace text, source text, target text, percent numeric, bytes bigint);

-- Takes the rows that a shard holds to be spread evenly over its keys.
CREATE FUNCTION shoal.describe_plan(moves shoal.planned_move[], sums jsonb)
RETURNS SETOF shoal.plan_line LANGUAGE sql
BEGIN ATOMIC
  WITH owned AS MATERIALIZED (
    SELECT k.name AS keyspace, k.strategy, o.shard, shoal.extent(k.strategy, o.keys) AS extent
    FROM shoal.keyspace k, shoal.owners_within(k.name, shoal.all_keys()) o
    WHERE k.name IN (SELECT keyspace FROM unnest(moves))
  ), whole AS (
    SELECT keyspace, strategy, sum(extent) AS total FROM owned GROUP BY keyspace, strategy
  )
  SELECT m.keyspace, source.name, target.name, round(100 * moved / total, 2),
         ((sizes ->> shoal.size_counter(m.keyspace, m.source))::numeric * least(1, moved
          / nullif(coalesce(o.extent, 0) + shoal.extent(w.strategy, coalesce(s.keys, '{}')), 0)))::bigint
  FROM unnest(moves) AS m
  JOIN whole w ON w.keyspace = m.keyspace
  JOIN shoal.shard source ON source.id = m.source
  JOIN shoal.shard target ON target.id = m.target
  LEFT JOIN owned o ON o.keyspace = m.keyspace AND o.shard = m.source
  LEFT JOIN shoal.spare s ON s.keyspace = m.keyspace AND s.shard = m.source
  CROSS JOIN shoal.extent(w.strategy, m.keys) AS moved
  CROSS JOIN jsonb_concat(shoal.keyspace_sizes(), coalesce(sums #> '{rebalance_plan, 0}', '{}')) AS sizes
  ORDER BY m.keyspace, m.source, m.target;
END;

-- With a job, what it has yet to move; otherwise what shoal.rebalance would.
CREATE FUNCTION shoal.rebalance_plan(sums jsonb, job bigint DEFAULT NULL)
RETURNS SETOF shoal.plan_line
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  IF NOT shoal.caller_is_administrator() THEN
    RAISE insufficient_privilege USING MESSAGE = 'permission denied to call shoal.rebalance_plan';
  END IF;
  IF job IS NULL THEN
    RETURN QUERY SELECT * FROM shoal.describe_plan(shoal.plan_moves(true), sums);
    RETURN;
  ELSIF NOT EXISTS (SELECT FROM shoal.job j WHERE id = job) THEN
    RAISE undefined_object USING MESSAGE = format('job %s does not exist', job);
  END IF;
  RETURN QUERY SELECT * FROM shoal.describe_plan(ARRAY(
    SELECT (g.keyspace, o.shard, g.shard, o.keys)::shoal.planned_move
    FROM shoal.pending_goal g, shoal.owners_within(g.keyspace, g.keys) o
    WHERE g.job = rebalance_plan.job AND o.shard <> g.shard), sums);
END $$;

CREATE FUNCTION shoal.rebalance_plan(job bigint DEFAULT NULL) RETURNS SETOF shoal.plan_line
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM shoal.rebalance_plan('{}'::jsonb, job);
END;
