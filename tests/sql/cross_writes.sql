-- Writes whose rows come from other shards than they go to.
-- @include shop.sql

CREATE TYPE grade AS ENUM ('low', 'high');
CREATE DOMAIN code AS varchar(3);
CREATE TABLE ledger (
  account text, id bigint GENERATED ALWAYS AS IDENTITY, amount int DEFAULT 7, tag code,
  pad char(4), grade grade, marks int[], twice int GENERATED ALWAYS AS (amount * 2) STORED,
  PRIMARY KEY (account, id));
CREATE TABLE loose (k int, n int);
CREATE TABLE totals (country text PRIMARY KEY, credit bigint);
-- @cluster
SELECT shoal.distribute('ledger', 'account'), shoal.distribute('loose', 'k'),
  shoal.distribute('totals', 'country');

-- Ids are drawn in the source's order, and RETURNING keeps it.
INSERT INTO ledger (account, amount, tag, pad, grade, marks)
  SELECT name, credit, 'abc', 'x', 'high', '{1,NULL}' FROM customers ORDER BY id RETURNING *;
INSERT INTO ledger (account) SELECT body FROM notes ORDER BY id RETURNING id, amount;
INSERT INTO ledger (account, id) OVERRIDING SYSTEM VALUE SELECT name, id FROM customers WHERE id = 42;
INSERT INTO ledger (account, id) OVERRIDING USER VALUE
  SELECT name, 0 FROM customers WHERE id < 3 ORDER BY id RETURNING id;
INSERT INTO ledger (account, marks[2], marks[3]) SELECT max(name), 5, min(credit) FROM customers RETURNING marks;
INSERT INTO ledger (account, amount, twice, tag) VALUES
  ((SELECT min(name) FROM customers), DEFAULT, DEFAULT, 'a'),
  ('other', (SELECT count(*) FROM orders), DEFAULT, NULL), ('third', 1.5, DEFAULT, 12) RETURNING *;
-- @error 428C9
INSERT INTO ledger (account, id) SELECT name, id FROM customers;
-- @error 22001
INSERT INTO ledger (account, pad) SELECT name, 'too long' FROM customers WHERE id = 1;
-- @error 22001
INSERT INTO ledger (account, tag) VALUES ((SELECT min(name) FROM customers), 'long' || 'er');
-- @error 22P02
INSERT INTO ledger (account, grade) SELECT name, 'middle' FROM customers;
INSERT INTO ledger (account) SELECT name FROM customers WHERE false;
SELECT * FROM ledger ORDER BY account, id;

INSERT INTO loose SELECT credit, id % 3 FROM customers;
INSERT INTO loose (n) SELECT count(*) FROM loose;
INSERT INTO loose SELECT n, k FROM loose UNION ALL SELECT '77', NULL;
WITH RECURSIVE walk (k) AS (
    SELECT min(id) FROM customers UNION ALL SELECT id FROM customers JOIN walk ON id = k + 1)
  INSERT INTO loose SELECT k, -1 FROM walk;
TABLE loose;

-- ON CONFLICT.
INSERT INTO totals SELECT country, sum(credit) FROM customers WHERE country > '' GROUP BY 1 RETURNING *;
INSERT INTO totals AS t SELECT code, 1 FROM countries
  ON CONFLICT (country) DO UPDATE SET credit = t.credit + (SELECT count(*) FROM orders)
  RETURNING *, (SELECT name FROM countries WHERE code = t.country);
INSERT INTO totals SELECT country, 0 FROM customers WHERE country > '' ON CONFLICT DO NOTHING;
-- @error 21000
INSERT INTO totals SELECT country, 0 FROM customers WHERE country = 'fr'
  ON CONFLICT (country) DO UPDATE SET credit = 0;
-- @error 23505
INSERT INTO totals SELECT 'new' || id, 0 FROM customers UNION ALL SELECT 'jp', 0;
TABLE totals;

-- UPDATE and DELETE, with and without a primary key.
UPDATE customers c SET credit = t.credit FROM totals t WHERE t.country = c.country AND c.id > 10 RETURNING *;
UPDATE customers SET credit = credit - (SELECT avg(credit) FROM customers);
UPDATE customers c SET (name, credit) = (SELECT body, id FROM notes n WHERE n.id = c.id) WHERE id IN (1, 2);
UPDATE loose SET n = o.id FROM orders o WHERE o.total = loose.k AND o.status = 'paid' RETURNING k, n, total;
DELETE FROM loose WHERE NOT EXISTS (SELECT FROM customers WHERE id = loose.n) RETURNING *;
DELETE FROM loose USING notes WHERE notes.id = loose.k;
DELETE FROM orders WHERE (customer_id, id) IN (SELECT customer_id, id FROM orders ORDER BY total, 1 LIMIT 2);
UPDATE notes SET body = c.name FROM customers c WHERE c.id = notes.id + 2 RETURNING *;
UPDATE countries SET name = name || (SELECT count(*) FROM customers WHERE country = code);
SELECT c.id, k.name FROM customers c JOIN countries k ON k.code = c.country;
CREATE TEMP TABLE changes (id int, credit int);
INSERT INTO changes SELECT id, id * 100 FROM customers WHERE id BETWEEN 3 AND 9;
UPDATE customers c SET credit = x.credit FROM changes x WHERE x.id = c.id;
INSERT INTO loose SELECT * FROM changes;
DROP TABLE changes;
TABLE customers;
TABLE orders;
TABLE loose;

