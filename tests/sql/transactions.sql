-- @include shop.sql

BEGIN;
UPDATE customers SET credit = credit - 5 WHERE id = 1;
UPDATE customers SET credit = credit + 5 WHERE id = 42;
INSERT INTO notes VALUES (3, 'transfer');
SELECT id, credit FROM customers;
COMMIT;
START TRANSACTION;
DELETE FROM orders;
SELECT count(*) FROM orders;
ABORT;
SELECT count(*) FROM orders;

-- One shard's failure fails them all.
BEGIN;
UPDATE customers SET credit = 0;
-- @error 23505
INSERT INTO customers VALUES (42, 'again');
-- @error 25P02
SELECT name FROM customers WHERE id = 1;
-- @error 25P02
SET timezone = 'UTC';
COMMIT;
TABLE customers;

-- Savepoints, set before their shards are known.
BEGIN;
SAVEPOINT a;
UPDATE customers SET name = 'a' WHERE id = 1;
SAVEPOINT b;
UPDATE customers SET name = 'b' WHERE id = 42;
SAVEPOINT a;
UPDATE customers SET name = 'all';
ROLLBACK TO a;
TABLE customers;
RELEASE a;
-- @error 22012
SELECT 1 / id FROM customers;
ROLLBACK TO SAVEPOINT b;
TABLE customers;
-- @error 3B001
RELEASE missing;
ROLLBACK TO a;
UPDATE customers SET name = 'kept' WHERE id IN (0, 2, 42);
END;
TABLE customers;

COMMIT;
ROLLBACK;
-- @error 25P01
SAVEPOINT outside;
BEGIN;
BEGIN;
ROLLBACK;

BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
SELECT current_setting('transaction_isolation') FROM customers WHERE id = 1;
COMMIT AND CHAIN;
SHOW transaction_isolation;
-- @error 25006
UPDATE customers SET credit = 1 WHERE id = 42;
ROLLBACK;
BEGIN;
SET TRANSACTION ISOLATION LEVEL SERIALIZABLE;
SELECT current_setting('transaction_isolation') FROM customers WHERE id = 42;
COMMIT;
BEGIN;
SELECT name FROM customers WHERE id = 1;
-- @error 25001
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
ROLLBACK;
BEGIN;
-- @error 25001
VACUUM customers;
ROLLBACK;

-- A query string is one transaction, unless it says otherwise.
-- @simple
-- @error 22012
UPDATE customers SET credit = 1 WHERE id = 1; DELETE FROM orders; SELECT 1 / 0;
-- @simple
-- @error 22012
UPDATE customers SET credit = 2; COMMIT; DELETE FROM orders; SELECT 1 / 0;
-- @simple
-- @error 42601
DELETE FROM orders; SELEC 1;
-- @simple
-- @error 42703
SELECT 'é'; SELECT missing FROM customers WHERE id = 1;
-- @simple
DELETE FROM orders WHERE customer_id = 1;; BEGIN; DELETE FROM orders WHERE customer_id = 42;
ROLLBACK;
TABLE customers;
TABLE orders;

-- A shard that used a temporary table or NOTIFY cannot prepare.
BEGIN;
CREATE TEMP TABLE scratch (n int) ON COMMIT DROP;
INSERT INTO scratch VALUES (1);
NOTIFY changes;
UPDATE customers SET credit = 3;
COMMIT;
SELECT sum(credit) FROM customers;
