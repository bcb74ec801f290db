-- Global indexes: which there are, and their triggers. One stands behind each unique index of a
-- sharded table that lacks the key, and each call of shoal.create_index.

-- Holds this shard's own OIDs. Indexes that differ only by name share a row, which therefore
-- outlasts a REINDEX CONCURRENTLY.
CREATE TABLE shoal.global_index (
  id bigint PRIMARY KEY DEFAULT (uuid_hash_extended(gen_random_uuid(), 0) >> 1) & (1::int8 << 52) - 1,
  relation regclass NOT NULL,
  kind text NOT NULL,  -- 'unique' and 'lookup' have entries. 'id' is unique without any.
  signature text,      -- NULL for a look-up.
  column_number smallint,  -- If it is of one plain column whose type could be a shard key's.
  pending text             -- 'add' or 'drop', until the map is installed.
);

CREATE FUNCTION shoal.signature_of(i pg_index) RETURNS text LANGUAGE sql STABLE
RETURN concat_ws('|', (i.indkey::int2[])[:i.indnkeyatts - 1], i.indclass, i.indcollation,
                 i.indnullsnotdistinct,
                 regexp_replace(concat(i.indexprs, '|', i.indpred), ':location -?[0-9]+', '', 'g'));

-- `family` is set where equality is that of a shard key. Otherwise `is_hashable` says that values
-- which the index calls equal have one hash, on every shard.
CREATE VIEW shoal.index_column AS
SELECT i.indexrelid AS index, n + 1 AS place, i.indkey[n] AS column_number,
       i.indcollation[n] AS collation_oid, c.opcintype = 'anyenum'::regtype AS is_enum,
       (SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
        FROM pg_amop JOIN pg_operator o ON o.oid = amopopr
        WHERE amopfamily = c.opcfamily AND amopstrategy = 3 AND amoplefttype = c.opcintype
          AND amoprighttype = c.opcintype) AS equals,
       CASE WHEN c.oid < 16384 AND l.collisdeterministic IS NOT FALSE
            THEN shoal.family_of(c.opcintype) END AS family,
       EXISTS (SELECT FROM pg_amop b
               JOIN pg_amop h ON h.amopopr = b.amopopr AND h.amopmethod <> b.amopmethod
               JOIN pg_opclass d ON d.opcfamily = h.amopfamily AND d.opcdefault
               JOIN pg_am am ON am.oid = d.opcmethod AND am.amname = 'hash'
               WHERE b.amopfamily = c.opcfamily AND b.amopstrategy = 3
                 AND b.amoplefttype = c.opcintype AND b.amoprighttype = c.opcintype)
       AND ((SELECT typtype FROM pg_type WHERE oid = c.opcintype) <> 'p'
            OR t.oid < 16384 AND (t.typtype IN ('r', 'm') OR shoal.family_of(t.typelem) IS NOT NULL))
       AS is_hashable
FROM pg_index i
CROSS JOIN generate_series(0, i.indnkeyatts - 1) n
JOIN pg_opclass c ON c.oid = i.indclass[n]
JOIN pg_attribute a ON a.attrelid = i.indexrelid AND a.attnum = n + 1
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_collation l ON l.oid = i.indcollation[n];

CREATE FUNCTION shoal.value_sql(index oid, place int, collation_oid oid) RETURNS text
LANGUAGE sql STABLE
RETURN concat('((', pg_get_indexdef(index, place, false), ')',
              ' COLLATE ' || nullif(collation_oid, 0)::regcollation, ')');

