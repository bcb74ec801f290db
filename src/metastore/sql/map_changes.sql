-- The map from keys to shards: how it is asked, and how it changes. Nothing else knows its layout.

-- Directory and geo keyspaces list their keys one by one.
CREATE FUNCTION shoal.lists_keys(strategy text) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN strategy IN ('directory', 'geo');

CREATE FUNCTION shoal.strategy_of(keyspace text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
  RETURN (SELECT strategy FROM shoal.keyspace k WHERE name = keyspace);
END $$;

CREATE FUNCTION shoal.key_of_hash(hash bigint) RETURNS shoal.key_range
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN shoal.keys_of_hashes(hash, hash);

-- The slots whose middles lie in the range, so that single keys count for none.
CREATE FUNCTION shoal.slots_within(keys shoal.key_range) RETURNS int4range
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN int4range(((shoal.hash_at(lower(keys)) >> 49 & 32767)::int + 1) / 2,
                 coalesce(((shoal.hash_at(upper(keys)) >> 49 & 32767)::int + 1) / 2, 16384));

CREATE VIEW shoal.every_slot (slot, keys) AS
SELECT slot::int, shoal.keys_of_hashes(slot << 50, ~(~slot << 50))
FROM generate_series(0, 16383::int8) AS slot;

-- NULL for a key that a directory lacks.
CREATE FUNCTION shoal.owner_at(keyspace text, locator bytea) RETURNS int
LANGUAGE plpgsql STABLE PARALLEL SAFE SET enable_seqscan = off AS $$
BEGIN
  RETURN coalesce(
    (SELECT p.shard FROM shoal.placement p
     WHERE p.keyspace = owner_at.keyspace AND p.low <= owner_at.locator ORDER BY p.low DESC LIMIT 1),
    (SELECT e.shard FROM shoal.directory_entry e
     WHERE e.keyspace = owner_at.keyspace AND e.locator = owner_at.locator));
END $$;

-- The nine bytes lie above every hash, and keep the comparison one that an index serves.
CREATE FUNCTION shoal.entries_within(keyspace text, wanted shoal.key_set)
RETURNS TABLE (locator bytea, shard int) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT e.locator, e.shard FROM unnest(wanted) AS r,
  LATERAL (SELECT * FROM shoal.directory_entry e
           WHERE e.keyspace = entries_within.keyspace AND e.locator >= lower(r)
             AND e.locator < coalesce(upper(r), decode(repeat('ff', 9), 'hex')) OFFSET 0) AS e;
END;

CREATE FUNCTION shoal.owners_within(keyspace text, wanted shoal.key_set)
RETURNS TABLE (shard int, keys shoal.key_set) LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
  IF shoal.lists_keys(shoal.strategy_of(keyspace)) THEN
    RETURN QUERY SELECT e.shard, range_agg(shoal.key_of_hash(shoal.hash_at(e.locator)))
    FROM shoal.entries_within(keyspace, wanted) AS e GROUP BY e.shard;
  ELSE
    RETURN QUERY SELECT p.shard, range_agg(shoal.key_range(p.low, p.high)) * wanted
    FROM shoal.placement p
    WHERE p.keyspace = owners_within.keyspace AND shoal.key_range(p.low, p.high) && wanted
    GROUP BY p.shard;
  END IF;
END $$;

-- Changes this shard's copy of the map. A directory's keys must be assigned already.
CREATE FUNCTION shoal.give(keyspace text, keys shoal.key_set, shard int) RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  given shoal.key_set := keys * shoal.all_keys();
BEGIN
  IF shoal.lists_keys(shoal.strategy_of(keyspace)) THEN
    UPDATE shoal.directory_entry e
    SET shard = give.shard, changed_by = pg_current_xact_id(), parcel = NULL
    WHERE e.keyspace = give.keyspace
      AND e.locator = ANY (ARRAY(SELECT locator FROM shoal.entries_within(give.keyspace, given)));
    RETURN;
  END IF;
  -- Neighbours are taken out too, to be joined with what they touch.
  WITH old AS (
    DELETE FROM shoal.placement p
    WHERE p.keyspace = give.keyspace AND (p.high < lower(given)) IS NOT TRUE
      AND (p.low > upper(given)) IS NOT TRUE
    RETURNING p.shard AS owner, shoal.key_range(p.low, p.high) AS r
  ), share (owner, owned) AS (
    SELECT owner, range_agg(r) - given FROM old GROUP BY owner
    UNION ALL
    SELECT give.shard, given
  )
  INSERT INTO shoal.placement
  SELECT give.keyspace, lower(r), upper(r), owner
  FROM (SELECT owner, range_agg(owned) AS owned FROM share GROUP BY owner) AS joined,
       unnest(owned) AS r;
END $$;

-- Cuts a set into parts of a few percent of the keyspace.
CREATE FUNCTION shoal.waves_of(keyspace text, keys shoal.key_set) RETURNS SETOF shoal.key_set
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
  parts constant int := 32;
  strategy text := shoal.strategy_of(keyspace);
  size bigint := 16384 / parts;
BEGIN
  IF strategy = 'range' THEN
    RETURN QUERY SELECT shoal.range_waves(keyspace, keys, parts);
  ELSIF shoal.lists_keys(strategy) THEN
    size := (SELECT count(*) / parts + 1 FROM shoal.directory_entry e
             WHERE e.keyspace = waves_of.keyspace);
    RETURN QUERY SELECT range_agg(r) FROM unnest(keys) WITH ORDINALITY AS listed (r, turn)
    GROUP BY (turn - 1) / size ORDER BY (turn - 1) / size;
  ELSE
    RETURN QUERY SELECT keys * range_agg(whole)
    FROM (SELECT whole, (row_number() OVER (ORDER BY slot) - 1) / size AS wave
          FROM shoal.every_slot AS s (slot, whole) WHERE keys && whole) AS touched
    GROUP BY wave ORDER BY wave;
  END IF;
END $$;

-- For routers: each shard's keys. They read a directory apart.
CREATE FUNCTION shoal.describe_owners(keyspace text) RETURNS json LANGUAGE sql STABLE
RETURN (SELECT json_agg(json_build_array(shard, shoal.spell_keys(keys)) ORDER BY shard)
        FROM (SELECT shard, range_agg(shoal.key_range(low, high)) AS keys FROM shoal.placement p
              WHERE p.keyspace = describe_owners.keyspace GROUP BY shard) AS owned);

-- Takes over home's rows of shoal.placement, and writes only those that differ.
CREATE FUNCTION shoal.store_ranges(ranges jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  given shoal.placement[] := ARRAY(SELECT p FROM jsonb_populate_recordset(NULL::shoal.placement,
                                                                          ranges) AS p);
BEGIN
  DELETE FROM shoal.placement WHERE (keyspace, low) IN (
    SELECT keyspace, low FROM (TABLE shoal.placement EXCEPT SELECT * FROM unnest(given)) AS old);
  INSERT INTO shoal.placement SELECT * FROM unnest(given) EXCEPT TABLE shoal.placement;
END $$;
