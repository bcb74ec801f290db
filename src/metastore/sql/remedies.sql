-- Puts heat.sql's findings into words and SQL, for those who may read them.

-- NULL unless the bytes are text that the client can be sent.
CREATE FUNCTION shoal.as_text(bytes bytea) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM convert(bytes, getdatabaseencoding(), pg_client_encoding());
  RETURN convert_from(bytes, getdatabaseencoding());
EXCEPTION WHEN data_exception OR undefined_function THEN
  RETURN NULL;
END $$;

-- For bytes that may end within a character, or be none that the client knows.
CREATE FUNCTION shoal.as_any_text(bytes bytea, is_cut boolean) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  shown text;
BEGIN
  FOR dropped IN 0..CASE WHEN is_cut THEN 3 ELSE 0 END LOOP
    shown := coalesce(shown, shoal.as_text(substr(bytes, 1, length(bytes) - dropped)));
  END LOOP;
  RETURN coalesce(shown, encode(bytes, 'escape')) || CASE WHEN is_cut THEN '...' ELSE '' END;
END $$;

-- `exact` is as shoal.move_key takes it, or NULL. A geo key comes from home's directory.
CREATE FUNCTION shoal.name_key(f shoal.finding, OUT shown text, OUT exact text)
LANGUAGE plpgsql STABLE SET DateStyle = ISO AS $$
DECLARE
  family text := (SELECT k.family FROM shoal.keyspace k WHERE name = f.keyspace);
  bytes bytea;
BEGIN
  IF f.value = '' THEN
    f.value := (SELECT shoal.locate_text(family, keys[1]) FROM shoal.directory_entry e
                WHERE e.keyspace = f.keyspace AND e.locator = f.locator);
    f.is_cut := length(f.value) > 256;
    f.value := substr(f.value, 1, 256);
  END IF;
  IF f.value IS NULL OR get_byte(f.value, 0) = 0 THEN
    RETURN;
  ELSIF family LIKE 'text%' THEN
    bytes := rtrim(substr(f.value, 2), E'\\x00');
    IF f.is_cut OR shoal.as_text(bytes) IS NULL THEN
      shown := shoal.as_any_text(bytes, f.is_cut);
      RETURN;
    END IF;
  END IF;
  exact := shoal.show_bound(family, f.value);
  shown := exact;
END $$;

