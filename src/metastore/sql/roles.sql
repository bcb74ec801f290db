-- Gives a new shard home's roles, and its database's owner, grants and settings.

CREATE VIEW shoal.role_detail AS
SELECT rolname AS name,
       ARRAY[CASE WHEN rolsuper THEN 'SUPERUSER' ELSE 'NOSUPERUSER' END,
             CASE WHEN rolinherit THEN 'INHERIT' ELSE 'NOINHERIT' END,
             CASE WHEN rolcreaterole THEN 'CREATEROLE' ELSE 'NOCREATEROLE' END,
             CASE WHEN rolcreatedb THEN 'CREATEDB' ELSE 'NOCREATEDB' END,
             CASE WHEN rolcanlogin THEN 'LOGIN' ELSE 'NOLOGIN' END,
             CASE WHEN rolreplication THEN 'REPLICATION' ELSE 'NOREPLICATION' END,
             CASE WHEN rolbypassrls THEN 'BYPASSRLS' ELSE 'NOBYPASSRLS' END,
             format('CONNECTION LIMIT %s', rolconnlimit),
             format('VALID UNTIL %L', coalesce(rolvaliduntil, 'infinity')),
             -- An administrator who needs no password on home keeps the one that it has here.
             CASE WHEN verifier IS NOT NULL OR rolname <> session_user
                  THEN format('PASSWORD %L', verifier) END] AS options
FROM pg_roles, shoal.verifier_of(oid) AS verifier WHERE NOT starts_with(rolname, 'pg_');

CREATE VIEW shoal.this_database AS
SELECT oid, pg_get_userbyid(datdba) AS owner, coalesce(datacl, acldefault('d', datdba)) AS acl
FROM pg_database WHERE datname = current_database();

-- `parameter` is NULL for a grant on the database.
CREATE VIEW shoal.server_grant AS
SELECT parameter, privilege_type AS privilege, is_grantable,
       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
FROM (SELECT NULL, acl FROM shoal.this_database
      UNION ALL SELECT parname, paracl FROM pg_parameter_acl) AS object (parameter, acl),
     aclexplode(acl)
WHERE parameter IS NULL OR grantee <> grantor;

CREATE VIEW shoal.role_setting AS
SELECT CASE setrole WHEN 0 THEN 'ALL' ELSE setrole::regrole::text END AS role,
       setdatabase <> 0 AS in_database, split_part(setting, '=', 1) AS name,
       substr(setting, strpos(setting, '=') + 1) AS value
FROM pg_db_role_setting, unnest(setconfig) setting
WHERE setdatabase IN (0, (SELECT oid FROM shoal.this_database));

CREATE FUNCTION shoal.describe_roles() RETURNS json LANGUAGE sql STABLE
RETURN json_build_object(
  'owner', (SELECT owner FROM shoal.this_database),
  'roles', ARRAY(SELECT r FROM shoal.role_detail r),
  'memberships', ARRAY(SELECT m FROM shoal.membership m),
  'grants', ARRAY(SELECT g FROM shoal.server_grant g),
  'settings', ARRAY(SELECT s FROM shoal.role_setting s));

