-- What a job would move. A router adds `sums`, the other shards' sizes; see measures.sql.

-- Begins the names of a keyspace's counters. They travel inside a query's text, so they must not
-- hold users' own.
CREATE FUNCTION shoal.size_prefix(keyspace text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN left(md5(keyspace), 12);

-- How this shard's bytes lie among its keys. Each counter is a locator, and stands for a thousandth
-- of the keyspace's bytes here, or more if its key is large. The one without a name is always there.
CREATE FUNCTION shoal.keyspace_sizes() RETURNS jsonb LANGUAGE plpgsql STABLE SET row_security = off AS $$
BEGIN
  PERFORM shoal.require_administrator('rebalance_plan');
  RETURN (
    SELECT '{"": 0}' || coalesce(jsonb_object_agg(shoal.size_prefix(name) || encode(locator, 'hex'),
                                                  round(steps * step)), '{}')
    FROM shoal.keyspace, LATERAL (
      SELECT locator, bytes, sum(bytes) OVER (ORDER BY locator) AS reached, sum(bytes) OVER () / 1000 AS step
      FROM (SELECT locator, sum(bytes) AS bytes
            FROM shoal.sample_keys(name, shoal.stored_bytes(name) / 4) GROUP BY locator) AS sample) AS summed,
    LATERAL (SELECT round(reached / step) - round((reached - bytes) / step)) AS crossed (steps)
    WHERE steps > 0);
END $$;

-- An amount that lies at a key, or else stays on a shard.
CREATE TYPE shoal.burden AS (keyspace text, locator bytea, shard int, amount float8);

CREATE FUNCTION shoal.size_burdens(sums jsonb) RETURNS SETOF shoal.burden LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT k.name, decode(substr(key, 13), 'hex'), NULL::int, value::float8
  FROM (VALUES (shoal.keyspace_sizes()), (sums #> '{rebalance_plan, 0}')) AS measured (counters),
       jsonb_each(counters)
  JOIN shoal.keyspace k ON shoal.size_prefix(k.name) = left(key, 12);
END;

-- How much of a keyspace a set is: its part of all hashes, or else the number of its keys or ranges.
CREATE FUNCTION shoal.extent(strategy text, keys shoal.key_set) RETURNS numeric
LANGUAGE sql IMMUTABLE
RETURN CASE strategy
  WHEN 'hash' THEN (SELECT coalesce(sum(coalesce(upper(r), 2::numeric ^ 63) - lower(r)), 0)
                    FROM unnest(shoal.hashes_of(keys)) AS r)
  ELSE (SELECT count(*) FROM unnest(keys)) END;

CREATE TYPE shoal.plan_line AS (keyspace text, source text, target text, percent numeric, bytes bigint);

CREATE FUNCTION shoal.describe_plan(moves shoal.planned_move[], sums jsonb)
RETURNS SETOF shoal.plan_line LANGUAGE sql
BEGIN ATOMIC
  WITH whole AS MATERIALIZED (
    SELECT k.name AS keyspace, k.strategy, sum(shoal.extent(k.strategy, o.keys)) AS total
    FROM shoal.keyspace k, shoal.owners_within(k.name, shoal.all_keys()) o
    WHERE k.name IN (SELECT keyspace FROM unnest(moves)) GROUP BY k.name
  ), point AS MATERIALIZED (
    SELECT * FROM shoal.size_burdens(sums)
  )
  SELECT m.keyspace, source.name, target.name,
         round(100 * shoal.extent(w.strategy, m.keys) / total, 2),
         CASE WHEN sums ? 'rebalance_plan' THEN (
           SELECT coalesce(sum(amount), 0)::bigint FROM point
           WHERE point.keyspace = m.keyspace AND m.keys @> locator) END
  FROM unnest(moves) AS m
  JOIN whole w ON w.keyspace = m.keyspace
  JOIN shoal.shard source ON source.id = m.source
  JOIN shoal.shard target ON target.id = m.target
  ORDER BY m.keyspace, m.source, m.target;
END;

-- With a job, what it has yet to move; otherwise what shoal.rebalance would.
CREATE FUNCTION shoal.rebalance_plan(sums jsonb, job bigint DEFAULT NULL, by text DEFAULT 'slots')
RETURNS SETOF shoal.plan_line
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
  PERFORM shoal.require_administrator('rebalance_plan');
  IF job IS NULL THEN
    RETURN QUERY SELECT * FROM shoal.describe_plan(shoal.plan_rebalance(by, sums), sums);
    RETURN;
  ELSIF NOT EXISTS (SELECT FROM shoal.job j WHERE id = job) THEN
    RAISE undefined_object USING MESSAGE = format('job %s does not exist', job);
  END IF;
  RETURN QUERY SELECT * FROM shoal.describe_plan(ARRAY(
    SELECT (g.keyspace, o.shard, g.shard, o.keys)::shoal.planned_move
    FROM shoal.pending_goal g, shoal.owners_within(g.keyspace, g.keys) o
    WHERE g.job = rebalance_plan.job AND o.shard <> g.shard), sums);
END $$;

CREATE FUNCTION shoal.rebalance_plan(job bigint DEFAULT NULL, by text DEFAULT 'slots')
RETURNS SETOF shoal.plan_line LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT * FROM shoal.rebalance_plan('{}'::jsonb, job, by);
END;
