-- @include spread.sql
CREATE VIEW french AS SELECT * FROM customers WHERE country = 'fr';
CREATE VIEW payroll (unit, heads, cost) AS SELECT team, count(*), sum(pay) FROM staff GROUP BY team;
CREATE VIEW made AS SELECT c.id, c.name, i.sku, i.title, i.grade FROM customers c LEFT JOIN items i ON maker = id;
CREATE VIEW richest AS SELECT id, credit FROM customers ORDER BY credit DESC NULLS LAST LIMIT 3;
CREATE VIEW ranked AS SELECT id, rank() OVER (ORDER BY pay) FROM staff;
CREATE VIEW everyone AS SELECT id FROM french UNION SELECT id FROM staff UNION SELECT id FROM notes;
CREATE RECURSIVE VIEW chain (id) AS SELECT 9 UNION SELECT boss FROM staff JOIN chain USING (id);

SELECT name FROM french ORDER BY credit DESC LIMIT 3;
SELECT * FROM payroll WHERE heads > 2;
SELECT p, max(cost) OVER () FROM payroll p;
SELECT title, grade FROM made WHERE sku IS NOT NULL ORDER BY title;
SELECT * FROM made WHERE id = 1;
SELECT * FROM richest WHERE id = 10;
SELECT * FROM ranked WHERE id = 3;
SELECT * FROM everyone LEFT JOIN richest USING (id);
SELECT a.unit, b.unit FROM payroll a JOIN payroll b ON a.cost < b.cost;
TABLE chain;

-- A view keeps the meaning that it had when it was made.
WITH staff AS (SELECT 1) SELECT * FROM payroll, staff;
CREATE SCHEMA other;
CREATE TABLE other.staff (team text, pay int);
SET search_path = other;
SELECT * FROM public.payroll;
RESET search_path;
ALTER TABLE customers ADD COLUMN extra int DEFAULT 1;
ALTER TABLE items RENAME COLUMN maker TO made_by;
SELECT * FROM french JOIN made USING (id, name);
CREATE OR REPLACE VIEW payroll (unit, heads, cost) AS SELECT team, count(pay), sum(id) FROM staff GROUP BY team;
SELECT * FROM payroll WHERE heads > 2;

CREATE MATERIALIZED VIEW frozen AS SELECT team, avg(pay) FROM staff GROUP BY team;
UPDATE staff SET pay = pay + 1;
SELECT * FROM frozen JOIN staff USING (team);
REFRESH MATERIALIZED VIEW frozen;
TABLE frozen;

-- A view reads with its owner's rights, unless it is security_invoker.
CREATE ROLE keeper;
CREATE ROLE reader;
GRANT SELECT ON staff, items TO keeper;
GRANT SELECT (id, name) ON customers TO reader;
ALTER TABLE staff ENABLE ROW LEVEL SECURITY;
CREATE POLICY keepers ON staff TO keeper USING (team = 'dev');
CREATE POLICY readers ON staff TO reader USING (team = 'ops');
CREATE VIEW kept AS SELECT id, boss, pay FROM staff;
CREATE VIEW kept_pairs AS SELECT s.id, i.sku, current_user AS who FROM staff s JOIN items i ON made_by = s.id;
CREATE VIEW invoked WITH (security_invoker) AS SELECT team, count(*) FROM staff GROUP BY team;
CREATE VIEW fenced WITH (security_barrier) AS SELECT id, pay FROM staff WHERE pay::text::int > 21;
ALTER VIEW kept OWNER TO keeper;
ALTER VIEW kept_pairs OWNER TO keeper;
GRANT SELECT ON kept, kept_pairs, invoked, fenced, payroll TO reader;
CREATE FUNCTION pry(pay int) RETURNS boolean LANGUAGE plpgsql COST 0.0001 AS $$
BEGIN
  IF pay <= 21 THEN RAISE 'saw a hidden row'; END IF;
  RETURN true;
END $$;
SET ROLE reader;
SELECT id FROM kept ORDER BY pay, id LIMIT 2;
SELECT count(*), avg(pay) FROM kept;
SELECT c.name, k.pay FROM kept k JOIN customers c ON c.id = k.boss;
-- @refusable
TABLE kept_pairs;
-- @refusable
TABLE payroll;
SELECT id FROM fenced WHERE pry(pay) ORDER BY id;
-- @refusable
SELECT a.id, b.id FROM fenced a JOIN fenced b ON a.pay = b.pay WHERE pry(a.pay) AND pry(b.pay);
-- @error 42501
TABLE invoked;
-- @error 42501
SELECT * FROM made ORDER BY id;
-- @error 42501
SELECT name FROM customers ORDER BY credit;
-- @error 42501
SELECT c.name FROM customers c JOIN items ON false;
SELECT count(*) FROM customers a, customers b WHERE a.name < b.name;

