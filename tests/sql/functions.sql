-- @include shop.sql
CREATE FUNCTION spent(who bigint, least_total numeric DEFAULT 0) RETURNS numeric LANGUAGE sql STABLE
  AS 'SELECT sum(total) FROM orders WHERE customer_id = who AND total >= least_total';
CREATE FUNCTION orders_of(who int) RETURNS TABLE (number int, land text) LANGUAGE sql
BEGIN ATOMIC
  SELECT o.id, l.name FROM orders o JOIN customers c ON c.id = o.customer_id
  LEFT JOIN countries l ON l.code = c.country WHERE c.id = $1; END;
CREATE PROCEDURE buy(price numeric, who bigint, INOUT number int DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE buyer customers; BEGIN
  SELECT * INTO STRICT buyer FROM customers WHERE id = who FOR UPDATE; SELECT
  coalesce(max(id), 0) + 1 INTO number FROM orders WHERE customer_id = buyer.id; INSERT
  INTO orders VALUES (who, number, price); RAISE NOTICE 'has spent %', spent(who); END $$;
CREATE FUNCTION reward(who bigint) RETURNS int LANGUAGE sql
  AS 'UPDATE customers SET credit = credit + 1 WHERE id = $1 RETURNING credit';
-- @refused
SELECT spent(1);
-- @cluster
SELECT shoal.route_function('spent(bigint, numeric)', 'who'),
  shoal.route_function('orders_of(int)', '$1'), shoal.route_function('reward(bigint)', 'who'),
  shoal.route_function('buy(numeric, bigint, int)', 'who', keyspace => 'integer');

SELECT spent(1);
SELECT spent(0), spent('0', 1);
SELECT spent(42) + credit FROM customers WHERE id = 42;
SELECT spent(least_total => 5, who => -1);
SELECT spent(NULL);
SELECT * FROM orders_of(1) ORDER BY number DESC;
SELECT count(*) FROM orders_of(42);
PREPARE list(int) AS SELECT * FROM orders_of($1);
EXECUTE list(3);
EXECUTE list(42);
CALL buy(3.5, 1);
CALL buy(who => 42, price => 1, number => NULL);
-- @error P0002
CALL buy(1, 999);
BEGIN;
CALL buy(2, 0);
CALL buy(2, -1);
SELECT reward(42);
ROLLBACK;

-- A shard key as the argument keeps each call with its row.
SELECT id, spent(id) FROM customers;
SELECT id, spent(c.id) FROM customers c ORDER BY 2, 1 LIMIT 5;
SELECT id FROM customers WHERE spent(id) > 10;
SELECT sum(spent(id)) FROM customers;
SELECT c.id, o.* FROM customers c, orders_of(c.id::int) o WHERE c.id IN (0, 1, 42);
SELECT reward(id) FROM customers WHERE country = 'fr';
UPDATE customers SET credit = spent(id) WHERE country = 'jp';
CREATE VIEW spending AS SELECT id, spent(id) FROM customers;
SELECT * FROM spending ORDER BY id;
-- @refusable
SELECT country, spent(max(id)) FROM customers GROUP BY country;
-- @refusable
SELECT a.id, spent(b.id) FROM customers a JOIN customers b ON a.credit = b.credit + 10;
-- @refusable
SELECT reward(id) FROM customers ORDER BY id LIMIT 2;
-- @refused
SELECT spent(credit) FROM customers;
-- @refused
SELECT spent(1) FROM customers;
-- @refused
SELECT spent(1), spent(0), spent(42);
-- @refused
SELECT spent(1 + 1);
-- @refused
SELECT spent(id) FROM notes;
-- @refused
INSERT INTO orders VALUES (1, 70, spent(0)), (0, 70, spent(1));
-- @refused
ALTER TABLE notes ADD n numeric DEFAULT spent(1);
-- @refused
COPY orders FROM STDIN WHERE spent(1) > 0;
-- @refused
CREATE TEMP TABLE scratch (n numeric DEFAULT spent(1));
-- @refused
DO $$ BEGIN PERFORM reward(1); END $$;
-- @refused
CREATE TABLE kept AS SELECT spent(1);
CREATE TABLE kept AS SELECT id, spent(id) FROM customers;
TABLE kept;
TABLE customers;
TABLE orders;

-- The route follows the function, and the body is judged as it is now.
ALTER FUNCTION reward RENAME TO praise;
SELECT praise(1);
CREATE OR REPLACE FUNCTION praise(who bigint) RETURNS int LANGUAGE sql
  AS 'SELECT max(credit) FROM customers WHERE id <= who';
-- @refused
SELECT praise(1);
CREATE OR REPLACE FUNCTION praise(who bigint) RETURNS int LANGUAGE sql
  AS 'SELECT credit FROM customers, notes WHERE customers.id = who';
-- @refused
SELECT praise(1);
DROP FUNCTION praise;
CREATE FUNCTION praise(who bigint) RETURNS int LANGUAGE sql
  AS 'SELECT credit FROM customers WHERE id = who';
-- @refused
SELECT praise(1);
CREATE FUNCTION spent(a int, b int, c int) RETURNS int LANGUAGE sql RETURN a + b + c;
SELECT spent(1, 2, 3), spent(1);
-- @cluster
SELECT shoal.route_function('spent(bigint, numeric)', NULL);
-- @refused
SELECT spent(1);
