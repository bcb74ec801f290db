-- @include spread.sql
CREATE AGGREGATE chain(text) (sfunc = textcat, stype = text, initcond = '>');

-- Windows that span shards.
SELECT id, count(*) OVER (), sum(pay) OVER () FROM staff;
SELECT row_number() OVER () FROM staff;
SELECT id, row_number() OVER (ORDER BY pay DESC, id) FROM staff ORDER BY id;
SELECT id, rank() OVER w, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w
  FROM staff WINDOW w AS (ORDER BY pay) ORDER BY id;
SELECT id, ntile(4) OVER (ORDER BY id) FROM customers ORDER BY id;
SELECT id, lag(id) OVER w, lead(team, 2, '-') OVER w FROM staff WINDOW w AS (ORDER BY id) ORDER BY id;
SELECT id, avg(pay) OVER (PARTITION BY team) FROM staff;
SELECT id, count(*) OVER (PARTITION BY id % 2) FROM customers;
SELECT sku, rank() OVER (ORDER BY title), rank() OVER (ORDER BY title COLLATE "C"),
  rank() OVER (ORDER BY grade DESC), rank() OVER (ORDER BY weight) FROM items ORDER BY sku;
SELECT id, chain(team) OVER (ORDER BY id) FROM staff ORDER BY id;
SELECT id, count(*) FILTER (WHERE pay > 40) OVER (PARTITION BY team) FROM staff;
SELECT id, sum(pay) OVER t, sum(pay) OVER (t ORDER BY id) FROM staff
  WINDOW t AS (PARTITION BY team) ORDER BY id;
SELECT count(*) OVER (), n FROM vacant;
SELECT lag(n) OVER (), count(*) OVER () FROM lonely;

-- Frames.
SELECT id, sum(pay) OVER (ORDER BY pay) FROM staff ORDER BY id;
SELECT id, sum(pay) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING) FROM staff ORDER BY id;
SELECT id, count(*) OVER (ORDER BY hired RANGE interval '1 year' PRECEDING) FROM staff ORDER BY id;
SELECT id, sum(id) OVER (ORDER BY pay GROUPS 1 PRECEDING EXCLUDE TIES) FROM staff ORDER BY id;
SELECT id, first_value(id) OVER w, last_value(id) OVER w, nth_value(id, 2) OVER w FROM staff
  WINDOW w AS (PARTITION BY team ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
  ORDER BY id;
SELECT id, sum(id) OVER (ORDER BY id ROWS (SELECT n FROM lonely) PRECEDING) FROM staff ORDER BY id;

-- Windows that stay on a shard, beside things that do not.
SELECT customer_id, id, sum(total) OVER (PARTITION BY customer_id ORDER BY id) FROM orders
  ORDER BY 3 DESC, 1, 2 LIMIT 5;
SELECT id, count(*) OVER (PARTITION BY customer_id), count(*) OVER (PARTITION BY status) FROM orders;
SELECT c.id, count(*) OVER (PARTITION BY o.customer_id) FROM customers c
  LEFT JOIN orders o ON o.customer_id = c.id;
SELECT customer_id, day, sum(pages) OVER (PARTITION BY day) FROM visits;

-- A window sees rows after WHERE and HAVING, and before DISTINCT, LIMIT and outer filters.
SELECT id, count(*) OVER () FROM customers ORDER BY id LIMIT 2 OFFSET 1;
SELECT id, count(*) OVER () FROM customers WHERE id IN (1, 2, 3, 42);
SELECT * FROM (SELECT id, count(*) OVER () FROM customers) s WHERE id = 42;
SELECT id FROM (SELECT id, rank() OVER (PARTITION BY team ORDER BY pay DESC) FROM staff) s
  WHERE rank = 1 ORDER BY id;
SELECT DISTINCT team, max(pay) OVER (PARTITION BY team) FROM staff;
SELECT DISTINCT ON (team) team, count(*) OVER () FROM staff ORDER BY team;
SELECT id FROM staff ORDER BY sum(pay) OVER (PARTITION BY team) DESC, id LIMIT 5;
SELECT team, sum(pay), sum(sum(pay)) OVER (), rank() OVER (ORDER BY count(*)) FROM staff
  GROUP BY team HAVING min(id) < 8 ORDER BY team;
SELECT count(*), count(*) OVER () FROM staff;
SELECT team, sum(count(*)) OVER (PARTITION BY GROUPING(team)) FROM staff GROUP BY ROLLUP (team);
SELECT id, generate_series(1, 2), count(*) OVER () FROM staff;
SELECT c.name, i.sku, sum(i.price) OVER (PARTITION BY c.country) FROM customers c
  JOIN items i ON i.maker = c.id;

-- @error 42P20
SELECT id FROM staff WHERE rank() OVER () = 1;
-- @error 42704
SELECT rank() OVER missing FROM staff;
-- @error 22014
SELECT ntile(0) OVER () FROM staff;
