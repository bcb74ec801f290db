-- Values must cross between shards unchanged. Rows come in pairs: n and n + 4 are alike.
CREATE TYPE size AS ENUM ('s', 'l');
ALTER TYPE size ADD VALUE 'm' BEFORE 'l';
CREATE TYPE parcel AS (size size, label text, marks int[]);
CREATE TYPE span AS RANGE (subtype = float8);
CREATE DOMAIN required AS varchar(3) NOT NULL;
CREATE DOMAIN pair AS int[];
CREATE DOMAIN positive AS int;
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
CREATE TABLE odd (
  id int PRIMARY KEY, grid int[], words text[], size size, sizes size[], parcel parcel,
  parcels parcel[], required required, pair pair, positive positive, days daterange, span span,
  spans int4multirange, json json, jsonb jsonb, padded char(4), byte "char", name name, bits bit(3),
  varbits varbit, money money, double float8, single real, exact numeric, day date, at timestamptz,
  clock timetz, took interval, bytes bytea, address inet, point point, boxes box[], xml xml,
  terms tsvector, word text, blind text COLLATE blind);
-- @cluster
SELECT shoal.distribute('odd', 'id');
INSERT INTO odd SELECT n + shift, grid::int[], words::text[], size::size, sizes::size[], parcel::parcel,
  ARRAY[parcel::parcel, NULL], required, pair::pair, positive, days::daterange, span::span,
  spans::int4multirange, json::json, json::jsonb, padded, byte::"char", word::name, bits::bit(3),
  varbits::varbit, money::numeric::money, double::float8, single::real, exact::numeric, day::date,
  at::timestamptz, clock::timetz, took::interval, bytes::bytea, address::inet, point(n, 0.1),
  ARRAY[box '(1,1),(0,0)', box(point(n, n))], ('<?xml version="1.0"?>' || xmlelement(name a, word))::xml, word::tsvector, word, word
FROM (VALUES
  (1, '{{1,2},{3,NULL}}', '{"a,b","\"",NULL,"NULL",""}', 'l', '{l,s}', '(m,"a ""b"", (c)","{1}")', 'abc',
   '{1,2}', -1, '[2024-01-02,2024-03-04)', '(0.1,0.30000000000000004]', '{[1,3),[5,7)}',
   '{"b": 1,  "a": 1.0, "b": 2}', 'a', 'a', '101', '1', '-1234.56', '0.30000000000000004', '1.0000001',
   '1.500', '2024-01-02', '2024-10-27 00:30+00', '12:00+05:45', '-1 year 2 days -03:00', '\x005c27',
   '10.0.0.2', 'é'),
  (2, '[0:1]={7,8}', '{}', 'm', '{}', '(,,)', '', '{}', 2, 'empty', '(,)', '{}',
   'null', ' ab', '\351', '010', '', '9.99', '0.3', '1.0000002',
   'NaN', '0044-03-15 BC', '2024-10-27 01:30+00', '12:00-03', '1 mon', '\x', '9.0.0.0/8', 'E'),
  (3, '{}', '{é}', 's', '{m,NULL}', '(s,"",{})', 'é', '{NULL}', 3, '(,2000-01-01)', '[1e-300,1e300]', '{(,0)}',
   '[1e2, "\u00e9"]', 'abcd', 'Z', '111', '0001', '10', '5e-324', '-Infinity',
   '-1e-20', 'infinity', '1880-01-01 00:00+00', '24:00+00', '29 days 25:00:00.000001', '\xff', '::1', 'ÿz'),
  (4, NULL, NULL, NULL, NULL, NULL, 'z', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
   NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL))
  AS v (n, grid, words, size, sizes, parcel, required, pair, positive, days, span, spans, json, padded, byte,
    bits, varbits, money, double, single, exact, day, at, clock, took, bytes, address, word),
  (VALUES (0), (4)) AS copies (shift);
-- Row 1 breaks this, so a stored value must not be checked again.
ALTER DOMAIN positive ADD CHECK (VALUE > 0) NOT VALID;

-- Every type at once.
SELECT * FROM odd ORDER BY id DESC;
SELECT *, count(*) OVER () FROM odd;
SELECT * FROM odd a LEFT JOIN odd b ON b.id = a.id + 3;
SELECT a, b, to_jsonb(b), b IS NULL FROM odd a LEFT JOIN odd b ON b.id = a.id + 3;
SELECT json_agg(odd ORDER BY id), array_agg(odd ORDER BY id) FROM odd WHERE positive > 0;
SELECT pg_typeof(a.required), pg_typeof(b.pair), pg_typeof(a.byte), pg_collation_for(b.name),
  pg_collation_for(a.blind) FROM odd a JOIN odd b ON b.id = a.id + 7;

