-- Second copies: read-only tables that hold another table's rows under another shard key. Each
-- shard lists them with its own OIDs and column numbers.

CREATE TABLE shoal.second_copy (
  id bigint PRIMARY KEY,  -- That of the job that made it.
  relation regclass NOT NULL,
  source regclass NOT NULL,
  columns smallint[] NOT NULL,  -- The source's, in the order of the copy's.
  identity smallint[],  -- The source's primary key. NULL while a restore has yet to add it.
  -- The copy's columns and privileges, as Shoal has left them.
  layout text NOT NULL,
  access text NOT NULL,
  -- The revision rises with the stamp, when rows may have changed without a word in the log.
  stamp text,
  revision bigint NOT NULL DEFAULT 0
);

-- All copies share a slot and a publication on each shard, named as those of a mirror.
CREATE FUNCTION shoal.mirror_of_copies() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 0;

-- A copy has a domain's base type, as its values have been checked already.
CREATE FUNCTION shoal.copied_columns(target regclass)
RETURNS TABLE (place bigint, number smallint, name name, type oid, collating text, definition text)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT row_number() OVER (ORDER BY attnum), attnum, attname, base.type, collating,
         concat(format_type(base.type, base.modifier), collating)
  FROM pg_attribute, shoal.base_type(attrelid, attnum) AS base,
       LATERAL (SELECT ' COLLATE ' || nullif(attcollation, 0)::regcollation) AS c (collating)
  WHERE attrelid = target AND attnum > 0 AND NOT attisdropped ORDER BY attnum;
END;

CREATE FUNCTION shoal.copied_layout(target regclass) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT string_agg(concat(ROW(name, base.*, attcollation)), '' ORDER BY place)
          FROM shoal.copied_columns(target) JOIN pg_attribute ON attrelid = target AND attnum = number,
               shoal.base_type(target, number) AS base);
END $$;

CREATE FUNCTION shoal.copied_grants(target regclass)
RETURNS TABLE (grantee oid, privilege text) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT DISTINCT a.grantee, concat(privilege_type, ' (' || quote_ident(attname) || ')')
  FROM pg_class c,
  LATERAL (SELECT NULL::name, relacl
           UNION ALL
           SELECT attname, attacl FROM pg_attribute
           WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS listed (attname, acl),
  aclexplode(acl) AS a
  WHERE c.oid = target AND a.grantee <> relowner;
END;

CREATE FUNCTION shoal.copied_access(target regclass) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT concat(relnamespace, ' ', relowner,
                        ARRAY(SELECT g FROM shoal.copied_grants(target) AS g ORDER BY g))
          FROM pg_class WHERE oid = target);
END $$;

CREATE FUNCTION shoal.primary_key_of(target regclass) RETURNS smallint[] LANGUAGE sql STABLE
RETURN (SELECT conkey FROM pg_constraint WHERE conrelid = target AND contype = 'p');

CREATE FUNCTION shoal.quoted_list(names name[]) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT string_agg(quote_ident(name), ', ') FROM unnest(names) AS name);

-- Whether the copy has an index that finds its rows by the source's primary key.
CREATE FUNCTION shoal.finds_by_identity(target regclass, source regclass, ignored regclass[] DEFAULT '{}')
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
  key name[] := shoal.column_names(source, shoal.primary_key_of(source));
BEGIN
  RETURN EXISTS (SELECT FROM shoal.row_index WHERE relation = target AND index <> ALL (ignored::oid[])
                   AND shoal.column_names(target, (indkey::int2[])[:cardinality(key) - 1]) = key);
END $$;

-- Whoever sets shoal.mover to pass it needs the right to write the source too.
CREATE FUNCTION shoal.guard_second_copy() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RAISE 'cannot change %, which is a second copy', TG_RELID::regclass USING ERRCODE = '0A000',
    HINT = format('Change %s instead.', (SELECT source FROM shoal.second_copy WHERE relation = TG_RELID));
END $$;

CREATE VIEW shoal.second_copy_trigger (relation, name, argument, definition, condition) AS
SELECT relation, 'shoal_second_copy', '',
       'BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s '
       'WHEN (current_setting(''shoal.mover'', true) IS DISTINCT FROM ''on'') '
       'EXECUTE FUNCTION shoal.guard_second_copy', NULL::text
FROM shoal.second_copy JOIN pg_class ON oid = relation WHERE identity IS NOT NULL;

-- Runs on every shard. Makes the table, unless a dump has.
CREATE FUNCTION shoal.add_second_copy(id bigint, full_name text, source regclass, key name[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  identity name[] := shoal.column_names(source, shoal.primary_key_of(source));
  made regclass := to_regclass(full_name);
BEGIN
  -- The later copies need no further slot.
  PERFORM shoal.fail(code, format('cannot keep a second copy on shard %s: %s',
                                  shoal.this_shard_name(), problem), remedy)
  FROM shoal.server_obstacle WHERE code <> '53400' OR NOT EXISTS (TABLE shoal.second_copy);
  IF made IS NULL THEN
    EXECUTE format('CREATE TABLE %s (%s)', full_name, (
      SELECT string_agg(format('%I %s', name, definition), ', ') FROM shoal.copied_columns(source)));
    made := full_name::regclass;
    IF identity[:cardinality(key)] <> key THEN
      EXECUTE format('CREATE INDEX ON %s (%s)', made, shoal.quoted_list(
        key || ARRAY(SELECT name FROM unnest(identity) AS name WHERE name <> ALL (key))));
    END IF;
  ELSIF shoal.copied_layout(made) <> shoal.copied_layout(source) THEN
    PERFORM shoal.fail('42804', format('%s does not have the columns of %s', made, source),
                       'Drop it, and let shoal.create_copy make the table.');
  END IF;
  IF identity IS NOT NULL AND NOT shoal.finds_by_identity(made, source) THEN
    EXECUTE format('CREATE INDEX ON %s (%s)', made, shoal.quoted_list(identity));
  END IF;
  EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', made);
  INSERT INTO shoal.second_copy (id, relation, source, columns, layout, access)
  VALUES (id, made, source, ARRAY(SELECT number FROM shoal.copied_columns(source)),
          shoal.copied_layout(made), shoal.copied_access(made));
END $$;

CREATE FUNCTION shoal.describe_second_copies() RETURNS json LANGUAGE sql STABLE
RETURN (SELECT json_agg(c) FROM (
          SELECT id, relation AS full_name, source, shoal.column_names(relation, key) AS key
          FROM shoal.second_copy JOIN shoal.placed_table USING (relation)
          JOIN pg_class ON oid = source) AS c);

CREATE FUNCTION shoal.store_second_copies(copies jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.add_second_copy(id, full_name, source, key)
  FROM jsonb_to_recordset(copies) AS given (id bigint, full_name text, source regclass, key name[])
  WHERE id NOT IN (SELECT c.id FROM shoal.second_copy c);
END $$;
