#pragma once

// The only door to PostgreSQL's headers. Include it last, and only in this folder: it defines
// macros with common names.

#include <string>
#include <vector>

#include "base/error.h"
#include "sql/parser.h"

extern "C" {
// clang-format off
#include <pg_query.h>
#undef PG_MAJORVERSION
#undef PG_VERSION
#undef PG_VERSION_NUM
#include <pg_query/pg_query_internal.h>
#include <mb/pg_wchar.h>
#include <nodes/nodeFuncs.h>
#include <nodes/parsenodes.h>
// clang-format on
}

namespace shoal::sql::adapter {

template <typename T>
const T& as(const void* node) {
  return *static_cast<const T*>(node);
}

inline std::string text_of(const char* text) {
  return text == nullptr ? "" : text;
}

template <typename T = void>
std::vector<const T*> items(const void* list) {
  std::vector<const T*> result;
  const auto* cells = static_cast<const List*>(list);
  result.reserve(list_length(cells));
  for (int i = 0; i < list_length(cells); ++i) {
    result.push_back(static_cast<const T*>(list_nth(cells, i)));
  }
  return result;
}

// A `*` becomes an empty string.
std::vector<std::string> strings(const void* list);
Name qualified_name(std::vector<std::string> parts);
Name relation_name(const RangeVar& relation);
// Of an expression that has been converted, and so is not too deep.
std::string label_of(const void* node);

// Converts queries and expressions.
class Converter {
 public:
  Query query(const void* node);
  Expr expr(const void* node);
  std::optional<Expr> optional_expr(const void* node);

 private:
  void append(const void* node_or_list, std::vector<Expr>& to);
  void fill(const void* node, Expr& to);
  void fill_operation(const A_Expr& node, Expr& to);
  void fill_call(const FuncCall& node, Expr& to);
  void fill_subquery(const SubLink& node, Expr& to);
  void fill_indirection(const A_Indirection& node, Expr& to);
  void fill_from_children(const void* node, Expr& to);
  Window window(const WindowDef& node);

  void fill_select(const SelectStmt& node, Query& to);
  void fill_arms(const SelectStmt& node, Query& to);
  void fill_insert(const InsertStmt& node, Query& to);
  void fill_merge(const MergeStmt& node, Query& to);
  void fill_with(const WithClause* node, Query& to);
  std::vector<Target> targets(const List* list);
  void fill_value(const void* node, Target& to);
  std::vector<From> from_list(const List* list);
  void fill_from(const void* node, From& to);
  void fill_join(const JoinExpr& node, From& to);

  int depth_ = 0;
};

Statement convert_statement(const void* node);
Definition convert_definition(const void* node);
std::vector<Option> convert_options(const List* list);
// In the schema pg_temp if it is declared TEMP.
Name created_name(const RangeVar& relation);

[[noreturn]] void refuse_node(const void* node);

}  // namespace shoal::sql::adapter
