-- What routers write into the queries that they split among shards.

-- The most rows that a page can take from one shard. Bad values are left to the finishing query.
CREATE FUNCTION shoal.page_end(count bigint, skip bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN least(CASE WHEN count < 0 THEN 0 ELSE count END::numeric + greatest(skip, 0),
             9223372036854775807);

-- It is not VOLATILE, so that a condition which calls it can still become a join.
CREATE FUNCTION shoal.require_unchanged(is_unchanged boolean) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT is_unchanged THEN
    RAISE serialization_failure USING HINT = 'Run the transaction again.',
      MESSAGE = 'could not write a row whose join column changed while other shards were read';
  END IF;
  RETURN true;
END $$;

DO $$
DECLARE
  kind record;
BEGIN
  -- Unlike sum, it keeps its input's type.
  FOR kind IN VALUES ('int8', 'int8pl'), ('numeric', 'numeric_add'), ('float4', 'float4pl'),
                     ('float8', 'float8pl'), ('interval', 'interval_pl'), ('money', 'cash_pl')
  LOOP
    EXECUTE format('CREATE OR REPLACE AGGREGATE shoal.add_partials(%1$s) '
                   '(SFUNC = %2$s, STYPE = %1$s, PARALLEL = SAFE)', kind.column1, kind.column2);
  END LOOP;
  -- A value as avg adds it up.
  FOR kind IN VALUES ('int2', 'int2'), ('int4', 'int4'), ('int8', 'int8'), ('numeric', 'numeric'),
                     ('float4', 'float8'), ('float8', 'float8'), ('interval', 'interval')
  LOOP
    EXECUTE format('CREATE OR REPLACE FUNCTION shoal.as_summand(value %s) RETURNS %s '
                   'LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN value', kind.column1, kind.column2);
  END LOOP;
END $$;

-- How columns of these types and collations travel between shards, a row for each. Binary values
-- cannot go into an array if they are arrays, and mean nothing elsewhere if they hold OIDs.
CREATE FUNCTION shoal.shipping_of(types oid[], modifiers int[], declared regtype[],
                                  collations text[])
RETURNS TABLE (type_sql text, is_stranded boolean, domain text, array_type oid,
               collation_sql text, sorts_by_bytes boolean, lossy_setting text, closed_schema text)
LANGUAGE sql STABLE
BEGIN ATOMIC
  -- Inside another value, xml would lose its declaration.
  SELECT format_type(t.oid, given.modifier),
         t.typtype = 'p' OR t.oid <> 'xml'::regtype AND 'xml'::regtype = ANY (inside.parts),
         format_type(way.domain, NULL), way.array_type,
         CASE WHEN t.typcollation <> 0 THEN given.collation_name END,
         coalesce((SELECT CASE c.collprovider
                          WHEN 'd' THEN d.datlocprovider = 'c' AND d.datcollate IN ('C', 'POSIX')
                          ELSE c.collprovider = 'c' AND c.collcollate IN ('C', 'POSIX') END
                   FROM pg_collation c, pg_database d
                   WHERE c.oid = to_regcollation(given.collation_name)
                     AND d.datname = current_database()), false),
         -- A setting under which a value would not be read back as it was.
         (
           SELECT min(CASE WHEN t.typcategory IN ('A', 'C')
                            AND NOT current_setting('array_nulls')::boolean THEN 'array_nulls'
                           WHEN type IN ('float4'::regtype, 'float8'::regtype)
                            AND current_setting('extra_float_digits')::int < 1
                           THEN 'extra_float_digits'
                           WHEN type = 'xml'::regtype AND current_setting('xmloption') = 'document'
                           THEN 'xmloption'
                           -- Other styles print fields in an order that they do not read, years
                           -- that pass for times, or zones' ambiguous abbreviations.
                           WHEN current_setting('DateStyle') !~ CASE type
                             WHEN 'date'::regtype THEN '^(ISO|German, DMY|(SQL|Postgres), (DMY|MDY))'
                             WHEN 'timestamp'::regtype THEN '^(ISO|German, DMY|SQL, (DMY|MDY))'
                             WHEN 'timestamptz'::regtype THEN '^ISO' END
                           THEN 'DateStyle' END)
           FROM unnest(inside.parts) AS part (type)),
         -- A cast has to name its type.
         (SELECT min(typnamespace::regnamespace::text) FROM pg_type
          WHERE oid IN (way.domain,
                        CASE WHEN way.array_type IS NULL OR given.modifier <> -1 THEN t.oid END)
            AND NOT has_schema_privilege(typnamespace, 'USAGE'))
  FROM unnest(types, modifiers, declared, collations) WITH ORDINALITY
       AS given (type, modifier, declared, collation_name, place)
  JOIN pg_type t ON t.oid = given.type,
  LATERAL (
    -- Rows that break a NOT VALID constraint could not be cast back.
    SELECT CASE WHEN given.declared <> t.oid AND NOT EXISTS (
                  SELECT FROM pg_constraint, pg_type d WHERE d.oid = given.declared
                    AND contypid IN (d.oid, d.typbasetype) AND NOT convalidated)
                THEN given.declared::oid END,
           CASE WHEN t.typsend <> 0 AND t.typreceive <> 0 AND t.typcategory NOT IN ('A', 'C')
                 AND NOT (t.typname LIKE 'reg%' AND t.oid < 16384) AND t.oid <> 'xml'::regtype
                THEN nullif(t.typarray, 0) END) AS way (domain, array_type),
  -- The types in a value that goes as text.
  LATERAL (
    WITH RECURSIVE part (type) AS (
      SELECT t.oid WHERE way.array_type IS NULL
      UNION
      SELECT inner_type FROM part JOIN pg_type p ON p.oid = part.type,
      LATERAL (SELECT p.typelem UNION ALL SELECT p.typbasetype
               UNION ALL SELECT 'float8'::regtype WHERE p.typcategory = 'G'
               UNION ALL SELECT rngsubtype FROM pg_range WHERE p.oid IN (rngtypid, rngmultitypid)
               UNION ALL SELECT atttypid FROM pg_attribute
                         WHERE attrelid = p.typrelid AND attnum > 0) AS parts (inner_type))
    SELECT array_agg(type) FROM part) AS inside (parts)
  ORDER BY given.place;
END;
