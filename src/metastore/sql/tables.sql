-- What Shoal stores. Every shard has the same schema. Every logged table has a primary key, or a
-- user's FOR ALL TABLES publication would make its updates fail.

CREATE SCHEMA shoal;

-- One row, which never changes. A lock on this table is the cluster lock.
CREATE TABLE shoal.cluster (
  format int PRIMARY KEY,
  id uuid NOT NULL,
  secret text NOT NULL,
  shard int NOT NULL,
  instance uuid NOT NULL DEFAULT gen_random_uuid(),
  oldest_format int NOT NULL DEFAULT 2  -- Of the routers that can work with it.
);

-- One row. The version is 0 until the shard has been admitted.
CREATE TABLE shoal.state (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  version bigint NOT NULL DEFAULT 0,
  roles_version bigint NOT NULL DEFAULT 1,
  roles_digest bigint
);
INSERT INTO shoal.state DEFAULT VALUES;

-- One row, apart from shoal.state so that plain DDL does not disturb its readers. Home only.
CREATE TABLE shoal.placement_state (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  version bigint NOT NULL DEFAULT 1,
  changed_by xid8,
  shards_version bigint NOT NULL DEFAULT 1  -- The version at which a shard last joined.
);
INSERT INTO shoal.placement_state DEFAULT VALUES;

-- The map: these four tables are written on home and installed on every other shard.
CREATE TABLE shoal.shard (
  id int PRIMARY KEY,
  name text NOT NULL,
  url text NOT NULL,
  region text,
  instance uuid,  -- NULL while the shard is joining.
  needs_copies boolean NOT NULL DEFAULT false,  -- Of the reference tables' rows.
  weight numeric NOT NULL DEFAULT 1,
  is_draining boolean NOT NULL DEFAULT false
);

CREATE TABLE shoal.keyspace (
  name text PRIMARY KEY,
  family text NOT NULL,
  strategy text NOT NULL DEFAULT 'hash',
  placement text NOT NULL DEFAULT 'balanced',  -- Of a hash keyspace's slots.
  stands_for text  -- The keyspace that users see, if this one only serves a job.
);

-- Ranges of locators, which cover a hash or range keyspace. Neighbours have different shards.
CREATE TABLE shoal.placement (
  keyspace text,
  low bytea,
  high bytea,
  shard int NOT NULL,
  PRIMARY KEY (keyspace, low)
);

-- See salted_keys.sql.
CREATE TYPE shoal.key_salt AS (key text, hash bigint, first bigint, ways int);

-- Holds this shard's own OIDs and column numbers, and so follows renames. Each partition has a
-- row, and so stays sharded when it is detached.
CREATE TABLE shoal.placed_table (
  relation regclass PRIMARY KEY,
  keyspace text,  -- NULL for a reference table.
  key smallint[],
  copied_layout text,  -- A reference table's layout when its rows were last copied.
  sub_family text,     -- These two are NULL unless it has salted keys.
  salts shoal.key_salt[]
);

-- The keys of directory and geo keyspaces, on every shard. Only their changes travel.
CREATE TABLE shoal.directory_entry (
  keyspace text,
  locator bytea,
  keys text[] NOT NULL,  -- Several if they have one hash.
  shard int NOT NULL,
  parcel int,  -- The export, among its transaction's, that takes a new key to the other shards.
  changed_by xid8,
  PRIMARY KEY (keyspace, locator)
);
CREATE INDEX directory_change ON shoal.directory_entry (changed_by, keyspace, locator)
WHERE changed_by IS NOT NULL;

-- Tables whose shard key this transaction has dropped. It must drop them too before it commits, as
-- a migration does that takes a schema apart. Meanwhile they are shells on every shard.
CREATE TABLE shoal.keyless_table (relation regclass PRIMARY KEY);

-- On home, other shards' OIDs. On those shards, the OIDs that home has been told of.
CREATE TABLE shoal.oid_map (
  shard int,
  is_type boolean,
  home_oid oid,
  shard_oid oid NOT NULL,
  PRIMARY KEY (shard, is_type, home_oid)
);

CREATE TABLE shoal.reported_oid (
  is_type boolean,
  object oid,
  PRIMARY KEY (is_type, object)
);

CREATE TABLE shoal.saved_definition (
  class regclass,
  object oid,
  stamp bigint NOT NULL,
  sql text,
  PRIMARY KEY (class, object)
);

-- Changes to reference tables on their way to the other shards. None outlives its transaction.
CREATE UNLOGGED TABLE shoal.change (
  xid xid8 DEFAULT pg_current_xact_id(),
  serial bigint,
  relation oid NOT NULL,
  kind text NOT NULL,  -- INSERT, UPDATE, DELETE or CLEAR.
  tuple tid,
  old_row text,
  new_row text,
  only_shard int,
  PRIMARY KEY (xid, serial)
);
CREATE UNIQUE INDEX ON shoal.change (tuple, relation, kind, xid) WHERE tuple IS NOT NULL;

-- The cursor that holds a materialized view's next rows. None outlives its statement.
CREATE UNLOGGED TABLE shoal.offered_cursor (
  xid xid8 PRIMARY KEY DEFAULT pg_current_xact_id(),
  name text NOT NULL
);

-- Always empty: a refresh inserts and deletes a row, and the key makes the next one wait.
CREATE UNLOGGED TABLE shoal.refresh_turn (
  view oid PRIMARY KEY
);

CREATE TABLE shoal.router (
  id text PRIMARY KEY,
  host text NOT NULL,
  version bigint NOT NULL,
  seen_at timestamptz NOT NULL,
  steady_since timestamptz NOT NULL,
  format int
);

CREATE UNLOGGED TABLE shoal.backend (
  pid int PRIMARY KEY,
  started_at timestamptz NOT NULL,
  router text NOT NULL,
  attached_at timestamptz NOT NULL DEFAULT now(),
  term bigint,  -- If it works for the runner of jobs; see terms.sql.
  seat text  -- Names work that only one router does at a time.
);

CREATE TABLE shoal.decision (
  gid text COLLATE "C" PRIMARY KEY,
  committed boolean NOT NULL,
  xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
  made_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
