-- Enforces unique indexes across shards. A writer stores its row, claims the value's entry, and if
-- that names rows of other shards, tries to store its row there too. Such a trial has PostgreSQL's
-- own rules, waits and errors, and sees past any snapshot. It is always rolled back.

CREATE FUNCTION shoal.end_trial(rows bigint) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
  RAISE USING ERRCODE = 'SH003';
END $$;

-- PostgreSQL shows a conflicting value only to a role that could have read it.
CREATE FUNCTION shoal.shows_key(target regclass, numbers smallint[]) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT (NOT c.relrowsecurity OR r.rolsuper OR r.rolbypassrls
                OR NOT c.relforcerowsecurity AND pg_has_role(r.oid, c.relowner, 'USAGE'))
               AND (has_table_privilege(r.oid, c.oid, 'SELECT') OR NOT EXISTS (
                 SELECT FROM unnest(numbers) AS number
                 WHERE has_column_privilege(r.oid, c.oid, number, 'SELECT') IS NOT TRUE))
        FROM pg_class c, pg_roles r WHERE c.oid = target AND r.rolname = shoal.caller());

CREATE FUNCTION shoal.may_see_values(index regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT shoal.shows_key(indrelid, (indkey::int2[])[:indnkeyatts - 1])
        FROM pg_index WHERE indexrelid = index);