CREATE FUNCTION shoal.has_hashable_column(index oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
  RETURN EXISTS (SELECT FROM shoal.index_column c
                 WHERE c.index = has_hashable_column.index AND (c.is_hashable OR c.is_enum));
END $$;

-- Whether rows that conflict in the index must agree in this column of the shard key.
CREATE FUNCTION shoal.compares_column(i pg_index, key smallint, family text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  FOR n IN 0 .. i.indnkeyatts - 1 LOOP
    CONTINUE WHEN i.indkey[n] <> key;
    CONTINUE WHEN NOT (SELECT collisdeterministic FROM pg_collation WHERE oid = i.indcollation[n]);
    -- An operator class such as citext's calls different keys equal.
    IF i.indisexclusion THEN
      PERFORM FROM pg_constraint c JOIN pg_operator o ON o.oid = c.conexclop[n + 1]
      WHERE c.conrelid = i.indrelid AND c.conindid = i.indexrelid
        AND o.oprname = '=' AND shoal.range_family_of(o.oprleft) = family;
    ELSE
      PERFORM FROM pg_opclass WHERE oid = i.indclass[n] AND shoal.range_family_of(opcintype) = family;
    END IF;
    IF FOUND THEN
      RETURN true;
    END IF;
  END LOOP;
  RETURN false;
END $$;

CREATE FUNCTION shoal.compares_key(i pg_index, key smallint[], family text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  FOR place IN 1..cardinality(key) LOOP
    IF NOT shoal.compares_column(i, key[place], (shoal.column_families(family))[place]) THEN
      RETURN false;
    END IF;
  END LOOP;
  RETURN true;
END $$;

-- Unique and exclusion indexes whose conflicting rows may lie on different shards.
CREATE VIEW shoal.keyless_index AS
SELECT t.relation, t.key, i.indexrelid::regclass AS index, i.indisvalid AS is_valid,
       shoal.signature_of(i) AS signature, i.indnullsnotdistinct AS has_equal_nulls,
       CASE WHEN i.indisexclusion THEN 'it is an exclusion constraint'
            WHEN NOT i.indimmediate THEN 'it is deferrable'
            WHEN NOT shoal.has_hashable_column(i.indexrelid)
            THEN 'none of its columns can be hashed' END AS obstacle
FROM shoal.sharded_table t
JOIN pg_index i ON i.indrelid = t.relation
WHERE (i.indisunique OR i.indisexclusion) AND NOT shoal.compares_key(i, t.key, t.family);

-- One of the indexes that it stands behind.
CREATE FUNCTION shoal.local_index(g shoal.global_index) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT min(indexrelid) FROM pg_index i
          WHERE indrelid = g.relation AND indisunique AND indimmediate
            AND shoal.signature_of(i) = g.signature);
END $$;

CREATE FUNCTION shoal.only_column(index regclass) RETURNS smallint
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
  RETURN (SELECT nullif(c.column_number, 0)
          FROM pg_index i JOIN shoal.index_column c ON c.index = i.indexrelid
          WHERE i.indexrelid = only_column.index AND indnkeyatts = 1 AND indpred IS NULL
            AND c.family IS NOT NULL);
END $$;

CREATE FUNCTION shoal.is_numbered(relation regclass, number smallint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_attribute
               LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
               WHERE attrelid = relation AND attnum = number AND attnotnull AND attgenerated = ''
                 AND shoal.family_of(atttypid) = 'integer'
                 AND (attidentity <> '' OR starts_with(pg_get_expr(adbin, 0), 'nextval(')));

CREATE FUNCTION shoal.watched_columns(g shoal.global_index) RETURNS name[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
  index regclass := shoal.local_index(g);
  listed smallint[] := g.column_number
    || (SELECT key FROM shoal.placed_table WHERE relation = g.relation)
    || (SELECT (indkey::int2[])[:indnkeyatts - 1] FROM pg_index WHERE indexrelid = index);
BEGIN
  RETURN ARRAY(
    SELECT attname FROM pg_attribute
    WHERE attrelid = g.relation AND attnum > 0 AND NOT attisdropped
      -- Column 0 is the whole row.
      AND (attnum = ANY (listed) OR strpos(g.signature, format(':varattno %s ', attnum)) > 0
           OR strpos(g.signature, ':varattno 0 ') > 0)
    ORDER BY attnum);
END $$;

CREATE FUNCTION shoal.id_name(g shoal.global_index) RETURNS name LANGUAGE sql STABLE
RETURN (shoal.column_names(g.relation, ARRAY[g.column_number]))[1];

-- When an inserted row must be checked; see unique_ids.sql.
CREATE FUNCTION shoal.doubtful_id_condition(g shoal.global_index) RETURNS text LANGUAGE sql STABLE
RETURN format('(new.%1$I::text = current_setting(%2$L, true) '
              'AND new.%1$I > pg_sequence_last_value(%3$L)) IS NOT TRUE',
              shoal.id_name(g), 'shoal.fresh_' || g.id, 'shoal.mark_' || g.id);

CREATE VIEW shoal.index_trigger (relation, name, argument, definition, condition) AS
SELECT g.relation, format('B_shoal_index_%s_%s', g.id, event.name), g.id::text,
       format('AFTER %s EXECUTE FUNCTION shoal.%s', event.definition, event.function), NULL
FROM shoal.global_index g,
LATERAL (SELECT string_agg('old.' || quoted, ', '), string_agg('new.' || quoted, ', ')
         FROM unnest(shoal.watched_columns(g)) AS watched,
              replace(quote_ident(watched), '%', '%%') AS quoted) AS compared (before, after),
-- Spares the function's call for rows that only change shards.
(VALUES ($$(current_setting('shoal.moving', true) IS DISTINCT FROM 'on'
            OR current_setting('session_replication_role') <> 'replica')$$)) AS rows (are_written),
LATERAL (VALUES
  ('insert', format('INSERT ON %%s FOR EACH ROW WHEN (%s%s)',
                    CASE g.kind WHEN 'id' THEN
                      replace(shoal.doubtful_id_condition(g), '%', '%%') || ' AND ' END, are_written),
   'watch_index'),
  -- It is known by its name, and a salted table's also compares the sub-key.
  (CASE WHEN shoal.is_salted(g.relation) THEN 'salted_update' ELSE 'update' END,
   format('UPDATE ON %%s FOR EACH ROW WHEN (record_image_ne(ROW(%s), ROW(%s)))',
          before, after), 'watch_index'),
  ('delete', format('DELETE ON %%s FOR EACH ROW WHEN %s', are_written), 'watch_index'),
  ('truncate', 'TRUNCATE ON %s', 'clear_entries')) AS event (name, definition, function)
WHERE g.kind <> 'id' OR event.name NOT IN ('delete', 'truncate');

-- Without its trigger it has missed changes, or its columns have been rewritten.
CREATE FUNCTION shoal.is_kept_up(g shoal.global_index) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT count(*) FROM pg_trigger
          WHERE tgrelid = g.relation AND starts_with(tgname, format('B_shoal_index_%s_', g.id)))
         = CASE g.kind WHEN 'id' THEN 2 ELSE 4 END;
END $$;

CREATE FUNCTION shoal.lookup_family(relation regclass, number smallint) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT shoal.family_of((shoal.base_type(relation, number)).type)
        FROM pg_attribute LEFT JOIN pg_collation c ON c.oid = attcollation
        WHERE attrelid = relation AND attnum = number AND number > 0 AND NOT attisdropped
          AND c.collisdeterministic IS NOT FALSE);

-- On home. Returns what the shards are to add and drop; with `everything`, for a new shard, all.
CREATE FUNCTION shoal.export_indexes(changed regclass[], everything boolean) RETURNS json
LANGUAGE plpgsql AS $$
BEGIN
  WITH lapsed AS (
    UPDATE shoal.global_index g SET pending = 'drop'
    WHERE pending IS NULL AND relation = ANY (changed)
      AND (NOT shoal.is_kept_up(g) OR kind <> 'lookup' AND shoal.local_index(g) IS NULL)
    RETURNING *
  )
  INSERT INTO shoal.global_index (relation, kind, column_number, pending)
  SELECT relation, kind, column_number, 'add' FROM lapsed
  WHERE kind = 'lookup' AND shoal.lookup_family(relation, column_number) IS NOT NULL;

  -- A unique index of a partitioned table has the partition key, so its partitions' are enough.
  IF shoal.has_sharded(changed) THEN
    INSERT INTO shoal.global_index (relation, kind, signature, column_number, pending)
    SELECT DISTINCT relation,
           CASE WHEN shoal.is_numbered(relation, shoal.only_column(index)) AND NOT has_equal_nulls
                THEN 'id' ELSE 'unique' END,
           signature, shoal.only_column(index), 'add'
    FROM shoal.keyless_index k JOIN pg_class c ON c.oid = k.relation AND c.relkind = 'r'
    WHERE relation = ANY (changed) AND is_valid AND obstacle IS NULL AND NOT EXISTS (
      SELECT FROM shoal.global_index g
      WHERE g.relation = k.relation AND g.signature = k.signature
        AND g.pending IS DISTINCT FROM 'drop');
  END IF;

  RETURN (SELECT json_agg(json_build_object(
            'id', id, 'kind', kind, 'pending', coalesce(pending, 'add'), 'relation', relation,
            'index', shoal.local_index(g),
            'column_name', (shoal.column_names(relation, ARRAY[column_number]))[1]))
          FROM shoal.global_index g WHERE everything OR pending IS NOT NULL);
END $$;

CREATE FUNCTION shoal.store_indexes(changes jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  given record;
BEGIN
  FOR given IN
    SELECT * FROM jsonb_to_recordset(changes)
    AS t (id bigint, kind text, pending text, relation text, index text, column_name name)
  LOOP
    IF given.pending = 'drop' THEN
      DELETE FROM shoal.global_index WHERE id = given.id;
      -- A job does that afterwards: see shoal.return_home.
      PERFORM shoal.forget_entries(given.id)
      WHERE NOT (shoal.is_mover() AND to_regclass(given.relation) = ANY (shoal.relabelled()));
    ELSIF NOT EXISTS (SELECT FROM shoal.global_index WHERE id = given.id) THEN
      INSERT INTO shoal.global_index
      VALUES (given.id, given.relation::regclass, given.kind,
              (SELECT shoal.signature_of(i) FROM pg_index i WHERE indexrelid = given.index::regclass),
              (shoal.column_numbers(given.relation::regclass, ARRAY[given.column_name]))[1], 'add');
    END IF;
  END LOOP;
END $$;

-- Call once the triggers stand: creating them has locked writers out.
CREATE FUNCTION shoal.fill_indexes() RETURNS void LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  g shoal.global_index;
  item text;
  items text[];
BEGIN
  FOR g IN UPDATE shoal.global_index SET pending = NULL WHERE pending = 'add' RETURNING * LOOP
    CONTINUE WHEN shoal.awaits_checks(g.relation);
    PERFORM shoal.require_latest_rows(g.relation, 'index');
    items := '{}';
    FOR item IN EXECUTE shoal.reading(g.relation, 'item text', format(
      'SELECT concat(%L, t.*) FROM ONLY %s t WHERE %s', '+', g.relation, shoal.owned_sql(g.relation, 't.')))
    LOOP
      items := items || item;
      CONTINUE WHEN cardinality(items) < 100;
      PERFORM shoal.send(NULL, 'index_rows', g.id || ' new', items);
      items := '{}';
    END LOOP;
    PERFORM shoal.send(NULL, 'index_rows', g.id || ' new', items);
  END LOOP;
END $$;

CREATE FUNCTION shoal.lookup_column("table" regclass, "column" text, verb text) RETURNS smallint
LANGUAGE plpgsql AS $$
DECLARE
  number smallint := (shoal.column_numbers("table", ARRAY["column"::name]))[1];
BEGIN
  PERFORM shoal.begin_administration(verb);
  PERFORM shoal.require_user_table("table", 'index');
  IF (number > 0) IS NOT TRUE THEN
    RAISE undefined_column USING MESSAGE =
      format('column "%s" of relation %s does not exist', "column", "table");
  END IF;
  RETURN number;
END $$;

CREATE FUNCTION shoal.create_index("table" regclass, "column" text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  number smallint := shoal.lookup_column("table", "column", 'create_index');
BEGIN
  PERFORM FROM shoal.sharded_table t JOIN pg_class c ON c.oid = t.relation
  WHERE t.relation = "table" AND c.relkind = 'r' AND t.key_number <> number;
  IF NOT FOUND THEN
    PERFORM shoal.fail('0A000', format('cannot make a global index on %I of %s', "column", "table"),
      'Name a distributed table that is not partitioned, and another column than its shard key.');
  ELSIF shoal.lookup_family("table", number) IS NULL THEN
    PERFORM shoal.fail('0A000', format('cannot look rows up by column %I of %s', "column", "table"),
      'Choose a column of type smallint, integer, bigint, text, varchar or uuid, with a '
      'deterministic collation.');
  ELSIF "column" = ANY (shoal.generated_columns("table", '{v}')) THEN
    PERFORM shoal.fail('0A000', format('cannot look rows up by column %I of %s', "column", "table"),
                       'Choose a column that is stored: triggers do not see a virtual one.');
  END IF;
  INSERT INTO shoal.global_index (relation, kind, column_number, pending)
  SELECT "table", 'lookup', number, 'add' WHERE NOT EXISTS (
    SELECT FROM shoal.global_index
    WHERE relation = "table" AND column_number = number AND kind = 'lookup');
  RETURN NULL;
END $$;

CREATE FUNCTION shoal.drop_index("table" regclass, "column" text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  number smallint := shoal.lookup_column("table", "column", 'drop_index');
BEGIN
  UPDATE shoal.global_index SET pending = 'drop'
  WHERE relation = "table" AND column_number = number AND kind = 'lookup';
  IF NOT FOUND THEN
    RAISE undefined_object USING MESSAGE =
      format('shoal.create_index has made no index on %I of %s', "column", "table");
  END IF;
END $$;
