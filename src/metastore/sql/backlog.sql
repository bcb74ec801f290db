-- Copies a large table to every shard while it is read and written on home. A trigger logs its
-- changes, and the shells go from one snapshot's rows to the next, until so little is left that
-- writers can wait for it.

CREATE TABLE shoal.backlog (
  relation regclass NOT NULL,
  row_text text COLLATE "C" NOT NULL,
  count int NOT NULL  -- 1 if the row has come, and -1 if it has gone.
);
ALTER TABLE shoal.backlog REPLICA IDENTITY FULL;

CREATE FUNCTION shoal.keep_backlog() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC' SET bytea_output = hex AS $$
BEGIN
  IF TG_LEVEL = 'STATEMENT' THEN
    PERFORM shoal.send(NULL, 'relay_changes', '', '{""}');
    RETURN NULL;
  END IF;
  IF TG_OP <> 'INSERT' THEN
    INSERT INTO shoal.backlog VALUES (TG_RELID, concat(OLD), -1);
  END IF;
  IF TG_OP <> 'DELETE' THEN
    INSERT INTO shoal.backlog VALUES (TG_RELID, concat(NEW), 1);
  END IF;
  RETURN NULL;
END $$;

-- A watch is 'log' during the copy. It is 'relay' while a reference table's writers may have a
-- router that takes it for a home table, and so would leave their changes behind.
CREATE VIEW shoal.backlog_trigger (relation, name, argument, definition, condition) AS
SELECT relation, 'shoal_backlog', watch,
       CASE watch WHEN 'log' THEN 'AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW'
                  ELSE 'BEFORE INSERT OR UPDATE OR DELETE ON %s' END
       || ' EXECUTE FUNCTION shoal.keep_backlog', NULL
FROM shoal.relocation WHERE watch IS NOT NULL;

