-- A SECURITY DEFINER function cannot see who called it. The session's role will not do, as that may
-- be running a lesser one's function or index. So the caller shows a warrant that only it can read.
CREATE VIEW shoal.warrant AS
SELECT rolname AS role, sha256(sha256(textsend(concat_ws(' ', 'warrant', secret, r.oid)))) AS warrant
FROM shoal.cluster, pg_roles r;

CREATE VIEW shoal.own_warrant WITH (security_barrier) AS
SELECT warrant FROM shoal.warrant WHERE role = current_user;

-- NULL for a forgery.
CREATE FUNCTION shoal.bearer_of(shown bytea) RETURNS name LANGUAGE sql STABLE
RETURN (SELECT role FROM shoal.warrant WHERE warrant = shown);
