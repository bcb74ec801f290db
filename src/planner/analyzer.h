#pragma once

#include <map>
#include <optional>
#include <vector>

#include "planner/analysis.h"
#include "planner/scope.h"

namespace shoal::planner {

// Walks a query once, resolving its names, and fills in an Analysis. It answers two questions.
//
// Which keys matter? Each condition pins columns of the rows that it filters, and only those. Pins
// flow along equalities, and into a subquery wherever filtering its input is the same as filtering
// its output.
//
// Is concatenation exact? Each sharded table starts a group, and equalities of shard keys merge
// groups. A query must end with one group, and may only combine rows that share its key. Anything
// else is an obstacle, which matters only if the keys turn out to be on several shards.
class Analyzer {
 public:
  Analyzer(const Names& names, AnalysisOptions options, Analysis& result)
      : names_(&names), options_(options), result_(result), facts_(result.facts) {}

  void statement(const sql::Query& query);

 private:
  // The variables and groups that were made up to some point of the walk.
  struct Mark {
    Var var = 0;
    Group group = 0;
  };
  // How the statement uses the tables of a FROM.
  struct Access {
    const sql::Query* locker = nullptr;  // Its locking clause applies.
    bool locked = false;
    bool written = false;
  };
  // The table that an INSERT, UPDATE, DELETE or MERGE writes.
  struct Target {
    Source source;
    const catalog::Relation* sharded = nullptr;  // Itself, or the one under a view.
    bool is_view = false;
  };

  // analyze_query.cpp
  Rowset query(const sql::Query& query, const Scope& outer, Access access);
  Rowset subquery(const sql::Query& query, const Scope& outer, Access access);
  Rowset select(const sql::Query& query, const Scope& scope, Access access);
  Rowset values(const sql::Query& query, const Scope& scope);
  Fields constant_columns(const sql::Query& query);
  Rowset set_operation(const sql::Query& query, const Scope& scope);
  Field combine_arms(const std::vector<Rowset>& arms, std::size_t column, Group group);
  Fields outputs(const sql::Query& query, const Scope& scope);
  Field output(const sql::Target& target, const Scope& scope);
  std::vector<std::vector<Var>> partitions(const sql::Query& query, const Scope& scope,
                                           const Fields& outputs, std::optional<Group> spread);
  bool adds_up(const sql::Query& query, const Scope& scope, Group group);
  bool holds_key(const Field& field, Group group) const;

  // analyze_with.cpp
  void open_ctes(const sql::Query& query, const Scope& scope);
  void close_ctes(const Scope& scope);
  void define_cte(CteState& state, const Scope& scope);
  std::optional<Rowset> use_cte(const sql::From& from, const Scope& scope);
  void seed_recursion(const sql::Query& query, const Rowset& first_arm);
  void finish_recursion(const sql::Query& query, const std::vector<Rowset>& arms);

  // analyze_from.cpp
  Source from_list(const std::vector<sql::From>& list, const Scope& scope, Access access);
  Source from(const sql::From& from, const Scope& scope, const Scope& lateral, Access access);
  Source relation(const sql::From& from, const Resolved& resolved, Access access);
  Rowset stored_table(const Resolved& resolved, bool inserted);
  Rowset view(const catalog::Relation& view, Access access);
  Rowset functions(const sql::From& from, const Scope& scope);
  Source join(const sql::From& from, const Scope& scope, const Scope& lateral, Access access);
  Fields merge_columns(const sql::From& from, Source& left, Source& right, Pins& pins);
  void join_rows(sql::JoinKind kind, const Pins& pins, Source& left, Source& right, Mark begin,
                 Mark middle, Mark end);
  Source named(Rowset rows, const sql::From& from, std::string_view name, std::string schema = {});
  void rename(Fields& fields, const std::vector<std::string>& names);
  void filter(const Pins& pins, Mark begin, Mark end);
  std::vector<Group> free_groups(const std::vector<Group>& groups, Mark begin, Mark end) const;
  std::vector<Group> single_group(const Source& source, Mark begin);

