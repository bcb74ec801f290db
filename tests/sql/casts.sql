-- Rows and keys travel as text, and their types' owners may have defined casts from it.
CREATE TYPE mood AS ENUM ('calm', 'glad');
CREATE TABLE moods (mood mood PRIMARY KEY, v text);
CREATE TABLE keyless (v text, w int[]);
CREATE TABLE diaries (id int, k int, mood mood UNIQUE);
CREATE TABLE moving (k int, v text, mood mood REFERENCES moods, diary mood REFERENCES diaries (mood));
CREATE FUNCTION to_mood(text) RETURNS mood LANGUAGE plpgsql AS 'BEGIN RAISE ''cast''; END';
CREATE FUNCTION to_moods(text) RETURNS moods RETURN ('calm', 'cast')::moods;
CREATE FUNCTION to_keyless(text) RETURNS keyless RETURN ('cast', NULL)::keyless;
CREATE FUNCTION to_moving(text) RETURNS moving RETURN (1, 'cast', NULL, NULL)::moving;
CREATE CAST (text AS mood) WITH FUNCTION to_mood;
CREATE CAST (text AS moods) WITH FUNCTION to_moods;
CREATE CAST (text AS keyless) WITH FUNCTION to_keyless;
CREATE CAST (text AS moving) WITH FUNCTION to_moving;
INSERT INTO moods VALUES ('calm', 'a "b", \c');
-- @cluster
SELECT shoal.replicate('moods'), shoal.replicate('keyless'), shoal.distribute('diaries', 'k'),
  shoal.distribute('moving', 'k');

INSERT INTO moods VALUES ('glad', NULL);
UPDATE moods SET v = '' WHERE mood = 'glad';
INSERT INTO keyless VALUES ('a', '{1}'), ('a', '{1}'), ('b', NULL), (NULL, NULL);
UPDATE keyless SET w = '{2,3}' WHERE v = 'a';
DELETE FROM keyless WHERE v = 'b';
INSERT INTO diaries VALUES (1, 1, 'calm');
INSERT INTO moving SELECT k, 'kept', 'glad', 'calm' FROM generate_series(1, 6) k;
UPDATE moving SET k = k + 10;
-- @error 23503
UPDATE moving SET diary = 'glad' WHERE k = 11;
SELECT * FROM moving, moods, keyless;
SELECT a, b.mood FROM moving a JOIN diaries b ON a.diary = b.mood;
