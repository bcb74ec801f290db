-- Gives a write one snapshot of its shards, though it changes them in turn. It starts on all at
-- once, and on each stops before its first row, tells the tallies that it sees, and waits.
--
-- A ticket is an even number, and two advisory locks that another connection of the router holds.
-- The statement waits for the first, and goes on if the second is still held. With ticket 0 it
-- does not wait.

CREATE FUNCTION shoal.usher(taken bigint[], released bigint[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  key bigint;
  done text;
BEGIN
  FOREACH key IN ARRAY taken LOOP
    done := pg_advisory_lock(key);
  END LOOP;
  FOREACH key IN ARRAY released LOOP
    done := pg_advisory_unlock(key);
  END LOOP;
END $$;

-- STABLE, so that it reads in the statement's snapshot.
CREATE FUNCTION shoal.await_turn() RETURNS trigger
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 0
AS $$
DECLARE
  ticket bigint := current_setting('shoal.turn');
  done text;
BEGIN
  RAISE INFO USING ERRCODE = 'SH031', MESSAGE = encode(shoal.read_tallies(), 'hex');
  IF ticket <> 0 THEN
    done := pg_advisory_xact_lock_shared(ticket);
  END IF;
  IF ticket <> 0 AND pg_try_advisory_xact_lock_shared(ticket + 1) THEN
    RAISE 'a write across shards was called off before its turn on this shard'
    USING ERRCODE = '40001', HINT = 'Run the transaction again.';
  END IF;
  RAISE SQLSTATE 'SH003';  -- Lets go of the lock.
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  done := set_config('shoal.turn', '', true);
  RETURN NULL;
END $$;
