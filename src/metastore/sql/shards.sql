-- shoal.add_shard's part on home. Between joining_shards and admit_shards, the router prepares the
-- new servers on connections of its own.

CREATE FUNCTION shoal.without_password(url text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN url ~ '^postgres(ql)?://'
  THEN rtrim(regexp_replace(regexp_replace(url, '(?<=[?&])password=[^&]*&?', '', 'g'),
                            '^([a-z]+://[^:/@]*):[^?]*@', '\1@'), '?&')
  ELSE btrim(regexp_replace(url, '(^|\s)password\s*=\s*(''(\\.|[^''\\])*''|(\\.|\S)*)', '', 'g'))
  END;

CREATE FUNCTION shoal.register_shard(new_name text, new_url text, new_region text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  new_id int := (SELECT count(*) FROM shoal.shard) + (SELECT count(*) FROM shoal.removed_shard);
BEGIN
  IF (octet_length(new_name) BETWEEN 1 AND 63) IS NOT TRUE THEN
    RAISE invalid_name USING MESSAGE = 'the name of a shard must be 1 to 63 bytes long';
  ELSIF (octet_length(new_url) <= 4096) IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = 'a shard needs a URL of at most 4096 bytes';
  ELSIF EXISTS (SELECT FROM shoal.shard WHERE name = new_name) THEN
    RAISE duplicate_object USING MESSAGE = format('shard "%s" already exists', new_name);
  ELSIF new_id >= 1024 THEN
    RAISE program_limit_exceeded
    USING MESSAGE = 'a cluster can have at most 1024 shards, counting those that have been removed';
  END IF;
  INSERT INTO shoal.shard (id, name, url, region)
  VALUES (new_id, new_name, shoal.without_password(new_url), new_region);
END $$;

CREATE FUNCTION shoal.found_cluster(home_name text, home_url text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.register_shard(home_name, home_url, NULL);
  UPDATE shoal.shard SET instance = (SELECT instance FROM shoal.cluster);
  UPDATE shoal.state SET version = 1, roles_digest = shoal.roles_digest();
  PERFORM shoal.ensure_keyspace('shoal_index', 'integer');
  PERFORM shoal.save_definitions();
END $$;

-- A visible row whose writer is still in progress is this transaction's own.
CREATE FUNCTION shoal.is_own_write(writer xid) RETURNS boolean LANGUAGE sql
RETURN CASE WHEN age(writer) BETWEEN -1000000 AND 0
  THEN pg_xact_status((pg_current_xact_id()::text::bigint - age(writer))::text::xid8)
       = 'in progress'
  ELSE false END;

CREATE FUNCTION shoal.has_uncommitted_ddl() RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT FROM shoal.own_lock
               WHERE mode = 'AccessExclusiveLock' AND locktype IN ('relation', 'object'))
    OR EXISTS (SELECT FROM pg_trigger WHERE shoal.is_own_write(xmin)
                                        AND oid NOT IN (SELECT oid FROM shoal.present_trigger))
    OR EXISTS (SELECT FROM pg_class
               WHERE CASE WHEN relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r'
                           AND relname !~ 'depend|trigger|statistic$|_data$|largeobject'
                           AND has_table_privilege(oid, 'SELECT')
                          THEN shoal.has_row(oid, 'shoal.is_own_write(xmin)') END);

CREATE FUNCTION shoal.add_shard(name text, url text, region text DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.begin_administration('add_shard');
  IF NOT shoal.sees_latest_commits() THEN
    PERFORM shoal.fail('0A000', 'cannot add a shard at this isolation level',
                       'Do it in a READ COMMITTED transaction.');
  END IF;
  PERFORM shoal.note_placement_change();
  UPDATE shoal.placement_state SET shards_version = version;
  -- The schema is copied on another connection, which sees only what has been committed.
  IF shoal.has_uncommitted_ddl() THEN
    PERFORM shoal.fail('0A000', 'cannot add a shard after other changes to the schema',
                       'Commit them first, or call shoal.add_shard before them.');
  END IF;
  PERFORM shoal.register_shard(name, url, region);
  RETURN NULL;
END $$;

CREATE FUNCTION shoal.joining_shards(secret text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret);
  RETURN (SELECT shoal.pack(json_agg(s ORDER BY id)) FROM shoal.shard s
          HAVING bool_or(instance IS NULL));
END $$;

CREATE FUNCTION shoal.occupied_keyspaces() RETURNS SETOF text LANGUAGE sql
BEGIN ATOMIC
  SELECT name FROM shoal.keyspace k
  WHERE EXISTS (SELECT FROM shoal.sharded_table t
                WHERE CASE WHEN t.keyspace = k.name THEN shoal.has_row(t.relation) END)
     OR name = 'shoal_index' AND (EXISTS (SELECT FROM shoal.unique_entry)
                                  OR EXISTS (SELECT FROM shoal.lookup_entry));
END;

-- `prepared` has each new shard's instance, and the keyspaces that hold rows on other shards.
CREATE FUNCTION shoal.admit_shards(secret text, prepared text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  given jsonb := shoal.unpack(prepared);
BEGIN
  PERFORM shoal.require_router(secret);
  UPDATE shoal.shard SET instance = (given -> 'instances' ->> id::text)::uuid, needs_copies = true
  WHERE instance IS NULL;
  PERFORM shoal.spread(name)
  FROM (SELECT name FROM shoal.keyspace WHERE NOT given -> 'occupied' ? name
        EXCEPT SELECT shoal.occupied_keyspaces()) AS empty;
END $$;
