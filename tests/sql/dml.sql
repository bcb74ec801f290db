-- @include shop.sql

INSERT INTO customers VALUES (100, 'One', 'pe', 1) RETURNING *;
INSERT INTO customers (name, id) VALUES ('a', 101), ('b', 102), ('c', 103), ('d', 104), ('e', 105);
-- The comment makes the harness compare in order, which ORMs rely on to match ids to objects.
INSERT INTO orders (id, customer_id, status) /* ORDER BY position */ VALUES
  (7, 1, DEFAULT), (7, 0, 'x'), (7, 42, DEFAULT), (8, 1, '),('), (7, 2, 'y'), (8, 0, NULL)
  RETURNING customer_id, id, status;
INSERT INTO customers VALUES (100 + 6, 'sum'), (length('abc') * 100, 'call'), ('107', 'text');
SELECT name FROM customers WHERE id = 106;
SELECT name FROM customers WHERE id = 300;
INSERT INTO customers AS c VALUES (1, 'Ada 2'), (0, 'Zero 2'), (108, 'new')
  ON CONFLICT (id) DO UPDATE SET name = c.name || excluded.name RETURNING id, name;
INSERT INTO customers VALUES (1, 'x'), (109, 'y'), (42, 'z') ON CONFLICT DO NOTHING;
INSERT INTO orders SELECT customer_id, id + 20, total FROM orders WHERE customer_id = 42;

-- A failure on one shard leaves nothing on the others.
-- @error 23505
INSERT INTO customers VALUES (110, 'a'), (111, 'b'), (112, 'c'), (113, 'd'), (42, 'again');
-- @error 23503
INSERT INTO orders VALUES (1, 50), (0, 50), (999, 50);
-- @error 23502
INSERT INTO customers VALUES (114, 'a'), (NULL, 'b');
-- @error 22P02
INSERT INTO customers VALUES (115, 'é', 'fr', 1), (116, 'b', 'fr', 2), (117, 'c', 'fr', 'three');
-- @error 42601
INSERT INTO customers VALUES (1, 'a'), (0);
-- @error 23514
UPDATE orders SET total = total - 0.5;
TABLE customers;
TABLE orders;

UPDATE customers SET credit = credit + 1 WHERE id = 1 RETURNING credit;
UPDATE customers SET credit = 0 WHERE id = 999;
UPDATE customers SET credit = credit * 2 WHERE id IN (1, 2, 3, 42) RETURNING id, credit;
UPDATE customers SET name = upper(name);
UPDATE customers SET id = 2, name = 'saved' WHERE id = 2;
UPDATE orders o SET status = c.name FROM customers c WHERE c.id = o.customer_id AND c.credit > 50;
UPDATE customers c SET name = n.name FROM countries n WHERE n.code = c.country AND n.code = 'pe';
WITH gone AS (DELETE FROM orders WHERE customer_id = 1 AND id = 3 RETURNING *) TABLE gone;
WITH paid AS (UPDATE orders SET status = 'paid' WHERE customer_id = 3 RETURNING total)
  SELECT sum(total) FROM paid;
-- @refusable
MERGE INTO customers c USING (VALUES (1), (500), (501)) v (id) ON c.id = v.id
  WHEN MATCHED THEN UPDATE SET credit = 7 WHEN NOT MATCHED THEN INSERT VALUES (v.id, 'merged');
-- @refusable
INSERT INTO customers VALUES (4, 'moved') ON CONFLICT (id) DO UPDATE SET id = 600;
SELECT name FROM customers WHERE id = 600;
DELETE FROM orders WHERE status = 'sent' RETURNING customer_id;
DELETE FROM orders o USING customers c WHERE c.id = o.customer_id AND c.country = 'jp';
DELETE FROM customers WHERE id = 42;
TABLE customers;
TABLE orders;
DELETE FROM customers;
SELECT count(*) FROM orders;
