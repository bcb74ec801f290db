#pragma once

#include <map>
#include <vector>

#include "planner/names.h"
#include "planner/scope.h"

namespace shoal::planner {

// What the names in a statement's own text refer to. A query's depth is that of its nesting.
struct Bindings {
  // A column, a whole row, or a `table.*`.
  struct Use {
    const sql::Expr* expr = nullptr;
    const sql::Query* within = nullptr;  // The innermost query that holds it.
    std::size_t depth = 0;               // Of the query whose rows it reads.
    std::optional<Field> field;          // Absent unless it is certain.
  };
  struct Item {
    Resolved resolved;
    const sql::Cte* cte = nullptr;
    std::size_t cte_depth = 0;  // Of the query that defines it.
    Fields fields;
    bool written = false;
  };
  struct Select {
    std::size_t depth = 0;
    Fields inputs;
    Fields outputs;
    std::vector<std::size_t> first_output;     // By target, as a star gives several.
    std::map<std::size_t, Field> star_fields;  // By output, the column that a star stands for.
    std::vector<const sql::Expr*> aggregates;  // Those of its subqueries that belong to it too.
    bool aggregated = false;
    bool has_inner_aggregates = false;  // Some stand in subqueries.
    bool has_windows = false;
    bool returns_sets = false;
  };

  std::vector<Use> uses;
  std::map<const sql::From*, Item> items;  // Tables, views and references to CTEs.
  std::map<const sql::Query*, Select> queries;
};

}  // namespace shoal::planner
