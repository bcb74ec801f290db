-- Keys whose rows lie on different shards. Ids 0, 1, -1 and 42 are on different shards, too.
CREATE TABLE plans (id int PRIMARY KEY, best_author bigint);
CREATE TABLE authors (id bigint PRIMARY KEY, plan int REFERENCES plans ON UPDATE CASCADE,
  mentor int REFERENCES authors);
CREATE TABLE books (id int PRIMARY KEY, shelf int, title text UNIQUE,
  author bigint REFERENCES authors ON DELETE CASCADE ON UPDATE CASCADE,
  editor bigint DEFAULT 0 REFERENCES authors ON DELETE SET DEFAULT ON UPDATE SET NULL,
  UNIQUE (title, shelf));
CREATE TABLE loans (reader text, book int REFERENCES books ON DELETE RESTRICT, title varchar(20),
  shelf smallint, FOREIGN KEY (title, shelf) REFERENCES books (title, shelf) MATCH FULL
  ON DELETE SET NULL ON UPDATE CASCADE);
ALTER TABLE plans ADD FOREIGN KEY (best_author) REFERENCES authors ON DELETE SET NULL;
-- @cluster
SELECT shoal.distribute('authors', 'id'), shoal.distribute('books', 'shelf'),
  shoal.distribute('loans', 'reader');

INSERT INTO plans VALUES (1), (2);
-- Children may come before their parents in one statement.
INSERT INTO authors VALUES (0, 1, 42), (1, 1, 0), (-1, 2, 1), (42, NULL, -1), (7, 2, NULL);
-- @error 23503
INSERT INTO authors VALUES (8, 3, NULL);
-- @error 23503
INSERT INTO authors VALUES (8, 1, 9);
-- @error 23503
UPDATE plans SET best_author = 8 WHERE id = 1;
UPDATE plans SET best_author = 7;
-- @error 23503
DELETE FROM plans WHERE id = 2;
UPDATE plans SET id = 3 WHERE id = 2;
SELECT * FROM authors;

