-- How large ranges are: for waves, and for splitting and merging ranges by size.

-- Home only.
CREATE TABLE shoal.range_limit (
  keyspace text PRIMARY KEY,
  max_size bigint NOT NULL,
  max_rate text,
  keep interval NOT NULL
);

CREATE FUNCTION shoal.auto_split(keyspace text, max_size text, max_rate text DEFAULT NULL,
                                 keep interval DEFAULT '1 hour') RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.begin_administration('auto_split');
  PERFORM shoal.require_range_keyspace(keyspace);
  IF pg_size_bytes(max_size) < 64 * 1024 THEN
    PERFORM shoal.fail('22023', 'max_size must be at least 64 kB',
                       'Give a size such as ''10GB'', or NULL to stop splitting.');
  END IF;
  PERFORM shoal.start_job('split', '{}', max_rate, keep);  -- Only checks the options.
  DELETE FROM shoal.range_limit l WHERE l.keyspace = auto_split.keyspace;
  INSERT INTO shoal.range_limit SELECT keyspace, pg_size_bytes(max_size), max_rate, keep
  WHERE max_size IS NOT NULL;
END $$;

CREATE FUNCTION shoal.stored_bytes(keyspace text) RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT coalesce(sum(pg_relation_size(relation)), 0) FROM shoal.keyspace_table t
        WHERE t.keyspace = stored_bytes.keyspace);

-- Some of the rows that this shard owns, each with the bytes of all those that it stands for. A
-- stretch of `scale` bytes gives about two hundred pages.
CREATE FUNCTION shoal.sample_keys(keyspace text, scale bigint) RETURNS TABLE (locator bytea, bytes float8)
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
  share float8 := least(1, 200 * 8192.0 / greatest(scale, 1));
  owned shoal.key_set := (SELECT keys FROM shoal.owners_within(keyspace, shoal.all_keys())
                          WHERE shard = shoal.this_shard());
  sampled regclass;
BEGIN
  FOR sampled IN SELECT relation FROM shoal.keyspace_table t
                 WHERE t.keyspace = sample_keys.keyspace AND owned IS NOT NULL LOOP
    RETURN QUERY EXECUTE shoal.reading(sampled, 'locator bytea, bytes float8', format(
      'SELECT %1$s AS locator, pg_column_size(r.*) / %4$s::float8 AS bytes '
      'FROM ONLY %2$s r TABLESAMPLE SYSTEM (100 * %4$s) WHERE %3$s',
      shoal.locator_sql(sampled, 'r.'), sampled, shoal.in_keys_sql(sampled, 'r.', owned), share));
  END LOOP;
END $$;

-- On their source, cuts keys into parts of a few percent of its rows, but no smaller than a megabyte.
CREATE FUNCTION shoal.range_waves(keyspace text, keys shoal.key_set, parts int)
RETURNS SETOF shoal.key_set LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH sample AS (
    SELECT locator, bytes, greatest(sum(bytes) OVER () / parts, 1 << 20) AS size
    FROM shoal.sample_keys(keyspace, shoal.stored_bytes(keyspace) / 8)
  ), ranked AS (
    SELECT locator, floor(sum(bytes) OVER (ORDER BY locator) / size) AS wave
    FROM sample WHERE keys @> locator
  ), bound (low) AS (
    SELECT ''::bytea UNION (SELECT DISTINCT ON (wave) locator FROM ranked WHERE wave > 0 ORDER BY wave, locator)
  )
  SELECT keys * shoal.key_set(part)
  FROM (SELECT shoal.key_range(low, lead(low) OVER (ORDER BY low)) FROM bound) AS cut (part)
  WHERE keys && part ORDER BY part;
END;

CREATE FUNCTION shoal.take_range_watch() RETURNS boolean LANGUAGE sql
RETURN pg_try_advisory_lock(hashtext('shoal.take_range_watch'), 0);

-- The keyspaces to look at now. While a job is under way, rows are not where they will be.
CREATE VIEW shoal.watched_keyspace AS
SELECT l.*, ARRAY(SELECT lower(keys) FROM shoal.listed_range r WHERE r.keyspace = l.keyspace ORDER BY 1)
            AS bounds,
       shoal.pinned_keys(l.keyspace) AS pinned, (SELECT coalesce(max(id), 0) FROM shoal.job) AS last_job
FROM shoal.range_limit l
WHERE l.keyspace IN (SELECT keyspace FROM shoal.placed_table)
  AND NOT EXISTS (SELECT FROM shoal.job WHERE outcome IS NULL);

-- One shard's part of a range, by its number from 1. Number 0 is all else that the shard stores.
CREATE TYPE shoal.range_measure AS (shard int, number int, bytes float8, cuts bytea[]);

