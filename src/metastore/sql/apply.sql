-- On the other shards: repeats home's changes to reference tables, in their order.
-- A copy's own triggers are disabled, except those of foreign keys from sharded tables.

-- SQL that finds the row "t" by the key of the row "old", or NULL if the table has no key.
CREATE FUNCTION shoal.key_condition(target regclass) RETURNS text LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT string_agg(format('t.%1$I OPERATOR(%2$s.%3$s) old.%1$I',
                           a.attname, o.oprnamespace::regnamespace, o.oprname), ' AND ')
  FROM pg_index i
  CROSS JOIN generate_series(0, i.indnkeyatts - 1) n
  JOIN pg_attribute a ON a.attrelid = target AND a.attnum = i.indkey[n] AND a.attnotnull
  JOIN pg_opclass c ON c.oid = i.indclass[n]
  JOIN pg_amop m ON m.amopfamily = c.opcfamily AND m.amopstrategy = 3
                AND m.amoplefttype = c.opcintype AND m.amoprighttype = c.opcintype
  JOIN pg_operator o ON o.oid = m.amopopr
  WHERE i.indrelid = target AND i.indisunique AND NOT i.indisexclusion AND i.indisvalid
    AND i.indpred IS NULL
  GROUP BY i.indexrelid, i.indnkeyatts HAVING count(*) = i.indnkeyatts
  LIMIT 1;
END;

CREATE FUNCTION shoal.stored_columns(target regclass, prefix text) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT string_agg(prefix || quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND attgenerated = '');

CREATE FUNCTION shoal.qualified_type(type oid) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT format('%s.%I', typnamespace::regnamespace, typname) FROM pg_type WHERE oid = type);

