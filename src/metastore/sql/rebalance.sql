-- Jobs that give keys to other shards: shoal.rebalance, drain_shard and move_key.

CREATE TYPE shoal.planned_move AS (keyspace text, source int, target int, keys shoal.key_set);

-- Where the `loose` keys of a keyspace belong. They lie on `holder`, or will.
CREATE FUNCTION shoal.rehome(space shoal.keyspace, holder shoal.shard, loose shoal.key_set)
RETURNS TABLE (shard int, keys shoal.key_set) LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF space.strategy = 'range' THEN
    RETURN QUERY SELECT ids[(turn + holder.id) % cardinality(ids) + 1], range_agg(r)
    FROM (SELECT array_agg(id ORDER BY id) FROM shoal.open_shard) AS listed (ids),
         unnest(loose) WITH ORDINALITY AS dealt (r, turn) GROUP BY 1;
  ELSIF space.strategy = 'directory'
        OR EXISTS (SELECT FROM shoal.open_shard WHERE region = holder.region) THEN
    RETURN QUERY SELECT shoal.shard_in(CASE space.strategy WHEN 'geo' THEN holder.region END, locator),
                        range_agg(shoal.key_of_hash(shoal.hash_at(locator)))
    FROM shoal.entries_within(space.name, loose) GROUP BY 1;
  ELSIF holder.is_draining THEN
    PERFORM shoal.fail('55000',
      format('cannot drain shard "%s": no other in region "%s" can take its keys of keyspace %I',
             holder.name, holder.region, space.name),
      'Add a shard to that region, or give the keys other regions with shoal.assign.');
  END IF;
END $$;

-- Plans against the map as queued jobs will leave it. Keys leave draining shards, and where
-- `levels` is set, or the placement allows nothing less, they also level the others.
CREATE FUNCTION shoal.plan_keyspace(space shoal.keyspace, levels boolean)
RETURNS SETOF shoal.planned_move LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
  is_draining boolean := EXISTS (SELECT FROM shoal.shard s WHERE s.is_draining);
  pinned shoal.key_set := shoal.pinned_keys(space.name);
BEGIN
  levels := levels AND space.strategy IN ('hash', 'geo') OR space.placement = 'modulo';
  IF NOT levels AND NOT is_draining THEN
    RETURN;
  END IF;
  RETURN QUERY
  WITH wanted AS MATERIALIZED (
    SELECT * FROM shoal.wanted_owners(space.name) WHERE space.strategy = 'hash'
  ), held AS MATERIALIZED (
    SELECT s AS holder, o.keys - pinned AS loose
    FROM shoal.future_owners(space.name, shoal.all_keys()) o JOIN shoal.shard s ON s.id = o.shard
    WHERE levels OR s.is_draining
  )
  SELECT space.name, (holder).id, shard, keys FROM held, LATERAL (
    SELECT w.shard, w.keys * loose FROM wanted w
    UNION ALL
    SELECT * FROM shoal.rehome(space, holder, loose) WHERE space.strategy <> 'hash') AS goal (shard, keys)
  WHERE shard <> (holder).id AND keys <> '{}';
END $$;

CREATE FUNCTION shoal.plan_moves(levels boolean) RETURNS shoal.planned_move[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT m FROM (SELECT k FROM shoal.keyspace k WHERE stands_for IS NULL OFFSET 0) AS shown,
                           shoal.plan_keyspace(shown.k, levels) AS m);

CREATE FUNCTION shoal.goals_of(moves shoal.planned_move[]) RETURNS shoal.goal[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT (keyspace, keys, target)::shoal.goal FROM unnest(moves));

-- A router puts this in place of a call of shoal.rebalance that has `by`; see dry_run.sql.
CREATE FUNCTION shoal.rebalance_with_sizes(sums jsonb, max_rate text DEFAULT NULL,
                                           keep interval DEFAULT '1 hour', by text DEFAULT 'slots')
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
BEGIN
  PERFORM shoal.begin_administration('rebalance');
  RETURN shoal.start_job('rebalance', shoal.goals_of(shoal.plan_rebalance(by, sums)), max_rate, keep);
END $$;

CREATE FUNCTION shoal.rebalance_with_sizes(sums jsonb, max_rate bigint, keep interval DEFAULT '1 hour',
                                           by text DEFAULT 'slots') RETURNS bigint
LANGUAGE sql RETURN shoal.rebalance_with_sizes(sums, max_rate::text, keep, by);

CREATE FUNCTION shoal.rebalance(max_rate text DEFAULT NULL, keep interval DEFAULT '1 hour',
                                by text DEFAULT 'slots') RETURNS bigint
