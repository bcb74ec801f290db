-- Looks for rows that break a tenant-local key, without locking its tables. The two need not be in
-- one keyspace yet, so each child's shard asks the shard on which its parent ought to be.

CREATE FUNCTION shoal.as_tenant_key(subject shoal.key_check) RETURNS shoal.foreign_key
LANGUAGE plpgsql STABLE AS $$
DECLARE
  key shoal.foreign_key := (SELECT k FROM shoal.foreign_key k
                            WHERE child = subject.child AND name = subject.name);
BEGIN
  key.scope := 'tenant';
  RETURN key;
END $$;

CREATE FUNCTION shoal.kept_as_tenant_key(subject shoal.key_check) RETURNS shoal.kept_key
LANGUAGE plpgsql STABLE AS $$
DECLARE
  kept shoal.kept_key := shoal.key_of(subject);
BEGIN
  IF kept.scope <> 'tenant' THEN
    kept.queries := shoal.queries_of(shoal.as_tenant_key(subject));
  END IF;
  RETURN kept;
END $$;

-- With items, a stranger does not fail the job: see doubt_new_tenant_keys.
CREATE FUNCTION shoal.check_tenant_key(chore shoal.chore) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.send(s.id, 'list_children',
                    ROW(child, k.name, 'validation', NULL, child, k.name, s.id,
                        (chore).items IS NULL, false)::shoal.key_check::text, '{""}')
  FROM shoal.kept_key k, shoal.shard s WHERE k.oid = (chore).subject::oid ORDER BY s.id;
END;

CREATE FUNCTION shoal.list_children(topic text, ignored text[], sender int) RETURNS void
LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  key shoal.foreign_key := shoal.as_tenant_key(topic::shoal.key_check);
  columns name[] := ARRAY(SELECT child FROM unnest(shoal.column_pairs(key)));
  batch record;
BEGIN
  FOR batch IN EXECUTE format(
    'SELECT array_agg(item) AS items FROM ('
    '  SELECT item, (row_number() OVER () - 1) / 10000 AS part FROM ('
    '    %s) AS listed) AS numbered GROUP BY part',
    shoal.reading(key.child, 'item text', format(
      'SELECT DISTINCT ARRAY[%s]::text AS item FROM %s t WHERE num_nulls(%s) = 0 AND %s',
      shoal.item_values('t', columns), shoal.own_rows(key.child),
      shoal.column_list('t', shoal.column_names(key.child, key.child_columns)),
      shoal.owned_sql(key.child, 't.'))))
  LOOP
    PERFORM shoal.hand_over(holding, 'match_parents', topic::shoal.key_check, share)
    FROM shoal.holders_of(key.parent, cardinality(columns), batch.items);
  END LOOP;
END $$;

CREATE FUNCTION shoal.match_parents(topic text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  subject shoal.key_check := topic::shoal.key_check;
  key shoal.kept_key := shoal.kept_as_tenant_key(subject);
  is_settled boolean := false;
BEGIN
  -- A parent that was committed with its child may still be only prepared here.
  LOOP
    items := (shoal.find_parents(key, items, (key.queries).same_key)).missing;
    EXIT WHEN items = '{}' OR is_settled;
    is_settled := shoal.await_prepared();
  END LOOP;
  PERFORM shoal.hand_over(subject.origin, 'confirm_strangers', subject, items);
END $$;

CREATE FUNCTION shoal.confirm_strangers(topic text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  subject shoal.key_check := topic::shoal.key_check;
  key shoal.kept_key := shoal.kept_as_tenant_key(subject);
BEGIN
  items := shoal.as_owner(key.child, (key.queries).finding_users, items);
  IF items <> '{}' AND subject.is_final THEN
    PERFORM shoal.violate_key(subject, items[1], true);
  END IF;
  PERFORM shoal.send(0, 'note_strangers', topic, items[:1]);
END $$;

CREATE FUNCTION shoal.note_strangers(topic text, items text[], sender int) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  UPDATE shoal.chore SET items = note_strangers.items
  WHERE handler = 'settle_scope' AND subject = (shoal.key_of(topic::shoal.key_check)).oid::text;
END;

-- A key between a table in transit and one in its keyspace was enforced across shards, which lets
-- rows differ in their shard keys. So routers do not rely on it until its rows have been looked at.
CREATE FUNCTION shoal.doubt_new_tenant_keys(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  key oid;
BEGIN
  FOR key IN SELECT oid FROM shoal.foreign_key f JOIN shoal.kept_key k USING (oid)
             WHERE f.scope = 'tenant' AND k.scope = 'cluster' AND is_valid
  LOOP
    INSERT INTO shoal.doubted_key VALUES (key, -1);
    PERFORM shoal.add_chore(chore.job, chore.step, 'check_tenant_key', key::text, '{}');
    PERFORM shoal.add_chore(chore.job, chore.step, 'settle_scope', key::text);
  END LOOP;
END $$;

-- The items are strangers. Their writers have been answered, so it is the rule that gives way.
CREATE FUNCTION shoal.settle_scope(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.note_move_change();
  DELETE FROM shoal.doubted_key WHERE key = chore.subject::oid AND shard = -1;
  INSERT INTO shoal.declared_scope
  SELECT child, child_columns, parent, 'cluster' FROM shoal.foreign_key
  WHERE oid = chore.subject::oid AND chore.items IS NOT NULL
  ON CONFLICT ON CONSTRAINT declared_scope_pkey DO UPDATE SET scope = excluded.scope;
END $$;
