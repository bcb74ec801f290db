#pragma once

#include <deque>
#include <set>

#include "gather/edits.h"
#include "gather/statement.h"

namespace shoal::gather {

// One SELECT that could be cut.
struct Select {
  const sql::Query& query;
  const planner::Bindings::Select& facts;
  sql::Outline outline;
};

// Turns a statement into inputs and a finishing query. From the top down, it cuts each SELECT as
// high as the shards can take it, and looks inside whatever stays.
//
//   whole    The shards answer all of it.
//   sorted   They do, and its DISTINCT, ORDER BY and LIMIT are repeated over their pages.
//   groups   They compute partial aggregates.
//   rows     They answer its FROM and WHERE.
//   tables   Each table is fetched by itself, with its own conditions.
class Cutter {
 public:
  Cutter(Statement& statement, Effort effort, Plan& plan)
      : statement_(statement), effort_(effort), plan_(plan) {}

  void run();

 private:
  enum class Role { rows, arm, exists };
  // A column of an item of FROM.
  using Column = std::pair<const sql::From*, std::size_t>;
  struct Shipped {
    std::size_t input;
    std::size_t column;
  };
  // The rows of `target` matter only where it equals `source`, or else the output of `subquery`.
  struct Equality {
    Column target;
    Column source;
    const sql::Query* subquery = nullptr;
  };
  struct Table {
    const sql::From* from;
    std::vector<std::string> conditions;
    std::set<std::size_t> columns;
    bool needs_all_columns = false;
  };
  using Tables = std::vector<Table*>;
  class Core;
  class Grouping;

  // cutter.cpp
  void visit(const sql::Query& query, Role role);
  bool cut(const Select& select, Role role);
  bool cut_whole(const Select& select, Role role);
  void visit_subqueries(const sql::Query& query);
  void visit_subqueries(const sql::Expr& expr);
  void visit_subqueries(const sql::From& from);
  std::size_t add_input(Input input, const Select& select);
  std::optional<Shipped> find_shipped(const Equality& equality) const;
  void add_links();

  // cut_sorted.cpp
  bool cut_sorted(const Select& select);

  // cut_groups.cpp
  bool cut_groups(const Select& select);
  bool cut_rows(const Select& select);
  bool adopt(Core& core, const Select& select, std::string sql, bool must_repeat);

  // cut_tables.cpp
  void cut_tables(const sql::Query& query, Role role, const Select* select);
  Tables open_tables(const sql::From& from, std::size_t depth, std::deque<Table>& all);
  void push_down(const sql::Expr& condition, const Tables& tables, std::size_t depth);
  bool try_pushing(sql::Range conjunct, const Tables& tables, std::size_t depth);
  void note_equality(const sql::Expr& conjunct, const Tables& tables);
  void note_using(const sql::From& join, const Tables& tables);
  void find_columns(Table& table, const sql::Query& query, Role role) const;
  void fetch_table(const Table& table);

  Statement& statement_;
  Effort effort_;
  Plan& plan_;
  Edits edits_;
  std::set<const sql::Cte*> used_ctes_;
  std::vector<const sql::Cte*> waiting_ctes_;
  std::map<Column, Shipped> shipped_columns_;
  std::map<const sql::Query*, std::size_t> shipped_queries_;  // Whose columns are an input's.
  std::vector<Equality> equalities_;
};

// Puts `subquery`, which has the table's alias, in its place.
void replace_table(const sql::From& table, Template subquery, const Statement& statement,
                   Edits& edits);

// clauses.cpp
// The column that `expr` is, if that is certain.
const planner::Field* field_of(const sql::Expr& expr, const Statement& statement);
// The output that an item of ORDER BY or DISTINCT ON, or else of GROUP BY, names or numbers.
std::optional<std::size_t> sorted_output(const sql::Expr& item, const Select& select,
                                         const Statement& statement);
std::optional<std::size_t> grouped_output(const sql::Expr& item, const Select& select,
                                          const Statement& statement);
// The target that gives this output; a star gives several.
std::size_t target_of(std::size_t output, const Select& select);
// True if the number and the names of the outputs are known.
bool has_known_outputs(const Select& select);
// A clause that takes enough of one shard's rows for the page; empty for all of them.
std::string shard_limit(const Select& select, const Statement& statement);
// ORDER BY and that clause, for a query of its FROM and WHERE; empty if a page needs all rows.
std::string page_of_rows(const Select& select, const Statement& statement);
// The columns that may be used without an aggregate only because GROUP BY has their primary key.
std::vector<planner::Field> dependent_columns(const Select& select, const Statement& statement);

}  // namespace shoal::gather
