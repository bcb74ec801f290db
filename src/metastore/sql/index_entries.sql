-- The entries of global indexes: from the hash of a value to the shard keys of the rows that have
-- it. They lie in keyspace shoal_index, by that hash. An entry may name too many rows, never too
-- few, so only the rows themselves can prove a conflict.
--
-- The subject of these errands is an index's id, followed by "new" while it is being filled.

-- Writers of one value queue on its row.
CREATE TABLE shoal.unique_entry (
  index bigint,
  hash bigint,
  keys text[] NOT NULL,
  PRIMARY KEY (index, hash)
);

-- One for each row, so that writers of one value do not wait for each other.
CREATE TABLE shoal.lookup_entry (
  index bigint NOT NULL,
  hash bigint NOT NULL,
  key text
);
CREATE INDEX ON shoal.lookup_entry (index, hash, shoal.key_hash(key));
ALTER TABLE shoal.lookup_entry REPLICA IDENTITY FULL;

CREATE FUNCTION shoal.forget_entries(id bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  DELETE FROM shoal.unique_entry WHERE index = id;
  DELETE FROM shoal.lookup_entry WHERE index = id;
END;

CREATE FUNCTION shoal.clear_entries() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  -- Other shards' rows have entries here, and go only if the router truncates them too.
  IF shoal.is_broadcast() OR shoal.this_shard() = 0 AND EXISTS (
       SELECT FROM shoal.live_backend WHERE pid = pg_backend_pid()) THEN
    PERFORM shoal.forget_entries(TG_ARGV[0]::bigint);
  END IF;
  RETURN NULL;
END $$;

-- An item is a row as text, after "-" if it has gone, "+" if it is new, or "~" if it is an update's.
CREATE FUNCTION shoal.watch_index() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  ignored text;
BEGIN
  -- Any role could set the first by itself.
  IF current_setting('shoal.moving', true) IS DISTINCT FROM 'on'
     OR current_setting('session_replication_role') <> 'replica' THEN
    ignored := shoal.send(NULL, 'index_rows', TG_ARGV[0],
                          CASE TG_OP WHEN 'INSERT' THEN ARRAY[concat('+', NEW)]
                                     WHEN 'DELETE' THEN ARRAY[concat('-', OLD)]
                                     ELSE ARRAY[concat('-', OLD), concat('~', NEW)] END);
  END IF;
  RETURN NULL;
END $$;

CREATE FUNCTION shoal.index_named(subject text) RETURNS shoal.global_index
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT g FROM shoal.global_index g WHERE id = split_part(subject, ' ', 1)::bigint);
END $$;

-- The view is slow to ask, and a shard key's types need no asking.
CREATE FUNCTION shoal.is_hashable(i pg_index, place int) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  PERFORM FROM pg_opclass
  WHERE oid = i.indclass[place - 1] AND oid < 16384 AND shoal.family_of(opcintype) IS NOT NULL;
  IF FOUND THEN
    RETURN true;
  END IF;
  RETURN (SELECT c.is_hashable FROM shoal.index_column c
          WHERE c.index = i.indexrelid AND c.place = is_hashable.place);
END $$;

-- SQL for the hash of a row's value, or NULL if the row needs no entry. A single column is hashed
-- as a shard key is, so that routers can do it too.
CREATE FUNCTION shoal.hash_sql(g shoal.global_index) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
  index oid;
  i pg_index;
  listed text[];
  hashed text[];
  name name := (SELECT attname FROM pg_attribute
                WHERE attrelid = g.relation AND attnum = g.column_number);
BEGIN
  IF name IS NOT NULL THEN
    RETURN format('CASE WHEN %1$I IS NOT NULL OR %2$L THEN shoal.key_hash(%1$I) END', name,
                  split_part(g.signature, '|', 4) IS NOT DISTINCT FROM 't');
  END IF;
  index := shoal.local_index(g);
  SELECT * INTO i FROM pg_index WHERE indexrelid = index;
  IF NOT FOUND THEN
    RETURN NULL;
  END IF;
  FOR place IN 1..i.indnkeyatts LOOP
    listed[place] := shoal.value_sql(index, place, i.indcollation[place - 1]);
    hashed[place] := CASE WHEN shoal.is_hashable(i, place) THEN listed[place] ELSE '0' END;
  END LOOP;
  RETURN format('CASE WHEN %s THEN CASE WHEN num_nulls(%s) = 0 OR %L '
                'THEN hash_record_extended(ROW(0, %s), 0) END END',
                coalesce(pg_get_expr(i.indpred, i.indrelid), 'true'), array_to_string(listed, ', '),
                i.indnullsnotdistinct, array_to_string(hashed, ', '));
END $$;

-- On the rows' shard. Sends on {change, hash, key, the shard that has the row by now, row}.
CREATE FUNCTION shoal.index_rows(subject text, items text[], sender int) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
  g shoal.global_index := shoal.index_named(subject);
  hashing text;
  hashed text[];