-- Arrays, composites, domains, enums and ranges.
SELECT grid, array_dims(grid), words FROM odd ORDER BY grid DESC, id;
SELECT grid, words, pair, boxes::text, count(*) FROM odd GROUP BY 1, 2, 3, 4;
SELECT a.id, b.id, b.grid[0], b.grid[2][1], b.pair[1] FROM odd a JOIN odd b USING (grid, words, pair);
SELECT size, sizes FROM odd ORDER BY size, id;
SELECT sizes, max(size), min(sizes) FROM odd GROUP BY sizes ORDER BY sizes;
SELECT a.id, b.id FROM odd a JOIN odd b ON a.size = ANY (b.sizes) AND a.size > b.size;
SELECT parcel, parcels FROM odd ORDER BY parcel, id;
SELECT parcel, parcel IS NULL, (parcel).*, count(*) FROM odd GROUP BY parcel, parcels;
SELECT a.id, b.id, (b.parcels[1]).label FROM odd a JOIN odd b USING (parcel);
SELECT required, positive, count(*) FROM odd GROUP BY 1, 2 ORDER BY 1;
SELECT a.id, b.required, b.positive FROM odd a LEFT JOIN odd b ON b.positive = a.positive AND b.id > a.id;
SELECT days, span, spans, count(*) FROM odd GROUP BY 1, 2, 3 ORDER BY span;
SELECT a.id, b.id FROM odd a JOIN odd b ON a.days && b.days AND a.span @> b.double;

-- Anonymous records have no input function.
SELECT ROW(size, word) AS r FROM odd ORDER BY r, id;
SELECT (size, (grid, padded)), count(*) FROM odd GROUP BY 1;
SELECT a.r, b.r FROM (SELECT DISTINCT (size, word) AS r FROM odd) a
  JOIN (SELECT (size, word) AS r FROM odd) b USING (r);
SELECT array_agg((id, size) ORDER BY id), json_agg((id, size) ORDER BY id) FROM odd;
SELECT to_json(s) FROM (SELECT size, count(*) AS "How many" FROM odd GROUP BY size) s;

-- Types without equality, and types that a careless cast cuts short.
SELECT json, point, xml FROM odd ORDER BY jsonb, id;
SELECT lag(xml) OVER (ORDER BY id)::text FROM odd;
SELECT xmlconcat(a.xml, b.xml)::text, CASE WHEN a.id < b.id THEN b.xml END::text
FROM odd a JOIN odd b ON b.id = a.id + 4;
SELECT jsonb, min(json::text), count(*) FROM odd GROUP BY jsonb;
SELECT padded, octet_length(padded), byte, name, bits, varbits FROM odd ORDER BY padded, id;
SELECT padded, byte, name, bits, varbits, count(*) FROM odd GROUP BY 1, 2, 3, 4, 5 ORDER BY byte;
SELECT max(padded), bit_or(bits), sum(money), max(money), max(address), sum(exact) FROM odd WHERE id <> 2;
SELECT * FROM (SELECT id, padded, byte, name, bits, varbits, money FROM odd) a
  JOIN (SELECT padded, byte, name, bits, varbits, money FROM odd) b USING (padded, byte, name, bits, varbits, money);
SELECT money, exact, address, terms, bytes, count(*) FROM odd GROUP BY 1, 2, 3, 4, 5 ORDER BY money;

-- Values that are equal and print differently.
SELECT count(DISTINCT blind), count(DISTINCT round(1, id)), count(DISTINCT (id - 4) * 0::float8),
  count(DISTINCT CASE WHEN id < 4 THEN interval '1 day' ELSE '24 hours' END) FROM odd;
SELECT count(*) FROM odd GROUP BY blind;
SELECT a.id, b.id FROM odd a JOIN odd b USING (blind);

-- Settings under which text loses something.
SET extra_float_digits = 0;
SELECT id, double, single FROM odd ORDER BY double, id;
SELECT double, single, span, count(*) FROM odd GROUP BY 1, 2, 3;
SELECT a.id, b.id, a.double - 0.3, upper(b.span) - 0.3 FROM odd a JOIN odd b USING (double);
SELECT count(DISTINCT (single, size)), count(DISTINCT ARRAY[double]), max(double) - 0.3 FROM odd;
RESET extra_float_digits;
SET DateStyle = 'German';
SET IntervalStyle = sql_standard;
SET TimeZone = 'Europe/Dublin';
SET bytea_output = escape;
SELECT id, day, at, clock, took, bytes FROM odd ORDER BY at, id;
SELECT day, days, at, clock, took, bytes, count(*) FROM odd GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY day;
SELECT a.id, b.id, extract(epoch FROM b.at), b.at::date FROM odd a JOIN odd b USING (at, day, took);
SET DateStyle = 'SQL, DMY';
-- Its abbreviation, IST, is read as Israel's.
SET TimeZone = 'Asia/Kolkata';
SELECT extract(epoch FROM min(at)), extract(epoch FROM max(at)), max(days::text), sum(took) FROM odd;
SELECT a.id, extract(epoch FROM b.at), (b.at, b.day) FROM odd a JOIN odd b ON b.id = a.id + 4;
-- Dates in arrays and rows travel as text, which only some styles read back.
CREATE TABLE diary (id int PRIMARY KEY, days date[], times timestamp[], stays daterange[],
  waits interval[], costs money[], blobs bytea[], rings circle[]);
