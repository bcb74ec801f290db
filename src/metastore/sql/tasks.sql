-- Tasks: statements that one router runs by itself, each as some role. They are kept on home; see
-- jobs/task_runner.cpp. A kind of task is a row of shoal.task_kind and three functions:
--
--   shoal.KIND_work(task) gives the shoal.task_work to do now.
--   shoal.KIND_succeeded(task, row_count, first_row) is called in the statement's transaction.
--   shoal.KIND_failed(task, error) is called for an error that is the statement's own.
--
-- Unless they delete the task or set its time, it is due again at once, or after a growing pause.

-- Sagas are jobs too, and other jobs count from 1 under the cluster lock.
CREATE SEQUENCE shoal.task_id START 1000000001;

CREATE FUNCTION shoal.first_task_id() RETURNS bigint LANGUAGE sql IMMUTABLE RETURN 1000000001;

CREATE TABLE shoal.task (
  id bigint PRIMARY KEY,
  kind text NOT NULL,
  due_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  is_paused boolean NOT NULL DEFAULT false,
  ticket uuid,  -- Only the latest attempt has it, and so only that can commit.
  failures int NOT NULL DEFAULT 0,  -- In a row.
  error text[]  -- The last one's SQLSTATE, message, detail and hint.
);
CREATE INDEX task_queue ON shoal.task (kind, due_at);

CREATE TYPE shoal.task_work AS (role oid, settings jsonb, statement text, parameters text[]);

CREATE VIEW shoal.task_kind (kind, most_at_once) AS VALUES ('saga', 16), ('refresh', 4);

CREATE FUNCTION shoal.require_home(function_name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF shoal.this_shard() <> 0 THEN
    PERFORM shoal.fail('0A000', format('shoal.%s runs on the home shard only', function_name),
                       'Call it through a router, in a statement of its own.');
  END IF;
END $$;

-- Gives each task that is due a new ticket. `deputy_for` is NULL for the administrator's own login,
-- and `role` for a role that has been dropped.
CREATE FUNCTION shoal.take_tasks(running bigint[])
RETURNS TABLE (id bigint, ticket uuid, role name, deputy_for oid, setup text, statement text,
               parameters json, catalog_version bigint)
LANGUAGE plpgsql AS $$
DECLARE
  taken shoal.task;
  work shoal.task_work;
BEGIN
  PERFORM set_config('synchronous_commit', 'off', true);
  FOR taken IN
    UPDATE shoal.task t SET ticket = gen_random_uuid()
    WHERE t.id = ANY (ARRAY(
      SELECT due.id FROM shoal.task_kind k, LATERAL (
        SELECT d.id FROM shoal.task d
        WHERE d.kind = k.kind AND due_at <= now() AND NOT is_paused AND d.id <> ALL (running)
        ORDER BY due_at
        LIMIT k.most_at_once - (SELECT count(*) FROM shoal.task r
                                WHERE r.id = ANY (running) AND r.kind = k.kind)
        FOR UPDATE SKIP LOCKED) AS due))
    RETURNING t.*
  LOOP
    EXECUTE format('SELECT * FROM shoal.%I($1)', taken.kind || '_work') INTO work USING taken.id;
    IF work.statement IS NULL THEN
      DELETE FROM shoal.task t WHERE t.id = taken.id;
      CONTINUE;
    END IF;
    id := taken.id;
    ticket := taken.ticket;
    role := (SELECT rolname FROM pg_roles WHERE oid = work.role);
    deputy_for := CASE WHEN role <> current_user OR shoal.can_appoint_for(work.role) THEN work.role END;
    setup := (SELECT 'SELECT ' || string_agg(format('pg_catalog.set_config(%L, %L, false)', key, value), ', ')
              FROM jsonb_each_text(work.settings || jsonb_build_object('role', role)));
    statement := work.statement;
    parameters := to_json(work.parameters);
    catalog_version := (SELECT version FROM shoal.state);
    RETURN NEXT;
  END LOOP;
END $$;

-- The last statement of a task's transaction, which thus commits here too, or nowhere.
CREATE FUNCTION shoal.finish_task(task_id bigint, ticket uuid, role name, row_count bigint,
                                  first_row json) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  its_kind text;
BEGIN
  UPDATE shoal.task t SET ticket = NULL, failures = 0, error = NULL
  WHERE id = task_id AND t.ticket = finish_task.ticket RETURNING kind INTO its_kind;
  IF NOT FOUND THEN
    RAISE serialization_failure USING MESSAGE = 'this attempt at a task has been superseded';
  ELSIF shoal.caller() <> role THEN
    RAISE insufficient_privilege
    USING MESSAGE = format('cannot change role in a statement that runs for %I', role);
  END IF;
  EXECUTE format('SELECT shoal.%I($1, $2, $3)', its_kind || '_succeeded')
  USING task_id, row_count, ARRAY(SELECT json_array_elements_text(first_row));
END $$;

-- Does nothing if the attempt has committed after all, or still may. Says whether it left out a
-- part of the error.
CREATE FUNCTION shoal.fail_task(task_id bigint, ticket uuid, cause text[], is_own boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  stored text[] := CASE WHEN EXISTS (SELECT FROM shoal.keyspace WHERE strategy = 'geo')
                        THEN shoal.without_values(cause) ELSE cause END;
  its_kind text;
BEGIN
  UPDATE shoal.task
  SET ticket = NULL, error = stored, failures = failures + 1,
      due_at = now() + least(interval '50 ms' * 2 ^ least(failures, 10), '10 s')
  WHERE id = (SELECT id FROM shoal.task t WHERE id = task_id AND t.ticket = fail_task.ticket
              FOR UPDATE SKIP LOCKED)
  RETURNING kind INTO its_kind;
  IF FOUND AND is_own THEN
    EXECUTE format('SELECT shoal.%I($1, $2)', its_kind || '_failed') USING task_id, stored;
  END IF;
  RETURN stored <> cause;
END $$;