-- Some settings are stored as lists of quoted names, which SET takes one by one.
CREATE FUNCTION shoal.setting_sql(name text, value text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN coalesce(
  (SELECT string_agg(quote_literal(coalesce(replace(part[1], '""', '"'), part[2])), ', ')
   FROM regexp_matches(value, '"((?:[^"]|"")*)"|([^",\s]+)', 'g') part
   WHERE name IN ('search_path', 'temp_tablespaces') OR name LIKE '%preload_libraries'),
  quote_literal(value));

CREATE FUNCTION shoal.run_all(statements text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  statement text;
BEGIN
  FOREACH statement IN ARRAY statements LOOP
    EXECUTE statement;
  END LOOP;
END $$;

-- Changes only what differs, as merely naming some attributes takes a superuser.
CREATE FUNCTION shoal.adopt_roles(home json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  database constant text := format('DATABASE %I', current_database());
  -- A server's own superusers and replication roles are beyond another administrator's reach.
  roles shoal.role_detail[] := ARRAY(
    SELECT r FROM json_populate_recordset(NULL::shoal.role_detail, home -> 'roles') r
    WHERE shoal.is_superuser() OR name = session_user OR NOT EXISTS (
      SELECT FROM pg_roles WHERE rolname = name
        AND (rolsuper AND 'SUPERUSER' = ANY (options) OR rolreplication AND 'REPLICATION' = ANY (options))));
  grants shoal.server_grant[] :=
    ARRAY(SELECT json_populate_recordset(NULL::shoal.server_grant, home -> 'grants'));
  settings shoal.role_setting[] :=
    ARRAY(SELECT json_populate_recordset(NULL::shoal.role_setting, home -> 'settings'));
BEGIN
  PERFORM shoal.run_all(ARRAY(
    SELECT format('CREATE ROLE %I', name)
    FROM (SELECT name FROM unnest(roles) EXCEPT SELECT name FROM shoal.role_detail) AS missing));
  PERFORM shoal.run_all(ARRAY(
    SELECT format('ALTER ROLE %I %s', name, string_agg(option, ' '))
    FROM (SELECT name, unnest(options) FROM unnest(roles)
          EXCEPT SELECT name, unnest(options) FROM shoal.role_detail) AS differing (name, option)
    WHERE option IS NOT NULL GROUP BY name));

  PERFORM shoal.adopt_memberships(
    ARRAY(SELECT json_populate_recordset(NULL::shoal.membership, home -> 'memberships')),
    ARRAY(SELECT name FROM unnest(roles)));

  EXECUTE format('ALTER %s OWNER TO %I', database, home ->> 'owner');
  PERFORM shoal.run_all(ARRAY(
    SELECT format('REVOKE %s ON %s FROM %s CASCADE', privilege, database, grantee)
    FROM (TABLE shoal.server_grant EXCEPT SELECT * FROM unnest(grants)) AS extra
    WHERE parameter IS NULL));
  PERFORM shoal.run_all(ARRAY(
    SELECT format('GRANT %s ON %s TO %s %s', privilege,
                  coalesce('PARAMETER ' || quote_ident(parameter), database), grantee,
                  CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
    FROM (SELECT * FROM unnest(grants) EXCEPT TABLE shoal.server_grant) AS missing));

  PERFORM shoal.run_all(ARRAY(
    SELECT format('ALTER ROLE %s %s %s', role, CASE WHEN in_database THEN 'IN ' || database END,
                  CASE WHEN wanted.value IS NULL THEN format('RESET %I', name)
                       ELSE format('SET %I = %s', name, shoal.setting_sql(name, wanted.value)) END)
    FROM unnest(settings) wanted
    FULL JOIN shoal.role_setting present USING (role, in_database, name)
    WHERE wanted.value IS DISTINCT FROM present.value
      AND (role = 'ALL' OR role IN (SELECT quote_ident(r.name) FROM unnest(roles) r))));
END $$;

-- An administrator that is no superuser can give an object only to a role that may create in its
-- schema, and a dump's grants come last. So anybody may, until the same transaction closes them.
CREATE FUNCTION shoal.open_schemas() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF shoal.is_superuser() THEN
    RETURN;
  END IF;
  ALTER DEFAULT PRIVILEGES GRANT CREATE ON SCHEMAS TO PUBLIC;
  IF to_regnamespace('public') IS NOT NULL THEN
    GRANT CREATE ON SCHEMA public TO PUBLIC;
  END IF;
END $$;

-- For each way in which anybody may create objects, the statement that ends it.
CREATE FUNCTION shoal.schema_closings() RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(
  SELECT statement
  FROM (SELECT format('REVOKE CREATE ON SCHEMA %I FROM PUBLIC', nspname), nspacl FROM pg_namespace
        UNION ALL
        SELECT format('ALTER DEFAULT PRIVILEGES FOR ROLE %s REVOKE CREATE ON SCHEMAS FROM PUBLIC',
                      defaclrole::regrole), defaclacl
        FROM pg_default_acl WHERE defaclobjtype = 'n') AS object (statement, acl), aclexplode(acl)
  WHERE grantee = 0 AND privilege_type = 'CREATE');

CREATE FUNCTION shoal.close_schemas(open_at_home text[]) RETURNS void LANGUAGE sql
RETURN shoal.run_all(ARRAY(SELECT unnest(shoal.schema_closings()) EXCEPT SELECT unnest(open_at_home)));
