#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "planner/names.h"

namespace shoal::planner {

// All that a statement touches and runs, apart from which keys of sharded tables.
struct Footprint {
  catalog::Effects effects;
  std::vector<std::size_t> setting_parameters;
  bool lasting_settings = false;  // Some setting may outlive the transaction.
  bool administers = false;
  bool adds_shard = false;
  bool writes_tasks = false;  // Calls a function that changes sagas or schedules, on home.
  bool has_parameters = false;
  bool reads_clock_when_parsed = false;
  bool uses_temporary = false;
  bool uses_reference = false;
  bool may_borrow_ids = false;   // The values at hand are computed on the rows' shards.
  bool reads_ids_ahead = false;  // The shards are told currval and lastval.
  bool returns_sets = false;
  bool runs_user_code = false;
  bool runs_reading_code = false;  // Some of it is not immutable.
  bool prefers_home = false;       // Copies of a reference table could answer differently.
  std::size_t volatile_calls = 0;
  // The first thing that only the home shard can do, and the way out if sharded tables are used.
  std::optional<Error> home_only;
  // Why it cannot run in a cluster of several shards at all.
  std::optional<Error> refusal;

  // Returns the function, if the catalog knows it.
  const catalog::Function* add_call(const sql::Expr& call, const Names& names);
  void add_function(std::string_view name, const catalog::Function& function, const Names& names,
                    const sql::Expr* call = nullptr);
  void add_operator(const std::string& symbol, const Names& names);
  // `what` names the code in messages.
  void add_code(const std::string& what, const catalog::Effects& code, const Names& names);
  void add_read(const Resolved& table, const std::string& name, const Names& names);
  // `events` are those of triggers.
  void add_write(const Resolved& table, const Names& names, unsigned events = catalog::kInsert);
  void add_policies(const Resolved& table, const Names& names, unsigned events);
  void add_lock(const Resolved& table);
  void add_string(std::string_view text);

  void needs_home(std::string message, std::string hint);
  void refuse(Error error);

 private:
  void add_effects(const catalog::Effects& other);
  void add_table_code(const catalog::Relation& table, const catalog::Judgement& code);
  void add_set_config(const sql::Expr& call);
};

bool default_needs_home(const catalog::Column& column, const catalog::Catalog& catalog);
bool has_sharded_tables(const catalog::Catalog& catalog);

// Notes a call of shoal.`name`. Throws 0A000 for one that is not built. Returns false for the rest.
bool note_administration(std::string_view name, Footprint& footprint);

}  // namespace shoal::planner
