-- Enforces foreign keys. Children are checked by seeking their parents, and locking them. When a
-- parent goes, its children are sought, and are acted on or checked in that way.

-- The subject of these errands.
CREATE TYPE shoal.key_check AS (
  child regclass,
  name name,
  cause text,        -- child, validation, delete or update.
  action "char",     -- Of the last two, as in pg_constraint.
  fired_on regclass, -- With partitions, errors name a leaf and its own copy of the constraint.
  fired_name name,
  origin int,        -- The children's shard.
  is_final boolean,  -- The children are known to be there.
  leads boolean      -- See shoal.precedes_cascades.
);

CREATE FUNCTION shoal.key_of(subject shoal.key_check) RETURNS shoal.kept_key
LANGUAGE plpgsql STABLE AS $$
DECLARE
  key shoal.kept_key;
BEGIN
  SELECT * INTO key FROM shoal.kept_key WHERE child = subject.child AND name = subject.name;
  IF NOT FOUND THEN
    RAISE serialization_failure USING
      MESSAGE = format('foreign key %I has changed since the transaction began', subject.name),
      HINT = 'Run the transaction again.';
  END IF;
  RETURN key;
END $$;

CREATE FUNCTION shoal.scope_hint(key shoal.kept_key) RETURNS text LANGUAGE sql STABLE
RETURN format('The foreign key is tenant-local: both rows must have the same shard key. To lift '
              'that, run SELECT shoal.scope_foreign_key(%L, %L, ''cluster'').', key.child, key.name);

