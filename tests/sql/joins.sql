-- @include shop.sql

-- On one shard.
SELECT c.name, o.id FROM customers c JOIN orders o ON o.customer_id = c.id WHERE c.id = 1 ORDER BY 2;
SELECT c.name, o.id FROM customers c, orders o WHERE c.id = 42 AND o.customer_id = 42 ORDER BY 2;
SELECT c.name, o.id FROM customers c LEFT JOIN orders o ON o.customer_id = c.id
  WHERE c.id = 4 ORDER BY 2;
SELECT n.name, max(o.total) FROM orders o JOIN customers c ON c.id = o.customer_id
  JOIN countries n ON n.code = c.country WHERE o.customer_id = 3 GROUP BY 1;
SELECT name, (SELECT max(total) FROM orders WHERE customer_id = c.id) FROM customers c WHERE id = 1;
SELECT * FROM (SELECT * FROM orders WHERE customer_id = 1 ORDER BY id LIMIT 2) o ORDER BY id DESC;
WITH mine AS (SELECT * FROM orders WHERE customer_id = 1) SELECT avg(total) FROM mine;
SELECT id FROM orders WHERE customer_id = 1 UNION SELECT id FROM customers WHERE id = 1 ORDER BY 1;
SELECT n.code, c.name FROM countries n LEFT JOIN customers c ON c.country = n.code AND c.id = 1
  ORDER BY 1;
SELECT b.body, n.name FROM notes b CROSS JOIN countries n ORDER BY 1, 2;

-- On every shard, with nothing to merge.
SELECT c.name, o.total FROM customers c JOIN orders o ON o.customer_id = c.id;
SELECT c.name, o.total FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND o.id = 2;
SELECT c.name, o.total FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND c.id = 1;
SELECT a.id, b.id FROM orders a JOIN orders b USING (customer_id) WHERE a.id < b.id;
SELECT c.name, n.name FROM customers c LEFT JOIN countries n ON n.code = c.country;
SELECT name FROM customers c WHERE EXISTS (SELECT FROM orders o WHERE o.customer_id = c.id);
SELECT name FROM customers c WHERE NOT EXISTS (SELECT FROM orders o WHERE o.customer_id = c.id);
SELECT name FROM customers WHERE country IN (SELECT code FROM countries WHERE name = 'Japan');
SELECT c.id, g FROM customers c, generate_series(1, 2) g;

-- Sending these to each shard unchanged would be wrong.
-- @refusable
SELECT n.code, c.name FROM countries n LEFT JOIN customers c ON c.country = n.code;
-- @refusable
SELECT n.code, c.name FROM customers c FULL JOIN countries n ON c.country = n.code;
-- @refusable
SELECT g, c.name FROM generate_series(10, 14) g LEFT JOIN customers c ON c.id = g;
-- @refusable
SELECT code FROM countries n WHERE EXISTS (SELECT FROM customers WHERE country = n.code);
-- @refusable
SELECT c.name, o.total FROM customers c JOIN orders o USING (id);
-- @refusable
SELECT c.name, o.total FROM customers c JOIN orders o ON o.customer_id = c.id OR o.id = c.id;
-- @refusable
SELECT a.name, b.name FROM customers a, customers b WHERE a.id = 0 AND b.id = 1;
-- @refusable
SELECT name FROM customers WHERE id = 1 AND credit < (SELECT max(credit) FROM customers);
-- @refusable
SELECT name FROM customers WHERE id NOT IN (SELECT nullif(customer_id, 1) FROM orders);
-- @refusable
SELECT name, (SELECT count(*) FROM orders) FROM customers;
-- @refusable
SELECT name FROM customers UNION ALL SELECT name FROM countries;
-- @refusable
SELECT country FROM customers UNION SELECT status FROM orders;
-- @refusable
SELECT * FROM (SELECT id FROM customers ORDER BY id LIMIT 3) c WHERE id = 5;
-- @refusable
SELECT * FROM (SELECT id, count(*) OVER () FROM customers) c WHERE id = 5;
-- @refusable
WITH RECURSIVE up AS (
  SELECT id FROM customers WHERE id = 1
  UNION ALL SELECT c.id FROM customers c JOIN up ON c.id = up.id + 1)
SELECT * FROM up;
