-- The locators of range keyspaces, as types/locator.h has them. A column gives a tag (0 for NULL, 1
-- for a negative number, otherwise 2) and then its bytes. A bound may have fewer columns than the
-- key, and may end in the byte ff, which puts it past every key that begins so.
-- A keyspace's family lists its columns' families, as in 'integer, timestamptz'.

CREATE FUNCTION shoal.key_locator(key bigint) RETURNS bytea LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(CASE WHEN key < 0 THEN E'\\x01' ELSE E'\\x02' END::bytea || int8send(key), E'\\x00');
CREATE FUNCTION shoal.key_locator(key date) RETURNS bytea LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(CASE WHEN key < '2000-01-01' THEN E'\\x01' ELSE E'\\x02' END::bytea || date_send(key),
                E'\\x00');
CREATE FUNCTION shoal.key_locator(key timestamp) RETURNS bytea LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(CASE WHEN key < '2000-01-01' THEN E'\\x01' ELSE E'\\x02' END::bytea
                || timestamp_send(key), E'\\x00');
CREATE FUNCTION shoal.key_locator(key timestamptz) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(CASE WHEN key < '2000-01-01 00:00+00' THEN E'\\x01' ELSE E'\\x02' END::bytea
                || timestamptz_send(key), E'\\x00');
CREATE FUNCTION shoal.key_locator(key uuid) RETURNS bytea LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(E'\\x02'::bytea || uuid_send(key), E'\\x00');
-- SQL_ASCII leaves the bytes as the database has them.
CREATE FUNCTION shoal.key_locator(key text) RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(E'\\x02'::bytea || convert_to(key, 'SQL_ASCII') || E'\\x00'::bytea, E'\\x00');

-- NULL for a type that cannot be a column of a range key.
CREATE FUNCTION shoal.range_family_of(type oid) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE type WHEN 'date'::regtype THEN 'date' WHEN 'timestamp'::regtype THEN 'timestamp'
                 WHEN 'timestamptz'::regtype THEN 'timestamptz' ELSE shoal.family_of(type) END;

