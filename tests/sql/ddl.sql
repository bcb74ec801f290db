-- @include shop.sql

SELECT * FROM customers WHERE id = 1;
ALTER TABLE customers ADD COLUMN vip boolean NOT NULL DEFAULT false;
SELECT * FROM customers WHERE id = 1;
ALTER TABLE customers ALTER credit TYPE numeric(8, 1);
SELECT * FROM customers WHERE id = 1;
ALTER TABLE customers RENAME id TO number;
SELECT name FROM customers WHERE number = 42 ORDER BY 1;
ALTER TABLE customers RENAME TO clients;
SELECT * FROM clients;
-- @error 42P01
SELECT * FROM customers WHERE id = 1;
CREATE INDEX ON orders (status);
CREATE UNIQUE INDEX CONCURRENTLY one_name ON clients (number, name);
DROP INDEX CONCURRENTLY one_name;
COMMENT ON TABLE orders IS 'sharded';
SELECT obj_description('orders'::regclass);
CREATE TABLE IF NOT EXISTS orders (x int);
DROP TABLE IF EXISTS missing;
VACUUM ANALYZE orders;
ANALYZE notes;
REINDEX TABLE orders;

-- Only one shard has a row that breaks the constraint, and none may keep it.
-- @error 23514
ALTER TABLE clients ADD CONSTRAINT modest CHECK (credit < 400);
UPDATE clients SET credit = 1000;

BEGIN;
CREATE TABLE visits (customer_id bigint);
ALTER TABLE visits ADD FOREIGN KEY (customer_id) REFERENCES clients;
-- @cluster
SELECT shoal.distribute('visits', 'customer_id');
INSERT INTO visits VALUES (42);
COMMIT;
-- @error 23503
ALTER TABLE visits ADD FOREIGN KEY (customer_id) REFERENCES clients NOT VALID, ADD n int DEFAULT 999,
  ADD FOREIGN KEY (customer_id, n) REFERENCES orders;
DROP TABLE visits;

-- A migration: DDL and DML in one transaction, with a lock held across it.
SELECT pg_advisory_lock(7);
BEGIN;
LOCK TABLE orders IN SHARE ROW EXCLUSIVE MODE;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE reviews (dropped int, customer_id bigint, id int, mood mood, moods mood[]);
ALTER TABLE reviews DROP dropped;
-- @cluster
SELECT shoal.distribute('reviews', 'customer_id');
INSERT INTO reviews VALUES (0, 1, 'sad', '{sad}'), (1, 1, 'glad', '{glad,sad}'), (42, 1, NULL, '{}');
ALTER TABLE reviews ADD PRIMARY KEY (customer_id, id);
ALTER TABLE reviews ADD FOREIGN KEY (customer_id) REFERENCES clients DEFERRABLE INITIALLY DEFERRED;
COMMIT;
SELECT pg_advisory_unlock(7);
SELECT * FROM reviews;
SELECT * FROM reviews WHERE customer_id = 1;
ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad';
UPDATE reviews SET mood = 'calm' RETURNING mood;

BEGIN;
INSERT INTO reviews VALUES (0, 2), (777, 1);
-- @error 23503
COMMIT;
ALTER TABLE reviews DISABLE TRIGGER ALL;
INSERT INTO reviews VALUES (777, 1), (778, 1);
ALTER TABLE reviews ENABLE TRIGGER ALL;
TABLE reviews;

BEGIN;
ALTER TABLE orders DROP status;
SELECT * FROM orders WHERE customer_id = 1;
DROP TABLE reviews;
ROLLBACK;
SELECT * FROM orders WHERE customer_id = 1;
TABLE reviews;

-- @simple
ALTER TABLE orders ADD memo text; UPDATE orders SET memo = id; SELECT memo FROM orders;
-- @error 0A000
TRUNCATE clients;
TRUNCATE clients CASCADE;
SELECT count(*) FROM orders;

-- A new table under an old name starts on the home shard.
DROP TABLE orders;
CREATE TABLE orders (customer_id int);
INSERT INTO orders VALUES (1), (0), (42);
SELECT * FROM orders ORDER BY 1;
CREATE TABLE copied AS SELECT * FROM orders;
SELECT * FROM copied ORDER BY 1;

-- A shard key can be dropped only on the way to dropping its table.
CREATE TABLE shelves (id int PRIMARY KEY, shop int);
CREATE TABLE books (id int PRIMARY KEY, shop int, shelf int REFERENCES shelves);
-- @cluster
SELECT shoal.distribute('shelves', 'shop'), shoal.distribute('books', 'shop');
INSERT INTO shelves SELECT n, n FROM generate_series(1, 9) n;
INSERT INTO books SELECT id, shop, id FROM shelves;
-- @refused
ALTER TABLE shelves DROP shop;
BEGIN;
ALTER TABLE shelves DROP shop;
SAVEPOINT keyless;
-- @refused
SELECT count(*) FROM shelves;
ROLLBACK TO keyless;
-- @refused
INSERT INTO shelves VALUES (10);
ROLLBACK;
SELECT count(*) FROM books JOIN shelves ON shelves.id = shelf;
BEGIN;
ALTER TABLE shelves DROP shop;
ALTER TABLE books DROP shop;
DROP TABLE books, shelves;
COMMIT;
