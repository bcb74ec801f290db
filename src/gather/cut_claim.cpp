// FOR UPDATE with a LIMIT. If each shard locked a page, most of those rows would not be returned.

#include <fmt/format.h>

#include "gather/core.h"

namespace shoal::gather {
namespace {

// The first sharded table that every row of `from` comes from.
const sql::From* leading_table(const sql::From& from, const Statement& statement) {
  if (from.kind == sql::From::Kind::table) {
    return statement.item(from).resolved.is(catalog::Distribution::sharded) ? &from : nullptr;
  }
  if (from.kind != sql::From::Kind::join || !from.alias.empty() || from.join == sql::JoinKind::full)
    return nullptr;
  const sql::From* left =
      from.join == sql::JoinKind::right ? nullptr : leading_table(from.sides[0], statement);
  return left != nullptr || from.join == sql::JoinKind::left
             ? left
             : leading_table(from.sides[1], statement);
}

}  // namespace

bool Cutter::cut_claim(Core& core, const Select& select) {
  const sql::Outline& outline = select.outline;
  const sql::From* table = nullptr;
  for (const sql::From& from : select.query.from) {
    if (table == nullptr) table = leading_table(from, statement_);
  }
  const auto keys = keys_of_rows(select, statement_);
  const auto page = page_of(select);
  if (table == nullptr || !keys || !page) return false;

  const Identity identity = identity_of(*table, statement_);
  std::vector<std::string> columns = identity.columns;
  columns.push_back(identity.locator);
  const std::size_t width = columns.size();
  for (std::size_t i = 0; i < width; ++i) core.add(fmt::format("identity {}", i), columns[i], "");
  std::string shard_order, order;
  for (std::size_t i = 0; i < keys->size(); ++i) {
    const std::string direction = statement_[outline.order_by[i].order];
    shard_order += fmt::format("{}{} {}", i == 0 ? " ORDER BY " : ", ", width + i + 1, direction);
    order += fmt::format("{}c{} {}", i == 0 ? " ORDER BY " : ", ", width + i, direction);
    columns.push_back((*keys)[i]);
  }
  auto peek =
      statement_.place(fmt::format("{}SELECT {} {}{}", with_clause(select, statement_),
                                   fmt::join(columns, ", "), statement_[outline.rows], shard_order),
                       true);
  if (!peek || peek->writes ||
      !statement_.place(core.select_sql() + " " + statement_[outline.locking], true))
    return false;

  Claim claim{.peek = plan_.inputs.size(), .page = *page, .by_place = identity.by_place};
  peek->input.source = Input::Source::within_claim;
  plan_.inputs.push_back(std::move(peek->input));
  claim.order = add_step({Template("SELECT " + column_list(width) + " FROM (")
                              .add_input(claim.peek)
                              .add(") AS peek (" + column_list(columns.size()) + ")" + order)});
  plan_.inputs[claim.order].source = Input::Source::within_claim;

  Step lock{.sql = core.select_list() + " FROM " + statement_[outline.from] + " WHERE ",
            .split = claim.order,
            .keyspace = &statement_.names()
                             .catalog()
                             .keyspaces[statement_.item(*table).resolved.relation->keyspace]};
  lock.sql.append(identity.is_among(claim.order, 0));
  if (select.query.where) lock.sql.add(" AND (" + statement_[outline.where] + ")");
  lock.sql.add(" " + statement_[outline.locking]);
  const std::size_t input = add_step(std::move(lock));
  plan_.inputs[input].source = Input::Source::claim;
  plan_.inputs[input].claim = std::move(claim);
  finish_core(core, select, input);
  return true;
}

}  // namespace shoal::gather
