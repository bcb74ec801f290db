-- Runs SQL as a table's owner. Its constraints, indexes and triggers are the owner's code, which
-- must not run as a superuser.

-- Holds a SECURITY DEFINER function for each owner. Nobody has USAGE, so no owner can alter theirs.
CREATE SCHEMA shoal_owners;

CREATE FUNCTION shoal.run_on_path(statement text, items text[], path text) RETURNS text[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  answer text[];
BEGIN
  PERFORM set_config('search_path', path, true);
  EXECUTE statement INTO answer USING items;
  RETURN answer;
END $$;

-- Where the bodies of the functions in a table's indexes and constraints may look for names.
CREATE FUNCTION shoal.path_of(target regclass) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT format('pg_catalog, %s, public, pg_temp', relnamespace::regnamespace)
          FROM pg_class WHERE oid = target);
END $$;

-- `statement` gets `items` as $1, and gives one text[]. To fire users' triggers, pass
-- current_setting('shoal.client_path') as the path, and qualify every name and operator.
CREATE FUNCTION shoal.as_owner(target regclass, statement text, items text[],
                               path text DEFAULT NULL) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
  owner name := (SELECT rolname FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner
                 WHERE c.oid = target AND NOT r.rolsuper);
  answer text[];
BEGIN
  path := coalesce(path, shoal.path_of(target));
  IF owner IS NULL OR NOT shoal.is_superuser() THEN
    RETURN shoal.run_on_path(statement, items, path);
  END IF;
  EXECUTE format('SELECT shoal_owners.%I($1, $2, $3)', owner) INTO answer
  USING statement, items, path;
  RETURN answer;
END $$;

-- Serves the owners of sharded tables, and of others that foreign keys join to them.
CREATE FUNCTION shoal.reconcile_owners() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  f record;
BEGIN
  FOR f IN
    WITH served (relation) AS (
      SELECT relation::oid FROM shoal.sharded_table
      UNION
      SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint
      JOIN shoal.sharded_table ON relation::oid IN (conrelid, confrelid) WHERE contype = 'f'
    )
    SELECT name, wanted.owner IS NOT NULL AS is_wanted
    FROM (SELECT DISTINCT rolname AS name, r.oid AS owner
          FROM served JOIN pg_class c ON c.oid = relation JOIN pg_roles r ON r.oid = c.relowner
          WHERE NOT r.rolsuper AND shoal.is_superuser()) AS wanted
    FULL JOIN (SELECT proname AS name, proowner AS owner FROM pg_proc
               WHERE pronamespace = 'shoal_owners'::regnamespace) AS present USING (name)
    WHERE wanted.owner IS DISTINCT FROM present.owner
  LOOP
    EXECUTE format('DROP FUNCTION IF EXISTS shoal_owners.%I', f.name);
    CONTINUE WHEN NOT f.is_wanted;
    EXECUTE format('CREATE FUNCTION shoal_owners.%1$I(text, text[], text) RETURNS text[] '
                   'LANGUAGE sql SECURITY DEFINER RETURN shoal.run_on_path($1, $2, $3);'
                   'REVOKE ALL ON FUNCTION shoal_owners.%1$I FROM PUBLIC;'
                   'ALTER FUNCTION shoal_owners.%1$I OWNER TO %1$I', f.name);
  END LOOP;
END $$;
