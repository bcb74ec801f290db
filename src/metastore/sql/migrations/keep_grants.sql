-- The scripts know nothing of what administrators have granted on the views.

CREATE TEMPORARY TABLE kept_grant ON COMMIT DROP AS
SELECT relname, privilege_type, grantee, is_grantable FROM pg_class, aclexplode(relacl)
WHERE relnamespace = 'shoal'::regnamespace AND relkind IN ('r', 'v') AND grantee <> relowner;

CREATE FUNCTION pg_temp.restore_grants() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  step text;
BEGIN
  FOR step IN
    SELECT format('GRANT %s ON shoal.%I TO %s %s', privilege_type, relname,
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                  CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
    FROM pg_temp.kept_grant WHERE to_regclass(format('shoal.%I', relname)) IS NOT NULL
  LOOP
    EXECUTE step;
  END LOOP;
END $$;
