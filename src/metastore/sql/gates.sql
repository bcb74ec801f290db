-- Holds a wave's keys still while a transaction uses them. The locks are on the wave's source, and
-- its switch takes both kinds alone: an advisory lock for the wave, and shoal.gate for all waves.

-- Always empty. A table can be locked before a transaction takes its snapshot.
CREATE UNLOGGED TABLE shoal.gate ();

-- The first half of a wave's advisory lock.
CREATE FUNCTION shoal.wave_lock_class() RETURNS int LANGUAGE sql IMMUTABLE RETURN x'53484f57'::int;

-- Waits only for shoal.gate. Any role can take an advisory lock, and a switch that has one may be
-- waiting for this very transaction to leave the gate.
CREATE FUNCTION shoal.hold_waves(waves int[]) RETURNS void LANGUAGE plpgsql SET lock_timeout = 0 AS $$
BEGIN
  IF EXISTS (SELECT FROM unnest(waves) AS wave
             WHERE NOT pg_try_advisory_xact_lock_shared(shoal.wave_lock_class(), wave)) THEN
    LOCK shoal.gate IN ACCESS SHARE MODE;
  END IF;
END $$;

-- Holds the waves, and lists this shard's waves that have switched.
CREATE FUNCTION shoal.enter(waves int[]) RETURNS SETOF bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.hold_waves(waves);
  RETURN QUERY SELECT id FROM shoal.move
               WHERE source = shoal.this_shard() AND is_switched;
END $$;

-- A procedure's waves must outlast its commits.
CREATE FUNCTION shoal.keep_waves(waves int[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 0 AS $$
BEGIN
  PERFORM pg_advisory_lock_shared(shoal.wave_lock_class(), wave) FROM unnest(waves) AS wave;
END $$;

CREATE FUNCTION shoal.let_waves_go(waves int[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM pg_advisory_unlock_shared(shoal.wave_lock_class(), wave) FROM unnest(waves) AS wave;
END $$;

-- For a row that no router has foreseen, as a trigger's.
CREATE FUNCTION shoal.enter_key(keyspace text, locator bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.hold_waves(ARRAY[id::int]) FROM shoal.move m
  WHERE m.keyspace = enter_key.keyspace AND source = shoal.this_shard() AND NOT is_switched
    AND keys @> locator;
END $$;

-- Locks of transactions or procedures so old that to queue behind them would only hold up others.
CREATE VIEW shoal.lasting_lock AS
SELECT relation, classid, objid, objsubid, mode, pid, usesysid AS role, state = 'idle' AS is_idle
FROM pg_locks JOIN pg_stat_get_activity(NULL) a USING (pid)
WHERE least(xact_start, query_start) < clock_timestamp() - interval '1 s'
  AND pid <> pg_backend_pid()
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());

-- Any role can take a wave's lock for its session, where no timeout for transactions reaches it. A
-- router does that only while a procedure runs, so an idle session that has the lock is ended.
CREATE FUNCTION shoal.is_held_up(wave int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_terminate_backend(pid) FROM shoal.lasting_lock
  WHERE is_idle AND (classid, objid, objsubid) = (shoal.wave_lock_class()::oid, wave::oid, 2)
    AND (shoal.is_superuser() OR role NOT IN (SELECT oid FROM pg_roles WHERE rolsuper));
  RETURN EXISTS (SELECT FROM shoal.lasting_lock WHERE relation = 'shoal.gate'::regclass
                   OR (classid, objid, objsubid) = (shoal.wave_lock_class()::oid, wave::oid, 2));
END $$;

CREATE FUNCTION shoal.close_gate(wave int, patience text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  -- A runner that freezes here must not keep the keys waiting.
  PERFORM set_config('lock_timeout', patience, true),
          set_config('idle_in_transaction_session_timeout', '3s', true);
  PERFORM pg_advisory_xact_lock(shoal.wave_lock_class(), wave);
  LOCK shoal.gate IN ACCESS EXCLUSIVE MODE;
END $$;

-- Every shard does this, in one transaction.
CREATE FUNCTION shoal.switch_wave(wave bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  m shoal.move;
BEGIN
  -- The last change to the map may have committed on home, and be only prepared here.
  PERFORM FROM shoal.state FOR SHARE;
  UPDATE shoal.move SET is_switched = true WHERE id = wave AND is_gated AND NOT is_switched
  RETURNING * INTO STRICT m;
  PERFORM shoal.give(m.keyspace, m.keys, m.target), shoal.add_spare(m.keyspace, m.source, m.keys);
  UPDATE shoal.spare SET keys = keys - m.keys WHERE keyspace = m.keyspace AND shard = m.target;
END $$;
