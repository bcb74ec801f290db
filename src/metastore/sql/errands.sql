-- Errands: work that a trigger leaves for another shard. The router carries them within the
-- transaction, before the client's statement is answered, and no transaction commits with one left.
--
-- A handler is a function shoal.<name>(subject text, items text[], sender int). It runs as the
-- administrator, and may send further errands. Errands with one shard, handler and subject come
-- in batches, in their order. Such batches follow the order of their first errands.

CREATE UNLOGGED TABLE shoal.errand (
  xid xid8 DEFAULT pg_current_xact_id(),
  serial bigint,
  shard int,  -- NULL for this one.
  handler name,
  subject text,
  item text,
  rings boolean NOT NULL,  -- The first since the router last came.
  PRIMARY KEY (xid, serial)
);

-- Queues an errand for each item. An errand for this shard lets a row trigger put off its work,
-- and have it done for all of a statement's rows at once. A handler may say that the router is here.
CREATE FUNCTION shoal.send(to_shard int, handler name, subject text, items text[],
                           is_router_here boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  last bigint := shoal.counter('shoal.last_errand');
  own xid8 := pg_current_xact_id();
  is_first boolean := NOT is_router_here;
  ignored text;
BEGIN
  IF (cardinality(items) > 0) IS NOT TRUE THEN
    RETURN;
  END IF;
  IF is_first AND last <> shoal.counter('shoal.taken_errand') THEN
    is_first := NOT EXISTS (SELECT FROM shoal.errand WHERE xid = own AND serial = last);
  END IF;
  IF is_first THEN
    SET CONSTRAINTS shoal.must_be_carried DEFERRED;  -- Even after SET CONSTRAINTS ALL IMMEDIATE.
    -- No client_min_messages hides this level. The router keeps it from its client.
    RAISE INFO USING ERRCODE = 'SH010', MESSAGE = 'this statement has work for other shards';
  END IF;
  INSERT INTO shoal.errand
  SELECT own, last + place, to_shard, send.handler, send.subject, given, is_first AND place = 1
  FROM (SELECT unnest(items), generate_series(1, cardinality(items))) AS listed (given, place);
  ignored := set_config('shoal.last_errand', (last + cardinality(items))::text, true);
END $$;

-- As the shard of an errand, makes it wait until the router has no others to carry.
CREATE FUNCTION shoal.afterwards(shard int) RETURNS int LANGUAGE sql IMMUTABLE RETURN -1 - shard;

CREATE FUNCTION shoal.refuse_uncarried() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$
BEGIN
  PERFORM FROM shoal.errand WHERE xid = NEW.xid AND serial = NEW.serial;
  IF FOUND THEN
    RAISE 'could not commit a change that concerns other shards' USING ERRCODE = 'SH002',
      HINT = 'Run the transaction again, through a router.';
  END IF;
  RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER must_be_carried AFTER INSERT ON shoal.errand
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (new.rings)
EXECUTE FUNCTION shoal.refuse_uncarried();
ALTER TABLE shoal.errand ENABLE ALWAYS TRIGGER must_be_carried;

CREATE FUNCTION shoal.run_errands(handler name, subject text, items text[], sender int)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  ignored text;
BEGIN
  -- The commonest are spared the planning of their call.
  IF handler = 'index_rows' THEN
    ignored := shoal.index_rows(subject, items, sender);
  ELSIF handler = 'unique_entries' THEN
    ignored := shoal.unique_entries(subject, items, sender);
  ELSIF handler IS NOT NULL THEN
    EXECUTE format('SELECT shoal.%I($1, $2, $3)', handler) USING subject, items, sender;
  END IF;
END $$;

-- A parcel is pure ASCII, which no client_encoding changes.
CREATE FUNCTION shoal.wrap_parcel(handler name, subject text, items text[]) RETURNS text
LANGUAGE sql STABLE
RETURN encode(convert_to((ARRAY[handler, subject, shoal.this_shard()::text]::text[] || items)::text,
                         getdatabaseencoding()), 'escape');

CREATE FUNCTION shoal.open_parcel(parcel text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  given text[] := convert_from(decode(parcel, 'escape'), getdatabaseencoding())::text[];
  ignored text;
BEGIN
  ignored := shoal.run_errands(given[1], given[2], given[4:], given[3]::int);
  -- No answer leaves while a restore point is made. The rollback lets go of the lock.
  BEGIN
    LOCK shoal.errand_gate IN ROW SHARE MODE;
    RAISE SQLSTATE 'SH061';
  EXCEPTION WHEN SQLSTATE 'SH061' THEN
  END;
END $$;

-- The last of the next megabyte of errands; NULL if there are none.
CREATE FUNCTION shoal.end_of_errands(after bigint) RETURNS bigint
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
  own xid8 := pg_current_xact_id_if_assigned();
  last bigint;
  size bigint;
  total bigint := 0;
BEGIN
  IF shoal.counter('shoal.last_errand') = after + 1 THEN
    RETURN after + 1;
  END IF;
  FOR last, size IN
    SELECT serial, 50 + coalesce(octet_length(item), 0) FROM shoal.errand
    WHERE xid = own AND serial > after ORDER BY serial
  LOOP
    total := total + size;
    EXIT WHEN total >= 1000000;
  END LOOP;
  RETURN last;
END $$;

CREATE TYPE shoal.errand_batch AS (shard int, handler name, subject text, items text[]);

CREATE FUNCTION shoal.take_errands(after bigint, last bigint) RETURNS shoal.errand_batch[]
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
  own xid8 := pg_current_xact_id();
  batches shoal.errand_batch[];
BEGIN
  IF last = after + 1 THEN
    DELETE FROM shoal.errand WHERE xid = own AND serial = last
    RETURNING ARRAY[(shard, handler, subject, ARRAY[item])::shoal.errand_batch] INTO batches;
  ELSE
    WITH taken AS (
      DELETE FROM shoal.errand WHERE xid = own AND serial > after AND serial <= last RETURNING *
    )
    SELECT ARRAY(SELECT (shard, handler, subject, array_agg(item ORDER BY serial))::shoal.errand_batch
                 FROM taken GROUP BY shard, handler, subject ORDER BY min(serial)) INTO batches;
  END IF;
  RETURN coalesce(batches, '{}');
END $$;

-- Runs the errands in `parcel` and this shard's own, and returns parcels for other shards. A row
-- without a parcel asks the router to come again. `round` is the same for all of one statement's.
CREATE FUNCTION shoal.exchange(secret text, parcel text, client_path text, round bigint)
RETURNS TABLE (to_shard int, outgoing text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  here int := shoal.this_shard();
  taken bigint := shoal.counter('shoal.taken_errand');
  last bigint;
  batch shoal.errand_batch;
  size bigint := 0;
  ignored text;
BEGIN
  ignored := shoal.require_router(secret);
  ignored := set_config('shoal.client_path', client_path, true);
  ignored := set_config('shoal.round', round::text, true);
  IF parcel <> '' THEN
    ignored := shoal.open_parcel(parcel);
  END IF;
  WHILE taken < shoal.counter('shoal.last_errand') LOOP
    last := shoal.end_of_errands(taken);
    EXIT WHEN last IS NULL;
    IF size > 1000000 THEN
      INSERT INTO shoal.errand (serial, rings)
      VALUES (set_config('shoal.last_errand', (shoal.counter('shoal.last_errand') + 1)::text,
                         true)::bigint, true);
      RETURN QUERY SELECT here, '';
      RETURN;
    END IF;
    ignored := set_config('shoal.taken_errand', last::text, true);
    FOREACH batch IN ARRAY shoal.take_errands(taken, last) LOOP
      -- One for this shard waits its turn behind parcels, so that all writers lock in one order.
      IF batch.shard IS NULL OR batch.shard = here AND size = 0 THEN
        ignored := shoal.run_errands(batch.handler, batch.subject, batch.items, here);
      ELSE
        to_shard := batch.shard;
        outgoing := shoal.wrap_parcel(batch.handler, batch.subject, batch.items);
        size := size + octet_length(outgoing);
        RETURN NEXT;
      END IF;
    END LOOP;
    taken := last;
  END LOOP;
END $$;
