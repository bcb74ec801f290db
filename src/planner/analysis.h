#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "planner/bindings.h"
#include "planner/facts.h"
#include "planner/footprint.h"
#include "planner/lookup.h"
#include "planner/route.h"

namespace shoal::planner {

// One place where a statement reads, changes or inserts into a stored relation.
struct TableUse {
  const catalog::Relation* relation = nullptr;  // Null if the catalog does not have it.
  Var first_column = 0;                         // The others follow in order.
  bool inserted = false;
  bool locked = false;  // Or changed.

  Var key(std::size_t place = 0) const {
    return first_column + static_cast<Var>(relation->key[place]);
  }
};

// What the home shard would have to do for one item of INSERT ... VALUES.
struct ItemTraits {
  bool needs_home = false;
  bool returns_set = false;
};

// All that the planner learns from a query.
struct Analysis {
  Footprint footprint;
  Facts facts;
  std::vector<TableUse> tables;
  struct Assignment {
    const catalog::Relation* table;
    Constant value;
  };
  std::vector<Assignment> key_assignments;  // Those of constants.
  std::optional<Lookup> lookup;
  // The first thing that keeps the shards' results from simply being put one after another.
  std::string obstacle;
  bool adds_up = false;               // They are to be added instead.
  bool shares_groups = false;         // With `is_part`: a group has rows on several shards.
  bool shares_duplicates = false;     // Likewise for DISTINCT.
  bool scans_other_sources = false;   // Functions in FROM, or recursion.
  bool exact_strings = true;          // See to_constant.
  std::optional<std::string> cursor;  // WHERE CURRENT OF.

  // Set if the query is an INSERT ... VALUES into a sharded table, and `may_split` was given.
  const catalog::Relation* split_target = nullptr;
  std::vector<ItemTraits> items;  // Those of VALUES, row by row.

  Bindings bindings;
  std::map<std::size_t, std::size_t> parameter_uses;

  void mark_if_repeated(Constant& constant) const;
  // `resolved` are its facts, or a copy. The terms come with their parameters marked.
  std::vector<Term> take_terms_of(Facts& resolved) const;
};

struct AnalysisOptions {
  bool may_add_up = false;
  bool may_split = false;
  // Another step repeats the outermost query's grouping, DISTINCT, ORDER BY and LIMIT.
  bool is_part = false;
  bool reads_ids_ahead = false;  // See Plan::id_readings.
  bool binds = false;            // Fill in `bindings`.
  bool looks_up = false;         // Fill in `lookup`.
};

// False if escapes or masking may have changed the bytes of non-ASCII strings in the tree.
bool has_exact_strings(std::string_view text, const Names& names);

Analysis analyze(const sql::Query& query, std::string_view text, const Names& names,
                 AnalysisOptions options = {});

// True if every table is reached through an index by equality or a short IN.
bool reaches_by_index(const Analysis& analysis);

// Null if the statement assigns no constant to a shard key.
std::shared_ptr<const Route> destination_of(const Analysis& analysis, const Names& names);

KeyedTable keys_of(const TableUse& table, Facts& facts);

// Consumes the facts. The rows of a split INSERT ... VALUES are left out.
KeyRoute::Parts route_parts(Analysis& analysis, const Names& names);

}  // namespace shoal::planner
