#pragma once

#include <deque>
#include <set>

#include "gather/clauses.h"
#include "gather/edits.h"
#include "sql/write_outline.h"

namespace shoal::gather {

// Turns a statement into inputs and a finishing query. From the top down, it cuts each SELECT as
// high as the shards can take it, and looks inside whatever stays.
//
//   whole    The shards answer all of it.
//   sorted   They do, and its DISTINCT, ORDER BY and LIMIT are repeated over their pages.
//   groups   They compute partial aggregates.
//   rows     They answer its FROM and WHERE.
//   tables   Each table is fetched by itself, with its own conditions.
//
// A write becomes a step on the shards of its table, with all that it reads cut likewise.
class Cutter {
 public:
  Cutter(Statement& statement, Effort effort, Plan& plan)
      : statement_(statement),
        effort_(effort),
        plan_(plan),
        matches_subqueries_(sql::matches_subqueries(statement.query())) {}

  void run();

 private:
  enum class Role { rows, arm, exists };
  // A column of an item of FROM.
  using Column = std::pair<const sql::From*, std::size_t>;
  struct Shipped {
    std::size_t input;
    std::size_t column;
  };
  // A column, or else the output of a subquery.
  struct Side {
    Column column;
    const sql::Query* subquery = nullptr;
  };
  // The rows of `target` matter only where it equals `source`.
  struct Equality {
    Side target;
    Side source;
  };
  // A replaced item of FROM, to which the rows of correlated subqueries can be joined.
  struct Host {
    sql::Range range;
    std::map<std::size_t, std::string> columns;  // How the join names them, by position.
    sql::Range serves;                           // Where those subqueries may stand.
    bool is_whole_from = false;
    std::optional<std::pair<sql::Range, std::string>> star;  // To be spelled out first.
  };
  struct Table {
    const sql::From* from;
    std::vector<std::string> conditions;
    std::set<std::size_t> columns;
    bool needs_all_columns = false;
  };
  using Tables = std::vector<Table*>;
  // One INSERT, UPDATE, DELETE or MERGE.
  struct Write {
    const sql::Query& query;
    sql::WriteOutline outline;
    const catalog::Relation* sharded = nullptr;  // Its table, unless the home shard has that.
  };
  class Core;
  class Grouping;
  class InsertSource;

  // cutter.cpp
  void visit(const sql::Query& query, Role role);
  void visit_parts(const sql::Query& query, Role role, const Select* select);
  bool cut(const Select& select, Role role);
  bool cut_whole(const Select& select, Role role);
  void visit_subqueries(const sql::Query& query);
  void visit_subqueries(const sql::Expr& expr);
  void visit_subqueries(const sql::From& from);
  void visit_waiting_ctes();
  std::size_t add_input(Input input, bool may_reuse = true);
  std::size_t add_input(Input input, const Select& select);
  Template edited(sql::Range range) const;

  // links.cpp
  std::optional<Shipped> find_source(Side side) const;
  std::optional<Shipped> find_target(const Side& side) const;
  void add_links();

  // cut_sorted.cpp
  bool cut_sorted(const Select& select);

  // cut_groups.cpp
  bool cut_groups(const Select& select);
  bool cut_rows(const Select& select);
  bool adopt(Core& core, const Select& select, std::string sql, bool must_repeat);
  void finish_core(Core& core, const Select& select, std::size_t input);

  // cut_claim.cpp
  bool cut_claim(Core& core, const Select& select);

  // cut_locked_join.cpp
  void cut_locked_join(const Select& select);
  std::vector<Table> fetch_for_locking(const Select& select);
  std::vector<std::string> locked_columns(const Table& table) const;
  std::size_t add_lock_step(const Select& select, const Table& table, std::size_t rows);

  // cut_tables.cpp
  void cut_tables(const sql::Query& query, Role role, const Select* select,
                  Table* target = nullptr);
  Tables open_tables(const sql::From& from, std::size_t depth, std::deque<Table>& all);
  void find_columns(Table& table, const sql::Query& query, Role role) const;
  std::size_t fetch_table(const Table& table, const std::vector<std::string>& extra = {});

  // conditions.cpp
  void push_down(const sql::Expr& condition, const Tables& tables, std::size_t depth);
  bool try_moving(sql::Range conjunct, const Tables& tables, std::size_t depth);
  bool try_filtering(Table& table, const std::string& condition) const;
  void note_equality(const sql::Expr& conjunct, const Tables& tables);
  void note_using(const sql::From& join, const Tables& tables);

  // lookups.cpp
  void offer_lookups(const Table& table, const Select& select);
  void offer_lookups(const Core& core, const Select& select);
  std::optional<Template> look_up(const Table& table, std::size_t input, const sql::Query& query);

  // stages.cpp
  void stage_ctes(const sql::Query& query);
  void stage_cte(const sql::Cte& cte);
  bool stage_subquery(const sql::Query& query, sql::Range range, Role role);
  // Cuts a query that is to run on the home shard, and returns its text.
  Template cut_for_home(const sql::Query& query, sql::Range range, Role role);
  Template staged_with(sql::Range range, const std::optional<Template>& last = {},
                       bool recursive = false) const;
  std::size_t add_step(Step step,
                       std::shared_ptr<const planner::Route> route = planner::home_route());

  // cut_write.cpp
  std::size_t cut_write(const sql::Query& query);
  void note_write(const sql::Query& query);
  std::shared_ptr<const planner::Route> route_of(const Write& write, const Step& step) const;

  // cut_change.cpp
  Step cut_change(const Write& write);
  std::size_t pick_rows(const Write& write, Table& target, const Identity& identity,
                        const std::vector<std::string>& joined);
  void lock_input(std::size_t input, const catalog::Relation& table);

  // cut_insert.cpp
  Step cut_insert(const Write& write);

  // cut_merge.cpp
  Step cut_merge(const Write& write);

  Statement& statement_;
  Effort effort_;
  Plan& plan_;
  bool matches_subqueries_;
  Edits edits_;
  std::set<const sql::Cte*> used_ctes_;
  std::vector<const sql::Cte*> waiting_ctes_;

  std::map<std::string, std::size_t> inputs_by_sql_;
  std::set<std::size_t> reused_inputs_;
  std::map<Column, Shipped> shipped_columns_;
  std::map<const sql::Query*, std::size_t> shipped_queries_;  // Whose columns are an input's.
  std::vector<Equality> equalities_;
  std::map<const sql::From*, Host> hosts_;
  std::size_t lookups_ = 0;

  // The CTEs of a statement that writes become steps.
  struct StagedCte {
    bool recursive = false;
    bool started = false;
    std::optional<std::size_t> input;
  };
  std::map<const sql::Cte*, StagedCte> staged_ctes_;
  bool leaves_home_ = false;             // The text in hand will run on other shards.
  bool writes_early_ = false;            // A CTE writes, so no table may be read where it stands.
  std::map<std::string, bool> written_;  // By table, whether rows were only added.
  int depth_ = 0;
};

// Puts `subquery`, which has the table's alias, in its place.
void replace_table(const sql::From& table, Template subquery, const Statement& statement,
                   Edits& edits);
// An input as an item of FROM, under the name of `item`.
Template aliased(std::size_t input, const sql::From& item);

// If not, a write needs neither the right to read its table, nor its SELECT policies.
bool reads_target(const sql::Query& write, sql::Range whole, const Statement& statement);

inline Error cannot_lock() {
  return unsupported("cannot lock the rows of this query across shards",
                     "Lock tables that have primary keys, in a query with no CTE and a constant "
                     "LIMIT. Or find the keys first, and then lock by key.");
}

}  // namespace shoal::gather
