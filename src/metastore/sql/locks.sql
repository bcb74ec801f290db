-- The cluster lock: DDL shares it, and a change of placements has it alone.

CREATE FUNCTION shoal.changed_placements() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM shoal.placement_state
               WHERE changed_by = pg_current_xact_id_if_assigned());

CREATE FUNCTION shoal.holds_cluster_lock() RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT FROM shoal.own_lock WHERE relation = 'shoal.cluster'::regclass
                                            AND mode IN ('RowShareLock', 'ExclusiveLock'));

CREATE FUNCTION shoal.require_placement_version(expected bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  -- An old snapshot hides a newer version, but a row lock fails on it.
  IF NOT shoal.sees_latest_commits() AND NOT current_setting('transaction_read_only')::boolean THEN
    PERFORM FROM shoal.placement_state FOR SHARE SKIP LOCKED;
  END IF;
  IF expected IS DISTINCT FROM (SELECT version FROM shoal.placement_state)
     AND NOT shoal.changed_placements() THEN
    PERFORM shoal.fail('SH001', 'the placement of tables has changed since this statement began',
                       'Run the transaction again.');
  END IF;
END $$;

-- Two transactions that share the lock and then both change placements would deadlock, so a router
-- that knows what is coming asks for it `alone` from the start.
CREATE FUNCTION shoal.begin_change(secret text, placement_version bigint,
                                   alone boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret);
  IF alone AND shoal.caller_is_administrator() THEN
    LOCK shoal.cluster IN EXCLUSIVE MODE;
  ELSE
    LOCK shoal.cluster IN ROW SHARE MODE;
  END IF;
  PERFORM shoal.require_placement_version(placement_version);
END $$;

CREATE FUNCTION shoal.is_administrator(role name) RETURNS boolean LANGUAGE sql STABLE
RETURN (SELECT pg_has_role(role, nspowner, 'MEMBER') FROM pg_namespace WHERE nspname = 'shoal');

CREATE FUNCTION shoal.caller_is_administrator() RETURNS boolean LANGUAGE sql STABLE
RETURN shoal.is_administrator(shoal.caller());

CREATE FUNCTION shoal.require_administrator(function_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF NOT shoal.caller_is_administrator() THEN
    PERFORM shoal.fail('42501', format('permission denied to call shoal.%s', function_name),
                       'Only members of the role that owns schema shoal may change the cluster.');
  END IF;
END $$;

CREATE FUNCTION shoal.begin_administration(function_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.require_administrator(function_name);
  IF NOT shoal.holds_cluster_lock() THEN
    PERFORM shoal.fail('0A000', format('shoal.%s must be called through a router', function_name),
                       'Connect to "shoal serve", not to a shard, and call it in a plain SELECT.');
  END IF;
  LOCK shoal.cluster IN EXCLUSIVE MODE;
END $$;

CREATE FUNCTION shoal.note_placement_change() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.placement_state SET version = version + 1, changed_by = pg_current_xact_id()
  WHERE NOT shoal.changed_placements();
END;
