-- The two things that foreign keys across shards need of a superuser. Another administrator has them
-- if a superuser has made the functions in docs/administrator.md.

CREATE FUNCTION shoal.has_key_powers() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN shoal.is_superuser() OR EXISTS (
    SELECT FROM pg_namespace s JOIN pg_roles r ON r.oid = nspowner
    WHERE nspname = 'shoal_superuser' AND rolsuper AND has_schema_privilege(s.oid, 'USAGE'));
END $$;

CREATE FUNCTION shoal.switch_trigger_sql(relation regclass, name name, is_internal boolean,
                                         enable boolean) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN is_internal AND NOT shoal.is_superuser() AND shoal.has_key_powers()
            THEN format('SELECT shoal_superuser.switch_trigger(%s, %L, %L)', relation::oid, name, enable)
            ELSE format('ALTER TABLE ONLY %s %s TRIGGER %I', relation,
                        CASE WHEN enable THEN 'ENABLE' ELSE 'DISABLE' END, name) END;

CREATE FUNCTION shoal.set_validity(keys oid[], is_valid boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF shoal.is_superuser() THEN
    UPDATE pg_constraint SET convalidated = is_valid WHERE oid = ANY (keys) AND convalidated <> is_valid;
  ELSE
    PERFORM shoal_superuser.set_validity(keys, is_valid);
  END IF;
END $$;
