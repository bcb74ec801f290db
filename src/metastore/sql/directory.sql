-- shoal.assign, and the way of a directory's changes to the other shards and to the routers.

-- The shard that a key hashes to in a region, or in any if that is NULL. NULL if there is none.
CREATE FUNCTION shoal.shard_in(wanted_region text, locator bytea) RETURNS int
LANGUAGE plpgsql STABLE AS $$
DECLARE
  hash bigint := shoal.hash_at(locator);
BEGIN
  RETURN (SELECT id FROM shoal.open_shard WHERE region = wanted_region OR wanted_region IS NULL
          ORDER BY shoal.rendezvous_rank(hash, name, weight), id LIMIT 1);
END $$;

-- The shard that shoal.assign's `place` stands for.
CREATE FUNCTION shoal.shard_at_place(strategy text, place text, locator bytea) RETURNS int
LANGUAGE plpgsql AS $$
DECLARE
  named shoal.shard;
  hashed int;
BEGIN
  IF strategy = 'directory' THEN
    named := shoal.shard_named(place);
    IF named.is_draining THEN
      PERFORM shoal.refuse_draining(place);
    END IF;
    RETURN named.id;
  END IF;
  hashed := shoal.shard_in(place, locator);
  IF hashed IS NULL THEN
    PERFORM shoal.fail('42704', format('region "%s" has no shard that takes keys', place),
                       'Give a shard that region, with shoal.add_shard or shoal.alter_shard.');
  END IF;
  RETURN hashed;
END $$;

-- A transaction's calls share one job while they can.
CREATE FUNCTION shoal.start_assigning(goal shoal.goal, max_rate text, keep interval) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  last shoal.job := (SELECT j FROM shoal.job j ORDER BY id DESC LIMIT 1);
BEGIN
  IF (last.id, last.max_rate, last.keep, last.is_cancelled)
     IS DISTINCT FROM (shoal.counter('shoal.assigning_job'), pg_size_bytes(max_rate), keep, false)
     OR EXISTS (SELECT FROM shoal.job_goal
                WHERE job = last.id AND keyspace = goal.keyspace AND keys && goal.keys) THEN
    RETURN set_config('shoal.assigning_job',
                      shoal.start_job('assign', ARRAY[goal], max_rate, keep)::text, true);
  END IF;
  PERFORM shoal.add_goals(last.id, ARRAY[goal]);
  RETURN last.id;
END $$;

-- For a key whose hash has an entry.
CREATE FUNCTION shoal.reassign(entry shoal.directory_entry, key text, target int, max_rate text,
                               keep interval) RETURNS bigint
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  is_geo boolean := shoal.strategy_of(entry.keyspace) = 'geo';
  moving shoal.key_set := shoal.key_set(shoal.key_of_hash(shoal.hash_at(entry.locator)));
  present shoal.shard := (SELECT s FROM shoal.future_owners(entry.keyspace, moving) o
                          JOIN shoal.shard s ON s.id = o.shard);
BEGIN
  IF present.id = target
     OR is_geo AND present.region = (SELECT region FROM shoal.shard WHERE id = target) THEN
    UPDATE shoal.directory_entry
    SET keys = keys || key, parcel = shoal.counter('shoal.parcel'), changed_by = pg_current_xact_id()
    WHERE keyspace = entry.keyspace AND locator = entry.locator AND key <> ALL (keys);
    RETURN NULL;
  ELSIF entry.keys <> ARRAY[key] THEN
    PERFORM shoal.fail('0A000',
      format('cannot place key %L apart from key %L, which has the same hash',
             key, (array_remove(entry.keys, key))[1]),
      format('Assign it to "%s", or use another key.',
             CASE WHEN is_geo THEN present.region ELSE present.name END));
  END IF;
  RETURN shoal.start_assigning((entry.keyspace, moving, target), max_rate, keep);
END $$;

-- It may be called for a million rows, so only a transaction's first call takes the cluster lock.
CREATE FUNCTION shoal.assign(keyspace text, key text, place text, max_rate text DEFAULT NULL,
                             keep interval DEFAULT '1 hour') RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  space shoal.keyspace;
  located bytea;
  target int;
BEGIN
  IF shoal.counter('shoal.parcel') = 0 OR NOT shoal.caller_is_administrator() THEN
    PERFORM shoal.begin_administration('assign');
    PERFORM set_config('shoal.parcel', '1', true);
  END IF;
  SELECT * INTO space FROM shoal.keyspace k WHERE name = keyspace;
  IF NOT FOUND THEN
    RAISE undefined_object USING MESSAGE = format('keyspace "%s" does not exist', keyspace);
  ELSIF NOT shoal.lists_keys(space.strategy) THEN
    PERFORM shoal.fail('42809', format('cannot assign a key of %s keyspace %I', space.strategy, keyspace),
                       'Move it with shoal.move_key.');
  ELSIF key IS NULL OR place IS NULL THEN
    RAISE null_value_not_allowed USING MESSAGE = 'the key and its place must not be null';
  ELSIF space.family = 'integer' THEN
    key := key::bigint;
  ELSIF space.family = 'uuid' THEN
    key := key::uuid;
  END IF;
  located := shoal.hashed_locator(space.family, key);
  target := shoal.shard_at_place(space.strategy, place, located);
  INSERT INTO shoal.directory_entry
  VALUES (space.name, located, ARRAY[key], target, shoal.counter('shoal.parcel'), pg_current_xact_id())
  ON CONFLICT DO NOTHING;
  IF FOUND THEN
    RETURN NULL;
  END IF;
  RETURN (SELECT shoal.reassign(e, key, target, max_rate, keep) FROM shoal.directory_entry e
          WHERE e.keyspace = space.name AND e.locator = located);
