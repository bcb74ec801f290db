#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sql/movement.h"
#include "sql/query.h"

// Statements other than queries, reduced to what decides where they run.
namespace shoal::sql {

struct Option {
  std::string name;
  std::optional<std::string> value;
  std::vector<std::string> list;
  int location = -1;

  bool enabled() const;
};

const Option* find_option(const std::vector<Option>& options, std::string_view name);
bool is_enabled(const std::vector<Option>& options, std::string_view name);

struct Copy {
  Query query;  // For a table, a SELECT from it with COPY's WHERE.
  std::optional<Name> table;
  std::vector<std::string> columns;
  bool is_from = false;
  bool on_server = false;  // A file or a program.
  std::vector<Option> options;
};

// CREATE TABLE AS, SELECT INTO or CREATE MATERIALIZED VIEW.
struct CreateAs {
  Name name;                   // In the schema pg_temp if TEMP.
  std::optional<Query> query;  // Absent for AS EXECUTE.
  bool select_into = false;
  bool materialized = false;
  bool unlogged = false;
  bool temporary = false;  // By the keyword.
  bool no_data = false;
};

struct ForeignKey {
  std::vector<std::string> columns;
  Name parent;
  std::vector<std::string> parent_columns;  // Empty for its primary key.
  std::size_t begin = 0;
  // Where its column's next clause begins, if it has one.
  std::size_t limit = std::string::npos;
  bool of_column = false;
  // The statement may skip it, or also adds a key that is to stay NOT VALID.
  bool is_uncertain = false;
};

struct Definition {
  enum class Kind {
    other,
    truncate,
    lock,
    maintenance,  // VACUUM, ANALYZE, CLUSTER, REINDEX, CHECKPOINT.
    refresh,
    role,
    grant,
  } kind = Kind::other;
  std::vector<Name> created;    // In the schema pg_temp if TEMP.
  std::vector<Name> relations;  // That it changes or drops.
  std::vector<Name> objects;    // Functions, types and the like; a schema has no `name`.
  // The tables, or their indexes, whose columns, constraints, indexes or partitions it changes.
  // Empty for a change to a domain.
  std::optional<std::vector<Name>> reshaped;
  bool transactional = true;
  bool no_data = false;  // Of REFRESH.
  bool restarts_sequences = false;
  bool bounds_sequence = false;  // ALTER SEQUENCE with MINVALUE or MAXVALUE, and no RESTART.
  std::vector<std::string> replaced_columns;  // Retyped or dropped.
  bool adds_unique = false;
  std::optional<Query> view;
  std::vector<Option> options;  // A role's or a function's.
  // A SELECT of what ALTER TABLE computes for existing rows. A serial or an identity is nextval().
  Query fills;
  std::vector<ForeignKey> foreign_keys;  // That ALTER TABLE adds and validates.
  std::vector<std::string> validated;    // By VALIDATE CONSTRAINT.
  bool disables_all_triggers = false;
};

struct Do {
  std::string body;
};

struct CallProcedure {
  Query query;  // A SELECT of the call.
};

struct Declare {
  std::string name;
  bool hold = false;
  Query query;
};

struct SetVariable {
  std::string name;  // As the grammar gives it; empty for RESET ALL.
  bool local = false;
  bool to_default = false;
  std::vector<Option> modes;  // Of SET TRANSACTION and SET SESSION CHARACTERISTICS.
};

struct Transaction {
  enum class Kind { begin, start, commit, rollback, savepoint, release, rollback_to } kind{};
  std::string savepoint;
  std::vector<Option> modes;
  bool chain = false;
};

// A statement that has at most a name.
struct Command {
  enum class Kind {
    prepare,
    execute,
    deallocate,
    fetch,
    move,
    close,
    listen,
    unlisten,
    notify,
    show,
    load,
    set_constraints,
    discard_all,
    discard_temp,
    discard_other,
    unsupported,  // `name` says what it is.
  } kind{};
  std::optional<std::string> name;  // Absent for ALL.
  Movement movement;
  std::vector<Name> constraints;  // Of SET CONSTRAINTS; none for ALL.
  bool defers = false;
};

struct Statement {
  std::variant<Query, Copy, CreateAs, Definition, Do, CallProcedure, Declare, SetVariable,
               Transaction, Command>
      body;
  enum class Explain { no, plan, analyze } explain = Explain::no;
  std::vector<Option> explain_options;
};

}  // namespace shoal::sql
