-- On home: records each change to a reference table until the router drains it.

-- Reserves `count` serial numbers and returns the first. A sequence would change the client's
-- lastval(). Starting from the clock keeps the numbers rising across a RESET ALL.
CREATE FUNCTION shoal.reserve_changes(count bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  first bigint := coalesce(nullif(current_setting('shoal.next_change', true), '')::bigint,
                           (extract(epoch FROM clock_timestamp()) * 1e9)::bigint);
BEGIN
  SET CONSTRAINTS shoal.must_be_drained DEFERRED;  -- Even after SET CONSTRAINTS ALL IMMEDIATE.
  PERFORM set_config('shoal.next_change', (first + count)::text, true);
  RETURN first;
END $$;

-- The condition of the capture triggers. It runs as each row changes, whereas the triggers run
-- later, and not in that order if other triggers change rows too. Anyone can call it, so it only
-- holds a place in the queue, which shoal.capture fills.
CREATE FUNCTION shoal.announce_change(relation oid, kind text, tuple tid) RETURNS boolean
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  reserved bigint := shoal.reserve_changes(1);
BEGIN
  INSERT INTO shoal.change (serial, relation, kind, tuple) VALUES (reserved, relation, kind, tuple);
  RETURN true;
END $$;

-- concat uses output functions, whereas a cast could run the table owner's code.
CREATE FUNCTION shoal.capture() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$
DECLARE
  changed tid;
  before text;
  after text;
BEGIN
  IF TG_OP <> 'DELETE' THEN
    changed := NEW.ctid;
    after := concat(NEW);
  END IF;
  IF TG_OP <> 'INSERT' THEN
    changed := OLD.ctid;
    before := concat(OLD);
  END IF;
  -- The cast keeps the planner off the primary key, which would scan the transaction's whole queue.
  UPDATE shoal.change SET old_row = before, new_row = after
  WHERE tuple = changed AND relation = TG_RELID AND kind = TG_OP
    AND xid::text = pg_current_xact_id()::text;
  IF NOT FOUND THEN
    RAISE 'a change to % was not announced', TG_RELID::regclass;
  END IF;
  RETURN NULL;
END $$;

CREATE FUNCTION shoal.refuse_undrained() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$
BEGIN
  PERFORM FROM shoal.change WHERE xid = NEW.xid AND serial = NEW.serial;
  IF FOUND THEN
    PERFORM shoal.fail('0A000',
      format('a change to reference table %s did not reach its copies', NEW.relation::regclass),
      'Change it through a router, in a statement that names the table.');
  END IF;
  RETURN NULL;
END $$;

-- On this table, because ALTER TABLE refuses a user's table that has deferred events.
CREATE CONSTRAINT TRIGGER must_be_drained AFTER INSERT ON shoal.change
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION shoal.refuse_undrained();
ALTER TABLE shoal.change ENABLE ALWAYS TRIGGER must_be_drained;

-- Queues what replaces the table's rows on one shard, or on all.
CREATE FUNCTION shoal.queue_copy(source regclass, shard int) RETURNS void
LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  first bigint := shoal.reserve_changes(1);
  count bigint;
BEGIN
  EXECUTE format('LOCK %s IN SHARE MODE', source);
  INSERT INTO shoal.change (serial, relation, kind, only_shard)
  VALUES (first, source, 'CLEAR', shard);
  EXECUTE format('INSERT INTO shoal.change (serial, relation, kind, new_row, only_shard) '
                 'SELECT $1 + row_number() OVER (), $2, $3, line, $4 FROM (%s) AS listed (line)',
                 shoal.reading(source, 'line text', format('SELECT concat(t.*) FROM %s t', source)))
  USING first, source, 'INSERT', shard;
  GET DIAGNOSTICS count = ROW_COUNT;
  PERFORM shoal.reserve_changes(count);
END $$;

-- For new shards and new reference tables, and after DDL that adds a column or rewrites a table,
-- which may have computed other values on each shard.
CREATE FUNCTION shoal.queue_copies() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  admitted int;
  altered record;
BEGIN
  FOR admitted IN UPDATE shoal.shard SET needs_copies = false WHERE needs_copies RETURNING id LOOP
    PERFORM shoal.queue_copy(relation, admitted) FROM shoal.reference_table;
  END LOOP;
  FOR altered IN
    UPDATE shoal.placed_table p SET copied_layout = concat_ws(' ', c.relfilenode, c.relnatts)
    FROM pg_class c
    WHERE c.oid = p.relation AND p.keyspace IS NULL
      AND p.copied_layout IS DISTINCT FROM concat_ws(' ', c.relfilenode, c.relnatts)
      AND (p.copied_layout IS NULL
           OR p.relation IN (SELECT relation FROM shoal.own_lock WHERE mode = 'AccessExclusiveLock'))
    RETURNING p.relation
  LOOP
    CONTINUE WHEN (SELECT count(*) FROM shoal.shard) = 1;
    PERFORM shoal.queue_copy(altered.relation, NULL);
  END LOOP;
END $$;

CREATE FUNCTION shoal.drain_changes(secret text, placement_version bigint) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
  own xid8 := pg_current_xact_id_if_assigned();
  -- Skips the dead index entries of earlier batches.
  drained bigint := shoal.counter('shoal.drained_change');
  last bigint;
  size bigint;
  total bigint := 0;
  batch json;
BEGIN
  PERFORM shoal.require_router(secret);
  FOR last, size IN
    SELECT serial, 50 + coalesce(octet_length(old_row), 0) + coalesce(octet_length(new_row), 0)
    FROM shoal.change WHERE xid = own AND serial > drained ORDER BY serial
  LOOP
    total := total + size;
    EXIT WHEN total >= 1000000;
  END LOOP;
  IF total = 0 THEN
    RETURN NULL;
  END IF;
  -- The router must know of every copy, but not where other tables are.
  IF NOT shoal.sees_latest_commits()
     OR placement_version < (SELECT shards_version FROM shoal.placement_state) THEN
    PERFORM shoal.require_placement_version(placement_version);
  END IF;
  PERFORM set_config('shoal.drained_change', last::text, true);

  WITH taken AS (
    DELETE FROM shoal.change WHERE xid = own AND serial > drained AND serial <= last RETURNING *
  )
  SELECT json_agg(json_build_array(relation::regclass, kind, old_row, new_row, only_shard)
                  ORDER BY serial)
  INTO batch FROM taken
  WHERE tuple IS NULL OR num_nonnulls(old_row, new_row) > 0;
  RETURN shoal.pack(coalesce(batch, '[]'));
END $$;
