-- Unique ids of geo tables. A trial leaves a dead row, so a row must not be tried on another shard.
-- Only its id goes there, and is tried in a copy of a row that the shard has already.

CREATE FUNCTION shoal.is_geo(target regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN target IN (SELECT relation FROM shoal.geo_table);

CREATE FUNCTION shoal.any_row_of(target regclass) RETURNS text
LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  image text;
BEGIN
  EXECUTE shoal.reading(target, 'image text', format('SELECT concat(t.*) FROM ONLY %s t LIMIT 1', target))
  INTO image;
  RETURN image;
END $$;

-- The copy may collide with its model in another index, which is tested after the id's. NULL if
-- it does not get that far, as a check or a generated column may not bear the id with those values.
CREATE FUNCTION shoal.is_id_taken(g shoal.global_index, id text, model text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM set_config('session_replication_role', 'replica', true)
  FROM pg_trigger WHERE tgrelid = g.relation AND tgtype & 6 = 6 LIMIT 1;
  PERFORM shoal.as_owner(g.relation, format(
    'WITH tried AS (INSERT INTO %1$s (%2$s) OVERRIDING SYSTEM VALUE SELECT %3$s '
    'FROM unnest(%4$L::%1$s[]) ON CONFLICT (%5$I) DO NOTHING RETURNING 1) '
    'SELECT shoal.end_id_trial(count(*)) FROM tried',
    g.relation, string_agg(quote_ident(attname), ', '),
    string_agg(CASE attnum WHEN g.column_number THEN id::bigint::text ELSE quote_ident(attname) END, ', '),
    ARRAY[model], shoal.id_name(g)), NULL)
  FROM pg_attribute WHERE attrelid = g.relation AND attnum > 0 AND NOT attisdropped AND attgenerated = '';
EXCEPTION
  WHEN SQLSTATE 'SH003' OR unique_violation OR exclusion_violation THEN
    RETURN false;
  WHEN SQLSTATE 'SH004' THEN
    RETURN true;
  WHEN integrity_constraint_violation OR data_exception OR plpgsql_error THEN
    RETURN NULL;
END $$;

CREATE FUNCTION shoal.end_id_trial(stored bigint) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
  RAISE USING ERRCODE = CASE stored WHEN 0 THEN 'SH004' ELSE 'SH003' END;
END $$;

-- Without a trial, a shard can only wait for those who may be writing the id, and then look.
CREATE FUNCTION shoal.await_writers(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('LOCK ONLY %s IN SHARE MODE', target);
  IF NOT shoal.sees_latest_commits() AND pg_relation_size(target) > 0 THEN
    RAISE 'could not check the ids of % on shard %, where this transaction may not see its rows',
      target, shoal.this_shard_name()
    USING ERRCODE = '0A000', HINT = 'Let the sequence give the ids, or use READ COMMITTED.';
  END IF;
  RAISE SQLSTATE 'SH003';  -- Lets go of the lock.
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  RETURN;
END $$;

CREATE FUNCTION shoal.try_ids(subject text, ids text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  g shoal.global_index := shoal.index_named(subject);
  model text := shoal.any_row_of(g.relation);
  id text;
  is_taken boolean;
BEGIN
  IF model IS NULL THEN
    PERFORM shoal.await_writers(g.relation);
    model := shoal.any_row_of(g.relation);
  END IF;
  FOR id IN SELECT given FROM unnest(ids) AS given WHERE given || model IS NOT NULL LOOP
    FOR attempt IN 1..3 LOOP
      is_taken := shoal.is_id_taken(g, id, model);
      IF is_taken IS NULL THEN
        PERFORM shoal.await_writers(g.relation);
        is_taken := shoal.select_by_id(g, 'true', ARRAY[id]) IS NOT NULL;
      END IF;
      EXIT WHEN NOT is_taken;
      CONTINUE WHEN shoal.may_have_met_spare(g.relation, attempt);
      PERFORM shoal.raise_duplicate(
        subject, format('duplicate key value violates unique constraint "%s"', i.relname),
        format('Key (%I)=(%s) already exists.', shoal.id_name(g), id), nspname, t.relname, i.relname)
      FROM pg_class i, pg_class t JOIN pg_namespace n ON n.oid = t.relnamespace
      WHERE i.oid = shoal.local_index(g) AND t.oid = g.relation;
    END LOOP;
  END LOOP;
END $$;
