-- Helpers for placing tables.

CREATE FUNCTION shoal.column_numbers(relation regclass, names name[]) RETURNS smallint[]
LANGUAGE sql STABLE STRICT
RETURN ARRAY(SELECT attnum FROM unnest(names) WITH ORDINALITY AS n (name, place)
             JOIN pg_attribute ON attrelid = relation AND attname = n.name ORDER BY place);

CREATE FUNCTION shoal.column_names(relation regclass, numbers smallint[]) RETURNS name[]
LANGUAGE sql STABLE STRICT
RETURN ARRAY(SELECT attname FROM unnest(numbers) WITH ORDINALITY AS n (number, place)
             JOIN pg_attribute ON attrelid = relation AND attnum = n.number ORDER BY place);

CREATE FUNCTION shoal.adopt_partitions() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  LOOP
    INSERT INTO shoal.placed_table (relation, keyspace, key)
    SELECT i.inhrelid, p.keyspace,
           shoal.column_numbers(i.inhrelid, shoal.column_names(p.relation, p.key))
    FROM shoal.placed_table p JOIN pg_inherits i ON i.inhparent = p.relation
    WHERE p.keyspace IS NOT NULL AND i.inhrelid NOT IN (SELECT relation FROM shoal.placed_table)
    ON CONFLICT DO NOTHING;
    EXIT WHEN NOT FOUND;
  END LOOP;
END $$;

CREATE FUNCTION shoal.unplace_keyless() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  WITH unplaced AS (
    DELETE FROM shoal.placed_table
    WHERE (SELECT bool_or(attisdropped) FROM pg_attribute
           WHERE attrelid = relation AND attnum = ANY (key)) RETURNING relation
  )
  INSERT INTO shoal.keyless_table TABLE unplaced;
END $$;

CREATE FUNCTION shoal.has_sharded(relations regclass[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM shoal.placed_table JOIN pg_class ON oid = relation
                 WHERE relation = ANY (relations) AND keyspace IS NOT NULL);
END $$;

CREATE FUNCTION shoal.require_user_table(target regclass, verb text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF target IS NULL THEN
    RAISE null_value_not_allowed USING MESSAGE = format('the table to %s must not be null', verb);
  END IF;
  PERFORM FROM shoal.user_relation WHERE relation = target AND kind IN ('r', 'p');
  IF NOT FOUND THEN
    PERFORM shoal.fail('42809', format('cannot %s %s', verb, target),
                       'Name a table that is neither temporary nor part of the system.');
  END IF;
END $$;

-- An old snapshot would hide rows that others have committed since.
CREATE FUNCTION shoal.require_latest_rows(target regclass, verb text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.fail('0A000', format('cannot %s %s at this isolation level', verb, target),
                    'Do it in a READ COMMITTED transaction.')
  WHERE NOT shoal.sees_latest_commits()
    AND EXISTS (SELECT FROM (SELECT target UNION SELECT relid FROM pg_partition_tree(target))
                            AS tree (member)
                WHERE pg_relation_size(member) > 0);
END;

CREATE FUNCTION shoal.ensure_keyspace(wanted text, key_family text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  held text := (SELECT family FROM shoal.keyspace WHERE name = wanted);
BEGIN
  IF coalesce(held, CASE WHEN wanted IN ('integer', 'text', 'uuid') THEN wanted END)
     <> key_family THEN
    PERFORM shoal.fail('42804', format('keyspace %I cannot hold %s keys', wanted, key_family),
                       'Name another keyspace, or leave the argument out.');
  ELSIF octet_length(wanted) NOT BETWEEN 1 AND 63 THEN
    RAISE invalid_name USING MESSAGE = 'the name of a keyspace must be 1 to 63 bytes long';
  ELSIF held IS NULL THEN
    INSERT INTO shoal.keyspace VALUES (wanted, key_family);
    PERFORM shoal.spread(wanted);
  END IF;
END $$;
