-- Every form of statement passes over spare rows, current or out of date.
-- @include shop.sql
CREATE TABLE tags (name text, uses int) PARTITION BY RANGE (uses);
CREATE TABLE few_tags PARTITION OF tags FOR VALUES FROM (0) TO (3);
CREATE TABLE many_tags PARTITION OF tags DEFAULT;
CREATE TABLE "Ödd $1" ("k%$2" int2, u uuid, n int);
CREATE TABLE tokens (u uuid, n int);
CREATE TABLE users (id serial PRIMARY KEY, team int, email text UNIQUE);
-- @cluster
SELECT shoal.distribute('tags', 'name'), shoal.distribute('"Ödd $1"', 'k%$2'),
  shoal.distribute('tokens', 'u'), shoal.distribute('users', 'team');
INSERT INTO tags VALUES ('a', 1), ('b', 2), ('c', 3), ('d', 4), (NULL, 5);
INSERT INTO "Ödd $1" VALUES (1, NULL, 1), (-2, NULL, 2), (NULL, NULL, 3), (7, NULL, 4);
INSERT INTO tokens SELECT md5(n::text)::uuid, n FROM generate_series(1, 8) n;
INSERT INTO users (team, email) SELECT n, 'u' || n FROM generate_series(-3, 8) n;
CREATE VIEW paid WITH (security_barrier) AS SELECT customer_id AS who, total FROM orders WHERE status = 'paid';
CREATE VIEW spent AS SELECT c.id, sum(total) FROM customers c LEFT JOIN orders ON customer_id = c.id GROUP BY 1;
CREATE VIEW buyers AS SELECT o.customer_id, c.name FROM customers c LEFT JOIN orders o ON customer_id = c.id;
CREATE VIEW names AS SELECT name, credit FROM customers;
CREATE VIEW rich AS SELECT name, now() > '2000-01-01' AS is_late FROM names WHERE credit > 50;
CREATE TABLE visits (customer_id bigint);
CREATE FUNCTION visit(who bigint) RETURNS int LANGUAGE sql AS 'INSERT INTO visits VALUES (who) RETURNING 1';
-- @cluster
SELECT shoal.distribute('visits', 'customer_id'), shoal.route_function('visit(bigint)', 'who');
CREATE VIEW visited WITH (security_barrier) AS SELECT id FROM customers WHERE visit(id) = 1;
CREATE ROLE clerk;
GRANT SELECT (uses), UPDATE ON many_tags TO clerk;
GRANT SELECT, UPDATE ON paid, names TO clerk;
GRANT SELECT ON spent TO clerk;
GRANT UPDATE, DELETE ON tokens TO clerk;
GRANT SELECT, UPDATE ON tags TO clerk;
ALTER TABLE tags ENABLE ROW LEVEL SECURITY;
CREATE POLICY seen ON tags FOR SELECT USING (uses > 3);
CREATE POLICY changed ON tags FOR UPDATE USING (true);

-- @spares
SELECT * FROM customers;
SELECT count(*), sum(total) FROM orders;
TABLE tags;
TABLE ONLY few_tags;
(TABLE many_tags) UNION ALL TABLE tags * ORDER BY 2;
SELECT*FROM"Ödd $1";
SELECT n FROM ONLY (tokens);
SELECT * FROM customers WHERE id IN (1, 2, 3, 4);
SELECT * FROM customers WHERE id = 1;
SELECT * FROM users WHERE id = 3;
SELECT * FROM users WHERE email = 'u4';
SELECT * FROM customers ORDER BY credit, id LIMIT 3;
SELECT min(id), max(id) FROM customers;
SELECT c, public.orders.total FROM customers c FULL JOIN orders ON customer_id = c.id;
SELECT * FROM customers c (customer_id) NATURAL LEFT JOIN orders;
SELECT c.name, count(*) FROM customers c, orders WHERE customer_id = c.id GROUP BY c.id;
SELECT x.name FROM orders AS y (id), customers x WHERE x.id = 1;
SELECT tableoid::regclass, name FROM tags;
SELECT tableoid::regclass FROM tags, unnest('{1}'::int[]) WHERE uses = 1 OR uses = 4 ORDER BY uses;
SELECT count(*) FROM customers TABLESAMPLE BERNOULLI (100) REPEATABLE (1);
SELECT id FROM customers WHERE EXISTS (SELECT FROM orders WHERE customer_id = customers.id) FOR UPDATE;
SELECT id FROM customers c ORDER BY id LIMIT 4 FOR SHARE OF c;
WITH customers AS (SELECT id AS other FROM customers) SELECT * FROM customers;
SELECT a.name, b.name FROM customers a JOIN customers b ON a.credit = b.credit + 10;
SELECT body, count(*) FROM notes JOIN orders USING (id) GROUP BY 1;
-- @error 42703
SELECT * FROM customers c JOIN orders ON customer_id = c.id WHERE misspelt;
COPY customers TO STDOUT;
COPY (SELECT name FROM tags) TO STDOUT;
BEGIN ISOLATION LEVEL REPEATABLE READ;
COPY orders (id) TO STDOUT;
COPY (TABLE tokens) TO STDOUT;
DECLARE plain CURSOR FOR SELECT id FROM customers;
FETCH ALL plain;
DECLARE sorted CURSOR FOR SELECT id FROM customers ORDER BY id FOR UPDATE;
FETCH 2 sorted;
ROLLBACK;
BEGIN;
DECLARE one CURSOR FOR SELECT credit FROM customers WHERE credit = 50 FOR UPDATE;
FETCH one;
UPDATE customers SET credit = 51 WHERE CURRENT OF one;
COMMIT;
PREPARE poor (int) AS SELECT id FROM customers WHERE credit < $1;
EXECUTE poor (50);
EXECUTE poor (20);

