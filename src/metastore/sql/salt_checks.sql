-- The choice of a sub-key, and what works now and would not if a key's rows lay apart.

CREATE FUNCTION shoal.refuse_salt(target regclass, reason text, hint text) RETURNS void LANGUAGE sql
RETURN shoal.fail('0A000', format('cannot salt a key of %s: %s', target, reason), hint);

CREATE FUNCTION shoal.require_saltable_place(t shoal.sharded_table) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF shoal.strategy_of(t.keyspace) <> 'hash' THEN
    PERFORM shoal.refuse_salt(t.relation, format('%I is not a hash keyspace', t.keyspace),
      'Move the key to a shard of its own, or distribute the table by a range key of several columns.');
  ELSIF pg_partition_root(t.relation) IS NOT NULL THEN
    PERFORM shoal.refuse_salt(t.relation, 'it is partitioned, or a partition',
                              'Move the key to a shard of its own with shoal.move_key.');
  ELSIF t.relation IN (SELECT relation FROM shoal.second_copy) THEN
    PERFORM shoal.refuse_salt(t.relation, 'it is a second copy',
                              'Move the key to a shard of its own with shoal.move_key.');
  END IF;
END $$;

-- An index that each shard enforces alone, and could not with this sub-key.
CREATE FUNCTION shoal.index_without(t shoal.sharded_table, sub_key smallint) RETURNS regclass
LANGUAGE sql STABLE
RETURN (SELECT min(indexrelid) FROM pg_index i
        WHERE indrelid = (t).relation AND (indisunique OR indisexclusion)
          AND shoal.compares_key(i, (t).key, (t).family)
          AND NOT shoal.compares_column(i, sub_key, shoal.lookup_family((t).relation, sub_key)));

CREATE FUNCTION shoal.can_be_sub_key(t shoal.sharded_table, number smallint) RETURNS boolean
LANGUAGE sql STABLE
RETURN number <> (t).key_number AND shoal.lookup_family((t).relation, number) IS NOT NULL
       AND EXISTS (SELECT FROM pg_attribute
                   WHERE attrelid = (t).relation AND attnum = number AND attgenerated = '');

-- Unless one is `named`, it is the table's present one, or else the last of its primary key that fits.
CREATE FUNCTION shoal.choose_sub_key(t shoal.sharded_table, named text) RETURNS smallint
LANGUAGE plpgsql AS $$
DECLARE
  hint constant text := 'Name a column with the argument "by". It must be a stored integer, text, '
                        'varchar or uuid, with a deterministic collation, and not the shard key.';
  present smallint := (SELECT min(sub_key) FROM shoal.future_salt WHERE relation = t.relation);
  chosen smallint := (shoal.column_numbers(t.relation, ARRAY[named::name]))[1];
BEGIN
  IF named IS NOT NULL AND chosen IS NULL THEN
    RAISE undefined_column USING MESSAGE =
      format('column "%s" of relation %s does not exist', named, t.relation);
  ELSIF chosen <> present THEN
    PERFORM shoal.refuse_salt(t.relation, 'its salted keys have another sub-key',
                              'Leave the argument "by" out, or unsalt them first.');
  END IF;
  chosen := coalesce(chosen, present, (
    SELECT number FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS listed (number, place)
    WHERE conrelid = t.relation AND contype = 'p' AND shoal.can_be_sub_key(t, number)
    ORDER BY shoal.index_without(t, number) IS NULL DESC, place DESC LIMIT 1));
  IF chosen IS NULL THEN
    PERFORM shoal.refuse_salt(t.relation, 'no column of a primary key can be its sub-key', hint);
  ELSIF NOT shoal.can_be_sub_key(t, chosen) THEN
    PERFORM shoal.refuse_salt(t.relation, format('%I cannot be its sub-key', named), hint);
  END IF;
  RETURN chosen;
END $$;

-- What runs on one shard and counts on finding a key's rows there. A routed function has no table.
CREATE VIEW shoal.local_code (relation, title, code) AS
SELECT relation, format('%s of %s', title, relation), code FROM shoal.sharded_table, LATERAL (
  SELECT format('trigger %I', tgname), function FROM shoal.user_trigger WHERE tgrelid = relation
  UNION ALL
  SELECT format('policy %I', polname),
         concat(pg_get_expr(polqual, polrelid), '; ', pg_get_expr(polwithcheck, polrelid))
  FROM pg_policy JOIN pg_class c ON c.oid = polrelid AND c.relrowsecurity WHERE polrelid = relation
  UNION ALL
  SELECT format('check %I', conname), pg_get_expr(conbin, conrelid)
  FROM pg_constraint WHERE conrelid = relation AND contype = 'c' AND conbin::text ~ ':funcid [0-9]{5}'
  UNION ALL
  SELECT 'a default', pg_get_expr(adbin, adrelid)
  FROM pg_attrdef WHERE adrelid = relation AND adbin::text ~ ':funcid [0-9]{5}') AS own (title, code)
