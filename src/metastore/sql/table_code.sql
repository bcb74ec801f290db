-- When a table's code runs, as routers load it. Events are bits, as in catalog/code.h: 1 for SELECT,
-- 4 for INSERT, 8 for DELETE, 16 for UPDATE and 32 for TRUNCATE.

-- A trigger's function, and the users' functions in its condition.
CREATE VIEW shoal.trigger_use AS
SELECT t.tgrelid AS relation, called.function, t.tgtype & 60 AS events
FROM pg_trigger t,
LATERAL (SELECT t.tgfoid UNION
         SELECT refobjid FROM pg_depend
         WHERE classid = 'pg_trigger'::regclass AND objid = t.oid
           AND refclassid = 'pg_proc'::regclass) AS called (function)
WHERE NOT t.tgisinternal AND t.tgenabled <> 'D'
  AND t.tgfoid NOT IN (SELECT oid FROM pg_proc WHERE pronamespace = 'shoal'::regnamespace);

-- An event on `source` that causes these on `target`.
CREATE VIEW shoal.reach (source, target, cause, events) AS
SELECT inhparent, inhrelid, cause,
       -- An update may take a row from one partition to another.
       CASE WHEN cause = 16 AND relispartition THEN 28 ELSE cause END
FROM pg_inherits JOIN pg_class ON oid = inhrelid AND relkind NOT IN ('i', 'I'),
     unnest('{4, 8, 16, 32}'::int[]) AS cause
UNION
SELECT confrelid, conrelid, cause, CASE WHEN action = 'c' THEN cause ELSE 16 END
FROM pg_constraint, LATERAL (VALUES (8, confdeltype), (16, confupdtype)) AS change (cause, action)
WHERE action IN ('c', 'n', 'd')
UNION
-- TRUNCATE cascades whatever the key's actions are.
SELECT confrelid, conrelid, 32, 32 FROM pg_constraint WHERE contype = 'f';

CREATE VIEW shoal.active_policy AS
SELECT p.oid, polrelid AS relation, array_remove(polroles, 0) AS roles,
       CASE polcmd WHEN 'r' THEN 1 WHEN 'a' THEN 4 WHEN 'd' THEN 8 WHEN 'w' THEN 16 ELSE 29 END AS events,
       CASE WHEN relforcerowsecurity THEN 0 ELSE relowner END AS exempt_owner
FROM pg_policy p JOIN pg_class c ON c.oid = polrelid AND relrowsecurity;

CREATE VIEW shoal.policy_role AS
SELECT role, ARRAY(SELECT rolname FROM pg_roles WHERE pg_has_role(oid, role, 'USAGE')) AS members
FROM (SELECT DISTINCT unnest(roles || exempt_owner) FROM shoal.active_policy) AS named (role)
WHERE role <> 0;