-- A range that is too large gets cuts that leave room for each part to grow.
CREATE FUNCTION shoal.measure_ranges(watched shoal.watched_keyspace) RETURNS shoal.range_measure[]
LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH sample AS (
    SELECT CASE WHEN (watched).pinned @> locator THEN 0 ELSE width_bucket(locator, (watched).bounds) END
           AS number, locator, sum(bytes) AS bytes
    FROM shoal.sample_keys((watched).keyspace, (watched).max_size) GROUP BY locator
  ), summed AS (
    SELECT number, locator, sum(bytes) OVER (PARTITION BY number) AS total,
           sum(bytes) OVER (PARTITION BY number ORDER BY locator) - bytes AS before
    FROM sample
  ), part AS (
    SELECT DISTINCT ON (number, place) number, total, place, locator
    FROM summed, floor(before / total * ceil(total / (0.75 * (watched).max_size))) AS place
    ORDER BY number, place, locator
  )
  SELECT array_agg(ROW(shoal.this_shard(), number, bytes, cuts)::shoal.range_measure) FROM (
    SELECT number, total, array_agg(locator ORDER BY locator)
                            FILTER (WHERE place > 0 AND number > 0 AND total > (watched).max_size)
    FROM part GROUP BY number, total
    UNION ALL
    SELECT 0, coalesce(sum(pg_table_size(relation)), 0), NULL FROM shoal.user_relation
    WHERE kind IN ('r', 'm')
      AND relation NOT IN (SELECT relation FROM shoal.keyspace_table WHERE keyspace = (watched).keyspace)
  ) AS measured (number, bytes, cuts);
END;

-- Gives each new part to the shard that is least full by then, for its weight.
CREATE FUNCTION shoal.split_large_ranges(watched shoal.watched_keyspace, measures shoal.range_measure[])
RETURNS SETOF shoal.goal LANGUAGE plpgsql AS $$
DECLARE
  large shoal.range_measure;
  size float8;
  cut bytea;
  taker int;
BEGIN
  FOR large IN SELECT DISTINCT ON (number) * FROM unnest(measures) WHERE cuts IS NOT NULL
               ORDER BY number, bytes DESC LOOP
    INSERT INTO shoal.range_bound SELECT watched.keyspace, unnest(large.cuts), true ON CONFLICT DO NOTHING;
    size := large.bytes / (cardinality(large.cuts) + 1);
    measures := measures || ROW(large.shard, 0, size - large.bytes, NULL)::shoal.range_measure;
    FOREACH cut IN ARRAY large.cuts LOOP
      SELECT s.id INTO taker FROM shoal.open_shard s JOIN unnest(measures) m ON m.shard = s.id
      GROUP BY s.id, s.weight ORDER BY (sum(m.bytes) + size) / s.weight, s.id LIMIT 1;
      measures := measures || ROW(taker, 0, size, NULL)::shoal.range_measure;
      RETURN NEXT ROW(watched.keyspace, shoal.range_holding(watched.keyspace, cut), taker)::shoal.goal;
    END LOOP;
  END LOOP;
END $$;

-- Neighbours that together fill under a quarter of the limit join on the shard that has most of
-- their rows. A bound that was set by hand stays.
CREATE FUNCTION shoal.merge_small_ranges(watched shoal.watched_keyspace, measures shoal.range_measure[])
RETURNS SETOF shoal.goal LANGUAGE plpgsql AS $$
DECLARE
  firsts int[] := '{}';  -- For each range, the first of those that it joins.
  joined float8 := 'infinity';
  size float8;
BEGIN
  FOR own IN 1..cardinality(watched.bounds) LOOP
    size := (SELECT coalesce(sum(bytes), 0) FROM unnest(measures) WHERE number = own);
    DELETE FROM shoal.range_bound
    WHERE keyspace = watched.keyspace AND locator = watched.bounds[own] AND is_automatic
      AND joined + size < watched.max_size / 4;
    firsts[own] := CASE WHEN FOUND THEN firsts[own - 1] ELSE own END;
    joined := size + CASE WHEN FOUND THEN joined ELSE 0 END;
  END LOOP;
  RETURN QUERY
  SELECT watched.keyspace, keys,
         (SELECT o.shard FROM shoal.owners_within(watched.keyspace, keys) o
          ORDER BY o.shard IN (SELECT id FROM shoal.open_shard) DESC,
                   (SELECT sum(bytes) FROM unnest(measures) m
                    WHERE m.shard = o.shard AND firsts[m.number] = first) DESC NULLS LAST, o.shard LIMIT 1)
  FROM (SELECT first, shoal.key_set(shoal.key_range(watched.bounds[first],
                                                    watched.bounds[first + count(*)])) - watched.pinned
        FROM unnest(firsts) AS first GROUP BY first HAVING count(*) > 1) AS run (first, keys);
END $$;

-- Does nothing if anything has changed since the shards were measured.
CREATE FUNCTION shoal.resize_ranges(watched shoal.watched_keyspace, measures shoal.range_measure[])
RETURNS bigint LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
  kind text := 'merge';
  goals shoal.goal[];
BEGIN
  IF EXISTS (SELECT FROM unnest(measures) WHERE cuts IS NOT NULL) THEN
    kind := 'split';
  ELSIF NOT EXISTS (
    SELECT FROM shoal.range_bound b, array_position(watched.bounds, b.locator) AS own
    WHERE b.keyspace = watched.keyspace AND b.is_automatic
      AND (SELECT coalesce(sum(bytes), 0) FROM unnest(measures) WHERE number IN (own - 1, own))
          < watched.max_size / 4) THEN
    RETURN NULL;
  END IF;
  LOCK shoal.cluster IN EXCLUSIVE MODE;
  IF NOT EXISTS (SELECT FROM shoal.watched_keyspace w WHERE w::text = watched::text) THEN
    RETURN NULL;
  ELSIF kind = 'split' THEN
    goals := ARRAY(SELECT g FROM shoal.split_large_ranges(watched, measures) g);
  ELSE
    goals := ARRAY(SELECT g FROM shoal.merge_small_ranges(watched, measures) g);
  END IF;
  RETURN shoal.start_job(kind, goals, watched.max_rate, watched.keep);
EXCEPTION WHEN lock_not_available THEN
  RETURN NULL;
END $$;
