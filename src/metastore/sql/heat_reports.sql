-- What routers tell home of the load and of the shards' sizes; see metastore/heat_watch.h. The tables
-- are unlogged, so the keys in them reach no standby, backup or publication.

-- Each router's totals for the `seconds` before the report. They outlast the router.
CREATE UNLOGGED TABLE shoal.heat_report (
  router text PRIMARY KEY,
  made_at timestamptz NOT NULL,
  totals jsonb NOT NULL
);

CREATE UNLOGGED TABLE shoal.shard_size (
  shard int,
  measured_at timestamptz,
  bytes bigint NOT NULL,
  PRIMARY KEY (shard, measured_at)
);

-- The latest result of shoal.largest_keys.
CREATE UNLOGGED TABLE shoal.size_sample (
  shard int PRIMARY KEY,
  keys jsonb NOT NULL
);

CREATE FUNCTION shoal.load_window() RETURNS interval LANGUAGE sql IMMUTABLE RETURN interval '1 minute';
CREATE FUNCTION shoal.growth_window() RETURNS interval LANGUAGE sql IMMUTABLE RETURN interval '10 minutes';

CREATE FUNCTION shoal.report_heat(router_id text, totals jsonb) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('synchronous_commit', 'off', true);
  INSERT INTO shoal.heat_report VALUES (router_id, now(), totals)
  ON CONFLICT (router) DO UPDATE SET made_at = excluded.made_at, totals = excluded.totals;
END;

