-- Routers join along a tenant-local key on the shards, which is right only while each child has a
-- parent with its shard key. This tells them when that is not so. A shard cannot see whether a
-- missing parent is on another, so any orphan counts.

-- Keys that rows here may break for good, having been written with the checks off.
CREATE TABLE shoal.key_doubt (
  key oid NOT NULL,
  witness text  -- An item that broke it. NULL if the rows have yet to be looked at.
);

-- On home: the keys that some shard doubts.
CREATE TABLE shoal.doubted_key (
  key oid NOT NULL,
  shard int NOT NULL
);

ALTER TABLE shoal.key_doubt REPLICA IDENTITY FULL;
ALTER TABLE shoal.doubted_key REPLICA IDENTITY FULL;

-- For a row whose check is deferred, or will never come. The first lasts for the transaction. The
-- second makes the router change the catalog, which runs shoal.reconcile_doubts.
CREATE FUNCTION shoal.announce_orphan(key shoal.kept_key, of_child boolean, items text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  is_unchecked boolean := current_setting('session_replication_role') = 'replica'
                          AND current_setting('shoal.moving', true) IS DISTINCT FROM 'on';
  news text := concat_ws(' ', shoal.tag_of(key.child, key.name),
    CASE WHEN is_unchecked THEN 'replica' WHEN of_child THEN 'child' ELSE 'parent' END);
  told text := coalesce(current_setting('shoal.orphans', true), '');
  item text;
BEGIN
  IF key.valid_children = '{}' OR strpos(told, news) > 0 THEN
    RETURN;
  END IF;
  item := shoal.find_stranger(key, items, NULL);
  IF item IS NULL THEN
    RETURN;
  END IF;
  PERFORM set_config('shoal.orphans', told || news, true);
  IF is_unchecked THEN
    PERFORM FROM shoal.key_doubt d WHERE d.key = key.oid LIMIT 1 FOR KEY SHARE SKIP LOCKED;
    IF FOUND THEN
      RETURN;
    END IF;
    INSERT INTO shoal.key_doubt VALUES (key.oid, item);
    PERFORM shoal.send(NULL, NULL, NULL, '{""}');  -- No commit until the router has come.
  END IF;
  RAISE INFO USING ERRCODE = 'SH012', MESSAGE = news;
END $$;

-- On home. The subject says whether the sender doubts the keys with these tags.
CREATE FUNCTION shoal.record_doubts(subject text, tags text[], sender int) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
  WITH told AS (
    SELECT oid, sender FROM shoal.kept_key WHERE shoal.tag_of(child, name) = ANY (tags)
  ), cleared AS (
    DELETE FROM shoal.doubted_key WHERE NOT subject::boolean AND (key, shard) IN (TABLE told)
  )
  INSERT INTO shoal.doubted_key
  SELECT * FROM told WHERE subject::boolean EXCEPT TABLE shoal.doubted_key;
END;

CREATE FUNCTION shoal.is_switched_off(key oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
  tree oid[] := ARRAY(SELECT shoal.constraint_tree(key));
BEGIN
  RETURN EXISTS (SELECT FROM pg_trigger WHERE tgenabled = 'D' AND tgconstraint = ANY (tree));
END $$;

-- An item that breaks the key. An earlier witness mostly spares the scan.
CREATE FUNCTION shoal.find_witness(key shoal.kept_key, earlier text[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
  witness text := shoal.find_stranger(key, array_remove(earlier, NULL), NULL);
  leaf regclass;
BEGIN
  FOREACH leaf IN ARRAY key.valid_children LOOP
    EXIT WHEN witness IS NOT NULL;
    CONTINUE WHEN pg_relation_size(leaf) = 0;
    witness := shoal.find_stranger(key, shoal.items_in(
      (SELECT k FROM shoal.foreign_key k WHERE oid = key.oid), leaf), NULL);
  END LOOP;
  RETURN witness;
END $$;

-- Looks at the rows of a doubted key again. A writer that relies on a doubt holds it locked.
CREATE FUNCTION shoal.review_doubt(key shoal.kept_key) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  earlier text[];
BEGIN
  WITH taken AS (
    DELETE FROM shoal.key_doubt WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM shoal.key_doubt d WHERE d.key = key.oid FOR UPDATE SKIP LOCKED))
    RETURNING witness
  )
  SELECT array_agg(witness) INTO earlier FROM taken;
  INSERT INTO shoal.key_doubt
  SELECT key.oid, witness FROM shoal.find_witness(key, earlier) AS witness WHERE witness IS NOT NULL;
END $$;

CREATE FUNCTION shoal.reconcile_doubts(changed regclass[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  kept shoal.kept_key;
BEGIN
  DELETE FROM shoal.key_doubt
  WHERE key NOT IN (SELECT oid FROM shoal.kept_key WHERE scope = 'tenant');
  DELETE FROM shoal.doubted_key
  WHERE key NOT IN (SELECT oid FROM shoal.kept_key WHERE scope = 'tenant');
  FOR kept IN
    SELECT * FROM shoal.kept_key k WHERE scope = 'tenant'
      AND (oid IN (SELECT key FROM shoal.key_doubt)
           OR (child = ANY (changed) OR parent = ANY (changed)) AND shoal.is_switched_off(oid))
  LOOP
    IF shoal.is_switched_off(kept.oid) THEN
      INSERT INTO shoal.key_doubt
      SELECT kept.oid WHERE kept.oid NOT IN (SELECT key FROM shoal.key_doubt);
      CONTINUE;
    ELSIF shoal.sees_latest_commits() THEN
      PERFORM shoal.review_doubt(kept);
    END IF;
    PERFORM shoal.send(0, 'record_doubts', (kept.oid IN (SELECT key FROM shoal.key_doubt))::text,
                       ARRAY[shoal.tag_of(kept.child, kept.name)]);
  END LOOP;
END $$;
