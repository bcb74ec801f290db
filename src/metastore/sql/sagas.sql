-- Sagas that have been started. Until one ends, it has a task of the same id.

CREATE TABLE shoal.saga (
  id bigint PRIMARY KEY,
  name text NOT NULL,
  role regrole NOT NULL,
  request_id text,
  arguments jsonb NOT NULL,  -- With what its steps have returned.
  settings jsonb NOT NULL,
  steps shoal.saga_step[],  -- As they were defined at its start. NULL after its end.
  steps_done int NOT NULL DEFAULT 0,  -- And not undone.
  failed_step text,
  error text[],  -- Of that step.
  started_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  finished_at timestamptz
);
CREATE UNIQUE INDEX saga_request ON shoal.saga (role, name, request_id) WHERE request_id IS NOT NULL;
CREATE INDEX saga_end ON shoal.saga (finished_at) WHERE finished_at IS NOT NULL;

CREATE VIEW shoal.sagas WITH (security_barrier) AS
SELECT id, name, request_id, role,
       CASE WHEN s.error IS NULL THEN CASE WHEN finished_at IS NULL THEN 'running' ELSE 'done' END
            WHEN finished_at IS NOT NULL THEN 'failed'
            WHEN failures >= 5 THEN 'stuck' ELSE 'undoing' END AS phase,
       (steps[steps_done + (s.error IS NULL)::int]).name AS step,
       is_paused IS TRUE AS is_paused, arguments, failed_step, s.error[1] AS sqlstate,
       nullif(array_to_string(s.error[2:], E'\n'), '') AS error, coalesce(failures, 0) AS retries,
       nullif(array_to_string(t.error[2:], E'\n'), '') AS retry_error, created_at, finished_at
FROM shoal.saga s LEFT JOIN shoal.task t USING (id)
WHERE pg_has_role(role, 'USAGE')
   OR (SELECT pg_has_role(nspowner, 'MEMBER') FROM pg_namespace WHERE nspname = 'shoal');

CREATE FUNCTION shoal.is_saga(job bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM shoal.saga WHERE id = job);

CREATE VIEW shoal.expired_saga AS
SELECT id FROM shoal.saga WHERE finished_at < now() - interval '7 days';

