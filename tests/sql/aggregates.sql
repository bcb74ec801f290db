-- @include spread.sql
CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, stype = numeric, initcond = '2');
CREATE AGGREGATE chain(text) (sfunc = textcat, stype = text, initcond = '>');
CREATE SCHEMA own;
CREATE AGGREGATE own.sum(int) (sfunc = int4larger, stype = int);

-- Empty shards and empty inputs.
SELECT count(*), count(n), sum(n), avg(n), min(n), bool_and(n > 0), array_agg(n) FROM vacant;
SELECT count(*), sum(n), avg(n), max(n), stddev(n), var_pop(n), json_agg(n) FROM lonely;
SELECT n, count(*) FROM vacant GROUP BY n;
SELECT n, count(*) FROM vacant GROUP BY ROLLUP (n);
SELECT count(*), coalesce(sum(pay), -1) FROM staff WHERE false;
SELECT 1 FROM staff HAVING true;
SELECT 1 FROM vacant GROUP BY ();
SELECT count(*) FROM staff HAVING count(*) > 8;
SELECT count(*) FROM staff LIMIT 1 OFFSET 1;

-- The types and scales of results.
SELECT sum(pay), sum(pay::smallint), sum(pay::bigint), sum(pay::real), sum(pay::money) FROM staff;
SELECT avg(pay), avg(pay::bigint), avg(pay::real), avg(pay * interval '1 day 1 hour') FROM staff;
SELECT avg(total), sum(total) / count(*), stddev(total), variance(id) FROM orders;
SELECT sum(9223372036854775807), sum(2147483647), avg(9223372036854775807) FROM staff;
SELECT min(title), max(title), max(title COLLATE "C"), min(grade), max(grade) FROM items;
SELECT min(weight), max(weight), sum(weight), avg(weight) FILTER (WHERE weight < 99) FROM items;
SELECT max(ARRAY[pay, id]), min(hired), bit_or(id), bit_xor(id), every(pay > 10) FROM staff;
SELECT regr_count(pay, boss), round(corr(pay, id)::numeric, 6) FROM staff;
SELECT range_agg(int4range(id * 2, id * 2 + 1 + id % 2)), jsonb_object_agg(id, team) FROM staff;

-- DISTINCT, FILTER, order, and aggregates that are not built in.
SELECT count(DISTINCT team), count(DISTINCT pay), sum(DISTINCT pay), count(DISTINCT id) FROM staff;
SELECT status, count(DISTINCT customer_id), count(DISTINCT id), avg(DISTINCT id) FROM orders GROUP BY 1;
SELECT count(DISTINCT (team, pay)), count(s), count(*) FILTER (WHERE pay > 40) FROM staff s;
SELECT count(*) FILTER (WHERE id IN (SELECT maker FROM items)) FROM customers;
SELECT string_agg(title, '|' ORDER BY title DESC), array_agg(DISTINCT grade ORDER BY grade) FROM items;
SELECT team, array_agg(ARRAY[id, pay] ORDER BY hired, id) FROM staff GROUP BY team ORDER BY team;
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY pay), mode() WITHIN GROUP (ORDER BY team),
  percentile_disc(ARRAY[0.1, 0.9]) WITHIN GROUP (ORDER BY hired),
  rank(50) WITHIN GROUP (ORDER BY pay DESC) FROM staff;
SELECT product(id), chain(team ORDER BY id DESC) FROM staff;
SELECT own.sum(pay), pg_catalog.sum(pay) FROM staff;
SET search_path = own, pg_catalog, public;
SELECT sum(pay) FROM staff;
RESET search_path;

-- Groups.
SELECT team, count(*), avg(pay) FROM staff GROUP BY team;
SELECT count(*) FROM staff GROUP BY team;
SELECT team FROM staff GROUP BY team HAVING sum(pay) > 100 AND min(id) < 3;
SELECT pay / 40 AS band, max(id) - min(id) FROM staff GROUP BY band;
SELECT pay / 40 AS pay, count(*) FROM staff GROUP BY pay;
SELECT upper(team) || count(*), (staff.pay + 1) * 2 FROM staff GROUP BY team, pay + 1;
SELECT id % 2, count(*) FROM customers GROUP BY id % 2;
SELECT team FROM staff GROUP BY team ORDER BY sum(pay) DESC, team LIMIT 2;
SELECT customer_id, sum(total) FROM orders GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3 OFFSET 1;
SELECT c.*, count(i.sku) FROM customers c LEFT JOIN items i ON i.maker = c.id GROUP BY c.id;
SELECT k.name, sum(c.credit) FROM countries k LEFT JOIN customers c ON c.country = k.code GROUP BY k.code;
SELECT DISTINCT count(*) FROM orders GROUP BY customer_id;
SELECT max(n), avg(n) FROM (SELECT count(*) AS n FROM staff GROUP BY team) s;
SELECT date_trunc('year', day), sum(pages) FROM visits GROUP BY 1;
SELECT team, pay, GROUPING(team, pay), count(*) FROM staff GROUP BY CUBE (team, pay);
SELECT customer_id, status, sum(total) FROM orders GROUP BY ROLLUP (customer_id, status);
SELECT customer_id, count(*) FROM orders GROUP BY customer_id, ROLLUP (status);
SELECT team, count(DISTINCT pay) FROM staff GROUP BY GROUPING SETS (team, team, ()) HAVING team IS NULL;

-- @error 42803
SELECT team, pay FROM staff GROUP BY team;
-- @error 42803
SELECT sum(count(*)) FROM staff;
-- @error 42883
SELECT avg(team) FROM staff;
-- @error 22012
SELECT sum(pay) / (count(*) - 11) FROM staff;

-- A collation that is spelled out wins over that of a column.
SELECT min(sku COLLATE "C") < max(title), min(sku COLLATE "default") < max(title) FROM items;
SELECT country COLLATE "C", (country COLLATE "C") < max(title) FROM items GROUP BY 1;

-- What depends on a primary key need have no equality.
CREATE TABLE makers (id bigint PRIMARY KEY, name varchar(9), profile json, spot point);
-- @cluster
SELECT shoal.distribute('makers', 'id');
INSERT INTO makers VALUES (1, 'Ann', '{"a": 1}', '(1,2)'), (2, NULL, NULL, NULL), (3, 'Bo', '[ ]', '(0,0)'), (4, 'Cy', '7', NULL);
SELECT m.*, count(i.sku) FROM makers m LEFT JOIN items i ON i.maker = m.id GROUP BY m.id ORDER BY name;
SELECT * FROM makers LEFT JOIN staff USING (id) GROUP BY makers.id, staff.id ORDER BY 1;
SELECT profile, profile->>'a', spot[0], sum(price) AS name FROM makers m JOIN items ON maker = id
  GROUP BY id HAVING profile::text <> '7' ORDER BY name, m.name;
SELECT to_jsonb(m), m, -id AS m2, count(*) FROM makers m JOIN items ON maker = id GROUP BY id ORDER BY m2;
SELECT x.profile, x.n FROM (
  SELECT profile, count(*) + (SELECT count(*) FROM staff WHERE team > m.name) AS n
  FROM makers m JOIN items ON maker = id GROUP BY id) x;
