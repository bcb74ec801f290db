-- Spare rows neither stop a write nor satisfy a constraint, and no code changes them.
CREATE TABLE plans (name text PRIMARY KEY);
CREATE TABLE colours (name text PRIMARY KEY);
CREATE TABLE teams (id int PRIMARY KEY, plan text REFERENCES plans DEFERRABLE,
                    colour text REFERENCES colours ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE users (id serial PRIMARY KEY, team int REFERENCES teams ON UPDATE CASCADE,
                    email text, folded text GENERATED ALWAYS AS (lower(email)) STORED UNIQUE,
                    score int NOT NULL DEFAULT 0, badge int);
CREATE TABLE points (team int REFERENCES teams ON UPDATE CASCADE, amount int,
                     holder int REFERENCES users DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE letters (sender text, reader int REFERENCES users ON DELETE CASCADE, copy_to int);
CREATE TABLE changes (team int, note text);
CREATE FUNCTION halved(n int) RETURNS int LANGUAGE sql IMMUTABLE RETURN n / 2;
CREATE TABLE seats (team int, number int);
CREATE UNIQUE INDEX ON seats (halved(number)) WHERE number > 0;
CREATE ROLE owner;
ALTER TABLE seats OWNER TO owner;
ALTER TABLE users OWNER TO owner;
-- @cluster
SELECT shoal.replicate('plans'), shoal.replicate('colours'), shoal.distribute('teams', 'id'),
  shoal.distribute('users', 'team'), shoal.distribute('points', 'team'),
  shoal.distribute('letters', 'sender'), shoal.distribute('changes', 'team'),
  shoal.distribute('seats', 'team');
INSERT INTO plans SELECT 'plan ' || n FROM generate_series(1, 12) n;
INSERT INTO colours VALUES ('red'), ('blue');
INSERT INTO teams SELECT n, 'plan ' || n, (ARRAY['red', 'blue'])[n % 2 + 1] FROM generate_series(1, 12) n;
INSERT INTO users (team, email) SELECT n, 'U' || n FROM generate_series(1, 8) n;
INSERT INTO points SELECT team, 10, id FROM users;
INSERT INTO letters SELECT 'from ' || id, id FROM users;
INSERT INTO seats SELECT n, 2 * n FROM generate_series(1, 8) n;
CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO changes VALUES (NEW.id, NEW.colour);
  RETURN NEW;
END $$;
CREATE TRIGGER "AAA" BEFORE UPDATE OF colour ON teams FOR EACH ROW EXECUTE FUNCTION note_change();

-- Reference tables
-- @spares
UPDATE colours SET name = 'green' WHERE name = 'red';
DELETE FROM colours WHERE name = 'blue';
TABLE changes;
-- @error 23503
DELETE FROM plans WHERE name = 'plan 12';
DELETE FROM teams WHERE id = 12;
DELETE FROM plans WHERE name = 'plan 12';
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
UPDATE plans SET name = 'renamed' WHERE name = 'plan 11';
UPDATE teams SET plan = 'renamed' WHERE id = 11;
COMMIT;
TABLE teams;

-- Unique indexes
-- @error 23505
INSERT INTO users (team, email) VALUES (2, 'u1');
-- @error 23505
INSERT INTO users (id, team, email) VALUES (1, 2, 'new');
UPDATE users SET email = 'old' || id WHERE id <= 4;
INSERT INTO users (team, email) VALUES (2, 'u1'), (3, 'u2'), (4, 'u3') RETURNING email;
UPDATE users SET email = 'u4' WHERE id = 5;
INSERT INTO users (id, team, email) VALUES (20, 1, 'u5'), (21, 1, 'u6')
  ON CONFLICT (folded) DO UPDATE SET score = 1 RETURNING id, team;
DELETE FROM points WHERE holder = 8;
DELETE FROM users WHERE id = 8;
INSERT INTO users (id, team, email) VALUES (8, 1, 'back');
UPDATE seats SET number = 0 WHERE team < 5;
INSERT INTO seats VALUES (5, 3), (6, 5), (7, 7), (8, 9);
-- @error 23505
INSERT INTO seats VALUES (1, 11);
TABLE seats;
-- @spares
UPDATE users SET badge = id;
-- @spares
CREATE UNIQUE INDEX ON users (badge);
SELECT team, email, score FROM users WHERE badge = 3;

-- Foreign keys across shards
DELETE FROM points WHERE holder = 7;
DELETE FROM users WHERE id = 7;
-- @error 23503
INSERT INTO letters VALUES ('a', 7), ('b', 7), ('c', 7);
UPDATE letters SET copy_to = 6;
-- @spares
UPDATE letters SET copy_to = 5;
DELETE FROM points WHERE holder = 6;
DELETE FROM users WHERE id = 6;
ALTER TABLE letters ADD FOREIGN KEY (copy_to) REFERENCES users;
TABLE letters;

-- Rows that change their keys
-- @spares
DELETE FROM teams WHERE id IN (9, 10);
UPDATE teams SET id = 9 WHERE id = 7;
UPDATE teams SET id = 10 WHERE id = 6;
BEGIN;
DELETE FROM points WHERE holder IN (1, 2, 3);
UPDATE users SET team = team + 1 WHERE id IN (1, 2, 3);
COMMIT;
SELECT amount FROM users u JOIN points ON holder = u.id WHERE u.team = 2;
SELECT amount FROM users u JOIN points ON holder = u.id WHERE u.team = 3;
SELECT amount FROM users u JOIN points ON holder = u.id WHERE u.team = 4;

-- Code that finds rows by their ids
CREATE FUNCTION add_points() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE users u SET score = (SELECT sum(amount) FROM points WHERE holder = u.id) WHERE id = NEW.holder;
  RETURN NULL;
END $$;
CREATE TRIGGER add_points AFTER INSERT ON points FOR EACH ROW EXECUTE FUNCTION add_points();
INSERT INTO points VALUES (2, 1, 1), (3, 1, 2), (4, 1, 3), (4, 1, 4);
SELECT team, email, score FROM users;
DELETE FROM points WHERE holder IN (1, 2, 3);
DELETE FROM users WHERE id IN (1, 2, 3);
TABLE points;
