-- @include spread.sql

-- Each sees all shards, wherever the outer row is.
SELECT id FROM staff WHERE pay > (SELECT avg(pay) FROM staff);
SELECT name, (SELECT count(*) FROM orders) FROM customers WHERE id = 1;
SELECT (SELECT max(id) FROM customers), (SELECT n FROM vacant), (SELECT n FROM lonely);
SELECT name FROM customers WHERE id = (SELECT max(maker) FROM items WHERE maker < 50);
SELECT body, (SELECT count(*) FROM orders WHERE orders.id = notes.id) FROM notes;
SELECT ARRAY(SELECT grade FROM items ORDER BY grade DESC, sku);
SELECT id FROM staff WHERE (team, pay) = (SELECT team, pay FROM staff WHERE id = 2);
VALUES ((SELECT count(*) FROM staff)), ((SELECT min(id) FROM customers));
SELECT * FROM generate_series(1, (SELECT count(*) FROM items));

-- IN, ANY and ALL, with nulls and with nothing.
SELECT id FROM customers WHERE id IN (SELECT maker FROM items);
SELECT id FROM customers WHERE id NOT IN (SELECT maker FROM items);
SELECT id FROM customers WHERE id NOT IN (SELECT maker FROM items WHERE maker IS NOT NULL);
SELECT id FROM customers WHERE id NOT IN (SELECT customer_id FROM visits);
SELECT id, id IN (SELECT customer_id FROM visits) FROM customers;
SELECT customer_id, customer_id NOT IN (SELECT id FROM lonely) FROM visits;
SELECT id FROM customers WHERE credit NOT IN (SELECT n FROM vacant);
SELECT id, pay > ALL (SELECT credit FROM customers WHERE id < 3), pay < ANY (SELECT n FROM vacant) FROM staff;
SELECT id FROM staff WHERE (boss, pay) NOT IN (SELECT id, credit + 30 FROM customers);
SELECT id FROM customers WHERE id = ANY (ARRAY(SELECT boss FROM staff));
SELECT id FROM customers WHERE id IN (SELECT customer_id FROM orders ORDER BY total DESC, 1 LIMIT 3)
  ORDER BY id;
SELECT code FROM countries WHERE code IN (SELECT country FROM customers);
SELECT code FROM countries k WHERE NOT EXISTS (SELECT FROM customers WHERE country = k.code);
SELECT EXISTS (SELECT FROM lonely), EXISTS (SELECT FROM vacant), EXISTS (SELECT 1 / 0 FROM staff);
SELECT id FROM customers WHERE EXISTS (SELECT FROM lonely);

-- Correlated.
SELECT id, (SELECT count(*) FROM staff r WHERE r.boss = s.id) FROM staff s;
SELECT id FROM staff s WHERE pay = (SELECT max(pay) FROM staff WHERE team = s.team);
SELECT id FROM customers c WHERE id = 4 OR EXISTS (SELECT FROM items WHERE maker = c.id);
SELECT id FROM customers c WHERE EXISTS (SELECT FROM orders WHERE customer_id = c.id OR total > c.credit);
SELECT id FROM customers WHERE EXISTS (SELECT FROM items WHERE maker = id AND country = 'jp');
SELECT id FROM customers c WHERE EXISTS (
  SELECT FROM orders o WHERE o.customer_id = c.id AND EXISTS (
    SELECT FROM items WHERE price > o.total AND maker = c.id));
SELECT id, (SELECT (SELECT c.id FROM staff c WHERE c.id = 3) + c.id) FROM customers c;
SELECT id, (SELECT sku FROM items ORDER BY sku LIMIT 1 OFFSET s.id) FROM staff s ORDER BY id;
SELECT team, (SELECT count(*) FROM customers WHERE credit > max(s.pay)) FROM staff s GROUP BY team;
SELECT (SELECT sum(s.pay)) FROM staff s;

-- In other clauses.
SELECT team FROM staff GROUP BY team HAVING sum(pay) > (SELECT avg(credit) FROM customers);
SELECT (SELECT country FROM customers WHERE id = boss), count(*) FROM staff GROUP BY 1;
SELECT sum((SELECT count(*) FROM items WHERE maker = id)) FROM customers;
SELECT c.id, o.id FROM customers c
  LEFT JOIN orders o ON o.customer_id = c.id AND o.total > (SELECT avg(total) FROM orders);

-- A subquery that is never needed may have too many rows.
SELECT CASE WHEN id < 0 THEN (SELECT id FROM customers) END FROM staff;
SELECT (SELECT id FROM customers) FROM vacant;

-- CTEs.
WITH t AS (SELECT team, sum(pay) AS pay FROM staff GROUP BY team)
  SELECT * FROM t WHERE pay = (SELECT max(pay) FROM t);
WITH staff AS (SELECT id + 1 AS id FROM staff) SELECT count(*) FROM staff JOIN public.staff p USING (id);
WITH notes AS (SELECT id FROM customers), customers AS (TABLE public.notes)
  SELECT count(*) FROM notes, customers;
WITH t AS MATERIALIZED (SELECT id, random() AS r FROM staff) SELECT count(*) FROM t a JOIN t b USING (r);
WITH once AS (SELECT gen_random_uuid() AS u) SELECT count(DISTINCT u) FROM staff, once;
SELECT count(DISTINCT r) FROM (SELECT (SELECT random()) AS r FROM staff) s;
SELECT (SELECT count(*) FROM items i WHERE i.maker > s.id), count(*) FROM staff s
GROUP BY 1 HAVING (SELECT count(*) FROM items i WHERE i.maker > s.id) > 1;
SELECT (SELECT count(*) FROM items i WHERE i.maker = s.id), count(*),
  (SELECT count(*) FROM items i WHERE i.maker = s.id) FROM staff s GROUP BY 1;
WITH unused AS (SELECT 1 / (id - id) FROM staff) SELECT count(*) FROM items;

-- @error 21000
SELECT (SELECT id FROM customers WHERE id IN (1, 2, 3));
-- @error 21000
SELECT id, (SELECT r.id FROM staff r WHERE r.boss = s.id) FROM staff s;
-- @error 42601
SELECT id FROM staff WHERE id IN (SELECT id, name FROM customers);
