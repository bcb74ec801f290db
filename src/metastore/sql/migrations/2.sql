-- Format 2 can move data, place keys in more ways, and remove shards.

ALTER TABLE shoal.shard
  ADD weight numeric NOT NULL DEFAULT 1,
  ADD is_draining boolean NOT NULL DEFAULT false;

ALTER TABLE shoal.backend
  ADD term bigint,
  ADD seat text;

ALTER TABLE shoal.placement_state ADD shards_version bigint NOT NULL DEFAULT 1;

ALTER TABLE shoal.keyspace
  ADD strategy text NOT NULL DEFAULT 'hash',
  ADD placement text NOT NULL DEFAULT 'balanced',
  ADD stands_for text;

-- A slot is the top 14 bits of a hash, and a locator is the hash's bytes.
CREATE TEMPORARY TABLE slot_range ON COMMIT DROP AS
SELECT keyspace, CASE lower(r) WHEN 0 THEN '' ELSE int8send(lower(r) << 50) END AS low,
       int8send(nullif(upper(r), 16384) << 50) AS high, shard
FROM shoal.placement, unnest(slots) AS r;
DROP TABLE shoal.placement;
CREATE TABLE shoal.placement (
  keyspace text,
  low bytea,
  high bytea,
  shard int NOT NULL,
  PRIMARY KEY (keyspace, low)
);
INSERT INTO shoal.placement TABLE slot_range;

CREATE TABLE shoal.directory_entry (
  keyspace text,
  locator bytea,
  keys text[] NOT NULL,
  shard int NOT NULL,
  parcel int,
  changed_by xid8,
  PRIMARY KEY (keyspace, locator)
);
CREATE INDEX directory_change ON shoal.directory_entry (changed_by, keyspace, locator)
WHERE changed_by IS NOT NULL;

CREATE TYPE shoal.key_range AS RANGE (subtype = bytea, multirange_type_name = shoal.key_set);

CREATE TABLE shoal.spare (
  keyspace text,
  shard int,
  keys shoal.key_set NOT NULL,
  hashes int8multirange,
  PRIMARY KEY (keyspace, shard)
);
ALTER TABLE shoal.spare ALTER hashes SET STORAGE EXTERNAL;

CREATE TABLE shoal.move (
  id bigint PRIMARY KEY,
  job bigint NOT NULL,
  mirror bigint NOT NULL,
  keyspace text NOT NULL,
  keys shoal.key_set NOT NULL,
  source int NOT NULL,
  target int NOT NULL,
  is_gated boolean NOT NULL DEFAULT false,
  is_switched boolean NOT NULL DEFAULT false,
  is_finished boolean NOT NULL DEFAULT false
);

CREATE TABLE shoal.move_state (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  epoch bigint NOT NULL DEFAULT 1,
  last_move bigint NOT NULL DEFAULT 0,
  changed_by xid8
);
INSERT INTO shoal.move_state DEFAULT VALUES;

CREATE UNLOGGED TABLE shoal.gate ();

CREATE TABLE shoal.job (
  id bigint PRIMARY KEY,
  kind text NOT NULL,
  arguments jsonb NOT NULL DEFAULT '{}',
  phase text NOT NULL DEFAULT 'queued',
  outcome text,
  is_paused boolean NOT NULL DEFAULT false,
  is_cancelled boolean NOT NULL DEFAULT false,
  is_failing boolean NOT NULL DEFAULT false,
  is_mirrored boolean NOT NULL DEFAULT true,
  max_rate bigint,
  keep interval NOT NULL,
  reverts bigint,
  error text[],
  total_bytes bigint,
  copied_bytes bigint NOT NULL DEFAULT 0,
  lag_bytes bigint,
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  phase_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  keep_until timestamptz
);

CREATE TYPE shoal.goal AS (keyspace text, keys shoal.key_set, shard int);

CREATE TABLE shoal.job_goal (
  job bigint,
  keyspace text,
  shard int,
  keys shoal.key_set NOT NULL,
  PRIMARY KEY (job, keyspace, shard)
);

CREATE TABLE shoal.job_origin (LIKE shoal.job_goal INCLUDING ALL);

CREATE TABLE shoal.pinned_key (
  keyspace text,
  keys shoal.key_set,
  shard int,
  key text NOT NULL,
  PRIMARY KEY (keyspace, keys, shard)
);

