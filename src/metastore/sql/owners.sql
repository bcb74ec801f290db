-- Runs SQL as a table's owner. Its constraints, indexes and triggers are the owner's code, which
-- must not run as a superuser.

-- Holds a SECURITY DEFINER function for each owner, and foreign keys' probes. Nobody has USAGE, so
-- no owner can alter theirs.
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

-- False if a role without the owner's rights could overload what the owner's SQL calls.
CREATE FUNCTION shoal.is_trusted_by(owner oid, space pg_namespace) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
  RETURN NOT EXISTS (
    SELECT FROM (SELECT space.nspowner
                 UNION ALL SELECT grantee FROM aclexplode(space.nspacl) WHERE privilege_type = 'CREATE'
                 UNION ALL
                 SELECT coalesce((SELECT proowner FROM pg_proc
                                  WHERE classid = 'pg_proc'::regclass AND oid = objid),
                                 (SELECT oprowner FROM pg_operator WHERE oid = objid))
                 FROM pg_depend
                 WHERE refclassid = 'pg_namespace'::regclass AND refobjid = space.oid
                   AND classid IN ('pg_proc'::regclass, 'pg_operator'::regclass)) AS author (role)
    WHERE CASE role WHEN 0 THEN true
                    WHEN 'pg_database_owner'::regrole
                    THEN (SELECT NOT pg_has_role(datdba, owner, 'MEMBER') FROM pg_database
                          WHERE datname = current_database())
                    ELSE NOT pg_has_role(role, owner, 'MEMBER') END);
END $$;

-- Where the bodies of the functions in a table's indexes and constraints may look for names.
CREATE FUNCTION shoal.path_of(target regclass) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT concat('pg_catalog, ', string_agg(quote_ident(nspname) || ', ', ''
                                                   ORDER BY s.oid <> relnamespace), 'pg_temp')
          FROM pg_class c JOIN pg_namespace s ON s.oid = relnamespace OR nspname = 'public'
          WHERE c.oid = target AND shoal.is_trusted_by(relowner, s));
END $$;

-- A plain SET outlasts the function that made it, so an owner's code could choose the functions
-- that the administrator calls next. Call straight after such code.
CREATE FUNCTION shoal.require_own_path() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF pg_catalog.current_setting('search_path') OPERATOR(pg_catalog.<>) 'pg_catalog, pg_temp' THEN
    RAISE 'cannot set search_path in code that runs for a change on another shard'
    USING ERRCODE = '0A000', HINT = 'Give the function a SET clause instead.';
  END IF;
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
  PERFORM shoal.require_own_path();
  RETURN answer;
END $$;

CREATE FUNCTION shoal.unique_name() RETURNS name LANGUAGE sql
RETURN 'shoal_' || replace(gen_random_uuid()::text, '-', '');

CREATE FUNCTION shoal.make_runner(name name, owner name) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('CREATE FUNCTION shoal_owners.%1$I(text, text[], text) RETURNS text[] '
                 'LANGUAGE sql SECURITY DEFINER RETURN shoal.run_on_path($1, $2, $3);'
                 'REVOKE ALL ON FUNCTION shoal_owners.%1$I FROM PUBLIC;'
                 'ALTER FUNCTION shoal_owners.%1$I OWNER TO %2$I', name, owner);
END $$;

-- Serves the owners of sharded tables, and of others that foreign keys join to them.
CREATE FUNCTION shoal.reconcile_owners() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  f record;
BEGIN
  IF NOT EXISTS (SELECT FROM pg_roles r JOIN pg_class ON relowner = r.oid WHERE NOT rolsuper)
     AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
                                             AND refobjid = 'shoal_owners'::regnamespace::oid) THEN
    RETURN;
  END IF;
  FOR f IN
    WITH sharded AS (SELECT relation::oid FROM shoal.placed_table WHERE keyspace IS NOT NULL),
    served (relation) AS (
      TABLE sharded
      UNION
      SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint
      WHERE contype = 'f' AND (conrelid IN (TABLE sharded) OR confrelid IN (TABLE sharded))
    )
    SELECT name, wanted.owner IS NOT NULL AS is_wanted
    FROM (SELECT DISTINCT rolname AS name, r.oid AS owner
          FROM served JOIN pg_class c ON c.oid = relation JOIN pg_roles r ON r.oid = c.relowner
          WHERE NOT r.rolsuper AND shoal.is_superuser()) AS wanted
    FULL JOIN (SELECT proname AS name, proowner AS owner FROM pg_proc
               WHERE pronamespace = 'shoal_owners'::regnamespace AND pronargs = 3)
              AS present USING (name)
    WHERE wanted.owner IS DISTINCT FROM present.owner
  LOOP
    EXECUTE format('DROP FUNCTION IF EXISTS shoal_owners.%I(text, text[], text)', f.name);
    PERFORM shoal.make_runner(f.name, f.name) WHERE f.is_wanted;
  END LOOP;
END $$;
