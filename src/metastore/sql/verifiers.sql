-- The roles' SCRAM verifiers. Where the administrator may not read pg_authid, home records each one
-- that passes through a router.

CREATE TABLE shoal.recorded_verifier (
  role oid PRIMARY KEY,
  verifier text NOT NULL
);

CREATE FUNCTION shoal.reads_verifiers() RETURNS boolean LANGUAGE sql STABLE
RETURN has_table_privilege('pg_catalog.pg_authid', 'SELECT');

CREATE FUNCTION shoal.verifier_of(id oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF shoal.reads_verifiers() THEN
    RETURN (SELECT rolpassword FROM pg_authid WHERE oid = id);
  END IF;
  RETURN (SELECT verifier FROM shoal.recorded_verifier WHERE role = id);
END $$;

-- An old record goes in any case, as the grant on pg_authid may be revoked later.
CREATE FUNCTION shoal.record_verifier(name name, verifier text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.recorded_verifier
  WHERE role NOT IN (SELECT oid FROM pg_roles WHERE rolname <> name);
  INSERT INTO shoal.recorded_verifier
  SELECT oid, verifier FROM pg_roles
  WHERE rolname = name AND verifier <> '' AND NOT shoal.reads_verifiers();
END;

-- Follows a statement that has given the role this password, and so has checked the caller's rights.
CREATE FUNCTION shoal.note_password(secret text, name name, verifier text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret, runs_code => false);
  PERFORM shoal.record_verifier(name, verifier);
END $$;
