-- The SQL with which jobs/copy_writer.cpp makes a second copy's rows equal to its source's. A row
-- goes by its identity: the texts of its primary key, as mirror::lists_of spells them. All of it runs
-- as the tables' owner, since even to plan a query may call the functions in their indexes.

-- `stored` is of the row "t", and `given` of the identity that the SQL `identity` gives.
CREATE FUNCTION shoal.identity_sql(c shoal.second_copy, identity text, OUT stored text, OUT given text)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT string_agg(format('t.%I::%s', name, shoal.qualified_type(type)), ', ' ORDER BY turn),
         string_agg(concat(shoal.parsed(format('(%s::text[])[%s][1]', identity_sql.identity, turn),
                                        shoal.qualified_type(type)), collating), ', ' ORDER BY turn)
  FROM unnest((c).identity) WITH ORDINALITY AS key (number, turn)
  JOIN shoal.copied_columns((c).source) USING (number);
END;

-- SQL that is true if this shard owns the row "t", whatever jobs have begun since it was written.
CREATE FUNCTION shoal.unspared_sql(target regclass) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN shoal.has_sharded(ARRAY[target])
            THEN format('(%s <@ (SELECT shoal.spare_keys(%L))) IS NOT TRUE',
                        shoal.locator_sql(target, 't.'), target) ELSE 'true' END;

-- For the source's rows whose identities are in $1, gives each one's place there, its locator in
-- the copy, and its text, with spaces between. The text is left out past the first few megabytes.
CREATE FUNCTION shoal.copy_reading_sql(c shoal.second_copy) RETURNS text LANGUAGE sql STABLE
RETURN (
  SELECT format($sql$SELECT ARRAY(
    SELECT concat(dirty.place, ' ', encode(%s, 'hex'), ' ',
                  CASE WHEN (sum(shoal_size) OVER earlier > 4000000) IS NOT TRUE THEN concat(ROW(%s)) END)
    FROM unnest($1) WITH ORDINALITY AS dirty (identity, place),
    LATERAL (SELECT *, %s AS shoal_size FROM %s t WHERE (%s) = (%s) AND %s OFFSET 0) AS t
    WINDOW earlier AS (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))$sql$,
    shoal.locator_sql((c).relation, 't.'),
    (SELECT string_agg(format('t.%I', name), ', ') FROM shoal.copied_columns((c).source)),
    shoal.row_size_sql((c).source), (c).source, stored, given, shoal.unspared_sql((c).source))
  FROM shoal.identity_sql(c, 'dirty.identity'));

-- Runs that, and gives each row's shard in place of its locator.
CREATE FUNCTION shoal.read_for_copy(target regclass, reading text, identities text[])
RETURNS TABLE (place text, shard int, line text) LANGUAGE plpgsql AS $$
DECLARE
  space text := (SELECT keyspace FROM shoal.placed_table WHERE relation = target);
BEGIN
  RETURN QUERY
  SELECT head, shoal.owner_at(space, decode(locator, 'hex')),
         nullif(substr(item, length(head) + length(locator) + 3), '')
  FROM shoal.run_for_mirror(target, true, reading, identities) AS item,
  LATERAL (SELECT split_part(item, ' ', 1), split_part(item, ' ', 2)) AS fields (head, locator);
END $$;

-- $1 has three arrays: identities, the texts of those of their rows that belong on this shard, and
-- the places of those rows' identities. Gives the places whose rows it had to change.
CREATE FUNCTION shoal.copy_writing_sql(c shoal.second_copy) RETURNS text LANGUAGE sql STABLE
RETURN (
  SELECT format($sql$
    WITH fresh (line, place) AS (SELECT unnest($1[2]::text[]) COLLATE "C", unnest($1[3]::int8[])),
    held AS (
      SELECT DISTINCT ON (tuple) tuple, line, dirty.place
      FROM unnest($1[1]::text[]) WITH ORDINALITY AS dirty (identity, place),
      LATERAL (SELECT t.ctid, concat(t.*) COLLATE "C" FROM ONLY %1$s t
               WHERE (%2$s) = (%3$s) AND %4$s OFFSET 0) AS found (tuple, line)),
    stale AS (
      SELECT tuple, place FROM (SELECT *, row_number() OVER (PARTITION BY line) AS n FROM held) AS h
      WHERE n > 1 OR line NOT IN (SELECT line FROM fresh)),
    lacking AS (
      SELECT DISTINCT ON (line) line, place FROM fresh WHERE line NOT IN (SELECT line FROM held)),
    deleted AS (DELETE FROM ONLY %1$s WHERE ctid = ANY (ARRAY(SELECT tuple FROM stale))),
    inserted AS (
      INSERT INTO %1$s
      SELECT * FROM unnest(shoal.from_text(ARRAY(SELECT line FROM lacking)::text, NULL::%1$s[])))
    SELECT ARRAY(SELECT place::text FROM stale UNION SELECT place::text FROM lacking)$sql$,
    (c).relation, stored, given, shoal.unspared_sql((c).relation))
  FROM shoal.identity_sql(c, 'dirty.identity'));

