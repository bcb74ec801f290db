-- A router knows no role's password, so it runs a role's tasks by logging in as a *deputy*: a role
-- that is a member of that one and has nothing else. Whatever the task's code does, and whenever
-- it runs, it has no mightier session to fall back on. See jobs/deputies.cpp.

-- Clusters in different databases of a server share its roles.
CREATE FUNCTION shoal.deputy_prefix() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT format('shoal_deputy_%s_', left(id::text, 8)) FROM shoal.cluster);

CREATE VIEW shoal.deputy AS
SELECT rolname AS name FROM pg_roles WHERE starts_with(rolname, (SELECT shoal.deputy_prefix()));

-- Nobody can have made a role of this name ahead of time.
CREATE FUNCTION shoal.new_deputy_name() RETURNS name LANGUAGE sql
RETURN shoal.deputy_prefix() || left(md5(gen_random_uuid()::text), 20);

CREATE FUNCTION shoal.can_appoint_for(principal oid) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT own.rolsuper
                 OR own.rolcreaterole AND NOT other.rolsuper
                    AND (shoal.major_version() < 16
                         OR pg_has_role(other.oid, 'MEMBER WITH ADMIN OPTION'))
          FROM pg_roles own, pg_roles other WHERE own.rolname = current_user AND other.oid = principal);
END $$;

CREATE FUNCTION shoal.require_deputy_for(principal oid) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF NOT shoal.can_appoint_for(principal) AND pg_get_userbyid(principal) <> current_user THEN
    PERFORM shoal.fail('42501',
      format('cannot run statements for role %s, as the administrator may not grant it', principal::regrole),
      'Use a role that is no superuser, and on which the administrator has the ADMIN option.');
  END IF;
END $$;

CREATE FUNCTION shoal.appoint_deputy(deputy name, verifier text, principal name) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = deputy) THEN
    EXECUTE format('CREATE ROLE %I', deputy);
  END IF;
  EXECUTE format('ALTER ROLE %1$I LOGIN PASSWORD %2$L; GRANT %3$I TO %1$I', deputy, verifier, principal);
  PERFORM shoal.record_verifier(deputy, verifier);
  -- A deferred trigger that resets the role leaves the deputy's transaction for recovery to finish.
  IF NOT shoal.is_superuser() AND NOT pg_has_role(principal, current_user, 'MEMBER') THEN
    EXECUTE format('GRANT %I TO CURRENT_USER', deputy);
  END IF;
END $$;

CREATE FUNCTION shoal.dismiss_deputies(kept name[]) RETURNS void
LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
DECLARE
  deputy name;
BEGIN
  FOR deputy IN SELECT name FROM shoal.deputy WHERE name <> ALL (kept)
                EXCEPT SELECT owner FROM shoal.prepared
  LOOP
    BEGIN
      EXECUTE format('DROP ROLE %I', deputy);
    EXCEPTION WHEN dependent_objects_still_exist THEN
      EXECUTE format('ALTER ROLE %I NOLOGIN PASSWORD NULL', deputy);
    END;
  END LOOP;
END $$;
