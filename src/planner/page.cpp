// Recognises keyset pagination, which an index answers quickly whatever the values are.

#include <algorithm>

#include "planner/statements.h"

namespace shoal::planner {
namespace {

using sql::Expr;
using sql::ExprKind;

constexpr std::int64_t kLongestPage = 200;

bool is_short_limit(const Expr& limit) {
  const std::optional<Constant> value = to_constant(limit, true);
  return value && to_count(*value, {}, INT64_MAX).value_or(INT64_MAX) <= kLongestPage;
}

bool is_value(const Expr& expr) {
  return expr.kind == ExprKind::row ? std::ranges::all_of(expr.args, is_value)
                                    : to_constant(expr, true).has_value();
}

bool is_bound_on(const std::string& column, const Expr& condition) {
  if (condition.kind == ExprKind::conjunction) {
    return std::ranges::all_of(condition.args,
                               [&](const Expr& part) { return is_bound_on(column, part); });
  }
  const bool compares = condition.kind == ExprKind::operation && condition.args.size() == 2 &&
                        (condition.text == "<" || condition.text == ">" || condition.text == "<=" ||
                         condition.text == ">=");
  if (!compares && condition.kind != ExprKind::between) return false;
  const Expr& left = condition.args[0];
  const Expr& first = left.kind == ExprKind::row && !left.args.empty() ? left.args[0] : left;
  return first.kind == ExprKind::column && first.text == column &&
         std::ranges::all_of(std::span(condition.args).subspan(1), is_value);
}

}  // namespace

bool reads_page_by_index(const sql::Query& query, const Analysis& analysis, const Names& names) {
  const auto is_plain = [](const sql::Target& output) {
    return output.value.kind == ExprKind::star ||
           (output.value.kind == ExprKind::column && output.label == output.value.text);
  };
  if (query.verb != sql::Verb::select || query.from.size() != 1 || analysis.tables.size() != 1 ||
      query.order_by.empty() || query.limits.empty() || !query.with.empty() || query.distinct ||
      !query.group_by.empty() || !query.from[0].column_aliases.empty() ||
      !std::ranges::all_of(query.limits, is_short_limit) ||
      !std::ranges::all_of(query.outputs, is_plain)) {
    return false;
  }
  const catalog::Relation* table = analysis.tables[0].relation;
  const Expr& key = query.order_by[0];
  if (table == nullptr || query.from[0].kind != sql::From::Kind::table ||
      names.find(query.from[0].table).relation != table || key.kind != ExprKind::column ||
      (query.where && !is_bound_on(key.text, *query.where))) {
    return false;
  }
  return std::ranges::any_of(table->indexes, [&](const catalog::Index& index) {
    return table->columns[index.columns[0]].name == names.spelling(key.text);
  });
}

}  // namespace shoal::planner
