-- The salted keys as they will be once every job has run. Home only.

-- `salt` is the one that the job adds or takes away. `former_ways` is for a revert.
CREATE VIEW shoal.salt_job AS
SELECT id, kind, outcome IS NULL AND NOT is_cancelled AS is_pending, p.relation, p.keyspace,
       (arguments ->> 'sub_key')::smallint AS sub_key, (arguments ->> 'former_ways')::int AS former_ways,
       jsonb_populate_record(NULL::shoal.key_salt, arguments -> 'salt') AS salt
FROM shoal.job JOIN shoal.placed_table p ON p.relation = (arguments ->> 'relation')::oid
WHERE kind IN ('salt', 'unsalt');

CREATE VIEW shoal.future_salt AS
SELECT relation, keyspace, sub_key, salt FROM (
  SELECT DISTINCT ON (relation, (salt).hash) * FROM (
    SELECT 0 AS id, 'salt' AS kind, * FROM shoal.salted_key
    UNION ALL
    SELECT id, kind, relation, keyspace, sub_key, salt FROM shoal.salt_job WHERE is_pending) AS step
  ORDER BY relation, (salt).hash, id DESC) AS last
WHERE kind = 'salt';

-- Like pinned keys, ways are moved only to drain their shard. A salt job avoids those by itself.
CREATE FUNCTION shoal.pinned_ways(keyspace text) RETURNS shoal.key_set LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT coalesce(range_agg(o.keys), '{}')
          FROM shoal.future_salt f, shoal.future_owners(f.keyspace, shoal.all_ways(salt)) AS o
          JOIN shoal.shard s ON s.id = o.shard
          WHERE f.keyspace = pinned_ways.keyspace AND (NOT s.is_draining OR EXISTS (
            SELECT FROM shoal.salt_job j WHERE is_pending AND j.salt = f.salt)));
END $$;

-- Their foreign keys are about to cross shards; see shoal.announce.
CREATE VIEW shoal.table_being_salted AS
SELECT relation FROM shoal.salt_job j
WHERE (SELECT handler FROM shoal.chore WHERE job = j.id ORDER BY step LIMIT 1) = 'add_salt';

CREATE FUNCTION shoal.require_unsalted(target regclass) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF shoal.is_salted(target) OR target IN (SELECT relation FROM shoal.salt_job WHERE is_pending) THEN
    PERFORM shoal.fail('55000', format('cannot place %s anew while it has salted keys', target),
                       'Call shoal.unsalt for each key in shoal.salts, and wait for the jobs.');
  END IF;
END $$;

CREATE VIEW shoal.salts AS
SELECT relation AS "table", (salt).key, (salt).ways, attname AS by,
       ARRAY(SELECT name FROM shoal.owners_within(keyspace, shoal.all_ways(salt))
             JOIN shoal.shard ON id = shard ORDER BY id) AS shards
FROM shoal.salted_key JOIN pg_attribute ON attrelid = relation AND attnum = sub_key;
