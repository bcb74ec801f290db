-- The sizes and counts of whole tables. A router has the other shards measure their parts, has home
-- add those up, and writes the sums into the client's query. Any role may read those anyway.

-- What stores a sharded table's rows, under names that every shard gives alike.
CREATE VIEW shoal.sharded_part (part, name) AS
WITH heap (relation, name) AS (
  SELECT stored.*
  FROM shoal.sharded_table t JOIN pg_class c ON c.oid = t.relation,
  LATERAL (VALUES (c.oid, t.relation::text), (c.reltoastrelid, t.relation || ' toast')) AS stored
  WHERE stored.column1 <> 0
)
SELECT relation, md5(name) FROM heap
UNION ALL
SELECT indexrelid, md5(CASE WHEN name LIKE '% toast' THEN name || ' index'
                            ELSE indexrelid::regclass::text END)
FROM heap JOIN pg_index ON indrelid = relation;

-- Gives [source, part, counter, number] for each counter. NULL `relations` stands for all.
CREATE FUNCTION shoal.measure(sources text[], relations oid[]) RETURNS json
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
BEGIN ATOMIC
  WITH wanted AS MATERIALIZED (
    SELECT * FROM shoal.sharded_part WHERE relations IS NULL OR part = ANY (relations)
  ), reading (source, name, counters) AS (
    SELECT source, name, CASE source
      WHEN 'pg_table_size' THEN jsonb_build_object('bytes', pg_table_size(part))
      WHEN 'pg_indexes_size' THEN jsonb_build_object('bytes', pg_indexes_size(part))
      WHEN 'pg_total_relation_size' THEN jsonb_build_object('bytes', pg_total_relation_size(part))
      WHEN 'pg_relation_size' THEN (SELECT jsonb_object_agg(fork, pg_relation_size(part, fork))
                                    FROM unnest('{main, fsm, vm, init}'::text[]) AS fork)
      WHEN 'pg_class' THEN (SELECT jsonb_build_object('reltuples', reltuples::int8,
                                                      'relpages', relpages)
                            FROM pg_class WHERE oid = part)
      WHEN 'pg_stat_all_tables' THEN (SELECT to_jsonb(s) FROM pg_stat_all_tables s
                                      WHERE relid = part)
      WHEN 'pg_stat_all_indexes' THEN (SELECT to_jsonb(s) FROM pg_stat_all_indexes s
                                       WHERE indexrelid = part) END
    FROM unnest(sources) AS source, wanted
    UNION ALL
    SELECT 'pg_database_size', '', jsonb_build_object('bytes', pg_database_size(current_database()))
    WHERE 'pg_database_size' = ANY (sources)
    UNION ALL
    SELECT 'rebalance_plan', '', shoal.keyspace_sizes() WHERE 'rebalance_plan' = ANY (sources)
  )
  -- Each shard is vacuumed and analyzed with the table, and -1 stands for an unknown number.
  SELECT json_agg(json_build_array(source, name, key, value))
  FROM reading, jsonb_each(counters)
  WHERE jsonb_typeof(value) = 'number' AND value >= '0' AND key !~ '(vacuum|analyze)_count$';
END;

-- Gives {source: {home's OID: {counter: sum}}}. The database has OID 0.
CREATE FUNCTION shoal.add_measures(shards jsonb) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
BEGIN ATOMIC
  WITH total (source, name, counter, number) AS (
    SELECT r ->> 0, r ->> 1, r ->> 2, sum((r -> 3)::numeric)
    FROM jsonb_array_elements(shards) AS shard, jsonb_array_elements(shard) AS r GROUP BY 1, 2, 3
  ), by_part AS (
    SELECT source, part, jsonb_object_agg(counter, number) AS counters
    FROM total JOIN (TABLE shoal.sharded_part UNION ALL SELECT 0, '') AS known USING (name)
    GROUP BY source, part
  )
  SELECT jsonb_object_agg(source, parts)
  FROM (SELECT source, jsonb_object_agg(part, counters) AS parts FROM by_part GROUP BY source) AS s;
END;

CREATE FUNCTION shoal.measured(sums jsonb, source text, part oid, counter text DEFAULT 'bytes')
RETURNS bigint LANGUAGE sql STABLE
RETURN coalesce((sums #>> ARRAY[source, part::text, counter])::bigint, 0);

CREATE FUNCTION shoal.pg_relation_size(sums jsonb, part regclass, fork text DEFAULT 'main')
RETURNS bigint LANGUAGE sql
RETURN pg_catalog.pg_relation_size(part, fork)
       + shoal.measured(sums, 'pg_relation_size', part, fork);

CREATE FUNCTION shoal.pg_table_size(sums jsonb, part regclass) RETURNS bigint LANGUAGE sql
RETURN pg_catalog.pg_table_size(part) + shoal.measured(sums, 'pg_table_size', part);

CREATE FUNCTION shoal.pg_indexes_size(sums jsonb, part regclass) RETURNS bigint LANGUAGE sql
RETURN pg_catalog.pg_indexes_size(part) + shoal.measured(sums, 'pg_indexes_size', part);

CREATE FUNCTION shoal.pg_total_relation_size(sums jsonb, part regclass) RETURNS bigint LANGUAGE sql
RETURN pg_catalog.pg_total_relation_size(part)
       + shoal.measured(sums, 'pg_total_relation_size', part);

CREATE FUNCTION shoal.pg_database_size(sums jsonb, database name) RETURNS bigint LANGUAGE sql
RETURN pg_catalog.pg_database_size(database)
       + CASE database WHEN current_database() THEN shoal.measured(sums, 'pg_database_size', 0)
                       ELSE 0 END;

CREATE FUNCTION shoal.pg_database_size(sums jsonb, database oid) RETURNS bigint LANGUAGE sql
RETURN pg_catalog.pg_database_size(database)
       + coalesce((SELECT shoal.measured(sums, 'pg_database_size', 0) FROM pg_database
                   WHERE oid = database AND datname = current_database()), 0);

CREATE FUNCTION shoal.pg_export_snapshot(other_shards text) RETURNS text LANGUAGE sql
RETURN pg_catalog.pg_export_snapshot() || other_shards;

-- These three put a catalog's rows together; see planner/introspection.cpp.
CREATE FUNCTION shoal.is_measured(sums jsonb, source text, part oid) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(sums -> source ? part::text, false);

CREATE FUNCTION shoal.measured_rows(sums jsonb, source text)
RETURNS TABLE (relation oid, counts jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT key::oid, value FROM jsonb_each(sums -> source);
END;

CREATE FUNCTION shoal.add_counts(own jsonb, others jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN (SELECT jsonb_object_agg(key, least(greatest((own ->> key)::numeric, 0) + value::numeric,
                                           CASE key WHEN 'relpages' THEN 2147483647 END))
        FROM jsonb_each(others));
