-- Gives a new shard home's memberships of roles.

-- From PostgreSQL 16 on, each grantor's grant stands alone, and only that grantor revokes it. It is
-- NULL for a superuser. Before 16 it is always NULL, as are the last two options.
CREATE VIEW shoal.membership AS
SELECT pg_get_userbyid(roleid) AS role, pg_get_userbyid(member) AS member,
       CASE WHEN shoal.major_version() >= 16 AND grantor <> 10
            THEN pg_get_userbyid(grantor) END AS grantor,
       admin_option AS is_admin, (to_jsonb(m) -> 'inherit_option')::boolean AS inherits,
       (to_jsonb(m) -> 'set_option')::boolean AS can_set
FROM pg_auth_members m WHERE NOT starts_with(pg_get_userbyid(member), 'pg_');

-- Only a superuser can repeat a superuser's grant. Another administrator makes it its own.
CREATE FUNCTION shoal.comparable(m shoal.membership) RETURNS shoal.membership LANGUAGE sql STABLE
RETURN ROW((m).role, (m).member,
           CASE WHEN (m).grantor <> current_user OR shoal.is_superuser() THEN (m).grantor END,
           (m).is_admin, (m).inherits, (m).can_set)::shoal.membership;

CREATE FUNCTION shoal.has_admin_grant(role name, member name) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_auth_members m
               WHERE admin_option AND pg_get_userbyid(roleid) = role
                 AND pg_get_userbyid(m.member) = has_admin_grant.member);

CREATE FUNCTION shoal.grant_sql(m shoal.membership) RETURNS text LANGUAGE sql STABLE
RETURN concat(format('GRANT %I TO %I', (m).role, (m).member),
  CASE WHEN (m).inherits IS NOT NULL
       THEN format(' WITH ADMIN %s, INHERIT %s, SET %s',
                   -- Whoever has made a role has that option, and cannot grant it to themselves.
                   ((m).is_admin AND ((m).member <> current_user OR shoal.is_superuser()))::text,
                   (m).inherits::text, (m).can_set::text)
       WHEN (m).is_admin THEN ' WITH ADMIN OPTION' END,
  ' GRANTED BY ' || quote_ident((m).grantor));

CREATE FUNCTION shoal.adopt_memberships(at_home shoal.membership[], members name[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  wanted shoal.membership[] := ARRAY(SELECT shoal.comparable(m) FROM unnest(at_home) m
                                     WHERE member = ANY (members));
  missing shoal.membership[];
  next shoal.membership;
BEGIN
  FOR next IN SELECT * FROM shoal.membership m
              WHERE member <> session_user AND member = ANY (members) AND shoal.comparable(m) <> ALL (wanted)
  LOOP
    EXECUTE format('REVOKE %I FROM %I GRANTED BY %I CASCADE', next.role, next.member,
                   coalesce(next.grantor, pg_get_userbyid(10)));
  END LOOP;

  missing := ARRAY(
    SELECT ROW(role, member, grantor, bool_or(is_admin), bool_or(inherits), bool_or(can_set))
    FROM unnest(wanted) w GROUP BY role, member, grantor
    HAVING bool_or(w <> ALL (ARRAY(SELECT shoal.comparable(m) FROM shoal.membership m))));
  -- The administrator needs a grantor's rights, and a grantor needs its ADMIN option.
  WHILE missing <> '{}' LOOP
    SELECT * INTO next FROM unnest(missing)
    ORDER BY grantor IS NULL AND member = current_user DESC, grantor IS NULL DESC,
             shoal.has_admin_grant(role, grantor) DESC
    LIMIT 1;
    EXECUTE shoal.grant_sql(next);
    missing := array_remove(missing, next);
  END LOOP;
END $$;

-- Only the role that prepared a transaction, or a superuser, can finish it. An administrator that
-- cannot set that role, but can grant it, holds it just long enough to set it.
CREATE FUNCTION shoal.become(preparer name) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  has_options constant boolean := shoal.major_version() >= 16;
  is_outsider constant boolean :=
    NOT pg_has_role(preparer, CASE WHEN has_options THEN 'SET' ELSE 'MEMBER' END);
  undoing constant text := format('REVOKE %s %I FROM SESSION_USER', (
    SELECT 'SET OPTION FOR' FROM shoal.membership
    WHERE role = preparer AND member = session_user AND grantor = session_user), preparer);
BEGIN
  IF is_outsider THEN
    EXECUTE format('GRANT %I TO SESSION_USER %s', preparer, CASE WHEN has_options THEN 'WITH SET TRUE' END);
  END IF;
  PERFORM set_config('role', preparer, false);
  IF is_outsider THEN
    PERFORM set_config('role', 'none', true);
    EXECUTE undoing;
  END IF;
END $$;
