-- Rebalancing by measured size or load. The slots of all balanced hash keyspaces are dealt together,
-- around whatever cannot move.

CREATE VIEW shoal.levelled_keyspace AS
SELECT name FROM shoal.keyspace WHERE strategy = 'hash' AND placement = 'balanced' AND stands_for IS NULL;

-- What the heaviest keys leave of a stretch's load lies evenly on its slots, and what names no key lies
-- evenly on all. So the result does not depend on where the slots were.
CREATE FUNCTION shoal.load_burdens() RETURNS SETOF shoal.burden LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH heavy AS MATERIALIZED (
    SELECT keyspace, locator, sum(load) AS load FROM shoal.key_load
    WHERE keyspace IN (TABLE shoal.levelled_keyspace) GROUP BY 1, 2
  ), total AS (
    SELECT keyspace, sum(load) AS load FROM shoal.keyspace_load
    WHERE keyspace IN (TABLE shoal.levelled_keyspace) GROUP BY 1
  ), rest AS MATERIALIZED (
    SELECT keyspace, stretch, greatest(s.load - h.load, 0)
             + greatest(t.load - coalesce(sum(s.load) OVER (PARTITION BY keyspace), 0), 0) / 256 AS load
    FROM total t CROSS JOIN generate_series(0, 255) AS stretch
    LEFT JOIN shoal.stretch_load s USING (keyspace, stretch),
    LATERAL (SELECT coalesce(sum(load), 0) AS load FROM heavy
             WHERE heavy.keyspace = t.keyspace AND get_byte(locator, 0) = stretch) AS h
  )
  SELECT keyspace, locator, NULL::int, load FROM heavy
  UNION ALL
  SELECT keyspace, int8send((stretch::int8 * 128 + slot * 2 + 1) << 49), NULL, load / 64
  FROM rest, generate_series(0, 63) AS slot WHERE load > 0
  UNION ALL
  SELECT NULL, NULL, shard, load FROM shoal.keyspace_load
  WHERE keyspace NOT IN (TABLE shoal.levelled_keyspace);
END;

CREATE TYPE shoal.weighed_slot AS (keyspace text, slot int, shard int, amount float8);

-- `held` is what stays on each shard. A slot too large to be shared out goes whole to the shard that has
-- least, unless it fits where it is. Then each shard that is a tenth over its share gives up its last
-- slots, which keeps the ranges few.
CREATE FUNCTION shoal.deal_slots(slots shoal.weighed_slot[], held float8[])
RETURNS TABLE (keyspace text, slot int, target int) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
  loose float8 := (SELECT coalesce(sum(amount), 0) FROM unnest(slots));
  fair float8 := (SELECT (loose + sum(held[id + 1])) / sum(weight) FROM shoal.open_shard);
  least_large float8 := loose / (SELECT 20 * count(*) FROM shoal.open_shard);
  large shoal.weighed_slot;
  level float8;
BEGIN
  FOR large IN SELECT * FROM unnest(slots) WHERE amount > least_large ORDER BY amount DESC, keyspace, slot LOOP
    SELECT large.keyspace, large.slot, id INTO keyspace, slot, target FROM shoal.open_shard
    ORDER BY CASE id WHEN large.shard THEN greatest((held[id + 1] + large.amount) / weight / 1.1 - fair, 0)
                     ELSE greatest((held[id + 1] + large.amount) / weight - fair, 0) END,
             id = large.shard DESC, held[id + 1] / weight, id LIMIT 1;
    held[target + 1] := held[target + 1] + large.amount;
    loose := loose - large.amount;
    RETURN NEXT;
  END LOOP;

  -- As water finds its level: a shard that is above it already takes nothing.
  SELECT min(reached) INTO level
  FROM (SELECT (loose + sum(held[id + 1]) OVER lowest) / sum(weight) OVER lowest FROM shoal.open_shard
        WINDOW lowest AS (ORDER BY held[id + 1] / weight, id)) AS filled (reached);

  RETURN QUERY
  WITH small AS MATERIALIZED (
    SELECT *, sum(amount) OVER (PARTITION BY shard ORDER BY slot, keyspace) - amount / 2 AS reached
    FROM unnest(slots) WHERE amount <= least_large
  ), room AS MATERIALIZED (
    SELECT id AS shard, greatest(level * weight - held[id + 1], 0) AS share, coalesce(has, 0) AS has,
           level * weight / 10 AS slack
    FROM shoal.open_shard LEFT JOIN (SELECT shard, sum(amount) FROM small GROUP BY shard) AS s (id, has) USING (id)
  ), gap AS MATERIALIZED (
    SELECT shard, (sum(share - has) OVER (ORDER BY shard) - (share - has)) / sum(share - has) OVER () AS start
    FROM room WHERE has < share
  ), freed AS (
    SELECT keyspace, slot, amount + 1e-9 AS amount, shard FROM small LEFT JOIN room USING (shard)
    WHERE share IS NULL OR reached >= share AND has > share AND (
      has > share + slack OR EXISTS (SELECT FROM room r WHERE r.has < r.share - r.slack))
  )
  SELECT keyspace, slot, coalesce(takers[width_bucket(place, starts)], (SELECT min(id) FROM shoal.open_shard))
  FROM (SELECT *, (sum(amount) OVER (ORDER BY shard, slot, keyspace) - amount / 2) / sum(amount) OVER () AS place
        FROM freed) AS queued,
       (SELECT array_agg(shard ORDER BY shard), array_agg(start ORDER BY shard) FROM gap) AS g (takers, starts);
