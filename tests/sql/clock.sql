-- The first statement of each transaction saves its now() in a setting, which reaches every shard.
CREATE DOMAIN stamp AS timestamptz DEFAULT now();
CREATE TABLE events (
  k int, note text, at timestamptz DEFAULT now(), n int,
  due timestamp(3) DEFAULT LOCALTIMESTAMP + interval '1 day', seen stamp, UNIQUE (k, note));
CREATE TABLE numbered (id serial, k int, at timestamptz DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE pairs (k int, note text);
CREATE TABLE log (at timestamptz DEFAULT now(), what text);
CREATE TABLE kinds (name text PRIMARY KEY, at timestamptz DEFAULT transaction_timestamp());
-- @cluster
SELECT shoal.distribute('events', 'k'), shoal.distribute('numbered', 'k'),
       shoal.distribute('pairs', 'k'), shoal.replicate('kinds');
INSERT INTO pairs SELECT k, 'pair' FROM generate_series(1, 12) k;
CREATE FUNCTION saved() RETURNS timestamptz LANGUAGE sql STABLE
  RETURN current_setting('test.now')::timestamptz;
CREATE VIEW timed (k, at) AS SELECT k, now() FROM pairs WHERE note <> 'é';
CREATE VIEW nested AS SELECT * FROM timed;
CREATE VIEW home_time AS SELECT CURRENT_TIMESTAMP AS at;

-- Expressions. Key 1 is not on the home shard, so home is rewritten too.
BEGIN;
SELECT set_config('test.now', now()::text, true) <> '' FROM pairs WHERE k = 1;
SELECT now() = saved();
SELECT k, now() = saved(), pg_catalog . "now" ( ) = saved(), transaction_timestamp() = saved(),
       CURRENT_TIMESTAMP = saved(), current_timestamp (2) = saved()::timestamptz(2),
       LOCALTIMESTAMP = saved()::timestamp, LOCALTIMESTAMP(0) = saved()::timestamp(0),
       CURRENT_TIME = saved()::timetz, CURRENT_TIME(4) = saved()::timetz(4),
       LOCALTIME = saved()::time, LOCALTIME(5) = saved()::time(5), CURRENT_DATE = saved()::date
FROM pairs;
SELECT now(), transaction_timestamp(), CURRENT_TIMESTAMP, CURRENT_TIMESTAMP(2), LOCALTIMESTAMP(1),
       LOCALTIMESTAMP, CURRENT_TIME, CURRENT_TIME(3), LOCALTIME, LOCALTIME(0), CURRENT_DATE,
       now()::date, (SELECT now()), age(now()), 'now'::date, CASE WHEN true THEN NULL ELSE now() END
WHERE false;
SELECT now = saved(), "current_timestamp" IS NOT NULL FROM now(), CURRENT_TIMESTAMP(3);
SELECT 1 AS current_date, 2 localtime, t.current_time, 'now()', 'now'::text
FROM (SELECT 3 AS "current_time", now()) t;
SELECT k, age(saved()) = age(saved()::date::timestamptz, saved()), age(LOCALTIMESTAMP) < '1 s',
       age(date '2000-01-01') > '1 year', age(xmin) >= 0
FROM pairs;
SELECT k, 'now'::timestamptz = saved(), timestamp 'NOW' = saved()::timestamp,
       CAST('now' AS time) = saved()::time, 'now'::timetz = saved()::timetz,
       date 'today' = saved()::date, 'tomorrow'::timestamp = saved()::date + 1,
       timestamp with time zone 'yesterday' = saved()::date - 1
FROM pairs;
SELECT k FROM pairs WHERE now() = saved() GROUP BY k, now() HAVING now() = saved();
SELECT count(*) FROM pairs WHERE now() = saved();
COPY (SELECT now() = saved() FROM pairs) TO STDOUT;
SET LOCAL TimeZone = 'Asia/Kolkata';
SET LOCAL DateStyle = 'ISO, DMY';
SELECT k, LOCALTIMESTAMP = saved()::timestamp, 'now'::timestamp = saved()::timestamp FROM pairs;
DECLARE c CURSOR FOR SELECT now() = saved();
FETCH c;
PREPARE p (timestamptz) AS SELECT k, $1 = saved(), now() = saved() FROM pairs;
EXECUTE p(now());
CREATE TABLE made AS SELECT now(), CURRENT_TIMESTAMP(6);
SELECT now = saved(), "current_timestamp" = saved() FROM made;
CREATE MATERIALIZED VIEW kept AS SELECT now();
SELECT pg_get_viewdef('kept');
SAVEPOINT s;
-- @error 42703
SELECT now(), 'é', CURRENT_DATE, missing, now();
ROLLBACK TO s;
-- @error 42804
SELECT 1 WHERE CURRENT_TIMESTAMP(3);
ROLLBACK TO s;
-- @error 42703
INSERT INTO log (what) VALUES ('a'), (missing);
ROLLBACK TO s;
-- @error 42601
INSERT INTO log (what) VALUES ('a', 'b');
ROLLBACK TO s;
SELECT k, now() = saved() FROM pairs;
COMMIT;

-- Views.
BEGIN;
SELECT set_config('test.now', now()::text, true) <> '' FROM pairs WHERE k = 1;
SELECT k + 0, at = saved() FROM timed;
SELECT public.nested.k + 0, public.nested.at = saved() FROM public.nested;
SELECT count(DISTINCT at), min(at) = saved() FROM nested;
SELECT a + 0, b = saved() FROM ONLY (nested) AS n (a, b);
SELECT at = saved() FROM (TABLE home_time) t;
WITH home_time AS (SELECT 1 AS at) SELECT at FROM home_time;
WITH home_time AS (SELECT * FROM home_time) SELECT at = saved() FROM home_time;
COMMIT;

-- Defaults.
BEGIN;
SELECT set_config('test.now', now()::text, true) <> '' FROM pairs WHERE k = 1;
INSERT INTO events VALUES (2, 'one');
INSERT INTO events (k, note) VALUES (3, 'one') RETURNING at = saved();
INSERT INTO events VALUES (1, 'split'), (2, 'split'), (3, 'split'), (4, 'split'), (42, 'split');
INSERT INTO events AS e (at, k, note) VALUES (DEFAULT, 0, 'named'), (now(), 42, 'named');
INSERT INTO events (k, note) SELECT k, 'series' FROM generate_series(1, 12) k;
INSERT INTO events SELECT * FROM pairs;
INSERT INTO events (k, note, n) SELECT k, 'untyped', ('7') FROM pairs;
INSERT INTO events (k, note) SELECT DISTINCT k, 'distinct' FROM pairs;
INSERT INTO events (k, n, note) (SELECT k, NULL, (k IS DISTINCT FROM 1)::text FROM pairs);
INSERT INTO numbered (k) VALUES (0), (1), (2), (3), (42);
INSERT INTO log DEFAULT VALUES;
INSERT INTO log (what) SELECT 'plain';
INSERT INTO log (what) SELECT 'a' UNION SELECT 'b' ORDER BY 1;
WITH added AS (INSERT INTO log (what) SELECT lower('CTE') RETURNING at) SELECT at = saved() FROM added;
INSERT INTO kinds VALUES ('first');
SELECT k, note, n, at = saved(), seen = saved() FROM events;
UPDATE events SET at = NULL, seen = NULL;
UPDATE events SET at = DEFAULT, (n, seen) = (1, DEFAULT) WHERE note <> 'pair';
INSERT INTO events SELECT k, note FROM pairs
  ON CONFLICT (k, note) DO UPDATE SET at = DEFAULT, seen = excluded.seen;
INSERT INTO pairs SELECT k, 'merged' FROM generate_series(1, 12) k;
MERGE INTO events e USING pairs p ON e.k = p.k AND e.note = p.note
  WHEN MATCHED THEN UPDATE SET at = DEFAULT
  WHEN NOT MATCHED AND p.k < 5 THEN INSERT VALUES (p.k, p.note)
  WHEN NOT MATCHED THEN INSERT (note, k, seen) VALUES (p.note, p.k, DEFAULT);
INSERT INTO events (k, note) SELECT k, 'last' FROM pairs WHERE note = 'pair';
SELECT k, note, n, at = saved(), seen = saved(),
       due = (saved()::timestamp + interval '1 day')::timestamp(3)
FROM events;
SELECT id, k, at = saved() FROM numbered;
SELECT what, at = saved() FROM log;
SELECT k, at = saved() FROM pairs, kinds;
COMMIT;
SELECT count(DISTINCT at)
FROM (SELECT at FROM events UNION ALL SELECT at FROM log UNION ALL SELECT at FROM kinds) t;
SELECT column_name, column_default FROM information_schema.columns
WHERE table_name = 'events' ORDER BY 1;