-- Whether the role could read any key of the table with a query.
CREATE FUNCTION shoal.may_see_keys(reader name, target regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN shoal.is_administrator(reader) OR EXISTS (
  SELECT FROM shoal.placed_table p JOIN pg_class c ON c.oid = relation
  WHERE relation = target AND has_schema_privilege(reader, relnamespace, 'USAGE')
    AND has_column_privilege(reader, relation, p.key[1], 'SELECT') AND NOT relrowsecurity);

-- A routed function's argument may be a key of any table in its keyspace.
CREATE FUNCTION shoal.may_see_key(reader name, f shoal.finding) RETURNS boolean LANGUAGE sql STABLE
RETURN shoal.is_administrator(reader) OR shoal.may_see_keys(reader, (f).relation) AND NOT EXISTS (
  SELECT FROM shoal.key_load l JOIN shoal.placed_table p USING (keyspace)
  JOIN pg_class c ON c.oid = p.relation AND NOT relispartition
  WHERE l.relation = 0 AND keyspace = (f).keyspace AND locator = (f).locator
    AND NOT shoal.may_see_keys(reader, p.relation));

-- A column that could be hashed instead: the key's own, or else one of the primary key's.
CREATE FUNCTION shoal.hashing_remedy(target regclass, OUT remedy text, OUT remedy_sql text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
  SELECT format('SELECT shoal.distribute(%L, %L, keyspace => %L);', shoal.full_name(target), attname, family)
  INTO remedy_sql
  FROM shoal.placed_table p JOIN pg_attribute ON attrelid = relation,
       shoal.family_of((shoal.base_type(relation, attnum)).type) AS family
  WHERE relation = target AND family IS NOT NULL
    AND (attnum = ANY (p.key) OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = relation
                                         AND contype = 'p' AND attnum = ANY (conkey)))
  ORDER BY array_position(p.key, attnum), attnum LIMIT 1;
  remedy := CASE WHEN remedy_sql IS NULL THEN 'Hash it: distribute the table by an integer, text or uuid column.'
                 ELSE 'Hash it. Scans of a range will then ask every shard.' END;
END $$;

CREATE FUNCTION shoal.salting_remedy(f shoal.finding, key text, OUT remedy text, OUT remedy_sql text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
  remedy := CASE WHEN EXISTS (SELECT FROM pg_constraint c JOIN shoal.placed_table p ON p.relation = conrelid
                              WHERE conrelid = f.relation AND contype IN ('p', 'u') AND conkey = p.key)
    THEN 'Salt it, once its one row has become several, as in a salted counter.' ELSE 'Salt it.' END;
  remedy_sql := format('SELECT shoal.salt(%L, %L, %s);', shoal.full_name(f.relation), key,
                       (SELECT least(greatest(count(*), 2), 64) FROM shoal.open_shard));
END $$;

-- Moving it must leave its new shard better off than the old one was. Otherwise the others make way.
CREATE FUNCTION shoal.moving_remedy(f shoal.finding, key text, OUT remedy text, OUT remedy_sql text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  strategy text := shoal.strategy_of(f.keyspace);
  own shoal.shard_state := (SELECT s FROM shoal.shard_state s WHERE id = f.shard);
  measure text := CASE WHEN own.is_hot AND f.load >= (own.load - own.usual_load) / 2 THEN 'load' ELSE 'size' END;
  share float8 := CASE measure WHEN 'load' THEN f.load ELSE f.bytes END;
  total float8 := CASE measure WHEN 'load' THEN own.load ELSE own.row_bytes END;
  target text := (
    SELECT name FROM shoal.shard_state,
         LATERAL (SELECT (CASE measure WHEN 'load' THEN load ELSE row_bytes END + share) / weight) AS then_ (level)
    WHERE id <> own.id AND NOT is_draining AND (strategy <> 'geo' OR region = own.region)
      AND level < 0.9 * total / own.weight
    ORDER BY level, id LIMIT 1);
BEGIN
  remedy_sql := format('SELECT shoal.move_key(%L, %L, %L);', shoal.full_name(f.relation), key,
                       coalesce(target, own.name));
  IF target IS NOT NULL THEN
    remedy := format('Move it to shard %s.', target);
  ELSIF share >= 0.9 * total THEN
    remedy := 'It has its shard almost to itself. Move it to a larger server, or salt its largest table.';
    remedy_sql := NULL;
  ELSIF strategy = 'hash' THEN
    remedy := 'Give it a shard of its own: pin it where it is, and move the other keys away.';
    remedy_sql := remedy_sql || format(' SELECT shoal.rebalance(by => %L);', measure);
  ELSE
    remedy := 'Add a shard, and move it there.';
    remedy_sql := NULL;
  END IF;
END $$;

CREATE FUNCTION shoal.explain_finding(reader name, f shoal.finding, OUT key text, OUT remedy text,
                                      OUT remedy_sql text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  exact text;
BEGIN
  IF shoal.may_see_key(reader, f) THEN
    SELECT * INTO key, exact FROM shoal.name_key(f);
  END IF;
  IF f.cause = 'rising range key' THEN
    SELECT * INTO remedy, remedy_sql FROM shoal.hashing_remedy(f.relation);
    RETURN;
  ELSIF f.cause = 'hot key' AND shoal.strategy_of(f.keyspace) = 'hash'
        AND pg_partition_root(f.relation) IS NULL
        AND f.relation NOT IN (SELECT relation FROM shoal.second_copy) THEN
    SELECT * INTO remedy, remedy_sql FROM shoal.salting_remedy(f, exact);
  ELSIF f.cause IS NOT NULL THEN
    SELECT * INTO remedy, remedy_sql FROM shoal.moving_remedy(f, exact);
  END IF;
  remedy_sql := CASE WHEN exact IS NOT NULL THEN remedy_sql END;
END $$;

-- For a shard that no one key or table explains. Its busiest keyspace decides, leaving out the load
-- that all shards have.
CREATE FUNCTION shoal.explain_shard(s shoal.shard_state, OUT cause text, OUT remedy text, OUT remedy_sql text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  busiest text := (
    SELECT keyspace FROM shoal.keyspace_load l, LATERAL (
      SELECT l.load - coalesce(avg(o.load), 0) FROM shoal.keyspace_load o
      WHERE o.keyspace = l.keyspace AND o.shard <> l.shard) AS beyond (excess)
    WHERE shard = s.id AND excess > 0 ORDER BY excess DESC LIMIT 1);
BEGIN
  cause := 'many keys';
  IF busiest = '' AND s.id = 0 THEN
    cause := 'unsharded tables';
    remedy := 'Distribute or replicate the busiest of them.';
  ELSIF shoal.strategy_of(busiest) = 'range' THEN
    remedy := format('Split its ranges of keyspace %I.', busiest);
  ELSIF shoal.lists_keys(shoal.strategy_of(busiest)) THEN
    remedy := format('Move some of its keys of keyspace %I.', busiest);
  ELSE
    remedy := 'Rebalance.';
    remedy_sql := format('SELECT shoal.rebalance(by => %L);', CASE WHEN s.is_hot THEN 'load' ELSE 'size' END);
  END IF;
END $$;

-- Views call their functions with the reader's rights, so anyone may call the three below. They answer
-- only those who may read the view.
CREATE FUNCTION shoal.may_read(reader name, view text) RETURNS boolean LANGUAGE sql STABLE
RETURN has_any_column_privilege(reader, view, 'SELECT');

CREATE FUNCTION shoal.shard_heat(warrant bytea)
RETURNS TABLE (id int, load bigint, bytes bigint, growth bigint, is_hot boolean, is_growing boolean,
               cause text, remedy text, remedy_sql text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  reader name := shoal.bearer_of(warrant);
  s shoal.shard_state;
  findings shoal.finding[];
BEGIN
  FOR s IN SELECT * FROM shoal.shard_state WHERE shoal.may_read(reader, 'shoal.shards') LOOP
    SELECT s.id, s.load, s.bytes, s.growth, s.is_hot, s.is_growing, NULL, NULL, NULL
    INTO id, load, bytes, growth, is_hot, is_growing, cause, remedy, remedy_sql;
    IF is_hot OR is_growing THEN
      findings := coalesce(findings, ARRAY(SELECT finding FROM shoal.heat_finding
                                           WHERE (finding).cause IS NOT NULL));
      SELECT f.cause, e.remedy, e.remedy_sql INTO cause, remedy, remedy_sql
      FROM (SELECT * FROM unnest(findings) AS f WHERE f.shard = s.id
            ORDER BY f.locator IS NULL DESC, CASE WHEN s.is_hot THEN f.load END DESC, f.bytes DESC NULLS LAST
            LIMIT 1) AS f, shoal.explain_finding(reader, f::shoal.finding) AS e;
      IF NOT FOUND THEN
        SELECT * INTO cause, remedy, remedy_sql FROM shoal.explain_shard(s);
      END IF;
    END IF;
    RETURN NEXT;
  END LOOP;
END $$;

CREATE FUNCTION shoal.key_heat(warrant bytea)
RETURNS TABLE ("table" regclass, key text, keyspace text, shard text, load bigint, writes bigint,
               percent numeric, bytes bigint, cause text, remedy text, remedy_sql text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  reader name := shoal.bearer_of(warrant);
BEGIN
  RETURN QUERY
  SELECT f.relation, e.key, f.keyspace, s.name, f.load::bigint, f.writes::bigint,
         round(least(100, 100 * f.load / greatest(s.load, 1))::numeric, 1), f.bytes::bigint,
         f.cause, e.remedy, e.remedy_sql
  FROM (SELECT finding FROM shoal.heat_finding
        WHERE shoal.may_read(reader, 'shoal.hot_keys') AND shoal.may_see_key(reader, finding)
        ORDER BY (finding).cause IS NULL, (finding).load DESC, (finding).bytes DESC LIMIT 100) AS top,
       LATERAL (SELECT (finding).*) AS f JOIN shoal.shard_state s ON s.id = f.shard,
       shoal.explain_finding(reader, finding) AS e
  ORDER BY f.cause IS NULL, f.load DESC, f.bytes DESC NULLS LAST;
END $$;

CREATE FUNCTION shoal.statement_heat(warrant bytea)
RETURNS TABLE (statement text, role text, calls bigint, shards numeric, load bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  reader name := shoal.bearer_of(warrant);
BEGIN
  RETURN QUERY
  SELECT shoal.as_any_text(words, false), shoal.as_any_text(author, false), runs::bigint,
         round((visits / runs)::numeric, 1), visits::bigint
  FROM (SELECT decode(item ->> 0, 'hex'), decode(item ->> 1, 'hex'), sum((item -> 2)::float8 * part),
               sum((item -> 3)::float8 * part)
        FROM shoal.reported('statements') GROUP BY 1, 2) AS summed (author, words, visits, runs)
  WHERE shoal.may_read(reader, 'shoal.statements') AND runs >= 0.5
    AND (shoal.is_administrator(reader) OR pg_has_role(reader, 'pg_read_all_stats', 'USAGE')
         OR EXISTS (SELECT FROM pg_roles WHERE rolname = shoal.as_text(author)
                                           AND pg_has_role(reader, oid, 'USAGE')))
  ORDER BY visits DESC LIMIT 100;
END $$;
