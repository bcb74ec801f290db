#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/values.h"
#include "catalog/effects.h"
#include "catalog/id_source.h"
#include "copy/splitter.h"
#include "placement/keyspace.h"
#include "sql/movement.h"
#include "sql/splice.h"

// What the planner hands the executor. Plans are immutable and keep their catalog snapshot alive.
// Parameter types given to a plan are built-in OIDs, the home shard's, or 0.
namespace shoal::planner {

struct Lookup;
struct SharedWrite;

// Picks a statement's shards from its parameters.
class Route {
 public:
  virtual ~Route() = default;
  // Empty when any shard will do. Allocates nothing for a single key.
  virtual ShardSet shards(Values parameters) const = 0;
  // Adds the gated waves on which `shards` depends. False if the statement may use other waves too.
  virtual bool list_waves(Values /*parameters*/, placement::WaveList& /*to*/) const {
    return false;
  }
};

// A rewritten statement.
struct Piece {
  std::string sql;
  std::vector<bool> uses_parameter;  // The client's numbering is kept.
  // Pairs of byte offsets (in `sql`, in the client's text) where copied stretches begin, ascending.
  std::vector<std::pair<std::size_t, std::size_t>> origins;
};

// Splits the rows of an INSERT into a sharded table.
class InsertRoute {
 public:
  struct Split {
    std::vector<std::pair<ShardId, Piece>> pieces;  // To be run in this order.
    // For each row, its piece. Empty if RETURNING's rows may simply be concatenated.
    std::vector<std::size_t> row_pieces;
  };

  struct Draw {
    catalog::IdSource source;
    std::size_t count = 0;

    bool operator==(const Draw&) const = default;
  };
  using Drawn = std::vector<std::vector<catalog::Id>>;  // By draw.

  virtual ~InsertRoute() = default;
  // The shard, if the statement can go to one unchanged. Allocates nothing for a single row.
  virtual std::optional<ShardId> whole(Values parameters) const = 0;
  virtual std::size_t rows() const = 0;
  // As Route::list_waves.
  virtual bool list_waves(Values parameters, placement::WaveList& to) const = 0;
  // The ids that the router must draw first.
  virtual const std::vector<Draw>& draws() const = 0;
  // True if these leave errands that the plan's effects do not foretell.
  virtual bool checks(const Drawn& drawn) const = 0;
  // The whole statement, with those ids as parameters after the client's, and declared fresh where
  // they have an index. Null if it needs an evaluation, or is too long to be worth preparing.
  virtual const Piece* with_id_parameters() const = 0;
  virtual std::optional<ShardId> only_shard(Values parameters, const Drawn& drawn) const = 0;
  // A query that the home shard must answer next, for values and keys that the router cannot
  // compute.
  virtual std::optional<Piece> evaluation(Values parameters) const = 0;
  // `evaluated` is that query's result, as text.
  virtual Split split(Values parameters, const Rows& evaluated, const Drawn& drawn) const = 0;
};

struct Empty {};

// Where a query's text can go unchanged.
struct Reach {
  std::shared_ptr<const Route> route;
  // What keeps the answers of several shards from simply being put one after another, if anything.
  std::string obstacle;
  bool keyless = false;  // It needs every shard of some table, whatever the parameters are.
  std::vector<Oid> locked_tables;  // The sharded ones whose rows it changes or locks.

