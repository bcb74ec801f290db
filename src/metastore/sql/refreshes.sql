-- Materialized views that are refreshed on a schedule. Each has a task of the same id.

CREATE TABLE shoal.refresh (
  id bigint PRIMARY KEY,
  view regclass NOT NULL UNIQUE,
  every interval NOT NULL,
  time_zone text NOT NULL,
  refreshed_at timestamptz,  -- When the last that succeeded began.
  duration interval
);

CREATE VIEW shoal.refreshes AS
SELECT view, every, time_zone, refreshed_at, duration, due_at AS next_at, failures,
       nullif(array_to_string(error[2:], E'\n'), '') AS error
FROM shoal.refresh JOIN shoal.task USING (id) JOIN pg_class c ON c.oid = view;

CREATE FUNCTION shoal.refresh_every(materialized_view regclass, "interval" interval,
                                    time_zone text DEFAULT current_setting('TimeZone'))
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  c pg_class;
  task_id bigint;
BEGIN
  PERFORM shoal.require_administrator('refresh_every'), shoal.require_home('refresh_every');
  SELECT * INTO c FROM pg_class WHERE oid = materialized_view AND relkind = 'm';
  IF NOT FOUND THEN
    PERFORM shoal.fail('42809', format('%s is not a materialized view', coalesce(materialized_view::text, 'NULL')),
                       'Make one with CREATE MATERIALIZED VIEW.');
  END IF;
  -- The task is locked first, as by a refresh that is finishing.
  SELECT id INTO task_id FROM shoal.refresh WHERE view = materialized_view;
  IF "interval" IS NULL THEN
    DELETE FROM shoal.task WHERE id = task_id;
    DELETE FROM shoal.refresh WHERE id = task_id;
    RETURN;
  END IF;
  UPDATE shoal.task SET due_at = clock_timestamp() WHERE id = task_id;

  IF "interval" <= '0' OR "interval" > '1 year' THEN
    PERFORM shoal.fail('22023', 'the interval must be above zero, and at most a year',
                       'Give NULL to stop the refreshes.');
  -- A view that is being restored has neither rows nor indexes yet.
  ELSIF c.relispopulated AND NOT EXISTS (
          SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid
                                 AND indpred IS NULL AND indexprs IS NULL) THEN
    PERFORM shoal.fail('55000', format('cannot refresh %s without blocking its readers', materialized_view),
                       'Create a unique index on some of its columns, with no WHERE clause.');
  END IF;
  PERFORM shoal.require_deputy_for(c.relowner), shoal.require_time_zone(time_zone);
  INSERT INTO shoal.refresh VALUES (nextval('shoal.task_id'), materialized_view, "interval", time_zone)
  ON CONFLICT (view) DO UPDATE SET every = excluded.every, time_zone = excluded.time_zone
  RETURNING id INTO task_id;
  INSERT INTO shoal.task (id, kind) VALUES (task_id, 'refresh') ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION shoal.require_time_zone(zone text) RETURNS void LANGUAGE sql SET TimeZone = 'UTC'
BEGIN ATOMIC
  SELECT set_config('TimeZone', coalesce(zone, 'NULL'), true);
END;

-- Gives no statement, which ends the task, once the view has been dropped.
CREATE FUNCTION shoal.refresh_work(task_id bigint) RETURNS shoal.task_work LANGUAGE plpgsql AS $$
DECLARE
  work shoal.task_work;
BEGIN
  SELECT relowner, jsonb_build_object('TimeZone', time_zone, 'search_path', shoal.path_of(view)),
         concat('REFRESH MATERIALIZED VIEW ', CASE WHEN relispopulated THEN 'CONCURRENTLY ' END, view), '{}'
  INTO work FROM shoal.refresh JOIN pg_class c ON c.oid = view AND relkind = 'm' WHERE id = task_id;
  IF NOT FOUND THEN
    DELETE FROM shoal.refresh WHERE id = task_id;
  END IF;
  RETURN work;
END $$;

CREATE FUNCTION shoal.refresh_succeeded(task_id bigint, row_count bigint, first_row text[]) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.refresh SET refreshed_at = now(), duration = clock_timestamp() - now() WHERE id = task_id;
  UPDATE shoal.task t SET due_at = now() + every FROM shoal.refresh r WHERE t.id = task_id AND r.id = task_id;
END;

-- A query that fails may be costly, so it runs no more often than one that succeeds.
CREATE FUNCTION shoal.refresh_failed(task_id bigint, cause text[]) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.task t SET due_at = greatest(due_at, now() + every)
  FROM shoal.refresh r WHERE t.id = task_id AND r.id = task_id;
END;
