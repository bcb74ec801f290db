-- What the router that runs tasks asks about all their kinds.

-- While there is none, no router keeps the seat or looks for tasks often.
CREATE FUNCTION shoal.has_task_work() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (TABLE shoal.task) OR EXISTS (TABLE shoal.saga_definition)
      OR EXISTS (TABLE shoal.expired_saga) OR EXISTS (TABLE shoal.deputy);
END $$;

CREATE FUNCTION shoal.forget_sagas() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.saga WHERE id = ANY (ARRAY(SELECT id FROM shoal.expired_saga LIMIT 10000));
END;

-- For shoal.placement_calls.
CREATE VIEW shoal.task_call (step, statement) AS
SELECT 1, format('SELECT shoal.define_saga(%L, %L, %L);', name, steps, search_path)
FROM shoal.saga_definitions
UNION ALL
SELECT 2, format('SELECT shoal.refresh_every(%L, make_interval(months => %s, days => %s, secs => %s), %L);',
                 shoal.full_name(view), extract(year FROM every) * 12 + extract(month FROM every),
                 extract(day FROM every), extract(epoch FROM every - date_trunc('day', every)), time_zone)
FROM shoal.refreshes;
