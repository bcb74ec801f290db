-- Joins from the sharded table read every shard's copy.
-- @include shop.sql

INSERT INTO countries VALUES ('ke', 'Kenya') RETURNING *;
UPDATE customers SET country = 'ke' WHERE id % 2 = 0;
UPDATE countries SET name = upper(name) RETURNING name;
SELECT c.id, n.name FROM customers c JOIN countries n ON n.code = c.country;
INSERT INTO countries VALUES ('ke', 'again') ON CONFLICT (code) DO UPDATE SET name = excluded.name;
INSERT INTO countries SELECT id::text, body FROM notes;
DELETE FROM countries WHERE code = 'pe';
SELECT c.id, n.* FROM customers c, countries n;
SELECT * FROM countries ORDER BY code LIMIT 3;
-- @error 23505
INSERT INTO countries VALUES ('fr', 'twice');

-- Only a customer away from the home shard holds on to the row.
INSERT INTO countries VALUES ('is', 'Iceland');
UPDATE customers SET country = 'is' WHERE id = 1;
-- @error 23503
DELETE FROM countries WHERE code = 'is';

BEGIN;
INSERT INTO countries VALUES ('nz', 'New Zealand');
INSERT INTO customers VALUES (200, 'a', 'nz'), (201, 'b', 'nz'), (202, 'c', 'nz'), (203, 'd', 'nz');
SAVEPOINT s;
UPDATE countries SET name = 'gone';
ROLLBACK TO s;
SELECT c.id, n.name FROM customers c JOIN countries n ON n.code = c.country;
ROLLBACK;
SELECT c.id, n.* FROM customers c, countries n;
