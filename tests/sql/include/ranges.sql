-- Keyspaces outlive their tables, and these calls bear being repeated.
-- @cluster
SELECT shoal.create_keyspace(name, type, strategy => 'range')
FROM (VALUES ('numbers', 'bigint'), ('words', 'varchar(8)'), ('days', 'date'), ('clocks', 'timestamp'),
             ('instants', 'timestamp with time zone'), ('uuids', 'uuid'),
             ('series', 'integer, timestamptz')) AS k (name, type);
-- @cluster
SELECT shoal.split(name, at, shard) FROM (VALUES
  ('numbers', '0', 's2'), ('numbers', '10', 's1'), ('numbers', '20', 's3'), ('numbers', '30', 's2'),
  ('words', 'a', 's1'), ('words', 'm''\', 's2'), ('words', 'é', 's3'),
  ('days', '2024-01-01', 's1'), ('days', '2024-02-01', 's2'), ('days', '2024-03-01', 's3'),
  ('clocks', '2024-01-01', 's1'), ('clocks', '2024-01-01 12:00', 's2'), ('clocks', '2024-01-02', 's3'),
  ('instants', '2024-01-01 00:00+00', 's1'), ('instants', '2024-01-01 12:00+00', 's2'),
  ('instants', '2024-02-01 00:00+00', 's3'),
  ('uuids', '80000000-0000-0000-0000-000000000000', 's3'),
  ('series', '2', 's1'), ('series', '2, 2024-01-02 00:00+00', 's2'),
  ('series', '(2, "2024-01-03 00:00+00")', 's3'), ('series', '4', 's0')) AS b (name, at, shard);