UNION ALL
SELECT NULL, format('function %s', oid::regprocedure), quote_ident(proname)
FROM shoal.routed_function JOIN pg_proc ON oid = function;

-- The sharded tables that code may read or write, through functions too.
CREATE FUNCTION shoal.tables_used_by(code text) RETURNS SETOF regclass LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE reached (body) AS (
    SELECT code COLLATE "C"
    UNION
    SELECT coalesce(pg_get_function_sqlbody(oid), prosrc) FROM reached, shoal.names_in(body) AS name
    JOIN pg_proc ON proname = name AND pronamespace IN (SELECT oid FROM shoal.user_schema)
  )
  SELECT relation FROM shoal.sharded_table JOIN pg_class c ON c.oid = relation
  WHERE relname IN (SELECT shoal.names_in(found[1]) FROM reached,
                    regexp_matches(body, E'\\minsert\\s+into\\s+((?:"[^"]*"|[^\\s(])+)', 'gi') AS found)
  UNION
  SELECT shoal.tables_read_by(ARRAY[code]);
END;

CREATE FUNCTION shoal.salt_obstacles(t shoal.sharded_table, sub_key smallint)
RETURNS TABLE (reason text, hint text) LANGUAGE plpgsql STABLE AS $$
DECLARE
  sub_name name := (shoal.column_names(t.relation, ARRAY[sub_key]))[1];
  assignment text := format(
    E'%1$s\\s*:=|\\minto\\s+%1$s|(;|\\m(begin|then|else|loop))\\s*%1$s\\s*=',
    E'\\mnew\\."?' || regexp_replace(sub_name, E'\\W', E'\\\\\\&', 'g') || E'("|\\M)');
BEGIN
  RETURN QUERY
  SELECT format('index %s needs the key''s rows on one shard', index),
         format('Add %I to it, or choose one of its columns with the argument "by".', sub_name)
  FROM shoal.index_without(t, sub_key) AS index WHERE index IS NOT NULL
  UNION ALL
  SELECT format('foreign key %I of %s is tenant-local', name, child),
         format('Let it cross tenants first: SELECT shoal.scope_foreign_key(%L, %L, ''cluster'').',
                child, name)
  FROM shoal.foreign_key WHERE scope = 'tenant' AND t.relation IN (child, parent)
  UNION ALL
  SELECT format('%s uses %s, and would not find the key''s rows on its shard', title, used),
         'Drop that code, and send its statements from the application.'
  FROM shoal.local_code c, shoal.tables_used_by(code) AS used WHERE t.relation IN (c.relation, used)
  UNION ALL
  SELECT format('statement trigger %I would fire on each of the key''s shards', tgname),
         'Drop it, or make it a row trigger.'
  FROM shoal.user_trigger WHERE tgrelid = t.relation AND tgtype & 1 = 0 AND tgtype & 28 <> 0
  UNION ALL
  SELECT format('trigger %I sets %I once the row''s shard has been chosen', tgname, sub_name),
         'Give the column a default instead, or choose another with the argument "by".'
  FROM shoal.user_trigger JOIN pg_proc ON quote_ident(proname) = function
  WHERE tgrelid = t.relation AND tgtype & 7 = 7 AND prosrc ~* assignment;
END $$;

CREATE FUNCTION shoal.set_salts(target regclass, sub_key smallint, new_salts shoal.key_salt[])
RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.placed_table
  SET salts = nullif(new_salts, '{}'), key = CASE new_salts WHEN '{}' THEN key[:1] ELSE key[:1] || sub_key END,
      sub_family = CASE WHEN new_salts <> '{}' THEN shoal.lookup_family(target, sub_key) END
  WHERE relation = target;
END;

-- Whatever has been added to a table that is salted already has been judged as such.
CREATE FUNCTION shoal.require_saltable(t shoal.sharded_table, sub_key smallint, salt shoal.key_salt)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF t.salts IS NOT NULL THEN
    RETURN;
  END IF;
  PERFORM shoal.require_saltable_place(t);
  PERFORM shoal.refuse_salt(t.relation, reason, hint) FROM shoal.salt_obstacles(t, sub_key);
  PERFORM shoal.set_salts(t.relation, sub_key, ARRAY[salt]);
  PERFORM shoal.check_schema(ARRAY[t.relation], true), shoal.require_movable(ARRAY[t.relation]);
  RAISE SQLSTATE 'SH003';  -- Takes it back.
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  RETURN;
END $$;
