-- Users' functions and triggers as routers load them, and shoal.route_function.

-- Home only. A function is held by OID, and so keeps its route when it is renamed or replaced.
CREATE TABLE shoal.routed_function (
  function oid PRIMARY KEY,
  parameter int NOT NULL,  -- From 1, counting OUT parameters too.
  keyspace text NOT NULL,
  key_type oid NOT NULL
);

CREATE FUNCTION shoal.parameters_of(f pg_proc)
RETURNS TABLE (type oid, mode "char", name text, place bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT p.type, coalesce(p.mode, 'i'), coalesce(p.name, ''), p.place
  FROM unnest(coalesce((f).proallargtypes, (f).proargtypes::oid[]), (f).proargmodes, (f).proargnames)
       WITH ORDINALITY AS p (type, mode, name, place);
END;

CREATE VIEW shoal.functions AS
SELECT f.oid::regprocedure AS function, coalesce(nullif(p.name, ''), '$' || p.place) AS argument,
       r.keyspace
FROM shoal.routed_function r JOIN pg_proc f ON f.oid = r.function, shoal.parameters_of(f) p
WHERE p.place = r.parameter;

CREATE FUNCTION shoal.route_function(function regprocedure, argument text,
                                     keyspace text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  routine pg_proc := (SELECT f FROM pg_proc f WHERE f.oid = function);
  chosen record;
  key_family text;
BEGIN
  PERFORM shoal.begin_administration('route_function');
  IF (routine.prokind IN ('f', 'p')
      AND routine.pronamespace IN (SELECT oid FROM shoal.user_schema)) IS NOT TRUE THEN
    PERFORM shoal.fail('42809', format('cannot route %s', coalesce(function::text, 'NULL')),
                       'Name a function or procedure that is neither temporary nor built in.');
  END IF;
  DELETE FROM shoal.routed_function r
  WHERE r.function = routine.oid OR NOT EXISTS (SELECT FROM pg_proc f WHERE f.oid = r.function);
  IF argument IS NULL THEN
    RETURN;
  END IF;

  SELECT * INTO chosen
  FROM (SELECT *, row_number() OVER (ORDER BY place) AS number
        FROM shoal.parameters_of(routine) WHERE mode IN ('i', 'b')) AS input
  WHERE argument IN (nullif(name, ''), '$' || number);
  IF NOT FOUND THEN
    PERFORM shoal.fail('42703', format('%s has no argument "%s"', function, argument),
                       'Give the name of an input argument, or its number, as in ''$1''.');
  END IF;
  WHILE EXISTS (SELECT FROM pg_type WHERE oid = chosen.type AND typtype = 'd') LOOP
    chosen.type := (SELECT typbasetype FROM pg_type WHERE oid = chosen.type);
  END LOOP;
  key_family := CASE shoal.strategy_of(keyspace) WHEN 'range' THEN shoal.range_family_of(chosen.type)
                ELSE shoal.family_of(chosen.type) END;
  IF key_family IS NULL THEN
    PERFORM shoal.fail('0A000',
      format('cannot route by an argument of type %s', chosen.type::regtype),
      'Choose an argument of type smallint, integer, bigint, text, varchar or uuid.');
  END IF;
  keyspace := coalesce(keyspace, key_family);
  IF NOT EXISTS (SELECT FROM shoal.keyspace k WHERE k.name = keyspace) THEN
    PERFORM shoal.fail('42704', format('keyspace %I does not exist', keyspace),
                       'Distribute the function''s tables first, and name their keyspace.');
  END IF;
  PERFORM shoal.ensure_keyspace(keyspace, key_family);
  INSERT INTO shoal.routed_function VALUES (routine.oid, chosen.place, keyspace, chosen.type);
END $$;

CREATE VIEW shoal.routine (oid, description) AS
SELECT f.oid, json_build_array(
  (SELECT nspname FROM pg_namespace WHERE oid = f.pronamespace),
  (SELECT lanname FROM pg_language WHERE oid = f.prolang), f.prokind = 'p', f.pronargdefaults,
  (SELECT json_agg(json_build_array(name, mode) ORDER BY place) FROM shoal.parameters_of(f)),
  (SELECT json_build_array(parameter - 1, keyspace, key_type::int8)
   FROM shoal.routed_function WHERE function = f.oid))
FROM pg_proc f;

CREATE FUNCTION shoal.describe_triggers() RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT json_agg(json_build_array(tgrelid::int8, format('%s.%I()', s.oid::regnamespace, proname),
      nspname, proname, CASE WHEN tgenabled = 'D' THEN 0 ELSE tgtype END,
      array_remove(ARRAY[tgoldtable, tgnewtable], NULL),
      CASE WHEN tgparentid = 0 THEN tgrelid ELSE pg_partition_root(tgrelid)::oid END::int8))
    FROM pg_trigger t JOIN pg_proc f ON f.oid = t.tgfoid JOIN pg_namespace s ON s.oid = pronamespace
    WHERE NOT tgisinternal AND nspname <> 'shoal');
END $$;
