CREATE TABLE events (tenant int, year int, n serial, PRIMARY KEY (tenant, year)) PARTITION BY LIST (year);
CREATE TABLE early PARTITION OF events FOR VALUES IN (2020);
-- @cluster
SELECT shoal.distribute('events', 'tenant');
BEGIN;
CREATE TABLE late PARTITION OF events FOR VALUES IN (2021);
INSERT INTO events SELECT g, 2020 FROM generate_series(1, 12) g;
INSERT INTO late VALUES (0, 2021), (42, 2021);
COMMIT;
UPDATE events SET year = 2021 WHERE n % 2 = 0;
SELECT tableoid::regclass, * FROM events;
SELECT tableoid::regclass, row_number() OVER (ORDER BY tenant) FROM events;
SELECT tableoid::pg_catalog.regclass, count(*) FROM events GROUP BY 1;
SELECT count(DISTINCT tableoid::regclass) FROM events;
SELECT tableoid = 'late'::regclass, rank() OVER (ORDER BY n) FROM events;
SELECT avg(n) FROM events WHERE tableoid = 'late'::regclass;
-- @refused
SELECT count(DISTINCT tableoid) FROM events;
REINDEX TABLE events;
CLUSTER events USING events_pkey;
ALTER SEQUENCE events_n_seq MINVALUE 5 START 5;

-- A key can grow, as long as no row would have to move.
ALTER TABLE events ALTER tenant TYPE bigint;
INSERT INTO events VALUES (5000000000, 2020), (-1, 2020);
SELECT * FROM events WHERE tenant = 5000000000;
-- @refused
ALTER TABLE events ALTER tenant TYPE bigint USING tenant + 100;
-- @refused
ALTER TABLE events ALTER tenant TYPE numeric;
UPDATE events SET tenant = 0 WHERE n = 1;
ALTER TABLE events DETACH PARTITION late;
TABLE late;
TABLE events;
