-- Two tables sharded together, a reference table and a home table.
CREATE TABLE countries (code text PRIMARY KEY, name text NOT NULL);
CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL, country text, credit int);
CREATE TABLE orders (
  customer_id bigint NOT NULL,
  id int NOT NULL,
  total numeric(10, 2) CHECK (total >= 0),
  status text DEFAULT 'new',
  PRIMARY KEY (customer_id, id));
CREATE TABLE notes (id int PRIMARY KEY, body text);
-- @cluster
SELECT shoal.replicate('countries'), shoal.distribute('customers', 'id'),
  shoal.distribute('orders', 'customer_id');
ALTER TABLE customers ADD FOREIGN KEY (country) REFERENCES countries;
ALTER TABLE orders ADD FOREIGN KEY (customer_id) REFERENCES customers ON DELETE CASCADE;
INSERT INTO countries VALUES ('fr', 'France'), ('jp', 'Japan'), ('pe', 'Peru');
INSERT INTO customers VALUES
  (1, 'Ada', 'fr', 10), (2, 'Ben', 'jp', 20), (3, 'Cy', 'fr', NULL), (4, 'Di', NULL, 40),
  (5, 'Eve', 'jp', 50), (6, 'Flo', 'fr', 60), (7, 'Gus', 'jp', 70), (8, 'Hal', 'fr', 80),
  (9, 'Ivy', 'jp', 90), (10, 'Jo', 'fr', 100), (11, 'Kit', 'jp', 110), (12, 'Lu', 'fr', 120),
  (0, 'Zero', 'fr', 0), (-1, 'Minus', 'jp', -10), (42, 'Zoë', 'fr', 420),
  (5000000000, 'Big', 'jp', 5);
INSERT INTO orders VALUES
  (1, 1, 10.50, 'paid'), (1, 2, 20.25, 'new'), (1, 3, NULL, 'new'), (2, 1, 5, 'paid'),
  (3, 1, 7.75, 'sent'), (3, 2, 1, 'paid'), (5, 1, 99.99, 'new'), (6, 1, 3, 'sent'),
  (7, 1, 12, 'paid'), (8, 1, 0, 'new'), (9, 1, 45.10, 'paid'), (42, 1, 42, 'new'),
  (42, 2, 4.20, 'paid'), (-1, 1, 1.01, 'sent'), (0, 1, 2, 'new');
INSERT INTO notes VALUES (1, 'first'), (2, 'second');
