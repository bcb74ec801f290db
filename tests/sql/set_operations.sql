-- @include spread.sql

SELECT country FROM customers UNION SELECT country FROM items;
SELECT country FROM customers INTERSECT SELECT country FROM items;
SELECT country FROM customers INTERSECT ALL SELECT country FROM items;
SELECT country FROM items EXCEPT SELECT country FROM customers;
SELECT country FROM customers EXCEPT ALL SELECT country FROM items;
SELECT id FROM customers EXCEPT SELECT id FROM staff;
SELECT id FROM customers INTERSECT SELECT id FROM orders;
SELECT customer_id FROM orders UNION SELECT id + 1 FROM customers;
SELECT n FROM vacant UNION SELECT n FROM vacant;
SELECT FROM staff UNION SELECT FROM items;
TABLE visits EXCEPT ALL SELECT DISTINCT * FROM visits;

-- An arm without sharded rows counts once.
SELECT id FROM staff UNION ALL SELECT 100;
SELECT code FROM countries UNION ALL SELECT country FROM customers;
SELECT code FROM countries EXCEPT SELECT country FROM customers;
SELECT id FROM notes UNION ALL SELECT id FROM lonely UNION ALL VALUES (1), (2);
SELECT generate_series(1, 15) EXCEPT SELECT id FROM customers;
SELECT count(*) FROM staff UNION ALL SELECT count(*) FROM vacant;
SELECT name FROM customers WHERE id = 1 UNION SELECT name FROM customers WHERE id = 2;

-- Names come from the first arm, and types from all of them.
SELECT id AS a, NULL AS b FROM staff UNION SELECT price, grade FROM items WHERE price <> round(price);
SELECT '7' UNION SELECT boss FROM staff;
SELECT 'fair' UNION ALL SELECT grade FROM items ORDER BY 1;
SELECT total FROM orders UNION SELECT price FROM items ORDER BY total DESC;
SELECT name FROM customers UNION SELECT title FROM items ORDER BY 1;
SELECT hired FROM staff UNION SELECT day::timestamptz FROM visits ORDER BY 1;

-- Precedence and limits.
SELECT boss FROM staff UNION SELECT maker FROM items INTERSECT SELECT id FROM customers;
(SELECT boss FROM staff UNION SELECT maker FROM items) INTERSECT SELECT id FROM customers;
SELECT boss FROM staff UNION SELECT n FROM lonely UNION ALL SELECT boss FROM staff;
SELECT id FROM customers UNION ALL SELECT id FROM staff ORDER BY id DESC LIMIT 5 OFFSET 3;
(SELECT id FROM customers ORDER BY id LIMIT 2) UNION ALL (SELECT id FROM staff ORDER BY pay, id LIMIT 2)
  ORDER BY 1;
SELECT id, count(*) FROM (SELECT id FROM customers UNION ALL SELECT id FROM staff) u GROUP BY id;
SELECT * FROM (SELECT id FROM customers UNION ALL SELECT boss FROM staff) u WHERE id = 1;
SELECT name FROM customers WHERE id IN (SELECT maker FROM items EXCEPT SELECT boss FROM staff);

-- Recursion, where each step may go to another shard.
WITH RECURSIVE under AS (
  SELECT id, 0 AS depth, ARRAY[id] AS path FROM staff WHERE id = 1
  UNION ALL SELECT s.id, depth + 1, path || s.id FROM staff s JOIN under u ON s.boss = u.id)
  SELECT * FROM under ORDER BY path;
WITH RECURSIVE above (id) AS (VALUES (9) UNION SELECT boss FROM staff JOIN above USING (id))
  TABLE above;
WITH RECURSIVE ring (id) AS (SELECT 10 UNION SELECT boss FROM staff JOIN ring USING (id)) TABLE ring;
WITH RECURSIVE ring AS (
  SELECT id, boss FROM staff WHERE id = 10
  UNION ALL SELECT s.id, s.boss FROM staff s, ring r WHERE s.id = r.boss)
  CYCLE id SET looped USING path TABLE ring;
WITH RECURSIVE under AS (
  SELECT id FROM staff WHERE boss IS NULL UNION ALL SELECT s.id FROM staff s, under u WHERE s.boss = u.id)
  SEARCH DEPTH FIRST BY id SET place SELECT id FROM under ORDER BY place;
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < (SELECT count(*) FROM items))
  SELECT i, name FROM n LEFT JOIN customers ON id = i * 2;
WITH RECURSIVE endless (i) AS (SELECT n FROM lonely UNION ALL SELECT i + 1 FROM endless)
  SELECT i FROM endless LIMIT 5;
WITH RECURSIVE a AS (SELECT count(*) FROM b), b AS (SELECT DISTINCT team FROM staff) TABLE a;
WITH RECURSIVE staff (id) AS (
  SELECT id FROM public.staff WHERE pay = 10 UNION ALL SELECT id - 1 FROM staff WHERE id > 5)
  TABLE staff;

-- @error 42804
SELECT id FROM staff UNION SELECT sku FROM items;
-- @error 42601
SELECT id, pay FROM staff EXCEPT SELECT id FROM customers;
-- @error 42P19
WITH RECURSIVE r (id) AS (SELECT id FROM staff UNION SELECT max(id) FROM r) TABLE r;
