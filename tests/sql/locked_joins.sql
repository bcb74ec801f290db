-- Row locks in queries that need the rows of several shards.
-- @include shop.sql
SELECT * FROM customers c JOIN notes n USING (id) FOR UPDATE;
SELECT n.*, c.name FROM notes n, customers c WHERE c.credit = n.id * 10 FOR SHARE OF n;
SELECT c.name, k.name FROM customers c JOIN countries k ON k.code = c.country
  ORDER BY 2, c.id LIMIT 3 FOR UPDATE;
SELECT o.*, c.name FROM orders o JOIN customers c ON c.id = o.id
  ORDER BY o.total DESC NULLS LAST LIMIT 4 OFFSET 1 FOR NO KEY UPDATE;
SELECT a.id, b.id FROM customers a JOIN customers b ON b.id = a.id + 1
  ORDER BY a.name OFFSET 9 FOR UPDATE OF a NOWAIT FOR KEY SHARE OF b SKIP LOCKED;
SELECT c.id, n.body FROM customers c LEFT JOIN notes n ON n.id = c.id
  ORDER BY c.id FETCH FIRST 4 ROWS ONLY FOR UPDATE OF c;
SELECT upper(name) AS shout FROM customers WHERE id IN (SELECT id FROM notes)
  ORDER BY shout DESC FOR UPDATE;
SELECT id FROM customers WHERE credit > (SELECT avg(credit) FROM customers) FOR UPDATE;
SELECT id, (SELECT count(*) FROM orders o WHERE o.id = c.id) FROM customers c
  WHERE NOT EXISTS (SELECT FROM notes n WHERE n.id = c.id) ORDER BY id LIMIT 3 FOR UPDATE;
SELECT body FROM notes WHERE id IN (SELECT id FROM orders WHERE status = 'sent') FOR UPDATE;
SELECT 1 FROM customers c JOIN notes n USING (id) LIMIT 0 FOR UPDATE;
SELECT 1 FROM customers c JOIN notes n USING (id) WHERE n.body = 'none' FOR UPDATE;
SELECT c.id, s.n FROM customers c JOIN (SELECT id, count(*) AS n FROM orders GROUP BY id) s USING (id)
  FOR UPDATE OF c;
SELECT count(*) FROM (SELECT c.id FROM customers c, notes n FOR UPDATE) AS pairs;
SELECT c.id FROM customers c JOIN notes n USING (id)
  WHERE c.id IN (SELECT id FROM customers ORDER BY credit LIMIT 4 FOR SHARE) FOR UPDATE;

-- In writes and cursors.
UPDATE customers SET credit = 1 WHERE id IN (
  SELECT c.id FROM customers c JOIN notes n USING (id) ORDER BY n.body DESC LIMIT 1 FOR UPDATE OF c)
  RETURNING *;
WITH taken AS (
  SELECT o.customer_id, o.id FROM orders o JOIN notes n USING (id)
  ORDER BY 1, 2 LIMIT 3 FOR UPDATE OF o SKIP LOCKED)
DELETE FROM orders o USING taken t WHERE (o.customer_id, o.id) = (t.customer_id, t.id);
SELECT * FROM orders;
BEGIN;
DECLARE walk CURSOR FOR SELECT name FROM customers JOIN notes USING (id) ORDER BY id FOR UPDATE;
-- @ordered
FETCH 5 FROM walk;
COMMIT;

-- @refused
SELECT * FROM customers c LEFT JOIN notes n USING (id) FOR UPDATE;
-- @refused
SELECT c.id FROM customers c JOIN notes n USING (id)
  ORDER BY (SELECT count(*) FROM orders o WHERE o.id = c.id) LIMIT 1 FOR UPDATE;
-- @refused
WITH n AS (SELECT id FROM orders) SELECT * FROM customers c JOIN n USING (id) FOR UPDATE OF c;
CREATE TABLE keyless AS SELECT 1 AS id;
-- @refused
SELECT * FROM customers c JOIN keyless USING (id) FOR UPDATE;
SELECT * FROM customers c JOIN keyless USING (id) FOR UPDATE OF c;
