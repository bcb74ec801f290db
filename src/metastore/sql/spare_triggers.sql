-- The triggers that a shard has while it may hold spare rows. They deal with the writes to which
-- no router adds a condition: those of triggers, functions and foreign keys.

CREATE FUNCTION shoal.is_spare(keyspace text, locator bytea) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN shoal.owner_at(keyspace, locator) <> shoal.this_shard();
END $$;

CREATE FUNCTION shoal.skip_spare() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN CASE WHEN shoal.is_own_version(OLD.xmin) THEN coalesce(NEW, OLD) END;
END $$;

-- The argument is a quick look for collisions, in hex. Without one, it would run the owner's code.
CREATE FUNCTION shoal.make_room() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  tuples text[];
BEGIN
  IF TG_ARGV[0] <> '' THEN
    EXECUTE convert_from(decode(TG_ARGV[0], 'hex'), getdatabaseencoding()) INTO tuples USING NEW;
  END IF;
  IF tuples IS DISTINCT FROM '{}' THEN
    PERFORM shoal.make_room_for(TG_RELID, NEW);
  END IF;
  RETURN NEW;
END $$;

CREATE FUNCTION shoal.make_room_for(target regclass, given record) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF shoal.evict_colliding(target, ARRAY[concat(given)]) THEN
    PERFORM shoal.evict_former_children(target, ARRAY[concat(given)]);
  END IF;
END $$;

-- On a reference table, before PostgreSQL looks for children. The argument is the foreign key.
CREATE FUNCTION shoal.drop_spare_children() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.evict_children(c, TG_RELID, ARRAY[concat(OLD)])
  FROM pg_constraint c WHERE oid = TG_ARGV[0]::oid;
  RETURN NULL;
END $$;

-- Only what PostgreSQL was built with has OIDs of fewer than five digits.
CREATE FUNCTION shoal.quick_collision_sql(target regclass) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = target AND (indisunique OR indisexclusion)
                           AND concat(indexprs, indpred) ~ '[0-9]{5}')
              OR EXISTS (SELECT FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
                         WHERE adrelid = target AND attgenerated <> '' AND adbin::text ~ '[0-9]{5}')
              OR shoal.plans_with_code(target)
            THEN '' ELSE shoal.collision_sql(target, '(SELECT ($1).*)', '') END;

-- When a new row version may collide with a spare row: in an index without the shard key, unless by
-- an id that was just drawn, or in any once its key has changed. NULL if it never does.
CREATE FUNCTION shoal.collision_conditions(target regclass, OUT on_insert text, OUT on_update text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  signatures text[] := ARRAY(SELECT signature FROM shoal.keyless_index WHERE relation = target);
  columns name[] := ARRAY(
    SELECT DISTINCT unnest(shoal.watched_columns(
             ROW(0, target, 'unique', signature, NULL, NULL)::shoal.global_index))
    FROM unnest(signatures || NULL::text) AS signature ORDER BY 1);
  -- The condition of a BEFORE trigger cannot read these.
  has_generated boolean := EXISTS (SELECT FROM pg_attribute WHERE attrelid = target
                                     AND attname = ANY (columns) AND attgenerated <> '');
BEGIN
  on_insert := (SELECT string_agg(DISTINCT CASE kind WHEN 'id' THEN shoal.doubtful_id_condition(g)
                                                     ELSE 'true' END, ' OR ')
                FROM unnest(signatures) AS listed
                LEFT JOIN shoal.global_index g ON relation = target AND signature = listed);
  IF EXISTS (SELECT FROM pg_index WHERE indrelid = target AND (indisunique OR indisexclusion)) THEN
    on_update := CASE WHEN has_generated THEN 'true' ELSE shoal.change_condition(columns) END;
  END IF;
END $$;

-- Their names put them before and after users' triggers, and before those of foreign keys.
CREATE FUNCTION shoal.spare_triggers()
RETURNS TABLE (relation regclass, name text, argument text, definition text, condition text)
LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
  holders regclass[] := ARRAY(SELECT relation FROM shoal.table_with_spares WHERE is_here);
BEGIN
  IF holders = '{}' THEN
    RETURN;
  END IF;
  RETURN QUERY
  WITH leaf AS (SELECT * FROM shoal.keyspace_table WHERE relation = ANY (holders)),
  wanted (relation, name, event, setting, passing, test, function, argument) AS (
    SELECT relation, '!shoal_spare', 'BEFORE UPDATE OR DELETE', 'shoal.moving', 'on',
           format('shoal.is_spare(%L, %s)', keyspace, shoal.locator_sql(relation, 'old.')),
           'skip_spare', ''
    FROM leaf
    UNION ALL
    SELECT relation, '~shoal_room_' || event, 'BEFORE ' || event, 'shoal.mover', 'on', test,
           'make_room', encode(convert_to(quick_look, getdatabaseencoding()), 'hex')
    FROM leaf, shoal.collision_conditions(relation), shoal.quick_collision_sql(relation) AS quick_look,
    LATERAL (VALUES ('insert', on_insert), ('update', on_update)) AS events (event, test)
    WHERE test IS NOT NULL AND quick_look IS NOT NULL
    UNION ALL
    -- The other actions only change children, which the first trigger skips.
    SELECT relation, format('A_shoal_spare_%s_%s', event, shoal.tag_of(conrelid, conname)),
           'AFTER ' || event, 'session_replication_role', 'replica', test, 'drop_spare_children',
           c.oid::text
    FROM pg_constraint c JOIN shoal.reference_table ON relation = confrelid,
    LATERAL (VALUES ('delete', confdeltype, 'true'),
                    ('update', confupdtype,
                     shoal.change_condition(shoal.column_names(confrelid, confkey))))
            AS events (event, action, test)
    WHERE conparentid = 0 AND conrelid = ANY (holders) AND action IN ('a', 'r', 'd')
  )
  SELECT relation, name || '_' || left(md5(test), 8), argument,
         format('%s ON %%s FOR EACH ROW WHEN (current_setting(%L, true) IS DISTINCT FROM %L AND (%s)) '
                'EXECUTE FUNCTION shoal.%s', event, setting, passing, replace(test, '%', '%%'), function),
         NULL
  FROM wanted;
END $$;
