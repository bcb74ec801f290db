CREATE TABLE events (id serial PRIMARY KEY, what text);
CREATE TABLE lines (tenant int, id bigint GENERATED ALWAYS AS IDENTITY, PRIMARY KEY (tenant, id));
CREATE TABLE defaults (k int DEFAULT 42, twice int GENERATED ALWAYS AS (k * 2) STORED);
-- @cluster
SELECT shoal.distribute('events', 'id'), shoal.distribute('lines', 'tenant'),
  shoal.distribute('defaults', 'k');

INSERT INTO events (what) VALUES ('a') RETURNING id;
INSERT INTO events (what) VALUES ('b'), ('c'), ('d'), ('e') RETURNING id, what;
INSERT INTO events VALUES (DEFAULT, 'f'), (100, 'g'), (nextval('events_id_seq'), 'h');
INSERT INTO events DEFAULT VALUES RETURNING id;
SELECT currval('events_id_seq'), lastval();
SELECT what FROM events WHERE id = 3;
SELECT last_value, is_called FROM events_id_seq;
SELECT setval('events_id_seq', 500);
INSERT INTO events (what) VALUES ('i') RETURNING id;
ALTER SEQUENCE events_id_seq RESTART WITH 100;
-- @error 23505
INSERT INTO events (what) VALUES ('taken');
TABLE events;
TRUNCATE events RESTART IDENTITY;
INSERT INTO events (what) VALUES ('again') RETURNING id;

INSERT INTO lines (tenant) VALUES (0), (1), (42), (1) RETURNING *;
INSERT INTO lines (tenant) VALUES (1) RETURNING *;
-- @error 428C9
INSERT INTO lines VALUES (1, 77);
INSERT INTO lines OVERRIDING SYSTEM VALUE VALUES (1, 77), (0, 78);
-- @refusable
INSERT INTO lines (tenant) SELECT tenant FROM lines WHERE tenant = 42;
TABLE lines;
-- @refusable
SELECT nextval('events_id_seq') FROM lines WHERE tenant = 1 AND id = 77;

INSERT INTO defaults DEFAULT VALUES;
INSERT INTO defaults VALUES (DEFAULT), (1);
SELECT * FROM defaults WHERE k = 42;

-- A lone row is computed in the table's order, so it can use its own id.
CREATE TABLE posts (id serial PRIMARY KEY, thread int, root bigint);
-- @cluster
SELECT shoal.distribute('posts', 'thread');
INSERT INTO posts (root, thread) VALUES (currval('posts_id_seq'), currval('posts_id_seq')) RETURNING *;
INSERT INTO posts (thread, root) VALUES (1, lastval()) RETURNING *;
INSERT INTO posts (thread, root) VALUES (1, lastval()), (2, lastval()) RETURNING *;