CREATE FUNCTION shoal.set_watch(job bigint, target regclass, watch text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.relocation r SET watch = set_watch.watch
  WHERE r.job = set_watch.job AND relation = target;
  DELETE FROM shoal.settled WHERE relation = target;
END;

-- `batches` are as shoal.drain_changes gives them.
CREATE FUNCTION shoal.send_batches(batches text[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.send(id, 'apply_batches', '', batches) FROM shoal.shard WHERE id <> 0 ORDER BY id;
END;

CREATE FUNCTION shoal.apply_batches(subject text, batches text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.open_shells() WHERE shoal.is_mover();
  PERFORM shoal.apply_changes(secret, batch) FROM shoal.cluster, unnest(batches) AS batch;
END $$;

CREATE FUNCTION shoal.relay_changes(subject text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  batch text;
BEGIN
  LOOP
    SELECT shoal.drain_changes(secret, version) INTO batch FROM shoal.cluster, shoal.placement_state;
    EXIT WHEN batch IS NULL;
    PERFORM shoal.send_batches(ARRAY[batch]);
  END LOOP;
END $$;

CREATE FUNCTION shoal.logged_tables(job bigint) RETURNS regclass[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT relation FROM shoal.open_relocation r
             WHERE r.job = logged_tables.job AND watch = 'log' ORDER BY relation);

-- Changes with whatever the backlog does not tell: a TRUNCATE, a new layout, another shard, a
-- time in which the trigger was disabled. Or with a unique index, which older rows may break.
CREATE FUNCTION shoal.copy_signature(job bigint) RETURNS text LANGUAGE sql STABLE
RETURN md5(concat(ARRAY(SELECT concat(pg_relation_filenode(t), shoal.layout_of(t),
                          ARRAY(SELECT xmin FROM pg_trigger WHERE tgrelid = t AND tgname = 'shoal_backlog'),
                          ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = t AND indisunique
                                ORDER BY indexrelid))
                        FROM unnest(shoal.logged_tables(job)) AS t),
                  ARRAY(SELECT instance FROM shoal.shard ORDER BY id)));

-- If not, it begins again.
CREATE FUNCTION shoal.copy_goes_on(job bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF (SELECT arguments ->> 'signature' FROM shoal.job j WHERE id = job) = shoal.copy_signature(job) THEN
    RETURN true;
  END IF;
  PERFORM shoal.set_steps(job, '{stage_copies, announce, catch_up, become_references}');
  RETURN false;
END $$;

CREATE FUNCTION shoal.begin_backlog(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.note_move_change();
  PERFORM CASE (shoal.standing_of(relation)).distribution
            WHEN 'home' THEN shoal.set_watch(job, relation, 'log')
            WHEN 'sharded' THEN shoal.refuse_misplaced(relation, 'replicate') END
  FROM shoal.open_relocation WHERE job = chore.job;
END $$;

-- SQL that cuts `changes`, a query for a kind and a row's text, into batches of about $2 bytes for
-- the table $1. Rows go before others come, which may have their unique values.
CREATE FUNCTION shoal.batching_sql(changes text) RETURNS text LANGUAGE sql STABLE
RETURN format($sql$
  SELECT shoal.pack(json_agg(json_build_array($1, kind, CASE kind WHEN 'DELETE' THEN row_text END,
                                              CASE kind WHEN 'INSERT' THEN row_text END)
                             ORDER BY kind))
  FROM (SELECT *, sum(octet_length(row_text) + 20) OVER (ORDER BY kind ROWS UNBOUNDED PRECEDING) / $2
        FROM (%s) AS change (kind, row_text)) AS cut (kind, row_text, part)
  GROUP BY part ORDER BY part$sql$, changes);

CREATE FUNCTION shoal.batch_bytes(job bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT least(1000000, max_rate / 4 + 1) FROM shoal.job j WHERE id = job);

CREATE FUNCTION shoal.stage_batch(chore shoal.chore, batch text) RETURNS void LANGUAGE sql
RETURN shoal.add_chore((chore).job, (chore).step, 'send_copies', NULL, ARRAY[batch]);

CREATE FUNCTION shoal.open_copy(target text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.clear_shell(target, ARRAY(
    SELECT format('ALTER %I SET GENERATED BY DEFAULT', attname) FROM pg_attribute
    WHERE attrelid = target::regclass AND attidentity = 'a' AND NOT attisdropped), sender);
END $$;

CREATE FUNCTION shoal.stage_copies(chore shoal.chore) RETURNS void
LANGUAGE plpgsql SET row_security = off SET TimeZone = 'UTC' SET bytea_output = hex AS $$
DECLARE
  signature text := shoal.copy_signature(chore.job);
  target regclass;
  batch text;
  bytes bigint := 0;
BEGIN
  FOREACH target IN ARRAY shoal.logged_tables(chore.job) LOOP
    PERFORM shoal.send(id, 'open_copy', target::text, '{""}') FROM shoal.shard WHERE id <> 0;
    -- One snapshot has the rows, and the changes that they include. A reading as the owner takes
    -- its own, so writers must wait.
    IF shoal.plans_with_code(target) THEN
      EXECUTE format('LOCK ONLY %s IN SHARE MODE', target);
    END IF;
    FOR batch IN EXECUTE 'WITH included AS (DELETE FROM shoal.backlog WHERE relation = $1) '
      || shoal.batching_sql(shoal.reading(target, 'kind text, line text', format(
           'SELECT ''INSERT''::text, concat(t.*) FROM ONLY %s t', target)))
      USING target, shoal.batch_bytes(chore.job)
    LOOP
      PERFORM shoal.stage_batch(chore, batch);
      bytes := bytes + octet_length(batch);
    END LOOP;
  END LOOP;
  UPDATE shoal.job SET arguments = arguments || jsonb_build_object('signature', signature),
                       total_bytes = bytes, copied_bytes = 0
  WHERE id = chore.job;
END $$;

CREATE FUNCTION shoal.send_copies(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  bytes bigint := octet_length(chore.items[1]);
BEGIN
  PERFORM pg_sleep(bytes::float8 / max_rate) FROM shoal.job WHERE id = chore.job;
  IF shoal.copy_goes_on(chore.job) THEN
    PERFORM shoal.send_batches(chore.items);
    UPDATE shoal.job SET copied_bytes = least(copied_bytes + bytes, total_bytes) WHERE id = chore.job;
  END IF;
END $$;

CREATE FUNCTION shoal.take_backlog(job bigint) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  target regclass;
BEGIN
  FOREACH target IN ARRAY shoal.logged_tables(job) LOOP
    RETURN QUERY EXECUTE
      'WITH taken AS (DELETE FROM shoal.backlog WHERE relation = $1 RETURNING *) '
      || shoal.batching_sql(
           'SELECT CASE WHEN net < 0 THEN ''DELETE'' ELSE ''INSERT'' END, row_text '
           'FROM (SELECT row_text, sum(count) AS net FROM taken GROUP BY row_text) AS netted, '
           'generate_series(1, abs(net))')
    USING target, shoal.batch_bytes(job);
  END LOOP;
END $$;

-- Goes round for as long as the backlog shrinks. The subject is its last size.
CREATE FUNCTION shoal.catch_up(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  size bigint := (SELECT count(*) FROM shoal.backlog);
BEGIN
  PERFORM shoal.stage_batch(chore, batch) FROM shoal.take_backlog(chore.job) AS batch;
  IF size > 100 AND (size >= chore.subject::bigint) IS NOT TRUE THEN
    PERFORM shoal.add_chore(chore.job, chore.step, 'catch_up', size::text);
  END IF;
END $$;

CREATE FUNCTION shoal.become_references(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  tables regclass[] := shoal.logged_tables(chore.job);
BEGIN
  PERFORM shoal.note_move_change();
  -- Keys that refer to them lose their triggers.
  PERFORM shoal.lock_together(tables, CASE WHEN tables && ARRAY(SELECT parent FROM shoal.kept_key)
                                           THEN 'ACCESS EXCLUSIVE' ELSE 'SHARE ROW EXCLUSIVE' END);
  IF NOT shoal.copy_goes_on(chore.job) THEN
    RETURN;
  END IF;
  PERFORM shoal.send_batches(ARRAY(SELECT shoal.take_backlog(chore.job)));
  INSERT INTO shoal.placed_table (relation, copied_layout)
  SELECT oid, concat_ws(' ', relfilenode, relnatts) FROM pg_class WHERE oid = ANY (tables::oid[]);
  PERFORM shoal.set_watch(chore.job, target, 'relay') FROM unnest(tables) AS target;
END $$;

CREATE FUNCTION shoal.end_backlog(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.note_move_change();
  PERFORM shoal.add_chore(chore.job, chore.step, 'clear_shells', target::oid::text)
  FROM unnest(shoal.logged_tables(chore.job)) AS target;
  PERFORM shoal.set_watch(job, relation, NULL) FROM shoal.relocation WHERE job = chore.job;
  PERFORM shoal.add_chore(chore.job, chore.step, 'forget_backlog');
END $$;

CREATE FUNCTION shoal.forget_backlog(chore shoal.chore) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.backlog WHERE relation NOT IN (SELECT relation FROM shoal.backlog_trigger);
END;
