-- Keys between tables whose shard keys refer to one parent. Tenants 0, 1, -1 and 42 are on
-- different shards.
CREATE TABLE tenants (id bigint PRIMARY KEY, owner int);
CREATE TABLE owners (id int PRIMARY KEY);
CREATE TABLE orders (id bigint PRIMARY KEY, tenant bigint REFERENCES tenants, total int,
  owner int REFERENCES owners ON DELETE CASCADE);
CREATE TABLE lines (id bigint PRIMARY KEY, tenant bigint REFERENCES tenants, n int,
  order_id bigint CONSTRAINT of_order REFERENCES orders DEFERRABLE INITIALLY DEFERRED,
  previous bigint REFERENCES lines ON DELETE SET NULL);
CREATE TABLE payments (tenant bigint REFERENCES tenants, order_id int REFERENCES orders,
  owner int REFERENCES owners ON DELETE CASCADE);
-- @cluster
SELECT shoal.distribute('tenants', 'id'), shoal.distribute('orders', 'tenant'),
  shoal.distribute('lines', 'tenant'), shoal.distribute('payments', 'tenant');

INSERT INTO tenants VALUES (0), (1), (-1), (42);
INSERT INTO owners VALUES (1), (2);
INSERT INTO orders VALUES (1, 0, 10, 1), (2, 1, 20, 2), (3, -1, 30, 1), (4, 42, 40, 2), (5, NULL, 0, 1);
INSERT INTO lines VALUES (1, 0, 1, 1, NULL), (2, 0, 2, 1, 1), (3, 1, 3, 2, NULL), (4, 42, 4, 4, NULL),
  (5, -1, 5, NULL, NULL), (6, NULL, 6, 5, NULL);
INSERT INTO payments VALUES (0, 1, 1), (1, 2, 2), (-1, 3, 1);
-- @error 23503
INSERT INTO payments VALUES (0, 9);
-- @error 23503
DELETE FROM orders WHERE id = 3;
BEGIN;
INSERT INTO lines VALUES (7, 1, 7, 6);
INSERT INTO orders VALUES (6, 1, 60);
DELETE FROM orders WHERE id = 4;
INSERT INTO orders VALUES (4, 42, 41);
COMMIT;
BEGIN;
SET CONSTRAINTS of_order IMMEDIATE;
-- @error 23503
UPDATE lines SET order_id = 9 WHERE id = 1;
ROLLBACK;

SELECT o.id, l.id FROM orders o JOIN lines l ON l.order_id = o.id;
SELECT o.id, l.id FROM orders o LEFT JOIN lines l ON l.order_id = o.id WHERE o.tenant = 0;
SELECT o.id, l.id FROM lines l LEFT JOIN orders o ON l.order_id = o.id AND o.tenant = 1;
SELECT o.id, l.id FROM orders o FULL JOIN lines l ON l.order_id = o.id;
SELECT o.id, l.id FROM orders o JOIN lines l ON l.order_id = o.id WHERE o.tenant IS NULL;
SELECT o.id, l.id FROM orders o JOIN lines l ON l.order_id = o.id OR l.n = 5;
SELECT o.id, l.id FROM orders o JOIN lines l ON l.id = o.id;
SELECT l.id, p.owner FROM lines l JOIN payments p USING (order_id);
SELECT id FROM lines WHERE order_id IN (SELECT id FROM orders WHERE tenant = 1);
SELECT id FROM lines WHERE order_id NOT IN (SELECT id FROM orders WHERE tenant = 1);
SELECT id FROM orders o WHERE NOT EXISTS (SELECT FROM lines WHERE order_id = o.id);
SELECT o.id, l.id FROM (SELECT * FROM orders ORDER BY id LIMIT 2) o JOIN lines l ON l.order_id = o.id
WHERE l.tenant = 42;
WITH o AS (SELECT * FROM orders)
SELECT a.id, b.id, l.id FROM o a JOIN lines l ON l.order_id = a.id, o b WHERE b.total > 40;
SELECT o.id, s.n FROM orders o JOIN (SELECT order_id, sum(n) n FROM lines GROUP BY 1) s
ON s.order_id = o.id;
UPDATE orders o SET total = total + l.n FROM lines l WHERE l.order_id = o.id AND l.id > 2
RETURNING o.id, total;

-- A parent and its children change tenants together.
BEGIN;
UPDATE orders SET tenant = 0 WHERE id = 4;
UPDATE lines SET tenant = 0 WHERE order_id = 4;
COMMIT;
SELECT o.id, l.id FROM orders o JOIN lines l ON l.order_id = o.id WHERE l.tenant = 0;

-- Both cascades come before the check between their tables.
DELETE FROM lines WHERE order_id IN (1, 5);
DELETE FROM owners WHERE id = 1;
SELECT * FROM orders;
SELECT * FROM payments;

-- A key can be let out of its tenant.
-- @cluster
SELECT shoal.scope_foreign_key('lines', 'of_order', 'cluster');
INSERT INTO lines VALUES (8, 0, 8, 2);
SELECT o.id, l.id FROM orders o JOIN lines l ON l.order_id = o.id;
DELETE FROM payments;
DELETE FROM lines WHERE id = 3;
-- @simple
-- @error 23503
DELETE FROM orders WHERE id = 2;

-- A key for rows that are there.
ALTER TABLE payments DROP CONSTRAINT payments_order_id_fkey;
INSERT INTO payments VALUES (1, 2), (42, 9);
-- @error 23503
ALTER TABLE payments ADD FOREIGN KEY (order_id) REFERENCES orders;
DELETE FROM payments WHERE order_id = 9;
ALTER TABLE payments ADD FOREIGN KEY (order_id) REFERENCES orders;
ALTER TABLE orders ALTER id TYPE int;
SELECT conname, convalidated FROM pg_constraint WHERE confrelid = 'orders'::regclass;