END $$;

CREATE FUNCTION shoal.plan_levelling(burdens shoal.burden[]) RETURNS shoal.planned_move[]
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
  spaces text[] := ARRAY(SELECT keyspace FROM unnest(burdens) INTERSECT TABLE shoal.levelled_keyspace);
  slots shoal.weighed_slot[];
  held float8[];
BEGIN
  WITH pin AS MATERIALIZED (
    SELECT keyspace, shoal.pinned_keys(keyspace) AS keys FROM unnest(spaces) AS keyspace
  ), sorted AS MATERIALIZED (
    SELECT b.*, (NOT pin.keys @> locator) IS TRUE AS is_loose FROM unnest(burdens) b LEFT JOIN pin USING (keyspace)
  ), owner AS MATERIALIZED (
    SELECT keyspace, o.* FROM (SELECT DISTINCT keyspace FROM sorted WHERE NOT is_loose AND shard IS NULL) AS k,
                              shoal.future_owners(keyspace, shoal.all_keys()) AS o
  ), fixed AS (
    SELECT coalesce(s.shard, o.shard) AS id, sum(amount) AS amount
    FROM sorted s LEFT JOIN owner o ON o.keyspace = s.keyspace AND o.keys @> s.locator
    WHERE NOT is_loose GROUP BY 1
  )
  SELECT ARRAY(SELECT ROW(keyspace, slot, max(shard), sum(amount))::shoal.weighed_slot
               FROM (SELECT keyspace, f.slot, f.shard, 0::float8 AS amount
                     FROM unnest(spaces) AS keyspace, shoal.future_slots(keyspace) AS f
                     UNION ALL
                     SELECT keyspace, (shoal.hash_at(locator) >> 50 & 16383)::int, NULL, amount
                     FROM sorted WHERE is_loose) AS parts GROUP BY keyspace, slot),
         ARRAY(SELECT coalesce(amount, 0) FROM generate_series(0, (SELECT max(id) FROM shoal.shard)) AS id
               LEFT JOIN fixed USING (id) ORDER BY id)
  INTO slots, held;

  RETURN ARRAY(
    WITH wanted AS MATERIALIZED (
      SELECT keyspace, target, shoal.keys_of_slots(range_agg(int8range(slot, slot + 1)))
                               - shoal.pinned_keys(keyspace) AS keys
      FROM shoal.deal_slots(slots, held) GROUP BY 1, 2
    )
    SELECT ROW(keyspace, o.shard, target, o.keys)::shoal.planned_move
    FROM wanted w, shoal.future_owners(keyspace, w.keys) AS o WHERE o.shard <> target
    UNION ALL
    SELECT m FROM (SELECT k FROM shoal.keyspace k WHERE stands_for IS NULL AND name <> ALL (spaces) OFFSET 0) AS rest,
                  shoal.plan_keyspace(rest.k, false) AS m);
END $$;

CREATE FUNCTION shoal.plan_rebalance(measure text, sums jsonb) RETURNS shoal.planned_move[]
LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
  PERFORM shoal.require_one_of('measure', measure, '{slots, size, load}');
  IF measure = 'slots' THEN
    RETURN shoal.plan_moves(true);
  ELSIF measure = 'load' THEN
    IF (SELECT coalesce(sum(load), 0) FROM shoal.keyspace_load) < 100 THEN
      PERFORM shoal.fail('55000', 'cannot rebalance by load after a minute with under 100 statements',
                         'Call it under the usual traffic, or rebalance by size.');
    END IF;
    RETURN shoal.plan_levelling(ARRAY(SELECT b FROM shoal.load_burdens() AS b));
  ELSIF NOT sums ? 'rebalance_plan' AND (SELECT count(*) FROM shoal.shard) > 1 THEN
    PERFORM shoal.fail('0A000', 'cannot measure the shards from inside a view, a function or a DO block',
                       'Call it through a router, in a plain SELECT.');
  END IF;
  RETURN shoal.plan_levelling(ARRAY(
    SELECT b FROM shoal.size_burdens(sums) AS b
    UNION ALL
    SELECT ROW(NULL, NULL, 0, coalesce(sum(pg_relation_size(relation)), 0))::shoal.burden
    FROM shoal.user_relation
    WHERE kind IN ('r', 'm') AND relation NOT IN (SELECT relation FROM shoal.placed_table)));
END $$;
