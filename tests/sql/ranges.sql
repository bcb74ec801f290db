-- Range keys of one column.
-- @include ranges.sql
CREATE TABLE n (k int, id serial UNIQUE, note text);
CREATE TABLE counted (k bigserial PRIMARY KEY, note text);
CREATE TABLE child (k smallint REFERENCES counted ON UPDATE CASCADE, n_id int REFERENCES n (id));
CREATE TABLE w (k varchar(4) COLLATE "C", v int);
CREATE TABLE w_icu (k text COLLATE "en-x-icu", v int);
CREATE TABLE d (k date PRIMARY KEY DEFAULT current_date, v int);
CREATE TABLE c (k timestamp(0), v int);
CREATE TABLE i (k timestamptz PRIMARY KEY, code text UNIQUE, day date REFERENCES d);
CREATE TABLE u (k uuid DEFAULT gen_random_uuid(), v int);
-- @cluster
SELECT shoal.distribute(t::regclass, 'k', keyspace => space)
FROM (VALUES ('n', 'numbers'), ('counted', 'numbers'), ('child', 'numbers'), ('w', 'words'), ('w_icu', 'words'),
             ('d', 'days'), ('c', 'clocks'), ('i', 'instants'), ('u', 'uuids')) AS p (t, space);

INSERT INTO n (k) VALUES (NULL), (-1), (0), (9.5), (19), (20), (29), (30), (1 + 40);
INSERT INTO n (k) SELECT g FROM generate_series(-5, 35, 2) g;
INSERT INTO counted (note) SELECT 'gathered' FROM generate_series(1, 15);
INSERT INTO counted (note) VALUES ('a'), ('b'), ('c'), ('d'), ('e'), ('f');
INSERT INTO child SELECT k, k FROM counted;
SELECT * FROM n WHERE k IN (9, 10, 30) OR k IS NULL;
SELECT * FROM n WHERE k > 19 AND k <= 20 OR 0 > k;
SELECT * FROM n WHERE k > 9.5 AND k < 19.5;
SELECT * FROM n WHERE k < 10.2 AND k > 9.2;
SELECT * FROM n WHERE k BETWEEN 20 AND 10;
SELECT * FROM n WHERE k NOT BETWEEN 0 AND 29;
SELECT * FROM n WHERE k < NULL;
SELECT * FROM n WHERE k = 5 OR id = 8;
SELECT * FROM n WHERE (k, id) > (20, 0);
SELECT * FROM n WHERE id = 6 AND k > 5;
SELECT * FROM n JOIN counted USING (k) WHERE n.k >= 10;
SELECT * FROM n LEFT JOIN counted c ON c.k = n.k AND c.k < 10;
SELECT * FROM n WHERE NOT EXISTS (SELECT FROM counted c WHERE c.k = n.k AND c.k >= 20);
SELECT k FROM n ORDER BY k LIMIT 7;
SELECT k FROM n ORDER BY k LIMIT 9 OFFSET 25;
SELECT k FROM n ORDER BY k DESC LIMIT 12;
SELECT k FROM n ORDER BY k DESC NULLS LAST LIMIT 40;
SELECT k FROM n ORDER BY 1 NULLS FIRST LIMIT 3;
SELECT k FROM n WHERE k > 18 ORDER BY k FETCH FIRST 1 ROW WITH TIES;
SELECT k, note FROM counted ORDER BY k DESC LIMIT 5;
SELECT k, note FROM counted WHERE k > 7 ORDER BY k LIMIT 13;
SELECT c.k FROM n LEFT JOIN counted c USING (k) ORDER BY c.k DESC LIMIT 22;
SELECT k, count(*) FROM n GROUP BY k ORDER BY k LIMIT 14;
BEGIN;
DECLARE scan CURSOR FOR SELECT k FROM n ORDER BY k;
-- @ordered
FETCH 6 FROM scan;
SELECT k FROM n ORDER BY k LIMIT 1;
-- @ordered
FETCH ALL FROM scan;
SELECT k FROM counted ORDER BY k LIMIT 3 FOR UPDATE;
COMMIT;
-- @error 22012
SELECT 1 / (k - 11) FROM n ORDER BY k LIMIT 30;
UPDATE n SET k = 25 WHERE k = 3;
UPDATE n SET k = k + 10 WHERE k < 5 RETURNING *;
UPDATE counted SET k = k + 100 WHERE k BETWEEN 8 AND 11;
SELECT * FROM child JOIN counted USING (k) WHERE k > 30;
-- @error 23503
INSERT INTO child VALUES (1, 999);

INSERT INTO w VALUES ('', 1), ('B', 2), ('a', 3), ('m''\  ', 4), ('m''', 5), ('z', 6), ('é', 7), (NULL, 8);
INSERT INTO w_icu SELECT * FROM w;
SELECT * FROM w WHERE k >= 'm''\';
SELECT * FROM w WHERE k < 'b';
SELECT * FROM w WHERE k COLLATE "en-x-icu" < 'f';
SELECT * FROM w_icu WHERE k BETWEEN 'a' AND 'f';
SELECT * FROM w_icu WHERE k = 'é';
SELECT * FROM w JOIN w_icu x ON x.k = w.k COLLATE "C" WHERE x.k > 'a' AND x.k < 'f';
SELECT k FROM w ORDER BY k DESC LIMIT 5;
SELECT k FROM w_icu ORDER BY k LIMIT 4;

