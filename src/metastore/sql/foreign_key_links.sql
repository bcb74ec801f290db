-- Keeps a departing parent from missing a new child on another shard. The child's transaction
-- locks the parent, but when that lock ends the child may still be only prepared, and a REPEATABLE
-- READ snapshot will never show it. So the transaction also leaves a link on the child's shard.
-- An exclusion constraint sees links that a snapshot hides, and waits for those in progress.

-- Each key has a stretch of numbers, in which each transaction has a point.
CREATE TABLE shoal.link (
  span int8range NOT NULL,
  xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
  EXCLUDE USING spgist (span WITH &&)
);
ALTER TABLE shoal.link REPLICA IDENTITY FULL;

CREATE FUNCTION shoal.stretch_of(key oid, item text) RETURNS int8range LANGUAGE sql IMMUTABLE
RETURN (SELECT int8range(number << 32, (number + 1) << 32)
        FROM CAST(hashtextextended(item COLLATE "C", key::int8) & 1073741823 AS int8) AS number);

-- Comes only once the parents are locked, so that whoever holds a parent never waits for a
-- transaction that is waiting for it.
CREATE FUNCTION shoal.note_links(topic text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  key oid := (shoal.key_of(topic::shoal.key_check)).oid;
  own bigint := pg_current_xact_id()::text::bigint & 4294967295;
BEGIN
  INSERT INTO shoal.link (span)
  SELECT int8range(lower(stretch) + own, lower(stretch) + own + 1)
  FROM unnest(items) AS item, shoal.stretch_of(key, item) AS stretch
  ON CONFLICT DO NOTHING;
END $$;

-- Returns once the next query will see all children of these parents, or raises 40001. It does so
-- by filling what looks empty in their stretches.
CREATE FUNCTION shoal.await_links(key oid, items text[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  is_full boolean;
BEGIN
  IF shoal.sees_latest_commits() AND NOT EXISTS (SELECT FROM pg_prepared_xacts) THEN
    RETURN;
  END IF;
  LOOP
    WITH gap AS (
      SELECT DISTINCT unnest(multirange(stretch) - (
        SELECT coalesce(range_agg(span), '{}') FROM shoal.link WHERE span && stretch)) AS span
      FROM unnest(items) AS item, shoal.stretch_of(key, item) AS stretch
    ), filled AS (
      INSERT INTO shoal.link (span) TABLE gap ON CONFLICT DO NOTHING RETURNING span
    )
    SELECT (SELECT count(*) FROM gap) = (SELECT count(*) FROM filled) INTO is_full;
    EXIT WHEN is_full;
  END LOOP;
  DELETE FROM shoal.link USING unnest(items) AS item, shoal.stretch_of(key, item) AS stretch
  WHERE span && stretch AND xid = pg_current_xact_id();
END $$;

-- A link is of no use once every snapshot shows its children.
CREATE FUNCTION shoal.forget_links() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.link WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM shoal.link
    WHERE age(xid::xid) > (SELECT max(age(backend_xmin)) FROM pg_stat_activity)
    LIMIT 1000000 FOR UPDATE SKIP LOCKED));
END;
