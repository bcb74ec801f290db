-- Bounds the sagas that have been started and have not ended.

-- So many task ids were not those of waiting sagas at the last count. It spares most starts a count.
CREATE UNLOGGED SEQUENCE shoal.spent_task_ids MINVALUE 0;

-- The limit is read from where ALTER DATABASE puts it, as any session may set its own.
CREATE FUNCTION shoal.require_room_for_saga(job bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  most bigint := coalesce((
    SELECT substring(setting FROM '=([0-9]{1,12})$')::bigint
    FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) AS setting
    WHERE datname = current_database() AND setrole = 0 AND setting ILIKE 'shoal.max_sagas=%'), 100000);
  unfinished bigint;
BEGIN
  IF job - (SELECT last_value FROM shoal.spent_task_ids) <= most THEN
    RETURN;
  END IF;
  unfinished := (SELECT count(*) FROM shoal.task WHERE kind = 'saga');
  IF unfinished >= most THEN
    PERFORM shoal.fail('53300', format('could not start a saga: %s have yet to end', unfinished),
      'Try again later. See shoal.sagas for what holds them up, or raise shoal.max_sagas with ALTER DATABASE.');
  END IF;
  PERFORM setval('shoal.spent_task_ids', job - unfinished - 1);
END $$;
