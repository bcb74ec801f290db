-- The guard A_shoal_owned, which keeps each row on the shard that owns its key.

-- `keys` are those that this shard's guards let pass unasked. They stay the same while a job
-- switches its waves, so no guard has to be replaced in a pause.
CREATE VIEW shoal.guarded_keyspace AS
SELECT k.name AS keyspace, k.strategy, keys, asks_map,
       md5(concat_ws(' ', k.name, asks_map, shoal.spell_keys(keys))) AS digest
FROM shoal.keyspace k,
LATERAL (SELECT range_agg(shoal.key_range(low, high)) FROM shoal.placement
         WHERE keyspace = k.name AND shard = (SELECT shoal.this_shard())) AS mine (owned),
LATERAL (SELECT range_agg(m.keys) FROM shoal.move m
         WHERE keyspace = k.name AND NOT is_finished AND NOT shoal.lists_keys(k.strategy)
           AND (SELECT shoal.this_shard()) IN (source, target)) AS waves (moving),
LATERAL (SELECT coalesce(owned, '{}') - coalesce(moving, '{}'),
                moving IS NOT NULL OR shoal.lists_keys(k.strategy) OFFSET 0) AS fixed (keys, asks_map)
WHERE k.name IN (SELECT keyspace FROM shoal.placed_table);

-- SQL for whether `hash` lies in `keys`; NULL if it is NULL. Past a hundred ranges, as a ring or
-- modulo makes, a bit for each slot is the smaller constant.
CREATE FUNCTION shoal.hash_test_sql(hash text, keys shoal.key_set) RETURNS text
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
  in_ranges constant text := '%s <@ %L::int8multirange';
  bits text;
  rest shoal.key_set;
BEGIN
  IF (SELECT count(*) FROM unnest(keys)) <= 100 THEN
    RETURN format(in_ranges, hash, shoal.hashes_of(keys));
  END IF;
  SELECT string_agg((keys @> whole)::int::text, '' ORDER BY slot),
         keys - coalesce(range_agg(whole) FILTER (WHERE keys @> whole), '{}')
  INTO bits, rest FROM shoal.every_slot AS s (slot, whole);
  RETURN format('get_bit(B%L, ((%s >> 50) & 16383)::int) <> 0', bits, hash)
         || CASE rest WHEN '{}' THEN '' ELSE ' OR ' || format(in_ranges, hash, shoal.hashes_of(rest)) END;
END $$;

-- SQL that is true when the row "new" lies outside `keys`. It has as few parts as can be, because a
-- trigger's condition is read and prepared again for every statement. A NULL key has hash 0.
CREATE FUNCTION shoal.outside_sql(t shoal.sharded_table, keys shoal.key_set) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
  hash text := format(CASE t.family WHEN 'integer' THEN 'hashint8extended(new.%I::int8, %L)'
                                    WHEN 'text' THEN 'hashtextextended(new.%I::text, %L)'
                                    ELSE 'uuid_hash_extended(new.%I::uuid, %L)' END, t.key_name, 0);
BEGIN
  IF shoal.strategy_of(t.keyspace) = 'range' THEN
    RETURN format('(%s) IS NOT TRUE', shoal.in_keys_sql(t.relation, 'new.', keys));
  ELSIF t.salts IS NOT NULL THEN
    hash := shoal.salted_hash_sql(t, 'new.');
  END IF;
  RETURN format('(%s) IS %s', shoal.hash_test_sql(hash, keys),
                CASE WHEN keys @> int8send(0) THEN 'FALSE' ELSE 'NOT TRUE' END);
END $$;

