-- The shop, and tables that are placed in every other way. Some shards, and one table, are empty.
-- @include shop.sql
CREATE TYPE grade AS ENUM ('low', 'high', 'top');
ALTER TYPE grade ADD VALUE 'fair' BEFORE 'high';
CREATE TABLE items (
  sku text PRIMARY KEY, title text COLLATE "en-x-icu", maker bigint, grade grade, weight float8,
  price numeric(8, 2), country text);
CREATE TABLE staff (id int PRIMARY KEY, boss int, team text, pay int, hired date);
CREATE TABLE visits (customer_id bigint, day date NOT NULL, pages int) PARTITION BY RANGE (day);
CREATE TABLE visits_old PARTITION OF visits FOR VALUES FROM (MINVALUE) TO ('2024-01-01');
CREATE TABLE visits_new PARTITION OF visits DEFAULT;
CREATE TABLE lonely (id int PRIMARY KEY, n int);
CREATE TABLE vacant (id int PRIMARY KEY, n int);
-- @cluster
SELECT shoal.distribute('items', 'sku'), shoal.distribute('staff', 'id', 'people'),
  shoal.distribute('visits', 'customer_id'), shoal.distribute('lonely', 'id'),
  shoal.distribute('vacant', 'id');
INSERT INTO items VALUES
  ('a1', 'apple', 1, 'top', 0.5, 1.50, 'fr'), ('a2', 'Apple', 2, 'low', 0.25, 1.50, 'jp'),
  ('b1', 'Éclair', 1, 'fair', 'NaN', 4.00, 'fr'), ('b2', 'eclair', 42, 'high', 2, NULL, NULL),
  ('c1', 'Zebra', NULL, NULL, 'Infinity', 900.00, 'ke'), ('c2', 'zèbre', 3, 'top', -8, 0.99, 'fr'),
  ('d1', NULL, 77, 'fair', NULL, 4.00, 'jp'), ('d2', '', 3, 'low', '-Infinity', 12.25, 'jp'),
  ('E1', 'Ångström', 5, 'high', 2, 7.00, 'fr'), ('é2', 'banana', 5, 'fair', 10, 0.10, 'pe');
INSERT INTO staff VALUES
  (1, NULL, 'ops', 90, '2019-01-01'), (2, 1, 'ops', 50, '2020-02-29'), (3, 1, 'dev', 70, '2020-03-01'),
  (4, 2, 'ops', 50, '2021-06-15'), (5, 2, NULL, 30, '2021-06-15'), (6, 3, 'dev', 70, NULL),
  (7, 3, 'dev', NULL, '2022-12-31'), (8, 6, 'art', 10, '2023-01-01'), (9, 8, NULL, 50, '2023-01-02'),
  (10, 11, 'dev', 20, '2024-05-05'), (11, 10, 'art', 20, '2024-05-06');
INSERT INTO visits VALUES
  (1, '2023-12-31', 3), (1, '2024-01-01', 5), (1, '2024-01-01', 5), (2, '2023-06-01', 1),
  (3, '2024-02-29', NULL), (42, '2024-01-01', 8), (99, '2023-12-31', 2), (NULL, '2024-03-01', 5);
INSERT INTO lonely VALUES (7, 3);