-- @cluster
SELECT shoal.distribute('diary', 'id');
INSERT INTO diary SELECT n, '{2024-01-02,0044-03-15 BC,0001-02-03,123456-01-02}',
  '{2024-01-02 03:04:05.6,0044-03-15 BC,0001-02-03,123456-01-02}', '{"[2024-01-02,2024-03-04)"}',
  '{-1 year 2 days -03:00,-1 day -02:00,-1 day +02:00,-1 mon,1 mon -0.5 sec}', '{-1234.56}',
  ARRAY['\x005c27ff'::bytea], ARRAY[circle(point(0, 0), 0.1::float8 + 0.2)]
FROM generate_series(1, 8) n;
SELECT days, times, stays, waits, costs, blobs, rank() OVER (ORDER BY id) FROM diary;
ALTER TABLE diary ADD pages xml[];
-- @refused
SELECT pages, rank() OVER (ORDER BY id) FROM diary;
SET DateStyle = 'SQL, MDY';
SET IntervalStyle = postgres_verbose;
SELECT days, times, stays, waits, rank() OVER (ORDER BY id) FROM diary;
SET DateStyle = 'German, DMY';
SET IntervalStyle = iso_8601;
SELECT days, times, stays, waits, rank() OVER (ORDER BY id) FROM diary;
SET DateStyle = 'Postgres, DMY';
SELECT days, stays, rank() OVER (ORDER BY id) FROM diary;
SET DateStyle = 'Postgres, MDY';
SELECT days, stays, rank() OVER (ORDER BY id) FROM diary;
-- @refused
SELECT times, rank() OVER (ORDER BY id) FROM diary;
SET DateStyle = 'ISO, YMD';
SELECT days, times, stays, rank() OVER (ORDER BY id) FROM diary;
SET DateStyle = 'German, MDY';
SELECT day, days, at::timestamp, rank() OVER (ORDER BY id) FROM odd;
-- @refused
SELECT days[1], rank() OVER (ORDER BY id) FROM diary ORDER BY id LIMIT 2;
-- @refused
SELECT times, rank() OVER (ORDER BY id) FROM diary;
-- @refused
SELECT stays, rank() OVER (ORDER BY id) FROM diary;
SET DateStyle = 'SQL, YMD';
-- @refused
SELECT days, rank() OVER (ORDER BY id) FROM diary;
SET xmloption = document;
-- @refused
SELECT xml, rank() OVER (ORDER BY id) FROM odd;
SET extra_float_digits = 0;
-- @refused
SELECT rings, rank() OVER (ORDER BY id) FROM diary;
SET array_nulls = off;
-- @refused
SELECT a.id, b.words, b.words[3] IS NULL, b.word IS NULL FROM odd a JOIN odd b ON b.id = a.id + 4;
RESET ALL;

-- The arms of a recursive query must agree in their type modifiers.
CREATE TABLE sized (id int PRIMARY KEY, code varchar(10), padded char(3), price numeric(6, 2),
  took interval minute, at timestamp(1), codes varchar(2)[]);
-- @cluster
SELECT shoal.distribute('sized', 'id');
INSERT INTO sized SELECT n, 'v ' || n || ' ', n, n / 3.0, n * interval '100 s',
  timestamp '2024-01-02' + n * interval '0.26 s', ARRAY[n, NULL] FROM generate_series(1, 8) n;
SELECT *, rank() OVER (ORDER BY id) FROM sized;
WITH RECURSIVE r (code, price, codes, n) AS (
  SELECT 'v1'::varchar(10), 1::numeric(6, 2), '{}'::varchar(2)[], 1
  UNION ALL SELECT s.code, s.price, s.codes, n + 1 FROM r JOIN sized s ON s.id = n + 2 WHERE n < 4)
SELECT * FROM r;

-- Reading a column takes no right to the schema of its type.
CREATE SCHEMA closed;
CREATE TYPE closed.mood AS ENUM ('sad', 'glad');
CREATE TABLE moody (id int PRIMARY KEY, mood closed.mood, moods closed.mood[], n int);
-- @cluster
SELECT shoal.distribute('moody', 'id');
INSERT INTO moody VALUES (1, 'sad', '{sad}', 2), (2, 'glad', '{}', 3), (3, NULL, NULL, 4);
CREATE ROLE outsider;
GRANT SELECT ON moody, sized TO outsider;
SET ROLE outsider;
SELECT m.mood, s.id FROM moody m JOIN sized s ON s.id = m.n ORDER BY 2;
-- @refused
SELECT m.moods, s.id FROM moody m JOIN sized s ON s.id = m.n ORDER BY 2;
RESET ROLE;

SET client_encoding = 'LATIN1';
SELECT word, words FROM odd ORDER BY word, id;
SELECT word, parcel, max(name), count(*) FROM odd GROUP BY 1, 2;
SELECT a.word, b.required FROM odd a JOIN odd b USING (word) WHERE a.word <> U&'\00FFz';
SET client_encoding = 'KOI8R';
SELECT chr(1078) || size, count(*) FROM odd GROUP BY 1 ORDER BY 1;
-- @error 22P05
SELECT max(word) FROM odd;
RESET client_encoding;
