-- Range keyspaces: making them, and splitting and merging their ranges.

-- Where ranges begin, besides the first. Neighbours may lie on one shard, which the map cannot show.
-- Home only.
CREATE TABLE shoal.range_bound (
  keyspace text,
  locator bytea,
  is_automatic boolean NOT NULL DEFAULT false,
  PRIMARY KEY (keyspace, locator)
);

-- A range also begins where the owner changes, as after a revert, unless that is for a pinned key.
CREATE VIEW shoal.listed_range (keyspace, keys) AS
SELECT keyspace,
       shoal.key_range(locator, lead(locator) OVER (PARTITION BY keyspace ORDER BY locator))
FROM (SELECT keyspace, locator FROM shoal.range_bound
      UNION
      SELECT name, lower(r)
      FROM (SELECT name FROM shoal.keyspace WHERE strategy = 'range' OFFSET 0) AS k,
           shoal.pinned_keys(name) AS pinned, shoal.future_owners(name, shoal.all_keys()) AS o,
           unnest(o.keys) AS r
      WHERE NOT EXISTS (SELECT FROM unnest(pinned) AS pin WHERE lower(r) IN (lower(pin), upper(pin))
                                                             OR pin @> lower(r))) AS bound;

-- A key that was moved alone cuts its range in three.
CREATE VIEW shoal.range_placement (keyspace, shard, lower_bound, upper_bound, bounds, low) AS
SELECT k.name, p.shard, shoal.show_bound(family, lower(part)), shoal.show_bound(family, upper(part)),
       CASE WHEN lower(part) = '' OR (shoal.decode_bound(family, lower(part))).is_past
            THEN '(' ELSE '[' END
       || CASE WHEN (shoal.decode_bound(family, upper(part))).is_past THEN ']' ELSE ')' END,
       lower(part)
FROM shoal.keyspace k
JOIN shoal.listed_range r ON r.keyspace = k.name
JOIN shoal.placement p ON p.keyspace = k.name,
LATERAL (SELECT r.keys * shoal.key_range(p.low, p.high)) AS common (part)
WHERE k.stands_for IS NULL AND NOT isempty(part);