CREATE TABLE shoal.fence (
  single boolean PRIMARY KEY DEFAULT true CHECK (single),
  term bigint NOT NULL DEFAULT 0,
  oldest_epoch bigint NOT NULL DEFAULT 0
);
INSERT INTO shoal.fence DEFAULT VALUES;

CREATE UNLOGGED TABLE shoal.router_epoch (
  router text PRIMARY KEY,
  epoch bigint NOT NULL
);

CREATE TABLE shoal.mirror_position (
  mirror bigint,
  from_shard int,
  commit_lsn pg_lsn NOT NULL,
  change bigint NOT NULL,
  PRIMARY KEY (mirror, from_shard)
);

CREATE TABLE shoal.displaced_identity (
  relation regclass PRIMARY KEY,
  kind "char" NOT NULL,
  index regclass
);

CREATE TABLE shoal.removed_shard (
  id int PRIMARY KEY,
  name text NOT NULL,
  url text NOT NULL,
  instance uuid NOT NULL
);

CREATE TYPE shoal.planned_move AS (keyspace text, source int, target int, keys shoal.key_set);

CREATE TYPE shoal.plan_line AS (keyspace text, source text, target text, percent numeric, bytes bigint);

CREATE TABLE shoal.range_bound (
  keyspace text,
  locator bytea,
  is_automatic boolean NOT NULL DEFAULT false,
  PRIMARY KEY (keyspace, locator)
);

CREATE TABLE shoal.range_limit (
  keyspace text PRIMARY KEY,
  max_size bigint NOT NULL,
  max_rate text,
  keep interval NOT NULL
);

CREATE TYPE shoal.range_measure AS (shard int, number int, bytes float8, cuts bytea[]);

CREATE TYPE shoal.standing AS (distribution text, keyspace text, key smallint[]);

CREATE TABLE shoal.relocation (
  job bigint,
  relation regclass,
  origin shoal.standing NOT NULL,
  destination shoal.standing NOT NULL,
  lookups smallint[] NOT NULL,
  made_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
  is_bare boolean NOT NULL DEFAULT false,
  watch text,
  is_over boolean NOT NULL DEFAULT false,
  PRIMARY KEY (job, relation)
);

CREATE TABLE shoal.chore (
  job bigint,
  step int,
  serial bigint,
  handler name NOT NULL,
  subject text,
  items text[],
  PRIMARY KEY (job, step, serial)
);

CREATE TABLE shoal.job_layout (
  job bigint,
  relation regclass,
  name text NOT NULL,
  layout text NOT NULL,
  PRIMARY KEY (job, relation)
);

CREATE TABLE shoal.backlog (
  relation regclass NOT NULL,
  row_text text COLLATE "C" NOT NULL,
  count int NOT NULL
);
ALTER TABLE shoal.backlog REPLICA IDENTITY FULL;

CREATE TABLE shoal.second_copy (
  id bigint PRIMARY KEY,
  relation regclass NOT NULL,
  source regclass NOT NULL,
  columns smallint[] NOT NULL,
  identity smallint[],
  layout text NOT NULL,
  access text NOT NULL,
  stamp text,
  revision bigint NOT NULL DEFAULT 0
);

CREATE UNLOGGED TABLE shoal.copy_turn ();

CREATE TABLE shoal.copy_scan (
  copy bigint PRIMARY KEY,
  revision text NOT NULL,
  after text
);

CREATE UNLOGGED TABLE shoal.copy_report (
  copy bigint PRIMARY KEY,
  current_as_of timestamptz,
  error text
);

CREATE SEQUENCE shoal.task_id START 1000000001;

CREATE TABLE shoal.task (
  id bigint PRIMARY KEY,
  kind text NOT NULL,
  due_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  is_paused boolean NOT NULL DEFAULT false,
  ticket uuid,
  failures int NOT NULL DEFAULT 0,
  error text[]
);
CREATE INDEX task_queue ON shoal.task (kind, due_at);

CREATE TYPE shoal.task_work AS (role oid, settings jsonb, statement text, parameters text[]);

CREATE TYPE shoal.saga_statement AS (sql text, parameters text[]);

CREATE TYPE shoal.saga_step AS (
  name text, action shoal.saga_statement, undo shoal.saga_statement, row_count bigint, results text[]);

