-- Carries the map from home to every shard, and their OIDs back.
-- Placements travel only in the transaction that changes them, which has the cluster to itself.
-- Otherwise each shard works from its stored map, so concurrent DDL meets only at commit.

-- Names count too: a pooled connection may act as a role whose name has passed to another.
CREATE FUNCTION shoal.roles_digest() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT bit_xor(shoal.text_stamp(fact))
          FROM (SELECT s::text FROM pg_db_role_setting s
                UNION ALL SELECT concat(oid, ' ', rolname) FROM pg_roles) AS facts (fact));
END $$;

CREATE FUNCTION shoal.describe_placements() RETURNS json LANGUAGE sql STABLE
RETURN json_build_object(
  'shards', (SELECT json_agg(s) FROM shoal.shard s),
  'keyspaces', (SELECT coalesce(json_agg(k), '[]') FROM shoal.keyspace k),
  'ranges', (SELECT coalesce(json_agg(p), '[]') FROM shoal.placement p),
  'scopes', shoal.describe_scopes(),
  'moves', shoal.describe_moves(),
  'copies', shoal.describe_second_copies(),
  'tables', (SELECT coalesce(json_agg(t), '[]')
             FROM (SELECT relation, keyspace, shoal.column_names(relation, key) AS key, sub_family, salts
                   FROM shoal.placed_table JOIN pg_class ON oid = relation) AS t));

