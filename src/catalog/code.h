#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "base/values.h"
#include "catalog/effects.h"

namespace shoal::sql {
struct Expr;
}

// Users' functions and triggers, one by one.
namespace shoal::catalog {

struct Catalog;
struct Relation;

// One overload of a function, or a procedure.
struct Routine {
  enum class Language { sql, plpgsql, other };
  struct Parameter {
    std::string name;
    bool passed = true;  // A call gives it a value, as it does even a procedure's OUT.
    bool input = true;
    bool output = false;
  };

  std::string schema;
  Language language = Language::other;
  std::vector<std::string> code;  // In SQL and PL/pgSQL, the first is the body.
  std::vector<Parameter> parameters;
  std::size_t defaults = 0;
  bool variadic = false;

  // Set by shoal.route_function: a table whose only column, its key, stands for the parameter.
  std::shared_ptr<const Relation> key_table;
  std::size_t key_parameter = 0;
  bool uses_sharded = false;
  bool moves_rows = false;  // It may give a row the key of another shard.
  std::string stray;        // Why that key's shard may lack rows that it needs, as a sentence.

  // Each parameter's argument, or null. Nothing if `call` cannot mean this routine.
  std::optional<std::vector<const sql::Expr*>> arguments_in(const sql::Expr& call) const;
};

// The writes are as pg_trigger.tgtype has them.
enum Event : unsigned { kSelect = 1, kInsert = 4, kDelete = 8, kUpdate = 16, kTruncate = 32 };
constexpr std::array kWrites{kInsert, kDelete, kUpdate, kTruncate};
constexpr unsigned kAnyWrite = kInsert | kDelete | kUpdate | kTruncate;

// What is known of some code of a table.
struct Judgement {
  Effects effects;
  std::string stray;  // Why the row's shard may lack rows that the code needs, as sentences.

  void add(const Judgement& other);
};

// Of a table that has row security on.
struct Policy {
  std::string sql;
  unsigned events = kSelect | kAnyWrite;
  std::vector<Oid> roles;  // None for PUBLIC.
  Oid exempt_owner = 0;
  Judgement judgement;

  bool binds(const std::string& role, const Catalog& catalog) const;
};

// A write to one table that causes writes to another: a partition, a child, or a cascade's target.
struct Reach {
  Oid table = 0;
  Event cause = kInsert;
  unsigned events = 0;
};

struct Trigger {
  std::string call;  // As `write_code` lists it.
  std::string schema;
  std::string function;
  unsigned events = 0;  // None if it is disabled.
  bool for_each_row = true;
  std::vector<std::string> transition_tables;
  Oid declared_on = 0;  // For a partition's copy of a trigger, the partitioned table.
};

// What runs on a table's own rows, apart from that of the tables that a write to it reaches.
struct TableCode {
  std::vector<std::string> on_write;
  std::vector<Trigger> triggers;
  std::vector<Policy> policies;
  std::vector<Reach> reaches;  // Directly or not.
  // Of a sharded table's `write_code`, what only its cascades to home tables run.
  std::vector<std::string> at_home;
  StringMap<unsigned> causes;  // The events that run a piece of `write_code`. Absent for any.

  std::array<Judgement, kWrites.size()> writes;  // Of the `write_code` that each of kWrites runs.
  // The events whose triggers would go wrong if each shard fired them.
  unsigned fires_once = 0;

  bool runs(const std::string& sql, unsigned events) const;
  Judgement of_writes(unsigned events) const;
};

// True if the text calls a function that may use sharded tables.
bool calls_sharded_function(std::string_view sql, const Catalog& catalog);

}  // namespace shoal::catalog
