#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// The tree of a SELECT, INSERT, UPDATE, DELETE or MERGE. It holds every table, subquery and
// function call of the text. Names are not resolved. Locations are byte offsets, or -1.
namespace shoal::sql {

struct Name {
  std::string schema;  // Empty if not given.
  std::string name;
  std::string database;
  int location = -1;

  bool may_be_builtin() const { return schema.empty() || schema == "pg_catalog"; }
};

struct Expr;
struct Query;

struct Window {
  std::string name;  // In a WINDOW clause.
  std::string base;  // The named window that it is or extends.
  std::vector<Expr> partition;
  std::vector<Expr> order_and_frame;
};

struct Call {
  bool aggregate_syntax = false;  // *, DISTINCT, ORDER BY or FILTER.
  bool distinct = false;
  std::vector<Expr> order_and_filter;
  std::optional<Window> over;
};

enum class ExprKind {
  null,
  boolean,    // `text` is "true" or "false".
  number,     // `text`, with its sign.
  string,     // `text`, decoded.
  parameter,  // `number`, from 0.
  column,     // `text`, qualified by `qualifier` and `schema`.
  star,       // Qualified likewise, or the fields of args[0].
  field,      // A step `.text` after the expression before it.
  cast,       // args[0] to the type `text`; `location` is -1 in `type 'literal'`.
  operation,  // The operator `text` on one or two `args`.
  any,        // args[0] `text` ANY (args[1]).
  in,         // args[0] IN (args[1], ...).
  between,
  not_distinct,
  is_null,
  conjunction,
  disjunction,
  row,
  array,
  call,           // The function `text`.
  session_value,  // CURRENT_USER and the like.
  clock_value,    // CURRENT_DATE and the like.
  subquery,       // `query`; any `args` are compared with it by `text`.
  exists,         // `query`.
  in_subquery,    // args[0] `text` ANY (`query`).
  default_value,  // DEFAULT.
  current_of,     // The cursor `text`.
  grouping_set,   // ROLLUP, CUBE, GROUPING SETS or ().
  other,          // Computed from `args`, by the operator `text` if there is one. A named argument
                  // has its name in `qualifier`.
};

struct Expr {
  ExprKind kind = ExprKind::other;
  int location = -1;
  int number = 0;
  bool to_array = false;      // Casts only.
  bool has_modifier = false;  // Casts only; `number` is the first, or -1.
  bool is_result = false;     // The CASE or COALESCE above it may return it.
  std::string text;
  std::string qualifier;
  std::string schema;  // Also of a type, a function or an operator.
  std::vector<Expr> args;
  std::unique_ptr<Call> call;
  std::unique_ptr<Query> query;

  bool may_be_builtin() const { return schema.empty() || schema == "pg_catalog"; }
};

// An output column or an assignment.
struct Target {
  std::string name;
  Expr value;
  std::string label;  // An output's name, given or not. Empty where only a server can tell.
};

enum class JoinKind { inner, left, right, full };

struct From {
  enum class Kind { table, subquery, function, join } kind = Kind::table;
  std::string alias;
  std::vector<std::string> column_aliases;
  bool lateral = false;
  bool ordinality = false;
  bool samples_evenly = false;  // TABLESAMPLE gives every row the same chance.

  Name table;
  std::unique_ptr<Query> query;
  std::vector<Expr> expressions;  // The functions, or TABLESAMPLE's arguments.

  JoinKind join = JoinKind::inner;
  std::vector<From> sides;
  bool natural = false;
  std::vector<std::string> using_columns;
  std::string using_alias;
  std::optional<Expr> on;
};

struct Cte {
  std::string name;
  std::vector<std::string> column_aliases;
  std::unique_ptr<Query> query;
  bool adds_columns = false;  // By SEARCH or CYCLE.
  int location = -1;
};

enum class Verb { select, values, set_operation, insert, update, remove, merge, nothing };
enum class Overriding { none, user_value, system_value };

// ON CONFLICT, or one WHEN of a MERGE.
struct Branch {
  Verb verb = Verb::nothing;
  bool matched = true;
  Overriding overriding = Overriding::none;
  std::optional<Expr> condition;
  std::vector<Target> assignments;           // An INSERT's have no names if it lists no columns.
  std::vector<Expr> arbiter;                 // ON CONFLICT's index expressions and predicate.
  std::vector<std::string> arbiter_columns;  // Empty for each expression.
  std::string arbiter_constraint;
};

struct Query {
  Verb verb = Verb::select;
  std::vector<Cte> with;
  bool recursive = false;
  int with_location = -1;
  int location = -1;  // Of the select list.

  std::vector<Target> outputs;  // The select list, or RETURNING.
  std::vector<From> from;       // Also USING.
  std::optional<Expr> where;    // Also MERGE's ON.
  std::vector<Expr> group_by;
  std::optional<Expr> having;
  std::vector<Window> windows;
  bool distinct = false;
  std::vector<Expr> distinct_on;
  std::vector<Expr> order_by;
  std::vector<Expr> limits;  // LIMIT and OFFSET.
  bool locks_all = false;
  std::vector<std::string> locks;  // FOR UPDATE OF these.

  std::vector<std::vector<Expr>> rows;  // VALUES.

  enum class SetOperator { union_all, union_distinct, intersect, except } set_operator{};
  std::vector<Query> inputs;  // A set operation's arms, or an INSERT's source if it has one.

  std::optional<From> target;
  std::vector<std::string> columns;  // INSERT's list.
  std::vector<Expr> subscripts;      // Those in that list.
  Overriding overriding = Overriding::none;
  std::vector<Target> assignments;
  std::vector<Branch> branches;

  bool writes() const { return target.has_value(); }
  bool locks_rows() const { return locks_all || !locks.empty(); }
  // A VALUES list without clauses of its own.
  bool is_bare_values() const {
    return verb == Verb::values && with.empty() && order_by.empty() && limits.empty();
  }
};

// True if an item of `list` stands for any number of columns.
bool has_star(const std::vector<Expr>& list);

// Calls `visit` on the operands, window clauses and filters of `expr`, but not on its subquery.
void for_each_operand(const Expr& expr, const std::function<void(const Expr&)>& visit);

// A `group_key` is an output that GROUP BY may name by its number, and HAVING may repeat.
enum class Clause { condition, stored_value, ordering, group_key, other };

// Calls `visit` on each outermost expression of `query` and of the queries in its WITH, FROM and
// inputs. In an `ordering` clause, a number means an output column.
void for_each_clause(const Query& query, const std::function<void(const Expr&, Clause)>& visit);
// The same, but for WITH, FROM and inputs.
void for_each_own_clause(const Query& query, const std::function<void(const Expr&, Clause)>& visit);

// True if GROUP BY, DISTINCT or ORDER BY has a subquery, which may have to equal another.
bool matches_subqueries(const Query& query);

}  // namespace shoal::sql
