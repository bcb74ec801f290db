-- Made on each server directly, as a router cannot parse it. Tables that a database brings along.
CREATE TABLE boxes (
  k int, id int, side int, PRIMARY KEY (k, id),
  volume int GENERATED ALWAYS AS (side * side * side) VIRTUAL,
  doc text DEFAULT JSON_OBJECT('n': 1_000)::text CHECK (doc IS JSON),
  CHECK (side < 0) NOT ENFORCED);
CREATE TABLE sizes (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2));
CREATE TABLE stays (room int4range, guest int, during daterange, PRIMARY KEY (room, during WITHOUT OVERLAPS));
CREATE TABLE meals (room int4range, guest int, during daterange,
  FOREIGN KEY (room, PERIOD during) REFERENCES stays);
CREATE TABLE hints (k int, size int REFERENCES sizes NOT ENFORCED);
CREATE TABLE drafts (k int, n int);
ALTER TABLE drafts ADD NOT NULL n NOT VALID;
CREATE VIEW box_sides AS SELECT JSON_ARRAYAGG(side ORDER BY side)::text AS sides FROM boxes;
CREATE VIEW box_users AS SELECT k, SYSTEM_USER FROM boxes;
CREATE FUNCTION count_boxes() RETURNS int STABLE
RETURN (SELECT json_array_length(JSON_ARRAYAGG(k)) FROM boxes);