CREATE FUNCTION shoal.store_placements(placements jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM shoal.shard;
  INSERT INTO shoal.shard
  SELECT * FROM jsonb_populate_recordset(NULL::shoal.shard, placements -> 'shards');
  DELETE FROM shoal.keyspace;
  INSERT INTO shoal.keyspace
  SELECT * FROM jsonb_populate_recordset(NULL::shoal.keyspace, placements -> 'keyspaces');
  PERFORM shoal.store_ranges(placements -> 'ranges');
  PERFORM shoal.store_second_copies(nullif(placements -> 'copies', 'null'));
  PERFORM shoal.follow_relabelling(placements -> 'tables');
  INSERT INTO shoal.placed_table (relation, keyspace, key)
  SELECT relation, keyspace, shoal.column_numbers(relation, key)
  FROM jsonb_to_recordset(placements -> 'tables')
       AS t (relation regclass, keyspace text, key name[])
  WHERE relation NOT IN (SELECT p.relation FROM shoal.placed_table p);
  PERFORM shoal.store_salts(placements -> 'tables');
  PERFORM shoal.store_scopes(placements -> 'scopes');
  PERFORM shoal.store_moves(placements -> 'moves');

  PERFORM FROM shoal.shard s JOIN shoal.cluster c ON c.shard = s.id AND c.instance = s.instance;
  IF NOT FOUND THEN
    PERFORM shoal.fail('55000', 'this server is not the shard that the router takes it for',
                       'Restart the router, and run the transaction again.');
  END IF;
END $$;

CREATE VIEW shoal.user_object AS
SELECT false AS is_type, relation::oid AS object FROM shoal.user_relation
WHERE kind NOT IN ('i', 'I', 'c')
UNION ALL
SELECT true, oid FROM pg_type WHERE typnamespace IN (SELECT oid FROM shoal.user_schema);

CREATE FUNCTION shoal.forget_dropped() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM shoal.placed_table WHERE relation::oid NOT IN (SELECT oid FROM pg_class);
  DELETE FROM shoal.keyless_table;
  IF shoal.this_shard() = 0 THEN
    DELETE FROM shoal.oid_map WHERE (is_type, home_oid) NOT IN (TABLE shoal.user_object);
  ELSE
    DELETE FROM shoal.reported_oid WHERE (is_type, object) NOT IN (TABLE shoal.user_object);
  END IF;
END $$;

CREATE FUNCTION shoal.export_map(secret text, final boolean) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  new_version bigint;
  has_new_shards boolean := EXISTS (SELECT FROM shoal.shard WHERE needs_copies);
  concurrent_stamp bigint;
  changed regclass[];
  indexes json;
  placements json;
BEGIN
  PERFORM shoal.require_router(secret);
  IF final THEN
    -- First, so that what follows sees every earlier commit.
    UPDATE shoal.state SET version = version + 1 RETURNING version INTO new_version;
    UPDATE shoal.state SET roles_version = roles_version + 1, roles_digest = shoal.roles_digest()
    WHERE roles_digest IS DISTINCT FROM shoal.roles_digest();
  END IF;
  PERFORM shoal.follow_sources(final);
  IF final THEN
    PERFORM shoal.save_definitions();
    PERFORM shoal.seal_relocations();
  END IF;
  IF EXISTS (SELECT FROM shoal.shard WHERE instance IS NULL) THEN
    PERFORM shoal.fail('0A000', 'the router did not see a call of shoal.add_shard',
                       'Call it in a plain SELECT, not from a function.');
  END IF;
  concurrent_stamp := shoal.concurrent_stamp();
  PERFORM shoal.unplace_keyless();
  PERFORM shoal.adopt_partitions();
  PERFORM shoal.compare_layouts();
  changed := shoal.unsettled_relations();
  PERFORM shoal.check_schema(changed || shoal.settled_by_transaction(), final);
  PERFORM shoal.export_directories();
  PERFORM shoal.queue_copies();
  indexes := shoal.export_indexes(shoal.without_bare(changed), has_new_shards);
  PERFORM shoal.refuse_geo_indexes();
  IF shoal.changed_placements() OR shoal.changed_moves() THEN
    placements := shoal.describe_placements();
  END IF;
  RETURN shoal.pack(json_strip_nulls(json_build_object(
    'version', new_version, 'indexes', indexes, 'placements', placements,
    'concurrent_stamp', concurrent_stamp)));
END $$;

-- Reports the objects that home has not heard of. A rename changes no OID, so once is enough.
CREATE FUNCTION shoal.install_map(secret text, map text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  given jsonb := shoal.unpack(map);
  is_home boolean := shoal.this_shard() = 0;
  -- Home's checks began with the export.
  concurrent_stamp bigint := CASE WHEN is_home THEN (given ->> 'concurrent_stamp')::bigint
                                  ELSE shoal.concurrent_stamp() END;
  report json;
BEGIN
  PERFORM shoal.require_router(secret);
  IF NOT is_home THEN
    -- Also waits for an earlier change that has committed on home and is still prepared here.
    UPDATE shoal.state SET version = coalesce((given ->> 'version')::bigint, version)
    WHERE given ?| '{version, placements}';
    PERFORM shoal.unplace_keyless();
    IF given ? 'placements' THEN
      PERFORM shoal.store_placements(given -> 'placements');
    END IF;
    PERFORM shoal.adopt_partitions();
    PERFORM shoal.follow_sources(given ? 'version');
  END IF;
  IF given ? 'version' THEN
    PERFORM shoal.forget_dropped();
  END IF;
  PERFORM shoal.store_indexes(given -> 'indexes');
  PERFORM shoal.reconcile_guards(given ? 'placements', concurrent_stamp);
  PERFORM shoal.fill_indexes();

  IF NOT is_home THEN
    WITH fresh AS (
      INSERT INTO shoal.reported_oid (TABLE shoal.user_object EXCEPT TABLE shoal.reported_oid)
      ON CONFLICT DO NOTHING RETURNING *
    )
    SELECT json_agg(json_build_array(is_type, object, CASE WHEN is_type THEN object::regtype::text
                                                           ELSE object::regclass::text END))
    INTO report FROM fresh;
  END IF;
  RETURN shoal.pack(report);
END $$;

CREATE FUNCTION shoal.record_report(secret text, shard_id int, report text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret);
  INSERT INTO shoal.oid_map
  SELECT shard_id, is_type, home_oid, (item ->> 1)::oid
  FROM jsonb_array_elements(shoal.unpack(report)) item,
  LATERAL (SELECT (item -> 0)::boolean) AS class (is_type),
  LATERAL (SELECT CASE WHEN is_type THEN to_regtype(item ->> 2)::oid
                       ELSE to_regclass(item ->> 2)::oid END) AS home (home_oid)
  WHERE home_oid IS NOT NULL
  ON CONFLICT (shard, is_type, home_oid) DO UPDATE SET shard_oid = excluded.shard_oid;
END $$;
