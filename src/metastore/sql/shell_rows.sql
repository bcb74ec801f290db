-- The rows that a home table has on other shards, before it is replicated or after it has come home.

-- They may be out of date, and so could make DDL fail.
CREATE VIEW shoal.filled_shell AS
SELECT job, relation FROM shoal.open_relocation WHERE watch = 'log'
UNION
SELECT job, subject::oid::regclass FROM shoal.chore WHERE handler = 'clear_shells';

-- Deletes a batch on every shard, or on the one that the items name with a page. Sends along what
-- gives a former copy home's triggers and identities again.
CREATE FUNCTION shoal.clear_shells(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  bytes bigint := shoal.batch_bytes(chore.job);
BEGIN
  PERFORM pg_sleep(bytes::float8 / max_rate) FROM shoal.job
  WHERE id = chore.job AND chore.items IS NOT NULL;
  PERFORM shoal.send(s.id, 'sweep_shell', c.oid::regclass::text, ARRAY[chore::text, bytes::text] || ARRAY(
    SELECT format('ENABLE %s TRIGGER %I',
                  CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, tgname)
    FROM pg_trigger t WHERE tgrelid = c.oid AND tgenabled <> 'D' AND NOT tgisinternal
      AND t.oid NOT IN (SELECT oid FROM shoal.present_trigger)
    UNION ALL
    SELECT format('ALTER %I SET GENERATED ALWAYS', attname) FROM pg_attribute
    WHERE attrelid = c.oid AND attidentity = 'a' AND NOT attisdropped AND NOT c.relispartition))
  FROM pg_class c, shoal.shard s
  WHERE c.oid = chore.subject::oid AND c.relkind = 'r' AND s.id <> 0
    AND s.id = coalesce(chore.items[1]::int, s.id) ORDER BY s.id;
END $$;

-- The last batch takes whatever is left, as a rewrite may have moved rows to earlier pages.
CREATE FUNCTION shoal.sweep_shell(target text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  chore shoal.chore := items[1]::shoal.chore;
  page_bytes int := current_setting('block_size');
  low bigint := coalesce(chore.items[2]::bigint, 0);
  high bigint := low + greatest(items[2]::bigint / page_bytes, 1);
BEGIN
  IF high * page_bytes >= pg_relation_size(target::regclass) THEN
    PERFORM shoal.clear_shell(target, items[3:], sender);
  ELSIF shoal.delete_shell_rows(target::regclass,
                                format('ctid >= ''(%s,0)'' AND ctid < ''(%s,0)''', low, high)) THEN
    PERFORM shoal.send(sender, 'resume_clearing', items[1], ARRAY[high::text]);
  END IF;
END $$;

CREATE FUNCTION shoal.resume_clearing(chore text, pages text[], sender int) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.add_chore(job, step, handler, subject, sender::text || pages)
  FROM unnest(ARRAY[chore::shoal.chore]);
END;

-- Lets the rest of a chore's transaction write to shells, without users' triggers or foreign keys.
CREATE FUNCTION shoal.open_shells() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT set_config('shoal.broadcast', 'on', true),
         set_config('session_replication_role', 'replica', true);
END;

-- False if the table is no shell.
CREATE FUNCTION shoal.delete_shell_rows(target regclass, condition text) RETURNS boolean
LANGUAGE plpgsql SET row_security = off AS $$
BEGIN
  IF target IN (SELECT relation FROM shoal.placed_table) THEN
    RETURN false;
  END IF;
  PERFORM shoal.open_shells(), shoal.mute(true);
  PERFORM shoal.delete_rows(target, condition);
  PERFORM shoal.mute(false);
  RETURN true;
END $$;

CREATE FUNCTION shoal.clear_shell(target text, alterations text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  alteration text;
BEGIN
  IF shoal.delete_shell_rows(target::regclass, 'true') THEN
    FOREACH alteration IN ARRAY alterations LOOP
      EXECUTE format('ALTER TABLE ONLY %s %s', target::regclass, alteration);
    END LOOP;
  END IF;
END $$;
