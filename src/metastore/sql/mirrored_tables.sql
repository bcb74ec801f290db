-- Describes a table to a mirror (mirror/mirrored_table.h), which handles rows as the texts of their
-- stored columns.

CREATE VIEW shoal.stored_column AS
SELECT attrelid::regclass AS relation, attnum, attname, atttypid, attlen, attnotnull, attidentity,
       CASE WHEN atttypid < 10000 THEN atttypid ELSE (shoal.base_type(attrelid, attnum)).type END
       AS base_type
FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attgenerated = '';

CREATE FUNCTION shoal.locating_columns(target regclass) RETURNS smallint[] LANGUAGE sql STABLE
RETURN coalesce((SELECT key FROM shoal.placed_table WHERE relation = target),
                shoal.column_numbers(target, '{hash}'));

-- The indexes through which a row can be found by its stored columns.
CREATE VIEW shoal.row_index AS
SELECT indrelid::regclass AS relation, indexrelid AS index, indisunique, indclass, indcollation,
       indkey, usable.columns, names_row,
       names_row AND usable.columns @> shoal.locating_columns(indrelid)
         AND CASE t.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident
                                 ELSE false END AS is_useful_identity
FROM pg_index JOIN pg_class t ON t.oid = indrelid JOIN pg_class i ON i.oid = indexrelid
JOIN pg_am am ON am.oid = i.relam,
LATERAL (SELECT array_agg(attnum), bool_and(attnotnull) AND count(*) = indnkeyatts
         FROM unnest((indkey::int2[])[:indnkeyatts - 1]) AS number
         JOIN shoal.stored_column c ON c.relation = indrelid AND attnum = number)
        AS usable (columns, is_whole),
LATERAL (SELECT indisunique AND indimmediate AND usable.is_whole) AS judged (names_row)
WHERE amname = 'btree' AND indisvalid AND indpred IS NULL AND indkey[0] = ANY (usable.columns);

-- Whether the log names each old row, and gives its shard key.
CREATE FUNCTION shoal.has_useful_identity(target regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT relreplident = 'f' FROM pg_class WHERE oid = target)
       OR EXISTS (SELECT FROM shoal.row_index WHERE relation = target AND is_useful_identity);

-- From PostgreSQL 18 on, a table with REPLICA IDENTITY FULL refuses updates and deletes once it is
-- published without its generated columns. Virtual ones cannot be published.
CREATE FUNCTION shoal.create_publication(name name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('CREATE PUBLICATION %I %s', name, CASE WHEN shoal.major_version() >= 18
                 THEN 'WITH (publish_generated_columns = stored)' END);
END $$;

CREATE FUNCTION shoal.generated_columns(target regclass, kinds "char"[] DEFAULT '{s, v}') RETURNS name[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT attname FROM pg_attribute
             WHERE attrelid = target AND attgenerated = ANY (kinds) AND NOT attisdropped);

-- Whether reading values for the table, or storing a row, may run code that its owner chose. Only
-- what PostgreSQL was built with has OIDs of fewer than five digits.
CREATE FUNCTION shoal.stores_with_code(target regclass) RETURNS boolean LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE used (type) AS (
    SELECT reltype FROM pg_class WHERE oid = target
    UNION
    SELECT part FROM used JOIN pg_type t ON t.oid = used.type,
    LATERAL (SELECT typbasetype UNION ALL SELECT typelem
             UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
             UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid))
            AS parts (part)
    WHERE part >= 16384
  ), code (tree) AS (
    SELECT conbin::text FROM pg_constraint WHERE conrelid = target OR contypid IN (TABLE used)
    UNION ALL
    SELECT concat(indexprs, indpred) FROM pg_index
    WHERE indrelid = target AND target <> 'shoal.lookup_entry'::regclass
    UNION ALL
    SELECT adbin::text FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
    WHERE adrelid = target AND attgenerated <> ''
    UNION ALL
    SELECT stxexprs::text FROM pg_statistic_ext WHERE stxrelid = target
    UNION ALL
    SELECT partexprs::text FROM pg_partitioned_table
    WHERE partrelid IN (SELECT relid FROM pg_partition_ancestors(target))
    UNION ALL
    SELECT ':funcid ' || rngsubdiff::oid FROM pg_range
    WHERE rngtypid IN (TABLE used) OR rngmultitypid IN (TABLE used)
  )
  SELECT EXISTS (
    SELECT FROM code
    WHERE tree ~ ':(funcid|opno|resulttype) [0-9]{5}|:opnos [^)]*[0-9]{5}'
       OR EXISTS (SELECT FROM regexp_matches(tree, ':funcid ([0-9]+)', 'g') AS called
                  JOIN pg_proc ON oid = called[1]::oid WHERE provolatile <> 'i' AND proname <> 'now'));
END;

-- Runs a statement of a mirror's, which gets `items` as $1 and gives one text[].
CREATE FUNCTION shoal.run_for_mirror(target regclass, runs_code boolean, statement text, items text[])
RETURNS SETOF text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  answer text[] := CASE WHEN runs_code THEN shoal.as_owner(target, statement, items)
                        ELSE shoal.run_on_path(statement, items, 'pg_catalog, pg_temp') END;
BEGIN
  RETURN QUERY SELECT unnest(answer);
END $$;