-- Reads `value` with the input function of the type of `sample`. A cast from text could be a user's
-- code, but none can be defined from cstring. A literal would show the value in errors' contexts.
CREATE FUNCTION shoal.from_text(value text, sample anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
  sample := pg_catalog.textout(value);
  RETURN sample;
END $$;

-- SQL for the text `value` as a `type`.
CREATE FUNCTION shoal.parsed(value text, type text) RETURNS text LANGUAGE sql STABLE
RETURN format(CASE WHEN starts_with(type, 'pg_catalog.') THEN '%s::%s'
                   ELSE 'shoal.from_text(%s::pg_catalog.text, NULL::%s)' END, value, type);

-- SQL for the rows of `target` whose texts are in the array $1.
CREATE FUNCTION shoal.given_rows(target regclass) RETURNS text LANGUAGE sql STABLE
RETURN format('pg_catalog.unnest(%s)', shoal.parsed('$1', target::text || '[]'));

-- The statements that change a copy. Rows are compared as text, which every type has.
CREATE FUNCTION shoal.copy_statements(
  target regclass,
  OUT inserting text,  -- $1: rows.
  OUT updating text,   -- $1: the old row, $2: the new one, $3: a tuple. Ends in "t.ctid =".
  OUT deleting text,
  OUT finding text,    -- Completes those two when the tuple is not known.
  OUT locating text)   -- $1: old rows. Finds all their tuples in one scan. NULL if there is a key.
LANGUAGE plpgsql STABLE AS $$
DECLARE
  columns text := shoal.stored_columns(target, '');
  image constant text := 'pg_catalog.concat(ROW(%s)) COLLATE pg_catalog."C"';
  present text := format(image, shoal.stored_columns(target, 't.'));
  wanted text := format(image, shoal.stored_columns(target, 'old.'));
  key text := shoal.key_condition(target);
BEGIN
  inserting := format('INSERT INTO %1$s %2$s SELECT %3$s FROM %4$s',
                      target, '(' || columns || ')', columns, shoal.given_rows(target));
  updating := format('UPDATE %1$s t SET (%2$s) = (SELECT %2$s FROM '
                     'pg_catalog.unnest(ARRAY[%3$s])) WHERE t.ctid = ',
                     target, columns, shoal.parsed('$2', target::text));
  deleting := format('DELETE FROM %s t WHERE t.ctid = ', target);
  -- Of equal rows, each writer takes one that no other has.
  finding := format('(SELECT t.ctid FROM %1$s t, pg_catalog.unnest(ARRAY[%6$s]) old '
                    'WHERE %2$s AND %3$s = %4$s LIMIT 1 %5$s)',
                    target, coalesce(key, 'true'), present, wanted,
                    CASE WHEN key IS NULL THEN 'FOR NO KEY UPDATE OF t SKIP LOCKED' END,
                    shoal.parsed('$1', target::text));
  IF key IS NULL THEN
    locating := format($sql$
      WITH wanted AS (
        SELECT given.place, CASE WHEN given.value IS NOT NULL THEN %3$s END AS image
        FROM pg_catalog.unnest($1) WITH ORDINALITY AS given (value, place),
             pg_catalog.unnest(ARRAY[%4$s]) old
      )
      SELECT pg_catalog.array_agg(tuple ORDER BY place)
      FROM (SELECT *, row_number() OVER (PARTITION BY image ORDER BY place) AS twin FROM wanted) w
      LEFT JOIN (SELECT *, row_number() OVER (PARTITION BY image) AS twin
                 FROM (SELECT t.ctid AS tuple, %2$s AS image FROM %1$s t) everything
                 WHERE image IN (SELECT image FROM wanted)) p USING (image, twin)$sql$,
      target, present, wanted, shoal.parsed('given.value', target::text));
  END IF;
END $$;

-- The previous writer of a row may have committed on home and still be prepared here.
CREATE FUNCTION shoal.change_copied_row(target regclass, statement text, old_row text, new_row text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  deadline timestamptz := clock_timestamp() + interval '15 s';
  may_appear boolean := true;
  count bigint;
BEGIN
  LOOP
    EXECUTE statement USING old_row, new_row;
    GET DIAGNOSTICS count = ROW_COUNT;
    EXIT WHEN count = 1;
    IF NOT may_appear OR NOT shoal.sees_latest_commits() OR clock_timestamp() > deadline THEN
      RAISE serialization_failure USING
        MESSAGE = pg_catalog.format('could not find a row in a copy of reference table %s', target),
        HINT = 'Run the transaction again.';
    END IF;
    may_appear := EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database());
    PERFORM pg_catalog.pg_sleep(0.002);
  END LOOP;
END $$;

-- Needs no privilege but the caller's own on the table.
CREATE FUNCTION shoal.change_copy(target regclass, kinds text[], old_rows text[], new_rows text[])
RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
  sql record := shoal.copy_statements(target);
  clearing text := format('DELETE FROM %s', target);
  tuples tid[];
  inserts text[] := '{}';
  statement text;
  count bigint;
BEGIN
  -- For the users' functions that constraints and cascades call.
  PERFORM set_config('search_path', shoal.path_of(target), true);

  IF sql.locating IS NOT NULL AND pg_catalog.num_nonnulls(VARIADIC old_rows) > 1 THEN
    EXECUTE sql.locating INTO tuples USING old_rows;
  END IF;
  FOR i IN 1 .. pg_catalog.cardinality(kinds) LOOP
    IF kinds[i] = 'CLEAR' THEN
      EXECUTE clearing;
    ELSIF kinds[i] = 'INSERT' THEN
      inserts := pg_catalog.array_append(inserts, new_rows[i]);
      CONTINUE WHEN kinds[i + 1] = 'INSERT';
      EXECUTE sql.inserting USING inserts;
      inserts := '{}';
    ELSE
      statement := CASE kinds[i] WHEN 'UPDATE' THEN sql.updating ELSE sql.deleting END;
      IF tuples[i] IS NOT NULL THEN
        EXECUTE statement || '$3' USING old_rows[i], new_rows[i], tuples[i];
        GET DIAGNOSTICS count = ROW_COUNT;
        CONTINUE WHEN count = 1;
      END IF;
      PERFORM shoal.change_copied_row(target, statement || sql.finding, old_rows[i], new_rows[i]);
    END IF;
  END LOOP;
END $$;

-- A table's constraints and indexes run its owner's code, which must not run as a superuser. The
-- function that switches roles is gone before its owner could see it and alter it.
CREATE FUNCTION shoal.change_copy_as_owner(target regclass, kinds text[], old_rows text[],
                                           new_rows text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  proxy text := format('shoal.%I', 'proxy_' || pg_current_xact_id());
  owner record;
BEGIN
  SELECT r.rolname, r.rolsuper, c.relforcerowsecurity AND NOT r.rolbypassrls AS is_policed
  INTO owner FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner WHERE c.oid = target;
  IF owner.rolsuper OR NOT shoal.is_superuser() THEN
    PERFORM shoal.change_copy(target, kinds, old_rows, new_rows);
    RETURN;
  END IF;

  EXECUTE format('CREATE FUNCTION %1$s(regclass, text[], text[], text[]) RETURNS void LANGUAGE sql '
                 'SECURITY DEFINER SET search_path = pg_catalog, pg_temp '
                 'RETURN shoal.change_copy($1, $2, $3, $4); ALTER FUNCTION %1$s OWNER TO %2$I',
                 proxy, owner.rolname);
  IF owner.is_policed THEN
    EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', target);
  END IF;
  EXECUTE format('SELECT %s($1, $2, $3, $4)', proxy) USING target, kinds, old_rows, new_rows;
  PERFORM shoal.require_own_path();
  IF owner.is_policed THEN
    EXECUTE format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', target);
  END IF;
  EXECUTE format('DROP FUNCTION %s', proxy);
END $$;

CREATE FUNCTION shoal.apply_changes(secret text, batch text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  replication_role text := current_setting('session_replication_role');
  here int := shoal.this_shard();
  run record;
  as_replica boolean;
BEGIN
  PERFORM shoal.require_router(secret);
  PERFORM set_config('shoal.applying', 'on', true);
  FOR run IN
    WITH change AS (
      SELECT place, item ->> 0 AS name, item ->> 1 AS kind, item ->> 1 = 'CLEAR' AS clears,
             item ->> 2 AS old_row, item ->> 3 AS new_row
      FROM jsonb_array_elements(shoal.unpack(batch)) WITH ORDINALITY AS given (item, place)
      WHERE coalesce((item ->> 4)::int, here) = here
    )
    SELECT name::regclass AS target, clears, array_agg(kind ORDER BY place) AS kinds,
           array_agg(old_row ORDER BY place) AS old_rows,
           array_agg(new_row ORDER BY place) AS new_rows
    FROM (SELECT *, place - row_number() OVER (PARTITION BY name, clears ORDER BY place) AS stretch
          FROM change) AS numbered
    GROUP BY name, clears, stretch ORDER BY min(place)
  LOOP
    -- Cleared rows come back at once, so nothing may cascade.
    as_replica := run.clears OR (SELECT bool_or(is_enabled) AND NOT bool_or(is_needed)
                                 FROM shoal.copy_trigger WHERE relation = run.target);
    IF as_replica THEN
      PERFORM set_config('session_replication_role', 'replica', true);
    END IF;
    PERFORM shoal.change_copy_as_owner(run.target, run.kinds, run.old_rows, run.new_rows);
    IF as_replica THEN
      PERFORM set_config('session_replication_role', replication_role, true);
    END IF;
  END LOOP;
  PERFORM set_config('shoal.applying', '', true);
END $$;
