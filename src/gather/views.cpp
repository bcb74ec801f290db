#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "gather/cutter.h"
#include "planner/refusal.h"

namespace shoal::gather {
namespace {

constexpr std::size_t kMostAddedBytes = 4 << 20;

// A definition that stands in the client's text is read with the client's rights, not the owner's.
void require_same_rows(const catalog::Relation& view, const std::string& select,
                       const Statement& statement) {
  const planner::Names& names = statement.names();
  if (view.acts_as.empty() || names.client_text(view.acts_as) == names.context().role) return;
  const Statement reading(select, names.context());
  for (const planner::TableUse& use : reading.analysis().tables) {
    if (use.relation == nullptr || !use.relation->row_security) continue;
    throw unsupported("cannot run view " + planner::quoted(view.name) +
                          " across shards with its owner's row security",
                      "Create it WITH (security_invoker), or restrict it to one shard key value.");
  }
}

std::string definition_of(const sql::From& table, const Statement& statement) {
  const catalog::Relation& view = *statement.item(table).resolved.relation;
  if (!statement.names().dialect().standard_strings &&
      view.view_sql.find('\\') != std::string::npos) {
    throw unsupported("cannot run view " + planner::quoted(view.name) + " across shards",
                      "Turn standard_conforming_strings on.");
  }
  std::vector<std::string> columns;
  for (const planner::Field& field : statement.item(table).fields.list) {
    columns.push_back(statement.quoted(field.name));
  }
  return fmt::format("({}) AS {} ({})", statement.names().client_text(view.view_sql),
                     quote_name(alias_of(table)), fmt::join(columns, ", "));
}

}  // namespace

std::unique_ptr<Statement> expand_views(std::string_view text, const planner::Context& context,
                                        std::vector<std::string>& checks) {
  auto statement = std::make_unique<Statement>(std::string(text), context);
  std::map<const catalog::Relation*, bool> expands;
  for (bool outermost = true;; outermost = false) {
    Edits edits;
    std::size_t size = statement->text().size();
    for (const sql::From* table : statement->tables()) {
      const catalog::Relation* view = statement->item(*table).resolved.relation;
      if (!is_shipped(statement->item(*table)) || view->kind != catalog::RelationKind::view)
        continue;
      if (statement->item(*table).written) continue;
      const auto [known, added] = expands.try_emplace(view);
      const std::string select =
          "SELECT FROM " + statement->quoted(view->schema) + "." + statement->quoted(view->name);
      if (added) known->second = !statement->place(select);
      if (!known->second) continue;
      if (added) require_same_rows(*view, select, *statement);
      if (added && outermost) checks.push_back(select + " WHERE false");
      std::string definition = definition_of(*table, *statement);
      size += definition.size();
      if (size > text.size() + kMostAddedBytes) {
        throw Error("54001", "statement is too long once its views are expanded");
      }
      replace_table(*table, std::move(definition), *statement, edits);
    }
    if (size == statement->text().size()) return statement;
    statement = std::make_unique<Statement>(
        edits.apply(statement->text(), statement->tokens(), statement->whole()).fill({}), context);
  }
}

}  // namespace shoal::gather
