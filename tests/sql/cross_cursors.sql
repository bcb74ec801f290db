-- @include spread.sql

BEGIN;
DECLARE merged NO SCROLL CURSOR FOR SELECT id, name FROM customers ORDER BY credit DESC, id;
DECLARE grouped SCROLL CURSOR FOR SELECT team, avg(pay) FROM staff GROUP BY team ORDER BY team;
DECLARE joined BINARY CURSOR FOR SELECT sku, name FROM items JOIN customers ON id = maker ORDER BY title;
DECLARE loose CURSOR FOR SELECT 1 FROM orders;
-- @ordered
FETCH 3 FROM merged;
FETCH LAST FROM grouped;
-- @ordered
FETCH 2 FROM joined;
-- Other statements run in between, and open cursors do not see what they write.
SELECT count(DISTINCT status) FROM orders;
UPDATE customers SET name = upper(name);
DELETE FROM orders;
MOVE 4 IN merged;
FETCH merged;
FETCH 10 FROM loose;
FETCH 10 FROM loose;
FETCH loose;
-- @ordered
FETCH BACKWARD ALL FROM grouped;
FETCH ABSOLUTE 2 FROM grouped;
FETCH RELATIVE 0 FROM grouped;
MOVE FORWARD ALL IN grouped;
FETCH PRIOR FROM grouped;
-- @ordered
FETCH ALL FROM joined;
SAVEPOINT s;
DECLARE brief CURSOR FOR SELECT id FROM staff ORDER BY id;
FETCH merged;
ROLLBACK TO s;
FETCH merged;
-- The router's own cursors are listed too.
SELECT name, is_scrollable, is_binary FROM pg_cursors WHERE name <> '' AND name !~ '^shoal_';
-- @error 55000
FETCH PRIOR FROM merged;
ROLLBACK;

BEGIN;
DECLARE held SCROLL CURSOR WITH HOLD FOR SELECT id, rank() OVER (ORDER BY pay) FROM staff ORDER BY id LIMIT 8;
-- @ordered
FETCH 2 FROM held;
COMMIT;
UPDATE staff SET pay = pay + id;
-- @ordered
FETCH 3 FROM held;
FETCH FIRST FROM held;
MOVE ALL IN held;
-- @error 42P03
DECLARE held CURSOR WITH HOLD FOR SELECT id FROM customers ORDER BY id;
CLOSE held;
-- @error 34000
FETCH held;
DECLARE bare CURSOR WITH HOLD FOR SELECT n FROM vacant UNION SELECT n FROM lonely;
FETCH ALL FROM bare;
CLOSE ALL;

COPY (SELECT * FROM items ORDER BY title DESC LIMIT 6) TO STDOUT;
COPY (SELECT team AS "a,b", count(*) FROM staff GROUP BY 1 ORDER BY 2, 1) TO STDOUT
  (FORMAT csv, HEADER, NULL '-', FORCE_QUOTE ("a,b"));
COPY (SELECT name FROM customers ORDER BY credit, id) TO STDOUT (FORMAT binary);
COPY (SELECT name, title FROM customers FULL JOIN items ON maker = id) TO STDOUT (ENCODING 'LATIN1');
COPY (SELECT * FROM vacant ORDER BY n) TO STDOUT (FORMAT csv, HEADER);
-- @error 22012
COPY (SELECT 1 / (count(*) - 11) FROM staff) TO STDOUT;

PREPARE page AS SELECT id FROM customers ORDER BY credit DESC, id LIMIT $1 OFFSET $2;
-- @ordered
EXECUTE page (3, 0);
-- @ordered
EXECUTE page (2, 9);
-- @ordered
EXECUTE page (NULL, 1 + 11);
-- @ordered
EXECUTE page ('4', NULL);
-- @error 2201X
EXECUTE page (5, -1);
PREPARE bands (int, numeric, text) AS
  SELECT pay / $1, count(*) FILTER (WHERE team <> $3) FROM staff GROUP BY pay / $1 HAVING avg(pay) > $2
  ORDER BY 1 DESC LIMIT $1 / 10;
-- @ordered
EXECUTE bands (30, 20.5, 'ops');
PREPARE graded (grade[], bigint) AS
  SELECT sku, name, $1 FROM items JOIN customers ON maker = id WHERE grade = ANY ($1) AND id <> $2;
EXECUTE graded ('{top,fair}', 3);