-- The first identities here, of the source or of the copy, above `after` and up to `upto`. Either
-- is empty for no bound.
CREATE FUNCTION shoal.list_identities(copy_id bigint, after text, upto text, most int)
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  c shoal.second_copy := (SELECT listed FROM shoal.second_copy listed WHERE id = copy_id);
  low record := shoal.identity_sql(c, '$1[1]');
  high record := shoal.identity_sql(c, '$1[2]');
  aliases text;
  spelling text;
BEGIN
  SELECT string_agg('k' || n, ', '),
         string_agg(format($sql$'{"' || regexp_replace(concat(k%s) COLLATE "C", $1[3], $1[4], 'g') || '"}'$sql$, n),
                    $sql$ || ',' || $sql$)
  INTO aliases, spelling FROM generate_series(1, cardinality(c.identity)) AS n;
  RETURN QUERY SELECT shoal.run_for_mirror(c.relation, true, format(
    $sql$SELECT ARRAY(SELECT '{' || %1$s || '}' FROM (%2$s) AS found (%3$s) ORDER BY %3$s LIMIT %4$s)$sql$,
    spelling,
    (SELECT string_agg(format('(SELECT %1$s FROM %2$s t WHERE %3$s AND %4$s ORDER BY %1$s LIMIT %5$s)',
              low.stored, side,
              CASE after WHEN '' THEN 'true' ELSE format('(%s) > (%s)', low.stored, low.given) END,
              CASE upto WHEN '' THEN 'true' ELSE format('(%s) <= (%s)', low.stored, high.given) END,
              most),
            ' UNION ')
     FROM unnest(ARRAY[c.source, c.relation]) AS side
     WHERE shoal.has_sharded(ARRAY[side]) OR shoal.this_shard() = 0),
    aliases, most), ARRAY[after, upto, E'["\\\\]', E'\\\\\\&']);
END $$;

-- Always empty. Its lock keeps a batch behind one that a failure has left prepared.
CREATE UNLOGGED TABLE shoal.copy_turn ();

-- Opens a shard's part of a batch. Once that is done on all of them no wave is half switched, and
-- none can switch, so each row has one owner. 55P03 says to try again.
CREATE FUNCTION shoal.hold_copy(copy_id bigint, planned_version bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  c shoal.second_copy := (SELECT listed FROM shoal.second_copy listed WHERE id = copy_id);
BEGIN
  LOCK shoal.copy_turn IN EXCLUSIVE MODE;
  LOCK shoal.gate IN ACCESS SHARE MODE;
  BEGIN
    EXECUTE format('LOCK %s IN ACCESS SHARE MODE; LOCK %s IN ROW EXCLUSIVE MODE', c.source, c.relation);
  EXCEPTION WHEN undefined_table OR invalid_schema_name OR syntax_error THEN
    RAISE lock_not_available;  -- It has just been renamed or dropped.
  END;
  IF (SELECT version FROM shoal.state) <> planned_version THEN
    RAISE lock_not_available;
  END IF;
END $$;

-- A commit is in the log before others see it, and for long if it waits for a standby.
CREATE FUNCTION shoal.await_commits(xids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WHILE EXISTS (
    SELECT FROM pg_current_snapshot() AS snapshot, unnest(xids) AS low_bits,
    LATERAL (SELECT pg_snapshot_xmax(snapshot)::text::bigint) AS horizon (near)
    WHERE NOT pg_visible_in_snapshot((near + ((low_bits - near) << 32 >> 32))::text::xid8, snapshot))
  LOOP
    PERFORM pg_sleep(0.001);
  END LOOP;
END $$;

-- The name of the copies' slot, unless that can be read.
CREATE FUNCTION shoal.lacking_copy_slot() RETURNS name LANGUAGE sql
RETURN (SELECT slot FROM shoal.mirror_name(shoal.mirror_of_copies()) AS slot
        WHERE slot NOT IN (SELECT slot_name FROM shoal.mirror_slot WHERE is_usable));

CREATE FUNCTION shoal.lacks_copy_publication() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (TABLE shoal.second_copy) AND NOT EXISTS (
  SELECT FROM pg_publication WHERE pubname = shoal.mirror_name(shoal.mirror_of_copies()));

-- The tables whose changes concern each copy, and the columns that name their rows.
CREATE VIEW shoal.copied_table AS
SELECT id, member::oid, name, turn
FROM shoal.second_copy, unnest(shoal.tree_of(source)) AS member,
     unnest(shoal.column_names(source, identity)) WITH ORDINALITY AS key (name, turn);