LANGUAGE sql RETURN shoal.rebalance_with_sizes('{}', max_rate, keep, by);

CREATE FUNCTION shoal.rebalance(max_rate bigint, keep interval DEFAULT '1 hour', by text DEFAULT 'slots')
RETURNS bigint LANGUAGE sql RETURN shoal.rebalance(max_rate::text, keep, by);

CREATE FUNCTION shoal.drain_shard(name text, max_rate text DEFAULT NULL,
                                  keep interval DEFAULT '1 hour') RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  drained int;
BEGIN
  PERFORM shoal.begin_administration('drain_shard');
  drained := (shoal.shard_named(name)).id;
  UPDATE shoal.shard SET is_draining = true WHERE id = drained;
  PERFORM shoal.require_open_shard();
  PERFORM shoal.note_move_change();
  RETURN shoal.start_job('drain_shard', shoal.goals_of(shoal.plan_moves(false)), max_rate, keep,
                         jsonb_build_object('shard', drained));
END $$;

CREATE FUNCTION shoal.drain_shard(name text, max_rate bigint, keep interval DEFAULT '1 hour')
RETURNS bigint LANGUAGE sql RETURN shoal.drain_shard(name, max_rate::text, keep);

-- For a job that is being reverted.
CREATE FUNCTION shoal.end_draining(reverted bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE shoal.shard s SET is_draining = false FROM shoal.job j
  WHERE j.id = reverted AND j.kind = 'drain_shard' AND s.id = (j.arguments -> 'shard')::int;
  IF FOUND THEN
    PERFORM shoal.note_move_change();
  END IF;
END $$;

-- The set that holds just this key of a sharded table.
CREATE FUNCTION shoal.keys_of("table" regclass, key text, OUT keyspace text, OUT keys shoal.key_set)
LANGUAGE plpgsql AS $$
DECLARE
  located record := shoal.locate("table", key);
BEGIN
  keyspace := located.keyspace;
  IF "table" IS NULL OR key IS NULL THEN
    RAISE null_value_not_allowed USING MESSAGE = 'the table and the key must not be null';
  ELSIF keyspace IS NULL THEN
    PERFORM shoal.fail('42809', format('%s is not sharded', "table"), 'Distribute it first.');
  ELSIF keyspace NOT IN (SELECT name FROM shoal.keyspaces) THEN
    PERFORM shoal.fail('55006', format('a job is changing how %s is placed', "table"),
                       'Wait for it; the view shoal.jobs shows it.');
  ELSIF shoal.owner_at(keyspace, located.locator) IS NULL THEN
    PERFORM shoal.refuse_unassigned(keyspace, key);
  END IF;
  keys := CASE shoal.strategy_of(keyspace) WHEN 'range' THEN shoal.keys_beginning(located.locator)
          ELSE shoal.key_set(shoal.key_of_hash(shoal.hash_at(located.locator))) END;
END $$;

CREATE FUNCTION shoal.move_key("table" regclass, key text, shard text, max_rate text DEFAULT NULL,
                               keep interval DEFAULT '1 hour') RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  moved record;
  target shoal.shard;
  goals shoal.goal[];
BEGIN
  PERFORM shoal.begin_administration('move_key');
  moved := shoal.keys_of("table", key);
  IF shoal.salt_of("table", shoal.hash_at(lower(moved.keys))) IS NOT NULL THEN
    PERFORM shoal.fail('55000', format('cannot move key %L of %s, which is salted', key, "table"),
                       'Call shoal.unsalt first, or name another table of the keyspace.');
  END IF;
  target := shoal.shard_named(shard);
  goals := ARRAY[(moved.keyspace, moved.keys, target.id)::shoal.goal];
  PERFORM shoal.admit_goals('move_key', goals);
  -- Nothing else moves a directory's keys.
  INSERT INTO shoal.pinned_key SELECT moved.keyspace, moved.keys, target.id, move_key.key
  WHERE shoal.strategy_of(moved.keyspace) <> 'directory' ON CONFLICT DO NOTHING;
  RETURN shoal.start_job('move_key', goals, max_rate, keep);
END $$;

CREATE FUNCTION shoal.move_key("table" regclass, key text, shard text, max_rate bigint,
                               keep interval DEFAULT '1 hour') RETURNS bigint
LANGUAGE sql RETURN shoal.move_key("table", key, shard, max_rate::text, keep);

-- The next rebalance takes the key to where it would be without the pin.
CREATE FUNCTION shoal.unpin_key("table" regclass, key text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.begin_administration('unpin_key');
  DELETE FROM shoal.pinned_key p USING shoal.keys_of("table", unpin_key.key) AS k
  WHERE p.keyspace = k.keyspace AND p.keys = k.keys;
END $$;
