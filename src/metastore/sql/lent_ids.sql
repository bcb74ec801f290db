-- Code that runs away from home gets its ids from home's sequences. It asks its router by a notice,
-- in the middle of the statement, and the router puts the answer in a mailbox.

-- A mailbox is two sequences, as those show a change to any snapshot. The tag is that of the
-- question, and once there is an answer, minus that and its verdict.
DO $$
BEGIN
  FOR box IN 1..8 LOOP
    EXECUTE format('CREATE UNLOGGED SEQUENCE IF NOT EXISTS shoal.mail_tag_%1$s MINVALUE %2$s; '
                   'CREATE UNLOGGED SEQUENCE IF NOT EXISTS shoal.mail_id_%1$s MINVALUE %2$s',
                   box, -9223372036854775808);
  END LOOP;
END $$;

CREATE FUNCTION shoal.verdicts() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN '{fresh, drawn, 2200H, 42501, failed}'::text[];

-- `verdict` may be any SQLSTATE. The lock keeps a late answer from overwriting the next one.
CREATE FUNCTION shoal.answer_with_id(secret text, box int, tag bigint, id bigint, verdict text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret, runs_code => false);
  PERFORM pg_advisory_xact_lock(hashtext('shoal.answer_with_id'), box);
  IF pg_sequence_last_value('shoal.mail_tag_' || box) = tag THEN
    PERFORM setval('shoal.mail_id_' || box, id);
    PERFORM setval('shoal.mail_tag_' || box,
                   -tag - coalesce(array_position(shoal.verdicts(), verdict), 5));
  END IF;
END $$;

CREATE FUNCTION shoal.await_id(question text, OUT id bigint, OUT verdict text)
LANGUAGE plpgsql AS $$
DECLARE
  tag bigint := uuid_hash_extended(gen_random_uuid(), 0) & (1::bigint << 62) - 8;
  deadline timestamptz := clock_timestamp() + interval '30 s';
  box int := 1;
BEGIN
  WHILE NOT pg_try_advisory_xact_lock(hashtext('shoal.await_id'), box) LOOP
    box := box % 8 + 1;
    PERFORM pg_sleep(0.001) WHERE box = 1;
  END LOOP;
  PERFORM setval('shoal.mail_tag_' || box, tag);
  -- No client_min_messages hides this level. The router keeps it from its client.
  RAISE INFO USING ERRCODE = 'SH030', MESSAGE = concat_ws(' ', box, tag, question);
  WHILE verdict IS NULL AND clock_timestamp() < deadline LOOP
    PERFORM pg_sleep(0.001);
    verdict := (SELECT name FROM unnest(shoal.verdicts()) WITH ORDINALITY AS listed (name, place)
                WHERE -tag - place = pg_sequence_last_value('shoal.mail_tag_' || box));
  END LOOP;
  id := pg_sequence_last_value('shoal.mail_id_' || box);
  RAISE SQLSTATE 'SH003';  -- Lets go of the mailbox.
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  RETURN;
END $$;

-- The columns that take their ids from a sequence, by default or as identities.
CREATE VIEW shoal.numbered_column AS
SELECT refobjid::regclass AS relation, refobjsubid AS number, objid::regclass AS sequence,
       true AS is_identity
FROM pg_depend
WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype = 'i'
  AND refobjsubid > 0
UNION ALL
SELECT adrelid, adnum, refobjid, false FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass AND refobjsubid = 0;

-- lastval reads the sequence that last gave a value, which no copy does.
CREATE UNLOGGED SEQUENCE shoal.lent_value MINVALUE -9223372036854775808 CYCLE;
GRANT SELECT ON shoal.lent_value TO PUBLIC;

