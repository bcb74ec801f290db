-- @include shop.sql
CREATE DOMAIN label AS varchar(9) COLLATE "C";
CREATE MATERIALIZED VIEW totals (who) WITH (fillfactor = 80) AS
SELECT c.name::label, sum(o.total) AS spent, max(o.total)::numeric(6, 1) AS "Most",
  array_agg(o.id ORDER BY o.id) AS ids, min(o.status COLLATE "POSIX") AS status
FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY 1;
SELECT * FROM totals ORDER BY who;
SELECT attname, format_type(atttypid, atttypmod), attcollation::regcollation::text, relkind, reloptions
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE attrelid = 'totals'::regclass AND attnum > 0 ORDER BY attnum;
INSERT INTO orders VALUES (4, 1, 8), (10, 1, 9), (2, 2, 1);
SELECT * FROM totals;
REFRESH MATERIALIZED VIEW totals;
SELECT * FROM totals;
CREATE MATERIALIZED VIEW IF NOT EXISTS totals AS TABLE orders;
-- @error 42P07
CREATE MATERIALIZED VIEW totals AS TABLE orders;
-- @error 42809
INSERT INTO totals VALUES ('x');

-- @error 55000
REFRESH MATERIALIZED VIEW CONCURRENTLY totals;
CREATE UNIQUE INDEX ON totals (who);
DELETE FROM orders WHERE customer_id IN (4, 5);
UPDATE orders SET total = total + 1;
REFRESH MATERIALIZED VIEW CONCURRENTLY totals WITH DATA;
SELECT * FROM totals;
-- @error 42601
REFRESH MATERIALIZED VIEW CONCURRENTLY totals WITH NO DATA;
REFRESH MATERIALIZED VIEW totals WITH NO DATA;
SELECT ispopulated, hasindexes FROM pg_matviews WHERE schemaname = current_schema;
-- @error 55000
SELECT * FROM totals;
-- @error 0A000
REFRESH MATERIALIZED VIEW CONCURRENTLY totals;
REFRESH MATERIALIZED VIEW totals;
BEGIN READ ONLY;
-- @error 25006
REFRESH MATERIALIZED VIEW totals;
ROLLBACK;

-- Over views, home tables, reference tables, other materialized views and single keys.
CREATE VIEW rich AS SELECT * FROM customers WHERE credit > (SELECT avg(credit) FROM customers);
CREATE MATERIALIZED VIEW later AS
WITH ranked AS (SELECT id, name, country, rank() OVER (ORDER BY credit) FROM rich)
SELECT r.*, c.name AS land, t.spent, (SELECT count(*) FROM notes) AS notes, ')' AS paren
FROM ranked r JOIN countries c ON c.code = r.country LEFT JOIN totals t ON t.who = r.name COLLATE "C"
WITH NO DATA;
CREATE MATERIALIZED VIEW stacked AS SELECT count(*), sum(spent) FROM totals;
CREATE VIEW spenders AS SELECT who, credit FROM totals JOIN customers ON name = who COLLATE "C";
CREATE MATERIALIZED VIEW of_one AS SELECT * FROM orders WHERE customer_id = 1;
CREATE MATERIALIZED VIEW of_two (a, b) AS
SELECT c.id, o.id FROM customers c, orders o WHERE c.id = 2 AND o.customer_id = 2;
REFRESH MATERIALIZED VIEW later;
REFRESH MATERIALIZED VIEW stacked;
REFRESH MATERIALIZED VIEW of_one;
REFRESH MATERIALIZED VIEW of_two;
SELECT * FROM later;
SELECT * FROM stacked, of_one, of_two;
SELECT * FROM spenders;

BEGIN;
DELETE FROM orders WHERE customer_id > 2;
REFRESH MATERIALIZED VIEW totals;
SAVEPOINT s;
DELETE FROM orders;
REFRESH MATERIALIZED VIEW CONCURRENTLY totals;
SELECT count(*) FROM totals;
ROLLBACK TO s;
CREATE MATERIALIZED VIEW undone AS SELECT count(*) FROM orders;
REFRESH MATERIALIZED VIEW undone;
SELECT * FROM totals, undone;
ROLLBACK;
SELECT *, to_regclass('undone') FROM totals;

