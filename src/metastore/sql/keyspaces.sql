-- Making keyspaces, and saying which shards their keys may go to.

CREATE FUNCTION shoal.require_one_of(what text, given text, choices text[]) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.fail('22023', format('%s %s does not exist', what, quote_nullable(given)),
                    format('Choose one of: %s.', array_to_string(choices, ', ')))
  WHERE (given = ANY (choices)) IS NOT TRUE;
END;

CREATE FUNCTION shoal.shard_named(wanted text) RETURNS shoal.shard LANGUAGE plpgsql STABLE AS $$
DECLARE
  named shoal.shard;
BEGIN
  SELECT * INTO named FROM shoal.shard WHERE name = wanted AND instance IS NOT NULL;
  IF NOT FOUND THEN
    RAISE undefined_object USING MESSAGE = format('shard "%s" does not exist', wanted),
      HINT = 'The view shoal.shards lists them.';
  END IF;
  RETURN named;
END $$;

CREATE FUNCTION shoal.refuse_draining(shard_name text) RETURNS void LANGUAGE sql
RETURN shoal.fail('55000', format('cannot give keys to shard "%s", which is draining', shard_name),
                  'Choose another shard, or give this one a weight with shoal.alter_shard.');

CREATE FUNCTION shoal.require_open_shard() RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.fail('55000', 'no shard would be left to take keys',
                    'Add a shard first, or give one a weight with shoal.alter_shard.')
  WHERE NOT EXISTS (TABLE shoal.open_shard);
END;

-- The default keyspaces are named after their families.
CREATE FUNCTION shoal.require_family(wanted text, key_family text) RETURNS void LANGUAGE sql
BEGIN ATOMIC
  SELECT shoal.fail('42804', format('keyspace %I cannot hold %s keys', wanted, key_family),
                    'Name another keyspace.')
  WHERE key_family <> coalesce((SELECT family FROM shoal.keyspace WHERE name = wanted),
                               CASE WHEN wanted IN ('integer', 'text', 'uuid') THEN wanted END);
END;

CREATE FUNCTION shoal.add_keyspace(name text, family text, strategy text, placement text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF (octet_length(name) BETWEEN 1 AND 63) IS NOT TRUE THEN
    RAISE invalid_name USING MESSAGE = 'the name of a keyspace must be 1 to 63 bytes long';
  END IF;
  PERFORM shoal.require_family(name, family);
  INSERT INTO shoal.keyspace VALUES (name, family, strategy, placement);
  PERFORM shoal.spread(name);
  PERFORM shoal.give(name, shoal.all_keys(), 0) WHERE strategy = 'range';
END $$;

-- The family that a keyspace with hashed keys of this type has.
CREATE FUNCTION shoal.hashed_family(key_type text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
  family text := shoal.family_of(to_regtype(key_type));
BEGIN
  IF family IS NULL THEN
    PERFORM shoal.fail('0A000', format('cannot hash keys of type %s', quote_nullable(key_type)),
                       'Choose smallint, integer, bigint, text, varchar or uuid.');
  END IF;
  RETURN family;
END $$;

CREATE FUNCTION shoal.create_keyspace(name text, key_type text, strategy text DEFAULT 'hash',
                                      placement text DEFAULT 'balanced') RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
  present shoal.keyspace;
  family text;
BEGIN
  PERFORM shoal.begin_administration('create_keyspace');
  PERFORM shoal.require_one_of('strategy', strategy, '{hash, range, directory, geo}');
  PERFORM shoal.require_one_of('placement', placement, shoal.placement_names());
  IF strategy <> 'hash' AND placement <> 'balanced' THEN
    PERFORM shoal.fail('22023', format('a %s keyspace has no slots to place', strategy),
                       'Leave the placement out.');
  END IF;
  family := CASE strategy WHEN 'range' THEN shoal.range_family(key_type)
                          ELSE shoal.hashed_family(key_type) END;

  SELECT * INTO present FROM shoal.keyspace k WHERE k.name = create_keyspace.name;
  IF NOT FOUND THEN
    PERFORM shoal.add_keyspace(name, family, strategy, placement);
    PERFORM shoal.note_move_change();
  ELSIF (present.family, present.strategy, present.placement) <> (family, strategy, placement) THEN
    RAISE duplicate_object USING MESSAGE = format('keyspace %I already exists', name),
      HINT = 'The view shoal.keyspaces shows how it differs.';
  END IF;
  RETURN NULL;
END $$;

-- Moves nothing itself.
CREATE FUNCTION shoal.alter_shard(name text, weight numeric DEFAULT NULL, region text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  altered shoal.shard;
BEGIN
  PERFORM shoal.begin_administration('alter_shard');
  altered := shoal.shard_named(name);
  IF weight <> 0 AND weight NOT BETWEEN 0.01 AND 100 THEN
    RAISE invalid_parameter_value USING MESSAGE = 'a weight must be 0, or between 0.01 and 100';
  ELSIF region <> altered.region THEN
    PERFORM shoal.require_no_residents(altered);
  END IF;
  UPDATE shoal.shard s
  SET weight = coalesce(alter_shard.weight, s.weight), region = coalesce(alter_shard.region, s.region),
      is_draining = s.is_draining AND alter_shard.weight IS NULL
  WHERE id = altered.id;
  PERFORM shoal.require_open_shard();
  PERFORM shoal.note_move_change();
END $$;

CREATE VIEW shoal.keyspaces AS
SELECT name, family AS key_type, strategy, CASE strategy WHEN 'hash' THEN placement END AS placement
FROM shoal.keyspace WHERE stands_for IS NULL;