-- Makes `id` this connection's lastval, and the currval of `source`, if there is one. A copy stays
-- closed at any value whose sign is that of its increment.
CREATE FUNCTION shoal.remember_id(source regclass, id bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  PERFORM setval(source, id) FROM pg_sequence
  WHERE seqrelid = source AND sign(seqincrement) = sign(id);
  PERFORM nextval('shoal.lent_value');
  RETURN setval('shoal.lent_value', id);
END $$;

-- On home, for the triggers of a row that goes to another shard. lastval comes last, without a name.
CREATE FUNCTION shoal.list_currvals(secret text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret, runs_code => false);
  RETURN shoal.pack(coalesce(json_agg(json_build_array(source::text, id) ORDER BY source), '[]'))
  FROM (SELECT relation FROM shoal.user_relation
        WHERE kind = 'S' AND has_sequence_privilege(CASE kind WHEN 'S' THEN relation END, 'SELECT')
        UNION ALL SELECT NULL) AS listed (source), shoal.own_value(source) AS id
  WHERE id IS NOT NULL AND (source IS NOT NULL OR id > -9223372036854775806);
END $$;

CREATE FUNCTION shoal.adopt_currvals(secret text, list text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM shoal.require_router(secret, runs_code => false);
  PERFORM shoal.remember_id((item ->> 0)::regclass, (item ->> 1)::bigint)
  FROM jsonb_array_elements(shoal.unpack(list)) AS item;
END $$;

-- Home judges the session's rights; see shoal.may_draw_in_code.
CREATE FUNCTION shoal.borrow_id(wanted regclass) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  name name := (SELECT relname FROM pg_class WHERE oid = wanted);
  index bigint := (SELECT min(g.id) FROM shoal.global_index g JOIN shoal.numbered_column c
                   ON c.relation = g.relation AND c.number = g.column_number
                   WHERE c.sequence = wanted AND g.kind = 'id');
  answer record;
BEGIN
  IF NOT EXISTS (SELECT FROM shoal.backend WHERE pid = pg_backend_pid()) THEN
    RAISE 'cannot draw from sequence % on shard %', name, shoal.this_shard_name()
    USING ERRCODE = '0A000', HINT = 'Connect through a router.';
  END IF;
  answer := shoal.await_id(concat_ws(' ', wanted::oid, coalesce(index, 0)));
  CASE answer.verdict
    WHEN 'fresh' THEN
      RETURN set_config('shoal.fresh_' || index, shoal.remember_id(wanted, answer.id)::text, true);
    WHEN 'drawn' THEN
      RETURN shoal.remember_id(wanted, answer.id);
    WHEN '2200H' THEN
      RAISE 'nextval: reached %', (
        SELECT format('%s value of sequence "%s" (%s)',
                      CASE WHEN seqincrement > 0 THEN 'maximum' ELSE 'minimum' END, name,
                      CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END)
        FROM pg_sequence WHERE seqrelid = wanted) USING ERRCODE = '2200H';
    WHEN '42501' THEN
      RAISE insufficient_privilege USING MESSAGE = format('permission denied for sequence %s', name);
    ELSE
      RAISE 'could not draw from sequence % on the home shard', name USING ERRCODE = '0A000', HINT =
        'Check that the home shard is up, and that no open transaction has made or altered the '
        'sequence.';
  END CASE;
END $$;

-- Stands for nextval in the functions and defaults of shards other than home.
CREATE FUNCTION shoal.nextval(sequence regclass) RETURNS bigint
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT has_sequence_privilege(sequence, 'USAGE, UPDATE') THEN
    RETURN nextval(sequence);  -- For its error.
  END IF;
  RETURN shoal.borrow_id(sequence);
END $$;

-- An identity has no default to replace. Its sequence's copy is made to give only placeholders: it
-- cycles between the least integer and that plus the largest increment. A trigger replaces them.
CREATE FUNCTION shoal.replace_placeholder() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  sequence regclass := pg_get_serial_sequence(TG_RELID::regclass::text, attname)
                       FROM pg_attribute WHERE attrelid = TG_RELID AND attnum = TG_ARGV[0]::int;
  name name := attname FROM pg_attribute WHERE attrelid = TG_RELID AND attnum = TG_ARGV[0]::int;
  given bigint;
BEGIN
  -- Converting the whole row would run users' casts.
  EXECUTE format('SELECT ($1).%I', name) INTO given USING NEW;
  -- A statement may also have given such a value itself.
  IF shoal.own_value(sequence) = given THEN
    PERFORM setval(sequence, 1);
    RETURN jsonb_populate_record(NEW, jsonb_build_object(name, shoal.borrow_id(sequence)));
  END IF;
  RETURN NEW;
END $$;

-- OFFSET keeps callers' conditions from being tried on the long bodies of Shoal's own functions.
-- Reading `body` locks the tables that a SQL-standard body names.
CREATE VIEW shoal.users_function AS
SELECT p.oid, p.prosecdef, p.proowner, p.prosrc, p.prosqlbody,
       CASE WHEN p.prosqlbody IS NULL THEN p.prosrc ELSE pg_get_function_sqlbody(p.oid) END AS body
FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
WHERE p.oid >= 16384 AND p.pronamespace IN (SELECT oid FROM shoal.user_schema)
  AND l.lanname IN ('sql', 'plpgsql') AND p.prokind IN ('f', 'p')
  AND NOT EXISTS (SELECT FROM pg_depend
                  WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
OFFSET 0;

CREATE FUNCTION shoal.mentions(body text, relation regclass) RETURNS boolean LANGUAGE sql STABLE
RETURN strpos(lower(body), lower((SELECT relname FROM pg_class WHERE oid = relation) COLLATE "default")) > 0;

-- On home, for a role without rights on the sequence. The shard has checked the current role's, and
-- this keeps a forged question from using up any sequence.
CREATE FUNCTION shoal.may_draw_in_code(wanted regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
  filled shoal.numbered_column := c FROM shoal.numbered_column c WHERE sequence = wanted LIMIT 1;
BEGIN
  RETURN filled.is_identity IS TRUE
         AND has_column_privilege(shoal.caller(), filled.relation, filled.number::int2,
                                  'INSERT, UPDATE')
      OR EXISTS (SELECT FROM shoal.users_function
                 WHERE prosecdef AND (shoal.mentions(body, wanted) OR shoal.mentions(body, filled.relation))
                   AND (has_sequence_privilege(proowner, wanted, 'USAGE, UPDATE') OR filled.is_identity
                        AND has_table_privilege(proowner, filled.relation, 'INSERT')));
END $$;

-- Those of sharded tables that a function here may insert into.
CREATE FUNCTION shoal.borrowing_columns() RETURNS SETOF shoal.numbered_column
LANGUAGE plpgsql STABLE ROWS 10 AS $$
DECLARE
  code text;
BEGIN
  IF shoal.this_shard() <> 0 THEN
    SELECT string_agg(concat(prosrc, (
             SELECT string_agg(relname, ' ') FROM pg_depend JOIN pg_class c ON c.oid = refobjid
             WHERE classid = 'pg_proc'::regclass AND objid = f.oid)), ' ')
    INTO code FROM shoal.users_function f
    WHERE prosrc ~* 'insert' OR prosqlbody::text COLLATE "C" ~ ':commandType 3 ';
  END IF;
  IF code IS NOT NULL THEN
    RETURN QUERY SELECT c.* FROM shoal.numbered_column c JOIN shoal.sharded_table USING (relation)
                 WHERE shoal.mentions(code, relation);
  END IF;
END $$;

CREATE VIEW shoal.placeholder_column AS
SELECT c.relation, c.number, c.sequence, a.attname AS name
FROM shoal.borrowing_columns() c
JOIN pg_attribute a ON a.attrelid = c.relation AND a.attnum = c.number
JOIN pg_class t ON t.oid = c.relation
JOIN pg_sequence s ON s.seqrelid = c.sequence
WHERE c.is_identity AND t.relkind = 'r' AND s.seqtypid <> 'int2'::regtype AND s.seqincrement > 0
  AND s.seqstart > -2147483648;

-- It must precede users' triggers, which fire in the order of their names.
CREATE VIEW shoal.placeholder_trigger (relation, name, argument, definition, condition) AS
SELECT relation, '0_shoal_id_' || number, number::text,
       format('BEFORE INSERT ON %%s FOR EACH ROW WHEN (new.%s IN (-2147483648, %s)) '
              'EXECUTE FUNCTION shoal.replace_placeholder',
              replace(quote_ident(name), '%', '%%'), 9223372036854775807 - 2147483648), NULL
FROM shoal.placeholder_column;

-- Redirects the calls of nextval. A string is code only right after EXECUTE or EXECUTE format(.
CREATE FUNCTION shoal.borrowing(sql text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $body$
DECLARE
  tokens constant text := concat_ws('|',
    E'(?<![.\\w])(pg_catalog\\.)?nextval\\s*\\(', E'--[^\\n]*', E'/\\*', '"[^"]*"',
    E'(?<!\\w)e''([^''\\\\]|\\\\.|'''')*''', '''([^'']|'''')*''', E'(?<![\\w$])\\$(?!\\d)\\w*\\$');
  done text := '';
  rest text := sql;
  at int;
  token text;
  opening text;
  closing text;
BEGIN
  WHILE rest ILIKE '%nextval%' LOOP
    at := regexp_instr(rest, tokens, 1, 1, 0, 'i');
    EXIT WHEN at = 0;
    token := regexp_substr(rest, tokens, 1, 1, 'i');
    done := done || left(rest, at - 1);
    rest := substr(rest, at + length(token));
    opening := substring(token FROM E'^(?:/\\*|\\$.*|[eE]?'')');
    IF token ~* '^(pg_catalog|nextval)' THEN
      token := 'shoal.nextval(';
    ELSIF token = '/*' OR token LIKE '$%' THEN
      closing := replace(token, '/*', '*/');
      at := strpos(rest, closing) + length(closing);
      token := token || left(rest, at - 1);
      rest := substr(rest, at);
    END IF;
    IF opening NOT IN ('/*', 'e''', 'E''') AND done ~* E'\\mexecute\\s*(format\\s*\\(\\s*)?$' THEN
      token := substr(left(token, -length(opening)), length(opening) + 1);
      token := opening || CASE WHEN opening <> ''''
                               THEN shoal.borrowing(token)
                               ELSE replace(shoal.borrowing(replace(token, '''''', '''')), '''', '''''')
                          END || opening;
    END IF;
    done := done || token;
  END LOOP;
  RETURN done || rest;
END $body$;

-- Reading a constant of a user's type again could run its domains' checks as the administrator.
CREATE FUNCTION shoal.has_users_constant(trees text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN trees ~ ':consttype [0-9]{5}';

-- Away from home.
CREATE FUNCTION shoal.redirect_functions() RETURNS void
LANGUAGE plpgsql SET check_function_bodies = off AS $$
DECLARE
  repair text;
BEGIN
  FOR repair IN
    SELECT overlay(definition PLACING shoal.borrowing(body) FROM strpos(definition, body)
                   FOR length(body))
    FROM shoal.users_function, pg_get_functiondef(oid) AS definition
    WHERE body <> shoal.borrowing(body)
      AND NOT (SELECT shoal.has_users_constant(concat(prosqlbody, proargdefaults)) FROM pg_proc p
               WHERE p.oid = users_function.oid)
  LOOP
    EXECUTE repair;
  END LOOP;
END $$;

-- Away from home. Call once the sequences' copies have been closed.
CREATE FUNCTION shoal.reconcile_borrowers() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  repair text;
BEGIN
  FOR repair IN
    SELECT format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', relation, attname,
                  shoal.borrowing(value))
    FROM shoal.borrowing_columns()
    JOIN pg_attribute ON attrelid = relation AND attnum = number
    JOIN pg_attrdef ON adrelid = relation AND adnum = number, pg_get_expr(adbin, 0) AS value
    WHERE NOT is_identity AND value <> shoal.borrowing(value)
      AND NOT shoal.has_users_constant(adbin::text)
    UNION ALL
    SELECT format('ALTER SEQUENCE %s INCREMENT 9223372036854775807 MINVALUE -2147483648 CACHE 1 '
                  'CYCLE RESTART; SELECT setval(%L, 1)', sequence, sequence)
    FROM shoal.placeholder_column JOIN pg_sequence ON seqrelid = sequence
    WHERE NOT seqcycle
  LOOP
    EXECUTE repair;
  END LOOP;
END $$;