-- The nth column's text is given.cn, and its value is o.cn. `equality` compares that with the row
-- "t", for the columns by which rows are found.
CREATE FUNCTION shoal.mirrored_columns(target regclass)
RETURNS TABLE (name name, quoted text, parsed text, as_key text, equality text, is_fixed boolean,
               names_row boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH finder AS (
    SELECT * FROM shoal.row_index WHERE relation = target
    ORDER BY is_useful_identity DESC, names_row DESC, indisunique DESC, cardinality(columns) DESC, index
    LIMIT 1
  ), numbered AS (
    SELECT *, 'c' || row_number() OVER (ORDER BY attnum) AS alias,
           shoal.qualified_type(base_type) AS base,
           attnum = ANY (shoal.locating_columns(target)) AS is_key
    FROM shoal.stored_column WHERE relation = target
  )
  SELECT attname, quote_ident(attname),
         CASE WHEN atttypid < 10000 THEN format('given.%s::%s', alias, base)
              -- A NULL cast to a domain might be refused.
              ELSE format('shoal.from_text(given.%s, (NULL::%s).%I)', alias, target, attname) END,
         CASE WHEN is_key THEN format('given.%s::%s', alias, base) END,
         CASE WHEN is_key OR indexed.operator IS NOT NULL
              THEN format('t.%1$I%2$s %3$s (o.%4$s%2$s%5$s)', attname,
                          CASE WHEN base_type <> atttypid THEN '::' || base END,
                          coalesce(indexed.operator, 'OPERATOR(pg_catalog.=)'), alias,
                          ' COLLATE ' || nullif(indexed.collation_oid, 0)::regcollation) END,
         attidentity = 'a', coalesce(finder.names_row, false)
  FROM numbered LEFT JOIN finder ON true
  LEFT JOIN LATERAL (SELECT equals, collation_oid FROM shoal.index_column c
                     WHERE c.index = finder.index AND column_number = attnum LIMIT 1)
            AS indexed (operator, collation_oid) ON true
  ORDER BY attnum;
END;

-- SQL for a hash of a row's contents that is the same on every shard. Each column's hash is the
-- seed of the next. Types whose equal values can differ are hashed as text, and so is all that
-- would nest too deeply.
CREATE FUNCTION shoal.row_digest_sql(target regclass) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
  digest text := '0';
  others text;
  c record;
BEGIN
  FOR c IN
    SELECT quote_ident(attname) AS name, hashing, row_number() OVER (ORDER BY attnum) AS place
    FROM shoal.stored_column LEFT JOIN (VALUES
      ('{int2,int4}'::regtype[], 'hashint4extended(coalesce(%s::int4, 0)'),
      ('{int8}', 'hashint8extended(coalesce(%s::int8, 0)'),
      ('{text,varchar}', $sql$hashtextextended(coalesce(%s::text, '') COLLATE "C"$sql$),
      ('{timestamp}', $sql$timestamp_hash_extended(coalesce(%s::timestamp, 'epoch')$sql$),
      ('{timestamptz}', $sql$timestamp_hash_extended(coalesce(%s AT TIME ZONE interval '0', 'epoch')$sql$),
      ('{uuid}', $sql$uuid_hash_extended(coalesce(%s::uuid, '00000000000000000000000000000000')$sql$))
      AS quick (types, hashing) ON base_type = ANY (types)
    WHERE relation = target ORDER BY attnum
  LOOP
    IF c.hashing IS NULL OR c.place > 50 THEN
      others := concat_ws(', ', others, c.name);
    ELSE
      digest := format('%s, %s # (%s IS NULL)::int)', format(c.hashing, c.name), digest, c.name);
    END IF;
  END LOOP;
  RETURN coalesce('hashtextextended(concat(ROW(' || others || ')) COLLATE "C", ' || digest || ')', digest);
END $$;

-- SQL for roughly the length of a row's text, which fetches no value that is stored out of line.
CREATE FUNCTION shoal.row_size_sql(target regclass) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT format('(%s + %s)', count(*), string_agg(
                 format(CASE WHEN base_type IN ('text'::regtype, 'varchar'::regtype, 'bpchar'::regtype)
                             THEN 'coalesce(octet_length(%I), 0)::int8'
                             ELSE 'coalesce(pg_column_size(%I), 0)::int8' END, attname), ' + '))
        FROM shoal.stored_column WHERE relation = target);

CREATE FUNCTION shoal.page_count(target regclass) RETURNS bigint LANGUAGE sql
RETURN pg_relation_size(target) / current_setting('block_size')::int;

CREATE FUNCTION shoal.is_wanted_alone(target regclass) RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database
               WHERE relation = target AND mode = 'AccessExclusiveLock' AND NOT granted
                 AND datname = current_database());

-- Judged from a few hundred pages.
CREATE FUNCTION shoal.bytes_to_copy(target regclass, condition text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  share float8 := least(1, 300.0 / greatest(shoal.page_count(target), 1));
  sampled float8;
BEGIN
  EXECUTE shoal.reading(target, 'bytes float8', format(
    'SELECT sum(%s)::float8 FROM ONLY %s TABLESAMPLE SYSTEM (%s) WHERE %s',
    shoal.row_size_sql(target), target, share * 100, condition)) INTO sampled;
  RETURN coalesce(sampled / share, 0);
END $$;