-- Every shard must see one result of a volatile subquery.
BEGIN;
UPDATE customers SET credit = (SELECT (random() * 1e9)::int);
SELECT count(DISTINCT credit) FROM customers;
UPDATE customers SET name = 'picked' WHERE id IN (SELECT id FROM customers ORDER BY random() LIMIT 5);
SELECT count(*) FROM customers WHERE name = 'picked';
WITH r AS (SELECT g AS k, (random() * 1e9)::int AS n FROM generate_series(1000, 1050) g),
     i AS (INSERT INTO loose SELECT * FROM r RETURNING *)
  SELECT count(*) FROM r JOIN i USING (k, n);
ROLLBACK;

-- MERGE.
MERGE INTO totals t USING (SELECT coalesce(country, 'none') AS country, count(*) AS n FROM customers GROUP BY 1) s
  ON t.country = s.country
  WHEN MATCHED AND s.n > 6 THEN DELETE
  WHEN MATCHED THEN UPDATE SET credit = s.n
  WHEN NOT MATCHED THEN INSERT VALUES (s.country, s.n);
MERGE INTO customers c USING (VALUES ('Cy', 1), ('New', 2), ('Newer', 3), ('Skip', 4)) v (name, n)
  ON c.name = v.name
  WHEN MATCHED THEN UPDATE SET credit = n
  WHEN NOT MATCHED AND n = 4 THEN DO NOTHING
  WHEN NOT MATCHED AND n = 2 THEN INSERT (name, id) VALUES (v.name, n + 500)
  WHEN NOT MATCHED THEN INSERT (id, name) VALUES (n + 600, v.name);
MERGE INTO notes n USING customers c ON n.id = c.id
  WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND c.id < 6 THEN INSERT VALUES (c.id, c.name);
-- @error 21000
MERGE INTO totals t USING customers c ON t.country <> c.country WHEN MATCHED THEN UPDATE SET credit = 0;
TABLE totals;
TABLE customers;
TABLE notes;

-- All parts of a statement see the rows as they were before it.
WITH gone AS (DELETE FROM orders WHERE status = 'new' RETURNING *),
     kept AS (INSERT INTO loose SELECT id, customer_id FROM gone RETURNING k)
  SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM gone), sum(k) FROM kept;
WITH added AS (INSERT INTO customers SELECT id + 1000, name FROM customers WHERE id < 5)
  UPDATE customers SET credit = -1 WHERE id > 10;
WITH changed (who) AS (UPDATE customers SET credit = 5 WHERE credit = -1 RETURNING name)
  INSERT INTO notes SELECT 100 + row_number() OVER (ORDER BY who), who FROM changed RETURNING *;
TABLE customers;
TABLE orders;
TABLE loose;

-- Rows that are locked.
SELECT id FROM customers ORDER BY credit DESC NULLS LAST, id LIMIT 3 OFFSET 1 FOR UPDATE;
SELECT c.name, o.id FROM customers c JOIN orders o ON o.customer_id = c.id ORDER BY 1, 2 LIMIT 4 FOR SHARE OF o;
SELECT * FROM loose ORDER BY k, n LIMIT 3 FOR NO KEY UPDATE NOWAIT;
SELECT name FROM customers WHERE name = 'Cy' LIMIT 21 FOR UPDATE;
SELECT name FROM customers ORDER BY name, id FOR UPDATE;
SELECT id FROM customers LIMIT 0 FOR UPDATE;
WITH next AS (SELECT id FROM customers ORDER BY id DESC LIMIT 2 FOR UPDATE SKIP LOCKED)
  UPDATE customers c SET credit = 0 FROM next WHERE c.id = next.id;
SELECT id FROM customers WHERE credit = 0;

-- Temporary tables and reference tables, too, are read as they were, and written for later parts.
CREATE TEMP TABLE queue AS SELECT id FROM customers;
WITH emptied AS (DELETE FROM queue RETURNING 1) INSERT INTO loose SELECT id % 1000, 0 FROM queue;
DROP TABLE queue;
WITH added AS (INSERT INTO countries VALUES ('nz', 'New Zealand') RETURNING code)
  INSERT INTO customers SELECT id + 2000, body, code FROM notes, added;
WITH changed AS (UPDATE totals SET credit = 1 WHERE country = 'absent' RETURNING 1)
  INSERT INTO totals SELECT 'absent', 1 WHERE NOT EXISTS (TABLE changed);
BEGIN;
UPDATE customers c SET credit = (WITH r AS (SELECT (random() * 1e9)::int x) SELECT x + c.id * 0 FROM r);
SELECT count(DISTINCT credit) FROM customers;
ROLLBACK;

CREATE TABLE waits (k int PRIMARY KEY, took interval minute);
-- @cluster
SELECT shoal.distribute('waits', 'k');
INSERT INTO waits SELECT id, '5' FROM notes;
INSERT INTO waits VALUES ((SELECT -count(*) FROM customers), '6'), (-100, '7');
TABLE waits;

-- A write needs the rights, and meets the policies, that it would on one server.
CREATE ROLE clerk;
GRANT SELECT ON notes TO clerk;
GRANT SELECT, UPDATE, DELETE ON waits TO clerk;
ALTER TABLE waits ENABLE ROW LEVEL SECURITY;
CREATE POLICY reads ON waits FOR SELECT USING (k > 3);
CREATE POLICY deletes ON waits FOR DELETE USING (true);
CREATE POLICY updates ON waits FOR UPDATE USING (k < 5);
SET ROLE clerk;
UPDATE waits SET took = (SELECT max(id) FROM notes) * interval '1 hour';
DELETE FROM waits USING notes WHERE k = id AND took < interval '1 hour';
RESET ROLE;
TABLE waits;
