-- For an upgrade while routers serve.

-- Replacing a view waits for its readers and holds up new ones, so one that is the same is spared.
CREATE OR REPLACE FUNCTION pg_temp.redefine_view(name text, definition text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE 'CREATE TEMPORARY VIEW wanted_view ' || definition;
  IF NOT EXISTS (
    SELECT FROM pg_class present, pg_class wanted
    WHERE present.oid = to_regclass(name) AND wanted.oid = to_regclass('pg_temp.wanted_view')
      AND present.reloptions IS NOT DISTINCT FROM wanted.reloptions
      AND pg_get_viewdef(to_regclass(name)) = pg_get_viewdef(to_regclass('pg_temp.wanted_view')))
  THEN
    EXECUTE format('CREATE OR REPLACE VIEW %s %s', name, definition);
  END IF;
  DROP VIEW pg_temp.wanted_view;
END $$;