CREATE FUNCTION shoal.range_family(key_type text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
  most_columns constant int := 8;
  written text;
  families text[] := '{}';
BEGIN
  FOREACH written IN ARRAY regexp_split_to_array(coalesce(key_type, ''), ',(?![^(]*[)])') LOOP
    families := families || shoal.range_family_of(written::regtype);
    IF families[cardinality(families)] IS NULL THEN
      PERFORM shoal.fail('0A000', format('cannot use type %s in a range key', written::regtype),
                         'Choose smallint, integer, bigint, text, varchar, uuid, date, timestamp or '
                         'timestamptz.');
    END IF;
  END LOOP;
  IF cardinality(families) > most_columns THEN
    RAISE too_many_columns USING
      MESSAGE = format('a shard key cannot have more than %s columns', most_columns);
  END IF;
  RETURN array_to_string(families, ', ');
END $$;

-- `written` is one column's name, or several with commas between them.
CREATE FUNCTION shoal.key_columns(target regclass, written text) RETURNS smallint[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
  names name[] := ARRAY[written];
  missing name;
BEGIN
  IF shoal.column_numbers(target, names) = '{}' AND written LIKE '%,%' THEN
    names := regexp_split_to_array(btrim(written), ' *, *');
  END IF;
  FOREACH missing IN ARRAY names LOOP
    IF ((shoal.column_numbers(target, ARRAY[missing]))[1] > 0) IS NOT TRUE THEN
      RAISE undefined_column USING MESSAGE =
        format('column "%s" of relation %s does not exist', missing, target);
    ELSIF cardinality(array_positions(names, missing)) > 1 THEN
      RAISE duplicate_column USING MESSAGE = format('column "%s" appears twice in the key', missing);
    END IF;
  END LOOP;
  RETURN shoal.column_numbers(target, names);
END $$;

-- The family of a key of these columns, if this kind of keyspace can have one.
CREATE FUNCTION shoal.usable_family(target regclass, key smallint[], keyspace text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
  type regtype := (shoal.base_type(target, key[1])).type;
  advice constant text := 'make a keyspace with shoal.create_keyspace(name, key_type, '
                          'strategy => ''range''), and name it.';
BEGIN
  IF shoal.strategy_of(keyspace) = 'range' THEN
    RETURN shoal.family_of_columns(target, key);
  ELSIF cardinality(key) > 1 THEN
    PERFORM shoal.fail('0A000', 'cannot hash a shard key of several columns',
                       'Choose one column, or ' || advice);
  ELSIF shoal.family_of(type) IS NULL THEN
    PERFORM shoal.fail('0A000', format('cannot use a column of type %s as a shard key', type),
      'Choose a column of type smallint, integer, bigint, text, varchar or uuid' ||
      CASE WHEN shoal.range_family_of(type) IS NULL THEN '.' ELSE ', or ' || advice END);
  END IF;
  RETURN shoal.family_of(type);
END $$;

CREATE FUNCTION shoal.require_range_keyspace(wanted text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  strategy text := (SELECT strategy FROM shoal.keyspace WHERE name = wanted AND stands_for IS NULL);
BEGIN
  IF strategy IS NULL THEN
    PERFORM shoal.fail('42704', format('keyspace %s does not exist', quote_nullable(wanted)),
                       'Make it with shoal.create_keyspace.');
  ELSIF strategy <> 'range' THEN
    PERFORM shoal.fail('42809', format('keyspace %I has no ranges', wanted),
                       'Use shoal.rebalance or shoal.move_key.');
  END IF;
END $$;

CREATE FUNCTION shoal.bound_at(keyspace text, at text) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
  family text := (SELECT k.family FROM shoal.keyspace k WHERE name = keyspace);
BEGIN
  PERFORM shoal.require_range_keyspace(keyspace);
  IF (shoal.key_values(family, at))[1] IS NULL THEN
    RAISE null_value_not_allowed USING MESSAGE = 'a range cannot begin at NULL';
  END IF;
  RETURN shoal.locate_values(family, shoal.key_values(family, at));
END $$;

-- Without the keys that were moved alone.
CREATE FUNCTION shoal.range_holding(keyspace text, locator bytea) RETURNS shoal.key_set
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT shoal.key_set(keys) - shoal.pinned_keys(r.keyspace) FROM shoal.listed_range r
          WHERE r.keyspace = range_holding.keyspace AND keys @> locator);
END $$;

-- A keyspace without tables needs no job.
CREATE FUNCTION shoal.move_range(kind text, keyspace text, keys shoal.key_set, shard int,
                                 max_rate text, keep interval) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  is_used boolean :=
    EXISTS (SELECT FROM shoal.keyspace k JOIN shoal.placed_table p ON p.keyspace = k.name
            WHERE move_range.keyspace IN (k.name, k.stands_for))
    OR EXISTS (SELECT FROM shoal.pending_goal g WHERE g.keyspace = move_range.keyspace)
    OR EXISTS (SELECT FROM shoal.spare s WHERE s.keyspace = move_range.keyspace);
BEGIN
  IF NOT is_used THEN
    PERFORM shoal.give(keyspace, keys, shard);
    PERFORM shoal.note_placement_change();
  END IF;
  RETURN shoal.start_job(kind, ARRAY[ROW(keyspace, keys, shard)::shoal.goal], max_rate, keep);
END $$;

CREATE FUNCTION shoal.split_range(keyspace text, bound bytea, shard int, max_rate text, keep interval)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO shoal.range_bound VALUES (keyspace, bound)
  ON CONFLICT ON CONSTRAINT range_bound_pkey DO UPDATE SET is_automatic = false;
  RETURN shoal.move_range('split', keyspace, shoal.range_holding(keyspace, bound), shard, max_rate, keep);
END $$;

-- The joined range goes to `shard`, or else to where its lower part is.
CREATE FUNCTION shoal.merge_ranges(keyspace text, bound bytea, shard int, max_rate text, keep interval)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  -- One that begins just past the key shows the same lower bound.
  start bytea := (SELECT lower(keys) FROM shoal.listed_range r WHERE r.keyspace = merge_ranges.keyspace
                    AND lower(keys) IN (bound, bound || E'\\xff'::bytea) ORDER BY 1 LIMIT 1);
  joined shoal.key_set := (SELECT range_agg(keys) - shoal.pinned_keys(merge_ranges.keyspace)
                           FROM shoal.listed_range r WHERE r.keyspace = merge_ranges.keyspace
                             AND start IN (lower(keys), upper(keys)));
BEGIN
  IF start IS NULL THEN
    PERFORM shoal.fail('22023', format('no range of keyspace %I begins at that key', keyspace),
                       'Give the lower_bound of a row of shoal.placements.');
  END IF;
  DELETE FROM shoal.range_bound b WHERE b.keyspace = merge_ranges.keyspace AND b.locator = start;
  RETURN shoal.move_range('merge', keyspace, joined,
    coalesce(shard, (SELECT o.shard FROM shoal.future_owners(keyspace, joined) o
                     ORDER BY lower(o.keys) LIMIT 1), 0), max_rate, keep);
END $$;

CREATE FUNCTION shoal.taker_named(wanted text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
  taker shoal.shard := shoal.shard_named(wanted);
BEGIN
  IF taker.is_draining THEN
    PERFORM shoal.refuse_draining(wanted);
  END IF;
  RETURN taker.id;
END $$;

CREATE FUNCTION shoal.split(keyspace text, at text, shard text, max_rate text DEFAULT NULL,
                            keep interval DEFAULT '1 hour') RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.begin_administration('split');
  RETURN shoal.split_range(keyspace, shoal.bound_at(keyspace, at), shoal.taker_named(shard),
                           max_rate, keep);
END $$;

CREATE FUNCTION shoal.split(keyspace text, at text, shard text, max_rate bigint,
                            keep interval DEFAULT '1 hour') RETURNS bigint LANGUAGE sql
RETURN shoal.split(keyspace, at, shard, max_rate::text, keep);

CREATE FUNCTION shoal.merge(keyspace text, at text, shard text DEFAULT NULL,
                            max_rate text DEFAULT NULL, keep interval DEFAULT '1 hour') RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.begin_administration('merge');
  RETURN shoal.merge_ranges(keyspace, shoal.bound_at(keyspace, at),
                            CASE WHEN shard IS NOT NULL THEN shoal.taker_named(shard) END,
                            max_rate, keep);
END $$;

CREATE FUNCTION shoal.merge(keyspace text, at text, shard text, max_rate bigint,
                            keep interval DEFAULT '1 hour') RETURNS bigint LANGUAGE sql
RETURN shoal.merge(keyspace, at, shard, max_rate::text, keep);