INSERT INTO d SELECT '2023-12-25'::date + 7 * g, g FROM generate_series(0, 12) g;
INSERT INTO d VALUES ('-infinity', -1), ('infinity', -2), ('0044-03-15 BC', -3), ('Feb 1 2024', -4),
  ('2024-01-31 23:59'::timestamp, -5), ('2024-02-29'::date + 1, -6);
INSERT INTO d (v) VALUES (-7);
SELECT v FROM d WHERE k = current_date;
SELECT v FROM d WHERE k < '2024-02-01 00:00:01'::timestamp AND k > '2024-01-31 23:00';
SELECT v FROM d WHERE k = ANY ('{2024-02-01,infinity}');
SELECT v FROM d WHERE k < date '2024-01-01';
SELECT v FROM d ORDER BY k LIMIT 5;
-- @error 22008
SELECT v FROM d WHERE k = '2024-02-30';
-- @error 22007
INSERT INTO d VALUES ('never', 0);

INSERT INTO c VALUES ('2024-01-01 11:59:59.5', 1), ('2024-01-01 11:59:59.4', 2), ('2024-01-01 13:00+09', 3);
INSERT INTO c SELECT '2024-01-01 23:59:59.6'::timestamp, 4;
INSERT INTO c VALUES ('2024-01-01', 5), ('2024-01-01 22:00', 6);
SELECT * FROM c WHERE k = '2024-01-01 12:00';
SELECT * FROM c WHERE k > '2024-01-01 11:59:59.5';

SET TimeZone = 'Asia/Kolkata';
SET DateStyle = 'SQL, DMY';
INSERT INTO i VALUES ('2024-01-01 05:00', 'a', '2024-01-01'), ('2024-01-01 06:00', 'b', '01/02/2024'),
  ('01/02/2024 05:30', 'c', NULL), (date '2024-01-01' + 1, 'd', NULL), ('2024-01-01 12:00Z', 'e', NULL);
INSERT INTO i SELECT k, 'from c' || v FROM c WHERE v <> 4;
SELECT * FROM i WHERE k < '2024-01-01 05:30';
SELECT * FROM i WHERE k >= '01/02/2024';
SELECT * FROM i WHERE k > timestamp '2024-01-01 05:00' AND k < date '2024-01-02';
SELECT * FROM c WHERE k = timestamptz '2024-01-01 07:30+00';
SELECT * FROM c WHERE k IN ('2024-01-01 07:30+00', '2030-01-01 00:00+00'::timestamptz);
SELECT * FROM c JOIN (SELECT '2024-01-01 07:30+00' UNION SELECT '2030-01-01Z'::timestamptz) AS t (x) ON k = x;
SELECT code FROM i JOIN c USING (k);
SELECT code FROM i ORDER BY k DESC LIMIT 4;
PREPARE twice AS SELECT i.code FROM d, i WHERE d.k = $1 AND i.k >= $1 AND i.k < '2024-01-01 06:00+00';
EXECUTE twice ('2024-01-01 23:00+00');
-- @error 23505
INSERT INTO i VALUES ('2030-01-01', 'a');
SET TimeZone = 'America/St_Johns';
UPDATE i SET k = k + interval '2 months' WHERE code = 'a';
INSERT INTO i VALUES ('2020-01-01', 'a') ON CONFLICT (code) DO UPDATE SET day = NULL RETURNING *;
DELETE FROM i WHERE code = 'b';
INSERT INTO i VALUES (now(), 'b'), ('now'::timestamptz + '1 hour', 'f');
SELECT code FROM i WHERE k > now() - interval '1 hour';
MERGE INTO i USING d ON i.k = d.k WHEN NOT MATCHED AND d.v BETWEEN 0 AND 9 THEN INSERT VALUES (d.k, 'day' || d.v);
SELECT code FROM i ORDER BY k;
RESET ALL;
-- @error 23503
INSERT INTO i VALUES ('2030-01-01', 'z', '2024-02-02');

INSERT INTO u VALUES ('7fffffff-ffff-ffff-ffff-ffffffffffff', 1), ('{80000000000000000000000000000000}', 2);
SELECT * FROM u WHERE k > '7fffffff-ffff-ffff-ffff-ffffffffffff';
INSERT INTO u (v) SELECT generate_series(3, 20);
SELECT count(*) FROM u;

CREATE FUNCTION code_at(at timestamptz) RETURNS text LANGUAGE sql STABLE AS 'SELECT code FROM i WHERE k = at';
CREATE FUNCTION code_of_day(at timestamptz) RETURNS text LANGUAGE plpgsql STABLE
AS $$ DECLARE midnight date := at; BEGIN RETURN (SELECT code FROM i WHERE k = midnight); END $$;
-- @cluster
SELECT shoal.route_function('code_at(timestamptz)', 'at', 'instants'),
       shoal.route_function('code_of_day(timestamptz)', 'at', 'instants');
SELECT code_at('2024-01-01 12:00+00');
-- @refused
SELECT code_of_day('2024-01-01 12:00+00');
