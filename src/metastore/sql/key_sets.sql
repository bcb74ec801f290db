-- Sets of shard keys, in one form for every strategy. A key's locator is a string of bytes: its
-- hash, or in a range keyspace an encoding that keeps its order. A set is ranges of locators, each
-- with its lower bound and without its upper. The least bound is the empty string.

CREATE TYPE shoal.key_range AS RANGE (subtype = bytea, multirange_type_name = shoal.key_set);

CREATE FUNCTION shoal.all_keys() RETURNS shoal.key_set LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN shoal.key_set(shoal.key_range('', NULL));

-- Both ends are included, and are ordered as unsigned numbers.
CREATE FUNCTION shoal.keys_of_hashes(first bigint, last bigint) RETURNS shoal.key_range
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN shoal.key_range(CASE first WHEN 0 THEN '' ELSE int8send(first) END,
                       CASE last WHEN -1 THEN NULL
                                 WHEN 9223372036854775807 THEN int8send(~last)
                                 ELSE int8send(last + 1) END);

CREATE FUNCTION shoal.keys_of_slots(slots int8multirange) RETURNS shoal.key_set
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT coalesce(range_agg(shoal.keys_of_hashes(lower(r) << 50, ~(-upper(r) << 50))), '{}')
        FROM unnest(slots) AS r);

-- The hash that a bound or a locator of a hashed keyspace stands for.
CREATE FUNCTION shoal.hash_at(locator bytea) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ('x' || encode(locator, 'hex'))::bit(64)::bigint;

-- A hashed keyspace's set, in the form that is quickest to test rows against.
CREATE FUNCTION shoal.hashes_of(keys shoal.key_set) RETURNS int8multirange
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT coalesce(range_agg(int8range(
                 shoal.hash_at(lower(r)),
                 CASE WHEN upper(r) IS DISTINCT FROM middle THEN coalesce(shoal.hash_at(upper(r)), 0)
                 END)), '{}')
        FROM int8send(1::int8 << 63) AS middle,
             unnest(ARRAY[shoal.key_range('', middle), shoal.key_range(middle, NULL)]) AS half,
             unnest(keys * shoal.key_set(half)) AS r);

-- As placement::KeySet reads it.
CREATE FUNCTION shoal.spell_keys(keys shoal.key_set) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(string_agg(encode(lower(r), 'hex') || '-' ||
                                   coalesce(encode(upper(r), 'hex'), ''), ','), '')
        FROM unnest(keys) AS r);

-- The tables whose rows move with a keyspace.
CREATE VIEW shoal.keyspace_table (keyspace, relation) AS
SELECT keyspace, relation FROM shoal.sharded_table JOIN pg_class c ON c.oid = relation
WHERE c.relkind = 'r'
UNION ALL
SELECT 'shoal_index', oid::regclass FROM pg_class
WHERE relnamespace = 'shoal'::regnamespace AND relname IN ('unique_entry', 'lookup_entry');
