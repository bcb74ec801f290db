-- @include shop.sql
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE kinds (k int, code varchar(5) COLLATE "C", pad char(3), amount positive, mood mood,
  tags varchar(2)[], at timestamp(1), bits bit(3));
-- @cluster
SELECT shoal.distribute('kinds', 'k');
INSERT INTO kinds VALUES (1, 'b', 'x', 1, 'sad', '{a,bc}', '2020-01-01 1:02:03.4', '101'),
  (2, 'B', 'yy', 2, 'glad', '{}', NULL, '000'), (3, 'é', NULL, NULL, NULL, NULL, NULL, NULL),
  (4, 'a', 'zzz', 4, 'glad', '{{a},{b}}', 'infinity', '111');
CREATE VIEW layouts AS
SELECT relname, relkind, relpersistence, reloptions, attnum, attname,
  format_type(atttypid, atttypmod) AS type, attcollation::regcollation::text AS collated
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE attnum > 0 AND relname LIKE 'new%' AND pg_table_is_visible(c.oid);

CREATE TABLE new_kinds AS TABLE kinds;
SELECT * FROM new_kinds ORDER BY code;
CREATE UNLOGGED TABLE new_totals (who, "How Much") WITH (fillfactor = 70) AS
SELECT c.name, sum(o.total), count(*), 'text' AS unknown, NULL AS nothing
FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY 1 WITH DATA;
SELECT * FROM new_totals;
CREATE TABLE new_top USING heap AS (SELECT id, credit FROM customers ORDER BY credit DESC, id LIMIT 3);
SELECT array_agg(id) FROM new_top;
CREATE TABLE new_ids (a, b) AS SELECT c.id, n.id FROM customers c JOIN notes n USING (id) -- Remark.
;
SELECT * FROM new_ids;
CREATE TABLE new_one AS SELECT * FROM orders WHERE customer_id = 1;
CREATE TABLE new_two AS SELECT * FROM orders WHERE customer_id = 2;
CREATE TABLE new_three AS SELECT count(*) FROM orders WHERE customer_id = 3;
CREATE TABLE new_four AS SELECT * FROM orders WHERE customer_id = 42 ORDER BY id DESC LIMIT 1;
SELECT * FROM new_one UNION ALL TABLE new_two UNION ALL TABLE new_four;
SELECT * FROM new_three;
CREATE TABLE new_rows AS SELECT c FROM customers c;
SELECT (c).* FROM new_rows;
CREATE TABLE new_none AS SELECT * FROM kinds WHERE k < 0;
CREATE TABLE new_empty AS SELECT * FROM kinds WITH NO DATA;
SELECT count(*) FROM new_empty;
SELECT country, count(*) AS n INTO new_counts FROM customers GROUP BY 1;
WITH big AS (SELECT id FROM customers WHERE credit > 90)
SELECT id INTO UNLOGGED TABLE new_union FROM big UNION SELECT customer_id FROM orders;
SELECT * FROM new_union;
SELECT id, total INTO TEMP new_temporary FROM orders;
SELECT * FROM new_temporary;
CREATE TABLE new_mixed AS SELECT t.total, c.name FROM new_temporary t JOIN customers c USING (id);
SELECT * FROM new_mixed;
CREATE TABLE new_kept AS SELECT * FROM new_temporary;
SELECT * FROM new_kept;
CREATE TABLE new_shape AS SELECT * FROM new_temporary WITH NO DATA;
SELECT * FROM layouts ORDER BY relname, attnum;
ALTER TABLE new_kinds ADD PRIMARY KEY (k);
SELECT k, name FROM new_kinds JOIN customers ON id = k;

CREATE TABLE IF NOT EXISTS new_top AS SELECT 1 / (id - id) FROM customers;
CREATE TEMP TABLE IF NOT EXISTS new_temporary AS TABLE customers;
CREATE TABLE IF NOT EXISTS new_maybe AS TABLE customers;
SELECT count(*) FROM new_top;
-- @error 42P07
CREATE TABLE new_top AS TABLE customers;
-- @error 42701
CREATE TABLE failed AS SELECT id, id FROM customers;
-- @error 42601
CREATE TABLE failed (a, b) AS SELECT id FROM customers;
-- @error 42703
SELECT id INTO failed FROM customers WHERE missing;
-- @error 42P16
CREATE TABLE failed ON COMMIT DROP AS TABLE customers;
-- @error 42P16
CREATE TABLE failed AS SELECT ROW(id, name) FROM customers;
-- @error 3F000
CREATE TABLE missing.failed AS TABLE customers;
-- @error 22012
CREATE TABLE failed AS SELECT 1 / (count(*) - 16) FROM customers;
SELECT to_regclass('failed');
BEGIN READ ONLY;
-- @error 25006
CREATE TABLE failed AS TABLE customers;
ROLLBACK;

-- An outer join puts NULL in a domain that allows none. With a NOT VALID constraint, the column
-- is gathered as the base type.
CREATE DOMAIN required AS varchar(3) COLLATE "C" NOT NULL;
CREATE DOMAIN unchecked AS varchar(3) NOT NULL DEFAULT 'x';
ALTER DOMAIN unchecked ADD CHECK (VALUE <> '') NOT VALID;
CREATE TABLE labels (k int, label required, mark unchecked);
-- @cluster
SELECT shoal.distribute('labels', 'k');
INSERT INTO labels VALUES (1, 'a'), (2, 'B'), (3, 'c');
CREATE TABLE new_outer AS
SELECT a.k, b.label, b.mark FROM kinds a LEFT JOIN labels b ON b.k = a.k + 1;
CREATE MATERIALIZED VIEW new_outer_view AS
SELECT a.k, b.label, b.mark FROM kinds a LEFT JOIN labels b USING (k);
SELECT * FROM new_outer UNION ALL TABLE new_outer_view;
DELETE FROM labels WHERE k = 1;
REFRESH MATERIALIZED VIEW new_outer_view;
SELECT * FROM new_outer_view;
SELECT * FROM layouts WHERE relname LIKE 'new_outer%' ORDER BY relname, attnum;

-- The new table hides one that the query reads.
BEGIN;
CREATE TEMP TABLE notes ON COMMIT DROP AS SELECT body, name FROM notes JOIN customers USING (id);
CREATE TEMP TABLE orders ON COMMIT DROP AS SELECT max(total) FROM orders;
CREATE TEMP TABLE cleared ON COMMIT DELETE ROWS AS TABLE customers;
SELECT * FROM notes, orders;
SELECT count(*) FROM cleared;
COMMIT;
SELECT count(*) FROM cleared;
SELECT count(*) FROM orders;

BEGIN;
INSERT INTO customers VALUES (77, 'New'), (78, 'Newer');
CREATE TABLE kept AS TABLE customers;
SAVEPOINT s;
CREATE TABLE undone AS SELECT * FROM kept JOIN orders USING (id);
ROLLBACK TO s;
COMMIT;
SELECT count(*), to_regclass('undone') FROM kept;

BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT name, now() IS NULL FROM customers WHERE id = 3;
CREATE TABLE timed AS SELECT id, now() AS at, max(now()) OVER () AS latest FROM customers;
SELECT count(*) FROM timed WHERE at = now() AND latest = now();
CREATE TABLE locked AS SELECT * FROM customers ORDER BY id LIMIT 3 FOR UPDATE;
COMMIT;
SELECT * FROM locked;

-- @refused
CREATE TABLE failed AS WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone;
-- @refused
CREATE TABLE failed AS SELECT FROM orders;
