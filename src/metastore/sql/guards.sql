-- What the guards do when they fire. They stop accidents: a table's owner can remove them.
-- They raise their own errors, as shoal.fail would put the text of its call in the context.

CREATE FUNCTION shoal.is_broadcast() RETURNS boolean LANGUAGE sql STABLE
RETURN current_setting('shoal.broadcast', true) IS NOT DISTINCT FROM 'on';

CREATE FUNCTION shoal.this_shard_name() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT name FROM shoal.shard WHERE id = shoal.this_shard());

CREATE FUNCTION shoal.guard_owned() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  -- An update that changes a row's partition shows as an insert.
  IF TG_OP = 'UPDATE' OR pg_partition_root(TG_RELID) IS NOT NULL
                         AND current_query() ~* E'\\m(update)\\M' THEN
    PERFORM shoal.send_away(TG_RELID, NEW.ctid);
    RETURN NULL;
  END IF;
  RAISE 'a row of % does not belong on shard %', TG_RELID::regclass, shoal.this_shard_name()
  USING ERRCODE = '0A000', HINT =
    'Insert rows through a router. '
    'A trigger or function may insert only rows whose keys live on its own shard.';
END $$;

CREATE FUNCTION shoal.refuse_shell(shell regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF shell IN (TABLE shoal.keyless_table) THEN
    RAISE 'cannot use %, whose shard key has been dropped', shell
    USING ERRCODE = '0A000', HINT = 'Use its rows first, and then drop the table.';
  END IF;
  RAISE '% lives on the home shard, and cannot be used on shard %', shell, shoal.this_shard_name()
  USING ERRCODE = '0A000', HINT =
    'Use it in a statement of its own. If code that runs on every shard only reads it, make it a '
    'reference table with shoal.replicate.';
END $$;

CREATE FUNCTION shoal.guard_shell_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT shoal.is_broadcast() THEN
    PERFORM shoal.refuse_shell(TG_RELID);
  END IF;
  RETURN NULL;
END $$;

-- Sits in a statistics object of the shell. It is declared IMMUTABLE so that the planner calls it
-- whenever it plans a scan of the table, which it also does to rebuild an index.
CREATE FUNCTION shoal.guard_shell_read(shell oid) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT shoal.is_broadcast()
     AND current_query() !~* E'^\\s*(vacuum|analyze|reindex|cluster)\\M[^;]*[;\\s]*$' THEN
    PERFORM shoal.refuse_shell(shell);
  END IF;
  RETURN true;
END $$;

CREATE FUNCTION shoal.refuse_lone_write(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'cannot change only one copy of reference table %', target
  USING ERRCODE = '0A000', HINT = 'Change it through a router, in a statement of its own.';
END $$;

CREATE FUNCTION shoal.guard_copy() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF TG_OP = 'TRUNCATE' AND shoal.is_broadcast()
     OR current_setting('shoal.applying', true) = 'on' AND pg_trigger_depth() = 1 THEN
    RETURN NULL;
  END IF;
  PERFORM shoal.refuse_lone_write(TG_RELID);
  RETURN NULL;
END $$;

-- TRUNCATE is not captured. It reaches every copy only if a router sees it.
CREATE FUNCTION shoal.guard_truncate() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  callers text;
BEGIN
  GET DIAGNOSTICS callers = PG_CONTEXT;
  IF strpos(callers, E'\n') > 0
     OR NOT (shoal.holds_cluster_lock()
             OR EXISTS (SELECT FROM shoal.live_backend WHERE pid = pg_backend_pid())) THEN
    PERFORM shoal.refuse_lone_write(TG_RELID);
  END IF;
  RETURN NULL;
END $$;