CREATE FUNCTION shoal.refuse_unassigned(keyspace text, key text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  RAISE check_violation USING
    MESSAGE = format('key %s is not assigned in keyspace %I', quote_nullable(key), keyspace),
    HINT = 'Give it a place with shoal.assign first.';
END $$;

-- `key` is given where a directory must list it. Another key with its hash does not count.
CREATE FUNCTION shoal.is_stray(keyspace text, locator bytea, is_listed boolean DEFAULT false,
                               key text DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  owner int;
  ignored text;
BEGIN
  ignored := shoal.enter_key(keyspace, locator);
  IF NOT is_listed THEN
    RETURN shoal.owner_at(keyspace, locator) IS DISTINCT FROM shoal.this_shard();
  END IF;
  SELECT e.shard INTO owner FROM shoal.directory_entry e
  WHERE e.keyspace = is_stray.keyspace AND e.locator = is_stray.locator AND key = ANY (e.keys);
  IF NOT FOUND THEN
    PERFORM shoal.refuse_unassigned(keyspace, key);
  END IF;
  RETURN owner <> shoal.this_shard();
END $$;

-- SQL that asks the map about the row "new".
CREATE FUNCTION shoal.ask_map_sql(t shoal.sharded_table) RETURNS text LANGUAGE sql STABLE
RETURN format('shoal.is_stray(%L, %s%s)', t.keyspace, shoal.locator_sql(t.relation, 'new.'),
              CASE WHEN shoal.lists_keys(shoal.strategy_of(t.keyspace))
                   THEN format(', true, new.%I::%s::text', t.key_name,
                               CASE t.family WHEN 'integer' THEN 'int8' ELSE t.family END) END);

-- The guard's condition, so that only a row of another shard is queued for its function.
CREATE FUNCTION shoal.guard_condition(t shoal.sharded_table, keys shoal.key_set, asks_map boolean)
RETURNS text LANGUAGE sql STABLE
RETURN concat_ws(' AND ', CASE WHEN keys <> '{}' THEN shoal.outside_sql(t, keys) END,
                 'current_setting(''shoal.mover'', true) IS DISTINCT FROM ''on''',
                 CASE WHEN asks_map THEN shoal.ask_map_sql(t) END);

-- SQL that finds the stored rows which are neither this shard's nor spare. NULL if none can be.
CREATE FUNCTION shoal.stray_sql(target regclass) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
  t shoal.sharded_table := (SELECT s FROM shoal.sharded_table s WHERE relation = target);
  here int := shoal.this_shard();
  -- After shoal.drop_spare_rows, a row with a spare key has been given it by DDL.
  held shoal.key_set := coalesce((
    SELECT keys FROM shoal.spare WHERE keyspace = t.keyspace AND shard = here
      AND current_setting('shoal.without_spares_' || target::oid, true) IS DISTINCT FROM 'on'), '{}');
BEGIN
  IF shoal.lists_keys(shoal.strategy_of(t.keyspace)) THEN
    RETURN format('CASE WHEN %s THEN %s END', shoal.outside_sql(t, held), shoal.ask_map_sql(t));
  END IF;
  held := held + coalesce((SELECT keys FROM shoal.owners_within(t.keyspace, shoal.all_keys())
                           WHERE shard = here), '{}');
  RETURN CASE WHEN held <> shoal.all_keys() THEN shoal.outside_sql(t, held) END;
END $$;

-- The caller holds a lock that keeps writers out. A job has accounted for every row itself.
CREATE FUNCTION shoal.require_owned_rows(target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  stray text;
BEGIN
  IF current_setting('shoal.mover', true) = 'on' OR pg_relation_size(target) = 0 THEN
    RETURN;
  END IF;
  stray := shoal.stray_sql(target);
  IF stray IS NULL THEN
    RETURN;
  END IF;
  PERFORM shoal.require_latest_rows(target, 'place');
  IF shoal.has_row(target, stray) THEN
    PERFORM shoal.fail('0A000',
      format('%s holds rows on shard %s that would have to move', target, shoal.this_shard_name()),
      'Attach only empty tables, and change keys with UPDATE. If rows arrived during add_shard, '
      'run it again.');
  END IF;
END $$;
