-- @include shop.sql
CREATE SCHEMA other;
CREATE TABLE other.customers (id bigint, name text);
CREATE TABLE "Customers" ("Id" int, id int);
CREATE TABLE "odd ""name""; --" ("the key" int, v text);
-- @cluster
SELECT shoal.distribute('"Customers"', 'Id'), shoal.distribute('"odd ""name""; --"', 'the key');
INSERT INTO other.customers VALUES (1, 'other one'), (2, 'other two'), (42, 'other answer');
INSERT INTO "Customers" VALUES (1, 0), (0, 1), (42, 2), (2, 42);
INSERT INTO "odd ""name""; --" VALUES (0, 'a'), (1, 'b'), (42, 'c');

SELECT name FROM CUSTOMERS WHERE ID = 1;
SELECT * FROM "Customers" WHERE "Id" = 1;
SELECT * FROM "Customers" WHERE Id = 1;
SELECT * FROM "odd ""name""; --" WHERE "the key" = 42;
SELECT name FROM postgres.public.customers WHERE id = 1;
SELECT name FROM ONLY customers WHERE id = 1;
SELECT * FROM "Customers" AS c (id, "Id") WHERE "Id" = 1;
SELECT * FROM (SELECT credit AS id, name FROM customers) c WHERE id = 10;
SELECT * FROM orders AS customers WHERE customers.id = 1;

-- The same text names another table as the path changes.
SELECT name FROM customers WHERE id = 1;
SET search_path = other, public;
SELECT name FROM customers WHERE id = 1;
SELECT name FROM public.customers WHERE id = 1;
SELECT set_config('search_path', '', false);
-- @error 42P01
SELECT name FROM customers WHERE id = 1;
RESET search_path;
BEGIN;
SET LOCAL search_path = missing, "other";
SELECT name FROM customers WHERE id = 1;
COMMIT;
SELECT name FROM customers WHERE id = 1;

-- A schema named after the user comes first on the default path.
CREATE SCHEMA postgres;
CREATE TABLE postgres.customers (id int, name text);
SELECT name FROM customers WHERE id = 1;
DROP SCHEMA postgres CASCADE;

WITH customers AS (SELECT 1 AS id, 'shadow' AS name) SELECT * FROM customers;
WITH customers AS (SELECT 1 AS id) SELECT name FROM public.customers;
WITH customers AS (SELECT * FROM customers WHERE id = 42) SELECT name FROM customers ORDER BY 1;
WITH orders AS (SELECT 1) UPDATE orders SET status = 'shadowed' WHERE customer_id = 1;

CREATE TEMP TABLE customers (id int, name text);
INSERT INTO customers VALUES (1, 'temporary'), (42, 'too');
SELECT name FROM customers WHERE id = 1;
SELECT name FROM public.customers WHERE id = 1;
DROP TABLE customers;
SELECT name FROM customers WHERE id = 1;

CREATE VIEW paid AS SELECT customer_id AS who, total FROM orders WHERE status = 'paid';
CREATE VIEW how_many AS SELECT count(*) AS n FROM orders;
SELECT * FROM paid;
SELECT * FROM paid WHERE who = 42;
-- @refusable
SELECT * FROM how_many;
SELECT attname FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum > 0 ORDER BY attnum;