  bool is_obstructed(const ShardSet& shards) const {
    return !obstacle.empty() && shards.size() > 1;
  }
};

// Sends the text unchanged. Rows from several shards are concatenated and their counts added.
struct Routed : Reach {
  // Each shard returns one row of counts and sums instead, to be added up column by column.
  bool adds_up = false;
  std::shared_ptr<const Lookup> lookup;  // A way to fewer shards, if there is one.
  bool counts_its_work = false;          // It has changed nothing if its count is 0.
};

struct Insert {
  std::shared_ptr<const InsertRoute> route;
};

class CopyIds;

// COPY FROM STDIN. Without a keyspace, all of it goes to the home shard.
struct CopyIn {
  const placement::Keyspace* keyspace = nullptr;
  copy::Layout layout;                 // With the ids.
  std::shared_ptr<const CopyIds> ids;  // Null if the data lacks none.
};

// COPY TO STDOUT.
struct CopyOut : Reach {
  copy::Syntax syntax;
  // For the router to run as a query, if it may reach several shards. It is absent if they can only
  // reject the statement.
  std::optional<sql::Span> query;
  Oid table = 0;
  std::string table_query;  // For a table, `query` is its name and columns, and this is run.
  bool quotes_all = false;
  std::vector<std::string> quoted_columns;
  std::optional<std::string> encoding;  // If it is not the client's.
  std::optional<Error> refusal;         // In place of `query`.
};

// DDL, role changes, TRUNCATE, LOCK, VACUUM: the home shard first, then every other.
struct Broadcast {
  std::optional<std::string> home_sql;  // Absent: the client's text.
  std::optional<std::string> shard_sql;
  bool changes_catalog = true;
  bool transactional = true;         // False if PostgreSQL may refuse it in a transaction block.
  bool needs_fresh_catalog = false;  // The transaction's earlier DDL could change this plan.
  // Takes the place of a foreign key violation, which one shard's rows are not enough to show.
  std::optional<Error> unenforceable_key;
  bool checks_rows = false;  // Across shards, as the map is installed. That is not left for later.
  Oid checked_table = 0;
  std::string preparation_sql;  // For each shard to run first, if not empty.
  bool shards_take_parameters = true;
  std::string reshaped_sql;      // An array of sql::Definition::reshaped, or empty.
  bool recomputes_rows = false;  // Which could give a spare row a key that its shard owns.
  std::string password_sql;      // A role's name and its new verifier, as arguments, or empty.
};

// CREATE TABLE AS, SELECT INTO or CREATE MATERIALIZED VIEW, when not every shard can run the query.
struct CreateAs {
  std::string head;  // Up to and including AS.
  std::string query;
  std::string name;  // Qualified and quoted.
  bool temporary = false;
  bool materialized = false;
  bool with_data = true;
};

// REFRESH of a materialized view whose rows are gathered from the shards.
struct Refresh {
  Oid view = 0;
  std::string name;  // Quoted, and qualified as the client wrote it.
  std::string query;
};

// A statement for the home shard that calls distribute, replicate or add_shard.
struct Administer {
  bool adds_shard = false;
};

// SET, RESET, SET CONSTRAINTS, SET TRANSACTION: holds on every shard that the session reaches.
struct Set {
  std::vector<std::string> names;  // Lower case. Empty for RESET ALL and SET CONSTRAINTS.
  bool local = false;              // Ends with the transaction.
  bool to_default = false;         // RESET, or SET ... TO DEFAULT.
  bool names_constraints = false;
  std::string further_sql;  // For each shard to run next, if not empty.
};

struct TransactionControl {
  enum class Verb { begin, commit, rollback, savepoint, release, rollback_to };
  Verb verb = Verb::begin;
  std::string tag;        // The command tag.
  std::string savepoint;  // Its name.
  std::string modes;      // BEGIN's, as SQL for SET TRANSACTION; empty for none.
  std::string isolation;  // "read committed" and so on; empty if not given.
  bool chain = false;
};

struct Prepare {
  std::string name;
  std::vector<std::string> type_sql;
  std::size_t body_offset = 0;  // The prepared statement is the text from here on.
};

struct Execute {
  std::string name;
  std::string arguments_sql;  // With its parentheses; empty for none.
  std::size_t argument_count = 0;
};

// EXPLAIN of a statement that may use sharded tables, which is the text from `body_offset` on.
struct Explain {
  enum class Format { text, json, other };
  std::size_t body_offset = 0;
  bool runs = false;  // ANALYZE.
  bool timing = false;
  bool summary = false;
  Format format = Format::text;
  // Each is EXPLAIN and options, to stand before a statement.
  std::string command;           // With the client's options.
  std::string planning_command;  // Without those that run the statement.
  // The same for statements over gathered rows, which VERBOSE would print at every node.
  std::string command_with_rows;
  std::string planning_with_rows;
};

struct Deallocate {
  std::optional<std::string> name;  // Absent for ALL.
};

struct DiscardAll {};

struct DeclareCursor : Reach {
  std::string name;
  bool hold = false;
  bool binary = false;
  bool scroll = false;
  bool no_scroll = false;
  std::size_t options_offset = 0;  // Past the name.
  sql::Span query;
};

// Goes to the shards that have the cursor.
struct UseCursor {
  enum class Verb { fetch, move, close, current_of };
  std::string name;
  Verb verb = Verb::fetch;
  sql::Movement movement;
  sql::Span name_span;  // In WHERE CURRENT OF.
};

struct Listen {};

// UNLISTEN, CLOSE ALL, DISCARD TEMP and the like: goes to the connections that the session holds.
struct Release {};

using Action = std::variant<Empty, Routed, Insert, CopyIn, CopyOut, Broadcast, Administer, Set,
                            TransactionControl, Prepare, Execute, Explain, Deallocate, DiscardAll,
                            DeclareCursor, UseCursor, Listen, Release, CreateAs, Refresh>;

// How a statement reads the clock: in its text, or in the views and column defaults that it uses.
struct ClockUse {
  bool transaction = false;  // now(), CURRENT_DATE and the like.
  bool statement = false;    // statement_timestamp().
  bool literal = false;      // 'now'::timestamp and the like, which count as `transaction` too.
};

struct Plan {
  Action action;
  // Of the statement itself and all that it runs. `writes` covers row locks and NOTIFY too.
  catalog::Effects effects;
  // Parameters (from 0) whose values are names given to set_config.
  std::vector<std::size_t> setting_parameters;
  bool only_local_settings = false;  // Every setting that it changes ends with the transaction.
  bool takes_snapshot = true;        // False for SHOW, SET, LOCK, FETCH and so on.
  bool uses_own_rows = true;         // Of sharded or home tables, which only their shard has.
  bool reads_reference = false;
  bool writes_home_table = false;
  bool may_read_home_in_code = false;
  bool is_write = false;                 // INSERT, UPDATE, DELETE or MERGE.
  bool returns_rows = false;             // May return rows.
  bool reads_clock_when_parsed = false;  // Holds a literal such as 'now' or 'today'.
  // Every table is reached by equality on an index, so a generic plan is as good as any.
  bool generic_plan_is_safe = false;
  // A Routed read that is quick by the same test, and free of side effects and locks.
  bool shareable = false;
  bool suits_replicas = false;                      // A Routed read that a replica answers alike.
  std::shared_ptr<const SharedWrite> shared_write;  // Null unless it may share a commit.
  bool uses_no_table = false;   // A Routed read that goes to home only for want of a better shard.
  bool prefers_home = false;    // It shows OIDs or the like, which differ from shard to shard.
  bool may_introspect = false;  // See introspection.h.
  // The shards of the constants that it assigns to shard keys; null for none.
  std::shared_ptr<const Route> destination;
  // Its calls of currval and lastval, if the home shard is to answer them beforehand.
  std::vector<std::string> id_readings;
  ClockUse clock;
  std::shared_ptr<const void> keep_alive;
};

template <typename... Actions>
bool is_any(const Plan& plan) {
  return (std::holds_alternative<Actions>(plan.action) || ...);
}

}  // namespace shoal::planner