-- Repeats an index's error that the table's owner has met.
CREATE FUNCTION shoal.raise_for_caller(code text, message text, detail text, space text, name text,
                                       violated text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF detail <> '' AND shoal.may_see_values(format('%I.%I', space, violated)::regclass) THEN
    RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail, SCHEMA = space, TABLE = name,
      CONSTRAINT = violated;
  END IF;
  RAISE USING ERRCODE = code, MESSAGE = message, SCHEMA = space, TABLE = name,
    CONSTRAINT = violated;
END $$;

CREATE FUNCTION shoal.raise_duplicate(subject text, message text, detail text, space text, name text,
                                      violated text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF subject LIKE '% new' THEN
    message := format('could not create unique index "%s"', violated);
    detail := coalesce(regexp_replace(nullif(detail, ''), 'already exists.$', 'is duplicated.'),
                       'Duplicate keys exist.');
  END IF;
  PERFORM shoal.raise_for_caller('23505', message, detail, space, name, violated);
END $$;

-- Items are rows as text.
CREATE FUNCTION shoal.try_rows(subject text, items text[], sender int, attempt int DEFAULT 1)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  target regclass := (shoal.index_named(subject)).relation;
  columns text := shoal.stored_columns(target, '');
  message text;
  detail text;
  space text;
  name text;
  violated text;
BEGIN
  BEGIN
    -- The trial ends before any AFTER trigger fires. This keeps the others quiet.
    PERFORM set_config('session_replication_role', 'replica', true)
    FROM pg_trigger WHERE tgrelid = target AND tgtype & 6 = 6 LIMIT 1;
    PERFORM shoal.as_owner(target, format(
      'WITH tried AS (INSERT INTO %1$s (%2$s) OVERRIDING SYSTEM VALUE '
      'SELECT %2$s FROM unnest(%3$L::%1$s[]) RETURNING 1) SELECT shoal.end_trial(count(*)) FROM tried',
      target, columns, items), NULL);
  EXCEPTION
    WHEN SQLSTATE 'SH003' THEN
      RETURN;
    WHEN unique_violation THEN
      GET STACKED DIAGNOSTICS message = MESSAGE_TEXT, detail = PG_EXCEPTION_DETAIL,
        space = SCHEMA_NAME, name = TABLE_NAME, violated = CONSTRAINT_NAME;
  END;
  IF shoal.may_have_met_spare(target, attempt) THEN
    PERFORM shoal.try_rows(subject, items, sender, attempt + 1);
    RETURN;
  END IF;
  PERFORM shoal.raise_duplicate(subject, message, detail, space, name, violated);
END $$;

-- The rows have passed their trials, so their claims go back marked "!".
CREATE FUNCTION shoal.try_and_insist(subject text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.try_rows(subject, ARRAY(SELECT (item::text[])[5] FROM unnest(items) item), sender);
  PERFORM shoal.send(sender, 'unique_entries', subject,
                     ARRAY(SELECT '{!' || substr(item, 3) FROM unnest(items) item));
END $$;

-- Returns the shards whose rows may have the value already, or NULL if the entry is new.
CREATE FUNCTION shoal.claim_entry(g shoal.global_index, value_hash bigint, key text) RETURNS int[]
LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO shoal.unique_entry VALUES (g.id, value_hash, ARRAY[key]) ON CONFLICT DO NOTHING;
  IF FOUND THEN
    RETURN NULL;
  END IF;
  RETURN shoal.shards_of(g.relation, (SELECT keys FROM shoal.unique_entry
                                      WHERE index = g.id AND hash = value_hash));
END $$;

-- An entry that the snapshot hides could name any shard.
CREATE FUNCTION shoal.claim_unseen_entry(g shoal.global_index, value_hash bigint, key text)
RETURNS int[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN shoal.claim_entry(g, value_hash, key);
EXCEPTION WHEN serialization_failure THEN
  RETURN ARRAY(SELECT id FROM shoal.shard ORDER BY id);
END $$;

CREATE FUNCTION shoal.release_entry(id bigint, value_hash bigint, key text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM shoal.unique_entry WHERE index = id AND hash = value_hash AND keys = ARRAY[key];
  IF FOUND THEN
    RETURN;
  END IF;
  -- Unlike an UPDATE, this waits for an entry that is still prepared.
  INSERT INTO shoal.unique_entry AS e VALUES (id, value_hash, '{}') ON CONFLICT (index, hash)
  DO UPDATE SET keys = coalesce(e.keys[:array_position(e.keys, key) - 1]
                                || e.keys[array_position(e.keys, key) + 1:], e.keys);
  DELETE FROM shoal.unique_entry WHERE index = id AND hash = value_hash AND keys = '{}';
END $$;

-- On the entries' shard. A first trial holds no lock on the entry, since it may wait for a
-- transaction that has deleted the row and is about to release it.
CREATE FUNCTION shoal.unique_entries(subject text, items text[], sender int) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  g shoal.global_index := shoal.index_named(subject);
  sees_latest boolean := shoal.sees_latest_commits();
  item text;
  given text[];
  value_hash bigint;
  rivals int[];
BEGIN
  FOREACH item IN ARRAY items LOOP
    given := item::text[];
    value_hash := given[2];
    IF given[1] = '-' THEN
      PERFORM shoal.release_entry(g.id, value_hash, given[3]);
      CONTINUE;
    END IF;
    IF given[1] <> '!' THEN
      rivals := array_remove(CASE WHEN sees_latest THEN shoal.claim_entry(g, value_hash, given[3])
                                  ELSE shoal.claim_unseen_entry(g, value_hash, given[3]) END,
                             given[4]::int);
      CONTINUE WHEN rivals IS NULL;
      PERFORM shoal.send(rival, 'try_rows', subject, given[5:5])
      FROM unnest(rivals[:cardinality(rivals) - 1]) AS rival;
      IF rivals <> '{}' THEN
        PERFORM shoal.send(rivals[cardinality(rivals)], 'try_and_insist', subject, ARRAY[item]);
        CONTINUE;
      END IF;
    END IF;
    INSERT INTO shoal.unique_entry AS e VALUES (g.id, value_hash, given[3:3])
    ON CONFLICT (index, hash) DO UPDATE SET keys = e.keys || excluded.keys
    RETURNING shoal.shards_of(g.relation, trim_array(e.keys, 1)) INTO rivals;
    PERFORM shoal.send(rival, 'try_rows', subject, given[5:5])
    FROM unnest(rivals) AS rival WHERE rival <> given[4]::int;
  END LOOP;
END $$;