CREATE FUNCTION shoal.column_families(family text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN string_to_array(family, ', ');

CREATE FUNCTION shoal.type_of_family(family text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'pg_catalog.' || replace(family, 'integer', 'int8');

-- The family of a key of these columns. A type that no key can have stands as it is.
CREATE FUNCTION shoal.family_of_columns(relation regclass, numbers smallint[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT string_agg(coalesce(shoal.range_family_of(type), type::regtype::text), ', '
                            ORDER BY place)
          FROM unnest(numbers) WITH ORDINALITY AS key (number, place),
               shoal.base_type(relation, number));
END $$;

CREATE FUNCTION shoal.sorts_by_bytes(rules oid) RETURNS boolean LANGUAGE sql STABLE
RETURN rules = 0 OR coalesce((
  SELECT CASE c.collprovider
    WHEN 'd' THEN d.datlocprovider = 'b' OR d.datlocprovider = 'c' AND d.datcollate IN ('C', 'POSIX')
    WHEN 'c' THEN c.collcollate IN ('C', 'POSIX') ELSE c.collprovider = 'b' END
  FROM pg_collation c, pg_database d WHERE c.oid = rules AND d.datname = current_database()), false);

-- For routers: whether each column sorts as its locators do, and whether it may hold NULL.
CREATE FUNCTION shoal.describe_key(relation regclass, numbers smallint[]) RETURNS json
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
  RETURN (SELECT json_agg(json_build_array(shoal.sorts_by_bytes(attcollation), NOT attnotnull OR EXISTS (
                            SELECT FROM pg_constraint
                            WHERE conrelid = relation AND contype = 'n' AND NOT convalidated))
                          ORDER BY array_position(numbers, attnum))
          FROM pg_attribute WHERE attrelid = relation AND attnum = ANY (numbers));
END $$;

CREATE FUNCTION shoal.locate_text(family text, value text) RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE family WHEN 'integer' THEN shoal.key_locator(value::bigint)
                   WHEN 'date' THEN shoal.key_locator(value::date)
                   WHEN 'timestamp' THEN shoal.key_locator(value::timestamp)
                   WHEN 'timestamptz' THEN shoal.key_locator(value::timestamptz)
                   WHEN 'uuid' THEN shoal.key_locator(value::uuid)
                   ELSE shoal.key_locator(value) END;

-- A key of several columns is written as a list, which is read as an array's elements are. It may
-- stand in parentheses or braces, and may leave out the last columns.
CREATE FUNCTION shoal.key_values(family text, key text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET array_nulls = on AS $$
DECLARE
  width int := cardinality(shoal.column_families(family));
  listed text[];
BEGIN
  IF width = 1 OR key IS NULL THEN
    RETURN ARRAY[key];
  END IF;
  listed := '{' || regexp_replace(key, '^ *[({](.*)[)}] *$', E'\\1') || '}';
  IF cardinality(listed) NOT BETWEEN 1 AND width OR array_ndims(listed) > 1 THEN
    RAISE invalid_parameter_value USING MESSAGE = format('"%s" is not a key of type (%s)', key, family),
      HINT = 'Separate the values by commas, and put one that holds a comma in double quotes.';
  END IF;
  RETURN listed;
END $$;

CREATE FUNCTION shoal.locate_values(family text, listed text[]) RETURNS bytea
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
  families text[] := shoal.column_families(family);
  locator bytea := '';
BEGIN
  FOR place IN 1..cardinality(listed) LOOP
    locator := locator || shoal.locate_text(families[place], listed[place]);
  END LOOP;
  RETURN locator;
END $$;

CREATE FUNCTION shoal.keys_beginning(locator bytea) RETURNS shoal.key_set
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN shoal.key_set(shoal.key_range(locator, locator || E'\\xff'::bytea));

CREATE FUNCTION shoal.decode_column(family text, bytes bytea) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
  epoch constant date := '2000-01-01';
  day constant bigint := 86400000000;
  number bigint;
  moment timestamp;
BEGIN
  IF family = 'text' THEN
    RETURN convert_from(substr(bytes, 1, length(bytes) - 1), getdatabaseencoding());
  ELSIF family = 'uuid' THEN
    RETURN encode(bytes, 'hex')::uuid::text;
  END IF;
  number := shoal.hash_at(bytes);
  IF family = 'integer' THEN
    RETURN number::text;
  ELSIF family = 'date' THEN
    number := number >> 32;
    RETURN CASE number WHEN -2147483648 THEN '-infinity' WHEN 2147483647 THEN 'infinity'
                       ELSE (epoch + number::int)::text END;
  END IF;
  moment := CASE number WHEN 1::int8 << 63 THEN '-infinity' WHEN ~(1::int8 << 63) THEN 'infinity'
            ELSE epoch + (number / day)::int + number % day * interval '1 microsecond' END;
  RETURN CASE family WHEN 'timestamp' THEN moment::text ELSE (moment AT TIME ZONE 'UTC')::text END;
END $$;

-- The values of a bound, as the session prints them.
CREATE FUNCTION shoal.decode_bound(family text, bound bytea, OUT listed text[], OUT is_past boolean)
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
  own text;
  size int;
BEGIN
  listed := '{}';
  FOREACH own IN ARRAY shoal.column_families(family) LOOP
    EXIT WHEN bound IN ('', E'\\xff');
    size := CASE WHEN get_byte(bound, 0) = 0 THEN 0
                 WHEN own = 'text' THEN position(E'\\x00'::bytea IN bound) - 1
                 WHEN own = 'uuid' THEN 16 WHEN own = 'date' THEN 4 ELSE 8 END;
    listed := array_append(listed, CASE WHEN size > 0
                                   THEN shoal.decode_column(own, substr(bound, 2, size)) END);
    bound := substr(bound, size + 2);
  END LOOP;
  is_past := bound <> '';
END $$;

-- As shoal.key_values reads it; NULL for an open end.
CREATE FUNCTION shoal.show_bound(family text, bound bytea) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT string_agg(CASE WHEN value IS NULL THEN 'NULL'
                               WHEN family NOT LIKE '%,%' OR value ~ '^[-+.:[:alnum:]]+( [-+.:[:alnum:]]+)*$'
                                    AND upper(value) <> 'NULL' THEN value
                               ELSE '"' || regexp_replace(value, E'["\\\\]', E'\\\\\\&', 'g') || '"' END,
                          ', ' ORDER BY place)
        FROM shoal.decode_bound(family, bound), unnest(listed) WITH ORDINALITY AS v (value, place));

-- Text that means the same in every session: as this one would write it in ISO style, and as all do.
CREATE FUNCTION shoal.iso_text(value anyelement) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET DateStyle = ISO
AS 'SELECT pg_catalog.concat(value)';
CREATE FUNCTION shoal.universal_text(value anyelement) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET DateStyle = ISO SET TimeZone = 'UTC'
AS 'SELECT pg_catalog.concat(value)';

-- For COPY: the binary form, in hex, of each text as this session reads it. NULL for a bad one.
CREATE FUNCTION shoal.read_moments(kind anyelement, texts text[]) RETURNS SETOF text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  family text := shoal.range_family_of(pg_typeof(kind));
  written text;
  locator bytea;
BEGIN
  FOREACH written IN ARRAY texts LOOP
    BEGIN
      locator := shoal.locate_text(family, written);
    EXCEPTION WHEN data_exception THEN
      locator := NULL;
    END;
    RETURN NEXT encode(substr(locator, 2), 'hex');
  END LOOP;
END $$;

CREATE FUNCTION shoal.key_names(relation regclass, numbers smallint[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT string_agg(quote_ident(name), ', ')
          FROM unnest(shoal.column_names(relation, numbers)) AS name);
END $$;

-- SQL for the columns of a range key, with their own collations and domains taken off.
CREATE FUNCTION shoal.key_columns_sql(placed shoal.sharded_table, prefix text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(
    SELECT format(CASE family WHEN 'text' THEN '(%s%I::pg_catalog.text COLLATE pg_catalog."C")'
                              WHEN 'integer' THEN '%s%I' ELSE '%s%I::%s' END,
                  prefix, name, shoal.type_of_family(family))
    FROM unnest(shoal.column_names(placed.relation, placed.key),
                shoal.column_families(placed.family)) AS key (name, family));
END $$;

CREATE FUNCTION shoal.range_locator_sql(placed shoal.sharded_table, prefix text) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT '(' || string_agg(format('shoal.key_locator(%s::%s)', value, shoal.type_of_family(family)),
                                 ' OPERATOR(pg_catalog.||) ') || ')'
        FROM unnest(shoal.key_columns_sql(placed, prefix), shoal.column_families(placed.family))
             AS key (value, family));

-- Compares the key's first column, which an index can answer, and the locator only where that is
-- not enough. It is never NULL.
CREATE FUNCTION shoal.in_ranges_sql(placed shoal.sharded_table, prefix text, keys shoal.key_set)
RETURNS text LANGUAGE plpgsql STABLE SET DateStyle = ISO SET TimeZone = 'UTC' SET bytea_output = hex
AS $$
DECLARE
  most_compared constant int := 8;
  nulls constant shoal.key_set := shoal.key_set(shoal.key_range('', E'\\x01'));
  subject text := (shoal.key_columns_sql(placed, prefix))[1];
  type text := shoal.type_of_family((shoal.column_families(placed.family))[1]);
  by_locator text := format('(%s OPERATOR(pg_catalog.<@) %L::shoal.key_set)',
                            shoal.range_locator_sql(placed, prefix), keys);
  is_exact boolean := cardinality(placed.key) = 1;
  compared text;
BEGIN
  IF (SELECT count(*) FROM unnest(keys)) > most_compared THEN
    RETURN by_locator;
  END IF;
  SELECT string_agg(concat_ws(' AND ', '(true', (
           SELECT string_agg(format('%s OPERATOR(pg_catalog.%s%s) %L::%s', subject, sign,
                                    CASE WHEN cardinality(listed) > 1 OR is_past = (sign = '<') THEN '=' END,
                                    listed[1], type), ' AND ')
           FROM (VALUES ('>', nullif(lower(r), E'\\x01')), ('<', upper(r))) AS edge (sign, bound),
                shoal.decode_bound(placed.family, bound)
           WHERE bound IS NOT NULL)) || ')', ' OR ')
  INTO compared FROM unnest(keys - nulls) AS r;
  is_exact := is_exact AND (NOT keys && nulls OR keys @> E'\\x00'::bytea);
  RETURN format('((%s IS %s (%s))%s)', subject,
                CASE WHEN keys && nulls THEN 'NULL OR' ELSE 'NOT NULL AND' END,
                coalesce(compared, 'false'), CASE WHEN NOT is_exact THEN ' AND ' || by_locator END);
END $$;

-- SQL for a row's key as shoal.owner_of reads it, under ISO DateStyle. Equal keys give equal text.
CREATE FUNCTION shoal.key_text_sql(placed shoal.sharded_table, prefix text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF cardinality(placed.key) = 1 AND placed.family <> 'timestamptz' OR placed.salts IS NOT NULL THEN
    RETURN format('%s%I::text', prefix, placed.key_name);
  END IF;
  RETURN (SELECT format(CASE count(*) WHEN 1 THEN '%s' ELSE 'ARRAY[%s]::text' END, string_agg(
                   format(CASE family WHEN 'timestamptz' THEN 'shoal.universal_text(%s)'
                                      ELSE '%s::text' END, value), ', '))
          FROM unnest(shoal.key_columns_sql(placed, prefix), shoal.column_families(placed.family))
               AS key (value, family));
END $$;
