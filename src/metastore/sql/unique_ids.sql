-- Unique indexes of a column that a sequence fills. They have no entries: a writer stores its row
-- and then looks on every other shard, so of two that race, at least one sees the other.

CREATE FUNCTION shoal.id_name(g shoal.global_index) RETURNS name LANGUAGE sql STABLE
RETURN (shoal.column_names(g.relation, ARRAY[g.column_number]))[1];

-- On the rows' shard; the items are those of shoal.watch_index. An updated row may be on its way
-- to another shard, where it would meet itself, and is not here to be asked for later.
CREATE FUNCTION shoal.check_ids(g shoal.global_index, subject text, items text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  here int := shoal.this_shard();
  known text[] := shoal.evaluate(g.relation, quote_ident(shoal.id_name(g)), items);
  ids text[] := ARRAY(SELECT known[n][1] FROM generate_subscripts(items, 1) n
                      WHERE starts_with(items[n], '+'));
BEGIN
  PERFORM shoal.send(s.id, 'find_ids', subject, ids) FROM shoal.shard s WHERE s.id <> here;
  PERFORM shoal.send(s.id, 'try_rows', subject, array_agg(substr(items[n], 2)))
  FROM generate_subscripts(items, 1) n, shoal.shard s
  WHERE starts_with(items[n], '~') AND s.id NOT IN (here, shoal.owner_of(g.relation, known[n][2]))
  GROUP BY s.id ORDER BY s.id;
END $$;

CREATE FUNCTION shoal.select_by_id(g shoal.global_index, expression text, ids text[]) RETURNS text[]
LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  answer text[];
BEGIN
  EXECUTE format('SELECT array_agg(concat(%s)) FROM ONLY %s t WHERE t.%I = ANY ($1::int8[])',
                 expression, g.relation, shoal.id_name(g)) INTO answer USING ids;
  RETURN answer;
END $$;

-- A trial leaves dead rows, so it is kept for ids that are here, or that a query could miss.
CREATE FUNCTION shoal.find_ids(subject text, ids text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  g shoal.global_index := shoal.index_named(subject);
BEGIN
  IF shoal.sees_latest_commits() AND NOT EXISTS (
       SELECT FROM pg_locks WHERE relation = g.relation AND mode = 'RowExclusiveLock'
                              AND pid IS DISTINCT FROM pg_backend_pid()) THEN
    ids := shoal.select_by_id(g, format('t.%I', shoal.id_name(g)), ids);
  END IF;
  PERFORM shoal.send(sender, 'offer_rows', subject, ids);
END $$;

CREATE FUNCTION shoal.offer_rows(subject text, ids text[], sender int) RETURNS void LANGUAGE sql
RETURN shoal.send(sender, 'try_rows', subject,
                  shoal.select_by_id(shoal.index_named(subject), 't.*', ids));