CREATE FUNCTION shoal.start_saga(name text, arguments jsonb, request_id text DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RETURN shoal.start_saga_as(current_user, (TABLE shoal.own_warrant), name, arguments, request_id);
END $$;

CREATE FUNCTION shoal.start_saga_as(role_name name, warrant bytea, name text, arguments jsonb,
                                    request_id text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
  caller oid := (SELECT oid FROM pg_roles WHERE rolname = role_name);
  definition shoal.saga_definition;
  job bigint;
BEGIN
  PERFORM shoal.require_home('start_saga');
  IF NOT EXISTS (SELECT FROM shoal.warrant w WHERE role = role_name AND w.warrant = start_saga_as.warrant) THEN
    PERFORM shoal.fail('42501', format('cannot start a saga for role %s', role_name), 'Call shoal.start_saga.');
  END IF;
  LOOP
    SELECT id INTO job FROM shoal.saga
    WHERE role = caller AND name = start_saga_as.name AND request_id = start_saga_as.request_id;
    EXIT WHEN FOUND;

    SELECT * INTO definition FROM shoal.saga_definition WHERE name = start_saga_as.name;
    IF NOT FOUND THEN
      PERFORM shoal.fail('42704', format('saga "%s" does not exist', name),
                         'An administrator makes one with shoal.define_saga.');
    ELSIF jsonb_typeof(arguments) IS DISTINCT FROM 'object' THEN
      PERFORM shoal.refuse_saga('the arguments of a saga must be a JSON object',
                                'Give them by name, as in {"amount": 5}.');
    ELSIF NOT arguments ?& definition.arguments THEN
      PERFORM shoal.refuse_saga(format('saga "%s" needs the argument "%s"', name, needed),
                                'Its arguments are ' || array_to_string(definition.arguments, ', ') || '.')
      FROM unnest(definition.arguments) AS needed WHERE NOT start_saga_as.arguments ? needed;
    ELSIF octet_length(request_id) > 1000 OR octet_length(arguments::text) > 1 << 20 THEN
      PERFORM shoal.fail('54000', 'a saga takes at most 1 MB of arguments, and a request_id of 1000 bytes',
                         'Store large values in a table, and pass their key.');
    END IF;
    PERFORM shoal.require_deputy_for(caller);

    INSERT INTO shoal.saga (id, name, role, request_id, arguments, steps, settings)
    VALUES (nextval('shoal.task_id'), name, caller, request_id, arguments, definition.steps,
            jsonb_build_object('search_path', definition.search_path, 'lock_timeout', '2s') ||
            (SELECT jsonb_object_agg(setting, current_setting(setting))
             FROM unnest('{TimeZone, DateStyle, IntervalStyle, statement_timeout}'::text[]) AS setting))
    ON CONFLICT DO NOTHING RETURNING id INTO job;
    IF FOUND THEN
      PERFORM shoal.require_room_for_saga(job);
      INSERT INTO shoal.task (id, kind) VALUES (job, 'saga');
      EXIT;
    END IF;
  END LOOP;
  RETURN job;
END $$;

CREATE FUNCTION shoal.saga_work(task_id bigint) RETURNS shoal.task_work LANGUAGE plpgsql STABLE AS $$
DECLARE
  s shoal.saga;
  next shoal.saga_statement;
BEGIN
  SELECT * INTO s FROM shoal.saga WHERE id = task_id;
  next := CASE WHEN s.error IS NULL THEN (s.steps[s.steps_done + 1]).action
               ELSE (s.steps[s.steps_done]).undo END;
  RETURN (s.role::oid, s.settings, next.sql,
          ARRAY(SELECT s.arguments ->> name FROM unnest(next.parameters) WITH ORDINALITY AS p (name, place)
                ORDER BY place));
END $$;

-- Stores the saga's progress, and ends it if no step or undo is left.
CREATE FUNCTION shoal.store_saga(s shoal.saga) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  has_ended boolean;
BEGIN
  WHILE s.error IS NOT NULL AND s.steps_done > 0 AND (s.steps[s.steps_done]).undo IS NULL LOOP
    s.steps_done := s.steps_done - 1;
  END LOOP;
  has_ended := s.steps_done = CASE WHEN s.error IS NULL THEN cardinality(s.steps) ELSE 0 END;
  UPDATE shoal.saga
  SET steps_done = s.steps_done, arguments = s.arguments, failed_step = s.failed_step, error = s.error,
      steps = CASE WHEN NOT has_ended THEN steps END,
      finished_at = CASE WHEN has_ended THEN clock_timestamp() END
  WHERE id = s.id;
  IF has_ended THEN
    DELETE FROM shoal.task WHERE id = s.id;
  END IF;
END $$;

CREATE FUNCTION shoal.saga_succeeded(task_id bigint, row_count bigint, first_row text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  s shoal.saga;
  step shoal.saga_step;
BEGIN
  SELECT * INTO s FROM shoal.saga WHERE id = task_id;
  s.steps_done := s.steps_done + CASE WHEN s.error IS NULL THEN 1 ELSE -1 END;
  IF s.error IS NULL THEN
    step := s.steps[s.steps_done];
    IF row_count <> step.row_count THEN
      RAISE 'the number of rows was %, not %', row_count, step.row_count
      USING ERRCODE = CASE WHEN row_count < step.row_count THEN 'P0002' ELSE 'P0003' END;
    ELSIF step.results <> '{}' THEN
      IF cardinality(first_row) <> cardinality(step.results) THEN
        RAISE datatype_mismatch USING MESSAGE = format('the number of columns was %s, not %s',
                                                       cardinality(first_row), cardinality(step.results));
      END IF;
      s.arguments := s.arguments || jsonb_object(step.results, first_row);
      IF octet_length(s.arguments::text) > 1 << 20 THEN
        PERFORM shoal.fail('54000', 'a saga takes at most 1 MB of arguments, with what its steps return',
                           'Store large values in a table, and return their key.');
      END IF;
    END IF;
  END IF;
  PERFORM shoal.store_saga(s);
END $$;

-- An undo is tried until it succeeds.
CREATE FUNCTION shoal.saga_failed(task_id bigint, cause text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  s shoal.saga;
BEGIN
  SELECT * INTO s FROM shoal.saga WHERE id = task_id AND error IS NULL;
  IF FOUND THEN
    s.error := cause;
    s.failed_step := (s.steps[s.steps_done + 1]).name;
    UPDATE shoal.task SET failures = 0, error = NULL, due_at = s.created_at WHERE id = task_id;
    PERFORM shoal.store_saga(s);
  END IF;
END $$;

CREATE FUNCTION shoal.skip_undo(job bigint, step text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_administrator('skip_undo');
  PERFORM FROM shoal.task WHERE id = job FOR UPDATE;
  IF NOT EXISTS (SELECT FROM shoal.sagas s WHERE id = job AND phase = 'stuck' AND s.step = skip_undo.step) THEN
    PERFORM shoal.fail('55000', format('job %s is not a saga that is stuck at step "%s"', job, step),
                       'See shoal.sagas.');
  END IF;
  UPDATE shoal.task SET ticket = NULL, failures = 0, error = NULL, due_at = now() WHERE id = job;
  PERFORM shoal.saga_succeeded(job, NULL, NULL);
END $$;

-- As shoal.has_ended, but for the saga's role too.
CREATE FUNCTION shoal.has_saga_ended(job bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
  s shoal.saga;
  shown shoal.sagas;
BEGIN
  SELECT * INTO s FROM shoal.saga WHERE id = job;
  IF NOT FOUND THEN
    RETURN true;
  ELSIF pg_has_role(shoal.caller(), s.role, 'USAGE') IS NOT TRUE THEN
    PERFORM shoal.require_administrator('wait');
  END IF;
  IF s.error IS NULL THEN
    RETURN s.finished_at IS NOT NULL;
  END IF;
  SELECT * INTO shown FROM shoal.sagas WHERE id = job;
  IF shown.phase = 'failed' THEN
    RAISE 'job % failed at step "%": %', job, s.failed_step, s.error[2]
    USING ERRCODE = s.error[1], DETAIL = concat_ws(E'\n', s.error[3], 'The earlier steps have been undone.'),
      HINT = coalesce(s.error[4], 'To try again, start the saga with a new request_id.');
  ELSIF shown.phase = 'stuck' THEN
    RAISE 'job % failed at step "%", and cannot undo step "%"', job, s.failed_step, shown.step
    USING ERRCODE = '55000', DETAIL = shown.retry_error,
      HINT = 'The undo is tried until it succeeds. Mend the cause, or see shoal.skip_undo.';
  END IF;
  RETURN false;
END $$;