BEGIN
  IF g.kind = 'id' THEN
    PERFORM shoal.check_ids(g, subject, items);
    RETURN;
  END IF;
  hashing := shoal.hash_sql(g);
  IF hashing IS NULL THEN  -- It has just been dropped.
    RETURN;
  END IF;
  hashed := shoal.evaluate(g, hashing, items);
  PERFORM shoal.send(keeper, g.kind || '_entries', subject, array_agg(
            ARRAY[change, hashed[n][1], hashed[n][2],
                  CASE change WHEN '~' THEN shoal.owner_of(g.relation, hashed[n][2], hashed[n][3]::bigint)
                              ELSE sender END::text,
                  CASE WHEN change <> '-' AND g.kind = 'unique' THEN substr(items[n], 2) END]::text
            ORDER BY n), is_router_here => true)
  FROM generate_subscripts(items, 1) n, left(items[n], 1) AS change,
       shoal.owner_at('shoal_index', int8send(hashed[n][1]::bigint)) AS keeper
  WHERE keeper IS NOT NULL GROUP BY keeper ORDER BY keeper;
END $$;

-- Whether computing the index's value from a row's text may run users' code, such as a domain's
-- check. Only what PostgreSQL was built with has OIDs of fewer than five digits.
CREATE FUNCTION shoal.runs_own_code(g shoal.global_index, own_types oid[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF g.column_number IS NULL AND g.signature ~ '[{].*[0-9]{5}' THEN
    RETURN true;
  ELSIF own_types = '{}' THEN
    RETURN false;
  END IF;
  RETURN EXISTS (SELECT FROM pg_type WHERE oid = ANY (own_types) AND typtype <> 'e');
END $$;

-- For each item, {the value of an expression over the index's columns, the row's shard key, the hash
-- of its sub-key}.
CREATE FUNCTION shoal.evaluate(g shoal.global_index, expression text, items text[]) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
  target regclass := g.relation;
  key_text text;
  own_types oid[];
  statement text;
  answer text[];
BEGIN
  SELECT format('%s, %s::text', shoal.key_text_sql(t, ''), shoal.sub_hash_sql(t, '')),
         ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = target AND atttypid >= 16384)
  INTO key_text, own_types FROM shoal.sharded_table t WHERE relation = target;
  FOR n IN 1..cardinality(items) LOOP
    items[n] := substr(items[n], 2);
  END LOOP;
  -- A literal, as the owner could define a cast from a parameter.
  statement := format('SELECT array_agg(ARRAY[(%s)::text, %s]) FROM unnest(%L::%s[]) AS %I',
                      expression, key_text, items, target, (parse_ident(target::text))[2]);
  IF shoal.runs_own_code(g, own_types) THEN
    RETURN shoal.as_owner(target, statement, NULL);
  END IF;
  EXECUTE statement INTO answer;
  RETURN answer;
END $$;

CREATE FUNCTION shoal.lookup_entries(subject text, items text[], sender int) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  id bigint := (shoal.index_named(subject)).id;
  given text[];
BEGIN
  INSERT INTO shoal.lookup_entry
  SELECT id, (item::text[])[2]::bigint, (item::text[])[3] FROM unnest(items) AS item
  WHERE NOT starts_with(item, '{-');
  FOR given IN SELECT item::text[] FROM unnest(items) AS item WHERE starts_with(item, '{-') LOOP
    DELETE FROM shoal.lookup_entry WHERE ctid = (
      SELECT ctid FROM shoal.lookup_entry
      WHERE index = id AND hash = given[2]::bigint AND key IS NOT DISTINCT FROM given[3]
        AND shoal.key_hash(key) = shoal.key_hash(given[3])
      LIMIT 1 FOR UPDATE SKIP LOCKED);
  END LOOP;
END $$;

-- Entries do not change when their key is salted, and so stand for all of its ways.
CREATE FUNCTION shoal.shards_of(target regclass, keys text[]) RETURNS int[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(SELECT DISTINCT shoal.owner_of(target, key, way::bigint << 50)
               FROM unnest(keys) AS key, generate_series(0, (
                 SELECT coalesce(max(ways), 1) - 1 FROM shoal.placed_table, unnest(salts)
                 WHERE relation = target)) AS way
               ORDER BY 1);
END $$;

-- The shards that may hold rows whose value has this hash. NULL if its rows are too many to tell.
CREATE FUNCTION shoal.index_shards(secret text, id bigint, value_hash bigint) RETURNS int[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off AS $$
DECLARE
  g shoal.global_index := shoal.index_named(id::text);
  listed text[];
BEGIN
  PERFORM shoal.require_router(secret);
  IF g.kind = 'unique' THEN
    -- An old snapshot may show a released entry beside the transaction's own.
    listed := ARRAY(SELECT unnest(keys) FROM shoal.unique_entry
                    WHERE index = id AND hash = value_hash);
  ELSE
    listed := ARRAY(SELECT key FROM shoal.lookup_entry WHERE index = id AND hash = value_hash
                    LIMIT 101);
  END IF;
  RETURN CASE WHEN g.kind <> 'id' AND coalesce(cardinality(listed), 0) <= 100
                   AND NOT shoal.may_lack_entries(g.relation)
              THEN shoal.shards_of(g.relation, listed) END;
END $$;