-- Views
TABLE paid;
SELECT sum(sum) FROM spent;
-- @cluster
SELECT 1 / (count(*) = 16)::int FROM names;
SELECT count(*), count(customer_id) FROM buyers;
SELECT count(*), max(public.rich.name) FROM rich WHERE is_late;
SELECT id + 1 FROM visited;
TABLE visits;
UPDATE paid SET total = total + 1;
UPDATE names SET credit = credit + 1 WHERE name < 'F';

-- Writes, after which the spare rows are out of date
UPDATE customers SET credit = 0 WHERE credit = 61 OR credit = 70 RETURNING id;
UPDATE orders o SET status = c.country FROM customers c WHERE c.id = customer_id AND credit > 70;
UPDATE orders SET total = credit FROM customers WHERE orders.id = customers.id AND credit = 21;
DELETE FROM orders USING customers c WHERE c.id = customer_id AND c.name = 'Cy' RETURNING orders.id;
WITH gone AS (DELETE FROM orders WHERE total = 0 RETURNING 1) SELECT count(*) FROM gone;
INSERT INTO orders SELECT id, 9, 1 FROM customers ON CONFLICT DO NOTHING;
MERGE INTO orders o USING customers c ON c.id = o.customer_id AND o.id = 2
  WHEN MATCHED THEN UPDATE SET status = 'merged' WHEN NOT MATCHED THEN INSERT VALUES (c.id, 2, 2);
UPDATE users SET email = email || '!' WHERE id = 5 RETURNING team;
SELECT * FROM users WHERE email = 'u1';
DELETE FROM users WHERE id = 6;
SELECT * FROM users WHERE id = 6;
SELECT count(*) FROM orders WHERE 1 / total > 0;
TABLE orders;
TABLE customers;

-- A role without a right to the key
SET ROLE clerk;
TABLE paid;
TABLE spent;
UPDATE paid SET total = 3 WHERE total > 20;
UPDATE paid SET total = 4;
UPDATE names SET credit = 1;
-- @refused
TABLE names;
-- @error 42501
TABLE buyers;
UPDATE many_tags SET uses = 6 WHERE uses = 5;
UPDATE tokens SET n = 0;
DELETE FROM tokens;
TABLE tags;
UPDATE tags SET uses = 7;
UPDATE tags SET uses = 8 WHERE uses = 7;
RESET ROLE;
TABLE tags;

-- No job would have begun with those rights, and none can be given meanwhile.
BEGIN;
REVOKE SELECT ON names, many_tags FROM clerk;
COMMIT;
-- @cluster
-- @error 55006
GRANT SELECT ON names TO clerk;
-- @cluster
-- @error 55006
GRANT SELECT (name) ON customers TO clerk;
GRANT SELECT (id, name) ON customers TO clerk;

-- Changes to the schema
CREATE TABLE copied AS TABLE customers;
TABLE copied;
CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM orders;
REFRESH MATERIALIZED VIEW counted;
TABLE counted;
BEGIN;
DROP TABLE tokens;
SELECT count(*) FROM orders;
ALTER TABLE "Ödd $1" DROP "k%$2";
SELECT count(*) FROM orders;
DROP TABLE "Ödd $1";
COMMIT;
