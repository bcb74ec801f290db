-- The placements of a hash keyspace: rules for which shard gets which slot. Each is a function
-- shoal.slots_by_<placement>(keyspace), and a name in shoal.placement_names.

CREATE FUNCTION shoal.placement_names() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN '{balanced, ring, rendezvous, modulo}'::text[];

-- The shards that may be given keys which nobody has placed by hand.
CREATE VIEW shoal.open_shard AS
SELECT id, name, region, weight FROM shoal.shard
WHERE instance IS NOT NULL AND weight > 0 AND NOT is_draining;

CREATE FUNCTION shoal.future_slots(keyspace text) RETURNS TABLE (slot int, shard int)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT slot, o.shard FROM shoal.future_owners(keyspace, shoal.all_keys()) AS o, unnest(o.keys) AS r,
       shoal.slots_within(r) AS slots, generate_series(lower(slots), upper(slots) - 1) AS slot;
END;

-- Shares in proportion to the weights, reached by the fewest moves.
CREATE FUNCTION shoal.slots_by_balanced(keyspace text) RETURNS TABLE (slot int, shard int)
LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH held AS (
    SELECT shard, slot, row_number() OVER (PARTITION BY shard ORDER BY slot) AS rank
    FROM shoal.future_slots(keyspace)
  ), holding AS (
    SELECT s.id AS shard, (SELECT count(*) FROM held WHERE held.shard = s.id) AS count,
           16384 * s.weight / sum(s.weight) OVER () AS exact
    FROM shoal.open_shard s
  ), quota AS (
    -- The slots that rounding leaves over stay where they are, if they can.
    SELECT shard, count, floor(exact)::int + (
             row_number() OVER (ORDER BY count > exact AND exact % 1 > 0 DESC, exact % 1 DESC,
                                         count DESC, shard)
             <= 16384 - sum(floor(exact)) OVER ())::int AS share
    FROM holding
  ), kept AS (
    SELECT slot, shard FROM held JOIN quota USING (shard) WHERE rank <= share
  ), free AS (
    SELECT slot, row_number() OVER (ORDER BY slot) AS turn
    FROM (SELECT generate_series(0, 16383) EXCEPT SELECT slot FROM kept) AS unheld (slot)
  )
  TABLE kept
  UNION ALL
  SELECT slot, vacancies[turn]
  FROM free, (SELECT array_agg(shard ORDER BY shard)
              FROM quota, generate_series(count + 1, share)) AS listed (vacancies);
END;

-- A shard has 256 virtual nodes for each unit of weight, and a slot goes to the next one.
CREATE FUNCTION shoal.slots_by_ring(keyspace text) RETURNS TABLE (slot int, shard int)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT slot, owners[width_bucket(slot::int8 << 50, points) % cardinality(points) + 1]
  FROM (SELECT array_agg(point ORDER BY point, id), array_agg(id ORDER BY point, id)
        FROM shoal.open_shard, generate_series(1, ceil(256 * weight)::int) AS node,
             LATERAL (SELECT hashtextextended(name COLLATE "C", node)) AS hashed (point))
       AS ring (points, owners), generate_series(0, 16383) AS slot;
END;

-- The shard with the least rank wins, which each does in proportion to its weight.
CREATE FUNCTION shoal.rendezvous_rank(point bigint, shard_name text, weight numeric) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN -ln(((hashint8extended(point, hashtextextended(shard_name COLLATE "C", 0)) & 4294967295)::float8
            + 0.5) / 4294967296) / weight::float8;

CREATE FUNCTION shoal.slots_by_rendezvous(keyspace text) RETURNS TABLE (slot int, shard int)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT slot, (SELECT id FROM shoal.open_shard
                ORDER BY shoal.rendezvous_rank(slot, name, weight), id LIMIT 1)
  FROM generate_series(0, 16383) AS slot;
END;

CREATE FUNCTION shoal.slots_by_modulo(keyspace text) RETURNS TABLE (slot int, shard int)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT slot, ids[slot % cardinality(ids) + 1]
  FROM (SELECT array_agg(id ORDER BY id) FROM shoal.open_shard) AS listed (ids),
       generate_series(0, 16383) AS slot;
END;

-- Where a hash keyspace's placement puts its keys.
CREATE FUNCTION shoal.wanted_owners(keyspace text) RETURNS TABLE (shard int, keys shoal.key_set)
LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
  RETURN QUERY EXECUTE format(
    'SELECT shard, shoal.keys_of_slots(range_agg(int8range(slot, slot + 1))) FROM shoal.%I($1) '
    'GROUP BY shard', (SELECT 'slots_by_' || placement FROM shoal.keyspace k WHERE name = keyspace))
  USING keyspace;
END $$;

-- What shoal.move_key has placed. Home only. A key's earlier rows serve if its move is reverted.
CREATE TABLE shoal.pinned_key (
  keyspace text,
  keys shoal.key_set,
  shard int,
  key text NOT NULL,
  PRIMARY KEY (keyspace, keys, shard)
);

-- The keys that shoal.move_key has placed, for as long as they are to lie where it put them.
CREATE VIEW shoal.live_pin AS
SELECT p.keyspace, p.keys, p.key, s.name AS shard
FROM shoal.pinned_key p JOIN shoal.shard s ON s.id = p.shard AND NOT s.is_draining
WHERE p.shard IN (SELECT shard FROM shoal.future_owners(p.keyspace, p.keys));

CREATE VIEW shoal.pins AS SELECT keyspace, key, shard FROM shoal.live_pin;

CREATE FUNCTION shoal.pinned_keys(keyspace text) RETURNS shoal.key_set LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT coalesce(range_agg(keys), '{}') FROM shoal.live_pin p
          WHERE p.keyspace = pinned_keys.keyspace) + shoal.pinned_ways(keyspace);
END $$;

-- Places the slots of a keyspace that holds no rows, at once. One that a job concerns stays.
CREATE FUNCTION shoal.spread(empty text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  pinned shoal.key_set := shoal.pinned_keys(empty);
BEGIN
  IF shoal.strategy_of(empty) = 'hash'
     AND NOT EXISTS (SELECT FROM shoal.keyspace
                     WHERE stands_for IS NOT NULL AND empty IN (name, stands_for))
     AND NOT EXISTS (SELECT FROM shoal.move WHERE keyspace = empty)
     AND NOT EXISTS (SELECT FROM shoal.spare WHERE keyspace = empty AND keys <> '{}')
     AND NOT EXISTS (SELECT FROM shoal.pending_goal WHERE keyspace = empty) THEN
    PERFORM shoal.give(empty, keys - pinned, shard) FROM shoal.wanted_owners(empty);
  END IF;
END $$;
