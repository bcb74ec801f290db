-- Materialized views over sharded tables. PostgreSQL fills one only by running its stored query, so
-- on home that query reads a cursor which a router has opened. The user's query stands beside it in
-- a CTE that never runs: it holds the dependencies, and it is what a router runs across the shards.

CREATE FUNCTION shoal.typed_columns(relation regclass)
RETURNS TABLE (name text, type text, is_domain boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT quote_ident(attname),
         concat_ws(' COLLATE ', format_type(atttypid, atttypmod),
                   nullif(attcollation, 0)::regcollation),
         (SELECT typtype = 'd' FROM pg_type WHERE oid = atttypid)
  FROM pg_attribute WHERE attrelid = relation AND attnum > 0 ORDER BY attnum;
END;

-- The stored query for a view with the columns of `model`. planner/create_as.cpp reads it back.
CREATE FUNCTION shoal.gathering_query(model regclass, definition text) RETURNS text
LANGUAGE sql STABLE
RETURN format('WITH shoal_definition AS (%s) SELECT * FROM shoal.gathered_rows() AS gathered (%s)',
              definition,
              (SELECT string_agg(name || ' ' || type, ', ') FROM shoal.typed_columns(model)));

CREATE FUNCTION shoal.offer_cursor(secret text, name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret);
  INSERT INTO shoal.offered_cursor (name) VALUES (name);
END $$;

CREATE FUNCTION shoal.take_offered_cursor() RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
  DELETE FROM shoal.offered_cursor WHERE xid = pg_current_xact_id() RETURNING name;
END;

-- The cursor's query runs here, and so with the rights and the search_path of the refresh.
CREATE FUNCTION shoal.gathered_rows() RETURNS SETOF record LANGUAGE plpgsql AS $$
DECLARE
  source pg_catalog.refcursor := shoal.take_offered_cursor();
  next_row pg_catalog.record;
BEGIN
  IF source IS NULL THEN
    RAISE 'only a router can fill a materialized view that reads distributed tables'
    USING ERRCODE = '0A000', HINT = 'Refresh it through a router, in a statement of its own.';
  END IF;
  LOOP
    FETCH source INTO next_row;
    EXIT WHEN NOT FOUND;
    RETURN NEXT next_row;
  END LOOP;
  CLOSE source;
END $$;

-- A router reads the shards after SET ROLE to the view's owner, which any code that runs there can
-- undo. So none of it may come from a role that would gain by becoming the session's user.
CREATE FUNCTION shoal.outranks_session(role oid) RETURNS boolean LANGUAGE sql STABLE
RETURN pg_has_role(role, session_user, 'MEMBER')
    OR role = (SELECT nspowner FROM pg_namespace WHERE nspname = 'shoal');

CREATE FUNCTION shoal.view_parts(view oid) RETURNS TABLE (class oid, object oid) LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE part (class, object) AS (
    SELECT 'pg_rewrite'::regclass::oid, oid FROM pg_rewrite WHERE ev_class = view
    UNION
    SELECT used.* FROM part, LATERAL (
      SELECT refclassid, refobjid FROM pg_depend WHERE classid = class AND objid = object
      UNION ALL
      SELECT 'pg_rewrite'::regclass::oid, oid FROM pg_rewrite
      WHERE class = 'pg_class'::regclass AND ev_class = object) AS used (class, object)
    WHERE (used.class, used.object) <> ('pg_class'::regclass, view)
  )
  SELECT * FROM part;
END;

CREATE FUNCTION shoal.untrusted_parts(view oid) RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH part AS (SELECT * FROM shoal.view_parts(view))
  SELECT pg_describe_object(class, object, 0)
  FROM part
  JOIN pg_database db ON db.datname = current_database()
  JOIN pg_shdepend d ON d.dbid = db.oid AND d.classid = class AND d.objid = object
                    AND d.deptype = 'o'
  WHERE NOT shoal.outranks_session(d.refobjid)
  UNION ALL
  -- The owner of a schema can rename it, and put other objects in its place.
  SELECT pg_describe_object(class, object, 0)
  FROM part
  JOIN pg_namespace n ON class = 'pg_namespace'::regclass AND n.oid = object
  JOIN pg_database db ON db.datname = current_database()
  WHERE pg_get_userbyid(n.nspowner) = 'pg_database_owner' AND NOT shoal.outranks_session(db.datdba)
  UNION ALL
  -- These set the role, run a query that they are given, or run the checks of any domain.
  SELECT pg_describe_object('pg_proc'::regclass, f.oid, 0)
  FROM pg_rewrite r, regexp_matches(r.ev_action::text, ':funcid ([0-9]+)', 'g') AS called
  JOIN pg_proc f ON f.oid = called[1]::oid
  WHERE r.ev_class = view AND (f.proname ~ '^(set_config|ts_stat|ts_rewrite)$|_to_xml'
                               OR 'cstring'::regtype = ANY (f.proargtypes));
END;

-- The roles that have a say in what a call by a name in the schema means. PUBLIC is 0. A call can
-- turn out to be a cast to a type of that name, and the owner of an argument's type can add casts.
CREATE FUNCTION shoal.schema_authors(namespace oid) RETURNS SETOF oid LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH callable (owner, arguments) AS (
    SELECT proowner, proargtypes::oid[] FROM pg_proc WHERE pronamespace = namespace
    UNION ALL
    SELECT oprowner, ARRAY[oprleft, oprright] FROM pg_operator WHERE oprnamespace = namespace
  ), author (role) AS (
    SELECT nspowner FROM pg_namespace WHERE oid = namespace
    UNION
    SELECT grantee FROM pg_namespace, aclexplode(nspacl)
    WHERE oid = namespace AND privilege_type = 'CREATE'
    UNION
    SELECT owner FROM callable
    UNION
    SELECT typowner FROM pg_type
    WHERE typnamespace = namespace OR oid IN (SELECT unnest(arguments) FROM callable)
  )
  SELECT CASE pg_get_userbyid(role) WHEN 'pg_database_owner' THEN datdba ELSE role END
  FROM author, pg_database WHERE datname = current_database();
END;

-- A router runs the query's text, so a better match can take the place of a function or operator
-- that the view is bound to. The text gives the schema of each one outside pg_catalog.
CREATE FUNCTION shoal.untrusted_schemas(view oid) RETURNS SETOF regnamespace LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH part AS (SELECT * FROM shoal.view_parts(view)), searched (namespace) AS (
    SELECT 'pg_catalog'::regnamespace::oid
    UNION
    SELECT pronamespace FROM part JOIN pg_proc ON class = 'pg_proc'::regclass AND oid = object
    UNION
    SELECT oprnamespace
    FROM part JOIN pg_operator ON class = 'pg_operator'::regclass AND oid = object
  )
  SELECT namespace::regnamespace FROM searched
  WHERE EXISTS (SELECT FROM shoal.schema_authors(namespace) AS author
                WHERE author = 0 OR NOT shoal.outranks_session(author));
END;

-- Waits for other refreshes of the view, so that older rows cannot replace newer ones. Returns no
-- row if PostgreSQL itself will refuse the refresh, and otherwise the role to become, if any.
CREATE FUNCTION shoal.begin_refresh(secret text, target oid) RETURNS SETOF name
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  owner oid := (SELECT relowner FROM pg_class WHERE oid = target);
BEGIN
  PERFORM shoal.require_router(secret);
  IF pg_has_role(shoal.caller(), owner, 'USAGE') IS NOT TRUE
     OR current_setting('transaction_read_only')::boolean THEN
    RETURN;
  END IF;
  INSERT INTO shoal.refresh_turn VALUES (target);
  DELETE FROM shoal.refresh_turn WHERE view = target;
  IF pg_get_userbyid(owner) <> shoal.caller() THEN
    PERFORM shoal.fail('0A000',
      format('cannot refresh %s for its owner, as it uses %s', target::regclass, part),
      format('Refresh it as %s.', owner::regrole))
    FROM (SELECT * FROM shoal.untrusted_parts(target) WHERE NOT shoal.outranks_session(owner)
          UNION ALL
          SELECT format('a function or operator in schema %s, which a weaker role could overload', s)
          FROM shoal.untrusted_schemas(target) AS s) AS risk (part);
  END IF;
  RETURN NEXT nullif(pg_get_userbyid(owner), shoal.caller());
END $$;