-- Raises the error that one server would. There is no item for a key that is partly NULL.
CREATE FUNCTION shoal.violate_key(subject shoal.key_check, item text,
                                  by_shard_key boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  key shoal.kept_key := shoal.key_of(subject);
  of_child boolean := subject.action IS NULL;
  names name[] := (SELECT CASE WHEN of_child THEN shoal.column_names(conrelid, conkey)
                               ELSE shoal.column_names(confrelid, confkey) END
                   FROM pg_constraint WHERE oid = key.oid);
  fired name := (SELECT relname FROM pg_class WHERE oid = subject.fired_on);
  other name := (SELECT relname FROM pg_class
                 WHERE oid = CASE WHEN of_child THEN key.parent ELSE key.child END);
  -- PostgreSQL 18 gave RESTRICT an error of its own.
  restricts boolean := subject.action = 'r' AND current_setting('server_version_num')::int >= 180000;
  code text := CASE WHEN restricts THEN '23001' ELSE '23503' END;
  message text := format(
    CASE WHEN of_child THEN 'insert or update on table "%s" violates %sforeign key constraint "%s"'
         ELSE 'update or delete on table "%s" violates %sforeign key constraint "%s" on table "%s"'
    END, fired, CASE WHEN restricts THEN 'RESTRICT setting of ' END, subject.fired_name, other);
  detail text := 'MATCH FULL does not allow mixing of null and nonnull key values.';
  child record;
BEGIN
  SELECT nspname, relname INTO child FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE c.oid = CASE WHEN of_child THEN subject.fired_on ELSE key.child END;
  IF item IS NOT NULL THEN
    detail := format('Key %sis %s table "%s".',
      CASE WHEN shoal.shows_key(subject.fired_on, shoal.column_numbers(subject.fired_on, names))
           THEN format('(%s)=(%s) ', array_to_string(names, ', '),
                       (shoal.as_owner(key.child, (key.queries).showing, ARRAY[item]))[1]) END,
      CASE WHEN of_child THEN 'not present in' WHEN restricts THEN 'referenced from'
           ELSE 'still referenced from' END, other);
  END IF;
  IF by_shard_key THEN
    RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail, SCHEMA = child.nspname,
      TABLE = child.relname, CONSTRAINT = subject.fired_name, HINT = shoal.scope_hint(key);
  END IF;
  RAISE USING ERRCODE = code, MESSAGE = message, DETAIL = detail, SCHEMA = child.nspname,
    TABLE = child.relname, CONSTRAINT = subject.fired_name;
END $$;

-- The shards that may have the rows of `holder` for these items; NULL if any may.
CREATE FUNCTION shoal.holders_of(holder regclass, place int, items text[])
RETURNS TABLE (holding int, share text[]) LANGUAGE plpgsql STABLE AS $$
DECLARE
  placed record;
BEGIN
  SELECT relation, keyspace, (shoal.column_families(family))[1] AS family,
         shoal.strategy_of(keyspace) = 'range' AS is_range,
         ARRAY(SELECT int8send(hash) FROM unnest(salts)) AS salted INTO placed
  FROM shoal.sharded_table WHERE relation = holder;
  IF NOT FOUND OR place IS NULL THEN
    RETURN QUERY SELECT CASE WHEN placed.relation IS NULL THEN 0 END, items;
    RETURN;
  END IF;
  RETURN QUERY
  SELECT owner, array_agg(item ORDER BY turn)
  FROM (SELECT item, turn, CASE
                 WHEN placed.is_range THEN shoal.locate_text(placed.family, (item::text[])[place])
                 ELSE shoal.hashed_locator(placed.family, (item::text[])[place]) END
        FROM unnest(items) WITH ORDINALITY AS listed (item, turn) OFFSET 0) AS located (item, turn, locator),
       LATERAL (SELECT CASE WHEN locator = ANY (placed.salted) THEN NULL
                            ELSE coalesce(shoal.owner_at(placed.keyspace, locator), 0) END) AS held (owner)
  GROUP BY owner ORDER BY min(turn);
END $$;

-- Runs an errand now if it is for this shard.
CREATE FUNCTION shoal.hand_over(to_shard int, handler name, subject shoal.key_check, items text[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF to_shard <> shoal.this_shard() THEN
    PERFORM shoal.send(to_shard, handler, subject::text, items);
  ELSIF cardinality(items) > 0 THEN
    PERFORM shoal.run_errands(handler, subject::text, items, to_shard);
  END IF;
END $$;

-- Without a shard key to go by, the search starts here and goes round until nothing is missing.
CREATE FUNCTION shoal.start_search(subject shoal.key_check, items text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  key shoal.kept_key := shoal.key_of(subject);
BEGIN
  subject.origin := shoal.this_shard();
  PERFORM shoal.hand_over(coalesce(holding, subject.origin), 'seek_parents', subject, share)
  FROM shoal.holders_of(key.parent, key.parent_place, items);
END $$;

CREATE FUNCTION shoal.check_children(topic text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  subject shoal.key_check := topic::shoal.key_check;
BEGIN
  PERFORM shoal.violate_key(subject, NULL) FROM unnest(items) AS item
  WHERE subject.cause = 'child' AND array_position(item::text[], NULL) > 0;
  PERFORM shoal.start_search(subject, ARRAY(
    SELECT item FROM unnest(items) WITH ORDINALITY AS listed (item, turn)
    GROUP BY item ORDER BY min(turn)));
END $$;

-- Parents' own items are spelled as shoal.watch_key spells them. They are sought in the session's
-- time zone, which decides whether a timestamp equals a timestamptz.
CREATE FUNCTION shoal.find_parents(key shoal.kept_key, items text[], clauses text,
                                   OUT parents text[], OUT missing text[])
LANGUAGE plpgsql SET bytea_output = hex AS $$
DECLARE
  pairs text[] := shoal.as_owner(key.parent, format((key.queries).finding_parents, clauses), items);
BEGIN
  parents := pairs[:][2:2];
  missing := ARRAY(SELECT item FROM unnest(items) WITH ORDINALITY AS listed (item, turn)
                   LEFT JOIN unnest(pairs[:][1:1]) AS present ON present = item
                   WHERE present IS NULL ORDER BY turn);
END $$;

CREATE FUNCTION shoal.seek_parents(topic text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  subject shoal.key_check := topic::shoal.key_check;
  key shoal.kept_key := shoal.key_of(subject);
  result record := shoal.find_parents(key, items,
    CASE WHEN subject.cause <> 'validation' THEN 'FOR KEY SHARE OF t' END);
  next int := (SELECT coalesce(min(id), 0) FROM shoal.shard WHERE id > shoal.this_shard());
BEGIN
  -- A tenant-local key comes here only to learn why it is broken.
  IF key.scope = 'tenant' AND cardinality(result.parents) > 0 THEN
    PERFORM shoal.violate_key(subject, items[1], true);
  ELSIF subject.cause = 'child' THEN
    PERFORM shoal.hand_over(subject.origin, 'note_links', subject,
                            ARRAY(SELECT unnest(result.parents)));
  END IF;
  IF cardinality(result.missing) = 0 THEN
    RETURN;
  ELSIF next <> subject.origin
        AND (SELECT holding IS NULL FROM shoal.holders_of(key.parent, key.parent_place, items[:1]))
  THEN
    PERFORM shoal.hand_over(next, 'seek_parents', subject, result.missing);
  ELSIF subject.is_final THEN
    PERFORM shoal.violate_key(subject, result.missing[1]);
  ELSE
    PERFORM shoal.hand_over(subject.origin, 'confirm_children', subject, result.missing);
  END IF;
END $$;

-- A child may have gone since its check was queued. The second search also finds a parent that was
-- changing shards during the first.
CREATE FUNCTION shoal.confirm_children(topic text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  subject shoal.key_check := topic::shoal.key_check;
  key shoal.kept_key := shoal.key_of(subject);
BEGIN
  subject.is_final := true;
  PERFORM shoal.start_search(subject, shoal.as_owner(key.child, (key.queries).finding_users, items));
END $$;

-- Whether a cascade may send children to other shards, which must then know the new keys beforehand.
CREATE FUNCTION shoal.moves_children(key shoal.kept_key) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_constraint c JOIN shoal.placed_table p ON p.relation = conrelid
               WHERE c.oid = (moves_children.key).oid AND conkey && p.key);

-- Tells the children's shards of parents that were deleted or given other keys. As on one server,
-- a statement's cascades come before the checks that they would satisfy.
CREATE FUNCTION shoal.leave_children(topic text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  subject shoal.key_check := topic::shoal.key_check;
  key shoal.kept_key := shoal.key_of(subject);
BEGIN
  IF subject.cause = 'update' AND subject.action = 'c' AND shoal.moves_children(key) THEN
    PERFORM shoal.send(id, 'reserve_keys', topic, items) FROM shoal.shard ORDER BY id;
  END IF;
  PERFORM shoal.send(CASE WHEN subject.action IN ('a', 'r') AND NOT subject.leads
                          THEN shoal.afterwards(s.id) ELSE s.id END,
                     'serve_children', topic, share)
  FROM shoal.holders_of(key.child, key.child_place, items)
  JOIN shoal.shard s ON s.id = holding OR holding IS NULL ORDER BY s.id;
END $$;

CREATE FUNCTION shoal.count_dependents(target regclass) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (WITH RECURSIVE dependent (relation) AS (
            SELECT target::oid
            UNION
            SELECT conrelid FROM pg_constraint JOIN dependent ON confrelid = relation
          )
          SELECT count(*) FROM dependent);
END $$;

-- Takes pairs of a subject and an item. On one server, all of a parent's cascades come before the
-- checks that they set off. Here each is a statement of its own, so the tables that refer to others
-- must go first. Triggers' names could keep that order, but a new key would then change far tables.
CREATE FUNCTION shoal.order_cascades(unused text, pairs text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  cascade record;
BEGIN
  FOR cascade IN
    SELECT pair[1] AS topic, array_agg(pair[2] ORDER BY turn) AS items
    FROM unnest(pairs) WITH ORDINALITY AS listed (packed, turn), CAST(packed AS text[]) AS pair
    GROUP BY pair[1]
    ORDER BY CASE WHEN count(*) OVER () > 1
                  THEN shoal.count_dependents((pair[1]::shoal.key_check).child) END, min(turn)
  LOOP
    PERFORM shoal.leave_children(cascade.topic, cascade.items, sender);
  END LOOP;
END $$;

-- Each shard's parents cascade in turn. If one takes a key that a later shard's parent gives up,
-- their children would be mixed.
CREATE FUNCTION shoal.refuse_used_key(key shoal.kept_key) RETURNS void LANGUAGE sql
RETURN shoal.fail('0A000', format('cannot cascade to a key that rows of %s already refer to', (key).child),
                  'Change the keys in two statements, by way of values that no row has.');

-- The round, and then the new keys of its batches so far, each after its constraint.
CREATE FUNCTION shoal.reserved_keys() RETURNS text[] LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN listed[1] = round THEN listed ELSE ARRAY[round] END
        FROM current_setting('shoal.round') AS round,
             CAST(nullif(current_setting('shoal.cascaded', true), '') AS text[]) AS listed);

CREATE FUNCTION shoal.reserve_keys(topic text, changes text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  key shoal.kept_key := shoal.key_of(topic::shoal.key_check);
  width int := (SELECT cardinality(conkey) FROM pg_constraint WHERE oid = key.oid);
  finding text := (key.queries).finding_children;
  taken text[] := ARRAY(SELECT (item::text[])[width + 1:]::text FROM unnest(changes) AS item);
  users text[] := shoal.as_owner(key.child, finding, taken);
BEGIN
  PERFORM set_config('shoal.cascaded',
                     (shoal.reserved_keys() || ARRAY(SELECT concat(key.oid, unnest(taken))))::text, true);
  IF cardinality(users) > 0 AND NOT users <@ shoal.as_owner(key.child, finding, changes) THEN
    PERFORM shoal.refuse_used_key(key);
  END IF;
END $$;

CREATE FUNCTION shoal.require_unreserved_keys(key shoal.kept_key, changes text[], width int)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF cardinality(shoal.as_owner(key.child, (key.queries).finding_children, ARRAY(
       SELECT item FROM unnest(changes) AS item
       WHERE concat(key.oid, (item::text[])[:width]) IN (SELECT unnest(shoal.reserved_keys()))))) > 0 THEN
    PERFORM shoal.refuse_used_key(key);
  END IF;
END $$;

CREATE FUNCTION shoal.serve_children(topic text, items text[], sender int) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  subject shoal.key_check := topic::shoal.key_check;
  key shoal.kept_key := shoal.key_of(subject);
  action text := CASE subject.cause WHEN 'delete' THEN (key.queries).on_delete
                                    ELSE (key.queries).on_update END;
  width int := (SELECT cardinality(conkey) FROM pg_constraint WHERE oid = key.oid);
  orphans text[];
BEGIN
  PERFORM shoal.await_links(key.oid, ARRAY(SELECT (item::text[])[:width]::text
                                           FROM unnest(items) AS item));
  IF subject.cause = 'update' AND subject.action = 'c' THEN
    PERFORM shoal.require_unreserved_keys(key, items, width);
    PERFORM shoal.reserve_keys(topic, items, sender) WHERE NOT shoal.moves_children(key);
  END IF;
  IF action IS NOT NULL THEN
    PERFORM shoal.as_owner(key.child, action, items, current_setting('shoal.client_path'));
    -- A default may be the very key that has gone.
    IF subject.action <> 'd' THEN
      RETURN;
    END IF;
  END IF;
  orphans := shoal.as_owner(key.child, (key.queries).finding_children, items);
  IF cardinality(orphans) = 0 THEN
    RETURN;
  ELSIF subject.action = 'r' THEN
    PERFORM shoal.violate_key(subject, orphans[1]);
  END IF;
  subject.is_final := true;
  PERFORM shoal.start_search(subject, orphans);
END $$;

-- Of a tenant-local key's items, one that a child has, and no parent with the same shard key.
CREATE FUNCTION shoal.find_stranger(key shoal.kept_key, items text[], locking text) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
  IF cardinality(items) > 0 THEN
    items := (shoal.find_parents(key, items, concat((key.queries).same_key, ' ', locking))).missing;
  END IF;
  IF cardinality(items) > 0 THEN
    items := shoal.as_owner(key.child, (key.queries).finding_users, items);
  END IF;
  RETURN items[1];
END $$;

-- The arguments are a subject, and a query that makes an item of NEW and OLD.
CREATE FUNCTION shoal.watch_key() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC' SET bytea_output = hex AS $$
DECLARE
  subject shoal.key_check := TG_ARGV[0]::shoal.key_check;
  item text;
BEGIN
  EXECUTE TG_ARGV[1] INTO item USING NEW, OLD;
  IF subject.action IN ('c', 'n', 'd') THEN
    PERFORM shoal.send(NULL, 'order_cascades', '', ARRAY[ARRAY[TG_ARGV[0], item]::text]);
  ELSE
    PERFORM shoal.send(NULL, CASE subject.cause WHEN 'child' THEN 'check_children'
                                                ELSE 'leave_children' END, TG_ARGV[0], ARRAY[item]);
  END IF;
  RETURN NULL;
END $$;

-- For a row that its probe has not cleared. Until the key is due, routers are only told.
CREATE FUNCTION shoal.require_same_key(topic text, item_query text, after record, before record,
                                       is_due boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  subject shoal.key_check := topic::shoal.key_check;
  key shoal.kept_key := shoal.key_of(subject);
  items text[];
  item text;
BEGIN
  EXECUTE item_query INTO item USING after, before;
  items := CASE subject.cause WHEN 'child' THEN ARRAY[item]
           ELSE shoal.as_owner(key.child, (key.queries).finding_children, ARRAY[item]) END;
  IF NOT is_due THEN
    PERFORM shoal.announce_orphan(key, subject.cause = 'child', items);
    RETURN;
  END IF;
  item := shoal.find_stranger(key, items, 'FOR KEY SHARE OF t');
  IF item IS NOT NULL THEN
    PERFORM shoal.violate_key(subject, item, true);
  END IF;
END $$;

-- The hint for another shard's complaint of a missing parent, if that parent is here. Only the
-- error's detail has the key, whose values cannot be told apart if they hold commas.
CREATE FUNCTION shoal.explain_violation(secret text, schema text, relation text, name text,
                                        detail text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  key shoal.kept_key;
  shown text := substring(detail FROM E'\\)=\\((.*)\\) is not present');
  given text[];
BEGIN
  PERFORM shoal.require_router(secret);
  SELECT k.* INTO key FROM pg_constraint c
  JOIN shoal.kept_key k ON c.oid IN (SELECT shoal.constraint_tree(k.oid))
  WHERE conrelid = format('%I.%I', schema, relation)::regclass AND conname = explain_violation.name;
  SELECT CASE cardinality(conkey) WHEN 1 THEN ARRAY[shown] ELSE string_to_array(shown, ', ') END
  INTO given FROM pg_constraint WHERE oid = key.oid;
  RETURN CASE WHEN key.scope = 'tenant' AND shown IS NOT NULL
               AND (shoal.find_parents(key, ARRAY[given::text], NULL)).missing = '{}'
              THEN shoal.scope_hint(key) END;
END $$;

-- PostgreSQL does not know that a tenant-local key covers the shard key, and so would let new
-- children lock a parent whose shard key is changing.
CREATE FUNCTION shoal.lock_parent() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT shoal.sees_latest_commits() THEN
    RAISE 'cannot change the shard key of % at this isolation level', TG_RELID::regclass
    USING ERRCODE = '0A000', DETAIL = 'A tenant-local foreign key refers to the table.',
      HINT = 'Do it in a READ COMMITTED transaction.';
  END IF;
  PERFORM shoal.as_owner(TG_RELID, format('SELECT $1 FROM ONLY %s WHERE ctid = $1[1]::tid FOR UPDATE',
                                          TG_RELID::regclass), ARRAY[OLD.ctid::text]);
  RETURN NEW;
END $$;

-- A row that changes partitions looks deleted to triggers, which would take the wrong action.
CREATE FUNCTION shoal.refuse_new_key() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'cannot change a key of % that other shards may refer to', pg_catalog.pg_partition_root(TG_RELID)
  USING ERRCODE = '0A000', HINT = 'Insert a new row, update the rows that refer to the old one, and '
                                  'delete it. Or give the foreign key no action.';
END $$;

-- In the condition of a trigger that may send errands when it is deferred.
CREATE FUNCTION shoal.announce_deferral() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF pg_catalog.current_setting('shoal.deferring', true) IS DISTINCT FROM 'on' THEN
    PERFORM pg_catalog.set_config('shoal.deferring', 'on', true);
    RAISE INFO USING ERRCODE = 'SH011', MESSAGE = 'this transaction has deferred work for other shards';
  END IF;
  RETURN true;
END $$;
