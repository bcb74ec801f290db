-- What is not built must say so, and leave the session usable.
-- @include shop.sql

-- @refused
ALTER TABLE customers ADD UNIQUE (name) DEFERRABLE;
-- @refused
ALTER TABLE countries ADD customer bigint REFERENCES customers;
-- @refused
SELECT * FROM customers c JOIN (SELECT * FROM notes) n USING (id) FOR UPDATE;
-- @refused
SELECT id FROM customers ORDER BY credit FETCH FIRST 2 ROWS WITH TIES FOR UPDATE;
-- @refused
UPDATE customers SET credit = r * 10 FROM random() r;
-- @refused
DELETE FROM customers WHERE ctid = (SELECT min(ctid) FROM customers);
-- @refused
MERGE INTO customers c USING notes n ON c.name = n.body
  WHEN NOT MATCHED THEN INSERT VALUES (random() * 1e9, n.body);
-- @refused
MERGE INTO customers c USING notes n ON c.id = n.id WHEN NOT MATCHED THEN INSERT VALUES (n.id, to_json(n));
-- @refused
WITH raised AS (UPDATE customers SET credit = credit + 1 RETURNING id)
  UPDATE customers SET credit = 0 WHERE id IN (TABLE raised);
CREATE SEQUENCE numbers;
-- @refused
UPDATE customers SET credit = setval('numbers', 7);
CREATE VIEW rich AS SELECT * FROM customers WHERE credit > 50;
-- @refused
UPDATE rich SET credit = n.id FROM notes n WHERE n.id = rich.id;
TABLE customers;
