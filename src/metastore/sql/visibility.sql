-- How a reader knows that it sees each two-phase commit on all of its shards or on none.
--
-- A commit has a random mark. On each of its shards it xors that into a tally for each of the
-- others. Two snapshots that see the same commits have equal tallies for each other.

-- A connection has rows of its own, so commits never wait for each other here, and their updates
-- stay within a page. Writer 0 has what closed connections left.
CREATE TABLE shoal.tally (
  writer bigint,
  peer smallint,
  pid int,
  marks bigint NOT NULL,
  PRIMARY KEY (writer, peer)
) WITH (fillfactor = 50);

CREATE FUNCTION shoal.add_mark(secret text, own bigint, peers smallint[], mark bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  ignored text := shoal.require_router(secret, runs_code => false);
BEGIN
  INSERT INTO shoal.tally AS t VALUES (own, unnest(peers), pg_backend_pid(), mark)
  ON CONFLICT (writer, peer) DO UPDATE SET marks = t.marks # excluded.marks;
  -- A part that a crash or a failover lost would tear the commit.
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
END $$;

-- In the caller's snapshot: for each peer, its two bytes and its tally's eight.
CREATE FUNCTION shoal.read_tallies() RETURNS bytea
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  tallies bytea := '';
  entry bytea;
BEGIN
  FOR entry IN SELECT int2send(peer) || int8send(bit_xor(marks)) FROM shoal.tally GROUP BY peer LOOP
    tallies := tallies || entry;
  END LOOP;
  RETURN tallies;
END $$;

CREATE FUNCTION shoal.fold_tallies() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  WITH folded AS (
    DELETE FROM shoal.tally WHERE (writer, peer) IN (
      SELECT writer, peer FROM shoal.tally
      WHERE writer <> 0 AND pid NOT IN (SELECT pid FROM shoal.live_backend)
      FOR UPDATE SKIP LOCKED)
    RETURNING peer, marks
  )
  INSERT INTO shoal.tally AS t
  SELECT 0, peer, NULL, bit_xor(marks) FROM folded GROUP BY peer ORDER BY peer
  ON CONFLICT (writer, peer) DO UPDATE SET marks = t.marks # excluded.marks;
END;

-- Always empty. While a router holds it in SHARE mode, this shard decides no commit.
CREATE UNLOGGED TABLE shoal.barrier ();

CREATE FUNCTION shoal.raise_barrier(secret text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms'
AS $$
BEGIN
  PERFORM shoal.require_router(secret, runs_code => false);
  LOCK shoal.barrier IN SHARE MODE;
END $$;

CREATE FUNCTION shoal.pass_barrier() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
BEGIN
  IF NEW.committed THEN
    LOCK shoal.barrier IN ROW EXCLUSIVE MODE;
  END IF;
  RETURN NULL;
END $$;

-- It fires last in the decider's COMMIT, so whoever has passed waits for nothing but the disk.
CREATE CONSTRAINT TRIGGER waits_at_barrier AFTER INSERT ON shoal.decision
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION shoal.pass_barrier();
ALTER TABLE shoal.decision ENABLE ALWAYS TRIGGER waits_at_barrier;

-- Whether the transaction has run a write here on a table that is not Shoal's own.
CREATE FUNCTION shoal.has_written_tables() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN EXISTS (SELECT FROM shoal.own_lock l JOIN shoal.user_relation r ON r.relation = l.relation
                 WHERE l.mode = 'RowExclusiveLock' AND r.kind = 'r');
END $$;