RESET ROLE;
GRANT SELECT ON staff TO reader;
SET ROLE reader;
TABLE invoked;
SELECT s.id, k.id FROM staff s FULL JOIN kept k ON k.boss = s.id;
-- @refusable
SELECT id, sku FROM kept_pairs WHERE id NOT IN (SELECT id FROM staff);
RESET ROLE;
REVOKE SELECT ON kept FROM reader;
SET ROLE reader;
-- @error 42501
SELECT count(*), avg(pay) FROM kept;
RESET ROLE;

-- A replaced view needs the right to each column that is used.
CREATE ROLE clerk;
CREATE VIEW totals AS SELECT maker, count(*) AS n, sum(price) AS worth
  FROM (SELECT made_by AS maker, price FROM items) i GROUP BY maker;
CREATE VIEW worths AS SELECT sum(price) AS worth FROM items;
CREATE VIEW over_totals WITH (security_invoker) AS SELECT maker, worth FROM totals;
CREATE VIEW by_worths WITH (security_invoker) AS
  SELECT sku FROM items WHERE price * 2 > (SELECT worth FROM worths);
CREATE VIEW with_worths WITH (security_invoker) AS SELECT sku, (SELECT worth FROM worths) FROM items;
CREATE VIEW owned_totals AS SELECT maker, worth FROM totals;
CREATE VIEW lent_totals AS SELECT maker, worth FROM totals;
ALTER VIEW owned_totals OWNER TO clerk;
GRANT SELECT (maker) ON totals TO clerk;
GRANT SELECT ON items, over_totals, by_worths, with_worths, lent_totals TO clerk;
SET ROLE clerk;
SELECT maker FROM totals ORDER BY 1;
SELECT count(*) FROM totals;
SELECT worth FROM totals AS t (worth, a, b) ORDER BY 1;
SELECT * FROM (SELECT maker AS n FROM totals) t WHERE n > 1;
SELECT maker FROM totals a JOIN totals b USING (maker);
TABLE lent_totals;
-- @error 42501
SELECT worth FROM totals ORDER BY 1;
-- @error 42501
SELECT maker FROM totals WHERE n > 1;
-- @error 42501
SELECT maker FROM totals ORDER BY worth;
-- @error 42501
SELECT maker FROM totals AS t (a, b, maker);
-- @error 42501
TABLE totals;
-- @error 42501
SELECT t.* FROM totals t;
-- @error 42501
SELECT to_json(t) FROM totals t;
-- @error 42501
SELECT (t).worth FROM totals t;
-- @error 42501
SELECT t.to_json FROM totals t;
-- @error 42501
SELECT public.totals.worth FROM totals;
-- @error 42501
SELECT b.worth FROM totals a, totals b WHERE a.maker = b.maker;
-- @error 42501
SELECT 1 FROM totals JOIN (VALUES (2)) v (n) USING (n);
-- @error 42501
SELECT 1 FROM totals NATURAL JOIN (VALUES (2)) v (n);
-- @error 42501
SELECT j.c FROM (totals CROSS JOIN (VALUES (2)) v) j (a, b, c);
-- @error 42501
SELECT (SELECT worth) FROM totals;
-- @error 42501
SELECT g FROM totals, generate_series(1, n) g;
-- @error 42501
TABLE over_totals;
-- @error 42501
TABLE by_worths;
-- @error 42501
TABLE with_worths;
-- @error 42501
TABLE owned_totals;
RESET ROLE;

-- It needs the right to the view's tables too, which one server does not ask for.
GRANT SELECT ON totals TO clerk;
REVOKE SELECT ON items FROM clerk;
SET ROLE clerk;
-- @refused
SELECT * FROM totals ORDER BY 1;
-- @error 42501
SELECT * FROM totals, items;
BEGIN;
-- @error 42501
SELECT sku FROM totals, items WHERE maker > 1;
ROLLBACK;
RESET ROLE;

-- A plan does not outlive the right that it was checked with.
GRANT SELECT ON items TO clerk;
SET ROLE clerk;
SELECT worth FROM totals ORDER BY 1;
RESET ROLE;
REVOKE SELECT ON totals FROM clerk;
SET ROLE clerk;
-- @error 42501
SELECT worth FROM totals ORDER BY 1;
RESET ROLE;