-- One router measures for all, and clears away old figures.
CREATE FUNCTION shoal.measures_shards(router_id text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF EXISTS (SELECT FROM shoal.router WHERE id < router_id AND NOT shoal.is_silent(seen_at)) THEN
    RETURN false;
  END IF;
  PERFORM set_config('synchronous_commit', 'off', true);
  DELETE FROM shoal.heat_report WHERE made_at < now() - shoal.load_window();
  DELETE FROM shoal.shard_size WHERE measured_at < now() - shoal.growth_window();
  DELETE FROM shoal.size_sample WHERE shard NOT IN (SELECT shard FROM shoal.shard_size);
  RETURN true;
END $$;

-- Judged from some 800 pages of each keyspace. Each table also has a row for its total.
-- Keys are cut as routers cut them, and those of geo keyspaces stay here.
CREATE FUNCTION shoal.largest_keys() RETURNS jsonb LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  longest constant int := 256;
  t record;
  found_keys jsonb;
  listed jsonb := '[]';
BEGIN
  FOR t IN
    SELECT relation, keyspace, strategy, key_name, (shoal.column_families(k.family))[1] AS family,
           least(1, 800 * 8192.0 / sum(size) OVER (PARTITION BY keyspace))::float8 AS share
    FROM shoal.sharded_table s JOIN shoal.keyspace k ON k.name = keyspace AND stands_for IS NULL,
         pg_relation_size(relation) AS size
    WHERE size >= 1 << 18
  LOOP
    BEGIN
      EXECUTE format($query$
        SELECT jsonb_agg(jsonb_build_object(
          'name', $2, 'keyspace', $3, 'bytes', round(bytes / $1), 'is_cut', length(value) > $5 AND $4 <> 'geo',
          'locator', encode(CASE $4 WHEN 'range' THEN substr(value, 1, $5) ELSE %s END, 'hex'),
          'value', encode(CASE $4 WHEN 'geo' THEN '' ELSE substr(value, 1, $5) END, 'hex'),
          'is_total', is_total))
        FROM (SELECT key, shoal.key_locator(key) AS value, sum(bytes) AS bytes, grouping(key) = 1 AS is_total
              FROM (%s) AS sample (key, bytes)
              GROUP BY ROLLUP (key) ORDER BY 3 DESC LIMIT 6) AS largest$query$,
        CASE t.strategy WHEN 'range' THEN 'NULL' ELSE 'int8send(shoal.key_hash(key))' END,
        shoal.reading(t.relation, format('key %s, bytes int', shoal.type_of_family(t.family)), format(
          'SELECT r.%I::%s AS key, pg_column_size(r.*) FROM ONLY %s r TABLESAMPLE SYSTEM (100 * %s)',
          t.key_name, shoal.type_of_family(t.family), t.relation, t.share)))
      INTO found_keys USING t.share, shoal.full_name(t.relation), t.keyspace, t.strategy, longest;
      listed := listed || found_keys;
    EXCEPTION WHEN insufficient_privilege THEN
      NULL;  -- Row security hides its rows from the administrator.
    END;
  END LOOP;
  RETURN listed;
END $$;

-- Samples the keys only if the size has changed by a sixteenth, and gives way to any lock.
CREATE FUNCTION shoal.measure_shard(sampled_bytes bigint, OUT bytes bigint, OUT keys jsonb)
LANGUAGE plpgsql SET lock_timeout = '20ms' AS $$
BEGIN
  bytes := pg_database_size(current_database());
  bytes := bytes - pg_total_relation_size('shoal.heat_report');
  IF abs(bytes - sampled_bytes) > bytes / 16 THEN
    keys := shoal.largest_keys();
  END IF;
EXCEPTION WHEN lock_not_available OR undefined_table OR undefined_column THEN
  NULL;
END $$;

-- A sample may outlast its tables' names, so each gets home's OID.
CREATE FUNCTION shoal.record_size(shard_id int, bytes bigint, keys jsonb) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('synchronous_commit', 'off', true);
  INSERT INTO shoal.shard_size VALUES (shard_id, now(), bytes) ON CONFLICT DO NOTHING;
  INSERT INTO shoal.size_sample
  SELECT shard_id, (
    SELECT coalesce(jsonb_agg(item || jsonb_build_object('relation', to_regclass(item ->> 'name')::oid)), '[]')
    FROM jsonb_array_elements(nullif(keys, 'null')) AS item)
  WHERE keys <> 'null'
  ON CONFLICT (shard) DO UPDATE SET keys = excluded.keys;
END;

-- Each row of each list in the reports. A router's that has fallen silent count for the part of their
-- time that is still in the window, so they fade as its clients' load builds up elsewhere.
CREATE FUNCTION shoal.reported(list text) RETURNS TABLE (item jsonb, part float8) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT item, part
  FROM (SELECT totals -> list, least(1, extract(epoch FROM made_at + shoal.load_window() - statement_timestamp())
                                        / greatest((totals -> 'seconds')::float8, 1))
        FROM shoal.heat_report WHERE made_at > statement_timestamp() - shoal.load_window() OFFSET 0)
       AS recent (items, part), jsonb_array_elements(items) AS item;
END;

-- The keyspace is empty for statements that no key confines.
CREATE VIEW shoal.keyspace_load (keyspace, shard, load) AS
SELECT item ->> 0, (item -> 1)::int, sum((item -> 2)::float8 * part)
FROM shoal.reported('loads') GROUP BY 1, 2;

-- By the first byte of the keys' locators.
CREATE VIEW shoal.stretch_load (keyspace, stretch, load) AS
SELECT item ->> 0, place::int - 1, sum(load::float8 * part)
FROM shoal.reported('stretches'), jsonb_array_elements(item -> 1) WITH ORDINALITY AS listed (load, place)
GROUP BY 1, 2;

-- The table is 0 for the call of a routed function. A salted key's load is divided among its ways.
CREATE VIEW shoal.key_load (relation, keyspace, locator, value, is_cut, load, writes) AS
SELECT (item ->> 0)::oid, item ->> 1, coalesce(lower(way.keys), decode(item ->> 2, 'hex')),
       decode(item ->> 3, 'hex'), (item -> 4)::boolean, (item -> 5)::float8 * part / coalesce((salt).ways, 1),
       (item -> 6)::float8 * part / coalesce((salt).ways, 1)
FROM shoal.reported('keys')
LEFT JOIN shoal.salted_key
  ON relation = (item ->> 0)::oid AND int8send((salt).hash) = decode(item ->> 2, 'hex')
LEFT JOIN shoal.each_way(salt) AS way ON true;

CREATE VIEW shoal.key_size AS
SELECT shard, relation, keyspace, decode(locator, 'hex') AS locator, decode(value, 'hex') AS value, is_cut,
       is_total, bytes
FROM shoal.size_sample, jsonb_to_recordset(keys)
  AS listed (relation oid, keyspace text, locator text, value text, is_cut boolean, is_total boolean, bytes float8);
