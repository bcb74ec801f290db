#include "gather/clauses.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "planner/key_sql.h"

namespace shoal::gather {
namespace {

using planner::Field;
using sql::ExprKind;

bool is_bare_name(const sql::Expr& expr) {
  return expr.kind == ExprKind::column && expr.qualifier.empty();
}

}  // namespace

std::optional<Select> select_of(const sql::Query& query, const Statement& statement) {
  auto outline = sql::outline_of(query, statement.tokens());
  if (!outline) return std::nullopt;
  return Select{query, statement.facts(query), std::move(*outline)};
}

const Field* field_of(const sql::Expr& expr, const Statement& statement) {
  if (expr.kind != ExprKind::column) return nullptr;
  const std::size_t token = statement.token_of(expr);
  const auto uses = statement.uses_in({token, token + 1});
  return !uses.empty() && uses[0].field ? &*uses[0].field : nullptr;
}

std::optional<std::size_t> sorted_output(const sql::Expr& item, const Select& select,
                                         const Statement& statement) {
  const planner::Fields& outputs = select.facts.outputs;
  if (item.kind == ExprKind::number) {
    std::size_t number = 0;
    std::from_chars(item.text.data(), item.text.data() + item.text.size(), number);
    if (number >= 1 && number <= outputs.list.size()) return number - 1;
  }
  const Field* field =
      is_bare_name(item) ? outputs.find(statement.names().spelling(item.text)) : nullptr;
  if (field == nullptr) return std::nullopt;
  return field - outputs.list.data();
}

std::optional<std::size_t> grouped_output(const sql::Expr& item, const Select& select,
                                          const Statement& statement) {
  if (is_bare_name(item) && select.facts.inputs.find(statement.names().spelling(item.text))) {
    return std::nullopt;
  }
  return sorted_output(item, select, statement);
}

std::size_t target_of(std::size_t output, const Select& select) {
  const auto& firsts = select.facts.first_output;
  return static_cast<std::size_t>(std::ranges::upper_bound(firsts, output) - firsts.begin()) - 1;
}

bool has_known_outputs(const Select& select) {
  return !select.facts.outputs.may_have_others();
}

std::string shard_limit(const Select& select, const Statement& statement) {
  const sql::Outline& outline = select.outline;
  const auto is_constant = [](const sql::Expr& limit) { return planner::to_constant(limit, true); };
  if (!outline.count || select.query.limits[0].kind == ExprKind::null ||
      !std::ranges::all_of(select.query.limits,
                           [&](const auto& limit) { return is_constant(limit).has_value(); })) {
    return "";
  }
  std::string count = outline.count->empty() ? "1" : statement[*outline.count];
  if (outline.offset) {
    count = fmt::format("shoal.page_end(({})::pg_catalog.int8, ({})::pg_catalog.int8)", count,
                        statement[*outline.offset]);
  }
  return outline.with_ties ? " FETCH FIRST (" + count + ") ROWS WITH TIES" : " LIMIT " + count;
}

std::optional<std::vector<std::string>> keys_of_rows(const Select& select,
                                                     const Statement& statement) {
  if (select.query.distinct || select.facts.aggregated || select.facts.has_windows ||
      select.facts.returns_sets) {
    return std::nullopt;
  }
  std::vector<std::string> keys;
  for (std::size_t i = 0; i < select.outline.order_by.size(); ++i) {
    std::string& key = keys.emplace_back(statement[select.outline.order_by[i].key]);
    const auto output = sorted_output(select.query.order_by[i], select, statement);
    if (!output) continue;
    const std::size_t target = target_of(*output, select);
    const ExprKind kind = select.query.outputs[target].value.kind;
    key = statement[select.outline.outputs[target]];
    if (kind == ExprKind::star)
      key.replace(key.size() - 1, 1, statement.quoted(select.facts.outputs.list[*output].name));
    // Alone in ORDER BY, a constant would be a position.
    if (planner::to_constant(select.query.outputs[target].value, true) || kind == ExprKind::boolean)
      key = "NULL::pg_catalog.int4";
  }
  return keys;
}

std::string order_clause(const std::vector<std::string>& keys, const Select& select,
                         const Statement& statement) {
  std::string clause;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    clause += fmt::format("{}{} {}", i == 0 ? " ORDER BY " : ", ", keys[i],
                          statement[select.outline.order_by[i].order]);
  }
  return clause;
}

std::optional<Page> page_of(const Select& select) {
  const sql::Outline& outline = select.outline;
  const auto& limits = select.query.limits;
  const auto count =
      outline.count ? planner::to_constant(limits.front(), true) : planner::Constant{};
  const auto offset =
      outline.offset ? planner::to_constant(limits.back(), true) : planner::Constant{};
  if (!count || !offset || outline.with_ties) return std::nullopt;
  return Page{*count, *offset};
}

std::string with_clause(const Select& select, const Statement& statement) {
  const bool is_read = statement.reads_ctes_outside(select.outline.whole, select.facts.depth + 1);
  return is_read ? statement[select.outline.with] + " " : "";
}

Identity identity_of(const sql::From& table, const Statement& statement) {
  const planner::Bindings::Item& item = statement.item(table);
  const catalog::Relation& relation = *item.resolved.relation;
  const std::string alias = quote_name(alias_of(table)) + ".";
  const auto column = [&](std::size_t position) {
    return alias + statement.quoted(item.fields.list[position].name);
  };
  const auto primary = std::ranges::find_if(relation.indexes, &catalog::Index::primary);
  Identity identity{{alias + "tableoid", alias + "ctid"}, primary == relation.indexes.end()};
  if (!identity.by_place) {
    identity.columns.clear();
    for (const std::size_t position : primary->columns)
      identity.columns.push_back(column(position));
  }
  if (relation.distribution != catalog::Distribution::sharded) return identity;
  std::vector<std::string> key;
  std::ranges::transform(relation.key, std::back_inserter(key), column);
  identity.locator = locator_of(key, relation, statement);
  return identity;
}

Template Identity::is_among(std::size_t input, std::size_t first) const {
  std::vector<std::string> shipped;
  shipped.reserve(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i)
    shipped.push_back(fmt::format("shoal_rows.c{}", first + i));
  return Template(fmt::format("({}) IN (SELECT {} FROM (", fmt::join(columns, ", "),
                              fmt::join(shipped, ", ")))
      .add_input(input)
      .add(fmt::format(") AS shoal_rows ({}))", column_list(first + columns.size())));
}

std::string locator_of(std::span<const std::string> key, const catalog::Relation& table,
                       const Statement& statement) {
  return planner::locator_sql(table, statement.names().catalog().keyspaces[table.keyspace], key);
}

}  // namespace shoal::gather
