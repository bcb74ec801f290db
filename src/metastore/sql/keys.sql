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

-- Slots are a hash's top bits, so the upper half of them has the negative hashes.
CREATE FUNCTION shoal.hashes_in(slots int8multirange) RETURNS int8multirange
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN (SELECT coalesce(range_agg(int8range(lower(r) << 50, nullif(upper(r), 8192) << 50)), '{}')
          FROM unnest('{"[0,8192)", "[8192,16384)"}'::int8range[]) AS half,
               unnest(slots * multirange(half)) AS r);
END $$;

-- SQL that is true when the row "new" lies outside `slots`; a NULL key is in slot 0. It has as few
-- parts as can be, because a trigger's condition is read and prepared again for every statement.
CREATE FUNCTION shoal.unowned_condition(family text, key name, slots int8multirange) RETURNS text
LANGUAGE sql STABLE
RETURN format('(%s <@ %L::int8multirange) IS %s',
              format(CASE family WHEN 'integer' THEN 'hashint8extended(new.%I::int8, %L)'
                                 WHEN 'text' THEN 'hashtextextended(new.%I::text, %L)'
                                 ELSE 'uuid_hash_extended(new.%I::uuid, %L)' END, key, 0),
              shoal.hashes_in(slots), CASE WHEN slots @> 0::int8 THEN 'FALSE' ELSE 'NOT TRUE' END);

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

-- The shard's id.
CREATE FUNCTION shoal.owner_of("table" regclass, key text) RETURNS int
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
  placed record;
  modifier int;
  wanted bigint;
BEGIN
  IF "table" IS NULL THEN
    RETURN NULL;
  END IF;
  SELECT p.keyspace, p.key[1] AS key_number,
         (SELECT family FROM shoal.keyspace WHERE name = p.keyspace)
  INTO placed FROM shoal.placed_table p WHERE p.relation = "table";
  IF placed.keyspace IS NULL THEN
    RETURN 0;
  END IF;

  -- varchar(n) drops the spaces past n characters as it stores a value.
  IF placed.family = 'text' AND key LIKE '% ' THEN
    modifier := (shoal.base_type("table", placed.key_number)).modifier;
    IF modifier >= 0 AND length(rtrim(key)) <= modifier - 4 THEN
      key := left(key, modifier - 4);
    END IF;
  END IF;

  CASE placed.family
    WHEN 'integer' THEN wanted := shoal.slot(key::bigint);
    WHEN 'uuid' THEN wanted := shoal.slot(key::uuid);
    ELSE wanted := shoal.slot(key);
  END CASE;
  RETURN (SELECT p.shard FROM shoal.placement p
          WHERE p.keyspace = placed.keyspace AND p.slots @> wanted);
END $$;

CREATE FUNCTION shoal.shard_for("table" regclass, key text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  owner int := shoal.owner_of("table", key);
BEGIN
  RETURN (SELECT name FROM shoal.shard WHERE id = owner);
END $$;