CREATE TABLE shoal.saga_definition (
  name text PRIMARY KEY,
  source jsonb NOT NULL,
  search_path text NOT NULL,
  steps shoal.saga_step[] NOT NULL,
  arguments text[] NOT NULL
);

CREATE TABLE shoal.saga (
  id bigint PRIMARY KEY,
  name text NOT NULL,
  role regrole NOT NULL,
  request_id text,
  arguments jsonb NOT NULL,
  settings jsonb NOT NULL,
  steps shoal.saga_step[],
  steps_done int NOT NULL DEFAULT 0,
  failed_step text,
  error text[],
  started_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  finished_at timestamptz
);
CREATE UNIQUE INDEX saga_request ON shoal.saga (role, name, request_id) WHERE request_id IS NOT NULL;
CREATE INDEX saga_end ON shoal.saga (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE shoal.refresh (
  id bigint PRIMARY KEY,
  view regclass NOT NULL UNIQUE,
  every interval NOT NULL,
  time_zone text NOT NULL,
  refreshed_at timestamptz,
  duration interval
);

CREATE TYPE shoal.burden AS (keyspace text, locator bytea, shard int, amount float8);

CREATE UNLOGGED TABLE shoal.heat_report (
  router text PRIMARY KEY,
  made_at timestamptz NOT NULL,
  totals jsonb NOT NULL
);

CREATE UNLOGGED TABLE shoal.shard_size (
  shard int,
  measured_at timestamptz,
  bytes bigint NOT NULL,
  PRIMARY KEY (shard, measured_at)
);

CREATE UNLOGGED TABLE shoal.size_sample (
  shard int PRIMARY KEY,
  keys jsonb NOT NULL
);

CREATE TYPE shoal.weighed_slot AS (keyspace text, slot int, shard int, amount float8);

CREATE TYPE shoal.finding AS (
  relation regclass, keyspace text, locator bytea, value bytea, is_cut boolean, shard int,
  load float8, writes float8, bytes float8, cause text
);

CREATE TYPE shoal.key_salt AS (key text, hash bigint, first bigint, ways int);
ALTER TABLE shoal.placed_table ADD sub_family text, ADD salts shoal.key_salt[];

CREATE TABLE shoal.recorded_verifier (
  role oid PRIMARY KEY,
  verifier text NOT NULL
);

CREATE TABLE shoal.replica (
  shard int,
  url text,
  PRIMARY KEY (shard, url)
);

CREATE TABLE shoal.server_state (
  shard int,
  url text,
  is_primary boolean NOT NULL,
  state text NOT NULL,
  timeline bigint,
  PRIMARY KEY (shard, url)
);

CREATE TABLE shoal.reign (
  shard int PRIMARY KEY,
  lineage bigint NOT NULL,
  timeline bigint NOT NULL,
  since bigint NOT NULL,
  system_id bigint
);

CREATE UNLOGGED SEQUENCE shoal.spent_task_ids MINVALUE 0;

CREATE UNLOGGED TABLE shoal.cancel_request (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  sender text NOT NULL,
  process bigint NOT NULL,
  secret bigint NOT NULL,
  asked_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE TABLE shoal.restore_request (
  id bigint PRIMARY KEY,
  name text NOT NULL UNIQUE,
  is_begun boolean NOT NULL DEFAULT false,
  ended_at timestamptz,
  places jsonb,
  error text[]
);

CREATE INDEX open_restore_request ON shoal.restore_request (id) WHERE ended_at IS NULL;

CREATE TABLE shoal.restore_mark (
  name text PRIMARY KEY,
  timeline bigint NOT NULL
);

CREATE TABLE shoal.errand_gate ();

ALTER TABLE shoal.cluster ADD oldest_format int NOT NULL DEFAULT 2;
ALTER TABLE shoal.router ADD format int;

ALTER TABLE shoal.tally RENAME TO old_tally;
ALTER INDEX shoal.tally_pkey RENAME TO old_tally_pkey;
CREATE TABLE shoal.tally (
  writer bigint,
  block smallint,
  pid int,
  marks bit(1024) NOT NULL,
  PRIMARY KEY (writer, block)
) WITH (fillfactor = 50);
INSERT INTO shoal.tally
SELECT 0, peer / 16, NULL, bit_xor(marks::bit(64)::bit(1024) >> 64 * (peer % 16))
FROM shoal.old_tally GROUP BY 2;
DROP TABLE shoal.old_tally;
