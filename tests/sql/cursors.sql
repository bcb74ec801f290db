-- @include shop.sql

BEGIN;
DECLARE one SCROLL CURSOR FOR SELECT id FROM orders WHERE customer_id = 1 ORDER BY id;
DECLARE two CURSOR FOR SELECT * FROM orders WHERE customer_id = 42 AND id = 2 FOR UPDATE;
FETCH 2 FROM one;
FETCH two;
UPDATE orders SET status = 'current' WHERE CURRENT OF two;
MOVE BACKWARD 1 IN one;
FETCH ALL one;
CLOSE one;
COMMIT;
TABLE orders;
-- @error 34000
FETCH two;
-- @error 25P01
DECLARE loose CURSOR FOR SELECT * FROM notes;

DECLARE held CURSOR WITH HOLD FOR SELECT id FROM orders WHERE customer_id = 1 ORDER BY id;
FETCH held;
DELETE FROM orders;
FETCH ALL held;
SELECT name FROM customers WHERE id = 42;
-- @simple
SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; RESET ALL;
-- @error 34000
FETCH held;