  // analyze_expression.cpp
  void walk(const sql::Expr& expr, const Scope& scope);
  void walk(const std::vector<sql::Expr>& list, const Scope& scope);
  void walk_call(const sql::Expr& call, const Scope& scope);
  void walk_column(const sql::Expr& column, const Scope& scope);
  void walk_field(const std::string& name);
  Pins condition(const sql::Expr& expr, const Scope& scope);
  Pins comparison(const sql::Expr& expr, const Scope& scope);
  Pins in_list(const sql::Expr& expr, const Scope& scope);
  Pins in_subquery(const sql::Expr& expr, const Scope& scope);
  void equate(const sql::Expr& left, const sql::Expr& right, const Scope& scope, Pins& pins);
  Scope::Found find_column(const sql::Expr& column, const Scope& scope) const;
  const Field* column(const sql::Expr& expr, const Scope& scope) const;
  std::optional<Constant> constant(const sql::Expr& expr) const;
  std::optional<std::vector<Constant>> elements(const sql::Expr& array) const;
  Var computed(const sql::Expr& expr);

  // analyze_range.cpp
  void pin_bounds(const sql::Expr& comparison, const Scope& scope, Pins& pins);
  void pin_bound(const sql::Expr& subject, const sql::Expr& value, Bound bound, const Scope& scope,
                 Pins& pins);
  void join_whole_keys(const Pins& pins, Mark begin, Mark end);

  // routed_call.cpp
  void place_call(const sql::Expr& call, const catalog::Function& function, const Scope& scope);

  // analyze_lookup.cpp
  void find_lookup(const sql::Query& query, const Source& source);

  // analyze_write.cpp
  Rowset write(const sql::Query& query, const Scope& scope);
  Rowset change(const sql::Query& query, const Scope& scope);
  Rowset merge(const sql::Query& query, const Scope& scope);
  Rowset insert(const sql::Query& query, const Scope& scope);
  Rowset split_values(const sql::Query& query, const Scope& scope);
  Rowset returning(const sql::Query& query, const Scope& scope, std::vector<Group> groups);
  Target target(const sql::From& from);
  // Who gives new rows the ids that they lack.
  enum class Defaults { nobody, router, shard };
  Rowset store(const catalog::Relation& table, const Fields& given, const Rowset& rows,
               sql::Overriding overriding, Defaults defaults);
  // Says whether the shard key may change.
  bool assign(const std::vector<sql::Target>& assignments, const Target& target,
              const Scope& scope);
  void assign_key(const catalog::Relation& table, const sql::Expr& value);
  void forget_key(const Target& target, Source& rows);
  void use_default(const catalog::Relation& table, const catalog::Column& column, bool may_borrow);

  Mark mark() const { return {facts_.next_variable(), facts_.next_group()}; }
  Var unknown_variable() { return facts_.add_variable({}); }
  // A new variable that takes the values of `source`.
  Var derive(Var source);
  void obstruct(std::string_view what);
  Footprint& footprint() { return result_.footprint; }
  // Null inside a view, or if nobody asked.
  Bindings* bindings() { return options_.binds && views_open_ == 0 ? &result_.bindings : nullptr; }
  void bind(const sql::Expr& use, const Scope::Found& found, const Scope& scope);

  const Names* names_;
  AnalysisOptions options_;
  Analysis& result_;
  Facts& facts_;
  const sql::Query* top_ = nullptr;
  std::map<const sql::Query*, CteState*> defining_;
  std::map<const catalog::Relation*, sql::Query> views_;
  std::size_t subqueries_ = 0;
  std::size_t views_open_ = 0;
  std::size_t volatile_calls_by_row_ = 0;  // Routed by the key of the row that makes them.
  unsigned events_ = 0;                    // Those of triggers, in the write that is being walked.
  int depth_ = 0;
};

}  // namespace shoal::planner
