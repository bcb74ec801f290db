-- What sagas there are, and the reading of their steps.

-- `parameters` names the argument for each of $1, $2 and so on.
CREATE TYPE shoal.saga_statement AS (sql text, parameters text[]);
CREATE TYPE shoal.saga_step AS (
  name text, action shoal.saga_statement, undo shoal.saga_statement, row_count bigint, results text[]);

CREATE TABLE shoal.saga_definition (
  name text PRIMARY KEY,
  source jsonb NOT NULL,
  search_path text NOT NULL,
  steps shoal.saga_step[] NOT NULL,
  arguments text[] NOT NULL  -- Those that no step returns.
);

CREATE VIEW shoal.saga_definitions AS
SELECT name, source AS steps, arguments, search_path FROM shoal.saga_definition;

CREATE FUNCTION shoal.refuse_saga(fault text, hint text) RETURNS void LANGUAGE sql
RETURN shoal.fail('22023', fault, hint);

-- Strings, quoted names and comments are one token each. What is left open runs to the end.
CREATE FUNCTION shoal.first_token(sql text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  letter constant text := E'[^\\x01-\\x40\\x5b-\\x5e\\x60\\x7b-\\x7f]';
  tag text := substring(sql FROM format('^[$](?:%1$s(?:%1$s|[0-9])*)?[$]', letter));
  depth int := 0;
  part text;
  comment text := '';
BEGIN
  IF tag IS NOT NULL THEN
    RETURN coalesce(left(sql, 2 * length(tag) - 1 + nullif(strpos(substr(sql, length(tag) + 1), tag), 0)), sql);
  ELSIF starts_with(sql, '/*') THEN
    FOR part IN SELECT m[1] FROM regexp_matches(sql, '/[*]|[*]/|[^/*]+|.', 'g') AS m LOOP
      comment := comment || part;
      depth := depth + CASE part WHEN '/*' THEN 1 WHEN '*/' THEN -1 ELSE 0 END;
      EXIT WHEN depth = 0;
    END LOOP;
    RETURN comment;
  END IF;
  RETURN substring(sql FROM format(
    E'^(?:[Ee]''(?:[^''\\\\]|\\\\.|'''')*''|''[^'']*''|"[^"]*"|--[^\n\r]*|::|\\s+|[$]?[0-9]+'
    '|:%1$s(?:%1$s|[0-9])*|%1$s(?:%1$s|[0-9$])*|.)', letter));
END $$;

-- Makes a parameter of each :name. One that follows a value directly is part of a slice, as in a[i:j].
CREATE FUNCTION shoal.read_saga_statement(source text, what text) RETURNS shoal.saga_statement
LANGUAGE plpgsql SET check_function_bodies = on SET standard_conforming_strings = on AS $$
DECLARE
  result shoal.saga_statement := ROW('', '{}');
  rest text := source;
  token text;
  verb text;
  has_ended boolean := false;
BEGIN
  IF source IS NULL THEN
    RETURN NULL;
  ELSIF octet_length(source) > 16384 THEN
    PERFORM shoal.fail('54000', what || ' is longer than 16 kB', 'Put its work into a function.');
  END IF;
  WHILE rest <> '' LOOP
    token := shoal.first_token(rest);
    rest := substr(rest, length(token) + 1);
    IF token ~ E'^(\\s|--|/[*])' THEN
      NULL;
    ELSIF token = ';' THEN
      has_ended := true;
      CONTINUE;
    ELSIF has_ended THEN
      PERFORM shoal.refuse_saga(what || ' is more than one statement', 'Make a step of each.');
    ELSIF token ~ '^[$][0-9]' THEN
      PERFORM shoal.refuse_saga(format('%s uses %s', what, token), 'Name each argument, as in :amount.');
    ELSIF token ~ '^:[^:]' AND right(result.sql, 1) !~ '[])[:alnum:]_]' THEN
      result.parameters := result.parameters || substr(token, 2);
      token := '$' || cardinality(result.parameters);
    ELSIF token <> '(' THEN
      verb := coalesce(verb, lower(token));
    END IF;
    result.sql := result.sql || token;
  END LOOP;
  IF (verb = ANY ('{select, insert, update, delete, merge, with, call}')) IS NOT TRUE THEN
    PERFORM shoal.refuse_saga(what || ' is not a statement that a saga can run',
                              'Give one SELECT, INSERT, UPDATE, DELETE, MERGE or CALL.');
  END IF;
  -- A mistake in an undo would otherwise show only when it is needed.
  BEGIN
    EXECUTE format('DO %L', format(E'BEGIN RETURN; %s\n; END', result.sql));
  EXCEPTION WHEN syntax_error THEN
    PERFORM shoal.fail('42601', format('%s has a mistake: %s', what, SQLERRM),
                       'Arguments can stand only where values can.');
  END;
  RETURN result;
END $$;

CREATE FUNCTION shoal.read_saga_step(source jsonb, number bigint) RETURNS shoal.saga_step
LANGUAGE plpgsql AS $$
DECLARE
  form constant text := 'A step is an object with "do", and perhaps "undo", "name", "rows" and "returns".';
  types constant jsonb :=
    '{"do": "string", "undo": "string", "name": "string", "rows": "number", "returns": "array"}';
  step shoal.saga_step;
BEGIN
  IF jsonb_typeof(source -> 'do') IS DISTINCT FROM 'string' THEN
    PERFORM shoal.refuse_saga(format('step %s has no statement under "do"', number), form);
  END IF;
  source := jsonb_strip_nulls(source);
  PERFORM shoal.refuse_saga(
    CASE WHEN types ? key THEN format('"%s" of step %s must be a JSON %s', key, number, types ->> key)
         ELSE format('step %s has the unknown field "%s"', number, key) END, form)
  FROM jsonb_each(source) WHERE jsonb_typeof(value) IS DISTINCT FROM types ->> key;
  IF source ->> 'rows' !~ '^[0-9]{1,18}$' THEN
    PERFORM shoal.refuse_saga(format('"rows" of step %s is not a count', number),
                              'Give the number of rows that the step must change or find.');
  ELSIF source -> 'returns' @? 'strict $[*] ? (@.type() != "string")' THEN
    PERFORM shoal.refuse_saga(format('"returns" of step %s is not a list of names', number),
                              'Name each column of the row that the step returns.');
  END IF;
  step.name := coalesce(source ->> 'name', number::text);
  step.action := shoal.read_saga_statement(source ->> 'do', format('step "%s"', step.name));
  step.undo := shoal.read_saga_statement(source ->> 'undo', format('the undo of step "%s"', step.name));
  step.results := ARRAY(SELECT jsonb_array_elements_text(source -> 'returns'));
  step.row_count := source ->> 'rows';
  IF step.results <> '{}' THEN
    IF step.row_count <> 1 THEN
      PERFORM shoal.refuse_saga(format('step %s has "returns", and so must have one row', number),
                                'Leave "rows" out.');
    END IF;
    step.row_count := 1;
  END IF;
  RETURN step;
END $$;

-- The default is evaluated for the caller, before this function's own path is set.
CREATE FUNCTION shoal.define_saga(name text, steps jsonb,
                                  search_path text DEFAULT current_setting('search_path'))
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  read shoal.saga_step[];
  step shoal.saga_step;
  returned text[] := '{}';
  needed text[] := '{}';
BEGIN
  PERFORM shoal.require_administrator('define_saga'), shoal.require_home('define_saga');
  IF (octet_length(name) BETWEEN 1 AND 255) IS NOT TRUE OR search_path IS NULL THEN
    PERFORM shoal.refuse_saga('a saga needs a name and a search path', 'Give a name of up to 255 bytes.');
  ELSIF steps IS NULL THEN
    DELETE FROM shoal.saga_definition d WHERE d.name = define_saga.name;
    RETURN;
  ELSIF jsonb_typeof(steps) <> 'array' OR steps = '[]' THEN
    PERFORM shoal.refuse_saga('a saga needs a list of steps',
                              'Give a JSON array such as [{"do": "...", "undo": "..."}].');
  ELSIF jsonb_array_length(steps) > 100 THEN
    PERFORM shoal.fail('54000', 'a saga can have at most 100 steps', 'Put some into a function.');
  END IF;
  read := ARRAY(SELECT shoal.read_saga_step(value, ordinality)
                FROM jsonb_array_elements(steps) WITH ORDINALITY ORDER BY ordinality);
  FOREACH step IN ARRAY read LOOP
    needed := ARRAY((SELECT unnest((step.action).parameters)
                     UNION (SELECT unnest((step.undo).parameters) EXCEPT SELECT unnest(step.results))
                     EXCEPT SELECT unnest(returned))
                    UNION SELECT unnest(needed) ORDER BY 1);
    -- An undo must see the values that its step saw.
    PERFORM shoal.refuse_saga(format('step "%s" returns :%s, which is in use by then', step.name, result),
                              'Give the result a name of its own.')
    FROM unnest(step.results) AS result
    WHERE cardinality(array_positions(needed || returned || step.results, result)) > 1;
    returned := returned || step.results;
  END LOOP;
  INSERT INTO shoal.saga_definition VALUES (name, steps, search_path, read, needed)
  ON CONFLICT ON CONSTRAINT saga_definition_pkey DO UPDATE
  SET source = excluded.source, search_path = excluded.search_path, steps = excluded.steps,
      arguments = excluded.arguments;
END $$;