INSERT INTO books VALUES (1, 0, 'a "b", {c}', 7, 1), (2, 1, 'NULL', 7, 7), (3, -1, 'é\', 1, 7),
  (4, 42, '%s', NULL, NULL);
INSERT INTO loans VALUES ('ann', 4, 'a "b", {c}', 0), ('bob', 3, 'NULL', 1), ('cy', NULL, 'é\', -1),
  ('di', NULL, NULL, NULL), ('ed', 4, '%s', 42);
-- @error 23503
INSERT INTO loans VALUES ('fay', 5);
-- @error 23503
INSERT INTO loans VALUES ('fay', NULL, 'NULL', 0);
-- @error 23503
INSERT INTO loans VALUES ('fay', NULL, 'NULL', NULL);
-- @error 23503 23001
DELETE FROM books WHERE id = 4;
-- @error 23503
UPDATE books SET id = 9 WHERE id = 4;
UPDATE books SET id = id, title = title || '!';
SELECT * FROM loans;

-- Cascades go on through further shards.
DELETE FROM authors WHERE id = 7;
SELECT * FROM plans;
SELECT * FROM books;
SELECT * FROM loans;
-- @error 23503
DELETE FROM authors WHERE id = 42;
UPDATE loans SET book = NULL;
UPDATE authors SET mentor = NULL;
-- The default is the key that goes.
-- @error 23503
DELETE FROM authors WHERE id = 0;

-- Rows that refer to each other can go together.
UPDATE books SET editor = NULL;
UPDATE authors SET mentor = CASE id WHEN 0 THEN 42 ELSE 0 END;
BEGIN;
SAVEPOINT s;
DELETE FROM authors;
SELECT * FROM books;
ROLLBACK TO s;
-- @error 23503
DELETE FROM authors WHERE id <> 42;
ROLLBACK TO s;
COMMIT;

-- Deferral.
CREATE TABLE notes (k int, author bigint CONSTRAINT by REFERENCES authors DEFERRABLE INITIALLY DEFERRED,
  plan int CONSTRAINT under REFERENCES plans DEFERRABLE);
-- @cluster
SELECT shoal.distribute('notes', 'k');
INSERT INTO notes VALUES (1, 42, 1) RETURNING k;
-- @simple
-- @error 23503
INSERT INTO notes VALUES (1, 50, 1);
BEGIN;
INSERT INTO notes VALUES (0, 50, 1), (42, 51, 1);
INSERT INTO authors VALUES (50);
DELETE FROM notes WHERE author = 51;
DELETE FROM authors WHERE id = 50;
INSERT INTO authors VALUES (50);
COMMIT;
BEGIN;
DELETE FROM authors WHERE id = 50;
-- @error 23503
COMMIT;
BEGIN;
SET CONSTRAINTS under DEFERRED;
INSERT INTO notes VALUES (-1, 52, 9);
SAVEPOINT s;
-- @error 23503
SET CONSTRAINTS public.by IMMEDIATE;
ROLLBACK TO s;
INSERT INTO authors VALUES (52);
SET CONSTRAINTS by IMMEDIATE;
SAVEPOINT s;
-- @error 23503
INSERT INTO notes VALUES (42, 53);
ROLLBACK TO s;
-- @error 23503
SET CONSTRAINTS ALL IMMEDIATE;
ROLLBACK TO s;
INSERT INTO plans VALUES (9);
COMMIT;
SELECT * FROM notes;

-- Switching keys off.
ALTER TABLE notes DISABLE TRIGGER USER;
-- @simple
-- @error 23503
INSERT INTO notes VALUES (1, 60);
ALTER TABLE notes DISABLE TRIGGER ALL;
INSERT INTO notes VALUES (1, 60);
ALTER TABLE notes ENABLE TRIGGER ALL;
INSERT INTO notes VALUES (1, 0);
-- @simple
-- @error 23503
INSERT INTO notes VALUES (1, 60);
SET session_replication_role = replica;
INSERT INTO notes VALUES (0, 60);
DELETE FROM plans WHERE id = 9;
RESET session_replication_role;

-- Keys for rows that are there.
ALTER TABLE notes DROP CONSTRAINT by, DROP CONSTRAINT under;
-- @error 23503
ALTER TABLE notes ADD FOREIGN KEY (author) REFERENCES authors;
ALTER TABLE notes ADD CONSTRAINT by FOREIGN KEY (author) REFERENCES authors NOT VALID;
-- @error 23503
INSERT INTO notes VALUES (1, 61);
-- @error 23503
ALTER TABLE notes VALIDATE CONSTRAINT by;
ALTER TABLE notes ALTER author TYPE int;
INSERT INTO authors VALUES (60);
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = 'by';
ALTER TABLE notes VALIDATE CONSTRAINT by;
ALTER TABLE notes ALTER author TYPE bigint;
-- @error 23503
ALTER TABLE notes ALTER author TYPE bigint USING CASE author WHEN 42 THEN 43 ELSE author END;
-- @error 23503
ALTER TABLE notes ADD second int DEFAULT 99 REFERENCES authors;
BEGIN;
ALTER TABLE notes ADD second int DEFAULT 42 CONSTRAINT "a, b" REFERENCES authors (id)
  DEFERRABLE INITIALLY DEFERRED NOT NULL, ADD third int DEFAULT 1 REFERENCES plans /* , */;
SET CONSTRAINTS "a, b" IMMEDIATE;
-- @error 23503
UPDATE notes SET second = 99 WHERE k = -1;
ROLLBACK;
ALTER TABLE notes ADD second int DEFAULT 42 REFERENCES authors ON DELETE SET NULL NOT NULL;
SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
WHERE conrelid = 'notes'::regclass AND contype = 'f';

ALTER TABLE notes RENAME author TO "Writer %s";
ALTER TABLE authors RENAME TO people;
ALTER TABLE notes RENAME CONSTRAINT by TO written;
ALTER TABLE notes ALTER CONSTRAINT written DEFERRABLE INITIALLY DEFERRED;
BEGIN;
INSERT INTO notes VALUES (1, 61);
-- @error 23503
COMMIT;
ALTER TABLE notes DROP "Writer %s";
DELETE FROM people WHERE id = 60;
DROP TABLE notes;

-- Partitions on both sides.
CREATE TABLE days (day date PRIMARY KEY) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF days FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE visits (k int, day date REFERENCES days ON DELETE CASCADE, who int REFERENCES people)
PARTITION BY LIST (who);
CREATE TABLE first_visits PARTITION OF visits FOR VALUES IN (0, 1);
-- @cluster
SELECT shoal.distribute('visits', 'k');
CREATE TABLE other_visits PARTITION OF visits DEFAULT;
CREATE TABLE late PARTITION OF days DEFAULT;
INSERT INTO days VALUES ('2020-05-05'), ('2030-05-05'), ('2031-05-05');
INSERT INTO visits VALUES (0, '2020-05-05', 1), (1, '2030-05-05', 50), (42, '2031-05-05', 52);
-- @error 23503
INSERT INTO visits VALUES (1, '2020-05-06', 1);
-- @error 23503
UPDATE visits SET who = 99 WHERE k = 0;
-- @error 23503
DELETE FROM people WHERE id = 50;
-- @refused
UPDATE days SET day = '2040-01-01' WHERE day = '2020-05-05';
DELETE FROM days WHERE day = '2030-05-05';
SELECT * FROM visits;
-- @refused
ALTER TABLE people ALTER id TYPE int;

-- An older key's check comes before a newer one's cascade.
CREATE TABLE pins (k int, kept int REFERENCES people, lost int REFERENCES people ON DELETE CASCADE);
-- @cluster
SELECT shoal.distribute('pins', 'k');
INSERT INTO people VALUES (70);
INSERT INTO pins VALUES (1, 70, 70);
-- @error 23503
DELETE FROM people WHERE id = 70;

-- Keys hold as rows change shards.
UPDATE pins SET k = 42, lost = NULL;
UPDATE books SET shelf = shelf + 1;
SELECT * FROM loans;
UPDATE people SET id = 2 WHERE id = -1;
-- @error 23503
UPDATE people SET id = 71 WHERE id = 70;

-- A role sees a key's values only if it may read them.
CREATE ROLE clerk;
GRANT INSERT ON loans TO clerk;
SET ROLE clerk;
INSERT INTO loans VALUES ('gus', 4);
-- @error 23503
INSERT INTO loans VALUES ('gus', 99);
-- @error 42501
ALTER TABLE loans VALIDATE CONSTRAINT loans_book_fkey;
RESET ROLE;

-- A child must not follow two parents in turn.
CREATE TABLE shelves (id int PRIMARY KEY, tenant int);
CREATE TABLE boxes (tenant int, shelf int REFERENCES shelves ON UPDATE CASCADE);
-- @cluster
SELECT shoal.distribute('shelves', 'tenant'), shoal.distribute('boxes', 'tenant');
INSERT INTO shelves VALUES (2, 3), (1, 2);
INSERT INTO boxes VALUES (42, 1);
-- @refused
UPDATE shelves SET id = id + 1;
BEGIN;
UPDATE shelves SET id = 3 WHERE id = 1;
UPDATE shelves SET id = 4 WHERE id = 3;
COMMIT;
TABLE boxes;

-- A cascade runs a home table's trigger on the home shard, where its other tables are.
CREATE TABLE posters (id int PRIMARY KEY, k int);
CREATE TABLE walls (poster int REFERENCES posters ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE wall_log (id serial, event text, poster int);
CREATE FUNCTION log_wall() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN INSERT INTO wall_log (event, poster) VALUES (TG_OP, OLD.poster); RETURN NULL; END';
CREATE TRIGGER logs AFTER UPDATE OR DELETE ON walls FOR EACH ROW EXECUTE FUNCTION log_wall();
-- @cluster
SELECT shoal.distribute('posters', 'k');
INSERT INTO posters VALUES (1, 0), (2, 1), (3, 42), (4, -1);
INSERT INTO walls VALUES (1), (2), (3);
UPDATE posters SET id = 5 WHERE k = 1;
DELETE FROM posters WHERE id <> 5;
SELECT event, poster FROM wall_log;
-- The router would not know to copy this change.
-- @cluster
SELECT shoal.replicate('wall_log');
INSERT INTO posters VALUES (6, 42);
-- @refused
DELETE FROM posters;

-- The session's time zone decides whether a timestamp equals a timestamptz.
CREATE TABLE slots (k int, wall timestamp UNIQUE, instant timestamptz UNIQUE);
CREATE TABLE bookings (k int, instant timestamptz REFERENCES slots (wall),
                       wall timestamp REFERENCES slots (instant));
-- @cluster
SELECT shoal.distribute('slots', 'k'), shoal.distribute('bookings', 'k');
SET TimeZone = 'Asia/Tokyo';
INSERT INTO slots VALUES (0, '2024-01-01 12:00', '2024-01-01 12:00'), (1, '2024-01-01 03:00', NULL);
INSERT INTO bookings VALUES (42, '2024-01-01 12:00', '2024-01-01 12:00');
-- @error 23503
INSERT INTO bookings VALUES (42, '2024-01-01 21:00', NULL);
-- @error 23503
INSERT INTO bookings VALUES (42, NULL, '2024-01-01 03:00');
DELETE FROM slots WHERE k = 1;