CREATE MATERIALIZED VIEW timed AS SELECT id, now() AS at, max(now()) OVER () AS latest FROM customers;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT name, now() IS NULL FROM customers WHERE id = 3;
REFRESH MATERIALIZED VIEW timed;
SELECT count(*) FROM timed WHERE at = now() AND latest = now();
COMMIT;

-- A failed refresh keeps the old rows.
CREATE MATERIALIZED VIEW ratio AS SELECT 1 / (17 - count(*)) AS r FROM customers;
INSERT INTO customers VALUES (77, 'Ada');
-- @error 22012
REFRESH MATERIALIZED VIEW ratio;
SELECT * FROM ratio;
DROP MATERIALIZED VIEW ratio;

ALTER MATERIALIZED VIEW totals RENAME TO sums;
ALTER MATERIALIZED VIEW sums RENAME COLUMN spent TO paid;
ALTER MATERIALIZED VIEW sums SET (fillfactor = 90), ALTER who SET STATISTICS 10;
ALTER TABLE orders RENAME TO sales;
ALTER TABLE sales RENAME total TO price;
ALTER TABLE sales ADD COLUMN extra int;
REFRESH MATERIALIZED VIEW sums;
REFRESH MATERIALIZED VIEW of_one;
SELECT * FROM sums, of_one;
-- @error 0A000
ALTER TABLE sales ALTER price TYPE float8;
-- @error 2BP01
ALTER TABLE sales DROP price;
-- @error 2BP01
DROP TABLE sales;
-- @error 2BP01
DROP VIEW rich;
DROP TABLE sales CASCADE;
SELECT matviewname FROM pg_matviews WHERE schemaname = current_schema;

CREATE TEMP TABLE scratch (id int);
-- @error 0A000
CREATE MATERIALIZED VIEW failed AS SELECT * FROM customers JOIN scratch USING (id);
-- @error 0A000
CREATE MATERIALIZED VIEW failed AS WITH gone AS (DELETE FROM customers RETURNING *) TABLE gone;

-- A view that is older than its table's distribution keeps what it has.
CREATE TABLE events (k int, n int);
CREATE MATERIALIZED VIEW tally WITH (fillfactor = 50) AS SELECT count(*) AS c, sum(n) FROM events;
CREATE MATERIALIZED VIEW unfilled AS TABLE events WITH NO DATA;
CREATE UNIQUE INDEX tally_c ON tally (c);
ALTER MATERIALIZED VIEW tally CLUSTER ON tally_c;
COMMENT ON MATERIALIZED VIEW tally IS 'view';
COMMENT ON COLUMN tally.c IS 'column';
COMMENT ON INDEX tally_c IS 'index';
GRANT SELECT ON tally TO PUBLIC;
-- @cluster
SELECT shoal.distribute('events', 'k');
INSERT INTO events VALUES (1, 1), (2, 2), (3, 3), (4, 4), (42, 5);
SELECT * FROM tally;
SELECT relname, reloptions, relispopulated, obj_description(oid, 'pg_class'), col_description(oid, 1),
  has_table_privilege('public', oid, 'SELECT'),
  (SELECT indisclustered FROM pg_index WHERE indexrelid = oid)
FROM pg_class WHERE oid IN ('tally'::regclass, 'tally_c'::regclass, 'unfilled'::regclass);
REFRESH MATERIALIZED VIEW CONCURRENTLY tally;
REFRESH MATERIALIZED VIEW unfilled;
SELECT * FROM tally, unfilled;

CREATE TABLE pending (k int);
CREATE VIEW source AS TABLE pending;
CREATE MATERIALIZED VIEW base AS TABLE source;
CREATE VIEW on_base AS TABLE base;
-- @refused
SELECT shoal.distribute('pending', 'k');
-- @refused
CREATE OR REPLACE VIEW source AS SELECT k FROM events;
CREATE FUNCTION refresh_tally() RETURNS void LANGUAGE plpgsql
AS $$ BEGIN REFRESH MATERIALIZED VIEW tally; END $$;
-- @refused
SELECT refresh_tally();
