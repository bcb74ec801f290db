-- The outcomes of two-phase commits, kept on the shard that decided each.

CREATE FUNCTION shoal.decide(secret text, gid text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  ignored text := shoal.require_router(secret, runs_code => false);
BEGIN
  INSERT INTO shoal.decision (gid, committed) VALUES (gid, true) ON CONFLICT DO NOTHING;
  IF NOT FOUND THEN
    PERFORM shoal.fail('40001', 'could not commit: recovery has given this transaction up',
                       'Run the transaction again.');
  END IF;
END $$;

-- Whether the transaction committed. Waits for a live decider, and defeats a late one.
CREATE FUNCTION shoal.settle(gid text) RETURNS boolean LANGUAGE sql SET lock_timeout = '100ms'
BEGIN ATOMIC
  INSERT INTO shoal.decision AS d (gid, committed) VALUES (gid, false)
  ON CONFLICT (gid) DO UPDATE SET committed = d.committed
  RETURNING d.committed;
END;

CREATE VIEW shoal.prepared AS
SELECT gid, owner, substring(gid FROM '^shoal:([0-9]{1,4}):')::int AS decider,
       prepared < now() - interval '2 s' AS in_doubt
FROM pg_prepared_xacts
WHERE database = current_database() AND gid ~ '^shoal:[0-9]{1,4}:';

-- Waits for the transactions that are prepared now to end. False if the time ran out.
CREATE FUNCTION shoal.outlast_prepared(milliseconds int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  deadline timestamptz := clock_timestamp() + milliseconds * interval '1 ms';
  gids text[] := ARRAY(SELECT gid FROM shoal.prepared);
BEGIN
  WHILE gids <> '{}' AND clock_timestamp() < deadline LOOP
    PERFORM pg_sleep(0.001);
    gids := ARRAY(SELECT gid FROM shoal.prepared WHERE gid = ANY (gids));
  END LOOP;
  RETURN gids = '{}';
END $$;

-- `unfinished` lists what was prepared on any shard after `before` was taken here. A commit that
-- `before` saw had prepared everywhere by then, so if it is not listed it has finished everywhere.
-- A refusal must stay for as long as its decider's transaction may be open.
CREATE FUNCTION shoal.forget_decisions(before pg_snapshot, unfinished text[]) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.decision WHERE gid IN (
    SELECT gid FROM shoal.decision
    WHERE gid <> ALL (unfinished)
      AND CASE WHEN committed
               THEN made_at < now() - interval '30 s' AND pg_visible_in_snapshot(xid, before)
               ELSE made_at < now() - interval '1 h' AND xid < pg_snapshot_xmin(before) END
    FOR UPDATE SKIP LOCKED);
END;
