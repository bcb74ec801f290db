-- What a router asks at each login; see metastore/logins.h.

-- A server judges these only as a connection begins: whether it may change its session's user, and
-- the role and settings that it starts with. So a pooled one must not serve a login after a change.
CREATE FUNCTION shoal.standing_of_login(login oid, is_superuser boolean) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    WITH RECURSIVE held (role, version) AS (
      SELECT login, is_superuser::text
      UNION
      SELECT roleid, m.xmin::text FROM pg_auth_members m JOIN held ON member = role
    ), facts (fact) AS (
      SELECT held::text FROM held
      UNION ALL
      SELECT p::text FROM pg_parameter_acl p
    )
    SELECT encode(sha256(textsend(string_agg(fact, ' ' ORDER BY fact))), 'hex') FROM facts);
END $$;

-- No limit binds a superuser.
CREATE VIEW shoal.login AS
SELECT rolname AS name, verifier, can_login, can_connect, r.oid AS role,
       shoal.standing_of_login(r.oid, rolsuper) AS standing,
       CASE WHEN rolsuper THEN -1 ELSE rolconnlimit END AS role_limit,
       CASE WHEN rolsuper THEN -1 ELSE datconnlimit END AS database_limit,
       CASE WHEN rolvaliduntil BETWEEN now() AND now() + interval '10 years'
            THEN (1000 * extract(epoch FROM rolvaliduntil - now()))::bigint END AS milliseconds_left
FROM pg_roles r, shoal.find_login(rolname), pg_database WHERE datname = current_database();
