#pragma once

#include <optional>
#include <vector>

#include "sql/query.h"
#include "sql/tokens.h"

// Where the parts of a tree lie in its text. The grammar gives only their first tokens.
namespace shoal::sql {

struct SortItem {
  Range key;
  Range order;  // ASC, DESC, USING and NULLS; may be empty.
  bool descending = false;
  bool nulls_first = false;
  bool by_operator = false;
};

// One SELECT. Clauses are without their keywords, and empty if absent.
struct Outline {
  Range whole;
  Range with;  // With its keyword.
  std::vector<Range> distinct_on;
  std::vector<Range> outputs;  // Without their aliases.
  Range select_list;
  Range from;
  Range where;
  std::vector<Range> group_by;
  Range having;
  Range rows;         // FROM and WHERE, with their keywords.
  Range before_sort;  // From FROM up to ORDER BY or what may follow it.
  std::vector<SortItem> order_by;
  std::vector<Range> paging;   // LIMIT, OFFSET and FETCH, with their keywords.
  std::optional<Range> count;  // Empty in FETCH FIRST ROW.
  std::optional<Range> offset;
  bool with_ties = false;
  Range locking;  // With its keywords.
};

// Nothing for TABLE t, an empty select list, INTO, and clauses outside a SELECT's parentheses.
std::optional<Outline> outline_of(const Query& select, const Tokens& tokens);

// A table's name in FROM, with its ONLY or star.
Range range_of_table_name(const From& table, const Tokens& tokens);
// A table in FROM, with its ONLY, alias and TABLESAMPLE.
Range range_of_table(const From& table, const Tokens& tokens);
// What follows the WHERE of the SELECT that has `table` in its FROM list, outside any join. Without
// a WHERE, an empty range where one would stand.
Range range_of_where(const From& table, const Tokens& tokens);
// What follows the ON of a join, or the WHERE of an UPDATE or DELETE, that holds `condition`.
std::optional<Range> range_of_condition(const Expr& condition, const Tokens& tokens);

// Inside the parentheses of a subquery in an expression, or in FROM.
Range range_of_subquery(const Expr& link, const Tokens& tokens);
std::optional<Range> range_of_subquery(const From& subquery, const Tokens& tokens);

struct CteOutline {
  Range whole;
  Range head;  // The name, and any columns.
  Range body;
};
CteOutline outline_of_cte(const Cte& cte, const Tokens& tokens);

struct CallOutline {
  Range whole;      // Without OVER.
  Range arguments;  // Without DISTINCT or ALL.
  Range filter;     // The condition.
  bool ordered = false;
};
// Nothing for a call that is not written as one, such as AT TIME ZONE.
std::optional<CallOutline> outline_of_call(const Expr& call, const Tokens& tokens);

}  // namespace shoal::sql
