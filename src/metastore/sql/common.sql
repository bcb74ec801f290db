-- Helpers for the other files. Those without a search_path of their own run only under a pinned
-- one. Function bodies write backslashes only in E'' strings, as they are parsed with the client's
-- standard_conforming_strings.
--
-- PL/pgSQL starts the executor for a PERFORM but not for an assignment, so functions that run for
-- every write assign to `ignored`. It also keeps its plans, which an SQL function with a query
-- does not.

CREATE FUNCTION shoal.fail(code text, message text, hint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
END $$;

-- The row of shoal.cluster never changes, so plans may hold what is read from it. Any role can have
-- plans printed, so they must not hold the secret itself.
CREATE FUNCTION shoal.secret_digest() RETURNS bytea LANGUAGE sql IMMUTABLE
RETURN (SELECT sha256(textsend(secret)) FROM shoal.cluster);

CREATE FUNCTION shoal.this_shard() RETURNS int LANGUAGE sql IMMUTABLE
RETURN (SELECT shard FROM shoal.cluster);

-- `runs_code` says that the caller may go on to run users' code.
CREATE FUNCTION shoal.require_router(secret text, runs_code boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF (sha256(textsend(secret)) = shoal.secret_digest()) IS NOT TRUE THEN
    RAISE insufficient_privilege USING MESSAGE = 'only a Shoal router may call this function',
      HINT = 'A router that was started before an upgrade of the cluster must be replaced.';
  END IF;
  -- It puts parameters into the context, which that code can read.
  IF runs_code AND current_setting('log_parameter_max_length_on_error') <> '0' THEN
    RAISE 'cannot work across shards while log_parameter_max_length_on_error is set'
    USING ERRCODE = '0A000', HINT = 'Reset it. It would show the secret of the cluster.';
  END IF;
END $$;

-- The session's role, which current_user hides inside a SECURITY DEFINER function.
CREATE FUNCTION shoal.caller() RETURNS name LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('role'), 'none')::name, session_user);

CREATE FUNCTION shoal.major_version() RETURNS int LANGUAGE sql STABLE
RETURN current_setting('server_version_num')::int / 10000;

CREATE FUNCTION shoal.is_superuser() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT rolsuper FROM pg_catalog.pg_roles
          WHERE rolname OPERATOR(pg_catalog.=) current_user);
END $$;

CREATE FUNCTION shoal.sees_latest_commits() RETURNS boolean LANGUAGE sql STABLE
RETURN current_setting('transaction_isolation') IN ('read committed', 'read uncommitted');

-- A number that the transaction keeps in a setting.
CREATE FUNCTION shoal.counter(setting text) RETURNS bigint LANGUAGE sql
RETURN coalesce(nullif(current_setting(setting, true), '')::bigint, 0);

-- JSON as pure ASCII, which no client_encoding changes.
CREATE FUNCTION shoal.pack(document json, encoding name DEFAULT getdatabaseencoding())
RETURNS text LANGUAGE sql STABLE
RETURN encode(convert_to(document::text, encoding), 'escape');

CREATE FUNCTION shoal.unpack(packed text) RETURNS jsonb LANGUAGE sql STABLE
RETURN convert_from(decode(packed, 'escape'), getdatabaseencoding())::jsonb;

CREATE VIEW shoal.user_schema AS
SELECT oid, nspname FROM pg_namespace
WHERE NOT starts_with(nspname, 'pg_')
  AND nspname NOT IN ('information_schema', 'shoal', 'shoal_owners', 'shoal_superuser');

CREATE VIEW shoal.user_relation AS
SELECT oid::regclass AS relation, relkind AS kind, relispopulated AS populated FROM pg_class
WHERE relnamespace IN (SELECT oid FROM shoal.user_schema);

CREATE VIEW shoal.own_lock AS
SELECT locktype, relation, mode FROM pg_locks WHERE pid = pg_backend_pid();

CREATE VIEW shoal.sharded_table AS
SELECT p.relation, p.keyspace, k.family || coalesce(', ' || p.sub_family, '') AS family,
       p.key[1] AS key_number, a.attname AS key_name, p.key, p.salts
FROM shoal.placed_table p
JOIN shoal.keyspace k ON k.name = p.keyspace
JOIN pg_attribute a ON a.attrelid = p.relation AND a.attnum = p.key[1];

CREATE VIEW shoal.reference_table AS
SELECT p.relation, p.copied_layout
FROM shoal.placed_table p JOIN pg_class c ON c.oid = p.relation
WHERE p.keyspace IS NULL;
