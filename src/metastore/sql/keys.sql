-- From a key to its hash, its slot and its shard.

CREATE FUNCTION shoal.key_hash(key bigint) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(hashint8extended(key, 0), 0);
CREATE FUNCTION shoal.key_hash(key text) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(hashtextextended(key COLLATE "C", 0), 0);
CREATE FUNCTION shoal.key_hash(key uuid) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(uuid_hash_extended(key, 0), 0);

CREATE FUNCTION shoal.slot(key bigint) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (shoal.key_hash(key) >> 50) & 16383;
CREATE FUNCTION shoal.slot(key text) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (shoal.key_hash(key) >> 50) & 16383;
CREATE FUNCTION shoal.slot(key uuid) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (shoal.key_hash(key) >> 50) & 16383;

CREATE FUNCTION shoal.hashed_locator(family text, key text) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
  IF family = 'integer' THEN
    RETURN int8send(shoal.key_hash(key::bigint));
  ELSIF family = 'uuid' THEN
    RETURN int8send(shoal.key_hash(key::uuid));
  END IF;
  RETURN int8send(shoal.key_hash(key));
END $$;

-- A column's type, with domains looked through.
CREATE FUNCTION shoal.base_type(relation regclass, number smallint, OUT type oid, OUT modifier int)
LANGUAGE plpgsql STABLE AS $$
DECLARE
  domain record;
BEGIN
  SELECT atttypid, atttypmod INTO type, modifier
  FROM pg_attribute WHERE attrelid = relation AND attnum = number;
  LOOP
    SELECT typbasetype, typtypmod INTO domain FROM pg_type WHERE oid = type AND typtype = 'd';
    EXIT WHEN NOT FOUND;
    type := domain.typbasetype;
    modifier := domain.typtypmod;
  END LOOP;
END $$;

-- NULL for a type that cannot be a key.
CREATE FUNCTION shoal.family_of(type oid) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN type IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) THEN 'integer'
            WHEN type IN ('text'::regtype, 'varchar'::regtype) THEN 'text'
            WHEN type = 'uuid'::regtype THEN 'uuid' END;

-- As they store a value, varchar(n) drops the spaces past n characters, and timestamp(n) rounds.
CREATE FUNCTION shoal.stored_text(relation regclass, number smallint, value text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
  base record := shoal.base_type(relation, number);
BEGIN
  IF base.modifier < 0 THEN
    RETURN value;
  ELSIF base.type <> 'varchar'::regtype THEN
    EXECUTE format('SELECT shoal.iso_text($1::%s)', format_type(base.type, base.modifier))
    INTO value USING value;
  ELSIF length(rtrim(value)) <= base.modifier - 4 THEN
    value := left(value, base.modifier - 4);
  END IF;
  RETURN value;
END $$;

-- Both are NULL for a table that is not sharded. With its sub-key's hash, a salted key gives a way.
CREATE FUNCTION shoal.locate("table" regclass, key text, sub_hash bigint DEFAULT NULL,
                             OUT keyspace text, OUT locator bytea)
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
  placed record;
  listed text[];
BEGIN
  SELECT k.name, k.family, k.strategy, p.key, p.salts INTO placed
  FROM shoal.placed_table p JOIN shoal.keyspace k ON k.name = p.keyspace WHERE p.relation = "table";
  keyspace := placed.name;
  IF placed.strategy = 'range' THEN
    listed := shoal.key_values(placed.family, key);
    FOR place IN 1..cardinality(listed) LOOP
      listed[place] := shoal.stored_text("table", placed.key[place], listed[place]);
    END LOOP;
    locator := shoal.locate_values(placed.family, listed);
  ELSIF keyspace IS NOT NULL THEN
    locator := shoal.hashed_locator(placed.family,
      CASE WHEN key LIKE '% ' THEN shoal.stored_text("table", placed.key[1], key) ELSE key END);
  END IF;
  IF placed.salts IS NOT NULL THEN
    SELECT int8send(shoal.salted_hash(shoal.hash_at(locator), sub_hash, array_agg(hash),
                                      array_agg(first), array_agg(ways)))
    INTO locator FROM unnest(placed.salts);
  END IF;
END $$;

-- The shard's id.
CREATE FUNCTION shoal.owner_of("table" regclass, key text, sub_hash bigint DEFAULT NULL) RETURNS int
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
  located record := shoal.locate("table", key, sub_hash);
BEGIN
  RETURN CASE WHEN located.keyspace IS NOT NULL THEN shoal.owner_at(located.keyspace, located.locator)
              WHEN "table" IS NOT NULL THEN 0 END;
END $$;

CREATE FUNCTION shoal.shard_for("table" regclass, key text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  owner int := shoal.owner_of("table", key);
BEGIN
  RETURN (SELECT name FROM shoal.shard WHERE id = owner);
END $$;
