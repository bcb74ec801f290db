-- Who waits for whom on this shard, and which sessions those backends serve.

-- The backends of sessions that are stalled, as routers last saw them after `as_of`.
CREATE UNLOGGED TABLE shoal.stalled_backend (
  router text NOT NULL,
  as_of timestamptz NOT NULL,
  session text NOT NULL,
  pid int NOT NULL,
  prepared_as text NOT NULL,
  in_transaction boolean NOT NULL
);

CREATE FUNCTION shoal.report_stalls(router_id text, seen_after timestamptz, backends json)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.stalled_backend WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM shoal.stalled_backend WHERE router = router_id OR shoal.is_silent(as_of)
    FOR UPDATE SKIP LOCKED));
  INSERT INTO shoal.stalled_backend
  SELECT router_id, seen_after, b ->> 0, (b ->> 1)::int, b ->> 2, (b ->> 3)::boolean
  FROM json_array_elements(backends) b;
END;

CREATE FUNCTION shoal.modes_conflict(one text, other text) RETURNS boolean LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
  WITH mode (place, name, conflicts) AS (VALUES
    (1, 'AccessShareLock',          '.......x'),
    (2, 'RowShareLock',             '......xx'),
    (3, 'RowExclusiveLock',         '....xxxx'),
    (4, 'ShareUpdateExclusiveLock', '...xxxxx'),
    (5, 'ShareLock',                '..xx.xxx'),
    (6, 'ShareRowExclusiveLock',    '..xxxxxx'),
    (7, 'ExclusiveLock',            '.xxxxxxx'),
    (8, 'AccessExclusiveLock',      'xxxxxxxx'))
  SELECT substr(a.conflicts, b.place, 1) = 'x' FROM mode a, mode b
  WHERE a.name = one AND b.name = other;
END;

-- A row for each waiter and blocker. Two equal rows, read at different times, are one unbroken wait.
-- The blocker has a session only if it cannot let go before the rest of that session has moved on.
CREATE FUNCTION shoal.lock_waits()
RETURNS TABLE (waiter int, waiter_session text, wait_began timestamptz, wanted text,
               blocker int, blocker_session text, blocker_began timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM FROM pg_stat_get_activity(NULL) WHERE wait_event_type = 'Lock';
  IF NOT FOUND THEN
    RETURN;
  END IF;
  RETURN QUERY
  WITH lock AS MATERIALIZED (
    SELECT *, (locktype, database, relation, page, tuple, virtualxid, transactionid,
               classid, objid, objsubid)::text AS target
    FROM pg_locks WHERE NOT granted OR pid IS NULL
  ), backend AS MATERIALIZED (
    -- A backend that has begun a transaction since the report may serve another session by now.
    SELECT a.pid, coalesce(a.leader_pid, a.pid) AS leader, a.xact_start, s.session,
           CASE WHEN s.in_transaction OR a.wait_event_type = 'Client' THEN s.session END AS held_by
    FROM pg_stat_get_activity(NULL) a
    LEFT JOIN shoal.stalled_backend s
           ON s.pid = coalesce(a.leader_pid, a.pid)
          AND coalesce(a.xact_start, a.state_change) <= s.as_of
  ), waiting AS MATERIALIZED (
    SELECT b.leader, b.session, l.waitstart, l.target, l.mode, pg_blocking_pids(b.leader) AS pids,
           format('%s on %s', l.mode, CASE l.locktype
             WHEN 'transactionid' THEN 'transaction ' || l.transactionid
             WHEN 'advisory' THEN format('advisory lock [%s,%s]', l.classid, l.objid)
             WHEN 'relation' THEN 'relation ' || l.relation
             ELSE l.locktype END) AS description
    FROM lock l JOIN backend b USING (pid)
    -- A wait that the server is just checking is left out, or each of us might choose a victim.
    WHERE now() - l.waitstart - current_setting('deadlock_timeout')::interval
          NOT BETWEEN '-60 ms' AND '20 ms'
  )
  SELECT w.leader, w.session, w.waitstart, w.description, b.pid, b.held_by, b.xact_start
  FROM waiting w, unnest(w.pids) AS blocking (pid) JOIN backend b USING (pid)
  UNION
  -- pg_blocking_pids gives 0 for any prepared transaction.
  SELECT w.leader, w.session, w.waitstart, w.description, 0, s.session, p.prepared
  FROM waiting w
  JOIN lock held ON held.pid IS NULL AND held.target = w.target
  JOIN lock own ON own.pid IS NULL AND own.virtualtransaction = held.virtualtransaction
  JOIN pg_prepared_xacts p ON p.transaction = own.transactionid
  JOIN shoal.stalled_backend s ON s.prepared_as = p.gid
  WHERE shoal.modes_conflict(w.mode, held.mode);
END $$;
