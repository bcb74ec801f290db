-- What a table that holds rows needs before they can spread, without keeping its writers out. First
-- triggers look after new rows, and then chores after those that were there. Until those are
-- done, every row is on home, whose own indexes and foreign keys are enough.

CREATE FUNCTION shoal.is_mover() RETURNS boolean LANGUAGE sql STABLE
RETURN current_setting('shoal.mover', true) IS NOT DISTINCT FROM 'on';

-- Tables that have entered transit from home, where they get no triggers until their job begins.
CREATE FUNCTION shoal.bare_tables() RETURNS regclass[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(SELECT unnest(shoal.tree_of(relation)) FROM shoal.relocation WHERE is_bare);
END $$;

CREATE FUNCTION shoal.without_bare(changed regclass[]) RETURNS regclass[] LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(SELECT unnest(changed) EXCEPT SELECT unnest(shoal.bare_tables()));
END $$;

-- The transaction has told PostgreSQL to skip a key's validation, and so takes no key on trust.
CREATE FUNCTION shoal.is_validating() RETURNS boolean LANGUAGE sql STABLE
RETURN current_setting('shoal.validating', true) IS NOT DISTINCT FROM 'on';

-- Whether the key's triggers can be put off. Between tables whose rows are all on home, they can until
-- a job begins. Others can while the router says that it is only placing tables, and is told so.
CREATE FUNCTION shoal.can_wait(key shoal.foreign_key) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  bare regclass[] := shoal.bare_tables();
  is_placing boolean := coalesce(current_setting('shoal.between_calls', true), '') <> '';
  sides_at_home int;
BEGIN
  IF bare = '{}' AND NOT is_placing OR shoal.is_validating()
     OR key.oid IN (SELECT oid FROM shoal.kept_key) THEN
    RETURN false;
  END IF;
  sides_at_home := (SELECT count(*) FROM unnest(ARRAY[key.child, key.parent]) AS side
                    WHERE side = ANY (bare) OR shoal.standing_of(side) = shoal.at_home());
  IF sides_at_home = 1 AND is_placing THEN
    PERFORM set_config('shoal.between_calls', 'owing', true);
    RETURN true;
  END IF;
  RETURN sides_at_home = 2;
END $$;

CREATE FUNCTION shoal.with_relatives(tables regclass[]) RETURNS regclass[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT unnest(tables) UNION
             SELECT unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint
             WHERE contype = 'f' AND ARRAY[conrelid, confrelid] && tables::oid[]);

-- A lone statement fails if it leaves errands that its router has not foreseen. So routers are told
-- to expect them from an epoch before the steps that make such triggers, until those stand.
CREATE FUNCTION shoal.announce(chore shoal.chore) RETURNS void LANGUAGE sql
RETURN shoal.note_move_change();

CREATE FUNCTION shoal.announced_tables() RETURNS regclass[] LANGUAGE sql STABLE
RETURN shoal.with_relatives(ARRAY(
  SELECT unnest(shoal.tree_of(relation)) FROM shoal.open_relocation r
  WHERE EXISTS (SELECT FROM shoal.chore c WHERE c.job = r.job AND handler IN (
                  'plan_checks', 'leave_keyspaces', 'return_home', 'become_references'))
    AND NOT EXISTS (SELECT FROM shoal.chore c WHERE c.job = r.job AND handler = 'announce')
  UNION ALL
  TABLE shoal.table_being_salted));

-- For the routers' catalog: as if each had a trigger for every change.
CREATE VIEW shoal.announced_watch AS
SELECT attrelid AS relation, array_agg(attnum::int) AS columns FROM pg_attribute
WHERE attrelid = ANY ((SELECT shoal.announced_tables())::oid[]) AND attnum > 0 AND NOT attisdropped
GROUP BY attrelid;

-- Clients use tables in any order. So this lets go rather than wait long enough for a deadlock to
-- fail one, and then begins with the table that was busy. In the end the runner tries again.
CREATE FUNCTION shoal.lock_together(tables regclass[], mode text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  wanted regclass;
BEGIN
  FOR attempts_left IN REVERSE 4 .. 0 LOOP
    BEGIN
      FOREACH wanted IN ARRAY tables LOOP
        EXECUTE format('LOCK ONLY %s IN %s MODE', wanted, mode);
      END LOOP;
      RETURN;
    EXCEPTION WHEN lock_not_available THEN
      IF attempts_left = 0 THEN
        RAISE;
      END IF;
    END;
    tables := wanted || array_remove(tables, wanted);
    PERFORM pg_sleep_for(current_setting('lock_timeout')::interval);
  END LOOP;
END $$;

-- For the keys that are about to lose their triggers, before anything takes a weaker lock.
CREATE FUNCTION shoal.lock_rescoped_tables() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.lock_together(ARRAY(
    SELECT DISTINCT unnest(shoal.tree_of(child) || shoal.tree_of(parent))
    FROM shoal.kept_key k JOIN shoal.foreign_key f USING (oid, child, parent)
    WHERE k.scope <> f.scope ORDER BY 1 DESC), 'ACCESS EXCLUSIVE')
  WHERE EXISTS (SELECT FROM shoal.kept_key);
END $$;

CREATE FUNCTION shoal.unbare(job bigint) RETURNS regclass[] LANGUAGE plpgsql AS $$
DECLARE
  tables regclass[];
BEGIN
  WITH covered AS (
    UPDATE shoal.relocation r SET is_bare = false WHERE r.job = unbare.job AND is_bare
    RETURNING relation
  )
  SELECT ARRAY(SELECT oid FROM covered JOIN pg_class ON oid = ANY (shoal.tree_of(relation)::oid[]))
  INTO tables;
  DELETE FROM shoal.settled WHERE relation = ANY (tables::oid[]);
  RETURN tables;
END $$;

-- Only foreign keys' triggers must all come at once. The runner mends the others table by table.
CREATE FUNCTION shoal.install_triggers(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  tables regclass[] := shoal.unbare(chore.job);
BEGIN
  PERFORM shoal.note_move_change(), shoal.note_relabelled(tables);
  PERFORM shoal.lock_together(ARRAY(
    SELECT DISTINCT unnest(ARRAY[child, parent]) FROM shoal.foreign_key
    WHERE scope <> 'native' AND ARRAY[child, parent] && tables ORDER BY 1 DESC), 'SHARE ROW EXCLUSIVE');
END $$;

CREATE FUNCTION shoal.awaits_checks(target regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM shoal.placed_table p, shoal.chore c, shoal.transits_of(c.job) AS t
                 WHERE p.relation = target AND c.handler = 'plan_checks'
                   AND t.name = p.keyspace AND shoal.is_all_at_home(t.name));
END $$;

-- A job fills a table's indexes before it makes its waves. Any shard can tell that much.
CREATE FUNCTION shoal.may_lack_entries(target regclass) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN EXISTS (SELECT FROM shoal.placed_table p JOIN shoal.keyspace ON name = keyspace
                 WHERE relation = target AND stands_for IS NOT NULL
                   AND NOT EXISTS (SELECT FROM shoal.move m WHERE m.keyspace = p.keyspace));
END $$;

-- Whether its rows are known to keep to the key, or a job is going to look.
CREATE FUNCTION shoal.is_vouched_for(key shoal.foreign_key) RETURNS boolean LANGUAGE sql STABLE
RETURN NOT shoal.is_validating() AND (ARRAY[(key).child, (key).parent] && shoal.relabelled()
                                      OR (key).scope = 'tenant' AND shoal.awaits_checks((key).child));

-- The valid keys of these tables that are tenant-local once every transit keyspace has ended.
CREATE FUNCTION shoal.future_tenant_keys(tables regclass[]) RETURNS oid[] LANGUAGE plpgsql AS $$
DECLARE
  keys oid[];
BEGIN
  UPDATE shoal.placed_table SET keyspace = stands_for FROM shoal.keyspace
  WHERE name = keyspace AND relation = ANY (tables) AND stands_for IS NOT NULL;
  keys := ARRAY(SELECT oid FROM shoal.foreign_key
                WHERE scope = 'tenant' AND is_valid AND ARRAY[child, parent] && tables);
  RAISE SQLSTATE 'SH003';  -- Takes it back.
EXCEPTION WHEN SQLSTATE 'SH003' THEN
  RETURN keys;
END $$;

CREATE FUNCTION shoal.plan_checks(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  tables regclass[];
  at_home regclass[];
BEGIN
  SELECT array_agg(member), array_agg(member) FILTER (WHERE is_home) INTO tables, at_home
  FROM (SELECT name, shoal.is_all_at_home(name) FROM shoal.transits_of(chore.job) OFFSET 0)
       AS transit (name, is_home), unnest(shoal.tables_in(name)) AS member;
  PERFORM shoal.add_chore(chore.job, chore.step, 'check_assignments');
  PERFORM shoal.add_chore(chore.job, chore.step, 'check_tenant_key', key::text)
  FROM unnest(shoal.future_tenant_keys(tables)) AS key;
  PERFORM shoal.add_chore(chore.job, chore.step,
                          CASE kind WHEN 'id' THEN 'raise_marks' ELSE 'stage_entries' END, id::text)
  FROM shoal.global_index WHERE relation = ANY (at_home);
END $$;

CREATE FUNCTION shoal.require_assigned_keys(target regclass, destination shoal.standing)
RETURNS void LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  space shoal.keyspace := (SELECT k FROM shoal.keyspace k WHERE name = destination.keyspace);
  unassigned text[];
BEGIN
  IF NOT shoal.lists_keys(space.strategy) THEN
    RETURN;
  END IF;
  EXECUTE format(
    'SELECT ARRAY[key] FROM (%s) AS held (key) WHERE NOT EXISTS ('
    'SELECT FROM shoal.directory_entry e WHERE keyspace = $1 '
    'AND locator = shoal.hashed_locator($2, key) AND key = ANY (e.keys)) LIMIT 1',
    shoal.reading(target, 'key text', format(
      'SELECT DISTINCT %I::%s::text FROM %s', (shoal.column_names(target, destination.key))[1],
      replace(space.family, 'integer', 'int8'), target)))
  INTO unassigned USING space.name, space.family;
  IF unassigned IS NOT NULL THEN
    PERFORM shoal.fail('23514',
      format('key %s of %s is not assigned in keyspace %I', quote_nullable(unassigned[1]), target,
             space.name), 'Give each of the table''s keys a place with shoal.assign first.');
  END IF;
END $$;

-- Rows may have come between the call's own look and its commit.
CREATE FUNCTION shoal.check_assignments(chore shoal.chore) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.require_assigned_keys(relation, destination) FROM shoal.open_relocation
  WHERE job = (chore).job;
END;

CREATE FUNCTION shoal.raise_marks(chore shoal.chore) RETURNS void
LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  g shoal.global_index := shoal.index_named(chore.subject);
  highest text;
BEGIN
  IF g.id IS NOT NULL THEN
    EXECUTE shoal.reading(g.relation, 'id text',
                          format('SELECT max(%I)::text FROM ONLY %s', shoal.id_name(g), g.relation))
    INTO highest;
    PERFORM shoal.send(id, 'raise_mark', chore.subject, ARRAY[highest]) FROM shoal.shard ORDER BY id;
  END IF;
END $$;

CREATE FUNCTION shoal.stage_hashes(chore shoal.chore, g shoal.global_index, rows text[])
RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.add_chore((chore).job, (chore).step, 'send_hashes', (chore).subject,
                         shoal.evaluate(g, shoal.hash_sql(g), rows))
  WHERE rows <> '{}' AND shoal.hash_sql(g) IS NOT NULL;
END;

-- Every row of one snapshot gets an entry. A writer that has since taken one away took its own, or
-- another's that is still to come, so none is missing in the end.
CREATE FUNCTION shoal.stage_entries(chore shoal.chore) RETURNS void
LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
  g shoal.global_index := shoal.index_named(chore.subject);
  item text;
  items text[] := '{}';
  size bigint := 0;
BEGIN
  IF g.id IS NULL THEN
    RETURN;
  END IF;
  FOR item IN EXECUTE shoal.reading(g.relation, 'item text',
                                    format('SELECT concat(%L, t.*) FROM ONLY %s t', '+', g.relation))
  LOOP
    items[cardinality(items) + 1] := item;
    size := size + 200 + octet_length(item);
    CONTINUE WHEN size < 2000000;
    PERFORM shoal.stage_hashes(chore, g, items);
    items := '{}';
    size := 0;
  END LOOP;
  PERFORM shoal.stage_hashes(chore, g, items);
END $$;

-- The items are pairs of a hash and a shard key.
CREATE FUNCTION shoal.send_hashes(chore shoal.chore) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM shoal.send(shard, 'store_hashes', chore.subject || ' ' || chore.job || ' ' || chore.step,
                     ARRAY[array_agg(hash)::text, array_agg(key)::text])
  FROM (SELECT shard, shoal.hashes_of(keys)
        FROM shoal.owners_within('shoal_index', shoal.all_keys()) OFFSET 0) AS owner (shard, hashes)
  JOIN ROWS FROM (unnest(chore.items[:][1:1]::bigint[]), unnest(chore.items[:][2:2]))
       AS entry (hash, key) ON hash <@ hashes
  GROUP BY shard ORDER BY shard;
END $$;

-- A client that has one of the entries may come to wait for another, so this gives way.
CREATE FUNCTION shoal.store_hashes(subject text, columns text[], sender int) RETURNS void
LANGUAGE plpgsql SET lock_timeout = 100 AS $$
DECLARE
  g shoal.global_index := shoal.index_named(subject);
BEGIN
  IF g.kind = 'lookup' THEN
    INSERT INTO shoal.lookup_entry
    SELECT g.id, * FROM unnest(columns[1]::bigint[], columns[2]::text[]);
  ELSIF g.kind = 'unique' THEN
    INSERT INTO shoal.unique_entry AS e
    SELECT g.id, hash, array_agg(key)
    FROM unnest(columns[1]::bigint[], columns[2]::text[]) AS entry (hash, key)
    GROUP BY hash ORDER BY hash
    ON CONFLICT (index, hash) DO UPDATE SET keys = e.keys || excluded.keys;
  END IF;
EXCEPTION WHEN lock_not_available THEN
  PERFORM shoal.send(sender, 'restage_hashes', subject, columns);
END $$;

CREATE FUNCTION shoal.restage_hashes(subject text, columns text[], sender int) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.add_chore(split_part(subject, ' ', 2)::bigint, split_part(subject, ' ', 3)::int,
                         'send_hashes', split_part(subject, ' ', 1), array_agg(ARRAY[hash, key]))
  FROM unnest(columns[1]::text[], columns[2]::text[]) AS entry (hash, key);
END;
