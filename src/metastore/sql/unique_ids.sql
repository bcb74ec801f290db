-- Unique indexes of a column that a sequence fills. They have no entries: a writer stores its row
-- and then looks on every other shard, so of two that race, at least one sees the other.
--
-- A fresh id (see shoal.draw_ids) is spared that, unless it is at or below its shard's mark. Every
-- other id raises each shard's mark before looking there, and a fresh one reads the mark after its
-- row is in the index. Marks are sequences, which show a change at once and to any snapshot.

CREATE FUNCTION shoal.creation_of_counter(name text) RETURNS text LANGUAGE sql STABLE
RETURN format('CREATE SEQUENCE shoal.%1$I MINVALUE 0; SELECT setval(%2$L, 0); '
              'GRANT SELECT ON shoal.%1$I TO PUBLIC;', name, 'shoal.' || name);

-- For a new shard, whose triggers come before its map.
CREATE FUNCTION shoal.creation_of_marks() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT concat(string_agg(shoal.creation_of_counter('mark_' || id), ''), 'SELECT')
        FROM shoal.global_index WHERE kind = 'id');

CREATE FUNCTION shoal.reconcile_marks() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  repair text;
BEGIN
  FOR repair IN
    SELECT CASE WHEN wanted.name IS NULL THEN format('DROP SEQUENCE shoal.%I CASCADE', name)
                ELSE shoal.creation_of_counter(name) END
    FROM (SELECT prefix || id FROM shoal.global_index, unnest('{mark_, drawn_}'::text[]) AS prefix
          WHERE kind = 'id' AND (prefix = 'mark_' OR shoal.this_shard() = 0)) AS wanted (name)
    FULL JOIN (SELECT relname::text FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid
               WHERE relnamespace = 'shoal'::regnamespace AND relname ~ '^(mark|drawn)_[0-9]+$')
              AS present (name) USING (name)
    WHERE wanted.name IS NULL OR present.name IS NULL
  LOOP
    EXECUTE repair;
  END LOOP;
END $$;

CREATE FUNCTION shoal.raise_mark(subject text, ids text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  mark regclass := to_regclass('shoal.mark_' || split_part(subject, ' ', 1));
  highest bigint := (SELECT max(id::bigint) FROM unnest(ids) AS id);
BEGIN
  -- A crash may lose a rise whose transaction is still open. With an xid, one that relies on that
  -- rise has to commit here too, which puts it on disk.
  PERFORM pg_current_xact_id();
  IF highest > pg_sequence_last_value(mark) THEN
    PERFORM pg_advisory_xact_lock(hashtext('shoal.raise_mark'), mark::oid::int);
    PERFORM setval(mark, greatest(highest, pg_sequence_last_value(mark)));
    RAISE SQLSTATE 'SH003';  -- Lets go of the lock. No rollback undoes setval.
  END IF;
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  RETURN;
END $$;

-- Home may have drawn ids by itself, as for a trigger. Says whether they are as good as fresh.
CREATE FUNCTION shoal.adopt_ids(index bigint, ids bigint[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  tally regclass := to_regclass('shoal.drawn_' || index);
BEGIN
  IF tally IS NULL THEN
    RETURN false;
  END IF;
  PERFORM pg_advisory_xact_lock(hashtext('shoal.draw_ids'), tally::oid::int);
  PERFORM setval(tally, max(id)) FROM unnest(ids) AS id
  HAVING min(id) > greatest(pg_sequence_last_value(tally),
                            pg_sequence_last_value(to_regclass('shoal.mark_' || index)));
  RAISE SQLSTATE 'SH003';  -- Lets go of the lock.
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  RETURN FOUND;
END $$;

-- On the rows' shard; the items are those of shoal.watch_index. An updated row may have gone
-- to another shard, where it would meet itself, and is not here to be asked for later.
CREATE FUNCTION shoal.check_ids(g shoal.global_index, subject text, items text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  here int := shoal.this_shard();
  known text[] := shoal.evaluate(g, quote_ident(shoal.id_name(g)), items);
  ids text[] := ARRAY(SELECT known[n][1] FROM generate_subscripts(items, 1) n
                      WHERE starts_with(items[n], '+'));
  updated text := (SELECT max(known[n][1]::bigint) FROM generate_subscripts(items, 1) n
                   WHERE starts_with(items[n], '~'));
  is_geo boolean := shoal.is_geo(g.relation);
BEGIN
  -- The rows of a new index have raised no marks yet.
  IF subject = g.id::text AND shoal.adopt_ids(g.id, ids::bigint[]) THEN
    ids := '{}';
  END IF;
  PERFORM shoal.raise_mark(subject, ids, here);
  PERFORM shoal.send(s.id, 'raise_mark', subject, ARRAY[updated])
  FROM shoal.shard s WHERE updated IS NOT NULL;
  PERFORM shoal.send(s.id, 'find_ids', subject, ids) FROM shoal.shard s WHERE s.id <> here;
  PERFORM shoal.send(s.id, CASE WHEN is_geo THEN 'try_ids' ELSE 'try_rows' END, subject,
                     array_agg(CASE WHEN is_geo THEN known[n][1] ELSE substr(items[n], 2) END))
  FROM generate_subscripts(items, 1) n, shoal.shard s
  WHERE starts_with(items[n], '~') AND s.id <> shoal.owner_of(g.relation, known[n][2], known[n][3]::bigint)
  GROUP BY s.id ORDER BY s.id;
END $$;

CREATE FUNCTION shoal.select_by_id(g shoal.global_index, expression text, ids text[]) RETURNS text[]
LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  answer text[];
BEGIN
  EXECUTE shoal.reading(g.relation, 'answer text[]', format(
    'SELECT array_agg(concat(%s)) FROM ONLY %s t WHERE t.%I = ANY (%L::int8[]) AND %s',
    expression, g.relation, shoal.id_name(g), ids, shoal.owned_sql(g.relation, 't.')))
  INTO answer;
  RETURN answer;
END $$;

-- A trial leaves dead rows, so it is kept for ids that are here, or that a query could miss.
CREATE FUNCTION shoal.find_ids(subject text, ids text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  g shoal.global_index := shoal.index_named(subject);
BEGIN
  PERFORM shoal.raise_mark(subject, ids, sender);
  IF shoal.sees_latest_commits() AND NOT EXISTS (
       SELECT FROM pg_locks WHERE relation = g.relation AND mode = 'RowExclusiveLock'
                              AND pid IS DISTINCT FROM pg_backend_pid()) THEN
    ids := shoal.select_by_id(g, format('t.%I', shoal.id_name(g)), ids);
  END IF;
  IF ids <> '{}' AND shoal.is_geo(g.relation) THEN
    PERFORM shoal.try_ids(subject, ids, sender);
  ELSE
    PERFORM shoal.send(sender, 'offer_rows', subject, ids);
  END IF;
END $$;

CREATE FUNCTION shoal.offer_rows(subject text, ids text[], sender int) RETURNS void LANGUAGE sql
RETURN shoal.send(sender, 'try_rows', subject,
                  shoal.select_by_id(shoal.index_named(subject), 't.*', ids));
