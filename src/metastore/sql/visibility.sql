-- How a reader knows that it sees each two-phase commit on all of its shards or on none.
--
-- A commit has a random mark. On each of its shards it xors that into a tally for each of the
-- others. Two snapshots that see the same commits have equal tallies for each other.

-- A connection has rows of its own, so commits never wait for each other here, and their updates
-- stay within a page. Writer 0 has what closed connections left. A row has the tallies of a block of
-- 16 peers, since every read across shards scans them all.
CREATE TABLE shoal.tally (
  writer bigint,
  block smallint,
  pid int,
  marks bit(1024) NOT NULL,
  PRIMARY KEY (writer, block)
) WITH (fillfactor = 50);

CREATE VIEW shoal.peer_tally AS
SELECT 16 * block + place AS peer, substring(marks FROM 64 * place + 1 FOR 64)::bigint AS marks
FROM (SELECT block, bit_xor(marks) AS marks FROM shoal.tally GROUP BY block) AS total,
     generate_series(0, 15) AS place;

CREATE FUNCTION shoal.add_mark(secret text, own bigint, peers smallint[], mark bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  ignored text := shoal.require_router(secret, runs_code => false);
  added bit(1024);
BEGIN
  FOR i IN 1 .. cardinality(peers) LOOP
    added := coalesce(added, B'0'::bit(1024)) # (mark::bit(64)::bit(1024) >> 64 * (peers[i] % 16));
    CONTINUE WHEN peers[i + 1] / 16 = peers[i] / 16;
    INSERT INTO shoal.tally AS t VALUES (own, peers[i] / 16, pg_backend_pid(), added)
    ON CONFLICT (writer, block) DO UPDATE SET marks = t.marks # excluded.marks;
    added := NULL;
  END LOOP;
  -- A part that a crash or a failover lost would tear the commit.
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
END $$;

-- In the caller's snapshot: for each block, its two bytes, four of its length in bits, and its tallies.
CREATE FUNCTION shoal.read_tallies() RETURNS bytea
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  tallies bytea := '';
  entry bytea;
BEGIN
  FOR entry IN SELECT int2send(block) || bit_send(bit_xor(marks)) FROM shoal.tally GROUP BY block LOOP
    tallies := tallies || entry;
  END LOOP;
  RETURN tallies;
END $$;

CREATE FUNCTION shoal.fold_tallies() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  WITH folded AS (
    DELETE FROM shoal.tally WHERE (writer, block) IN (
      SELECT writer, block FROM shoal.tally
      WHERE writer <> 0 AND pid NOT IN (SELECT pid FROM shoal.live_backend)
      FOR UPDATE SKIP LOCKED)
    RETURNING block, marks
  )
  INSERT INTO shoal.tally AS t
  SELECT 0, block, NULL, bit_xor(marks) FROM folded GROUP BY block ORDER BY block
  ON CONFLICT (writer, block) DO UPDATE SET marks = t.marks # excluded.marks;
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