END $$;

CREATE FUNCTION shoal.assign(keyspace text, key text, place text, max_rate bigint,
                             keep interval DEFAULT '1 hour') RETURNS bigint LANGUAGE sql
RETURN shoal.assign(keyspace, key, place, max_rate::text, keep);

CREATE VIEW shoal.assignments AS
SELECT keyspace, unnest(keys) AS key, s.name AS shard, s.region
FROM shoal.directory_entry e JOIN shoal.shard s ON s.id = e.shard
WHERE keyspace IN (SELECT name FROM shoal.keyspaces);

-- Leaves errands with the entries for which `condition` holds.
CREATE FUNCTION shoal.send_entries(to_shards int[], condition text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format($sql$
    SELECT count(shoal.send(to_shard, 'store_entries', keyspace, ARRAY[entries]))
    FROM (SELECT keyspace, json_agg(json_build_array(encode(locator, 'hex'), shard, keys))::text
          FROM (SELECT *, row_number() OVER () / 2000 AS batch FROM shoal.directory_entry
                WHERE %s) AS numbered
          GROUP BY keyspace, batch) AS packed (keyspace, entries), unnest($1) AS to_shard$sql$,
    condition) USING to_shards;
END $$;

-- An entry's shard changes only by shoal.give, which runs on every shard itself.
CREATE FUNCTION shoal.store_entries(subject text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  item text;
BEGIN
  FOREACH item IN ARRAY items LOOP
    INSERT INTO shoal.directory_entry (keyspace, locator, shard, keys)
    SELECT subject, decode(entry ->> 0, 'hex'), (entry -> 1)::int,
           ARRAY(SELECT jsonb_array_elements_text(entry -> 2))
    FROM jsonb_array_elements(item::jsonb) AS entry
    ON CONFLICT (keyspace, locator) DO UPDATE SET keys = excluded.keys;
  END LOOP;
END $$;

-- Part of exporting the map. New shards get every entry, and the others those assigned since.
CREATE FUNCTION shoal.export_directories() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  parcel bigint := shoal.counter('shoal.parcel');
BEGIN
  PERFORM shoal.extend_transits(parcel::int) WHERE parcel > 0;
  PERFORM shoal.send_entries(array_agg(id), 'true') FROM shoal.shard WHERE needs_copies
  HAVING count(*) > 0;
  IF parcel > 0 THEN
    PERFORM shoal.send_entries(array_agg(id),
                               format('changed_by = %L AND parcel = %s', pg_current_xact_id(), parcel))
    FROM shoal.shard WHERE id <> 0 AND instance IS NOT NULL AND NOT needs_copies HAVING count(*) > 0;
    PERFORM set_config('shoal.parcel', (parcel + 1)::text, true);
  END IF;
END $$;

-- For routers: a page of the entries that the snapshot `known` lacks, as catalog/directory_reader.h
-- reads it. `known` is empty at first, and so is `after` for a first page.
CREATE FUNCTION shoal.read_directories(secret text, known text, after text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
  page_size constant int := 10000;
  seen pg_snapshot := coalesce(nullif(known, ''), '1:1:');
  last text[] := string_to_array(after, ' ');
  page shoal.directory_entry[];
BEGIN
  PERFORM shoal.require_router(secret, false);
  page := ARRAY(
    SELECT (keyspace, locator, NULL, shard, NULL, changed_by)::shoal.directory_entry
    FROM shoal.directory_entry
    WHERE (changed_by, keyspace, locator)
          > (coalesce(last[1]::xid8, pg_snapshot_xmin(seen)),
             coalesce(convert_from(decode(last[2], 'hex'), 'UTF8') COLLATE "default", ''),
             coalesce(decode(last[3], 'hex'), ''))
      AND changed_by IS NOT NULL AND NOT pg_visible_in_snapshot(changed_by, seen)
    ORDER BY changed_by, keyspace, locator LIMIT page_size);
  RETURN shoal.pack(json_build_object(
    'as_of', pg_current_snapshot(),
    'last', page[page_size].changed_by || ' ' ||
            encode(convert_to(page[page_size].keyspace, 'UTF8'), 'hex') || ' ' ||
            encode(page[page_size].locator, 'hex'),
    'entries', (SELECT json_object_agg(keyspace, entries)
                FROM (SELECT keyspace, encode(string_agg(locator || int2send(shard::int2), ''), 'hex')
                      FROM unnest(page) GROUP BY keyspace) AS listed (keyspace, entries))), 'UTF8');
END $$;
